// Batches of short records, such as particles or the cells of a grid. They are large enough for other layouts, packed
// axes and interiors, and their loops nest. In an ensemble the members seldom meet, so it is cut into blocks.
#include "xla/testing/random_scope.h"

namespace xla::random_programs {
namespace {

constexpr int kMaxNesting = 2;
constexpr Facts kTame = {kSmallBound, 0, true, false};

Value Part(Scope& s, const Value& x, int64_t dim, int64_t start, int64_t limit) {
  Ints starts(x.rank()), limits = ToInts(x.dims());
  starts[dim] = start;
  limits[dim] = limit;
  return {s.Slice(x.hlo, starts, limits, Ints(x.rank(), 1)), x.facts};
}

// The neighbours along one dimension from `first` on, which wrap around or end in zeros.
Value Shifted(Scope& s, const Value& x, int64_t first) {
  const int64_t dim = s.dice.Between(first, x.rank() - 1), extent = x.dims()[dim];
  const int64_t cut = s.dice.Percent(50) ? 1 : extent - 1;
  if (s.dice.Percent(50)) {
    const Value head = Part(s, x, dim, 0, cut), tail = Part(s, x, dim, cut, extent);
    return {s.Emit(kConcatenate, {tail.hlo, head.hlo}, Attributes().SetInt(Attr::kDimension, dim)), x.facts};
  }
  Ints low(x.rank()), high = low;
  high[dim] = -(low[dim] = cut == 1 ? 1 : -1);
  const Attributes padding = Attributes()
                                 .SetInts(Attr::kPadLow, low)
                                 .SetInts(Attr::kPadHigh, high)
                                 .SetInts(Attr::kPadInterior, Ints(x.rank()));
  return {s.Emit(kPad, {x.hlo, s.Splat(x.type(), {}, 0).hlo}, padding), x.facts};
}

// One part of each member, by an index of its own: x[arange(n), i].
Value OwnPart(Scope& s, const Value& x) {
  const Ints column = {x.dims()[0], 1}, rest = Complement(x.rank(), {1});
  HloInstruction* own = s.Indices(S32, column, x.dims()[1] - 1);
  HloInstruction* indices =
      s.Emit(kConcatenate, {s.Iota(S32, column, 0), own}, Attributes().SetInt(Attr::kDimension, 1));
  Attributes attributes;
  attributes.SetInts(Attr::kIndexMap, {0, 1}).SetInts(Attr::kCollapsedDims, {0, 1}).SetInt(Attr::kIndexVectorDim, 1);
  attributes.SetInts(Attr::kWindowDims, Complement(x.rank() - 1, {0}));
  if (s.dice.Percent(50)) {
    const Value part = s.Operand(x.type(), Pick(x.dims(), rest), Need::kWhole);
    return s.As({s.Emit(kScatter, {x.hlo, indices, part.hlo}, attributes, {s.Binary(kMaximum, x.type())}),
                 Either(x.facts, part.facts)},
                x.type(), Need::kWhole);
  }
  attributes.SetInts(Attr::kSliceSizes, Joined({1, 1}, x.dims().subspan(2)));
  return {s.Broadcast(s.Emit(kGather, {x.hlo, indices}, attributes), x.dims(), rest), x.facts};
}

// The same fields of each member, x[:, i], in the order of its second dimension.
Value SameParts(Scope& s, const Value& x) {
  Ints sizes = ToInts(x.dims());
  sizes[1] = 1;
  Attributes attributes;
  attributes.SetInts(Attr::kIndexMap, {1}).SetInts(Attr::kCollapsedDims, {1}).SetInt(Attr::kIndexVectorDim, 1);
  attributes.SetInts(Attr::kWindowDims, Complement(x.rank(), {1})).SetInts(Attr::kSliceSizes, sizes);
  return {s.Emit(kGather, {x.hlo, s.Indices(S32, {x.dims()[1], 1}, x.dims()[1] - 1)}, attributes), x.facts};
}

Value TimesMatrix(Scope& s, const Value& x) {
  const int64_t depth = x.dims().back();
  const Value matrix = s.Operand(x.type(), {depth, depth}, Need::kWhole);
  const Attributes attributes =
      Attributes().SetInts(Attr::kLhsContractingDims, {x.rank() - 1}).SetInts(Attr::kRhsContractingDims, {0});
  const Facts facts = SumOf(ProductOf(x.facts, matrix.facts), depth, x.type());
  return s.As(
      {s.Emit(kDot, {x.hlo, matrix.hlo}, attributes, {}, x.hlo->shape()), IsInteger(x.type()) ? Facts() : facts},
      x.type(), Need::kWhole);
}

// Another array of the same shape. It mixes no dimension before `first`.
Value Partner(Scope& s, const Value& x, int64_t first) {
  const int64_t dim = s.dice.Between(first, x.rank() - 1), last = x.rank() - 1;
  const Ints others = Complement(x.rank(), {dim});
  switch (s.dice.Between(0, first > 0 ? 9 : 5)) {
    case 0: {
      const Ints kept = s.dice.Subset(x.rank(), 50);
      const Value small = s.Operand(x.type(), Pick(x.dims(), kept), Need::kWhole);
      return {s.Broadcast(small.hlo, x.dims(), kept), small.facts};
    }
    case 1: {
      HloInstruction* initial = s.Splat(x.type(), {}, 0).hlo;
      HloInstruction* greatest = s.Emit(kReduce, {x.hlo, initial}, Attributes().SetInts(Attr::kDimensions, {last}),
                                        {s.Binary(kMaximum, x.type())});
      return {s.Broadcast(greatest, x.dims(), Sequence(last)), x.facts};
    }
    case 2: {
      const Ints order = Joined(Sequence(first), s.dice.Shuffled(Complement(x.rank(), Sequence(first))));
      return {s.Reshape(s.Emit(kTranspose, {x.hlo}, Attributes().SetInts(Attr::kDimensions, order)), x.dims()),
              x.facts};
    }
    case 3: {
      const int64_t field = s.dice.Between(0, x.dims()[dim] - 1);
      return {s.Broadcast(s.Reshape(Part(s, x, dim, field, field + 1).hlo, Pick(x.dims(), others)), x.dims(), others),
              x.facts};
    }
    case 6:
      return OwnPart(s, x);
    case 7:
      return SameParts(s, x);
    case 8:
      return TimesMatrix(s, x);
    case 9:
      return s.As({s.Iota(S32, x.dims(), 0), {}}, x.type(), Need::kWhole);
    default:
      return Shifted(s, Shifted(s, x, first), first);
  }
}

Value Steps(Scope& s, Value x, int nesting, bool is_ensemble);

// Each trip also stores its state in a stack, of which one layer is read afterwards.
Value Loop(Scope& s, const Value& x, int nesting, bool is_ensemble) {
  const int64_t trips = s.dice.Between(2, nesting == 0 ? 9 : 3);
  const Ints layer = Joined({1}, x.dims());
  HloInstruction* counter = s.Splat(S32, {}, 0).hlo;
  HloInstruction* initial = s.Emit(kTuple, {counter, x.hlo, s.Splat(x.type(), Joined({trips}, x.dims()), 0).hlo});

  Scope condition(s, "condition");
  HloInstruction* count = condition.Element(condition.Parameter(initial->shape()), 0);
  HloInstruction* verdict = condition.Compare(ComparisonDirection::kLt, count, condition.Splat(S32, {}, trips).hlo);

  Scope body(s, "body");
  HloInstruction* state = body.Parameter(initial->shape());
  const Value trip = {body.Element(state, 0), {}},
              next = Steps(body, {body.Element(state, 1), kTame}, nesting + 1, is_ensemble);
  HloInstruction* stack = body.Element(state, 2);
  Instructions update = {stack, body.Reshape(next.hlo, layer), trip.hlo};
  update.resize(2 + layer.size(), body.Splat(S32, {}, 0).hlo);
  stack = body.Emit(kDynamicUpdateSlice, update);
  HloInstruction* root = body.Emit(kTuple, {body.Arithmetic(kAdd, trip, body.Splat(S32, {}, 1)).hlo, next.hlo, stack});

  HloInstruction* loop = s.Emit(kWhile, {initial}, {}, {condition.Finish(verdict), body.Finish(root)});
  const Value last = {s.Element(loop, 1), kTame};
  if (s.dice.Percent(60)) return last;
  return s.Arithmetic(kAdd, last, {s.Reshape(Part(s, {s.Element(loop, 2), kTame}, 0, 1, 2).hlo, x.dims()), kTame});
}

// Each member counts down trips of its own, and mostly rests afterwards.
Value MaskedLoop(Scope& s, const Value& x, int nesting) {
  const Ints members = {x.dims()[0]};
  HloInstruction* trips = s.Emit(kAnd, {s.Indices(S32, members, 3), s.Splat(S32, members, 3).hlo});
  HloInstruction* initial = s.Emit(kTuple, {trips, x.hlo});
  const auto are_active = [&](Scope& inside, HloInstruction* left) {
    return inside.Compare(ComparisonDirection::kGt, left, inside.Splat(S32, members, 0).hlo);
  };

  Scope condition(s, "condition");
  HloInstruction* flags = are_active(condition, condition.Element(condition.Parameter(initial->shape()), 0));
  HloInstruction* verdict = condition.Emit(kReduce, {flags, condition.Splat(PRED, {}, 0).hlo},
                                           Attributes().SetInts(Attr::kDimensions, {0}), {condition.Binary(kOr, PRED)});

  Scope body(s, "body");
  HloInstruction* state = body.Parameter(initial->shape());
  HloInstruction *left = body.Element(state, 0), *before = body.Element(state, 1), *active = are_active(body, left);
  HloInstruction* next = Steps(body, {before, kTame}, nesting + 1, true).hlo;
  if (s.dice.Percent(90)) next = body.Emit(kSelect, {body.Broadcast(active, x.dims(), {0}), next, before});
  left = body.Emit(kSelect, {active, body.Emit(kSubtract, {left, body.Splat(S32, members, 1).hlo}), left});
  HloComputation* step = body.Finish(body.Emit(kTuple, {left, next}));
  return {s.Element(s.Emit(kWhile, {initial}, {}, {condition.Finish(verdict), step}), 1), kTame};
}

Value Branch(Scope& s, const Value& x, int nesting) {
  HloInstruction* chosen = s.Operand(PRED, {}, Need::kExact).hlo;
  std::vector<HloComputation*> branches;
  while (branches.size() < 2) {
    Scope branch(s, "branch");
    branches.push_back(branch.Finish(Steps(branch, {branch.Parameter(x.hlo->shape()), kTame}, nesting + 1, true).hlo));
  }
  return {s.Emit(kConditional, {chosen, x.hlo, x.hlo}, {}, branches), kTame};
}

Value Steps(Scope& s, Value x, int nesting, bool is_ensemble) {
  for (int64_t steps = s.dice.Between(1, 3) + is_ensemble; steps > 0; --steps) {
    if (nesting < kMaxNesting && s.dice.Percent(nesting > 0 ? 30 : is_ensemble ? 60 : 15)) {
      const int64_t kind = is_ensemble ? s.dice.Between(0, 4) : 0;
      x = kind < 3 ? Loop(s, x, nesting, is_ensemble) : kind == 3 ? MaskedLoop(s, x, nesting) : Branch(s, x, nesting);
    } else {
      const Value partner = Partner(s, x, is_ensemble && s.dice.Percent(95));
      x = s.Arithmetic(s.dice.OneOf({kAdd, kSubtract, kMultiply}), x, partner);
    }
    x = s.As(x, x.type(), Need::kWhole);
  }
  return x;
}

}  // namespace

void AddRecords(Scope& s) {
  if (s.depth() > 0) return;
  Ints record(s.dice.OneOf({1, 1, 2, 3}));
  for (int64_t& extent : record) extent = record.size() == 1 ? s.dice.Between(2, 20) : s.dice.Between(2, 4);
  const int64_t members = s.dice.OneOf({600, 1500, 9000}) / Product(record) + s.dice.Between(4, 40);
  const int64_t rows = s.dice.Between(2, 24);
  const Ints batch = s.dice.Percent(50) ? Ints{members} : Ints{rows, members / rows + 2};
  const PrimitiveType type = s.dice.OneOf({F32, F32, F32, F64, S32, S16, S8, U8});
  s.Keep(Steps(s, s.Operand(type, Joined(batch, record), Need::kWhole), 0, false));
}

// New records from some fields of others, which the caller has laid out.
void AddFields(Scope& s) {
  const int64_t length = s.dice.Between(2, 18), members = s.dice.Between(4, 150) * s.dice.OneOf({1, 1, 8});
  if (members * length > 4 * s.dice.budget()) return;
  const PrimitiveType type = s.dice.OneOf({F32, F32, F64, S32, S64, S16});
  Value x = s.Operand(type, {members, length}, Need::kWhole);
  if (s.dice.Percent(25)) x.hlo = s.Slice(x.hlo, {s.dice.Between(0, 1), 0}, ToInts(x.dims()), {2, 1});
  const auto field = [&] {
    const int64_t i = s.dice.Percent(30) ? length - 1 : s.dice.Between(0, length - 1);
    return Part(s, x, 1, i, i + 1);
  };
  Instructions fields;
  Facts facts = x.facts;
  for (int64_t count = s.dice.Percent(40) ? length : s.dice.Between(1, 8); count > 0; --count) {
    const Value first = field(), both = s.Arithmetic(s.dice.OneOf({kAdd, kSubtract}), first, field());
    facts = Either(facts, both.facts);
    fields.push_back(both.hlo);
  }
  s.Keep({s.Emit(kConcatenate, fields, Attributes().SetInt(Attr::kDimension, 1)), facts});
}

void AddEnsemble(Scope& s) {
  if (s.depth() > 0) return;
  Ints dims = {s.dice.Percent(50) ? s.dice.Between(2, 9) : s.dice.Between(30, 300)};
  if (s.dice.Percent(50)) dims.push_back(s.dice.Between(2, 5));
  dims.push_back(std::min<int64_t>(s.dice.Between(500, 2500) / Product(dims), 90) + 2);
  const PrimitiveType type = s.dice.OneOf({F32, F32, F64, S32, S16});
  s.Keep(Steps(s, s.Operand(type, dims, Need::kWhole), 0, true));
}

}  // namespace xla::random_programs
