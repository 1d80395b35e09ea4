// Sorts and top-k, by a merge sort. A block sorts a tile in shared memory, by a bitonic network in which every exchange
// puts the lesser element first. Such a network needs no padding: an exchange with a place past the end is left out.
// Each later pass cuts pairs of runs along their merge path, so that a block merges what belongs in one tile. Only the
// keys and their positions are moved. The positions break ties, and fetch the other operands at the end.
#include <algorithm>
#include <bit>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "xla/backends/cuda/schedule/algorithms.h"
#include "xla/fusion/elements.h"

namespace xla::gpu {
namespace {

using enum HloOpcode;
using enum ComparisonDirection;

// A thread makes one exchange at each step.
constexpr int64_t kMaxTile = 2 * kMaxBlockThreads;
// Short lines share a block until it has this many elements.
constexpr int64_t kFullBlockElements = 512;
// Each takes two of a kernel's 512 arguments.
constexpr size_t kMaxPayloadsPerKernel = 64;

struct Column {
  BufferId buffer;
  PrimitiveType type;
};

// The keys, and then perhaps their positions. Where those are missing, they are implied or not wanted.
struct Table {
  std::vector<Column> columns;
  int64_t length;
};

struct Payload {
  Column from;
  BufferId to;
};

// Whether the keys x go before the keys y.
using Comparator = std::function<Value(KernelBuilder& b, const Values& x, const Values& y)>;

class Network {
 public:
  Network(KernelSequence& sequence, Lines lines, Table keys, Comparator less, bool tracks_positions)
      : sequence_(sequence), lines_(lines), keys_(std::move(keys)), less_(std::move(less)) {
    for (const Column& key : keys_.columns) types_.push_back(key.type);
    if (tracks_positions) types_.push_back(loops::IndexType({0, lines.length}));
    int64_t bytes = 0;
    for (PrimitiveType type : types_) bytes += ByteWidth(type);
    // Each column's shared memory may be padded to 16 bytes.
    const int64_t room = (kMaxSharedBytes - 16 * std::ssize(types_)) / bytes;
    longest_tile_ = static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(room, 2, kMaxTile)));
  }

  // Writes the first `result.length` of each sorted line.
  void Sort(Table result, absl::Span<const Payload> payloads) {
    const absl::Span<const Payload> later = payloads.subspan(std::min(payloads.size(), kMaxPayloadsPerKernel));
    if (!later.empty()) result = Completed(std::move(result));
    payloads.remove_suffix(later.size());

    // While most of a tile cannot be in the result, each tile passes on only its best.
    Table table = keys_;
    while (table.length > longest_tile_ && 2 * result.length <= longest_tile_) {
      const int64_t kept =
          table.length / longest_tile_ * result.length + std::min(result.length, table.length % longest_tile_);
      Table best = Completed({{}, kept});
      SortTiles(table, best, result.length, {});
      table = std::move(best);
    }
    if (table.length <= longest_tile_) {
      SortTiles(table, result, longest_tile_, payloads);
    } else {
      SortLongLines(table, result, payloads);
    }
    for (size_t i = 0; i < later.size(); i += kMaxPayloadsPerKernel)
      FetchPayloads(result.columns.back(), later.subspan(i, kMaxPayloadsPerKernel));
  }

 private:
  // With scratch memory for the columns that it lacks.
  Table Completed(Table table) {
    for (size_t i = table.columns.size(); i < types_.size(); ++i)
      table.columns.push_back({sequence_.AddScratch(lines_.count() * table.length * ByteWidth(types_[i])), types_[i]});
    return table;
  }

  // One pass of the merge sort.
  struct Merge {
    int64_t run;
    BufferId cuts;    // For each tile, how many elements of the first run go before it.
    BufferId broken;  // For each line, the length of the last runs whose cuts crossed.
  };

  PrimitiveType place_type() const { return loops::IndexType({0, 4 * lines_.length}); }

