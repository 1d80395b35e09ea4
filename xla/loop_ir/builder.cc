#include "xla/loop_ir/builder.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

namespace xla::loops {
namespace {

bool ReadsMemory(const Op& op) { return op.kind == OpKind::kLoad || op.kind == OpKind::kGather; }

}  // namespace

PrimitiveType IndexType(Range range) {
  return std::max(-range.min, range.max) < std::numeric_limits<int32_t>::max() ? S32 : S64;
}

Index VaryingPart(IndexPool& pool, Index offset, Index lane) {
  Index varying = Index::kZero;
  for (const auto [atom, factor] : pool[offset].terms) {
    if (pool.DependsOn(atom, lane)) varying = pool.Add(varying, atom, factor);
  }
  return varying;
}

int64_t TableSize(IndexPool& pool, Index offset, Index lane, int64_t lanes) {
  int64_t size = 1;
  for (const auto [atom, factor] : pool[VaryingPart(pool, offset, lane)].terms) {
    // Only a variable is sure to reach both ends of its range.
    if (pool[atom].kind != IndexPool::Kind::kVariable || pool[atom].range.min != 0 || factor < 0) return 0;
    size += factor * (atom == lane ? lanes - 1 : pool[atom].range.max);
  }
  return size;
}

Runs CoverWithRuns(Ints offsets) {
  std::ranges::sort(offsets);
  const uint64_t span = offsets.back() - offsets.front() + 1;
  // LLVM would load another length in small parts.
  Runs runs = {static_cast<int>(span < offsets.size() ? std::bit_floor(span) : offsets.size()), {}};
  for (const int64_t offset : offsets) {
    if (runs.starts.empty() || offset >= runs.starts.back() + runs.length)
      runs.starts.push_back(std::min(offset, offsets.back() + 1 - runs.length));
  }
  return runs;
}

Builder::Builder(bool narrow_indices) : narrow_indices_(narrow_indices) { OpenBlock(); }
Builder::~Builder() = default;

Function Builder::Finish() {
  RemoveDeadOps(function_);
  return std::move(function_);
}

Value Builder::Place(Op op, int depth) {
  const Value value = op_count();
  if (op.type.lanes > 1) op.piece_lanes = piece_lanes_;
  function_.ops.push_back(std::move(op));
  depths_.push_back(depth);
  blocks_.push_back(open_blocks_[depth]);
  // A loop joins its parent only when it is complete, so what is hoisted out of it lands before it.
  function_.blocks[open_blocks_[depth]].ops.push_back(value);
  return value;
}

bool Builder::IsVisible(Value value) const {
  return depths_[value] < open_blocks_.size() && open_blocks_[depths_[value]] == blocks_[value];
}

Value Builder::Share(Op op, int least_depth) {
  if (op.type.lanes > 1) op.piece_lanes = piece_lanes_;
  auto [place, is_new] = shared_.try_emplace(op);
  if (!is_new && IsVisible(place->second) && !(ReadsMemory(op) && place->second < fence_position_))
    return place->second;
  int depth = least_depth;
  for (Value operand : op.operands) depth = std::max(depth, depths_[operand]);
  return place->second = Place(std::move(op), depth);
}

Value Builder::Pure(Op op) { return Share(std::move(op), 0); }
Value Builder::Append(Op op) { return Place(std::move(op), static_cast<int>(open_blocks_.size()) - 1); }

Value Builder::AddBuffer(Buffer buffer) {
  function_.buffers.push_back(buffer);
  return Pure({.kind = OpKind::kBuffer, .numbers = {std::ssize(function_.buffers) - 1}});
}

Value Builder::Constant(Type type, uint64_t bits) {
  return Pure({.kind = OpKind::kConstant, .type = type, .numbers = {static_cast<int64_t>(bits)}});
}

Value Builder::Elementwise(HloOpcode opcode, PrimitiveType result, Values operands) {
  int lanes = 1;
  for (Value operand : operands) lanes = std::max(lanes, type(operand).lanes);
  for (Value& operand : operands) operand = Splat(operand, lanes);
  return Pure(
      {.kind = OpKind::kElementwise, .type = {result, lanes}, .operands = std::move(operands), .opcode = opcode});
}

Value Builder::Narrowed(Value value) {
  const Op& wide = op(value);
  if (wide.type.element != S64) return kNoValue;
  if (wide.kind == OpKind::kConstant && IndexType({wide.numbers[0] + (wide.numbers[0] < 0), wide.numbers[0]}) == S32)
    return Constant({S32}, static_cast<uint32_t>(wide.numbers[0]));
  const bool widens = wide.kind == OpKind::kElementwise && wide.opcode == HloOpcode::kConvert;
  return widens && type(wide.operands[0]).element == S32 ? wide.operands[0] : kNoValue;
}

Value Builder::Compare(ComparisonDirection direction, Value a, Value b, bool total_order) {
  const int lanes = std::max(type(a).lanes, type(b).lanes);
  // Positions are 64 bits wide in many programs, and nearly always fit half as many registers.
  if (const Value x = lanes > 1 ? Narrowed(a) : kNoValue, y = x == kNoValue ? x : Narrowed(b); y != kNoValue)
    std::tie(a, b) = std::pair(x, y);
  return Pure({OpKind::kElementwise,
               {PRED, lanes},
               {Splat(a, lanes), Splat(b, lanes)},
               {static_cast<int64_t>(direction), total_order},
               HloOpcode::kCompare});
}

Value Builder::Convert(Value value, PrimitiveType to) {
  return type(value).element == to ? value : Elementwise(HloOpcode::kConvert, to, {value});
}

Value Builder::Splat(Value value, int lanes) {
  if (type(value).lanes == lanes) return value;
  const Type vector = {type(value).element, lanes};
  if (op(value).kind == OpKind::kConstant) return Constant(vector, op(value).numbers[0]);
  return Pure({OpKind::kSplat, vector, {value}});
}

Value Builder::Shuffle(Value a, Value b, IntSpan lanes) {
  const Type result = {type(a).element, static_cast<int>(lanes.size())};
  if (result == type(a) && IsSequence(lanes)) return a;
  return Pure({OpKind::kShuffle, result, {a, b}, {lanes.begin(), lanes.end()}});
}

Index Builder::Bind(Range range, Value value, int64_t scale, absl::Span<const Index> depends_on) {
  const Index variable = pool_.Variable(range, depends_on);
  bindings_[variable] = {value, scale};
  return variable;
}

Index Builder::BeginLanes(int lanes, int lanes_in_register) {
  piece_lanes_ = lanes_in_register;
  lanes_ = lanes;
  return lane_ = Bind({0, lanes - 1}, kNoValue);
}

Value Builder::MaterializeAtom(Index atom, PrimitiveType type) {
  if (const auto found = atoms_.find({atom, type}); found != atoms_.end() && IsVisible(found->second))
    return found->second;
  const IndexPool::Node& node = pool_[atom];
  Value value = kNoValue;
  if (atom == lane_) {
    value = Pure({OpKind::kLanes, {type, lanes_}});
  } else if (node.kind == IndexPool::Kind::kVariable) {
    const auto [bound, scale] = bindings_.at(atom);
    value = scale == 1 ? bound : Binary(HloOpcode::kDivide, Convert(bound, U64), Constant({U64}, scale));
  } else {
    const Range range = pool_[node.operand].range;
    const bool is_narrow = (narrow_indices_ || pool_.DependsOn(atom, lane_)) &&
                           std::max({-range.min, range.max, node.divisor}) < std::numeric_limits<int32_t>::max();
    if (node.kind == IndexPool::Kind::kClamp) {
      const PrimitiveType wide = is_narrow ? S32 : S64;
      value = Materialize(node.operand, wide);
      if (range.min < node.range.min) value = Binary(HloOpcode::kMaximum, value, Constant({wide}, node.range.min));
      if (range.max > node.range.max) value = Binary(HloOpcode::kMinimum, value, Constant({wide}, node.range.max));
    } else {
      const PrimitiveType wide = is_narrow ? U32 : U64;
      value = Binary(node.kind == IndexPool::Kind::kDiv ? HloOpcode::kDivide : HloOpcode::kRemainder,
                     Materialize(node.operand, wide), Constant({wide}, node.divisor));
    }
  }
  return atoms_[{atom, type}] = Convert(value, type);
}

std::vector<std::pair<Value, int64_t>> Builder::MaterializeTerms(Index index, PrimitiveType type) {
  std::vector<std::pair<Value, int64_t>> terms;
  for (const auto [atom, factor] : pool_[index].terms) {
    const auto bound = bindings_.find(atom);
    if (atom != lane_ && bound != bindings_.end() && factor % bound->second.scale == 0) {
      terms.emplace_back(Convert(bound->second.value, type), factor / bound->second.scale);
    } else {
      terms.emplace_back(MaterializeAtom(atom, type), factor);
    }
  }
  std::ranges::stable_sort(terms, {}, [&](const auto& term) { return depths_[term.first]; });
  return terms;
}

Value Builder::Materialize(Index index, PrimitiveType type) {
  Value sum = Constant({type}, pool_[index].constant);
  bool is_zero = pool_[index].constant == 0;
  for (const auto& [value, factor] : MaterializeTerms(index, type)) {
    const Value term = factor == 1 ? value : Binary(HloOpcode::kMultiply, value, Constant({type}, factor));
    sum = std::exchange(is_zero, false) ? term : Binary(HloOpcode::kAdd, sum, term);
  }
  return sum;
}

Value Builder::Address(Value buffer, PrimitiveType element, Index offset) {
  if (narrow_indices_) {
    // One step, as wide as all terms allow, from which LLVM learns the alignment.
    int64_t step = 0;
    for (const auto [atom, factor] : pool_[offset].terms) step = std::gcd(step, factor);
    if (step == 0) return buffer;
    const Index varying = pool_.Affine(offset, 1, -pool_[offset].constant);
    const Value index = Materialize(pool_.Div(varying, step), IndexType(pool_[varying].range));
    return Pure({OpKind::kAddress, {}, {buffer, index}, {step * ByteWidth(element)}});
  }
  // One step per term, so that each is hoisted as far as it can go.
  for (const auto& [value, factor] : MaterializeTerms(offset, S64)) {
    buffer = Pure({OpKind::kAddress, {}, {buffer, value}, {factor * ByteWidth(element)}});
  }
  return buffer;
}

Value Builder::Load(Value buffer, PrimitiveType element, Index offset, Value mask) {
  const int64_t constant = pool_[offset].constant;
  if (const std::optional<int64_t> stride = pool_.Stride(offset, lane_)) {
    const Value address = Address(buffer, element, pool_.Add(offset, lane_, -*stride));
    const Values operands = mask == kNoValue ? Values{address} : Values{address, Splat(mask, lanes_)};
    return Share({OpKind::kLoad, {element, *stride == 0 ? 1 : lanes_}, operands, {constant, *stride}}, fence_depth_);
  }
  const Index varying = VaryingPart(pool_, offset, lane_);
  const Value offsets = Splat(Materialize(varying, IndexType(pool_[varying].range)), lanes_);
  Value address = Address(buffer, element, pool_.Add(offset, varying, -1));
  if (constant != 0) address = Pure({OpKind::kAddress, {}, {address, Integer(constant)}, {ByteWidth(element)}});
  return Share({OpKind::kGather, {element, lanes_}, {address, offsets}, {TableSize(pool_, offset, lane_, lanes_)}},
               fence_depth_);
}

void Builder::Store(Value buffer, Index offset, Value value) {
  const int64_t stride = pool_.Stride(offset, lane_).value();
  const Value address = Address(buffer, type(value).element, pool_.Add(offset, lane_, -stride));
  Append({OpKind::kStore, {}, {address, stride == 0 ? value : Splat(value, lanes_)}, {pool_[offset].constant, stride}});
}

void Builder::Prefetch(Value buffer, PrimitiveType element, Index offset, int line_bytes) {
  if (pool_.Stride(offset, lane_) != 1) return;
  const Value address = Address(buffer, element, pool_.Add(offset, lane_, -1));
  for (int byte = 0; byte < lanes_ * ByteWidth(element); byte += line_bytes) {
    Append({OpKind::kPrefetch, {}, {address}, {pool_[offset].constant * ByteWidth(element) + byte}});
  }
}

void Builder::Fence() {
  fence_depth_ = static_cast<int>(open_blocks_.size()) - 1;
  fence_position_ = op_count();
}

void Builder::OpenBlock() {
  open_blocks_.push_back(static_cast<int>(function_.blocks.size()));
  function_.blocks.emplace_back();
}

int Builder::CloseBlock() {
  const int block = open_blocks_.back();
  open_blocks_.pop_back();
  if (fence_depth_ >= open_blocks_.size()) Fence();
  return block;
}

Values Builder::For(Value begin, Value end, int64_t step, const Values& initial,
                    absl::FunctionRef<Values(Value counter, const Values& carried)> body) {
  Op loop = {OpKind::kFor, {}, {begin, end}, {step}};
  OpenBlock();
  const Value counter = Append({OpKind::kCarried, type(begin)});
  Values carried;
  for (Value value : initial) {
    loop.operands.push_back(value);
    carried.push_back(Append({OpKind::kCarried, type(value)}));
  }
  function_.blocks[open_blocks_.back()].ops.clear();
  Values yields = body(counter, carried);
  for (size_t i = 0; i < yields.size(); ++i) yields[i] = Splat(yields[i], type(initial[i]).lanes);
  loop.body = CloseBlock();
  carried.insert(carried.begin(), counter);
  function_.blocks[loop.body].carried = std::move(carried);
  function_.blocks[loop.body].yields = yields;
  Append(std::move(loop));
  for (Value& value : yields) value = Append({OpKind::kResult, type(value), {value}});
  return yields;
}

void Builder::Region(Op op, absl::FunctionRef<void()> body) {
  OpenBlock();
  Fence();
  body();
  op.body = CloseBlock();
  Append(std::move(op));
}

void Builder::If(Value condition, absl::FunctionRef<void()> body) { Region({OpKind::kIf, {}, {condition}}, body); }
void Builder::Specialize(Value condition, absl::FunctionRef<void()> body) {
  OpenBlock();
  body();
  Append({.kind = OpKind::kIf, .operands = {condition}, .body = CloseBlock()});
}

Index Builder::Pin(Index index, Range range) {
  return Bind(range, Append({OpKind::kElementwise, {S64}, {Materialize(index), Integer(0)}, {}, HloOpcode::kAdd}));
}

void Builder::While(absl::FunctionRef<void()> body) { Region({OpKind::kWhile}, body); }

}  // namespace xla::loops
