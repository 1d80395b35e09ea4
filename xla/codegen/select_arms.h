// Finds the work that only one arm of a select needs, so that a branch can skip it when no lane takes that arm. No
// result changes.
//
//   a = log(x)                     if any(p):
//   b = sine(a)              ->      a = log(x)
//   y = select(p, b, x)              b = sine(a)
//                                  y = select(p, b, x)
#pragma once

#include <vector>

#include "xla/loop_ir/loop_ir.h"

namespace xla {

// An operation, or a branch if it has a body.
struct CodeStep {
  loops::Value value;      // The operation, or the condition of the branch.
  bool runs_when = false;  // The body runs if any lane of the condition has this value.
  std::vector<CodeStep> body = {};
  loops::Values results = {};  // What later steps use of the body. If it is skipped, any values will do.
};

// By block, all of its operations. Only elementwise ones change their place, and only with `branches`.
std::vector<std::vector<CodeStep>> OrderSteps(const loops::Function& function, bool branches);

}  // namespace xla
