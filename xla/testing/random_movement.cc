// Random operations that move elements.
#include <algorithm>

#include "xla/analysis/reducers.h"
#include "xla/testing/random_scope.h"

namespace xla::random_programs {
namespace {

PrimitiveType IndexType(Dice& dice) { return dice.OneOf({S32, S32, S32, S32, S32, S64, U32, U64, S8, U8, S16, U16}); }

// Other dimensions with the same product: neighbours are merged or split, or a 1 is put in.
Ints Regrouped(Dice& dice, Ints dims) {
  for (int64_t changes = dice.Between(1, 3); changes > 0; --changes) {
    const int64_t d = dice.Between(0, std::ssize(dims));
    if (d + 1 < dims.size() && (dims.size() > 4 || dice.Percent(50))) {
      dims[d + 1] *= dims[d];
      dims.erase(dims.begin() + d);
    } else if (dims.size() < 6) {
      int64_t factor = d == dims.size() ? 1 : dice.Between(1, 16);
      while (factor > 1 && dims[d] % factor != 0) --factor;
      if (factor > 1) dims[d] /= factor;
      dims.insert(dims.begin() + d, factor);
    }
  }
  return dice.Percent(15) ? dice.Shuffled(dims) : dims;
}

Value RandomSlice(Scope& s, const Value& x) {
  Ints starts(x.rank()), limits = ToInts(x.dims()), strides(x.rank(), 1);
  for (const int64_t d : s.dice.Subset(x.rank(), 60)) {
    starts[d] = s.dice.Between(0, limits[d] / 2);
    limits[d] -=
        s.dice.Between(0, s.dice.Percent(50) ? limits[d] / 8 : std::max<int64_t>(limits[d] - starts[d] - 1, 0));
    strides[d] = s.dice.OneOf({1, 1, 1, 2, 3});
  }
  return {s.Slice(x.hlo, starts, limits, strides), x.facts};
}

Value RandomPad(Scope& s, const Value& x) {
  Ints low(x.rank()), high(x.rank()), interior(x.rank());
  for (const int64_t d : s.dice.Subset(x.rank(), x.rank() > 3 ? 30 : 60)) {
    const int64_t most_cut = std::min<int64_t>(x.dims()[d] / 2, 3);
    low[d] = s.dice.Between(-most_cut, 4);
    high[d] = s.dice.Between(-most_cut, 4);
    interior[d] = s.dice.OneOf({0, 0, 0, 0, 1, 2});
  }
  const Value padding = s.Operand(x.type(), {}, x.facts.whole ? Need::kWhole : Need::kAnything);
  return {
      s.Emit(
          kPad, {x.hlo, padding.hlo},
          Attributes().SetInts(Attr::kPadLow, low).SetInts(Attr::kPadHigh, high).SetInts(Attr::kPadInterior, interior)),
      Either(x.facts, padding.facts)};
}

Value RandomConcatenate(Scope& s, const Value& x) {
  const int64_t dimension = s.dice.Between(0, x.rank() - 1);
  const bool repeats = s.dice.Percent(15);
  Instructions pieces = {x.hlo};
  Facts facts = x.facts;
  for (int64_t more = s.dice.OneOf({1, 1, 1, 2, 4}); more > 0; --more) {
    Ints dims = ToInts(x.dims());
    if (s.dice.Percent(60)) dims[dimension] = s.dice.Between(0, std::min<int64_t>(dims[dimension] + 1, 20));
    const Value piece = repeats ? x : s.Operand(x.type(), dims, x.facts.whole ? Need::kWhole : Need::kAnything);
    pieces.insert(pieces.begin() + s.dice.Between(0, std::ssize(pieces)), piece.hlo);
    facts = Either(facts, piece.facts);
  }
  return {s.Emit(kConcatenate, pieces, Attributes().SetInt(Attr::kDimension, dimension)), facts};
}

Ints WindowWithin(Dice& dice, IntSpan dims) {
  Ints sizes = ToInts(dims);
  for (int64_t& size : sizes) {
    if (size > 0 && dice.Percent(65)) size = dice.Percent(40) ? 1 : dice.Between(1, size);
  }
  return sizes;
}

Ints SmallWindow(Dice& dice, IntSpan dims) {
  Ints sizes = ToInts(dims);
  for (int64_t& size : sizes) size = std::min(size, dice.Between(1, 3));
  return sizes;
}

void AppendStarts(Scope& s, IntSpan dims, IntSpan window, Instructions& operands) {
  const PrimitiveType type = IndexType(s.dice);
  for (size_t d = 0; d < dims.size(); ++d) operands.push_back(s.Indices(type, {}, dims[d] - window[d]));
}

// What gather and scatter share.
struct Indexing {
  Attributes attributes;
  Ints slice_sizes;
  Ints windows;  // The dimensions of gather's result, or of scatter's updates.
  HloInstruction* indices;
  int64_t starts;  // How many windows there are.
};

enum class Windows : uint8_t { kAny, kSparse, kOneForEachMember };

// For an operand that is not empty.
Indexing RandomIndexing(Scope& s, IntSpan dims, Windows kind = Windows::kAny) {
  const bool is_sparse = kind == Windows::kSparse, is_single = kind == Windows::kOneForEachMember;
  Dice& dice = s.dice;
  const int64_t rank = std::ssize(dims);
  Indexing result{.slice_sizes = is_sparse ? SmallWindow(dice, dims) : WindowWithin(dice, dims)};
  const int64_t indexed = dice.Percent(50) ? 0 : dice.Between(0, rank - 1);
  Ints batching, collapsed, index_map, spanned;
  int64_t last_start = 0;
  for (int64_t d = 0; d < rank; ++d) {
    Ints& role = d != indexed && dice.Percent(is_single ? 60 : 20) ? batching
                 : dice.Percent(d == indexed ? 75 : 15)            ? collapsed
                                                                   : spanned;
    role.push_back(d);
    if (&role != &spanned) result.slice_sizes[d] = 1;
    const bool is_indexed = &role != &batching && (d == indexed || dice.Percent(30));
    if (is_single && &role == &spanned) result.slice_sizes[d] = is_indexed ? 1 : dims[d];
    if (!is_indexed) continue;
    const int64_t last = dims[d] - result.slice_sizes[d];
    last_start = index_map.empty() ? last : std::min(last_start, last);
    index_map.push_back(d);
  }

  // The indices have a dimension for each batching one, some of their own, and one for the index vector.
  Ints sizes = Pick(dims, batching);
  const Ints window = Pick(result.slice_sizes, spanned);
  for (int64_t more = dice.OneOf({0, 1, 1, 1, 1, 2}); more > 0; --more) {
    const int64_t room =
        is_single   ? 1
        : is_sparse ? 3
                    : std::max<int64_t>(2, dice.budget() / std::max<int64_t>(1, Product(sizes) * Product(window)));
    sizes.push_back(dice.Percent(50) ? std::min(room, dice.Size()) : dice.Between(1, room));
  }
  const Ints order = dice.Shuffled(Sequence(sizes.size()));
  sizes = Pick(sizes, order);
  result.starts = Product(sizes);
  const int64_t vector_dim = dice.Percent(70) ? sizes.size() : dice.Between(0, sizes.size());
  Ints indices_dims = sizes, indices_batching;
  if (index_map.size() > 1 || vector_dim < sizes.size() || dice.Percent(70)) {
    indices_dims.insert(indices_dims.begin() + vector_dim, index_map.size());
  }
  for (size_t i = 0; i < batching.size(); ++i) {
    indices_batching.push_back(PositionOf(order, i) + (PositionOf(order, i) >= vector_dim));
  }
  result.indices = s.Indices(IndexType(dice), indices_dims, last_start);

  Ints window_dims = Sequence(sizes.size() + window.size());
  if (dice.Percent(40)) window_dims = dice.Shuffled(window_dims);
  window_dims.erase(window_dims.begin(), window_dims.begin() + sizes.size());
  std::ranges::sort(window_dims);
  result.windows = sizes;
  for (size_t i = 0; i < window.size(); ++i) result.windows.insert(result.windows.begin() + window_dims[i], window[i]);
  result.attributes.SetInts(Attr::kWindowDims, window_dims)
      .SetInts(Attr::kCollapsedDims, collapsed)
      .SetInts(Attr::kIndexMap, dice.Shuffled(index_map))
      .SetInts(Attr::kOperandBatchingDims, batching)
      .SetInts(Attr::kIndicesBatchingDims, indices_batching)
      .SetInt(Attr::kIndexVectorDim, vector_dim);
  return result;
}

// An array of whole numbers after `count` small updates, each of which replaces values or adds to them.
Value SparselyUpdated(Scope& s, Value x, int64_t count, bool only_adds) {
  for (; count > 0; --count) {
    const bool adds = only_adds || s.dice.Percent(50);
    Instructions operands = {x.hlo};
    Value values;
    int64_t windows = 1;
    if (s.dice.Percent(50)) {
      const Ints window = SmallWindow(s.dice, x.dims());
      values = s.Operand(x.type(), window, Need::kWhole);
      AppendStarts(s, x.dims(), window, operands);
      HloInstruction* old = s.Emit(kDynamicSlice, operands, Attributes().SetInts(Attr::kSliceSizes, window));
      operands.insert(operands.begin() + 1, adds ? s.Emit(kAdd, {old, values.hlo}) : values.hlo);
      x.hlo = s.Emit(kDynamicUpdateSlice, operands);
    } else {
      const Indexing indexing = RandomIndexing(s, x.dims(), Windows::kSparse);
      values = s.Operand(x.type(), indexing.windows, Need::kWhole);
      windows = indexing.starts;
      Scope combiner(s, "combine");
      const Instructions two = {combiner.Parameter(Shape(x.type(), {})), combiner.Parameter(Shape(x.type(), {}))};
      HloComputation* callee = combiner.Finish(adds ? combiner.Emit(kAdd, two) : two[1]);
      x.hlo = s.Emit(kScatter, {x.hlo, indexing.indices, values.hlo}, indexing.attributes, {callee});
    }
    x.facts = Either(x.facts, values.facts);
    x.facts.bound += static_cast<double>(windows) * values.facts.bound;
    x.facts = Rounded(x.facts, x.type(), static_cast<double>(windows));
  }
  return x;
}

}  // namespace

// Whole-array operations that change few elements: a choice between versions of an array, or a sum with a sparse one.
void AddSparseChange(Scope& s) {
  const Value x = s.Subject(Need::kWhole, IsSummable, 1);
  if (x.elements() == 0 || x.rank() > 5) return;
  const Value zeros = s.Splat(x.type(), x.dims(), 0);
  const bool is_sum = s.dice.Percent(50);
  const Value a = SparselyUpdated(s, is_sum ? zeros : x, s.dice.Between(1, 3), is_sum);
  const Value b = SparselyUpdated(s, is_sum ? zeros : x, s.dice.OneOf({0, 0, 1, 2}), is_sum);
  Value result = a;
  if (!is_sum || s.dice.Percent(30)) {
    HloInstruction* mask = s.Operand(PRED, s.dice.Percent(50) ? IntSpan() : x.dims(), Need::kExact).hlo;
    const bool swaps = s.dice.Percent(50);
    result = {s.Emit(kSelect, {mask, swaps ? b.hlo : a.hlo, swaps ? a.hlo : b.hlo}), Either(a.facts, b.facts)};
  } else if (s.dice.Percent(50)) {
    result = {s.Emit(s.dice.OneOf({kAdd, kSubtract}), {a.hlo, b.hlo}), SumOf(Either(a.facts, b.facts), 2, x.type())};
  }
  if (is_sum) {
    Facts facts = Either(x.facts, result.facts);
    facts.bound += x.facts.bound;
    result = {s.Emit(s.dice.OneOf({kAdd, kSubtract}), {x.hlo, result.hlo}), Rounded(facts, x.type(), 8)};
  }
  result.facts.same_zeros = false;
  s.Keep(result);
}

// Concatenates that fuse with their users: a roll, a roll with a new edge, and a stack of a few arrays.
void AddPieces(Scope& s) {
  const Value x = s.Subject(Need::kWhole, IsSummable, 1);
  if (x.elements() == 0 || x.rank() > 5) return;
  const bool stacks = s.dice.Percent(30) && x.elements() <= s.dice.budget();
  const int64_t dimension = stacks ? x.rank() : s.dice.Percent(60) ? x.rank() - 1 : s.dice.Between(0, x.rank() - 1);
  Values pieces;
  if (stacks) {
    for (int64_t count = s.dice.Between(2, 8); count > 0; --count) {
      const Value piece = s.Operand(x.type(), x.dims(), Need::kWhole);
      pieces.push_back({s.Reshape(piece.hlo, Joined(x.dims(), {1})), piece.facts});
    }
  } else {
    const int64_t size = x.dims()[dimension];
    const int64_t shift = FloorMod(s.dice.Percent(60) ? s.dice.Between(-3, 3) : s.dice.Between(0, size), size);
    for (const auto& [start, limit] : {std::pair(shift, size), std::pair(int64_t{0}, shift)}) {
      Ints starts(x.rank()), limits = ToInts(x.dims());
      starts[dimension] = start;
      limits[dimension] = limit;
      pieces.push_back({s.Slice(x.hlo, starts, limits, Ints(x.rank(), 1)), x.facts});
      if (s.dice.Percent(25)) pieces.back() = s.Operand(x.type(), pieces.back().dims(), Need::kWhole);
    }
  }
  Instructions operands;
  Facts facts = x.facts;
  for (const Value& piece : pieces) {
    operands.push_back(piece.hlo);
    facts = Either(facts, piece.facts);
  }
  const Value joined = {s.Emit(kConcatenate, operands, Attributes().SetInt(Attr::kDimension, dimension)), facts};
  s.Keep(stacks || s.dice.Percent(30) ? joined : s.Arithmetic(kSubtract, joined, x));
}

// What is made in one pass only if it is large: a new interior for an array, or a concatenate of functions of one.
void AddLargePieces(Scope& s) {
  if (s.depth() > 0 || s.dice.Percent(50)) return;
  const bool updates = s.dice.Percent(75);
  const PrimitiveType type = updates ? s.dice.Type(IsSummable) : s.dice.OneOf({F64, S64});
  const int64_t rows = s.dice.Between(20, 150);
  const Ints dims = {rows, (updates ? 17'000 : 34'000) / rows};
  const Value x = s.Operand(type, dims, Need::kWhole);
  if (!updates) {
    const Value twice = s.Arithmetic(kAdd, x, x);
    const Attributes attributes = Attributes().SetInt(Attr::kDimension, s.dice.Between(0, 1));
    return s.Keep({s.Emit(kConcatenate, {twice.hlo, x.hlo}, attributes), Either(x.facts, twice.facts)});
  }
  Ints part;
  for (const int64_t extent : dims) part.push_back(extent - s.dice.Between(0, 3));
  const auto shifted = [&] {
    Ints starts, limits;
    for (const int d : {0, 1}) limits.push_back(starts.emplace_back(s.dice.Between(0, dims[d] - part[d])) + part[d]);
    return Value{s.Slice(x.hlo, starts, limits, {1, 1}), x.facts};
  };
  const Value first = shifted();
  const Value inner = s.Arithmetic(kAdd, first, shifted());
  Instructions operands = {s.dice.Percent(80) ? x.hlo : s.Splat(type, dims, 1).hlo, inner.hlo};
  while (operands.size() < 4) operands.push_back(s.Constant(Literal::FromInteger(S32, s.dice.Between(-1, 4))));
  s.Keep({s.Emit(kDynamicUpdateSlice, operands), Either(Either(x.facts, inner.facts), {1.01, 0, true})});
}

// Shifted parts of an array, stacked and reduced again as by a filter. A large stack is not stored.
void AddReducedStack(Scope& s) {
  Dice& dice = s.dice;
  const PrimitiveType type = dice.OneOf({F32, F64, F64, S64, S32});
  const int64_t layers = dice.Between(2, 20), rows = dice.Between(3, 90), dim = dice.Between(0, 2);
  const int64_t columns = s.depth() == 0 && dice.Percent(50) ? 280'000 / (ByteWidth(type) * layers * rows) + 1 : 5;
  const Value x = s.Operand(type, {rows + 2, columns + 2}, Need::kWhole);
  Ints dims = {rows, columns};
  dims.insert(dims.begin() + dim, 1);
  const Attributes along = Attributes().SetInt(Attr::kDimension, dim);
  Instructions pieces;
  for (int64_t i = 0; i < layers; ++i) {
    const int64_t row = dice.Between(0, 2), column = dice.Between(0, 2);
    pieces.push_back(s.Reshape(s.Slice(x.hlo, {row, column}, {row + rows, column + columns}, {1, 1}), dims));
    if (i + 1 == layers || dice.Percent(10)) pieces = {s.Emit(kConcatenate, pieces, along)};
  }
  Value stack = {pieces[0], x.facts};
  const auto reduce = [&](HloOpcode opcode, const Ints& over) -> Value {
    const Instructions operands = {stack.hlo, s.Constant(IdentityOf(opcode, type))};
    Facts facts = opcode == kAdd ? SumOf(stack.facts, Product(Pick(stack.dims(), over)), type) : stack.facts;
    facts.same_zeros = false;
    return {s.Emit(kReduce, operands, Attributes().SetInts(Attr::kDimensions, over), {s.Binary(opcode, type)}), facts};
  };
  int64_t layer_dim = dim;
  const auto spread = [&](const Value& y, IntSpan places) {
    return Value{s.Broadcast(y.hlo, stack.dims(), places), y.facts};
  };
  for (int64_t steps = dice.Between(0, 3); steps > 0; --steps) {
    const int64_t kind = dice.Between(0, 3);
    if (kind == 0)
      stack = s.Arithmetic(kSubtract, stack, spread(reduce(kMaximum, {layer_dim}), Complement(3, {layer_dim})));
    if (kind == 1) stack = s.Arithmetic(kMultiply, stack, spread(s.Operand(type, {layers}, Need::kWhole), {layer_dim}));
    if (kind == 2) stack = s.Arithmetic(kAdd, stack, s.Operand(type, stack.dims(), Need::kWhole));
    if (kind < 3) continue;
    const Ints order = dice.Shuffled(Sequence(3));
    stack.hlo = s.Emit(kTranspose, {stack.hlo}, Attributes().SetInts(Attr::kDimensions, order));
    layer_dim = PositionOf(order, layer_dim);
  }
  const HloOpcode opcode = dice.OneOf({kAdd, kAdd, kMinimum});
  s.Keep(reduce(opcode, dice.Percent(75) ? Ints{layer_dim} : dice.Subset(3, 70)));
}

void AddRearrangement(Scope& s) {
  const Value x = s.Subject(Need::kAnything);
  const HloOpcode opcode = s.dice.OneOf({kTranspose, kTranspose, kTranspose, kTranspose, kReshape, kReshape, kReshape,
                                         kReverse, kReverse, kCopy, kOptimizationBarrier, kBitcast});
  Attributes attributes;
  Shape declared;
  if (opcode == kTranspose) attributes.SetInts(Attr::kDimensions, s.dice.Shuffled(Sequence(x.rank())));
  if (opcode == kReverse) attributes.SetInts(Attr::kDimensions, s.dice.Subset(x.rank(), 60));
  if (opcode == kReshape || opcode == kBitcast) declared = Shape(x.type(), Regrouped(s.dice, ToInts(x.dims())));
  s.Keep({s.Emit(opcode, {x.hlo}, attributes, {}, declared), x.facts});
}

// A transposed matrix that meets straight ones, in a few operations or in many.
void AddWorkOnTranspose(Scope& s) {
  const PrimitiveType type = s.dice.Type(IsSummable);
  Ints dims = {s.dice.OneOf({1, 1, 3})};
  for (int side = 0; side < 2; ++side) dims.push_back(s.dice.OneOf<int64_t>({8, 16, 32, s.dice.Between(7, 50)}));
  const Value x = s.Operand(type, Pick(dims, {0, 2, 1}), Need::kWhole), y = s.Operand(type, dims, Need::kWhole);
  const Value transposed = {s.Emit(kTranspose, {x.hlo}, Attributes().SetInts(Attr::kDimensions, {0, 2, 1})), x.facts};
  Value result = transposed;
  for (int64_t steps = s.dice.Between(1, 12); steps > 0; --steps) {
    s.Keep(result);
    result = s.Arithmetic(kSubtract, s.dice.Percent(50) ? y : transposed, result);
  }
  s.Keep(result);
}

void AddResize(Scope& s) {
  const HloOpcode opcode = s.dice.OneOf({kSlice, kPad, kConcatenate, kBroadcast});
  const Value x = s.Subject(Need::kAnything, AnyType, opcode == kBroadcast ? 0 : 1);
  if (opcode == kSlice || x.elements() > s.dice.budget() || x.rank() > 5) return s.Keep(RandomSlice(s, x));
  if (opcode == kPad) return s.Keep(RandomPad(s, x));
  if (opcode == kConcatenate) return s.Keep(RandomConcatenate(s, x));
  const int64_t added = s.dice.Between(0, x.rank());
  Ints dims = ToInts(x.dims());
  dims.insert(dims.begin() + added, std::min(s.dice.Size(), 2 * s.dice.budget() / std::max<int64_t>(1, x.elements())));
  s.Keep({s.Broadcast(x.hlo, dims, Complement(dims.size(), {added})), x.facts});
}

void AddDynamicSlice(Scope& s) {
  const Value x = s.Subject(Need::kAnything, AnyType, 1);
  const Ints window = WindowWithin(s.dice, x.dims());
  Instructions operands = {x.hlo};
  AppendStarts(s, x.dims(), window, operands);
  s.Keep({s.Emit(kDynamicSlice, operands, Attributes().SetInts(Attr::kSliceSizes, window)), x.facts});
}

void AddDynamicUpdate(Scope& s) {
  const Value x = s.Subject(Need::kAnything, AnyType, 1);
  Value update;
  if (s.dice.Percent(30)) {  // A part of the array itself, which an update in place would overwrite as it reads.
    update = RandomSlice(s, x);
  } else {
    update = s.Operand(x.type(), WindowWithin(s.dice, x.dims()), x.facts.whole ? Need::kWhole : Need::kAnything);
  }
  Instructions operands = {x.hlo, update.hlo};
  AppendStarts(s, x.dims(), update.dims(), operands);
  s.Keep({s.Emit(kDynamicUpdateSlice, operands), Either(x.facts, update.facts)});
}

void AddGather(Scope& s) {
  const Value x = s.Subject(Need::kAnything, AnyType, 1);
  if (x.elements() == 0 || x.rank() > 5) return;
  Indexing indexing = RandomIndexing(s, x.dims());
  indexing.attributes.SetInts(Attr::kSliceSizes, indexing.slice_sizes);
  s.Keep({s.Emit(kGather, {x.hlo, indexing.indices}, indexing.attributes), x.facts});
}

// Single elements of each row of a table, whose rows may fit a few registers.
void AddLookUp(Scope& s) {
  const int64_t rows = s.dice.OneOf({1, 1, 3, 20}), count = s.dice.Between(2, 150);
  const int64_t size = s.dice.Between(2, s.dice.OneOf({9, 35, 140, 600}));
  const Value table = s.Operand(s.dice.Type(), {rows, size}, Need::kAnything);
  Attributes attributes;
  attributes.SetInts(Attr::kSliceSizes, {rows, 1}).SetInts(Attr::kWindowDims, {0}).SetInts(Attr::kCollapsedDims, {1});
  attributes.SetInts(Attr::kIndexMap, {1}).SetInt(Attr::kIndexVectorDim, 1);
  s.Keep({s.Emit(kGather, {table.hlo, s.Indices(IndexType(s.dice), {count}, size - 1)}, attributes), table.facts});
}

void AddScatter(Scope& s) {
  // A copy stands for the combiner that takes the update, so that the last duplicate wins.
  const HloOpcode opcode = s.dice.OneOf({kCopy, kCopy, kAdd, kAdd, kAdd, kMaximum, kMinimum, kMultiply});
  const Need need = opcode == kAdd ? Need::kWhole : Need::kAnything;
  const TypeFilter accepts = opcode == kCopy       ? AnyType
                             : opcode == kAdd      ? IsSummable
                             : opcode == kMultiply ? IsInteger
                                                   : IsOrdered;
  Values arrays = {s.Subject(need, accepts, 1)}, updates;
  if (arrays[0].elements() == 0 || arrays[0].rank() > 5) return;
  if (s.dice.Percent(15)) arrays.push_back(s.Operand(s.dice.Type(accepts), arrays[0].dims(), need));
  const bool is_one_hot = IsSummable(arrays[0].type()) && s.dice.Percent(25);
  if (is_one_hot) arrays[0] = s.Splat(arrays[0].type(), arrays[0].dims(), s.dice.OneOf({0, 0, 1}));
  const Indexing indexing =
      RandomIndexing(s, arrays[0].dims(), is_one_hot ? Windows::kOneForEachMember : Windows::kAny);

  Scope combiner(s, "combine");
  Instructions operands, combined;
  for (const Value& array : arrays) {
    operands.push_back(array.hlo);
    updates.push_back(s.Operand(array.type(), indexing.windows, need));
    combined.push_back(combiner.Parameter(Shape(array.type(), {})));
  }
  operands.push_back(indexing.indices);
  for (size_t i = 0; i < arrays.size(); ++i) {
    operands.push_back(updates[i].hlo);
    HloInstruction* update = combiner.Parameter(Shape(arrays[i].type(), {}));
    combined[i] = opcode == kCopy ? update : combiner.Emit(opcode, {combined[i], update});
  }
  HloComputation* callee = combiner.FinishScalars(combined);
  HloInstruction* scatter = s.Emit(kScatter, operands, indexing.attributes, {callee});
  for (size_t i = 0; i < arrays.size(); ++i) {
    Facts facts = Either(arrays[i].facts, updates[i].facts);
    if (opcode == kAdd) {
      facts.bound *= indexing.starts + 1;
      facts = Rounded(facts, arrays[i].type(), indexing.starts);
    }
    s.Keep({s.Element(scatter, i), facts});
  }
}

// As JAX writes x.at[1::2, :, 3:7], with its dimensions in any order. Now and then it leaves the array, or repeats.
void AddStridedScatter(Scope& s) {
  Dice& dice = s.dice;
  const HloOpcode opcode = dice.OneOf({kCopy, kAdd});
  const Need need = opcode == kAdd ? Need::kWhole : Need::kAnything;
  const Value x = s.Subject(need, opcode == kAdd ? IsSummable : AnyType, 1);
  if (x.elements() == 0) return;
  const Ints indexed = dice.Shuffled(Joined(dice.Subset(x.rank() - 1, 60), {x.rank() - 1}));
  Ints sizes = ToInts(x.dims()), starts(x.rank()), steps(x.rank()), collapsed, counts;
  for (const int64_t d : indexed) {
    starts[d] = dice.Between(dice.Percent(3) ? -1 : 0, std::min<int64_t>(sizes[d] - 1, 2));
    steps[d] = dice.OneOf({0, 1, 2, 2, 2, 3, 5});  // 0 for a window.
    sizes[d] = CeilDiv(sizes[d] - std::max<int64_t>(starts[d], 0), std::max<int64_t>(steps[d], 1));
    if (steps[d] == 0) continue;
    collapsed.push_back(d);
    counts.push_back(sizes[d] + dice.Percent(3));
  }
  if (opcode == kAdd && dice.Percent(5)) counts.push_back(2);
  const Ints column = Joined(counts, {1});
  Instructions components;
  for (const int64_t d : indexed) {
    HloInstruction* index = s.Splat(S32, column, static_cast<double>(starts[d])).hlo;
    if (steps[d] > 0) {
      HloInstruction* step = s.Splat(S32, column, static_cast<double>(steps[d])).hlo;
      index = s.Emit(kAdd, {s.Emit(kMultiply, {s.Iota(S32, column, PositionOf(collapsed, d)), step}), index});
    }
    components.push_back(index);
  }
  const Ints window = Pick(sizes, Complement(x.rank(), collapsed));
  Ints dims = Joined(counts, window), window_dims = dice.Shuffled(Sequence(std::ssize(dims)));
  window_dims.resize(window.size());
  std::ranges::sort(window_dims);
  dims = Pick(dims, InversePermutation(Joined(Complement(std::ssize(dims), window_dims), window_dims)));
  std::ranges::sort(collapsed);
  Attributes attributes;
  attributes.SetInts(Attr::kWindowDims, window_dims).SetInts(Attr::kCollapsedDims, collapsed);
  attributes.SetInts(Attr::kIndexMap, indexed).SetInt(Attr::kIndexVectorDim, std::ssize(counts));
  HloInstruction* indices = s.Emit(kConcatenate, components, Attributes().SetInt(Attr::kDimension, std::ssize(counts)));
  const Value updates = s.Operand(x.type(), dims, need);
  Scope combiner(s, "combiner");
  HloInstruction* old = combiner.Parameter(Shape(x.type(), {}));
  HloInstruction* update = combiner.Parameter(Shape(x.type(), {}));
  HloComputation* callee = combiner.FinishScalars({opcode == kAdd ? combiner.Emit(kAdd, {old, update}) : update});
  Facts facts = Either(x.facts, updates.facts);
  if (opcode == kAdd) {
    facts.bound *= 3;
    facts = Rounded(facts, x.type(), 2);
  }
  s.Keep({s.Emit(kScatter, {x.hlo, indices, updates.hlo}, attributes, {callee}), facts});
}

// Many thin pieces side by side, which are written in one pass if they are large.
void AddWideStack(Scope& s) {
  const PrimitiveType type = s.dice.OneOf({F32, F64, F64, S64, S16});
  const int64_t count = s.dice.Between(5, 24), rows = 280'000 / (ByteWidth(type) * count) + s.dice.Between(0, 20);
  if (s.depth() > 0 || rows * count > 2 * s.dice.budget()) return;
  const Value x = s.Operand(type, {rows, 3}, Need::kWhole);
  const Attributes along = Attributes().SetInt(Attr::kDimension, 1);
  Instructions pieces;
  Facts facts = x.facts;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = s.dice.Between(0, 2), end = s.dice.Percent(85) ? first + 1 : 3;
    Value piece = {s.Slice(x.hlo, {0, first}, {rows, end}, {1, 1}), x.facts};
    if (s.dice.Percent(60)) piece = s.Arithmetic(kAdd, piece, s.Splat(type, piece.dims(), static_cast<double>(i)));
    facts = Either(facts, piece.facts);
    pieces.push_back(piece.hlo);
    if (i + 1 == count || s.dice.Percent(8)) pieces = {s.Emit(kConcatenate, pieces, along)};
  }
  s.Keep({pieces[0], facts});
}

