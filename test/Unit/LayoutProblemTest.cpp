#include "BruteForce.h"
#include "NormDialect/NormDialect.h"
#include "NormDialect/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

namespace mlir::norm {
namespace {

/// Writes a function of a few ops that draw their operands from all earlier tensors, so that many
/// are shared. Its input and outputs have random layouts.
std::string randomFunction(unsigned seed) {
  Dice dice(seed);
  int channels = dice.pick(std::array{3, 8, 20, 32});
  int size = dice.pick(std::array{4, 64, 512});
  const char *element = dice.pick(std::array{"f16", "f32"});
  auto typeIn = [&](const char *encoding) {
    return llvm::formatv("tensor<2x{0}x{1}x{1}x{2}{3}>", channels, size, element, encoding).str();
  };
  auto randomType = [&] {
    return typeIn(dice.pick(std::array{"", "", ", #norm.layout<hwc>", ", #norm.layout<hwc8>",
                                       ", #norm.layout<chw4>", ", #norm.layout<chw32>"}));
  };
  std::string linear = typeIn(""), input = randomType();
  std::string vector = llvm::formatv("tensor<{0}xf32>", channels);
  std::string filter = llvm::formatv("tensor<{0}x{0}x1x1x{1}>", channels, element);

  std::string body = llvm::formatv("%v0 = norm.convert_layout %x : {0} to {1}\n", input, linear);
  unsigned count = 2 + dice.below(4);
  for (unsigned index = 1; index <= count; ++index) {
    std::string a = "%v" + std::to_string(dice.below(index));
    std::string b = "%v" + std::to_string(dice.below(index));
    std::array<std::string, 6> ops{
        llvm::formatv("relu {0} : {1}", a, linear),
        llvm::formatv("add {0}, {1} : ({2}, {2}) -> {2}", a, b, linear),
        llvm::formatv("pool max {0} taps [1, 1] : ({1}) -> {1}", a, linear),
        llvm::formatv("convolution {0}, %w : ({1}, {2}) -> {1}", a, linear, filter),
        llvm::formatv("instance_norm {0}, %s, %s : ({1}, {2}, {2}) -> {1}", a, linear, vector),
        llvm::formatv("instance_norm {0}, %s, %s plus({1}) : ({2}, {3}, {3}, {2}) -> {2}", a, b,
                      linear, vector)};
    body += llvm::formatv("%v{0} = norm.{1} loc(\"n{0}\")\n", index, dice.pick(ops));
  }
  std::array outputs{randomType(), randomType()};
  std::array returned{count, dice.below(count + 1)};
  for (unsigned index : {0, 1})
    body += llvm::formatv("%y{0} = norm.convert_layout %v{1} : {2} to {3}\n", index,
                          returned[index], linear, outputs[index]);
  std::string results = outputs[0] + ", " + outputs[1];
  return "func.func @f(%x: " + input + ", %w: " + filter + ", %s: " + vector + ") -> (" + results +
         ") {\n" + body + "return %y0, %y1 : " + results + "\n}";
}

/// Prices layouts for a function from its ops alone, looking through its conversions.
class Pricer {
public:
  Pricer(func::FuncOp function, const CostModel &costs) : costs(costs) {
    for (Operation &op : function.getOps()) {
      if (isa<ConvertLayoutOp>(op))
        continue;
      auto compute = dyn_cast<ComputeOp>(op);
      for (OpOperand &use : op.getOpOperands()) {
        bool follows =
            compute && compute.getOperandRole(use.getOperandNumber()) == OperandRole::Data;
        addReader(use.get(), {follows ? int(kernels.size()) : -1, layoutOf(tensorType(use.get()))});
      }
      if (!compute)
        continue;
      indices[&op] = int(kernels.size());
      kernels.push_back(compute.getLayoutChoices(costs));
      domains.push_back(kernels.back().size());
    }
  }

  /// Each kernel, and each distinct pair of a tensor and a layout that it is converted to.
  double price(const Choices &choices) const {
    double total = 0;
    for (size_t op = 0; op < kernels.size(); ++op)
      total += kernels[op][choices[op]].microseconds;
    for (const Tensor &tensor : tensors) {
      auto [writer, declared] = tensor.writer;
      auto from = size_t(writer < 0 ? declared : kernels[writer][choices[writer]].results);
      bool isMade[kLayoutCount] = {};
      for (auto [reader, fixed] : tensor.readers) {
        auto to = size_t(reader < 0 ? fixed : kernels[reader][choices[reader]].operands);
        total += std::exchange(isMade[to], true) ? 0 : tensor.times[from][to];
      }
    }
    return total;
  }

  double lowestPrice() const {
    return minimumOver(domains, [&](const Choices &choices) { return price(choices); });
  }

private:
  /// The op whose choice decides the layout, or -1 and a fixed layout.
  struct End {
    int op;
    Layout layout;
  };
  struct Tensor {
    Value value;
    End writer;
    std::vector<End> readers;
    double times[kLayoutCount][kLayoutCount] = {};
  };

