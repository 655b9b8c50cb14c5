// Lists the ways to run an instance norm, and takes the one with the lowest estimated time.
#include "CUDA/CudaBackend.h"
#include "CUDA/InstanceNorm/Estimate.h"
#include "Error.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>

namespace normrt::cuda {

NormTiling::NormTiling(const Geometry &geometry, int vectorSize, int bandWidth, int threads, int team)
    : vectorSize(vectorSize), width(bandWidth), threads(threads), team(team),
      flat(geometry.lanes % vectorSize != 0), lanes(flat ? int(geometry.lanes) : width * vectorSize),
      rowsPerBlock(threads / width), pitch(flat ? width : geometry.lanes / vectorSize),
      stride(pitch * rowsPerBlock * team), bands(ceilDiv(geometry.lanes, lanes)),
      blocks(geometry.blocks) {
  units = geometry.slabs() * bands.value;
  int64_t vectors = geometry.slabSize() / vectorSize;
  // A slab that starts inside a vector may have one fewer.
  fewestSweeps = (geometry.slabSize() % vectorSize == 0 ? vectors : std::max<int64_t>(vectors - 1, 0)) / stride;
  sweeps = ceilDiv(vectors, stride);
}

namespace {

/// The option's value: a kernel, and for a resident one perhaps its width, threads and team.
struct Request {
  explicit Request(std::string text) {
    std::ranges::replace(text, ',', ' ');
    std::istringstream(text) >> kernel >> width >> threads >> team >> experiment >> batchesInL2;
  }
  bool allows(const char *name) const { return kernel.empty() || kernel == name; }

  std::string kernel;
  int width = 0, threads = 0, team = 0, experiment = 0, batchesInL2 = -1;
};

class Planner {
public:
  Planner(const InstanceNormProblem &problem, const DeviceLimits &limits, const Request &request)
      : problem(problem), geometry(problem.geometry), limits(limits), request(request),
        size(elementBytes(problem.input.type) == 4 ? 4 : 8) {}

  std::optional<Kernel> choose() {
    if (request.allows("rows") && rowsSupport(problem))
      offer(estimateRows(problem), [this] { return rowsNorm(problem); });
    if (request.allows("split"))
      offer(estimateSplit(problem, limits), [this] { return splitNorm(problem, splitTiling()); });
    if (ResidentPlan::supports(problem))
      for (int width : residentWidths())
        for (int threads = 32; threads <= ResidentPlan::kMaxThreads; threads *= 2)
          if (threads >= width && (request.threads == 0 || request.threads == threads))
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

  bool isFlat() const { return geometry.lanes % size != 0; }
  /// The vectors after which the lanes repeat.
  int64_t period() const { return geometry.lanes / std::gcd<int64_t>(geometry.lanes, size); }

  NormTiling splitTiling() const {
    constexpr int kThreads = 256, kBlocksPerMultiprocessor = 8, kSweepsWorthABlock = 8;
    bool isScalar = isFlat() && period() > kThreads;
    int vectorSize = isScalar ? 1 : size;
    auto width = int(isScalar ? 64 : isFlat() ? period() : std::min<int64_t>(period(), 32));
    NormTiling alone(geometry, vectorSize, width, kThreads, 1);
    int64_t team = std::min(ceilDiv(alone.sweeps, kSweepsWorthABlock),
                            int64_t{limits.multiprocessors} * kBlocksPerMultiprocessor / alone.units);
    return {geometry, vectorSize, width, kThreads, int(std::max<int64_t>(team, 1))};
  }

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
    for (int team = 2; request.allows("cluster") && limits.arch >= 90 && team <= 8; team *= 2)
      offerResident(Team::Cluster, width, threads, team);
    if (!request.allows("grid") || !limits.launchesCooperatively || threads < 128)
      return;
    int64_t units = NormTiling(geometry, size, width, threads, 1).units;
    std::set<int> teams;
    for (int64_t atOnce = 1; atOnce <= std::min<int64_t>(units, limits.multiprocessors / 2); ++atOnce)
      teams.insert(int(limits.multiprocessors / atOnce));
    for (int team : teams)
      offerResident(Team::Grid, width, threads, team);
  }

  void offerResident(Team kind, int width, int threads, int team) {
    NormTiling tiling(geometry, size, width, threads, team);
    int64_t slotBytes = int64_t{threads} * size * elementBytes(problem.input.type);
    int64_t room = limits.sharedPerBlock - tiling.bookkeepingBytes();
    if (room < 0 || tiling.sweeps > INT32_MAX / 2 || (request.team != 0 && request.team != team))
      return;
    int batch = ResidentPlan::batchSize(problem.input.type);
    auto slots = int(std::clamp<int64_t>(tiling.sweeps - batch, 0, room / slotBytes));
    int64_t teams = std::min<int64_t>(tiling.units, (kind == Team::Grid ? limits.multiprocessors : INT32_MAX) / team);
    int64_t batchBytes = slotBytes * batch * limits.multiprocessors;
    ResidentPlan plan{tiling, kind, teams, slots, int(limits.l2Bytes * 7 / 10 / batchBytes),
                      tiling.bookkeepingBytes() + slots * slotBytes};
    plan.experiment = request.experiment;
    if (request.batchesInL2 >= 0)
      plan.batchesInL2 = request.batchesInL2;
    offer(estimateResident(problem, plan, limits), [this, plan] { return residentNorm(problem, plan); });
  }

  const InstanceNormProblem &problem;
  const Geometry &geometry;
  const DeviceLimits &limits;
  const Request &request;
  const int size;
  double bestTime = 0;
  std::function<Kernel()> best;
};

} // namespace

Kernel CudaBackend::instanceNorm(const InstanceNormProblem &problem) const {
  std::string requested = option(kInstanceNormOption);
  std::optional<Kernel> kernel = Planner(problem, limits(), Request(requested)).choose();
  if (!kernel)
    fail(NORM_UNSUPPORTED, kInstanceNormOption, " asks for '", requested,
         "', which cannot run this instance norm");
  return *kernel;
}

} // namespace normrt::cuda
