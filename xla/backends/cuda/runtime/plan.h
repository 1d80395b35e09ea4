// What the compiler gives the runtime besides the kernels' code: where arrays live, and what to launch in what order.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "xla/base/integers.h"
#include "xla/ir/literal.h"

namespace xla {
class HloInstruction;
}

namespace xla::gpu {

// What kernels may assume, and each run checks. The first holds for results, constants and the start of the
// temporaries, whose offsets the compiler chooses.
inline constexpr int64_t kBufferAlignment = 128;
inline constexpr int64_t kParameterAlignment = 16;
// The driver's limit on the arguments of a kernel, each of which takes 8.
inline constexpr int64_t kMaxKernelArgumentBytes = 4096;

struct BufferAddress {
  enum Space : uint8_t { kTemporary, kArgument, kResult, kConstant };
  Space space = kTemporary;
  int64_t index = 0;  // An offset among the temporaries; in the other spaces, the number of an array.
  bool operator==(const BufferAddress&) const = default;
};

using Dim3 = std::array<int64_t, 3>;  // x, y, z

// The kernel gets a pointer for each buffer, and then an i64 for each scalar. An empty grid launches nothing.
struct Launch {
  std::string kernel;  // Its symbol in the image.
  std::vector<BufferAddress> buffers;
  Ints scalars;
  Dim3 blocks = {1, 1, 1};
  Dim3 threads = {1, 1, 1};
};

// Within the device. The two sides are the same or do not overlap.
struct Copy {
  BufferAddress to;
  BufferAddress from;
  int64_t bytes = 0;
};

// Writes a u64 that differs each time, within a run and between runs.
struct Seed {
  BufferAddress to;
};

// An instruction that the runtime carries out by itself: a call of cuBLAS or cuDNN (runtime/library_calls.h), any other
// custom call, which runs on the host on copies of its arrays, an infeed or an outfeed. There is an address for each
// leaf of the operands and of the result, tokens included. Feeds and host calls need row-major arrays, except for
// targets that follow layouts, and have the numbers that BindHostCalls gave them. A product's bias is copied to the
// result unless it is there already.
struct Call {
  const HloInstruction* instruction = nullptr;  // Read only while the executable is being made.
  std::vector<BufferAddress> operands;
  std::vector<BufferAddress> results;
};

// `condition` and `body` are numbers of sequences. With a trip count, only the body runs, and the host never waits.
struct While {
  int condition = -1;
  int body = -1;
  BufferAddress predicate;  // The pred that the condition leaves.
  std::optional<int64_t> trip_count;
};

// The selector is a pred, with the branches {true, false}, or an s32, which picks the last branch when out of range.
struct Conditional {
  BufferAddress selector;
  bool selector_is_pred = true;
  std::vector<int> branches;  // Numbers of sequences.
};

using Step = std::variant<Launch, Copy, Seed, Call, While, Conditional>;
using Steps = std::vector<Step>;

struct Plan {
  std::vector<Steps> sequences;  // None reaches itself, and they nest no deeper than computations may.
  int main = 0;
  std::vector<Literal> constants;  // Their bytes go to the device as they are.
  int64_t temporary_bytes = 0;
};

}  // namespace xla::gpu
