#include "Target/ConvolutionTiling.h"

#include "Target/Times.h"

#include <algorithm>
#include <numeric>

namespace normtarget {
namespace {

using Axis = ConvolutionShape::Axis;

int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

class Tiler {
public:
  Tiler(const Gpu &gpu, const ConvolutionShape &shape, Variant variant, Tile tile, bool isGeneral)
      : gpu(gpu), shape(shape), tiling{.usesWarpgroups = gpu.features.warpgroupProducts,
                                       .isGeneral = isGeneral,
                                       .variant = variant,
                                       .tile = tile} {}

  /// Whether the kernel exists, and its tables can hold a round.
  bool planRound() { return isCompiled() && assignAxes() && layOutStage() && listStages(); }

  bool add(std::vector<ConvolutionTiling> &tilings, int parts) {
    tiling.parts = parts;
    tiling.rounds = allRounds / parts;
    if (!fitSharedMemory() || !shareOutUnits())
      return false;
    tiling.microseconds = fusedMicroseconds(gpu, shape, tiling);
    tilings.push_back(tiling);
    return true;
  }

  /// Where the tiles alone leave multiprocessors idle: the two finest splits that fill them.
  void addSplits(std::vector<ConvolutionTiling> &tilings) {
    if (tiling.variant.marchTaps > 1 || shape.transposed || !shareOutUnits())
      return;
    const int64_t most = gpu.multiprocessors / (tiling.units * tiling.slices);
    for (int parts = int(std::min<int64_t>(most, allRounds)), left = 2; parts > 1 && left > 0;
         --parts)
      if (allRounds % parts == 0 && add(tilings, parts))
        --left;
  }

private:
  bool isCompiled() const {
    const bool isWidest = tiling.variant.width == kMaxWidth;
    if (shape.isInt8 && !hasInt8Kernel(tiling.variant, tiling.isGeneral))
      return false;
    if (!tiling.isGeneral)
      return !shape.needsGeneralKernel() && !isWidest && tiling.tile != Tile::Stack;
    return !shape.isNarrow() && !shape.hasCurve && (tiling.usesWarpgroups || !isWidest) &&
           (!shape.sources[0].hasResidual || (shape.isCentred && shape.sources[0].repeats == 1));
  }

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
      outputColumns *= axis.taps;
      axis = {axis.positions};
    }
    if (tiling.isLine() && shape.isPointwise())
      axes = {axes[0], Axis{}, Axis{axes[1].positions * axes[2].positions}};
    else if (tiling.isLine() && !hasDepth())
      axes = {axes[1], Axis{}, axes[2]};
    else if (tiling.isLine())
      return false;
    if (tiling.tile == Tile::Stack && (march().positions == 1 || tiling.variant.marchTaps > 1))
      return false;
    // Such a slice would mostly be padding.
    if (tiling.variant.width == kMaxWidth && outputColumns <= kMaxWidth / 2)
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

  int loadsPerChunk() const { return shape.isInt8 ? 2 : 1; }

