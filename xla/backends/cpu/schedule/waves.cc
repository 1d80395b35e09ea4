#include "xla/backends/cpu/schedule/waves.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "xla/analysis/match.h"
#include "xla/backends/cpu/schedule/library_steps.h"
#include "xla/machine/costs.h"

namespace xla::cpu {
namespace {

using Member = step::Concurrent::Member;

constexpr int kMaxMembersInWindow = 64;
// For a serial loop to run beside other work. A shorter trip would feel that its state is no longer in registers.
constexpr double kMinForksForLoop = 16;
constexpr double kMinCyclesOfTrip = 100;
constexpr double kMinShareBesideLoop = 0.1;
constexpr double kTripsOfUncountedLoop = 8;

// How it would take part in a concurrent step, if that can repay.
std::optional<Member> AsMember(const HloInstruction& x, const ProgramSchedule& schedule) {
  const Machine& machine = schedule.machine();
  Member member;
  double least_forks = kMinForksForThreads;
  if (x.Is(HloOpcode::kFusion)) {
    const Kernel& kernel = schedule.KernelOf(x);
    if (!kernel.needs_own_function()) return std::nullopt;
    member = {.most_parts = kernel.task_count(), .cycles = kernel.schedule().cycles};
    if (member.most_parts > 1) least_forks = 0;
  } else if (x.Is(HloOpcode::kWhile) && !x.integer(Attr::kIndependentTrips)) {
    const ProgramSchedule::Totals &test = schedule.TotalsOf(*x.callee(0)), &body = schedule.TotalsOf(*x.callee(1));
    if (!test.is_pure || !test.is_serial || !body.is_pure || !body.is_serial || body.cycles < kMinCyclesOfTrip)
      return std::nullopt;
    member.cycles = body.cycles * (x.integer(Attr::kTripCount) > 0 ? TripsOf(x) : kTripsOfUncountedLoop);
    least_forks = kMinForksForLoop;
  } else if (const Step::Action* action = schedule.ActionOf(x); action && OnlyComputes(*action)) {
    member.cycles = CyclesOfStep(x, machine);
    if (CanRunInParts(*action, schedule.plan())) {
      member.most_parts = machine.cores;
      least_forks = kMinForksForThreadedProduct;
    }
  }
  return member.cycles >= least_forks * machine.fork_cycles ? std::optional(member) : std::nullopt;
}

// A loop is better left inline, unless a good part of its time can hide other work that has only one thread.
bool HasCompany(const Work& work, const Wave& wave) {
  if (!work.instruction->Is(HloOpcode::kWhile)) return true;
  double cycles = 0;
  for (const Work& other : wave) cycles += &other != &work && other.member.most_parts == 1 ? other.member.cycles : 0;
  return cycles >= kMinShareBesideLoop * work.member.cycles;
}

// Work is reordered within windows of the program.
class WaveFormer {
 public:
  explicit WaveFormer(ProgramSchedule& schedule) : schedule_(schedule), buffers_(schedule.buffers()) {}

  std::vector<Wave> Run(const HloComputation& computation) {
    for (const HloInstruction* x : computation.instructions()) AddItems(*x);
    std::vector<Wave> waves;
    for (int begin = 0, end = 0; begin < std::ssize(items_); begin = end) {
      end = EndOfWindow(begin);
      const std::vector<Wave> reordered = Reordered(begin, end);
      if (std::ssize(reordered) == end - begin) {
        for (int i = begin; i < end; ++i) waves.push_back({items_[i].work});
        continue;
      }
      KeepAlive(begin, end);
      waves.insert(waves.end(), reordered.begin(), reordered.end());
    }
    return waves;
  }

 private:
  struct Item {
    enum Kind : uint8_t {
      kOnCaller,  // Too brief for another thread.
      kMember,
      kBarrier,  // Nothing moves past it, so its buffers need not be listed.
    };
    Work work;
    Kind kind;
    std::vector<int> reads = {}, writes = {};
  };

  void AddItems(const HloInstruction& x) {
    const absl::Span<const BufferCopy> copies = schedule_.CopiesBefore(x);
    const Step::Action* action = schedule_.ActionOf(x);
    const bool runs = x.Is(HloOpcode::kFusion) || IsControlFlow(x) || action;
    if (!runs && copies.empty()) return;
    const std::optional<Member> member = AsMember(x, schedule_);
    if (!member && (IsControlFlow(x) || (action && !OnlyComputes(*action))))
      return items_.push_back({{&x}, Item::kBarrier});
    Item item = {{&x}, Item::kOnCaller};
    for (const auto [to, from] : copies) {
      item.reads.push_back(from);
      item.writes.push_back(to);
    }
    // A member is one step. Only a loop's function can hold its copies.
    if (member && !copies.empty() && !x.Is(HloOpcode::kWhile)) {
      item.work.has_instruction = false;
      items_.push_back(std::exchange(item, {{.instruction = &x, .has_copies = false}, Item::kMember}));
    }
    if (member) {
      item.kind = Item::kMember;
      item.work.member = *member;
    }
    if (runs) ListBuffers(x, item);
    items_.push_back(std::move(item));
  }

