// Lists the ways to run an instance norm, and takes the one with the lowest estimated time.
#include "CUDA/CudaBackend.h"
#include "CUDA/DeviceScope.h"
#include "CUDA/InstanceNorm/Estimate.h"
#include "Core/Error.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <set>

namespace normrt::cuda {

NormTiling::NormTiling(const InstanceNormProblem &problem, int vectorSize, int bandWidth,
                       int threads, int teamSize)
    : vectorSize(vectorSize), threads(threads), rowsPerBlock(threads / bandWidth), width(bandWidth),
      team(teamSize), blocks(problem.geometry.blocks), channelsPerGroup(problem.channelsPerGroup) {
  const Geometry &geometry = problem.geometry;
  flat = geometry.lanes % vectorSize != 0;
  isPadded = geometry.isPadded();
  lanes = SmallDivisor(flat ? geometry.lanes : int64_t{bandWidth} * vectorSize);
  bands = SmallDivisor(ceilDiv(geometry.lanes, lanes.value));
  units = int(geometry.slabs() * bands.value);
  blockBits = geometry.blocks == 1 ? 31 : std::countr_zero(uint64_t(geometry.lanes));
  slabSize = geometry.slabSize();
  for (int sample = 0; sample < kPivotSamples; ++sample)
    pivotPixels[sample] = pivotPixel(sample, geometry.plane) * geometry.lanes;
  share = 1 / float(problem.channelsPerGroup * geometry.plane);

  pitch = flat ? bandWidth : geometry.lanes / vectorSize;
  stride = pitch * rowsPerBlock * teamSize;
  outputStride = problem.outputPitch == 0 ? stride * vectorSize
                                          : problem.outputPitch * rowsPerBlock * teamSize;
  int64_t vectors = slabSize / vectorSize;
  // A slab that starts inside a vector may have one fewer.
  int64_t fewest = slabSize % vectorSize == 0 ? vectors : std::max<int64_t>(vectors - 1, 0);
  fewestSweeps = int(fewest / stride);
  sweeps = int(ceilDiv(vectors, stride));

  constexpr int kWarp = 32, kLeastSpan = 8;
  span = bandWidth;
  while (span < kLeastSpan)
    span *= 2;
  int partials = (span < kWarp ? threads / kWarp * span : rowsPerBlock * bandWidth) * vectorSize;
  partsPerLane = partials / lanes.value;
  int helpers = std::clamp(std::min(threads / lanes.value, partsPerLane / 4), 1, kWarp);
  helperBits = int(std::bit_width(unsigned(helpers))) - 1;
  bookkeepingBytes = int(roundUp(partialsOffset() + skewed(partials) * int64_t{8}, 16));
}

namespace {

/// The option's value: a kernel, and for a resident one perhaps its width, threads and team.
struct Request {
  explicit Request(std::string text) {
    std::ranges::replace(text, ',', ' ');
    std::istringstream(text) >> kernel >> width >> threads >> team;
  }
  bool allows(const char *name) const { return kernel.empty() || kernel == name; }

  std::string kernel;
  int width = 0, threads = 0, team = 0;
};

/// A tiling numbers channels and sweeps in 32 bits.
bool canBeTiled(const Geometry &geometry) {
  return geometry.slabs() * geometry.lanes <= int64_t{1} << 30 && geometry.plane <= int64_t{1}
                                                                                        << 35;
}

void requireTiling(const Geometry &geometry) {
  if (!canBeTiled(geometry))
    fail(NORM_UNSUPPORTED,
         "a norm on the GPU takes at most 2^30 channels in all samples, of 2^35 pixels");
}

/// The vectors after which the lanes repeat.
int64_t lanePeriod(const Geometry &geometry, int size) {
  return geometry.lanes / std::gcd<int64_t>(geometry.lanes, size);
}

NormTiling splitTiling(const InstanceNormProblem &problem, const Gpu &gpu) {
  constexpr int kThreads = 256, kSweepsWorthABlock = 8, kBlocksPerMultiprocessor = 6;
  const Geometry &geometry = problem.geometry;
  requireTiling(geometry);
  const int size = elementBytes(problem.input.type) == 4 ? 4 : 8;
  const int64_t period = lanePeriod(geometry, size);
  const bool isFlat = geometry.lanes % size != 0, isScalar = isFlat && geometry.lanes > kThreads;
  const int vectorSize = isScalar ? 1 : size;
  const auto width = int(isScalar ? 64 : isFlat ? period : std::min<int64_t>(period, 32));
  const NormTiling alone(problem, vectorSize, width, kThreads, 1);
  int64_t team = std::min(ceilDiv(alone.sweeps, kSweepsWorthABlock),
                          int64_t{gpu.multiprocessors} * kBlocksPerMultiprocessor / alone.units);
  return {problem, vectorSize, width, kThreads, int(std::max<int64_t>(team, 1))};
}

class Planner {
public:
  Planner(const InstanceNormProblem &problem, const Gpu &gpu, const Request &request)
      : problem(problem), geometry(problem.geometry), gpu(gpu), request(request),
        size(wholeVector(problem.input.type)) {}

