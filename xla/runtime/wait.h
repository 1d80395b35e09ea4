// How a blocking call ends early.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "xla/runtime/threads.h"

namespace xla {

// Cancels the work that one thread is doing while it waits.
class Interrupter {
 public:
  // Safe in a signal handler, on any thread.
  void Interrupt();
  bool interrupted() const { return interrupted_.load(); }
  void Reset() { interrupted_.store(false); }

  // While it lives, an interrupt sets `cancelled`. Links may nest. A null interrupter does nothing.
  class Link {
   public:
    Link(Interrupter* interrupter, std::atomic<bool>& cancelled);
    ~Link();

    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;

   private:
    Interrupter* interrupter_;
    std::atomic<bool>* outer_ = nullptr;
  };

 private:
  std::atomic<bool>* Retarget(std::atomic<bool>* target);

  std::atomic<bool> interrupted_{false};
  std::atomic<std::atomic<bool>*> target_{nullptr};
  std::atomic<int> interrupts_in_progress_{0};
};

// A wait that ends early fails with DEADLINE_EXCEEDED or CANCELLED, and leaves what it waited for as it was.
struct WaitOptions {
  static WaitOptions Within(std::chrono::duration<double> timeout);
  static WaitOptions Unless(const std::atomic<bool>& cancelled);

  // A waiter does queued work itself, which saves two thread switches, unless that would keep it from ending early.
  bool allows_work() const { return deadline == Clock::time_point::max() && (!is_cancelled || interrupter); }

  Clock::time_point deadline = Clock::time_point::max();
  std::function<bool()> is_cancelled;  // Asked 20 times a second while the thread sleeps, with no lock held.
  Interrupter* interrupter = nullptr;
  // Whether cancelling a wait for queued work also cancels whatever part of that work the waiting thread queued.
  bool cancels_own_work = false;
  // Whether queued work must outlast an interrupt. The waiter then leaves all but short tasks to the queue's thread.
  bool spares_queued_work = false;
};

// Spins briefly and then sleeps until `done`, whose changes `notifier` announces. `what` is for errors.
absl::Status WaitUntil(absl::FunctionRef<bool()> done, Notifier& notifier, const WaitOptions& options,
                       const char* what);

// Is true while the calling thread sleeps in WaitUntil. Any thread may read it while that one lives.
const std::atomic<bool>& ThisThreadIsWaiting();

}  // namespace xla
