// The operations that know of other devices. Without a context that has a communicator, there is only this one.
#pragma once

#include "absl/status/statusor.h"
#include "xla/evaluator/operations.h"

namespace xla {
struct RunContext;
}

namespace xla::evaluator {

// replica-id and partition-id.
Literal DeviceId(const HloInstruction& hlo, const RunContext* context);

// Any collective. `reducer` is its callee, if it has one.
absl::StatusOr<Literal> Communicate(const HloInstruction& hlo, Operands operands, const RunContext* context,
                                    ScalarFunction* reducer = nullptr, bool is_float_sum = false);

}  // namespace xla::evaluator
