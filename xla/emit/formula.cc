#include "xla/emit/formula.h"

#include <algorithm>
#include <limits>

#include "xla/emit/make.h"

namespace xla::formula {
namespace {

// Operands of one type and one size, which is that of `sized` if they are all scalars.
Terms Matched(absl::Span<const Term> operands, Term sized = {}) {
  const Term model = *std::ranges::find_if(operands, &Term::get);
  if (!sized.get()) sized = model;
  for (const Term& operand : operands) {
    if (operand.get() && operand.rank() > 0) sized = operand;
  }
  Terms matched;
  for (const Term& operand : operands) {
    const Term typed = operand.Typed(model.emitter(), model.type());
    matched.push_back(typed.rank() == 0 ? Broadcast(typed, sized.dims()) : typed);
  }
  return matched;
}

Term ChangeType(HloOpcode opcode, Term x, PrimitiveType type) {
  return x.type() == type ? x : x.With(x.emitter().Make(opcode, Shape(type, x.dims()), {x.get()}));
}

// `operands`, followed by an index that is `start` in `dimension` and 0 in the others.
Instructions WithStartIndex(Instructions operands, int64_t dimension, Term start) {
  const int64_t rank = operands[0]->shape().rank();
  HloInstruction* zero = rank > 1 ? Like(start, 0).get() : nullptr;
  for (int64_t i = 0; i < rank; ++i) operands.push_back(i == dimension ? start.get() : zero);
  return operands;
}

}  // namespace

Term Term::Typed(Emitter& emitter, PrimitiveType type) const {
  if (instruction_) return *this;
  const auto* integer = std::get_if<int64_t>(&number_);
  return {emitter, MakeConstant(emitter, integer ? Literal::FromInteger(type, *integer)
                                                 : Literal::FromDouble(type, std::get<double>(number_)))};
}

Terms ToTerms(Emitter& e, InstructionSpan instructions) {
  Terms terms;
  for (HloInstruction* instruction : instructions) terms.emplace_back(e, instruction);
  return terms;
}

Instructions ToInstructions(const Terms& terms) {
  Instructions instructions;
  for (const Term& term : terms) instructions.push_back(term.get());
  return instructions;
}

Terms Results(Term value) {
  if (value.type() != TUPLE) return {value};
  Terms results;
  for (int64_t i = 0; i < value.get()->shape().tuple_shapes().size(); ++i) {
    results.push_back(value.With(value.emitter().Element(value.get(), i)));
  }
  return results;
}

HloInstruction* FromResults(const Terms& results) {
  return results.size() == 1 ? results[0].get() : results[0].emitter().Tuple(ToInstructions(results));
}

Term Filled(Emitter& e, PrimitiveType type, IntSpan dims, Term number) {
  return Broadcast(number.Typed(e, type), dims);
}
Term Like(Term model, Term number) { return Filled(model.emitter(), model.type(), model.dims(), number); }
PrimitiveType IndexType(int64_t count) { return count <= std::numeric_limits<int32_t>::max() ? S32 : S64; }

Term Iota(Emitter& e, PrimitiveType type, IntSpan dims, int64_t dimension) {
  return {e, MakeIota(e, Shape(type, dims), dimension)};
}

Term Positions(Emitter& e, PrimitiveType type, IntSpan dims) {
  if (dims.empty()) return Filled(e, type, dims, 0);
  Term positions = Iota(e, type, dims, 0);
  for (int64_t i = 1; i < dims.size(); ++i) positions = positions * dims[i] + Iota(e, type, dims, i);
  return positions;
}

Term Apply(HloOpcode opcode, absl::Span<const Term> operands) {
  const Terms x = Matched(operands);
  return x[0].With(MakeElementwise(x[0].emitter(), opcode, ToInstructions(x)));
}

Term Compare(ComparisonDirection direction, Term a, Term b) {
  const Terms x = Matched({a, b});
  return x[0].With(MakeCompare(x[0].emitter(), direction, x[0].get(), x[1].get()));
}

Term operator+(Term a, Term b) { return Apply(HloOpcode::kAdd, {a, b}); }
Term operator-(Term a, Term b) { return Apply(HloOpcode::kSubtract, {a, b}); }
Term operator*(Term a, Term b) { return Apply(HloOpcode::kMultiply, {a, b}); }
Term operator/(Term a, Term b) { return Apply(HloOpcode::kDivide, {a, b}); }
Term operator&(Term a, Term b) { return Apply(HloOpcode::kAnd, {a, b}); }
Term operator|(Term a, Term b) { return Apply(HloOpcode::kOr, {a, b}); }
Term operator^(Term a, Term b) { return Apply(HloOpcode::kXor, {a, b}); }
Term operator<<(Term a, Term b) { return Apply(HloOpcode::kShiftLeft, {a, b}); }
Term operator>>(Term a, Term b) { return Apply(HloOpcode::kShiftRightLogical, {a, b}); }
Term operator-(Term x) { return Apply(HloOpcode::kNegate, {x}); }
Term operator~(Term x) { return Apply(HloOpcode::kNot, {x}); }
Term operator==(Term a, Term b) { return Compare(ComparisonDirection::kEq, a, b); }
Term operator!=(Term a, Term b) { return Compare(ComparisonDirection::kNe, a, b); }
Term operator<(Term a, Term b) { return Compare(ComparisonDirection::kLt, a, b); }
Term operator<=(Term a, Term b) { return Compare(ComparisonDirection::kLe, a, b); }
Term operator>(Term a, Term b) { return Compare(ComparisonDirection::kGt, a, b); }
Term operator>=(Term a, Term b) { return Compare(ComparisonDirection::kGe, a, b); }

Term Select(Term condition, Term if_true, Term if_false) {
  const Terms x = Matched({if_true, if_false}, condition);
  if (condition.rank() == 0) condition = Broadcast(condition, x[0].dims());
  return condition.With(
      MakeElementwise(condition.emitter(), HloOpcode::kSelect, {condition.get(), x[0].get(), x[1].get()}));
}

Term Min(Term a, Term b) { return Apply(HloOpcode::kMinimum, {a, b}); }
Term Max(Term a, Term b) { return Apply(HloOpcode::kMaximum, {a, b}); }
Term Abs(Term x) { return Apply(HloOpcode::kAbs, {x}); }
Term Sqrt(Term x) { return Apply(HloOpcode::kSqrt, {x}); }
Term Exp(Term x) { return Apply(HloOpcode::kExp, {x}); }
Term Log(Term x) { return Apply(HloOpcode::kLog, {x}); }
Term Sin(Term x) { return Apply(HloOpcode::kSin, {x}); }
Term Cos(Term x) { return Apply(HloOpcode::kCos, {x}); }
Term Fma(Term a, Term b, Term c) { return Apply(HloOpcode::kFma, {a, b, c}); }
Term IsFinite(Term x) { return ChangeType(HloOpcode::kIsFinite, x, PRED); }
Term IsNan(Term x) { return Compare(ComparisonDirection::kNe, x, x); }
Term Convert(Term x, PrimitiveType type) { return ChangeType(HloOpcode::kConvert, x, type); }
Term Bitcast(Term x, PrimitiveType type) { return ChangeType(HloOpcode::kBitcastConvert, x, type); }
Term Real(Term z) { return ChangeType(HloOpcode::kReal, z, ComponentType(z.type())); }

Term Imag(Term z) {
  return IsComplex(z.type()) ? ChangeType(HloOpcode::kImag, z, ComponentType(z.type())) : Like(z, 0);
}

Term Conjugate(Term z) { return IsComplex(z.type()) ? MakeComplex(Real(z), -Imag(z)) : z; }

Term MakeComplex(Term real, Term imag) {
  const Shape shape(real.type() == F32 ? C64 : C128, real.dims());
  return real.With(real.emitter().Make(HloOpcode::kComplex, shape, {real.get(), imag.get()}));
}

Term Broadcast(Term x, IntSpan dims, IntSpan operand_dims) {
  return x.With(MakeBroadcast(x.emitter(), x.get(), dims, operand_dims));
}

Term Reshape(Term x, IntSpan dims) { return x.With(MakeReshape(x.emitter(), x.get(), dims)); }
Term Flatten(Term x) { return Reshape(x, {x.elements()}); }

Term Slice(Term x, int64_t dimension, int64_t start, int64_t limit) {
  return x.With(MakeSliceInDim(x.emitter(), x.get(), dimension, start, limit));
}

Term Pad(Term x, Term value, int64_t dimension, int64_t low, int64_t high) {
  const Ints none(x.rank(), 0);
  Ints lows = none;
  Ints highs = none;
  lows[dimension] = low;
  highs[dimension] = high;
  return x.With(MakePad(x.emitter(), x.get(), value.Typed(x.emitter(), x.type()).get(), lows, highs, none));
}

Term Stack(const Terms& pieces, int64_t dimension) {
  Ints dims = ToInts(pieces[0].dims());
  dims.insert(dims.begin() + dimension, 1);
  Instructions reshaped;
  for (const Term& piece : pieces) reshaped.push_back(Reshape(piece, dims).get());
  return pieces[0].With(MakeConcatenate(pieces[0].emitter(), reshaped, dimension));
}

Term Unstack(Term x, int64_t dimension, int64_t index) {
  return Reshape(Slice(x, dimension, index, index + 1), Pick(x.dims(), Complement(x.rank(), {dimension})));
}

Term SliceAt(Term x, int64_t dimension, Term start, int64_t size) {
  if (x.dims()[dimension] == size) return x;
  Ints sizes = ToInts(x.dims());
  sizes[dimension] = size;
  return x.With(x.emitter().Make(HloOpcode::kDynamicSlice, Shape(x.type(), sizes),
                                 WithStartIndex({x.get()}, dimension, start),
                                 Attributes().SetInts(Attr::kSliceSizes, sizes)));
}

Term UpdateAt(Term x, int64_t dimension, Term start, Term update) {
  if (x.dims() == update.dims()) return update;
  return x.With(x.emitter().Make(HloOpcode::kDynamicUpdateSlice, x.get()->shape(),
                                 WithStartIndex({x.get(), update.get()}, dimension, start)));
}

Term Take(Term x, int64_t dimension, Term indices) {
  Ints sizes = ToInts(x.dims());
  sizes[dimension] = 1;
  const Ints dims = Joined(Joined(x.dims().first(dimension), indices.dims()), x.dims().subspan(dimension + 1));
  Ints window_dims = Sequence(static_cast<int64_t>(dims.size()));
  window_dims.erase(window_dims.begin() + dimension, window_dims.begin() + dimension + indices.rank());
  return x.With(x.emitter().Make(HloOpcode::kGather, Shape(x.type(), dims), {x.get(), indices.get()},
                                 Attributes()
                                     .SetInts(Attr::kWindowDims, window_dims)
                                     .SetInts(Attr::kCollapsedDims, {dimension})
                                     .SetInts(Attr::kIndexMap, {dimension})
                                     .SetInt(Attr::kIndexVectorDim, indices.rank())
                                     .SetInts(Attr::kSliceSizes, sizes)));
}

Term Reinterpret(Term x, PrimitiveType type, IntSpan dims) {
  if (x.type() == type) return Reshape(x, dims);
  if (IsComplex(x.type())) return Reinterpret(Stack({Real(x), Imag(x)}, x.rank()), type, dims);
  if (IsComplex(type)) {
    const Term parts = Reinterpret(x, ComponentType(type), Joined(dims, {2}));
    return MakeComplex(Unstack(parts, parts.rank() - 1, 0), Unstack(parts, parts.rank() - 1, 1));
  }
  if (x.type() == PRED) return Reinterpret(Convert(x, U8), type, dims);
  if (type == PRED) return Reinterpret(x, U8, dims) != 0;
  const int from = BitWidth(x.type());
  const int to = BitWidth(type);
  if (from == to) return Reshape(Bitcast(x, type), dims);
  x = Bitcast(x, UnsignedType(from));
  if (from > to) {
    const Ints split = Joined(x.dims(), {from / to});
    const Term shift = Iota(x.emitter(), x.type(), split, x.rank()) * to;
    return Reshape(Bitcast(Convert(Broadcast(x, split, Sequence(x.rank())) >> shift, UnsignedType(to)), type), dims);
  }
  x = Reshape(x, Joined(dims, {to / from}));
  const auto piece = [&](int i) { return Convert(Unstack(x, x.rank() - 1, i), UnsignedType(to)); };
  Term joined = piece(0);
  for (int i = 1; i < to / from; ++i) joined = joined | (piece(i) << i * from);
  return Bitcast(joined, type);
}

Term Reduce(HloOpcode opcode, Term x, Term init, IntSpan dimensions) {
  Emitter& e = x.emitter();
  return x.With(MakeReduce(e, {x.get(), init.Typed(e, x.type()).get()}, dimensions,
                           MakeBinaryComputation(e.module(), opcode, x.type())));
}

Terms Repeat(int64_t steps, Terms state, absl::FunctionRef<void(Term step, Terms& state)> body) {
  if (steps == 0) return state;
  Emitter& e = state[0].emitter();
  const Term first = Filled(e, IndexType(steps), {}, 0);
  if (steps == 1) {
    body(first, state);
    return state;
  }
  state.push_back(first);
  HloInstruction* initial = FromResults(state);
  const auto open = [&](Emitter& inner) {
    inner.set_origin(initial->origin());
    return Results(Term(inner, inner.computation().AddParameter(initial->shape())));
  };

  Emitter condition(e.module(), *e.module().AddComputation("more_steps"));
  condition.computation().set_root((open(condition).back() < steps).get());
  condition.computation().RemoveDeadInstructions();

  Emitter inside(e.module(), *e.module().AddComputation("step"));
  state = open(inside);
  const Term step = state.back();
  state.pop_back();
  body(step, state);
  state.push_back(step + 1);
  inside.computation().set_root(FromResults(state));

  state = Results(first.With(
      e.Make(HloOpcode::kWhile, initial->shape(), {initial}, {}, {&condition.computation(), &inside.computation()})));
  state.pop_back();
  return state;
}

}  // namespace xla::formula
