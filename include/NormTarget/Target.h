// What a model is planned for. The plan runs correctly on any device.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace normtarget {

/// The type inside a network. `Own` keeps the model's types. `Int8` is for the convolutions that
/// gain from it, with f16 around them on a GPU and f32 on the CPU.
enum class Precision : uint8_t { Own, F32, TF32, F16, BF16, Int8 };

/// Such as "tf32". Empty for `Own`.
std::string_view nameOf(Precision precision);

struct Target {
  /// Replaces each part whose text is not empty, such as "cuda", "sm_90" and "f16". Returns what is
  /// wrong with them, or an empty text.
  [[nodiscard]] std::string read(std::string_view deviceText, std::string_view archText,
                                 std::string_view precisionText);

  std::string_view deviceName() const { return isCuda ? "cuda" : "cpu"; }
  std::string archName() const { return "sm_" + std::to_string(arch); }
  bool operator==(const Target &other) const {
    return isCuda == other.isCuda && arch == other.arch && precision == other.precision;
  }

  bool isCuda = true;
  /// 90 for sm_90. It means nothing for the CPU.
  int arch = 90;
  Precision precision = Precision::Own;
};

/// Kernels whose time is a fixed part and a part for each byte moved.
enum class KernelClass : uint8_t {
  Norm,
  L2Normalize,
  RoiPool,
  Elementwise,
  Transpose,
  Concat,
  Gather
};

} // namespace normtarget
