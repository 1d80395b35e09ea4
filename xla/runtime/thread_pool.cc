// A job is cut into one share for each thread, and every share keeps its own state on its own cache line. Its owner
// eats it from the front and thieves from the back. The only word that all threads watch, the board, is written twice
// a job and only by callers. It says how many workers the open jobs want, and the others are left to sleep.
#include "xla/runtime/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "xla/runtime/float_mode.h"
#include "xla/runtime/priority.h"
#include "xla/runtime/threads.h"

namespace xla {
namespace {

constexpr int kMaxThreads = 1024;  // So that a unit's number fits in 16 bits.
// A share is handed out in whole units. More would even out threads better, and cost more calls of the body.
constexpr int kUnitsPerShare = 16;
// Of work, for each thread: about what it takes to hand that to a spinning one, with its data, and to wait for it.
constexpr double kMinCyclesPerThread = 3'000;
// Less work does not repay the system call that wakes a worker, unless several such jobs follow each other.
constexpr double kMinCyclesForWaking = 30'000;
// Kernels cut their work for the width, and repeat some of it in each part.
constexpr int kMaxPartsPerProcessor = 2;
// A caller that finds them all taken runs alone: the workers then have enough to do.
constexpr int kSlotsPerPriority = 8;
// Waking a sleeping processor costs 50 microseconds or more, so spinning bridges the serial parts of a program.
constexpr std::chrono::microseconds kSpinBeforeSleeping{500};
// Each woken worker wakes this many more, so the caller pays for few system calls however large the pool.
constexpr int kWakeFanOut = 2;
// Long enough for the owner of a share to reach it before a thread that has none does.
constexpr std::chrono::microseconds kOwnersHeadStart{1};

thread_local int job_priority = kDefaultPriority;
thread_local bool went_backward = true;  // In this caller's last job.

// Whether this job and the caller's last few, which found the workers asleep too, are together worth waking them.
bool RepaysWaking(double cycles) {
  thread_local double unshared = 0;
  thread_local Clock::time_point last;
  const Clock::time_point now = Clock::now();
  unshared = now - std::exchange(last, now) < kSpinBeforeSleeping ? unshared + cycles : cycles;
  return unshared >= kMinCyclesForWaking;
}

// A job's indices, in parts of nearly equal size.
struct Units {
  Units(int64_t indices, int width)
      : count(static_cast<int>(std::min<int64_t>(indices, int64_t{width} * kUnitsPerShare))),
        size(indices / count),
        longer(indices % count) {}

  int64_t Start(int64_t unit) const { return unit * size + std::min(unit, longer); }

  int count;
  int64_t size;
  int64_t longer;  // The first so many have one more index.
};

struct Job {
  ThreadPool::Body body;
  Units units;
  ScopedFloatMode::State float_mode;
  int priority;
  bool is_backward;
  mutable std::atomic<bool> has_thrown = false;
  mutable std::exception_ptr exception = nullptr;  // The first. The caller throws it again when all threads are done.
};

// Shares outlive jobs, so a late thread may look at one at any time. Only while it holds units may it touch the job.
class alignas(kFalseSharingBytes) Share {
 public:
  void Fill(const Job* job, uint32_t begin, uint32_t end) {
    job_ = job;
    mirror_ = begin + end - 1;
    unfinished_.store(end - begin, std::memory_order_relaxed);
    unclaimed_.store(begin << 16 | end, std::memory_order_release);
  }

