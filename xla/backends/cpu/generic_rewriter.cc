#include "xla/backends/cpu/generic_rewriter.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/backends/cpu/generic_arithmetic.h"
#include "xla/backends/cpu/generic_views.h"
#include "xla/backends/cpu/library_calls.h"
#include "xla/loops/elements.h"
#include "xla/loops/nest.h"
#include "xla/passes/plain_reducer.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;

// Room for one operation on a narrow float, which takes some twenty. It also bounds the recursion here.
constexpr int kMostInstructions = 64;
// Each new map costs LLVM about as much as the whole program would.
constexpr int kMostMaps = 2;
// Of the work that a fusion would do better or not at all. A few hundred runs lose less than one compilation costs.
constexpr int64_t kMostWastedCycles = 20'000;
// Each call costs tens of nanoseconds, which a longer program would rather not pay on every run.
constexpr int kMostArithmeticCalls = 4;
// A larger array takes long enough to repay a loop that is made for it.
constexpr int64_t kMostMapElements = 1 << 18;
constexpr int64_t kMostCostBoundByMemory = 10;  // In vector instructions.
constexpr int64_t kCyclesPerRow = 12;
constexpr int64_t kBytesPerCycle = 16;
constexpr int64_t kCyclesPerIndex = 4;

Ints Fields(const Arithmetic& operation) {
  return {static_cast<int64_t>(operation.opcode), operation.operand_type, operation.result_type,
          static_cast<int64_t>(operation.direction)};
}

void AppendAxes(Ints& config, const std::vector<MoveAxis>& axes) {
  config.push_back(std::ssize(axes));
  for (const auto& [size, from, to] : axes) config.insert(config.end(), {size, from, to});
}

int64_t MoveCycles(const std::vector<MoveAxis>& axes, int width) {
  int64_t rows = 1;
  for (size_t i = 0; i + 1 < axes.size(); ++i) rows *= axes[i].size;
  const MoveAxis& row = axes.back();
  if (RepeatsRow(axes)) return kCyclesPerRow + rows * row.size * width / kBytesPerCycle;
  return rows * (kCyclesPerRow + (row.IsDense() ? row.size * width / kBytesPerCycle : row.size));
}

// Skips what leaves the elements in their order, or spreads a single one.
const HloInstruction& Elements(const HloInstruction& x) {
  const bool skips = x.Is(kReshape) || x.Is(kCopy) || (x.Is(kBroadcast) && x.operand(0)->shape().elements() == 1);
  return skips ? Elements(*x.operand(0)) : x;  // NOLINT(bugprone-return-const-ref-from-parameter): it is in a module.
}

// Writes the program anew, beside the old one.
class GenericRewriter {
 public:
  // Without `splits_arithmetic`, all elementwise work becomes maps.
  GenericRewriter(HloModule& module, bool splits_arithmetic)
      : module_(module),
        splits_arithmetic_(splits_arithmetic),
        e_(module, *module.AddComputation(module.entry_computation()->name())) {}

  // Null if the old one is better.
  HloComputation* Run() {
    const HloComputation& entry = *module_.entry_computation();
    for (const HloInstruction* parameter : entry.parameters()) Stored(*parameter);
    e_.computation().set_root(Stored(*entry.root()));
    // Several calls pass their values through memory, so all their work counts.
    const bool is_good = is_possible_ && maps_ <= kMostMaps && arithmetic_calls_ <= kMostArithmeticCalls &&
                         (maps_ == 0 || arithmetic_calls_ == 0) &&
                         (calls_ > 1 ? cycles_ : wasted_cycles_) <= kMostWastedCycles;
    return is_good ? &e_.computation() : nullptr;
  }

 private:
  // The new instruction that has the value of `x` in memory.
  HloInstruction* Stored(const HloInstruction& x) {
    if (const auto found = stored_.find(&x); found != stored_.end()) return found->second;
    HloInstruction* made = Make(x);
    return stored_[&x] = made;
  }

