/* The C API of normc's runtime: single ops and compiled models, on the CPU or a CUDA device.
 *
 * A function that can fail returns a NormStatus and leaves a message for normLastError(). Nothing
 * aborts, prints or throws. Descriptors start with their own size and only ever grow at the end;
 * a field that the caller's header lacks is taken as zero.
 */
#ifndef NORM_RUNTIME_NORMRUNTIME_H
#define NORM_RUNTIME_NORMRUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NORM_API __attribute__((visibility("default")))

enum {
  NORM_MAX_RANK = 8,
  NORM_MAX_SPATIAL_RANK = 3,
  /* Of every CUDA buffer and of every workspace, in bytes. */
  NORM_ALIGNMENT = 16,
  /* A size that a model leaves to its inputs. */
  NORM_DYNAMIC = -1,
};

/* ---- Status ---------------------------------------------------------------------------------- */

typedef int32_t NormStatus;
enum {
  NORM_OK = 0,
  NORM_INVALID_ARGUMENT = 1, /* the call breaks a rule of this header */
  NORM_UNSUPPORTED = 2,      /* valid, but beyond this build or device */
  NORM_UNAVAILABLE = 3,      /* no GPU, driver, cuDNN or cuBLAS */
  NORM_OUT_OF_MEMORY = 4,
  NORM_SHORT_WORKSPACE = 5,
  NORM_BAD_LIBRARY = 6,     /* not a compiled model that this runtime can read */
  NORM_BACKEND_FAILURE = 7, /* CUDA, cuDNN, cuBLAS or oneDNN reported an error */
  NORM_INTERRUPTED = 8,     /* by NormBuffers' interrupt; the outputs are incomplete */
};

/* Why this thread's last failed call failed. Valid until its next failure. */
NORM_API const char *normLastError(void);

/* ---- Tensors --------------------------------------------------------------------------------- */

typedef int32_t NormType;
enum { NORM_F32 = 0, NORM_F16 = 1, NORM_BF16 = 2, NORM_I8 = 3, NORM_I32 = 4 };
/* Only normCreateConvert takes these, and they are linear. A bool is a byte of 0 or 1. */
enum { NORM_U8 = 5, NORM_I16 = 6, NORM_U16 = 7, NORM_I64 = 8, NORM_BOOL = 9 };

/* Sizes are always N, C, spatial. Every layout but linear needs rank 3 to 5. */
typedef int32_t NormLayout;
enum {
  NORM_LINEAR = 0,
  NORM_CHANNEL_LAST = 1,   /* wc, hwc, dhwc */
  NORM_CHANNEL_LAST_8 = 2, /* wc8, hwc8, dhwc8: C padded to a multiple of 8 */
  NORM_BLOCKED_4 = 3,      /* chw4 */
  NORM_BLOCKED_32 = 4,     /* chw32, cdhw32 */
};

enum {
  /* The padding lanes hold zeros, which spares some ops a copy. Otherwise they may hold anything.
   */
  NORM_TENSOR_ZERO_PADDED = 1,
};

typedef struct NormTensor {
  NormType type;
  NormLayout layout;
  int32_t rank;
  uint32_t flags;
  int64_t sizes[NORM_MAX_RANK];
  /* NORM_I8 only: the value of a code is (code - zeroPoint) * scale. Results saturate to
   * [lowestCode, highestCode]; both zero means [-128, 127]. */
  float scale;
  int32_t zeroPoint;
  int32_t lowestCode;
  int32_t highestCode;
  /* The elements from one pixel to the next, if the tensor is a slice of the channels of a wider
   * channel-last one. Zero is dense. The channels and the pitch are each a multiple of
   * NORM_ALIGNMENT bytes, with no padding. Its pointer is that of its first element. Every op takes
   * slices, and leaves the other channels alone. A model's inputs and outputs are dense. */
  int64_t pixelPitch;
} NormTensor;

/* The size of the tensor's buffer, padding included. A slice's ends with its last element. */
NORM_API NormStatus normTensorBytes(const NormTensor *tensor, size_t *bytes);

