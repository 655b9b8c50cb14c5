#include "Harness.h"

namespace normtest {
namespace {

class Concat : public DeviceTest {
protected:
  /// Each input is `shape` with one of `sizes` along the axis.
  void checkJoin(Shape shape, int axis, const Shape &sizes, const Format &format) {
    std::vector<Tensor> inputs;
    for (int64_t size : sizes) {
      shape[axis] = size;
      inputs.push_back(random.tensor(shape, format));
    }
    check(concatCase(axis, inputs, format));
  }
};
NORM_TEST_ON(Concat, NORM_CPU, NORM_CUDA);

TEST_P(Concat, EveryAxisTypeAndLayout) {
  for (NormType type : kFloatTypes)
    for (NormLayout layout : kLayouts)
      for (int axis = 0; axis < 5; ++axis)
        checkJoin({2, 5, 3, 3, 7}, axis, {2, 1, 4}, {type, layout});
  expectCudaKernels({"concat_16b", "concat_4b", "concat_2b"});
}

TEST_P(Concat, AlignedAndUnalignedChannels) {
  for (NormLayout layout : kLayouts)
    for (const Shape &channels :
         {Shape{32, 32}, Shape{64, 3}, Shape{3, 64}, Shape{8, 4, 20}, Shape{33, 31}, Shape{7}})
      checkJoin({2, 0, 9, 10}, 1, channels, {NORM_F16, layout});
}

TEST_P(Concat, MoreInputsThanOneLaunchTakes) {
  for (NormLayout layout : kLayouts)
    for (size_t count : {7, 8, 9, 16, 19})
      for (int axis : {1, 2}) {
        Shape sizes(count, 3);
        sizes.back() = 2;
        checkJoin({2, 3, 5}, axis, sizes, {NORM_F16, layout});
      }
}

TEST_P(Concat, EmptyInputs) {
  for (NormLayout layout : kLayouts)
    for (int axis : {0, 1, 2})
      for (const Shape &sizes : {Shape{0, 3, 0, 2}, Shape{3, 0}, Shape{0, 0}})
        checkJoin({2, 3, 5}, axis, sizes, {NORM_F32, layout});
}

TEST_P(Concat, RanksThatOnlyTheLinearLayoutHas) {
  checkJoin({0}, 0, {3, 5000}, {NORM_F16});
  checkJoin({3, 0}, 1, {3, 5}, {});
  checkJoin({2, 1, 2, 3, 1, 2, 0, 3}, 6, {1, 2}, {});
}

TEST_P(Concat, RandomProblems) {
  for (int round = 0; round < 200; ++round) {
    Shape shape = random.shape(40);
    auto axis = int(random.oneIn(2) ? 1 : random.integer(0, std::ssize(shape) - 1));
    std::vector<Tensor> inputs;
    for (int64_t left = random.integer(1, 4); left > 0; --left) {
      inputs.push_back(random.tensor(shape, random.floatFormat()));
      shape[axis] = random.integer(0, 9);
    }
    Case test = concatCase(axis, inputs, random.floatFormat());
    test.firstConstant = random.integer(1, 6);
    check(test);
  }
}

} // namespace
} // namespace normtest