  HloInstruction* Make(const HloInstruction& x) {
    if (x.shape().IsArray() && x.shape().elements() > 0) {
      if (x.IsElementwise()) return Elementwise(x);
      if (IsMove(x)) return Move(x, PiecesOf(x));
      if (HloInstruction* call = x.Is(kReduce) ? Fold(x) : x.Is(kGather) || x.Is(kScatter) ? Indexed(x) : nullptr)
        return call;
      if (x.Is(kIota) && x.dims()[x.integer(Attr::kDimension)] <= kMostWastedCycles) return Iota(x);
    }
    calls_ += x.Is(kCustomCall);
    is_possible_ &= x.Is(kParameter) || x.Is(kConstant) || x.Is(kTuple) || x.Is(kGetTupleElement) || x.Is(kReshape) ||
                    x.Is(kCustomCall);
    Instructions operands;
    for (const HloInstruction* operand : x.operands()) operands.push_back(Stored(*operand));
    return e_.Copy(x, operands);
  }

  HloInstruction* Call(const HloInstruction& x, std::string_view target, InstructionSpan operands, IntSpan config,
                       absl::Span<HloComputation* const> callees = {}) {
    ++calls_;
    cycles_ += config[0];
    e_.set_origin(x.origin());
    return e_.Make(kCustomCall, x.shape(), operands,
                   Attributes().SetString(Attr::kTarget, target).SetInts(Attr::kIntegerConfig, config), callees);
  }

  HloInstruction* Iota(const HloInstruction& iota) {
    const int64_t dimension = iota.integer(Attr::kDimension);
    Literal counts(Shape(iota.type(), {iota.dims()[dimension]}));
    for (int64_t i = 0; i < iota.dims()[dimension]; ++i) counts.SetInteger(i, i);
    HloInstruction* constant = e_.Make(kConstant, counts.shape(), {}, Attributes().SetLiteral(counts));
    stored_[constant] = constant;
    View from = {constant, Ints(iota.dims().size())};
    from.strides[dimension] = 1;
    return Move(iota, {{from, Whole(iota), ToInts(iota.dims())}});
  }

  HloInstruction* Move(const HloInstruction& x, const std::vector<Piece>& pieces) {
    const int width = ByteWidth(x.type());
    Instructions operands;
    const auto operand = [&](const HloInstruction* array) {
      operands.push_back(Stored(*array));
      return std::ssize(operands) - 1;
    };
    Ints config = {0, width};
    for (const Piece& piece : pieces) {
      is_possible_ &= Product(piece.sizes) > 0;
      if (!is_possible_) break;
      config.push_back(operand(piece.from.array));
      for (const View* view : {&piece.from, &piece.to}) {
        config.insert(config.end(), {view->offset, std::ssize(view->starts)});
        for (const auto& [index, highest, stride] : view->starts)
          config.insert(config.end(), {operand(index), index->type(), highest, stride});
      }
      const std::vector<MoveAxis> axes = AxesOf(piece);
      AppendAxes(config, axes);
      const int64_t cycles = MoveCycles(axes, width);
      config[0] += cycles;
      if (axes.size() > 1 || !axes.back().IsDense()) wasted_cycles_ += cycles;
    }
    return Call(x, kMoveTarget, operands, config);
  }

  HloInstruction* Elementwise(const HloInstruction& x) {
    const Arithmetic operation = {x.opcode(), x.operands().back()->type(), x.type(),
                                  x.as<ComparisonDirection>(Attr::kDirection)};
    if (!splits_arithmetic_ || x.integer(Attr::kTotalOrder) || !FindArithmeticLoop(operation)) return Map(x);
    const int64_t elements = x.shape().elements();
    const int64_t cycles = elements * ByteWidth(operation.operand_type) / kBytesPerCycle *
                           (x.Is(kMaximum) || x.Is(kMinimum) || x.Is(kSqrt) ? 8 : 1);
    Ints config = Joined({cycles, elements}, Fields(operation));
    Instructions operands;
    for (const HloInstruction* operand : x.operands()) {
      operands.push_back(Stored(Elements(*operand)));
      config.push_back(int64_t{ByteWidth(operand->type())} * (operands.back()->shape().elements() == 1 ? 1 : -1));
    }
    ++arithmetic_calls_;
    wasted_cycles_ += cycles;
    return Call(x, kArithmeticTarget, operands, config);
  }

