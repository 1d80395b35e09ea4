#include "xla/backends/cpu/passes/split_reductions.h"

#include <algorithm>
#include <tuple>

#include "xla/analysis/reducers.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {
namespace {

// Along memory, a chunk is as many terms as each lane can add accurately. Across rows, one lane adds all of it.
constexpr int64_t kTermsPerLane = 128;
constexpr int64_t kLanesAlongMemory = 32;
constexpr int64_t kChunkAcrossRows = 32;
constexpr int64_t kMaxAlongMemory =
    16384;  // For one that does not round, which is split only to be shared among threads.
constexpr int64_t kMaxAcrossRows = 256;
constexpr int64_t kMinMinorRun = 16;
constexpr int64_t kFoldedRows = 16;
constexpr int64_t kMinRowsForFolding = 2048;
constexpr int kMaxSourceDepth = 7;
constexpr int64_t kMaxReadsOfSource = 16;  // A smaller one is in the cache, or is a vector.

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

// The innermost dimension of the largest stored array that `x` is computed from. Of equals, the last dimension.
struct MinorDim {
  int64_t dim = -1;  // Of `x`.
  int64_t elements = 0;
};
MinorDim MinorDimInMemory(const HloInstruction& x, int depth = kMaxSourceDepth) {
  MinorDim found;
  if (depth > 0 && x.IsElementwise()) {
    for (const HloInstruction* operand : x.operands()) {
      const MinorDim own = MinorDimInMemory(*operand, depth - 1);
      if (std::tie(own.elements, own.dim) > std::tie(found.elements, found.dim)) found = own;
    }
  } else if (depth > 0 && (x.Is(HloOpcode::kTranspose) || x.Is(HloOpcode::kBroadcast))) {
    found = MinorDimInMemory(*x.operand(0), depth - 1);
    const IntSpan dims = x.ints(Attr::kDimensions);
    if (found.dim >= 0) found.dim = x.Is(HloOpcode::kBroadcast) ? dims[found.dim] : PositionOf(dims, found.dim);
  } else {
    found = {x.shape().rank() - 1, x.shape().elements()};
    while (found.dim >= 0 && x.dims()[found.dim] == 1) --found.dim;
  }
  return found;
}

bool FillsRegister(int64_t bytes) { return bytes == 16 || bytes >= 32; }

// Whether `x` is computed as cheaply with its rows side by side. A factor for each row would have to be shuffled, and
// costly work is better shared with its other users.
bool FoldsCheaply(const HloInstruction& x, int64_t rows_dim, int depth = kMaxSourceDepth) {
  if (x.Is(HloOpcode::kBroadcast)) return !Contains(x.ints(Attr::kDimensions), rows_dim);
  if (!x.IsElementwise()) return true;
  return depth > 0 && !HasTrait(x.opcode(), kCostly) && std::ranges::all_of(x.operands(), [&](const HloInstruction* y) {
           return FoldsCheaply(*y, rows_dim, depth - 1);
         });
}

// Returns null if the reduction is short enough as it is.
HloInstruction* SplitReduce(Emitter& e, HloInstruction* x, HloInstruction* init, Ints reduced,
                            HloComputation* reducer) {
  std::ranges::sort(reduced);
  const IntSpan dims = x->dims();
  int64_t minor_run = 1;
  for (int64_t dim = x->shape().rank() - 1; dim >= 0 && (dims[dim] == 1 || Contains(reduced, dim)); --dim)
    minor_run *= dims[dim];
  const MinorDim stored = Product(Pick(dims, reduced)) > kMaxAcrossRows ? MinorDimInMemory(*x) : MinorDim();
  const bool is_transposed = stored.dim >= 0 && !Contains(reduced, stored.dim) && dims[stored.dim] >= kMinMinorRun &&
                             stored.elements * kMaxReadsOfSource >= x->shape().elements();
  const bool along_memory = minor_run >= kMinMinorRun && !is_transposed;
  const int64_t chunk = along_memory ? kTermsPerLane * std::min(minor_run, kLanesAlongMemory) : kChunkAcrossRows;
  const bool rounds = IsFloat(x->type()) && PlainReducer(*reducer) == HloOpcode::kAdd;
  if (Product(Pick(dims, reduced)) <= (!along_memory ? kMaxAcrossRows : rounds ? chunk : kMaxAlongMemory))
    return nullptr;

  const auto reduce = [&](HloInstruction* array, HloInstruction* start, const Ints& over) {
    HloInstruction* split = SplitReduce(e, array, start, over, reducer);
    return split ? split : MakeReduce(e, {array, start}, over, reducer);
  };
  HloInstruction* identity = MakeConstant(e, IdentityOf(*PlainReducer(*reducer), x->type()));
  // Cuts `dim` into groups of `size`. `first` reduces those in part, and leaves the dimensions in `second`.
  const auto in_groups = [&](int64_t dim, int64_t size, absl::FunctionRef<HloInstruction*(HloInstruction*)> first,
                             const Ints& second) {
    const int64_t whole = dims[dim] / size * size;
    Ints grouped = ToInts(dims);
    grouped[dim] = size;
    grouped.insert(grouped.begin() + dim, whole / size);
    HloInstruction* result = reduce(first(MakeReshape(e, MakeSliceInDim(e, x, dim, 0, whole), grouped)), init, second);
    if (whole == dims[dim]) return result;
    HloInstruction* rest = reduce(MakeSliceInDim(e, x, dim, whole, dims[dim]), identity, reduced);
    return MakeElementwise(e, *PlainReducer(*reducer), {result, rest});
  };
  // Several short rows side by side fill the vectors.
  const int64_t last = reduced.back(), row = Product(dims.subspan(last + 1));
  if (stored.dim > last && row < kMinMinorRun && !FillsRegister(row * ByteWidth(x->type())) &&
      Product(Pick(dims, reduced)) >= kMinRowsForFolding &&
      (dims[last] % kFoldedRows == 0 || dims[last] >= kMaxAcrossRows) && FoldsCheaply(*x, last)) {
    return in_groups(last, kFoldedRows, [&](HloInstruction* groups) { return reduce(groups, identity, reduced); },
                     {last + 1 - std::ssize(reduced)});
  }

  // The chunk is the reduced dimensions in `inner`, and a part of the next one out.
  Ints outer = reduced, inner;
  while (outer.size() > 1 && Product(Pick(dims, inner)) * dims[outer.back()] <= 2 * chunk) {
    inner.insert(inner.begin(), outer.back());
    outer.pop_back();
  }
  const int64_t wanted = chunk / Product(Pick(dims, inner));
  if (wanted <= 2) return reduce(MakeReduce(e, {x, identity}, inner, reducer), init, outer);
  Ints within = Joined({outer.back()}, inner);
  for (int64_t& each : within) ++each;
  return in_groups(
      outer.back(), ChunkSize(dims[outer.back()], wanted),
      [&](HloInstruction* chunks) { return MakeReduce(e, {chunks, identity}, within, reducer); }, outer);
}

}  // namespace

Pass SplitLongReductions() {
  return {"split-long-reductions", [](HloModule& module) {
            return Rewrite(module, [](HloInstruction& x, Emitter& e) -> HloInstruction* {
              if (!x.Is(HloOpcode::kReduce) || !PlainReducer(*x.callee())) return nullptr;
              return SplitReduce(e, x.operand(0), x.operand(1), ToInts(x.ints(Attr::kDimensions)), x.callee());
            });
          }};
}

}  // namespace xla::cpu
