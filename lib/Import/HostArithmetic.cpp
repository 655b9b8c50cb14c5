#include "Import/HostArithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

namespace mlir::norm::importer {
namespace {

Value asValue(ImplicitLocOpBuilder &builder, const Scalar &scalar, bool isRealScalar) {
  if (scalar.dynamic)
    return scalar.dynamic;
  if (isRealScalar)
    return arith::ConstantOp::create(builder, builder.getF32FloatAttr(float(scalar.real)));
  return arith::ConstantIndexOp::create(builder, scalar.integer);
}

Value toReal(ImplicitLocOpBuilder &builder, Value index) {
  return arith::SIToFPOp::create(builder, builder.getF32Type(),
                                 arith::IndexCastOp::create(builder, builder.getI64Type(), index));
}

Value toIndex(ImplicitLocOpBuilder &builder, Value real) {
  return arith::IndexCastOp::create(builder, builder.getIndexType(),
                                    arith::FPToSIOp::create(builder, builder.getI64Type(), real));
}

template <class IntegerOp, class RealOp, class Compute>
Scalar combine(ImplicitLocOpBuilder &builder, const Scalar &a, const Scalar &b, bool areReal,
               Compute compute) {
  if (!a.dynamic && !b.dynamic)
    return areReal ? Scalar{.real = compute(a.real, b.real)}
                   : Scalar{.integer = int64_t(compute(__int128{a.integer}, __int128{b.integer}))};
  Value first = asValue(builder, a, areReal), second = asValue(builder, b, areReal);
  return {.dynamic = areReal ? builder.createOrFold<RealOp>(first, second)
                             : builder.createOrFold<IntegerOp>(first, second)};
}

Scalar compute(ImplicitLocOpBuilder &builder, Arithmetic kind, const Scalar &a, Scalar b,
               bool areReal) {
  switch (kind) {
  case Arithmetic::Add:
    return combine<arith::AddIOp, arith::AddFOp>(builder, a, b, areReal, std::plus());
  case Arithmetic::Sub:
    return combine<arith::SubIOp, arith::SubFOp>(builder, a, b, areReal, std::minus());
  case Arithmetic::Mul:
    return combine<arith::MulIOp, arith::MulFOp>(builder, a, b, areReal, std::multiplies());
  case Arithmetic::Min:
    return combine<arith::MinSIOp, arith::MinimumFOp>(builder, a, b, areReal, [](auto x, auto y) {
      return x < y || std::isnan(double(x)) ? x : y;
    });
  case Arithmetic::Max:
    return combine<arith::MaxSIOp, arith::MaximumFOp>(builder, a, b, areReal, [](auto x, auto y) {
      return x > y || std::isnan(double(x)) ? x : y;
    });
  case Arithmetic::Div:
    break;
  }
  require(areReal || b.dynamic || b.integer != 0, "it divides an integer by zero");
  return combine<arith::DivSIOp, arith::DivFOp>(builder, a, b, areReal, std::divides());
}

Shape withRank(ArrayRef<int64_t> shape, int64_t rank) {
  Shape padded(rank - shape.size(), 1);
  llvm::append_range(padded, shape);
  return padded;
}

void requireOneType(const HostTensor &a, const HostTensor &b) {
  require(a.type == b.type, "its inputs are ", nameOf(a.type), " and ", nameOf(b.type));
}

/// Broadcasts the operands, and calls `element` with an element of each.
template <class Element, class... Operands>
HostTensor foldBroadcast(Node &node, DataType type, Element element, const Operands &...operands) {
  const int64_t rank = std::max({operands.rank()...});
  Shape shape(rank, 1);
  for (const Shape *other : {&operands.shape...}) {
    const Shape soFar = shape;
    for (auto [size, otherSize] : llvm::zip(llvm::reverse(shape), llvm::reverse(*other))) {
      require(size == otherSize || size == 1 || otherSize == 1, "cannot broadcast ", toText(soFar),
              " with ", toText(*other));
      size = size == 1 ? otherSize : size;
    }
  }
  Odometer odometer(shape);
  auto reader = [&](const HostTensor &operand) {
    return [&, strides = stridesOf(withRank(operand.shape, rank))] {
      return operand[odometer.offset(strides)];
    };
  };
  return node.fold(type, shape, [&, ... read = reader(operands)](int64_t) {
    Scalar result = element(read()...);
    odometer.advance();
    return result;
  });
}

} // namespace

HostTensor evaluateArithmetic(Node &node, Arithmetic kind, const HostTensor &a,
                              const HostTensor &b) {
  requireOneType(a, b);
  auto element = [&, areReal = isReal(a.type)](const Scalar &first, const Scalar &second) {
    return compute(node.builder, kind, first, second, areReal);
  };
  return foldBroadcast(node, a.type, element, a, b);
}

HostTensor evaluateComparison(Node &node, Comparison kind, const HostTensor &a,
                              const HostTensor &b) {
  using Integer = arith::CmpIPredicate;
  using Real = arith::CmpFPredicate;
  constexpr std::pair<Integer, Real> kPredicates[] = {{Integer::eq, Real::OEQ},
                                                      {Integer::slt, Real::OLT},
                                                      {Integer::sle, Real::OLE},
                                                      {Integer::sgt, Real::OGT},
                                                      {Integer::sge, Real::OGE}};
  const auto [ofIntegers, ofReals] = kPredicates[size_t(kind)];
  requireOneType(a, b);
  ImplicitLocOpBuilder &builder = node.builder;
  auto element = [&, areReal = isReal(a.type)](const Scalar &x, const Scalar &y) -> Scalar {
    if (!x.dynamic && !y.dynamic) {
      const bool holds =
          areReal
              ? arith::applyCmpPredicate(ofReals, APFloat(x.real), APFloat(y.real))
              : arith::applyCmpPredicate(ofIntegers, APInt(64, x.integer), APInt(64, y.integer));
      return {.integer = holds ? 1 : 0};
    }
    Value first = asValue(builder, x, areReal), second = asValue(builder, y, areReal);
    Value holds = areReal ? builder.createOrFold<arith::CmpFOp>(ofReals, first, second)
                          : builder.createOrFold<arith::CmpIOp>(ofIntegers, first, second);
    return {.dynamic = arith::IndexCastUIOp::create(builder, builder.getIndexType(), holds)};
  };
  return foldBroadcast(node, onnx::TensorProto::BOOL, element, a, b);
}

HostTensor hostNumber(Node &node, DataType type, int number) {
  return node.fold(type, {},
                   [&](int64_t) { return Scalar{.integer = number, .real = double(number)}; });
}

HostTensor evaluateWhere(Node &node) {
  const HostTensor &conditions = node.host(0), &a = node.host(1), &b = node.host(2);
  require(conditions.type == onnx::TensorProto::BOOL, "its condition must be bool, not ",
          nameOf(conditions.type));
  requireOneType(a, b);
  ImplicitLocOpBuilder &builder = node.builder;
  auto element = [&, areReal = isReal(a.type)](const Scalar &condition, const Scalar &x,
                                               const Scalar &y) -> Scalar {
    if (!condition.dynamic)
      return condition.integer != 0 ? x : y;
    Value holds = arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, condition.dynamic,
                                        asValue(builder, {}, false));
    Value first = asValue(builder, x, areReal), second = asValue(builder, y, areReal);
    return {.dynamic = arith::SelectOp::create(builder, holds, first, second)};
  };
  return foldBroadcast(node, a.type, element, conditions, a, b);
}

