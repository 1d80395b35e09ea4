#include "xla/passes/batch/block_size.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "xla/analysis/loop_analysis.h"
#include "xla/analysis/match.h"
#include "xla/machine/costs.h"

namespace xla {
namespace {

using enum HloOpcode;

// The number of threads must not change the code. So the choice is for two, with a preference for more blocks, and
// may cost one thread only so much more work.
constexpr double kWorthOfMoreBlocks = 0.4;
constexpr double kMaxExtraWork = 1.25;
constexpr double kMaxShareOfTime = 0.9;
// Fewer kernels that use threads already gain nothing: fusion keeps what passes between them in the cache.
constexpr double kMinInnerKernels = 5;
constexpr double kMostlySerial = 0.8;
// A block's arrays are its thread's own, beside the whole ones. Larger arrays keep the threads busy as they are.
constexpr int64_t kMaxBlockBytes = 4 << 20;

constexpr double kShareFused = 0.25;  // Of the outputs, those that would not have been stored but for the region.
constexpr int64_t kLinesToPrefetch = 4;
constexpr double kOperationLatency = 0.5;
constexpr double kCallCycles = 300;
constexpr double kPassesOfCall = 16;       // Of a sort, a scan or an FFT.
constexpr double kTripsForSlowest = 0.15;  // The share that each doubling of the members adds to a masked loop.
constexpr int kMaxNestedSelects = 4;

// The update, if `x` is one or chooses between one and what was there, as each level of vmapped control flow does.
// Either touches only what changes.
const HloInstruction* UpdateIn(const HloInstruction& x, int selects = kMaxNestedSelects) {
  if (IsUpdate(x)) return &x;
  if (!x.Is(kSelect) || selects == 0) return nullptr;
  const HloInstruction* update = UpdateIn(*x.operand(1), selects - 1);
  return update ? update : UpdateIn(*x.operand(2), selects - 1);
}

bool Holds(const Instructions& in_order, const HloInstruction& x) {
  const auto found = std::ranges::lower_bound(in_order, x.id(), {}, &HloInstruction::id);
  return found != in_order.end() && *found == &x;
}

// Estimates the cycles of a block.
class BlockCost {
 public:
  BlockCost(const BatchRegion& region, const BatchBlock& block, const Machine& machine)
      : region_(region), block_(block), machine_(machine) {
    Add(region.instructions, 1);
  }

  double alone = 0;
  double shared = 0;   // If two threads share each kernel that is long enough.
  double kernels = 0;  // With their repeats.
  int64_t most_bytes = 0;

 private:
  // Recurses as deep as control flow nests.
  void Add(InstructionSpan instructions, double repeats) {
    double kernel = 0;
    const auto finish_kernel = [&] {
      const bool is_long = kernel >= kMinForksForThreads * machine_.fork_cycles;
      kernels += kernel > 0 ? repeats : 0;
      alone += repeats * kernel;
      shared += repeats * (is_long ? kernel / 2 + machine_.fork_cycles : kernel);
      kernel = 0;
    };
    for (const HloInstruction* x : instructions) {
      if (IsSharedByRegions(*x) || x->operands().empty() || x->Is(kGetTupleElement)) continue;
      if (IsControlFlow(*x)) {
        const double calls = x->Is(kWhile) ? TripsOf(*x) : 1 / static_cast<double>(x->callees().size());
        for (const HloComputation* callee : x->callees()) Add(callee->instructions(), repeats * calls);
        for (int64_t slot = 0; x->Is(kWhile) && slot < x->operand(0)->operand_count(); ++slot) {
          if (IsInvariant(*x, slot) || UpdateIn(*x->callee(1)->root()->operand(slot))) continue;
          const double misses = repeats * calls * CacheMisses(block_.ShapeOf(*x, slot));
          alone += misses;
          shared += misses / 2;
        }
        continue;
      }
      kernel += CyclesOf(*x);
      // A part of an array is in the cache only if the whole fits there.
      if (x->Is(kSlice) && SlotRead(*x->operand(0)) >= 0)
        kernel += VectorsOf(block_.ShapeOf(*x)) * MissCycles(block_.ShapeOf(*x->operand(0)));
      if (x->IsElementwise() || (!IsUpdate(*x) && HasTrait(x->opcode(), kMovesData))) continue;
      if (!IsUpdate(*x) && !IsOutput(*x)) kernel += CacheMisses(block_.ShapeOf(*x, x->shape().IsTuple() ? 0 : -1));
      finish_kernel();
    }
    finish_kernel();
  }

