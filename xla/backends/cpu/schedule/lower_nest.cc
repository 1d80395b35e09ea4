#include "xla/backends/cpu/schedule/lower_nest.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "xla/backends/cpu/schedule/vector_access.h"
#include "xla/fusion/accumulators.h"

namespace xla::cpu {
namespace {

using loops::Accumulators;

constexpr int64_t kSquaresAhead = 2;

class NestLowering {
 public:
  NestLowering(Builder& builder, const LoopNest& nest, const LoopSchedule& schedule, const TaskPlace& place,
               const NestArrays& arrays, const Machine& machine)
      : b_(builder),
        pool_(builder.pool()),
        nest_(nest),
        schedule_(schedule),
        place_(place),
        arrays_(arrays),
        machine_(machine),
        across_lanes_(schedule.vector_axis >= 0 && schedule.axes[schedule.vector_axis].is_reduced),
        elements_(builder, arrays.operands, schedule, machine),
        accumulators_(builder, elements_, nest, across_lanes_ || schedule.accumulators > 1, machine.has_fma),
        positions_(schedule.axes.size()) {
    overwrites_ = nest.is_scatter() || std::ranges::any_of(nest.accesses(), [&](const Access& access) {
                    return access.kind == Access::kRead &&
                           std::ranges::count(arrays.outputs, arrays.operands[access.array].buffer, &Array::buffer) > 0;
                  });
  }

  void Lower() {
    b_.Fence();
    UseLanes(schedule_.lanes);
    if (schedule_.holds_runs) {
      run_ = {b_.AddBuffer(sizeof(int64_t)), b_.AddBuffer(ByteWidth(nest_.update()->type()))};
      b_.Store(run_.offset, Index::kZero, b_.Integer(-1));
    }
    if (schedule_.skips_blocks && place_.owned) {
      ScatterOwnBlocks();
    } else {
      ParallelLoops(0);
    }
    b_.Fence();
  }

 private:
  using Body = absl::FunctionRef<Values(const Values& carried)>;

  int AxisCount() const { return static_cast<int>(schedule_.axes.size()); }

  void UseLanes(int lanes) {
    lanes_ = lanes;
    elements_.lane = b_.BeginLanes(lanes, schedule_.register_lanes);
  }

  // Calls `visit` with each multiple of `step` below `end`, which is one too.
  Values EvenLoop(int number, int64_t end, int step, Values carried,
                  absl::FunctionRef<Values(Index, const Values&)> visit) {
    if (end == step || number >= schedule_.first_unrolled || schedule_.axes[number].is_record) {
      for (int64_t first = 0; first < end; first += step) carried = visit(pool_.Constant(first), carried);
      return carried;
    }
    return b_.For(b_.Integer(0), b_.Integer(end), step, carried, [&](Value counter, const Values& values) {
      return visit(pool_.Affine(b_.Bind({0, end / step - 1}, counter, step), step), values);
    });
  }

  // Masks the first lanes, which the vector before has done.
  void SkipLanes(Value count) {
    const PrimitiveType type = lanes_ > 127 ? S16 : SignedType(8 * nest_.element_bytes());
    new_lanes_ = b_.Compare(ComparisonDirection::kGe, b_.Materialize(elements_.lane, type), b_.Convert(count, type));
  }

  Value IsWithin(Index index, loops::Range range) {
    return b_.Compare(ComparisonDirection::kLe, b_.Materialize(pool_.Affine(index, 1, -range.min), U64),
                      b_.Constant({U64}, range.max - range.min));
  }

