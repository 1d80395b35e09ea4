// Data movement as boxes of elements to copy.
#pragma once

#include <cstdint>
#include <vector>

#include "xla/backends/cpu/library_calls.h"
#include "xla/ir/module.h"

namespace xla::cpu {

// Where the elements of a value lie in an array.
struct View {
  struct Start {
    const HloInstruction* index;
    int64_t highest;
    int64_t stride;
  };

  const HloInstruction* array;
  Ints strides;
  int64_t offset = 0;
  std::vector<Start> starts = {};  // Those that are known only in a run.
};

// A box of elements to copy.
struct Piece {
  View from;
  View to;
  Ints sizes;
};

// Whether `x` is a broadcast, transpose, reverse or slice.
bool IsRearrangement(const HloInstruction& x);
// Turns the strides and the offset of such an instruction's operand into its own.
void Rearrange(const HloInstruction& x, Ints& strides, int64_t& offset);

View Whole(const HloInstruction& x);
// Looks through rearrangements and dynamic slices.
View ViewOf(const HloInstruction& x);
// Whether PiecesOf looks into `x`.
bool IsMove(const HloInstruction& x);
// Copied in order, they make `x`.
std::vector<Piece> PiecesOf(const HloInstruction& x);
// At least one, and as few as will do.
std::vector<MoveAxis> AxesOf(const Piece& piece);

}  // namespace xla::cpu
