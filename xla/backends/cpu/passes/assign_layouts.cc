#include "xla/backends/cpu/passes/assign_layouts.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "xla/analysis/loop_analysis.h"
#include "xla/analysis/match.h"
#include "xla/backends/cpu/schedule/scheduler.h"
#include "xla/base/interruption.h"
#include "xla/fusion/fusion_groups.h"
#include "xla/fusion/nest.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {
namespace {

using loops::Access;
using loops::CoordinatesOf;
using loops::LoopNest;

// Costs are in vector instructions. A new layout is a little over a plain load, so that it is chosen only for a gain.
constexpr double kNewLayoutCost = 1.25;
constexpr double kTransposedVectorCost = 12;
constexpr int64_t kMinReuseForCopy = 16;
constexpr int64_t kMaxRecordElements = 256;  // A longer stride makes a copy miss the cache.
constexpr int64_t kMinBatch = 16;
constexpr size_t kMaxBatchesTried = 3;
constexpr double kMaxShareOfCost = 0.9;  // For such a layout to be taken. The model does not see its many streams.
constexpr int64_t kMaxInvariantCopyBytes = 32 << 20;
constexpr int64_t kMinTouchedShare = 8;  // A nest has a say in the layout of an array if it touches an eighth of it.
constexpr int64_t kMinTripsForCopy = 4;
constexpr std::string_view kRelayout = "relayout";

// Arrays that must have one layout: a value, or all the names of one piece of loop state.
struct LayoutClass {
  int parent;
  bool is_settled = false;
  Ints minor = {};  // The dimensions that were moved to the minor end, the innermost last.
};

Shape WithMinor(const Shape& shape, IntSpan minor) {
  Ints order = Joined(Complement(shape.rank(), minor), minor);
  std::ranges::reverse(order);
  return shape.WithLayout(order);
}

// Whether neighbours along a dimension of the nest are neighbours in an array of this shape.
bool IsContiguous(const LoopNest& nest, const Access& access, const Shape& shape, int64_t dim) {
  loops::IndexPool& pool = nest.pool();
  const loops::Index variable = nest.variables()[dim];
  return pool.Stride(pool.WithoutClamps(pool.Dot(access.point, shape.strides()), variable), variable) == 1;
}

// The dimensions of the array that must be innermost for a vector axis to be contiguous. None if no layout does that.
Ints MinorFor(const LoopNest& nest, const Access& access, IntSpan axis) {
  Ints minor;
  for (const int64_t dim : axis) {
    for (int64_t d = 0; d < std::ssize(access.point); ++d) {
      if (nest.pool().DependsOn(access.point[d], nest.variables()[dim]) && !Contains(minor, d)) minor.push_back(d);
    }
  }
  return !minor.empty() && IsContiguous(nest, access, WithMinor(nest.ShapeOf(access), minor), axis.back()) ? minor
                                                                                                           : Ints();
}

// Whether any layout will do, so long as all the arrays have it; or it is a copy, which may as well transpose.
bool IsIndifferent(const LoopNest& nest) {
  if (nest.reductions().empty() && nest.inner_operations() == 0 && nest.accesses().size() == 2) return true;
  return nest.reductions().empty() && std::ranges::all_of(nest.accesses(), [&](const Access& access) {
           if (access.kind == Access::kNumber) return false;
           const IntSpan dims = nest.ShapeOf(access).dimensions();
           return Product(dims) == 1 ||
                  (Product(dims) == nest.iterations() && CoordinatesOf(dims, access.point) == nest.variables());
         });
}

// Whether so many runs of the access leave most of its array alone.
bool TouchesLittle(const LoopNest& nest, const Access& access, int64_t runs = 1) {
  int64_t touched = 1;
  for (size_t i = 0; i < nest.variables().size(); ++i) {
    const auto follows = [&](loops::Index index) { return nest.pool().DependsOn(index, nest.variables()[i]); };
    if (std::ranges::any_of(access.point, follows)) touched *= nest.space().extents[i];
  }
  return nest.ShapeOf(access).elements() / kMinTouchedShare / runs > touched;
}

// What a value is a copy of in another layout, or null.
HloInstruction* SourceOfCopy(const HloInstruction& x) {
  const HloInstruction* copy = x.Is(HloOpcode::kGetTupleElement) ? x.operand(0) : nullptr;
  return copy && copy->Is(HloOpcode::kFusion) && copy->callee()->name() == kRelayout ? copy->operand(0) : nullptr;
}

HloInstruction* CopyInto(Emitter& emitter, HloInstruction* array, const Shape& shape) {
  if (array->shape() == shape) return array;
  if (HloInstruction* source = SourceOfCopy(*array)) return CopyInto(emitter, source, shape);
  if (array->Is(HloOpcode::kUninitialized)) return emitter.Make(HloOpcode::kUninitialized, shape);
  HloComputation* fused = emitter.module().AddComputation(std::string(kRelayout));
  HloInstruction* copy = fused->Add(HloOpcode::kCopy, shape, {fused->AddParameter(array->shape())});
  fused->Add(HloOpcode::kTuple, Shape(std::vector{shape}), {copy});
  return emitter.Element(emitter.Make(HloOpcode::kFusion, fused->root()->shape(), {array}, {}, {fused}), 0);
}

// Makes before the loop the copies that its body makes of invariant arrays, one for each array and layout.
void HoistCopies(HloInstruction& loop, Emitter& emitter) {
  HloComputation& body = *loop.callee(1);
  Instructions state(loop.operand(0)->operands().begin(), loop.operand(0)->operands().end());
  const int64_t old_count = std::ssize(state);
  absl::flat_hash_map<std::pair<int64_t, Shape>, int64_t> made;
  Ints slot_of(body.size(), -1);
  for (const HloInstruction* x : body.instructions()) {
    const int64_t slot = SourceOfCopy(*x) ? SlotRead(*SourceOfCopy(*x)) : -1;
    if (slot < 0 || !IsInvariant(loop, slot)) continue;
    const auto [place, is_new] = made.try_emplace({slot, x->shape()}, std::ssize(state));
    if (is_new) state.push_back(CopyInto(emitter, state[slot], x->shape()));
    slot_of[x->id()] = place->second;
  }
  if (made.empty()) return;
  loop.set_operand(0, emitter.Tuple(state));
  loop.set_shape(loop.operand(0)->shape());
  for (HloComputation* callee : loop.callees()) callee->parameter(0)->set_shape(loop.shape());
  HloInstruction* parameter = body.parameter(0);
  const HloInstruction* root = body.root();
  Instructions reads;
  Rewrite(emitter.module(), body, [&](HloInstruction& x, Emitter& inside) -> HloInstruction* {
    if (slot_of[x.id()] < 0 && &x != root) return nullptr;
    for (int64_t slot = old_count + std::ssize(reads); slot < std::ssize(state); ++slot)
      reads.push_back(inside.Element(parameter, slot));
    if (&x != root) return reads[slot_of[x.id()] - old_count];
    Instructions next(x.operands().begin(), x.operands().end());
    next.insert(next.end(), reads.begin(), reads.end());
    return inside.Tuple(next);
  });
}

class LayoutAssigner {
 public:
  LayoutAssigner(HloModule& module, const Machine& machine)
      : module_(module), machine_(machine), computations_(ControlFlowComputations(module)) {}

