#include "CPU/CpuBackend.h"
#include "CPU/Parallel.h"
#include "CPU/Simd.h"
#include "Core/FitInt8.h"

#include <algorithm>

namespace normrt::cpu {
namespace {

struct Moments {
  double sum, squares;
};

/// Cuts each slab into tasks of a few runs. A run holds whole rows, or part of one long row, so
/// position i of every run of a task belongs to the same channel.
class InstanceNorm {
public:
  explicit InstanceNorm(const InstanceNormProblem &problem)
      : problem(problem), geometry(problem.geometry), width(std::min(geometry.lanes, kRunLength)),
        tiles(ceilDiv(geometry.lanes, width)),
        rowsPerRun(std::min(kRunLength / width, geometry.plane)),
        pieces(ceilDiv(geometry.plane, rowsPerRun * kRunsPerTask)),
        // int8 is normalised as codes, which are exact.
        codes{problem.input.type} {}

  size_t affineBytes() const { return allChannels() * sizeof(ChannelAffine); }
  size_t scratchBytes() const { return allChannels() * pieces * sizeof(Moments) + affineBytes(); }

  void normalize(const KernelArguments &arguments) const {
    applyAll(arguments, measure(arguments), 3);
  }

  void writeCoefficients(const KernelArguments &arguments) const {
    const ChannelAffine *affines = measure(arguments);
    auto *coefficients = static_cast<ChannelAffine *>(arguments.outputs[0]);
    for (int64_t sample = 0; sample < geometry.batch; ++sample)
      std::copy_n(affines + sample * geometry.paddedChannels(), geometry.channels,
                  coefficients + sample * geometry.channels);
  }

  void applyCoefficients(const KernelArguments &arguments) const {
    const auto *coefficients = static_cast<const ChannelAffine *>(arguments.inputs[1]);
    auto *affines = static_cast<ChannelAffine *>(arguments.scratch);
    std::fill_n(affines, allChannels(), ChannelAffine{});
    for (int64_t sample = 0; sample < geometry.batch; ++sample)
      std::copy_n(coefficients + sample * geometry.channels, geometry.channels,
                  affines + sample * geometry.paddedChannels());
    applyAll(arguments, affines, 2);
  }

  void writeExtremes(const KernelArguments &arguments) const {
    auto *partials = static_cast<Extremes *>(arguments.scratch);
    forEachTask([&](const Task &task) { findExtremes(arguments, task, partials); });
    auto *extremes = static_cast<Extremes *>(arguments.outputs[0]);
    parallelFor(geometry.batch * geometry.channels, pieces, [&](int64_t channel) {
      const Extremes *own = partials + locate(channel).firstAffine * pieces;
      extremes[channel] = own[0];
      for (int64_t piece = 1; piece < pieces; ++piece)
        extremes[channel].include(own[piece]);
    });
  }

private:
  /// Bounds the length of any sum in f32.
  static constexpr int64_t kRunsPerTask = 64;

  struct Task {
    int64_t slab, piece, firstLane, lanes;
    /// The index of its first lane among all samples' padded channels.
    int64_t firstChannel;
  };

  int64_t allChannels() const { return geometry.slabs() * geometry.lanes; }

  template <class Body> void forEachTask(Body body) const {
    parallelFor(geometry.slabs() * pieces * tiles, geometry.slabSize() / pieces / tiles,
                [&](int64_t task) { body(cut(task)); });
  }

  /// Returns an entry for every padded channel, in the scratch.
  const ChannelAffine *measure(const KernelArguments &arguments) const {
    auto *moments = static_cast<Moments *>(arguments.scratch);
    auto *affines = reinterpret_cast<ChannelAffine *>(moments + allChannels() * pieces);
    int64_t groups = geometry.batch * geometry.channels / problem.channelsPerGroup;
    std::fill_n(affines, allChannels(), ChannelAffine{});
    parallelFor(groups, 16, [&](int64_t group) { choosePivots(arguments, group, affines); });
    forEachTask([&](const Task &task) { sum(arguments, task, affines, moments); });
    parallelFor(groups, 16, [&](int64_t group) { finish(arguments, group, moments, affines); });
    return affines;
  }

