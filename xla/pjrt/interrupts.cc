#include "xla/pjrt/interrupts.h"

#include <optional>

namespace xla::pjrt {
namespace {

std::optional<InterruptHooks> hooks;

}  // namespace

void SetInterruptHooks(InterruptHooks given) { hooks = given; }

absl::Status CompileInterruptibly(absl::FunctionRef<absl::Status()> work) {
  return hooks ? hooks->compile(work) : work();
}

absl::Status RunInterruptibly(OnCtrlC response, Waiting start) {
  return hooks ? hooks->run(response, start) : start({});
}

absl::Status AwaitOrLeaveToFrontEnd(const Event& ready) {
  bool was_interrupted = false;
  absl::Status status = RunInterruptibly(OnCtrlC::kInterrupt, [&](const WaitOptions& wait) {
    absl::Status waited = ready.Wait(wait);
    was_interrupted = !waited.ok() && wait.interrupter && wait.interrupter->interrupted();
    return waited;
  });
  return was_interrupted && hooks->is_front_end_calling() ? absl::OkStatus() : status;
}

}  // namespace xla::pjrt
