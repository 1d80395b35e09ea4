// For tests: a loop that applies one elementwise operation to arrays.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/codegen/elementwise.h"
#include "xla/codegen/machine_code.h"
#include "xla/ir/literal.h"

namespace xla {

struct ElementwiseKernel {
  Machine target;
  ElementwiseOp op;
  int lanes = 1;                    // 1 gives scalar code.
  std::optional<Literal> constant;  // A scalar that the code holds in place of its last operand.

  absl::StatusOr<std::string> Compile(CodeFormat format) const;
  // The operands are vectors whose length is a multiple of `lanes`.
  Literal Run(const std::vector<Literal>& operands, bool flush_subnormals = false) const;
};

}  // namespace xla
