// What a backend gives to the client.
#pragma once

#include <atomic>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/executable/compile_options.h"
#include "xla/ir/module.h"

namespace xla {

class Communicator;
class DeviceStream;
class RunObserver;
class ThreadPool;

// The feeds of the device that a program runs on. `leaves` has one pointer for each leaf of `shape`, row-major.
// Both calls may block, and fail when the run is cancelled.
class Feeds {
 public:
  virtual ~Feeds() = default;
  virtual absl::Status Infeed(const Shape& shape, absl::Span<void* const> leaves) = 0;
  virtual absl::Status Outfeed(const Shape& shape, absl::Span<void* const> leaves) = 0;
};

// What one run may use. The caller owns all of it.
struct RunContext {
  ThreadPool* thread_pool = nullptr;
  Feeds* feeds = nullptr;
  const std::atomic<bool>* cancelled = nullptr;  // Never null. Polled on every trip of a while loop.
  void* temporaries = nullptr;                   // ExecutableInfo::temporary_bytes, aligned to 64.
  uint64_t seed = 0;                             // For `rng`; differs from run to run.
  int64_t run_id = 0;                            // Unique in the process, and the same for all of a run's devices.
  int device_ordinal = 0;
  DeviceStream* stream = nullptr;        // Where a GPU's work is queued.
  Communicator* communicator = nullptr;  // This device's place among those that run together, if there are others.
  RunObserver* observer = nullptr;       // Is told when each kernel ran.
  // What custom calls keep until the run ends, each under an address of its own.
  mutable std::forward_list<std::pair<const void*, std::shared_ptr<void>>> states;
};

struct ExecutableInfo {
  std::string name;
  ProgramShape shape;
  std::vector<InputOutputAlias> aliases;
  int64_t temporary_bytes = 0;
  DeviceGrid grid;
  // Whether every run ends within some tens of microseconds and calls nothing that can block.
  bool is_brief = false;
  bool is_short = false;  // The same, within some tens of milliseconds.
  int64_t code_bytes = 0;
  std::string largest_temporaries;  // For the error when memory runs out.
};

class Executable {
 public:
  explicit Executable(ExecutableInfo info) : info_(std::move(info)) {}
  virtual ~Executable() = default;

  const ExecutableInfo& info() const { return info_; }

  // Runs on the calling thread; many threads may call at once. There is one pointer for each leaf of the parameters
  // and of the result (any value for a token or an empty array). Arrays are row-major, and aligned to their element
  // type. Arguments are only read, except that the two sides of each alias must be one pointer, to memory that no
  // other argument shares. No other result overlaps anything.
  virtual absl::Status Run(const RunContext& context, absl::Span<void* const> arguments,
                           absl::Span<void* const> results) const = 0;

  // What the backend's Restorer needs, besides the source, to make this again. Empty if compiling is as good.
  virtual std::string SaveCode() const { return {}; }

 private:
  ExecutableInfo info_;
};

// Takes a verified module. An operation that the backend cannot run is refused here.
using Compiler = absl::StatusOr<std::unique_ptr<Executable>> (*)(std::unique_ptr<HloModule> module,
                                                                 const CompileOptions& options);

// Takes the module and options that were compiled, and what SaveCode gave in this very build. Gives null if that code
// is not what this machine would compile.
using Restorer = absl::StatusOr<std::unique_ptr<Executable>> (*)(std::unique_ptr<HloModule> module,
                                                                 const CompileOptions& options, std::string_view code);

}  // namespace xla
