#include "xla/emit/scalar_callee.h"

#include <algorithm>

#include "xla/emit/make.h"

namespace xla {
namespace {

using formula::Term;
using formula::Terms;

// Whether, on arrays of one element, the result is the first operand's element.
bool PassesElementOn(const HloInstruction& x) {
  switch (x.opcode()) {
    case HloOpcode::kBroadcast:
    case HloOpcode::kConcatenate:
    case HloOpcode::kCopy:
    case HloOpcode::kDynamicSlice:
    case HloOpcode::kGather:
    case HloOpcode::kReshape:
    case HloOpcode::kReverse:
    case HloOpcode::kSlice:
    case HloOpcode::kTranspose:
      return true;
    default:
      return false;
  }
}

HloInstruction* BehindBarrier(Emitter& e, HloInstruction* value) {
  if (!value->shape().IsTuple()) return e.Make(HloOpcode::kOptimizationBarrier, value->shape(), {value});
  Instructions elements;
  for (int64_t i = 0; i < std::ssize(value->shape().tuple_shapes()); ++i)
    elements.push_back(BehindBarrier(e, e.Element(value, i)));
  return e.Tuple(elements);
}

Terms MapAtOnce(const HloComputation& callee, const Terms& arguments) {
  Emitter& e = arguments[0].emitter();
  const Ints dims = ToInts(arguments[0].dims());
  Instructions values;
  for (const HloInstruction* x : callee.instructions()) {
    const Instructions operands = x->OperandsIn(values);
    HloInstruction* value = nullptr;
    if (x->Is(HloOpcode::kParameter)) {
      value = arguments[x->integer(Attr::kIndex)].get();
    } else if (x->Is(HloOpcode::kConstant)) {
      value = MakeSplat(e, x->literal().FirstElement(), dims);
    } else if (x->Is(HloOpcode::kIota)) {
      value = MakeSplat(e, Shape(x->type(), dims), 0);
    } else if (x->Is(HloOpcode::kTuple)) {
      value = e.Tuple(operands);
    } else if (x->Is(HloOpcode::kGetTupleElement)) {
      value = e.Element(operands[0], x->integer(Attr::kIndex));
    } else if (x->Is(HloOpcode::kOptimizationBarrier)) {
      value = BehindBarrier(e, operands[0]);
    } else if (PassesElementOn(*x)) {
      value = operands[0];
    } else {
      value = e.Make(x->opcode(), Shape(x->type(), dims), operands, x->attributes());
    }
    values.push_back(value);
  }
  return Results(Term(e, values[callee.root()->id()]));
}

Terms MapInLoop(const HloComputation& callee, const Terms& arguments) {
  const Term model = arguments[0];
  Terms state;
  for (const Shape& result : callee.root()->shape().Leaves()) {
    state.push_back(formula::Filled(model.emitter(), result.element_type(), {model.elements()}, 0));
  }
  const size_t count = state.size();
  for (const Term& argument : arguments) state.push_back(Flatten(argument));
  state = Repeat(model.elements(), state, [&](Term i, Terms& arrays) {
    Instructions scalars;
    for (size_t k = count; k < arrays.size(); ++k) scalars.push_back(Reshape(SliceAt(arrays[k], 0, i, 1), {}).get());
    const Terms results = Results(i.With(i.emitter().Inline(callee, scalars)));
    for (size_t k = 0; k < count; ++k) arrays[k] = UpdateAt(arrays[k], 0, i, Flatten(results[k]));
  });
  state.resize(count);
  for (Term& result : state) result = Reshape(result, model.dims());
  return state;
}

}  // namespace

bool IsScalarCallee(const HloComputation& callee) {
  return std::ranges::all_of(callee.instructions(), [&](const HloInstruction* x) {
    if (x->Is(HloOpcode::kTuple)) return x == callee.root();
    return x->shape().IsArray() && x->dims().empty() &&
           (x->Is(HloOpcode::kParameter) || x->Is(HloOpcode::kConstant) || x->IsElementwise() ||
            x->Is(HloOpcode::kOptimizationBarrier));
  });
}

bool ActsOnSingleElements(const HloComputation& callee) {
  return std::ranges::all_of(callee.instructions(), [](const HloInstruction* x) {
    if (x->Is(HloOpcode::kParameter) || x->Is(HloOpcode::kTuple) || x->Is(HloOpcode::kGetTupleElement) ||
        x->Is(HloOpcode::kOptimizationBarrier)) {
      return true;
    }
    return x->shape().elements() == 1 &&
           (x->Is(HloOpcode::kConstant) || x->Is(HloOpcode::kIota) || x->IsElementwise() || PassesElementOn(*x));
  });
}

Terms MapElements(const HloComputation& callee, const Terms& arguments) {
  return ActsOnSingleElements(callee) ? MapAtOnce(callee, arguments) : MapInLoop(callee, arguments);
}

HloComputation* MakeScalarCallee(HloModule& module, const std::string& name, absl::Span<const PrimitiveType> types,
                                 absl::FunctionRef<Terms(const Terms& parameters)> results) {
  HloComputation* callee = module.AddComputation(name);
  Emitter e(module, *callee);
  Terms parameters;
  for (const PrimitiveType type : types) parameters.emplace_back(e, callee->AddParameter(Shape(type, {})));
  callee->set_root(FromResults(results(parameters)));
  callee->RemoveDeadInstructions();
  return callee;
}

}  // namespace xla
