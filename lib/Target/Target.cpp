#include "NormTarget/Target.h"

#include "Target/Gpu.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace normtarget {
namespace {

constexpr std::array<std::string_view, 6> kPrecisionNames{"", "f32", "tf32", "f16", "bf16", "int8"};

/// From "sm_90", "sm_90a" or "90". Zero from anything else.
int readArch(std::string_view text) {
  text.remove_prefix(text.starts_with("sm_") ? 3 : 0);
  text.remove_suffix(text.ends_with('a') ? 1 : 0);
  int arch = 0;
  const char *end = std::to_address(text.end());
  return std::from_chars(std::to_address(text.begin()), end, arch).ptr == end ? arch : 0;
}

std::string refusal(const std::string &rule, std::string_view text) {
  return rule + ", not '" + std::string(text) + "'";
}

} // namespace

std::string_view nameOf(Precision precision) { return kPrecisionNames.at(size_t(precision)); }

std::string Target::read(std::string_view deviceText, std::string_view archText,
                         std::string_view precisionText) {
  if (!deviceText.empty()) {
    if (deviceText != "cpu" && deviceText != "cuda")
      return refusal("the device must be cpu or cuda", deviceText);
    isCuda = deviceText == "cuda";
  }
  if (!archText.empty()) {
    arch = readArch(archText);
    if (arch < kOldestArch)
      return refusal("the architecture must be sm_" + std::to_string(kOldestArch) + " or newer",
                     archText);
  }
  if (!precisionText.empty()) {
    const auto *found = std::ranges::find(kPrecisionNames, precisionText);
    if (found == kPrecisionNames.end())
      return refusal("the precision must be f32, tf32, f16, bf16 or int8", precisionText);
    precision = Precision(found - kPrecisionNames.begin());
  }
  return "";
}

} // namespace normtarget
