// A plan in the form that runs: checked against the device, with its calls bound, and without references to the HLO.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/backends/cuda/runtime/libraries.h"
#include "xla/backends/cuda/runtime/plan.h"
#include "xla/executable/custom_call.h"

namespace xla::gpu {

struct BoundLaunch {
  Launch launch;
  int kernel;  // Its place in BoundPlan::kernels.
};

struct BoundCall {
  std::shared_ptr<LibraryCall> call;
  std::vector<BufferAddress> buffers;  // The operands and the results.
};

// Consecutive steps that a graph can hold.
struct Segment {
  using Action = std::variant<BoundLaunch, Copy, BoundCall>;
  std::vector<Action> actions;
  std::vector<BufferAddress> bases;  // The arguments and results that they use, and the start of the temporaries.
  int64_t repeats = 1;
  int graph = -1;  // Its number, if a graph repays its making.
};

// A feed or a custom call, whose leaves pass through one block of pinned memory.
struct HostCall {
  struct Leaf {
    BufferAddress address;
    int64_t bytes;
    int64_t offset;
  };
  HloOpcode opcode;
  HostCallTarget site;
  std::vector<Leaf> operands;
  std::vector<Leaf> results;
  int64_t bytes = 0;
};

using Operation = std::variant<Segment, HostCall, Seed, While, Conditional>;

struct BoundPlan {
  std::vector<std::vector<Operation>> sequences;
  int main = 0;
  std::vector<std::string> kernels;  // Their symbols in the image.
  int graph_count = 0;
  std::vector<Literal> constants;
  Ints constant_offsets;  // In one block of device memory.
  int64_t constant_bytes = 0;
  bool is_brief = false;  // A run launches a little, and the host waits for nothing.
};

absl::StatusOr<BoundPlan> Bind(Plan plan, std::vector<HostCallTarget> sites, const Context& device);

}  // namespace xla::gpu
