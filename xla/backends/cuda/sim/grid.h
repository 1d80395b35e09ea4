// Runs the threads of a kernel launch on the host, one at a time, and checks what they do.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "xla/codegen/gpu_on_host.h"

namespace xla::gpu::sim {

// Memory that nothing has written holds this in every byte: a NaN, or -1.
inline constexpr char kPoison = static_cast<char>(0xff);

// The hooks that a module must be translated with.
const gpu_on_host::Hooks& GridHooks();

struct Launch {
  gpu_on_host::Module* module = nullptr;
  const gpu_on_host::Kernel* kernel = nullptr;
  std::array<uint32_t, 3> blocks = {1, 1, 1};
  std::array<uint32_t, 3> threads = {1, 1, 1};
  int64_t dynamic_shared_bytes = 0;
  std::vector<uint64_t> arguments;
};

struct Fault {
  enum Kind : uint8_t { kIllegalAddress, kMisalignedAddress, kIllegalInstruction, kLaunchFailed };
  Kind kind;
  std::string message;  // Names the kernel, and the thread if one had started.
};

// The host's copy of device memory, from an address to the end of its allocation. Null if it is not allocated.
using MemoryFinder = absl::FunctionRef<absl::Span<char>(uint64_t address)>;

// Blocks run one after another. In a block, each warp runs until the next barrier, and in a warp each thread runs until
// the next shuffle. All three go from last to first if `reverse`. Stops at the first fault:
//   - an access outside the argument or variable that its address came from, or misaligned, or in the wrong space;
//   - a write to a read-only argument, or to one that is read through the read-only cache;
//   - arguments that are not as aligned, long or distinct as the kernel states;
//   - a barrier that not all of a block's threads reach, or a shuffle that not all of its threads reach;
//   - a byte of shared memory that one thread writes and another reads with no barrier between;
//   - an unknown intrinsic, a trap, or an integer division by zero.
std::optional<Fault> RunGrid(const Launch& launch, MemoryFinder find, bool reverse);

}  // namespace xla::gpu::sim
