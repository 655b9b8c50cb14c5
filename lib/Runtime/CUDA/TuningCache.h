// Remembers on disk which candidate won a timing. It only saves time, so it never fails.
#pragma once

#include <optional>
#include <string>

namespace normrt::cuda {

/// `key` is one line that names the problem, the device and the library's version.
std::optional<size_t> recallChoice(const std::string &key);
void rememberChoice(const std::string &key, size_t choice);

} // namespace normrt::cuda
