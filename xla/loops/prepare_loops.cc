#include "xla/loops/prepare_loops.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "xla/loops/clusters.h"
#include "xla/loops/index_maps.h"
#include "xla/loops/nest.h"
#include "xla/loops/reducers.h"
#include "xla/passes/loop_analysis.h"
#include "xla/passes/make.h"

namespace xla::loops {
namespace {

// Along memory, 32 lanes each add 128 terms. Across rows, few enough that the hardware prefetches them all.
constexpr int64_t kChunkAlongMemory = 4096;
constexpr int64_t kChunkAcrossRows = 32;
constexpr int64_t kLongestAlongMemory = 16384;
constexpr int64_t kLongestAcrossRows = 256;
constexpr int64_t kShortestMinorRun = 16;

// Broadcasts `x` so that its dimension i becomes places[i].
HloInstruction* Spread(Emitter& e, HloInstruction* x, IntSpan dims, const Ints& places) {
  Ints order = Sequence(std::ssize(places));
  std::ranges::sort(order, {}, [&](int64_t i) { return places[i]; });
  return MakeBroadcast(e, MakeTranspose(e, x, order), dims, Pick(places, order));
}

HloInstruction* ExpandDot(const HloInstruction& dot, Emitter& e) {
  HloInstruction* lhs = dot.operand(0);
  HloInstruction* rhs = dot.operand(1);
  const IntSpan lhs_batch = dot.ints(Attr::kLhsBatchDims);
  const IntSpan rhs_batch = dot.ints(Attr::kRhsBatchDims);
  const IntSpan lhs_summed = dot.ints(Attr::kLhsContractingDims);
  const IntSpan rhs_summed = dot.ints(Attr::kRhsContractingDims);
  const Ints lhs_free = Complement(lhs->shape().rank(), Joined(lhs_batch, lhs_summed));
  const Ints rhs_free = Complement(rhs->shape().rank(), Joined(rhs_batch, rhs_summed));

  // The summed dimensions go where they lie in the operands, so that "along memory" means the same for the product.
  int64_t first_summed = dot.shape().rank();
  if (!lhs_summed.empty() && !rhs_free.empty() && rhs_summed[0] < rhs_free.back()) first_summed -= std::ssize(rhs_free);
  if (!lhs_summed.empty() && rhs_free.empty() && !lhs_free.empty() && lhs_summed[0] < lhs_free.back())
    first_summed -= std::ssize(lhs_free);
  Ints summed = Sequence(std::ssize(lhs_summed));
  for (int64_t& dim : summed) dim += first_summed;
  Ints dims = ToInts(dot.dims());
  const Ints summed_sizes = Pick(lhs->dims(), lhs_summed);
  dims.insert(dims.begin() + first_summed, summed_sizes.begin(), summed_sizes.end());
  const Ints kept = Complement(std::ssize(dims), summed);

  const auto spread = [&](HloInstruction* x, IntSpan batch, IntSpan free, size_t first_free, IntSpan contracted) {
    const Ints from = Joined(Joined(batch, free), contracted);
    const Ints to =
        Joined(Joined(IntSpan(kept).first(batch.size()), IntSpan(kept).subspan(first_free, free.size())), summed);
    return Spread(e, x, dims, Pick(to, InversePermutation(from)));
  };
  HloInstruction* product =
      MakeElementwise(e, HloOpcode::kMultiply,
                      {spread(lhs, lhs_batch, lhs_free, lhs_batch.size(), lhs_summed),
                       spread(rhs, rhs_batch, rhs_free, lhs_batch.size() + lhs_free.size(), rhs_summed)});
  if (summed.empty()) return product;
  return MakeReduce(e, {product, MakeConstant(e, Literal::FromInteger(dot.type(), 0))}, summed,
                    MakeBinaryComputation(e.module(), HloOpcode::kAdd, dot.type()));
}

// The divisor of `extent` that is nearest to `wanted` within a factor of two, preferring whole vectors; or `wanted`.
int64_t ChunkSize(int64_t extent, int64_t wanted) {
  for (int64_t multiple : {32, 8, 1}) {
    for (int64_t distance = 0; distance <= wanted; ++distance) {
      for (int64_t size : {wanted + distance, wanted - distance / 2}) {
        if (size > 1 && size < extent && size % multiple == 0 && extent % size == 0) return size;
      }
    }
  }
  return wanted;
}

// Returns null if the reduction is short enough as it is.
HloInstruction* SplitReduce(Emitter& e, HloInstruction* x, HloInstruction* init, Ints reduced,
                            HloComputation* reducer) {
  std::ranges::sort(reduced);
  const IntSpan dims = x->dims();
  int64_t minor_run = 1;
  for (int64_t dim = x->shape().rank() - 1; dim >= 0 && (dims[dim] == 1 || Contains(reduced, dim)); --dim)
    minor_run *= dims[dim];
  const bool along_memory = minor_run >= kShortestMinorRun;
  if (Product(Pick(dims, reduced)) <= (along_memory ? kLongestAlongMemory : kLongestAcrossRows)) return nullptr;

  const auto reduce = [&](HloInstruction* array, HloInstruction* start, const Ints& over) {
    HloInstruction* split = SplitReduce(e, array, start, over, reducer);
    return split ? split : MakeReduce(e, {array, start}, over, reducer);
  };
  HloInstruction* identity = MakeConstant(e, IdentityOf(*PlainReducer(*reducer), x->type()));
  // The chunk is the reduced dimensions in `inner`, and a part of the next one out.
  const int64_t chunk = along_memory ? kChunkAlongMemory : kChunkAcrossRows;
  Ints inner;
  while (Product(Pick(dims, inner)) * dims[reduced.back()] <= 2 * chunk) {
    inner.insert(inner.begin(), reduced.back());
    reduced.pop_back();
  }
  const int64_t wanted = chunk / Product(Pick(dims, inner));
  if (wanted <= 2) return reduce(MakeReduce(e, {x, identity}, inner, reducer), init, reduced);

  const int64_t dim = reduced.back();
  const int64_t size = ChunkSize(dims[dim], wanted);
  const int64_t whole = dims[dim] / size * size;
  Ints chunked = ToInts(dims);
  chunked[dim] = size;
  chunked.insert(chunked.begin() + dim, whole / size);
  Ints within = Joined({dim}, inner);
  for (int64_t& each : within) ++each;
  HloInstruction* chunks = MakeReshape(e, MakeSliceInDim(e, x, dim, 0, whole), chunked);
  HloInstruction* result = reduce(MakeReduce(e, {chunks, identity}, within, reducer), init, reduced);
  if (whole == dims[dim]) return result;
  HloInstruction* rest = reduce(MakeSliceInDim(e, x, dim, whole, dims[dim]), identity, Joined(reduced, inner));
  return MakeElementwise(e, *PlainReducer(*reducer), {result, rest});
}

HloInstruction* WriteAt(Emitter& e, HloInstruction* array, HloInstruction* piece, IntSpan starts) {
  Instructions operands = {array, piece};
  for (int64_t start : starts) operands.push_back(MakeConstant(e, Literal::FromInteger(S64, start)));
  return e.Make(HloOpcode::kDynamicUpdateSlice, array->shape(), operands);
}

HloInstruction* ConcatenateInPlace(Emitter& e, const Shape& shape, InstructionSpan pieces, int64_t dim) {
  HloInstruction* array = e.Make(HloOpcode::kUninitialized, shape);
  Ints starts(shape.rank());
  for (HloInstruction* piece : pieces) {
    if (piece->dims()[dim] > 0) array = WriteAt(e, array, piece, starts);
    starts[dim] += piece->dims()[dim];
  }
  return array;
}

HloInstruction* PadInPlace(const HloInstruction& pad, Emitter& e) {
  HloInstruction* x = pad.operand(0);
  const IntSpan low = pad.ints(Attr::kPadLow);
  const IntSpan high = pad.ints(Attr::kPadHigh);
  int64_t minor = pad.shape().rank() - 1;
  while (minor >= 0 && pad.dims()[minor] == 1) --minor;
  if (minor < 0 || x->dims()[minor] == 1 || (low[minor] <= 0 && high[minor] <= 0) ||
      pad.ints(Attr::kPadInterior)[minor] > 0)
    return nullptr;
  // The other dimensions, and any cropping, stay with the pad.
  Ints other_low = ToInts(low);
  Ints other_high = ToInts(high);
  other_low[minor] = std::min<int64_t>(low[minor], 0);
  other_high[minor] = std::min<int64_t>(high[minor], 0);
  if (x->dims()[minor] + other_low[minor] + other_high[minor] <= 0) return MakeBroadcast(e, pad.operand(1), pad.dims());
  HloInstruction* middle = MakePad(e, x, pad.operand(1), other_low, other_high, pad.ints(Attr::kPadInterior));
  const auto edge = [&](int64_t size) {
    Ints dims = ToInts(pad.dims());
    dims[minor] = std::max<int64_t>(size, 0);
    return MakeBroadcast(e, pad.operand(1), dims);
  };
  return ConcatenateInPlace(e, pad.shape(), {edge(low[minor]), middle, edge(high[minor])}, minor);
}

// A copy of a tuple instruction for one user.
HloInstruction* OwnTuple(Emitter& e, HloInstruction* value) {
  return value->Is(HloOpcode::kTuple) ? e.Copy(*value, value->operands()) : value;
}

bool IsFloatProduct(const HloInstruction& x) { return x.Is(HloOpcode::kMultiply) && IsFloat(x.type()); }

const HloInstruction& BeforeBarriers(const HloInstruction& x) {
  const HloInstruction* source = &x;
  while (source->Is(HloOpcode::kOptimizationBarrier) || source->Is(HloOpcode::kAddDependency))
    source = source->operand(0);
  return *source;
}

bool FormMultiplyAddsIn(HloModule& module, HloComputation& computation) {
  const std::vector<Instructions> users = computation.Users();
  absl::flat_hash_set<const HloInstruction*> products;
  for (const HloInstruction* x : computation.instructions()) {
    if (IsFloatProduct(*x) && users[x->id()].size() == 1 && x != computation.root()) products.insert(x);
  }
  return Rewrite(module, computation, [&](HloInstruction& sum, Emitter& e) -> HloInstruction* {
    // A nest fuses a product into the sum over it, and cannot see its other users. A copy keeps the two apart.
    if (IsReduction(sum) && IsFloatProduct(BeforeBarriers(*sum.operand(0))) && !products.contains(sum.operand(0)) &&
        PlainReducer(*sum.callee()) == HloOpcode::kAdd) {
      sum.set_operand(0, e.Make(HloOpcode::kCopy, sum.operand(0)->shape(), {sum.operand(0)}));
    }
    const bool subtracts = sum.Is(HloOpcode::kSubtract);
    if (!subtracts && !sum.Is(HloOpcode::kAdd)) return nullptr;
    // Two products round alike, so that equal ones cancel, as in a cross product or a number times its conjugate.
    const bool takes_second = IsFloatProduct(*sum.operand(1));
    if (takes_second && IsFloatProduct(*sum.operand(0))) return nullptr;
    const HloInstruction* product = sum.operand(takes_second);
    if (!products.contains(product)) return nullptr;
    Instructions operands = {product->operand(0), product->operand(1), sum.operand(!takes_second)};
    HloInstruction*& negated = operands[takes_second ? 0 : 2];
    if (subtracts) negated = MakeElementwise(e, HloOpcode::kNegate, {negated});
    return MakeElementwise(e, HloOpcode::kFma, operands);
  });
}

}  // namespace

Pass ExpandDots() {
  return {"expand-dots", [](HloModule& module) {
            return Rewrite(module, [](HloInstruction& x, Emitter& e) {
              return x.Is(HloOpcode::kDot) ? ExpandDot(x, e) : nullptr;
            });
          }};
}

Pass SplitLongReductions() {
  return {"split-long-reductions", [](HloModule& module) {
            return Rewrite(module, [](HloInstruction& x, Emitter& e) -> HloInstruction* {
              if (!x.Is(HloOpcode::kReduce) || !PlainReducer(*x.callee())) return nullptr;
              return SplitReduce(e, x.operand(0), x.operand(1), ToInts(x.ints(Attr::kDimensions)), x.callee());
            });
          }};
}

Pass WritePiecesInPlace(bool (*only)(const HloInstruction&)) {
  return {"write-pieces-in-place", [only](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module)) {
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
                if (x.Is(HloOpcode::kWhile)) x.set_operand(0, OwnTuple(e, x.operand(0)));
                if (only && !only(x)) return nullptr;
                if (x.Is(HloOpcode::kConcatenate))
                  return ConcatenateInPlace(e, x.shape(), x.operands(), x.integer(Attr::kDimension));
                return x.Is(HloOpcode::kPad) ? PadInPlace(x, e) : nullptr;
              });
            }
            return changed;
          }};
}

Pass NoteTripCounts() {
  return {"note-trip-counts", [](HloModule& module) {
            for (const HloComputation* computation : module.computations()) {
              for (HloInstruction* loop : computation->instructions()) {
                if (!loop->Is(HloOpcode::kWhile)) continue;
                const std::optional<int64_t> trips = TripCount(*loop);
                loop->mutable_attributes().SetInts(Attr::kIntegerConfig, trips ? Ints{*trips} : Ints{});
              }
            }
            return false;
          }};
}

Pass FormMultiplyAdds() {
  return {"form-multiply-adds", [](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module))
              changed |= FormMultiplyAddsIn(module, *computation);
            return changed;
          }};
}

}  // namespace xla::loops