  // Runs `body` with the index of a vector's first element, which then has the range of its partition, if it lies in
  // one.
  void InPartition(Index first, Index origin, absl::FunctionRef<void(Index first)> body) {
    const Index start = pool_.Add(origin, first);
    const loops::Range all = pool_[start].range;
    const auto branch = [&](Value condition, loops::Range range) {
      b_.Specialize(condition, [&] { body(pool_.Add(b_.Pin(start, range), origin, -1)); });
    };
    Value is_done = kNoValue;
    for (const loops::Range& partition : schedule_.partitions) {
      const loops::Range starts = {std::max(partition.min, all.min), std::min(partition.max - lanes_ + 1, all.max)};
      if (starts.min > starts.max || (starts.min == all.min && starts.max == all.max)) continue;
      const Value fits = IsWithin(start, starts);
      branch(fits, starts);
      is_done = is_done == kNoValue ? fits : b_.Binary(HloOpcode::kOr, is_done, fits);
    }
    is_done == kNoValue ? body(first) : branch(b_.Elementwise(HloOpcode::kNot, PRED, {is_done}), all);
  }

  // Runs `body` where the outer coordinates have the ranges of the interior, and again for everywhere else.
  void InsideAndAtEdge(absl::FunctionRef<void()> body) {
    const Point at = Coordinates();
    Value is_inside = kNoValue;
    for (const auto& [dim, range] : schedule_.interior) {
      const Value fits = IsWithin(at[dim], range);
      is_inside = is_inside == kNoValue ? fits : b_.Binary(HloOpcode::kAnd, is_inside, fits);
    }
    for (const bool at_edge : {false, true}) {
      b_.Specialize(at_edge ? b_.Elementwise(HloOpcode::kNot, PRED, {is_inside}) : is_inside, [&] {
        is_at_edge_ = at_edge;
        for (const auto& [dim, range] : schedule_.interior)
          specialized_.emplace_back(dim, b_.Pin(at[dim], at_edge ? pool_[at[dim]].range : range));
        body();
        specialized_.clear();
      });
    }
  }

  // Runs `body` at each position of an axis.
  Values Loop(int number, Values carried, Body body) {
    const Axis& axis = schedule_.axes[number];
    const int step = schedule_.StepOf(number);
    const bool is_vector = number == schedule_.vector_axis;
    const auto visit = [&](Index first, const Values& values) {
      Values results;
      const auto run = [&](Index at) {
        positions_[number] = is_vector ? pool_.Add(at, elements_.lane) : at;
        if (is_vector) elements_.position = positions_[number];
        results = body(values);
        elements_.Forget();
      };
      is_vector && !is_at_edge_ ? InPartition(first, place_.begins[axis.dims[0]], run) : run(first);
      return results;
    };
    const auto rest = static_cast<int>(axis.extent % step);
    if (!axis.is_dynamic && (rest == 0 || (is_vector && schedule_.tail == Tail::kPeel))) {
      carried = EvenLoop(number, axis.extent - rest, step, carried, visit);
      if (rest == 0) return carried;
      // A sum has the same order with and without peeling.
      axis.is_reduced ? SkipLanes(b_.Integer(step - rest)) : UseLanes(rest);
      carried = visit(pool_.Constant(axis.extent - lanes_), carried);
      new_lanes_ = kNoValue;
      if (!axis.is_reduced) UseLanes(step);
      return carried;
    }
    const Index extent = axis.is_dynamic
                             ? pool_.Affine(place_.dynamic_extent, axis.extent / pool_[place_.dynamic_extent].range.min)
                             : pool_.Constant(axis.extent);
    const int64_t longest = pool_[extent].range.max;
    const bool is_exact = pool_.Mod(extent, step) == Index::kZero;
    const int64_t granule = axis.Granule(step);
    return b_.For(b_.Integer(0), b_.Materialize(extent), step, carried, [&](Value counter, const Values& values) {
      if (is_exact) return visit(pool_.Affine(b_.Bind({0, longest / step - 1}, counter, step), step), values);
      const Value first = b_.Binary(HloOpcode::kMinimum, counter, b_.Materialize(pool_.Affine(extent, 1, -step)));
      const Value overlap = b_.Binary(HloOpcode::kSubtract, counter, first);
      if (is_vector) SkipLanes(overlap);
      if (number == schedule_.jammed_axis) repeated_positions_ = overlap;
      Values results = visit(pool_.Affine(b_.Bind({0, (longest - step) / granule}, first, granule), granule), values);
      if (is_vector) new_lanes_ = kNoValue;
      if (number == schedule_.jammed_axis) repeated_positions_ = kNoValue;
      return results;
    });
  }

