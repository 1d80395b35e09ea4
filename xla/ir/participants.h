// Which devices take part in a collective. A device's number is replica * partitions + partition.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/ir/module.h"

namespace xla {

// Checking a collective takes time and memory for each device.
inline constexpr int64_t kMaxGridSize = int64_t{1} << 16;
// The Attr::kDimension of an all-to-all that has an operand for each member, and splits none.
inline constexpr int64_t kNoSplitDimension = -1;

struct Participants {
  // Each device is in exactly one. A collective-permute's are its chains and cycles, and a device that a
  // collective-broadcast leaves out is alone.
  std::vector<Ints> groups;
  // Of a collective-permute or collective-broadcast: for each device, the one whose value it gets, or -1 for zeros.
  Ints sources;
};

absl::Status ValidateGrid(DeviceGrid grid);

// The attributes of a collective with these groups, or pairs.
Attributes WithGroups(absl::Span<const Ints> groups, Attributes attributes = {});

// Sets the counts of replicas or partitions, where the text states none, to the least that the collectives need.
void InferGrid(HloModule& module, bool replicas, bool partitions);

// Takes a collective that InferShape accepts, and a valid grid. Fails if its groups or its shape do not suit the grid.
absl::StatusOr<Participants> FindParticipants(const HloInstruction& collective, DeviceGrid grid);

}  // namespace xla
