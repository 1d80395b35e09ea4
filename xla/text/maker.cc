#include "xla/text/maker.h"

#include <algorithm>

#include "xla/ir/shape_inference.h"
#include "xla/ir/verifier.h"

namespace xla::text {

HloInstruction* Maker::Fail(const absl::Status& status) const {
  HloInstruction* stand_in = computation_.Add(HloOpcode::kTuple, Shape());
  stand_in->set_origin(origin_);
  in_.FailWith(WithPrefix(status, stand_in->Where(), ": "));
  return stand_in;
}

HloInstruction* Maker::Checker::Add(std::unique_ptr<HloInstruction> instruction) {
  HloInstruction* op = Emitter::Add(std::move(instruction));
  if (in_.ok() && !op->Is(HloOpcode::kParameter)) {
    const absl::StatusOr<Shape> shape = InferShape(*op);
    in_.FailWith(Blame(*op, shape.status()));
    if (shape.ok() && !shape->Compatible(op->shape())) op->set_shape(shape->WithDefaultLayout());
  }
  in_.CountInstruction(*op);
  return op;
}

HloInstruction* Maker::MakeAs(const Shape& declared, HloOpcode opcode, InstructionSpan operands, Attributes attributes,
                              absl::Span<HloComputation* const> callees) const {
  auto op = std::make_unique<HloInstruction>(opcode, declared, operands, std::move(attributes), callees);
  op->set_origin(origin_);
  return checker_.Add(std::move(op));
}

HloInstruction* Maker::Make(HloOpcode opcode, InstructionSpan operands, Attributes attributes,
                            absl::Span<HloComputation* const> callees) const {
  return MakeAs(Shape(), opcode, operands, std::move(attributes), callees);
}

HloInstruction* Maker::Parameter(const Shape& shape) const {
  return MakeAs(shape, HloOpcode::kParameter, {}, Attributes().SetInt(Attr::kIndex, computation_.parameters().size()));
}

Instructions Maker::Parameters(absl::Span<const Shape* const> shapes) const {
  Instructions parameters;
  for (const Shape* shape : shapes) parameters.push_back(Parameter(*shape));
  return parameters;
}

HloInstruction* Maker::Constant(Literal literal) const {
  return Make(HloOpcode::kConstant, {}, Attributes().SetLiteral(std::move(literal)));
}

HloInstruction* Maker::Element(HloInstruction* tuple, int64_t index) const {
  return Make(HloOpcode::kGetTupleElement, {tuple}, Attributes().SetInt(Attr::kIndex, index));
}

Instructions Maker::Elements(HloInstruction* tuple, size_t first, size_t count) const {
  Instructions elements;
  for (size_t i = first; i < first + count; ++i) elements.push_back(Element(tuple, static_cast<int64_t>(i)));
  return elements;
}

HloInstruction* Maker::Pack(InstructionSpan values) const {
  return values.size() == 1 ? values[0] : Make(HloOpcode::kTuple, values);
}

Instructions Maker::Unpack(HloInstruction* packed, int64_t count) const {
  if (count == 1) return {packed};
  if (!packed->shape().IsTuple() || packed->shape().tuple_shapes().size() != count) {
    Fail(InvalidArgument("expected ", count, " results, but the operation gives ", Quote(packed->shape().ToString())));
  }
  return Elements(packed, 0, count);
}

HloInstruction* Maker::Compare(ComparisonDirection direction, HloInstruction* a, HloInstruction* b) const {
  return Make(HloOpcode::kCompare, {a, b}, Attributes().SetInt(Attr::kDirection, direction));
}

HloInstruction* Maker::Slice(HloInstruction* x, IntSpan starts, IntSpan limits, IntSpan strides) const {
  return Make(HloOpcode::kSlice, {x},
              Attributes()
                  .SetInts(Attr::kSliceStarts, starts)
                  .SetInts(Attr::kSliceLimits, limits)
                  .SetInts(Attr::kSliceStrides, strides));
}

HloInstruction* Maker::Convert(HloInstruction* x, PrimitiveType type) const {
  return x->type() == type ? x : MakeAs(Shape(type, x->dims()), HloOpcode::kConvert, {x});
}

HloInstruction* Maker::Reshape(HloInstruction* x, IntSpan sizes) const {
  return x->dims() == sizes ? x : MakeAs(Shape(x->type(), sizes), HloOpcode::kReshape, {x});
}

HloInstruction* Maker::Broadcast(HloInstruction* x, IntSpan sizes, IntSpan dimensions) const {
  if (x->dims() == sizes && dimensions.size() == sizes.size() && IsSequence(dimensions)) return x;
  Ints kept_sizes;
  Ints targets;
  if (dimensions.size() != x->dims().size()) {
    return Fail(
        InvalidArgument("an operand of shape ", x->shape(), " has ", dimensions.size(), " broadcast dimensions"));
  }
  for (size_t i = 0; i < dimensions.size(); ++i) {
    if (static_cast<size_t>(dimensions[i]) >= sizes.size() || Contains(dimensions.first(i), dimensions[i])) {
      return Fail(InvalidArgument("the broadcast dimension ", dimensions[i], " is repeated or out of range"));
    }
    if (x->dims()[i] == 1 && sizes[dimensions[i]] != 1) continue;
    kept_sizes.push_back(x->dims()[i]);
    targets.push_back(dimensions[i]);
  }
  x = Reshape(x, kept_sizes);
  if (!std::ranges::is_sorted(targets)) {
    Ints order = Sequence(std::ssize(targets));
    std::ranges::sort(order, {}, [&](int64_t i) { return targets[i]; });
    x = Make(HloOpcode::kTranspose, {x}, Attributes().SetInts(Attr::kDimensions, order));
    targets = Pick(targets, order);
  }
  return MakeAs(Shape(x->type(), sizes), HloOpcode::kBroadcast, {x}, Attributes().SetInts(Attr::kDimensions, targets));
}

}  // namespace xla::text