  bool layOutStage() {
    const int planes = tiling.tile == Tile::Stack ? kStackPlanes : 1;
    tiling.tileRows = tiling.isLine() ? 1 : planes > 1 ? kStackSide : kPatchSide;
    tiling.tileColumns = kTilePixels / planes / tiling.tileRows;
    Axis across = columns();
    // A narrow slot also holds the tap after its own.
    if (shape.isNarrow() && across.taps % 2 == 0)
      --across.taps;
    tiling.rowPitch = tiling.tileColumns + halo(across);
    tiling.slots = planes * (tiling.tileRows + halo(rows())) * tiling.rowPitch;
    if (shape.isNarrow()) {
      const int room = int(ceilDiv(tiling.slots, 8)) * 8;
      tiling.chunkPitch = columns().taps % 2 == 0 ? 0 : room;
      tiling.stageBytes = (room + tiling.chunkPitch) * kChunkBytes;
      tiling.tableBytes = room * kChunkBytes / 2;
      return across.stride <= 2 && across.dilation == 1 &&
             tiling.slots <= mostSlots(false) * kStageChunks;
    }
    // So many slots more than a multiple of eight keep the chunks in different banks.
    const int chunks = kStageChunks / loadsPerChunk(), skew = 8 / chunks;
    tiling.chunkPitch = int(ceilDiv(tiling.slots - skew, 8)) * 8 + skew;
    tiling.stageBytes = chunks * tiling.chunkPitch * kChunkBytes;
    tiling.tableBytes = bytesOfTable(tiling.isGeneral);
    return tiling.slots <= mostSlots(tiling.isGeneral);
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

  int countStages(const ConvolutionShape::Source &source) const {
    return int(ceilDiv(source.channels, int64_t{kStageChunks} * shape.chunkChannels()));
  }

  /// As many rounds as divide every source.
  void countRounds() {
    allRounds = tiling.isGeneral ? 0 : 1;
    for (const ConvolutionShape::Source &source : shape.sources)
      allRounds = std::gcd(allRounds, countStages(source));
    for (size_t source = 0; source < shape.sources.size(); ++source)
      tiling.roundChunks.at(source) = countStages(shape.sources[source]) / allRounds * kStageChunks;
  }

  bool listStages() {
    constexpr int64_t kMostChannels = 8192;
    if (shape.inputChannels() > kMostChannels)
      return false;
    countRounds();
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
      // A stack's table is filled anew for each stage.
      return tiling.tile == Tile::Stack ||
             (other.source == stage.source && other.rowPhase == stage.rowPhase &&
              other.columnPhase == stage.columnPhase);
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
      const int roundChunks = tiling.roundChunks.at(source);
      const int chunks = std::min(roundChunks, int(ceilDiv(channels, shape.chunkChannels())));
      for (int first = 0; first < chunks; first += kStageChunks) {
        Stage stage{int(source),
                    first,
                    std::min(kStageChunks, chunks - first),
                    int(marchTap * march().dilation),
                    rowPhase,
                    columnPhase};
        stage.table = findTable(stage);
        stage.firstProduct = int(tiling.products.size());
        for (int column : across)
          for (int chunk = 0; chunk < stage.chunks; chunk += kProductChunks * loadsPerChunk())
            for (int row : down) {
              ++stage.products;
              int channel = (first + chunk) * shape.chunkChannels();
              const int64_t start = findChunk(row, column, chunk);
              tiling.products.push_back({int16_t(start),
                                         int16_t(findSecondChunk(row, column, chunk) - start),
                                         {int16_t(marchTap), int16_t(row), int16_t(column)},
                                         int16_t(before + channel),
                                         int16_t(channels - channel),
                                         int16_t(roundChunks * shape.chunkChannels())});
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
    tiling.weightBytes = tiling.pageBytes =
        tiling.rounds * int(tiling.products.size()) * productBytes();
    tiling.ring = 0;
    return tiling.usesWarpgroups ? fitWarpgroups() : fitWarps();
  }

  bool fitWarpgroups() {
    tiling.loaders = countWarpgroupLoaders(tiling.variant);
    tiling.rowTaps = 1;
    tiling.batch = (dividesStages(3) ? 3 : 1) * (dividesStages(2) ? 2 : 1);
    int slotBytes = tiling.stageBytes;
    if (tiling.isGeneral && spareBytes() < 2 * slotBytes) {
      tiling.pageBytes =
          std::ranges::max(tiling.stages, {}, &Stage::products).products * productBytes();
      slotBytes += tiling.pageBytes;
    }
    tiling.ring = std::min(spareBytes() / slotBytes, kMaxRing);
    return tiling.ring >= 2;
  }

  bool fitWarps() {
    const bool isBoundByLoads = tiling.products.size() < 8 * tiling.stages.size();
    tiling.loaders = countWarpLoaders(tiling.variant, isBoundByLoads);
    const bool hasThreeRows = tiling.tile != Tile::Stack && rows().taps == 3 &&
                              rows().stride == 1 && rows().dilation == 1;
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
    tiling.stacks = tiling.tile == Tile::Stack ? ceilDiv(march().positions, kStackPlanes) : 1;
    tiling.units =
        shape.batch * tiling.stacks * tiling.tilesDown * tiling.tilesAcross * tiling.marchPlanes();
    // The kernel numbers the units, and the pixels of a plane, in 32 bits.
    double plane = double(rows().positions * rows().stride + kTilePixels) *
                   double(columns().positions * columns().stride + kTilePixels);
    // A stack's table numbers those of a whole sample.
    if (tiling.tile == Tile::Stack)
      plane *= double((march().positions + march().taps * march().dilation) * march().stride);
    bool isHuge = tiling.isLine() ? columns().positions * columns().stride > INT32_MAX / 2
                                  : plane > INT32_MAX / 2.0;
    isHuge |= slices * tiling.parts * tiling.weightBytes > INT32_MAX / 2;
    if (slices * tiling.parts > gpu.multiprocessors || tiling.units > INT32_MAX / 2 ||
        tiling.units == 0 || isHuge)
      return false;
    tiling.slices = int(slices);
    tiling.unitsPerBlock = ceilDiv(tiling.units, gpu.multiprocessors / (slices * tiling.parts));
    tiling.blocksPerSlice = int(ceilDiv(tiling.units, tiling.unitsPerBlock));
    return true;
  }

  const Gpu &gpu;
  const ConvolutionShape &shape;
  ConvolutionTiling tiling;
  /// The width of the whole product.
  int64_t outputColumns = 0;
  int allRounds = 1;
};

} // namespace

std::string ConvolutionTiling::name() const {
  constexpr std::array kTiles{",patch", ",line", ",stack"};
  return std::to_string(variant.marchTaps) + ',' + std::to_string(variant.width) +
         kTiles.at(size_t(tile)) + (parts > 1 ? ",split," + std::to_string(parts) : "");
}

std::vector<ConvolutionTiling> tileConvolution(const Gpu &gpu, const ConvolutionShape &shape) {
  std::vector<ConvolutionTiling> tilings;
  if (!shape.hasProducts(gpu) || shape.groups != 1 ||
      (shape.transposed && (shape.isInt8 || !shape.hasSeparateTaps())) ||
      (shape.isInt8 && !shape.sumsFitInt32()))
    return tilings;
  for (Variant variant : kVariants)
    for (Tile tile : {Tile::Patch, Tile::Line, Tile::Stack}) {
      Tiler lean(gpu, shape, variant, tile, false), general(gpu, shape, variant, tile, true);
      const bool isLean = lean.planRound() && lean.add(tilings, 1);
      if (!general.planRound())
        continue;
      if (!isLean)
        general.add(tilings, 1);
      general.addSplits(tilings);
    }
  std::ranges::stable_sort(tilings, {}, &ConvolutionTiling::microseconds);
  return tilings;
}

} // namespace normtarget
