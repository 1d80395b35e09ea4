// While the pass runs, a complex array is a tuple instruction of its two parts. Those that only elementwise operations
// and data movement read are left dead. The others carry the parts through tuples, loops and branches.
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/base/status.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/expand/expansions.h"
#include "xla/passes/types/complex_math.h"
#include "xla/passes/types/legalize_types.h"

namespace xla {
namespace {

using formula::Parts;
using formula::Term;
using formula::Terms;

constexpr int64_t kMinPackedElements = 256;  // The parts of less are cheap to take apart, and may live in registers.

Shape PartShape(const Shape& array) { return array.WithType(ComponentType(array.element_type())); }

Shape SplitShape(const Shape& shape) {
  return MapLeaves(shape, [](const Shape& leaf) {
    return IsComplex(leaf.element_type()) ? Shape(std::vector<Shape>(2, PartShape(leaf))) : leaf;
  });
}

// As it lies in memory that others see.
Shape PackedShape(const Shape& array) { return PartShape(array).WithDimensions(Joined(array.dimensions(), {2})); }

// Of a movement or scatter, when its arrays are packed.
Attributes PackedAttributes(const HloInstruction& x) {
  Attributes attributes = x.attributes();
  const auto append = [&](Attr key, int64_t value) { attributes.SetInts(key, Joined(x.ints(key), {value})); };
  if (x.Is(HloOpcode::kTranspose) || x.Is(HloOpcode::kBroadcast)) append(Attr::kDimensions, x.shape().rank());
  if (x.Is(HloOpcode::kGather) || x.Is(HloOpcode::kDynamicSlice)) append(Attr::kSliceSizes, 2);
  if (x.Is(HloOpcode::kGather)) append(Attr::kWindowDims, x.shape().rank());
  if (x.Is(HloOpcode::kScatter)) append(Attr::kWindowDims, x.operand(2)->shape().rank());
  if (x.Is(HloOpcode::kPad)) {
    for (const Attr key : {Attr::kPadLow, Attr::kPadHigh, Attr::kPadInterior}) append(key, 0);
  }
  if (x.Is(HloOpcode::kSlice)) {
    append(Attr::kSliceStarts, 0);
    append(Attr::kSliceLimits, 2);
    append(Attr::kSliceStrides, 1);
  }
  return attributes;
}

Term Join(Parts z) { return z.re.With(formula::FromResults({z.re, z.im})); }

Parts PartsOf(Term split) {
  const Terms parts = Results(split);
  return {parts[0], parts[1]};
}

// Applies `change` to each part of `value` that stands for a complex leaf of `shape`.
Term MapComplexLeaves(Term value, const Shape& shape, absl::FunctionRef<Term(Term, const Shape&)> change) {
  if (IsComplex(shape.element_type())) return change(value, shape);
  if (!shape.IsTuple() || SplitShape(shape) == shape) return value;
  Terms elements = Results(value);
  for (size_t i = 0; i < elements.size(); ++i)
    elements[i] = MapComplexLeaves(elements[i], shape.tuple_shapes(i), change);
  return value.With(value.emitter().Tuple(ToInstructions(elements)));
}

// Puts the leaves of `values` in a row, and takes a value of `shape` back out of such a row.
void AppendLeaves(Term value, Terms& leaves) {
  if (value.type() != TUPLE) return leaves.push_back(value);
  for (const Term& element : Results(value)) AppendLeaves(element, leaves);
}

Term TakeLeaves(const Shape& shape, const Term*& next) {
  if (!shape.IsTuple()) return *next++;
  Terms elements;
  for (const Shape& element : shape.tuple_shapes()) elements.push_back(TakeLeaves(element, next));
  return elements[0].With(elements[0].emitter().Tuple(ToInstructions(elements)));
}

Literal SplitLiteral(const Literal& literal, int part) {
  Literal result(PartShape(literal.shape()));
  const int width = ByteWidth(result.shape().element_type());
  std::byte* bytes = result.mutable_untyped_data();
  for (int64_t i = 0; i < result.shape().elements(); ++i) {
    std::memcpy(bytes + i * width, literal.untyped_data() + (2 * i + part) * width, width);
  }
  return result;
}

Term SplitConstant(Emitter& e, const Literal& literal) {
  Instructions elements;
  for (const Literal& element : literal.tuple_elements()) elements.push_back(SplitConstant(e, element).get());
  if (IsComplex(literal.shape().element_type())) {
    elements = {MakeConstant(e, SplitLiteral(literal, 0)), MakeConstant(e, SplitLiteral(literal, 1))};
  }
  return {e, elements.empty() ? MakeConstant(e, literal) : e.Tuple(elements)};
}

// What was known of the module before it was split.
struct Survey {
  // What each reducer or combiner does, if that is one operation. kCopy stands for taking the second value.
  absl::flat_hash_map<const HloComputation*, std::optional<HloOpcode>> combiners;
  absl::flat_hash_set<const HloComputation*> control_flow;
  // The dimensions of the large arrays that are indexed. They stay packed through control flow, so that touching a few
  // elements does not cost a pass over all.
  absl::flat_hash_set<Ints> indexed;
};

// Writes the next version of one computation, whose callees are done.
class Splitter {
 public:
  Splitter(HloModule& module, HloComputation& computation, const Survey& survey)
      : e_(module, computation),
        own_boundary_(&computation == module.entry_computation()   ? kOutside
                      : survey.control_flow.contains(&computation) ? kControlFlow
                                                                   : kNone),
        survey_(survey) {}