  void applyAll(const KernelArguments &arguments, const ChannelAffine *affines,
                int residualIndex) const {
    const void *residual = problem.hasResidual ? arguments.inputs[residualIndex] : nullptr;
    forEachTask([&](const Task &task) { apply(arguments, task, affines, residual); });
  }

  Task cut(int64_t task) const {
    int64_t slab = task / tiles / pieces, firstLane = task % tiles * width;
    return {slab, task / tiles % pieces, firstLane, std::min(width, geometry.lanes - firstLane),
            slab * geometry.lanes + firstLane};
  }

  /// Calls `body(offset, count)` for each run.
  template <class Body> void forEachRun(const Task &task, Body body) const {
    int64_t rowsPerTask = rowsPerRun * kRunsPerTask;
    int64_t end = std::min(geometry.plane, (task.piece + 1) * rowsPerTask);
    for (int64_t row = task.piece * rowsPerTask; row < end; row += rowsPerRun)
      body((task.slab * geometry.plane + row) * geometry.lanes + task.firstLane,
           std::min(rowsPerRun, end - row) * task.lanes);
  }

  void spread(const Task &task, const ChannelAffine *affines, float ChannelAffine::*field,
              Run &run) const {
    for (int64_t lane = 0; lane < task.lanes; ++lane)
      for (int64_t row = 0; row < rowsPerRun; ++row)
        run[row * task.lanes + lane] = affines[task.firstChannel + lane].*field;
  }

  static float readOne(const Encoding &encoding, const void *tensor, int64_t offset) {
    float staging = 0;
    return *readRun(encoding, tensor, offset, 1, &staging);
  }

  struct Group {
    int64_t sample, firstChannel, firstAffine;
  };

  Group locate(int64_t group) const {
    int64_t sample = group * problem.channelsPerGroup / geometry.channels;
    int64_t firstChannel = group * problem.channelsPerGroup % geometry.channels;
    return {sample, firstChannel, sample * geometry.paddedChannels() + firstChannel};
  }

  void choosePivots(const KernelArguments &arguments, int64_t index, ChannelAffine *affines) const {
    Group group = locate(index);
    float pivot =
        choosePivot(problem.channelsPerGroup, geometry.plane, [&](int64_t channel, int64_t pixel) {
          return readOne(codes, arguments.inputs[0],
                         geometry.offset(group.sample, group.firstChannel + channel, pixel));
        });
    std::fill_n(affines + group.firstAffine, problem.channelsPerGroup, ChannelAffine{pivot, 0, 0});
  }

  void sum(const KernelArguments &arguments, const Task &task, const ChannelAffine *affines,
           Moments *moments) const {
    Run pivots, staging, sums, squares;
    spread(task, affines, &ChannelAffine::pivot, pivots);
    std::fill_n(sums.begin(), rowsPerRun * task.lanes, 0);
    std::fill_n(squares.begin(), rowsPerRun * task.lanes, 0);
    forEachRun(task, [&](int64_t offset, int64_t count) {
      accumulateRun(readRun(codes, arguments.inputs[0], offset, count, staging.data()),
                    pivots.data(), sums.data(), squares.data(), count);
    });
    for (int64_t lane = 0; lane < task.lanes; ++lane) {
      Moments total{};
      for (int64_t row = 0; row < rowsPerRun; ++row) {
        total.sum += sums[row * task.lanes + lane];
        total.squares += squares[row * task.lanes + lane];
      }
      moments[(task.firstChannel + lane) * pieces + task.piece] = total;
    }
  }

