// Each local device has a seat. In a collective, the group's first local member leads: the others put their pointers on
// their seats and wait, and the leader holds them until the work is done. So nothing is kept for a group, and groups
// that share no device never wait for each other.
#include "xla/collectives/communicator.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_join.h"
#include "xla/base/status.h"
#include "xla/collectives/fiber_group.h"
#include "xla/collectives/processes.h"
#include "xla/collectives/rendezvous.h"
#include "xla/runtime/host_queue.h"
#include "xla/runtime/thread_pool.h"

namespace xla {
namespace {

// Less than this takes the leader no longer than handing out shares would.
constexpr int64_t kMinSharedBytes = 32 << 10;
constexpr int64_t kTaskBytes = 8 << 10;
// Longer than a sleeper takes to wake, or two devices could keep sending each other to sleep.
constexpr std::chrono::microseconds kSpinWithOwnProcessor{200};
// Each has a stack.
constexpr int kMaxFibers = 64;
constexpr uint64_t kHashMultiplier = 0x100000001b3;  // FNV's prime.

// Threads that no run is using. The last one back goes out first, so that a device tends to keep its thread.
class SpareThreads {
 public:
  static HostQueue Take() {
    {
      const std::lock_guard lock(Get().mutex_);
      if (!Get().queues_.empty()) {
        const HostQueue queue = Get().queues_.back();
        Get().queues_.pop_back();
        return queue;
      }
    }
    return HostQueue();
  }

  static void Return(const HostQueue& queue) {
    const std::lock_guard lock(Get().mutex_);
    Get().queues_.push_back(queue);
  }

 private:
  static SpareThreads& Get() {
    static auto* const spare = new SpareThreads;
    return *spare;
  }

  ForkSafeMutex mutex_;
  std::vector<HostQueue> queues_;
};

}  // namespace

class Team {
 public:
  using Body = absl::FunctionRef<absl::Status(int, Communicator&)>;

  Team(const TeamOptions& options, std::atomic<bool>& stop)
      : options_(options),
        stop_(stop),
        size_(static_cast<int>(std::ranges::count_if(options.places, &DevicePlace::is_local))),
        seats_(std::make_unique<Seat[]>(size_)) {
    absl::InlinedVector<int, 16> taken;  // By process, with this one first.
    for (const DevicePlace& place : options.places) {
      taken.resize(std::max<size_t>(taken.size(), place.process + 2));
      if (place.is_local()) seats_[taken[0]].number = std::ssize(seat_of_);
      seat_of_.push_back(taken[place.process + 1]++);
    }
  }

  DeviceGrid grid() const { return options_.grid; }
  int64_t NumberAt(int seat) const { return seats_[seat].number; }
  bool has_abandoned_buffers() const { return has_abandoned_buffers_; }

  absl::Status Run(Body body) {
    const auto run = [&](int seat) { RunDevice(seat, body); };
    if (options_.take_turns && size_ <= kMaxFibers && FiberGroup::CanRun(size_)) {
      fibers_.emplace(size_, run).Run();
      return failure_;
    }
    std::vector<std::pair<HostQueue, Event>> threads;
    threads.reserve(size_);
    for (int seat = 1; seat < size_; ++seat) {
      auto& [queue, event] = threads.emplace_back(SpareThreads::Take(), Event());
      const auto task = [&run, seat](const std::atomic<bool>&) {
        run(seat);
        return absl::OkStatus();
      };
      event = queue.Enqueue({task, /*waiter_may_run=*/false});
      if (event.Query() && !event.HasSucceeded()) Fail(seat, event.Wait());  // Its thread did not start.
    }
    if (size_ > 0) run(0);
    for (auto thread = threads.rbegin(); thread != threads.rend(); ++thread) {
      thread->second.Wait().IgnoreError();
      SpareThreads::Return(thread->first);
    }
    return failure_;
  }

  absl::Status Arrive(int own, Collective collective, const void* in, void* out, ThreadPool& pool) {
    Seat& seat = seats_[own];
    seat.visit = {collective, static_cast<const std::byte*>(in), static_cast<std::byte*>(out)};
    const IntSpan group = collective.GroupOf(seat.number);
    const int leader = seat_of_[*std::ranges::find_if(group, [&](int64_t device) { return IsLocal(device); })];
    return leader == own ? Lead(own, group, pool) : Follow(own, leader, group, pool);
  }

 private:
  // A state that is not negative is the seat of the leader for which the device waits.
  enum State : int8_t { kAway = -1, kLeading = -2, kHeld = -3, kHelping = -4, kEnded = -5 };

  struct Visit {
    Collective collective{IntSpan()};
    const std::byte* in = nullptr;
    std::byte* out = nullptr;
  };

