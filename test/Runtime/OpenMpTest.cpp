// oneDNN's kernels with whatever team OpenMP grants. CMakeLists.txt runs them again under limits
// that only the environment can set.
#include "Harness.h"

#include <omp.h>

namespace normtest {
namespace {

class OpenMp : public ProductTest {
protected:
  void SetUp() override {
    ProductTest::SetUp();
    if (!IsSkipped())
      setOption("cpu.convolution", "library");
  }
  void TearDown() override {
    omp_set_num_threads(threads);
    omp_set_max_active_levels(levels);
  }

  std::vector<Case> products() {
    auto convolution = [&](const NormConvolutionDesc &desc, const Shape &filter) {
      Case test = convolutionCase(
          desc, {random.tensor({1, 16, 33, 35}), random.tensor(filter, {}, -0.5, 0.5)}, {});
      test.firstConstant = 1;
      return test;
    };
    return {matmulCase({}, {random.tensor({96, 256}), random.tensor({256, 256})}, {}),
            convolution({}, {16, 16, 3, 3}),
            convolution({.groups = 4}, {12, 4, 3, 3}),
            convolution({.window = {.dilations = {2, 3}}}, {16, 16, 3, 3}),
            convolution({.transposed = 1, .window = {.strides = {2, 2}}}, {16, 5, 3, 3}),
            convolution({.transposed = 1, .window = {.dilations = {2, 2}}, .groups = 2},
                        {16, 3, 3, 3})};
  }

private:
  const int threads = omp_get_max_threads(), levels = omp_get_max_active_levels();
};
NORM_TEST_ON(OpenMp, NORM_CPU);

TEST_P(OpenMp, TheEnvironmentsTeamIsRightAndItsSettingsStay) {
  const int asked = omp_get_max_threads(), isDynamic = omp_get_dynamic();
  for (const Case &test : products())
    check(test);
  EXPECT_EQ(omp_get_max_threads(), asked);
  EXPECT_EQ(omp_get_dynamic(), isDynamic);
}

TEST_P(OpenMp, TheTeamMayChangeAfterAnOpIsMade) {
  for (const Case &test : products()) {
    omp_set_num_threads(2);
    const Op op = create(test);
    for (int count : {1, 5, 2}) {
      omp_set_num_threads(count);
      check(test, op);
    }
  }
}

TEST_P(OpenMp, ParallelRegionsMayBeSwitchedOff) {
  omp_set_num_threads(4);
  omp_set_max_active_levels(0);
  for (const Case &test : products())
    check(test);
}

TEST_P(OpenMp, AnOpRunsInsideItsCallersRegion) {
  omp_set_num_threads(4);
  for (const Case &test : products()) {
    const Op op = create(test);
#pragma omp parallel num_threads(2)
#pragma omp single
    {
      check(test, op);
      check(test);
    }
  }
}

} // namespace
} // namespace normtest