  void findExtremes(const KernelArguments &arguments, const Task &task, Extremes *partials) const {
    Run staging, lowest, highest;
    lowest.fill(INFINITY);
    highest.fill(-INFINITY);
    forEachRun(task, [&](int64_t offset, int64_t count) {
      const float *x = readRun(codes, arguments.inputs[0], offset, count, staging.data());
      combineRun(NORM_MIN, lowest.data(), x, lowest.data(), count);
      combineRun(NORM_MAX, highest.data(), x, highest.data(), count);
    });
    for (int64_t lane = 0; lane < task.lanes; ++lane) {
      Extremes total{lowest[lane], highest[lane]};
      for (int64_t at = lane + task.lanes; at < rowsPerRun * task.lanes; at += task.lanes)
        total.include({lowest[at], highest[at]});
      partials[(task.firstChannel + lane) * pieces + task.piece] = total;
    }
  }

  void finish(const KernelArguments &arguments, int64_t index, const Moments *moments,
              ChannelAffine *affines) const {
    Group group = locate(index);
    Moments total{};
    for (int64_t part = 0; part < problem.channelsPerGroup * pieces; ++part) {
      total.sum += moments[group.firstAffine * pieces + part].sum;
      total.squares += moments[group.firstAffine * pieces + part].squares;
    }
    auto count = double(problem.channelsPerGroup * geometry.plane);
    for (int64_t channel = 0; channel < problem.channelsPerGroup; ++channel) {
      ChannelAffine &affine = affines[group.firstAffine + channel];
      affine = normAffine(
          affine.pivot, total.sum / count, total.squares / count, problem.input.scale,
          problem.epsilon,
          readOne({problem.scaleType}, arguments.inputs[1], group.firstChannel + channel),
          readOne({problem.biasType}, arguments.inputs[2], group.firstChannel + channel));
    }
  }

  void apply(const KernelArguments &arguments, const Task &task, const ChannelAffine *affines,
             const void *residual) const {
    Run pivots, gains, offsets, staging, y;
    spread(task, affines, &ChannelAffine::pivot, pivots);
    spread(task, affines, &ChannelAffine::gain, gains);
    spread(task, affines, &ChannelAffine::offset, offsets);
    forEachRun(task, [&](int64_t offset, int64_t count) {
      affineRun(readRun(codes, arguments.inputs[0], offset, count, staging.data()), pivots.data(),
                gains.data(), offsets.data(), y.data(), count);
      activateRun(problem.activation, y.data(), count);
      if (residual) {
        const float *addend = readRun(problem.output, residual, offset, count, staging.data());
        combineRun(NORM_ADD, y.data(), addend, y.data(), count);
        activateRun(problem.finalActivation, y.data(), count);
      }
      writeRun(problem.output, arguments.outputs[0], offset, count, y.data());
      clearPadding(geometry, problem.output.type, arguments.outputs[0], offset, count);
    });
  }

  InstanceNormProblem problem;
  Geometry geometry;
  int64_t width, tiles, rowsPerRun, pieces;
  Encoding codes;
};

} // namespace

Kernel CpuBackend::instanceNorm(const InstanceNormProblem &problem) const {
  InstanceNorm norm(problem);
  return {"instance_norm", std::bind_front(&InstanceNorm::normalize, norm), norm.scratchBytes()};
}

Kernel CpuBackend::statistics(const InstanceNormProblem &problem) const {
  InstanceNorm norm(problem);
  return {"norm_statistics", std::bind_front(&InstanceNorm::writeCoefficients, norm),
          norm.scratchBytes()};
}

Kernel CpuBackend::apply(const InstanceNormProblem &problem) const {
  InstanceNorm norm(problem);
  return {"norm_apply", std::bind_front(&InstanceNorm::applyCoefficients, norm),
          norm.affineBytes()};
}

Kernel CpuBackend::extremes(const InstanceNormProblem &problem) const {
  InstanceNorm norm(problem);
  return {"extremes", std::bind_front(&InstanceNorm::writeExtremes, norm), norm.scratchBytes()};
}

Kernel CpuBackend::fitInt8(const FitInt8Problem &problem) const {
  return {"fit_int8", [problem](const KernelArguments &arguments) {
            const Int8Fit fit(problem, arguments);
            for (int64_t sample = 0; sample < problem.batch; ++sample)
              fit.store(sample, 0, 1, fit.findLargest(sample, 0, 1));
          }};
}

} // namespace normrt::cpu
