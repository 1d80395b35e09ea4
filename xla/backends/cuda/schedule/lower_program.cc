#include "xla/backends/cuda/schedule/lower_program.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/overload.h"
#include "absl/hash/hash.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "xla/analysis/match.h"
#include "xla/backends/cuda/schedule/algorithms.h"
#include "xla/backends/cuda/schedule/fusion_kernels.h"
#include "xla/backends/cuda/schedule/loop_kernel.h"
#include "xla/base/interruption.h"
#include "xla/base/status.h"
#include "xla/fusion/fusion_groups.h"
#include "xla/fusion/nest.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/memory/buffer_assignment.h"

namespace xla::gpu {
namespace {

bool TakesNoStep(const HloInstruction& x) {
  using enum HloOpcode;
  return std::ranges::count(
             std::array{kParameter, kConstant, kUninitialized, kTuple, kGetTupleElement, kBitcast, kAfterAll},
             x.opcode()) > 0;
}

class ProgramLowering : public InPlaceRules {
 public:
  ProgramLowering(const HloModule& module, const GpuOptions& options) : module_(module), options_(options) {}

  absl::StatusOr<LoweredProgram> Run() {
    for (const HloComputation* computation : ControlFlowComputations(module_)) {
      for (const HloInstruction* x : computation->instructions()) {
        if (x->Is(HloOpcode::kFusion)) fusions_[x] = std::make_unique<FusionKernels>(*x);
      }
    }
    buffers_ = AssignBuffers(module_, *this);
    PlaceBuffers();
    ASSIGN_OR_RETURN(program_.plan.main, Lower(*module_.entry_computation()));
    return std::move(program_);
  }

 private:
  int UpdatedOperand(const HloInstruction& fusion, int output) const override {
    return fusions_.at(&fusion)->UpdatedOperand(output);
  }
  bool CanOverwrite(const HloInstruction& fusion, int output, int operand) const override {
    return fusions_.at(&fusion)->CanOverwrite(output, operand);
  }
  // A GPU has less memory than its host, and an array that is overwritten takes half the room in its cache.
  bool WantsOverwrites() const override { return true; }

  // The scratch memory of all instructions is one area, after the temporaries.
  void PlaceBuffers() {
    std::vector<int> temporaries;
    for (int number = 0; number < buffers_.buffers.size(); ++number) {
      if (buffers_.buffers[number].kind == AssignedBuffer::kTemporary) temporaries.push_back(number);
    }
    scratch_offset_ = program_.plan.temporary_bytes = PackTemporaries(buffers_, temporaries, kBufferAlignment);
    for (const InputOutputAlias& alias : module_.aliases()) donated_results_.insert(alias.result_leaf);
  }

  BufferAddress AddressOf(int number) {
    const AssignedBuffer& buffer = buffers_.buffers[number];
    if (buffer.kind == AssignedBuffer::kConstant) {
      const auto [place, is_new] = constants_.try_emplace(number, std::ssize(program_.plan.constants));
      if (is_new) program_.plan.constants.push_back(buffer.constant->literal());
      return {BufferAddress::kConstant, place->second};
    }
    constexpr std::array kSpaces = {BufferAddress::kTemporary, BufferAddress::kArgument, BufferAddress::kResult};
    return {kSpaces[buffer.kind], buffer.index};
  }

  BufferAddress AddressOf(const HloInstruction& array) { return AddressOf(buffers_.leaves.at(&array)[0]); }

  int AlignmentOf(BufferAddress address) const {
    const bool is_callers = address.space == BufferAddress::kArgument ||
                            (address.space == BufferAddress::kResult && donated_results_.contains(address.index));
    return is_callers ? kParameterAlignment : kBufferAlignment;
  }

  template <typename Key>
  void AddCopies(const absl::flat_hash_map<Key, std::vector<BufferCopy>>& copies, Key key, Steps& steps) {
    const auto found = copies.find(key);
    if (found == copies.end()) return;
    for (const auto [to, from] : found->second)
      steps.emplace_back(Copy{AddressOf(to), AddressOf(from), buffers_.buffers[to].bytes});
  }

  // Gives the number of the sequence. Recurses as deep as control flow nests, which the verifier limits.
  absl::StatusOr<int> Lower(const HloComputation& computation) {
    Steps steps;
    for (const HloInstruction* instruction : computation.instructions()) {
      StopIfInterrupted();
      AddCopies(buffers_.copies_before, instruction, steps);
      RETURN_IF_ERROR(Lower(*instruction, steps));
    }
    AddCopies(buffers_.copies_after, &computation, steps);
    return AddSequence(std::move(steps));
  }