/* ---- Contexts and memory --------------------------------------------------------------------- */

typedef int32_t NormDevice;
enum { NORM_CPU = 0, NORM_CUDA = 1 };

/* One device's library handles and prepared plans. A context, with the ops and plans made from it,
 * serves one thread at a time, and must outlive them. */
typedef struct NormContext NormContext;

/* `ordinal` numbers the CUDA devices, and is 0 for the CPU. */
NORM_API NormStatus normCreateContext(NormDevice device, int32_t ordinal, NormContext **context);
NORM_API void normDestroyContext(NormContext *context);

/* Such as "NVIDIA H100 80GB HBM3". */
NORM_API const char *normDeviceName(const NormContext *context);
/* The compute capability, 90 for sm_90, or 0 for the CPU. */
NORM_API int32_t normDeviceArch(const NormContext *context);
/* One line on the device, its limits and its libraries, for people to read. It lasts until the
 * context next creates an op or a plan. */
NORM_API const char *normDeviceSummary(const NormContext *context);

/* Steers the choice of kernels for ops created later, for tests and tuning. An empty value restores
 * the default. docs/runtime.md lists the options. */
NORM_API NormStatus normSetOption(NormContext *context, const char *name, const char *value);

/* Where timings and compiled models are kept: $NORM_CACHE_DIR, else normc in the user's cache.
 * Empty if the user has no home. */
NORM_API const char *normCacheDirectory(void);

/* Device memory, for callers without an allocator of their own. The copies block. */
NORM_API NormStatus normAllocate(NormContext *context, size_t bytes, void **memory);
NORM_API void normFree(NormContext *context, void *memory);
NORM_API NormStatus normCopyToDevice(NormContext *context, void *device, const void *host,
                                     size_t bytes);
NORM_API NormStatus normCopyToHost(NormContext *context, void *host, const void *device,
                                   size_t bytes);

typedef struct NormSpan {
  const void *data;
  size_t bytes;
} NormSpan;

/* Stores a digest of the spans' bytes, to learn whether they have changed. The list and the result
 * are in the context's memory too. Spans are read side by side, so split large ones into about
 * 128 KB. It is no defence against a chosen change. It keeps the promises of normOpRun. */
NORM_API NormStatus normDigest(NormContext *context, const NormSpan *spans, uint32_t count,
                               uint64_t *result, void *stream);

/* The memory of one run. Outputs may not overlap inputs, unless the op says so. */
typedef struct NormBuffers {
  uint32_t structSize;
  uint32_t inputCount;
  const void *const *inputs;
  uint32_t outputCount;
  void *const *outputs;
  void *workspace;
  size_t workspaceBytes;
  /* A cudaStream_t. The CPU ignores it, and has finished when the run returns. */
  void *stream;
  /* Null, or a flag that a signal handler or another thread may set. Once it is not zero, a
   * model's run starts no further op. */
  const volatile int32_t *interrupt;
} NormBuffers;

/* ---- Ops ------------------------------------------------------------------------------------- */

/* Kernels chosen for one set of shapes. */
typedef struct NormOp NormOp;

typedef struct NormOperands {
  uint32_t structSize;
  uint32_t inputCount;
  const NormTensor *inputs;
  uint32_t outputCount;
  const NormTensor *outputs;
  /* Null, or one entry per input. An entry that is not null is that input's value in host memory.
   * The op keeps its own packed copy, and ignores that input's pointer when it runs. */
  const void *const *constants;
} NormOperands;

/* NormFunctions.def lists the elementwise functions, such as NORM_RELU and NORM_ADD. */
enum {
  NORM_IDENTITY = 0,
#define NORM_FUNCTION(constant, code, ...) constant = (code),
#define NORM_STEP(constant, code, ...) constant = (code),
#include "NormFunctions.def"
};
enum {
  NORM_UNARY = 0,
#define NORM_BINARY(constant, code, ...) constant = (code),
#include "NormFunctions.def"
};

