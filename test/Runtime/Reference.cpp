#include "Reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <stdexcept>

namespace normtest::reference {
namespace {

/// Calls `body(index)` in row-major order.
template <class Body> void forEachIndex(const Shape &shape, Body body) {
  Shape index(shape.size());
  for (int64_t left = countElements(shape); left > 0; --left) {
    body(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      index[axis] = (index[axis] + 1) % shape[axis];
      if (index[axis] != 0)
        break;
    }
  }
}

/// An axis of size 1 is broadcast.
int64_t flatten(const Shape &shape, const Shape &index) {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + (shape[axis] == 1 ? 0 : index[axis]);
  return position;
}

double at(const Array &array, const Shape &index) {
  return array.values.at(flatten(array.shape, index));
}

bool contains(const Shape &shape, const Shape &index) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (index[axis] < 0 || index[axis] >= shape[axis])
      return false;
  return true;
}

int64_t orOne(int64_t value) { return value == 0 ? 1 : value; }

/// The position that a tap of a window touches, along a spatial axis.
int64_t tapPosition(const NormWindow &window, size_t axis, int64_t position, int64_t tap) {
  return position * orOne(window.strides[axis]) + tap * orOne(window.dilations[axis]) -
         window.padBefore[axis];
}

int64_t countWindows(const NormWindow &window, size_t axis, int64_t size, int64_t taps) {
  int64_t count = 0;
  while (tapPosition(window, axis, count, taps - 1) < size + window.padAfter[axis])
    ++count;
  return count;
}

double larger(double u, double v) { return std::isunordered(u, v) ? NAN : std::max(u, v); }
double smaller(double u, double v) { return -larger(-u, -v); }

double combine(const NormElementwiseDesc &desc, double a, double b) {
  switch (desc.kind) {
  case NORM_ADD:
    return a + b;
  case NORM_SUB:
    return a - b;
  case NORM_MUL:
    return a * b;
  case NORM_DIV:
    return a / b;
  case NORM_PRELU:
    return a < 0 ? a * b : a;
  case NORM_MIN:
    return smaller(a, b);
  case NORM_MAX:
    return larger(a, b);
  case NORM_POW:
    return std::pow(a, b);
  default:
    return activate({desc.kind, desc.alpha}, desc.beta, a);
  }
}

double vectorLength(const NormL2NormalizeDesc &desc, double squares) {
  if (desc.epsilonPlace == NORM_EPSILON_IN_ROOT)
    return std::sqrt(squares + desc.epsilon);
  if (desc.epsilonPlace == NORM_EPSILON_AFTER_ROOT)
    return std::sqrt(squares) + desc.epsilon;
  return std::max<double>(std::sqrt(squares), desc.epsilon);
}

/// The pixels of one bin along one axis. The steps in f32 are part of the op's definition.
Shape binPixels(double low, double high, float scale, int64_t bin, int64_t bins, int64_t mapSize) {
  const double first = std::round(float(low * scale)), last = std::round(float(high * scale));
  Shape pixels;
  if (!(std::abs(first) <= 0x1p24 && std::abs(last) <= 0x1p24))
    return pixels;
  const float step = float(std::max(last - first + 1, 1.0)) / float(bins);
  const double begin = first + std::floor(float(bin) * step);
  const double end = first + std::ceil(float(bin + 1) * step);
  for (int64_t pixel = 0; pixel < mapSize; ++pixel)
    if (double(pixel) >= begin && double(pixel) < end)
      pixels.push_back(pixel);
  return pixels;
}

/// Brings `position` into [first, last], unless the mode is constant.
int64_t foldBack(int32_t mode, int64_t position, int64_t first, int64_t last) {
  while (mode != NORM_PAD_CONSTANT && (position < first || position > last)) {
    int64_t edge = position < first ? first : last;
    if (mode == NORM_PAD_EDGE || first == last)
      position = edge;
    else if (mode == NORM_PAD_REFLECT)
      position = 2 * edge - position;
    else
      position += (position < first ? 1 : -1) * (last - first + 1);
  }
  return position;
}

/// In f32, because that decides on which side of a tie ONNX Runtime and PyTorch fall.
double sourceCoordinate(int32_t mode, float position, float from, float to, float scale) {
  if (scale == 0)
    scale = to / from;
  switch (mode) {
  case NORM_ASYMMETRIC:
    return position / scale;
  case NORM_ALIGN_CORNERS:
    return to > 1 ? position * (from - 1) / (to - 1) : 0;
  case NORM_PYTORCH_HALF_PIXEL:
    return to > 1 ? (position + 0.5F) / scale - 0.5F : 0;
  default:
    return (position + 0.5F) / scale - 0.5F;
  }
}

double snap(int32_t sampling, double coordinate) {
  switch (sampling) {
  case NORM_NEAREST_FLOOR:
    return std::floor(coordinate);
  case NORM_NEAREST_CEIL:
    return std::ceil(coordinate);
  case NORM_NEAREST_HALF_DOWN:
    return std::ceil(coordinate - 0.5);
  case NORM_NEAREST_HALF_UP:
    return std::floor(coordinate + 0.5);
  default:
    return coordinate;
  }
}

Shape poolShape(const NormPoolDesc &desc, Shape shape) {
  for (size_t axis = 0; axis + 2 < shape.size(); ++axis) {
    int64_t size = shape[2 + axis], taps = desc.taps[axis];
    int64_t count = countWindows(desc.window, axis, size, taps);
    bool leavesSome =
        tapPosition(desc.window, axis, count - 1, taps - 1) + 1 < size + desc.window.padAfter[axis];
    bool nextStartsInside = tapPosition(desc.window, axis, count, 0) < size;
    shape[2 + axis] = count + (desc.ceilMode && leavesSome && nextStartsInside ? 1 : 0);
  }
  return shape;
}

/// The position, after upsampling, that a tap reads for an output. Outside the input if none.
int64_t positionRead(const NormFusedConvolutionDesc &desc, size_t axis, int64_t size,
                     int64_t output, int64_t tap) {
  if (!desc.transposed)
    return foldBack(desc.padMode, tapPosition(desc.window, axis, output, tap), 0, size - 1);
  const int64_t distance = output - tapPosition(desc.window, axis, 0, tap);
  const int64_t stride = orOne(desc.window.strides[axis]);
  return distance % stride == 0 ? distance / stride : -1;
}

/// The sources upsampled and joined, with the channels as the last axis.
Array joinChannelsLast(const NormFusedConvolutionDesc &desc, const std::vector<Array> &sources) {
  Array joined{{sources[0].shape[0]}};
  for (size_t axis = 2; axis < sources[0].shape.size(); ++axis)
    joined.shape.push_back(sources[0].shape[axis] * orOne(desc.sources[0].upsampling[axis - 2]));
  Shape place(sources[0].shape.size());
  forEachIndex(joined.shape, [&](const Shape &index) {
    for (size_t source = 0; source < sources.size(); ++source) {
      place[0] = index[0];
      for (size_t axis = 1; axis < index.size(); ++axis)
        place[1 + axis] = index[axis] / orOne(desc.sources[source].upsampling[axis - 1]);
      for (place[1] = 0; place[1] < sources[source].shape[1]; ++place[1])
        joined.values.push_back(at(sources[source], place));
    }
  });
  joined.shape.push_back(std::ssize(joined.values) / countElements(joined.shape));
  return joined;
}

/// As [taps][input channels][output channels].
Values outputChannelsLast(const Array &filter, bool transposed) {
  const int64_t taps = countElements(filter.shape, 2);
  const int64_t inputs = filter.shape[transposed ? 0 : 1],
                outputs = filter.shape[transposed ? 1 : 0];
  Values weights;
  forEachIndex({taps, inputs, outputs}, [&](const Shape &index) {
    int64_t pair = transposed ? index[1] * outputs + index[2] : index[2] * inputs + index[1];
    weights.push_back(filter.values[pair * taps + index[0]]);
  });
  return weights;
}

} // namespace

