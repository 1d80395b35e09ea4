// Random elementwise operations.
#include "xla/ir/float_format.h"
#include "xla/testing/random_scope.h"

namespace xla::random_programs {
namespace {

// The most that docs/operations.md allows a math function, and half a unit for the evaluator.

// Often a constant, to which the simplifier and the code generator give special treatment.
Value SecondOperand(Scope& s, const Value& x, Need need) {
  if (s.dice.Percent(10)) return x;
  if (s.dice.Percent(75)) return s.Operand(x.type(), x.dims(), need);
  return s.Splat(x.type(), x.dims(), s.dice.OneOf({0, 1, 1, -1, 2, 2, 3, -4, 7, 8}));
}

void AddIntegerOperation(Scope& s, const Value& x) {
  const HloOpcode opcode = x.type() == PRED ? s.dice.OneOf({kAnd, kOr, kXor, kNot, kAdd, kMultiply, kMaximum, kMinimum})
                                            : s.dice.OneOf({kAbs,
                                                            kAdd,
                                                            kAnd,
                                                            kClz,
                                                            kDivide,
                                                            kMaximum,
                                                            kMinimum,
                                                            kMulhi,
                                                            kMultiply,
                                                            kNegate,
                                                            kNot,
                                                            kOr,
                                                            kPopulationCount,
                                                            kPower,
                                                            kRemainder,
                                                            kShiftLeft,
                                                            kShiftRightArithmetic,
                                                            kShiftRightLogical,
                                                            kSign,
                                                            kSubtract,
                                                            kXor});
  Instructions operands = {x.hlo};
  if (OperandCount(opcode) == 2) operands.push_back(SecondOperand(s, x, Need::kExact).hlo);
  if (s.dice.Percent(20)) std::swap(operands.front(), operands.back());
  s.Keep({s.Emit(opcode, operands), {}});
}

// IEEE 754 fixes each of these results. A type without NaN would turn the sign of a new NaN, which it does not fix,
// into a number.
void AddFloatOperation(Scope& s, const Value& x) {
  HloOpcode opcode =
      s.dice.OneOf({kAbs, kAdd, kCeil, kDivide, kFloor, kIsFinite, kMaximum, kMinimum, kMultiply, kNegate,
                    kReducePrecision, kRemainder, kRoundNearestAfz, kRoundNearestEven, kSign, kSqrt, kSubtract});
  if (BitWidth(x.type()) < 8 && (opcode == kDivide || opcode == kRemainder || opcode == kSqrt)) opcode = kAdd;
  Instructions operands = {x.hlo};
  if (OperandCount(opcode) == 2) operands.push_back(SecondOperand(s, x, Need::kExact).hlo);
  if (s.dice.Percent(20)) std::swap(operands.front(), operands.back());
  Attributes attributes;
  if (opcode == kReducePrecision) {
    attributes.SetInt(Attr::kExponentBits, s.dice.Between(2, 11));
    attributes.SetInt(Attr::kMantissaBits, s.dice.Between(1, 12));
  }
  HloInstruction* result = s.Emit(opcode, operands, attributes);
  // A later sum could fuse with a product, and some quotients are products.
  if (opcode == kMultiply || opcode == kDivide) return s.Report(result, std::nullopt);
  s.Keep({result, {}});
}

// On the disc of `radius` round `centre`, in the complex plane too, the function and its slope are at most `bound`.
struct SmoothFunction {
  HloOpcode opcode;
  double centre;
  double radius;
  double bound;
};

constexpr SmoothFunction kSmoothFunctions[] = {
    {kAcos, 0, 0.5, 2.2}, {kAcosh, 3, 1, 2.2},  {kAsin, 0, 0.5, 1.3}, {kAsinh, 0, 0.5, 1.3}, {kAtanh, 0, 0.5, 1.5},
    {kCbrt, 2, 1, 1.5},   {kCos, 0, 2, 4},      {kCosh, 0, 2, 4},     {kErf, 0, 1, 3.2},     {kExp, 0, 2, 8},
    {kExp, 0, 1, 3},      {kExp2, 0, 2, 4.2},   {kExpm1, 0, 1, 3},    {kLog, 2, 1, 1.3},     {kLog1p, 1, 1, 1.3},
    {kLog2, 2, 1, 1.8},   {kLogistic, 0, 2, 1}, {kRsqrt, 2, 1, 1.1},  {kSin, 0, 2, 4},       {kSinh, 0, 2, 4},
    {kSqrt, 2, 1, 1.8},   {kTan, 0, 1, 3.8},    {kTanh, 0, 1, 3.8},   {kDivide, 2, 1, 3.5},  {kPower, 2, 1, 9},
    {kAtan2, 2, 1, 2},
};

}  // namespace

void AddArithmetic(Scope& s) {
  const Value x = s.Subject(Need::kBounded, IsSummable);
  const Value y = SecondOperand(s, x, Need::kBounded);
  const HloOpcode opcode =
      s.dice.OneOf({kAdd, kAdd, kSubtract, kMultiply, kMultiply, kMaximum, kMinimum, kNegate, kAbs});
  if (opcode == kNegate || (opcode == kAbs && !IsComplex(x.type()))) return s.Keep({s.Emit(opcode, {x.hlo}), x.facts});
  if (opcode == kAbs) {
    return s.Keep({s.Emit(kAbs, {x.hlo}), Rounded({x.facts.bound, x.facts.error}, x.type(), kFunctionUlps)});
  }
  if (opcode != kMaximum && opcode != kMinimum) return s.Keep(s.Arithmetic(opcode, x, y));
  // The order of complex numbers is not continuous.
  if (IsComplex(x.type()) && x.facts.error + y.facts.error > 0) return;
  s.Keep({s.Emit(opcode, {x.hlo, y.hlo}), Either(x.facts, y.facts)});
}

void AddExactOperation(Scope& s) {
  const Value x = s.Subject(Need::kExact, IsOrdered);
  IsFloat(x.type()) ? AddFloatOperation(s, x) : AddIntegerOperation(s, x);
}

// x - x, x + 0, x * 0 and the like, on the floats for which the algebra of real numbers fails.
void AddNearIdentity(Scope& s) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const std::initializer_list<double> values = {0.0, -0.0, 1, -1, 2, kInfinity, -kInfinity, kNan};
  Literal special(Shape(s.dice.Type(IsRoomyFloat), {std::ssize(values)}));
  for (int64_t i = 0; i < std::ssize(values); ++i) special.SetDouble(i, values.begin()[i]);
  HloInstruction* x = s.Input(special);
  if (s.dice.Percent(15)) x = s.Emit(s.dice.OneOf({kAbs, kNegate}), {s.Emit(s.dice.OneOf({kAbs, kNegate}), {x})});
  Instructions operands = {x, s.dice.Percent(35) ? x : s.Splat(x->type(), x->dims(), s.dice.OneOf(values)).hlo};
  if (s.dice.Percent(30)) std::swap(operands[0], operands[1]);
  s.Report(s.Emit(s.dice.OneOf({kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum}), operands), std::nullopt);
}

