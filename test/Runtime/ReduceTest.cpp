#include "Harness.h"

#include <cmath>

namespace normtest {
namespace {

class Reduce : public DeviceTest {
protected:
  void checkEveryKind(uint32_t axes, const Tensor &x) {
    for (int32_t kind = NORM_REDUCE_SUM; kind <= NORM_REDUCE_MAX; ++kind)
      check(reduceCase({.kind = kind, .axes = axes}, x, x.format));
  }
};
NORM_TEST_ON(Reduce, NORM_CPU, NORM_CUDA);

TEST_P(Reduce, EverySetOfAxesInEveryLayout) {
  for (NormLayout layout : kLayouts)
    for (const Shape &shape : {Shape{2, 5, 3, 7}, Shape{3, 32, 2, 8}})
      for (uint32_t axes = 0; axes < 16; ++axes) {
        const Format format{random.pick(kFloatTypes), layout};
        check(reduceCase({.kind = int32_t(random.integer(0, NORM_REDUCE_MAX)), .axes = axes},
                         random.tensor(shape, format), format));
      }
  expectCudaKernels({"reduce_x8", "reduce_x1", "reduce_rows_x8"});
}

TEST_P(Reduce, TeamsOfEverySize) {
  for (int64_t length : {1, 3, 8, 49, 130, 784, 1031})
    for (int64_t inner : {1, 3, 8, 37, 72})
      checkEveryKind(2, random.tensor({3, length, inner}, {NORM_F16}));
  checkEveryKind(2, random.tensor({30, 40, 264}, {NORM_BF16}));
}

TEST_P(Reduce, LongAxesAreCutIntoParts) {
  for (const Shape &shape : {Shape{2, 140008, 1}, Shape{1, 30011, 1}, Shape{2, 5003, 40}})
    checkEveryKind(2, random.tensor(shape, {NORM_BF16}, -1, 3));
  expectCudaKernels({"reduce_parts_rows_x8", "reduce_parts_x1", "reduce_parts_x8"});
}

TEST_P(Reduce, HalvesAreSummedInFullPrecision) {
  const Tensor x(filled({1, 8, 64, 64}, 60000), {NORM_F16, NORM_CHANNEL_LAST});
  check(expecting(reduceCase({.kind = NORM_REDUCE_MEAN, .axes = 12}, x, x.format), {60000}));
  check(expecting(reduceCase({.kind = NORM_REDUCE_L2, .axes = 12}, x, {}), {3840000}));
}

TEST_P(Reduce, KeepsNaNAndInfinity) {
  for (int64_t length : {3, 8, 2048}) {
    Array x = random.tensor({4, length});
    x.values[0] = x.values[2 * length - 1] = NAN;
    x.values[2 * length + 1] = -INFINITY;
    checkEveryKind(2, x);
  }
  checkEveryKind(1, filled({5}, -INFINITY));
}

TEST_P(Reduce, RanksZeroToEight) {
  for (size_t rank = 0; rank <= NORM_MAX_RANK; ++rank)
    checkEveryKind(0x55 & ((1U << rank) - 1), random.tensor(Shape(rank, 3)));
}

TEST_P(Reduce, EmptyTensors) {
  for (NormLayout layout : kLayouts)
    for (uint32_t axes : {1, 4})
      checkEveryKind(axes, random.tensor({2, 3, 0, 2}, {NORM_F16, layout}));
}

TEST_P(Reduce, RandomProblems) {
  for (int round = 0; round < 200; ++round) {
    const Tensor x = random.tensor(random.shape(200), random.floatFormat());
    const NormReduceDesc desc{.kind = int32_t(random.integer(0, NORM_REDUCE_MAX)),
                              .axes = uint32_t(random.integer(0, (1 << x.shape.size()) - 1))};
    check(reduceCase(desc, x, random.floatFormat()));
  }
}

} // namespace
} // namespace normtest
