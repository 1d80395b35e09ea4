#include "xla/runtime/background.h"

#include <deque>
#include <mutex>
#include <utility>

#include "xla/runtime/threads.h"

namespace xla {
namespace {

class Worker {
 public:
  static Worker& Get() {
    static auto* const worker = new Worker;
    return *worker;
  }

  void Add(std::function<void()> job) {
    {
      const std::lock_guard lock(mutex_);
      jobs_.push_back(std::move(job));
      if (running_in_.exchange(ForkGeneration()) == ForkGeneration()) return;
    }
    const absl::StatusOr<pthread_t> thread = StartThread("ferrule-idle", [this] { Work(); });
    thread.ok() ? void(pthread_detach(*thread)) : void(running_in_ = kNone);
  }

  void Stop() {
    {
      std::deque<std::function<void()>> dropped;  // Outlives the lock, since destroying a job may take others.
      const std::lock_guard lock(mutex_);
      dropped.swap(jobs_);
    }
    const auto is_idle = [&] { return running_in_ != ForkGeneration(); };
    while (!is_idle()) idle_.Sleep(is_idle);
  }

 private:
  static constexpr int64_t kNone = -1;

  std::function<void()> Next() {
    const std::lock_guard lock(mutex_);
    if (jobs_.empty()) {
      running_in_ = kNone;
      return nullptr;
    }
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

  void Work() {
    while (const std::function<void()> job = Next()) {
      try {
        job();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      }
    }
    idle_.Notify();
  }

  ForkSafeMutex mutex_;
  std::deque<std::function<void()>> jobs_;
  std::atomic<int64_t> running_in_ = kNone;  // A ForkGeneration.
  Notifier idle_;
};

struct StopAtExit {
  ~StopAtExit() { Worker::Get().Stop(); }
};

// A job may use statics that were made after this one, and so are destroyed before it. But `exit` destroys the thread's
// own variables first, and the thread that loads this code is nearly always the one that exits.
thread_local StopAtExit before_statics;
const StopAtExit with_statics = (static_cast<void>(&before_statics), StopAtExit());

}  // namespace

void RunInBackground(std::function<void()> job) { Worker::Get().Add(std::move(job)); }

}  // namespace xla
