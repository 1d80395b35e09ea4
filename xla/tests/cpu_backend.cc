#include "xla/backends/cpu/compiler.h"
#include "xla/machine/machine.h"
#include "xla/tests/backend_test.h"

namespace xla {
namespace {

const bool registered = RegisterTestBackend([] {
  TestBackend backend{"cpu", cpu::Compile, {}, cpu::CompileWithTemporariesAsResults};
  for (const std::string_view name : HostInstructionSets()) backend.variants.push_back({std::string(name)});
  return backend;
});

}  // namespace
}  // namespace xla