// Integers whose range a compiler can know, with constants near its ends, and then used as a mask or an index.
void AddIndexArithmetic(Scope& s) {
  const Value x = s.Subject(Need::kAnything, AnyType, 1);
  const int64_t dimension = s.dice.Between(0, x.rank() - 1), size = x.dims()[dimension];
  const PrimitiveType type = s.dice.OneOf({S32, S32, S32, S64, U32, S8, U8});
  const bool counts = s.counter && s.dice.Percent(50);
  HloInstruction* index = counts ? s.As({s.counter, {}}, type, Need::kExact).hlo : s.Iota(type, x.dims(), dimension);
  const auto constant = [&] {
    const int64_t near = s.dice.OneOf<int64_t>({0, 0, 3, size / 2, size, size, 127});
    return s.Splat(type, index->dims(), near + s.dice.Between(-1, 1)).hlo;
  };
  for (int64_t steps = s.dice.Between(0, 3); steps > 0; --steps) {
    const HloOpcode opcode = s.dice.OneOf(
        {kAdd, kAdd, kSubtract, kMultiply, kDivide, kRemainder, kMaximum, kMinimum, kAnd, kShiftRightLogical});
    Instructions operands = {
        index, counts || s.dice.Percent(75) ? constant() : s.Iota(type, x.dims(), s.dice.Between(0, x.rank() - 1))};
    if (s.dice.Percent(25)) std::swap(operands[0], operands[1]);
    index = s.Emit(opcode, operands);
    s.Report(index, std::nullopt);
  }
  s.Keep({index, {}});
  const auto direction = static_cast<ComparisonDirection>(s.dice.Between(0, 5));
  HloInstruction* mask = s.Compare(direction, index, constant());
  s.Keep({s.Emit(kSelect, {mask, x.hlo, s.Splat(x.type(), x.dims(), 1).hlo}), Either(x.facts, {1.01, 0, true})});
}

