#include "Target/ConvolutionTiling.h"

#include "Target/Times.h"

#include <algorithm>
#include <optional>

namespace normtarget {
namespace {

using Axis = ConvolutionShape::Axis;

int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

class Tiler {
public:
  Tiler(const Gpu &gpu, const ConvolutionShape &shape, Variant variant, bool isLine)
      : gpu(gpu), shape(shape), tiling{.usesWarpgroups = gpu.features.warpgroupProducts,
                                       .variant = variant,
                                       .isLine = isLine} {}

  std::optional<ConvolutionTiling> tile() {
    if (!assignAxes() || !layOutStage() || !listStages() || !fitSharedMemory() || !shareOutUnits())
      return std::nullopt;
    tiling.microseconds = fusedMicroseconds(gpu, shape, tiling);
    return tiling;
  }

private:
  int productChannels() const { return kProductChunks * shape.chunkChannels(); }
  const Axis &march() const { return tiling.axes[0]; }
  const Axis &rows() const { return tiling.axes[1]; }
  const Axis &columns() const { return tiling.axes[2]; }

  /// One position is not enough to drop the axis: its taps or its stride still place the window.
  bool hasDepth() const {
    const Axis &depth = shape.axes[0];
    return depth.positions > 1 || depth.taps > 1 || depth.stride > 1;
  }

  bool assignAxes() {
    auto &axes = tiling.axes = shape.axes;
    outputColumns = ceilDiv(shape.output.channels, kOutputLanes) * kOutputLanes;
    // With the kernel equal to the stride, each tap is just more output channels.
    for (Axis &axis : axes) {
      if (!shape.transposed)
        break;
      if (axis.taps != axis.stride || axis.dilation != 1)
        return false;
      outputColumns *= axis.taps;
      axis = {axis.positions};
    }
    if (tiling.isLine && shape.isPointwise())
      axes = {axes[0], Axis{}, Axis{axes[1].positions * axes[2].positions}};
    else if (tiling.isLine && !hasDepth())
      axes = {axes[1], Axis{}, axes[2]};
    else if (tiling.isLine)
      return false;
    constexpr int64_t kLongestWindow = 1024;
    if (std::ranges::any_of(axes, [](const Axis &axis) {
          return axis.taps * axis.dilation > kLongestWindow || axis.stride > kLongestWindow;
        }))
      return false;
    int taps = tiling.variant.marchTaps;
    return taps == 1 || (march().taps == taps && march().stride == 1 && march().dilation == 1);
  }

  static int halo(const Axis &axis) { return int((axis.taps - 1) * axis.dilation / axis.stride); }

  bool layOutStage() {
    tiling.tileRows = tiling.isLine ? 1 : kPatchSide;
    tiling.tileColumns = kTilePixels / tiling.tileRows;
    Axis across = columns();
    // A narrow slot also holds the tap after its own.
    if (shape.isNarrow() && across.taps % 2 == 0)
      --across.taps;
    tiling.rowPitch = tiling.tileColumns + halo(across);
    tiling.slots = (tiling.tileRows + halo(rows())) * tiling.rowPitch;
    if (shape.isNarrow()) {
      const int room = int(ceilDiv(tiling.slots, 8)) * 8;
      tiling.chunkPitch = columns().taps % 2 == 0 ? 0 : room;
      tiling.stageBytes = (room + tiling.chunkPitch) * kChunkBytes;
      tiling.tableBytes = room * kChunkBytes / 2;
      return across.stride <= 2 && across.dilation == 1 && tiling.slots <= kMaxSlots * kStageChunks;
    }
    // Two slots more than a multiple of eight keeps the four chunks in different banks.
    tiling.chunkPitch = int(ceilDiv(tiling.slots - 2, 8)) * 8 + 2;
    tiling.stageBytes = kStageChunks * tiling.chunkPitch * kChunkBytes;
    tiling.tableBytes = kTableBytes;
    return tiling.slots <= kMaxSlots;
  }

