#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "xla/backends/cuda/schedule/access_patterns.h"
#include "xla/backends/cuda/schedule/fusion_emitter.h"
#include "xla/backends/cuda/schedule/schedules.h"

namespace xla::gpu {
namespace {

using loops::Access;
using loops::LoopNest;

// Beyond this an element's arithmetic takes longer than its memory traffic, and wider accesses gain nothing.
constexpr int64_t kMaxVectorizedCost = 200;
// Little work is done soonest by many threads, unless it is next to nothing for each.
constexpr int64_t kMaxTrivialCost = 16;
constexpr int kMaxLanes = 16;  // Of bytes, they fill the widest access.
constexpr int64_t kMaxParts = 4;
constexpr int64_t kMaxUnrolledCost = 50;

constexpr int kTile = 32;
constexpr int kTileRowsAtOnce = 8;
constexpr int kTilePitch = kTile + 1;  // A column then lies in all banks of shared memory.
constexpr int64_t kMinTiledExtent = 16;

Ints Reversed(Ints values) {
  std::ranges::reverse(values);
  return values;
}

const AccessPattern& FirstWrite(const std::vector<AccessPattern>& patterns) {
  return *std::ranges::find(patterns, Access::kWrite, [](const AccessPattern& each) { return each.access->kind; });
}

// Whether several copies of an iteration's code are cheap.
bool IsShort(const LoopNest& nest) { return IterationCost(nest) <= kMaxUnrolledCost && !HasBulkyFunction(nest); }

int ChooseLanes(const LoopNest& nest, const AccessPattern& write, const DimGroup& all, int most_lanes) {
  const int64_t cost = IterationCost(nest);
  if (HasBulkyFunction(nest) || cost > kMaxVectorizedCost || (cost > kMaxTrivialCost && all.size() < kBusyThreads))
    return 1;
  auto lanes = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(most_lanes, 1, kMaxLanes))));
  while (lanes > 1 && !MovesWholeVectors(nest, write, all, lanes)) lanes /= 2;
  return lanes;
}

// Whether neighbours along `fastest` are far apart in an array that is contiguous along another dimension.
bool IsTransposed(const AccessPattern& read, int64_t fastest) {
  return read.access->kind == Access::kRead && read.is_affine && read.strides[fastest] > 1 &&
         Contains(read.strides, 1) && std::ranges::min(read.strides) >= 0;
}

class TransposeEmitter {
 public:
  TransposeEmitter(const LoopNest& nest, std::vector<const AccessPattern*> staged, const Ints& write_order,
                   const Ints& written, const Ints& read)
      : nest_(nest),
        staged_(std::move(staged)),
        written_(nest, Reversed(written)),
        read_(nest, Reversed(read)),
        rest_(nest, Without(Reversed(write_order), Joined(written, read))),
        tile_counts_{rest_.size(), CeilDiv(read_.size(), kTile), CeilDiv(written_.size(), kTile)},
        b_(Product(tile_counts_), kTile * kTileRowsAtOnce),
        tile_(b_.pool().Delinearize(b_.block(), tile_counts_)),
        column_(b_.pool().Mod(b_.thread(), kTile)) {}

  Kernel Emit(const KernelSequence& sequence) {
    const FusionArrays arrays = FusionArrays::Arguments(b_, nest_.fusion(), sequence);
    for (const AccessPattern* pattern : staged_)
      tiles_.push_back(b_.AddShared(int64_t{kTile} * kTilePitch * ByteWidth(TypeOf(*pattern))));
    std::vector<Write> fills;
    for (int step = 0; step < kTile / kTileRowsAtOnce; ++step) {
      const Index row = Row(b_.pool().Constant(step));
      const Point at = Coordinates(row, column_);
      for (size_t i = 0; i < staged_.size(); ++i) {
        const Value buffer = arrays.operands[staged_[i]->access->array].buffer;
        fills.push_back({tiles_[i], Slot(row, column_), b_.Load(buffer, TypeOf(*staged_[i]), Offset(*staged_[i], at))});
      }
    }
    FusionEmitter elements(b_, arrays);
    elements.Store(fills);
    b_.Barrier();
    if (IsShort(nest_)) {
      for (int step = 0; step < kTile / kTileRowsAtOnce; ++step) WriteRow(elements, b_.pool().Constant(step));
    } else {
      b_.Repeat(kTile / kTileRowsAtOnce, {}, [&](Index step, const Values& none) {
        WriteRow(elements, step);
        return none;
      });
    }
    return b_.FinishKernel();
  }

