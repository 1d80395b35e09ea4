#include "xla/runtime/event.h"

#include <utility>

#include "xla/base/status.h"

namespace xla {

void Completion::Finish(absl::Status status, std::function<void()> on_report) {
  status_ = std::move(status);
  on_report_ = std::move(on_report);
  time_ = Clock::now();
  done_.store(true);
}

Event Event::Finished(absl::Status status) {
  auto completion = std::make_shared<Completion>();
  completion->Finish(std::move(status));
  return Event(std::move(completion));
}

bool Event::Query() const {
  if (!completion_ || completion_->done()) return true;
  completion_->Hasten().IgnoreError();
  return completion_->done();
}

absl::Status Event::WaitUntilDone(const WaitOptions& options) const {
  if (!completion_) return absl::OkStatus();
  Completion& work = *completion_;
  if (!work.done() && options.deadline == Clock::time_point::max()) work.RunHere(options);
  if (work.done()) return absl::OkStatus();
  RETURN_IF_ERROR(work.Hasten());
  absl::Status waited = WaitUntil([&] { return work.done(); }, work.finished_, options, "queued work");
  if (absl::IsCancelled(waited) && options.cancels_own_work) work.CancelOwnWork();
  return waited;
}

absl::Status Event::WaitAsDependency(const WaitOptions& options) const {
  RETURN_IF_ERROR(WaitUntilDone(options));
  return completion_ ? completion_->status_ : absl::OkStatus();
}

absl::Status Event::Wait(const WaitOptions& options) const {
  RETURN_IF_ERROR(WaitUntilDone(options));
  if (!completion_) return absl::OkStatus();
  if (completion_->on_report_) completion_->on_report_();
  return completion_->status_;
}

void Event::Cancel() const {
  if (completion_) completion_->Cancel();
}

absl::StatusOr<std::chrono::duration<double>> Event::TimeSince(const Event& start) const {
  if (!completion_ || !start.completion_) return InvalidArgument("an event that was never recorded has no time");
  if (!Query() || !start.Query()) return absl::FailedPreconditionError("an event has no time until it has happened");
  return completion_->time_ - start.completion_->time_;
}

}  // namespace xla