  void SortLongLines(const Table& from, const Table& result, absl::Span<const Payload> payloads) {
    Table runs = Completed({{}, from.length}), spare = {{}, from.length};
    SortTiles(from, runs, longest_tile_, {});
    const int64_t line_bytes = lines_.count() * ByteWidth(place_type());
    Merge merge = {longest_tile_, sequence_.AddScratch(line_bytes * CeilDiv(from.length, longest_tile_)),
                   sequence_.AddScratch(line_bytes)};
    sequence_.kernels.push_back(ThreadForEach(lines_.count(), [&](KernelBuilder& b, Index line) {
      b.Store(b.Argument(merge.broken), line, b.Constant({place_type()}, 0));
    }));
    for (; merge.run < from.length; merge.run *= 2) {
      const bool is_last = 2 * merge.run >= from.length;
      if (!is_last) spare = Completed(std::move(spare));
      FindCuts(runs, merge);
      SortTiles(runs, is_last ? result : spare, longest_tile_, payloads.first(is_last ? payloads.size() : 0), &merge);
      std::swap(runs, spare);
    }
  }

  // Arithmetic on the places around one tile of a pair of runs. The length of a run is the kernel's scalar, so that all
  // passes share their code.
  struct RunPair {
    RunPair(KernelBuilder& b, PrimitiveType type, int64_t length, Index tile_start) : b(b), type(type) {
      run = b.Convert(b.AddScalar(), type);
      offset = b.Binary(kAnd, b.Materialize(tile_start, type), Minus(Plus(run, run), Number(1)));
      start = Minus(b.Materialize(tile_start, type), offset);
      both = Least(Plus(run, run), Minus(Number(length), start));
      first = Least(run, both);
    }
    Value Number(int64_t x) const { return b.Constant({type}, x); }
    Value Plus(Value x, Value y) const { return b.Binary(kAdd, x, y); }
    Value Minus(Value x, Value y) const { return b.Binary(kSubtract, x, y); }
    Value Least(Value x, Value y) const { return b.Binary(kMinimum, x, y); }

    KernelBuilder& b;
    PrimitiveType type;
    Value run, offset, start;  // The tile is at `offset` from the pair's start.
    Value both, first;         // Lengths.
  };

  // A thread bisects for each tile. The cuts cross only if the comparator is no order.
  void FindCuts(const Table& table, const Merge& merge) {
    const int64_t tiles = CeilDiv(table.length, longest_tile_);
    sequence_.kernels.push_back(ThreadForEach(lines_.count() * tiles, [&](KernelBuilder& b, Index piece) {
      IndexPool& pool = b.pool();
      const Index line = pool.Div(piece, tiles);
      const RunPair p(b, place_type(), table.length, pool.Affine(pool.Mod(piece, tiles), longest_tile_));
      const auto element = [&](Value place) {
        place = b.Binary(kMaximum, p.Least(p.Plus(p.start, place), p.Number(table.length - 1)), p.Number(0));
        Values x;
        for (const auto [buffer, type] : table.columns)
          x.push_back(b.Load(b.Argument(buffer), type,
                             lines_.WithLength(table.length).Offset(pool, line, b.Bind({0, table.length - 1}, place))));
        return x;
      };
      // The two searches run side by side.
      const Values ends = {p.offset, p.Least(p.Plus(p.offset, p.Number(longest_tile_)), p.both)};
      Values bounds;
      for (const Value end : ends)
        bounds.insert(bounds.end(),
                      {b.Binary(kMaximum, p.Minus(end, p.Minus(p.both, p.first)), p.Number(0)), p.Least(end, p.first)});
      const Value steps = p.Minus(p.Number(BitWidth(p.type)), b.Elementwise(kClz, p.type, {p.run}));
      bounds = b.For(p.Number(0), steps, 1, bounds, [&](Value, Values next) {
        for (int i = 0; i < 2; ++i) {
          Value &low = next[2 * i], &high = next[2 * i + 1];
          const Value middle = b.Binary(kShiftRightLogical, p.Plus(low, high), p.Number(1)),
                      after = p.Plus(middle, p.Number(1));
          const Value stays = b.Binary(kOr, b.Compare(kGe, low, high),
                                       Swaps(b, element(middle), element(p.Minus(p.Plus(p.first, ends[i]), after))));
          low = b.Select(stays, low, after);
          high = b.Select(stays, middle, high);
        }
        return next;
      });
      b.Store(b.Argument(merge.cuts), piece, bounds[0]);
      const Value taken = p.Minus(bounds[2], bounds[0]);
      b.If(b.Binary(kOr, b.Compare(kLt, taken, p.Number(0)), b.Compare(kGt, taken, p.Minus(ends[1], ends[0]))),
           [&] { b.AtomicStore(b.Argument(merge.broken), line, p.run); });
    }));
    sequence_.kernels.back().scalars = {merge.run};
  }

