#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>
#include <vector>

#include "xla/analysis/reducers.h"
#include "xla/backends/cuda/schedule/access_patterns.h"
#include "xla/backends/cuda/schedule/fusion_emitter.h"
#include "xla/backends/cuda/schedule/schedules.h"
#include "xla/fusion/accumulators.h"

namespace xla::gpu {
namespace {

using loops::LoopNest;

constexpr int64_t kSide = 16;   // A block is a square of threads, each with a square of results in registers.
constexpr int64_t kDepth = 16;  // The terms of each sum that shared memory holds at once.
constexpr int64_t kUnrolledTerms = 4;
constexpr int64_t kPadding = 4;  // Spreads a tile's columns over the banks, and keeps its rows aligned for vectors.
constexpr int64_t kMinTerms = 8;
constexpr int64_t kBusyBlocks = 128;  // One for each multiprocessor.
// With few blocks and long sums, a reduction that splits the sums is faster.
constexpr int64_t kMaxTermsPerBlock = 128;
constexpr int64_t kMaxCostOfLargeTile = 60;  // The producers and the epilogue are copied for each element.

// The multiplication under a reduce, and the point at which the reduce reads it. Null if there is none.
std::pair<const HloInstruction*, Point> FindProduct(IndexPool& pool, const HloInstruction& reduce, const Point& at) {
  const HloInstruction* x = reduce.operand(0);
  Point point = loops::ReducedPoint(pool, reduce, at);
  const auto no_start = [](const auto&...) { return Index::kZero; };
  for (; x->Is(HloOpcode::kReshape) || x->Is(HloOpcode::kTranspose) || x->Is(HloOpcode::kBitcast); x = x->operand(0))
    point = loops::SourcePoint(pool, *x, point, no_start);
  return {x->Is(HloOpcode::kMultiply) ? x : nullptr, std::move(point)};
}

// The kept dimensions along which a factor is a broadcast.
Ints IgnoredDims(const LoopNest& nest, const HloInstruction& factor, const Point& at) {
  if (!factor.Is(HloOpcode::kBroadcast)) return {};
  Ints ignored = nest.space().ParallelDims();
  std::erase_if(ignored, [&](int64_t dim) {
    return std::ranges::any_of(factor.ints(Attr::kDimensions),
                               [&](int64_t used) { return nest.pool().DependsOn(at[used], nest.variables()[dim]); });
  });
  return ignored;
}

struct Side {
  int factor;     // Which operand of the multiplication varies along it.
  DimGroup free;  // The dimensions that the other one ignores.
};

class ProductEmitter {
 public:
  ProductEmitter(const LoopNest& nest, const std::array<Side, 2>& sides, int64_t cells, const KernelSequence& sequence)
      : nest_(nest),
        reduce_(*nest.reductions()[0]),
        type_(reduce_.type()),
        sides_(sides),
        summed_(nest, nest.space().reduced),
        batch_(nest, Complement(nest.space().rank(),
                                Joined(nest.space().reduced, Joined(sides[0].free.dims, sides[1].free.dims)))),
        cells_(cells),
        width_(kSide * cells),
        tile_counts_{batch_.size(), CeilDiv(sides[0].free.size(), width_), CeilDiv(sides[1].free.size(), width_)},
        b_(Product(tile_counts_), kSide * kSide),
        pool_(b_.pool()),
        elements_(b_, FusionArrays::Arguments(b_, nest.fusion(), sequence)),
        tile_(pool_.Delinearize(b_.block(), tile_counts_)),
        thread_(pool_.Delinearize(b_.thread(), {kSide, kSide})) {}

  Kernel Emit() {
    for (Value& shared : shared_) shared = b_.AddShared(kDepth * (width_ + kPadding) * ByteWidth(type_));
    const Values zeros(cells_ * cells_, b_.Constant({type_}, IdentityOf(HloOpcode::kAdd, type_).GetBits(0)));
    const Values sums = b_.Repeat(CeilDiv(summed_.size(), kDepth), zeros, [&](Index trip, Values totals) {
      std::vector<Write> fills;
      for (int side = 0; side < 2; ++side) Fetch(side, trip, fills);
      b_.Barrier();  // The previous tiles are in use until here.
      elements_.Store(fills);
      b_.Barrier();
      // Sums in two levels are the more accurate.
      const Values parts = b_.Repeat(kDepth / kUnrolledTerms, zeros, [&](Index group, Values running) {
        for (int64_t i = 0; i < kUnrolledTerms; ++i) AddTerm(pool_.Affine(group, kUnrolledTerms, i), running);
        return running;
      });
      for (size_t i = 0; i < totals.size(); ++i) totals[i] = b_.Binary(HloOpcode::kAdd, totals[i], parts[i]);
      return totals;
    });
    for (int64_t cell = 0; cell < sums.size(); ++cell) WriteResult(cell / cells_, cell % cells_, sums[cell]);
    return b_.FinishKernel();
  }

 private:
  // A thread's rows are adjacent, so that one load brings them. Its columns are not, so that stores coalesce.
  Index Row(int64_t i) { return pool_.Affine(thread_[0], cells_, i); }
  Index Column(int64_t j) { return pool_.Affine(thread_[1], 1, j * kSide); }
  Index Slot(Index term, Index within) { return pool_.Add(within, term, width_ + kPadding); }
  Index Position(int side, Index within) { return pool_.Add(within, tile_[1 + side], width_); }