  bool Run() {
    for (const HloComputation* computation : computations_) Survey(*computation);
    FindStacks();
    for (const auto& [fusion, nest] : fusions_) {
      for (int64_t i = 0; nest->update() && i < ArrayCount(*nest->update()); ++i)
        Union({fusion, i}, KeyOf(*UpdatedOperand(*nest, i)));
    }
    for (const HloComputation* computation : computations_) Constrain(*computation);
    std::ranges::stable_sort(fusions_, std::greater(), [&](const auto& entry) {
      return std::pair(!IsIndifferent(*entry.second), runs_.at(entry.first) *
                                                          static_cast<double>(entry.second->iterations()) *
                                                          (entry.second->is_scatter() ? machine_.vector_bytes / 4 : 1));
    });
    ChooseBatches();
    if (!changed_) return false;
    for (const HloComputation* computation : computations_) {
      for (HloInstruction* value : computation->instructions()) {
        if (value->Is(HloOpcode::kFusion)) Apply(*value);
        if (value->shape().IsArray()) value->set_shape(ShapeOf(*value));
      }
    }
    for (HloComputation* computation : computations_) {
      Rewrite(module_, *computation, [&](HloInstruction& instruction, Emitter& emitter) -> HloInstruction* {
        Connect(instruction, emitter);
        return nullptr;
      });
    }
    for (auto computation = computations_.rbegin(); computation != computations_.rend(); ++computation) {
      Rewrite(module_, **computation, [](HloInstruction& x, Emitter& emitter) -> HloInstruction* {
        if (x.Is(HloOpcode::kWhile)) HoistCopies(x, emitter);
        return nullptr;
      });
    }
    module_.RemoveDeadComputations();
    return true;
  }

