#include "xla/codegen/generate.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "xla/base/status.h"
#include "xla/codegen/elementwise.h"
#include "xla/codegen/gpu_operations.h"
#include "xla/codegen/machine_code.h"
#include "xla/codegen/select_arms.h"
#include "xla/codegen/vector_builder.h"
#include "xla/executable/calling_convention.h"

namespace xla {
namespace {

using loops::Op;
using loops::OpKind;

// Each register of a vector is a value of its own. LLVM would pass a vector of any other length between blocks lane by
// lane, and pack its masks.
using Pieces = absl::InlinedVector<llvm::Value*, 2>;

struct Piece {
  int number;
  int first_lane;
  loops::Type type;
};

int PieceCount(const Op& op) { return static_cast<int>(CeilDiv(op.type.lanes, op.piece_lanes)); }

Piece PieceOf(const Op& op, int number) {
  const int first_lane = number * op.piece_lanes;
  return {number, first_lane, {op.type.element, std::min(op.piece_lanes, op.type.lanes - first_lane)}};
}

// In registers. Beyond this, a call costs little beside fetching the code, and LLVM would take far longer than all
// else.
constexpr int kMaxInlineMathFunctions = 48;

// A division and a root are too short for a call.
bool IsWorthACall(const loops::Function& function, const Op& op) {
  return op.kind == OpKind::kElementwise && IsMathFunction(ElementwiseOp::Of(function, op)) &&
         op.opcode != HloOpcode::kRsqrt;
}

int CountMathFunctions(const loops::Function& function) {
  int count = 0;
  for (const loops::Block& block : function.blocks) {
    for (loops::Value value : block.ops) {
      if (IsWorthACall(function, function.ops[value])) count += PieceCount(function.ops[value]);
    }
  }
  return count;
}

using Chain = std::vector<llvm::Instruction*>;

Chain InstructionsAfter(llvm::Instruction* before, llvm::BasicBlock& block) {
  Chain chain;
  for (auto next = before ? ++before->getIterator() : block.begin(); next != block.end(); ++next)
    chain.push_back(&*next);
  return chain;
}

// Lets independent chains at the end of a block take turns. One after the other, the first two would fill the core's
// scheduler with instructions that wait.
void Interleave(const std::vector<Chain>& chains, llvm::BasicBlock& block) {
  size_t longest = 0;
  for (const Chain& chain : chains) {
    if (std::ranges::any_of(chain, &llvm::Instruction::mayReadOrWriteMemory)) return;
    longest = std::max(longest, chain.size());
  }
  for (size_t i = 0; i < longest; ++i) {
    for (const Chain& chain : chains) {
      if (i < chain.size()) chain[i]->moveBefore(block, block.end());
    }
  }
}

class Translator {
 public:
  Translator(llvm::Module& module, const Machine& target, const NamedFunction& source)
      : source_(*source.function),
        target_(target),
        b_(module.getContext(), target),
        emitter_{b_, target},
        outlines_math_(!target.is_gpu && CountMathFunctions(source_) > kMaxInlineMathFunctions),
        steps_(OrderSteps(source_, /*branches=*/!target.is_gpu)),
        values_(source_.ops.size()) {
    const bool is_gpu = target.is_gpu;
    llvm::FunctionType* type = llvm::FunctionType::get(
        b_.getInt32Ty(), {b_.getPtrTy(), b_.getPtrTy(), b_.getInt64Ty(), b_.getInt64Ty()}, false);
    function_ = is_gpu ? DeclareKernel(module, source.name, source_)
                       : llvm::Function::Create(type, llvm::Function::ExternalLinkage, source.name, module);
    b_.SetInsertPoint(NewBlock());
    if (!is_gpu) emitter_.call_context = context_ = function_->getArg(0);
    unsigned argument = 0;
    for (const loops::Buffer& buffer : source_.buffers) {
      arguments_.push_back(argument);
      if (buffer.stack_bytes > 0) {
        llvm::AllocaInst* memory = b_.CreateAlloca(llvm::ArrayType::get(b_.getInt8Ty(), buffer.stack_bytes));
        memory->setAlignment(llvm::Align(buffer.stack_bytes >= target.vector_bytes ? target.vector_bytes : 8));
        // LLVM 22.1's SROA uses values before they exist when it merges vector stores that are not in the order of
        // their addresses. It does not try that on memory with this marker.
        b_.CreateLifetimeStart(memory);
        buffers_.push_back(memory);
      } else if (buffer.shared_bytes > 0) {
        buffers_.push_back(AddSharedMemory(*function_, buffer.shared_bytes));
      } else if (is_gpu) {
        buffers_.push_back(function_->getArg(argument++));
      } else {
        buffers_.push_back(nullptr);
        ++argument;
      }
    }
  }