/* Any function of one operand. If it has a beta, that is a field at the end of the descriptor. */
typedef struct NormActivation {
  int32_t kind;
  float alpha;
} NormActivation;

/* Inputs: x, scale[C], bias[C] and an optional residual with x's layout and y's type. The sum
 * broadcasts sizes of 1. Output: y = finalActivation(activation(norm(x)) + residual), in x's
 * layout. y may be the buffer of x or of the residual if their shapes and types are the same. */
typedef struct NormInstanceNormDesc {
  uint32_t structSize;
  float epsilon;
  /* For group norm. Zero is one group per channel. */
  int64_t groups;
  NormActivation activation;
  NormActivation finalActivation;
  float activationBeta;
  float finalActivationBeta;
} NormInstanceNormDesc;

/* Inputs: a, and b if the kind takes two operands. Output: y = activation(a kind b), computed in
 * f32. Inputs have y's rank; a size of 1 is broadcast. y may be the buffer of an input with the
 * same shape, type and layout. The kind is NORM_UNARY, a function of two operands, or a function
 * of one from NORM_EXP on, whose parameters are then `alpha` and `beta`. */
typedef struct NormElementwiseDesc {
  uint32_t structSize;
  int32_t kind;
  NormActivation activation;
  float alpha;
  float beta;
  float activationBeta;
} NormElementwiseDesc;

/* Input: x. Output: the same values in any layout and type, so also casts, quantises and
 * dequantises. Where the type stays, so does every bit. Integers other than int8 codes convert to
 * and from floats. A float is then rounded towards zero and saturated. NaN, and a magnitude of 2^24
 * or more, where f32 no longer has every integer, give the type's lowest value. */
typedef struct NormConvertDesc {
  uint32_t structSize;
} NormConvertDesc;

/* A sliding window, with one entry per spatial axis. A stride or dilation of zero means 1. */
typedef struct NormWindow {
  int64_t strides[NORM_MAX_SPATIAL_RANK];
  int64_t dilations[NORM_MAX_SPATIAL_RANK];
  int64_t padBefore[NORM_MAX_SPATIAL_RANK];
  int64_t padAfter[NORM_MAX_SPATIAL_RANK];
} NormWindow;

/* Inputs: x, a linear filter [K, C / groups, taps...] and an optional bias[K]. Output: y.
 * Transposed, the filter is [C, K / groups, taps...] and the padding is cut from y. */
typedef struct NormConvolutionDesc {
  uint32_t structSize;
  int32_t transposed;
  NormWindow window;
  /* Transposed only: added to the end of each axis of y. */
  int64_t outputPadding[NORM_MAX_SPATIAL_RANK];
  /* Zero means 1. */
  int64_t groups;
  NormActivation activation;
  /* Lets f32 products use TensorFloat-32. */
  int32_t allowTf32;
  int32_t reserved;
  float activationBeta;
  int32_t reservedAtEnd;
} NormConvolutionDesc;

/* Inputs: one or more tensors. Output: all of them, joined along `axis`. */
typedef struct NormConcatDesc {
  uint32_t structSize;
  int32_t axis;
} NormConcatDesc;

enum { NORM_PAD_CONSTANT = 0, NORM_PAD_REFLECT = 1, NORM_PAD_EDGE = 2, NORM_PAD_WRAP = 3 };

/* Input: x. Output: x with `before` elements in front of each axis, and after it as many as the
 * output's size leaves. Negative amounts crop, before anything is padded. */
typedef struct NormPadDesc {
  uint32_t structSize;
  int32_t mode;
  int64_t before[NORM_MAX_RANK];
  double value;
} NormPadDesc;

enum {
  NORM_NEAREST_FLOOR = 0,
  NORM_NEAREST_CEIL = 1,
  NORM_NEAREST_HALF_DOWN = 2,
  NORM_NEAREST_HALF_UP = 3,
  NORM_INTERPOLATE_LINEAR = 4,
};

