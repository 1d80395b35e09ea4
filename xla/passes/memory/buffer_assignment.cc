#include "xla/passes/memory/buffer_assignment.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "xla/analysis/loop_analysis.h"
#include "xla/base/interruption.h"

namespace xla {
namespace {

constexpr int kForever = std::numeric_limits<int>::max();

// An array from its definition to its last use. Time runs through the program as it is written, into each loop and
// each branch once: whatever outlives a trip passes through the loop's state, so that is exact.
struct LiveRange {
  int64_t bytes;
  int begin;
  int end;
  const HloInstruction* fusion = nullptr;  // Set if a fusion computes it,
  int output = 0;                          // as this output.
  int group = 0;
  bool is_moved = false;  // Whether a move defines it. Moves read all their sources before they write.
};

// Live ranges that share a buffer.
struct Group {
  AssignedBuffer buffer;
  bool is_read_only = false;
  std::multimap<int, int> by_end;
  int earliest_begin = kForever;
  int longest = 0;
};

struct Move {
  int to;
  int from;
};

// Moves that happen at once.
struct MoveSet {
  const HloInstruction* before;
  const HloComputation* after;
  int time;
  int loop_depth;
  std::vector<Move> moves = {};
};

class Planner {
 public:
  Planner(const HloModule& module, const InPlaceRules& rules) : module_(module), rules_(rules) {}

  BufferAssignment Run() {
    WalkEntry();
    for (int value = 0; value < values_.size(); ++value) Enter(value, groups_[values_[value].group]);
    for (const auto [a, b] : same_buffer_) Coalesce(a, b);
    // The innermost copies cost most. Within a loop the order is the program's, so that chains of updates grow whole.
    std::vector<const MoveSet*> order;
    for (const MoveSet& set : move_sets_) order.push_back(&set);
    std::ranges::stable_sort(order, std::greater(), &MoveSet::loop_depth);
    for (const MoveSet* set : order) {
      for (const auto [to, from] : set->moves) {
        StopIfInterrupted();
        if (CanShare(to, from)) Coalesce(to, from);
      }
    }
    for (int value = 0; value < values_.size() && rules_.WantsOverwrites(); ++value) OverwriteAnOperand(value);
    return Finish();
  }

 private:
  void OverwriteAnOperand(int value) {
    const LiveRange& written = values_[value];
    for (int i = 0; written.fusion && i < written.fusion->operand_count(); ++i) {
      const int operand = leaves_.at(written.fusion->operand(i))[0];
      if (values_[operand].end == written.begin && rules_.CanOverwrite(*written.fusion, written.output, i) &&
          CanShare(value, operand)) {
        return Coalesce(value, operand);
      }
    }
  }

  int Define(const Shape& shape, AssignedBuffer buffer = {}) {
    const auto value = static_cast<int>(values_.size());
    values_.push_back({.bytes = shape.bytes(), .begin = time_, .end = time_ + 1, .group = value});
    buffer.bytes = shape.bytes();
    buffer.maker = visited_;
    groups_.push_back({buffer, buffer.kind == AssignedBuffer::kConstant || buffer.kind == AssignedBuffer::kParameter});
    return value;
  }

  // Another name for the same memory, with a live range of its own.
  int Rename(int value, const Shape& shape) {
    const int name = Define(shape);
    same_buffer_.push_back({name, value});
    return name;
  }

  void Use(int value) { values_[value].end = std::max(values_[value].end, time_); }
  void Tick() { time_ += 2; }  // A value that is never used still ends before the next instruction.

  MoveSet& BeginMoves(const HloInstruction* before, const HloComputation* after) {
    Tick();
    return move_sets_.emplace_back(MoveSet{before, after, time_, loop_depth_});
  }

  int MoveToNew(MoveSet& set, int from, const Shape& shape) {
    Use(from);
    set.moves.push_back({Define(shape), from});
    values_.back().is_moved = true;
    return set.moves.back().to;
  }

