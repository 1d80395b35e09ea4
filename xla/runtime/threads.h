// What the runtime's threads start, wait and lock with. All of it goes on working in the child of a fork.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace xla {

using Clock = std::chrono::steady_clock;

// Keeps data that different threads write apart. x86 prefetches its 64-byte lines in pairs.
inline constexpr int kFalseSharingBytes = 128;

// How many processors the affinity mask and the cgroup's quota allow this process.
int AvailableProcessors();

// Starts a joinable thread that takes no asynchronous signal. `name` is at most 15 characters.
absl::StatusOr<pthread_t> StartThread(const char* name, std::function<void()> body);

// Changes in the child of a fork, where no thread but the one that forked exists.
uint32_t ForkGeneration();

// Polls `done` for up to `limit`, giving way to other threads after the first microseconds. Returns its last answer.
bool SpinUntil(absl::FunctionRef<bool()> done, std::chrono::microseconds limit);

// Sleeps while `word` holds `value`, until woken or until `deadline`. It may return early.
void SleepWhile(const std::atomic<uint32_t>& word, uint32_t value,
                Clock::time_point deadline = Clock::time_point::max());
void WakeSleepers(const std::atomic<uint32_t>& word, int count = INT32_MAX);

// Lets threads sleep until something changes. Notifying costs no system call while nobody sleeps.
class Notifier {
 public:
  // Returns at once if `done`, or else after the next Notify or at `deadline`. It may return early.
  void Sleep(absl::FunctionRef<bool()> done, Clock::time_point deadline = Clock::time_point::max());
  // To be called after the change.
  void Notify(int count = INT32_MAX);
  bool has_sleepers() const { return sleepers_.load() > 0; }

 private:
  std::atomic<uint32_t> changes_{0};
  std::atomic<int> sleepers_{0};
};

// A fork waits until it can take all of these, so the child finds what they guard whole. A thread may hold one briefly.
// Meanwhile it may take only those that were made later, and may not make or destroy any.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();

  void lock();
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

// Makes a fork wait, while this thread is in a library whose own locks a child would find held. Any number may live at
// once. Meanwhile the thread may not wait for another, which could be the one that forks.
class ForkBlocker {
 public:
  ForkBlocker();
  ~ForkBlocker();

  ForkBlocker(const ForkBlocker&) = delete;
  ForkBlocker& operator=(const ForkBlocker&) = delete;
};

}  // namespace xla