Shape convolutionShape(const NormConvolutionDesc &desc, const Shape &x, const Shape &filter) {
  Shape shape{x[0], desc.transposed ? filter[1] * orOne(desc.groups) : filter[0]};
  for (size_t axis = 0; axis + 2 < x.size(); ++axis) {
    int64_t size = x[2 + axis], taps = filter[2 + axis];
    shape.push_back(desc.transposed ? tapPosition(desc.window, axis, size - 1, taps - 1) + 1 -
                                          desc.window.padAfter[axis] + desc.outputPadding[axis]
                                    : countWindows(desc.window, axis, size, taps));
  }
  return shape;
}

double activate(NormActivation activation, float beta, double x) {
  switch (activation.kind) {
  case NORM_IDENTITY:
    return x;
  case NORM_RELU:
    return x < 0 ? 0 : x;
  case NORM_LEAKY_RELU:
    return x < 0 ? activation.alpha * x : x;
  case NORM_HARDSWISH:
    return x <= -3 ? 0 : x >= 3 ? x : x * (x + 3) / 6;
  case NORM_SILU:
    return x / (1 + std::exp(-x));
  case NORM_SIGMOID:
    return 1 / (1 + std::exp(-x));
  case NORM_TANH:
    return std::tanh(x);
  case NORM_EXP:
    return std::exp(x);
  case NORM_SQRT:
    return std::sqrt(x);
  case NORM_CLIP:
    return smaller(larger(x, activation.alpha), beta);
  case NORM_HARD_SIGMOID:
    return smaller(larger(activation.alpha * x + beta, 0), 1);
  case NORM_GELU:
    return x * std::erfc(-x / std::numbers::sqrt2) / 2;
  case NORM_GELU_TANH:
    return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
  default:
    throw std::invalid_argument("the reference lacks a function");
  }
}