  // Where element `i` of a tile comes from: its part of the first run backwards, and then its part of the second, which
  // is a bitonic sequence. If the line's cuts crossed, every element stays in its tile, so that none is lost.
  Index MergedFrom(const RunPair& p, const Merge& merge, int64_t length, Index line, Index tile_number, Index i) const {
    KernelBuilder& b = p.b;
    IndexPool& pool = b.pool();
    const int64_t tiles = CeilDiv(length, longest_tile_);
    const auto cut = [&](Index tile) { return b.Load(b.Argument(merge.cuts), p.type, pool.Add(tile, line, tiles)); };
    const Value begin = cut(tile_number), within = b.Materialize(i, p.type);
    const Value end = b.Select(b.Compare(kGe, p.Plus(p.offset, p.Number(longest_tile_)), p.both), p.first,
                               cut(pool.Clamp(pool.Affine(tile_number, 1, 1), 0, tiles - 1)));
    const Value own = p.Plus(p.offset, within);
    const Value merged = b.Select(b.Compare(kLt, within, p.Minus(end, begin)),
                                  p.Minus(p.Minus(end, p.Number(1)), within), p.Minus(p.Plus(p.first, own), end));
    const Value is_broken = b.Compare(kEq, b.Load(b.Argument(merge.broken), p.type, line), p.run);
    return b.Bind({0, length - 1}, p.Plus(p.start, b.Select(is_broken, own, merged)));
  }

  // The number of a pair, with a zero bit put in at `distance`: the place of its first element.
  static Value FirstOfPair(KernelBuilder& b, Value pair, Value distance) {
    const Value high_bits = b.Binary(kAnd, pair, b.Elementwise(kNegate, b.type(distance).element, {distance}));
    return b.Binary(kAdd, pair, high_bits);
  }

  // Whether y goes before x.
  Value Swaps(KernelBuilder& b, const Values& x, const Values& y) const {
    const Value swaps = less_(b, y, x);
    if (types_.size() == keys_.columns.size()) return swaps;
    return b.Select(b.Compare(kEq, swaps, less_(b, x, y)), b.Compare(kLt, y.back(), x.back()), swaps);
  }

  void Exchange(KernelBuilder& b, const Values& buffers, Index first, Index second) const {
    Values x, y;
    for (size_t i = 0; i < types_.size(); ++i) {
      x.push_back(b.Load(buffers[i], types_[i], first));
      y.push_back(b.Load(buffers[i], types_[i], second));
    }
    b.If(Swaps(b, x, y), [&] {
      for (size_t i = 0; i < types_.size(); ++i) {
        b.Store(buffers[i], first, y[i]);
        b.Store(buffers[i], second, x[i]);
      }
    });
  }

