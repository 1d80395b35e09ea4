#include "xla/builder/graph.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "xla/base/stack.h"
#include "xla/base/status.h"
#include "xla/ir/attribute_syntax.h"
#include "xla/ir/limits.h"
#include "xla/ir/shape_inference.h"
#include "xla/ir/verifier.h"

namespace xla {
namespace {

bool AreDimensionsOf(IntSpan dimensions, int64_t rank) {
  return std::ranges::all_of(dimensions, [rank](int64_t d) { return d >= 0 && d < rank; });
}

std::string ShapesOf(InstructionSpan values) {
  return absl::StrJoin(values, " and ",
                       [](std::string* out, const HloInstruction* x) { absl::StrAppend(out, x->shape()); });
}

void CompleteWindow(Operation& operation, InstructionSpan operands) {
  Attributes& attributes = operation.attributes;
  const bool convolves = operation.opcode == HloOpcode::kConvolution;
  const IntSpan kernel_dims = attributes.ints(Attr::kKernelDims);
  if (convolves && operands.size() == 2 && kernel_dims.size() >= 2 &&
      AreDimensionsOf(kernel_dims, operands[1]->shape().rank())) {
    attributes.SetInts(Attr::kWindowSizes, Pick(operands[1]->dims(), kernel_dims.subspan(2)));
  }
  const size_t rank = attributes.ints(Attr::kWindowSizes).size();
  const auto complete = [&](Attr key, int64_t value) {
    if (attributes.ints(key).empty()) attributes.SetInts(key, Ints(rank, value));
  };
  complete(Attr::kPadLow, 0);
  complete(Attr::kPadHigh, 0);
  for (const WindowField& field : kWindowFields) {
    if (convolves || field.key != Attr::kWindowReversals) complete(field.key, field.default_value);
  }
}

absl::Status CheckParameterNumber(int64_t number, InstructionSpan parameters) {
  if (number < 0 || number >= kMaxTupleElements) return InvalidArgument("the number ", number, " is out of range");
  if (number < std::ssize(parameters) && parameters[number]) {
    return InvalidArgument("the number ", number, " is used twice");
  }
  return absl::OkStatus();
}

}  // namespace

Graph::Graph(const std::string& name) : module_(name), computation_(module_.AddComputation(name)) {}

absl::StatusOr<HloInstruction*> Graph::Find(int64_t value) const {
  if (value < 0 || value >= size()) return InvalidArgument("the value is not an operation of this builder");
  return computation_->instructions()[value];
}

absl::StatusOr<Shape> Graph::ShapeOf(int64_t value) const {
  ASSIGN_OR_RETURN(const HloInstruction* instruction, Find(value));
  return instruction->shape();
}

absl::StatusOr<int64_t> Graph::Add(Operation operation, IntSpan operands) {
  const auto blame = [this, opcode = operation.opcode](const absl::Status& status) {
    return WithPrefix(status, name(), ": ", OpcodeName(opcode), ": ");
  };
  Instructions found;
  for (const int64_t operand : operands) {
    const absl::StatusOr<HloInstruction*> instruction = Find(operand);
    if (!instruction.ok()) return blame(instruction.status());
    found.push_back(*instruction);
  }
  const absl::StatusOr<HloInstruction*> added = WithLargeStack([&] { return Expand(operation, std::move(found)); });
  if (!added.ok()) return blame(added.status());
  return (*added)->id();
}

// Spells out what the builders leave implicit.
absl::StatusOr<HloInstruction*> Graph::Expand(Operation& operation, Instructions operands) {
  const HloOpcode opcode = operation.opcode;
  const bool are_arrays = std::ranges::all_of(operands, [](const HloInstruction* x) { return x->shape().IsArray(); });
  if (opcode == HloOpcode::kBroadcast && are_arrays && operands.size() == 1) {
    return Stretch(operands[0], operation.shape.dimensions(), operation.attributes.ints(Attr::kDimensions));
  }
  if (HasTrait(opcode, kElementwise) && are_arrays && operands.size() > 1) {
    RETURN_IF_ERROR(BroadcastTogether(operands, operation.broadcast_dimensions));
  } else if (opcode == HloOpcode::kConvolution || opcode == HloOpcode::kReduceWindow ||
             opcode == HloOpcode::kSelectAndScatter) {
    CompleteWindow(operation, operands);
  } else if (opcode == HloOpcode::kParameter) {
    RETURN_IF_ERROR(CheckParameterNumber(operation.attributes.integer(Attr::kIndex), computation_->parameters()));
  }
  return Append(std::move(operation), operands);
}

absl::Status Graph::BroadcastTogether(Instructions& operands, IntSpan broadcast_dimensions) {
  const int64_t rank = std::ranges::max(operands, {}, [](const auto* x) { return x->shape().rank(); })->shape().rank();
  const int64_t lowest =
      std::ranges::min(operands, {}, [](const auto* x) { return x->shape().rank(); })->shape().rank();
  if (!broadcast_dimensions.empty() &&
      (std::ssize(broadcast_dimensions) != lowest || !AreDimensionsOf(broadcast_dimensions, rank) ||
       std::ranges::adjacent_find(broadcast_dimensions, std::greater_equal()) != broadcast_dimensions.end())) {
    return InvalidArgument("broadcast_dimensions {", absl::StrJoin(broadcast_dimensions, ","), "} do not fit shapes ",
                           ShapesOf(operands), ": they must give, in increasing order, a place for each dimension of ",
                           "the operand of lower rank");
  }
  Ints dims(rank, 1);
  std::vector<Ints> places;
  for (const HloInstruction* x : operands) {
    const int64_t own = x->shape().rank();
    places.push_back(own == 0 || own == rank ? Sequence(own) : ToInts(broadcast_dimensions));
    if (std::ssize(places.back()) != own) {
      return InvalidArgument("shapes ", ShapesOf(operands), " differ in rank, so they need broadcast_dimensions");
    }
    for (int64_t d = 0; d < own; ++d) {
      int64_t& size = dims[places.back()[d]];
      if (size == 1) size = x->dims()[d];
      if (x->dims()[d] != 1 && x->dims()[d] != size) {
        return InvalidArgument("shapes ", ShapesOf(operands), " cannot be broadcast together");
      }
    }
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i]->dims() == IntSpan(dims)) continue;
    ASSIGN_OR_RETURN(operands[i], Stretch(operands[i], dims, places[i]));
  }
  return absl::OkStatus();
}

