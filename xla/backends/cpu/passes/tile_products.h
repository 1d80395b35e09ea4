#pragma once

#include "xla/machine/machine.h"
#include "xla/passes/pass.h"

namespace xla::cpu {

// Turns each region of region.h into a loop over its tiles, so that its wide arrays are never stored whole.
// This is what fuses a product with its prologue and epilogue, and one product with the next.
//
// The loop has Attr::kIndependentTrips. Tiles that add to the same results take turns in an inner loop. A matrix that
// several tiles read is packed beforehand, and products leave out what a mask discards. Needs simplified flat form.
Pass TileProducts(const Machine& machine);

}  // namespace xla::cpu