  void addReader(Value value, End reader) {
    while (auto conversion = value.getDefiningOp<ConvertLayoutOp>())
      value = conversion.getInput();
    if (tensorType(value).getRank() != 4)
      return;
    auto found = std::ranges::find(tensors, value, &Tensor::value);
    if (found == tensors.end()) {
      End writer{indices.lookup_or(value.getDefiningOp(), -1), layoutOf(tensorType(value))};
      found = tensors.insert(found, {value, writer});
      for (unsigned from = 0; from < kLayoutCount; ++from)
        for (unsigned to = 0; to < kLayoutCount; ++to)
          found->times[from][to] = costs.conversionTime(value, Layout(from), Layout(to));
    }
    found->readers.push_back(reader);
  }

  const CostModel &costs;
  DenseMap<Operation *, int> indices;
  std::vector<SmallVector<LayoutChoice>> kernels;
  std::vector<Tensor> tensors;
  Choices domains;
};

/// The estimated time of a function as it is written.
double timeAsWritten(func::FuncOp function, Target target) {
  CostModel costs(target, function);
  double total = 0;
  for (ComputeOp op : function.getOps<ComputeOp>()) {
    Layout from = layoutOf(tensorType(op->getOperand(0))),
           to = layoutOf(tensorType(op->getResult(0)));
    if (isa<ConvertLayoutOp>(op)) {
      total += costs.conversionTime(op->getOperand(0), from, to);
      continue;
    }
    SmallVector<LayoutChoice> choices = op.getLayoutChoices(costs);
    auto *choice = std::ranges::find(choices, to, &LayoutChoice::results);
    total += choice == choices.end() ? INFINITY : choice->microseconds;
  }
  return total;
}

class LayoutAssignment : public testing::TestWithParam<const char *> {
protected:
  /// The solver adds a trace for each conversion, to avoid those that move nothing.
  static constexpr double kMicrosecondsOfTraces = 0.02;
  static constexpr uint64_t kUncapped = 1 << 18;

  LayoutAssignment() {
    context.loadDialect<NormDialect, func::FuncDialect>();
    context.getDiagEngine().registerHandler([](Diagnostic &diagnostic) {
      return success(diagnostic.getSeverity() == DiagnosticSeverity::Remark);
    });
  }

  void parse(unsigned seed) {
    module = parseSourceString<ModuleOp>(randomFunction(seed), &context);
    ASSERT_TRUE(module);
    function = *module->getOps<func::FuncOp>().begin();
  }

  double bruteForce() {
    CostModel costs(target, function);
    return Pricer(function, costs).lowestPrice();
  }

  /// The pass manager verifies the result.
  void assign(uint64_t maxTableSize) {
    PassManager manager(&context);
    manager.addNestedPass<func::FuncOp>(
        createNormAssignLayouts({GetParam(), "sm_90", maxTableSize}));
    ASSERT_TRUE(succeeded(manager.run(*module)));
  }

  std::string text() {
    std::string printed;
    llvm::raw_string_ostream(printed) << *module;
    return printed;
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  Target target{StringRef(GetParam()) == "cuda"};
  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
};

TEST_P(LayoutAssignment, MatchesBruteForce) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(randomFunction(seed));
    ASSERT_NO_FATAL_FAILURE(parse(seed));
    double lowest = bruteForce();
    ASSERT_NO_FATAL_FAILURE(assign(kUncapped));
    EXPECT_FALSE(function->hasAttr(NormDialect::kHeuristicAttribute));
    EXPECT_NEAR(timeAsWritten(function, target), lowest, kMicrosecondsOfTraces);
  }
}

TEST_P(LayoutAssignment, GuessesAreValidAndOnAverageClose) {
  unsigned guesses = 0;
  double ratios = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(randomFunction(seed));
    ASSERT_NO_FATAL_FAILURE(parse(seed));
    double lowest = bruteForce();
    ASSERT_NO_FATAL_FAILURE(assign(5));
    double found = timeAsWritten(function, target);
    if (function->hasAttr(NormDialect::kHeuristicAttribute)) {
      ++guesses;
      ratios += found / lowest;
    } else {
      EXPECT_NEAR(found, lowest, kMicrosecondsOfTraces);
    }
  }
  ASSERT_GT(guesses, 10U);
  EXPECT_LT(ratios / guesses, 1.25);
}

TEST_P(LayoutAssignment, SecondRunChangesNothing) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    ASSERT_NO_FATAL_FAILURE(parse(seed));
    ASSERT_NO_FATAL_FAILURE(assign(kUncapped));
    std::string once = text();
    ASSERT_NO_FATAL_FAILURE(assign(kUncapped));
    ASSERT_EQ(text(), once) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(, LayoutAssignment, testing::Values("cpu", "cuda"),
                         [](const auto &info) { return std::string(info.param); });

} // namespace
} // namespace mlir::norm
