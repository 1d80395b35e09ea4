// The end of a piece of queued work.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "xla/runtime/wait.h"

namespace xla {

// What an event refers to. Each kind of queue derives its own.
class Completion {
 public:
  virtual ~Completion() = default;

  bool done() const { return done_.load(); }
  // Called once, and followed by Announce. `on_report` is called whenever Event::Wait hands out the status.
  void Finish(absl::Status status, std::function<void()> on_report = nullptr);
  void Announce() { finished_.Notify(); }

  // Whether the work has ended, or a device has been given all of it.
  virtual bool launched() const { return done(); }
  // Does on this thread whatever the options allow of the work up to here.
  virtual void RunHere(const WaitOptions& /*options*/) {}
  // Blocks until the work is `launched`, unless the calling thread is what it waits for.
  virtual void AwaitLaunch(const WaitOptions& /*options*/) {}
  // Makes sure that the work is under way. Fails if the calling thread itself is what it waits for.
  virtual absl::Status Hasten() { return absl::OkStatus(); }
  virtual void Cancel() {}
  // Cancels what the calling thread queued, up to here.
  virtual void CancelOwnWork() {}

 private:
  friend class Event;

  std::atomic<bool> done_{false};
  absl::Status status_;
  std::function<void()> on_report_;
  Clock::time_point time_;
  Notifier finished_;
};

// A cheap handle, which any thread may use and which may outlive its stream.
class Event {
 public:
  Event() = default;  // Has happened, and has no time.
  explicit Event(std::shared_ptr<Completion> completion) : completion_(std::move(completion)) {}
  // Happens now.
  static Event Finished(absl::Status status = absl::OkStatus());

  // Whether the work has ended, well or badly.
  bool Query() const;
  bool HasSucceeded() const { return !completion_ || (completion_->done() && completion_->status_.ok()); }

  // Blocks until the work has ended, and returns its status. A failure then counts as reported (see
  // Stream::Synchronize).
  absl::Status Wait(const WaitOptions& options = {}) const;
  // The same for other queued work, which passes a failure on. That is not yet a report.
  absl::Status WaitAsDependency(const WaitOptions& options) const;
  // Fails only if the wait itself does.
  absl::Status WaitUntilDone(const WaitOptions& options = {}) const;

  // The work, if it has not finished, ends soon after its turn comes, with CANCELLED.
  void Cancel() const;

  // Both must have happened.
  absl::StatusOr<std::chrono::duration<double>> TimeSince(const Event& start) const;

  // For the implementation of a queue. May be null.
  Completion* completion() const { return completion_.get(); }

 private:
  std::shared_ptr<Completion> completion_;
};

}  // namespace xla