 private:
  // An element of a tuple is known by the tuple and its index, so that all its get-tuple-elements agree.
  using Key = std::pair<const HloInstruction*, int64_t>;
  static Key KeyOf(const HloInstruction& value) {
    return value.Is(HloOpcode::kGetTupleElement) ? Key(value.operand(0), value.integer(Attr::kIndex)) : Key(&value, -1);
  }

  static Key KeyOf(const LoopNest& nest, const Access& access) {
    return access.kind == Access::kWrite ? Key(&nest.fusion(), access.array) : KeyOf(*OperandOf(nest, access));
  }

  LayoutClass NewClass(Key key, int number) const {
    const HloInstruction& x = *key.first;
    return {number, !x.Is(HloOpcode::kFusion) && !x.Is(HloOpcode::kUninitialized) && !loops_.contains(&x)};
  }

  LayoutClass& ClassOf(Key key) {
    const auto [place, is_new] = numbers_.try_emplace(key, classes_.size());
    if (is_new) classes_.push_back(NewClass(key, place->second));
    int number = place->second;
    while (classes_[number].parent != number)
      number = classes_[number].parent = classes_[classes_[number].parent].parent;
    return classes_[number];
  }

  void Union(Key a, Key b) {
    const LayoutClass& other = ClassOf(b);
    LayoutClass& joint = ClassOf(a);
    joint.is_settled = joint.is_settled || other.is_settled;
    classes_[other.parent].parent = joint.parent;
  }

  Shape ShapeOf(const HloInstruction& value) { return WithMinor(value.shape(), ClassOf(KeyOf(value)).minor); }

  void Survey(const HloComputation& computation) {
    const double runs = runs_.try_emplace(computation.root(), 1).first->second;
    for (HloInstruction* instruction : computation.instructions()) {
      runs_[instruction] = runs;
      if (instruction->Is(HloOpcode::kFusion))
        fusions_.emplace_back(instruction, std::make_unique<LoopNest>(*instruction));
      if (!instruction->Is(HloOpcode::kWhile)) continue;
      const int64_t known = instruction->integer(Attr::kTripCount);
      const int64_t trips = known == 0 ? kMinReuseForCopy : known;
      for (const HloComputation* callee : instruction->callees())
        runs_[callee->root()] = runs * static_cast<double>(trips);
      for (const HloInstruction* x : instruction->callee(1)->instructions()) {
        if (SlotRead(*x) >= 0 && IsInvariant(*instruction, SlotRead(*x)) && trips >= kMinTripsForCopy)
          invariants_.insert(x);
        loop_of_[x] = instruction;
      }
      states_.insert({instruction->operand(0), instruction->callee(1)->root()});
      loop_of_root_[instruction->callee(1)->root()] = instruction;
      loops_.insert({instruction, instruction->callee(0)->parameter(0), instruction->callee(1)->parameter(0)});
    }
  }

  static const HloInstruction* UpdatedOperand(const LoopNest& nest, int64_t output) {
    return nest.fusion().operand(nest.update()->operand(output)->integer(Attr::kIndex));
  }

  // The operand that an access reads or updates, or else null.
  static const HloInstruction* OperandOf(const LoopNest& nest, const Access& access) {
    if (access.kind == Access::kRead) return nest.fusion().operand(access.array);
    if (access.kind == Access::kNumber || !nest.update()) return nullptr;
    return UpdatedOperand(nest, access.array);
  }

