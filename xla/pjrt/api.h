// The PJRT C API over the host's devices. It calls its platform "cpu", because that is what front ends such as JAX
// decide by.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

struct PJRT_Api;

namespace xla::pjrt {

// Turns the MLIR bytecode that a front end sends into text. It is called on any thread.
using BytecodePrinter = std::function<absl::StatusOr<std::string>(std::string_view bytecode)>;

// Takes a serialised CompileOptionsProto that has overrides, and fails for one that the front end's XLA does not know.
using OptionChecker = std::function<absl::StatusOr<std::string>(std::string_view options)>;

// To be called before any client is made.
void SetOptionChecker(OptionChecker checker);

// The table lives as long as the process, and keeps the printer of the first call. A client or a topology takes the
// options "platform" and "device_count". In a job of several processes that have joined (see Processes), it takes the
// list "device_counts" instead, and a client its own position in that, "node_id". "device_name" is what a device's
// short name starts with, and a client whose "synchronous" is 1 waits for each run.
const PJRT_Api* GetApi(BytecodePrinter printer);

}  // namespace xla::pjrt