Expected instanceNorm(const NormInstanceNormDesc &desc, const Array &x, const Array &scale,
                      const Array &bias, const Array *residual) {
  const int64_t channels = x.shape[1], plane = countElements(x.shape, 2);
  const auto [means, deviations] = statistics({.epsilon = desc.epsilon, .groups = desc.groups}, x);
  Expected y{x.shape, Values(x.values.size()), Values(x.values.size())};
  for (int64_t index = 0; index < std::ssize(x.values); ++index) {
    double mean = means[index / plane], deviation = deviations[index / plane];
    int64_t channel = index / plane % channels;
    double normalised = deviation == 0 ? 0 : (x.values[index] - mean) / deviation;
    double gamma = scale.values[channel], beta = bias.values[channel];
    double addend = residual ? residual->values[index] : 0;
    y.values[index] = activate(
        desc.finalActivation, desc.finalActivationBeta,
        activate(desc.activation, desc.activationBeta, normalised * gamma + beta) + addend);
    y.magnitudes[index] =
        (1 + std::abs(normalised)) * std::abs(gamma) + std::abs(beta) + std::abs(addend);
  }
  return y;
}

Expected extremes(const Array &x) {
  const int64_t plane = countElements(x.shape, 2);
  Expected y{{x.shape[0], x.shape[1], 2}};
  for (int64_t channel = 0; channel < x.shape[0] * x.shape[1]; ++channel) {
    const auto values = std::span(x.values).subspan(channel * plane, plane);
    if (std::ranges::any_of(values, [](double value) { return std::isnan(value); }))
      y.values.insert(y.values.end(), {NAN, NAN});
    else if (values.empty())
      y.values.insert(y.values.end(), {0, 0});
    else
      y.values.insert(y.values.end(), {std::ranges::min(values), std::ranges::max(values)});
  }
  return y;
}

Statistics statistics(const NormStatisticsDesc &desc, const Array &x) {
  const int64_t groupChannels = desc.groups == 0 ? 1 : x.shape[1] / desc.groups;
  const int64_t groupSize = groupChannels * countElements(x.shape, 2);
  Statistics found;
  for (int64_t start = 0; start < std::ssize(x.values); start += groupSize) {
    double sum = 0, squares = 0;
    for (int64_t index = start; index < start + groupSize; ++index)
      sum += x.values[index];
    const double mean = sum / double(groupSize);
    for (int64_t index = start; index < start + groupSize; ++index)
      squares += (x.values[index] - mean) * (x.values[index] - mean);
    found.means.insert(found.means.end(), groupChannels, mean);
    found.deviations.insert(found.deviations.end(), groupChannels,
                            std::sqrt(squares / double(groupSize) + desc.epsilon));
  }
  return found;
}

