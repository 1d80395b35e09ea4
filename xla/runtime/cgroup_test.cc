#include "xla/runtime/cgroup.h"

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "gtest/gtest.h"

namespace xla {
namespace {

// A mock of the file system, for each test.
class Cgroup : public testing::Test {
 protected:
  void Write(const std::string& path, std::string_view text) {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text << "\n";
  }
  void WriteQuota(const std::string& folder, std::string_view hundredths) {
    Write(folder + "/cpu.cfs_quota_us", hundredths);
    Write(folder + "/cpu.cfs_period_us", "100");
  }
  CgroupLimits Read() const { return ReadCgroupLimits(root_); }

 private:
  const std::string root_ = testing::TempDir() + "/" + testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(Cgroup, SetsNoLimitWithoutItsFiles) {
  EXPECT_EQ(Read().memory_bytes, INT64_MAX);
  Write("/proc/self/cgroup", "0::/\nnonsense");
  Write("/proc/self/mountinfo", "\n1 2\n1 2 0:3 / /cut\\04");
  EXPECT_EQ(Read().processors, INT64_MAX);
}

TEST_F(Cgroup, HasTheTightestLimitsOfTheGroupAndItsAncestors) {
  Write("/proc/self/cgroup", "0::/pod/job");
  Write("/proc/self/mountinfo",
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 20 0:26 / /my\\040groups rw shared:4 master:1 - cgroup2 none rw,nsdelegate");
  Write("/my groups/pod/memory.max", "5000");
  Write("/my groups/pod/cpu.max", "max 100");
  Write("/my groups/pod/job/memory.max", "max");
  Write("/my groups/pod/job/memory.swap.max", "0");
  Write("/my groups/pod/job/cpu.max", "250 100");
  Write("/pod/memory.max", "1");
  const auto [processors, memory_bytes, swap_bytes] = Read();
  EXPECT_EQ(processors, 3);
  EXPECT_EQ(memory_bytes, 5000);
  EXPECT_EQ(swap_bytes, 0);
}

TEST_F(Cgroup, FindsTheControllersOfVersion1InAnyOrder) {
  Write("/proc/self/cgroup", "5:cpuset:/other\n4:blkio,memory:/job\n3:cpuacct,cpu:/job\n0::/");
  Write("/proc/self/mountinfo",
        "31 30 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 30 0:28 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpuacct,cpu\n"
        "33 30 0:29 / /cg/ram rw - cgroup cgroup rw,blkio,memory\n"
        "34 30 0:30 / /cg/unified rw - cgroup2 cgroup2 rw");
  WriteQuota("/cg/cpuset/job", "100");
  WriteQuota("/cg/cpu,cpuacct", "-1");
  WriteQuota("/cg/cpu,cpuacct/job", "200");
  Write("/cg/ram/job/memory.limit_in_bytes", "700");
  Write("/cg/ram/memory.memsw.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(Read().processors, 2);
  EXPECT_EQ(Read().memory_bytes, 700);
  EXPECT_EQ(Read().swap_bytes, INT64_MAX);
  Write("/cg/ram/job/memory.memsw.limit_in_bytes", "1000");
  EXPECT_EQ(Read().swap_bytes, 300);
}

TEST_F(Cgroup, FollowsAMountOfTheContainersOwnGroup) {
  Write("/proc/self/mountinfo",
        "32 30 0:28 /docker/abc /cg/cpu ro - cgroup cgroup rw,cpu\n"
        "34 30 0:30 /docker/abc /cg/unified ro - cgroup2 cgroup2 rw");
  WriteQuota("/cg/cpu", "400");
  WriteQuota("/cg/cpu/inner", "300");
  WriteQuota("/cg/cpu/docker/abc", "100");  // A nested container's.
  Write("/cg/unified/memory.max", "900");
  Write("/cg/unified/inner/memory.max", "800");
  Write("/proc/self/cgroup", "3:cpu:/docker/abc\n0::/docker/abc");
  EXPECT_EQ(Read().processors, 4);
  EXPECT_EQ(Read().memory_bytes, 900);
  Write("/proc/self/cgroup", "3:cpu:/docker/abc/inner\n0::/docker/abc/inner");
  EXPECT_EQ(Read().processors, 3);
  EXPECT_EQ(Read().memory_bytes, 800);
}

TEST_F(Cgroup, SkipsAMountThatShowsOnlyOtherGroups) {
  Write("/proc/self/mountinfo",
        "32 30 0:28 /docker/abc /cg/cpu ro - cgroup cgroup rw,cpu\n"
        "34 30 0:30 / /cg/unified ro - cgroup2 cgroup2 rw");
  WriteQuota("/cg/cpu", "400");
  Write("/cg/unified/memory.max", "900");
  Write("/proc/self/cgroup", "3:cpu:/docker/abcdef\n0::/../outside");
  EXPECT_EQ(Read().processors, INT64_MAX);
  EXPECT_EQ(Read().memory_bytes, INT64_MAX);
}

}  // namespace
}  // namespace xla
