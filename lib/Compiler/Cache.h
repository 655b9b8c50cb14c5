#pragma once

#include "Compiler/Program.h"

namespace normc {

/// Calls `use` with the path of the program's library, which is compiled unless `cacheFolder` has
/// it. If that folder is empty or cannot be written, nothing is kept. If `use` throws on a cached
/// library, that is compiled anew and `use` called again.
void withLibrary(Program &program, const CompileOptions &options, const std::string &cacheFolder,
                 llvm::function_ref<void(const std::string &path)> use);

} // namespace normc
