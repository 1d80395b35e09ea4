#include "xla/export/export.h"

#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "xla/backends/cpu/generate_objects.h"
#include "xla/backends/cpu/schedule/lower_program.h"
#include "xla/backends/cpu/passes/pipeline.h"
#include "xla/base/interruption.h"
#include "xla/base/status.h"
#include "xla/codegen/static_library.h"
#include "xla/export/format.h"
#include "xla/passes/driver.h"
#include "xla/passes/expand/lapack.h"
#include "xla/passes/sharding/partition.h"

namespace xla {
namespace {

// A C compiler's code reaches data within 2 GiB, which the rest of the user's program needs some of.
constexpr int64_t kMaxConstantBytes = int64_t{1} << 30;

absl::Status RefuseCallsToTheOutside(const HloModule& module) {
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* op : computation->instructions()) {
      if (op->Is(HloOpcode::kInfeed) || op->Is(HloOpcode::kOutfeed)) {
        return Unimplemented(op->Where(), ": an exported program has no infeed or outfeed; use parameters and results");
      }
      if (op->Is(HloOpcode::kCustomCall)) {
        return Unimplemented(op->Where(), ": an exported program cannot make the custom call \"",
                             absl::CHexEscape(op->attributes().string(Attr::kTarget)),
                             "\"; callbacks, FFI handlers and LAPACK need a running ferrule");
      }
    }
  }
  return absl::OkStatus();
}

// Where each leaf is among the entry function's pointers.
struct Signature {
  Ints arguments, results;  // -1 for a token.
  int64_t pointers = 0;

  explicit Signature(const ProgramShape& shape) {
    for (const Shape& leaf : Shape(shape.parameters).Leaves()) arguments.push_back(leaf.IsToken() ? -1 : pointers++);
    for (const Shape& leaf : shape.result.Leaves()) results.push_back(leaf.IsToken() ? -1 : pointers++);
  }
};

std::optional<exported::Step::Kind> ExportedKind(cpu::Step::Kind kind) {
  if (kind == cpu::Step::kFunction) return exported::Step::kFunction;
  if (kind == cpu::Step::kLibrary) return exported::Step::kLibrary;
  if (kind == cpu::Step::kSeed) return exported::Step::kSeed;
  if (kind == cpu::Step::kCopy) return exported::Step::kCopy;
  return std::nullopt;
}

// Lays a plan out as format.h says.
class BlockWriter {
 public:
  explicit BlockWriter(const Signature& signature) : signature_(signature) {}

  absl::StatusOr<std::string> Write(const cpu::Plan& plan, const Target& target, int64_t workspace_bytes) && {
    for (const Literal& constant : plan.constants) {
      const absl::Span<const std::byte> bytes(constant.untyped_data(), constant.shape().bytes());
      if (block_.size() + bytes.size() > kMaxConstantBytes) {
        return Unimplemented("an exported program holds at most 1 GiB of constants; pass the largest as parameters");
      }
      constants_.push_back(Append(bytes, exported::kAlignment).offset);
    }
    std::vector<exported::Step> steps;
    for (const cpu::Step& step : plan.steps) {
      const std::optional<exported::Step::Kind> kind = ExportedKind(step.kind);
      if (!kind) return Unimplemented(step.target, ": an exported program runs alone, so it has no collectives");
      std::vector<exported::Address> buffers;
      for (const cpu::BufferAddress address : step.buffers) buffers.push_back(Translate(address));
      steps.push_back({*kind, step.function, step.tasks, step.one_call_per_thread, Append<exported::Address>(buffers),
                       Append<char>(step.target), Append<int64_t>(step.config)});
    }
    const exported::Plan header = {target.kind, workspace_bytes, plan.flush_subnormals, Append<exported::Step>(steps),
                                   Append<int64_t>(Ints(plan.main.begin(), plan.main.end()))};
    std::memcpy(block_.data(), &header, sizeof(header));
    return std::move(block_);
  }

 private:
  template <typename T>
  exported::List<T> Append(absl::Span<const T> values, int64_t alignment = alignof(T)) {
    const int64_t offset = RoundUp(std::ssize(block_), alignment);
    block_.resize(offset);
    block_.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
    return {offset, std::ssize(values)};
  }

