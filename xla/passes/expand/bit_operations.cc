#include "xla/emit/formula.h"
#include "xla/ir/float_format.h"
#include "xla/passes/expand/expansions.h"

namespace xla {
namespace {

using formula::Term;

Term ReducePrecision(Term x, int64_t exponent_bits, int64_t mantissa_bits) {
  const PrimitiveType type = x.type();
  if (FormatOf(type).specials != FloatFormat::kIeee) {
    if (exponent_bits >= FormatOf(type).exponent_bits) exponent_bits = FormatOf(F32).exponent_bits;
    return Convert(ReducePrecision(Convert(x, F32), exponent_bits, mantissa_bits), type);
  }
  const FloatFormat format = FormatOf(type);
  if (exponent_bits >= format.exponent_bits && mantissa_bits >= format.mantissa_bits) return x;
  Term bits = Bitcast(x, UnsignedType(BitWidth(type)));
  if (const int64_t dropped = format.mantissa_bits - mantissa_bits; dropped > 0) {
    const int64_t unit = int64_t{1} << dropped;
    bits = (bits + ((bits >> dropped) & 1) + (unit / 2 - 1)) & -unit;  // To nearest, and ties to even.
  }
  if (exponent_bits < format.exponent_bits) {
    const int64_t infinity = ((int64_t{1} << format.exponent_bits) - 1) << format.mantissa_bits;
    const int64_t range = (int64_t{1} << (exponent_bits - 1)) - 1;
    const Term exponent = bits & infinity;
    const Term sign = bits & (uint64_t{1} << (BitWidth(type) - 1));
    bits = Select(exponent > (format.bias + range) << format.mantissa_bits, sign | infinity, bits);
    bits = Select(exponent <= (format.bias - range) << format.mantissa_bits, sign, bits);
  }
  return Select(IsNan(x), x, Bitcast(bits, type));
}

bool IsBitOperation(const HloInstruction& x) {
  if (!x.Is(HloOpcode::kBitcastConvert)) return x.Is(HloOpcode::kReducePrecision);
  return !x.IsElementwise() || x.type() == PRED || IsComplex(x.type());
}

absl::StatusOr<HloInstruction*> ExpandedBitOperation(const HloInstruction& x, Emitter& e) {
  const Term operand(e, x.operand(0));
  if (x.Is(HloOpcode::kBitcastConvert)) return Reinterpret(operand, x.type(), x.dims()).get();
  return ReducePrecision(operand, x.integer(Attr::kExponentBits), x.integer(Attr::kMantissaBits)).get();
}

}  // namespace

Pass ExpandBitOperations() { return Expansion("expand-bit-operations", IsBitOperation, ExpandedBitOperation); }

}  // namespace xla