  Point Coordinates() {
    Point coordinates = place_.begins;
    for (int i = 0; i < AxisCount(); ++i) {
      const Ints& dims = schedule_.axes[i].dims;
      Index position = positions_[i];
      if (i == schedule_.transposed_axis) position = pool_.Add(position, elements_.row);
      if (i == schedule_.jammed_axis) position = pool_.Add(position, jammed_);
      const Point parts = pool_.Delinearize(position, Pick(nest_.space().extents, dims));
      for (size_t j = 0; j < dims.size(); ++j) coordinates[dims[j]] = pool_.Add(coordinates[dims[j]], parts[j]);
    }
    for (const auto& [dim, coordinate] : specialized_) coordinates[dim] = coordinate;
    return coordinates;
  }

  void ParallelLoops(int axis) {
    if (schedule_.interleaves && axis == AxisCount() - 1) {
      positions_[axis] = Index::kZero;
      nest_.is_scatter() ? IfScattered(Coordinates(), [&] { WriteInterleaved(axis); }) : WriteInterleaved(axis);
    } else if (axis == schedule_.vector_axis && specialized_.size() < schedule_.interior.size()) {
      InsideAndAtEdge([&] { ParallelLoops(axis); });
    } else if (axis == schedule_.vector_axis && schedule_.sweeps_rows) {
      SweepRows(axis);
    } else if (axis < AxisCount() && !schedule_.axes[axis].is_reduced) {
      Loop(axis, {}, [&](const Values&) {
        ParallelLoops(axis + 1);
        return Values();
      });
    } else if (!nest_.reductions().empty()) {
      Reduce(axis);
    } else if (nest_.is_scatter()) {
      Scatter(Coordinates());
    } else if (schedule_.transposed_axis >= 0) {
      WriteSquare();
    } else {
      WriteOutputs(/*inner=*/true, Coordinates());
    }
  }

  // Gives `body` the running values of each jammed position in turn, and joins what it returns.
  Values ForEachJammed(const Values& all, Body body) {
    Values results;
    for (int position = 0; position < schedule_.jam; ++position) {
      jammed_ = pool_.Constant(position);
      const Values own = body(SetAt(all, position, std::ssize(all) / schedule_.jam));
      results.insert(results.end(), own.begin(), own.end());
    }
    return results;
  }

  // The same in a loop, for a body that returns nothing.
  void LoopOverJammed(const Values& all, Body body) {
    const int64_t count = std::ssize(all) / schedule_.jam, stride = RoundUp(lanes_, schedule_.register_lanes);
    const auto offset = [&] { return pool_.Add(elements_.lane, jammed_, stride); };
    Values buffers;
    for (const Value value : SetAt(all, 0, count))
      buffers.push_back(b_.AddBuffer(schedule_.jam * stride * ByteWidth(b_.type(value).element)));
    ForEachJammed(all, [&](const Values& own) {
      for (int64_t i = 0; i < count; ++i) b_.Store(buffers[i], offset(), own[i]);
      return Values();
    });
    b_.Fence();
    b_.For(b_.Integer(0), b_.Integer(schedule_.jam), 1, {}, [&](Value counter, const Values&) {
      jammed_ = b_.Bind({0, schedule_.jam - 1}, counter);
      Values own;
      for (int64_t i = 0; i < count; ++i) own.push_back(b_.Load(buffers[i], b_.type(all[i]).element, offset()));
      return body(own);
    });
  }

