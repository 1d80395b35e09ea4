#include "xla/backends/interpreter/compiler.h"

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "xla/base/status.h"
#include "xla/evaluator/evaluator.h"
#include "xla/evaluator/leaves.h"
#include "xla/executable/custom_call.h"

namespace xla::interpreter {
namespace {

class InterpretedExecutable final : public Executable {
 public:
  InterpretedExecutable(std::unique_ptr<HloModule> module, bool flush_subnormals)
      : Executable({.name = module->name(),
                    .shape = module->entry_computation()->program_shape(),
                    .aliases = module->aliases(),
                    .grid = module->grid()}),
        module_(std::move(module)),
        flush_subnormals_(flush_subnormals) {}

  absl::Status Run(const RunContext& context, absl::Span<void* const> arguments,
                   absl::Span<void* const> results) const override try {
    ASSIGN_OR_RETURN(const Literal result, Evaluate(*module_->entry_computation(), Read(arguments),
                                                    {.flush_subnormals = flush_subnormals_, .context = &context}));
    std::vector<Literal> leaves;
    evaluator::AppendLeaves(result, leaves);
    for (size_t i = 0; i < leaves.size(); ++i) {
      std::copy_n(leaves[i].untyped_data(), leaves[i].shape().bytes(), static_cast<std::byte*>(results[i]));
    }
    return absl::OkStatus();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(absl::StrCat("Out of memory for a copy of the arguments of ", info().name));
  }

 private:
  std::vector<Literal> Read(absl::Span<void* const> arguments) const {
    const Shape shape(info().shape.parameters);
    std::vector<Literal> leaves = evaluator::NewLeaves(shape);
    for (size_t i = 0; i < leaves.size(); ++i) {
      std::copy_n(static_cast<const std::byte*>(arguments[i]), leaves[i].shape().bytes(),
                  leaves[i].mutable_untyped_data());
    }
    absl::Span<const Literal> rest = leaves;
    return evaluator::FromLeaves(shape, rest).tuple_elements();
  }

  std::unique_ptr<HloModule> module_;
  bool flush_subnormals_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> Compile(std::unique_ptr<HloModule> module, const CompileOptions& options) {
  module->RemoveDeadComputations();
  for (const HloComputation* computation : module->computations()) {
    for (const HloInstruction* instruction : computation->instructions()) {
      if (NeedsLayouts(*instruction)) {
        return Unimplemented(instruction->Where(), ": the interpreter gives a custom call only row-major arrays");
      }
      if (instruction->Is(HloOpcode::kCustomCall)) RETURN_IF_ERROR(PrepareCustomCall(*instruction).status());
    }
  }
  return std::make_unique<InterpretedExecutable>(std::move(module), options.flush_subnormals);
}

}  // namespace xla::interpreter
