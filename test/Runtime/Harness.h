// Runs cases on a device, through the C API alone.
//
// A test's name ends in /cpu or /cuda. It contains "Large" if it is too big to run under a
// sanitizer.
#pragma once

#include "Cases.h"
#include "Random.h"

#include <gtest/gtest.h>

#include <memory>
#include <set>

namespace normtest {

/// Throws the runtime's message, which ends the test, unless the status is NORM_OK.
void requireOk(NormStatus status);

/// Whether the call gave that status, with a message that holds `cause`.
testing::AssertionResult fails(NormStatus status, const std::string &cause,
                               NormStatus wanted = NORM_INVALID_ARGUMENT);

using Op = std::unique_ptr<NormOp, decltype(&normDestroyOp)>;

/// Device memory of exactly this size, so that a sanitizer sees any overrun. Null if empty.
/// With margins it stands for a slice, whose bytes are written and read as if it were dense.
class Buffer {
public:
  Buffer(NormContext *context, size_t size, const Margins &margins = {});

  char *data() const { return memory ? memory.get() + margins.before : nullptr; }
  size_t size() const { return byteCount; }
  void write(const Bytes &bytes) const;
  void fill(uint8_t byte) const;
  Bytes read() const;

private:
  NormContext *context;
  size_t byteCount;
  Margins margins;
  std::shared_ptr<char> memory;
};

NormBuffers describeBuffers(const std::vector<const void *> &inputs,
                            const std::vector<void *> &outputs, const Buffer &workspace,
                            void *stream);

/// What creating an op for a case takes, besides its descriptor.
struct Operands {
  explicit Operands(const Case &test);
  Operands(const Operands &) = delete;
  Operands &operator=(const Operands &) = delete;

  NormOperands described() const;

  std::vector<NormTensor> inputs, outputs;
  std::vector<Bytes> constants;
  std::vector<const void *> constantPointers;
};

/// The memory for running an op on a case.
struct Launch {
  Launch(NormContext *context, const NormOp *op, const Case &test);

  /// Writes the inputs, and `poison` into every byte of the outputs and the workspace.
  void load(const Case &test, uint8_t poison = kNaNByte) const;
  /// Valid while the launch lives.
  NormBuffers buffers(void *stream = nullptr) const;
  NormStatus enqueue(void *stream = nullptr) const;

  const NormOp *op;
  std::vector<Buffer> inputs;
  Buffer output, secondOutput, extremes, sum, workspace;
  std::vector<Buffer> tables;

private:
  std::vector<const void *> inputPointers;
  std::vector<void *> outputPointers;
};

class DeviceTest : public testing::TestWithParam<NormDevice> {
protected:
  void SetUp() override;

  NormContext *context() const { return ownedContext.get(); }
  static bool isCuda() { return GetParam() == NORM_CUDA; }
  bool hasClusters() const { return normDeviceArch(context()) >= 90; }
  void setOption(const char *name, const std::string &value) const;

  /// Null if the runtime finds the case unsupported.
  Op tryCreate(const Case &test) const;
  Op create(const Case &test) const;

  /// Expects the reference's answer, the same bits from a second run, and unchanged inputs.
  /// With NORM_TEST_CASES_PER_KERNEL, for slow tools, later cases of the same kernels are left out.
  void check(const Case &test, const Op &op);
  void check(const Case &test) { check(test, create(test)); }
  /// The same, never left out. Returns the output's buffer.
  Bytes checkedOutput(const Case &test, const Op &op);
  Bytes checkedOutput(const Case &test) { return checkedOutput(test, create(test)); }
  /// Expects the reference's answer from a finished launch. Returns the output's buffer.
  Bytes expectOutput(const Case &test, const Op &op, const Launch &launch);
  /// On CUDA, expects that for each prefix this test has checked a kernel whose name starts so.
  void expectCudaKernels(const std::vector<std::string> &prefixes) const;

  Random random;

private:
  void noteKernels(const Op &op);
  void expectSecondOutput(const Case &test, const Op &op, const Launch &launch);
  void report(const Case &test, const Op &op, const std::string &problem);

  std::unique_ptr<NormContext, decltype(&normDestroyContext)> ownedContext{nullptr,
                                                                           normDestroyContext};
  /// Keeps CUDA from returning its pool of small allocations to the system after every case.
  std::optional<Buffer> poolKeeper;
  std::set<std::string> checkedKernels;
  int failedCases = 0;
};

/// For convolutions and matmuls, which on the CPU need oneDNN.
class ProductTest : public DeviceTest {
protected:
  void SetUp() override;
};

std::string deviceName(const testing::TestParamInfo<NormDevice> &info);

#define NORM_TEST_ON(Suite, ...)                                                                   \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(std::vector<NormDevice>{__VA_ARGS__}),       \
                           deviceName)

} // namespace normtest
