// The in-order queue behind a stream. Each platform implements it.
#pragma once

#include <atomic>
#include <cstdint>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "xla/runtime/event.h"

namespace xla {

struct Task {
  // Is called even when cancelled. It owns the memory that it uses, and is destroyed before its event happens.
  absl::AnyInvocable<absl::Status(const std::atomic<bool>& cancelled)> run;
  // Whether the thread that queued it may run it, if that thread waits for it before it has started.
  bool waiter_may_run = true;
  // It waits for nothing and ends within tens of milliseconds, so even a waiter that could not stop it may run it.
  bool is_short = false;
  // It does more than make arrays, so the process should not end before it has (see exit.h).
  bool has_effects = false;
  // Its event takes on the earlier failures that nobody has been told of (see failure_log.h).
  bool reports_failures = false;

  // These two matter where a device works by itself (see device_stream.h).
  enum Kind : uint8_t {
    kHost,      // Runs when earlier work has ended, and later work waits for it.
    kLaunches,  // Runs when earlier work has been launched, and uses the device's stream.
    kWatches,   // Runs when earlier work has ended. Later work may start before it.
  };
  Kind kind = kHost;
  bool is_brief = false;  // It launches a little and waits for nothing, so Enqueue may run it at once.
};

// Any thread may call, and no call blocks. A task's failure does not stop those after it.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual int priority() const = 0;
  virtual Event Enqueue(Task task) = 0;
  // How many tasks have not finished.
  virtual int64_t backlog() = 0;
  // Cancels them all.
  virtual void Cancel() = 0;

  // False only if each task that has failed has been reported.
  virtual bool MayHaveFailures() { return false; }
  // Whether another library puts work on the same stream of a device.
  virtual bool is_shared() const { return false; }

  // An event that happens once all that is now queued has finished. It fails if some of that work, or of earlier work,
  // has failed and has not been reported.
  Event Mark() {
    if (backlog() == 0 && !MayHaveFailures()) return Event::Finished();
    return EnqueueMark(/*reports_failures=*/true);
  }
  // It also follows what others have put on a device's stream. By default it fails only if the device itself has.
  Event EnqueueMark(bool reports_failures = false) {
    return Enqueue({.run = [](const std::atomic<bool>&) { return absl::OkStatus(); },
                    .is_short = true,
                    .reports_failures = reports_failures,
                    .kind = Task::kLaunches,
                    .is_brief = true});
  }
};

}  // namespace xla