  // Runs the reduced loops, which begin at `axis`, and writes their results.
  void Reduce(int axis) {
    const Values initial = accumulators_.Initial(lanes_);
    const int64_t size = std::ssize(initial);
    Values all;
    for (int set = 0; set < schedule_.accumulators * schedule_.jam; ++set)
      all.insert(all.end(), initial.begin(), initial.end());
    const auto finish = [&](Values running) {
      // The first two sets become the last one, until one is left.
      while (std::ssize(running) > size) {
        const Values merged = accumulators_.Merge(SetAt(running, 0, size), SetAt(running, 1, size));
        running.erase(running.begin(), running.begin() + 2 * size);
        running.insert(running.end(), merged.begin(), merged.end());
      }
      if (across_lanes_) running = accumulators_.MergeLanes(running, schedule_.register_lanes);
      accumulators_.Publish(running);
      WriteOutputs(/*inner=*/false, nest_.space().ParallelCoordinates(Coordinates()));
      elements_.Forget();
      return Values();
    };
    all = ReducedLoops(axis, all);
    if (schedule_.rolls_epilogue) {
      LoopOverJammed(all, finish);
    } else {
      ForEachJammed(all, finish);
    }
    jammed_ = Index::kZero;
  }

  // Runs `body` within the loops from `axis` on.
  void InnerLoops(int axis, absl::FunctionRef<void()> body) {
    if (axis == AxisCount()) return body();
    Loop(axis, {}, [&](const Values&) {
      InnerLoops(axis + 1, body);
      return Values();
    });
  }

  void SweepRows(int axis) {
    const Values initial = accumulators_.Initial(lanes_);
    Values buffers;
    for (const Value value : initial)
      buffers.push_back(b_.AddBuffer(schedule_.axes[axis].extent * ByteWidth(b_.type(value).element)));
    // Each vector of running values becomes what `update` returns.
    const auto sweep = [&](bool reads, Body update) {
      b_.Fence();
      Loop(axis, {}, [&](const Values&) {
        Values running = initial;
        for (size_t i = 0; reads && i < buffers.size(); ++i)
          running[i] = b_.Load(buffers[i], b_.type(initial[i]).element, positions_[axis]);
        running = update(running);
        for (size_t i = 0; i < running.size(); ++i) b_.Store(buffers[i], positions_[axis], running[i]);
        return Values();
      });
    };
    sweep(false, [](const Values& running) { return running; });
    InnerLoops(axis + 1,
               [&] { sweep(true, [&](const Values& running) { return ReducedLoops(AxisCount(), running); }); });
    sweep(true, [&](const Values& running) {
      accumulators_.Publish(running);
      WriteOutputs(/*inner=*/false, nest_.space().ParallelCoordinates(Coordinates()));
      return Values();
    });
  }

  void WriteSquare() {
    const auto begin_row = [&](Value number, std::optional<int> known) {
      elements_.row = b_.Bind({0, lanes_ - 1}, number);
      elements_.row_number = known;
    };
    if (!schedule_.rolls_squares) {
      for (int row = 0; row < lanes_; ++row) {
        begin_row(b_.Integer(row), row);
        WriteOutputs(/*inner=*/true, Coordinates());
      }
      return;
    }
    // Of this first time, only the squares that it leaves on the stack are used.
    begin_row(b_.Integer(0), std::nullopt);
    elements_.stacked_squares.clear();
    ComputeOutputs(/*inner=*/true, Coordinates());
    b_.For(b_.Integer(0), b_.Integer(lanes_), 1, {}, [&](Value counter, const Values&) {
      begin_row(counter, std::nullopt);
      WriteOutputs(/*inner=*/true, Coordinates());
      elements_.Forget();
      return Values();
    });
  }

  static Values SetAt(const Values& all, int64_t number, int64_t size) {
    return {all.begin() + number * size, all.begin() + (number + 1) * size};
  }

