// What the process's control groups allow it, as in a container.
#pragma once

#include <cstdint>
#include <string>

namespace xla {

// INT64_MAX where no limit is set.
struct CgroupLimits {
  int64_t processors = INT64_MAX;  // How many processors' worth of time, rounded up.
  int64_t memory_bytes = INT64_MAX;
  int64_t swap_bytes = INT64_MAX;
};

// `root` stands before every path: those in /proc, and the mount points that /proc/self/mountinfo gives.
CgroupLimits ReadCgroupLimits(const std::string& root = "");

}  // namespace xla