// HLO's broadcast only adds dimensions, so those that are to grow from size 1 are removed first.
absl::StatusOr<HloInstruction*> Graph::Stretch(HloInstruction* x, IntSpan dims, IntSpan places) {
  Ints kept_places = ToInts(places);
  if (std::ssize(places) == x->shape().rank() && AreDimensionsOf(places, std::ssize(dims))) {
    Ints kept;
    for (int64_t d = 0; d < std::ssize(places); ++d) {
      if (x->dims()[d] != 1 || dims[places[d]] == 1) kept.push_back(d);
    }
    if (kept.size() < places.size()) {
      ASSIGN_OR_RETURN(x, Append({HloOpcode::kReshape, Shape(x->type(), Pick(x->dims(), kept))}, {x}));
      kept_places = Pick(places, kept);
    }
  }
  return Append({HloOpcode::kBroadcast, Shape(x->type(), dims), Attributes().SetInts(Attr::kDimensions, kept_places)},
                {x});
}

absl::StatusOr<HloInstruction*> Graph::Append(Operation operation, InstructionSpan operands) {
  std::vector<HloComputation*> callees;
  for (const XlaComputation& callee : operation.callees) {
    if (callee.IsNull()) return InvalidArgument("a computation that it calls is null");
    HloComputation*& copy = callees_[callee.module()];
    if (!copy) copy = module_.AddDeepCopy(*callee.module()->entry_computation());
    callees.push_back(copy);
  }
  auto instruction = std::make_unique<HloInstruction>(operation.opcode, std::move(operation.shape), operands,
                                                      std::move(operation.attributes), callees);
  ASSIGN_OR_RETURN(const Shape shape, InferShape(*instruction));
  // A layout is part of the interface only where the caller states the whole shape.
  const bool is_stated = instruction->Is(HloOpcode::kParameter) || instruction->Is(HloOpcode::kCustomCall) ||
                         instruction->Is(HloOpcode::kInfeed);
  instruction->set_shape(is_stated ? shape : shape.WithDefaultLayout());
  if (!operation.name.empty()) {
    auto origin = std::make_shared<Origin>();
    origin->name = std::move(operation.name);
    instruction->set_origin(std::move(origin));
  }
  return computation_->Add(std::move(instruction));
}

absl::StatusOr<XlaComputation> Graph::Build(int64_t root) const {
  RETURN_IF_ERROR(WithPrefix(Find(root).status(), name(), ": the root: "));
  return WithLargeStack([&]() -> absl::StatusOr<XlaComputation> {
    auto module = std::make_shared<HloModule>(name());
    HloComputation* entry = module->AddDeepCopy(*computation_);
    entry->set_root(entry->instructions()[root]);
    entry->RemoveDeadInstructions();
    module->set_entry_computation(entry);
    module->RemoveDeadComputations();
    RETURN_IF_ERROR(WithPrefix(Verify(*module), name(), ": "));
    return XlaComputation(std::move(module));
  });
}

}  // namespace xla
