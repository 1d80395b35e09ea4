// What the fuzzers do with an input. To refuse it is fine; an error here is a bug, as a crash is.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace xla::fuzz {

// Reads HLO or StableHLO. What verifies must print and read back, and compile for the CPU with the verifier after every
// pass. A small program without loops then runs between guard pages.
absl::Status TryText(std::string_view text);

// Loads a saved executable as it is, and again with its checksum put right. What loads must save and load again.
absl::Status TrySaved(std::string_view bytes);

// With the checksum of a saved executable after it.
std::string Sealed(std::string_view contents);

}  // namespace xla::fuzz
