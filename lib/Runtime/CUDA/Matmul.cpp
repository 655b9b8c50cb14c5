// Matrix products through cuBLASLt. The algorithm is chosen once, so every run gives the same bits.
#include "CUDA/CudaBackend.h"
#include "CUDA/Dependencies.h"
#include "CUDA/DeviceScope.h"
#include "CUDA/LoadedLibrary.h"

#include <algorithm>
#include <cublasLt.h>
#include <numeric>

namespace normrt::cuda {
namespace {

struct Functions {
  /// The two agree in all that is used here, and a PyTorch beside us may bring either.
  LoadedLibrary library{{"libcublasLt.so.12", "libcublasLt.so.13"}, "matmuls", "cuBLAS 12 or 13"};
  NORM_LOAD(cublasLtGetVersion);
  NORM_LOAD(cublasLtGetCudartVersion);
  NORM_LOAD(cublasLtGetStatusString);
  NORM_LOAD(cublasLtCreate);
  NORM_LOAD(cublasLtDestroy);
  NORM_LOAD(cublasLtMatrixLayoutCreate);
  NORM_LOAD(cublasLtMatrixLayoutDestroy);
  NORM_LOAD(cublasLtMatrixLayoutSetAttribute);
  NORM_LOAD(cublasLtMatmulDescCreate);
  NORM_LOAD(cublasLtMatmulDescDestroy);
  NORM_LOAD(cublasLtMatmulDescSetAttribute);
  NORM_LOAD(cublasLtMatmulPreferenceCreate);
  NORM_LOAD(cublasLtMatmulPreferenceDestroy);
  NORM_LOAD(cublasLtMatmulPreferenceSetAttribute);
  NORM_LOAD(cublasLtMatmulAlgoGetHeuristic);
  NORM_LOAD(cublasLtMatmul);
};

const Functions &api() {
  static const Functions functions;
  return functions;
}

void check(cublasStatus_t status, const char *action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail(status == CUBLAS_STATUS_ALLOC_FAILED    ? NORM_OUT_OF_MEMORY
         : status == CUBLAS_STATUS_NOT_SUPPORTED ? NORM_UNSUPPORTED
                                                 : NORM_BACKEND_FAILURE,
         "cuBLAS cannot ", action, ": ", api().cublasLtGetStatusString(status));
}

template <class Object, class Create, class... Arguments>
std::shared_ptr<Object> make(Create create, cublasStatus_t (*destroy)(Object *),
                             Arguments... arguments) {
  Object *object = nullptr;
  check(create(&object, arguments...), "create an object");
  return ownOnDevice(object, destroy);
}

template <class Setter, class Object, class Name, class Value>
void set(Setter setter, const std::shared_ptr<Object> &object, Name name, Value value) {
  check(setter(object.get(), name, &value, sizeof value), "set an attribute");
}

/// More than this in one call is not supported by every algorithm.
constexpr int64_t kMostProducts = 32768;
constexpr int64_t kScratchAlignment = 256;
/// What NVIDIA recommends for Hopper. An algorithm asks only for what it uses.
constexpr uint64_t kMostScratchBytes = uint64_t{32} << 20;

/// Matrices in row-major order, which cuBLAS sees transposed.
struct Matrices {
  Matrices(NormType type, int64_t count, int64_t stride, int64_t rows, int64_t columns)
      : strideBytes(stride * elementBytes(type)),
        alignment(std::gcd(count > 1 ? strideBytes : 0, int64_t{NORM_ALIGNMENT})),
        layout(make(api().cublasLtMatrixLayoutCreate, api().cublasLtMatrixLayoutDestroy,
                    type == NORM_F32   ? CUDA_R_32F
                    : type == NORM_F16 ? CUDA_R_16F
                                       : CUDA_R_16BF,
                    uint64_t(columns), uint64_t(rows), columns)) {
    if (count == 1)
      return;
    auto *setter = api().cublasLtMatrixLayoutSetAttribute;
    set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t(count));
    set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
  }

  void *at(const void *first, int64_t index) const {
    return const_cast<char *>(static_cast<const char *>(first)) + index * strideBytes;
  }

