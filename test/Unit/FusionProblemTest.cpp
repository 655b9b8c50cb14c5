#include "Transforms/Fusion/FusionProblem.h"
#include "BruteForce.h"
#include "Target/Times.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

namespace mlir::norm {
namespace {

/// A few convolutions with norms, padding, upsampling and concats between them. Operands come from
/// all earlier tensors, so that many are shared.
class NetworkWriter {
public:
  explicit NetworkWriter(unsigned seed) : dice(seed) {
    tensors.push_back({dice.pick(std::array{3, 16, 64}), dice.pick(std::array{16, 128, 512})});
    arguments = "%t0: " + type(tensors[0]);
    for (int layer = 0; layer < 4; ++layer) {
      addConvolution();
      if (dice.below(4) != 0)
        addNorm();
      for (unsigned left = dice.below(3); left > 0; --left)
        dice.below(6) == 0 ? addNorm() : addRearrangement(dice.below(3));
    }
  }

  std::string text() {
    SmallVector<std::string> names, types;
    for (const auto &[index, tensor] : llvm::enumerate(tensors))
      if (!tensor.isUsed || dice.below(10) == 0) {
        names.push_back("%t" + std::to_string(index));
        types.push_back(type(tensor));
      }
    return llvm::formatv("func.func @f({0}) -> ({1}) {{\n{2}  return {3} : {1}\n}", arguments,
                         llvm::join(types, ", "), body, llvm::join(names, ", "));
  }

private:
  struct Tensor {
    int channels, size;
    bool isUsed = false;
  };

  static std::string type(const Tensor &tensor) {
    return llvm::formatv("tensor<1x{0}x{1}x{1}xf16>", tensor.channels, tensor.size);
  }

  size_t use() {
    const size_t index = dice.below(4) == 0 ? dice.below(tensors.size()) : tensors.size() - 1;
    tensors[index].isUsed = true;
    return index;
  }

  std::string addArgument(const std::string &argumentType) {
    std::string name = "%w" + std::to_string(tensors.size());
    arguments += ", " + name + ": " + argumentType;
    return name;
  }

  void define(const std::string &op, Tensor result) {
    body += llvm::formatv("  %t{0} = norm.{1} -> {2}\n", tensors.size(), op, type(result));
    tensors.push_back({result.channels, result.size});
  }

  void addConvolution() {
    const size_t x = use();
    const int channels = dice.pick(std::array{16, 32, 32, 128}), padding = int(dice.below(2));
    const int taps = 1 + 2 * (padding | int(dice.below(2)));
    const std::string filter =
        llvm::formatv("tensor<{0}x{1}x{2}x{2}xf16>", channels, tensors[x].channels, taps);
    define(llvm::formatv("convolution %t{0}, {1} pad_before [{2}, {2}] pad_after [{2}, {2}] "
                         ": ({3}, {4})",
                         x, addArgument(filter), padding, type(tensors[x]), filter),
           {channels, tensors[x].size + 2 * padding - taps + 1});
  }

  void addNorm() {
    const size_t x = use();
    const std::string vector = llvm::formatv("tensor<{0}xf32>", tensors[x].channels);
    const size_t skip = std::ranges::find(tensors, type(tensors[x]), type) - tensors.begin();
    if (skip != x && dice.below(4) != 0) {
      tensors[skip].isUsed = true;
      return define(
          llvm::formatv(
              "instance_norm %t{0}, {1}, {1} plus(%t{2}) then(relu) : ({3}, {4}, {4}, {3})", x,
              addArgument(vector), skip, type(tensors[x]), vector),
          tensors[x]);
    }
    define(llvm::formatv("instance_norm %t{0}, {1}, {1} act({2}) : ({3}, {4}, {4})", x,
                         addArgument(vector), dice.pick(std::array{"relu", "relu", "silu"}),
                         type(tensors[x]), vector),
           tensors[x]);
  }

  void addRearrangement(unsigned kind) {
    const size_t x = use();
    const auto [channels, size, isUsed] = tensors[x];
    if (kind == 0)
      return define(llvm::formatv("pad reflect %t{0} before [0, 0, 1, 1] after [0, 0, 1, 1] : {1}",
                                  x, type(tensors[x])),
                    {channels, size + 2});
    if (kind == 1 && size < 1000)
      return define(
          llvm::formatv("resize nearest_floor asymmetric %t{0} : {1}", x, type(tensors[x])),
          {channels, 2 * size});
    const size_t other = std::ranges::find(tensors, size, &Tensor::size) - tensors.begin();
    tensors[other].isUsed = true;
    define(llvm::formatv("concat %t{0}, %t{1} axis(1) : ({2}, {3})", x, other, type(tensors[x]),
                         type(tensors[other])),
           {channels + tensors[other].channels, size});
  }

  Dice dice;
  std::vector<Tensor> tensors;
  std::string arguments, body;
};

/// Prices a choice of forms by walking back from the results, with no factor graph.
class FusionPricer {
public:
  using Forms = DenseMap<Operation *, ConvolutionForm>;