  // Sorts each tile in shared memory, or merges it there. Tile t puts its first `kept` at t * kept.
  void SortTiles(const Table& from, const Table& to, int64_t kept, absl::Span<const Payload> payloads,
                 const Merge* pass = nullptr) {
    const auto ceiling = [](int64_t n) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(n)); };
    const int64_t tile = std::clamp<int64_t>(ceiling(from.length), 2, longest_tile_),
                  tiles = CeilDiv(from.length, tile);
    const int64_t lines = std::clamp<int64_t>(std::min(kFullBlockElements, longest_tile_) / tile, 1, lines_.count());
    const auto threads = static_cast<int>(lines * tile / 2);
    KernelBuilder b(CeilDiv(lines_.count(), lines) * tiles, threads);
    IndexPool& pool = b.pool();
    const Index first_line = pool.Affine(pool.Div(b.block(), tiles), lines), tile_number = pool.Mod(b.block(), tiles);
    Values shared;
    for (PrimitiveType type : types_) shared.push_back(b.AddShared(lines * tile * ByteWidth(type)));

    // Each thread moves two elements. `slot` is their place in shared memory.
    const auto for_own_elements = [&](const Table& table, int64_t count,
                                      absl::FunctionRef<void(Index slot, Index line, Index place, Index offset)> body) {
      for (int half = 0; half < 2; ++half) {
        const Index element = pool.Affine(b.thread(), 1, half * threads);
        const Index row = lines_.are_interleaved() ? pool.Mod(element, lines) : pool.Div(element, tile);
        const Index i = lines_.are_interleaved() ? pool.Div(element, lines) : pool.Mod(element, tile);
        const Index line = pool.Add(first_line, row), place = pool.Add(i, tile_number, count);
        if (pool[i].range.min >= std::min(count, table.length)) continue;
        b.When(b.Both(b.Both(b.IsBelow(line, lines_.count()), b.IsBelow(i, count)), b.IsBelow(place, table.length)),
               [&] {
                 body(pool.Add(i, row, tile), line, place, lines_.WithLength(table.length).Offset(pool, line, place));
               });
      }
    };

    std::optional<RunPair> runs;
    if (pass) runs.emplace(b, place_type(), from.length, pool.Affine(tile_number, tile));
    for_own_elements(from, tile, [&](Index slot, Index line, Index place, Index offset) {
      if (runs)
        offset =
            lines_.WithLength(from.length)
                .Offset(pool, line, MergedFrom(*runs, *pass, from.length, line, tile_number, pool.Mod(slot, tile)));
      for (size_t i = 0; i < types_.size(); ++i) {
        b.Store(shared[i], slot,
                i < from.columns.size() ? b.Load(b.Argument(from.columns[i].buffer), types_[i], offset)
                                        : b.Materialize(place, types_[i]));
      }
    });
    b.Barrier();

    const auto number = [&](int64_t value) { return b.Constant({S32}, value); };
    const Value has_line = b.IsBelow(pool.Add(first_line, pool.Div(b.thread(), tile / 2)), lines_.count());
    const auto step = [&](Value distance, Value differing_bits) {
      const Value first = FirstOfPair(b, b.Materialize(b.thread(), S32), distance);
      const Index second = b.Bind({0, lines * tile - 1}, b.Binary(kXor, first, differing_bits));
      b.When(b.Both(has_line, b.IsBelow(pool.Add(pool.Mod(second, tile), tile_number, tile), from.length)),
             [&] { Exchange(b, shared, b.Bind({0, lines * tile - 1}, first), second); });
      b.Barrier();
    };
    // Takes the steps at distances 2^level, ..., 2, 1. The first step of a merge reverses one of its runs.
    const auto merge = [&](Value level) {
      b.For(number(0), b.Binary(kAdd, level, number(1)), 1, {}, [&](Value i, const Values&) {
        const Value distance = b.Binary(kShiftLeft, number(1), b.Binary(kSubtract, level, i));
        const Value mirror = b.Binary(kSubtract, b.Binary(kAdd, distance, distance), number(1));
        step(distance, pass ? distance : b.Select(b.Compare(kEq, i, number(0)), mirror, distance));
        return Values{};
      });
      return Values{};
    };
    const int levels = std::countr_zero<uint64_t>(tile);
    if (pass) {
      merge(number(levels - 1));
    } else {
      b.For(number(0), number(levels), 1, {}, [&](Value level, const Values&) { return merge(level); });
    }

    for_own_elements(to, std::min(kept, tile), [&](Index slot, Index line, Index /*place*/, Index offset) {
      for (size_t i = 0; i < to.columns.size(); ++i)
        b.Store(b.Argument(to.columns[i].buffer), offset,
                b.Convert(b.Load(shared[i], types_[i], slot), to.columns[i].type));
      if (!payloads.empty()) Fetch(b, payloads, line, b.Load(shared.back(), types_.back(), slot), offset);
    });
    sequence_.kernels.push_back(b.FinishKernel());
    if (pass) sequence_.kernels.back().scalars = {pass->run};
  }

  void Fetch(KernelBuilder& b, absl::Span<const Payload> payloads, Index line, Value position, Index offset) const {
    const Index source = lines_.Offset(b.pool(), line, b.Bind({0, lines_.length - 1}, position));
    for (const auto& [from, to] : payloads)
      b.Store(b.Argument(to), offset, b.Load(b.Argument(from.buffer), from.type, source));
  }

  void FetchPayloads(Column positions, absl::Span<const Payload> payloads) {
    sequence_.kernels.push_back(ThreadForEach(lines_.elements(), [&](KernelBuilder& b, Index offset) {
      const Point at = b.pool().Delinearize(offset, {lines_.outer, lines_.length, lines_.inner});
      Fetch(b, payloads, b.pool().Add(at[2], at[0], lines_.inner),
            b.Load(b.Argument(positions.buffer), positions.type, offset), offset);
    }));
  }

  KernelSequence& sequence_;
  Lines lines_;
  Table keys_;
  Comparator less_;
  std::vector<PrimitiveType> types_;  // Of the keys, and of the positions if they are tracked.
  int64_t longest_tile_;
};

