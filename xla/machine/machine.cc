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

absl::StatusOr<Machine> CpuMachine(std::string_view instruction_set) {
  std::string names;
  for (const Machine& machine : CpuMachines()) {
    if (machine.name == (instruction_set.empty() ? HostMachine().name : instruction_set)) return machine;
    absl::StrAppend(&names, names.empty() ? "" : &machine == &CpuMachines().back() ? " or " : ", ", machine.name);
  }
  return InvalidArgument("unknown instruction set \"", instruction_set, "\"; choose ", names);
}

const Machine& HostMachine() {
  static const Machine host = [] {
    Machine best = *std::ranges::find_if(std::views::reverse(CpuMachines()), [](auto& x) { return x.runs_on_host(); });
    // The bounds stand in where the system does not know, or reports a cache that several cores share.
    best.level2_bytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20);
    DetectExtensions(best);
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
