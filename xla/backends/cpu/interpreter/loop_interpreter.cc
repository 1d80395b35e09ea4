#include "xla/backends/cpu/interpreter/loop_interpreter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "xla/backends/cpu/interpreter/operation_table.h"
#include "xla/loop_ir/elementwise_loop.h"

namespace xla::cpu {
namespace {

using loops::Op;
using loops::OpKind;
using loops::Value;

CpuFunction FindOperation(int64_t machine, uint64_t key) {
  const absl::Span<const CompiledOperation> all = CompiledOperations();
  const auto name = [](const CompiledOperation& x) { return std::pair(x.machine, x.key); };
  const auto* found = std::ranges::lower_bound(all, std::pair(machine, key), {}, name);
  return found != all.end() && name(*found) == std::pair(machine, key) ? found->loop : nullptr;
}

// Copies, for each lane i, an element from `from(i)` to `to(i)`.
void MoveLanes(int width, int lanes, auto to, auto from) {
  const auto move = [&](auto constant_width) {
    for (int i = 0; i < lanes; ++i) std::memcpy(to(i), from(i), constant_width);
  };
  if (width == 4) return move(std::integral_constant<size_t, 4>());
  if (width == 8) return move(std::integral_constant<size_t, 8>());
  width == 1 ? move(std::integral_constant<size_t, 1>()) : move(std::integral_constant<size_t, 2>());
}

auto Spaced(auto* first, int64_t step) {
  return [=](int lane) { return first + lane * step; };
}

}  // namespace

// One call. Recurses as deep as the function's loops nest.
class LoopInterpreter::Frame {
 public:
  Frame(const LoopInterpreter& code, CallContext* context, void* const* buffers, int64_t begin, int64_t end)
      : code_(code),
        ops_(code.function_.ops.data()),
        slots_(code.slots_.data()),
        context_(context),
        buffers_(buffers),
        bounds_{begin, end},
        memory_(std::make_unique_for_overwrite<std::byte[]>(code.frame_bytes_)) {
    std::memset(memory_.get(), 0, code.value_bytes_);  // Operations also compute the lanes that fill a vector.
  }

  // Whether it came to the block's end. If not, it leaves a `while`, or else the function with `status`.
  bool Run(const loops::Block& block) {
    for (const Value value : block.ops) {
      const Op& op = ops_[value];
      if (op.type.element != TOKEN) {
        Compute(op, slots_[value]);
      } else if (!Execute(op, value)) {
        return false;
      }
    }
    return true;
  }

  CallStatus status = CallStatus::kOk;

 private:
  std::byte* At(Value value) const { return memory_.get() + slots_[value].offset; }
  template <typename T>
  T& Scalar(Value value) const {
    return *reinterpret_cast<T*>(At(value));
  }
  std::byte* Address(const Op& op, int operand = 0) const { return Scalar<std::byte*>(op.operands[operand]); }
  void Assign(Value to, Value from) const { std::memcpy(At(to), At(from), slots_[to].bytes); }

  void Compute(const Op& op, const Slot& slot) const {
    std::byte* const result = memory_.get() + slot.offset;
    const int64_t width = slot.width;
    const auto fill = [&](auto from) { MoveLanes(slot.width, op.type.lanes, Spaced(result, width), from); };
    switch (op.kind) {
      case OpKind::kElementwise: {
        void* arrays[4];
        for (size_t i = 0; i < op.operands.size(); ++i) arrays[i] = At(op.operands[i]);
        arrays[op.operands.size()] = result;
        slot.loop(context_, arrays, 0, op.type.lanes);
        return;
      }
      case OpKind::kConstant:
        return fill(Spaced(op.numbers.data(), 0));
      case OpKind::kTaskBound:
        return fill(Spaced(bounds_ + op.numbers[0], 0));
      case OpKind::kSplat:
        return fill(Spaced(At(op.operands[0]), 0));
      case OpKind::kResult:
        return fill(Spaced(At(op.operands[0]), width));
      case OpKind::kLanes:
        return fill([number = int64_t{0}](int lane) mutable { return &(number = lane); });
      case OpKind::kShuffle:
        return fill([&, lanes = ops_[op.operands[0]].type.lanes](int i) {
          const bool second = op.numbers[i] >= lanes;
          return At(op.operands[second]) + (op.numbers[i] - second * lanes) * width;
        });
      case OpKind::kLoad:
        if (const std::byte* first = Address(op) + op.numbers[0] * width; op.operands.size() > 1) {
          static constexpr std::byte kZero[8] = {};
          fill([&](int i) { return At(op.operands[1])[i] == std::byte{0} ? kZero : first + i * width; });
        } else if (op.numbers[1] == 1) {
          std::memcpy(result, first, slot.bytes);
        } else {
          fill(Spaced(first, op.numbers[1] * width));
        }
        break;
      default:  // A gather.
        fill([base = Address(op), offsets = At(op.operands[1]), is_wide = slots_[op.operands[1]].width == 8,
              width](int i) {
          return base +
                 width * (is_wide ? reinterpret_cast<int64_t*>(offsets)[i] : reinterpret_cast<int32_t*>(offsets)[i]);
        });
    }
    for (int i = 0; op.type.element == PRED && i < op.type.lanes; ++i) result[i] = std::byte{result[i] != std::byte{0}};
  }