/* ONNX's coordinate_transformation_mode. */
enum {
  NORM_ASYMMETRIC = 0,
  NORM_HALF_PIXEL = 1,
  NORM_PYTORCH_HALF_PIXEL = 2,
  NORM_ALIGN_CORNERS = 3,
};

/* Input: x of rank 3 to 5. Output: x resampled to the output's spatial sizes. */
typedef struct NormResizeDesc {
  uint32_t structSize;
  int32_t sampling;
  int32_t coordinates;
  /* Per spatial axis. Zero is the ratio of the sizes. */
  float scales[NORM_MAX_SPATIAL_RANK];
} NormResizeDesc;

enum { NORM_POOL_MAX = 0, NORM_POOL_AVERAGE = 1, NORM_POOL_AVERAGE_WITH_PADDING = 2 };

/* Input: x of rank 3 to 5. Output: the maximum or mean of each window. */
typedef struct NormPoolDesc {
  uint32_t structSize;
  int32_t kind;
  NormWindow window;
  int64_t taps[NORM_MAX_SPATIAL_RANK];
  /* Keeps a last window that overhangs the padding, if it starts before the padding does. */
  int32_t ceilMode;
  int32_t reserved;
} NormPoolDesc;

/* What x is divided by, where Q is the sum of squares. */
enum {
  NORM_EPSILON_IN_ROOT = 0,    /* sqrt(Q + epsilon) */
  NORM_EPSILON_AFTER_ROOT = 1, /* sqrt(Q) + epsilon */
  NORM_EPSILON_AS_FLOOR = 2,   /* max(sqrt(Q), epsilon) */
};

/* Inputs: a float x of rank 2 or more, and an optional float weight[1] or weight[C].
 * Output: y = weight * x / length, with x's shape, layout and type. y may be the buffer of x.
 * Squares are summed in f32 or better. A zero vector gives zeros, even if epsilon is 0. */
typedef struct NormL2NormalizeDesc {
  uint32_t structSize;
  float epsilon;
  int32_t epsilonPlace;
  /* Sums over a whole sample, instead of the channels of one pixel. */
  int32_t acrossSpatial;
} NormL2NormalizeDesc;

/* Inputs: x [N, C, H, W], and linear f32 boxes (x1, y1, x2, y2): either [N, R, 4], or [R, 5] led by
 * the index of their image. Outputs: y [boxes, C, PH, PW], the maximum of each bin, with x's type
 * and quantisation, linear or in x's layout; and optionally a linear int32 tensor of that shape
 * with h * W + w of each first maximum. NaNs are skipped. An empty bin gives the value 0 and the
 * index -1. All bins are empty if the image does not exist, or a scaled coordinate is not within
 * 2^24 of zero. */
typedef struct NormRoiPoolDesc {
  uint32_t structSize;
  /* Takes the boxes' coordinates to those of x. */
  float spatialScale;
} NormRoiPoolDesc;

/* The first half of an instance norm. Inputs: a float x, scale[C] and bias[C]. Output: linear f32
 * coefficients [N, C, 3], a pivot, a gain and an offset for each channel of each sample, such that
 * norm(x) = (x - pivot) * gain + offset. The pivot is any value near the mean. */
typedef struct NormStatisticsDesc {
  uint32_t structSize;
  float epsilon;
  /* For group norm. Zero is one group per channel. */
  int64_t groups;
} NormStatisticsDesc;

/* The second half. Inputs: a float x, its coefficients, and an optional residual. The residual and
 * the output are those of NormInstanceNormDesc. */
typedef struct NormApplyDesc {
  uint32_t structSize;
  NormActivation activation;
  NormActivation finalActivation;
  float activationBeta;
  float finalActivationBeta;
} NormApplyDesc;

enum { NORM_MAX_SOURCES = 2 };

/* What a fused convolution does to a tensor as it loads it, in this order. */
typedef struct NormSource {
  int32_t hasCoefficients;
  /* Only with coefficients. */
  NormActivation activation;
  /* Repeats each element this often along each spatial axis. Zero means 1. */
  int32_t upsampling[NORM_MAX_SPATIAL_RANK];
} NormSource;

