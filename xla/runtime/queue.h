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

  // These two matter where a device works by itself (see device_stream.h).
  enum Kind : uint8_t {
    kHost,      // Runs when earlier work has ended, and later work waits for it.
    kLaunches,  // Runs when earlier work has been launched, and uses the device's stream.
    kWatches,   // Runs when earlier work has ended. Later work may start before it.
  };
  Kind kind = kHost;
  bool is_brief = false;  // It launches a little and waits for nothing, so Enqueue may run it at once.
};

// Any thread may call, and no call blocks. A task's failure goes to its own event and to nothing else.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual int priority() const = 0;
  virtual Event Enqueue(Task task) = 0;
  // How many tasks have not finished.
  virtual int64_t backlog() = 0;
  // Cancels them all.
  virtual void Cancel() = 0;

  // An event that happens once all that is now queued has finished. It fails only if the device itself has.
  Event Mark() {
    if (backlog() == 0) return Event::Finished();
    return EnqueueMark();
  }
  // The same, but it also follows what others have put on a device's stream.
  Event EnqueueMark() {
    return Enqueue(
        {.run = [](const std::atomic<bool>&) { return absl::OkStatus(); }, .kind = Task::kLaunches, .is_brief = true});
  }
};

}  // namespace xla
