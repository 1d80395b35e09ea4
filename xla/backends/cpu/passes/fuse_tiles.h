#pragma once

#include "xla/passes/pass.h"

namespace xla::cpu {

// Groups large kLoop fusions that work row by row into a kTile fusion, which runs them all on one block of rows before
// the next. A softmax or a layer norm then reads each row from memory once, and what passes between its nests never
// leaves the cache. The fusion's Attr::kSharedLoops holds the extents of the leading loops that its nests share.
//
// The first step of a long sum over the rows can join too. It loops over chunks of rows, and then over a chunk.
Pass FuseTiles();

}  // namespace xla::cpu
