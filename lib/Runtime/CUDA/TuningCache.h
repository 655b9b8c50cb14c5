// Remembers on disk how a timing came out. It only saves time, so it never fails.
#pragma once

#include <optional>
#include <string>

namespace normrt::cuda {

/// `folder` lies in the cache's. `key` is one line that names the problem, the device and the
/// version of the code that was timed, and a record is one line too.
std::optional<std::string> recallRecord(const char *folder, const std::string &key);
void keepRecord(const char *folder, const std::string &key, const std::string &record);

} // namespace normrt::cuda
