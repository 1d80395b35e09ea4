#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Needs a module without calls. Leaves it in flat form, in which tuples only carry arrays and tokens in and out of
// control flow:
// - Each `while` and `conditional` has callees of its own, and is used only by get-tuple-element. Each operand that it
//   passes to them is a flat `tuple` instruction. They read their parameter only by get-tuple-element, and the root of
//   a body or a branch is a flat `tuple` instruction.
// - The entry has one parameter for each leaf of the original ones, in order. Its root is a `tuple` instruction of the
//   result's leaves.
// - Any other operation that gives a tuple is used only through get-tuple-element, and any that takes one takes a
//   `tuple` instruction. A copy, opt-barrier or add-dependency acts on one leaf.
//
// Fails if giving each its own callees would take millions of instructions.
Pass FlattenTuples();

}  // namespace xla