  void WalkEntry() {
    const HloComputation& entry = *module_.entry_computation();
    std::vector<int> parameters;
    for (const HloInstruction* parameter : entry.parameters()) {
      parameters.push_back(Define(parameter->shape(), {AssignedBuffer::kParameter, std::ssize(parameters)}));
      leaves_[parameter] = {parameters.back()};
    }
    const std::vector<int> roots = Walk(entry);
    MoveSet& set = BeginMoves(nullptr, &entry);
    for (int64_t i = 0; i < roots.size(); ++i) {
      const int result = MoveToNew(set, roots[i], entry.root()->operand(i)->shape());
      values_[result].end = kForever;
      groups_[result].buffer.kind = AssignedBuffer::kResult;
      groups_[result].buffer.index = i;
    }
    for (const auto [result, parameter] : module_.aliases()) {
      groups_[parameters[parameter]].is_read_only = false;
      same_buffer_.push_back({set.moves[result].to, parameters[parameter]});
    }
  }

  // Recurses as deep as control flow nests, which the verifier limits.
  std::vector<int> Walk(const HloComputation& computation) {
    for (const HloInstruction* instruction : computation.instructions()) {
      if (instruction->Is(HloOpcode::kParameter)) continue;
      StopIfInterrupted();
      const int first_time = time_;
      std::vector<int> leaves = Visit(*instruction);
      times_[instruction] = {first_time, time_ + 1};
      leaves_[instruction] = std::move(leaves);
    }
    return leaves_.at(computation.root());
  }

  std::vector<int> OperandLeaves(const HloInstruction& instruction) const {
    std::vector<int> all;
    for (const HloInstruction* operand : instruction.operands())
      all.insert(all.end(), leaves_.at(operand).begin(), leaves_.at(operand).end());
    return all;
  }

  std::vector<int> Visit(const HloInstruction& instruction) {
    visited_ = &instruction;
    switch (instruction.opcode()) {
      case HloOpcode::kTuple:
      case HloOpcode::kReshape:
      case HloOpcode::kBitcast:
      case HloOpcode::kOptimizationBarrier:
        return OperandLeaves(instruction);
      case HloOpcode::kGetTupleElement: {
        const std::vector<int>& all = leaves_.at(instruction.operand(0));
        const std::vector<Shape>& elements = instruction.operand(0)->shape().tuple_shapes();
        int64_t first = instruction.integer(Attr::kIndex);
        if (!IsFlat(*instruction.operand(0)))
          first = std::ssize(Shape(std::vector(elements.begin(), elements.begin() + first)).Leaves());
        return {all.begin() + first, all.begin() + first + std::ssize(instruction.shape().Leaves())};
      }
      case HloOpcode::kConstant:
        return {Define(instruction.shape(), {.kind = AssignedBuffer::kConstant, .constant = &instruction})};
      case HloOpcode::kWhile:
        return VisitWhile(instruction);
      case HloOpcode::kConditional:
        return VisitConditional(instruction);
      default:
        return VisitKernel(instruction);
    }
  }

  static bool IsFlat(const HloInstruction& tuple) {
    return tuple.Is(HloOpcode::kParameter) || tuple.Is(HloOpcode::kWhile) || tuple.Is(HloOpcode::kFusion) ||
           tuple.Is(HloOpcode::kConditional);
  }

  std::vector<int> VisitKernel(const HloInstruction& instruction) {
    const std::vector<Shape> shapes = instruction.shape().Leaves();
    const std::vector<int> operands = OperandLeaves(instruction);
    const bool is_fusion = instruction.Is(HloOpcode::kFusion);
    std::vector<int> results(shapes.size(), -1);
    std::vector<bool> is_updated(operands.size());
    MoveSet* set = nullptr;
    const auto update = [&](int64_t result, int64_t operand) {
      if (!set) set = &BeginMoves(&instruction, nullptr);
      results[result] = MoveToNew(*set, operands[operand], shapes[result]);
      is_updated[operand] = true;
    };
    for (int i = 0; is_fusion && i < shapes.size(); ++i) {
      if (const int operand = rules_.UpdatedOperand(instruction, i); operand >= 0) update(i, operand);
    }
    const IntSpan aliases = instruction.ints(Attr::kOutputAliases);
    for (size_t i = 0; i < aliases.size(); i += 2) update(aliases[i], aliases[i + 1]);

    Tick();
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!is_updated[i]) Use(operands[i]);
    }
    for (int i = 0; i < shapes.size(); ++i) {
      if (results[i] < 0) {
        results[i] = Define(shapes[i]);
        values_[results[i]].fusion = is_fusion ? &instruction : nullptr;
        values_[results[i]].output = i;
      }
      values_[results[i]].end = time_ + 1;
    }
    return results;
  }

