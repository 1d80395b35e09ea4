#include "xla/backends/cpu/compiler.h"
#include "xla/machine/machine.h"
#include "xla/tests/backend_test.h"

namespace xla {
namespace {

const bool registered = RegisterTestBackend([] {
  TestBackend backend{"cpu", cpu::Compile, {}, cpu::CompileWithTemporariesAsResults};
  for (const std::string_view name : HostInstructionSets())
    backend.variants.push_back({.instruction_set = std::string(name), .tier = Tier::kCompiled});
  backend.variants.insert(backend.variants.begin(),
                          {.instruction_set = std::string(HostMachine().name), .tier = Tier::kInterpreted});
  return backend;
});

}  // namespace
}  // namespace xla
