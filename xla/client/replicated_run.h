// Runs a program on all the devices of its grid.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/client/loaded_program.h"
#include "xla/collectives/communicator.h"

namespace xla {

// The whole run is one piece of work, so its results are ready, or fail, together. It is on just one stream, and so two
// runs cannot each hold a device that the other waits for.
class ReplicatedRun {
 public:
  // What a device in this process takes and gives, as for LoadedProgram::Enqueue.
  struct Part {
    Device* device;
    absl::Span<BufferRef> arguments;
    absl::Span<BufferRef> results;
    int ordinal = device->ordinal();  // What custom calls are told.
  };

  // The devices with `ordinals`, or else the platform's first. Fails unless the program needs that many, as does the
  // caller with its `argument_lists`.
  static absl::StatusOr<std::vector<Device*>> ChooseDevices(const LoadedProgram& program,
                                                            absl::Span<const int> ordinals, size_t argument_lists);

  // `parts` are in the order of the devices' numbers. Without `places`, they are all of the grid.
  ReplicatedRun(const LoadedProgram& program, absl::Span<const Part> parts, absl::Span<const DevicePlace> places = {});

  // For a program that needs its caller's thread: is called on each device's thread, and must call its argument.
  using Wrapper = std::function<absl::Status(absl::FunctionRef<absl::Status()> run)>;
  void set_wrapper(Wrapper wrapper) { wrapper_ = std::move(wrapper); }

  // Called once, and behaves as LoadedProgram::Enqueue. All runs that talk to other processes must be on one
  // stream, in the same order in each process.
  absl::StatusOr<Event> Start(const Stream& stream, const WaitOptions& wait = {}) &&;

 private:
  bool TalksToOtherProcesses() const;
  Event Submit(const Stream& stream) &&;
  absl::Status Execute(bool take_turns, std::atomic<bool>& stop) const;

  std::shared_ptr<const LoadedProgram> program_;
  std::vector<Part> parts_;
  std::vector<DevicePlace> places_;
  std::vector<BufferRef> buffers_;  // What the parts refer to, once the run is queued.
  Wrapper wrapper_;
  std::chrono::duration<double> timeout_;
};

}  // namespace xla