  std::vector<int> VisitWhile(const HloInstruction& loop) {
    const HloComputation& condition = *loop.callee(0);
    const HloComputation& body = *loop.callee(1);
    const std::vector<Shape>& shapes = loop.shape().tuple_shapes();
    std::vector<int> state = OperandLeaves(loop);
    MoveSet& start = BeginMoves(&loop, nullptr);
    for (int64_t i = 0; i < state.size(); ++i) {
      if (IsInvariant(loop, i)) continue;
      state[i] = MoveToNew(start, state[i], shapes[i]);
      groups_[state[i]].buffer.is_loop_state = true;
    }
    ++loop_depth_;
    leaves_[condition.parameter(0)] = state;
    leaves_[body.parameter(0)] = state;
    const int goes_on = Walk(condition)[0];
    Tick();
    Use(goes_on);
    for (int value : state) Use(value);
    const std::vector<int> next = Walk(body);
    MoveSet& again = BeginMoves(nullptr, &body);
    --loop_depth_;
    std::vector<int> results = state;
    for (int64_t i = 0; i < state.size(); ++i) {
      if (IsInvariant(loop, i)) continue;
      results[i] = MoveToNew(again, next[i], shapes[i]);
      same_buffer_.push_back({results[i], state[i]});
    }
    Tick();
    for (int value : results) Use(value);
    return results;
  }

  std::vector<int> VisitConditional(const HloInstruction& conditional) {
    Tick();
    for (int value : OperandLeaves(conditional)) Use(value);
    const std::vector<Shape>& shapes = conditional.shape().tuple_shapes();
    std::vector<int> results;
    for (int64_t number = 0; number < conditional.callees().size(); ++number) {
      const HloComputation& branch = *conditional.callee(number);
      // An operand is not alive in the other branches, unless something after the conditional needs it.
      Tick();
      std::vector<int> arguments = leaves_.at(conditional.operand(number + 1));
      for (int64_t i = 0; i < arguments.size(); ++i)
        arguments[i] = Rename(arguments[i], branch.parameter(0)->shape().tuple_shapes(i));
      leaves_[branch.parameter(0)] = std::move(arguments);
      const std::vector<int> roots = Walk(branch);
      MoveSet& set = BeginMoves(nullptr, &branch);
      for (size_t i = 0; i < roots.size(); ++i) {
        MoveToNew(set, roots[i], shapes[i]);
        if (number > 0) same_buffer_.push_back({set.moves[i].to, results[i]});
      }
      results.clear();
      for (const Move& move : set.moves) results.push_back(move.to);
    }
    return results;
  }

  void Enter(int value, Group& group) {
    LiveRange& range = values_[value];
    group.by_end.emplace(range.end, value);
    group.earliest_begin = std::min(group.earliest_begin, range.begin);
    group.longest = std::max(group.longest, range.end - range.begin);
  }

  void Coalesce(int a, int b) {
    int large = values_[a].group;
    int small = values_[b].group;
    if (large == small) return;
    if (groups_[large].by_end.size() < groups_[small].by_end.size()) std::swap(large, small);
    Group& group = groups_[large];
    const Group other = std::exchange(groups_[small], {});
    for (const auto [end, value] : other.by_end) {
      values_[value].group = large;
      Enter(value, group);
    }
    const bool is_loop_state = group.buffer.is_loop_state || other.buffer.is_loop_state;
    if (other.earliest_begin == group.earliest_begin) group.buffer.maker = other.buffer.maker;
    if (other.buffer.kind != AssignedBuffer::kTemporary) group.buffer = other.buffer;
    group.buffer.is_loop_state = is_loop_state;
    group.is_read_only = group.is_read_only || other.is_read_only;
  }

