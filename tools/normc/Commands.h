#pragma once

#include "Pictures.h"

#include <optional>
#include <string>
#include <vector>

namespace normc {

struct Arguments {
  std::string model, device = "auto", arch, precision, output, cacheKey;
  /// The device to plan for, if it is not the one that runs.
  std::string plan;
  std::vector<std::string> shapes, inputs, outputs;
  bool json = false, jsonErrors = false, unoptimized = false, listsNodes = false, reports = false;
  std::optional<double> tolerance;
  std::optional<PixelRange> pixels;
  unsigned seed = 0;
  /// Zero is as many as take about a second.
  unsigned runs = 0;
};

void runCommand(const Arguments &arguments);
void compileCommand(const Arguments &arguments);
void importCommand(const Arguments &arguments);
void explainCommand(const Arguments &arguments);
void benchCommand(const Arguments &arguments);
/// Whether every output is within the tolerance.
bool checkCommand(const Arguments &arguments);

} // namespace normc
