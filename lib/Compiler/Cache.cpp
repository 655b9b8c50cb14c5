#include "Compiler/Cache.h"

#include "Compiler/Files.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/xxhash.h"

#include <utime.h>

namespace normc {
namespace {

namespace fs = llvm::sys::fs;

/// Covers the weights wherever they were stored, and this very build of the compiler.
std::string cacheKey(const Program &program, const CompileOptions &options) {
  fs::file_status compiler;
  std::ignore = fs::status(fs::getMainExecutable(nullptr, nullptr), compiler);
  std::string content;
  llvm::raw_string_ostream stream(content);
  stream << options.device << ' ' << options.arch << ' ' << options.precision << ' '
         << options.optimizes << ' ' << compiler.getSize() << ' '
         << compiler.getLastModificationTime().time_since_epoch().count() << ' ';
  program.writeBytecode(stream);
  llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(content));
  return llvm::utohexstr(hash.high64, true, 16) + llvm::utohexstr(hash.low64, true, 16);
}

void compileTo(Program &program, const CompileOptions &options, const std::string &path) {
  OutputFile library(path);
  program.writeLibrary(options, library.stream());
  library.keep();
}

/// A crash or a full disk can leave a damaged entry, which counts as absent.
bool usedEntry(const std::string &path, llvm::function_ref<void(const std::string &)> use) try {
  if (utime(path.c_str(), nullptr) != 0)
    return false;
  use(path);
  return true;
} catch (const std::runtime_error &) {
  return false;
}

} // namespace

void withLibrary(Program &program, const CompileOptions &options, const std::string &cacheFolder,
                 llvm::function_ref<void(const std::string &path)> use) {
  std::string folder = cacheFolder + "/models";
  if (cacheFolder.empty() || fs::create_directories(folder) || !fs::can_write(folder)) {
    TemporaryFolder temporary;
    compileTo(program, options, temporary.file("model.so"));
    return use(temporary.file("model.so"));
  }
  // Pruning only touches files with this prefix, and removes those least recently used.
  std::string path = folder + "/llvmcache-" + cacheKey(program, options) + ".so";
  if (usedEntry(path, use))
    return;
  llvm::CachePruningPolicy policy;
  policy.Interval = std::chrono::seconds(0);
  policy.MaxSizeBytes = uint64_t{4} << 30;
  llvm::pruneCache(folder, policy);
  compileTo(program, options, path);
  use(path);
}

} // namespace normc