  int64_t strideBytes;
  uint32_t alignment;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> layout;
};

/// One call, for `count` products. cuBLAS computes the transpose of y, so b is its first operand.
class Products {
public:
  Products(std::shared_ptr<cublasLtContext> sharedHandle, const MatmulProblem &p, int64_t count)
      : handle(std::move(sharedHandle)),
        a(p.type, count, p.strideA, p.transposeA ? p.depth : p.rows,
          p.transposeA ? p.rows : p.depth),
        b(p.type, count, p.strideB, p.transposeB ? p.columns : p.depth,
          p.transposeB ? p.depth : p.columns),
        y(p.outputType, count, p.rows * p.columns, p.rows, p.columns),
        operation(make(api().cublasLtMatmulDescCreate, api().cublasLtMatmulDescDestroy,
                       p.type == NORM_F32 && p.allowTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                         : CUBLAS_COMPUTE_32F,
                       CUDA_R_32F)) {
    auto *setter = api().cublasLtMatmulDescSetAttribute;
    set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA, p.transposeB ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSB, p.transposeA ? CUBLAS_OP_T : CUBLAS_OP_N);
    chooseAlgorithm();
  }

  /// A caller's workspace is less aligned than cuBLAS needs.
  size_t scratchBytes() const {
    return chosen.workspaceSize == 0 ? 0 : chosen.workspaceSize + kScratchAlignment;
  }

  void run(const KernelArguments &arguments, int64_t first) const {
    const float one = 1, zero = 0;
    void *scratch = chosen.workspaceSize == 0 ? nullptr : arguments.scratch;
    size_t room = scratchBytes();
    std::align(kScratchAlignment, chosen.workspaceSize, scratch, room);
    void *result = y.at(arguments.outputs[0], first);
    check(api().cublasLtMatmul(handle.get(), operation.get(), &one,
                               b.at(arguments.inputs[1], first), b.layout.get(),
                               a.at(arguments.inputs[0], first), a.layout.get(), &zero, result,
                               y.layout.get(), result, y.layout.get(), &chosen.algo, scratch,
                               chosen.workspaceSize, static_cast<cudaStream_t>(arguments.stream)),
          "multiply the matrices");
  }

private:
  void chooseAlgorithm() {
    auto wishes = make(api().cublasLtMatmulPreferenceCreate, api().cublasLtMatmulPreferenceDestroy);
    auto *setter = api().cublasLtMatmulPreferenceSetAttribute;
    set(setter, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostScratchBytes);
    // The other schemes round partial sums to the output's type.
    set(setter, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, b.alignment);
    set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, a.alignment);
    set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, y.alignment);
    set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, y.alignment);
    int found = 0;
    check(api().cublasLtMatmulAlgoGetHeuristic(handle.get(), operation.get(), b.layout.get(),
                                               a.layout.get(), y.layout.get(), y.layout.get(),
                                               wishes.get(), 1, &chosen, &found),
          "choose an algorithm");
    if (found == 0)
      fail(NORM_UNSUPPORTED, "cuBLAS has no algorithm for these matrices");
  }

  std::shared_ptr<cublasLtContext> handle;
  Matrices a, b, y;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation;
  cublasLtMatmulHeuristicResult_t chosen{};
};

} // namespace

NormDependencyInfo findCublas() {
  return {int32_t(api().cublasLtGetVersion()), int32_t(api().cublasLtGetCudartVersion()),
          api().library.path()};
}

Kernel CudaBackend::matmul(const MatmulProblem &problem) {
  if (const int64_t longest = std::max({problem.rows, problem.columns, problem.depth});
      longest >= INT32_MAX)
    fail(NORM_UNSUPPORTED, "a matrix on the GPU has fewer than 2^31 - 1 rows and columns, not ",
         longest);
  if (!cublas)
    cublas = make(api().cublasLtCreate, api().cublasLtDestroy);
  const int64_t lastStart = (problem.batch - 1) / kMostProducts * kMostProducts;
  const Products last(cublas, problem, problem.batch - lastStart);
  const Products full = lastStart == 0 ? last : Products(cublas, problem, kMostProducts);
  auto run = [=](const KernelArguments &arguments) {
    for (int64_t first = 0; first < lastStart; first += kMostProducts)
      full.run(arguments, first);
    last.run(arguments, lastStart);
  };
  return {"cublas", run, std::max(full.scratchBytes(), last.scratchBytes())};
}

} // namespace normrt::cuda