  FusionPricer(func::FuncOp function, const CostModel &costs) : function(function), costs(costs) {
    const FusionFacts facts(function, costs, ChannelRanges());
    for (ConvolutionOp op : function.getOps<ConvolutionOp>())
      if (const std::optional<Convolution> convolution = Convolution::match(op, facts))
        candidates.emplace_back(op, listForms(*convolution, facts));
  }

  double lowestPrice() {
    Choices domains;
    for (const auto &[op, forms] : candidates)
      domains.push_back(forms.size());
    return minimumOver(domains, [&](const Choices &values) {
      Forms chosen;
      for (const auto &[candidate, value] : llvm::zip_equal(candidates, values))
        chosen[candidate.first] = candidate.second[value];
      return price(chosen, nullptr);
    });
  }

  double priceOf(const FusionPlan &plan) {
    Forms chosen;
    for (const auto &[op, forms] : candidates)
      chosen[op] = forms[0];
    for (const FusionPlan::Fusion &fusion : plan.fusions)
      chosen[fusion.convolution.op] = fusion.form;
    return price(chosen, &plan);
  }

private:
  /// Without a plan, each norm that is free to is split if that is faster.
  double price(const Forms &chosen, const FusionPlan *plan) {
    DenseSet<Value> stored(llvm::from_range, function.front().getTerminator()->getOperands());
    DenseSet<Operation *> applied;
    double total = 0;
    for (Operation &op : llvm::reverse(function.front().without_terminator())) {
      const bool isStored = stored.contains(op.getResult(0));
      if (const auto found = chosen.find(&op); found != chosen.end()) {
        total += found->second.microseconds;
        for (const ConvolutionForm::Source &source : found->second.sources) {
          stored.insert(source.tensor);
          applied.insert(source.norm);
        }
        continue;
      }
      // The convolution that applies a norm with a residual also stores it.
      auto norm = dyn_cast<InstanceNormOp>(op);
      const bool isHosted = norm && norm.getResidual() && applied.contains(norm);
      if (isStored || isHosted)
        stored.insert_range(op.getOperands());
      const double whole = isStored ? fastest(cast<ComputeOp>(op).getLayoutChoices(costs)) : 0;
      if (!norm) {
        total += whole;
        continue;
      }
      const double split =
          statisticsTime(norm, chosen) +
          (isStored && !isHosted ? fastest(costs.streamingChoices(norm, KernelClass::Elementwise))
                                 : 0);
      const bool isSplit = plan ? llvm::is_contained(plan->splitNorms, norm)
                                : applied.contains(norm) || split < whole;
      EXPECT_TRUE(isSplit || !applied.contains(norm));
      total += isSplit ? split : whole;
    }
    return total;
  }

  /// A fused convolution sums them for the first norm that reads it.
  double statisticsTime(InstanceNormOp norm, const Forms &chosen) const {
    const bool isFirst = llvm::none_of(norm.getInput().getUsers(), [&](Operation *other) {
      return isa<InstanceNormOp>(other) && other->getOperand(0) == norm.getInput() &&
             other->isBeforeInBlock(norm);
    });
    return isFirst && chosen.lookup(norm.getInput().getDefiningOp()).isFused
               ? normtarget::kMergeStatisticsMicroseconds
               : costs.statisticsTime(norm.getInput(), Layout::ChannelLast8);
  }

  static double fastest(ArrayRef<LayoutChoice> choices) {
    return std::ranges::min(choices, {}, &LayoutChoice::microseconds).microseconds;
  }

  func::FuncOp function;
  const CostModel &costs;
  std::vector<std::pair<Operation *, SmallVector<ConvolutionForm, 0>>> candidates;
};

TEST(FusionChoice, MatchesBruteForce) {
  // The solver adds a trace for each op that a convolution absorbs.
  constexpr double kMicrosecondsOfTraces = 0.1;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  context.loadDialect<NormDialect, func::FuncDialect>();
  size_t fused = 0, split = 0, absorbed = 0, hosted = 0;
  constexpr unsigned kNetworks = 200;
  for (unsigned seed = 0; seed < kNetworks; ++seed) {
    const std::string text = NetworkWriter(seed).text();
    SCOPED_TRACE(text);
    const OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text, &context);
    ASSERT_TRUE(module);
    func::FuncOp function = *module.get().getOps<func::FuncOp>().begin();
    const CostModel costs({}, function);
    const FusionPlan plan = planFusions(function, FusionFacts(function, costs, ChannelRanges()));
    FusionPricer pricer(function, costs);
    EXPECT_NEAR(pricer.priceOf(plan), pricer.lowestPrice(), kMicrosecondsOfTraces);
    fused += plan.fusions.size();
    split += plan.splitNorms.size();
    for (const FusionPlan::Fusion &fusion : plan.fusions) {
      absorbed += fusion.form.absorbed.size();
      InstanceNormOp norm = fusion.form.sources[0].norm;
      hosted += norm && norm.getResidual();
    }
  }
  // There was something to choose.
  EXPECT_TRUE(fused > kNetworks && fused < size_t{4} * kNetworks - kNetworks / 4) << fused;
  EXPECT_GT(split, kNetworks / 2);
  EXPECT_GT(absorbed, kNetworks / 2);
  EXPECT_GT(hosted, 5);
}

} // namespace
} // namespace mlir::norm