// Whether only elements with the same bits tie, so that stability shows in nothing.
bool TiesAreIdentical(const HloInstruction& sort) {
  const HloInstruction& root = *sort.callee()->root();
  if (sort.operand_count() != 1 || !root.Is(kCompare)) return false;
  const auto direction = root.as<ComparisonDirection>(Attr::kDirection);
  return (direction == kLt || direction == kGt) &&
         (!IsFloat(sort.operand(0)->type()) || root.integer(Attr::kTotalOrder)) &&
         std::ranges::is_permutation(root.operands(), sort.callee()->parameters());
}

}  // namespace

void EmitSort(const HloInstruction& sort, KernelSequence& sequence) {
  const Lines lines = Lines::Along(sort.operand(0)->dims(), sort.integer(Attr::kDimension));
  if (lines.elements() == 0) return;
  const HloComputation& comparator = *sort.callee();
  const std::vector<Instructions> users = comparator.Users();
  const auto is_read = [&](const HloInstruction* x) { return x == comparator.root() || !users[x->id()].empty(); };
  Table keys = {{}, lines.length}, result = keys;
  Ints key_operands;
  std::vector<Payload> payloads;
  for (int64_t i = 0; i < sort.operand_count(); ++i) {
    const Column column = {sequence.operands[i], sort.operand(i)->type()};
    if (is_read(comparator.parameter(2 * i)) || is_read(comparator.parameter(2 * i + 1))) {
      key_operands.push_back(i);
      keys.columns.push_back(column);
      result.columns.push_back({sequence.results[i], column.type});
    } else {
      payloads.push_back({column, sequence.results[i]});
    }
  }
  const auto less = [&](KernelBuilder& b, const Values& x, const Values& y) {
    Values arguments(comparator.parameters().size(), kNoValue);
    for (size_t i = 0; i < key_operands.size(); ++i) {
      arguments[2 * key_operands[i]] = x[i];
      arguments[2 * key_operands[i] + 1] = y[i];
    }
    return loops::Apply(b, comparator, arguments)[0];
  };
  Network(sequence, lines, std::move(keys), less, !TiesAreIdentical(sort)).Sort(std::move(result), payloads);
}

void EmitTopK(const HloInstruction& topk, KernelSequence& sequence) {
  const HloInstruction& keys = *topk.operand(0);
  const Lines lines = Lines::Along(keys.dims(), keys.shape().rank() - 1);
  const int64_t k = topk.integer(Attr::kK);
  if (lines.count() * k == 0) return;
  const auto less = [&](KernelBuilder& b, const Values& x, const Values& y) {
    return b.Compare(topk.integer(Attr::kLargest) ? kGt : kLt, x[0], y[0], /*total_order=*/IsFloat(keys.type()));
  };
  const PrimitiveType position_type = topk.shape().tuple_shapes(1).element_type();
  Network(sequence, lines, {{{sequence.operands[0], keys.type()}}, lines.length}, less, /*tracks_positions=*/true)
      .Sort({{{sequence.results[0], keys.type()}, {sequence.results[1], position_type}}, k}, {});
}

}  // namespace xla::gpu