 private:
  static Ints Without(Ints dims, const Ints& taken) {
    std::erase_if(dims, [&](int64_t dim) { return Contains(taken, dim); });
    return dims;
  }

  PrimitiveType TypeOf(const AccessPattern& pattern) const { return nest_.ShapeOf(*pattern.access).element_type(); }
  Index Row(Index step) { return b_.pool().Add(b_.pool().Div(b_.thread(), kTile), step, kTileRowsAtOnce); }
  Index Slot(Index along_written, Index along_read) { return b_.pool().Add(along_read, along_written, kTilePitch); }
  Index AlongWritten(Index within) { return b_.pool().Add(within, tile_[2], kTile); }
  Index AlongRead(Index within) { return b_.pool().Add(within, tile_[1], kTile); }

  // Past the edge of the array these repeat its last element, so no load needs a branch.
  Point Coordinates(Index along_written, Index along_read) {
    IndexPool& pool = b_.pool();
    Point at(nest_.space().rank());
    rest_.Place(pool, tile_[0], at);
    read_.Place(pool, pool.Clamp(AlongRead(along_read), 0, read_.size() - 1), at);
    written_.Place(pool, pool.Clamp(AlongWritten(along_written), 0, written_.size() - 1), at);
    return at;
  }

  Index Offset(const AccessPattern& pattern, const Point& at) {
    return b_.pool().Affine(b_.pool().Dot(at, pattern.strides), 1, nest_.pool()[pattern.offset].constant);
  }

  void WriteRow(FusionEmitter& elements, Index step) {
    const Index row = Row(step);
    const Point at = Coordinates(column_, row);
    const Value is_inside =
        b_.Both(b_.IsBelow(AlongWritten(column_), written_.size()), b_.IsBelow(AlongRead(row), read_.size()));
    b_.When(is_inside, [&] {
      for (size_t i = 0; i < staged_.size(); ++i) {
        elements.Preload(staged_[i]->access->array, Offset(*staged_[i], at),
                         b_.Load(tiles_[i], TypeOf(*staged_[i]), Slot(column_, row)));
      }
      elements.Store(elements.Outputs(nest_, /*inner=*/true, at));
    });
    elements.ForgetAll();
  }

  const LoopNest& nest_;
  std::vector<const AccessPattern*> staged_;
  DimGroup written_;  // The side of the tile along which the output is contiguous,
  DimGroup read_;     // and that along which the staged operands are.
  DimGroup rest_;
  Ints tile_counts_;
  KernelBuilder b_;
  Point tile_;
  Index column_;
  std::vector<Value> tiles_;
};

}  // namespace

void EmitLoop(const LoopNest& nest, int most_lanes, KernelSequence& sequence) {
  const std::vector<AccessPattern> patterns = PatternsOf(nest);
  const DimGroup all(nest, Reversed(FirstWrite(patterns).FastestFirst()));
  const int lanes = ChooseLanes(nest, FirstWrite(patterns), all, most_lanes);
  // Without vectors, a thread of a large array still needs several loads in flight. It takes one from each part.
  const bool in_parts = lanes == 1 && all.size() >= kMaxParts * kBusyThreads && IsShort(nest);
  const int64_t parts = in_parts ? std::clamp<int64_t>(most_lanes, 1, kMaxParts) : 1;
  const int64_t vectors = all.size() / lanes;
  const int64_t part = parts == 1 ? vectors : RoundUp(CeilDiv(vectors, parts), kLargeBlock);
  sequence.kernels.push_back(ThreadForEach(part, [&](KernelBuilder& b, Index piece) {
    FusionEmitter elements(b, FusionArrays::Arguments(b, nest.fusion(), sequence), lanes);
    std::vector<std::pair<std::vector<Write>, Value>> stores;
    for (int64_t first = 0; first < vectors; first += part) {
      const Index vector = b.pool().Affine(piece, 1, first);
      Point at(nest.space().rank());
      all.Place(b.pool(), elements.Vector(b.pool().Clamp(vector, 0, vectors - 1)), at);
      stores.emplace_back(elements.Outputs(nest, /*inner=*/true, at), b.IsBelow(vector, vectors));
    }
    for (const auto& [writes, condition] : stores) elements.Store(writes, condition);
  }));
}