  // A stack is a loop's state of which each trip touches a little, such as the inputs and outputs of a scan.
  void FindStacks() {
    absl::flat_hash_set<Key> others;
    for (const auto& [fusion, nest] : fusions_) {
      for (const Access& access : nest->accesses()) {
        const HloInstruction* array = OperandOf(*nest, access);
        if (array && SlotRead(*array) >= 0 && loop_of_.contains(array))
          (TouchesLittle(*nest, access) ? stacks_ : others).emplace(loop_of_.at(array), SlotRead(*array));
      }
    }
    for (const Key& key : others) stacks_.erase(key);
  }

  // Whether it is state that is worth a copy into another layout before its loop, and one back. A stack is passed over
  // only once, and so is all that independent trips have.
  bool RepaysCopies(Key key) const {
    return key.first->Is(HloOpcode::kWhile) && !key.first->integer(Attr::kIndependentTrips) && !stacks_.contains(key) &&
           !IsSharedResult(key);
  }

  // Whether an inner loop's state is a result of the independent trips around it, each of which writes only its block.
  bool IsSharedResult(Key state) const {
    const auto outer = loop_of_.find(state.first);
    if (outer == loop_of_.end() || !outer->second->integer(Attr::kIndependentTrips) || state.second < 0) return false;
    const int64_t slot = SlotRead(*state.first->operand(0)->operand(state.second));
    return slot >= 0 && !IsInvariant(*outer->second, slot);
  }

  void Constrain(const HloComputation& computation) {
    const bool is_body = states_.contains(computation.root());
    for (const HloInstruction* instruction : computation.instructions()) {
      if (instruction->Is(HloOpcode::kFusion) || instruction->Is(HloOpcode::kGetTupleElement)) continue;
      if (instruction->Is(HloOpcode::kWhile)) {
        for (int64_t i = 0; i < instruction->operand(0)->operand_count(); ++i) {
          Union({instruction, i}, {instruction->callee(0)->parameter(0), i});
          Union({instruction, i}, {instruction->callee(1)->parameter(0), i});
          if (!RepaysCopies({instruction, i})) Union({instruction, i}, KeyOf(*instruction->operand(0)->operand(i)));
        }
      } else if (is_body && instruction == computation.root()) {
        for (int64_t i = 0; i < instruction->operand_count(); ++i) {
          const Key next = KeyOf(*instruction->operand(i));
          if (!RepaysCopies(next)) Union({computation.parameter(0), i}, next);
        }
      } else if (!states_.contains(instruction)) {
        for (const HloInstruction* operand : instruction->operands()) {
          if (!RepaysCopies(KeyOf(*operand))) ClassOf(KeyOf(*operand)).is_settled = true;
        }
      }
    }
  }

  bool IsLarge(const Shape& shape) const { return shape.bytes() > machine_.level2_bytes / 2; }

  // A large array in a new layout often just moves the transposition to its other users. So it gets a dimension
  // innermost only if the whole program gains, with all the arrays that have one of that length.
  void ChooseBatches() {
    const std::deque<LayoutClass> open = classes_;
    const auto choose_all = [&] {
      std::ranges::copy(open, classes_.begin());
      // Those that were first met since have no other members.
      for (const auto& [key, number] : numbers_) {
        if (number >= std::ssize(open)) classes_[number] = NewClass(key, number);
      }
      copies_.clear();
      made_.clear();
      double cost = 0;
      for (const auto& [fusion, nest] : fusions_) cost += runs_.at(fusion) * Choose(*fusion, *nest);
      return cost;
    };
    double least = choose_all();
    bool is_current = true;
    for (const int64_t length : Ints(wanted_)) {
      batches_.push_back(length);
      const double cost = choose_all();
      is_current = cost < kMaxShareOfCost * least;
      if (is_current) {
        least = cost;
      } else {
        batches_.pop_back();
      }
    }
    if (!is_current) choose_all();
  }

