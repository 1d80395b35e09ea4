// How a module reaches the simulator: as PTX that ends in a comment, which holds the LLVM module it was made from.
// The image is still one string of valid PTX, so it is loaded just as it is for a real device.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace xla::gpu::sim {

// `bitcode` is what llvm::WriteBitcodeToFile gives for the module just before NVPTX's back end runs, with libdevice
// linked in and LLVM's passes done. The simulator holds each kernel to what that module says of it: `readonly`,
// `noalias`, `align` and `dereferenceable` on pointer arguments, "nvvm.maxntid" and "nvvm.reqntid", and the alignment
// of each access. "denormal-fp-math-f32" flushes subnormals.
std::string AttachBitcode(std::string_view ptx, std::string_view bitcode);

struct ModuleImage {
  std::string_view ptx;
  std::string bitcode;
};
absl::StatusOr<ModuleImage> SplitImage(std::string_view image);

}  // namespace xla::gpu::sim