  absl::Status Run() {
    HloComputation& computation = e_.computation();
    const HloInstruction* root = computation.root();
    for (const Instructions& users : computation.Users())
      is_computed_with_.push_back(std::ranges::any_of(
          users, [](auto* user) { return !HasTrait(user->opcode(), kMovesData) && !user->Is(HloOpcode::kTuple); }));
    const std::vector<std::unique_ptr<HloInstruction>> old = computation.TakeInstructions();
    for (const std::unique_ptr<HloInstruction>& x : old) {
      e_.set_origin(x->origin());
      operands_.clear();
      for (const HloInstruction* operand : x->operands()) operands_.push_back(versions_[operand->id()]);
      versions_.push_back(Split(*x));
      if (!versions_.back().get()) {
        return Unimplemented(x->Where(), ": ", OpcodeName(x->opcode()), " is not defined for complex numbers");
      }
    }
    const Term result = versions_[root->id()];
    computation.set_root(Cross(own_boundary_, result, root->shape(), &Splitter::Pack).get());
    computation.RemoveDeadInstructions();
    return absl::OkStatus();
  }

 private:
  enum Boundary : uint8_t { kNone, kControlFlow, kOutside };

  bool IsPackedAt(Boundary boundary, const Shape& array) const {
    return IsComplex(array.element_type()) &&
           (boundary == kOutside || (boundary == kControlFlow && survey_.indexed.contains(ToInts(array.dimensions()))));
  }

  Term Pack(Term split) {
    const auto known = packed_.find(split.get());
    return known != packed_.end() ? known->second : Stack(Results(split), Results(split)[0].rank());
  }

  Term Unpack(Term packed) {
    const Term split = Join({Unstack(packed, packed.rank() - 1, 0), Unstack(packed, packed.rank() - 1, 1)});
    packed_[split.get()] = packed;
    return split;
  }

  Term Cross(Boundary boundary, Term value, const Shape& shape, Term (Splitter::*change)(Term)) {
    if (std::ranges::none_of(shape.Leaves(), [&](const Shape& leaf) { return IsPackedAt(boundary, leaf); }))
      return value;
    return MapComplexLeaves(value, shape, [&](Term leaf, const Shape& array) {
      return IsPackedAt(boundary, array) ? (this->*change)(leaf) : leaf;
    });
  }

