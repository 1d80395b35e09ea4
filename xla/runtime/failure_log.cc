#include "xla/runtime/failure_log.h"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "xla/runtime/weak_registry.h"

namespace xla {
namespace {

// Bounds the memory of a program that never looks. Those that are kept still make it fail.
constexpr size_t kMaxFailures = 1024;

constinit std::atomic<int64_t> last_position{0};

// Copies of a status share their message, so two failures that merely read the same do not match.
bool IsCopyOf(const absl::Status& a, const absl::Status& b) {
  return a.code() == b.code() && a.message().data() == b.message().data();
}

}  // namespace

std::shared_ptr<FailureLog> FailureLog::Make() { return WeakRegistry<FailureLog>::Add(std::make_shared<FailureLog>()); }

absl::Status FailureLog::Summary() const {
  const std::lock_guard lock(mutex_);
  if (failures_.empty()) return absl::OkStatus();
  const absl::Status& oldest = failures_.front().status;
  if (failures_.size() == 1) return oldest;
  return {oldest.code(), absl::StrCat(oldest.message(), " (", failures_.size() - 1, " more failed after it)")};
}

void FailureLog::Finish(Completion& work, const Task& task, absl::Status status, bool was_cancelled) {
  if (task.reports_failures && !empty()) {
    status.Update(Summary());
    return work.Finish(std::move(status),
                       [self = shared_from_this(), last = last_position.load()] { self->ForgetUpTo(last); });
  }
  if (status.ok() || task.reports_failures || (was_cancelled && absl::IsCancelled(status))) {
    return work.Finish(std::move(status));
  }
  work.Finish(status, [failure = Add(status)] { ForgetWithCauses(failure); });
}

void FailureLog::ForgetWithCauses(const Failure& reported) {
  for (const std::shared_ptr<FailureLog>& log : WeakRegistry<FailureLog>::All()) {
    if (log->empty()) continue;
    log->Remove([&](const Failure& other) {
      return other.position <= reported.position && IsCopyOf(other.status, reported.status);
    });
  }
}

void FailureLog::ForgetUpTo(int64_t position) {
  for (const Failure& reported : Remove([&](const Failure& failure) { return failure.position <= position; }))
    ForgetWithCauses(reported);
}

FailureLog::Failure FailureLog::Add(const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  Failure failure = {++last_position, status};
  if (failures_.size() < kMaxFailures) failures_.push_back(failure);
  is_empty_ = false;
  return failure;
}

std::vector<FailureLog::Failure> FailureLog::Remove(absl::FunctionRef<bool(const Failure&)> is_reported) {
  std::vector<Failure> removed;
  const std::lock_guard lock(mutex_);
  std::ranges::copy_if(failures_, std::back_inserter(removed), is_reported);
  std::erase_if(failures_, is_reported);
  is_empty_ = failures_.empty();
  return removed;
}

}  // namespace xla