HostTensor evaluateProduct(Node &node, const HostTensor &input, ArrayRef<int64_t> axes) {
  Shape kept = input.shape, reduced(input.rank(), 1);
  for (int64_t axis : axes)
    std::swap(kept[axis], reduced[axis]);
  const Shape strides = stridesOf(input.shape);
  const int64_t factors = countElements(reduced);
  Odometer result(kept), factor(reduced);
  return node.fold(input.type, kept, [&, areReal = isReal(input.type)](int64_t) {
    Scalar product{.integer = 1, .real = 1};
    for (int64_t index = 0; index < factors; ++index, factor.advance())
      product = compute(node.builder, Arithmetic::Mul, product,
                        input[result.offset(strides) + factor.offset(strides)], areReal);
    result.advance();
    return product;
  });
}

HostTensor evaluateRounding(Node &node, Rounding kind, const HostTensor &input) {
  require(isReal(input.type), "its input must be real, not ", nameOf(input.type));
  ImplicitLocOpBuilder &builder = node.builder;
  bool isFloor = kind == Rounding::Floor;
  return node.fold(input.type, input.shape, [&](int64_t index) -> Scalar {
    Scalar scalar = input[index];
    if (!scalar.dynamic)
      return {.real = isFloor ? std::floor(scalar.real) : std::ceil(scalar.real)};
    Value truncated = toReal(builder, toIndex(builder, scalar.dynamic));
    Value isPast = arith::CmpFOp::create(
        builder, isFloor ? arith::CmpFPredicate::OGT : arith::CmpFPredicate::OLT, truncated,
        scalar.dynamic);
    Value next = arith::AddFOp::create(builder, truncated,
                                       asValue(builder, {.real = isFloor ? -1. : 1.}, true));
    return {.dynamic = arith::SelectOp::create(builder, isPast, next, truncated)};
  });
}

HostTensor evaluateSqrt(Node &node) {
  const HostTensor &input = node.constant(0, "input");
  require(isReal(input.type), "its input must be real, not ", nameOf(input.type));
  return node.fold(input.type, input.shape,
                   [&](int64_t index) { return Scalar{.real = std::sqrt(input[index].real)}; });
}

Value castSource(Value real) {
  auto conversion = real.getDefiningOp<arith::SIToFPOp>();
  auto widening = conversion ? conversion.getIn().getDefiningOp<arith::IndexCastOp>() : nullptr;
  return widening ? widening.getIn() : nullptr;
}

HostTensor evaluateCast(Node &node, const HostTensor &input, DataType to) {
  if (input.type == to)
    return input;
  bool fromReal = isReal(input.type), toRealType = isReal(to),
       toBool = to == onnx::TensorProto::BOOL;
  return node.fold(to, input.shape, [&](int64_t index) -> Scalar {
    Scalar scalar = input[index];
    if (scalar.dynamic) {
      require(widthOf(to) >= 4, "a dynamic size cannot be cast to ", nameOf(to));
      return {.dynamic = fromReal == toRealType ? scalar.dynamic
                         : fromReal             ? toIndex(node.builder, scalar.dynamic)
                                                : toReal(node.builder, scalar.dynamic)};
    }
    double number = input.number(index);
    if (toBool || toRealType)
      return {.integer = number != 0 ? 1 : 0, .real = number};
    require(!fromReal || std::abs(number) < 0x1p63, "cannot cast ", number, " to an integer");
    return {.integer = fromReal ? int64_t(number) : scalar.integer};
  });
}

} // namespace mlir::norm::importer