/* A convolution of one group, with the work around it. The sources are joined along the channels,
 * rounded to the filter's type, padded, and convolved.
 *
 * Inputs: the filter; its scale if it is int8; bias[K] if `hasBias`; a residual of y's shape if
 * `hasResidual`; for each source a tensor, its residual if `sourceHasResidual`, and its
 * coefficients if it has them; and for statistics, the next norm's scale[K] and bias[K]. Outputs:
 * y; optionally the coefficients of y as it is stored; its extremes if `hasExtremes`; and the
 * source's sum if `sourceHasResidual`. The sources, y and its residual may have any float type and
 * layout.
 *
 * An int8 filter has the scale 1 and the zero point 0. Its products are summed as integers, and
 * each sum is multiplied by the linear f32 scale [N or 1, K] before the bias. y and the sources may
 * then be int8 too, and such a source counts as its codes less their zero point. A float source
 * must come to between -127 and 127, which normCreateFitInt8 sees to. It may pass through f16 on
 * its way to a whole number. */
typedef struct NormFusedConvolutionDesc {
  uint32_t structSize;
  int32_t transposed;
  NormWindow window;
  /* NORM_PAD_CONSTANT for zeros. NORM_PAD_REFLECT if not transposed, by less than the size. */
  int32_t padMode;
  int32_t hasBias;
  NormActivation activation;
  uint32_t sourceCount;
  NormSource sources[NORM_MAX_SOURCES];
  /* Those of NormStatisticsDesc. */
  float epsilon;
  int64_t groups;
  float activationBeta;
  float sourceActivationBetas[NORM_MAX_SOURCES];
  int32_t reserved;
  /* y = finalActivation(activation(convolution + bias) + residual). */
  int32_t hasResidual;
  NormActivation finalActivation;
  float finalActivationBeta;
  /* For a lone source with coefficients. Its sum is what NormApplyDesc makes of these, and is both
   * convolved and stored. The residual and the sum have the source's shape, type and layout. */
  int32_t sourceHasResidual;
  NormActivation sourceFinalActivation;
  float sourceFinalActivationBeta;
  /* Lets f32 products use TensorFloat-32. */
  int32_t allowTf32;
  int32_t reservedAtEnd;
  /* With that, lets them use f16 instead, which has the same mantissa, if no source stores more
   * pixels in a sample than this. The caller knows that their operands are then within its range.
   */
  int64_t mostPixelsInF16;
  /* Those of NormExtremesDesc. */
  int32_t hasExtremes;
  int32_t reservedAfterExtremes;
} NormFusedConvolutionDesc;

/* Input: a float x of rank 3 to 5. Output: linear f32 extremes [N, C, 2], the lowest and the
 * highest value of each channel of each sample. A NaN gives NaN, and no pixels give zeros. */
typedef struct NormExtremesDesc {
  uint32_t structSize;
} NormExtremesDesc;

/* Scales the sources of an int8 convolution so that each sample just fits in -127 to 127.
 *
 * Inputs, all linear f32: positive ranges[C], over the channels of all sources; steps[K]; and for
 * each source its extremes, and its coefficients if it has them. Let m be a sample's largest
 * magnitude after the coefficients and a leaky relu, in units of each channel's range. Outputs: the
 * convolution's scale [N, K] = steps * m / 127, and for each source coefficients whose results are
 * 127 / (m * range) times as large. If m is not finite, the scale is NaN. */
typedef struct NormFitInt8Desc {
  uint32_t structSize;
  uint32_t sourceCount;
  int32_t hasCoefficients[NORM_MAX_SOURCES];
  /* Below zero: 1 for no activation, and 0 for relu. */
  float slopes[NORM_MAX_SOURCES];
} NormFitInt8Desc;

/* Inputs: a [..., M, K], b [..., K, N] and an optional bias[N]. Output: y [..., M, N] =
 * activation(a b + bias). All are floats. a and b have rank 2 or more, and their leading axes are
 * broadcast as in NumPy. b is rounded to a's type, and products are summed in f32. */
