#include "xla/backends/cpu/passes/fusible_pieces.h"

#include <algorithm>

#include "xla/analysis/index_maps.h"
#include "xla/analysis/match.h"
#include "xla/machine/costs.h"

namespace xla::cpu {
namespace {

constexpr int64_t kMinElements = 256;  // The pieces of less are a few instructions each, and may stay in registers.
constexpr int64_t kMaxRecordElements = 16;
constexpr int64_t kMinVectorRun = 4;
constexpr int64_t kMaxShortRowLines = 8;

// Whether reading it takes no arithmetic.
bool IsInMemory(const HloInstruction* x) {
  while (loops::IsView(*x) && !x->Is(HloOpcode::kBroadcast)) x = x->operand(0);
  return !x->IsElementwise();
}

}  // namespace

bool IsWrittenInPieces(const Machine& machine, const HloInstruction& x, InstructionSpan users) {
  if (x.shape().elements() < kMinElements) return true;
  const int64_t dim = loops::PiecewiseDim(x);
  const int64_t extent = x.dims()[dim];
  const int64_t run = Product(x.dims().subspan(dim + 1));
  // An array of short records, such as complex numbers or 3-vectors, is best written a record at a time.
  if (extent <= loops::kMaxUnrolledPieces && extent * run <= kMaxRecordElements) return false;

  const bool has_cheap_edges = extent >= loops::kMinExtentForRareEdges || run >= kMinVectorRun ||
                               (run == 1 && machine.HasMaskedLoads(ByteWidth(x.type())));
  if (!has_cheap_edges || x.operand_count() > loops::kMaxPartitions) return true;
  const auto dominates = [&](const HloInstruction* piece) {
    return static_cast<double>(piece->shape().elements()) >=
           loops::kMinDominantShare * static_cast<double>(x.shape().elements());
  };
  const auto computes = [](const HloInstruction* user) { return user->IsElementwise() || IsReduction(*user); };
  const auto slices = [](const HloInstruction* user) {
    return user->Is(HloOpcode::kSlice) || user->Is(HloOpcode::kConcatenate);
  };
  const bool saves_a_pass = std::ranges::all_of(users, computes);
  // Thin pieces of many rows are not worth a pass of their own.
  if (std::ranges::any_of(x.operands(), dominates))
    return !saves_a_pass && !std::ranges::all_of(users, slices) && Product(x.dims().first(dim)) == 1;
  // Each piece of short rows would make its own pass over all cache lines of the result.
  const auto is_cheap = [](const HloInstruction* piece) {
    return IsInMemory(piece) ||
           (OperationCost(piece->opcode()) == 1 && std::ranges::all_of(piece->operands(), IsInMemory));
  };
  if (run == 1 && extent * ByteWidth(x.type()) <= kMaxShortRowLines * machine.cache_line_bytes &&
      x.shape().bytes() > machine.level2_bytes && std::ranges::all_of(x.operands(), is_cheap))
    return false;
  return !saves_a_pass || !std::ranges::all_of(x.operands(), IsInMemory);
}

}  // namespace xla::cpu