  HloInstruction* Fold(const HloInstruction& reduce) {
    const HloInstruction& array = *reduce.operand(0);
    const Arithmetic operation = {PlainReducer(*reduce.callee()).value_or(kCopy), reduce.type(), reduce.type()};
    if (!FindArithmeticLoop(operation) || array.shape().elements() == 0) return nullptr;
    // A solver may stop on two equal norms, so an inner product keeps the order and rounding that fusions give it.
    if (array.Is(kMultiply) && IsFloat(array.type()) &&
        std::ranges::none_of(array.operands(), [](auto* x) { return x->Is(kBroadcast); }))
      return nullptr;
    // The reduced dimensions go first.
    const IntSpan reduced = reduce.ints(Attr::kDimensions);
    const Ints order = Joined(reduced, Complement(array.shape().rank(), reduced));
    const Ints sizes = Pick(array.dims(), order);
    Piece piece = {ViewOf(array), {nullptr, Shape(array.type(), sizes).strides()}, sizes};
    piece.from.strides = Pick(piece.from.strides, order);
    const std::vector<MoveAxis> axes = AxesOf(piece);
    const bool is_in_order = piece.from.array == &array && axes.size() == 1 && axes[0].from == 1;
    HloInstruction* rows = is_in_order ? Stored(array) : Move(array, {piece});
    const int64_t length = reduce.shape().elements();
    const int64_t cycles = 2 * array.shape().bytes() / kBytesPerCycle *
                           (operation.opcode == kMaximum || operation.opcode == kMinimum ? 4 : 1);
    ++arithmetic_calls_;
    wasted_cycles_ += cycles;
    return Call(reduce, kFoldTarget, {rows, Stored(*reduce.operand(1))},
                Joined({cycles, array.shape().elements() / length, length}, Fields(operation)));
  }

  // A gather or scatter whose index vectors, and whose windows, lie one after the other.
  HloInstruction* Indexed(const HloInstruction& x) {
    const HloInstruction& array = *x.operand(0);
    const HloInstruction& indices = *x.operand(1);
    const HloInstruction& windows = x.Is(kGather) ? x : *x.operand(2);
    const IntSpan window_dims = x.ints(Attr::kWindowDims);
    const int64_t batch_rank = windows.shape().rank() - std::ssize(window_dims);
    if ((indices.type() != S32 && indices.type() != S64) || !x.ints(Attr::kOperandBatchingDims).empty() ||
        x.integer(Attr::kIndexVectorDim) != batch_rank || (!window_dims.empty() && window_dims[0] != batch_rank) ||
        windows.shape().elements() == 0 || array.shape().elements() == 0)
      return nullptr;
    Ints sizes(array.shape().rank(), 1);
    const Ints spanned = Complement(array.shape().rank(), x.ints(Attr::kCollapsedDims));
    for (size_t i = 0; i < spanned.size(); ++i) sizes[spanned[i]] = windows.dims()[window_dims[i]];
    const std::vector<MoveAxis> axes = AxesOf({Whole(array), {nullptr, Shape(x.type(), sizes).strides()}, sizes});
    const int width = ByteWidth(x.type());
    const int64_t count = windows.shape().elements() / Product(sizes);
    const int64_t cycles = count * (kCyclesPerIndex + (Product(sizes) > 1 ? MoveCycles(axes, width) : 0));
    Ints config = {cycles, width, count, indices.type(), std::ssize(x.ints(Attr::kIndexMap))};
    for (int64_t dim : x.ints(Attr::kIndexMap))
      config.insert(config.end(), {array.dims()[dim] - sizes[dim], array.shape().strides()[dim]});
    AppendAxes(config, axes);
    wasted_cycles_ += cycles;
    if (x.Is(kGather)) return Call(x, kGatherTarget, {Stored(array), Stored(indices)}, config);

    const Arithmetic operation = {PlainReducer(*x.callee()).value_or(kCopy), x.type(), x.type()};
    const bool overwrites = x.callee()->root() == x.callee()->parameter(1);
    if (axes.size() > 1 || axes[0].from != 1 || !(overwrites || FindArithmeticLoop(operation))) return nullptr;
    config[0] += array.shape().bytes() / kBytesPerCycle;
    config.push_back(array.shape().bytes());
    return Call(x, kScatterTarget, {Stored(array), Stored(indices), Stored(windows)},
                Joined(config, Fields(operation)));
  }

  struct MapBody {
    HloComputation& computation;
    Instructions operands = {};  // Each has as many elements as the result, or one.
    absl::flat_hash_map<const HloInstruction*, HloInstruction*> scalars = {};
    int64_t cost = 0;
    int operations = 0;
  };

