#include "xla/runtime/platform_manager.h"

#include <atomic>
#include <memory>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "xla/base/status.h"
#include "xla/runtime/flags.h"
#include "xla/runtime/host_memory.h"
#include "xla/runtime/host_queue.h"

namespace xla::se {
namespace {

constexpr int kMaxHostDevices = 4096;
// Room for the results and temporaries of a large step. It is what an idle process may go on holding.
constexpr int64_t kHostCacheBytes = int64_t{384} << 20;

class HostPlatform final : public Platform {
 public:
  HostPlatform(std::string_view name, int device_count)
      : Platform(std::string(name)), allocator_(MakeHostMemorySource(), device_count, kHostCacheBytes) {
    AddDevices(device_count, allocator_);
  }

  CachingAllocator& allocator() override { return allocator_; }
  bool has_host_memory() const override { return true; }
  std::unique_ptr<Queue> MakeQueue(int, int priority) override { return std::make_unique<HostQueue>(priority); }
  absl::Status Copy(void* destination, const void* source, int64_t bytes) override {
    CopyHostMemory(destination, source, bytes);
    return absl::OkStatus();
  }

 private:
  CachingAllocator allocator_;
};

absl::StatusOr<std::unique_ptr<Platform>> StartHostPlatform(std::string_view name) {
  RETURN_IF_ERROR(CheckXlaFlags());
  const std::string setting = XlaFlag("xla_force_host_platform_device_count").value_or("1");
  int count = 0;
  if (!absl::SimpleAtoi(setting, &count) || count < 1 || count > kMaxHostDevices) {
    return InvalidArgument("--xla_force_host_platform_device_count must be from 1 to ", kMaxHostDevices, ", not \"",
                           setting, "\"");
  }
  return std::make_unique<HostPlatform>(name, count);
}

struct KnownPlatform {
  std::string_view name;
  std::string_view xla_name;
  MultiPlatformManager::Starter start = nullptr;
  std::atomic<Platform*> instance{nullptr};
};

constinit KnownPlatform known_platforms[] = {
    {"cpu", "Host", StartHostPlatform},
    {"interpreter", "Interpreter", StartHostPlatform},
    {"cuda", "CUDA"},
    {"cuda_sim", "cuda_sim"},
};

}  // namespace

absl::StatusOr<Platform*> MultiPlatformManager::PlatformWithName(std::string_view name) {
  for (KnownPlatform& known : known_platforms) {
    if (!absl::EqualsIgnoreCase(name, known.name) && !absl::EqualsIgnoreCase(name, known.xla_name)) continue;
    Platform* platform = known.instance.load();
    if (platform) return platform;
    if (!known.start) return Unimplemented("platform ", known.name, " is not linked into this program");
    const ForkBlocker no_fork;  // A driver has locks of its own.
    ASSIGN_OR_RETURN(std::unique_ptr<Platform> fresh, known.start(known.name));
    return known.instance.compare_exchange_strong(platform, fresh.get()) ? fresh.release() : platform;
  }
  const auto append_name = [](std::string* text, const KnownPlatform& known) { text->append(known.name); };
  return absl::NotFoundError(absl::StrCat("there is no platform \"", name, "\"; the platforms are ",
                                          absl::StrJoin(known_platforms, ", ", append_name)));
}

void MultiPlatformManager::SetStarter(std::string_view name, Starter start) {
  for (KnownPlatform& known : known_platforms) {
    if (known.name == name) known.start = start;
  }
}

}  // namespace xla::se
