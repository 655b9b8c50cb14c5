#include "Harness.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace normtest {
namespace {

class Formula : public DeviceTest {};
NORM_TEST_ON(Formula, NORM_CPU, NORM_CUDA);

template <class Compute>
Case formulaCase(const std::vector<NormStep> &steps, std::vector<Tensor> inputs, const Shape &shape,
                 const Format &output, Compute compute) {
  NormFormulaDesc desc{.stepCount = uint32_t(steps.size())};
  std::ranges::copy(steps, desc.steps);
  Expected expected{shape};
  for (int64_t index = 0; index < countElements(shape); ++index) {
    Values x;
    for (const Tensor &input : inputs)
      x.push_back(input.values[broadcastOffset(input.shape, shape, index)]);
    expected.values.push_back(compute(x));
    expected.magnitudes.push_back(std::abs(expected.values.back()) + (steps.size() > 1 ? 10 : 0));
  }
  return {"formula " + std::to_string(steps[0].kind),
          creator(normCreateFormula, desc),
          expected,
          kElementwise,
          std::move(inputs),
          output};
}

double stepInDouble(int32_t kind, double a, double b, double c) {
  const double softplus = std::max(a, 0.) + std::log1p(std::exp(-std::abs(a))),
               rest = std::fmod(a, b);
  const std::map<int32_t, double> results{
      {NORM_ABS, std::abs(a)},
      {NORM_FLOOR, std::floor(a)},
      {NORM_CEIL, std::ceil(a)},
      {NORM_ROUND, std::rint(a)},
      {NORM_TRUNC, std::trunc(a)},
      {NORM_LOG, std::log(a)},
      {NORM_LOG1P, std::log1p(a)},
      {NORM_EXPM1, std::expm1(a)},
      {NORM_ERF, std::erf(a)},
      {NORM_SIN, std::sin(a)},
      {NORM_COS, std::cos(a)},
      {NORM_TAN, std::tan(a)},
      {NORM_ASIN, std::asin(a)},
      {NORM_ACOS, std::acos(a)},
      {NORM_ATAN, std::atan(a)},
      {NORM_SINH, std::sinh(a)},
      {NORM_COSH, std::cosh(a)},
      {NORM_ASINH, std::asinh(a)},
      {NORM_ACOSH, std::acosh(a)},
      {NORM_ATANH, std::atanh(a)},
      {NORM_SIGN, a == 0 || std::isnan(a) ? a : std::copysign(1, a)},
      {NORM_SOFTPLUS, softplus},
      {NORM_SOFTSIGN, a / (1 + std::abs(a))},
      {NORM_MISH, a * std::tanh(softplus)},
      {NORM_ELU, a < 0 ? b * std::expm1(a) : a},
      {NORM_EQUAL, a == b},
      {NORM_LESS, a < b},
      {NORM_LESS_OR_EQUAL, a <= b},
      {NORM_SELECT, std::isnan(a) ? a
                    : a != 0      ? b
                                  : c},
      {NORM_FMOD, rest},
      {NORM_MOD, rest * b < 0 ? rest + b : rest},
      {NORM_WHOLE, std::abs(a) < 0x1p24 ? a : NAN}};
  return results.at(kind);
}

TEST_P(Formula, EveryStep) {
  constexpr int32_t kKinds[]{
#define NORM_STEP(constant, ...) constant,
#include "NormRuntime/NormFunctions.def"
  };
  Array a = random.tensor({67}), b = random.tensor({67});
  std::ranges::copy(Values{0, 0.5, 1.5, -2.5, 1, -1, 1e-6, NAN, INFINITY, 0x1p24, b.values[10]},
                    a.values.begin());
  for (int32_t kind : kKinds)
    check(formulaCase({{kind, 0, {0, 1, NORM_NUMBER}, {0, 0, 7}}}, {a, b}, a.shape, {},
                      [&](const Values &x) { return float(stepInDouble(kind, x[0], x[1], 7)); }));
}

TEST_P(Formula, RandomChainsOfBroadcastInputsAlsoInPlace) {
  const std::vector<NormStep> steps{{NORM_MUL, 1, {0, 1}},
                                    {NORM_LEAKY_RELU, 0, {3, NORM_NUMBER}, {0, 0.25F}},
                                    {NORM_LESS, 0, {2, NORM_NUMBER}, {0, 0.5F}},
                                    {NORM_POW, 1, {NORM_NUMBER, 0}, {2}},
                                    {NORM_SELECT, 0, {5, 4, 6}},
                                    {NORM_SUB, 1, {7, 3}}};
  for (int round = 0; round < 60; ++round) {
    const Shape shape = random.shape(60);
    std::vector inputs{random.tensor(shape, random.floatFormat())};
    for (int input = 1; input < 3; ++input) {
      Shape own = shape;
      for (int64_t &size : own)
        size = random.oneIn(3) ? 1 : size;
      inputs.push_back(random.tensor(own, random.floatFormat()));
    }
    const bool isInPlace = random.oneIn(2);
    Case test = formulaCase(
        steps, inputs, shape, isInPlace ? inputs[0].format : random.floatFormat(),
        [](const Values &x) {
          const double product = x[0] * x[1];
          return (x[2] < 0.5 ? std::max(product, product / 4) : std::exp2(x[0])) - product;
        });
    test.overwrittenInput = isInPlace ? std::optional<size_t>(0) : std::nullopt;
    check(test);
  }
  expectCudaKernels({"formula_x4", "formula_x1"});
}

TEST_P(Formula, TheMostInputsAndStepsIntoASlice) {
  const Shape shape{2, 16, 5};
  std::vector<NormStep> steps(NORM_MAX_STEPS);
  for (int step = 0; step < NORM_MAX_STEPS; ++step)
    steps[step] = {
        NORM_MAX, 1, {step % NORM_MAX_FORMULA_INPUTS, NORM_MAX_FORMULA_INPUTS + step - 1}};
  std::vector<Tensor> inputs;
  std::generate_n(std::back_inserter(inputs), NORM_MAX_FORMULA_INPUTS,
                  [&] { return random.tensor(shape); });
  check(formulaCase(steps, inputs, shape, {.layout = NORM_CHANNEL_LAST, .channelsBefore = 8},
                    [](const Values &x) { return std::ranges::max(x); }));
}

} // namespace
} // namespace normtest
