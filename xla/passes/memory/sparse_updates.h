#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Makes a loop's trip cost what it touches. An elementwise operation on whole arrays that can change only a few of
// their elements becomes an update of just those, which can be done in place:
//
//   select(p, update(t), t)  ->  t updated, with the old values put back where p is false
//   t + update(zeros)        ->  t with the update's values added in, as in the gradient of a look-up
//
// The second keeps a -0 that it does not touch, and adds several values for one element one by one, as XLA does. Only
// loops, and programs with donated arguments, are changed. Needs simplified flat form.
Pass KeepUpdatesSparse();

}  // namespace xla