Expected apply(const NormApplyDesc &desc, const Array &x, const Array &coefficients,
               const Array *residual) {
  const int64_t plane = countElements(x.shape, 2);
  Expected y{x.shape};
  for (int64_t index = 0; index < std::ssize(x.values); ++index) {
    const double *channel = &coefficients.values[index / plane * 3];
    const double scaled = (x.values[index] - channel[0]) * channel[1], offset = channel[2];
    const double addend = residual ? residual->values[index] : 0;
    y.values.push_back(
        activate(desc.finalActivation, desc.finalActivationBeta,
                 activate(desc.activation, desc.activationBeta, scaled + offset) + addend));
    y.magnitudes.push_back(1 + std::abs(scaled) + std::abs(offset) + std::abs(addend));
  }
  return y;
}

Expected l2Normalize(const NormL2NormalizeDesc &desc, const Array &x, const Array *weight) {
  const int64_t channels = x.shape[1], plane = countElements(x.shape, 2);
  auto vectorOf = [&](int64_t index) {
    return index / (channels * plane) * plane + (desc.acrossSpatial ? 0 : index % plane);
  };
  Values squares(x.shape[0] * plane);
  for (int64_t index = 0; index < std::ssize(x.values); ++index)
    squares[vectorOf(index)] += x.values[index] * x.values[index];
  Expected y{x.shape};
  for (int64_t index = 0; index < std::ssize(x.values); ++index) {
    double length = vectorLength(desc, squares[vectorOf(index)]);
    double gain = weight ? weight->values[index / plane % weight->values.size()] : 1;
    y.values.push_back(length == 0 ? 0 : gain * x.values[index] / length);
  }
  return y;
}

Pooled roiPool(const NormRoiPoolDesc &desc, const Array &x, const Array &boxes,
               int64_t pooledHeight, int64_t pooledWidth) {
  const int64_t boxSize = boxes.shape.back(), height = x.shape[2], width = x.shape[3];
  const Shape shape{std::ssize(boxes.values) / boxSize, x.shape[1], pooledHeight, pooledWidth};
  Pooled pooled{{shape, Values(countElements(shape), 0)},
                {shape, Values(countElements(shape), -1)}};
  forEachIndex({shape[0], pooledHeight, pooledWidth}, [&](const Shape &index) {
    const int64_t box = index[0];
    const double *corners = &boxes.values[(box + 1) * boxSize - 4];
    const int64_t owner = box / boxes.shape[1];
    const double image = boxSize == 5 ? corners[-1] : double(owner);
    if (!(image >= 0 && image < double(x.shape[0])))
      return;
    const float scale = desc.spatialScale;
    const Shape rows = binPixels(corners[1], corners[3], scale, index[1], pooledHeight, height);
    const Shape columns = binPixels(corners[0], corners[2], scale, index[2], pooledWidth, width);
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      const int64_t target = flatten(shape, {box, channel, index[1], index[2]});
      const int64_t start = (int64_t(image) * shape[1] + channel) * height * width;
      double &maximum = pooled.maxima.values[target], &where = pooled.argmax.values[target];
      for (int64_t row : rows)
        for (int64_t column : columns) {
          double value = x.values.at(start + row * width + column);
          if (!std::isnan(value) && (where < 0 || value > maximum)) {
            maximum = value;
            where = double(row * width + column);
          }
        }
    }
  });
  return pooled;
}

Expected elementwise(const NormElementwiseDesc &desc, const Array &a, const Array &b,
                     const Shape &shape) {
  Expected y{shape};
  forEachIndex(shape, [&](const Shape &index) {
    double left = at(a, index), right = at(b, index), z = combine(desc, left, right);
    double terms = std::abs(z);
    if (desc.kind == NORM_ADD || desc.kind == NORM_SUB)
      terms = std::abs(left) + std::abs(right);
    else if (desc.kind == NORM_HARD_SIGMOID)
      terms = 1 + std::abs(desc.beta);
    // Its tail is an exponential of a cubic, which magnifies the cubic's rounding to f32.
    else if (desc.kind == NORM_GELU_TANH && left < -1)
      terms *= -left;
    y.values.push_back(activate(desc.activation, desc.activationBeta, z));
    y.magnitudes.push_back(std::max(terms, std::abs(y.values.back())));
  });
  return y;
}

