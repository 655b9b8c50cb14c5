#include "CUDA/InstanceNorm/Estimate.h"

#include <algorithm>
#include <cmath>

namespace normrt::cuda {
namespace {

// Measured on an H100 with benchmarks/tune_instance_norm.py. Bandwidths are in bytes per µs.
constexpr double kBandwidth = 2.9e6, kBandwidthPerMultiprocessor = 4.5e4, kBandwidthPerThread = 160;
constexpr double kLaunch = 2;

double inputBytes(const InstanceNormProblem &problem) {
  return double(problem.geometry.slabs() * problem.geometry.slabSize() *
                elementBytes(problem.input.type));
}

double leastTraffic(const InstanceNormProblem &problem) {
  double ratio = double(elementBytes(problem.output.type)) / double(elementBytes(problem.input.type));
  return inputBytes(problem) * (1 + ratio * (problem.hasResidual ? 2 : 1));
}

/// The share of the bandwidth that is left when each row of a unit is only this many bytes.
double bandEfficiency(const InstanceNormProblem &problem, const NormTiling &tiling) {
  int64_t bytes = tiling.lanes.value * elementBytes(problem.input.type);
  return tiling.bands.value == 1 || bytes >= 128 ? 1 : bytes >= 64 ? 0.93 : bytes >= 32 ? 0.6 : 0.3;
}

} // namespace

double estimateRows(const InstanceNormProblem &problem) {
  bool isScalar = problem.geometry.plane * elementBytes(problem.input.type) % 16 != 0;
  return kLaunch + 1 + leastTraffic(problem) / kBandwidth * (isScalar ? 1.6 : 1);
}

double estimateSplit(const InstanceNormProblem &problem, const DeviceLimits & /*limits*/) {
  return 4.5 * kLaunch + (leastTraffic(problem) + inputBytes(problem)) / kBandwidth * 1.1;
}

double estimateResident(const InstanceNormProblem &problem, const ResidentPlan &plan,
                        const DeviceLimits &limits) {
  const NormTiling &tiling = plan.tiling;
  int64_t perMultiprocessor =
      plan.kind == Team::Grid
          ? 1
          : std::clamp<int64_t>(limits.sharedPerMultiprocessor / (plan.sharedBytes + 1024), 1,
                                ResidentPlan::kMaxThreads / tiling.threads);
  int64_t usable = limits.multiprocessors - (plan.kind == Team::Cluster ? 4 : 0);
  int64_t teams = std::clamp<int64_t>(usable * perMultiprocessor / tiling.team.value, 1, tiling.units);
  auto waves = double(ceilDiv(tiling.units, teams));
  double blocks = double(tiling.units) * tiling.team.value / waves;

  int64_t held = 2 * (plan.inShared + plan.inRegisters);
  double readAgain = 1 - std::min(1.0, double(held) / double(std::max<int64_t>(tiling.sweeps, 1)));
  double traffic = leastTraffic(problem) + inputBytes(problem) * readAgain * 0.9;
  double bandwidth =
      std::min({kBandwidth, kBandwidthPerMultiprocessor * std::min(blocks, double(usable)),
                kBandwidthPerThread * blocks * tiling.rowsPerBlock * tiling.width.value});

  double pause = 1.5 + tiling.threads / 600.0 + tiling.lanes.value / double(tiling.threads);
  if (plan.kind == Team::Cluster)
    pause += 0.8;
  if (plan.kind == Team::Grid)
    pause += 2 + tiling.team.value * tiling.lanes.value / double(tiling.threads) / 8;
  // Blocks that share a multiprocessor fill each other's pauses.
  return kLaunch + traffic / bandwidth / bandEfficiency(problem, tiling) +
         pause * (1 + (waves - 1) / std::sqrt(double(perMultiprocessor)));
}

} // namespace normrt::cuda