  struct Share {
    const Rendezvous* rendezvous = nullptr;
    int64_t begin = 0;  // In tasks.
    int64_t end = 0;

    void Do(ThreadPool& pool) const {
      pool.ParallelFor(end - begin, [&](int64_t first, int64_t last) {
        rendezvous->Work((begin + first) * kTaskBytes,
                         std::min((begin + last) * kTaskBytes, rendezvous->collective.block_bytes()));
      });
    }
  };

  struct alignas(kFalseSharingBytes) Seat {
    std::atomic<int> state{kAway};
    Notifier changed;  // Of whatever this device waits for.
    Visit visit;
    Share share;
    int64_t number = 0;
  };

  Patience patience() const { return {stop_, options_.timeout}; }
  bool IsLocal(int64_t device) const { return options_.places[device].is_local(); }
  int IdAt(int seat) const { return options_.places[NumberAt(seat)].id; }

  void RunDevice(int seat, Body body) {
    Communicator communicator(*this, seat);
    try {
      if (const absl::Status status = body(seat, communicator); !status.ok()) Fail(seat, status);
    } catch (const std::bad_alloc&) {
      Fail(seat, absl::ResourceExhaustedError("out of memory"));
    } catch (const std::exception& exception) {  // The others still use this thread's stack.
      Fail(seat, Internal(exception.what()));
    }
    // Whoever still waits for this device is in a faulty program, and finds out when it next looks.
    seats_[seat].state = kEnded;
  }

  void Fail(int seat, const absl::Status& status) {
    {
      const std::lock_guard lock(failure_mutex_);
      // A device that was only stopped may get here before the one that stopped it.
      if (failure_.ok() || (absl::IsCancelled(failure_) && !absl::IsCancelled(status)))
        failure_ = WithPrefix(status, "device ", IdAt(seat), ": ");
      if (options_.other_processes_wait) Processes::Joined()->Fail(failure_);
    }
    stop_ = true;
    for (int other = 0; other < size_; ++other) seats_[other].changed.Notify();
  }

  void Tell(int seat, int state) {
    seats_[seat].state = state;
    seats_[seat].changed.Notify();
  }

  bool Spin(absl::FunctionRef<bool()> done) const {
    static const int processors = AvailableProcessors();
    return size_ <= processors && SpinUntil(done, kSpinWithOwnProcessor);
  }

  // For what another device does without fail, while it may be using this one's memory.
  void AwaitSurely(int own, absl::FunctionRef<bool()> done) {
    if (fibers_) {
      while (!done()) fibers_->Yield();
      vain_yields_ = 0;
    } else if (!Spin(done)) {
      WaitUntil(done, seats_[own].changed, {}, "").IgnoreError();
    }
  }

  // For what the device at `awaited` does when it comes.
  absl::Status AwaitArrival(int own, int awaited, IntSpan group, absl::FunctionRef<bool()> has_come) {
    const auto has_ended = [&] { return seats_[awaited].state == kEnded; };
    const auto done = [&] { return has_come() || stop_ || has_ended(); };
    if (fibers_) {
      while (!done() && ++vain_yields_ <= 2 * size_) fibers_->Yield();
      vain_yields_ = 0;
    } else if (!done() && !Spin(done)) {
      WaitOptions wait = WaitOptions::Within(options_.timeout);
      wait.is_cancelled = [] { return false; };  // So that it looks now and then.
      WaitUntil(done, seats_[own].changed, wait, "").IgnoreError();
    }
    if (has_come()) return absl::OkStatus();
    if (stop_) return Stopped();
    if (has_ended())
      return absl::FailedPreconditionError(
          absl::StrCat("device ", IdAt(awaited), " ended without reaching this collective"));
    std::vector<int> absent;
    for (const int64_t device : group) {
      if (IsLocal(device) && seats_[seat_of_[device]].state == kAway) absent.push_back(options_.places[device].id);
    }
    if (absent.empty()) return InAnother(awaited);
    return patience().TimedOut(absl::StrCat("device ", absl::StrJoin(absent, ", ")));
  }

  static absl::Status Stopped() { return absl::CancelledError("the run was cancelled"); }

  absl::Status InAnother(int seat) const {
    return absl::FailedPreconditionError(absl::StrCat("device ", IdAt(seat), " is in another collective"));
  }

