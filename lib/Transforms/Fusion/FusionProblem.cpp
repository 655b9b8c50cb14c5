// Each convolution chooses a form. Each op that a form absorbs chooses whether its result is still
// stored, and each norm also whether it is split.
#include "Transforms/Fusion/FusionProblem.h"

#include "Analysis/FactorGraph.h"
#include "Target/Times.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::norm {
namespace {

/// What becomes of an op next to a convolution. Only a norm can be split and still stored.
/// One with a residual is stored by the convolution that absorbs it.
enum Fate : unsigned { Kept, Absorbed, Split };

/// Per absorbed op, so that a convolution reads a result that is stored anyway.
constexpr double kAbsorbingMicroseconds = 1e-2;

bool hasResidual(Operation *op) {
  auto norm = dyn_cast<InstanceNormOp>(op);
  return norm && norm.getResidual();
}

class FusionProblem {
public:
  FusionProblem(Operation *function, const FusionFacts &facts) : costs(facts.costs), facts(facts) {
    function->walk([&](Operation *op) {
      if (std::optional<Convolution> convolution = Convolution::match(op, facts))
        addCandidate(*convolution, listForms(*convolution, facts));
      else if (auto norm = dyn_cast<InstanceNormOp>(op))
        offerToProducer(norm);
    });
    for (auto &[op, neighbour] : neighbours)
      addTimes(op, neighbour);
    for (auto &[op, candidate] : candidates)
      addDemands(candidate);
    for (auto &[op, neighbour] : neighbours)
      addDemands(op, neighbour);
  }

  // The plan is valid whatever the values are, so a guess by the heuristic costs only time.
  FusionPlan solve() const {
    constexpr uint64_t kMaxTableSize = 1 << 14;
    FactorGraph::Assignment values = graph.minimize(kMaxTableSize).values;
    FusionPlan plan;
    SetVector<InstanceNormOp> split;
    for (const auto &[op, candidate] : candidates) {
      const ConvolutionForm &form = candidate.forms[values[candidate.variable]];
      if (!form.isFused)
        continue;
      for (const ConvolutionForm::Source &source : form.sources)
        if (source.norm)
          split.insert(source.norm);
      plan.fusions.push_back({candidate.convolution, form, candidate.nextNorm});
    }
    for (FusionPlan::Fusion &fusion : plan.fusions) {
      if (fusion.nextNorm && values[neighbours.lookup(fusion.nextNorm)] != Kept)
        split.insert(fusion.nextNorm);
      if (!split.contains(fusion.nextNorm))
        fusion.nextNorm = nullptr;
    }
    plan.splitNorms.assign(split.begin(), split.end());
    return plan;
  }

private:
  using Assignment = FactorGraph::Assignment;

  struct Candidate {
    Convolution convolution;
    SmallVector<ConvolutionForm, 0> forms;
    unsigned variable;
    InstanceNormOp nextNorm;
  };

  void addNeighbour(Operation *op) {
    if (!neighbours.contains(op))
      neighbours[op] = graph.addVariable(isa<InstanceNormOp>(op) ? 3 : 2);
  }

  void addCandidate(const Convolution &convolution, SmallVector<ConvolutionForm, 0> forms) {
    if (forms.size() == 1)
      return;
    unsigned variable = graph.addVariable(forms.size());
    addTime({variable}, [&](const Assignment &values) {
      const ConvolutionForm &form = forms[values[0]];
      return form.microseconds + kAbsorbingMicroseconds * double(form.absorbed.size());
    });
    for (const ConvolutionForm &form : forms)
      for (Operation *op : form.absorbed) {
        addNeighbour(op);
        if (hasResidual(op))
          hosts[op] = convolution.op;
      }
    producers[convolution.result()] = convolution.op;
    candidates.insert({convolution.op, {convolution, std::move(forms), variable, nullptr}});
  }

  /// A convolution whose columns are its channels can sum the statistics of the first norm that
  /// reads it.
  void offerToProducer(InstanceNormOp norm) {
    auto *found = candidates.find(producers.lookup(norm.getInput()));
    if (found == candidates.end())
      return;
    auto &[producer, candidate] = *found;
    if ((candidate.convolution.isTransposed && !candidate.convolution.spreads) ||
        candidate.nextNorm || producer->getBlock() != norm->getBlock() ||
        !facts.dominance.properlyDominates(norm.getScale(), producer) ||
        !facts.dominance.properlyDominates(norm.getBias(), producer))
      return;
    candidate.nextNorm = norm;
    addNeighbour(norm);
  }

