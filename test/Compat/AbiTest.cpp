// A program that was built against the headers of version 1 still fits today's runtime.
#include "NormRuntime/NormHost.h"
#include "NormRuntime/NormScan.h"

#include <gtest/gtest.h>

#include <dlfcn.h>

namespace {

void expectNumber(const char *what, int64_t today, int64_t frozen) {
  EXPECT_EQ(today, frozen) << what;
}

template <class Struct> void expectSize(const char *name, size_t frozen) {
  // Only a struct that starts with its size may grow.
  constexpr bool kMayGrow = requires(Struct object) { object.structSize; };
  expectNumber(name, kMayGrow ? std::min(sizeof(Struct), frozen) : sizeof(Struct), frozen);
}

void expectFunction(const char *name, bool hasItsType) {
  EXPECT_TRUE(hasItsType) << name << " has changed its type";
  void *runtime = dlopen(NORM_RUNTIME_SONAME, RTLD_NOW | RTLD_NOLOAD);
  ASSERT_NE(runtime, nullptr);
  EXPECT_NE(dlsym(runtime, name), nullptr) << name << " is not exported";
  dlclose(runtime);
}

// NOLINTNEXTLINE(readability-function-size)
TEST(FrozenAbi, StillHolds) {
// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression)
#define TEXT(name, value) EXPECT_STREQ(name, value);
#define CONSTANT(name, value) expectNumber(#name, name, value);
#define STRUCT(name, size) expectSize<name>(#name, size);
#define FIELD(owner, name, offset, ...)                                                            \
  expectNumber(#owner "::" #name, offsetof(owner, name), offset);                                  \
  expectNumber("the type of " #owner "::" #name,                                                   \
               std::is_same_v<decltype(owner::name), __VA_ARGS__>, true);
#define FUNCTION(name, ...) expectFunction(#name, std::is_same_v<decltype(name), __VA_ARGS__>);
#include "v1/abi.inc"
  // NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression)
}

} // namespace