Expected convert(const Array &x) {
  Expected y{x.shape, x.values};
  for (double &value : y.values)
    value = float(value);
  return y;
}

Expected concat(int axis, const std::vector<Array> &inputs) {
  Expected y{inputs[0].shape};
  y.shape[axis] = 0;
  for (const Array &input : inputs)
    y.shape[axis] += input.shape[axis];
  forEachIndex(y.shape, [&](Shape index) {
    auto input = inputs.begin();
    for (; index[axis] >= input->shape[axis]; ++input)
      index[axis] -= input->shape[axis];
    y.values.push_back(at(*input, index));
  });
  return y;
}

Expected pad(const NormPadDesc &desc, const Array &x, const Shape &shape) {
  Expected y{shape};
  forEachIndex(shape, [&](Shape index) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t before = desc.before[axis], after = shape[axis] - x.shape[axis] - before;
      index[axis] = foldBack(desc.mode, index[axis] - before, std::max<int64_t>(-before, 0),
                             x.shape[axis] - 1 - std::max<int64_t>(-after, 0));
    }
    y.values.push_back(contains(x.shape, index) ? at(x, index) : desc.value);
  });
  return y;
}

Expected resize(const NormResizeDesc &desc, const Array &x, const Shape &shape) {
  const Shape corners(shape.size() - 2, 2);
  Expected y{shape};
  forEachIndex(shape, [&](const Shape &index) {
    Values point;
    for (size_t axis = 2; axis < shape.size(); ++axis) {
      double coordinate =
          sourceCoordinate(desc.coordinates, float(index[axis]), float(x.shape[axis]),
                           float(shape[axis]), desc.scales[axis - 2]);
      point.push_back(std::clamp(snap(desc.sampling, coordinate), 0.0, double(x.shape[axis] - 1)));
    }
    // Minus zero is the start that keeps the sign of a lone zero.
    double sum = -0.0, magnitude = 0;
    Shape source = index;
    forEachIndex(corners, [&](const Shape &corner) {
      double weight = 1;
      for (size_t axis = 0; axis < corner.size(); ++axis) {
        source[2 + axis] = int64_t(point[axis]) + corner[axis];
        weight *= 1 - std::abs(point[axis] - double(source[2 + axis]));
      }
      if (weight == 0)
        return;
      sum += weight * at(x, source);
      magnitude = std::max(magnitude, std::abs(at(x, source)));
    });
    y.values.push_back(sum);
    y.magnitudes.push_back(magnitude);
  });
  return y;
}

Expected pool(const NormPoolDesc &desc, const Array &x) {
  const Shape taps(desc.taps, desc.taps + x.shape.size() - 2);
  Expected y{poolShape(desc, x.shape)};
  forEachIndex(y.shape, [&](const Shape &index) {
    double highest = -INFINITY, sum = 0, magnitude = 0, inside = 0, insideOrPadding = 0;
    Shape source = index;
    forEachIndex(taps, [&](const Shape &tap) {
      bool overhangs = false;
      for (size_t axis = 0; axis < tap.size(); ++axis) {
        source[2 + axis] = tapPosition(desc.window, axis, index[2 + axis], tap[axis]);
        overhangs |= source[2 + axis] >= x.shape[2 + axis] + desc.window.padAfter[axis];
      }
      insideOrPadding += overhangs ? 0 : 1;
      if (!contains(x.shape, source))
        return;
      double value = at(x, source);
      highest = std::isnan(value) ? value : std::max(highest, value);
      sum += value;
      magnitude += std::abs(value);
      ++inside;
    });
    double divisor = desc.kind == NORM_POOL_AVERAGE ? inside : insideOrPadding;
    y.values.push_back(desc.kind == NORM_POOL_MAX ? highest : sum / divisor);
    y.magnitudes.push_back(magnitude / divisor);
  });
  return y;
}

Expected stridedCopy(const NormStridedCopyDesc &desc, const Array &x, const Shape &shape) {
  Expected y{shape};
  Shape source(shape.size());
  forEachIndex(shape, [&](const Shape &index) {
    for (size_t axis = 0; axis < shape.size(); ++axis)
      source[desc.axes[axis]] =
          (desc.starts[axis] + index[axis] * orOne(desc.steps[axis])) % x.shape[desc.axes[axis]];
    y.values.push_back(float(at(x, source)));
  });
  return y;
}