  bool IsOutput(const HloInstruction& x) const { return Holds(region_.outputs, x); }

  double TripsOf(const HloInstruction& loop) const {
    if (const std::optional<int64_t> trips = TripCount(loop)) return static_cast<double>(*trips);
    const HloInstruction& test = *loop.callee(0)->root();
    const int64_t members = test.Is(kReduce) ? block_.ShapeOf(*test.operand(0)).elements() : 1;
    return kTypicalTrips * (1 + kTripsForSlowest * std::log2(std::max<int64_t>(members, 1)));
  }

  // Along the dimension that fills them best.
  double VectorsOf(const Shape& shape) const {
    const int64_t lanes = machine_.vector_bytes / std::max(4, ByteWidth(shape.element_type()));
    const int64_t elements = shape.elements();
    int64_t vectors = elements;
    for (const int64_t extent : elements > 0 ? shape.dimensions() : IntSpan())
      vectors = std::min(vectors, elements / extent * CeilDiv(extent, lanes));
    return static_cast<double>(vectors);
  }

  double Traffic(const Shape& shape) const { return VectorsOf(shape) / machine_.instructions_per_cycle; }

  // Beyond that, for an array that one kernel stores and the next loads, beside a few more of its size.
  double CacheMisses(const Shape& shape) const { return VectorsOf(shape) * MissCycles(shape); }
  double MissCycles(const Shape& shape) const {
    return shape.bytes() > machine_.level2_bytes / 4 ? 6 : shape.bytes() > machine_.level1_bytes / 4 ? 2 : 0;
  }

  double CyclesOf(const HloInstruction& x) {
    const int64_t element = x.shape().IsTuple() ? 0 : -1;
    const Shape result = block_.ShapeOf(x, element);
    if (block_.dimensions->DimensionOf(x, element, block_.batch) >= 0)
      most_bytes = std::max(most_bytes, result.bytes());
    if (const HloInstruction* update = UpdateIn(x))
      return kOperationLatency + 2 * Traffic(block_.ShapeOf(UpdateValues(*update, 0)));
    if (x.IsElementwise() || (HasTrait(x.opcode(), kMovesData) && !x.Is(kGather)))
      return kOperationLatency + Traffic(result) + VectorsOf(result) * (OperationCost(x.opcode()) - 1) / 2;
    if (x.Is(kGather)) return Traffic(result) + static_cast<double>(block_.ShapeOf(*x.operand(1)).elements());
    const Shape operand = block_.ShapeOf(*x.operand(0));
    const IntSpan dims = operand.dimensions();
    if (IsReduction(x) || dims.empty() || dims.back() == 0) return machine_.costs.cross_lane / 2 + Traffic(operand);
    if (x.Is(kDot) || x.Is(kConvolution)) {
      const Shape other = block_.ShapeOf(*x.operand(1));
      const int64_t depth = x.Is(kDot) ? Product(Pick(dims, x.ints(Attr::kLhsContractingDims)))
                                       : Product(Pick(other.dimensions(), x.ints(Attr::kKernelDims).subspan(1)));
      const double products = static_cast<double>(result.bytes()) * static_cast<double>(depth) / machine_.vector_bytes;
      return machine_.costs.cross_lane + products / machine_.instructions_per_cycle + Traffic(operand) +
             Traffic(other) + Traffic(result);
    }
    // The rest have one line or matrix in each lane, if there are enough.
    if (!x.Is(kMatrixRoutine)) {
      const double by_lanes = Traffic(Shape(F32, {Product(dims) / dims.back()})) * static_cast<double>(dims.back());
      return kCallCycles + kPassesOfCall * std::min(by_lanes, 2 * Traffic(operand));
    }
    const int64_t cycles_per_group = Product(dims.last(2)) * (8 + dims.back() / 4);
    const Shape matrices(operand.element_type(), {Product(dims.first(dims.size() - 2))});
    return kCallCycles + VectorsOf(matrices) * static_cast<double>(cycles_per_group);
  }