  // Runs a third of what is left. Returns false if nothing was.
  bool RunSome(bool as_owner) {
    uint32_t left = unclaimed_.load(std::memory_order_relaxed);
    uint32_t first = 0;
    uint32_t units = 0;
    do {
      const uint32_t begin = left >> 16;
      const uint32_t end = left & 0xffff;
      if (begin == end) return false;
      units = (end - begin + 2) / 3;
      first = as_owner ? begin : end - units;
    } while (!unclaimed_.compare_exchange_weak(left, as_owner ? left + (units << 16) : left - units,
                                               std::memory_order_acquire, std::memory_order_relaxed));
    try {
      const ScopedFloatMode mode(job_->float_mode);
      const ScopedJobPriority priority(job_->priority);
      if (!job_->is_backward) job_->body(job_->units.Start(first), job_->units.Start(first + units));
      for (uint32_t unit = first; job_->is_backward && unit < first + units; ++unit)
        job_->body(job_->units.Start(mirror_ - unit), job_->units.Start(mirror_ - unit + 1));
    } catch (...) {
      if (!job_->has_thrown.exchange(true)) job_->exception = std::current_exception();
    }
    if (unfinished_.fetch_sub(units, std::memory_order_release) == (units | kCallerSleeps)) WakeSleepers(unfinished_);
    return true;
  }

  void AwaitFinish() {
    if (SpinUntil([&] { return unfinished_.load(std::memory_order_acquire) == 0; }, kSpinBeforeSleeping)) return;
    unfinished_.fetch_or(kCallerSleeps, std::memory_order_relaxed);
    for (uint32_t seen = 0; (seen = unfinished_.load(std::memory_order_acquire)) != kCallerSleeps;) {
      SleepWhile(unfinished_, seen);
    }
  }

 private:
  static constexpr uint32_t kCallerSleeps = 1U << 31;

  std::atomic<uint32_t> unclaimed_{0};  // Units: begin << 16 | end.
  std::atomic<uint32_t> unfinished_{0};
  uint32_t mirror_ = 0;  // The sum of the first unit and the last.
  const Job* job_ = nullptr;
};

// Room for one job.
struct Slot {
  alignas(kFalseSharingBytes) std::atomic<bool> taken{false};
  alignas(kFalseSharingBytes) std::atomic<int> share_count{0};
  std::unique_ptr<Share[]> shares;
};

// The workers of one process.
class Team {
 public:
  explicit Team(int size) : size_(size) {
    for (Slot& slot : slots_) slot.shares = std::make_unique<Share[]>(size);
  }

  ~Team() {
    board_.fetch_or(kStop);
    for (Notifier& rank : idle_) rank.Notify();
    for (const pthread_t thread : threads_) pthread_join(thread, nullptr);
  }

  bool predates_fork() const { return generation_ != ForkGeneration(); }

  // The share of a worker that cannot be started is stolen like any other.
  void Start() {
    for (int index = 1; index < size_; ++index) {
      const absl::StatusOr<pthread_t> thread = StartThread("ferrule-worker", [this, index] { Work(index); });
      if (thread.ok()) threads_.push_back(*thread);
    }
  }

  void Run(int64_t count, ThreadPool::Body body, int shares, double cycles, bool is_backward) {
    went_backward = is_backward;
    const bool is_worthwhile =
        cycles >= kMinCyclesForWaking || !idle_[RankOf(1)].has_sleepers() || RepaysWaking(cycles);
    const int place = is_worthwhile ? TakeSlot() : -1;
    if (place < 0) return body(0, count);
    Slot& slot = slots_[place];
    const Job job{body, Units(count, shares), ScopedFloatMode::Current(), job_priority, is_backward};
    const int units = job.units.count;
    if (slot.share_count.load(std::memory_order_relaxed) != shares) {
      slot.share_count.store(shares, std::memory_order_relaxed);
    }
    // Rounding up gives the longer shares to the caller, who starts first.
    const auto boundary = [&](int share) { return (share * units + shares - 1) / shares; };
    for (int i = 0; i < shares; ++i) slot.shares[i].Fill(&job, boundary(i), boundary(i + 1));

    const uint64_t entry = (uint64_t{1} << place) + kOneWorker * (shares - 1);
    WakeSome(board_.fetch_add(kAnnouncement + entry) + entry);
    for (int i = 0; i < shares; ++i) {
      while (slot.shares[i].RunSome(/*as_owner=*/i == 0)) {
      }
    }
    board_.fetch_sub(entry, std::memory_order_relaxed);
    for (int i = 0; i < shares; ++i) slot.shares[i].AwaitFinish();
    slot.taken.store(false, std::memory_order_release);
    if (job.exception) std::rethrow_exception(job.exception);
  }

