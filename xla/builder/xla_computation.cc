#include "xla/builder/xla_computation.h"

#include "xla/base/stack.h"
#include "xla/base/status.h"
#include "xla/ir/printer.h"

namespace xla {

absl::StatusOr<ProgramShape> XlaComputation::GetProgramShape() const {
  if (IsNull()) return InvalidArgument("the computation is null");
  return module_->entry_computation()->program_shape();
}

std::string XlaComputation::ToString() const {
  return IsNull() ? "" : WithLargeStack([&] { return xla::ToString(*module_); });
}

}  // namespace xla
