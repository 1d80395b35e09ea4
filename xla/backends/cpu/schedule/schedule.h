// How a fusion runs on a CPU. The scheduler chooses all of this once, and lowering decides nothing.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "xla/analysis/index.h"
#include "xla/base/integers.h"

namespace xla::cpu {

// One loop, over dimensions of the iteration space that lie one after the other in the arrays.
struct Axis {
  Ints dims;  // Outermost first.
  int64_t extent = 1;
  bool is_reduced = false;
  bool is_dynamic = false;  // Whether the last task has a longer extent, which is known only at run time.
  // If above 1, its inner dimensions are packed: they have so many positions, and follow the outer one only in the
  // outputs. A vector holds whole periods, so its lanes read the other arrays in a pattern that never changes.
  int64_t period = 1;
  bool is_record = false;  // Whether it is short and chooses among pieces or fields, so that it is written out.

  // Every vector starts at a multiple of this, even a last one that is moved back.
  int64_t Granule(int lanes) const { return is_dynamic ? period : std::gcd(extent, lanes); }
};

// What becomes of the elements that do not fill a last vector.
enum class Tail : uint8_t {
  kShift,  // The last vector moves back to end with the axis, and lanes that were done are masked where that shows.
  kPeel,   // It has code of its own. On a parallel axis it is then just as long as what is left.
};

// A row is prefetched if it has no more than this many elements for each that is gathered from it.
inline constexpr int64_t kMaxElementsPerGathered = 4;

// A sweep takes so much of each row, for the hardware to prefetch.
inline constexpr int64_t kMinSweptBytes = 1 << 10;

// Whether an array is read as a transposed square, if the lanes and the rows of that take these steps in it.
inline bool IsReadAsSquare(int64_t lane_step, int64_t row_step) {
  return std::abs(lane_step) > 4 && (row_step == 1 || row_step == 2);
}

// The length of the records that an array with these strides is made of, if `offset` always finds the same field of
// one.
int64_t RecordLength(const loops::IndexPool& pool, loops::Index offset, IntSpan strides);

// The loops of one nest, within one task.
struct LoopSchedule {
  std::vector<Axis> axes;  // Outermost first, and the reduced ones last.
  int vector_axis = -1;
  int lanes = 1;
  int register_lanes = 1;
  Tail tail = Tail::kShift;
  // If set, this axis also steps by `lanes`, and arrays that are contiguous along it are read as transposed squares.
  int transposed_axis = -1;
  bool rolls_squares =
      false;  // Whether the squares go through the stack, so that their rows share one copy of the code.
  bool prefetches_outputs = false;  // A square writes more rows than the hardware follows.
  // Whether the last axis is short and lies between the lanes in every output, so that its vectors are stored together.
  bool interleaves = false;
  // Stretches of the vector axis that each lie within one piece of every pad and concatenate. A vector that lies in one
  // has code of its own, which needs no mask and computes no other piece.
  std::vector<loops::Range> partitions;
  // The longest such stretch of some dimensions outside the vector loop. Where they all lie in theirs, that loop has
  // code of its own, and only there is it partitioned.
  std::vector<std::pair<int64_t, loops::Range>> interior;
  bool holds_runs = false;  // Whether a scatter keeps its last result in a register, for the next equal index.
  // Whether a thread that owns rows of a scatter's output tests a block of indices at once, and skips it if it can.
  bool skips_blocks = false;
  // The operands of which each read also asks for the next vector; or each gather, for its share of the next row.
  Ints prefetched;
  // Whether the vector loop runs inside the reduced ones, with its running values on the stack. The arrays are then
  // read in the order of memory, and the sums are the same.
  bool sweeps_rows = false;
  int first_unrolled = 0;  // This axis and those inside it are written out.
  // How many sets of running values take turns along the innermost axis, to hide the latency of the reductions.
  int accumulators = 1;
  // Unroll-and-jam: so many positions of an outer parallel axis go through the reduced loops together, each with
  // running values of its own. They share what does not depend on that axis, and hide each other's latency.
  int jammed_axis = -1;
  int jam = 1;
  bool rolls_epilogue = false;  // Whether their results go through the stack, to one copy of the code that follows.
  double cycles = 0;            // An estimate.

  int StepOf(int axis) const {
    if (axis == jammed_axis) return jam;
    return axis == vector_axis || axis == transposed_axis ? lanes : 1;
  }
};

// How the work is cut into tasks. It depends on the fusion and the machine model alone, so results do not depend on the
// number of threads.
struct TaskCut {
  int64_t count = 1;
  bool is_serial = false;  // Whether the tasks are blocks for the cache that do not repay threads.
  // A task has one position in each of these dimensions but the last, and there a block. The last block takes the rest.
  Ints dims;
  int64_t block = 1;
  Ints extents;            // Of all the loops that `dims` chooses from.
  int64_t owned_dim = -1;  // Of a scatter's outputs, if its tasks are their rows instead.
};

struct Schedule {
  TaskCut tasks;
  std::vector<LoopSchedule> nests;  // A kLoop fusion has one.
  double cycles = 0;                // An estimate of the whole, on one thread.
};

// How much of a run's time goes to some code, for its size.
enum class Heat : uint8_t {
  kCold,  // So little that short code is worth more than fast code.
  kWarm,
  kHot,  // It runs so often, and there is so little of it, that more code is worth its compile time.
};

// What is known of the place where a fusion runs.
struct Site {
  Heat heat = Heat::kWarm;
  // Whether the steps around it use threads. These are then awake, and each has its part of the arrays in its cache.
  bool is_among_threaded = false;
};

// The part of an iteration space that one task covers, wherever it begins.
struct Domain {
  Ints extents;
  int dynamic_dim = -1;  // Along which the last task is longer.
};

// `space` is the nest's. A nest of a tile whose first extent is a fraction of the others' works on chunks of their
// rows.
Domain DomainOfTask(const TaskCut& tasks, IntSpan space);

// A line for the tasks and one for each nest, such as
//
//   tasks=32 cut={0}/16 cycles=91000
//     loops=i0:16,r1:1024 vector=r1/32 tail=shift
std::string ToString(const Schedule& schedule);

}  // namespace xla::cpu
