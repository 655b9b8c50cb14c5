#include "Compiler/Cache.h"

#include "Compiler/Files.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/BuildID.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/Path.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <utime.h>

namespace normc {
namespace {

namespace fs = llvm::sys::fs;

/// Pruning leaves other files alone.
constexpr const char *kPrefix = "normc-";

/// The linker's hash of this executable, which copying or reinstalling it keeps. Empty if unknown.
std::string compilerVersion() {
  auto file = llvm::expectedToOptional(
      llvm::object::ObjectFile::createObjectFile(fs::getMainExecutable(nullptr, nullptr)));
  return file ? llvm::toHex(llvm::object::getBuildID(file->getBinary())) : "";
}

/// Keeps nothing, since what it is given includes the weights.
class HashStream : public llvm::raw_ostream {
public:
  HashStream() : raw_ostream(/*unbuffered=*/true) { XXH3_128bits_reset(&state); }
  XXH128_hash_t digest() const { return XXH3_128bits_digest(&state); }

private:
  void write_impl(const char *data, size_t size) override {
    XXH3_128bits_update(&state, data, size);
    written += size;
  }
  uint64_t current_pos() const override { return written; }

  XXH3_state_t state{};
  uint64_t written = 0;
};

using Identify = llvm::function_ref<void(llvm::raw_ostream &)>;

std::string cacheKey(Identify identify, const CompileOptions &options, const std::string &version) {
  HashStream stream;
  stream << options.target.deviceName() << ' ' << options.target.arch << ' '
         << nameOf(options.target.precision) << ' ' << options.optimizes << ' ' << options.int8Only
         << ' ' << version << ' ';
  identify(stream);
  const XXH128_hash_t hash = stream.digest();
  return llvm::utohexstr(hash.high64, true, 16) + llvm::utohexstr(hash.low64, true, 16);
}

/// A crash or a full disk can leave a damaged entry. Loading refuses it, and it counts as absent.
bool usedEntry(const std::string &path, UseLibrary use) try {
  if (!fs::exists(path))
    return false;
  // It keeps the entry from being pruned, and fails in a folder that is read-only.
  utime(path.c_str(), nullptr);
  use(path);
  return true;
} catch (const std::runtime_error &) {
  return false;
}

/// Fails if the disk is full or read-only, or if the folder is deleted meanwhile.
bool stored(const std::string &path, const std::string &entry) try {
  OutputFile copy(entry);
  copy.stream() << readFile(path)->getBuffer();
  copy.keep();
  return true;
} catch (const std::runtime_error &) {
  return false;
}

/// Not llvm::pruneCache, which aborts if the folder is deleted under it.
void prune(const std::string &folder) {
  using namespace std::chrono;
  constexpr uint64_t kMostBytes = uint64_t{4} << 30;
  constexpr minutes kEntryLifetime = weeks(1);
  // A live writer only copies a file, so one that has been still this long was killed.
  constexpr minutes kPartLifetime(10);
  // The folder has just been written. This machine's clock may differ from the file system's.
  fs::file_status written;
  if (fs::status(folder, written))
    return;
  const auto now = written.getLastModificationTime();
  std::vector<std::tuple<system_clock::duration, uint64_t, std::string>> files;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; file != end && !error;
       file.increment(error))
    if (auto status = file->status();
        status && llvm::sys::path::filename(file->path()).starts_with(kPrefix))
      files.emplace_back(now - status->getLastModificationTime(), status->getSize(), file->path());
  llvm::sort(files);
  uint64_t keptBytes = 0;
  for (const auto &[age, bytes, path] : files)
    if (age > (path.ends_with(".part") ? kPartLifetime : kEntryLifetime) ||
        keptBytes + bytes > kMostBytes)
      std::ignore = fs::remove(path);
    else
      keptBytes += bytes;
}

void withEntry(Identify identify, llvm::function_ref<void(TemporaryFile &)> compile,
               const CompileOptions &options, const std::string &cacheFolder, UseLibrary use) {
  std::string folder = cacheFolder + "/models", version = compilerVersion(), entry;
  if (!cacheFolder.empty() && !version.empty() && !fs::create_directories(folder))
    entry = folder + '/' + kPrefix + cacheKey(identify, options, version) + ".so";
  if (!entry.empty() && usedEntry(entry, use))
    return;
  // Apart from the cache, so that nothing which happens there can fail this run.
  TemporaryFile library;
  compile(library);
  const std::string path = library.flushedPath();
  if (!entry.empty()) {
    std::ignore = stored(path, entry);
    prune(folder);
  }
  use(path);
}

} // namespace

void withLibrary(Program &program, const CompileOptions &options, const std::string &cacheFolder,
                 UseLibrary use) {
  // The bytecode covers the weights, wherever they were stored.
  withEntry([&](llvm::raw_ostream &out) { program.writeBytecode(out); },
            [&](TemporaryFile &library) { program.writeLibrary(options, library); }, options,
            cacheFolder, use);
}

void withLibrary(const std::string &key, OpenProgram open, const CompileOptions &options,
                 const std::string &cacheFolder, UseLibrary use) {
  withEntry([&](llvm::raw_ostream &out) { out << "key " << key; },
            [&](TemporaryFile &library) { open()->writeLibrary(options, library); }, options,
            cacheFolder, use);
}

} // namespace normc
