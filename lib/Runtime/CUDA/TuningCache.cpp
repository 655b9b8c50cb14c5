#include "CUDA/TuningCache.h"

#include "Core/Error.h"

#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <thread>
#include <unistd.h>

namespace normrt::cuda {
namespace {

namespace fs = std::filesystem;

/// Keys that share a file displace each other, which bounds the cache.
fs::path fileFor(const char *folder, const std::string &key) {
  constexpr size_t kFiles = 1 << 16;
  return fs::path(normCacheDirectory()) / folder / join(std::hash<std::string>()(key) % kFiles);
}

/// With a checksum, since a damaged digit would name an engine that was never checked.
std::string sealed(const std::string &key, const std::string &record) {
  return join(record, ' ', std::hash<std::string>()(join(key, ' ', record)));
}

std::optional<std::string> readRecord(const fs::path &path, const std::string &key) {
  std::error_code ignored;
  constexpr uintmax_t kLongest = 1 << 16;
  if (fs::file_size(path, ignored) > kLongest)
    return std::nullopt;
  std::ifstream file(path);
  std::string storedKey, line;
  if (!std::getline(file, storedKey) || storedKey != key || !std::getline(file, line))
    return std::nullopt;
  std::string record = line.substr(0, line.rfind(' '));
  return line == sealed(key, record) ? std::optional(record) : std::nullopt;
}

bool writeRecord(const fs::path &path, const std::string &key, const std::string &record) {
  const fs::path draft = join(path.string(), '.', getpid(), '.', std::this_thread::get_id());
  std::error_code fault;
  fs::create_directories(path.parent_path(), fault);
  bool isWritten = bool(std::ofstream(draft) << key << '\n' << sealed(key, record) << std::endl);
  if (isWritten) {
    fs::rename(draft, path, fault);
    isWritten = !fault;
  }
  fs::remove(draft, fault);
  return isWritten;
}

/// What could not be written, so that a process still times each problem only once.
struct Unwritten {
  static constexpr size_t kMost = 4096;
  std::mutex mutex;
  std::map<std::string, std::string> records;
};

Unwritten &unwritten() {
  static Unwritten all;
  return all;
}

} // namespace

std::optional<std::string> recallRecord(const char *folder, const std::string &key) {
  {
    const std::scoped_lock lock(unwritten().mutex);
    const auto &records = unwritten().records;
    if (auto found = records.find(join(normCacheDirectory(), folder, key)); found != records.end())
      return found->second;
  }
  return *normCacheDirectory() == 0 ? std::nullopt : readRecord(fileFor(folder, key), key);
}

void keepRecord(const char *folder, const std::string &key, const std::string &record) {
  if (*normCacheDirectory() != 0 && writeRecord(fileFor(folder, key), key, record))
    return;
  const std::scoped_lock lock(unwritten().mutex);
  auto &records = unwritten().records;
  if (records.size() == Unwritten::kMost)
    records.clear();
  records[join(normCacheDirectory(), folder, key)] = record;
}

} // namespace normrt::cuda