  /// The taps of an axis whose inputs lie in one phase of its stride.
  static std::vector<int> tapsInPhase(const Axis &axis, int phase) {
    std::vector<int> taps;
    for (int tap = 0; tap < axis.taps; ++tap)
      if (tap * axis.dilation % axis.stride == phase)
        taps.push_back(tap);
    return taps;
  }

  std::vector<int> columnTaps(int phase) const {
    if (!shape.isNarrow())
      return tapsInPhase(columns(), phase);
    std::vector<int> taps;
    for (int tap = 0; phase == 0 && tap < columns().taps; tap += 4)
      taps.push_back(tap);
    return taps;
  }

  bool listStages() {
    if (shape.inputChannels() > int64_t{kMaxProducts} * productChannels())
      return false;
    for (int plane = 0; plane < (tiling.variant.marchTaps == 1 ? march().taps : 1); ++plane)
      for (int rowPhase = 0; rowPhase < rows().stride; ++rowPhase)
        for (int columnPhase = 0; columnPhase < columns().stride; ++columnPhase) {
          addStages(plane, rowPhase, columnPhase);
          if (tiling.stages.size() > kMaxStages || tiling.tables > kMaxTables ||
              tiling.products.size() > kMaxProducts)
            return false;
        }
    return true;
  }

  int findTable(const Stage &stage) {
    auto twin = std::ranges::find_if(tiling.stages, [&](const Stage &other) {
      return other.source == stage.source && other.rowPhase == stage.rowPhase &&
             other.columnPhase == stage.columnPhase;
    });
    return twin == tiling.stages.end() ? tiling.tables++ : twin->table;
  }

  /// Where in a stage the first output finds a tap's chunk.
  int64_t findChunk(int row, int column, int chunk) const {
    const bool isAlone = shape.isNarrow() && column + 1 == columns().taps;
    return int64_t{isAlone ? 1 : chunk} * tiling.chunkPitch +
           row * rows().dilation / rows().stride * tiling.rowPitch +
           column * columns().dilation / columns().stride;
  }

  /// A narrow product takes four taps along the row. With two or one it reads a chunk twice.
  int64_t findSecondChunk(int row, int column, int chunk) const {
    if (!shape.isNarrow())
      return findChunk(row, column, chunk + 1);
    return findChunk(row, column + 2 < columns().taps ? column + 2 : column, 0);
  }

  void addStages(int marchTap, int rowPhase, int columnPhase) {
    const std::vector<int> down = tapsInPhase(rows(), rowPhase), across = columnTaps(columnPhase);
    if (down.empty() || across.empty())
      return;
    int before = 0;
    for (size_t source = 0; source < shape.sources.size(); ++source) {
      const auto channels = int(shape.sources[source].channels);
      const auto chunks = int(ceilDiv(channels, shape.chunkChannels()));
      for (int first = 0; first < chunks; first += kStageChunks) {
        Stage stage{int(source),
                    first,
                    std::min(kStageChunks, chunks - first),
                    int(marchTap * march().dilation),
                    rowPhase,
                    columnPhase};
        stage.table = findTable(stage);
        for (int column : across)
          for (int chunk = 0; chunk < stage.chunks; chunk += kProductChunks)
            for (int row : down) {
              ++stage.products;
              int channel = (first + chunk) * shape.chunkChannels();
              const int64_t start = findChunk(row, column, chunk);
              tiling.products.push_back({int16_t(start),
                                         int16_t(findSecondChunk(row, column, chunk) - start),
                                         {int16_t(marchTap), int16_t(row), int16_t(column)},
                                         int16_t(before + channel),
                                         int16_t(std::min(productChannels(), channels - channel))});
            }
        tiling.stages.push_back(stage);
      }
      before += channels;
    }
  }

  int spareBytes() const { return int(gpu.sharedPerBlock) - tiling.sharedBytes(); }

  bool dividesStages(int products) const {
    return std::ranges::all_of(tiling.stages,
                               [&](const Stage &stage) { return stage.products % products == 0; });
  }

  int productBytes() const {
    return tiling.variant.marchTaps * tiling.variant.width * kProductChunks * kChunkBytes;
  }