// Python's // or % of a constant, as JAX writes them, and then maybe the wrapping of a negative index.
void AddFloorDivision(Scope& s) {
  using enum ComparisonDirection;
  HloInstruction* x = s.Subject(Need::kExact, IsSigned).hlo;
  const auto number = [&](int64_t value) { return s.Splat(x->type(), x->dims(), value).hlo; };
  HloInstruction *divisor = number(s.dice.OneOf({1, 2, 3, 4, 7, 7, -1, -3, -4})), *zero = number(0);
  HloInstruction* remainder = s.Emit(kRemainder, {x, divisor});
  const bool is_quotient = s.dice.Percent(50);
  HloInstruction* result = is_quotient ? s.Emit(kDivide, {x, divisor}) : remainder;
  const auto sign = [&](HloInstruction* y) { return is_quotient ? s.Emit(kSign, {y}) : s.Compare(kLt, y, zero); };
  const Instructions signs = {sign(is_quotient ? x : remainder), sign(divisor)};
  const Instructions tests = {s.Compare(kNe, signs[0], signs[1]), s.Compare(kNe, remainder, zero)};
  HloInstruction* corrected = s.Emit(kAdd, {result, is_quotient ? number(-1) : divisor});
  result = s.Emit(kSelect, {s.Emit(kAnd, tests), corrected, result});
  if (s.dice.Percent(50)) {
    HloInstruction* wrapped = s.Emit(kAdd, {result, number(s.dice.Between(-2, 7))});
    result = s.Emit(kSelect, {s.Compare(kLt, result, zero), wrapped, result});
  }
  s.Keep({result, {}});
  s.Report(s.Compare(kLt, result, number(s.dice.Between(-1, 7))), std::nullopt);
}

void AddSmoothFunction(Scope& s) {
  const auto [opcode, centre, radius, bound] = kSmoothFunctions[s.dice.Between(0, std::ssize(kSmoothFunctions) - 1)];
  const bool real_only = opcode == kErf || opcode == kAtan2;
  Value x = s.Within(s.Subject(Need::kBounded, real_only ? IsRoomyFloat : IsRoomy), radius);
  if (centre != 0) x = s.Arithmetic(kAdd, x, s.Splat(x.type(), x.dims(), centre));
  Instructions operands = {x.hlo};
  double error = x.facts.error;
  if (OperandCount(opcode) == 2) {  // The operand on the disc is a base, or else a divisor.
    const Value y = s.Within(s.Operand(x.type(), x.dims(), Need::kBounded), 1);
    operands.insert(opcode == kPower ? operands.end() : operands.begin(), y.hlo);
    error += y.facts.error;
  }
  s.Keep({s.Emit(opcode, operands), Rounded({bound, bound * error}, x.type(), kFunctionUlps)});
}

void AddFunctionOfAnything(Scope& s) {
  const HloOpcode opcode = kSmoothFunctions[s.dice.Between(0, std::ssize(kSmoothFunctions) - 1)].opcode;
  const Value x = s.Subject(Need::kExact, IsRoomyFloat);
  Instructions operands = {x.hlo};
  if (OperandCount(opcode) == 2) operands.push_back(SecondOperand(s, x, Need::kExact).hlo);
  const double smallest_normal = std::ldexp(1.0, 1 - FormatOf(x.type()).bias);
  const double relative = kFunctionUlps * Epsilon(x.type());
  s.Report(s.Emit(opcode, operands), ErrorSpec(relative * smallest_normal, relative));
}

