// Each task passes through two host queues. The launcher runs it, and the finisher waits for the device and announces
// the end. Both let a waiting thread do its own work, so a call and the wait after it cost no thread switch.
#include "xla/backends/cuda/runtime/queue.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "xla/backends/cuda/runtime/stream.h"
#include "xla/base/status.h"
#include "xla/runtime/failure_log.h"
#include "xla/runtime/host_queue.h"

namespace xla::gpu {
namespace {

// A few would keep the device busy. More hold more memory, and what has been launched cannot be cancelled.
constexpr int64_t kMaxTasksOnDevice = 8;

}  // namespace

class Work final : public GpuCompletion {
 public:
  Work(Context& context, Task task) : context(context), task(std::move(task)) {}

  bool launched() const override { return launch.completion()->done(); }
  void Cancel() override { launch.Cancel(); }
  void CancelOwnWork() override { launch.completion()->CancelOwnWork(); }

  void RunHere(const WaitOptions& options) override {
    if (!context.CheckProcess().ok()) return;
    launch.completion()->RunHere(options);
    // Nothing could interrupt the wait for a launch that another thread is making.
    if (launched()) finish.completion()->RunHere(options);
  }

  void AwaitLaunch(const WaitOptions& options) override {
    // A callback runs on the finisher, which refuses to hasten what stands behind it.
    if (!launched() && finish.completion()->Hasten().ok()) launch.WaitUntilDone(options).IgnoreError();
  }

  absl::Status Hasten() override {
    RETURN_IF_ERROR(context.CheckProcess());
    RETURN_IF_ERROR(launch.completion()->Hasten());
    return finish.completion()->Hasten();
  }

  absl::Status LaunchStatus(const WaitOptions& options) const {
    RETURN_IF_ERROR(launch.WaitAsDependency(options));
    return launch_status;
  }

  absl::Status Precede(GpuStream& follower, const WaitOptions& options) override {
    absl::Status status = LaunchStatus(options);
    if (!launched()) return status;
    std::unique_lock lock(mutex);
    const Marker end = marker;
    lock.unlock();
    if (!end) return status.ok() ? device_status : status;
    if (follower.id() == stream_id) return status;
    if (follower.context().api().driver != context.api().driver) {
      RETURN_IF_ERROR(context.Wait(end));
    } else {
      RETURN_IF_ERROR(XLA_CU(follower.context(), cuStreamWaitEvent, follower.handle(), end.get(), 0));
    }
    return status;
  }

  Context& context;
  Task task;
  Event launch;
  Event finish;
  int64_t stream_id = -1;
  int64_t batch = -1;
  absl::Status launch_status;  // Kept from the launcher's log, so that a failure is logged once.
  bool was_cancelled = false;

  std::mutex mutex;  // Guards the rest, which stops changing once there is no marker.
  Marker marker;     // While the work is on the device.
  absl::Status device_status;
};

class GpuQueue::State : public std::enable_shared_from_this<State> {
 public:
  State(Context& context, int priority, std::optional<CUstream> external)
      : context_(context), is_external_(external), launcher_(priority), finisher_(priority) {
    if (external) stream_ = std::make_unique<GpuStream>(context, *external);
  }

  int priority() const { return launcher_.priority(); }
  bool is_external() const { return is_external_; }

  absl::StatusOr<GpuStream*> stream() {
    RETURN_IF_ERROR(context_.CheckProcess());
    const std::lock_guard lock(stream_mutex_);
    if (!stream_) {
      ASSIGN_OR_RETURN(stream_, GpuStream::Create(context_, priority()));
    }
    return stream_.get();
  }

  Event Enqueue(Task task) {
    if (absl::Status status = context_.CheckProcess(); !status.ok()) return Event::Finished(std::move(status));
    return task.kind == Task::kLaunches ? EnqueueLaunch(std::move(task)) : EnqueueOnHost(std::move(task));
  }

  int64_t backlog() {
    const int64_t own = backlog_.load();
    if (own > 0 || !is_external_) return own;
    return XLA_CU(context_, cuStreamQuery, stream_->handle()).ok() ? 0 : 1;
  }

  void Cancel() {
    launcher_.Cancel();
    finisher_.Cancel();
  }

  // The finisher's log serves the whole queue. A task leaves our backlog just before it gets there.
  bool MayHaveFailures() { return finisher_.backlog() > 0 || finisher_.MayHaveFailures(); }

