#include "xla/fusion/nest.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "xla/analysis/reducers.h"
#include "xla/base/interruption.h"
#include "xla/fusion/elements.h"
#include "xla/machine/costs.h"

namespace xla::loops {
namespace {

// Notes what would be read, so that the analysis cannot differ from the code.
class Tracer : public ElementEmitter {
 public:
  Tracer(Builder& builder, std::vector<Access>& accesses) : ElementEmitter(builder, {}), accesses_(accesses) {}

  void Note(Access::Kind kind, int64_t array, const Point& at) {
    accesses_.push_back({kind, static_cast<int>(array), at, is_inner});
  }
  Value Unknown(PrimitiveType type) { return b_.Append({OpKind::kCarried, {type}}); }

  bool is_inner = true;
  std::vector<std::tuple<const HloInstruction*, Index, int64_t>> choices;

 private:
  void NoteChoice(const HloInstruction& whole, Index index, int64_t dim) override {
    choices.emplace_back(&whole, index, dim);
  }
  Value Read(int64_t parameter, PrimitiveType type, const Point& at) override {
    Note(Access::kRead, parameter, at);
    return Unknown(type);
  }
  Value Number(Index index, PrimitiveType type) override {
    Note(Access::kNumber, 0, {index});
    return Unknown(type);
  }