typedef struct NormMatmulDesc {
  uint32_t structSize;
  /* a is given as [..., K, M]. */
  int32_t transposeA;
  /* b is given as [..., N, K]. */
  int32_t transposeB;
  NormActivation activation;
  /* Lets f32 products use TensorFloat-32. */
  int32_t allowTf32;
  float activationBeta;
} NormMatmulDesc;

/* Transposes, slices, expands and tiles. Input: x. Output: y, with x's rank. Index i of y's axis a
 * is index starts[a] + i * steps[a] of x's axis axes[a], which must exist; except that an axis with
 * a start of 0 and a step of 1 may be a whole multiple of x's, and then repeats it. Where the type
 * stays, so does every bit. Layouts other than linear are converted. */
typedef struct NormStridedCopyDesc {
  uint32_t structSize;
  int32_t reserved;
  /* A permutation. */
  int32_t axes[NORM_MAX_RANK];
  int64_t starts[NORM_MAX_RANK];
  /* May be negative. Zero means 1. */
  int64_t steps[NORM_MAX_RANK];
} NormStridedCopyDesc;

enum { NORM_REDUCE_SUM = 0, NORM_REDUCE_MEAN = 1, NORM_REDUCE_L2 = 2, NORM_REDUCE_MAX = 3 };

/* Input: a float x. Output: a float y with x's rank, and a size of 1 along the reduced axes. Each
 * may have any layout. Sums are f32 or better. A NaN gives NaN. Of no elements the maximum is
 * -infinity, and the others are 0. */
typedef struct NormReduceDesc {
  uint32_t structSize;
  int32_t kind;
  /* Bit a is set if axis a is reduced. */
  uint32_t axes;
} NormReduceDesc;

/* Input: a float x in any layout. Output: a float y = exp(x - max) / sum(exp(x - max)) along
 * `axis`, computed in f32. y may be the buffer of x if their types and layouts are the same. */
typedef struct NormSoftmaxDesc {
  uint32_t structSize;
  int32_t axis;
} NormSoftmaxDesc;

enum { NORM_MAX_FORMULA_INPUTS = 6, NORM_MAX_STEPS = 16, NORM_NUMBER = -1 };

/* A row of NormFunctions.def, applied to up to three operands. Those after the first of a function
 * of one operand are its alpha and beta, and are numbers. */
typedef struct NormStep {
  int32_t kind;
  /* Whether the kind is that of a NORM_BINARY row. */
  int32_t isBinary;
  /* Counts the inputs and then the steps before this one. NORM_NUMBER stands for its number. */
  int32_t operands[3];
  float numbers[3];
} NormStep;

/* Several elementwise functions in one pass, computed in f32. Output: the last step's result. The
 * inputs and the output are as those of NormElementwiseDesc. */
typedef struct NormFormulaDesc {
  uint32_t structSize;
  uint32_t stepCount;
  NormStep steps[NORM_MAX_STEPS];
} NormFormulaDesc;

/* Inputs: a float x of rank 2 or more, scale[C] and bias[C]. Output: y = (x - mean) * scale /
 * sqrt(variance + epsilon) + bias over the channels of each pixel, with x's shape. y may be the
 * buffer of x if their types and layouts are the same. Equal channels give the bias exactly. */
typedef struct NormLayerNormDesc {
  uint32_t structSize;
  float epsilon;
} NormLayerNormDesc;

enum { NORM_MAX_ATTENTION_BIASES = 2 };

/* Inputs, all floats of one rank: q [..., L, D], k [..., S, D], v [..., S, E], and any biases
 * [..., L, S], whose sizes other than S may be 1. Output: y [..., L, E] = softmax(scale * q k^T +
 * biases) v. The others are rounded to q's type. Its workspace is linear in L and in S. */
typedef struct NormAttentionDesc {
  uint32_t structSize;
  float scale;
  /* Lets f32 products use TensorFloat-32. */
  int32_t allowTf32;
} NormAttentionDesc;

