#include "Harness.h"

#include <cmath>

namespace normtest {
namespace {

class Softmax : public DeviceTest {};
NORM_TEST_ON(Softmax, NORM_CPU, NORM_CUDA);

TEST_P(Softmax, EveryAxisInEveryLayoutAlsoInPlace) {
  for (NormLayout layout : kLayouts)
    for (const Shape &shape : {Shape{2, 5, 3, 7}, Shape{3, 32, 2, 8}})
      for (int axis = 0; axis < 4; ++axis) {
        const Format format{random.pick(kFloatTypes), layout};
        Case test = softmaxCase(axis, random.tensor(shape, format), format);
        check(test);
        test.overwrittenInput = 0;
        check(test);
      }
  expectCudaKernels({"softmax_x8", "softmax_x1", "softmax_rows_x8"});
}

TEST_P(Softmax, RowsOfEveryLength) {
  for (int64_t length : {1, 2, 8, 21, 130, 1000, 4096, 20011})
    for (NormType type : kFloatTypes)
      check(softmaxCase(1, random.tensor({3, length}, {type}, -8, 8), {type}));
}

TEST_P(Softmax, LargeValuesDoNotOverflow) {
  const Tensor x({{2, 2}, {60000, 60000, -60000, 60000}}, {NORM_F16});
  check(expecting(softmaxCase(1, x, x.format), {0.5, 0.5, 0, 1}));
}

TEST_P(Softmax, MinusInfinityMasksAndANaNSpoilsItsRowAlone) {
  for (int64_t length : {3, 8, 2048}) {
    Array x = random.tensor({5, length});
    x.values[0] = -INFINITY;
    x.values[2 * length - 1] = NAN;
    x.values[2 * length + 1] = INFINITY;
    std::fill_n(&x.values[3 * length], length, -INFINITY);
    check(softmaxCase(1, x, {}));
  }
}

TEST_P(Softmax, EmptyTensors) {
  for (int axis : {0, 1})
    check(softmaxCase(axis, random.tensor({0, 3}), {}));
}

TEST_P(Softmax, RandomProblems) {
  for (int round = 0; round < 200; ++round) {
    const Tensor x = random.tensor(random.shape(200), random.floatFormat());
    const auto axis = int(random.integer(0, std::ssize(x.shape) - 1));
    check(softmaxCase(axis, x, random.floatFormat()));
  }
}

} // namespace
} // namespace normtest
