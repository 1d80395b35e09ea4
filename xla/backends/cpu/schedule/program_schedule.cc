#include "xla/backends/cpu/schedule/program_schedule.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <ranges>

#include "xla/analysis/match.h"
#include "xla/backends/cpu/schedule/heat.h"
#include "xla/backends/cpu/schedule/library_steps.h"
#include "xla/base/status.h"
#include "xla/machine/costs.h"

namespace xla::cpu {
namespace {

constexpr double kMinThreadedShare = 0.25;  // Of a computation's cycles, for its smaller kernels to use threads too.

// State passes from trip to trip as bytes.
absl::Status CheckLayoutsOfState(const HloInstruction& loop) {
  const InstructionSpan next = loop.callee(1)->root()->operands();
  const auto shape_of = [](const HloInstruction* x) -> const Shape& { return x->shape(); };
  if (std::ranges::equal(loop.operand(0)->operands(), next, {}, shape_of, shape_of)) return absl::OkStatus();
  return Internal(loop.Where(), ": the state changes its layout from trip to trip");
}

template <typename Key>
absl::Span<const BufferCopy> CopiesAt(const absl::flat_hash_map<Key, std::vector<BufferCopy>>& copies, Key key) {
  const auto found = copies.find(key);
  return found == copies.end() ? absl::Span<const BufferCopy>() : found->second;
}

}  // namespace

double TripsOf(const HloInstruction& loop) {
  const int64_t trips = loop.integer(Attr::kTripCount);
  return trips == 0 ? std::numeric_limits<double>::infinity() : static_cast<double>(trips) + 1;
}

absl::Status ProgramSchedule::Make(const HloModule& module) {
  const std::vector<HloComputation*> computations = ControlFlowComputations(module);
  const absl::flat_hash_set<const HloComputation*> hot = HotComputations(module);
  for (const HloComputation* computation : computations)
    ScheduleFusions(*computation, hot.contains(computation) ? Heat::kHot : Heat::kWarm);
  for (const HloInstruction* fusion : ColdFusions(module, kernels_, machine_)) kernels_[fusion]->MakeCompact();
  for (const HloComputation* computation : computations) KeepFillsNearTheirUpdates(*computation);
  buffers_ = AssignBuffers(module, *this);
  for (const HloComputation* computation : std::views::reverse(computations)) RETURN_IF_ERROR(Survey(*computation));
  return absl::OkStatus();
}

int ProgramSchedule::UpdatedOperand(const HloInstruction& fusion, int output) const {
  return KernelOf(fusion).UpdatedOperand(output);
}

bool ProgramSchedule::CanOverwrite(const HloInstruction& fusion, int output, int operand) const {
  return KernelOf(fusion).CanOverwrite(output, operand);
}

// Callers come first, since a branch runs among the steps of its conditional's computation.
void ProgramSchedule::ScheduleFusions(const HloComputation& computation, Heat heat) {
  Site site = {heat, among_threaded_.contains(&computation)};
  double cycles = 0, threaded_cycles = 0;
  for (const HloInstruction* x : computation.instructions()) {
    if (x->Is(HloOpcode::kFusion)) {
      const Kernel& kernel = *(kernels_[x] = std::make_unique<Kernel>(*x, machine_, site));
      (kernel.task_count() > 1 ? threaded_cycles : cycles) += kernel.schedule().cycles;
    } else if (x->Is(HloOpcode::kContract)) {
      (CyclesOfStep(*x, machine_) >= kMinForksForThreadedProduct * machine_.fork_cycles ? threaded_cycles : cycles) +=
          CyclesOfStep(*x, machine_);
    }
  }
  const bool was_known = site.is_among_threaded;
  if (!was_known && threaded_cycles <= kMinThreadedShare * (cycles + threaded_cycles)) return;
  site.is_among_threaded = true;
  for (const HloInstruction* x : computation.instructions()) {
    if (x->Is(HloOpcode::kConditional)) among_threaded_.insert(x->callees().begin(), x->callees().end());
    const Kernel* kernel = x->Is(HloOpcode::kFusion) && !was_known ? kernels_[x].get() : nullptr;
    if (kernel && kernel->task_count() == 1 && kernel->schedule().cycles >= machine_.fork_cycles)
      kernels_[x] = std::make_unique<Kernel>(*x, machine_, site);
  }
}

bool ProgramSchedule::IsSerialUpdate(const HloInstruction& x) const {
  if (x.Is(HloOpcode::kFusion)) {
    const Kernel& kernel = *kernels_.at(&x);
    return kernel.UpdatedOperand(0) >= 0 && kernel.task_count() == 1 &&
           kernel.schedule().cycles * machine_.cache_line_bytes >=
               static_cast<double>(x.shape().tuple_shapes(0).bytes()) / 4;
  }
  return x.Is(HloOpcode::kWhile) && !x.integer(Attr::kIndependentTrips) &&
         std::ranges::all_of(x.callee(1)->instructions(), [&](const HloInstruction* inner) {
           return !inner->Is(HloOpcode::kContract) &&
                  (!inner->Is(HloOpcode::kFusion) || kernels_.at(inner)->task_count() == 1);
         });
}

// An array that fits one core's cache is best written by the thread that goes on to update it here and there.
void ProgramSchedule::KeepFillsNearTheirUpdates(const HloComputation& computation) {
  for (const HloInstruction* x : computation.instructions()) {
    if (!IsSerialUpdate(*x)) continue;
    for (const HloInstruction* array : x->Is(HloOpcode::kWhile)
                                           ? x->operand(0)->operands()
                                           : x->operands().subspan(kernels_.at(x)->UpdatedOperand(0), 1)) {
      const auto fill = array->Is(HloOpcode::kGetTupleElement) ? kernels_.find(array->operand(0)) : kernels_.end();
      const auto bytes = static_cast<double>(array->shape().bytes());
      if (fill != kernels_.end() && array->shape().bytes() <= machine_.level2_bytes &&
          fill->second->schedule().cycles <= bytes / machine_.written_bytes_per_cycle) {
        fill->second->MakeSerial();
      }
    }
  }
}

double ProgramSchedule::CyclesOf(absl::Span<const BufferCopy> copies) const {
  double bytes = 0;
  for (const BufferCopy& copy : copies) bytes += static_cast<double>(buffers_.buffers[copy.to].bytes);
  return bytes / machine_.vector_bytes;
}

absl::Status ProgramSchedule::Survey(const HloComputation& computation) {
  Totals totals = {.cycles = CyclesOf(CopiesAfter(computation))};
  for (const HloInstruction* instruction : computation.instructions()) {
    totals.cycles += CyclesOf(CopiesBefore(*instruction));
    totals.is_pure &= !instruction->HasSideEffect() && !instruction->Is(HloOpcode::kCustomCall);
    totals.is_serial &= !instruction->integer(Attr::kIndependentTrips);
    if (instruction->Is(HloOpcode::kFusion)) {
      const Kernel& kernel = *kernels_.at(instruction);
      totals.is_serial &= kernel.task_count() == 1;
      totals.size += kernel.needs_own_function() ? 1 : instruction->callee()->size();
      totals.cycles += kernel.schedule().cycles;
    } else if (IsStep(*instruction)) {
      ASSIGN_OR_RETURN(actions_[instruction], ActionFor(*instruction, plan_));
      ++totals.size;
      totals.is_serial &= CyclesOfStep(*instruction, machine_) < kMinForksForThreads * machine_.fork_cycles;
      totals.cycles += CyclesOfStep(*instruction, machine_);
    } else if (!instruction->callees().empty()) {
      const bool is_loop = instruction->Is(HloOpcode::kWhile);
      if (is_loop) RETURN_IF_ERROR(CheckLayoutsOfState(*instruction));
      double cycles = 0;
      for (const HloComputation* callee : instruction->callees()) {
        totals.is_serial &= totals_[callee].is_serial;
        totals.is_pure &= totals_[callee].is_pure;
        totals.size += std::min(totals_[callee].size, kMaxInlineSize);
        cycles = is_loop ? cycles + totals_[callee].cycles : std::max(cycles, totals_[callee].cycles);
      }
      totals.cycles += (is_loop ? TripsOf(*instruction) : 1) * (cycles + 2);
    }
  }
  totals_[&computation] = totals;
  return absl::OkStatus();
}

const Step::Action* ProgramSchedule::ActionOf(const HloInstruction& x) const {
  const auto found = actions_.find(&x);
  return found == actions_.end() ? nullptr : &found->second;
}

std::vector<int> ProgramSchedule::OperandBuffers(const HloInstruction& x) const {
  std::vector<int> all;
  for (const HloInstruction* operand : x.operands()) std::ranges::copy(BuffersOf(*operand), std::back_inserter(all));
  return all;
}

absl::Span<const BufferCopy> ProgramSchedule::CopiesBefore(const HloInstruction& x) const {
  return CopiesAt(buffers_.copies_before, &x);
}

absl::Span<const BufferCopy> ProgramSchedule::CopiesAfter(const HloComputation& computation) const {
  return CopiesAt(buffers_.copies_after, &computation);
}

void ProgramSchedule::CollectWrites(const HloComputation& computation, Writes& written) const {
  for (const BufferCopy& copy : CopiesAfter(computation)) written.copied.insert(copy.to);
  for (const HloInstruction* x : computation.instructions()) {
    for (const BufferCopy& copy : CopiesBefore(*x)) written.copied.insert(copy.to);
    if (IsControlFlow(*x)) {
      for (const HloComputation* callee : x->callees()) CollectWrites(*callee, written);
    } else if (x->Is(HloOpcode::kFusion) || x->Is(HloOpcode::kUninitialized) || ActionOf(*x)) {
      written.computed.insert(BuffersOf(*x).begin(), BuffersOf(*x).end());
      for (int i = 0; i < std::ssize(BuffersOf(*x)) && !x->Is(HloOpcode::kUninitialized); ++i) {
        if (!x->Is(HloOpcode::kFusion) || UpdatedOperand(*x, i) < 0) written.replaced.insert(BuffersOf(*x)[i]);
      }
    }
  }
}

}  // namespace xla::cpu
