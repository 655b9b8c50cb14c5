#include "Harness.h"

#include "Reference.h"

#include <cstdlib>
#include <map>
#include <sstream>
#include <stdexcept>

namespace normtest {
namespace {

Buffer allocateOutput(NormContext *context, const Shape &shape, const Format &format) {
  return {context,
          size_t(Placement(shape, format.layout).storedElements() * elementBytes(format.type)),
          {shape, format}};
}

const Format &sumFormat(const Case &test) { return test.inputs[test.sum->like].format; }

Shape extremesShape(const Case &test) {
  return {test.expected.shape[0], test.expected.shape[1], 2};
}

std::optional<NormTensor> describeSecondOutput(const Case &test) {
  const Shape &shape = test.expected.shape;
  if (test.argmax)
    return describe(shape, {NORM_I32});
  if (test.coefficients && test.coefficients->areOfOutput)
    return describe({shape[0], shape[1], 3});
  return std::nullopt;
}

size_t secondOutputBytes(const Case &test) {
  size_t bytes = 0;
  if (std::optional<NormTensor> tensor = describeSecondOutput(test))
    requireOk(normTensorBytes(&*tensor, &bytes));
  return bytes;
}

std::string findWrongCoefficients(const Case &test, const NormStatisticsDesc &desc, const Array &x,
                                  const Bytes &bytes) {
  return normtest::findWrongCoefficients(bytes, desc, x, test.inputs.end()[-2], test.inputs.back());
}

std::vector<Buffer> allocateInputs(NormContext *context, const Case &test) {
  std::vector<Buffer> buffers;
  buffers.reserve(test.inputs.size());
  for (size_t index = 0; index < test.inputs.size(); ++index)
    buffers.emplace_back(context, test.isConstant(index) ? 0 : test.inputs[index].bytes.size(),
                         Margins(test.inputs[index].shape, test.inputs[index].format));
  return buffers;
}

[[noreturn]] void abandon(const Case &test, const std::string &problem) {
  throw std::runtime_error(toString(test) + ": " + problem);
}

} // namespace

void requireOk(NormStatus status) {
  if (status != NORM_OK)
    throw std::runtime_error("status " + std::to_string(status) + ": " + normLastError());
}

testing::AssertionResult fails(NormStatus status, const std::string &cause, NormStatus wanted) {
  const std::string message = status == NORM_OK ? "" : normLastError();
  if (status == wanted && message.find(cause) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ": " << message;
}

Buffer::Buffer(NormContext *context, size_t size, const Margins &margins)
    : context(context), byteCount(size), margins(margins) {
  void *allocation = nullptr;
  if (size > 0)
    requireOk(normAllocate(context, margins.wideSize(size), &allocation));
  memory.reset(static_cast<char *>(allocation), [context](char *data) { normFree(context, data); });
}

void Buffer::write(const Bytes &bytes) const {
  if (size() > 0)
    requireOk(normCopyToDevice(context, memory.get(), margins.widen(bytes).data(),
                               margins.wideSize(size())));
}

void Buffer::fill(uint8_t byte) const { write(Bytes(size(), byte)); }

Bytes Buffer::read() const {
  Bytes bytes(margins.wideSize(size()));
  requireOk(normCopyToHost(context, bytes.data(), memory.get(), bytes.size()));
  return margins.narrow(bytes);
}

Operands::Operands(const Case &test)
    : outputs{describe(test.expected.shape, test.output)}, constants(test.inputs.size()) {
  for (size_t index = 0; index < test.inputs.size(); ++index) {
    inputs.push_back(describe(test.inputs[index].shape, test.inputs[index].format));
    const Margins margins(test.inputs[index].shape, test.inputs[index].format);
    if (test.isConstant(index))
      constants[index] = margins.widen(test.inputs[index].bytes);
    constantPointers.push_back(test.isConstant(index) ? constants[index].data() + margins.before
                                                      : nullptr);
  }
  if (std::optional<NormTensor> second = describeSecondOutput(test))
    outputs.push_back(*second);
  if (test.findsExtremes)
    outputs.push_back(describe(extremesShape(test)));
  for (const Expected &table : test.tables)
    outputs.push_back(describe(table.shape));
  if (test.sum)
    outputs.push_back(describe(test.sum->expected.shape, sumFormat(test)));
}

NormOperands Operands::described() const {
  return {.structSize = sizeof(NormOperands),
          .inputCount = uint32_t(inputs.size()),
          .inputs = inputs.data(),
          .outputCount = uint32_t(outputs.size()),
          .outputs = outputs.data(),
          .constants = constantPointers.data()};
}

NormBuffers describeBuffers(const std::vector<const void *> &inputs,
                            const std::vector<void *> &outputs, const Buffer &workspace,
                            void *stream) {
  return {.structSize = sizeof(NormBuffers),
          .inputCount = uint32_t(inputs.size()),
          .inputs = inputs.data(),
          .outputCount = uint32_t(outputs.size()),
          .outputs = outputs.data(),
          .workspace = workspace.data(),
          .workspaceBytes = workspace.size(),
          .stream = stream};
}

Launch::Launch(NormContext *context, const NormOp *op, const Case &test)
    : op(op), inputs(allocateInputs(context, test)),
      output(test.overwrittenInput ? inputs[*test.overwrittenInput]
                                   : allocateOutput(context, test.expected.shape, test.output)),
      secondOutput(context, secondOutputBytes(test)),
      extremes(test.findsExtremes ? allocateOutput(context, extremesShape(test), {})
                                  : Buffer(context, 0)),
      sum(test.sum ? allocateOutput(context, test.sum->expected.shape, sumFormat(test))
                   : Buffer(context, 0)),
      workspace(context, normOpWorkspace(op)), outputPointers{output.data()} {
  if (describeSecondOutput(test))
    outputPointers.push_back(secondOutput.data());
  if (test.findsExtremes)
    outputPointers.push_back(extremes.data());
  for (const Expected &table : test.tables)
    outputPointers.push_back(tables.emplace_back(allocateOutput(context, table.shape, {})).data());
  if (test.sum)
    outputPointers.push_back(sum.data());
  for (const Buffer &input : inputs)
    inputPointers.push_back(input.data());
}

void Launch::load(const Case &test, uint8_t poison) const {
  output.fill(poison);
  secondOutput.fill(poison);
  extremes.fill(poison);
  for (const Buffer &table : tables)
    table.fill(poison);
  sum.fill(poison);
  workspace.fill(poison);
  for (size_t index = 0; index < inputs.size(); ++index)
    inputs[index].write(test.inputs[index].bytes);
}

NormBuffers Launch::buffers(void *stream) const {
  return describeBuffers(inputPointers, outputPointers, workspace, stream);
}

NormStatus Launch::enqueue(void *stream) const {
  NormBuffers given = buffers(stream);
  return normOpRun(op, &given);
}

void DeviceTest::SetUp() {
  NormContext *created = nullptr;
  NormStatus status = normCreateContext(GetParam(), 0, &created);
  if (status == NORM_UNAVAILABLE && isCuda() && !std::getenv("NORM_TEST_REQUIRE_GPU"))
    GTEST_SKIP() << normLastError();
  requireOk(status);
  ownedContext.reset(created);
  poolKeeper.emplace(created, 1);
}

void ProductTest::SetUp() {
#ifndef NORM_WITH_ONEDNN
  if (!isCuda())
    GTEST_SKIP() << "the runtime was built without oneDNN";
#endif
  DeviceTest::SetUp();
}

void DeviceTest::setOption(const char *name, const std::string &value) const {
  requireOk(normSetOption(context(), name, value.c_str()));
}

Op DeviceTest::tryCreate(const Case &test) const {
  Operands given(test);
  const NormOperands operands = given.described();
  NormOp *op = nullptr;
  NormStatus status = test.create(context(), &operands, &op);
  if (status != NORM_OK && status != NORM_UNSUPPORTED)
    abandon(test, normLastError());
  // The op must have made its own copy by now.
  for (Bytes &constant : given.constants)
    constant.assign(constant.size(), kNaNByte);
  return {op, normDestroyOp};
}

Op DeviceTest::create(const Case &test) const {
  Op op = tryCreate(test);
  if (!op)
    abandon(test, normLastError());
  return op;
}

void DeviceTest::check(const Case &test, const Op &op) {
  static std::map<std::pair<std::string, NormType>, int> casesSoFar;
  const char *most = std::getenv("NORM_TEST_CASES_PER_KERNEL");
  if (most && ++casesSoFar[{normOpKernels(op.get()), test.output.type}] > std::stoi(most))
    noteKernels(op);
  else
    checkedOutput(test, op);
}

void DeviceTest::noteKernels(const Op &op) {
  std::istringstream names(normOpKernels(op.get()));
  for (std::string name; std::getline(names, name, '+');)
    checkedKernels.insert(name);
}

Bytes DeviceTest::checkedOutput(const Case &test, const Op &op) {
  const Launch launch(context(), op.get(), test);
  auto run = [&](uint8_t poison) {
    try {
      launch.load(test, poison);
      requireOk(launch.enqueue());
      return launch.output.read();
    } catch (const std::runtime_error &error) {
      abandon(test, std::string(normOpKernels(op.get())) + ": " + error.what());
    }
  };
  run(kNaNByte);
  Bytes output = expectOutput(test, op, launch);
  const Bytes second = launch.secondOutput.read();
  // Integers have no NaN, so it takes another poison to show that an element was never written.
  constexpr uint8_t kHugeByte = 0x7f;
  if (run(kHugeByte) != output || launch.secondOutput.read() != second)
    report(test, op, "a second run gave other bits");
  for (size_t index = 0; index < test.inputs.size(); ++index)
    if (!test.isConstant(index) && test.overwrittenInput != index &&
        launch.inputs[index].read() != test.inputs[index].bytes)
      report(test, op, "an input was changed");
  return output;
}

Bytes DeviceTest::expectOutput(const Case &test, const Op &op, const Launch &launch) {
  Bytes output = launch.output.read();
  noteKernels(op);
  std::string mismatches =
      test.coefficients && !test.coefficients->areOfOutput
          ? findWrongCoefficients(test, test.coefficients->desc, test.inputs[0], output)
          : findMismatches(output, test.output, test.expected, test.tolerance);
  if (!mismatches.empty())
    report(test, op, mismatches);
  expectSecondOutput(test, op, launch);
  return output;
}

void DeviceTest::expectSecondOutput(const Case &test, const Op &op, const Launch &launch) {
  std::string mismatches;
  if (test.argmax)
    mismatches = findMismatches(launch.secondOutput.read(), {NORM_I32}, *test.argmax, kExact);
  else if (test.coefficients && test.coefficients->areOfOutput)
    mismatches = findWrongCoefficients(
        test, test.coefficients->desc,
        unpack(launch.output.read(), test.expected.shape, test.output), launch.secondOutput.read());
  if (!mismatches.empty())
    report(test, op, "in the second output, " + mismatches);
  if (test.findsExtremes)
    if (const std::string wrong = findMismatches(
            launch.extremes.read(), {},
            reference::extremes(unpack(launch.output.read(), test.expected.shape, test.output)),
            kElementwise);
        !wrong.empty())
      report(test, op, "in the extremes, " + wrong);
  for (size_t index = 0; index < test.tables.size(); ++index)
    if (const std::string wrong =
            findMismatches(launch.tables[index].read(), {}, test.tables[index], kElementwise);
        !wrong.empty())
      report(test, op, "in a later output, " + wrong);
  if (test.sum)
    if (const std::string wrong =
            findMismatches(launch.sum.read(), sumFormat(test), test.sum->expected, kNorm);
        !wrong.empty())
      report(test, op, "in the sum, " + wrong);
}

void DeviceTest::expectCudaKernels(const std::vector<std::string> &prefixes) const {
  for (const std::string &prefix : prefixes) {
    auto next = checkedKernels.lower_bound(prefix);
    if (isCuda() && (next == checkedKernels.end() || !next->starts_with(prefix)))
      ADD_FAILURE() << "no case reached " << prefix;
  }
}

void DeviceTest::report(const Case &test, const Op &op, const std::string &problem) {
  constexpr int kShownPerTest = 10;
  if (++failedCases <= kShownPerTest)
    ADD_FAILURE() << toString(test) << " by " << normOpKernels(op.get()) << ": " << problem;
  else if (failedCases == kShownPerTest + 1)
    ADD_FAILURE() << "more cases fail";
}

std::string deviceName(const testing::TestParamInfo<NormDevice> &info) {
  return info.param == NORM_CPU ? "cpu" : "cuda";
}

} // namespace normtest
