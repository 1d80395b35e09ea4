// Random products, transforms and linear algebra.
#include <algorithm>

#include "xla/analysis/reducers.h"
#include "xla/testing/random_scope.h"

namespace xla::random_programs {
namespace {

// Multiplications in one product, per element of the program's budget. It keeps the evaluator to milliseconds.
constexpr int64_t kWorkPerElement = 100;

Value SumsOfProducts(Scope& s, HloOpcode opcode, const Value& a, const Value& b, Attributes attributes, int64_t terms) {
  PrimitiveType type = a.type();
  if (BitWidth(type) < 32 && s.dice.Percent(40)) type = IsFloat(type) ? F32 : S32;
  return {s.Emit(opcode, {a.hlo, b.hlo}, std::move(attributes), {}, Shape(type, {})),
          SumOf(ProductOf(a.facts, b.facts), terms, type)};
}

// Matrices with 2 on the diagonal, and so little elsewhere that every triangle and its inverse have norms below 3.
HloInstruction* WellConditioned(Scope& s, PrimitiveType type, IntSpan batch, int64_t n) {
  const Ints dims = Joined(batch, {n, n});
  const Value rest = s.Within(s.Operand(type, dims, Need::kWhole), 0.5 / std::max<int64_t>(n, 1));
  const Instructions indices = {s.Iota(S32, dims, batch.size()), s.Iota(S32, dims, batch.size() + 1)};
  return s.Emit(kSelect,
                {s.Compare(ComparisonDirection::kEq, indices[0], indices[1]), s.Splat(type, dims, 2).hlo, rest.hlo});
}

// A plain one has no groups, holes or reversals, and enough work that small filters are generated code.
void Convolve(Scope& s, bool is_plain) {
  Dice& dice = s.dice;
  const int64_t spatial = dice.OneOf({0, 1, 1, 2, 2, 2, 2, 3});
  const int64_t groups = is_plain ? 1 : dice.OneOf({1, 1, 1, 2, 3, 8});
  const bool batch_groups = dice.Percent(25);
  const int64_t widest = is_plain ? 24 : dice.budget() > 2000 ? 40 : 5;
  const int64_t depth = dice.Percent(25) ? 1 : dice.Between(1, CeilDiv(widest, groups));
  Ints input = {dice.Between(1, 3) * (batch_groups ? groups : 1), depth * (batch_groups ? 1 : groups)};
  Ints kernel = {groups * dice.Between(1, CeilDiv(widest, groups)), depth};
  const double positions =
      static_cast<double>(is_plain ? 200'000 : dice.budget()) / (input[0] * std::max(input[1], kernel[0])) / 3;
  Ints strides, low, high, base_dilations, dilations, reversals;
  for (int64_t d = 0; d < spatial; ++d) {
    const int64_t longest = 3 + static_cast<int64_t>(std::pow(positions, 1.0 / spatial));
    input.push_back(is_plain ? longest : dice.Between(1, longest));
    kernel.push_back(dice.Between(is_plain ? 2 : 1, std::min<int64_t>(input.back(), spatial == 3 ? 2 : 4)));
    strides.push_back(dice.OneOf({1, 1, 1, 2, 3}));
    low.push_back(dice.Between(input.back() > 2 ? -1 : 0, 2));
    high.push_back(dice.Between(input.back() > 2 ? -1 : 0, 2));
    base_dilations.push_back(is_plain ? 1 : dice.OneOf({1, 1, 1, 1, 2}));
    dilations.push_back(dice.OneOf({1, 1, 1, 1, 2}));
    reversals.push_back(!is_plain && dice.Percent(10));
  }
  for (int64_t d = dice.Percent(15) ? 0 : spatial; d < spatial; ++d) {  // A pointwise one.
    kernel[d + 2] = strides[d] = base_dilations[d] = 1;
    low[d] = high[d] = 0;
  }
  // Features first, features last, or any order.
  const int64_t style = is_plain ? dice.OneOf({1, 1, 2}) : dice.Between(0, 2);
  const auto placement = [&](bool is_kernel) {
    if (style != 1) return style == 0 ? Sequence(spatial + 2) : dice.Shuffled(Sequence(spatial + 2));
    return is_kernel ? Joined({spatial + 1, spatial}, Sequence(spatial))
                     : Joined({0, spatial + 1}, Complement(spatial + 1, {0}));
  };
  const Ints input_dims = placement(false), kernel_dims = placement(true), output_dims = placement(false);
  const PrimitiveType type = is_plain ? dice.OneOf({F32, F64}) : dice.Percent(15) ? BF16 : dice.Type(IsSummable);
  const Value x = s.Operand(type, Pick(input, InversePermutation(input_dims)), Need::kWhole);
  const Value w = s.Operand(type, Pick(kernel, InversePermutation(kernel_dims)), Need::kWhole);
  s.Keep(SumsOfProducts(s, kConvolution, x, w,
                        Attributes()
                            .SetInts(Attr::kInputDims, input_dims)
                            .SetInts(Attr::kKernelDims, kernel_dims)
                            .SetInts(Attr::kOutputDims, output_dims)
                            .SetInts(Attr::kWindowSizes, IntSpan(kernel).subspan(2))
                            .SetInts(Attr::kWindowStrides, strides)
                            .SetInts(Attr::kPadLow, low)
                            .SetInts(Attr::kPadHigh, high)
                            .SetInts(Attr::kBaseDilations, base_dilations)
                            .SetInts(Attr::kWindowDilations, dilations)
                            .SetInts(Attr::kWindowReversals, reversals)
                            .SetInt(Attr::kFeatureGroupCount, batch_groups ? 1 : groups)
                            .SetInt(Attr::kBatchGroupCount, batch_groups ? groups : 1),
                        Product(kernel) / kernel[0]));
}

}  // namespace

void AddDot(Scope& s) {
  const Need need = s.dice.Percent(80) ? Need::kWhole : Need::kBounded;
  Value lhs = s.Subject(need, IsSummable, s.dice.Percent(70) ? 2 : 1);
  if (lhs.rank() > 5) return;
  const Ints order = s.dice.Percent(50) ? Sequence(lhs.rank()) : s.dice.Shuffled(Sequence(lhs.rank()));
  const int64_t contracted = std::min<int64_t>(lhs.rank(), s.dice.OneOf({0, 1, 1, 1, 1, 1, 1, 2}));
  const int64_t batched = std::min<int64_t>(lhs.rank() - contracted, s.dice.OneOf({0, 0, 0, 0, 1, 1, 2}));
  Ints lhs_batch(order.begin(), order.begin() + batched), lhs_contracting(order.end() - contracted, order.end());
  Ints dims = Pick(lhs.dims(), Joined(lhs_batch, lhs_contracting));
  const int64_t depth = Product(Pick(lhs.dims(), lhs_contracting));
  int64_t room =
      2 * s.dice.budget() / std::max({int64_t{1}, Product(dims), lhs.elements() / std::max<int64_t>(depth, 1)});
  room = std::min(room, kWorkPerElement * s.dice.budget() / (lhs.elements() + 1));
  for (int64_t free = s.dice.OneOf({0, 1, 1, 1, 1, 1, 2}); free > 0; --free) {
    dims.push_back(std::min(std::max<int64_t>(room, 1), s.dice.Percent(70) ? s.dice.Size() : s.dice.Between(1, 300)));
    room /= std::max<int64_t>(dims.back(), 1);
  }
  const Ints place = s.dice.Percent(50) ? Sequence(dims.size()) : s.dice.Shuffled(Sequence(dims.size()));
  Value rhs = s.Operand(lhs.type(), Pick(dims, InversePermutation(place)), need);
  Ints rhs_batch(place.begin(), place.begin() + batched);
  Ints rhs_contracting(place.begin() + batched, place.begin() + batched + contracted);
  if (s.dice.Percent(30)) {
    std::swap(lhs, rhs);
    std::swap(lhs_batch, rhs_batch);
    std::swap(lhs_contracting, rhs_contracting);
  }
  Value result = SumsOfProducts(s, kDot, lhs, rhs,
                                Attributes()
                                    .SetInts(Attr::kLhsBatchDims, lhs_batch)
                                    .SetInts(Attr::kRhsBatchDims, rhs_batch)
                                    .SetInts(Attr::kLhsContractingDims, lhs_contracting)
                                    .SetInts(Attr::kRhsContractingDims, rhs_contracting),
                                depth);
  if (result.rank() > 0 && IsFloat(result.type()) && IsSummable(result.type()) && result.facts.bound < 1e4 &&
      s.dice.Percent(25)) {  // A dense layer.
    const Value bias = s.Operand(result.type(), {result.dims().back()}, Need::kWhole);
    result = s.Arithmetic(kAdd, result, {s.Broadcast(bias.hlo, result.dims(), {result.rank() - 1}), bias.facts});
    if (s.dice.Percent(60)) result.hlo = s.Emit(kMaximum, {result.hlo, s.Splat(result.type(), result.dims(), 0).hlo});
  }
  s.Keep(result);
}

// A dense layer on rows that are joined from gathered, broadcast and plain pieces.
void AddRepeatedRows(Scope& s) {
  Dice& dice = s.dice;
  const PrimitiveType type = dice.OneOf({F32, F64});
  const int64_t groups = dice.Between(2, 20), repeats = 300 / groups, columns = dice.Between(20, 50);
  if (s.depth() > 0 || groups * repeats * columns > 2 * dice.budget()) return;
  const Ints rows = dice.Percent(50) ? Ints{groups, repeats} : Ints{groups * repeats};
  const auto piece = [&]() -> Value {
    const int64_t depth = dice.OneOf({1, 3, 32, 37});
    const Ints dims = Joined(rows, {depth});
    if (dice.Percent(25)) return s.Operand(type, dims, Need::kWhole);
    const Value source = s.Operand(type, {groups, depth}, Need::kWhole);
    if (dice.Percent(40))
      return {s.Reshape(s.Broadcast(source.hlo, {groups, repeats, depth}, {0, 2}), dims), source.facts};
    Attributes attributes;
    attributes.SetInts(Attr::kWindowDims, {std::ssize(rows)}).SetInts(Attr::kCollapsedDims, {0});
    attributes.SetInts(Attr::kIndexMap, {0}).SetInts(Attr::kSliceSizes, {1, depth});
    attributes.SetInt(Attr::kIndexVectorDim, std::ssize(rows));
    const Value taken = {s.Emit(kGather, {source.hlo, s.Indices(S32, rows, groups - 1)}, attributes), source.facts};
    if (dice.Percent(60)) return taken;
    HloInstruction* flags = s.Broadcast(s.Operand(PRED, rows, Need::kExact).hlo, dims, Sequence(std::ssize(rows)));
    const Value fill = s.Splat(type, dims, 3);
    return {s.Emit(kSelect, {flags, taken.hlo, fill.hlo}), Either(taken.facts, fill.facts)};
  };
  Value x = piece();
  for (int64_t more = dice.Between(0, 2); more > 0; --more) {
    const Value next = piece();
    x = {s.Emit(kConcatenate, {x.hlo, next.hlo}, Attributes().SetInt(Attr::kDimension, x.rank() - 1)),
         Either(x.facts, next.facts)};
  }
  const int64_t depth = x.dims().back(), summed = dice.Between(0, 1);
  const Value matrix = s.Operand(type, summed == 0 ? Ints{depth, columns} : Ints{columns, depth}, Need::kWhole);
  s.Keep(SumsOfProducts(
      s, kDot, x, matrix,
      Attributes().SetInts(Attr::kLhsContractingDims, {x.rank() - 1}).SetInts(Attr::kRhsContractingDims, {summed}),
      depth));
}

// Of a product, and a little work after it, only slices are used, or a trace, or one element of each row.
void AddPartOfProduct(Scope& s) {
  Dice& dice = s.dice;
  const PrimitiveType type = dice.OneOf({F32, F32, F64, S32, C64});
  const int64_t batch = dice.Between(2, 4), n = dice.Between(16, 28), depth = dice.Between(2, 9);
  if (batch * n * n > dice.budget()) return;
  const bool is_batched = dice.Percent(50);
  const Value a = s.Operand(type, {batch, n, depth}, Need::kWhole);
  const Value b = s.Operand(type, is_batched ? Ints{batch, depth, n} : Ints{depth, n}, Need::kWhole);
  Attributes attributes;
  attributes.SetInts(Attr::kLhsContractingDims, {2}).SetInts(Attr::kRhsContractingDims, {is_batched});
  if (is_batched) attributes.SetInts(Attr::kLhsBatchDims, {0}).SetInts(Attr::kRhsBatchDims, {0});
  Value x = SumsOfProducts(s, kDot, a, b, attributes, depth);
  Ints places = Sequence(3);  // Of the product's dimensions in `x`.
  const auto sum = [&](HloInstruction* terms, const Ints& over) -> Value {
    return {s.Emit(kReduce, {terms, s.Constant(Literal::FromInteger(type, 0))},
                   Attributes().SetInts(Attr::kDimensions, over), {s.Binary(kAdd, type)}),
            SumOf(x.facts, Product(Pick(terms->dims(), over)), type)};
  };
  for (int64_t steps = dice.Between(0, 3); steps > 0; --steps) {
    if (dice.Percent(35)) {
      const Ints order = dice.Shuffled(Sequence(3));
      x.hlo = s.Emit(kTranspose, {x.hlo}, Attributes().SetInts(Attr::kDimensions, order));
      places = Pick(InversePermutation(order), places);
    } else if (dice.Percent(30)) {
      const int64_t dim = dice.Between(0, 2);
      const Value totals = sum(x.hlo, {dim});
      x = s.Arithmetic(kSubtract, x, {s.Broadcast(totals.hlo, x.dims(), Complement(3, {dim})), totals.facts});
    } else {
      x = s.Arithmetic(kAdd, x, s.Operand(type, x.dims(), Need::kWhole));
    }
  }
  const int64_t kind = dice.Between(0, 3);
  if (dice.Percent(50)) std::swap(places[1], places[2]);
  if (kind == 0) {
    const Instructions positions = {s.Iota(S32, x.dims(), places[1]), s.Iota(S32, x.dims(), places[2])};
    HloInstruction* flags = s.Compare(ComparisonDirection::kEq, positions[0], positions[1]);
    s.Keep(sum(s.Emit(kSelect, {flags, x.hlo, s.Splat(type, x.dims(), 0).hlo}),
               dice.Percent(50) ? Ints{places[1]} : Ints{places[1], places[2]}));
  } else if (kind == 1) {
    Ints sizes(3, 1);
    sizes[places[0]] = batch;
    Attributes taken;
    taken.SetInts(Attr::kWindowDims, {dice.Between(0, 1)})
        .SetInts(Attr::kSliceSizes, sizes)
        .SetInt(Attr::kIndexVectorDim, 1);
    taken.SetInts(Attr::kCollapsedDims, {places[2]}).SetInts(Attr::kIndexMap, {places[2]});
    taken.SetInts(Attr::kOperandBatchingDims, {places[1]}).SetInts(Attr::kIndicesBatchingDims, {0});
    s.Keep({s.Emit(kGather, {x.hlo, s.Indices(S32, {n, 1}, n - 1)}, taken), x.facts});
  }
  for (int64_t slices = kind - 1; slices > 0; --slices) {
    Ints starts, limits, strides;
    for (const int64_t extent : x.dims()) {
      starts.push_back(dice.Between(0, extent - 1));
      limits.push_back(dice.Between(starts.back() + 1, extent));
      strides.push_back(dice.OneOf({1, 1, 1, 2, 3}));
    }
    s.Keep({s.Slice(x.hlo, starts, limits, strides), x.facts});
  }
}

// A batch of products whose dimensions lie in any order. A large one has an operand that is zero outside a band.
void AddMatrixStack(Scope& s) {
  Dice& dice = s.dice;
  const PrimitiveType type = dice.OneOf({F32, F32, F64, BF16, S32, S8, C64});
  const bool is_banded = s.depth() == 0 && dice.Percent(20);
  const int64_t batch = dice.Between(2, is_banded ? 2 : 5), least = is_banded ? 130 : 24;
  const int64_t depth = dice.Between(least, least + 20), banded_side = is_banded ? dice.Between(0, 1) : -1;
  Values operands;
  Attributes attributes;
  for (const int side : {0, 1}) {
    const Ints place = dice.Shuffled(Sequence(3));
    const Ints dims = Pick(Ints{batch, dice.Between(least, least + 20), depth}, InversePermutation(place));
    Value& x = operands.emplace_back(s.Operand(type, dims, Need::kWhole));
    attributes.SetInts(side == 0 ? Attr::kLhsBatchDims : Attr::kRhsBatchDims, {place[0]});
    attributes.SetInts(side == 0 ? Attr::kLhsContractingDims : Attr::kRhsContractingDims, {place[2]});
    if (side != banded_side) continue;
    const Instructions positions = {s.Iota(S32, dims, place[1]), s.Iota(S32, dims, place[2])};
    HloInstruction* distance = s.Emit(kAbs, {s.Emit(kSubtract, positions)});
    HloInstruction* is_near =
        s.Compare(ComparisonDirection::kLt, distance, s.Splat(S32, dims, dice.Between(0, 16)).hlo);
    x.hlo = s.Emit(kSelect, {is_near, x.hlo, s.Splat(type, dims, 0).hlo});
  }
  Value result = SumsOfProducts(s, kDot, operands[0], operands[1], attributes, depth);
  result.hlo = s.Emit(kTranspose, {result.hlo}, Attributes().SetInts(Attr::kDimensions, dice.Shuffled(Sequence(3))));
  s.Keep(result);
}

// A wide product, some work on its rows and columns, and what uses it up: the form of an attention and its gradient.
void AddProductChain(Scope& s) {
  Dice& dice = s.dice;
  const PrimitiveType type = dice.Percent(70) ? dice.OneOf({F32, F32, F64, F64, BF16}) : dice.Type(IsSummable);
  const bool outgrows_cache = s.depth() == 0 && dice.Percent(15);
  const int64_t batch = dice.OneOf({1, 1, 2, 5}), m = outgrows_cache ? dice.Between(100, 400) : dice.Between(20, 70);
  const int64_t n = outgrows_cache ? (type == F64 ? 70'000 : 140'000) / (batch * m) + 1 : dice.Between(20, 70);
  const Ints dims = {batch, m, n};
  const auto small = [&](const Ints& extents) { return s.Operand(type, extents, Need::kWhole); };
  const auto dot = [&](const Value& a, int64_t a_summed, const Value& b, int64_t b_summed) -> Value {
    Attributes attributes;
    attributes.SetInts(Attr::kLhsBatchDims, {0}).SetInts(Attr::kLhsContractingDims, {a_summed});
    attributes.SetInts(Attr::kRhsBatchDims, {0}).SetInts(Attr::kRhsContractingDims, {b_summed});
    return {s.Emit(kDot, {a.hlo, b.hlo}, std::move(attributes), {}, Shape(type, {})),
            SumOf(ProductOf(a.facts, b.facts), a.dims()[a_summed], type)};
  };
  const auto product = [&] {
    const int64_t depth = dice.OneOf({2, 4, 12}), summed = dice.Between(1, 2);
    const Value a = small({batch, m, depth});
    return dot(a, 2, small(summed == 1 ? Ints{batch, depth, n} : Ints{batch, n, depth}), summed);
  };
  const auto reduce = [&](HloOpcode opcode, const Value& x, const Ints& over) -> Value {
    HloInstruction* start = s.Constant(IdentityOf(opcode, type));
    return {s.Emit(kReduce, {x.hlo, start}, Attributes().SetInts(Attr::kDimensions, over), {s.Binary(opcode, type)}),
            opcode == kAdd ? SumOf(x.facts, Product(Pick(dims, over)), type)
                           : Facts{x.facts.bound, x.facts.error, x.facts.whole, false}};
  };
  const auto spread = [&](const Value& x, int64_t along) {
    return Value{s.Broadcast(x.hlo, dims, Complement(3, {along})), x.facts};
  };
  if (type == F16) return;  // Its sums would overflow.

  Value wide = product();
  for (int64_t steps = dice.Between(0, 3); steps > 0; --steps) {
    const int64_t kind = dice.Between(0, 4), along = dice.OneOf({0, 1, 2, 2});
    if (kind == 0) wide = s.Arithmetic(kAdd, wide, spread(small(Pick(dims, Complement(3, {along}))), along));
    if (kind == 1 && !IsComplex(type))
      wide = s.Arithmetic(kSubtract, wide, spread(reduce(kMaximum, wide, {along}), along));
    if (kind == 2) wide = s.Arithmetic(kSubtract, wide, product());
    if (kind < 3) continue;
    const Instructions positions = {s.Iota(S32, {m, n}, 0), s.Iota(S32, {m, n}, 1)};
    HloInstruction* mask = s.Broadcast(
        s.Compare(dice.OneOf({ComparisonDirection::kGe, ComparisonDirection::kLt}), positions[0], positions[1]), dims,
        {1, 2});
    if (IsFloat(type) && IsWide(type) && dice.Percent(30)) {
      const Value scores = s.Within(wide, 2);
      HloInstruction* masked = s.Emit(kSelect, {mask, scores.hlo, s.Splat(type, dims, -1000).hlo});
      const Value weights = {s.Emit(kExp, {masked}), Rounded({8, 8 * scores.facts.error}, type, kFunctionUlps)};
      const Value totals = s.Arithmetic(kAdd, reduce(kAdd, weights, {2}), s.Splat(type, {batch, m}, 1));
      wide = {s.Emit(kDivide, {weights.hlo, spread(totals, 2).hlo}),
              Rounded({1, weights.facts.error + totals.facts.error}, type, 2)};
      continue;
    }
    const Value rest = s.Splat(type, dims, dice.OneOf({0, 0, 0, 3}));
    wide = {s.Emit(kSelect, {mask, (kind == 3 ? wide : rest).hlo, (kind == 3 ? rest : wide).hlo}),
            Either(wide.facts, rest.facts)};
  }
  for (int64_t users = dice.OneOf({1, 1, 2, 3}); users > 0; --users) {
    const int64_t summed = dice.Between(1, 2), kind = dice.Between(0, 9);
    const Value other = kind < 7 ? small({batch, dims[summed], dice.OneOf({3, 12, 35})}) : wide;
    s.Keep(kind < 4                     ? dot(wide, summed, other, 1)
           : kind < 7                   ? dot(other, 1, wide, summed)
           : kind < 9 || outgrows_cache ? reduce(kAdd, wide, kind == 7 ? Ints{summed} : Ints{0, summed})
                                        : wide);
  }
}

// A small graph of steps that are each worth a thread, and of which many do not depend on each other.
void AddSiblings(Scope& s) {
  Dice& dice = s.dice;
  if (s.depth() > 0 && dice.Percent(80)) return;
  const PrimitiveType type = dice.OneOf({F32, F32, F64, S32, BF16});
  const int64_t n = dice.Between(40, 90), m = dice.Between(400'000, 700'000) / (n * n);
  Values values = {s.Operand(type, {m, n}, Need::kWhole)};
  for (int64_t steps = dice.Between(2, 6); steps > 0; --steps) {
    const Value x = s.As(values[dice.Between(0, std::ssize(values) - 1)], type, Need::kWhole);
    const int64_t kind = dice.Between(0, 9);
    if (kind < 6) {
      const Value w = s.Operand(type, {n, n}, Need::kWhole);
      const Attributes attributes =
          Attributes().SetInts(Attr::kLhsContractingDims, {1}).SetInts(Attr::kRhsContractingDims, {dice.Between(0, 1)});
      values.push_back(
          {s.Emit(kDot, {x.hlo, w.hlo}, attributes, {}, Shape(type, {})), SumOf(ProductOf(x.facts, w.facts), n, type)});
    } else if (kind < 8) {
      const Value row = s.Operand(type, {1, n}, Need::kWhole);
      HloInstruction *start = s.Indices(S32, {}, m - 1), *zero = s.Splat(S32, {}, 0).hlo;
      values.push_back({s.Emit(kDynamicUpdateSlice, {x.hlo, row.hlo, start, zero}), Either(x.facts, row.facts)});
    } else {
      values.push_back(s.Arithmetic(kSubtract, x, values[0]));
    }
    s.Keep(values.back());
    if (values.back().facts.error > 0) values.pop_back();
  }
}

void AddConvolution(Scope& s) { Convolve(s, /*is_plain=*/false); }

void AddLargeConvolution(Scope& s) {
  if (s.depth() == 0 && s.dice.budget() > 2000) Convolve(s, /*is_plain=*/true);
}

void AddFft(Scope& s) {
  Value x = s.Subject(Need::kBounded, IsWide, 1);
  if (x.elements() == 0) return;
  const FftType type =
      IsComplex(x.type()) ? s.dice.OneOf({FftType::FFT, FftType::IFFT, FftType::IRFFT}) : FftType::RFFT;
  Ints lengths = ToInts(x.dims().last(s.dice.Between(1, std::min<int64_t>(x.rank(), 3))));
  if (type == FftType::IRFFT) lengths.back() = std::max<int64_t>(1, 2 * lengths.back() - s.dice.Between(1, 2));
  const auto count = static_cast<double>(Product(lengths));
  const double gain = type == FftType::FFT || type == FftType::RFFT ? count : 1;
  s.Keep({s.Emit(kFft, {x.hlo}, Attributes().SetInt(Attr::kFftType, type).SetInts(Attr::kFftLength, lengths)),
          Rounded({gain * x.facts.bound, gain * x.facts.error}, x.type(), 4 + 2 * std::log2(count))});
}

void AddLinearAlgebra(Scope& s) {
  const Value b = s.Subject(Need::kBounded, IsWide, 2);
  const IntSpan batch = b.dims().first(b.rank() - 2);
  const bool left = s.dice.Percent(50);
  const int64_t n = b.dims()[b.rank() - (left ? 2 : 1)];
  if (n > 200 || Product(batch) * n * n > 2 * s.dice.budget()) return;
  HloInstruction* a = WellConditioned(s, b.type(), batch, n);
  Attributes attributes = Attributes().SetInt(Attr::kLower, s.dice.Percent(50));
  if (s.dice.Percent(40)) return s.Keep({s.Emit(kCholesky, {a}, attributes), Rounded({2}, b.type(), n + 8)});
  attributes.SetInt(Attr::kLeftSide, left).SetInt(Attr::kUnitDiagonal, s.dice.Percent(30));
  attributes.SetInt(Attr::kTransposeA, s.dice.Between(0, 2));
  s.Keep({s.Emit(kTriangularSolve, {a, b.hlo}, attributes),
          Rounded({3 * b.facts.bound, 3 * b.facts.error}, b.type(), n + 8)});
}

void AddBatchNorm(Scope& s) {
  const Value x = s.Subject(Need::kWhole, [](PrimitiveType type) { return type == F32 || type == F64; }, 2);
  if (x.elements() == 0) return;
  const HloOpcode opcode = s.dice.OneOf({kBatchNormGrad, kBatchNormInference, kBatchNormTraining});
  const int64_t dimension = s.dice.Between(0, x.rank() - 1);
  Instructions operands = {x.hlo};
  while (operands.size() < OperandCount(opcode)) {
    const bool is_gradient = opcode == kBatchNormGrad && operands.size() == 4;
    const Value operand = s.Operand(x.type(), is_gradient ? x.dims() : x.dims().subspan(dimension, 1), Need::kWhole);
    operands.push_back(is_gradient ? operand.hlo : s.Emit(kAbs, {operand.hlo}));  // One of these is a variance.
  }
  // The large epsilon keeps the deviation above kSmallBound, so that normalised values are below 2.
  HloInstruction* results =
      s.Emit(opcode, operands,
             Attributes().SetInt(Attr::kDimension, dimension).SetNumber(Attr::kEpsilon, kSmallBound * kSmallBound));
  const double count = static_cast<double>(x.elements()) / x.dims()[dimension];
  const double roundings = 8 + std::min(count, 128.0);
  for (size_t i = 0; i < results->shape().Leaves().size(); ++i) {
    const double bound = kSmallBound * (i == 0 ? 6 : opcode == kBatchNormGrad ? 2 * count : 4 * kSmallBound);
    s.Keep({s.Element(results, i), Rounded({bound}, x.type(), roundings)});
  }
}

void AddRandomBits(Scope& s) {
  const RandomAlgorithm algorithm =
      s.dice.OneOf({RandomAlgorithm::kDefault, RandomAlgorithm::kThreeFry, RandomAlgorithm::kPhilox});
  const Value state =
      s.Operand(U64, {algorithm == RandomAlgorithm::kThreeFry ? 2 : s.dice.Between(2, 3)}, Need::kExact);
  const PrimitiveType type = s.dice.OneOf({U8, U16, U32, U32, U64});
  HloInstruction* both = s.Emit(kRngBitGenerator, {state.hlo}, Attributes().SetInt(Attr::kAlgorithm, algorithm), {},
                                ShapeUtil::MakeTupleShape({state.hlo->shape(), Shape(type, s.dice.Dims())}));
  s.Keep({s.Element(both, 0), {}});
  s.Keep({s.Element(both, 1), {}});
}

}  // namespace xla::random_programs