 private:
  // The board has a bit for each slot with unclaimed work, the most urgent lowest. Above them are the number of workers
  // that those jobs want, and a count of all jobs so far.
  static constexpr int kSlots = kPriorityCount * kSlotsPerPriority;
  static constexpr uint64_t kOpenSlots = (uint64_t{1} << kSlots) - 1;
  static constexpr uint64_t kOneWorker = uint64_t{1} << kSlots;
  static constexpr uint64_t kStop = kOneWorker * std::bit_ceil<uint64_t>(kSlots * kMaxThreads);
  static constexpr uint64_t kAnnouncement = kStop << 1;

  static uint64_t NewsOf(uint64_t board) { return board & ~(kStop - 1); }
  // Workers are wanted and woken by rank: worker 1, then 2 and 3, then 4 to 7, and so on.
  static constexpr int RankOf(uint64_t worker) { return std::bit_width(worker); }
  static int WantedRank(uint64_t board) { return RankOf(board % kStop / kOneWorker); }

  void WakeSome(uint64_t board) {
    for (int rank = RankOf(1), left = kWakeFanOut; rank <= std::min(WantedRank(board), RankOf(size_ - 1)); ++rank) {
      if (!idle_[rank].has_sleepers()) continue;
      idle_[rank].Notify(kWakeFanOut);
      if (--left == 0) return;
    }
  }

  int TakeSlot() {
    const int first = (job_priority - kGreatestPriority) * kSlotsPerPriority;
    for (int place = first; place < first + kSlotsPerPriority; ++place) {
      if (!slots_[place].taken.exchange(true, std::memory_order_acquire)) return place;
    }
    return -1;
  }

  void Work(int index) {
    uint64_t handled = 0;  // The news when this thread last looked for work.
    const auto is_wanted = [&] {
      const uint64_t board = board_.load();
      return (board & kStop) || (NewsOf(board) != handled && WantedRank(board) >= RankOf(index));
    };
    while (true) {
      if (!SpinUntil(is_wanted, kSpinBeforeSleeping)) {
        idle_[RankOf(index)].Sleep(is_wanted);
        if (is_wanted()) WakeSome(board_.load());
      }
      const uint64_t board = board_.load();
      if (board & kStop) return;
      handled = NewsOf(board);
      for (uint64_t open = board & kOpenSlots; open != 0;) {
        const int place = ChooseSlot(open, index);
        if (!Help(place, index, handled)) break;
        open &= ~(uint64_t{1} << place);
      }
    }
  }

  // The workers spread evenly over the most urgent jobs.
  static int ChooseSlot(uint64_t open, int index) {
    const int first = std::countr_zero(open) / kSlotsPerPriority * kSlotsPerPriority;
    open &= (uint64_t{1} << (first + kSlotsPerPriority)) - 1;
    for (int skipped = (index - 1) % std::popcount(open); skipped > 0; --skipped) open &= open - 1;
    return std::countr_zero(open);
  }

  // Works on one job. Returns false if it left for a more urgent one that was announced since `handled`.
  bool Help(int place, int index, uint64_t handled) {
    const Slot& slot = slots_[place];
    const uint64_t more_urgent = (uint64_t{1} << (place - place % kSlotsPerPriority)) - 1;
    const int shares = slot.share_count.load(std::memory_order_relaxed);
    if (index >= shares) SpinUntil([] { return false; }, kOwnersHeadStart);
    // Its own share, and then those 1, 2, 4... further on: few enough that idle threads do not flood the caches.
    for (int distance = 0; distance < shares; distance = std::max(1, 2 * distance)) {
      const int victim = (index + distance) % shares;
      while (slot.shares[victim].RunSome(/*as_owner=*/victim == index)) {
        const uint64_t board = board_.load(std::memory_order_relaxed);
        if ((board & more_urgent) && NewsOf(board) != handled) return false;
      }
    }
    return true;
  }