/* Inputs: a float x, and indices of its rank, which are whole numbers in a float type. Output: x's
 * elements at those positions along `axis`. Along the other axes a size of 1 is broadcast. A
 * negative index counts from the end, and one outside the axis gives NaN. */
typedef struct NormGatherDesc {
  uint32_t structSize;
  int32_t axis;
} NormGatherDesc;

/* No inputs. Output: a float vector that counts up from `first`. */
typedef struct NormRangeDesc {
  uint32_t structSize;
  int32_t reserved;
  int64_t first;
} NormRangeDesc;

/* Inputs: a float x [N, C, spatial...] of rank 3 to 5, and a grid [N, positions..., axes] of
 * coordinates from -1 to 1, the last axis's first. Output: y [N, C, positions...], as ONNX's
 * GridSample. A coordinate that is NaN gives NaN. */
typedef struct NormGridSampleDesc {
  uint32_t structSize;
  /* Along each axis: 1 for the nearest pixel, 2 for linear, or 4 for cubic interpolation. */
  int32_t taps;
  /* NORM_PAD_CONSTANT for zeros, NORM_PAD_REFLECT or NORM_PAD_EDGE. */
  int32_t padMode;
  int32_t alignsCorners;
} NormGridSampleDesc;

/* Inputs: a float x [N, C, H, W], and boxes [R, 5] as those of NormRoiPoolDesc. Output: y [R, C,
 * PH, PW], as ONNX's RoiAlign. A box gives NaN if its image does not exist, or if it is not finite
 * or needs more than 1024 samples along an axis of a bin. */
typedef struct NormRoiAlignDesc {
  uint32_t structSize;
  float spatialScale;
  /* Along each axis of a bin. Zero is its length, rounded up. */
  int32_t samples;
  int32_t takesMaximum;
  /* Boxes count from the corner of the first pixel, and not from its centre. */
  int32_t isHalfPixel;
} NormRoiAlignDesc;

/* The ops, with the codes that libraries store. Each has a function such as
 *
 *   NormStatus normCreatePad(NormContext *, const NormPadDesc *, const NormOperands *, NormOp **);
 */
#define NORM_OPS(ROW)                                                                              \
  ROW(InstanceNorm, NORM_OP_INSTANCE_NORM, 0)                                                      \
  ROW(Elementwise, NORM_OP_ELEMENTWISE, 1)                                                         \
  ROW(Convert, NORM_OP_CONVERT, 2)                                                                 \
  ROW(Convolution, NORM_OP_CONVOLUTION, 3)                                                         \
  ROW(Concat, NORM_OP_CONCAT, 4)                                                                   \
  ROW(Pad, NORM_OP_PAD, 5)                                                                         \
  ROW(Resize, NORM_OP_RESIZE, 6)                                                                   \
  ROW(Pool, NORM_OP_POOL, 7)                                                                       \
  ROW(L2Normalize, NORM_OP_L2_NORMALIZE, 8)                                                        \
  ROW(RoiPool, NORM_OP_ROI_POOL, 9)                                                                \
  ROW(Statistics, NORM_OP_STATISTICS, 10)                                                          \
  ROW(Apply, NORM_OP_APPLY, 11)                                                                    \
  ROW(FusedConvolution, NORM_OP_FUSED_CONVOLUTION, 12)                                             \
  ROW(Matmul, NORM_OP_MATMUL, 13)                                                                  \
  ROW(StridedCopy, NORM_OP_STRIDED_COPY, 14)                                                       \
  ROW(Reduce, NORM_OP_REDUCE, 15)                                                                  \
  ROW(Softmax, NORM_OP_SOFTMAX, 16)                                                                \
  ROW(Extremes, NORM_OP_EXTREMES, 17)                                                              \
  ROW(FitInt8, NORM_OP_FIT_INT8, 18)                                                               \
  ROW(Formula, NORM_OP_FORMULA, 19)                                                                \
  ROW(LayerNorm, NORM_OP_LAYER_NORM, 20)                                                           \
  ROW(Attention, NORM_OP_ATTENTION, 21)                                                            \
  ROW(Gather, NORM_OP_GATHER, 22)                                                                  \
  ROW(Range, NORM_OP_RANGE, 23)                                                                    \
  ROW(GridSample, NORM_OP_GRID_SAMPLE, 24)                                                         \
  ROW(RoiAlign, NORM_OP_ROI_ALIGN, 25)

