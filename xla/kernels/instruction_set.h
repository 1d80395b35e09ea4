// The innermost loops of the kernels are compiled once for each instruction set, and reached through tables.
#pragma once

#include "xla/machine/machine.h"

namespace xla::kernels {

// A source that includes vectors.h defines kTable for the build that it is compiled in (Machine::microkernels).
template <typename Table, int kBuild>
struct Compiled {
  static const Table kTable;
};

template <typename Table>
const Table& TableFor(const Machine& machine) {
  if (machine.microkernels == 2) return Compiled<Table, 2>::kTable;
  return machine.microkernels == 1 ? Compiled<Table, 1>::kTable : Compiled<Table, 0>::kTable;
}

}  // namespace xla::kernels