  // Whether `later` spoils `earlier`, which was defined no later.
  bool Interferes(int later, int earlier) const {
    const LiveRange& writer = values_[later];
    if (values_[earlier].end != writer.begin) return values_[earlier].end > writer.begin;
    if (!writer.fusion) return !writer.is_moved;
    for (int i = 0; i < writer.fusion->operand_count(); ++i) {
      if (leaves_.at(writer.fusion->operand(i))[0] == earlier && !rules_.CanOverwrite(*writer.fusion, writer.output, i))
        return true;
    }
    return false;
  }

  bool CanShare(int a, int b) {
    const Group* large = &groups_[values_[a].group];
    const Group* small = &groups_[values_[b].group];
    if (large == small) return true;
    if (large->is_read_only || small->is_read_only) return false;
    if (large->buffer.kind != AssignedBuffer::kTemporary && small->buffer.kind != AssignedBuffer::kTemporary)
      return false;
    const bool is_result =
        large->buffer.kind == AssignedBuffer::kResult || small->buffer.kind == AssignedBuffer::kResult;
    if (is_result && (large->buffer.is_loop_state || small->buffer.is_loop_state) &&
        values_[a].bytes <= rules_.MaxBytesInRegisters())
      return false;
    if (large->by_end.size() < small->by_end.size()) std::swap(large, small);
    for (const auto [end, ours] : small->by_end) {
      const int begin = values_[ours].begin;
      for (auto next = large->by_end.lower_bound(begin);
           next != large->by_end.end() && next->first - large->longest <= end; ++next) {
        const int theirs = next->second;
        if (values_[theirs].begin <= begin ? Interferes(ours, theirs) : Interferes(theirs, ours)) return false;
      }
    }
    return true;
  }

  // A buffer is overwritten only after the copies from it. A cycle is broken with a spare buffer.
  std::vector<BufferCopy> Sequence(const MoveSet& set, const std::vector<int>& numbers, BufferAssignment& plan) const {
    std::map<int, int> sources;  // By destination.
    absl::flat_hash_map<int, int> readers;
    for (const auto [to, from] : set.moves) {
      const BufferCopy copy = {numbers[values_[to].group], numbers[values_[from].group]};
      if (copy.to == copy.from || values_[to].bytes == 0) continue;
      sources[copy.to] = copy.from;
      ++readers[copy.from];
    }
    std::vector<BufferCopy> copies;
    const auto copy_chain = [&](int to) {
      while (sources.contains(to) && readers[to] == 0) {
        copies.push_back({to, sources.extract(to).mapped()});
        to = copies.back().from;
        --readers[to];
      }
    };
    for (const Move& move : set.moves) copy_chain(numbers[values_[move.to].group]);
    while (!sources.empty()) {
      const auto [last, first] = *sources.begin();
      const auto spare = static_cast<int>(plan.buffers.size());
      plan.buffers.push_back({.bytes = plan.buffers[first].bytes, .first_time = set.time, .last_time = set.time});
      copies.push_back({spare, first});
      sources[last] = spare;
      --readers[first];
      copy_chain(first);
    }
    return copies;
  }

  BufferAssignment Finish() {
    BufferAssignment plan;
    std::vector<int> numbers(groups_.size());
    for (size_t i = 0; i < groups_.size(); ++i) {
      if (groups_[i].by_end.empty()) continue;
      numbers[i] = static_cast<int>(plan.buffers.size());
      AssignedBuffer& buffer = plan.buffers.emplace_back(groups_[i].buffer);
      buffer.first_time = groups_[i].earliest_begin;
      buffer.last_time = groups_[i].by_end.rbegin()->first;
    }
    for (const MoveSet& set : move_sets_) {
      std::vector<BufferCopy> copies = Sequence(set, numbers, plan);
      if (!copies.empty())
        (set.before ? plan.copies_before[set.before] : plan.copies_after[set.after]) = std::move(copies);
    }
    for (auto& [instruction, leaves] : leaves_) {
      for (int& leaf : leaves) leaf = numbers[values_[leaf].group];
    }
    plan.leaves = std::move(leaves_);
    plan.times = std::move(times_);
    return plan;
  }