void EmitSlices(const HloInstruction& fusion, KernelSequence& sequence) {
  const InstructionSpan slices = fusion.callee()->root()->operands();
  const IntSpan dims = slices[0]->operand(0)->dims();
  const Ints order = Reversed(fusion.shape().tuple_shapes(0).minor_to_major());
  sequence.kernels.push_back(ThreadForEach(Product(dims), [&](KernelBuilder& b, Index piece) {
    IndexPool& pool = b.pool();
    FusionEmitter elements(b, FusionArrays::Arguments(b, fusion, sequence));
    const Point parts = pool.Delinearize(piece, Pick(dims, order));
    Point at(dims.size());
    for (size_t i = 0; i < order.size(); ++i) at[order[i]] = parts[i];
    Values values;
    for (const HloInstruction* slice : slices) values.push_back(elements.Emit(*slice->operand(0), at));
    for (int64_t i = 0; i < slices.size(); ++i) {
      Point within;
      Value is_covered = kNoValue;
      for (size_t dim = 0; dim < dims.size(); ++dim) {
        within.push_back(pool.Affine(at[dim], 1, -slices[i]->ints(Attr::kSliceStarts)[dim]));
        is_covered = b.Both(is_covered, b.IsBelow(pool.Affine(within.back(), -1), 1));
        is_covered = b.Both(is_covered, b.IsBelow(within.back(), slices[i]->dims()[dim]));
      }
      elements.Store({{elements.output(i).buffer, elements.output(i).Offset(pool, within), values[i]}}, is_covered);
    }
  }));
}

bool TryEmitTranspose(const LoopNest& nest, KernelSequence& sequence) {
  if (nest.space().rank() < 2) return false;
  const std::vector<AccessPattern> patterns = PatternsOf(nest);
  const Ints write_order = FirstWrite(patterns).FastestFirst();
  std::vector<const AccessPattern*> staged;
  int64_t shared_bytes = 0;
  for (const AccessPattern& pattern : patterns) {
    if (!IsTransposed(pattern, write_order[0])) continue;
    if (!staged.empty() && pattern.FastestFirst()[0] != staged[0]->FastestFirst()[0]) return false;
    // Those that find no room are read where they are.
    shared_bytes += int64_t{kTile} * kTilePitch * ByteWidth(nest.ShapeOf(*pattern.access).element_type());
    if (shared_bytes <= kMaxSharedBytes) staged.push_back(&pattern);
  }
  if (staged.empty()) return false;

  // Each side takes in the next dimension of its own order, the shorter side first, until they meet.
  const Ints read_order = staged[0]->FastestFirst();
  Ints written = {write_order[0]};
  Ints read = {read_order[0]};
  const auto size_of = [&](const Ints& side) { return Product(Pick(nest.space().extents, side)); };
  while (written.size() + read.size() < write_order.size()) {
    const int64_t next_written = write_order[written.size()];
    const int64_t next_read = read_order[read.size()];
    const bool written_can_grow = !Contains(read, next_written);
    const bool read_can_grow = !Contains(written, next_read) && staged[0]->strides[next_read] == size_of(read);
    if (written_can_grow && (!read_can_grow || size_of(written) <= size_of(read))) {
      written.push_back(next_written);
    } else if (read_can_grow) {
      read.push_back(next_read);
    } else {
      break;
    }
  }
  if (std::min(size_of(written), size_of(read)) < kMinTiledExtent) return false;
  sequence.kernels.push_back(TransposeEmitter(nest, std::move(staged), write_order, written, read).Emit(sequence));
  return true;
}

}  // namespace xla::gpu
