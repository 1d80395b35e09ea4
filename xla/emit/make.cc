#include "xla/emit/make.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace xla {

HloInstruction* MakeConstant(Emitter& e, Literal literal) {
  Shape shape = literal.shape();
  return e.Make(HloOpcode::kConstant, std::move(shape), {}, Attributes().SetLiteral(std::move(literal)));
}

HloInstruction* MakeConstants(Emitter& e, const Literal& literal) {
  if (!literal.shape().IsTuple()) return MakeConstant(e, literal);
  Instructions elements;
  for (const Literal& element : literal.tuple_elements()) elements.push_back(MakeConstants(e, element));
  return e.Tuple(elements);
}

HloInstruction* MakeSplat(Emitter& e, Literal scalar, IntSpan dims) {
  return MakeBroadcast(e, MakeConstant(e, std::move(scalar)), dims);
}

HloInstruction* MakeSplat(Emitter& e, const Shape& shape, double value) {
  return MakeSplat(e, Literal::FromDouble(shape.element_type(), value), shape.dimensions());
}

HloInstruction* MakeIota(Emitter& e, const Shape& shape, int64_t dimension) {
  return e.Make(HloOpcode::kIota, shape, {}, Attributes().SetInt(Attr::kDimension, dimension));
}

HloInstruction* MakeElementwise(Emitter& e, HloOpcode opcode, InstructionSpan operands) {
  return e.Make(opcode, operands.back()->shape(), operands);
}

HloInstruction* MakeCompare(Emitter& e, ComparisonDirection direction, HloInstruction* a, HloInstruction* b) {
  return e.Make(HloOpcode::kCompare, Shape(PRED, a->dims()), {a, b}, Attributes().SetInt(Attr::kDirection, direction));
}

HloInstruction* MakeConvert(Emitter& e, HloInstruction* x, PrimitiveType type) {
  return x->type() == type ? x : e.Make(HloOpcode::kConvert, Shape(type, x->dims()), {x});
}

HloInstruction* MakeBroadcast(Emitter& e, HloInstruction* x, IntSpan dims, IntSpan operand_dims) {
  if (x->dims() == dims && IsSequence(operand_dims)) return x;
  return e.Make(HloOpcode::kBroadcast, Shape(x->type(), dims), {x},
                Attributes().SetInts(Attr::kDimensions, operand_dims));
}

HloInstruction* MakeReshape(Emitter& e, HloInstruction* x, IntSpan dims) {
  return x->dims() == dims ? x : e.Make(HloOpcode::kReshape, Shape(x->type(), dims), {x});
}

HloInstruction* MakeTranspose(Emitter& e, HloInstruction* x, IntSpan permutation) {
  if (IsSequence(permutation)) return x;
  return e.Make(HloOpcode::kTranspose, Shape(x->type(), Pick(x->dims(), permutation)), {x},
                Attributes().SetInts(Attr::kDimensions, permutation));
}

HloInstruction* MakeSlice(Emitter& e, HloInstruction* x, IntSpan starts, IntSpan limits, IntSpan strides) {
  Ints dims(starts.size());
  for (size_t i = 0; i < dims.size(); ++i) dims[i] = CeilDiv(limits[i] - starts[i], strides[i]);
  if (x->dims() == IntSpan(dims)) return x;
  return e.Make(HloOpcode::kSlice, Shape(x->type(), dims), {x},
                Attributes()
                    .SetInts(Attr::kSliceStarts, starts)
                    .SetInts(Attr::kSliceLimits, limits)
                    .SetInts(Attr::kSliceStrides, strides));
}

HloInstruction* MakeSliceInDim(Emitter& e, HloInstruction* x, int64_t dimension, int64_t start, int64_t limit) {
  Ints starts(x->shape().rank(), 0);
  Ints limits = ToInts(x->dims());
  starts[dimension] = start;
  limits[dimension] = limit;
  return MakeSlice(e, x, starts, limits, Ints(starts.size(), 1));
}

HloInstruction* MakeDynamicSlice(Emitter& e, HloInstruction* x, InstructionSpan starts, IntSpan sizes) {
  Instructions operands = {x};
  operands.insert(operands.end(), starts.begin(), starts.end());
  return e.Make(HloOpcode::kDynamicSlice, Shape(x->type(), sizes), operands,
                Attributes().SetInts(Attr::kSliceSizes, sizes));
}

HloInstruction* MakeDynamicUpdateSlice(Emitter& e, HloInstruction* x, HloInstruction* update, InstructionSpan starts) {
  Instructions operands = {x, update};
  operands.insert(operands.end(), starts.begin(), starts.end());
  return e.Make(HloOpcode::kDynamicUpdateSlice, x->shape(), operands);
}

HloInstruction* MakePad(Emitter& e, HloInstruction* x, HloInstruction* value, IntSpan low, IntSpan high,
                        IntSpan interior) {
  Ints dims = ToInts(x->dims());
  bool pads = false;
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t between = std::max<int64_t>(dims[i] - 1, 0) * interior[i];
    pads = pads || low[i] != 0 || high[i] != 0 || between != 0;
    dims[i] += low[i] + high[i] + between;
  }
  if (!pads) return x;
  return e.Make(
      HloOpcode::kPad, Shape(x->type(), dims), {x, value},
      Attributes().SetInts(Attr::kPadLow, low).SetInts(Attr::kPadHigh, high).SetInts(Attr::kPadInterior, interior));
}

HloInstruction* MakeConcatenate(Emitter& e, InstructionSpan pieces, int64_t dimension) {
  if (pieces.size() == 1) return pieces[0];
  Ints dims = ToInts(pieces[0]->dims());
  for (const HloInstruction* piece : pieces.subspan(1)) dims[dimension] += piece->dims()[dimension];
  return e.Make(HloOpcode::kConcatenate, Shape(pieces[0]->type(), dims), pieces,
                Attributes().SetInt(Attr::kDimension, dimension));
}

HloInstruction* MakeReduce(Emitter& e, InstructionSpan operands, IntSpan dimensions, HloComputation* reducer) {
  const Ints dims = Pick(operands[0]->dims(), Complement(operands[0]->shape().rank(), dimensions));
  std::vector<Shape> results;
  for (const HloInstruction* init : operands.subspan(operands.size() / 2)) results.emplace_back(init->type(), dims);
  Shape shape = results.size() == 1 ? results[0] : Shape(results);
  return e.Make(HloOpcode::kReduce, std::move(shape), operands, Attributes().SetInts(Attr::kDimensions, dimensions),
                {reducer});
}

HloComputation* MakeBinaryComputation(HloModule& module, HloOpcode opcode, PrimitiveType type) {
  HloComputation* computation = module.AddComputation(std::string(OpcodeName(opcode)));
  const Shape scalar(type, {});
  computation->Add(opcode, scalar, {computation->AddParameter(scalar), computation->AddParameter(scalar)});
  return computation;
}

}  // namespace xla
