// Alias analysis, copy insertion and buffer assignment: where every array of a program lives.
//
// Every value starts in a buffer of its own, with a copy wherever values must meet: loop state, the results of a
// conditional, updates in place, and the program's results. Then the two sides of each copy are merged unless they
// are alive at the same time. So a plan is right whatever merges, and swaps, overlaps and reads of old values need no
// rule of their own.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "xla/ir/module.h"

namespace xla {

// What a backend knows about its fusions.
class InPlaceRules {
 public:
  virtual ~InPlaceRules() = default;
  // The operand whose value the output's buffer must hold beforehand, or -1.
  virtual int UpdatedOperand(const HloInstruction& fusion, int output) const = 0;
  virtual bool CanOverwrite(const HloInstruction& fusion, int output, int operand) const = 0;
  // Whether a fusion should overwrite a dying operand even where that saves no copy.
  virtual bool WantsOverwrites() const { return false; }
  // Loop state of up to this size may live in registers, and so is copied to a result and not kept there.
  virtual int64_t MaxBytesInRegisters() const { return 0; }
};

struct AssignedBuffer {
  enum Kind : uint8_t { kTemporary, kParameter, kResult, kConstant };
  Kind kind = kTemporary;
  int64_t index = 0;  // The leaf of a parameter or result. For a temporary, its offset in the arena.
  int64_t bytes = 0;
  const HloInstruction* constant = nullptr;
  bool is_loop_state = false;
  int first_time = 0;
  int last_time = 0;
  const HloInstruction* maker = nullptr;  // What first needed it, for messages.
};

struct BufferCopy {
  int to;
  int from;
};

struct BufferAssignment {
  std::vector<AssignedBuffer> buffers;
  // The buffer of each leaf of an instruction's value.
  absl::flat_hash_map<const HloInstruction*, std::vector<int>> leaves;
  // The first and last time of each instruction but the parameters, with its copies and its callees.
  absl::flat_hash_map<const HloInstruction*, std::pair<int, int>> times;
  // To be made in order, before an instruction runs and after the last instruction of a computation.
  absl::flat_hash_map<const HloInstruction*, std::vector<BufferCopy>> copies_before;
  absl::flat_hash_map<const HloComputation*, std::vector<BufferCopy>> copies_after;
};

// Needs the form that FlattenTuples leaves, and runs instructions in list order. A reshape, bitcast or barrier shares
// its operand's buffer.
BufferAssignment AssignBuffers(const HloModule& module, const InPlaceRules& rules);

// Gives the listed temporaries offsets in one arena, reusing the room of dead ones, and returns the arena's size.
int64_t PackTemporaries(BufferAssignment& plan, absl::Span<const int> buffers, int64_t alignment = 64);

// "4096 bytes for dot.3 (line 7, column 3), ...", of the largest few of the listed buffers.
std::string DescribeLargest(const BufferAssignment& plan, absl::Span<const int> buffers);

}  // namespace xla
