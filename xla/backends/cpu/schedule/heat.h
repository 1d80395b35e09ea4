// Finds the code that repays more compile time than usual, and the code that repays less.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "xla/backends/cpu/schedule/kernel.h"
#include "xla/ir/module.h"

namespace xla::cpu {

// The conditions and bodies of long loops, as far as a budget for their code goes. Inner loops have the first claim.
absl::flat_hash_set<const HloComputation*> HotComputations(const HloModule& module);

// The fusions that have the most code for their time. Together they take a small share of any run, however often its
// loops go round and whichever branches it takes.
Instructions ColdFusions(const HloModule& module, const Kernels& kernels, const Machine& machine);

}  // namespace xla::cpu