  absl::Status Lower(const HloInstruction& x, Steps& steps) {
    if (TakesNoStep(x)) return absl::OkStatus();
    switch (x.opcode()) {
      case HloOpcode::kWhile:
        return LowerWhile(x, steps);
      case HloOpcode::kConditional:
        return LowerConditional(x, steps);
      case HloOpcode::kInfeed:
      case HloOpcode::kOutfeed:
      case HloOpcode::kCustomCall:
        steps.emplace_back(CallOf(x));
        return absl::OkStatus();
      case HloOpcode::kSeed:
        steps.emplace_back(Seed{AddressOf(x)});
        return absl::OkStatus();
      default:
        return LowerToKernels(x, steps);
    }
  }

  BufferId BufferOf(const HloInstruction& array) const { return static_cast<BufferId>(buffers_.leaves.at(&array)[0]); }

  static int64_t KnownTrips(const HloInstruction& loop) {
    return loop.callee(0)->HasSideEffect() ? 0 : loop.integer(Attr::kTripCount);
  }

  // False if it has more than kernels, copies, conditionals and loops of known length. Its scratch goes to `scratch`.
  bool Serialize(const HloComputation& computation, KernelSequence& scratch, SerialSteps& steps) const {
    const auto add_copies = [&](const auto& copies, const auto* key) {
      if (!copies.contains(key)) return;
      for (const auto [to, from] : copies.at(key))
        AddCopy(static_cast<BufferId>(to), static_cast<BufferId>(from), buffers_.buffers[to].bytes, steps);
    };
    for (const HloInstruction* x : computation.instructions()) {
      StopIfInterrupted();
      add_copies(buffers_.copies_before, x);
      if (TakesNoStep(*x)) continue;
      if (IsControlFlow(*x)) {
        const bool is_loop = x->Is(HloOpcode::kWhile);
        SerialStep step =
            is_loop ? SerialStep{.trips = KnownTrips(*x)}
                    : SerialStep{.selector = BufferOf(*x->operand(0)), .selector_type = x->operand(0)->type()};
        if (is_loop && step.trips <= 0) return false;
        for (const HloComputation* part : x->callees().subspan(is_loop)) {
          if (!Serialize(*part, scratch, step.parts.emplace_back())) return false;
        }
        steps.push_back(std::move(step));
        continue;
      }
      KernelSequence sequence = BuffersOf(*x);
      sequence.scratch_bytes = scratch.scratch_bytes;
      if (!EmitKernels(*x, sequence).ok()) return false;
      scratch.scratch_bytes = sequence.scratch_bytes;
      for (Kernel& kernel : sequence.kernels) {
        if (kernel.blocks > 0) steps.push_back({std::move(kernel)});
      }
    }
    add_copies(buffers_.copies_after, &computation);
    return true;
  }

  int AddSequence(Steps steps) {
    program_.plan.sequences.push_back(std::move(steps));
    return static_cast<int>(program_.plan.sequences.size()) - 1;
  }

  bool LowerAsOneKernel(const HloInstruction& loop, Steps& steps) {
    const int64_t trips = KnownTrips(loop);
    SerialLoop serial = {.state = BuffersOf(loop).results};
    KernelSequence scratch, sequence;
    if (trips <= 0) serial.predicate = BufferOf(*loop.callee(0)->root());
    if ((trips <= 0 && !Serialize(*loop.callee(0), scratch, serial.condition)) ||
        !Serialize(*loop.callee(1), scratch, serial.body))
      return false;
    const auto bytes_of = [&](BufferId buffer) {
      const auto id = static_cast<int>(buffer);
      return id < 0 ? scratch.scratch_bytes[-1 - id] : buffers_.buffers[id].bytes;
    };
    const std::optional<int64_t> most = TryEmitLoopKernel(serial, bytes_of, sequence);
    if (!most) return false;
    Steps launch;
    sequence.kernels[0].scalars = {*most};
    AddLaunches(loop, std::move(sequence), launch);
    if (trips <= 0) {
      steps.emplace_back(While{AddSequence(launch), AddSequence({}), AddressOf(*loop.callee(0)->root()), {}});
      return true;
    }
    const int64_t whole_launches = (trips - 1) / *most;
    if (whole_launches > 0) steps.emplace_back(While{.body = AddSequence(launch), .trip_count = whole_launches});
    std::get<Launch>(steps.emplace_back(launch[0])).scalars = {trips - whole_launches * *most};
    return true;
  }