 private:
  Event EnqueueLaunch(Task task) {
    const bool is_brief = task.is_brief;
    auto work = std::make_shared<Work>(context_, std::move(task));
    std::unique_lock lock(order_mutex_);
    const bool launches_now = ++backlog_ <= kMaxTasksOnDevice && is_brief && launcher_.backlog() == 0;
    auto launch = [self = shared_from_this(), work](const std::atomic<bool>& cancelled) {
      work->launch_status = self->Launch(work, cancelled);
      work->was_cancelled = cancelled;
      return absl::OkStatus();
    };
    auto finish = [self = shared_from_this(), work](const std::atomic<bool>&) {
      self->Finish(*work);
      return absl::OkStatus();
    };
    const bool has_effects = work->task.has_effects;
    work->launch = launcher_.Enqueue(
        {.run = std::move(launch), .waiter_may_run = work->task.waiter_may_run, .has_effects = has_effects});
    work->finish = finisher_.Enqueue({.run = std::move(finish), .has_effects = has_effects});
    lock.unlock();
    if (work->finish.completion()->done() && !work->done()) {  // The finisher has no thread.
      work->Cancel();
      Finish(*work);
    } else if (launches_now) {
      work->launch.completion()->RunHere({});
    }
    return Event(std::move(work));
  }

  Event EnqueueOnHost(Task task) {
    ++backlog_;
    auto count = absl::MakeCleanup([self = shared_from_this()] { --self->backlog_; });
    auto run = [count = std::move(count), run = std::move(task.run)](const std::atomic<bool>& cancelled) mutable {
      const DeviceStream::Scope no_stream(nullptr);
      return run(cancelled);
    };
    const std::lock_guard lock(order_mutex_);
    Event event = finisher_.Enqueue({.run = std::move(run), .waiter_may_run = false, .has_effects = task.has_effects});
    if (task.kind == Task::kHost) {
      launcher_.Enqueue({.run = [event](const std::atomic<bool>&) { return event.WaitUntilDone(); },
                         .waiter_may_run = false,
                         .has_effects = task.has_effects});
    }
    return event;
  }

  absl::Status Launch(const std::shared_ptr<Work>& work, const std::atomic<bool>& cancelled) {
    while (!on_device_.empty() && (on_device_.front()->done() || on_device_.size() >= kMaxTasksOnDevice)) {
      Event(on_device_.front()).WaitUntilDone().IgnoreError();
      on_device_.pop_front();
    }
    ASSIGN_OR_RETURN(GpuStream * target, stream());
    on_device_.push_back(work);
    // A task that fails or throws may have launched something first.
    const absl::Cleanup mark = [&] {
      absl::StatusOr<Marker> marker = context_.Mark(target->handle());
      if (!marker.ok()) target->Synchronize().IgnoreError();
      work->stream_id = target->id();
      work->batch = target->EndBatch();
      work->device_status = marker.status();
      work->marker = std::move(marker).value_or(nullptr);
    };
    const DeviceStream::Scope scope(target);
    return work->task.run(cancelled);
  }

  void Finish(Work& work) {
    absl::Status status = work.LaunchStatus({});
    if (work.marker) {
      const absl::Status waited = context_.Wait(work.marker);
      const std::lock_guard lock(work.mutex);
      work.device_status = waited;
      work.marker = nullptr;
    }
    status.Update(work.device_status);
    work.task.run = nullptr;
    if (work.batch >= 0) stream_->Retire(work.batch);
    --backlog_;
    finisher_.failures().Finish(work, work.task, std::move(status), work.was_cancelled);
    work.Announce();
  }

  Context& context_;
  const bool is_external_;
  std::atomic<int64_t> backlog_{0};

  std::mutex order_mutex_;  // Gives the two queues their tasks in one order.
  HostQueue launcher_;
  HostQueue finisher_;
  std::deque<std::shared_ptr<Work>> on_device_;  // The launcher's.

  std::mutex stream_mutex_;  // Guards the making of the stream.
  std::unique_ptr<GpuStream> stream_;
};

GpuQueue::GpuQueue(Context& context, int priority, std::optional<CUstream> external)
    : state_(std::make_shared<State>(context, priority, external)) {}

absl::StatusOr<CUstream> GpuQueue::handle() {
  ASSIGN_OR_RETURN(const GpuStream* stream, state_->stream());
  return stream->handle();
}

Event GpuQueue::Enqueue(Task task) {
  if (task.kind == Task::kHost && is_shared()) EnqueueMark();  // It follows the owner's work too.
  return state_->Enqueue(std::move(task));
}

int GpuQueue::priority() const { return state_->priority(); }
int64_t GpuQueue::backlog() { return state_->backlog(); }
void GpuQueue::Cancel() { state_->Cancel(); }
bool GpuQueue::MayHaveFailures() { return state_->MayHaveFailures(); }
bool GpuQueue::is_shared() const { return state_->is_external(); }

}  // namespace xla::gpu
