// Tells collectives apart, so that different ones never exchange data.
#pragma once

#include <cstdint>
#include <string_view>

#include "xla/ir/module.h"

namespace xla {

// A hash of the program's name, and of the operation, its channel, its reducer and its operands' types and shapes. The
// rest of the program stays out: its source lines, constants and callbacks may differ between the processes of a job.
uint32_t Fingerprint(const HloInstruction& collective, std::string_view program = "");

}  // namespace xla