  // Whether the operation can move whole numbers, and they are in memory side by side.
  bool MovesPacked(const HloInstruction& x) const {
    if (x.Is(HloOpcode::kUninitialized)) return IsPackedAt(kControlFlow, x.shape());
    if (x.Is(HloOpcode::kScatter)) {
      const std::optional<HloOpcode> combiner = survey_.combiners.at(x.callee());
      if (x.shape().IsTuple() || (combiner != HloOpcode::kAdd && combiner != HloOpcode::kCopy)) return false;
    } else if (!x.Is(HloOpcode::kPrefixScan) &&  // It is a sum, for which the parts are just one more dimension.
               (!HasTrait(x.opcode(), kMovesData) || x.shape().IsTuple() ||
                (x.Is(HloOpcode::kBroadcast) && is_computed_with_[x.id()]))) {
      return false;
    }
    if (x.Is(HloOpcode::kPad)) {
      const Literal* value = SplatValue(*x.operand(1));
      if (!value || SplitLiteral(*value, 0).GetBits(0) != SplitLiteral(*value, 1).GetBits(0)) return false;
    }
    if (IsUpdate(x)) return IsPackedAt(kControlFlow, x.shape());
    return std::max(x.operand(0)->shape().elements(), x.shape().elements()) >= kMinPackedElements &&
           std::ranges::any_of(operands_, [&](Term operand) { return packed_.contains(operand.get()); });
  }

  Term MovePacked(const HloInstruction& x) {
    for (int64_t i = 0; i < x.operand_count(); ++i) {
      if (!IsComplex(x.operand(i)->type())) continue;
      operands_[i] = x.Is(HloOpcode::kPad) && i == 1 ? PartsOf(operands_[i]).re : Pack(operands_[i]);
    }
    if (x.Is(HloOpcode::kTranspose) && x.type() == C64 && !HasTrait(operands_[0].get()->opcode(), kMovesData)) {
      // As one word, a number is transposed in registers like any other.
      HloInstruction* words = e_.Make(HloOpcode::kBitcast, Shape(U64, x.operand(0)->dims()), {operands_[0].get()});
      return Unpack({e_, e_.Make(HloOpcode::kBitcast, PackedShape(x.shape()),
                                 {MakeTranspose(e_, words, x.ints(Attr::kDimensions))})});
    }
    if (x.Is(HloOpcode::kDynamicSlice) || x.Is(HloOpcode::kDynamicUpdateSlice))
      operands_.push_back(Like(operands_.back(), 0));
    std::vector<HloComputation*> callees;
    if (x.Is(HloOpcode::kScatter)) {
      const PrimitiveType type = ComponentType(x.type());
      const bool adds = survey_.combiners.at(x.callee()) == HloOpcode::kAdd;
      callees = {MakeScalarCallee(e_.module(), x.callee()->name(), {type, type},
                                  [&](const Terms& two) { return Terms{adds ? two[0] + two[1] : two[1]}; })};
    }
    return Unpack(
        {e_, e_.Make(x.opcode(), PackedShape(x.shape()), ToInstructions(operands_), PackedAttributes(x), callees)});
  }

  Term Remake(const HloInstruction& x, Shape shape, const Terms& operands, HloComputation* callee = nullptr) {
    return {e_, e_.Make(x.opcode(), std::move(shape), ToInstructions(operands), x.attributes(),
                        callee ? absl::Span<HloComputation* const>(&callee, 1) : x.callees())};
  }

  // For an operation that treats the two parts alike and apart.
  Term OnEachPart(const HloInstruction& x, HloComputation* callee = nullptr) {
    const auto on_part = [&](int part) {
      Terms operands = operands_;
      for (Term& operand : operands) operand = operand.type() == TUPLE ? Results(operand)[part] : operand;
      return Remake(x, PartShape(x.shape()), operands, callee);
    };
    return Join({on_part(0), on_part(1)});
  }