  Values InterleavedSums(int number, const Values& running) {
    const int64_t size = std::ssize(running) / schedule_.accumulators;
    const auto take = [&](Index first, int64_t count, Values all) {
      for (int64_t set = 0; set < count; ++set) {
        positions_[number] = pool_.Affine(first, 1, set);
        std::ranges::copy(ReducedLoops(number + 1, SetAt(all, set, size)), all.begin() + set * size);
        elements_.Forget();
      }
      return all;
    };
    const int64_t extent = schedule_.axes[number].extent;
    const int64_t rest = extent % schedule_.accumulators;
    return take(pool_.Constant(extent - rest), rest,
                EvenLoop(number, extent - rest, schedule_.accumulators, running,
                         [&](Index first, const Values& all) { return take(first, schedule_.accumulators, all); }));
  }

  Values ReducedLoops(int axis, const Values& running) {
    if (schedule_.accumulators > 1 && axis == AxisCount() - 1) return InterleavedSums(axis, running);
    if (axis < AxisCount())
      return Loop(axis, running, [&](const Values& values) { return ReducedLoops(axis + 1, values); });
    return ForEachJammed(running, [&](const Values& own) {
      const Point coordinates = Coordinates();
      Values next = accumulators_.Add(own, coordinates);
      for (size_t i = 0; i < next.size(); ++i) {
        if (across_lanes_ && new_lanes_ != kNoValue) next[i] = b_.Select(new_lanes_, next[i], own[i]);
        next[i] = b_.Splat(next[i], lanes_);
      }
      WriteOutputs(/*inner=*/true, coordinates);
      return next;
    });
  }

  struct PendingWrite {
    Value buffer;
    Index offset;
    Value value;
  };

  std::vector<PendingWrite> ComputeOutputs(bool inner, const Point& coordinates) {
    std::vector<PendingWrite> writes;
    for (int64_t i = 0; i < nest_.outputs().size(); ++i) {
      if (nest_.IsInner(*nest_.outputs()[i]) != inner) continue;
      const HloInstruction& values = nest_.update() ? UpdateValues(*nest_.update(), i) : *nest_.outputs()[i];
      Point at = PointIn(values.dims(), coordinates);
      const Value value = elements_.Emit(values, at);
      Values unused;
      if (nest_.update()) at = elements_.Destination(*nest_.update(), at, unused);
      const Index offset = elements_.InRow(arrays_.outputs[i].Offset(pool_, at));
      writes.push_back({arrays_.outputs[i].buffer, offset, value});
    }
    return writes;
  }

  void WriteInterleaved(int axis) {
    const int64_t count = schedule_.axes[axis].extent;
    std::vector<PendingWrite> first;
    std::vector<Values> fields;
    for (int64_t position = 0; position < count; ++position) {
      positions_[axis] = pool_.Constant(position);
      const std::vector<PendingWrite> writes =
          nest_.is_scatter() ? ComputeScattered(Coordinates()) : ComputeOutputs(/*inner=*/true, Coordinates());
      if (position == 0) first = writes;
      fields.resize(writes.size());
      for (size_t i = 0; i < writes.size(); ++i) fields[i].push_back(b_.Splat(Masked(writes[i]), lanes_));
    }
    for (size_t i = 0; i < first.size(); ++i)
      StoreRecords(b_, first[i].buffer, pool_.Add(first[i].offset, elements_.lane, -count), fields[i], machine_);
  }

  // Every value is computed before any is stored, since an output may overwrite an operand.
  void WriteOutputs(bool inner, const Point& coordinates) {
    for (const PendingWrite& write : ComputeOutputs(inner, coordinates)) {
      if (schedule_.prefetches_outputs)
        b_.Prefetch(write.buffer, b_.type(write.value).element, pool_.Affine(write.offset, 1, kSquaresAhead * lanes_),
                    machine_.cache_line_bytes);
      Write(write);
    }
    if (!inner) return;
    for (const auto& [array, shape] : arrays_.upcoming) {
      b_.Prefetch(array.buffer, shape.element_type(), array.Offset(pool_, PointIn(shape.dimensions(), coordinates)),
                  machine_.cache_line_bytes);
    }
  }

