#include "xla/inspect/core_model.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <functional>
#include <queue>
#include <vector>

#include "xla/runtime/threads.h"

namespace xla {
namespace {

// In nanoseconds: estimates, with which the model fits two cores of an Ice Lake server. The caller writes and then
// reads a cache line for each share. Sleeping workers wake each other as a tree, and the caller works meanwhile.
constexpr int64_t kForkAndJoin = 400;
constexpr int64_t kForEachShare = 60;
constexpr int64_t kWaking = 30'000;
constexpr int64_t kSpinBeforeSleeping = 500'000;

int64_t RealTime() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

}  // namespace

int64_t ReplayedCores::Now() const { return RealTime() - saved_; }

void ReplayedCores::Run(int width, int units, absl::FunctionRef<void(int unit)> run_unit) {
  const int64_t start = Now(), real_start = RealTime();
  const bool were_asleep = last_job_ > 0 && start - last_job_ > kSpinBeforeSleeping;
  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> free_at;
  for (unsigned core = 0; core < width; ++core) free_at.push(were_asleep ? kWaking * std::bit_width(core) : 0);
  int64_t end = 0;
  for (int unit = 0; unit < units; ++unit) {
    const int64_t begun = Now();
    run_unit(unit);
    const int64_t done = free_at.top() + Now() - begun;
    free_at.pop();
    free_at.push(done);
    end = std::max(end, done);
  }
  // The jobs within a part have been replayed as if each had all the cores.
  end = std::max(end, (RealTime() - real_start) / cores_);
  last_job_ = start + end + kForkAndJoin + kForEachShare * width;
  saved_ = RealTime() - last_job_;
}

}  // namespace xla
