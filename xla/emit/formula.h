// Lets a pass or a reader write instructions as formulas: Select(x < 0, -x, x + 1).
#pragma once

#include <concepts>
#include <cstdint>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "xla/emit/emitter.h"

namespace xla::formula {

// An instruction, with the emitter that takes whatever is computed from it. Where operands meet, scalars are
// broadcast. A plain number takes the type of the term that it meets, and can do nothing else.
class Term {
 public:
  Term() = default;
  Term(Emitter& emitter, HloInstruction* instruction) : emitter_(&emitter), instruction_(instruction) {}
  Term(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  template <std::integral Integer>
  Term(Integer number) : number_(static_cast<int64_t>(number)) {}  // NOLINT(google-explicit-constructor)

  Emitter& emitter() const { return *emitter_; }
  HloInstruction* get() const { return instruction_; }  // Null for a plain number.
  PrimitiveType type() const { return instruction_->type(); }
  IntSpan dims() const { return instruction_->dims(); }
  int64_t rank() const { return instruction_->shape().rank(); }
  int64_t elements() const { return instruction_->shape().elements(); }

  // Another instruction of the same emitter.
  Term With(HloInstruction* instruction) const { return {*emitter_, instruction}; }
  // Itself, or for a plain number a scalar of `type`.
  Term Typed(Emitter& emitter, PrimitiveType type) const;

 private:
  Emitter* emitter_ = nullptr;
  HloInstruction* instruction_ = nullptr;
  std::variant<int64_t, double> number_;
};
using Terms = std::vector<Term>;

Terms ToTerms(Emitter& e, InstructionSpan instructions);
Instructions ToInstructions(const Terms& terms);
// The elements of a tuple, or else the value alone.
Terms Results(Term value);
// The reverse: a tuple, unless there is one result.
HloInstruction* FromResults(const Terms& results);

Term Filled(Emitter& e, PrimitiveType type, IntSpan dims, Term number);
// `number` in the shape of `model`.
Term Like(Term model, Term number);
// Wide enough to count to `count`.
PrimitiveType IndexType(int64_t count);
Term Iota(Emitter& e, PrimitiveType type, IntSpan dims, int64_t dimension);
// The row-major position of each element.
Term Positions(Emitter& e, PrimitiveType type, IntSpan dims);

// Any elementwise operation whose operands and result share one type.
Term Apply(HloOpcode opcode, absl::Span<const Term> operands);
Term Compare(ComparisonDirection direction, Term a, Term b);
Term operator+(Term a, Term b);
Term operator-(Term a, Term b);
Term operator*(Term a, Term b);
Term operator/(Term a, Term b);
Term operator&(Term a, Term b);
Term operator|(Term a, Term b);
Term operator^(Term a, Term b);
Term operator<<(Term a, Term b);
Term operator>>(Term a, Term b);  // Shifts in zeros, whatever the type.
Term operator-(Term x);
Term operator~(Term x);
Term operator==(Term a, Term b);
Term operator!=(Term a, Term b);
Term operator<(Term a, Term b);
Term operator<=(Term a, Term b);
Term operator>(Term a, Term b);
Term operator>=(Term a, Term b);
Term Select(Term condition, Term if_true, Term if_false);
Term Min(Term a, Term b);
Term Max(Term a, Term b);
Term Abs(Term x);
Term Sqrt(Term x);
Term Exp(Term x);
Term Log(Term x);
Term Sin(Term x);
Term Cos(Term x);
Term Fma(Term a, Term b, Term c);
Term IsNan(Term x);
Term IsFinite(Term x);
Term Convert(Term x, PrimitiveType type);
Term Bitcast(Term x, PrimitiveType type);  // Between equal widths.
// These three also take real numbers.
Term Real(Term z);
Term Imag(Term z);
Term Conjugate(Term z);
Term MakeComplex(Term real, Term imag);

Term Broadcast(Term x, IntSpan dims, IntSpan operand_dims = {});
Term Reshape(Term x, IntSpan dims);
Term Flatten(Term x);
Term Slice(Term x, int64_t dimension, int64_t start, int64_t limit);
// Along one dimension. A negative amount crops.
Term Pad(Term x, Term value, int64_t dimension, int64_t low, int64_t high);
// Joins arrays of one shape along a new dimension, and takes one of them out again.
Term Stack(const Terms& pieces, int64_t dimension);
Term Unstack(Term x, int64_t dimension, int64_t index);
// Dynamic slices and updates that take all of the other dimensions.
Term SliceAt(Term x, int64_t dimension, Term start, int64_t size);
Term UpdateAt(Term x, int64_t dimension, Term start, Term update);
// Replaces `dimension` by the dimensions of `indices`.
Term Take(Term x, int64_t dimension, Term indices);
// The bits of `x`, low ones first, as an array of `type` and `dims` that has as many. A pred counts as a byte.
Term Reinterpret(Term x, PrimitiveType type, IntSpan dims);
Term Reduce(HloOpcode opcode, Term x, Term init, IntSpan dimensions);

// A loop that lets `body` update `state` once for each step from 0 to `steps` - 1. The body has its own emitter, so
// all that it reads must be in `state`.
Terms Repeat(int64_t steps, Terms state, absl::FunctionRef<void(Term step, Terms& state)> body);

}  // namespace xla::formula