  Term AcrossBoundary(const HloInstruction& x, Boundary boundary) {
    for (int64_t i = 0; i < x.operand_count(); ++i)
      operands_[i] = Cross(boundary, operands_[i], x.operand(i)->shape(), &Splitter::Pack);
    const Shape shape = MapLeaves(x.shape(), [&](const Shape& leaf) {
      return IsPackedAt(boundary, leaf) ? PackedShape(leaf) : SplitShape(leaf);
    });
    const Term packed = x.Is(HloOpcode::kFft)
                            ? Term(e_, e_.Make(HloOpcode::kPackedFft, shape, ToInstructions(operands_), x.attributes()))
                            : Remake(x, shape, operands_);
    return Cross(boundary, packed, x.shape(), &Splitter::Unpack);
  }

  // Whether it adds up whole rows from zero, which need not be taken apart for that.
  bool SumsPackedRows(const HloInstruction& x) const {
    const HloInstruction& start = *x.operand(1);
    return x.operand_count() == 2 && packed_.contains(operands_[0].get()) &&
           survey_.combiners.at(x.callee()) == HloOpcode::kAdd &&
           !Contains(x.ints(Attr::kDimensions), x.operand(0)->shape().rank() - 1) && start.Is(HloOpcode::kConstant) &&
           start.literal() == Literal::FromInteger(start.type(), 0);
  }

  // All four real products of two matrices as one, which reads the numbers as they lie in memory.
  Term PackedDot(const HloInstruction& x) {
    const int64_t lhs_rank = x.operand(0)->shape().rank() - std::ssize(x.ints(Attr::kLhsContractingDims));
    Ints dims = Joined(x.dims(), {2});
    dims.insert(dims.begin() + lhs_rank, 2);
    const Term all = Remake(x, Shape(ComponentType(x.type()), dims), {Pack(operands_[0]), Pack(operands_[1])});
    const auto part = [&](int a, int b) { return Unstack(Unstack(all, all.rank() - 1, b), lhs_rank, a); };
    return Join({part(0, 0) - part(1, 1), part(0, 1) + part(1, 0)});
  }

  // With the second operand as 2 by 2 real blocks, the product gives its numbers as they lie in memory.
  Term BlockDot(const HloInstruction& x) {
    const Parts b = PartsOf(operands_[1]);
    const int64_t rank = b.re.rank();
    const Term blocks = formula::Stack({formula::Stack({b.re, b.im}, rank), formula::Stack({-b.im, b.re}, rank)}, rank);
    Attributes attributes = x.attributes();
    attributes.SetInts(Attr::kLhsContractingDims,
                       Joined(x.ints(Attr::kLhsContractingDims), {x.operand(0)->shape().rank()}));
    attributes.SetInts(Attr::kRhsContractingDims, Joined(x.ints(Attr::kRhsContractingDims), {rank}));
    return Unpack({e_, e_.Make(HloOpcode::kDot, PackedShape(x.shape()), {Pack(operands_[0]).get(), blocks.get()},
                               std::move(attributes))});
  }

  Term MatrixProduct(const HloInstruction& x) {
    constexpr int64_t kMinPackedExtent = 8, kMinDepthForFewer = 12;
    if (x.Is(HloOpcode::kDot) && packed_.contains(operands_[0].get()) && packed_.contains(operands_[1].get())) {
      const IntSpan lhs = x.operand(0)->dims();
      const int64_t depth = Product(Pick(lhs, x.ints(Attr::kLhsContractingDims)));
      const int64_t outer = Product(Pick(lhs, x.ints(Attr::kLhsBatchDims))) * depth;
      const int64_t rhs = x.operand(1)->shape().elements();
      const int64_t extent = std::min(x.operand(0)->shape().elements(), rhs) / std::max<int64_t>(outer, 1);
      if (extent > 1 && 4 * rhs <= x.shape().elements()) return BlockDot(x);
      if (extent >= (depth >= kMinDepthForFewer ? 2 : kMinPackedExtent)) return PackedDot(x);
    }
    const Parts a = PartsOf(operands_[0]);
    const Parts b = PartsOf(operands_[1]);
    const auto product = [&](Term lhs, Term rhs) { return Remake(x, PartShape(x.shape()), {lhs, rhs}); };
    return Join({product(a.re, b.re) - product(a.im, b.im), product(a.re, b.im) + product(a.im, b.re)});
  }