  void Run() {
    Translate(steps_[0]);
    context_ ? Return(CallStatus::kOk) : b_.CreateRetVoid();
  }

 private:
  llvm::BasicBlock* NewBlock() { return llvm::BasicBlock::Create(b_.getContext(), "", function_); }
  llvm::Instruction* Return(CallStatus status) { return b_.CreateRet(b_.getInt32(static_cast<uint32_t>(status))); }

  // A pointer that does not change during the call, so the register allocator may load it again rather than spill it.
  llvm::Value* Field(llvm::Value* base, size_t offset) {
    llvm::LoadInst* load = b_.CreateLoad(b_.getPtrTy(), b_.Offset(base, static_cast<int64_t>(offset)));
    load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(b_.getContext(), {}));
    return load;
  }

  llvm::Value* Operand(const Op& op, int i, int piece = 0) const { return values_[op.operands[i]][piece]; }

  void Translate(const std::vector<CodeStep>& steps) {
    for (const CodeStep& step : steps) {
      const Op& op = source_.ops[step.value];
      if (!step.body.empty()) {
        Branch(step);
      } else if (outlines_math_ && IsWorthACall(source_, op)) {
        values_[step.value] = CallMathFunction(op);
      } else {
        if (op.kind == OpKind::kLoad) LimitReordering(/*is_store=*/false);
        TranslatePieces(op, values_[step.value]);
      }
    }
    emitter_.sines_and_cosines = {};
  }

  void TranslatePieces(const Op& op, Pieces& pieces) {
    llvm::BasicBlock* block = b_.GetInsertBlock();
    const bool interleaves = !target_.is_gpu && PieceCount(op) > 1 && IsWorthACall(source_, op);
    std::vector<Chain> chains;
    for (int i = 0; i < PieceCount(op); ++i) {
      llvm::Instruction* before = block->empty() ? nullptr : &block->back();
      pieces.push_back(Translate(op, PieceOf(op, i)));
      if (interleaves) chains.push_back(InstructionsAfter(before, *block));
    }
    if (b_.GetInsertBlock() == block) Interleave(chains, *block);
  }

  void Branch(const CodeStep& branch) {
    math::Values conditions;
    for (llvm::Value* piece : ConditionOf(branch.value))
      conditions.push_back({&emitter_, branch.runs_when ? piece : b_.CreateNot(piece)});
    const math::Values results = IfAny(conditions, [&] {
      Translate(branch.body);
      math::Values inside;
      for (loops::Value value : branch.results) {
        for (llvm::Value* piece : values_[value]) inside.push_back({&emitter_, piece});
      }
      return inside;
    });
    auto next = results.begin();
    for (loops::Value value : branch.results) {
      for (llvm::Value*& piece : values_[value]) piece = (next++)->ir;
    }
  }

  // One scalar, if all lanes are alike.
  const Pieces& ConditionOf(loops::Value value) const {
    const Op& op = source_.ops[value];
    return values_[op.kind == OpKind::kSplat ? op.operands[0] : value];
  }

  // One call takes all of the vector's registers, so that their chains still run side by side.
  Pieces CallMathFunction(const Op& op) {
    const ElementwiseOp operation = ElementwiseOp::Of(source_, op);
    math::Values arguments;
    for (int piece = 0; piece < PieceCount(op); ++piece) {
      for (loops::Value operand : op.operands) arguments.push_back({&emitter_, values_[operand][piece]});
    }
    const auto body = [&](const math::Values& parameters) {
      math::Emitter& callee = *parameters[0].emitter;
      math::Values results;
      Pieces operands;
      for (const math::Value& parameter : parameters) {
        operands.push_back(parameter.ir);
        if (operands.size() == op.operands.size())
          results.push_back({&callee, EmitElementwise(callee, operation, std::exchange(operands, {}))});
      }
      return results;
    };
    Pieces pieces;
    const std::string name = absl::StrCat(OpcodeName(op.opcode), ".", operation.accuracy);
    for (const math::Value& result : CallOutlined(name, arguments, body)) pieces.push_back(result.ir);
    return pieces;
  }

