#include "xla/backends/cuda/tests/host_memory_adapter.h"
#include "xla/tests/backend_test.h"

namespace xla {
namespace {

const bool registered =
    RegisterTestBackend([] { return TestBackend{"cuda_sim", gpu::CompileForSimulatorWithHostMemory}; }) &&
    RegisterTestBackend([] { return TestBackend{"cuda", gpu::CompileWithHostMemory}; });

}  // namespace
}  // namespace xla