  // The callee of `x` with a parameter and a result for each part.
  HloComputation* FlatCallee(const HloInstruction& x) {
    const HloComputation& callee = *x.callee();
    // A comparator takes each operand twice in a row, so there the parts of its two numbers alternate.
    const size_t group = x.Is(HloOpcode::kSort) ? 2 : 1;
    std::vector<PrimitiveType> types;
    std::vector<Ints> places(callee.parameters().size());
    for (size_t first = 0; first < places.size(); first += group) {
      for (const Shape& leaf : callee.parameter(first)->shape().Leaves()) {
        for (size_t i = first; i < first + group; ++i) {
          places[i].push_back(static_cast<int64_t>(types.size()));
          types.push_back(leaf.element_type());
        }
      }
    }
    return MakeScalarCallee(e_.module(), callee.name(), types, [&](const Terms& parameters) {
      Terms arguments;
      for (const Ints& place : places) {
        arguments.push_back(place.size() == 1 ? parameters[place[0]]
                                              : Join({parameters[place[0]], parameters[place[1]]}));
      }
      Terms leaves;
      for (const Term& result : MapElements(callee, arguments)) AppendLeaves(result, leaves);
      return leaves;
    });
  }

  // A reduce, reduce-window, scatter or sort takes the parts as arrays of their own.
  Term WithCallee(const HloInstruction& x) {
    if (!x.Is(HloOpcode::kSort) && survey_.combiners.at(x.callee()) == HloOpcode::kAdd) {
      return OnEachPart(x, MakeBinaryComputation(e_.module(), HloOpcode::kAdd, ComponentType(x.type())));
    }
    Terms leaves;
    for (const Term& operand : operands_) AppendLeaves(operand, leaves);
    const Shape shape = SplitShape(x.shape());
    const Terms results = Results(Remake(x, Shape(shape.Leaves()), leaves, FlatCallee(x)));
    const Term* next = results.data();
    return TakeLeaves(shape, next);
  }

  // Gives no instruction if the operation has no complex form.
  Term Elementwise(const HloInstruction& x) {
    const PrimitiveType component = ComponentType(x.type());
    if (x.Is(HloOpcode::kComplex)) return Join({operands_[0], operands_[1]});
    if (x.Is(HloOpcode::kSelect)) return OnEachPart(x);
    if (!IsComplex(x.operand(0)->type())) {
      const Term real = Convert(operands_[0], component);
      return Join({real, Like(real, 0)});
    }
    std::vector<Parts> parts;
    for (const Term& operand : operands_) parts.push_back(PartsOf(operand));
    const Parts z = parts[0];
    switch (x.opcode()) {
      case HloOpcode::kReal:
        return z.re;
      case HloOpcode::kImag:
        return z.im;
      case HloOpcode::kAbs:
        return Magnitude(z);
      case HloOpcode::kCompare:
        return CompareParts(x.as<ComparisonDirection>(Attr::kDirection), z, parts[1]);
      case HloOpcode::kConvert:
        if (x.type() == PRED) return (z.re != 0) | (z.im != 0);
        return IsComplex(x.type()) ? Join({Convert(z.re, component), Convert(z.im, component)})
                                   : Convert(z.re, x.type());
      default:
        const std::optional<Parts> result = ApplyToParts(x.opcode(), parts);
        return result ? Join(*result) : Term();
    }
  }

  // A sum treats the parts alike, so its operands need not be taken apart.
  bool AddsPacked(const HloInstruction& x) const {
    return (x.Is(HloOpcode::kAdd) || x.Is(HloOpcode::kSubtract) || x.Is(HloOpcode::kNegate)) &&
           x.shape().elements() >= kMinPackedElements && !is_computed_with_[x.id()] &&
           std::ranges::all_of(operands_, [&](Term operand) { return packed_.contains(operand.get()); });
  }

  Term AddPacked(const HloInstruction& x) {
    for (Term& operand : operands_) operand = Pack(operand);
    return Unpack(Remake(x, PackedShape(x.shape()), operands_));
  }

