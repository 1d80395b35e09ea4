// Compiles programs and runs them on this machine's devices. Any thread may use any of these objects.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/builder/xla_computation.h"
#include "xla/client/options.h"
#include "xla/client/shaped_buffer.h"
#include "xla/ir/literal.h"
#include "xla/runtime/platform_manager.h"

namespace xla {

class LoadedProgram;

// Runs on any device of its platform, from many threads at once. Its results and queued runs may outlive it.
class LocalExecutable {
 public:
  explicit LocalExecutable(std::shared_ptr<const LoadedProgram> program) : program_(std::move(program)) {}

  const ProgramShape& program_shape() const;
  // Bytes that LocalClient::Load takes, in this and every later release (docs/saving.md).
  absl::StatusOr<std::string> Serialize() const;

  // Starts after the earlier work of the stream, and returns when the program has finished. If `wait` ends early, the
  // run is cancelled, but may use the pool and the allocator until the stream is synchronised. The arguments are only
  // read.
  absl::StatusOr<ScopedShapedBuffer> Run(absl::Span<const ShapedBuffer* const> arguments,
                                         const ExecutableRunOptions& options = {}, const WaitOptions& wait = {}) const;
  // Queues the run on the stream. An error in it goes to the result's event.
  absl::StatusOr<ScopedShapedBuffer> RunAsync(absl::Span<const ShapedBuffer* const> arguments,
                                              const ExecutableRunOptions& options = {}) const;
  // As RunAsync, but gives up the arguments, so that those that the program aliases to results are updated in place.
  absl::StatusOr<ScopedShapedBuffer> RunAsyncDonating(std::vector<ScopedShapedBuffer> arguments,
                                                      const ExecutableRunOptions& options = {}) const;

  // How many devices run the program together: its replicas times its partitions (docs/distributed.md).
  int device_count() const;
  // Takes the arguments of each of those devices, replica by replica, and gives the result of each. The default devices
  // are the platform's first. As RunAsync, on the current stream of the first device.
  absl::StatusOr<std::vector<ScopedShapedBuffer>> RunReplicated(
      absl::Span<const std::vector<const ShapedBuffer*>> arguments, absl::Span<const int> device_ordinals = {}) const;

 private:
  std::shared_ptr<const LoadedProgram> program_;
};

// What a run uses unless it is given something else.
class Backend {
 public:
  explicit Backend(Platform& platform) : platform_(platform) {}

  int device_count() const { return platform_.VisibleDeviceCount(); }
  DeviceMemoryAllocator* memory_allocator() const { return &platform_.allocator(); }
  ThreadPool* intra_op_thread_pool() const { return &ThreadPool::Default(); }

 private:
  Platform& platform_;
};

class LocalClient {
 public:
  explicit LocalClient(Platform& platform) : platform_(platform), backend_(platform) {}

  Platform* platform() const { return &platform_; }
  const Backend& backend() const { return backend_; }
  int device_count() const { return backend_.device_count(); }

  // `argument_shapes` must be those of the parameters; their layouts do not matter. There is exactly one
  // executable.
  absl::StatusOr<std::vector<std::unique_ptr<LocalExecutable>>> Compile(
      const XlaComputation& computation, absl::Span<const Shape* const> argument_shapes,
      const ExecutableBuildOptions& options = {}) const;
  // From HLO or StableHLO text.
  absl::StatusOr<std::unique_ptr<LocalExecutable>> Compile(std::string_view text,
                                                           const ExecutableBuildOptions& options = {}) const;
  // From what LocalExecutable::Serialize gave, which holds machine code and so must be trusted. What another build, CPU
  // or platform made is compiled again. Damage is DATA_LOSS.
  absl::StatusOr<std::unique_ptr<LocalExecutable>> Load(std::string_view bytes) const;

  absl::StatusOr<ScopedShapedBuffer> LiteralToShapedBuffer(const Literal& literal, int device_ordinal) const;
  // Waits for the value, and returns the error of the work that should have made it.
  absl::StatusOr<Literal> ShapedBufferToLiteral(const ShapedBuffer& buffer, const WaitOptions& wait = {}) const;

  // See FeedQueue. The first blocks while the queue is full, and the second while it is empty.
  absl::Status TransferToInfeedLocal(const Literal& literal, int device_ordinal, const WaitOptions& wait = {}) const;
  absl::StatusOr<Literal> TransferFromOutfeedLocal(const Shape& shape, int device_ordinal,
                                                   const WaitOptions& wait = {}) const;

 private:
  Platform& platform_;
  Backend backend_;
};

class LocalClientOptions {
 public:
  // The default is "cpu".
  LocalClientOptions& set_platform(Platform* platform) {
    platform_ = platform;
    return *this;
  }
  Platform* platform() const { return platform_; }

 private:
  Platform* platform_ = nullptr;
};

struct ClientLibrary {
  // Each platform has one client, which lives as long as the process.
  static absl::StatusOr<LocalClient*> GetOrCreateLocalClient(const LocalClientOptions& options = {});
};

}  // namespace xla
