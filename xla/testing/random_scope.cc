#include "xla/testing/random_scope.h"

#include <algorithm>
#include <numeric>

#include "xla/ir/float_format.h"
#include "xla/ir/shape_inference.h"

namespace xla::random_programs {
namespace {

// The squares of these are finite.
double LargestBound(PrimitiveType type) { return type == F16 ? 200 : 1e6; }

// Whether Scope::As can take `x` there. A value that is mostly error would show nothing.
bool CanBecome(const Value& x, PrimitiveType type, Need need) {
  if (x.facts.error == 0 || (need == Need::kAnything && type == x.type())) return true;
  return (need == Need::kAnything || need == Need::kBounded) && IsRoomy(type) && x.facts.bound <= LargestBound(type) &&
         x.facts.error < 0.1;
}

Tolerance ToleranceFor(const Facts& facts) {
  return facts.error == 0 && facts.same_zeros ? Tolerance() : ErrorSpec(facts.error);
}

}  // namespace

double Epsilon(PrimitiveType type) { return std::ldexp(1.0, -FormatOf(ComponentType(type)).mantissa_bits); }

Facts Either(const Facts& a, const Facts& b) {
  return {std::max(a.bound, b.bound), std::max(a.error, b.error), a.whole && b.whole, a.same_zeros && b.same_zeros};
}

Facts Rounded(Facts facts, PrimitiveType type, double roundings) {
  if (IsIntegral(type)) return {};
  facts.same_zeros &= !IsComplex(type);
  if (facts.whole && facts.bound * Epsilon(type) <= 1) return facts;
  constexpr double kMinNormalF16 = 0x1p-14;
  const double error = roundings * (IsComplex(type) ? 4 : 1) * Epsilon(type) * std::max(facts.bound, kMinNormalF16);
  return {facts.bound + error, facts.error + error, false, false};
}

Facts ProductOf(const Facts& a, const Facts& b) {
  return {a.bound * b.bound, a.bound * b.error + b.bound * a.error, a.whole && b.whole, a.same_zeros && b.same_zeros};
}

Facts SumOf(const Facts& terms, int64_t count, PrimitiveType type) {
  if (IsIntegral(type)) return {};
  const auto n = static_cast<double>(count);
  const Facts sum =
      Rounded({n * terms.bound, n * terms.error, terms.whole, false}, IsNarrowFloat(type) ? F32 : type, n + 1);
  if (!IsNarrowFloat(type)) return sum;
  // An exact sum in f32 is rounded once, the same way everywhere.
  const Facts narrow = sum.whole ? Facts{sum.bound * 1.01, 0, true, false} : Rounded(sum, type);
  return type == F16 && narrow.bound > 60000 ? Facts{kInfinity, sum.whole ? 0 : kInfinity, false, false} : narrow;
}

Dice::Dice(uint64_t seed) : random_(seed) {
  // The largest budget puts even a cheap loop on the thread pool.
  budget_ = OneOf({40, 300, 300, 2000, 2000, 2000, 10000, 40000, 120000});
  for (int i = 0; i < 3; ++i) {
    const int64_t near_vector_width = OneOf({4, 8, 16, 32, 64});
    sizes_.push_back(Percent(50) ? near_vector_width + Between(-1, 1) : Between(1, Percent(50) ? 70 : 6));
  }
  types_ = {OneOf({F32, F32, F32, F64, S32})};
  types_.push_back(Percent(50) ? types_[0] : static_cast<PrimitiveType>(Between(PRED, C128)));
}

int64_t Dice::Weighted(absl::Span<const int> weights) {
  int64_t position = 0;
  for (int64_t left = Between(0, std::reduce(weights.begin(), weights.end()) - 1); left >= weights[position];) {
    left -= weights[position++];
  }
  return position;
}

Ints Dice::Shuffled(Ints values) {
  for (int64_t i = 1; i < std::ssize(values); ++i) std::swap(values[i], values[Between(0, i)]);
  return values;
}

Ints Dice::Subset(int64_t count, int chance) {
  Ints subset;
  for (int64_t i = 0; i < count; ++i) {
    if (Percent(chance)) subset.push_back(i);
  }
  return subset;
}

PrimitiveType Dice::Type(TypeFilter accepts) {
  while (true) {
    const auto type = Percent(90) ? types_[Between(0, 1)] : static_cast<PrimitiveType>(Between(PRED, C128));
    if (accepts(type)) return type;
  }
}

int64_t Dice::Size() {
  if (Percent(75)) return sizes_[Between(0, 2)];
  return Percent(2) ? 0 : Between(1, Percent(60) ? 3 : 70);
}

Ints Dice::Dims(int64_t min_rank) {
  Ints dims(std::max<int64_t>(min_rank, OneOf({0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 5})));
  for (int64_t& size : dims) size = Size();
  if (dims.empty() || Product(dims) == 0) return dims;
  while (Product(dims) > budget_) {
    int64_t& size = dims[Between(0, std::ssize(dims) - 1)];
    size = Between(1, std::min<int64_t>(size, 5));
  }
  while (budget_ >= 10000 && Product(dims) < budget_ / 4) {
    int64_t& size = dims[Between(0, std::ssize(dims) - 1)];
    const int64_t longest = budget_ / (Product(dims) / size);
    size = Percent(25) ? Between(longest / 2, longest) : std::min(longest, Between(size + 1, 3 * size));
  }
  return dims;
}

Scope::Scope(RandomProgram& program, Dice& dice)
    : dice(dice), program_(program), computation_(program.module->AddComputation("main")) {}

Scope::Scope(Scope& caller, std::string name)
    : dice(caller.dice),
      program_(caller.program_),
      computation_(program_.module->AddComputation(std::move(name))),
      depth_(caller.depth_ + 1) {}

HloInstruction* Scope::Emit(HloOpcode opcode, InstructionSpan operands, Attributes attributes,
                            absl::Span<HloComputation* const> callees, Shape declared) {
  HloInstruction* hlo = computation_->Add(opcode, std::move(declared), operands, std::move(attributes), callees);
  Shape shape = InferShape(*hlo).value().WithDefaultLayout();  // A fault of the generator throws, and fails the test.
  if (shape.rank() > 1 && dice.Percent(3)) shape = shape.WithLayout(dice.Shuffled(Sequence(shape.rank())));
  hlo->set_shape(std::move(shape));
  return hlo;
}

HloInstruction* Scope::Constant(Literal literal) {
  const Shape shape = literal.shape();
  return computation_->Add(kConstant, shape, {}, Attributes().SetLiteral(std::move(literal)));
}

HloInstruction* Scope::Input(Literal literal) {
  if (depth_ > 0 || (literal.shape().elements() < 100 && dice.Percent(10))) return Constant(std::move(literal));
  const Shape& shape = program_.arguments.emplace_back(std::move(literal)).shape();
  return Parameter(dice.Percent(5) ? shape.WithLayout(dice.Shuffled(Sequence(shape.rank()))) : shape);
}

HloInstruction* Scope::Broadcast(HloInstruction* x, IntSpan dims, IntSpan operand_dims) {
  if (dims.empty()) return x;
  return Emit(kBroadcast, {x}, Attributes().SetInts(Attr::kDimensions, operand_dims), {}, Shape(x->type(), dims));
}

HloInstruction* Scope::Reshape(HloInstruction* x, IntSpan dims) {
  return x->dims() == dims ? x : Emit(kReshape, {x}, {}, {}, Shape(x->type(), dims));
}

HloInstruction* Scope::Slice(HloInstruction* x, IntSpan starts, IntSpan limits, IntSpan strides) {
  return Emit(kSlice, {x},
              Attributes()
                  .SetInts(Attr::kSliceStarts, starts)
                  .SetInts(Attr::kSliceLimits, limits)
                  .SetInts(Attr::kSliceStrides, strides));
}

HloInstruction* Scope::Iota(PrimitiveType type, IntSpan dims, int64_t dimension) {
  return Emit(kIota, {}, Attributes().SetInt(Attr::kDimension, dimension), {}, Shape(type, dims));
}

HloInstruction* Scope::Compare(ComparisonDirection direction, HloInstruction* a, HloInstruction* b, bool total) {
  return Emit(kCompare, {a, b},
              Attributes().SetInt(Attr::kDirection, direction).SetInt(Attr::kTotalOrder, total && IsFloat(a->type())));
}

HloInstruction* Scope::Element(HloInstruction* tuple, int64_t i) {
  return tuple->shape().IsTuple() ? Emit(kGetTupleElement, {tuple}, Attributes().SetInt(Attr::kIndex, i)) : tuple;
}

HloComputation* Scope::Finish(HloInstruction* root) {
  computation_->set_root(root);
  if (depth_ > 0) computation_->RemoveDeadInstructions();
  return computation_;
}

HloComputation* Scope::FinishScalars(Instructions results) {
  constexpr int64_t kMaxDetouredBudget = 300;  // The evaluator takes microseconds for each such call.
  if (dice.budget() <= kMaxDetouredBudget && dice.Percent(10)) {
    HloInstruction* pair = Broadcast(results[0], {2});
    results[0] =
        Reshape(Emit(kDynamicSlice, {pair, Splat(S32, {}, 1).hlo}, Attributes().SetInts(Attr::kSliceSizes, {1})), {});
  }
  return Finish(results.size() == 1 ? results[0] : Emit(kTuple, results));
}

HloComputation* Scope::Binary(HloOpcode opcode, PrimitiveType type) {
  Scope inner(*this, "combine");
  Instructions operands = {inner.Parameter(Shape(type, {})), inner.Parameter(Shape(type, {}))};
  if (dice.Percent(20)) std::swap(operands[0], operands[1]);
  HloInstruction* result = inner.Emit(opcode, operands);
  // Only a plain sum of narrow floats accumulates in f32.
  return IsNarrowFloat(type) ? inner.Finish(result) : inner.FinishScalars({result});
}

Value Scope::Splat(PrimitiveType type, IntSpan dims, double value) {
  const Facts facts{std::abs(value) * 1.01, 0, std::isfinite(value) && value == std::floor(value)};
  return {Broadcast(Constant(Literal::FromDouble(type, value)), dims), IsRoomy(type) ? facts : Facts{}};
}

Value Scope::Arithmetic(HloOpcode opcode, const Value& a, const Value& b) {
  Facts facts = ProductOf(a.facts, b.facts);
  if (opcode != kMultiply) {
    facts.bound = a.facts.bound + b.facts.bound;
    facts.error = a.facts.error + b.facts.error;
  }
  const Value result = {Emit(opcode, {a.hlo, b.hlo}), Rounded(facts, a.type())};
  Report(result.hlo, ToleranceFor(result.facts));
  return result;
}

Value Scope::Within(const Value& x, double radius) {
  if (x.facts.bound <= radius) return x;
  const double scale = std::ldexp(1.0, std::ilogb(radius / x.facts.bound / 1.05));
  return Arithmetic(kMultiply, x, Splat(x.type(), x.dims(), scale));
}

Value Scope::WithKnownBits(const Value& exact) {
  const bool given = depth_ == 0 && exact.hlo->Is(kParameter) && !IsNarrowFloat(exact.type());
  if (given || !IsFloat(exact.type()) || std::isfinite(exact.facts.bound)) return exact;
  HloInstruction* is_nan = Compare(ComparisonDirection::kNe, exact.hlo, exact.hlo);
  return {Emit(kSelect, {is_nan, Splat(exact.type(), exact.dims(), 1).hlo, exact.hlo}), exact.facts};
}

Value Scope::WithSameZeros(const Value& x) {
  if (x.facts.same_zeros) return x;
  Value sum = {Emit(kAdd, {x.hlo, Splat(x.type(), x.dims(), 0).hlo}), x.facts};  // -0 + 0 is +0.
  sum.facts.same_zeros = true;
  return sum;
}

Value Scope::Converted(Value x, PrimitiveType type) {
  if (x.type() == type) return x;
  if (IsComplex(x.type()) && !IsRoomy(type)) x.hlo = Emit(kReal, {x.hlo});
  const bool overflows = type == F16 && x.facts.bound > 60000;
  if (!IsIntegral(type) && !IsRoomy(type)) x = WithSameZeros(x);
  if (IsFloat(type) && BitWidth(type) < 8) x = WithKnownBits(x);  // It has no NaN, and keeps only the sign of one.
  Facts facts = x.facts;
  if (!IsRoomy(type)) {
    facts = {};
  } else if (x.type() == PRED) {
    facts = {1, 0, true};
  } else if (overflows) {
    facts = {.same_zeros = facts.same_zeros};
  } else if (facts.error > 0) {
    facts = Rounded(facts, type);
  } else if (!facts.whole || facts.bound * Epsilon(type) > 1) {
    facts.bound *= 1.01;
  }
  return {Emit(kConvert, {x.hlo}, {}, {}, Shape(type, x.dims())), facts};
}

Value Scope::Tamed(Value x, PrimitiveType type) {
  if (x.type() == PRED) return Converted(x, type);
  if (IsComplex(x.type())) x.hlo = Emit(dice.OneOf({kReal, kImag}), {x.hlo});
  if (!x.facts.whole && (!IsInteger(x.type()) || BitWidth(x.type()) < 8)) x = Converted(x, S32);
  x.hlo = Emit(kRemainder, {x.hlo, Splat(x.type(), x.dims(), 7).hlo});
  return {Converted(x, type).hlo, {6, 0, true, x.facts.same_zeros}};
}

Value Scope::As(Value x, PrimitiveType type, Need need) {
  const bool too_wild = need == Need::kWhole ? !x.facts.whole || x.facts.bound > kSmallBound
                                             : need == Need::kBounded && x.facts.bound > LargestBound(type);
  x = IsRoomy(type) && too_wild ? Tamed(x, type) : Converted(x, type);
  return need == Need::kExact ? WithSameZeros(x) : x;
}

Value Scope::Fresh(PrimitiveType type, IntSpan dims, Need need) {
  // A large constant would drown a failure's report.
  if (!dims.empty() && (depth_ > 0 ? Product(dims) > 24 : dice.Percent(4))) {
    HloInstruction* mixed = Iota(S32, dims, dice.Between(0, std::ssize(dims) - 1));
    if (dice.Percent(50)) mixed = Emit(kXor, {mixed, Reshape(Iota(S32, {Product(dims)}, 0), dims)});
    return As({mixed, {}}, type, Need::kWhole);
  }
  RandomValues values = RandomValues::kSmallWhole;
  if (need != Need::kWhole && dice.Percent(25)) values = RandomValues::kModerate;
  if ((!IsRoomy(type) || need == Need::kAnything || need == Need::kExact) && dice.Percent(35))
    values = RandomValues::kAnyBits;
  const double parts = IsComplex(type) ? 1.5 : 1;
  Facts facts;
  if (IsRoomy(type) && values == RandomValues::kSmallWhole) facts = {4 * parts, 0, true};
  if (IsRoomy(type) && values == RandomValues::kModerate) facts = {2 * parts};
  return {Input(RandomLiteral(Shape(type, dims), dice.Bits(), values)), facts};
}

std::optional<Value> Scope::Fitted(const Value& x, IntSpan dims) {
  if (x.elements() == Product(dims)) return Value{Reshape(x.hlo, dims), x.facts};
  Ints positions;
  for (size_t d = 0; d < dims.size() && positions.size() < x.rank(); ++d) {
    if (dims[d] == x.dims()[positions.size()]) positions.push_back(d);
  }
  if (positions.size() == x.rank()) return Value{Broadcast(x.hlo, dims, positions), x.facts};
  if (x.elements() < Product(dims)) return std::nullopt;
  const bool contains = x.rank() == dims.size() && std::ranges::equal(dims, x.dims(), std::less_equal());
  HloInstruction* whole = contains ? x.hlo : Reshape(x.hlo, {x.elements()});
  Ints starts, limits = contains ? ToInts(dims) : Ints{Product(dims)};
  for (size_t d = 0; d < limits.size(); ++d) {
    starts.push_back(dice.Between(0, whole->dims()[d] - limits[d]));
    limits[d] += starts[d];
  }
  return Value{Reshape(Slice(whole, starts, limits, Ints(limits.size(), 1)), dims), x.facts};
}

const Value& Scope::Recent() {
  const int64_t last = std::ssize(kept_) - 1;
  return kept_[dice.Percent(60) ? last : dice.Between(0, last)];
}

Value Scope::Subject(Need need, TypeFilter accepts, int64_t min_rank) {
  for (int tries = dice.Percent(7) ? 0 : 4; tries > 0 && !kept_.empty(); --tries) {
    const Value x = Recent();
    const PrimitiveType type = accepts(x.type()) ? x.type() : dice.Type(accepts);
    if (x.rank() >= min_rank && CanBecome(x, type, need)) return As(x, type, need);
  }
  const PrimitiveType type = dice.Type(accepts);
  const Ints dims = dice.Dims(min_rank);
  if (depth_ > 0) return Operand(type, dims, need);
  const Value x = Fresh(type, dims, need);
  Keep(x);
  return x;
}

Value Scope::Operand(PrimitiveType type, IntSpan dims, Need need) {
  for (int tries = depth_ > 0 ? 8 : dice.Between(0, 4); tries > 0 && !kept_.empty(); --tries) {
    const Value x = dice.Percent(50) ? Recent() : kept_[dice.Between(0, std::ssize(kept_) - 1)];
    if (!CanBecome(x, type, need) || (x.dims() != dims && dice.Percent(50))) continue;
    if (const std::optional<Value> fitted = Fitted(x, dims)) return As(*fitted, type, need);
  }
  return Fresh(type, dims, need);
}

HloInstruction* Scope::Indices(PrimitiveType type, IntSpan dims, int64_t last) {
  if (counter && dims.empty() && dice.Percent(60)) return Converted({counter, {}}, type).hlo;
  if ((depth_ > 0 && Product(dims) > 24) || dice.Percent(20)) {
    HloInstruction* any = Operand(type, dims, Need::kExact).hlo;
    return dice.Percent(20) ? any : Emit(kRemainder, {any, Splat(type, dims, last + 2.0).hlo});
  }
  Literal indices(Shape(type, dims));
  for (int64_t i = 0; i < Product(dims); ++i) {
    indices.SetInteger(i, dice.Percent(85)   ? dice.Between(0, last)
                          : dice.Percent(50) ? dice.Between(-2, last + 2)
                                             : dice.Bits());
  }
  return dims.empty() && dice.Percent(30) ? Constant(indices) : Input(indices);
}

void Scope::Keep(const Value& value) {
  const Facts facts = IsRoomy(value.type()) ? value.facts : Facts{};
  if (!std::isfinite(facts.error)) return;
  if (value.elements() <= 4 * dice.budget()) kept_.push_back({value.hlo, facts});
  Report(value.hlo, ToleranceFor(facts));
}

void Scope::Report(HloInstruction* hlo, Tolerance tolerance) {
  if (depth_ == 0) program_.tolerances[hlo] = tolerance;
}

}  // namespace xla::random_programs