  void addTime(ArrayRef<unsigned> variables, function_ref<double(const Assignment &)> time) {
    double longest = 0;
    graph.addFactor(variables, [&](const Assignment &values) {
      double microseconds = time(values);
      longest = std::max(longest, microseconds);
      return microseconds;
    });
    longestTotal += longest;
  }

  /// Call it after every `addTime`. The penalty is finite, as the search demands.
  void forbid(ArrayRef<unsigned> variables, function_ref<bool(const Assignment &)> isForbidden) {
    graph.addFactor(variables, [&](const Assignment &values) {
      return isForbidden(values) ? longestTotal : 0;
    });
  }

  double keptTime(Operation *op) const {
    // It would share a kernel with the layout conversion that the forms already count.
    if (isa<CastOp>(op))
      return 0;
    return std::ranges::min(cast<ComputeOp>(op).getLayoutChoices(costs), {},
                            &LayoutChoice::microseconds)
        .microseconds;
  }

  double applyTime(InstanceNormOp norm) const {
    return std::ranges::min(costs.streamingChoices(norm, KernelClass::Elementwise), {},
                            &LayoutChoice::microseconds)
        .microseconds;
  }

  void addTimes(Operation *op, unsigned variable) {
    auto norm = dyn_cast<InstanceNormOp>(op);
    addTime({variable}, [&](const Assignment &values) {
      return values[0] == Kept ? keptTime(op) : values[0] == Split ? applyTime(norm) : 0;
    });
    if (!norm)
      return;
    double alone = costs.statisticsTime(norm.getInput(), Layout::ChannelLast8);
    const auto *producer = candidates.find(producers.lookup(norm.getInput()));
    if (producer == candidates.end() || producer->second.nextNorm != norm)
      return addTime({variable},
                     [&](const Assignment &values) { return values[0] == Kept ? 0 : alone; });
    addTime({variable, producer->second.variable}, [&](const Assignment &values) {
      bool isFused = producer->second.forms[values[1]].isFused;
      return values[0] == Kept ? 0 : isFused ? normtarget::kMergeStatisticsMicroseconds : alone;
    });
  }

  /// What a form reads must be stored, and a norm that it applies must be split.
  void addDemands(const Candidate &candidate) {
    SetVector<Operation *> involved;
    for (const ConvolutionForm &form : candidate.forms) {
      involved.insert_range(form.absorbed);
      for (const ConvolutionForm::Source &source : form.sources)
        involved.insert(source.tensor.getDefiningOp());
    }
    for (Operation *producer : involved) {
      if (!neighbours.contains(producer))
        continue;
      forbid({candidate.variable, neighbours[producer]}, [&](const Assignment &values) {
        if (hasResidual(producer))
          return hosts.lookup(producer) == candidate.convolution.op &&
                 (candidate.forms[values[0]].sources[0].norm == producer) !=
                     (values[1] == Absorbed);
        return llvm::any_of(
            candidate.forms[values[0]].sources, [&](const ConvolutionForm::Source &source) {
              return (values[1] == Absorbed && source.tensor.getDefiningOp() == producer) ||
                     (values[1] == Kept && source.norm == producer);
            });
      });
    }
  }

  /// So must what any other op reads. Statistics read a norm's input whatever its fate.
  void addDemands(Operation *op, unsigned variable) {
    if (hasResidual(op))
      return forbid({variable}, [&](const Assignment &values) {
        return values[0] == Absorbed && !hosts.contains(op);
      });
    for (OpOperand &use : op->getUses()) {
      Operation *user = use.getOwner();
      if (candidates.contains(user) && use.getOperandNumber() == 0)
        continue;
      if (neighbours.contains(user) && !isa<InstanceNormOp>(user))
        forbid({variable, neighbours[user]}, [](const Assignment &values) {
          return values[0] == Absorbed && values[1] != Absorbed;
        });
      else
        forbid({variable}, [](const Assignment &values) { return values[0] == Absorbed; });
    }
  }

  const CostModel &costs;
  const FusionFacts &facts;
  FactorGraph graph;
  /// No valid plan takes longer.
  double longestTotal = 1;
  llvm::MapVector<Operation *, Candidate> candidates;
  /// The candidate that gives each result, and the one that can store each norm with a residual.
  DenseMap<Value, Operation *> producers;
  DenseMap<Operation *, Operation *> hosts;
  /// The variable that holds each one's fate.
  llvm::MapVector<Operation *, unsigned> neighbours;
};

} // namespace

FusionPlan planFusions(Operation *function, const FusionFacts &facts) {
  return FusionProblem(function, facts).solve();
}

} // namespace mlir::norm
