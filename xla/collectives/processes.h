// The processes of a job, which talk through an MPI library that is loaded at run time.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace xla {

// How long a device waits for another: FERRULE_COLLECTIVE_TIMEOUT, in seconds. For the user's threads only, since
// the user may be changing the environment.
std::chrono::duration<double> CollectiveTimeout();

// What ends the waits of a run.
struct Patience {
  absl::Status TimedOut(std::string_view awaited) const;

  const std::atomic<bool>& stop;
  std::chrono::duration<double> timeout;
};

// Any thread may call. A failure leaves messages unmatched, so it is final: every process is told of the first one, and
// each transfer after it fails with it.
class Processes {
 public:
  static constexpr int kMaxLocalDevices = 128;  // MPI promises 15 bits for a tag.
  static int Tag(int from_seat, int to_seat) { return from_seat * kMaxLocalDevices + to_seat; }

  // Called once. `library` has MPICH's or Open MPI's ABI and is initialised with MPI_THREAD_MULTIPLE. `communicator`
  // returns its errors, and is ours alone.
  static absl::Status Join(const std::string& library, intptr_t communicator);
  // Null until then.
  static Processes* Joined();

  struct Message {
    int process;
    int tag;
    bool is_outgoing;
    std::byte* data;
    int64_t bytes;
  };
  // Blocks until all have been sent or received. Those between two processes with one tag are matched in order, and
  // their senders must have given the same `fingerprint`. An error names the process that gave another, failed, left or
  // kept us waiting. If it sets `abandoned`, MPI may use the messages' memory at any later time, so it must never be
  // freed.
  virtual absl::Status Transfer(absl::Span<const Message> messages, uint64_t fingerprint, const Patience& patience,
                                bool& abandoned) = 0;
  // For a failure that keeps this process from transfers that others expect.
  virtual void Fail(const absl::Status& status) = 0;
  // Tells the others that this process is ending, and waits until they are too. Returns whether that went well, so that
  // MPI can be finalised.
  virtual bool Leave() = 0;

 protected:
  ~Processes() = default;
};

}  // namespace xla