  Term Split(const HloInstruction& x) {
    switch (x.opcode()) {
      case HloOpcode::kParameter:
        return AcrossBoundary(x, own_boundary_);
      case HloOpcode::kGetTupleElement:
        return {e_, e_.Element(operands_[0].get(), x.integer(Attr::kIndex))};
      case HloOpcode::kConditional:
      case HloOpcode::kWhile:
        return AcrossBoundary(x, survey_.control_flow.contains(x.callee()) ? kControlFlow : kNone);
      case HloOpcode::kCommunicate:
      case HloOpcode::kCsrProduct:
      case HloOpcode::kCustomCall:
      case HloOpcode::kMatrixRoutine:
      case HloOpcode::kFft:
      case HloOpcode::kInfeed:
      case HloOpcode::kOutfeed:
        return AcrossBoundary(x, kOutside);
      case HloOpcode::kConstant:
        return SplitConstant(e_, x.literal());
      default:
        break;
    }
    const bool takes_complex = std::ranges::any_of(x.operands(), IsComplex, &HloInstruction::type);
    if (!takes_complex && !IsComplex(x.type())) return Remake(x, SplitShape(x.shape()), operands_);
    if (x.IsElementwise()) return AddsPacked(x) ? AddPacked(x) : Elementwise(x);
    if (MovesPacked(x)) return MovePacked(x);
    if (HasTrait(x.opcode(), kMovesData)) return OnEachPart(x);
    switch (x.opcode()) {
      case HloOpcode::kPrefixScan:
      case HloOpcode::kUninitialized:
        return OnEachPart(x);
      case HloOpcode::kIota: {
        const Term real = Remake(x, PartShape(x.shape()), {});
        return Join({real, Like(real, 0)});
      }
      case HloOpcode::kDot:
      case HloOpcode::kConvolution:
        return MatrixProduct(x);
      case HloOpcode::kReduce:
        return SumsPackedRows(x) ? Unpack(Reduce(HloOpcode::kAdd, Pack(operands_[0]), PartsOf(operands_[1]).re,
                                                 x.ints(Attr::kDimensions)))
                                 : WithCallee(x);
      case HloOpcode::kReduceWindow:
      case HloOpcode::kScatter:
      case HloOpcode::kSort:
        return WithCallee(x);
      case HloOpcode::kTopK:
        return {};
      default:
        return Remake(x, SplitShape(x.shape()), operands_);
    }
  }

  Emitter e_;
  const Boundary own_boundary_;
  const Survey& survey_;
  absl::flat_hash_map<const HloInstruction*, Term> packed_;  // By the tuple of its parts.
  std::vector<bool> is_computed_with_;                       // By old id: whether some user does more than move it.
  Terms versions_;                                           // By old id.
  Terms operands_;                                           // Of the instruction in hand.
};

absl::StatusOr<bool> SplitModule(HloModule& module) {
  if (!UsesType(module, IsComplex)) return false;
  Survey survey;
  for (const HloComputation* computation : ControlFlowComputations(module)) {
    survey.control_flow.insert(computation);
    for (const HloInstruction* x : computation->instructions()) {
      if (!IsUpdate(*x) && !x->Is(HloOpcode::kDynamicSlice) && !x->Is(HloOpcode::kGather)) continue;
      const HloInstruction& array = *x->operand(0);
      if (IsComplex(array.type()) && array.shape().elements() >= kMinPackedElements)
        survey.indexed.insert(ToInts(array.dims()));
    }
  }
  for (size_t i = 0, count = module.computations().size(); i < count; ++i) {
    HloComputation& computation = *module.computations()[i];
    const bool overwrites = computation.parameters().size() == 2 && computation.root() == computation.parameter(1);
    survey.combiners[&computation] = overwrites ? HloOpcode::kCopy : PlainReducer(computation);
    RETURN_IF_ERROR(Splitter(module, computation, survey).Run());
  }
  module.RemoveDeadComputations();
  return true;
}

}  // namespace

Pass SplitComplex() { return {"split-complex", SplitModule}; }

}  // namespace xla