  HloInstruction* Scalar(const HloInstruction& x, MapBody& body) {
    if (&Elements(x) != &x) return Scalar(Elements(x), body);
    if (const auto found = body.scalars.find(&x); found != body.scalars.end()) return found->second;
    const Shape shape(x.type(), {});
    const bool is_inline = x.IsElementwise() || (x.Is(kConstant) && x.dims().empty());
    body.cost += is_inline ? loops::OperationCost(x.opcode()) : 1;
    body.operations += x.IsElementwise();
    if (!is_inline) {
      body.operands.push_back(Stored(x));
      return body.scalars[&x] = body.computation.AddParameter(shape);
    }
    Instructions operands;
    for (const HloInstruction* operand : x.operands()) operands.push_back(Scalar(*operand, body));
    return body.scalars[&x] = body.computation.Add(x.opcode(), shape, operands, x.attributes());
  }

  HloInstruction* Map(const HloInstruction& x) {
    MapBody body = {*module_.AddComputation("element")};
    body.computation.set_root(Scalar(x, body));
    ++maps_;
    const int64_t elements = x.shape().elements();
    is_possible_ &= elements <= kMostMapElements;
    // Two vector instructions a cycle, each on twice as many bytes as a move takes.
    const int64_t cycles = body.cost * x.shape().WithType(F32).bytes() / (4 * kBytesPerCycle);
    // A fusion hides the latency of a chain by working on several registers at once.
    if (body.operations > 1 && body.cost > kMostCostBoundByMemory) wasted_cycles_ += cycles / 3;
    return Call(x, kMapTarget, body.operands, {cycles, elements}, {&body.computation});
  }

  HloModule& module_;
  bool splits_arithmetic_;
  Emitter e_;
  absl::flat_hash_map<const HloInstruction*, HloInstruction*> stored_;
  bool is_possible_ = true;
  int calls_ = 0;
  int maps_ = 0;
  int arithmetic_calls_ = 0;
  int64_t cycles_ = 0;
  int64_t wasted_cycles_ = 0;
};

}  // namespace

Pass UseGenericKernels() {
  return {"use-generic-kernels", [](HloModule& module) {
            const HloComputation& entry = *module.entry_computation();
            // These calls never work in place, which is what a donation asks for.
            if (entry.size() > kMostInstructions || entry.HasSideEffect() || !module.aliases().empty()) return false;
            HloComputation* rewritten = GenericRewriter(module, /*splits_arithmetic=*/true).Run();
            if (!rewritten) rewritten = GenericRewriter(module, /*splits_arithmetic=*/false).Run();
            if (rewritten) module.set_entry_computation(rewritten);
            module.RemoveDeadComputations();
            return rewritten != nullptr;
          }};
}

loops::Function MapFunction(const HloInstruction& map, int vector_bytes) {
  int width = 1;
  for (const HloInstruction* x : map.callee()->instructions()) width = std::max(width, ByteWidth(x->type()));
  const int64_t elements = map.shape().elements();
  const int lanes = elements >= vector_bytes / width ? vector_bytes / width : 1;

  loops::Builder b;
  const loops::Index lane = b.BeginLanes(lanes, lanes);
  const loops::Value begin = b.Pure({loops::OpKind::kTaskBound, {S64}, {}, {0}});
  const loops::Value end = b.Pure({loops::OpKind::kTaskBound, {S64}, {}, {1}});
  b.For(begin, end, lanes, {}, [&](loops::Value first, const loops::Values&) {
    // The last vector moves back to end with the range. The result overlaps no operand, so the repeats do no harm.
    if (lanes > 1) first = b.Binary(kMinimum, first, b.Binary(kSubtract, end, b.Integer(lanes)));
    const loops::Index offset = b.pool().Add(b.Bind({0, kMostMapElements}, first), lane);
    loops::Values arguments;
    for (const HloInstruction* operand : map.operands()) {
      const bool is_whole = operand->shape().elements() == elements;
      arguments.push_back(b.Load(b.AddBuffer(), operand->type(), is_whole ? offset : loops::Index::kZero));
    }
    const loops::Value result = loops::Apply(b, *map.callee(), arguments)[0];
    b.Store(b.AddBuffer(), offset, result);
    return loops::Values();
  });
  return b.Finish();
}

}  // namespace xla::cpu