  void ListBuffers(const HloInstruction& x, Item& item) const {
    std::ranges::copy(schedule_.OperandBuffers(x), std::back_inserter(item.reads));
    std::ranges::copy(schedule_.BuffersOf(x), std::back_inserter(x.Is(HloOpcode::kWhile) ? item.reads : item.writes));
    if (!x.Is(HloOpcode::kWhile)) return;
    ProgramSchedule::Writes inside;
    for (const HloComputation* callee : x.callees()) schedule_.CollectWrites(*callee, inside);
    std::ranges::copy(inside.computed, std::back_inserter(item.writes));
    std::ranges::copy(inside.copied, std::back_inserter(item.writes));
  }

  std::pair<int, int> TimesOf(int item) const { return buffers_.times.at(items_[item].work.instruction); }

  void ForBuffers(const Item& item, auto visit) const {
    for (const std::vector<int>* list : {&item.reads, &item.writes}) {
      for (const int number : *list) visit(number, buffers_.buffers[number]);
    }
  }

  // The temporaries that are born in a window can no longer take the place of those that die there.
  int EndOfWindow(int begin) const {
    absl::flat_hash_set<int> born, dead;
    int64_t born_bytes = 0, dead_bytes = 0;
    int end = begin;
    for (int members = 0; end < std::ssize(items_) && items_[end].kind != Item::kBarrier; ++end) {
      ForBuffers(items_[end], [&](int number, const AssignedBuffer& buffer) {
        const bool is_born = buffer.kind == AssignedBuffer::kTemporary && buffer.first_time >= TimesOf(begin).first;
        if (is_born && born.insert(number).second) born_bytes += buffer.bytes;
      });
      members += items_[end].kind == Item::kMember;
      if (std::min(born_bytes, dead_bytes) > schedule_.machine().level2_bytes || members > kMaxMembersInWindow) break;
      ForBuffers(items_[end], [&](int number, const AssignedBuffer& buffer) {
        const bool dies = buffer.kind == AssignedBuffer::kTemporary && buffer.last_time <= TimesOf(end).second;
        if (dies && dead.insert(number).second) dead_bytes += buffer.bytes;
      });
    }
    return std::max(end, begin + 1);
  }

  // Each item as early as it can be. An odd level is a wave, and an even one what the caller does in between.
  std::map<int, Wave> Levels(int begin, int end) const {
    absl::flat_hash_map<int, int> last_write, last_use;  // Levels, by buffer.
    std::map<int, Wave> levels;
    for (int i = begin; i < end; ++i) {
      const Item& item = items_[i];
      int after = 0;
      for (const int buffer : item.reads) after = std::max(after, last_write[buffer]);
      for (const int buffer : item.writes) after = std::max(after, last_use[buffer]);
      const int level = after + after % 2 + (item.kind == Item::kMember);
      for (const int buffer : item.reads) last_use[buffer] = std::max(last_use[buffer], level);
      for (const int buffer : item.writes) last_use[buffer] = last_write[buffer] = level;
      levels[level].push_back(item.work);
    }
    return levels;
  }

  std::vector<Wave> Reordered(int begin, int end) const {
    std::vector<Wave> waves;
    for (const auto& [level, all] : Levels(begin, end)) {
      Wave together;
      for (const Work& work : all) {
        if (level % 2 && HasCompany(work, all)) {
          together.push_back(work);
        } else {
          waves.push_back({work});
        }
      }
      if (!together.empty()) waves.push_back(std::move(together));
    }
    return waves;
  }

  void KeepAlive(int begin, int end) {
    for (int i = begin; i < end; ++i) {
      ForBuffers(items_[i], [&](int, AssignedBuffer& buffer) {
        buffer.first_time = std::min(buffer.first_time, TimesOf(begin).first);
        buffer.last_time = std::max(buffer.last_time, TimesOf(end - 1).second);
      });
    }
  }

  const ProgramSchedule& schedule_;
  BufferAssignment& buffers_;
  std::vector<Item> items_;
};

}  // namespace

std::vector<Wave> InProgramOrder(const HloComputation& computation) {
  std::vector<Wave> waves;
  for (const HloInstruction* x : computation.instructions()) waves.push_back({{x}});
  return waves;
}

std::vector<Wave> FormWaves(const HloComputation& computation, ProgramSchedule& schedule) {
  const auto is_member = [&](const HloInstruction* x) { return AsMember(*x, schedule).has_value(); };
  if (std::ranges::count_if(computation.instructions(), is_member) < 2) return InProgramOrder(computation);
  return WaveFormer(schedule).Run(computation);
}

}  // namespace xla::cpu
