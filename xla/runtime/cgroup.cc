#include "xla/runtime/cgroup.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "xla/base/integers.h"

namespace xla {
namespace {

// Version 1 writes "no limit" as the largest multiple of the page size.
constexpr int64_t kUnlimitedInVersion1 = INT64_MAX / 2;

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

// Removes the first field from `text`, and returns it. An exported program has no absl::StrSplit.
std::string_view Take(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

bool IsListed(std::string_view controller, std::string_view list) {
  while (!list.empty()) {
    if (Take(list, ',') == controller) return true;
  }
  return false;
}

// mountinfo writes a space as \040, and likewise a tab, a newline and a backslash.
std::string Unescaped(std::string_view field) {
  std::string path(Take(field, '\\'));
  while (field.size() >= 3) {
    path += static_cast<char>(std::strtol(std::string(field.substr(0, 3)).c_str(), nullptr, 8));
    field.remove_prefix(3);
    path += Take(field, '\\');
  }
  return path;
}

// The folders of the group at `path` and of its ancestors, whose limits apply too, as far as any mount shows them.
// `controller` is empty in version 2.
std::vector<std::string> FoldersOf(std::string_view controller, std::string_view path, std::string_view mounts) {
  std::vector<std::string> folders;
  while (!mounts.empty()) {  // Lines of "id parent device root mount-point options tags... - type source options".
    std::string_view line = Take(mounts, '\n');
    for (int skipped = 0; skipped < 3; ++skipped) Take(line, ' ');
    const std::string top = Unescaped(Take(line, ' '));  // In a container, this is often its own group.
    const std::string mount_point = Unescaped(Take(line, ' '));
    while (!line.empty() && Take(line, ' ') != "-") {
    }
    const std::string_view type = Take(line, ' ');
    Take(line, ' ');
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !IsListed(controller, line)) continue;
    const std::string_view prefix = top == "/" ? std::string_view() : top;
    if (!path.starts_with(prefix)) continue;
    std::string_view below = path.substr(prefix.size());
    // A group outside the cgroup namespace has a path that starts with "/..".
    if ((!below.empty() && !below.starts_with('/')) || below == "/.." || below.starts_with("/../")) continue;
    for (; below.size() > 1; below = below.substr(0, below.rfind('/')))
      folders.push_back(mount_point + std::string(below));
    folders.push_back(mount_point);
  }
  return folders;
}

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root) {
  CgroupLimits limits;
  int64_t memory_and_swap = INT64_MAX;
  const std::string groups = ContentsOf(root + "/proc/self/cgroup");
  const std::string mounts = ContentsOf(root + "/proc/self/mountinfo");
  for (std::string_view rest = groups; !rest.empty();) {  // Lines of "number:controllers:path".
    Take(rest, ':');
    const std::string_view controllers = Take(rest, ':');
    const std::string_view path = Take(rest, '\n');
    if (controllers.empty()) {
      for (const std::string& folder : FoldersOf("", path, mounts)) {
        LowerToQuota(ContentsOf(root + folder + "/cpu.max"), limits.processors);
        LowerToNumberIn(root + folder + "/memory.max", limits.memory_bytes);
        LowerToNumberIn(root + folder + "/memory.swap.max", limits.swap_bytes);
      }
    }
    if (IsListed("memory", controllers)) {
      for (const std::string& folder : FoldersOf("memory", path, mounts)) {
        LowerToNumberIn(root + folder + "/memory.limit_in_bytes", limits.memory_bytes);
        LowerToNumberIn(root + folder + "/memory.memsw.limit_in_bytes", memory_and_swap);
      }
    }
    if (IsListed("cpu", controllers)) {
      for (const std::string& folder : FoldersOf("cpu", path, mounts)) {
        const std::string files = root + folder + "/cpu.cfs_";
        LowerToQuota(ContentsOf(files + "quota_us") + " " + ContentsOf(files + "period_us"), limits.processors);
      }
    }
  }
  if (memory_and_swap < kUnlimitedInVersion1)
    limits.swap_bytes = std::min(limits.swap_bytes, std::max<int64_t>(0, memory_and_swap - limits.memory_bytes));
  return limits;
}

}  // namespace xla
