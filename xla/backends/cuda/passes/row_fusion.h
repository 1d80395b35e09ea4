#pragma once

#include "xla/passes/pass.h"

namespace xla::gpu {

// "row-fusion". Puts a fusion that reduces rows into one kTile fusion with those that go on with the same rows, so that
// a softmax or a layer norm is one kernel, which reads each row once (see schedule/row_schedule.h). It follows
// PrepareForEmission.
Pass RowFusion();

}  // namespace xla::gpu