  absl::Status Follow(int own, int leader, IntSpan group, ThreadPool& pool) {
    Seat& seat = seats_[own];
    seat.state = leader;
    seats_[leader].changed.Notify();
    absl::Status status = AwaitArrival(own, leader, group, [&] { return seat.state != leader; });
    if (int waiting = leader; !status.ok() && seat.state.compare_exchange_strong(waiting, kAway)) return status;
    while (true) {
      AwaitSurely(own, [&] { return seat.state != kHeld; });
      if (seat.state == kAway) return stop_ ? Stopped() : absl::OkStatus();
      seat.share.Do(pool);
      seat.state = kHeld;
      seats_[leader].changed.Notify();
    }
  }

  using Followers = absl::InlinedVector<int, 8>;

  absl::Status Lead(int own, IntSpan group, ThreadPool& pool) {
    seats_[own].state.store(kLeading, std::memory_order_relaxed);  // Nobody waits for a leader's state.
    Rendezvous rendezvous{seats_[own].visit.collective};
    Followers held;
    // Nothing may throw while a follower is held.
    rendezvous.members.reserve(group.size());
    held.reserve(group.size());
    absl::Status status = Assemble(own, group, rendezvous, held);
    if (status.ok() && held.size() + 1 < group.size()) {
      status = WorkAcrossProcesses(rendezvous, patience());
      if (rendezvous.has_abandoned_buffers) has_abandoned_buffers_ = true;
    } else if (status.ok()) {
      ShareOut(own, rendezvous, held, pool);
    }
    if (!status.ok()) {
      if (options_.other_processes_wait) Processes::Joined()->Fail(WithPrefix(status, "device ", IdAt(own), ": "));
      stop_ = true;  // So that the followers do not take it for a result.
    }
    for (const int follower : held) Tell(follower, kAway);
    seats_[own].state.store(kAway, std::memory_order_relaxed);
    return status;
  }

  absl::Status Assemble(int own, IntSpan group, Rendezvous& rendezvous, Followers& held) {
    for (const int64_t device : group) {
      const int other = seat_of_[device];
      Rendezvous::Member& member = rendezvous.members.emplace_back(device, options_.places[device].process, other);
      rendezvous.fingerprint = rendezvous.fingerprint * kHashMultiplier + options_.places[device].id;
      if (!IsLocal(device)) continue;
      Seat& seat = seats_[other];
      if (other != own) {
        // It leaves again if its wait ends first.
        for (int waiting = own; !seat.state.compare_exchange_strong(waiting, kHeld); waiting = own)
          RETURN_IF_ERROR(AwaitArrival(own, other, group, [&] { return seat.state == own; }));
        held.push_back(other);
        if (seat.visit.collective != rendezvous.collective) return InAnother(other);
      }
      member.in = seat.visit.in;
      member.out = seat.visit.out;
    }
    return absl::OkStatus();
  }

  // Each member takes one slice of the block, and does it for all.
  void ShareOut(int own, const Rendezvous& rendezvous, const Followers& followers, ThreadPool& pool) {
    const int64_t bytes = rendezvous.collective.block_bytes();
    const int64_t members = std::ssize(rendezvous.members);
    if (fibers_ || bytes * members < kMinSharedBytes) return rendezvous.Work(0, bytes);
    const int64_t tasks = CeilDiv(bytes, kTaskBytes);
    const int64_t shares = std::min(tasks, members);
    const auto share = [&](int64_t i) { return Share{&rendezvous, i * tasks / shares, (i + 1) * tasks / shares}; };
    for (int64_t i = 1; i < shares; ++i) {
      seats_[followers[i - 1]].share = share(i);
      Tell(followers[i - 1], kHelping);
    }
    share(0).Do(pool);
    for (const int follower : followers) AwaitSurely(own, [&] { return seats_[follower].state == kHeld; });
  }

  const TeamOptions& options_;
  std::atomic<bool>& stop_;
  const int size_;
  const std::unique_ptr<Seat[]> seats_;
  absl::InlinedVector<int, 16> seat_of_;  // By number: its seat in its own process.
  std::optional<FiberGroup> fibers_;
  int vain_yields_ = 0;  // Since any wait last ended. Two rounds of them are a deadlock.
  std::atomic<bool> has_abandoned_buffers_{false};
  std::mutex failure_mutex_;
  absl::Status failure_;
};

DeviceGrid Communicator::grid() const { return team_.grid(); }
int64_t Communicator::number() const { return team_.NumberAt(seat_); }
bool Communicator::HasAbandonedBuffers() const { return team_.has_abandoned_buffers(); }

absl::Status Communicator::Run(Collective collective, const void* in, void* out, ThreadPool& pool) const {
  return team_.Arrive(seat_, collective, in, out, pool);
}

absl::Status RunTogether(const TeamOptions& options, std::atomic<bool>& stop,
                         absl::FunctionRef<absl::Status(int local, Communicator& communicator)> body) {
  return Team(options, stop).Run(body);
}

}  // namespace xla