  const BatchRegion& region_;
  const BatchBlock& block_;
  const Machine& machine_;
};

// What it costs that a block's inputs and outputs are parts of whole arrays.
struct Boundary {
  Boundary(const BatchRegion& region, const BatchBlock& block, const Machine& machine) {
    const auto dimension_of = [&](const HloInstruction* x) {
      return block.dimensions->DimensionOf(*x, -1, block.batch);
    };
    double moved = 0;
    for (const HloInstruction* x : region.outputs) {
      const int64_t bytes = block.ShapeOf(*x).bytes();
      if (!x->Is(kGetTupleElement)) moved += kShareFused * static_cast<double>(bytes);
      if (block.batch.members % block.members != 0) moved += static_cast<double>(bytes);  // To drop the overlap.
      if (x->Is(kGetTupleElement)) copied_bytes += dimension_of(x) < 0 ? bytes * block.count() : bytes;
    }
    for (const HloInstruction* x : region.instructions) {
      for (const HloInstruction* passed : x->Is(kTuple) ? x->operands() : InstructionSpan()) {
        if (dimension_of(passed) >= 0 && Holds(region.inputs, *passed)) copied_bytes += block.ShapeOf(*passed).bytes();
      }
    }
    Instructions both = region.inputs;
    both.insert(both.end(), region.outputs.begin(), region.outputs.end());
    // Each short run wastes a cache line, and in a large array the prefetcher's start too.
    for (const HloInstruction* x : both) {
      const int64_t runs = Product(x->dims().first(std::max<int64_t>(dimension_of(x), 0)));
      const int64_t lines = x->shape().bytes() > machine.level2_bytes / 4 ? kLinesToPrefetch : 1;
      if (runs > 1) moved += static_cast<double>(runs) * static_cast<double>(lines * machine.cache_line_bytes);
    }
    cycles = (moved + static_cast<double>(copied_bytes)) / machine.written_bytes_per_cycle;
  }

  double cycles;
  int64_t copied_bytes = 0;  // Into and out of loops.
};

}  // namespace

Shape BatchBlock::ShapeOf(const HloInstruction& x, int64_t element) const {
  const Shape& whole = element < 0 ? x.shape() : x.shape().tuple_shapes(element);
  if (whole.IsTuple()) {
    std::vector<Shape> elements;
    for (int64_t i = 0; i < std::ssize(whole.tuple_shapes()); ++i) elements.push_back(ShapeOf(x, i));
    return Shape(std::move(elements));
  }
  const int64_t d = members < batch.members ? dimensions->DimensionOf(x, element, batch) : -1;
  if (d < 0) return whole;
  Ints dims = ToInts(whole.dimensions());
  dims[d] = dims[d] / batch.members * members;
  return {whole.element_type(), dims};
}

BlockChoice ChooseBlock(const BatchRegion& region, const BatchDimensions& dimensions, Batch batch,
                        const Machine& machine) {
  const BatchBlock all = {&dimensions, batch, batch.members};
  const BlockCost whole(region, all, machine);
  BlockChoice best;
  if (whole.alone < kMinForksForThreads * machine.fork_cycles) return best;
  // Each output is written by a kernel of its own, where they might have shared one.
  const double inner_kernels = whole.kernels - static_cast<double>(region.outputs.size());
  if (inner_kernels < 0) return best;
  if (inner_kernels < kMinInnerKernels && whole.shared <= kMostlySerial * whole.alone) return best;
  const int64_t lanes = machine.vector_bytes / 4;
  double least = kMaxShareOfTime * whole.shared;
  for (int64_t count = 2; count < 2 * batch.members; count *= 2) {
    BatchBlock block = {&dimensions, batch, CeilDiv(batch.members, count)};
    // Whole vectors are worth a little overlap.
    if (const int64_t full = RoundUp(block.members, lanes); 8 * (full - block.members) <= full) block.members = full;
    if (block.count() < 2) continue;
    const BlockCost cost(region, block, machine);
    const Boundary boundary(region, block, machine);
    const auto blocks = static_cast<double>(block.count());
    const double work = blocks * (cost.alone + boundary.cycles);
    const double time = work / 2 * (1 + kWorthOfMoreBlocks / blocks) + machine.fork_cycles;
    if (work > kMaxExtraWork * whole.alone) break;
    if (time >= least || std::max(boundary.copied_bytes, cost.most_bytes) > kMaxBlockBytes) continue;
    least = time;
    best = {block.members, whole.shared - time};
  }
  return best;
}

}  // namespace xla
