#include "xla/backends/cpu/passes/fusible_pieces.h"

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "xla/analysis/index_maps.h"
#include "xla/analysis/match.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/machine/costs.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {
namespace {

constexpr int64_t kMinElements = 256;  // The pieces of less are a few instructions each, and may stay in registers.
constexpr int64_t kMaxWrittenOutElements = 16;
constexpr int64_t kMinVectorRun = 4;
constexpr int64_t kMaxShortRowLines = 8;
constexpr int64_t kMinElementsForSelect = 1 << 14;  // Less is copied within the first cache, and compiles faster.
// How many operations are looked through for the arrays that a piece reads.
constexpr int kMaxSourceDepth = 4;
constexpr int kMaxDepthOfStencil = 12;

bool IsDominant(const HloInstruction& piece, const HloInstruction& whole) {
  return static_cast<double>(piece.shape().elements()) >=
         loops::kMinDominantShare * static_cast<double>(whole.shape().elements());
}

// Whether reading it takes no arithmetic.
bool IsInMemory(const HloInstruction* x) {
  while (loops::IsView(*x) && !x->Is(HloOpcode::kBroadcast)) x = x->operand(0);
  return !x->IsElementwise();
}

// `x`, and the arrays that a few elementwise operations and views make it of.
void AddSources(const HloInstruction& x, absl::flat_hash_set<const HloInstruction*>& sources,
                int depth = kMaxSourceDepth) {
  if (!sources.insert(&x).second || depth == 0 || !(x.IsElementwise() || loops::IsView(x))) return;
  for (const HloInstruction* operand : x.operands()) AddSources(*operand, sources, depth - 1);
}

// Whether a large concatenate has a few pieces of one shape, of which several read one array of their size.
bool HasSiblingPieces(const Machine& machine, const HloInstruction& x) {
  if (!x.Is(HloOpcode::kConcatenate) || x.operand_count() > loops::kMaxUnrolledPieces ||
      x.shape().bytes() <= machine.level2_bytes)
    return false;
  const Shape& piece = x.operand(0)->shape();
  if (Product(piece.dimensions().subspan(loops::PiecewiseDim(x))) < loops::kMinExtentForRareEdges) return false;
  absl::flat_hash_set<const HloInstruction*> earlier;
  bool shares = false;
  for (const HloInstruction* operand : x.operands()) {
    if (operand->dims() != piece.dimensions()) return false;
    absl::flat_hash_set<const HloInstruction*> own;
    AddSources(*operand, own);
    for (const HloInstruction* source : own) {
      const bool is_large = source->shape().IsArray() && source->shape().elements() >= piece.elements();
      shares |= is_large && !source->Is(HloOpcode::kBroadcast) && !earlier.insert(source).second;
    }
  }
  return shares;
}

// As a stack, whose new dimension has each piece written out.
HloInstruction* AsStack(const HloInstruction& concatenate, Emitter& e) {
  const int64_t dim = loops::PiecewiseDim(concatenate);
  if (concatenate.operand(0)->dims()[dim] == 1) return nullptr;
  return Reshape(Stack(formula::ToTerms(e, concatenate.operands()), dim), concatenate.dims()).get();
}

// Where most of an array is replaced, and cannot be replaced in place: the array is the caller's, or the new part is
// made of it. Null for anything else.
HloInstruction* AsSelect(const HloInstruction& update, Emitter& e) {
  const HloInstruction &array = *update.operand(0), &part = *update.operand(1);
  if (update.shape().elements() < kMinElementsForSelect || !IsDominant(part, update)) return nullptr;
  absl::flat_hash_set<const HloInstruction*> sources;
  AddSources(part, sources, kMaxDepthOfStencil);
  if (!sources.contains(&array) && !(array.Is(HloOpcode::kParameter) && e.module().aliases().empty())) return nullptr;
  Ints low, high;
  for (int64_t d = 0; d < array.shape().rank(); ++d) {
    const std::optional<WideInt> start = SplatInteger(*update.operand(2 + d));
    const int64_t room = array.dims()[d] - part.dims()[d];
    if (!start) return nullptr;
    low.push_back(static_cast<int64_t>(std::clamp<WideInt>(*start, 0, room)));
    high.push_back(room - low.back());
  }
  formula::Term inside;
  for (int64_t d = 0; d < array.shape().rank(); ++d) {
    if (low[d] + high[d] == 0) continue;
    const formula::Term position = formula::Iota(e, formula::IndexType(array.dims()[d]), array.dims(), d);
    const formula::Term along = (position >= low[d]) & (position < low[d] + part.dims()[d]);
    inside = inside.get() ? inside & along : along;
  }
  if (!inside.get()) return update.operand(1);
  HloInstruction* padded =
      MakePad(e, update.operand(1), MakeSplat(e, Shape(part.type(), {}), 0), low, high, Ints(low.size()));
  return Select(inside, {e, padded}, {e, update.operand(0)}).get();
}

}  // namespace