  const HloModule& module_;
  const InPlaceRules& rules_;
  std::vector<LiveRange> values_;
  std::vector<Group> groups_;
  std::deque<MoveSet> move_sets_;
  std::vector<Move> same_buffer_;
  absl::flat_hash_map<const HloInstruction*, std::vector<int>> leaves_;
  absl::flat_hash_map<const HloInstruction*, std::pair<int, int>> times_;
  int time_ = 0;
  int loop_depth_ = 0;
  const HloInstruction* visited_ = nullptr;
};

}  // namespace

BufferAssignment AssignBuffers(const HloModule& module, const InPlaceRules& rules) {
  return Planner(module, rules).Run();
}

int64_t PackTemporaries(BufferAssignment& plan, absl::Span<const int> buffers, int64_t alignment) {
  constexpr int64_t kMaxArena = int64_t{1} << 62;  // Beyond any machine, and clear of overflow.
  std::vector<int> order(buffers.begin(), buffers.end());
  std::ranges::stable_sort(order, {}, [&](int buffer) { return plan.buffers[buffer].first_time; });
  std::multimap<int, int> alive;     // By last time.
  std::map<int64_t, int64_t> holes;  // Sizes by offset.
  std::set<std::pair<int64_t, int64_t>> holes_by_size;
  const auto take = [&](std::map<int64_t, int64_t>::iterator hole) {
    const auto [offset, size] = *hole;
    holes_by_size.erase({size, offset});
    holes.erase(hole);
    return std::pair(offset, size);
  };
  const auto release = [&](int64_t offset, int64_t size) {
    if (const auto after = holes.find(offset + size); after != holes.end()) size += take(after).second;
    const auto next = holes.lower_bound(offset);
    const auto before = next == holes.begin() ? holes.end() : std::prev(next);
    if (before != holes.end() && before->first + before->second == offset) {
      offset = before->first;
      size += take(before).second;
    }
    holes[offset] = size;
    holes_by_size.emplace(size, offset);
  };
  const auto size_of = [&](int buffer) {
    return RoundUp(std::clamp<int64_t>(plan.buffers[buffer].bytes, 1, kMaxArena / 2), alignment);
  };

  int64_t end = 0;
  for (int number : order) {
    AssignedBuffer& buffer = plan.buffers[number];
    for (; !alive.empty() && alive.begin()->first < buffer.first_time; alive.erase(alive.begin())) {
      release(plan.buffers[alive.begin()->second].index, size_of(alive.begin()->second));
    }
    const int64_t size = size_of(number);
    if (const auto best = holes_by_size.lower_bound({size, 0}); best != holes_by_size.end()) {
      const auto [offset, room] = take(holes.find(best->second));
      if (room > size) release(offset + size, room - size);
      buffer.index = offset;
    } else {
      const bool ends_in_hole = !holes.empty() && holes.rbegin()->first + holes.rbegin()->second == end;
      buffer.index = ends_in_hole ? take(std::prev(holes.end())).first : end;
      end = buffer.index + size;
      if (end > kMaxArena) return kMaxArena;
    }
    alive.emplace(buffer.last_time, number);
  }
  return end;
}

std::string DescribeLargest(const BufferAssignment& plan, absl::Span<const int> buffers) {
  constexpr size_t kNamed = 3;
  std::vector<int> largest(std::min(kNamed, buffers.size()));
  const auto rank = [&](int number) { return std::pair(-plan.buffers[number].bytes, number); };
  std::partial_sort_copy(buffers.begin(), buffers.end(), largest.begin(), largest.end(),
                         [&](int a, int b) { return rank(a) < rank(b); });
  std::string text;
  for (int number : largest) {
    const AssignedBuffer& buffer = plan.buffers[number];
    absl::StrAppend(&text, text.empty() ? "" : ", ", buffer.bytes, " bytes for ",
                    buffer.maker ? buffer.maker->Where() : "a copy");
  }
  return text;
}

}  // namespace xla