  absl::Status LowerWhile(const HloInstruction& loop, Steps& steps) {
    if (LowerAsOneKernel(loop, steps)) return absl::OkStatus();
    While step;
    step.predicate = AddressOf(*loop.callee(0)->root());
    if (KnownTrips(loop) > 0) step.trip_count = KnownTrips(loop);
    if (!step.trip_count) {
      ASSIGN_OR_RETURN(step.condition, Lower(*loop.callee(0)));
    }
    ASSIGN_OR_RETURN(step.body, Lower(*loop.callee(1)));
    steps.emplace_back(step);
    return absl::OkStatus();
  }

  absl::Status LowerConditional(const HloInstruction& conditional, Steps& steps) {
    Conditional step = {AddressOf(*conditional.operand(0)), conditional.operand(0)->type() == PRED, {}};
    for (const HloComputation* branch : conditional.callees()) {
      ASSIGN_OR_RETURN(step.branches.emplace_back(), Lower(*branch));
    }
    steps.emplace_back(std::move(step));
    return absl::OkStatus();
  }

  KernelSequence BuffersOf(const HloInstruction& instruction) const {
    KernelSequence sequence;
    for (const HloInstruction* operand : instruction.operands()) {
      for (int leaf : buffers_.leaves.at(operand)) sequence.operands.push_back(static_cast<BufferId>(leaf));
    }
    for (int leaf : buffers_.leaves.at(&instruction)) sequence.results.push_back(static_cast<BufferId>(leaf));
    return sequence;
  }

  Call CallOf(const HloInstruction& instruction) {
    const KernelSequence buffers = BuffersOf(instruction);
    Call call = {&instruction, {}, {}};
    for (BufferId id : buffers.operands) call.operands.push_back(AddressOf(static_cast<int>(id)));
    for (BufferId id : buffers.results) call.results.push_back(AddressOf(static_cast<int>(id)));
    return call;
  }

  absl::Status EmitKernels(const HloInstruction& x, KernelSequence& sequence) const {
    if (x.Is(HloOpcode::kFusion)) {
      fusions_.at(&x)->Emit(options_, sequence);
    } else if (x.Is(HloOpcode::kSort)) {
      EmitSort(x, sequence);
    } else if (x.Is(HloOpcode::kTopK)) {
      EmitTopK(x, sequence);
    } else if (x.Is(HloOpcode::kPackedFft)) {
      EmitFft(x, sequence);
    } else if (x.Is(HloOpcode::kPrefixScan)) {
      EmitScan(x, sequence);
    } else {
      return Unimplemented(x.Where(), ": the cuda backend has no code for ", OpcodeName(x.opcode()), " on ", x.shape());
    }
    return absl::OkStatus();
  }

  absl::Status LowerToKernels(const HloInstruction& instruction, Steps& steps) {
    KernelSequence sequence = BuffersOf(instruction);
    RETURN_IF_ERROR(EmitKernels(instruction, sequence));
    AddLaunches(instruction, std::move(sequence), steps);
    return absl::OkStatus();
  }

  void AddLaunches(const HloInstruction& instruction, KernelSequence sequence, Steps& steps) {
    Ints scratch_offsets;
    int64_t end = scratch_offset_;
    for (int64_t bytes : sequence.scratch_bytes)
      scratch_offsets.push_back(std::exchange(end, end + RoundUp(bytes, kBufferAlignment)));
    program_.plan.temporary_bytes = std::max(program_.plan.temporary_bytes, end);

    for (Kernel& kernel : sequence.kernels) {
      Launch launch = {"", {}, kernel.scalars, {kernel.blocks, 1, 1}, {kernel.function.threads, 1, 1}};
      for (loops::Buffer& argument : kernel.function.buffers) {
        if (!argument.is_argument()) continue;
        const auto id = static_cast<int>(kernel.buffers[launch.buffers.size()]);
        launch.buffers.push_back(id < 0 ? BufferAddress{BufferAddress::kTemporary, scratch_offsets[-1 - id]}
                                        : AddressOf(id));
        argument.argument_bytes = id < 0 ? sequence.scratch_bytes[-1 - id] : buffers_.buffers[id].bytes;
        argument.alignment = AlignmentOf(launch.buffers.back());
      }
      launch.kernel = Intern(std::move(kernel.function), instruction.name());
      steps.emplace_back(std::move(launch));
    }
  }

