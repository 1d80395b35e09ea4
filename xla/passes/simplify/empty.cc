// Removes arrays without elements, so that no backend has to think of them.
#include <algorithm>
#include <iterator>

#include "xla/emit/make.h"
#include "xla/passes/simplify/simplifier.h"

namespace xla {
namespace {

bool IsEmpty(const Shape& shape) { return shape.IsArray() && Contains(shape.dimensions(), 0); }
bool IsEmptyArray(const HloInstruction* instruction) { return IsEmpty(instruction->shape()); }

// The one result, or a tuple of them.
HloInstruction* Results(Emitter& e, const Shape& shape, InstructionSpan results) {
  return shape.IsTuple() ? e.Tuple(results) : results[0];
}

// A reduction of nothing gives its initial values.
HloInstruction* InitialValues(const HloInstruction& reduction, InstructionSpan initial, Emitter& e) {
  const Shape& shape = reduction.shape();
  Instructions results;
  for (HloInstruction* value : initial) {
    results.push_back(MakeBroadcast(e, value, (shape.IsTuple() ? shape.tuple_shapes(0) : shape).dimensions()));
  }
  return Results(e, shape, results);
}

// Index vectors without components start every window at the origin. This gives the operands of a gather or scatter
// one more dimension, of size 1, and indexes that with zeros.
HloInstruction* IndexUnitDimension(const HloInstruction& instruction, int64_t array_count, Emitter& e) {
  Instructions operands(instruction.operands().begin(), instruction.operands().end());
  const IntSpan dims = instruction.operand(0)->dims();
  const int64_t unit = std::ssize(dims);
  for (int64_t i = 0; i < array_count; ++i) operands[i] = MakeReshape(e, operands[i], Joined(dims, {1}));
  Ints index_dims = ToInts(operands[array_count]->dims());
  index_dims[instruction.integer(Attr::kIndexVectorDim)] = 1;
  operands[array_count] = MakeInteger(e, Shape(S32, index_dims), 0);
  Attributes attributes = instruction.attributes();
  attributes.SetInts(Attr::kIndexMap, {unit});
  attributes.SetInts(Attr::kCollapsedDims, Joined(instruction.ints(Attr::kCollapsedDims), {unit}));
  if (instruction.Is(HloOpcode::kGather)) {
    attributes.SetInts(Attr::kSliceSizes, Joined(instruction.ints(Attr::kSliceSizes), {1}));
    return e.Make(HloOpcode::kGather, instruction.shape(), operands, attributes);
  }
  std::vector<Shape> shapes;
  for (int64_t i = 0; i < array_count; ++i) shapes.push_back(operands[i]->shape());
  const bool is_tuple = instruction.shape().IsTuple();
  HloInstruction* scatter =
      e.Make(HloOpcode::kScatter, is_tuple ? Shape(shapes) : shapes[0], operands, attributes, instruction.callees());
  Instructions results;
  for (int64_t i = 0; i < array_count; ++i) {
    results.push_back(MakeReshape(e, is_tuple ? e.Element(scatter, i) : scatter, dims));
  }
  return Results(e, instruction.shape(), results);
}

HloInstruction* Zeros(const Shape& shape, Emitter& e) {
  return MakeSplat(e, Literal(shape.WithDimensions({})), shape.dimensions());
}

// The result has elements, and some operand has none.
HloInstruction* WithoutEmptyOperands(const HloInstruction& instruction, Emitter& e) {
  const InstructionSpan operands = instruction.operands();
  const int64_t half = instruction.operand_count() / 2;
  switch (instruction.opcode()) {
    case HloOpcode::kConcatenate: {
      Instructions pieces;
      std::ranges::remove_copy_if(operands, std::back_inserter(pieces), IsEmptyArray);
      return MakeConcatenate(e, pieces, instruction.integer(Attr::kDimension));
    }
    case HloOpcode::kPad:
    case HloOpcode::kSelectAndScatter:
      return MakeBroadcast(e, operands.back(), instruction.dims());
    case HloOpcode::kReduce:
    case HloOpcode::kReduceWindow:
      return InitialValues(instruction, operands.subspan(half), e);
    case HloOpcode::kDynamicUpdateSlice:
      return operands[0];
    case HloOpcode::kScatter:
      if (IsEmptyArray(operands.back())) return Results(e, instruction.shape(), operands.first(half));
      return IndexUnitDimension(instruction, half, e);
    case HloOpcode::kGather:
      return IsEmptyArray(operands[0]) ? Zeros(instruction.shape(), e) : IndexUnitDimension(instruction, 1, e);
    case HloOpcode::kConvolution:
    case HloOpcode::kCsrProduct:
    case HloOpcode::kDot:
    case HloOpcode::kFft:
    case HloOpcode::kPackedFft:
      return Zeros(instruction.shape(), e);
    default:
      return nullptr;
  }
}

}  // namespace

HloInstruction* RemoveEmptyArrays(const HloInstruction& instruction, Simplifier& s) {
  if (instruction.Is(HloOpcode::kParameter) || instruction.Is(HloOpcode::kConstant) ||
      instruction.Is(HloOpcode::kTuple) || instruction.Is(HloOpcode::kCustomCall) ||
      instruction.Is(HloOpcode::kPinnedFusion) || IsControlFlow(instruction) ||
      (instruction.HasSideEffect() && !instruction.Is(HloOpcode::kRng) && instruction.callees().empty())) {
    return nullptr;
  }
  const Shape& shape = instruction.shape();
  if (IsEmpty(shape) || (!shape.tuple_shapes().empty() && std::ranges::all_of(shape.tuple_shapes(), IsEmpty))) {
    return MakeConstants(s, Literal(shape));
  }
  return std::ranges::any_of(instruction.operands(), IsEmptyArray) ? WithoutEmptyOperands(instruction, s) : nullptr;
}

}  // namespace xla