  // Returns the cost of the nest with its layouts.
  double Choose(HloInstruction& fusion, const LoopNest& nest) {
    StopIfInterrupted();
    const auto class_of = [&](const Access& access) -> LayoutClass& { return ClassOf(KeyOf(nest, access)); };
    const auto can_change = [&](const Access& access) {
      return !class_of(access).is_settled && !TouchesLittle(nest, access, TripsOverStack(nest, access));
    };
    const auto relayout_cost = [&](const Access& access, IntSpan axis) -> std::optional<double> {
      const Shape& shape = nest.ShapeOf(access);
      const Ints minor = IsContiguous(nest, access, shape, axis.back()) ? Ints() : MinorFor(nest, access, axis);
      if (minor.empty() || !AskForMinor(shape, minor.back())) return std::nullopt;
      return can_change(access) ? kNewLayoutCost : CostThroughCopy(nest, access, minor);
    };
    Apply(fusion);
    const auto [axis, cost, access_costs] = BestVectorAxis(nest, machine_, relayout_cost);
    for (size_t i = 0; i < access_costs.size(); ++i) {
      const Access& access = nest.accesses()[i];
      if (access.kind == Access::kNumber) continue;
      const Ints minor = MinorFor(nest, access, axis);
      // An array that is read element by element should at least be read line by line.
      const Shape& shape = nest.ShapeOf(access);
      const bool is_walked = shape.bytes() > machine_.level1_bytes && !TouchesLittle(nest, access) &&
                             shape.elements() >= nest.iterations() / kMinReuseForCopy;
      if (minor.empty() && !is_walked) continue;
      std::optional<double> relaid = axis.empty() ? std::nullopt : relayout_cost(access, axis);
      if (relaid > std::max(access_costs[i], kNewLayoutCost)) relaid.reset();
      if (relaid && can_change(access)) {
        class_of(access).minor = minor;
      } else if (relaid) {
        copies_[{&fusion, access.array}] = minor;
        made_.try_emplace({KeyOf(nest, access), minor});
      }
      changed_ |= relaid.has_value();
      // A loop's own nests have the last word on its state. One that reads the result may then need a copy.
      if (class_of(access).is_settled || access.kind != Access::kRead || !RepaysCopies(KeyOf(nest, access))) {
        class_of(access).is_settled = true;
      } else if (!TouchesLittle(nest, access)) {
        copies_.try_emplace({&fusion, access.array}, class_of(access).minor);
      }
    }
    return cost;
  }

  // Those of the loop, if the access is to one of its stacks; or else 1.
  int64_t TripsOverStack(const LoopNest& nest, const Access& access) const {
    const HloInstruction* array = OperandOf(nest, access);
    const auto loop = loop_of_.find(array);
    const bool is_stack = loop != loop_of_.end() && stacks_.contains({loop->second, SlotRead(*array)});
    return is_stack ? std::max<int64_t>(loop->second->integer(Attr::kTripCount), 1) : 1;
  }

  // Whether the dimension may be innermost. If not, ChooseBatches learns of the wish.
  bool AskForMinor(const Shape& shape, int64_t dim) {
    const int64_t length = shape.dimensions()[dim];
    if (!IsLarge(shape) || Contains(batches_, length)) return true;
    if (length >= kMinBatch && wanted_.size() < kMaxBatchesTried && !Contains(wanted_, length))
      wanted_.push_back(length);
    return false;
  }

  // Of a read from a transposed copy, with its share of making that. Nothing if the array is best read as it is.
  std::optional<double> CostThroughCopy(const LoopNest& nest, const Access& access, const Ints& minor) const {
    if (access.kind != Access::kRead || nest.update() || TouchesLittle(nest, access)) return std::nullopt;
    const Shape& shape = nest.ShapeOf(access);
    const bool is_invariant = invariants_.contains(OperandOf(nest, access));
    if (is_invariant && shape.bytes() > kMaxInvariantCopyBytes) return std::nullopt;
    // A second copy of a loop's invariant array competes with the first for the first-level cache.
    if (made_.contains({KeyOf(nest, access), minor}) || shape.elements() <= nest.iterations() / kMinReuseForCopy ||
        (is_invariant && shape.elements() <= nest.iterations() && shape.bytes() <= machine_.level1_bytes * 3 / 8)) {
      return kNewLayoutCost;
    }
    // Otherwise a copy only spares gathers, since it is made by transposing squares.
    const int64_t lanes = machine_.vector_bytes / ByteWidth(shape.element_type()),
                  stride = shape.strides()[minor.back()];
    if (stride <= machine_.max_shuffled_stride || stride > kMaxRecordElements ||
        Product(Pick(shape.dimensions(), minor)) < 4 * lanes)
      return std::nullopt;
    const int64_t reads = nest.CountReads(access.array);
    if (reads == 1 && nest.reductions().empty()) return std::nullopt;  // The nest can read squares itself.
    const double share = static_cast<double>(shape.elements()) / static_cast<double>(reads * nest.iterations());
    return kNewLayoutCost + kTransposedVectorCost * share / (is_invariant ? kMinTripsForCopy : 1);
  }

