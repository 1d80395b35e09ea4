#include "xla/analysis/match.h"

#include <algorithm>

namespace xla {
namespace {

bool IsOpaque(const HloInstruction& instruction) {
  return HasTrait(instruction.opcode(), kSideEffect) || IsControlFlow(instruction) ||
         instruction.Is(HloOpcode::kCustomCall) || instruction.Is(HloOpcode::kOptimizationBarrier) ||
         instruction.Is(HloOpcode::kAddDependency) || instruction.Is(HloOpcode::kUninitialized) ||
         instruction.Is(HloOpcode::kReplicaId) || instruction.Is(HloOpcode::kPartitionId) ||
         instruction.Is(HloOpcode::kDeviceId) || instruction.Is(HloOpcode::kPinnedFusion) ||
         instruction.Is(HloOpcode::kCsrProduct) || instruction.Is(HloOpcode::kMatrixRoutine);
}

}  // namespace

bool IsControlFlow(const HloInstruction& instruction) {
  return instruction.Is(HloOpcode::kWhile) || instruction.Is(HloOpcode::kConditional);
}

bool IsPlainFunction(const HloInstruction& instruction) {
  if (IsOpaque(instruction) || instruction.Is(HloOpcode::kParameter)) return false;
  return std::ranges::all_of(instruction.callees(), [](const HloComputation* callee) {
    return std::ranges::none_of(callee->instructions(), [](const HloInstruction* inner) {
      return IsOpaque(*inner) || !inner->callees().empty();
    });
  });
}

const Literal* SplatValue(const HloInstruction& instruction) {
  const HloInstruction& source = instruction.Is(HloOpcode::kBroadcast) ? *instruction.operand(0) : instruction;
  return source.Is(HloOpcode::kConstant) && source.shape().IsArray() && source.dims().empty() ? &source.literal()
                                                                                              : nullptr;
}

std::optional<WideInt> SplatInteger(const HloInstruction& instruction) {
  const Literal* value = SplatValue(instruction);
  if (!value || !(IsInteger(instruction.type()) || instruction.type() == PRED)) return std::nullopt;
  return IntegerAt(*value, 0);
}

std::optional<double> SplatFloat(const HloInstruction& instruction) {
  const Literal* value = SplatValue(instruction);
  if (!value || !IsFloat(instruction.type())) return std::nullopt;
  return value->GetDouble(0);
}

WideInt IntegerAt(const Literal& literal, int64_t i) {
  return literal.shape().element_type() == U64 ? WideInt{literal.GetBits(i)} : WideInt{literal.GetInteger(i)};
}

ComparisonDirection Mirrored(ComparisonDirection direction) {
  using enum ComparisonDirection;
  if (direction == kLt || direction == kGt) return direction == kLt ? kGt : kLt;
  if (direction == kLe || direction == kGe) return direction == kLe ? kGe : kLe;
  return direction;
}

int64_t SlotRead(const HloInstruction& instruction) {
  const bool reads = instruction.Is(HloOpcode::kGetTupleElement) && instruction.operand(0)->Is(HloOpcode::kParameter);
  return reads ? instruction.integer(Attr::kIndex) : -1;
}

int64_t ArrayCount(const HloInstruction& instruction) {
  return instruction.Is(HloOpcode::kDynamicUpdateSlice) ? 1 : instruction.operand_count() / 2;
}

bool IsReduction(const HloInstruction& instruction) {
  return instruction.Is(HloOpcode::kReduce) || instruction.Is(HloOpcode::kReduceWindow);
}

bool IsUpdate(const HloInstruction& instruction) {
  return instruction.Is(HloOpcode::kDynamicUpdateSlice) || instruction.Is(HloOpcode::kUpdateSlice) ||
         instruction.Is(HloOpcode::kScatter);
}

const HloInstruction& UpdateValues(const HloInstruction& update, int64_t i) {
  return *update.operand(update.Is(HloOpcode::kScatter) ? ArrayCount(update) + 1 + i : 1);
}

Ints WindowOfScatter(const HloInstruction& scatter) {
  const int64_t rank = scatter.operand(0)->shape().rank();
  const Ints spanned =
      Complement(rank, Joined(scatter.ints(Attr::kCollapsedDims), scatter.ints(Attr::kOperandBatchingDims)));
  Ints sizes(rank, 1);
  for (size_t i = 0; i < spanned.size(); ++i)
    sizes[spanned[i]] = UpdateValues(scatter, 0).dims()[scatter.ints(Attr::kWindowDims)[i]];
  return sizes;
}

std::vector<HloComputation*> ControlFlowComputations(const HloModule& module) {
  std::vector<HloComputation*> found = {module.entry_computation()};
  for (size_t next = 0; next < found.size(); ++next) {
    for (const HloInstruction* instruction : found[next]->instructions()) {
      if (!IsControlFlow(*instruction)) continue;
      found.insert(found.end(), instruction->callees().begin(), instruction->callees().end());
    }
  }
  return found;
}

bool IsScrambling(const HloInstruction& x) {
  constexpr int64_t kMinRuns = 4, kMinLongRun = 8, kMinElements = 1024;
  if (!x.Is(HloOpcode::kTranspose) || x.shape().elements() < kMinElements) return false;
  const Ints strides = Pick(x.operand(0)->shape().strides(), x.ints(Attr::kDimensions));
  int64_t runs = 0, last_run = 1, outer_stride = 0;
  for (size_t i = 0; i < strides.size(); ++i) {
    if (x.dims()[i] == 1) continue;
    const bool continues = std::exchange(outer_stride, strides[i]) == strides[i] * x.dims()[i];
    runs += !continues;
    last_run = (continues ? last_run : 1) * x.dims()[i];
  }
  return runs >= kMinRuns && last_run < kMinLongRun;
}

}  // namespace xla
