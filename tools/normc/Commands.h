#pragma once

#include <string>
#include <vector>

namespace normc {

struct Arguments {
  std::string model, device = "auto", arch, precision, output;
  std::vector<std::string> shapes, inputs, outputs;
  bool json = false;
  /// Zero is as many as take about a second.
  unsigned runs = 0;
};

void runCommand(const Arguments &arguments);
void compileCommand(const Arguments &arguments);
void importCommand(const Arguments &arguments);
void explainCommand(const Arguments &arguments);
void benchCommand(const Arguments &arguments);

} // namespace normc