  // Shows the fusion the layouts that were chosen so far.
  void Apply(HloInstruction& fusion) {
    if (!changed_) return;
    for (HloInstruction* operand : fusion.operands()) operand->set_shape(ShapeOf(*operand));
    std::vector<Shape> outputs = fusion.shape().tuple_shapes();
    for (int64_t i = 0; i < outputs.size(); ++i) outputs[i] = WithMinor(outputs[i], ClassOf({&fusion, i}).minor);
    fusion.set_shape(Shape(std::move(outputs)));
  }

  // Copies each operand that is not laid out as its user needs.
  void Connect(HloInstruction& user, Emitter& emitter) {
    if (user.Is(HloOpcode::kFusion)) {
      for (int i = 0; i < user.operand_count(); ++i) {
        const auto copy = copies_.find({&user, i});
        if (copy != copies_.end()) {
          HloInstruction*& made = made_[{KeyOf(*user.operand(i)), copy->second}];
          if (!made) made = CopyInto(emitter, user.operand(i), WithMinor(user.operand(i)->shape(), copy->second));
          user.set_operand(i, made);
        }
        user.callee()->parameter(i)->set_shape(user.operand(i)->shape());
      }
    } else if (user.Is(HloOpcode::kWhile)) {
      Instructions state(user.operand(0)->operands().begin(), user.operand(0)->operands().end());
      for (int64_t i = 0; i < state.size(); ++i) {
        state[i] = CopyInto(emitter, state[i], WithMinor(state[i]->shape(), ClassOf({&user, i}).minor));
      }
      user.set_operand(0, emitter.Tuple(state));
      user.set_shape(user.operand(0)->shape());
    } else if (const auto loop = loop_of_root_.find(&user); loop != loop_of_root_.end()) {
      for (int64_t i = 0; i < user.operand_count(); ++i)
        user.set_operand(i, CopyInto(emitter, user.operand(i),
                                     WithMinor(user.operand(i)->shape(), ClassOf({loop->second, i}).minor)));
    } else if (!user.Is(HloOpcode::kGetTupleElement) && !states_.contains(&user)) {
      for (int64_t i = 0; i < user.operand_count(); ++i) {
        HloInstruction* operand = user.operand(i);
        if (operand->shape().IsArray())
          user.set_operand(i, CopyInto(emitter, operand, operand->shape().WithDefaultLayout()));
      }
    }
  }

  HloModule& module_;
  const Machine& machine_;
  std::vector<HloComputation*> computations_;
  std::vector<std::pair<HloInstruction*, std::unique_ptr<LoopNest>>> fusions_;
  absl::flat_hash_set<const HloInstruction*> loops_;   // The whiles, and the parameters of their computations.
  absl::flat_hash_set<const HloInstruction*> states_;  // The tuples that loops start from, and their bodies' roots.
  absl::flat_hash_set<const HloInstruction*> invariants_;
  absl::flat_hash_map<const HloInstruction*, double> runs_;  // An estimate of how often each runs.
  absl::flat_hash_map<Key, int> numbers_;
  std::deque<LayoutClass> classes_;
  absl::flat_hash_map<const HloInstruction*, const HloInstruction*> loop_of_;  // For the instructions of bodies.
  // A body does not know its root while it is rewritten.
  absl::flat_hash_map<const HloInstruction*, const HloInstruction*> loop_of_root_;
  absl::flat_hash_set<Key> stacks_;
  absl::flat_hash_map<Key, Ints> copies_;  // The minor dimensions of those that fusions read, by operand.
  absl::flat_hash_map<std::pair<Key, Ints>, HloInstruction*> made_;  // By array and those dimensions.
  // The lengths of dimensions that may be innermost in large arrays, and of those that the heaviest nests asked for.
  Ints batches_, wanted_;
  bool changed_ = false;
};

}  // namespace

Pass AssignLayouts(const Machine& machine) {
  return {"assign-layouts", [machine](HloModule& module) { return LayoutAssigner(module, machine).Run(); }};
}

}  // namespace xla::cpu
