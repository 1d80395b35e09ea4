// Python's // and % round down, so front ends follow a division with a correction for negative dividends. These rules
// shorten that, for a positive constant divisor.
#include <bit>
#include <optional>

#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/passes/simplify/simplifier.h"

namespace xla {
namespace {

using enum HloOpcode;
using enum ComparisonDirection;
using formula::Term;

// What `test` compares with `value` in that direction, or null.
HloInstruction* Compared(const HloInstruction& test, ComparisonDirection direction, int value) {
  const bool matches = test.Is(kCompare) && test.as<ComparisonDirection>(Attr::kDirection) == direction &&
                       SplatInteger(*test.operand(1)) == value;
  return matches ? test.operand(0) : nullptr;
}

// The positive constant by which `x` is a signed remainder.
std::optional<int64_t> Modulus(const HloInstruction* x) {
  if (!x || !x->Is(kRemainder) || !IsSigned(x->type()) || BitWidth(x->type()) < 8) return std::nullopt;
  const std::optional<WideInt> divisor = SplatInteger(*x->operand(1));
  return divisor > 0 ? std::optional(static_cast<int64_t>(*divisor)) : std::nullopt;
}

// A remainder other than 0 has the sign of its dividend. So with either sign tested beside it, it is just negative.
HloInstruction* TestOnlySignOfRemainder(const HloInstruction& both, Simplifier& s) {
  for (const int side : {0, 1}) {
    HloInstruction *remainder = Compared(*both.operand(side), kNe, 0), *other = both.operand(1 - side);
    if (!Modulus(remainder)) continue;
    if (Compared(*other, kLt, 0) == remainder) return other;
    const HloInstruction* sign = Compared(*other, kNe, 1);
    if (sign && sign->Is(kSign) && sign->operand(0) == remainder->operand(0)) return (Term(s, remainder) < 0).get();
  }
  return nullptr;
}

// select(x rem c < 0, y + k, y), where y is that remainder and k is c, or y is the quotient and k is -1.
HloInstruction* RoundDown(const HloInstruction& select, Simplifier& s) {
  const HloInstruction *remainder = Compared(*select.operand(0), kLt, 0), &sum = *select.operand(1),
                       &y = *select.operand(2);
  const std::optional<int64_t> divisor = Modulus(remainder);
  if (!divisor || !sum.Is(kAdd) || sum.operand(0) != &y) return nullptr;
  const Term x(s, remainder->operand(0));
  const bool is_power = std::has_single_bit<uint64_t>(*divisor);
  if (&y == remainder)
    return is_power && SplatInteger(*sum.operand(1)) == *divisor ? (x & (*divisor - 1)).get() : nullptr;
  if (!y.Is(kDivide) || y.operands() != remainder->operands() || SplatInteger(*sum.operand(1)) != -1) return nullptr;
  if (is_power) return formula::Apply(kShiftRightArithmetic, {x, std::countr_zero<uint64_t>(*divisor)}).get();
  // For a negative x, the result is ~(~x / c).
  const int bits = BitWidth(x.type());
  const Term flip = formula::Apply(kShiftRightArithmetic, {x, bits - 1});
  return (Bitcast(Bitcast(x ^ flip, UnsignedType(bits)) / *divisor, x.type()) ^ flip).get();
}

constexpr OpcodeRule kFloorDivisionRules[] = {{kAnd, TestOnlySignOfRemainder}, {kSelect, RoundDown}};

}  // namespace

absl::Span<const OpcodeRule> FloorDivisionRules() { return kFloorDivisionRules; }

}  // namespace xla