  void Place(int side, Index within, Point& at) {
    sides_[side].free.Place(pool_, pool_.Clamp(Position(side, within), 0, sides_[side].free.size() - 1), at);
  }

  // Whether the largest array behind a factor is contiguous along a summed dimension.
  bool LiesAlongSum(int side) const {
    double largest = 0;
    bool along_sum = false;
    for (const AccessPattern& pattern : PatternsOf(nest_)) {
      if (!pattern.access->is_inner || pattern.bytes <= largest || pattern.strides[sides_[side].free.dims.back()] == 0)
        continue;
      largest = pattern.bytes;
      along_sum = Contains(summed_.dims, pattern.FastestFirst()[0]);
    }
    return along_sum;
  }

  // Computes this thread's part of a factor's tile. Terms past the end of the sum are zero.
  void Fetch(int side, Index trip, std::vector<Write>& fills) {
    const bool along_sum = LiesAlongSum(side);
    for (int64_t i = 0; i < width_ * kDepth / (kSide * kSide); ++i) {
      const Index element = pool_.Affine(b_.thread(), 1, i * kSide * kSide);
      const Index within = along_sum ? pool_.Div(element, kDepth) : pool_.Mod(element, width_);
      const Index term = along_sum ? pool_.Mod(element, kDepth) : pool_.Div(element, width_);
      const Index position = pool_.Add(term, trip, kDepth);
      Point at(nest_.space().rank());
      batch_.Place(pool_, tile_[0], at);
      Place(side, within, at);
      summed_.Place(pool_, pool_.Clamp(position, 0, summed_.size() - 1), at);
      const auto [product, point] = FindProduct(pool_, reduce_, at);
      Value value = elements_.Emit(*product->operand(sides_[side].factor), point);
      if (const Value counts = b_.IsBelow(position, summed_.size()); counts != kNoValue)
        value = b_.Select(counts, value, b_.Constant({type_}, 0));
      fills.push_back({shared_[side], Slot(term, within), value});
    }
  }

  void AddTerm(Index term, Values& sums) {
    for (int64_t cell = 0; cell < sums.size(); ++cell) {
      sums[cell] = b_.Elementwise(HloOpcode::kFma, type_,
                                  {b_.Load(shared_[0], type_, Slot(term, Row(cell / cells_))),
                                   b_.Load(shared_[1], type_, Slot(term, Column(cell % cells_))), sums[cell]});
    }
  }

  void WriteResult(int64_t i, int64_t j, Value sum) {
    elements_.Forget();
    const Value is_inside = b_.Both(b_.IsBelow(Position(0, Row(i)), sides_[0].free.size()),
                                    b_.IsBelow(Position(1, Column(j)), sides_[1].free.size()));
    b_.When(is_inside, [&] {
      Point at(nest_.space().rank());
      batch_.Place(pool_, tile_[0], at);
      Place(0, Row(i), at);
      Place(1, Column(j), at);
      loops::Accumulators(b_, elements_, nest_, /*are_partial=*/true, /*has_fma=*/true).Publish({sum});
      elements_.Store(elements_.Outputs(nest_, /*inner=*/false, at));
    });
  }

  const LoopNest& nest_;
  const HloInstruction& reduce_;
  PrimitiveType type_;
  std::array<Side, 2> sides_;  // The rows and the columns.
  DimGroup summed_;
  DimGroup batch_;
  int64_t cells_;  // A thread's results, along each side.
  int64_t width_;
  Ints tile_counts_;
  KernelBuilder b_;
  IndexPool& pool_;
  FusionEmitter elements_;
  Point tile_;
  Point thread_;
  std::array<Value, 2> shared_ = {};
};

}  // namespace

bool TryEmitProduct(const LoopNest& nest, KernelSequence& sequence) {
  const HloInstruction& reduce = *nest.reductions()[0];
  if (nest.reductions().size() != 1 || !reduce.Is(HloOpcode::kReduce) ||
      PlainReducer(*reduce.callee()) != HloOpcode::kAdd ||
      std::ranges::any_of(nest.outputs(), [&](const HloInstruction* output) { return nest.IsInner(*output); })) {
    return false;
  }
  const auto [product, at] = FindProduct(nest.pool(), reduce, nest.variables());
  if (!product) return false;
  const Ints rows = IgnoredDims(nest, *product->operand(1), at);
  Ints columns = IgnoredDims(nest, *product->operand(0), at);
  std::erase_if(columns, [&](int64_t dim) { return Contains(rows, dim); });
  std::array sides = {Side{0, DimGroup(nest, rows)}, Side{1, DimGroup(nest, columns)}};
  const int64_t shorter = std::min(sides[0].free.size(), sides[1].free.size());
  const int64_t terms = Product(Pick(nest.space().extents, nest.space().reduced));
  if (shorter < kSide || terms < kMinTerms) return false;
  if (rows.back() > columns.back()) std::swap(sides[0], sides[1]);

  const auto blocks = [&](int64_t cells) { return nest.iterations() / terms / (kSide * kSide * cells * cells); };
  int64_t cells = IterationCost(nest) + nest.outer_operations() <= kMaxCostOfLargeTile ? 4 : 2;
  while (cells > 1 && (shorter < kSide * cells || blocks(cells) < kBusyBlocks)) cells /= 2;
  if (blocks(cells) < kBusyBlocks && terms > kMaxTermsPerBlock * (blocks(cells) + 1)) return false;
  sequence.kernels.push_back(ProductEmitter(nest, sides, cells, sequence).Emit());
  return true;
}

}  // namespace xla::gpu
