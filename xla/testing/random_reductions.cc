// Random reductions, windows and sorts. Reducers are associative and commutative, and start from their identity.
#include <algorithm>

#include "xla/testing/random_scope.h"

namespace xla::random_programs {
namespace {

using enum ComparisonDirection;

// The elements that a reduce or reduce-window combines.
struct Extent {
  HloOpcode opcode;
  Attributes attributes;
  int64_t count;      // At most.
  bool may_be_empty;  // Then the initial value shows.
};

Extent AlongDimensions(IntSpan dims, IntSpan reduced) {
  const int64_t count = Product(Pick(dims, reduced));
  return {kReduce, Attributes().SetInts(Attr::kDimensions, reduced), count, count == 0};
}

Extent RandomWindow(Dice& dice, IntSpan dims, bool dilated) {
  const size_t rank = dims.size();
  Ints sizes(rank, 1), strides(rank, 1), low(rank), high(rank), base_dilations(rank, 1), dilations(rank, 1);
  const bool cumulative = dilated && dice.Percent(40) && Product(dims) > 0;
  const bool is_long = dilated && Product(dims) <= 8192 && dice.Percent(25);
  if (cumulative) {
    const int64_t d = dice.Between(0, rank - 1);
    sizes[d] = dims[d];
    (dice.Percent(70) ? low : high)[d] = dims[d] - 1;
  }
  for (const int64_t d : dice.Subset(cumulative ? 0 : rank, rank > 3 ? 40 : 70)) {
    if (dims[d] == 0 || Product(sizes) > (is_long ? 128 : 8)) continue;
    sizes[d] = dice.Between(1, std::min<int64_t>(dims[d], is_long ? 400 : dice.Percent(90) ? 4 : 20));
    strides[d] = dice.OneOf<int64_t>({1, 1, 2, 3, sizes[d]});
    const int64_t most_padding = std::min<int64_t>(sizes[d], 20) - 1;
    low[d] = dice.Between(dilated && dims[d] > 2 ? -1 : 0, most_padding);
    high[d] = dice.Between(0, most_padding);
    if (dilated && dice.Percent(15)) base_dilations[d] = 2;
    if (dilated && dice.Percent(15)) dilations[d] = dice.Between(2, 3);
  }
  return {kReduceWindow,
          Attributes()
              .SetInts(Attr::kWindowSizes, sizes)
              .SetInts(Attr::kWindowStrides, strides)
              .SetInts(Attr::kPadLow, low)
              .SetInts(Attr::kPadHigh, high)
              .SetInts(Attr::kBaseDilations, base_dilations)
              .SetInts(Attr::kWindowDilations, dilations),
          Product(sizes), Product(base_dilations) * Product(dilations) > 1 || std::ranges::min(low) < 0};
}

Extent RandomExtent(Dice& dice, IntSpan dims) {
  if (dice.Percent(30)) return RandomWindow(dice, dims, /*dilated=*/true);
  const int64_t rank = std::ssize(dims);
  return AlongDimensions(dims,
                         dice.Percent(50) ? Ints{dice.Between(0, rank - 1)} : dice.Shuffled(dice.Subset(rank, 65)));
}

HloInstruction* Identity(Scope& s, HloOpcode opcode, PrimitiveType type) {
  Literal identity = Literal::FromInteger(type, opcode == kMultiply ? 1 : opcode == kAnd ? -1 : 0);
  if ((opcode == kMaximum || opcode == kMinimum) && IsFloat(type)) {
    identity.SetDouble(0, opcode == kMaximum ? -kInfinity : kInfinity);
  } else if (opcode == kMaximum || opcode == kMinimum) {
    const uint64_t lowest = IsSigned(type) ? uint64_t{1} << (BitWidth(type) - 1) : 0;
    identity.SetBits(0, opcode == kMaximum ? lowest : ~lowest);
  }
  return s.dice.Percent(10) ? s.Input(identity) : s.Constant(identity);
}

bool HasExtremes(PrimitiveType type) { return IsIntegral(type) || IsRoomyFloat(type); }

Facts FactsOf(HloOpcode opcode, const Value& x, const Extent& extent) {
  if (opcode == kAdd) return SumOf(x.facts, extent.count, x.type());
  return extent.may_be_empty ? Either(x.facts, {}) : x.facts;
}

Value Reduced(Scope& s, HloOpcode opcode, const Value& x, const Extent& extent) {
  HloInstruction* identity = Identity(s, opcode, x.type());
  return {s.Emit(extent.opcode, {x.hlo, identity}, extent.attributes, {s.Binary(opcode, x.type())}),
          FactsOf(opcode, x, extent)};
}

// The reducer of JAX's argmax and argmin: the first NaN, or else the first extreme.
HloComputation* ArgReducer(Scope& caller, PrimitiveType type, PrimitiveType index_type, ComparisonDirection direction) {
  Scope s(caller, "extreme");
  HloInstruction* a = s.Parameter(Shape(type, {}));
  HloInstruction* i = s.Parameter(Shape(index_type, {}));
  HloInstruction* b = s.Parameter(Shape(type, {}));
  HloInstruction* j = s.Parameter(Shape(index_type, {}));
  HloInstruction* takes_value = s.Emit(kOr, {s.Compare(direction, a, b), s.Compare(kNe, a, a)});
  HloInstruction* wins_tie = s.Emit(kAnd, {s.Compare(kEq, a, b), s.Compare(kLt, i, j)});
  HloInstruction* takes_index = s.Emit(kOr, {takes_value, wins_tie});
  return s.Finish(s.Emit(kTuple, {s.Emit(kSelect, {takes_value, a, b}), s.Emit(kSelect, {takes_index, i, j})}));
}

void AddArgReduce(Scope& s) {
  const Value x = s.Subject(Need::kExact, HasExtremes, 1);
  const int64_t dimension = s.dice.Between(0, x.rank() - 1);
  const PrimitiveType index_type = s.dice.OneOf({S32, S32, S64});
  const bool largest = s.dice.Percent(50);
  const Instructions operands = {x.hlo, s.Iota(index_type, x.dims(), dimension),
                                 Identity(s, largest ? kMaximum : kMinimum, x.type()), s.Splat(index_type, {}, 0).hlo};
  HloInstruction* both = s.Emit(kReduce, operands, AlongDimensions(x.dims(), {dimension}).attributes,
                                {ArgReducer(s, x.type(), index_type, largest ? kGt : kLt)});
  if (s.dice.Percent(50)) s.Keep({s.Element(both, 0), {.same_zeros = false}});
  s.Keep({s.Element(both, 1), {}});
}

// As JAX sorts floats: zeros are equal, and NaNs come last.
HloInstruction* Canonical(Scope& s, HloInstruction* x) {
  HloInstruction* zero = s.Splat(x->type(), {}, 0).hlo;
  HloInstruction* number = s.Emit(kSelect, {s.Compare(kEq, x, zero), zero, x});
  return s.Emit(kSelect, {s.Compare(kNe, x, x), s.Constant(Literal::FromDouble(x->type(), NAN)), number});
}

}  // namespace

void AddReduce(Scope& s) {
  const HloOpcode opcode =
      s.dice.OneOf({kAdd, kAdd, kAdd, kAdd, kAdd, kMaximum, kMaximum, kMinimum, kMultiply, kAnd, kOr, kXor});
  Value x;
  if (opcode == kAdd) {
    x = s.Subject(s.dice.Percent(70) ? Need::kWhole : Need::kBounded, IsSummable, 1);
  } else if (opcode == kMultiply) {
    x = s.Subject(Need::kWhole, HasExtremes, 1);
    // Odd integers, and the signs of floats, have products that neither vanish nor overflow.
    const Value one = s.Splat(x.type(), x.dims(), 1);
    x = IsFloat(x.type())
            ? Value{s.Emit(kSign, {s.Arithmetic(kAdd, x, s.Splat(x.type(), x.dims(), 0.5)).hlo}), one.facts}
            : Value{s.Emit(kOr, {x.hlo, one.hlo}), {}};
  } else {
    x = s.Subject(Need::kAnything, opcode == kMaximum || opcode == kMinimum ? HasExtremes : IsIntegral, 1);
  }
  s.Keep(Reduced(s, opcode, x, RandomExtent(s.dice, x.dims())));
}

// As in the gradient of a bias, over rows that lie whole pages apart.
void AddColumnStatistics(Scope& s) {
  const PrimitiveType type = s.dice.OneOf({F32, F32, F64, S32, S64});
  const int64_t rows = s.dice.Between(45, 110), columns = 4096 / ByteWidth(type);
  if (s.depth() > 0 || rows * columns > s.dice.budget()) return;
  const Ints dims = s.dice.Percent(70) ? Ints{rows, columns} : Ints{2, rows / 2, columns};
  const Value a = s.Operand(type, dims, Need::kWhole), b = s.Operand(type, dims, Need::kWhole);
  const Value terms = s.Arithmetic(s.dice.OneOf({kAdd, kMultiply}), a, b);
  const Extent extent = AlongDimensions(dims, Sequence(std::ssize(dims) - 1));
  s.Keep(Reduced(s, s.dice.OneOf({kAdd, kAdd, kMaximum}), terms, extent));
  s.Keep(terms);
  if (s.dice.Percent(50)) return;
  s.Keep(s.Arithmetic(kSubtract, a, b));
  s.Keep(Reduced(s, kAdd, a, extent));
}

// A few terms for each pair of points, as in a distance, and then a reduction over the pairs.
void AddPairwiseTerms(Scope& s) {
  const PrimitiveType type = s.dice.OneOf({F32, F64, F64, S32, S64});
  const int64_t terms = s.dice.Between(2, 4), rows = s.dice.Between(5, 300);
  const int64_t columns = 132'000 / ByteWidth(type) / rows + 1;
  if (s.depth() > 0 || rows * columns > s.dice.budget()) return;
  const int64_t dim = s.dice.Between(0, 2);
  const Ints kept = Complement(3, {dim});
  Ints dims = {rows, columns};
  dims.insert(dims.begin() + dim, terms);
  const auto points = [&](int64_t missing) {
    const Ints own = Complement(3, {missing});
    const Value x = s.Operand(type, Pick(dims, own), Need::kWhole);
    return Value{s.Broadcast(x.hlo, dims, own), x.facts};
  };
  const Value first = points(kept[0]), second = points(kept[1]);
  Value x = s.Arithmetic(s.dice.OneOf({kSubtract, kMultiply}), first, second);
  if (s.dice.Percent(15)) s.Keep(x);
  if (s.dice.Percent(50)) x = s.Arithmetic(kMultiply, x, x);
  const Value pairs = Reduced(s, s.dice.OneOf({kAdd, kAdd, kMaximum}), x, AlongDimensions(dims, {dim}));
  if (s.dice.Percent(40)) s.Keep(pairs);
  s.Keep(Reduced(s, s.dice.OneOf({kAdd, kMinimum}), pairs, AlongDimensions(pairs.dims(), {s.dice.Between(0, 1)})));
}

// As in the mean of each colour of an image.
void AddManyShortRows(Scope& s) {
  const PrimitiveType type = s.dice.OneOf({F32, F32, F64, S32, S16, U8});
  const int64_t width = s.dice.OneOf({16, 32, 261}), row = s.dice.Between(2, 9);
  Ints dims = s.dice.Percent(50) ? Ints{s.dice.Between(2048, 2600), row} : Ints{2100 / width + 1, width, row};
  Ints reduced = Sequence(std::ssize(dims) - 1);
  if (s.dice.Percent(30)) {  // With a batch, before the rows or among them.
    dims.insert(dims.end() - 2, 2);
    ++reduced.back();
  }
  if (s.depth() > 0 || Product(dims) > 2 * s.dice.budget()) return;
  Value x = s.Operand(type, dims, Need::kWhole);
  if (s.dice.Percent(50)) {
    const Value centre = s.Operand(type, {row}, Need::kWhole);
    x = s.Arithmetic(kSubtract, x, {s.Broadcast(centre.hlo, dims, {x.rank() - 1}), centre.facts});
  }
  s.Keep(Reduced(s, s.dice.OneOf({kAdd, kAdd, kMaximum, kMinimum}), x, AlongDimensions(dims, reduced)));
}

// Each row of one array meets each of another, often enough for a register tile. The result may replace an array.
void AddAllPairs(Scope& s) {
  Dice& dice = s.dice;
  const PrimitiveType type = dice.OneOf({F32, F32, F64, S32});
  const int64_t columns = dice.OneOf({3, 8, 13, 16, 24, 40, 67}), depth = dice.Between(5, 70);
  const Ints extents = {std::max<int64_t>(70'000 / (columns * depth), 2) + dice.Between(0, 5), columns, depth};
  if (s.depth() > 0 || Product(extents) > 16 * dice.budget()) return;
  const Ints places = dice.Percent(60) ? Ints{0, 2, 1} : dice.Shuffled(Sequence(3));
  const Ints dims = Pick(extents, InversePermutation(places));
  const auto side = [&](int64_t missing) {
    const Ints own = Complement(3, {places[missing]});
    const Value x = s.Operand(type, Pick(dims, own), Need::kWhole);
    return Value{s.Broadcast(x.hlo, dims, own), x.facts};
  };
  const Value first = side(1), second = side(0);
  const Value terms = s.Arithmetic(dice.OneOf({kMultiply, kMultiply, kSubtract}), first, second);
  const Extent extent = AlongDimensions(dims, {places[2]});
  Value result = Reduced(s, dice.OneOf({kAdd, kAdd, kMaximum}), terms, extent);
  if (dice.Percent(20)) s.Keep(Reduced(s, kMinimum, terms, extent));
  if (dice.Percent(30)) s.Keep(result);
  for (int64_t more = dice.OneOf({0, 1, 8}); more > 0; --more) {
    Value other = s.Operand(type, result.dims(), Need::kWhole);
    if (dice.Percent(30)) other.hlo = s.Emit(kOptimizationBarrier, {s.Emit(kNegate, {other.hlo})});
    result = s.Arithmetic(kSubtract, result, other);
  }
  s.Keep(result);
}

// As in the gradient of an average pool.
void AddSumOverHoles(Scope& s) {
  const Value x = s.Subject(Need::kWhole, IsSummable, 1);
  if (x.elements() == 0) return;
  const Ints none(x.rank()), ones(x.rank(), 1);
  Ints low = none, high = none, holes = none, sizes = ones, strides = ones, dilations = ones;
  for (const int64_t d : s.dice.Subset(x.rank(), 50)) {
    if (Product(sizes) > 4) continue;
    holes[d] = s.dice.Between(1, 2);
    sizes[d] = s.dice.OneOf({holes[d] + 1, holes[d] + 1, 2 * holes[d] + 2, int64_t{3}});
    low[d] = s.dice.Percent(60) ? sizes[d] - 1 : s.dice.Between(-1, 4);
    high[d] = s.dice.Percent(60) ? sizes[d] - 1 : s.dice.Between(0, 4);
    if (s.dice.Percent(15)) strides[d] = s.dice.Between(2, 3);
    if (s.dice.Percent(10)) dilations[d] = 2;
  }
  HloInstruction* zero = s.Splat(x.type(), {}, 0).hlo;
  Attributes padding, window;
  padding.SetInts(Attr::kPadLow, low).SetInts(Attr::kPadHigh, high).SetInts(Attr::kPadInterior, holes);
  window.SetInts(Attr::kWindowSizes, sizes).SetInts(Attr::kWindowStrides, strides).SetInts(Attr::kPadLow, none);
  window.SetInts(Attr::kPadHigh, none).SetInts(Attr::kBaseDilations, ones).SetInts(Attr::kWindowDilations, dilations);
  HloInstruction* spread = s.Emit(kPad, {x.hlo, zero}, padding);
  s.Keep({s.Emit(kReduceWindow, {spread, zero}, window, {s.Binary(kAdd, x.type())}),
          SumOf(x.facts, Product(sizes), x.type())});
}

void AddVariadicReduce(Scope& s) {
  if (s.dice.Percent(50)) return AddArgReduce(s);
  const auto accepts = +[](PrimitiveType type) { return IsInteger(type) || type == F32 || type == F64; };
  Values arrays = {s.Subject(Need::kWhole, accepts, 1)};
  for (int64_t more = s.dice.Between(0, 2); more > 0; --more) {
    arrays.push_back(s.Operand(s.dice.Type(accepts), arrays[0].dims(), Need::kWhole));
  }
  const Extent extent = RandomExtent(s.dice, arrays[0].dims());
  Scope reducer(s, "combine");
  Instructions operands, totals;
  std::vector<Facts> facts;
  for (const Value& array : arrays) {
    operands.push_back(array.hlo);
    totals.push_back(reducer.Parameter(Shape(array.type(), {})));
  }
  for (size_t i = 0; i < arrays.size(); ++i) {
    const PrimitiveType type = arrays[i].type();
    const HloOpcode opcode = s.dice.OneOf({kAdd, kMaximum});
    HloInstruction *a = totals[i], *b = reducer.Parameter(Shape(type, {}));
    if (opcode == kMaximum && s.dice.Percent(30)) {
      totals[i] = reducer.Emit(kMaximum, {b, a});
    } else if (opcode == kAdd && s.dice.Percent(30)) {
      totals[i] = reducer.Emit(kAdd, {reducer.Emit(kOptimizationBarrier, {a}), b});
    } else if (opcode == kMaximum) {
      totals[i] = reducer.Emit(kSelect, {reducer.Compare(kGe, a, b), a, b});
    } else {
      totals[i] = reducer.Emit(kAdd, {a, b});
      // (1 + a)(1 + b) - 1, which no backend has a name for.
      if (IsInteger(type) && s.dice.Percent(50))
        totals[i] = reducer.Emit(kAdd, {totals[i], reducer.Emit(kMultiply, {a, b})});
    }
    operands.push_back(Identity(s, opcode, type));
    facts.push_back(FactsOf(opcode, arrays[i], extent));
    facts.back().same_zeros = false;
  }
  HloComputation* callee = reducer.FinishScalars(totals);
  HloInstruction* all = s.Emit(extent.opcode, operands, extent.attributes, {callee});
  for (size_t i = 0; i < arrays.size(); ++i) s.Keep({s.Element(all, i), facts[i]});
}

void AddRowPattern(Scope& s) {
  const bool softmax = s.dice.Percent(35);
  const auto accepts = +[](PrimitiveType type) { return IsInteger(type) || type == F32 || type == F64; };
  Value x = s.Subject(softmax ? Need::kBounded : Need::kWhole, softmax ? IsRoomyFloat : accepts, 1);
  if (x.elements() == 0) return;
  const Ints reduced = {s.dice.Percent(70) ? x.rank() - 1 : s.dice.Between(0, x.rank() - 1)};
  const Extent row = AlongDimensions(x.dims(), reduced);
  const auto spread = [&](HloOpcode opcode, const Value& rows) {
    const Value totals = Reduced(s, opcode, rows, row);
    s.Keep(totals);
    return Value{s.Broadcast(totals.hlo, rows.dims(), Complement(rows.rank(), reduced)), totals.facts};
  };
  if (softmax) {
    const Value shifted = s.Arithmetic(kSubtract, x, spread(kMaximum, x));
    if (shifted.facts.error > 0.1 || (x.type() == F16 && row.count > 10000)) return;
    // Each power is at most 1, and one of them is 1. Their errors are relative, and so is that of their sum.
    const Value powers = {s.Emit(kExp, {shifted.hlo}), Rounded({1, 1.2 * shifted.facts.error}, x.type(), 5)};
    const double error = 3 * powers.facts.error + SumOf({1.0 / row.count}, row.count, x.type()).error;
    return s.Keep({s.Emit(kDivide, {powers.hlo, spread(kAdd, powers).hlo}), Rounded({1.1, error}, x.type())});
  }
  // As in a normalisation: each row is combined with its own statistics, twice or more.
  for (int64_t passes = s.dice.Between(1, 3); passes > 0 && x.facts.error == 0; --passes) {
    const Value terms = s.dice.Percent(30) ? s.Arithmetic(kMultiply, x, x) : x;
    const Value totals = spread(s.dice.OneOf({kAdd, kAdd, kMaximum}), terms);
    x = s.Arithmetic(s.dice.OneOf({kSubtract, kAdd, kMultiply}), x, totals);
    if (x.facts.error == 0) x = s.As(x, x.type(), Need::kWhole);
  }
  s.Keep(x);
}

void AddSelectAndScatter(Scope& s) {
  const Value x = s.Subject(Need::kWhole, [](PrimitiveType type) { return IsSummable(type) && IsOrdered(type); }, 1);
  if (x.elements() == 0) return;
  const Extent window = RandomWindow(s.dice, x.dims(), /*dilated=*/false);
  const Value source = s.Operand(x.type(), Reduced(s, kMaximum, x, window).dims(), Need::kWhole);
  Scope select(s, "select");
  const Instructions pair = {select.Parameter(Shape(x.type(), {})), select.Parameter(Shape(x.type(), {}))};
  HloComputation* callees[] = {select.Finish(select.Compare(s.dice.OneOf({kGe, kGe, kLe}), pair[0], pair[1])),
                               s.Binary(kAdd, x.type())};
  const Facts facts{source.facts.bound * window.count, 0, true, false};
  s.Keep({s.Emit(kSelectAndScatter, {x.hlo, source.hlo, s.Splat(x.type(), {}, 0).hlo}, window.attributes, callees),
          Rounded(facts, x.type(), window.count)});
}

void AddSort(Scope& s) {
  Values arrays = {s.Subject(Need::kExact, IsOrdered, 1)};
  const Ints dims = ToInts(arrays[0].dims());
  const int64_t dimension = s.dice.Percent(60) ? dims.size() - 1 : s.dice.Between(0, dims.size() - 1);
  if (s.dice.Percent(25)) arrays.push_back(s.Operand(s.dice.Type(IsOrdered), dims, Need::kExact));
  const size_t keys = arrays.size();
  if (s.dice.Percent(40)) arrays.push_back({s.Iota(s.dice.OneOf({S32, S32, S64}), dims, dimension), {}});
  if (s.dice.Percent(25)) arrays.push_back(s.Operand(s.dice.Type(), dims, Need::kAnything));

  Scope less(s, "less");
  Instructions sides, operands;
  for (const Value& array : arrays) {
    sides.push_back(less.Parameter(Shape(array.type(), {})));
    sides.push_back(less.Parameter(Shape(array.type(), {})));
  }
  HloInstruction* before = nullptr;
  for (size_t i = keys; i-- > 0;) {
    HloInstruction *a = sides[2 * i], *b = sides[2 * i + 1];
    if (s.dice.Percent(15)) std::swap(a, b);
    const bool total = !std::isfinite(arrays[i].facts.bound) || s.dice.Percent(60);
    if (IsRoomyFloat(a->type()) && s.dice.Percent(50)) {
      a = Canonical(less, a);
      b = Canonical(less, b);
    } else {
      arrays[i] = s.WithKnownBits(arrays[i]);
      if (a->type() != PRED && s.dice.Percent(15)) {
        a = less.Emit(kAbs, {a});
        b = less.Emit(kAbs, {b});
      }
    }
    HloInstruction* by_key = less.Compare(s.dice.OneOf({kLt, kLt, kGt}), a, b, total);
    before = before ? less.Emit(kOr, {by_key, less.Emit(kAnd, {less.Compare(kEq, a, b, total), before})}) : by_key;
  }
  for (const Value& array : arrays) operands.push_back(array.hlo);
  HloInstruction* sorted =
      s.Emit(kSort, operands, Attributes().SetInt(Attr::kDimension, dimension).SetInt(Attr::kIsStable, true),
             {less.FinishScalars({before})});
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (i + 1 == arrays.size() || s.dice.Percent(70)) s.Keep({s.Element(sorted, i), arrays[i].facts});
  }
}

void AddTopK(Scope& s) {
  const Value x = s.WithKnownBits(s.Subject(Need::kExact, IsOrdered, 1));
  const int64_t length = x.dims().back();
  const int64_t k = std::min(length, s.dice.Between(1, s.dice.Percent(70) ? 8 : length + 1));
  HloInstruction* both =
      s.Emit(kTopK, {x.hlo}, Attributes().SetInt(Attr::kK, k).SetInt(Attr::kLargest, s.dice.Percent(70)));
  s.Keep({s.Element(both, 1), {}});
  s.Keep({s.Element(both, 0), x.facts});
}

}  // namespace xla::random_programs
