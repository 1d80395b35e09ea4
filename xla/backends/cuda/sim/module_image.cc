#include "xla/backends/cuda/sim/module_image.h"

#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "xla/base/status.h"

namespace xla::gpu::sim {
namespace {

constexpr std::string_view kMarker = "\n// bitcode for cuda_sim: ";

}  // namespace

std::string AttachBitcode(std::string_view ptx, std::string_view bitcode) {
  return absl::StrCat(ptx, kMarker, absl::Base64Escape(bitcode), "\n");
}

absl::StatusOr<ModuleImage> SplitImage(std::string_view image) {
  const size_t marker = image.rfind(kMarker);
  if (marker == std::string_view::npos) return InvalidArgument("the PTX has no bitcode; compile it for cuda_sim");
  ModuleImage parts{.ptx = image.substr(0, marker)};
  if (!absl::Base64Unescape(image.substr(marker + kMarker.size()), &parts.bitcode))
    return InvalidArgument("the bitcode after the PTX is damaged");
  return parts;
}

}  // namespace xla::gpu::sim