  bool Execute(const Op& op, Value value) {
    switch (op.kind) {
      case OpKind::kAddress:
        Scalar<std::byte*>(value) = Address(op) + Scalar<int64_t>(op.operands[1]) * op.numbers[0];
        return true;
      case OpKind::kBuffer: {
        const int64_t place = code_.places_[op.numbers[0]];
        Scalar<void*>(value) = code_.function_.buffers[op.numbers[0]].is_argument() ? buffers_[place] : &memory_[place];
        return true;
      }
      case OpKind::kStore:
        Store(op);
        return true;
      case OpKind::kCopy:
        std::memcpy(Address(op, 0), Address(op, 1), op.numbers[0]);
        return true;
      case OpKind::kFor:
        return For(op, value);
      case OpKind::kIf:
        return !Scalar<bool>(op.operands[0]) || Run(code_.function_.blocks[op.body]);
      case OpKind::kWhile:
        while (status == CallStatus::kOk && Run(code_.function_.blocks[op.body])) {
          if (context_->cancelled->load(std::memory_order_relaxed)) status = CallStatus::kCancelled;
        }
        return status == CallStatus::kOk;
      case OpKind::kBreakUnless:
        return Scalar<bool>(op.operands[0]);
      case OpKind::kRunStep:
        return (status = context_->run_step(context_, op.numbers[0])) == CallStatus::kOk;
      default:  // A prefetch.
        return true;
    }
  }

  void Store(const Op& op) const {
    const Value stored = op.operands[1];
    const int width = slots_[stored].width;
    std::byte* first = Address(op) + op.numbers[0] * width;
    if (op.numbers[1] == 1) return void(std::memcpy(first, At(stored), slots_[stored].bytes));
    MoveLanes(width, ops_[stored].type.lanes, Spaced(first, op.numbers[1] * width), Spaced(At(stored), width));
  }

  // The loop's own slot holds the values on their way to the next trip, since one may be another's carried value.
  bool For(const Op& op, Value loop) {
    const loops::Block& body = code_.function_.blocks[op.body];
    auto& counter = Scalar<int64_t>(body.carried[0]);
    counter = Scalar<int64_t>(op.operands[0]);
    for (size_t i = 1; i < body.carried.size(); ++i) Assign(body.carried[i], op.operands[i + 1]);
    while (Run(body)) {
      if (counter + op.numbers[0] >= Scalar<int64_t>(op.operands[1])) return true;
      std::byte* next = At(loop);
      for (const Value yield : body.yields) next = std::copy_n(At(yield), slots_[yield].bytes, next);
      next = At(loop);
      for (size_t i = 1; i < body.carried.size(); next += slots_[body.carried[i++]].bytes)
        std::memcpy(At(body.carried[i]), next, slots_[body.carried[i]].bytes);
      counter += op.numbers[0];
    }
    return false;
  }

  const LoopInterpreter& code_;
  const Op* ops_;
  const Slot* slots_;
  CallContext* context_;
  void* const* buffers_;
  int64_t bounds_[2];
  std::unique_ptr<std::byte[]> memory_;
};

std::unique_ptr<LoopInterpreter> LoopInterpreter::For(const loops::Function& function, const Machine& machine) {
  std::unique_ptr<LoopInterpreter> code(new LoopInterpreter(function));
  const int64_t position = std::ranges::find(CpuMachines(), machine.name, &Machine::name) - CpuMachines().begin();
  const auto allocate = [&](int64_t bytes) {
    return std::exchange(code->frame_bytes_, code->frame_bytes_ + RoundUp(bytes, 8));
  };
  for (size_t value = 0; value < function.ops.size(); ++value) {
    const Op& op = function.ops[value];
    Slot& slot = code->slots_[value];
    slot.width = op.type.element == TOKEN ? 1 : ByteWidth(op.type.element);  // An address has room in eight such lanes.
    slot.bytes = int64_t{slot.width} * op.type.lanes;
    if (op.kind == OpKind::kFor) {
      for (const Value yield : function.blocks[op.body].yields) slot.bytes += code->slots_[yield].bytes;
    }
    slot.offset = allocate(RoundUp(slot.bytes, int64_t{slot.width} * kOperationLanes));
    if (op.kind == OpKind::kMark) return nullptr;
    if (op.kind != OpKind::kElementwise) continue;
    slot.loop = FindOperation(position, loops::ElementwiseOp::Of(function, op).Key());
    if (!slot.loop) return nullptr;
  }
  code->value_bytes_ = code->frame_bytes_;
  for (int64_t arguments = 0; const loops::Buffer& buffer : function.buffers)
    code->places_.push_back(buffer.is_argument() ? arguments++ : allocate(buffer.stack_bytes));
  return code;
}

CallStatus LoopInterpreter::Run(CallContext* context, void* const* buffers, int64_t begin, int64_t end) const {
  Frame frame(*this, context, buffers, begin, end);
  frame.Run(function_.blocks[0]);
  return frame.status;
}

}  // namespace xla::cpu
