// The failures of one queue that nobody has been told of.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "xla/runtime/queue.h"

namespace xla {

// A failure stays until Event::Wait has handed it out: through its own event, through that of a task on any queue to
// which it was passed on, or through a later mark. Any thread may call.
class FailureLog : public std::enable_shared_from_this<FailureLog> {
 public:
  static std::shared_ptr<FailureLog> Make();

  bool empty() const { return is_empty_.load(); }
  // The oldest failure, with a count of the others.
  absl::Status Summary() const;

  // Takes the place of Completion::Finish, for each task in the queue's order. A task that stopped because it was
  // cancelled has not failed: whoever cancelled it knows.
  void Finish(Completion& work, const Task& task, absl::Status status, bool was_cancelled);

 private:
  struct Failure {
    int64_t position;  // Among those of all logs.
    absl::Status status;
  };

  // Drops `reported`, and the earlier failures that led to it, from all logs.
  static void ForgetWithCauses(const Failure& reported);
  void ForgetUpTo(int64_t position);
  Failure Add(const absl::Status& status);
  std::vector<Failure> Remove(absl::FunctionRef<bool(const Failure&)> is_reported);

  std::atomic<bool> is_empty_{true};
  mutable ForkSafeMutex mutex_;  // Guards the rest.
  std::vector<Failure> failures_;
};

}  // namespace xla
