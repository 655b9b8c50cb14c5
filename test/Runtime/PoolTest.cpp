#include "Harness.h"

#include <algorithm>
#include <cmath>

namespace normtest {
namespace {

class Pool : public DeviceTest {
protected:
  void checkEveryKind(NormPoolDesc desc, const Tensor &x) {
    for (desc.kind = NORM_POOL_MAX; desc.kind <= NORM_POOL_AVERAGE_WITH_PADDING; ++desc.kind)
      check(poolCase(desc, x, x.format));
  }
};
NORM_TEST_ON(Pool, NORM_CPU, NORM_CUDA);

TEST_P(Pool, HalvesInEveryTypeAndLayout) {
  for (NormType type : kFloatTypes)
    for (NormLayout layout : kLayouts)
      checkEveryKind({.window = {.strides = {2, 2, 2}}, .taps = {2, 2, 2}},
                     random.tensor({2, 11, 4, 5, 6}, {type, layout}));
  expectCudaKernels({"pool_x8", "pool_x4", "pool_x1"});
}

TEST_P(Pool, PaddingNeverWinsAMaximum) {
  checkEveryKind({.window = {.padBefore = {1, 2}, .padAfter = {1, 0}}, .taps = {3, 3}},
                 random.tensor({1, 3, 5, 300}, {}, -3, -1));
}

TEST_P(Pool, CeilModeKeepsOnlyWindowsThatStartInside) {
  for (int64_t size = 3; size <= 8; ++size)
    for (int64_t padding : {0, 1})
      checkEveryKind({.window = {.strides = {3, 2},
                                 .padBefore = {padding, padding},
                                 .padAfter = {padding, padding}},
                      .taps = {2, 3},
                      .ceilMode = 1},
                     random.tensor({1, 2, size, size}));
}

TEST_P(Pool, Dilation) {
  for (int32_t ceilMode : {0, 1})
    checkEveryKind({.window = {.strides = {2, 3},
                               .dilations = {2, 3},
                               .padBefore = {1, 1},
                               .padAfter = {0, 1}},
                    .taps = {3, 2},
                    .ceilMode = ceilMode},
                   random.tensor({2, 8, 9, 10}, {NORM_F16, NORM_CHANNEL_LAST}));
}

TEST_P(Pool, OneWindowOverTheWholePlane) {
  checkEveryKind({.taps = {14, 15}},
                 random.tensor({2, 20, 14, 15}, {NORM_F16, NORM_CHANNEL_LAST_8}, 0, 3));
  checkEveryKind({.taps = {3, 4, 6}}, random.tensor({2, 5, 3, 4, 6}));
  expectCudaKernels({"reduce_x8", "reduce_rows_x8"});
}

TEST_P(Pool, KeepsNaNAndInfinity) {
  checkEveryKind({.window = {.strides = {2}}, .taps = {2}},
                 Array{{1, 1, 8}, {NAN, 1, 1, NAN, -INFINITY, -INFINITY, 2, 3}});
}

TEST_P(Pool, EmptyTensors) { checkEveryKind({.taps = {2}}, random.tensor({0, 3, 4})); }

TEST_P(Pool, RandomProblems) {
  for (int round = 0; round < 200; ++round) {
    Shape shape = random.shape(100);
    NormPoolDesc desc{.kind =
                          int32_t(random.integer(NORM_POOL_MAX, NORM_POOL_AVERAGE_WITH_PADDING)),
                      .ceilMode = random.oneIn(2)};
    for (size_t axis = 0; axis + 2 < shape.size(); ++axis) {
      int64_t taps = desc.taps[axis] = random.integer(1, 3);
      desc.window.strides[axis] = random.integer(0, 3);
      desc.window.dilations[axis] = random.integer(1, 2);
      desc.window.padBefore[axis] = random.integer(0, taps / 2);
      desc.window.padAfter[axis] = random.integer(0, taps / 2);
      shape[2 + axis] = std::max(shape[2 + axis], (taps - 1) * desc.window.dilations[axis] + 1);
    }
    const Tensor x = random.tensor(shape, random.floatFormat());
    Format output = random.floatFormat();
    // A back end may cast before or after it pools, which only a maximum does not notice.
    if (desc.kind != NORM_POOL_MAX)
      output.type = x.format.type;
    check(poolCase(desc, x, output));
  }
}

} // namespace
} // namespace normtest
