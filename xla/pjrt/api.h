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

// The table lives as long as the process, and keeps the printer of the first call. A client or a topology takes the
// options "platform" and "device_count". In a job of several processes that have joined (see Processes), it takes the
// list "device_counts" instead, and a client its own position in that, "node_id".
const PJRT_Api* GetApi(BytecodePrinter printer);

}  // namespace xla::pjrt