  llvm::Value* Translate(const Op& op, const Piece& piece) {
    switch (op.kind) {
      case OpKind::kConstant: {
        const PrimitiveType type = op.type.element;
        llvm::Type* bits = b_.TypeOf({IsFloat(type) ? UnsignedType(BitWidth(type)) : type, piece.type.lanes});
        return b_.CreateBitCast(llvm::ConstantInt::get(bits, llvm::APInt(64, op.numbers[0]).trunc(BitWidth(type))),
                                b_.TypeOf(piece.type));
      }
      case OpKind::kLanes:
        return b_.Lanes(piece.type, piece.first_lane, 1);
      case OpKind::kBuffer:
        return buffers_[op.numbers[0]] ? buffers_[op.numbers[0]]
                                       : Field(function_->getArg(1), arguments_[op.numbers[0]] * sizeof(void*));
      case OpKind::kTaskBound:
        return function_->getArg(2 + op.numbers[0]);
      case OpKind::kResult:
        return results_.at(op.operands[0])[piece.number];
      case OpKind::kAddress:
        return Address(Operand(op, 0), Operand(op, 1), op.numbers[0]);
      case OpKind::kElementwise:
        return Elementwise(op, piece);
      case OpKind::kSplat:
        return piece.type.lanes == 1 ? Operand(op, 0) : b_.CreateVectorSplat(piece.type.lanes, Operand(op, 0));
      case OpKind::kShuffle:
        return Shuffle(op, piece);
      case OpKind::kLoad:
        return FromMemory(op, Load(op, piece));
      case OpKind::kGather:
        return FromMemory(op, b_.Gather(piece.type, Operand(op, 0), Operand(op, 1, piece.number), op.numbers[0]));
      case OpKind::kScalar:
        return function_->getArg(function_->arg_size() - source_.scalars + op.numbers[0]);
      case OpKind::kThreadId:
      case OpKind::kBlockId:
      case OpKind::kBarrier:
      case OpKind::kWarpShuffle:
      case OpKind::kAtomic:
      case OpKind::kAtomicStore:
      case OpKind::kCompareExchange: {
        Pieces operands;
        for (int i = 0; i < op.operands.size(); ++i) operands.push_back(Operand(op, i));
        return EmitGpuOperation(b_, op, operands);
      }
      default:
        Statement(op);
        return nullptr;
    }
  }

  void Statement(const Op& op) {
    switch (op.kind) {
      case OpKind::kStore:
        LimitReordering(/*is_store=*/true);
        return Store(op);
      case OpKind::kPrefetch:
        // As data to be read, into the second-level cache.
        b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                           {b_.Offset(Operand(op, 0), op.numbers[0]), b_.getInt32(0), b_.getInt32(2), b_.getInt32(1)});
        return;
      case OpKind::kCopy:
        b_.CreateMemCpy(Operand(op, 0), llvm::Align(1), Operand(op, 1), llvm::Align(1), op.numbers[0]);
        return;
      case OpKind::kFor:
        return For(op);
      case OpKind::kIf:
        return If(op);
      case OpKind::kWhile:
        return While(op);
      case OpKind::kBreakUnless:
        return LeaveUnless(Operand(op, 0), loop_exit_);
      case OpKind::kMark:
        return Mark(op.numbers[0]);
      default:
        return RunStep(op.numbers[0]);
    }
  }

  llvm::Value* Address(llvm::Value* base, llvm::Value* index, int64_t step) {
    return b_.CreateGEP(llvm::ArrayType::get(b_.getInt8Ty(), std::abs(step)), base,
                        step < 0 ? b_.CreateNeg(index) : index);
  }

  llvm::Value* Elementwise(const Op& op, const Piece& piece) {
    absl::InlinedVector<llvm::Value*, 3> operands;
    for (loops::Value operand : op.operands) operands.push_back(values_[operand][piece.number]);
    const Op& first = source_.ops[op.operands[0]];
    if (op.opcode == HloOpcode::kSelect && first.kind == OpKind::kSplat) operands[0] = Operand(first, 0);
    return EmitElementwise(emitter_, ElementwiseOp::Of(source_, op), operands);
  }

  llvm::Value* Shuffle(const Op& op, const Piece& piece) {
    const Op& from = source_.ops[op.operands[0]];
    const auto origin = [&](int i) {
      const auto lane = static_cast<int>(op.numbers[piece.first_lane + i]);
      const int within = lane % from.type.lanes;
      return std::pair(Operand(op, lane / from.type.lanes, within / from.piece_lanes), within % from.piece_lanes);
    };
    if (piece.type.lanes == 1) return b_.Lane(origin(0).first, origin(0).second);
    llvm::Value* first = origin(0).first;
    llvm::Value* second = first;
    for (int i = 1; i < piece.type.lanes; ++i) {
      if (origin(i).first != first) second = origin(i).first;
    }
    int64_t longest = 0;
    for (llvm::Value* source : {first, second}) longest = std::max(longest, LaneCount(source));
    std::vector<int> taken(piece.type.lanes);
    for (int i = 0; i < piece.type.lanes; ++i)
      taken[i] = origin(i).second + (origin(i).first == first ? 0 : static_cast<int>(longest));
    return b_.CreateShuffleVector(b_.Widened(first, longest), b_.Widened(second, longest), taken);
  }