  exported::Address Translate(cpu::BufferAddress address) const {
    if (address.space == cpu::BufferAddress::kTemporary) return {exported::Address::kTemporary, address.index};
    if (address.space == cpu::BufferAddress::kConstant) return {exported::Address::kBlock, constants_[address.index]};
    const int64_t pointer =
        (address.space == cpu::BufferAddress::kArgument ? signature_.arguments : signature_.results)[address.index];
    // Any address serves for a token.
    return pointer < 0 ? exported::Address{exported::Address::kBlock, 0}
                       : exported::Address{exported::Address::kCaller, pointer};
  }

  const Signature& signature_;
  std::string block_ = std::string(sizeof(exported::Plan), '\0');
  Ints constants_;
};

absl::StatusOr<ExportedLibrary> ExportWithLog(HloModule& module, std::string_view function,
                                              const CompileOptions& options, std::string_view runtime,
                                              CompileLog& log) {
  ASSIGN_OR_RETURN(const Target target, CpuTarget(options.instruction_set));
  RETURN_IF_ERROR(Partition(module).status());
  if (module.grid().size() > 1) {
    return Unimplemented(module.name(), " runs on ", module.grid().size(),
                         " devices, but an exported program runs alone");
  }
  const Signature signature(module.entry_computation()->program_shape());
  module.set_aliases({});
  RETURN_IF_ERROR(RunPasses({ExpandSmallLapackCalls()}, module, options, log));
  RETURN_IF_ERROR(RefuseCallsToTheOutside(module));
  RETURN_IF_ERROR(RunPasses(cpu::CpuPasses(target, options.flush_subnormals), module, options, log));
  ASSIGN_OR_RETURN(cpu::LoweredProgram program, cpu::LowerProgram(module, cpu::VectorUnitOf(target)));
  cpu::Plan& plan = program.plan;
  plan.flush_subnormals = options.flush_subnormals;
  for (size_t i = 0; i < plan.function_names.size(); ++i) plan.function_names[i] = absl::StrCat(function, ".", i);

  const int64_t workspace_bytes = plan.temporary_bytes > 0 ? plan.temporary_bytes + exported::kAlignment : 0;
  ASSIGN_OR_RETURN(const std::string block, BlockWriter(signature).Write(plan, target, workspace_bytes));
  const std::string hash =
      absl::StrFormat("%08x%08x", static_cast<uint32_t>(absl::ComputeCrc32c(runtime)), runtime.size());
  const auto with_hash = [&](std::string_view text) { return absl::StrReplaceAll(text, {{XLA_EXPORT_MARKER, hash}}); };
  const bool needs_kernels = absl::c_any_of(plan.steps, [](const auto& s) { return s.kind == cpu::Step::kLibrary; });
  ASSIGN_OR_RETURN(std::string entry,
                   GenerateEntryPoint({.name = function,
                                       .pointers = signature.pointers,
                                       .runner = with_hash(XLA_EXPORT_RUN),
                                       .data = block,
                                       .data_alignment = exported::kAlignment,
                                       .functions = plan.function_names,
                                       .helper = needs_kernels ? with_hash(XLA_EXPORT_FIND_KERNEL) : ""}));

  std::vector<ArchiveMember> members;
  members.push_back({absl::StrCat(function, ".o"), std::move(entry)});
  ASSIGN_OR_RETURN(std::vector<cpu::ObjectFile> objects,
                   cpu::GenerateObjects(program, target, options.interruption, log));
  for (cpu::ObjectFile& object : objects) {
    members.push_back({absl::StrCat(function, ".", members.size(), ".o"), std::move(object.bytes)});
  }
  members.push_back({with_hash("ferrule_runtime_" XLA_EXPORT_MARKER ".o"), with_hash(runtime)});
  ASSIGN_OR_RETURN(std::string archive, MakeArchive(members));
  return ExportedLibrary{std::move(archive), options.instruction_set, workspace_bytes};
}

}  // namespace

absl::StatusOr<ExportedLibrary> Export(HloModule& module, std::string_view function, CompileOptions options,
                                       std::string_view runtime) {
  if (options.instruction_set.empty()) options.instruction_set = HostInstructionSets().back();
  options.interruption = Interruption::Current();
  CompileLog log(options, module.name());
  absl::StatusOr<ExportedLibrary> library = ExportWithLog(module, function, options, runtime, log);
  const absl::Status written = log.Finish();
  if (library.ok()) RETURN_IF_ERROR(written);
  return library;
}

}  // namespace xla
