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

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root) {
  CgroupLimits limits;
  const std::string top = root + "/sys/fs/cgroup";
  LowerToQuota(ContentsOf(top + "/cpu/cpu.cfs_quota_us") + " " + ContentsOf(top + "/cpu/cpu.cfs_period_us"),
               limits.processors);
  LowerToNumberIn(top + "/memory/memory.limit_in_bytes", limits.memory_bytes);

  constexpr std::string_view kVersion2 = "\n0::";
  const std::string groups = "\n" + ContentsOf(root + "/proc/self/cgroup");
  const size_t line = groups.find(kVersion2);
  if (line == std::string::npos) return limits;
  std::string_view path = std::string_view(groups).substr(line + kVersion2.size());
  path = path.substr(0, path.find('\n'));
  while (true) {  // Every ancestor's limits apply too.
    const std::string folder = top + std::string(path);
    LowerToQuota(ContentsOf(folder + "/cpu.max"), limits.processors);
    LowerToNumberIn(folder + "/memory.max", limits.memory_bytes);
    LowerToNumberIn(folder + "/memory.swap.max", limits.swap_bytes);
    if (path.rfind('/') == std::string_view::npos) return limits;
    path = path.substr(0, path.rfind('/'));
  }
}

}  // namespace xla
