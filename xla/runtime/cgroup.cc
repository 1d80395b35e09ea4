#include "xla/runtime/cgroup.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "xla/base/integers.h"

namespace xla {
namespace {

// Empty if there is no such file. Streams would add most of a megabyte to every exported program.
std::string ContentsOf(const std::string& path) {
  std::string contents;
  if (std::FILE* file = std::fopen(path.c_str(), "re")) {
    for (int c = 0; (c = std::fgetc(file)) != EOF;) contents += static_cast<char>(c);
    std::fclose(file);
  }
  return contents;
}

void LowerToQuota(const std::string& quota_and_period, int64_t& processors) {
  char* rest = nullptr;
  const int64_t quota = std::strtoll(quota_and_period.c_str(), &rest, 10);
  const int64_t period = std::strtoll(rest, nullptr, 10);
  if (quota > 0 && period > 0) processors = std::min(processors, CeilDiv(quota, period));
}

void LowerToNumberIn(const std::string& path, int64_t& limit) {
  const std::string text = ContentsOf(path);
  char* end = nullptr;
  const int64_t number = std::strtoll(text.c_str(), &end, 10);
  if (end != text.c_str() && number >= 0) limit = std::min(limit, number);
}

// `controllers` is empty in version 2. Every ancestor's limits apply too, and a container may see only the top.
void LowerToGroup(const std::string& root, std::string_view controllers, std::string_view path, CgroupLimits& limits) {
  for (;; path = path.substr(0, path.rfind('/'))) {
    const std::string folder = root + "/sys/fs/cgroup/" + std::string(controllers) + std::string(path);
    if (controllers.empty()) {
      LowerToQuota(ContentsOf(folder + "/cpu.max"), limits.processors);
      LowerToNumberIn(folder + "/memory.max", limits.memory_bytes);
      LowerToNumberIn(folder + "/memory.swap.max", limits.swap_bytes);
    } else if (controllers == "memory") {
      LowerToNumberIn(folder + "/memory.limit_in_bytes", limits.memory_bytes);
    } else if (controllers == "cpu" || controllers.starts_with("cpu,")) {
      LowerToQuota(ContentsOf(folder + "/cpu.cfs_quota_us") + " " + ContentsOf(folder + "/cpu.cfs_period_us"),
                   limits.processors);
    }
    if (path.find('/') == std::string_view::npos) return;
  }
}

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root) {
  CgroupLimits limits;
  const std::string groups = ContentsOf(root + "/proc/self/cgroup");
  for (std::string_view rest = groups; !rest.empty();) {  // Lines of "number:controllers:path".
    const auto take = [&](char end) {
      const std::string_view field = rest.substr(0, rest.find(end));
      rest.remove_prefix(std::min(rest.size(), field.size() + 1));
      return field;
    };
    take(':');
    const std::string_view controllers = take(':');
    LowerToGroup(root, controllers, take('\n'), limits);
  }
  return limits;
}

}  // namespace xla