  bool fitSharedMemory() {
    tiling.weightBytes = tiling.pageBytes = int(tiling.products.size()) * productBytes();
    return tiling.usesWarpgroups ? fitWarpgroups() : fitWarps();
  }

  bool fitWarpgroups() {
    tiling.loaders = kWarpgroupLoaders;
    tiling.rowTaps = 1;
    tiling.batch = (dividesStages(3) ? 3 : 1) * (dividesStages(2) ? 2 : 1);
    tiling.ring = std::min(spareBytes() / tiling.stageBytes, kMaxRing);
    return tiling.ring >= 2;
  }

  bool fitWarps() {
    const bool isBoundByLoads = tiling.products.size() < 8 * tiling.stages.size();
    tiling.loaders = countWarpLoaders(tiling.variant, isBoundByLoads);
    const bool hasThreeRows = rows().taps == 3 && rows().stride == 1 && rows().dilation == 1;
    tiling.rowTaps = hasThreeRows && sharesRows(tiling.variant, tiling.loaders) ? 3 : 1;
    tiling.ring = 2;
    const bool streams = gpu.features.asynchronousCopies && spareBytes() < 0;
    const int room = streams ? std::min((spareBytes() + tiling.weightBytes) / 2, kMaxPageBytes)
                             : tiling.weightBytes;
    const int unrolled = tiling.rowTaps * countRepeats(tiling.variant, tiling.rowTaps);
    tiling.batch =
        dividesStages(unrolled) && unrolled * productBytes() <= room ? unrolled : tiling.rowTaps;
    if (!gpu.features.asynchronousCopies) {
      tiling.pageBytes = 0;
      return spareBytes() >= 0;
    }
    tiling.pageBytes = room - room % (tiling.batch * productBytes());
    if (tiling.pageBytes <= 0)
      return false;
    tiling.ring = std::min(2 + spareBytes() / tiling.stageBytes, kMaxRing);
    tiling.ring -= tiling.ring % tiling.loaders;
    return true;
  }

  bool shareOutUnits() {
    int64_t slices = ceilDiv(outputColumns, tiling.variant.width);
    tiling.tilesDown = ceilDiv(rows().positions, tiling.tileRows);
    tiling.tilesAcross = ceilDiv(columns().positions, tiling.tileColumns);
    tiling.units = shape.batch * tiling.tilesDown * tiling.tilesAcross * march().positions;
    // The kernel numbers the units, and the pixels of a plane, in 32 bits.
    double plane = double(rows().positions * rows().stride + kTilePixels) *
                   double(columns().positions * columns().stride + kTilePixels);
    bool isHuge = tiling.isLine ? columns().positions * columns().stride > INT32_MAX / 2
                                : plane > INT32_MAX / 2.0;
    if (slices > gpu.multiprocessors || tiling.units > INT32_MAX / 2 || tiling.units == 0 || isHuge)
      return false;
    tiling.slices = int(slices);
    tiling.unitsPerBlock = ceilDiv(tiling.units, gpu.multiprocessors / slices);
    tiling.blocksPerSlice = int(ceilDiv(tiling.units, tiling.unitsPerBlock));
    return true;
  }

  const Gpu &gpu;
  const ConvolutionShape &shape;
  ConvolutionTiling tiling;
  /// The width of the whole product.
  int64_t outputColumns = 0;
};

} // namespace

std::vector<ConvolutionTiling> tileConvolution(const Gpu &gpu, const ConvolutionShape &shape) {
  std::vector<ConvolutionTiling> tilings;
  if (!shape.hasProducts(gpu) || shape.groups != 1 || (shape.transposed && shape.isPadded))
    return tilings;
  for (Variant variant : kVariants)
    for (bool isLine : {false, true})
      if (std::optional<ConvolutionTiling> tiling = Tiler(gpu, shape, variant, isLine).tile())
        tilings.push_back(std::move(*tiling));
  std::ranges::stable_sort(tilings, {}, &ConvolutionTiling::microseconds);
  return tilings;
}

} // namespace normtarget