  // PTX wants a letter first, and its assembler keeps a few names for itself.
  std::string UniqueName(std::string_view hint) {
    constexpr size_t kMaxHint = 60;
    constexpr std::array<std::string_view, 4> kReserved = {"A7", "WARP_SZ", "function_name", "inlined_at"};
    std::string stem(hint.substr(0, kMaxHint));
    std::ranges::replace_if(stem, [](char c) { return !absl::ascii_isalnum(c); }, '_');
    if (stem.empty() || !absl::ascii_isalpha(stem[0]) || std::ranges::count(kReserved, stem) > 0)
      stem.insert(0, "kernel_");
    // No stem has a dollar, so these differ from all others.
    const int earlier = name_counts_[stem]++;
    return earlier == 0 ? stem : absl::StrCat(stem, "$", earlier);
  }

  const std::string& Intern(loops::Function kernel, std::string_view hint) {
    std::vector<size_t>& alike = kernels_by_hash_[absl::HashOf(kernel, kernel.threads)];
    for (size_t number : alike) {
      if (program_.kernels[number] == kernel) return program_.names[number];
    }
    alike.push_back(program_.kernels.size());
    program_.kernels.push_back(std::move(kernel));
    return program_.names.emplace_back(UniqueName(hint));
  }

  const HloModule& module_;
  GpuOptions options_;
  absl::flat_hash_map<const HloInstruction*, std::unique_ptr<FusionKernels>> fusions_;
  BufferAssignment buffers_;
  int64_t scratch_offset_ = 0;
  absl::flat_hash_set<int64_t> donated_results_;
  absl::flat_hash_map<int, int64_t> constants_;  // Their numbers in the plan, by buffer.
  absl::flat_hash_map<size_t, std::vector<size_t>> kernels_by_hash_;
  absl::flat_hash_map<std::string, int> name_counts_;
  LoweredProgram program_;
};

std::string Text(absl::Span<const BufferAddress> addresses) {
  return absl::StrJoin(addresses, ", ", [](std::string* out, BufferAddress address) {
    constexpr std::array kSpaces = {"temporary+", "argument", "result", "constant"};
    absl::StrAppend(out, kSpaces[address.space], address.index);
  });
}

std::string Text(const Step& step) {
  return std::visit(
      absl::Overload{
          [](const Launch& x) {
            return absl::StrCat("launch ", x.kernel, "(", Text(x.buffers), x.scalars.empty() ? "" : ", ",
                                absl::StrJoin(x.scalars, ", "), ") blocks=", x.blocks[0], " threads=", x.threads[0]);
          },
          [](const Copy& x) { return absl::StrCat("copy(", Text({x.to, x.from}), ") bytes=", x.bytes); },
          [](const Seed& x) { return absl::StrCat("seed(", Text({x.to}), ")"); },
          [](const Call& x) {
            return absl::StrCat("call ", x.instruction->name(), "(", Text(x.operands), ") -> (", Text(x.results), ")");
          },
          [](const While& x) {
            return x.trip_count
                       ? absl::StrCat("repeat ", *x.trip_count, " body=", x.body)
                       : absl::StrCat("while(", Text({x.predicate}), ") condition=", x.condition, " body=", x.body);
          },
          [](const Conditional& x) {
            return absl::StrCat("conditional(", Text({x.selector}), ") branches=", absl::StrJoin(x.branches, ","));
          }},
      step);
}

}  // namespace

absl::StatusOr<LoweredProgram> LowerProgram(const HloModule& module, const GpuOptions& options) {
  return ProgramLowering(module, options).Run();
}

std::string ToString(const Plan& plan) {
  std::string text = absl::StrCat("temporary bytes: ", plan.temporary_bytes, "\n");
  for (size_t number = 0; number < plan.sequences.size(); ++number) {
    absl::StrAppend(&text, "sequence ", number, number == plan.main ? " (main):\n" : ":\n");
    for (const Step& step : plan.sequences[number]) absl::StrAppend(&text, "  ", Text(step), "\n");
  }
  return text;
}

}  // namespace xla::gpu
