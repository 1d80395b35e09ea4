// Runs the devices of one program side by side, and their collectives.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "xla/collectives/collective.h"

namespace xla {

class Team;
class ThreadPool;

// One device's place among those that run together.
class Communicator {
 public:
  Communicator(Team& team, int seat) : team_(team), seat_(seat) {}

  DeviceGrid grid() const;
  int64_t number() const;

  // Every member of this device's group must call with an equal collective. Blocks until `out` is written and `in` is
  // no longer needed; they must not overlap. Fails once any device of the run has failed, and if a member has ended or
  // stays away for longer than the timeout.
  absl::Status Run(Collective collective, const void* in, void* out, ThreadPool& pool) const;
  // After a failure of Run: whether MPI may still read or write any `in` or `out` of this run. If so, that memory must
  // be kept for good. It happens only to the runs that are under way when a job first fails.
  bool HasAbandonedBuffers() const;

 private:
  Team& team_;
  int seat_;
};

// Where a device of the grid is.
struct DevicePlace {
  int id = 0;        // The same in every process.
  int process = -1;  // Its rank among Processes; -1 for this process.

  bool is_local() const { return process < 0; }
};

struct TeamOptions {
  DeviceGrid grid;
  absl::Span<const DevicePlace> places;  // By number.
  // The devices are fibers on the calling thread, which spares every wake-up. Only for brief work that blocks in
  // nothing but collectives within this process. Otherwise the first has the calling thread, and the others one each.
  bool take_turns = false;
  bool other_processes_wait = false;                              // If so, they are told of a failure.
  std::chrono::duration<double> timeout = std::chrono::hours(1);  // For one device to come to a collective.
};

// Calls `body` once for each local device, counting them from 0, and returns the first failure, which names its device.
// That failure also sets `stop`; and setting `stop` ends the waits of all.
absl::Status RunTogether(const TeamOptions& options, std::atomic<bool>& stop,
                         absl::FunctionRef<absl::Status(int local, Communicator& communicator)> body);

}  // namespace xla