  // What was overwritten cannot be computed again, so lanes that were done keep what they have.
  Value Masked(const PendingWrite& write) {
    Value value = write.value;
    const auto keep_unless = [&](Value is_new) {
      value = b_.Select(is_new, value, b_.Load(write.buffer, b_.type(value).element, write.offset));
    };
    if (overwrites_ && new_lanes_ != kNoValue) keep_unless(new_lanes_);
    if (overwrites_ && repeated_positions_ != kNoValue)
      keep_unless(b_.Compare(ComparisonDirection::kLe, repeated_positions_, b_.Materialize(jammed_)));
    return value;
  }

  void Write(const PendingWrite& write) { b_.Store(write.buffer, write.offset, Masked(write)); }

  // Within a run of equal indices, the last update's result need not come back through memory.
  Value OldValue(Value buffer, PrimitiveType type, Index offset) {
    if (!schedule_.holds_runs) return b_.Load(buffer, type, offset);
    const Value place = b_.Materialize(offset);
    b_.If(b_.Compare(ComparisonDirection::kNe, place, b_.Load(run_.offset, S64, Index::kZero)), [&] {
      b_.Store(run_.offset, Index::kZero, place);
      b_.Store(run_.value, Index::kZero, b_.Load(buffer, type, offset));
    });
    return b_.Load(run_.value, type, Index::kZero);
  }

  // Runs `body` if the window is within the array, and within the thread's rows.
  void IfScattered(const Point& coordinates, absl::FunctionRef<void()> body) {
    const HloInstruction& scatter = *nest_.update();
    Values conditions;
    const Point destination =
        elements_.Destination(scatter, PointIn(UpdateValues(scatter, 0).dims(), coordinates), conditions);
    if (place_.owned) {
      if (conditions.size() == 1) conditions.clear();  // The rows lie within the array.
      const auto from_first = [&](Value row) {
        return b_.Convert(b_.Binary(HloOpcode::kSubtract, row, place_.owned->begin), U64);
      };
      conditions.push_back(b_.Compare(ComparisonDirection::kLt,
                                      from_first(b_.Materialize(destination[place_.owned->dim])),
                                      from_first(place_.owned->end)));
    }
    Value wanted = conditions.empty() ? b_.Constant({PRED}, 1) : conditions[0];
    for (size_t i = 1; i < conditions.size(); ++i) wanted = b_.Binary(HloOpcode::kAnd, wanted, conditions[i]);
    b_.If(wanted, body);
  }

  std::vector<PendingWrite> ComputeScattered(const Point& coordinates) {
    const HloInstruction& scatter = *nest_.update();
    const Point at = PointIn(UpdateValues(scatter, 0).dims(), coordinates);
    Values arguments, unused;
    const Point destination = elements_.Destination(scatter, at, unused);
    std::vector<PendingWrite> writes;
    for (int64_t i = 0; i < ArrayCount(scatter); ++i) {
      const Array& output = arrays_.outputs[i];
      writes.push_back({output.buffer, output.Offset(pool_, destination), kNoValue});
      arguments.insert(arguments.begin() + i, OldValue(output.buffer, scatter.operand(i)->type(), writes[i].offset));
      arguments.push_back(elements_.Emit(UpdateValues(scatter, i), at));
    }
    const Values results = Apply(b_, *scatter.callee(), arguments);
    if (schedule_.holds_runs) b_.Store(run_.value, Index::kZero, results[0]);
    for (size_t i = 0; i < results.size(); ++i) writes[i].value = results[i];
    return writes;
  }

