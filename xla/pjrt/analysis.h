// What a front end can ask about a compiled program. The answers need the optimised program, which an ordinary compile
// does not keep, so the first question runs the passes again.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

struct PJRT_Api;

namespace xla::pjrt {

// Turns HLO text into a serialised HloModuleProto, with the front end's own parser. It is called on any thread.
using HloEncoder = std::function<absl::StatusOr<std::string>(std::string_view text)>;

// To be called before any client is made. Without an encoder there is no optimised program to show.
void SetHloEncoder(HloEncoder encoder);

void DefineAnalysis(PJRT_Api& api);

}  // namespace xla::pjrt
