// The queue of a host device.
#pragma once

#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "xla/runtime/priority.h"
#include "xla/runtime/queue.h"

namespace xla {

class FailureLog;

// A task that had not finished when its queue was looked at.
struct PendingTask {
  Event event;
  std::thread::id owner;  // The thread that queued it.
  Clock::time_point queued;
  bool is_from_daemon;
  bool has_effects;
  bool is_stalled;  // The running task of its queue is asleep in a wait.
};

// A handle: copies share one queue. Its thread starts on first use, and ends once the last handle has gone and the
// work is done. In the child of a fork, the task that was running fails and the others go on.
class HostQueue : public Queue {
 public:
  // The priority is clamped to its range.
  explicit HostQueue(int priority = kDefaultPriority);

  // These two cover all queues, a GPU's too, except in the child of a fork those that it has not used.
  static std::vector<PendingTask> AllPending();
  static std::vector<absl::Status> AllFailures();  // A FailureLog::Summary for each queue that has one.
  // Says whether the process may end without the tasks that the calling thread queues from now on.
  static void SetThreadIsDaemon(bool is_daemon);

  int priority() const override;
  Event Enqueue(Task task) override;
  int64_t backlog() override;
  void Cancel() override;
  bool MayHaveFailures() override;
  FailureLog& failures();

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace xla
