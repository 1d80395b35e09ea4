#include "xla/runtime/cgroup.h"

#include <algorithm>
#include <fstream>
#include <string_view>

#include "absl/strings/strip.h"
#include "xla/base/integers.h"

namespace xla {
namespace {

void LowerToQuota(std::istream& quota_file, std::istream& period_file, int64_t& processors) {
  int64_t quota = 0;
  int64_t period = 0;
  if (quota_file >> quota && period_file >> period && quota > 0 && period > 0) {
    processors = std::min(processors, CeilDiv(quota, period));
  }
}

void LowerToNumberIn(const std::string& path, int64_t& limit) {
  if (int64_t number = 0; std::ifstream(path) >> number && number >= 0) limit = std::min(limit, number);
}

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root) {
  CgroupLimits limits;
  const std::string top = root + "/sys/fs/cgroup";
  std::ifstream v1_quota(top + "/cpu/cpu.cfs_quota_us");
  std::ifstream v1_period(top + "/cpu/cpu.cfs_period_us");
  LowerToQuota(v1_quota, v1_period, limits.processors);
  LowerToNumberIn(top + "/memory/memory.limit_in_bytes", limits.memory_bytes);

  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    std::string_view path = line;
    if (!absl::ConsumePrefix(&path, "0::")) continue;
    while (true) {  // Version 2, where every ancestor's limits apply too.
      const std::string folder = top + std::string(path);
      std::ifstream quota(folder + "/cpu.max");
      LowerToQuota(quota, quota, limits.processors);
      LowerToNumberIn(folder + "/memory.max", limits.memory_bytes);
      LowerToNumberIn(folder + "/memory.swap.max", limits.swap_bytes);
      if (path.rfind('/') == std::string_view::npos) break;
      path = path.substr(0, path.rfind('/'));
    }
  }
  return limits;
}

}  // namespace xla