  llvm::Value* Load(const Op& op, const Piece& piece) {
    const int64_t offset = op.numbers[0] + piece.first_lane * op.numbers[1];
    llvm::Value* first = b_.Offset(Operand(op, 0), offset * ByteWidth(op.type.element));
    return op.operands.size() > 1 ? b_.MaskedLoad(piece.type, first, Operand(op, 1, piece.number))
                                  : b_.Load(piece.type, first, op.numbers[1]);
  }

  llvm::Value* FromMemory(const Op& op, llvm::Value* value) {
    return op.type.element == PRED ? b_.CreateIsNotNull(value) : value;
  }

  // LLVM's searches among loads and stores are quadratic in a long block, but stop at a fence, which makes no code.
  void LimitReordering(bool is_store) {
    constexpr int kMaxLoadsBetweenFences = 128, kLoadsPerStore = 4;
    if (std::exchange(accessed_in_, b_.GetInsertBlock()) != b_.GetInsertBlock()) accesses_ = 0;
    accesses_ += is_store ? kLoadsPerStore : 1;
    if (accesses_ < kMaxLoadsBetweenFences || target_.is_gpu) return;
    accesses_ = 0;
    b_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent, llvm::SyncScope::SingleThread);
  }

  void Store(const Op& op) {
    const Op& stored = source_.ops[op.operands[1]];
    const int64_t width = ByteWidth(stored.type.element);
    const int64_t stride = op.numbers[1];
    for (int number = 0; number < PieceCount(stored); ++number) {
      const Piece piece = PieceOf(stored, number);
      llvm::Value* value = b_.CreateZExtOrBitCast(Operand(op, 1, number), b_.TypeOf(piece.type, /*in_memory=*/true));
      for (int i = 0; i < (stride == 1 ? 1 : piece.type.lanes); ++i) {
        b_.CreateAlignedStore(stride == 1 ? value : b_.Lane(value, i),
                              b_.Offset(Operand(op, 0), (op.numbers[0] + (piece.first_lane + i) * stride) * width),
                              llvm::Align(width));
      }
    }
  }

  // LLVM passes a narrow vector of another length from block to block lane by lane.
  llvm::Value* ToPowerOfTwo(llvm::Value* value) {
    const auto lanes = static_cast<int64_t>(std::bit_ceil<uint64_t>(LaneCount(value)));
    return lanes == 1 || target_.is_gpu ? value : b_.Widened(value, lanes);
  }

  void For(const Op& op) {
    const loops::Block& block = source_.blocks[op.body];
    llvm::BasicBlock* before = b_.GetInsertBlock();
    llvm::BasicBlock* body = NewBlock();
    std::vector<llvm::PHINode*> phis;
    for (int i = 0; i < block.carried.size(); ++i) {
      for (llvm::Value* initial : values_[op.operands[i == 0 ? 0 : i + 1]]) {
        llvm::Value* wide = ToPowerOfTwo(initial);
        phis.push_back(llvm::PHINode::Create(wide->getType(), 2, "", body));
        phis.back()->addIncoming(wide, before);
      }
    }
    b_.CreateBr(body);
    b_.SetInsertPoint(body);
    auto phi = phis.begin();
    for (int i = 0; i < block.carried.size(); ++i) {
      for (llvm::Value* initial : values_[op.operands[i == 0 ? 0 : i + 1]])
        values_[block.carried[i]].push_back(b_.FirstLanes(*phi++, LaneCount(initial)));
    }
    Translate(steps_[op.body]);
    llvm::Value* next = b_.CreateNSWAdd(phis[0], llvm::ConstantInt::getSigned(phis[0]->getType(), op.numbers[0]));
    phis[0]->addIncoming(next, b_.GetInsertBlock());
    phi = phis.begin() + 1;
    for (const loops::Value yield : block.yields) {
      for (llvm::Value* piece : values_[yield]) (*phi++)->addIncoming(ToPowerOfTwo(piece), b_.GetInsertBlock());
    }
    llvm::BasicBlock* after = NewBlock();
    b_.CreateCondBr(b_.CreateICmpSLT(next, Operand(op, 1)), body, after);
    b_.SetInsertPoint(after);
    phi = phis.begin() + 1;
    for (const loops::Value yield : block.yields) {
      Pieces& result = results_[yield] = values_[yield];
      for (llvm::Value*& piece : result) piece = b_.FirstLanes((*phi++)->getIncomingValue(1), LaneCount(piece));
    }
  }

  void LeaveUnless(llvm::Value* condition, llvm::BasicBlock* exit) {
    llvm::BasicBlock* next = NewBlock();
    b_.CreateCondBr(condition, next, exit);
    b_.SetInsertPoint(next);
  }

  void ContinueAt(llvm::BasicBlock* block) {
    block->moveAfter(&function_->back());
    b_.SetInsertPoint(block);
  }

  void If(const Op& op) {
    llvm::BasicBlock* after = NewBlock();
    LeaveUnless(Operand(op, 0), after);
    Translate(steps_[op.body]);
    b_.CreateBr(after);
    ContinueAt(after);
  }

  void ReturnUnless(llvm::Value* condition, llvm::Value* status) {
    llvm::BasicBlock* exit = NewBlock();
    llvm::ReturnInst::Create(b_.getContext(), status, exit);
    LeaveUnless(condition, exit);
  }

  void While(const Op& op) {
    llvm::BasicBlock* outer_exit = std::exchange(loop_exit_, NewBlock());
    llvm::BasicBlock* top = NewBlock();
    llvm::Value* flag = context_ ? Field(context_, offsetof(CallContext, cancelled)) : nullptr;
    b_.CreateBr(top);
    b_.SetInsertPoint(top);
    Translate(steps_[op.body]);
    if (flag) {
      ReturnUnless(b_.CreateIsNull(b_.CreateLoad(b_.getInt8Ty(), flag, /*isVolatile=*/true)),
                   b_.getInt32(static_cast<uint32_t>(CallStatus::kCancelled)));
    }
    b_.CreateBr(top);
    ContinueAt(std::exchange(loop_exit_, outer_exit));
  }

  void Mark(int64_t kernel) {
    llvm::Value* marks = Field(context_, offsetof(CallContext, marks));
    b_.CreateStore(b_.getInt64(kernel), marks, /*isVolatile=*/true);
    llvm::Value* count = b_.Offset(marks, (1 + kernel) * int64_t{sizeof(int64_t)});
    b_.CreateStore(b_.CreateAdd(b_.CreateLoad(b_.getInt64Ty(), count), b_.getInt64(1)), count);
  }

  void RunStep(int64_t step) {
    llvm::FunctionType* type = llvm::FunctionType::get(b_.getInt32Ty(), {b_.getPtrTy(), b_.getInt64Ty()}, false);
    llvm::Value* status =
        b_.CreateCall(type, Field(context_, offsetof(CallContext, run_step)), {context_, b_.getInt64(step)});
    ReturnUnless(b_.CreateIsNull(status), status);
  }

  const loops::Function& source_;
  const Machine& target_;
  VectorBuilder b_;
  math::Emitter emitter_;
  const bool outlines_math_;
  const std::vector<std::vector<CodeStep>> steps_;  // By block.
  llvm::Function* function_;
  llvm::Value* context_ = nullptr;  // Null on a GPU.
  llvm::BasicBlock* loop_exit_ = nullptr;
  llvm::BasicBlock* accessed_in_ = nullptr;  // The block of the latest load or store,
  int accesses_ = 0;                         // and how many it has since its last fence.
  std::vector<llvm::Value*> buffers_;        // Null for one that is loaded where it is first used, to spare registers.
  std::vector<unsigned> arguments_;
  std::vector<Pieces> values_;
  absl::flat_hash_map<loops::Value, Pieces> results_;  // Of the last loop that yields the value.
};

}  // namespace

void TranslateFunctions(absl::Span<const NamedFunction> functions, const Machine& target, llvm::Module& module) {
  SetModuleTarget(module, target);
  for (const NamedFunction& function : functions) Translator(module, target, function).Run();
}

absl::StatusOr<GeneratedCode> GenerateCode(absl::Span<const NamedFunction> functions, const Machine& target,
                                           bool with_text) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("ferrule", context);
  TranslateFunctions(functions, target, module);

  GeneratedCode generated;
  generated.llvm_instructions = module.getInstructionCount();
  if (with_text) {
    llvm::raw_string_ostream(generated.llvm_ir) << module;
    ASSIGN_OR_RETURN(generated.assembly, CompileModule(*llvm::CloneModule(module), target, CodeFormat::kAssembly));
  }
  ASSIGN_OR_RETURN(generated.code, CompileModule(module, target, CodeFormat::kObject));
  return generated;
}

}  // namespace xla
