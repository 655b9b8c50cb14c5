#include "CUDA/TuningCache.h"

#include "Core/Error.h"

#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <random>

namespace normrt::cuda {
namespace {

namespace fs = std::filesystem;

/// A key has two of a fixed number of files, which bounds the cache. It displaces another only if
/// both are taken.
std::array<fs::path, 2> filesFor(const char *folder, const std::string &key) {
  constexpr size_t kFiles = 1 << 16;
  const fs::path root = fs::path(normCacheDirectory()) / folder;
  const size_t hash = std::hash<std::string>()(key);
  return {root / join(hash % kFiles), root / join(hash / kFiles % kFiles)};
}

/// With a checksum, since a damaged digit would name an engine that was never checked.
std::string sealed(const std::string &key, const std::string &record) {
  return join(record, ' ', std::hash<std::string>()(join(key, ' ', record)));
}

struct Entry {
  std::string key, record;
};

/// Nothing if it is missing or damaged.
std::optional<Entry> readEntry(const fs::path &path) {
  std::error_code ignored;
  constexpr uintmax_t kLongest = 1 << 16;
  if (fs::file_size(path, ignored) > kLongest)
    return std::nullopt;
  std::ifstream file(path);
  std::string key, line;
  if (!std::getline(file, key) || !std::getline(file, line))
    return std::nullopt;
  const std::string record = line.substr(0, line.rfind(' '));
  return line == sealed(key, record) ? std::optional(Entry{key, record}) : std::nullopt;
}

bool writeRecord(const char *folder, const std::string &key, const std::string &record) {
  const auto [first, second] = filesFor(folder, key);
  const std::optional<Entry> resident = readEntry(first);
  const fs::path &path = resident && resident->key != key ? second : first;
  // Machines and containers that share the folder have the same process numbers.
  std::random_device random;
  const fs::path draft = join(path.string(), '.', random(), '.', random());
  std::error_code fault;
  fs::create_directories(path.parent_path(), fault);
  bool isWritten = bool(std::ofstream(draft) << key << '\n'
                                             << sealed(key, record) << '\n'
                                             << std::flush);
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
  if (*normCacheDirectory() != 0)
    for (const fs::path &path : filesFor(folder, key))
      if (const std::optional<Entry> entry = readEntry(path); entry && entry->key == key)
        return entry->record;
  return std::nullopt;
}

void keepRecord(const char *folder, const std::string &key, const std::string &record) {
  if (*normCacheDirectory() != 0 && writeRecord(folder, key, record))
    return;
  const std::scoped_lock lock(unwritten().mutex);
  auto &records = unwritten().records;
  if (records.size() == Unwritten::kMost)
    records.clear();
  records[join(normCacheDirectory(), folder, key)] = record;
}

} // namespace normrt::cuda