Expected reduce(const NormReduceDesc &desc, const Array &x) {
  Expected y{x.shape};
  for (size_t axis = 0; axis < y.shape.size(); ++axis)
    if ((desc.axes >> axis & 1) != 0)
      y.shape[axis] = 1;
  std::vector<Values> groups(countElements(y.shape));
  forEachIndex(x.shape, [&](const Shape &index) {
    groups[flatten(y.shape, index)].push_back(at(x, index));
  });
  for (const Values &group : groups) {
    double sum = 0, magnitude = 0, squares = 0, largest = -INFINITY;
    for (double value : group) {
      sum += value;
      magnitude += std::abs(value);
      squares += value * value;
      largest = combine({.kind = NORM_MAX}, largest, value);
    }
    const double divisor = desc.kind == NORM_REDUCE_MEAN ? double(orOne(std::ssize(group))) : 1;
    y.values.push_back(desc.kind == NORM_REDUCE_MAX  ? largest
                       : desc.kind == NORM_REDUCE_L2 ? std::sqrt(squares)
                                                     : sum / divisor);
    y.magnitudes.push_back(desc.kind == NORM_REDUCE_L2 ? y.values.back() : magnitude / divisor);
  }
  return y;
}

Expected softmax(int axis, const Array &x) {
  const Expected maxima = reduce({.kind = NORM_REDUCE_MAX, .axes = 1U << axis}, x);
  auto distance = [&](const Shape &index) {
    return maxima.values[flatten(maxima.shape, index)] - at(x, index);
  };
  Values sums(maxima.values.size());
  forEachIndex(x.shape, [&](const Shape &index) {
    sums[flatten(maxima.shape, index)] += std::exp(-distance(index));
  });
  Expected y{x.shape};
  forEachIndex(x.shape, [&](const Shape &index) {
    const double share = std::exp(-distance(index)) / sums[flatten(maxima.shape, index)];
    y.values.push_back(share);
    // The exponential turns the rounding of its argument into a relative error.
    y.magnitudes.push_back(share == 0 ? 0 : share * (1 + distance(index) / 8));
  });
  return y;
}

Expected matmul(const NormMatmulDesc &desc, const Array &a, const Array &b, const Array *bias) {
  const size_t rank = std::max(a.shape.size(), b.shape.size()), row = rank - 2, column = rank - 1;
  auto widened = [&](Array array) {
    array.shape.insert(array.shape.begin(), rank - array.shape.size(), 1);
    return array;
  };
  const Array left = widened(a), right = widened(b);
  const size_t depthOfA = desc.transposeA ? row : column, rowOfA = row + column - depthOfA;
  const size_t depthOfB = desc.transposeB ? column : row, columnOfB = row + column - depthOfB;
  Expected y;
  for (size_t axis = 0; axis < row; ++axis)
    y.shape.push_back(left.shape[axis] == 1 ? right.shape[axis] : left.shape[axis]);
  y.shape.insert(y.shape.end(), {left.shape[rowOfA], right.shape[columnOfB]});
  forEachIndex(y.shape, [&](const Shape &index) {
    Shape inA = index, inB = index;
    inA[rowOfA] = index[row];
    inB[columnOfB] = index[column];
    double sum = 0, magnitude = 0;
    for (int64_t step = 0; step < left.shape[depthOfA]; ++step) {
      inA[depthOfA] = inB[depthOfB] = step;
      const double product = at(left, inA) * at(right, inB);
      sum += product;
      magnitude += std::abs(product);
    }
    const double beta = bias ? bias->values[index[column]] : 0;
    y.values.push_back(activate(desc.activation, desc.activationBeta, sum + beta));
    y.magnitudes.push_back(magnitude + std::abs(beta) + std::abs(y.values.back()));
    y.intermediates.push_back(sum);
  });
  return y;
}

