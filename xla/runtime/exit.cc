#include "xla/runtime/exit.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "xla/runtime/host_queue.h"

namespace xla {
namespace {

constexpr std::chrono::milliseconds kPollingPeriod{10};
// A feed that is being served does not stay blocked this long.
constexpr std::chrono::milliseconds kPatienceWithFeeds{500};

constinit std::atomic<bool> feeds_are_abandoned{false};

}  // namespace

void FinishTasksWithEffects(absl::FunctionRef<bool()> gives_up) {
  const absl::Cleanup restore = [] { feeds_are_abandoned = false; };
  const auto is_awaited = [](const PendingTask& task) { return task.has_effects && !task.is_from_daemon; };
  for (Clock::time_point last_progress = Clock::now(); !gives_up();) {
    const std::vector<PendingTask> tasks = HostQueue::AllPending();
    const auto first = std::ranges::find_if(tasks, is_awaited);
    if (first == tasks.end()) return;
    for (const PendingTask& task : tasks) {
      if (task.is_from_daemon) task.event.Cancel();
      if (is_awaited(task) && !task.is_stalled) last_progress = Clock::now();
    }
    feeds_are_abandoned = Clock::now() - last_progress > kPatienceWithFeeds;
    first->event.WaitUntilDone(WaitOptions::Within(kPollingPeriod)).IgnoreError();
  }
}

bool FeedsAreAbandoned() { return feeds_are_abandoned.load(); }

bool CancelAllTasks() {
  const std::vector<PendingTask> tasks = HostQueue::AllPending();
  for (const PendingTask& task : tasks) task.event.Cancel();
  return tasks.empty();
}

}  // namespace xla