  std::optional<Kernel> choose() {
    if (request.allows("rows") && rowsSupport(problem))
      offer(estimateRows(problem, gpu), [this] { return rowsNorm(problem); });
    if (best && !canBeTiled(geometry))
      return best();
    requireTiling(geometry);
    if (request.allows("split"))
      offer(estimateSplit(problem, gpu), [this] { return split(); });
    if (ResidentPlan::supports(problem) && (problem.outputPitch == 0 || !isFlat()))
      for (int width : residentWidths())
        for (int threads = 32; threads <= ResidentPlan::kMaxThreads; threads *= 2)
          if (threads >= (isFlat() ? geometry.lanes : int64_t{width} * size) &&
              (request.threads == 0 || request.threads == threads))
            offerTeams(width, threads);
    return best ? std::optional(best()) : std::nullopt;
  }

private:
  void offer(double microseconds, std::function<Kernel()> make) {
    if (!best || microseconds < bestTime) {
      bestTime = microseconds;
      best = std::move(make);
    }
  }

  Kernel split() const { return splitNorm(problem, splitTiling(problem, gpu), NormPart::Whole); }

  bool isFlat() const { return geometry.lanes % size != 0; }
  int64_t period() const { return lanePeriod(geometry, size); }

  /// Widths at which a unit holds whole groups.
  std::set<int> residentWidths() const {
    int64_t group = problem.channelsPerGroup;
    std::set<int> widths;
    if (geometry.blocks > 1 && geometry.lanes % group != 0)
      return widths;
    int64_t narrowest = isFlat() ? period() : std::lcm<int64_t>(group, size) / size;
    for (int64_t width = narrowest; width < period() && width <= 32; width *= 2)
      widths.insert(int(width));
    for (int64_t width : {std::min(narrowest, period()), period()})
      if (width <= ResidentPlan::kMaxThreads)
        widths.insert(int(width));
    std::erase_if(widths, [&](int width) { return request.width != 0 && width != request.width; });
    return widths;
  }

  void offerTeams(int width, int threads) {
    if (request.allows("block"))
      offerResident(Team::Block, width, threads, 1);
    for (int team = 2; request.allows("cluster") && gpu.features.clusters && team <= 8; team *= 2)
      offerResident(Team::Cluster, width, threads, team);
    if (!request.allows("grid") || !gpu.features.cooperativeLaunch || threads < 128)
      return;
    int64_t units = NormTiling(problem, size, width, threads, 1).units;
    std::set<int> teams;
    for (int64_t atOnce = 1; atOnce <= std::min<int64_t>(units, gpu.multiprocessors / 2); ++atOnce)
      teams.insert(int(gpu.multiprocessors / atOnce));
    for (int team : teams)
      offerResident(Team::Grid, width, threads, team);
  }

  void offerResident(Team kind, int width, int threads, int team) {
    NormTiling tiling(problem, size, width, threads, team);
    int pairBytes = threads * 2 * 16;
    int inboxBytes = (ResidentPlan::inboxParts(tiling, kind) * tiling.lanes.value + 1) * 8;
    auto slotsOffset = int(roundUp(tiling.bookkeepingBytes + inboxBytes, 16));
    auto room = int(gpu.sharedPerBlock - slotsOffset) / pairBytes;
    if (room < 1 || (request.team != 0 && request.team != team))
      return;
    int pairs = (tiling.sweeps + 1) / 2, inShared = std::min(pairs, room);
    ResidentPlan plan{
        .tiling = tiling,
        .kind = kind,
        .teams =
            kind == Team::Grid ? std::min(tiling.units, gpu.multiprocessors / team) : tiling.units,
        .pairs = pairs,
        .inRegisters =
            std::min(pairs - inShared, ResidentPlan::mostPairsInRegisters(problem.input.type)),
        .inShared = inShared,
        .inL2 = int(gpu.l2Bytes / 2 / pairBytes / gpu.multiprocessors),
        .slotsOffset = slotsOffset,
        .sharedBytes = slotsOffset + inShared * pairBytes};
    offer(estimateResident(problem, plan, gpu), [this, plan] {
      const Kernel resident = residentNorm(problem, plan);
      return plan.kind == Team::Grid ? withFallback(resident, split()) : resident;
    });
  }

  const InstanceNormProblem &problem;
  const Geometry &geometry;
  const Gpu &gpu;
  const Request &request;
  const int size;
  double bestTime = 0;
  std::function<Kernel()> best;
};

} // namespace

Kernel CudaBackend::instanceNorm(const InstanceNormProblem &problem) const {
  std::string requested = option(kInstanceNormOption);
  std::optional<Kernel> kernel = Planner(problem, gpu(), Request(requested)).choose();
  if (!kernel)
    fail(NORM_UNSUPPORTED, kInstanceNormOption, " asks for '", requested,
         "', which cannot run this instance norm");
  return *kernel;
}

Kernel CudaBackend::statistics(const InstanceNormProblem &problem) const {
  return splitNorm(problem, splitTiling(problem, gpu()), NormPart::Statistics);
}

Kernel CudaBackend::apply(const InstanceNormProblem &problem) const {
  if (suitsShortApply(problem))
    return shortApply(problem);
  return splitNorm(problem, splitTiling(problem, gpu()), NormPart::Apply);
}

} // namespace normrt::cuda