  void Scatter(const Point& coordinates) {
    IfScattered(coordinates, [&] {
      for (const PendingWrite& write : ComputeScattered(coordinates)) Write(write);
    });
  }

  // Whether the block of updates from `first` on may go to this thread's rows. Only the low bits are compared.
  Value MayOwn(Index first, int block) {
    const int width = machine_.vector_bytes / ByteWidth(U32);
    elements_.lane = b_.BeginLanes(block, width);
    positions_[0] = pool_.Add(first, elements_.lane);
    Values unused;
    const Point at = PointIn(UpdateValues(*nest_.update(), 0).dims(), Coordinates());
    const Index row = elements_.Destination(*nest_.update(), at, unused)[place_.owned->dim];
    const Value begin = b_.Convert(place_.owned->begin, U32);
    Value least = b_.Splat(b_.Binary(HloOpcode::kSubtract, b_.Materialize(row, U32), begin), block);
    for (int half = block / 2; half > 0; half /= 2) {
      least = b_.Binary(HloOpcode::kMinimum, b_.Shuffle(least, least, Sequence(half)),
                        b_.Shuffle(least, least, IntSpan(Sequence(2 * half)).last(half)));
    }
    elements_.Forget();
    UseLanes(1);
    const Value last = b_.Convert(b_.Binary(HloOpcode::kSubtract, place_.owned->end, b_.Integer(1)), U32);
    return b_.Compare(ComparisonDirection::kLe, least, b_.Binary(HloOpcode::kSubtract, last, begin));
  }

  // Sorted indices leave a thread few blocks that it shares with others. Unsorted ones only cost time.
  void ScatterOwnBlocks() {
    const int block = machine_.vector_bytes;  // Four registers of indices.
    const int64_t extent = schedule_.axes[0].extent, whole = extent / block;
    const auto scatter = [&](Index first, int64_t count) {
      b_.For(b_.Integer(0), b_.Integer(count), 1, {}, [&](Value counter, const Values&) {
        positions_[0] = pool_.Add(first, b_.Bind({0, count - 1}, counter));
        Scatter(Coordinates());
        elements_.Forget();
        return Values();
      });
    };
    if (whole > 0) {
      b_.For(b_.Integer(0), b_.Integer(whole), 1, {}, [&](Value counter, const Values&) {
        const Index first = pool_.Affine(b_.Bind({0, whole - 1}, counter), block);
        b_.If(MayOwn(first, block), [&] { scatter(first, block); });
        return Values();
      });
    }
    if (extent % block != 0) scatter(pool_.Constant(whole * block), extent % block);
  }

  Builder& b_;
  IndexPool& pool_;
  const LoopNest& nest_;
  const LoopSchedule& schedule_;
  const TaskPlace& place_;
  const NestArrays& arrays_;
  const Machine& machine_;
  int lanes_ = 1;      // Of the vector at hand.
  bool across_lanes_;  // Whether the vector axis is reduced.
  VectorReader elements_;
  Accumulators accumulators_;
  Point positions_;                                     // By axis.
  std::vector<std::pair<int64_t, Index>> specialized_;  // The coordinates that the branch at hand has pinned.
  bool is_at_edge_ = false;
  struct {
    Value offset = kNoValue, value = kNoValue;
  } run_;  // Variables for where a scatter wrote last, and what.
  bool overwrites_ = false;
  Index jammed_ = Index::kZero;          // Which of the jammed positions is at hand.
  Value repeated_positions_ = kNoValue;  // How many of them were done before, if the last ones overlap.
  Value new_lanes_ = kNoValue;  // Inside a loop whose last vector overlaps: the lanes that were not done before.
};

}  // namespace

void LowerNest(Builder& builder, const LoopNest& nest, const LoopSchedule& schedule, const TaskPlace& place,
               const NestArrays& arrays, const Machine& machine) {
  NestLowering(builder, nest, schedule, place, arrays, machine).Lower();
}

}  // namespace xla::cpu