Pass JoinPieces(const Machine& machine) {
  return {"join-pieces", [machine](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module)) {
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) {
                if (x.Is(HloOpcode::kDynamicUpdateSlice)) return AsSelect(x, e);
                return HasSiblingPieces(machine, x) ? AsStack(x, e) : nullptr;
              });
            }
            return changed;
          }};
}

bool IsWrittenInPieces(const Machine& machine, const HloInstruction& x, InstructionSpan users) {
  if (x.shape().elements() < kMinElements) return true;
  const int64_t dim = loops::PiecewiseDim(x);
  const int64_t extent = x.dims()[dim];
  const int64_t run = Product(x.dims().subspan(dim + 1));
  // An array of short records, such as complex numbers or 3-vectors, is best written a record at a time.
  if (extent <= loops::kMaxUnrolledPieces && extent * run <= kMaxWrittenOutElements) return false;
  // Each of many thin pieces would make its own pass over all cache lines of the result.
  if (run == 1 && extent <= loops::MaxUnrolledExtent(x) && x.shape().bytes() > machine.level2_bytes / 4) return false;
  if (extent == x.operand_count() && HasSiblingPieces(machine, x)) return false;

  const bool has_cheap_edges = extent >= loops::kMinExtentForRareEdges || run >= kMinVectorRun ||
                               (run == 1 && machine.HasMaskedLoads(ByteWidth(x.type())));
  if (!has_cheap_edges || x.operand_count() > loops::kMaxPartitions) return true;
  const auto dominates = [&](const HloInstruction* piece) { return IsDominant(*piece, x); };
  const auto computes = [](const HloInstruction* user) { return user->IsElementwise() || IsReduction(*user); };
  const auto slices_or_joins = [](const HloInstruction* user) {
    return user->Is(HloOpcode::kSlice) || user->Is(HloOpcode::kConcatenate);
  };
  const bool saves_a_pass = std::ranges::all_of(users, computes);
  // Thin pieces of many rows are not worth a pass of their own.
  if (std::ranges::any_of(x.operands(), dominates))
    return !saves_a_pass && !std::ranges::all_of(users, slices_or_joins) && Product(x.dims().first(dim)) == 1;
  // Each piece of short rows would make its own pass over all cache lines of the result.
  const auto is_cheap = [](const HloInstruction* piece) {
    return IsInMemory(piece) ||
           (OperationCost(piece->opcode()) == 1 && std::ranges::all_of(piece->operands(), IsInMemory));
  };
  if (run == 1 && extent * ByteWidth(x.type()) <= kMaxShortRowLines * machine.cache_line_bytes &&
      x.shape().bytes() > machine.level1_bytes && std::ranges::all_of(x.operands(), is_cheap))
    return false;
  return !saves_a_pass || !std::ranges::all_of(x.operands(), IsInMemory);
}

}  // namespace xla::cpu