#define NORM_DECLARE_CREATE(Name, constant, code)                                                  \
  NORM_API NormStatus normCreate##Name(NormContext *context, const Norm##Name##Desc *desc,         \
                                       const NormOperands *operands, NormOp **op);
NORM_OPS(NORM_DECLARE_CREATE)
#undef NORM_DECLARE_CREATE

NORM_API size_t normOpWorkspace(const NormOp *op);
/* The names of the kernels that a run launches, joined by '+'. */
NORM_API const char *normOpKernels(const NormOp *op);
/* Allocates no device memory and never waits for the device, so a CUDA graph can capture it. Runs
 * on different streams may overlap if each has its own workspace. */
NORM_API NormStatus normOpRun(const NormOp *op, const NormBuffers *buffers);
NORM_API void normDestroyOp(NormOp *op);

/* ---- Compiled models ------------------------------------------------------------------------- */

/* A compiled library and its packed weights. Threads may share it. */
typedef struct NormModel NormModel;
/* A model prepared for one set of input shapes in one context. */
typedef struct NormPlan NormPlan;

/* A compiled model is native code: load only what you would trust as a library. */
NORM_API NormStatus normLoadModel(const char *path, NormModel **model);
/* The same from a library's bytes, which are copied. Messages call it `name`. */
NORM_API NormStatus normLoadModelFromMemory(const void *bytes, size_t size, const char *name,
                                            NormModel **model);
/* Plans that are still held keep working. */
NORM_API void normDestroyModel(NormModel *model);

NORM_API uint32_t normModelInputCount(const NormModel *model);
NORM_API uint32_t normModelOutputCount(const NormModel *model);
/* Sizes may be NORM_DYNAMIC. The name lives as long as the model. */
NORM_API NormStatus normModelInput(const NormModel *model, uint32_t index, const char **name,
                                   NormTensor *tensor);
NORM_API NormStatus normModelOutput(const NormModel *model, uint32_t index, const char **name,
                                    NormTensor *tensor);
/* What the compiler decided, as JSON. */
NORM_API const char *normModelDescription(const NormModel *model);
/* The workspace that these inputs need, less the back end's scratch. Needs no device. */
NORM_API NormStatus normModelWorkspace(const NormModel *model, const NormTensor *inputs,
                                       uint32_t inputCount, size_t *bytes);

/* Chooses kernels for these inputs, or finds the plan that the context has for them. */
NORM_API NormStatus normPrepare(NormContext *context, const NormModel *model,
                                const NormTensor *inputs, uint32_t inputCount, NormPlan **plan);
/* Call once for each normPrepare. The context keeps the most recently released plans for reuse, and
 * any that a CUDA graph has captured until it is destroyed. */
NORM_API void normReleasePlan(NormPlan *plan);

NORM_API size_t normPlanWorkspace(const NormPlan *plan);
/* For people to read: a line for each kind of convolution whose kernel was chosen by timing, with
 * its shapes and the microseconds of each way. It names nothing else of the model. */
NORM_API const char *normPlanTimings(const NormPlan *plan);
NORM_API NormStatus normPlanOutput(const NormPlan *plan, uint32_t index, NormTensor *tensor);
/* Keeps the promises of normOpRun. */
NORM_API NormStatus normPlanRun(NormPlan *plan, const NormBuffers *buffers);
/* Runs `count` times, as a replayed graph on CUDA, and waits. Stores the time of each run. */
NORM_API NormStatus normPlanTime(NormPlan *plan, const NormBuffers *buffers, uint32_t count,
                                 float *milliseconds);

#ifdef __cplusplus
}
#endif

#endif
