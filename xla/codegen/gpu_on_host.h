// Turns the LLVM module of some GPU kernels into host code that runs one GPU thread a call. The code holds no real
// address: it asks a hook before each access to memory, and calls others for whatever involves other threads.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/codegen/machine_code.h"

namespace xla::gpu_on_host {

// Each variable and argument is a region of addresses, far from the others, so an address tells what it came from.
inline constexpr int kRegionBits = 44;
constexpr uint64_t RegionMiddle(int64_t region) { return static_cast<uint64_t>(2 * region + 3) << (kRegionBits - 1); }
constexpr uint64_t RegionOf(uint64_t address) { return (address >> kRegionBits) - 1; }

enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal };

struct Access {
  enum Kind : uint8_t { kLoad, kCachedLoad, kAtomicLoad, kStore, kAtomic };  // kCachedLoad is ld.global.nc.
  Kind kind;
  Space space;
  uint16_t alignment;

  bool writes() const { return kind >= kStore; }
};

// Each of the first four has an x, a y and a z.
enum class SpecialRegister : uint8_t { kThread = 0, kBlockSize = 3, kBlock = 6, kGridSize = 9, kLane = 12, kWarpSize };

enum class WarpOperation : uint8_t { kUp, kDown, kButterfly, kIndex, kBallot, kAny, kAll, kSync };

struct Hooks {
  void* (*access)(uint64_t address, uint64_t bytes, Access how);  // Gives the host's address.
  uint32_t (*read_register)(uint32_t special_register);
  void (*barrier)(uint32_t site, uint32_t count);  // Each barrier in the code has its own site. 0 counts all.
  // The operands of shfl.sync, in order.
  uint32_t (*warp)(uint32_t operation, uint32_t mask, uint32_t value, uint32_t lane, uint32_t bounds);
  void (*fail_if)(uint32_t condition, const char* reason);
};

// Variable i starts at RegionMiddle(i) + alignment, so it is no better aligned than it asks to be.
struct Variable {
  std::string name;
  Space space = Space::kGlobal;
  int64_t bytes = 0;
  int64_t alignment = 1;
  bool is_dynamic = false;  // Shared memory whose size the launch gives.
  bool is_constant = false;
  std::string contents;  // Of global memory.
};

struct Parameter {
  int bytes = 8;
  bool is_pointer = false;
  bool is_read_only = false;
  bool is_noalias = false;
  int64_t alignment = 1;
  int64_t dereferenceable = 0;  // 0 if it is not stated.
};

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<int> variables;  // Those that it uses.
  bool synchronizes = false;   // Whether it calls Hooks::barrier or Hooks::warp.
  int64_t max_threads = 0;     // This and the next are zero if they are not stated.
  std::array<int64_t, 3> required_threads = {};
  void (*run)(const uint64_t* arguments) = nullptr;
};

struct Module {
  std::vector<Kernel> kernels;
  std::vector<Variable> variables;
  std::deque<std::string> reasons;  // What the code passes to Hooks::fail_if.
  std::unique_ptr<LoadedCode> code;
};

// An instruction that this does not know fails when a thread reaches it. Threads may call at once.
absl::StatusOr<std::unique_ptr<Module>> Translate(std::string_view bitcode, const Hooks& hooks);

// For tests: the bitcode of a module in LLVM's text form.
absl::StatusOr<std::string> AssembleBitcode(std::string_view text);

}  // namespace xla::gpu_on_host
