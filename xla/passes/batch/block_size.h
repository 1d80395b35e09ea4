// Chooses how many members of a batch a region takes at a time.
#pragma once

#include <cstdint>

#include "xla/machine/machine.h"
#include "xla/passes/batch/batch_regions.h"

namespace xla {

// Some members of a batch.
struct BatchBlock {
  const BatchDimensions* dimensions;
  Batch batch;
  int64_t members;

  int64_t count() const { return CeilDiv(batch.members, members); }
  // The block's part of `x`, or of an element of it.
  Shape ShapeOf(const HloInstruction& x, int64_t element = -1) const;
};

struct BlockChoice {
  int64_t members = 0;
  double saved_cycles = 0;  // An estimate. It is 0 if the region is best left whole.
};
using BlockChooser = BlockChoice (*)(const BatchRegion&, const BatchDimensions&, Batch, const Machine&);
BlockChoice ChooseBlock(const BatchRegion& region, const BatchDimensions& dimensions, Batch batch,
                        const Machine& machine);

}  // namespace xla
