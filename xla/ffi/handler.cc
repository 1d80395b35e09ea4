#include "xla/ffi/handler.h"

#include <memory>
#include <utility>
#include <vector>

#include "xla/base/status.h"
#include "xla/executable/custom_call.h"
#include "xla/ffi/call_frame.h"
#include "xla/ffi/services.h"

namespace xla::ffi {
namespace {

// A handler at one place in a program.
class Instance {
 public:
  Instance(const XLA_FFI_Handler_Bundle& stages, const CustomCallSite& site, Dictionary configuration)
      : stages_(stages),
        operands_(Shape(site.operands).Leaves()),
        results_(site.result.Leaves()),
        configuration_(std::move(configuration)),
        attributes_(configuration_) {}

  absl::Status Instantiate() {
    RETURN_IF_ERROR(CheckBuffers(operands_));
    RETURN_IF_ERROR(CheckBuffers(results_));
    Buffers operands(operands_, {});
    Buffers results(results_, {});
    return Invoke(stages_.instantiate, Frame(instantiated_, operands, results));
  }

  absl::Status Run(const RunContext& run, absl::Span<void* const> operand_data,
                   absl::Span<void* const> result_data) const {
    Buffers operands(operands_, operand_data);
    Buffers results(results_, result_data);
    XLA_FFI_InvokeContext context = instantiated_;
    context.run = &run;
    context.user_data = ScopedUserData::Current();
    XLA_FFI_CallFrame frame = Frame(context, operands, results);
    if (stages_.prepare || stages_.initialize) RETURN_IF_ERROR(InitializeOnce(run, frame));
    frame.stage = XLA_FFI_ExecutionStage_EXECUTE;
    return Invoke(stages_.execute, frame);
  }

 private:
  // Gives the frame's context the states of the two stages that precede a run's first call.
  absl::Status InitializeOnce(const RunContext& run, XLA_FFI_CallFrame frame) const {
    for (const auto& [owner, kept] : run.states) {
      if (owner != this) continue;
      *frame.ctx = *static_cast<const XLA_FFI_InvokeContext*>(kept.get());
      return absl::OkStatus();
    }
    frame.stage = XLA_FFI_ExecutionStage_PREPARE;
    RETURN_IF_ERROR(Invoke(stages_.prepare, frame));
    frame.stage = XLA_FFI_ExecutionStage_INITIALIZE;
    RETURN_IF_ERROR(Invoke(stages_.initialize, frame));
    run.states.emplace_front(this, std::make_shared<XLA_FFI_InvokeContext>(*frame.ctx));
    return absl::OkStatus();
  }

  XLA_FFI_CallFrame Frame(XLA_FFI_InvokeContext& context, Buffers& operands, Buffers& results) const {
    return {.struct_size = XLA_FFI_CallFrame_STRUCT_SIZE,
            .ctx = &context,
            .stage = XLA_FFI_ExecutionStage_INSTANTIATE,
            .args = operands.AsArguments(),
            .rets = results.AsResults(),
            .attrs = attributes_.get()};
  }

  const XLA_FFI_Handler_Bundle stages_;
  const std::vector<Shape> operands_;
  const std::vector<Shape> results_;
  const Dictionary configuration_;
  const AttributeTable attributes_;
  XLA_FFI_InvokeContext instantiated_;
};

}  // namespace

absl::Status RegisterHandler(std::string_view name, const XLA_FFI_Handler_Bundle& stages, bool needs_callers_thread) {
  if (!stages.execute) return InvalidArgument("the handler \"", name, "\" has no execute stage");
  const auto bind = [stages](const CustomCallSite& site) -> absl::StatusOr<CustomCallKernel> {
    ASSIGN_OR_RETURN(Dictionary configuration, ParseDictionary(site.backend_config));
    auto instance = std::make_shared<Instance>(stages, site, std::move(configuration));
    RETURN_IF_ERROR(instance->Instantiate());
    return [instance](const RunContext& run, absl::Span<void* const> operands, absl::Span<void* const> results) {
      return instance->Run(run, operands, results);
    };
  };
  return RegisterCustomCall(name,
                            {.bind = bind, .needs_callers_thread = needs_callers_thread, .follows_layouts = true});
}

}  // namespace xla::ffi
