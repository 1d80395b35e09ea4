// Batches of short records, such as particles or the cells of a grid. They are large enough for other layouts, packed
// axes and interiors, and their loops nest.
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

// The neighbours along one dimension, which wrap around or end in zeros.
Value Shifted(Scope& s, const Value& x) {
  const int64_t dim = s.dice.Between(0, x.rank() - 1), extent = x.dims()[dim];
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

// Another array of the same shape.
Value Partner(Scope& s, const Value& x) {
  const int64_t dim = s.dice.Between(0, x.rank() - 1), last = x.rank() - 1;
  const Ints others = Complement(x.rank(), {dim});
  switch (s.dice.Between(0, 5)) {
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
      const Ints order = s.dice.Shuffled(Sequence(x.rank()));
      return {s.Reshape(s.Emit(kTranspose, {x.hlo}, Attributes().SetInts(Attr::kDimensions, order)), x.dims()),
              x.facts};
    }
    case 3: {
      const int64_t field = s.dice.Between(0, x.dims()[dim] - 1);
      return {s.Broadcast(s.Reshape(Part(s, x, dim, field, field + 1).hlo, Pick(x.dims(), others)), x.dims(), others),
              x.facts};
    }
    default:
      return Shifted(s, Shifted(s, x));
  }
}

Value Steps(Scope& s, Value x, int nesting);

// Each trip also stores its state in a stack, of which one layer is read afterwards.
Value Loop(Scope& s, const Value& x, int nesting) {
  const int64_t trips = s.dice.Between(2, nesting == 0 ? 9 : 3);
  const Ints layer = Joined({1}, x.dims());
  HloInstruction* counter = s.Splat(S32, {}, 0).hlo;
  HloInstruction* initial = s.Emit(kTuple, {counter, x.hlo, s.Splat(x.type(), Joined({trips}, x.dims()), 0).hlo});

  Scope condition(s, "condition");
  HloInstruction* count = condition.Element(condition.Parameter(initial->shape()), 0);
  HloInstruction* verdict = condition.Compare(ComparisonDirection::kLt, count, condition.Splat(S32, {}, trips).hlo);

  Scope body(s, "body");
  HloInstruction* state = body.Parameter(initial->shape());
  const Value trip = {body.Element(state, 0), {}}, next = Steps(body, {body.Element(state, 1), kTame}, nesting + 1);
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

Value Steps(Scope& s, Value x, int nesting) {
  for (int64_t steps = s.dice.Between(1, 3); steps > 0; --steps) {
    if (nesting < kMaxNesting && s.dice.Percent(nesting == 0 ? 15 : 30)) {
      x = Loop(s, x, nesting);
    } else {
      const Value partner = Partner(s, x);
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
  s.Keep(Steps(s, s.Operand(type, Joined(batch, record), Need::kWhole), 0));
}

}  // namespace xla::random_programs
