// The work of one group in one collective, once its members in this process have all come.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "xla/collectives/collective.h"
#include "xla/collectives/processes.h"

namespace xla {

struct Rendezvous {
  struct Member {
    int64_t number = 0;
    int process = -1;  // As in DevicePlace.
    int seat = 0;      // Its position among the run's devices in its process.
    // Both are null in another process.
    const std::byte* in = nullptr;
    std::byte* out = nullptr;

    bool is_local() const { return process < 0; }
  };

  // Does the bytes [begin, end) of each block, for the local members, from the inputs that are there. It cannot
  // fail, so members may wait for it without a way out.
  void Work(int64_t begin, int64_t end) const;

  Collective collective;
  absl::InlinedVector<Member, 8> members = {};
  // Of the collective and of the devices that its numbers stand for.
  uint64_t fingerprint = collective.fingerprint();
  bool has_abandoned_buffers = false;  // As in Communicator.
};

// Does all of it, with the processes of the other members. The result has the same bits as within one process.
absl::Status WorkAcrossProcesses(Rendezvous& rendezvous, const Patience& patience);

}  // namespace xla
