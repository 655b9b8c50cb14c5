// Einsum, as sums, transposes and matmuls.
#include "Import/Rules.h"
#include "Import/Strides.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::norm::importer {
namespace {

/// A letter for each axis. Those of an ellipsis are digits, which count from its end.
using Labels = std::string;

struct Term {
  Value tensor;
  Labels labels;
};

Labels readLabels(StringRef text, size_t hiddenAxes) {
  const auto [before, after] = text.split("...");
  require(llvm::all_of(before, llvm::isAlpha) && llvm::all_of(after, llvm::isAlpha),
          "its equation has the term '", text, "'");
  Labels labels = before.str();
  for (size_t axis = text.contains("...") ? hiddenAxes : 0; axis > 0; --axis)
    labels += char('0' + axis);
  labels += after;
  return labels;
}

/// Those of `labels` that are in `others`, or that are not.
Labels pickLabels(const Labels &labels, const Labels &others, bool areShared) {
  Labels kept;
  llvm::copy_if(labels, std::back_inserter(kept),
                [&](char label) { return llvm::is_contained(others, label) == areShared; });
  return kept;
}

class Einsum {
public:
  explicit Einsum(Node &node) : node(node) {
    std::string equation = node.text("equation", "").str();
    llvm::erase(equation, ' ');
    const auto [left, right] = StringRef(equation).split("->");
    Labels all;
    size_t mostHidden = 0;
    for (StringRef text : llvm::split(left, ',')) {
      const Value tensor = node.tensor(terms.size());
      const int64_t rank = tensorType(tensor).getRank();
      const size_t hidden = std::max<int64_t>(rank - llvm::count_if(text, llvm::isAlpha), 0);
      terms.push_back({tensor, readLabels(text, hidden)});
      require(std::ssize(terms.back().labels) == rank, "the term '", text, "' is not of rank ",
              rank);
      all += terms.back().labels;
      takeDiagonals(terms.back());
      mostHidden = std::max(mostHidden, hidden);
    }
    std::string implied = "...";
    llvm::copy_if(all, std::back_inserter(implied),
                  [&](char label) { return llvm::isAlpha(label) && llvm::count(all, label) == 1; });
    std::sort(implied.begin() + 3, implied.end());
    wanted = readLabels(StringRef(equation).contains("->") ? right : implied, mostHidden);
    for (char label : wanted)
      require(llvm::count(wanted, label) == 1, "its result repeats a letter");
    require(pickLabels(wanted, all, false).empty(), "its result has a letter that no input has");
  }

  Value build() {
    Term result = terms.front();
    for (size_t next = 1; next < terms.size(); ++next) {
      Labels needed = wanted;
      for (const Term &later : llvm::drop_begin(terms, next + 1))
        needed += later.labels;
      result = multiply(sum(result, needed + terms[next].labels),
                        sum(terms[next], needed + result.labels), needed);
    }
    return transpose(sum(result, wanted), wanted);
  }

private:
  SmallVector<Size> sizesOf(const Term &term, const Labels &labels) const {
    const SmallVector<Size> sizes = node.model.sizes.sizesOf(term.tensor);
    return llvm::map_to_vector(labels, [&](char label) { return sizes[term.labels.find(label)]; });
  }

  static Shape axesOf(const Term &term, const Labels &labels) {
    return llvm::map_to_vector(labels,
                               [&](char label) { return int64_t(term.labels.find(label)); });
  }

  /// Where it has a letter twice. In the two axes as one, the diagonal is a slice.
  void takeDiagonals(Term &term) const {
    for (char label : Labels(term.labels)) {
      const size_t first = term.labels.find(label), second = term.labels.rfind(label);
      if (first == second)
        continue;
      const SmallVector<Size> all = node.model.sizes.sizesOf(term.tensor);
      const int64_t size = all[first].staticValue();
      require(size > 0 && size == all[second].staticValue(),
              "a diagonal needs equal, static sizes");
      Shape order;
      Labels others;
      for (auto [axis, each] : llvm::enumerate(term.labels))
        if (axis != first && axis != second) {
          order.push_back(int64_t(axis));
          others += each;
        }
      Strides read(llvm::map_to_vector(order, [&](int64_t axis) { return all[axis]; }));
      order.append({int64_t(first), int64_t(second)});
      read.sizes.push_back(Size(size) * size);
      Item flat =
          node.reshape(node.build<TransposeOp>(term.tensor, term.tensor, order), read.sizes);
      read.sizes.back() = size;
      read.starts.push_back(0);
      read.steps.push_back(size + 1);
      term = {copyStrided(node, flat, read).tensor, others + label};
    }
  }

  /// Over the axes that are not needed.
  Term sum(const Term &term, const Labels &needed) const {
    const Labels kept = pickLabels(term.labels, needed, true);
    if (kept == term.labels)
      return term;
    const Value sums = node.build<ReduceOp>(term.tensor, term.tensor, ReduceKind::sum,
                                            axesOf(term, pickLabels(term.labels, needed, false)));
    return {node.reshape(sums, sizesOf(term, kept)), kept};
  }

  Value transpose(const Term &term, const Labels &order) const {
    return order == term.labels
               ? term.tensor
               : node.build<TransposeOp>(term.tensor, term.tensor, axesOf(term, order));
  }

  Value asMatrices(const Term &term, const Labels &batch, const Labels &down,
                   const Labels &across) const {
    SmallVector<Size> sizes = sizesOf(term, batch);
    sizes.append({product(sizesOf(term, down)), product(sizesOf(term, across))});
    return node.reshape(transpose(term, batch + down + across), sizes);
  }

  Term multiply(const Term &a, const Term &b, const Labels &needed) const {
    const Labels shared = pickLabels(a.labels, b.labels, true);
    const Labels batch = pickLabels(shared, needed, true),
                 inner = pickLabels(shared, needed, false);
    const Labels rows = pickLabels(a.labels, shared, false),
                 columns = pickLabels(b.labels, shared, false);
    for (auto [first, second] : llvm::zip_equal(sizesOf(a, inner), sizesOf(b, inner)))
      node.requireEqual(first, second, "the axes that it sums over differ in size");
    // The matmul can transpose a matrix itself.
    const bool turnsA = a.labels == batch + inner + rows && !rows.empty() && !inner.empty();
    const bool turnsB = b.labels == batch + columns + inner && !columns.empty() && !inner.empty();
    const Value lhs =
        turnsA ? asMatrices(a, batch, inner, rows) : asMatrices(a, batch, rows, inner);
    const Value rhs =
        turnsB ? asMatrices(b, batch, columns, inner) : asMatrices(b, batch, inner, columns);
    const Value products =
        node.build<MatmulOp>(lhs, lhs, rhs, Value(), turnsA, turnsB, false, ActivationAttr());
    SmallVector<Size> sizes = node.model.sizes.sizesOf(products);
    sizes.truncate(batch.size());
    sizes.append(sizesOf(a, rows));
    sizes.append(sizesOf(b, columns));
    return {node.reshape(products, sizes), batch + rows + columns};
  }

  Node &node;
  SmallVector<Term, 2> terms;
  Labels wanted;
};

Item buildEinsum(Node &node) {
  constexpr unsigned kMostInputs = 16;
  require(node.inputCount() <= kMostInputs, "it has more than ", kMostInputs, " inputs");
  return Einsum(node).build();
}

} // namespace

ArrayRef<Rule> einsumRules() {
  static constexpr Rule kRules[] = {{"Einsum", buildEinsum, nullptr,
                                     "Up to 16 inputs. An axis that is summed is not broadcast."}};
  return kRules;
}

} // namespace mlir::norm::importer
