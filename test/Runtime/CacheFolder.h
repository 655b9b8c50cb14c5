#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

namespace normtest {

/// An empty folder that is the runtime's cache while this lives.
class CacheFolder {
public:
  CacheFolder() {
    if (const char *given = std::getenv(kVariable))
      before = given;
    std::string name = testing::TempDir() + "normc-cache-XXXXXX";
    root = mkdtemp(name.data());
    setenv(kVariable, root.c_str(), 1);
  }
  CacheFolder(const CacheFolder &) = delete;
  CacheFolder &operator=(const CacheFolder &) = delete;
  ~CacheFolder() {
    before ? setenv(kVariable, before->c_str(), 1) : unsetenv(kVariable);
    std::error_code ignored;
    std::filesystem::remove_all(root, ignored);
  }

  std::vector<std::filesystem::path> files(const char *folder) const {
    std::error_code ignored;
    return {std::filesystem::directory_iterator(root / folder, ignored), {}};
  }
  /// With a file in its place, which stops root too.
  void block(const char *folder) const { std::ofstream(root / folder) << "in the way"; }

  static std::string read(const std::filesystem::path &file) {
    return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
  }

private:
  static constexpr const char *kVariable = "NORM_CACHE_DIR";
  std::filesystem::path root;
  std::optional<std::string> before;
};

} // namespace normtest