  std::vector<Access>& accesses_;
};

double ShareOfLargestPiece(const HloInstruction& whole, int64_t dim) {
  int64_t largest = 0;
  for (const HloInstruction* piece : whole.operands().first(whole.Is(HloOpcode::kPad) ? 1 : whole.operand_count()))
    largest = std::max(largest, piece->dims()[dim]);
  return static_cast<double>(largest) / static_cast<double>(whole.dims()[dim]);
}

}  // namespace

LoopNest::LoopNest(const HloInstruction& fusion) : fusion_(fusion), builder_(std::make_unique<Builder>()) {
  StopIfInterrupted();
  for (HloInstruction* instruction : fusion.callee()->instructions()) {
    if (IsUpdate(*instruction)) update_ = instruction;
    if (!IsReduction(*instruction)) continue;
    reductions_.push_back(instruction);
    reductions_commute_ = reductions_commute_ && CanReorder(*instruction);
  }
  space_ = IterationSpace::Of(update_ ? *update_ : reductions_.empty() ? *outputs()[0] : *reductions_[0]);
  for (int64_t extent : space_.extents) variables_.push_back(pool().Variable({0, extent - 1}));
  Trace();
}

LoopNest::~LoopNest() = default;

bool LoopNest::IsInner(const HloInstruction& output) const {
  return reductions_.empty() || (!space_.reduced.empty() && WithoutOnes(output.dims()) == space_.extents);
}

void LoopNest::Trace() {
  Tracer tracer(*builder_, accesses_);
  std::array<int, 9> work_by_width = {};
  Value counted = 0;
  const auto trace_outputs = [&](const Point& coordinates) {
    for (int64_t i = 0; i < outputs().size(); ++i) {
      const HloInstruction& output = *outputs()[i];
      if (IsInner(output) != tracer.is_inner) continue;
      const HloInstruction& values = update_ ? UpdateValues(*update_, i) : output;
      const Point at = PointIn(values.dims(), coordinates);
      Values in_bounds;
      tracer.Emit(values, at);
      tracer.Note(Access::kWrite, i, update_ ? tracer.Destination(*update_, at, in_bounds) : at);
      if (output.type() != PRED || tracer.is_inner) ++work_by_width[ByteWidth(output.type())];
    }
    int operations = 0;
    for (; counted < builder_->op_count(); ++counted) {
      const Op& op = builder_->op(counted);
      if (op.kind == OpKind::kElementwise)
        operations +=
            op.opcode == HloOpcode::kConvert && op.type.element == BF16 ? kBf16RoundingCost : OperationCost(op.opcode);
      if (op.kind != OpKind::kConstant && op.type.element != PRED)
        work_by_width[ByteWidth(op.type.element)] += OperationCost(op.opcode);
    }
    return operations;
  };

  for (const HloInstruction* reduction : reductions_) {
    const Point at = ReducedPoint(pool(), *reduction, variables_);
    Values arguments;
    for (int64_t i = 0; i < ArrayCount(*reduction); ++i) {
      arguments.insert(arguments.begin() + i, tracer.Unknown(reduction->operand(i)->type()));
      arguments.push_back(tracer.Emit(*reduction->operand(i), at));
      tracer.Emit(*reduction->operand(ArrayCount(*reduction) + i), {});
    }
    tracer.SetResults(*reduction, Apply(*builder_, *reduction->callee(), arguments));
  }
  inner_operations_ = trace_outputs(variables_);
  tracer.is_inner = false;
  outer_operations_ = trace_outputs(space_.ParallelCoordinates(variables_));
  record_shares_.resize(space_.rank());
  for (const auto& [whole, choice, along] : tracer.choices) {
    const int dim = UnrolledDim(pool(), *whole, choice, variables_, space_.extents);
    if (dim >= 0) record_shares_[dim] = std::min(record_shares_[dim].value_or(1), ShareOfLargestPiece(*whole, along));
  }
  element_bytes_ = std::max(1, static_cast<int>(std::ranges::max_element(work_by_width) - work_by_width.begin()));
}

const Shape& LoopNest::ShapeOf(const Access& access) const {
  return access.kind == Access::kWrite ? fusion_.shape().tuple_shapes(access.array)
                                       : fusion_.operand(access.array)->shape();
}

int64_t LoopNest::CountReads(int operand) const {
  return std::ranges::count_if(
      accesses_, [&](const Access& access) { return access.kind == Access::kRead && access.array == operand; });
}

bool LoopNest::CanVectorize(int dim) const {
  if (space_.IsReduced(dim)) return reductions_commute_;
  if (!is_scatter()) return true;
  // Only within a window, whose elements are distinct and are all written or all dropped.
  const Point at = PointIn(UpdateValues(*update_, 0).dims(), variables_);
  return Contains(update_->ints(Attr::kWindowDims), std::ranges::find(at, variables_[dim]) - at.begin());
}

bool LoopNest::WindowsSlideAlong(int dim) const {
  if (!is_scatter()) return false;
  const Point at = PointIn(UpdateValues(*update_, 0).dims(), variables_);
  const int64_t position =
      PositionOf(update_->ints(Attr::kWindowDims), std::ranges::find(at, variables_[dim]) - at.begin());
  const Ints spanned =
      Complement(update_->operand(0)->shape().rank(),
                 Joined(update_->ints(Attr::kCollapsedDims), update_->ints(Attr::kOperandBatchingDims)));
  return position >= 0 && Contains(update_->ints(Attr::kIndexMap), spanned[position]);
}

bool LoopNest::CanOverwrite(int output, int operand, int stored_last) const {
  const Shape& from = fusion_.operand(operand)->shape();
  const Shape& to = fusion_.shape().tuple_shapes(output);
  if (from.bytes() != to.bytes() || from.elements() != to.elements()) return false;
  const auto write =
      std::ranges::find_if(accesses_, [&](const Access& a) { return a.kind == Access::kWrite && a.array == output; });
  Index first = pool().Dot(write->point, to.strides());
  if (stored_last >= 0) first = pool().Substitute(first, variables_[stored_last], Index::kZero);
  const int64_t count = stored_last < 0 ? 1 : space_.extents[stored_last];
  return std::ranges::all_of(accesses_, [&](const Access& access) {
    if (access.kind != Access::kRead || access.array != operand) return true;
    const Range distance = pool()[pool().Add(pool().Dot(access.point, from.strides()), first, -1)].range;
    return !is_scatter() && distance.min >= 0 && distance.max < count;
  });
}

bool LoopNest::IsInOrder(Access::Kind kind, int array) const {
  const Index iteration = pool().Dot(variables_, Shape(PRED, space_.extents).strides());
  return std::ranges::all_of(accesses_, [&](const Access& access) {
    return access.kind != kind || access.array != array ||
           (ShapeOf(access).elements() == iterations() &&
            pool().Dot(access.point, ShapeOf(access).strides()) == iteration);
  });
}

}  // namespace xla::loops
