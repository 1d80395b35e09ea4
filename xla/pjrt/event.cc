#include "xla/pjrt/event.h"

#include <future>
#include <utility>

#include "xla/pjrt/entry.h"

struct PJRT_AsyncTrackingEvent {};

namespace xla::pjrt {

Future Future::Pending() {
  Future future;
  future.state_ = std::make_shared<State>();
  return future;
}

Future Future::Finished(const absl::Status& status) {
  if (status.ok()) return {};
  const Future future = Pending();
  future.Set(status);
  return future;
}

Future Future::Of(const Stream& stream, const Event& work) {
  if (!work.completion() || work.completion()->done()) return Finished(work.Wait());
  const Future future = Pending();
  // A task is called even when it is cancelled.
  auto announce = [future, work](const std::atomic<bool>&) {
    future.Set(work.Wait());
    return absl::OkStatus();
  };
  // It only fails, and then at once, if the stream's thread cannot start.
  const Event queued =
      stream.queue()->Enqueue({.run = std::move(announce), .waiter_may_run = false, .kind = Task::kWatches});
  if (queued.Query() && !queued.HasSucceeded()) future.Set(queued.Wait());
  return future;
}

void Future::Set(absl::Status status) const {
  std::unique_lock lock(state_->mutex);
  if (std::exchange(state_->is_set, true)) return;
  if (!state_->steps.empty()) {
    lock.unlock();
    for (auto& step : std::exchange(state_->steps, {})) {
      if (status.ok()) status = step();
    }
    lock.lock();
  }
  state_->status = status;
  std::vector<Callback> callbacks = std::move(state_->callbacks);
  lock.unlock();
  for (Callback& callback : callbacks) callback(status);
}

bool Future::IsReady() const {
  if (!state_) return true;
  const std::lock_guard lock(state_->mutex);
  return state_->status.has_value();
}

absl::Status Future::Await() const {
  std::promise<absl::Status> promise;
  std::future<absl::Status> outcome = promise.get_future();
  OnReady([promise = std::move(promise)](const absl::Status& status) mutable { promise.set_value(status); });
  return outcome.get();
}

void Future::OnReady(Callback callback) const {
  if (!state_) return callback(absl::OkStatus());
  std::unique_lock lock(state_->mutex);
  if (!state_->status) return state_->callbacks.push_back(std::move(callback));
  lock.unlock();
  callback(*state_->status);
}

bool Future::BeforeReady(absl::AnyInvocable<absl::Status()> step) const {
  if (!state_) return false;
  const std::lock_guard lock(state_->mutex);
  if (!state_->is_set) state_->steps.push_back(std::move(step));
  return !state_->is_set;
}

void DefineEvents(PJRT_Api& api) {
  Define(api.PJRT_Event_Create, [](auto& args) { args.event = new PJRT_Event{Future::Pending()}; });
  Define(api.PJRT_Event_Set, [](auto& args) {
    // A callback may destroy the event.
    Future(args.event->future).Set(StatusIn(args));
  });
  Define(api.PJRT_Event_Destroy, [](auto& args) { delete args.event; });
  Define(api.PJRT_Event_IsReady, [](auto& args) { args.is_ready = args.event->future.IsReady(); });
  Define(api.PJRT_Event_Error, [](auto& args) { return args.event->future.Await(); });
  Define(api.PJRT_Event_Await, [](auto& args) { return args.event->future.Await(); });
  Define(api.PJRT_Event_OnReady, [](auto& args) {
    Future(args.event->future).OnReady([callback = args.callback, data = args.user_arg](const absl::Status& status) {
      callback(NewError(status), data);
    });
  });
  // A tracking event only labels a span for a profiler, and ferrule's has no use for it.
  Define(api.PJRT_Device_CreateAsyncTrackingEvent, [](auto& args) { args.event = new PJRT_AsyncTrackingEvent; });
  Define(api.PJRT_AsyncTrackingEvent_Destroy, [](auto& args) { delete args.event; });
}

}  // namespace xla::pjrt