// Sorted indices in long runs, which start and end out of range.
void AddSegments(Scope& s) {
  const HloOpcode opcode = s.dice.OneOf({kAdd, kAdd, kMaximum});
  const PrimitiveType type = s.dice.Type([](PrimitiveType each) { return IsSummable(each) && IsOrdered(each); });
  const bool repays_threads = s.depth() == 0 && s.dice.Percent(25);
  const int64_t segments = repays_threads ? s.dice.Between(500, 900) : s.dice.Between(1, 9);
  const int64_t run = s.dice.Between(8, 20), count = (segments + 2) * run;
  const Value totals = s.Operand(type, {segments}, Need::kWhole), terms = s.Operand(type, {count}, Need::kWhole);
  Literal indices(Shape(S32, {count}));
  for (int64_t i = 0; i < count; ++i) indices.Set<int32_t>({i}, static_cast<int32_t>(i / run - 1));
  if (s.dice.Percent(30)) indices.Set<int32_t>({0}, static_cast<int32_t>(segments - 1));  // A broken promise.
  Attributes attributes;
  attributes.SetInts(Attr::kCollapsedDims, {0}).SetInts(Attr::kIndexMap, {0}).SetInt(Attr::kIndexVectorDim, 1);
  HloInstruction* scatter = s.Emit(kScatter, {totals.hlo, s.Input(std::move(indices)), terms.hlo},
                                   attributes.SetInt(Attr::kIndicesAreSorted, true), {s.Binary(opcode, type)});
  Facts facts = Either(totals.facts, terms.facts);
  facts.bound *= static_cast<double>(run + 2);
  s.Keep({scatter, Rounded(facts, type, static_cast<double>(run + 1))});
}

}  // namespace xla::random_programs