void AddSelection(Scope& s) {
  if (s.dice.Percent(20)) {
    const Value x = s.Subject(Need::kBounded, IsOrdered);
    const Value low = s.Operand(x.type(), s.dice.Percent(50) ? x.dims() : IntSpan(), Need::kBounded);
    const Value high = s.Operand(x.type(), s.dice.Percent(50) ? x.dims() : IntSpan(), Need::kBounded);
    return s.Keep({s.Emit(kClamp, {low.hlo, x.hlo, high.hlo}), Either(x.facts, Either(low.facts, high.facts))});
  }
  Value x = s.Subject(Need::kExact);
  Value y = SecondOperand(s, x, Need::kExact);
  const bool total = s.dice.Percent(20);
  if (total) {
    x = s.WithKnownBits(x);
    y = s.WithKnownBits(y);
  }
  const auto direction = static_cast<ComparisonDirection>(s.dice.Between(0, IsComplex(x.type()) ? 1 : 5));
  HloInstruction* condition = s.Compare(direction, x.hlo, y.hlo, total);
  s.Keep({condition, {}});
  if (s.dice.Percent(20)) return;
  if (s.dice.Percent(10)) condition = s.Operand(PRED, {}, Need::kExact).hlo;
  if (IsRoomyFloat(x.type()) && s.dice.Percent(40)) {  // Arms that are costly enough to be skipped, and still exact.
    HloInstruction* shared = s.Emit(kRemainder, {s.Emit(kSqrt, {s.Emit(kAbs, {x.hlo})}), y.hlo});
    for (int64_t selects = s.dice.Between(1, 3); selects > 0; --selects) {
      Instructions operands = {condition, s.Emit(kRemainder, {SecondOperand(s, x, Need::kExact).hlo, shared}), x.hlo};
      if (s.dice.Percent(25)) std::swap(operands[1], operands[2]);
      s.Keep({s.Emit(kSelect, operands), {}});
    }
    return;
  }
  if (s.dice.Percent(60)) x = s.Operand(s.dice.Type(), x.dims(), Need::kAnything);
  if (y.type() != x.type() || s.dice.Percent(50)) y = SecondOperand(s, x, Need::kAnything);
  s.Keep({s.Emit(kSelect, {condition, x.hlo, y.hlo}), Either(x.facts, y.facts)});
}

void AddConversion(Scope& s) {
  Value x = s.Subject(Need::kExact);
  auto type = s.dice.Percent(50) ? s.dice.Type() : static_cast<PrimitiveType>(s.dice.Between(PRED, C128));
  const auto has_plain_bits = [](PrimitiveType t) { return t != PRED && !IsComplex(t); };
  if (s.dice.Percent(70) || !has_plain_bits(type) || !has_plain_bits(x.type()))
    return s.Keep(s.As(x, type, Need::kAnything));
  const int from = BitWidth(x.type());
  if ((from == 6) != (BitWidth(type) == 6)) return;
  if (BitWidth(type) > from && (x.rank() == 0 || x.dims().back() * from != BitWidth(type))) {
    x = s.Operand(x.type(), {s.dice.Size(), BitWidth(type) / from}, Need::kExact);
  }
  s.Keep({s.Emit(kBitcastConvert, {s.WithKnownBits(x).hlo}, {}, {}, Shape(type, {})), {}});
}

void AddComplexPart(Scope& s) {
  const Value x = s.Subject(Need::kAnything, IsWide);
  if (IsComplex(x.type())) return s.Keep({s.Emit(s.dice.OneOf({kReal, kImag}), {x.hlo}), x.facts});
  const Value y = s.Operand(x.type(), x.dims(), Need::kAnything);
  Facts facts = Either(x.facts, y.facts);
  facts.bound = x.facts.bound + y.facts.bound;
  facts.error = x.facts.error + y.facts.error;
  s.Keep({s.Emit(kComplex, {x.hlo, y.hlo}), facts});
}

}  // namespace xla::random_programs
