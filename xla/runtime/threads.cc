#include "xla/runtime/threads.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "xla/runtime/cgroup.h"

namespace xla {
namespace {

// Yielding takes about a microsecond, so the waits that matter most for latency end before it starts.
constexpr std::chrono::microseconds kSpinBeforeYielding{20};
constexpr int kPollsPerClockReading = 16;
// A lock is held for less time than it takes to go to sleep.
constexpr int kLockAttemptsBeforeSleeping = 64;
// Programs at the limit of nesting need more than the default of some systems. Only what is used takes memory.
constexpr size_t kStackBytes = 8 << 20;

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

std::atomic<uint32_t> fork_generation{0};
// Blockers read and a fork writes. The writer goes first, or threads that compile in turn could hold it off for ever.
pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
thread_local int fork_blockers = 0;

struct Mutexes {
  std::mutex list_mutex;
  std::vector<std::mutex*> list;
};

// Made while the library loads, when no other thread can be forking or making it.
Mutexes& AllMutexes() {
  static auto* const all = new Mutexes;
  return *all;
}

void BeforeFork() {
  pthread_rwlock_wrlock(&fork_gate);
  AllMutexes().list_mutex.lock();
  for (std::mutex* mutex : AllMutexes().list) mutex->lock();
}

void UnlockMutexes() {
  for (std::mutex* mutex : AllMutexes().list) mutex->unlock();
  AllMutexes().list_mutex.unlock();
}

void AfterForkInParent() {
  UnlockMutexes();
  pthread_rwlock_unlock(&fork_gate);
}

void AfterForkInChild() {
  fork_generation.fetch_add(1, std::memory_order_relaxed);
  UnlockMutexes();
  fork_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;  // It counts waiters that are gone.
}

[[maybe_unused]] const int kForkHandlers =
    (AllMutexes(), pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild));

}  // namespace

int AvailableProcessors() {
  cpu_set_t mask;
  const int64_t allowed =
      sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::max<int64_t>(1, std::min(allowed, ReadCgroupLimits().processors)));
}

absl::StatusOr<pthread_t> StartThread(const char* name, std::function<void()> body) {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPROF}) sigdelset(&blocked, fault);
  using Start = std::pair<const char*, std::function<void()>>;
  auto start = std::make_unique<Start>(name, std::move(body));
  const auto run = [](void* argument) -> void* {
    const std::unique_ptr<Start> owned(static_cast<Start*>(argument));
    pthread_setname_np(pthread_self(), owned->first);
    owned->second();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  size_t usual = 0;
  pthread_attr_getstacksize(&attributes, &usual);
  pthread_attr_setstacksize(&attributes, std::max(usual, kStackBytes));
  pthread_t thread{};
  pthread_sigmask(SIG_BLOCK, &blocked, &before);  // A thread inherits its maker's mask.
  const int error = pthread_create(&thread, &attributes, run, start.get());
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start a thread");
  std::ignore = start.release();
  return thread;
}

uint32_t ForkGeneration() { return fork_generation.load(std::memory_order_relaxed); }

bool SpinUntil(absl::FunctionRef<bool()> done, std::chrono::microseconds limit) {
  if (done()) return true;
  const Clock::time_point start = Clock::now();
  for (Clock::duration spent{}; spent < limit; spent = Clock::now() - start) {
    if (spent > kSpinBeforeYielding) sched_yield();
    for (int poll = 0; poll < kPollsPerClockReading; ++poll) {
      if (done()) return true;
      Pause();
    }
  }
  return done();
}

void SleepWhile(const std::atomic<uint32_t>& word, uint32_t value, Clock::time_point deadline) {
  const int64_t nanoseconds = std::chrono::nanoseconds(deadline.time_since_epoch()).count();
  const timespec until{nanoseconds / std::nano::den, nanoseconds % std::nano::den};
  syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, value, deadline == Clock::time_point::max() ? nullptr : &until,
          nullptr, FUTEX_BITSET_MATCH_ANY);
}

void WakeSleepers(const std::atomic<uint32_t>& word, int count) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, count, nullptr, nullptr, 0);
}

void Notifier::Sleep(absl::FunctionRef<bool()> done, Clock::time_point deadline) {
  sleepers_.fetch_add(1);
  const uint32_t seen = changes_.load();
  if (!done()) SleepWhile(changes_, seen, deadline);
  sleepers_.fetch_sub(1);
}

void Notifier::Notify(int count) {
  changes_.fetch_add(1);
  if (has_sleepers()) WakeSleepers(changes_, count);
}

ForkSafeMutex::ForkSafeMutex() {
  const std::lock_guard lock(AllMutexes().list_mutex);
  AllMutexes().list.push_back(&mutex_);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::lock_guard lock(AllMutexes().list_mutex);
  std::erase(AllMutexes().list, &mutex_);
}

void ForkSafeMutex::lock() {
  for (int attempt = 0; attempt < kLockAttemptsBeforeSleeping; ++attempt) {
    if (mutex_.try_lock()) return;
    Pause();
  }
  mutex_.lock();
}

ForkBlocker::ForkBlocker() {
  if (fork_blockers++ == 0) pthread_rwlock_rdlock(&fork_gate);
}

ForkBlocker::~ForkBlocker() {
  if (--fork_blockers == 0) pthread_rwlock_unlock(&fork_gate);
}

}  // namespace xla