  const int size_;
  const uint32_t generation_ = ForkGeneration();
  std::vector<pthread_t> threads_;
  std::array<Slot, kSlots> slots_;
  alignas(kFalseSharingBytes) std::atomic<uint64_t> board_{0};
  alignas(kFalseSharingBytes) std::array<Notifier, std::bit_width<unsigned>(kMaxThreads)> idle_;  // By rank.
};

int DefaultSize() {
  const char* setting = std::getenv("FERRULE_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe)
  int size = 0;
  return setting && absl::SimpleAtoi(setting, &size) && size > 0 ? size : AvailableProcessors();
}

}  // namespace

ScopedJobPriority::ScopedJobPriority(int priority) : saved_(job_priority) {
  job_priority = std::clamp(priority, kGreatestPriority, kLeastPriority);
}

ScopedJobPriority::~ScopedJobPriority() { job_priority = saved_; }

class ThreadPool::Workers {
 public:
  explicit Workers(int size) : size_(size) {}

  ~Workers() {
    const Team* team = team_.load();
    if (team && !team->predates_fork()) delete team;
  }

  int size() const { return size_; }
  // Threads beyond the processors would only take them from each other, and hold up the parts that they have taken.
  int processors() const { return processors_; }
  void LimitToProcessors() { processors_ = std::max(1, static_cast<int>(std::thread::hardware_concurrency())); }

  // A team from before a fork is abandoned: it has no threads, and may hold the jobs of callers that are gone.
  Team& team() {
    Team* team = team_.load(std::memory_order_acquire);
    if (team && !team->predates_fork()) return *team;
    auto fresh = std::make_unique<Team>(size_);
    if (!team_.compare_exchange_strong(team, fresh.get())) return *team;
    fresh->Start();
    return *fresh.release();
  }

 private:
  const int size_;
  int processors_ = kMaxThreads;
  std::atomic<Team*> team_{nullptr};
};

ThreadPool::ThreadPool(int threads) : workers_(std::make_unique<Workers>(std::clamp(threads, 1, kMaxThreads))) {}

ThreadPool::ThreadPool(CoreModel& model) : ThreadPool(model.cores()) { model_ = &model; }

ThreadPool::~ThreadPool() = default;

ThreadPool& ThreadPool::Default() {
  // Not a guarded static, whose lock a fork could catch held.
  static constinit std::atomic<ThreadPool*> instance{nullptr};
  ThreadPool* pool = instance.load(std::memory_order_acquire);
  if (pool) return *pool;
  auto fresh = std::make_unique<ThreadPool>(DefaultSize());
  fresh->workers_->LimitToProcessors();
  return instance.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
}

int ThreadPool::size() const { return workers_->size(); }

// Short of the whole pool it is a power of two, so that jobs of about the same size are shared alike.
int ThreadPool::WidthFor(double cycles) const {
  const double threads = cycles / kMinCyclesPerThread;
  const int most = std::min(size(), kMaxPartsPerProcessor * workers_->processors());
  return threads >= most ? most : static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(1.0, threads))));
}

void ThreadPool::Run(int64_t count, Body body, double cycles, bool is_backward) {
  if (count <= 0) return;
  const auto width = static_cast<int>(std::min<int64_t>(count, WidthFor(cycles)));
  if (width == 1) return body(0, count);
  if (!model_) return workers_->team().Run(count, body, std::min(width, workers_->processors()), cycles, is_backward);
  const Units units(count, width);
  model_->Run(width, units.count, [&](int unit) { body(units.Start(unit), units.Start(unit + 1)); });
}

void ThreadPool::ParallelFor(int64_t count, Body body, double cycles) {
  Run(count, body, cycles, /*is_backward=*/false);
}

void ThreadPool::ParallelForBackAndForth(int64_t count, Body body, double cycles) {
  Run(count, body, cycles, !went_backward);
}

}  // namespace xla
