#include "xla/machine/machine.h"

#include <unistd.h>

#include <algorithm>
#include <ranges>
#include <string>

#include "xla/base/integers.h"
#include "xla/base/status.h"

namespace xla {

Machine::Table Machine::TableInRegisters(int64_t elements, int element_bytes) const {
  constexpr int64_t kMaxRegisters = 4;
  for (int i = 0, bytes = 2; i < std::ssize(permutes) && elements > 0; ++i, bytes *= 2) {
    if (bytes < element_bytes || permutes[i].empty()) continue;
    const int64_t registers = CeilDiv(elements, vector_bytes / bytes);
    return registers <= kMaxRegisters ? Table{static_cast<int>(registers), bytes, permutes[i]} : Table{};
  }
  return {};
}

absl::Span<const Machine> CpuMachines(std::string_view triple) {
#ifdef __aarch64__
  if (triple.empty()) return Aarch64Machines();
#endif
  return triple == Aarch64Machines()[0].triple ? Aarch64Machines() : X86Machines();
}

std::vector<Machine> AllCpuMachines() {
  std::vector<Machine> all(X86Machines().begin(), X86Machines().end());
  all.insert(all.end(), Aarch64Machines().begin(), Aarch64Machines().end());
  return all;
}

absl::StatusOr<Machine> CpuMachine(std::string_view instruction_set) {
  const std::vector<Machine> all = AllCpuMachines();
  std::string names;
  for (const Machine& machine : all) {
    if (machine.name == (instruction_set.empty() ? HostMachine().name : instruction_set)) return machine;
    absl::StrAppend(&names, names.empty() ? "" : &machine == &all.back() ? " or " : ", ", machine.name);
  }
  return InvalidArgument("unknown instruction set \"", instruction_set, "\"; choose ", names);
}

const Machine& HostMachine() {
  static const Machine host = [] {
    Machine best = *std::ranges::find_if(std::views::reverse(CpuMachines()), [](auto& x) { return x.runs_on_host(); });
    // The system may not know, or may report a cache that several cores share.
    if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
      best.level2_bytes = std::clamp<int64_t>(bytes, 256 << 10, 2 << 20);
    DetectX86Extensions(best);
    return best;
  }();
  return host;
}

std::vector<std::string_view> HostInstructionSets() {
  std::vector<std::string_view> names;
  for (const Machine& machine : CpuMachines()) {
    if (machine.runs_on_host()) names.push_back(machine.name);
  }
  return names;
}

}  // namespace xla
