// Sorts and top-k, by a bitonic network in which every exchange puts the lesser element first. Such a network needs no
// padding: an exchange with a place past the end is left out. Only the keys and their positions go through it. The
// positions break ties, and fetch the other operands at the end.
#include <algorithm>
#include <bit>
#include <functional>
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
constexpr int kThreads = 256;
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
      SortTiles(table, best, result.length, /*only_merges=*/false, {});
      table = std::move(best);
    }
    if (table.length <= longest_tile_) {
      SortTiles(table, result, longest_tile_, /*only_merges=*/false, payloads);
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

  void SortLongLines(const Table& from, const Table& result, absl::Span<const Payload> payloads) {
    const bool has_room =
        result.length == from.length &&
        std::ranges::equal(result.columns, absl::MakeSpan(types_).first(result.columns.size()), {}, &Column::type);
    const Table work = Completed(has_room ? result : Table{{}, from.length});
    SortTiles(from, work, longest_tile_, /*only_merges=*/false, {});
    Kernel step = GlobalStep(work);
    for (int64_t run = longest_tile_; run < from.length; run *= 2) {
      for (int64_t distance = run; distance >= longest_tile_; distance /= 2) {
        step.scalars = {distance, distance == run ? 2 * distance - 1 : distance};
        sequence_.kernels.push_back(step);
      }
      const bool is_last = 2 * run >= from.length;
      SortTiles(work, is_last ? result : work, longest_tile_, /*only_merges=*/true,
                payloads.first(is_last ? payloads.size() : 0));
    }
  }

  // The number of a pair, with a zero bit put in at `distance`: the place of its first element.
  static Value FirstOfPair(KernelBuilder& b, Value pair, Value distance) {
    const Value high_bits = b.Binary(kAnd, pair, b.Elementwise(kNegate, b.type(distance).element, {distance}));
    return b.Binary(kAdd, pair, high_bits);
  }

  void Exchange(KernelBuilder& b, const Values& buffers, Index first, Index second) const {
    Values x, y;
    for (size_t i = 0; i < types_.size(); ++i) {
      x.push_back(b.Load(buffers[i], types_[i], first));
      y.push_back(b.Load(buffers[i], types_[i], second));
    }
    Value swaps = less_(b, y, x);
    if (types_.size() > keys_.columns.size())
      swaps = b.Select(b.Compare(kEq, swaps, less_(b, x, y)), b.Compare(kLt, y.back(), x.back()), swaps);
    b.If(swaps, [&] {
      for (size_t i = 0; i < types_.size(); ++i) {
        b.Store(buffers[i], first, y[i]);
        b.Store(buffers[i], second, x[i]);
      }
    });
  }

  // One step of the network. Its scalars are the distance, and the bits in which the two places of a pair differ.
  Kernel GlobalStep(const Table& table) const {
    const auto pairs = static_cast<int64_t>(std::bit_ceil<uint64_t>(table.length) / 2);
    KernelBuilder b(CeilDiv(lines_.count() * pairs, kThreads), kThreads);
    IndexPool& pool = b.pool();
    const PrimitiveType type = loops::IndexType({0, 2 * pairs});
    const Point at = pool.Delinearize(b.GlobalThread(), {lines_.outer, pairs, lines_.inner});
    const Value first = FirstOfPair(b, b.Materialize(at[1], type), b.Convert(b.AddScalar(), type));
    const Value second = b.Binary(kXor, first, b.Convert(b.AddScalar(), type));
    Values buffers;
    for (const Column& column : table.columns) buffers.push_back(b.Argument(column.buffer));
    const auto offset = [&](Value place) {
      return pool.Dot({at[0], b.Bind({0, table.length - 1}, place), at[2]},
                      {table.length * lines_.inner, lines_.inner, 1});
    };
    const Value exists = b.Compare(kLt, second, b.Constant({type}, table.length));
    b.When(b.Both(b.IsBelow(b.GlobalThread(), lines_.count() * pairs), exists),
           [&] { Exchange(b, buffers, offset(first), offset(second)); });
    return b.FinishKernel();
  }

  // Sorts each tile in shared memory, or takes the last steps of a merge there. Tile t puts its first `kept` at t *
  // kept.
  void SortTiles(const Table& from, const Table& to, int64_t kept, bool only_merges,
                 absl::Span<const Payload> payloads) {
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

    for_own_elements(from, tile, [&](Index slot, Index /*line*/, Index place, Index offset) {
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
        step(distance, only_merges ? distance : b.Select(b.Compare(kEq, i, number(0)), mirror, distance));
        return Values{};
      });
      return Values{};
    };
    const int levels = std::countr_zero<uint64_t>(tile);
    if (only_merges) {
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
  }

  void Fetch(KernelBuilder& b, absl::Span<const Payload> payloads, Index line, Value position, Index offset) const {
    const Index source = lines_.Offset(b.pool(), line, b.Bind({0, lines_.length - 1}, position));
    for (const auto& [from, to] : payloads)
      b.Store(b.Argument(to), offset, b.Load(b.Argument(from.buffer), from.type, source));
  }

  void FetchPayloads(Column positions, absl::Span<const Payload> payloads) {
    KernelBuilder b(CeilDiv(lines_.elements(), kThreads), kThreads);
    const Index offset = b.GlobalThread();
    const Point at = b.pool().Delinearize(offset, {lines_.outer, lines_.length, lines_.inner});
    b.When(b.IsBelow(offset, lines_.elements()), [&] {
      Fetch(b, payloads, b.pool().Add(at[2], at[0], lines_.inner),
            b.Load(b.Argument(positions.buffer), positions.type, offset), offset);
    });
    sequence_.kernels.push_back(b.FinishKernel());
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
