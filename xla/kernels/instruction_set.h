// The innermost loops of the kernels are compiled once for each instruction set, and reached through tables.
#pragma once

namespace xla::kernels {

// A source that includes vectors.h defines kTable for the build that it is compiled in (Machine::microkernels).
template <typename Table, int kBuild>
struct Compiled {
  static const Table kTable;
};

// Machine is a parameter because its header would take each microkernel longer to compile than its own code.
template <typename Table, typename Machine>
const Table& TableFor([[maybe_unused]] const Machine& machine) {
#ifdef __x86_64__
  if (machine.microkernels == 2) return Compiled<Table, 2>::kTable;
  if (machine.microkernels == 1) return Compiled<Table, 1>::kTable;
#endif
  return Compiled<Table, 0>::kTable;
}

}  // namespace xla::kernels
