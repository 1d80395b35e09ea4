#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "xla/runtime/stream.h"

namespace xla::python {

// Raises if there is no such platform.
Platform& PlatformNamed(std::string_view name);

// Where an argument `device=None` means.
Device& OrCurrent(Device* device);

// The driver's handle, if the stream is one of CUDA's.
std::optional<uintptr_t> CudaHandleOf(const Stream& stream);

// While a GPU is the device that this thread made current last, calls that name no device mean that platform's
// current one. This takes note of a device, and restores what it found.
class PlatformGuard {
 public:
  explicit PlatformGuard(const Device& device);
  ~PlatformGuard();

  PlatformGuard(const PlatformGuard&) = delete;
  PlatformGuard& operator=(const PlatformGuard&) = delete;

 private:
  const Platform* before_;
};

}  // namespace xla::python