Expected convolution(const NormConvolutionDesc &desc, const Array &x, const Array &filter,
                     const Array *bias) {
  const Shape shape = convolutionShape(desc, x.shape, filter.shape);
  Values sums(countElements(shape)), magnitudes(sums.size());
  // Both directions pair the same elements: each one of the side that is indexed by windows with
  // each tap of its channel's filter. They differ in which of the two is the output.
  const Shape &windows = desc.transposed ? x.shape : shape;
  const Shape &pixels = desc.transposed ? shape : x.shape;
  const Shape taps(filter.shape.begin() + 1, filter.shape.end());
  const int64_t windowChannelsPerGroup = filter.shape[0] / orOne(desc.groups);
  forEachIndex(windows, [&](const Shape &window) {
    Shape pixel = window;
    int64_t nextWeight = window[1] * countElements(taps);
    forEachIndex(taps, [&](const Shape &tap) {
      double weight = filter.values[nextWeight++];
      pixel[1] = window[1] / windowChannelsPerGroup * taps[0] + tap[0];
      for (size_t axis = 0; axis + 1 < tap.size(); ++axis)
        pixel[2 + axis] = tapPosition(desc.window, axis, window[2 + axis], tap[1 + axis]);
      if (!contains(pixels, pixel))
        return;
      double product = weight * at(x, desc.transposed ? window : pixel);
      int64_t target = flatten(shape, desc.transposed ? pixel : window);
      sums[target] += product;
      magnitudes[target] += std::abs(product);
    });
  });

  Expected y{shape, {}, magnitudes, sums};
  forEachIndex(shape, [&](const Shape &index) {
    int64_t target = flatten(shape, index);
    double beta = bias ? bias->values[index[1]] : 0;
    y.values.push_back(activate(desc.activation, desc.activationBeta, sums[target] + beta));
    y.magnitudes[target] += std::abs(beta) + std::abs(y.values.back());
  });
  return y;
}

Expected fusedConvolution(const NormFusedConvolutionDesc &desc, const std::vector<Array> &sources,
                          const Array &filter, const Array *bias, const Array *residual) {
  // The channels go innermost, which makes this many times faster than convolution().
  const Array x = joinChannelsLast(desc, sources);
  const Values weights = outputChannelsLast(filter, desc.transposed != 0);
  const double largestWeight = std::max(std::ranges::max(weights), -std::ranges::min(weights));
  Shape inputShape = x.shape;
  std::rotate(inputShape.begin() + 1, inputShape.end() - 1, inputShape.end());
  const Shape shape = convolutionShape({.transposed = desc.transposed, .window = desc.window},
                                       inputShape, filter.shape);
  const int64_t inputs = inputShape[1], outputs = shape[1], plane = countElements(shape, 2);
  const Shape taps(filter.shape.begin() + 2, filter.shape.end());

  const Values zeros(countElements(shape));
  Expected y{shape, zeros, zeros, zeros};
  Shape pixels = shape;
  pixels.erase(pixels.begin() + 1);
  forEachIndex(pixels, [&](const Shape &pixel) {
    Values sums(outputs);
    double squares = 0;
    forEachIndex(taps, [&](const Shape &tap) {
      int64_t read = pixel[0];
      for (size_t axis = 0; axis < tap.size(); ++axis) {
        const int64_t size = inputShape[2 + axis];
        const int64_t position = positionRead(desc, axis, size, pixel[1 + axis], tap[axis]);
        if (position < 0 || position >= size)
          return;
        read = read * size + position;
      }
      const double *weight = &weights[flatten(taps, tap) * inputs * outputs];
      for (int64_t input = 0; input < inputs; ++input, weight += outputs) {
        const double value = x.values[read * inputs + input];
        squares += value * value;
#pragma omp simd
        for (int64_t output = 0; output < outputs; ++output)
          sums[output] += value * weight[output];
      }
    });
    int64_t target = pixel[0] * outputs * plane + flatten(pixels, pixel) % plane;
    for (int64_t output = 0; output < outputs; ++output, target += plane) {
      y.intermediates[target] = sums[output];
      y.values[target] = activate(desc.activation, desc.activationBeta,
                                  sums[output] + (bias ? bias->values[output] : 0));
      if (residual) {
        y.intermediates[target] = std::max(std::abs(sums[output]), std::abs(y.values[target]));
        y.values[target] = activate(desc.finalActivation, desc.finalActivationBeta,
                                    y.values[target] + residual->values[target]);
      }
      y.magnitudes[target] = largestWeight * std::sqrt(1 + squares);
    }
  });
  return y;
}

} // namespace normtest::reference
