// Lets floating-point algorithms be written as expressions that emit LLVM IR.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "xla/ir/opcode.h"
#include "xla/machine/machine.h"

namespace llvm {
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace xla::math {

struct Value;
using Values = std::vector<Value>;

// The state of one LLVM function in the making.
struct Emitter {
  llvm::IRBuilderBase& builder;
  const Machine& target;
  llvm::Value* call_context = nullptr;
  // What the sine and the cosine of an angle share. It must be cleared where earlier code may not have run.
  absl::flat_hash_map<llvm::Value*, Values> sines_and_cosines = {};
};

// A scalar or a vector of f32, f64, their bits, or truth values.
struct Value {
  Emitter* emitter;
  llvm::Value* ir;

  bool is_f64() const;
  bool has_fma() const { return emitter->target.has_fma; }
  int mantissa_bits() const { return is_f64() ? 52 : 23; }
  int exponent_bias() const { return is_f64() ? 1023 : 127; }
  template <typename T>
  T Choose(T for_f32, T for_f64) const {
    return is_f64() ? for_f64 : for_f32;
  }
  // A constant of this value's type. For bits, it is an integer that a double holds exactly.
  Value Constant(double number) const;
};

// A value, or a number that takes the type of the operands beside it.
class Operand {
 public:
  Operand(Value value) : value_(value) {}      // NOLINT(google-explicit-constructor)
  Operand(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  Value Like(const Operand& other) const { return value_.ir ? value_ : other.value_.Constant(number_); }

 private:
  Value value_{};
  double number_ = 0;
};

// Of floats, or of bits.
Value operator+(Operand a, Operand b);
Value operator-(Operand a, Operand b);
// Of floats. Only != is true of a NaN.
Value operator-(Value x);
Value operator*(Operand a, Operand b);
Value operator/(Operand a, Operand b);
Value operator<(Operand a, Operand b);
Value operator<=(Operand a, Operand b);
Value operator==(Operand a, Operand b);
Value operator!=(Operand a, Operand b);
Value IsEitherNan(Value a, Value b);
// Of bits, or of truth values.
Value operator&(Operand a, Operand b);
Value operator|(Operand a, Operand b);
Value operator^(Operand a, Operand b);
Value operator~(Value bits);
Value operator<<(Value bits, int count);
Value operator>>(Value bits, int count);  // Shifts zeros in.

Value Bits(Value x);
Value FromBits(Value bits);
Value SignBit(Value x);  // As bits.
Value IsTopBitSet(Value bits);
Value ToF32(Value x);
Value ToF64(Value x);

bool IsConstantOne(Value x);
// A scalar integer 0 beside x, and the f64 at such a position of a table, in every lane of `model`.
Value Counter(Value x);
Value Lookup(absl::Span<const double> table, Value position, Value model);

// The same float, which LLVM can no longer tell is a constant.
Value Opaque(Value x);

Value Select(Value condition, Operand if_true, Operand if_false);
Value Abs(Value x);
Value CopySign(Operand magnitude, Value sign);
Value Sqrt(Value x);
// a * b + c, which rounds twice on a target without FMA.
Value MulAdd(Value a, Operand b, Operand c);
// One instruction each on x86. They give x if either is NaN, or if the two are equal.
Value AtLeast(Value x, Operand low);
Value AtMost(Value x, Operand high);

// Whether the next four take x. Each is then one instruction, and its callers get the same bits without it.
bool HasFloatFields(Value x);
Value Exponent(Value x);  // floor(log2(|x|))
Value Mantissa(Value x);  // From 1 to 2. It is NaN for a negative number, and 1 for a zero or infinity.
Value Scaled(Value x, Value exponent);
Value MaximumNumber(Value a, Value b);  // A NaN loses, and -0 is below 0.

enum class Rounding : uint8_t { kDown, kUp, kTowardZero, kNearestEven, kNearestAway };
Value Round(Value x, Rounding rounding);

// Calls CallContext::apply_math, or declares and calls a function of libdevice on a GPU.
Value CallLibrary(HloOpcode function, absl::Span<const Value> operands);
// On a CPU: an f64 function that is computed in extended precision and rounded.
Value CallExtended(HloOpcode function, Value x);
// Select(condition, rare(), usual), with `rare` emitted on a cold path that runs only if some lane needs it.
Values SelectRarely(Value condition, absl::FunctionRef<Values()> rare, Values usual);
// Runs `body` if any lane of the conditions is true. Gives its results, or else zeros.
Values IfAny(const Values& conditions, absl::FunctionRef<Values()> body);
// Runs `body`, which updates the state, and again for as long as it returns true in any lane.
Values RepeatWhileAny(Values state, absl::FunctionRef<Value(Values& state)> body);
// body(operands), as a call. A module holds one function for each name and list of types.
Values CallOutlined(std::string_view name, const Values& operands, absl::FunctionRef<Values(const Values&)> body);

}  // namespace xla::math
