// Layer norm and attention.
#include "Harness.h"

#include <algorithm>
#include <cmath>

namespace normtest {
namespace {

class LayerNorm : public DeviceTest {
protected:
  Case layerNormCase(const Tensor &x, const Format &output, float epsilon = 1e-5F) {
    const int64_t channels = x.shape[1], plane = countElements(x.shape, 2);
    const Tensor scale = random.tensor({channels}),
                 bias = random.tensor({channels}, {random.pick(kFloatTypes)});
    Expected expected{x.shape, x.values, x.values};
    for (int64_t pixel = 0; pixel < x.shape[0] * plane; ++pixel) {
      auto at = [&](int64_t channel) {
        return (pixel / plane * channels + channel) * plane + pixel % plane;
      };
      double sum = 0, squares = 0;
      for (int64_t channel = 0; channel < channels; ++channel)
        sum += x.values[at(channel)];
      const double mean = sum / double(channels);
      for (int64_t channel = 0; channel < channels; ++channel)
        squares += std::pow(x.values[at(channel)] - mean, 2);
      const double deviation = std::sqrt(squares / double(channels) + epsilon);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const double z = deviation == 0 ? 0 : (x.values[at(channel)] - mean) / deviation;
        expected.values[at(channel)] = z * scale.values[channel] + bias.values[channel];
        expected.magnitudes[at(channel)] =
            (std::abs(z) + 1) * std::abs(scale.values[channel]) + std::abs(bias.values[channel]);
      }
    }
    return {"layer_norm",     creator(normCreateLayerNorm, {.epsilon = epsilon}),
            expected,         kNorm,
            {x, scale, bias}, output};
  }
};
NORM_TEST_ON(LayerNorm, NORM_CPU, NORM_CUDA);

TEST_P(LayerNorm, RowsOfEveryLengthAlsoInPlace) {
  for (int64_t length : {1, 7, 48, 96, 768, 1001, 4096, 9000})
    for (NormType type : kFloatTypes) {
      Case test = layerNormCase(random.tensor({length < 100 ? 70 : 3, length}, {type}), {type});
      check(test);
      test.overwrittenInput = 0;
      check(test);
    }
  expectCudaKernels({"layer_norm_held_x8", "layer_norm_x8", "layer_norm_x1"});
}

TEST_P(LayerNorm, LargeTensorsGiveAThreadSeveralVectors) {
  for (int64_t length : {48, 1048})
    check(layerNormCase(random.tensor({2400000 / length, length}, {NORM_F16}), {NORM_F16}));
}

TEST_P(LayerNorm, ALargeMeanEqualChannelsAndNaN) {
  for (int64_t length : {33, 64}) {
    Array x = random.tensor({4, length}, {}, 29999, 30001);
    std::fill_n(x.values.begin(), length, 1234.567F);
    x.values[length + 5] = NAN;
    check(layerNormCase(x, {}, 0));
  }
}

TEST_P(LayerNorm, RandomProblems) {
  check(layerNormCase(random.tensor({0, 3}), {}));
  for (int round = 0; round < 60; ++round)
    check(
        layerNormCase(random.tensor(random.shape(40), random.floatFormat()), random.floatFormat()));
}

Case attentionCase(float scale, std::vector<Tensor> inputs) {
  const Tensor &q = inputs[0], &k = inputs[1], &v = inputs[2];
  const int64_t depth = q.shape.back(), width = v.shape.back(), queries = q.shape.end()[-2],
                keys = k.shape.end()[-2];
  Shape shape = q.shape, ofScores = q.shape;
  shape.back() = width;
  ofScores.back() = keys;
  Expected expected{shape, Values(countElements(shape)), Values(countElements(shape))};
  Values scores(keys);
  for (int64_t row = 0; row < countElements(shape) / width; ++row) {
    const int64_t first = row / queries * keys;
    for (int64_t key = 0; key < keys; ++key) {
      scores[key] = 0;
      for (int64_t at = 0; at < depth; ++at)
        scores[key] += scale * q.values[row * depth + at] * k.values[(first + key) * depth + at];
      for (size_t bias = 3; bias < inputs.size(); ++bias)
        scores[key] +=
            inputs[bias].values[broadcastOffset(inputs[bias].shape, ofScores, row * keys + key)];
    }
    const double peak = std::ranges::max(scores);
    double total = 0;
    for (double &score : scores)
      total += score = std::exp(score - peak);
    for (int64_t key = 0; key < keys; ++key)
      for (int64_t at = 0; at < width; ++at) {
        const double term = scores[key] / total * v.values[(first + key) * width + at];
        expected.values[row * width + at] += term;
        expected.magnitudes[row * width + at] += std::abs(term);
      }
  }
  // Each weight is rounded to the type.
  const Format format = q.format;
  const Tolerance tolerance{0.5, 1e-5 + ulp(format.type, 1) / 2, 0};
  return {"attention",       creator(normCreateAttention, {.scale = scale}),
          expected,          tolerance,
          std::move(inputs), format};
}

class Attention : public ProductTest {
protected:
  std::vector<Tensor> operands(NormType type, const Shape &leading, int64_t queries, int64_t keys,
                               int64_t depth, int64_t width) {
    auto matrices = [&](int64_t rows, int64_t columns) {
      Shape shape = leading;
      shape.insert(shape.end(), {rows, columns});
      return random.tensor(shape, {type}, -2, 2);
    };
    return {matrices(queries, depth), matrices(keys, depth), matrices(keys, width)};
  }
};
NORM_TEST_ON(Attention, NORM_CPU, NORM_CUDA);

TEST_P(Attention, HeadsOfEveryDepthInF16) {
  for (int64_t depth : {8, 16, 24, 64, 128})
    check(attentionCase(0.2F, operands(NORM_F16, {2}, 70, 131, depth, depth)));
  expectCudaKernels({"attention_16", "attention_32", "attention_64", "attention_128"});
}

TEST_P(Attention, RandomProblemsWithBroadcastBiases) {
  for (int round = 0; round < 24; ++round) {
    const NormType type = random.pick(kFloatTypes);
    const Shape scores{random.integer(1, 2), random.integer(1, 3), random.integer(1, 70),
                       random.integer(1, 80)};
    std::vector<Tensor> inputs =
        operands(type, {scores[0], scores[1]}, scores[2], scores[3],
                 random.oneIn(8) ? 136 : random.integer(1, 20), random.integer(1, 20));
    for (int64_t bias = random.integer(0, NORM_MAX_ATTENTION_BIASES); bias > 0; --bias) {
      Shape shape = scores;
      for (int axis = 0; axis < 3; ++axis)
        shape[axis] = random.oneIn(2) ? 1 : shape[axis];
      inputs.push_back(random.tensor(shape, {type}));
    }
    check(attentionCase(float(random.real(-0.3, 0.3)), inputs));
  }
}

TEST_P(Attention, MaskedTilesAndScoresPastTheRangeOfF16) {
  std::vector<Tensor> inputs = operands(NORM_F16, {}, 3, 150, 16, 16);
  Array mask = filled({3, 150}, 0);
  // Of the first query all but the last few keys, and of the second all.
  std::fill_n(mask.values.begin(), 140, -INFINITY);
  std::fill_n(mask.values.begin() + 150, 150, -INFINITY);
  inputs.emplace_back(mask, Format{NORM_F16});
  check(attentionCase(1, inputs));
  const Tensor large(filled({2, 16}, 128), {NORM_F16});
  check(attentionCase(1, {large, large, random.tensor({2, 16}, {NORM_F16})}));
}

TEST_P(Attention, LargeProblemsTakeAWorkspaceThatIsLinearInTheTokens) {
  const int64_t tokens = isCuda() ? 4500 : 1100;
  check(attentionCase(1, operands(NORM_F32, {}, tokens, tokens, 2, 1)));
  check(attentionCase(1, operands(NORM_F32, {7}, tokens * 2 / 5, tokens * 2 / 5, 1, 1)));
  const NormTensor many = describe({40000, 8});
  const std::array inputs{many, many, many};
  const NormOperands described{sizeof described, 3, inputs.data(), 1, &many};
  NormOp *op = nullptr;
  requireOk(creator(normCreateAttention, {.scale = 1})(context(), &described, &op));
  EXPECT_LT(normOpWorkspace(Op(op, normDestroyOp).get()), size_t{200} << 20);
}

} // namespace
} // namespace normtest
