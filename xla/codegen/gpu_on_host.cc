#include "xla/codegen/gpu_on_host.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/Utils/LowerAtomic.h"
#include "xla/base/integers.h"
#include "xla/base/status.h"
#include "xla/codegen/ptx_arithmetic.h"
#include "xla/machine/machine.h"
#include "xla/passes/rewriter.h"

namespace xla::gpu_on_host {
namespace {

using llvm::Value;

// By NVPTX's numbers. Constant memory counts as global.
Space SpaceOf(const Value* pointer) {
  const unsigned number = pointer->getType()->getPointerAddressSpace();
  return number == 0 ? Space::kGeneric : number == 3 ? Space::kShared : number == 5 ? Space::kLocal : Space::kGlobal;
}

std::optional<uint32_t> FindSpecialRegister(llvm::StringRef name) {
  if (name == "laneid") return static_cast<uint32_t>(SpecialRegister::kLane);
  if (name == "warpsize") return static_cast<uint32_t>(SpecialRegister::kWarpSize);
  uint32_t number = 0;
  for (const char* stem : {"tid.", "ntid.", "ctaid.", "nctaid."}) {
    for (const char* axis : {"x", "y", "z"}) {
      if (name == absl::StrCat(stem, axis)) return number;
      ++number;
    }
  }
  return std::nullopt;
}

std::optional<WarpOperation> FindWarpOperation(llvm::StringRef name) {
  if (!name.consume_back(".f32")) name.consume_back(".i32");
  uint8_t number = 0;
  for (const char* known : {"shfl.sync.up", "shfl.sync.down", "shfl.sync.bfly", "shfl.sync.idx", "vote.ballot.sync",
                            "vote.any.sync", "vote.all.sync", "bar.warp.sync"}) {
    if (name == known) return static_cast<WarpOperation>(number);
    ++number;
  }
  return std::nullopt;
}

bool IsBarrier(llvm::StringRef name) {
  return name == "barrier.cta.sync.aligned.all" || name == "barrier.cta.sync.all" ||
         name == "barrier.cta.sync.aligned.count";
}

// Rewrites the instructions of one module.
class Rewriter {
 public:
  Rewriter(llvm::Module& module, const Hooks& hooks, Module& result)
      : layout_(module.getDataLayout()), hooks_(hooks), result_(result), b_(module.getContext()) {}

  void Rewrite(llvm::Function& function) {
    flushes_ = function.getDenormalMode(llvm::APFloat::IEEEsingle()).Output == llvm::DenormalMode::PreserveSign;
    std::vector<llvm::Instruction*> instructions;
    for (llvm::Instruction& instruction : llvm::instructions(function)) instructions.push_back(&instruction);
    for (llvm::Instruction* instruction : instructions) {
      b_.SetInsertPoint(instruction);
      if (Value* replacement = Replace(*instruction)) {
        if (!instruction->getType()->isVoidTy()) instruction->replaceAllUsesWith(replacement);
        instruction->eraseFromParent();
      }
    }
  }

 private:
  // Null to keep the instruction. What replaces one without a result may be any value.
  Value* Replace(llvm::Instruction& instruction) {
    if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) return ReplaceCall(*call);
    if (instruction.mayReadOrWriteMemory()) return ReplaceAccess(instruction);
    if (llvm::isa<llvm::UnreachableInst>(instruction)) FailIf(b_.getTrue(), "reached code marked as unreachable");
    if (instruction.isIntDivRem()) CheckDivision(instruction);
    if (instruction.isShift() && !llvm::isa<llvm::Constant>(instruction.getOperand(1))) return Shift(instruction);
    if (llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(instruction)) return ToInteger(instruction);
    if (instruction.getOpcode() == llvm::Instruction::FRem) return Emulate(instruction, "rem");
    if (llvm::isa<llvm::FPTruncInst, llvm::FPExtInst>(instruction)) {
      llvm::Type* from = instruction.getOperand(0)->getType();
      if (std::min(from->getScalarSizeInBits(), instruction.getType()->getScalarSizeInBits()) == 16)
        return Emulate(instruction, absl::StrCat(Letter(from), "2", Letter(instruction.getType())), /*typed=*/false);
    }
    if (llvm::isa<llvm::BinaryOperator>(instruction) && instruction.getType()->getScalarType()->is16bitFPTy())
      return OnNarrowFloats(instruction);
    const bool computes = llvm::isa<llvm::BinaryOperator, llvm::UnaryOperator, llvm::FCmpInst>(instruction) ||
                          (instruction.isCast() && !llvm::isa<llvm::BitCastInst>(instruction));
    return computes ? WithFlushing(instruction) : nullptr;
  }

  // In f64, whose second rounding changes no sum or product of these.
  Value* OnNarrowFloats(llvm::Instruction& instruction) {
    const auto cast = [&](Value* x, llvm::Type* type) {
      llvm::Instruction* plain = b_.Insert(llvm::CastInst::CreateFPCast(x, type));
      Value* emulated = Replace(*plain);
      plain->eraseFromParent();
      return emulated;
    };
    llvm::Type* wide = instruction.getType()->getWithNewType(b_.getDoubleTy());
    Value *x = cast(instruction.getOperand(0), wide), *y = cast(instruction.getOperand(1), wide);
    return cast(b_.CreateBinOp(static_cast<llvm::Instruction::BinaryOps>(instruction.getOpcode()), x, y),
                instruction.getType());
  }

  template <typename Function>
  Value* CallHost(Function* function, llvm::Type* result, llvm::ArrayRef<Value*> arguments) {
    llvm::SmallVector<llvm::Type*> types;
    for (Value* argument : arguments) types.push_back(argument->getType());
    return b_.CreateCall(llvm::FunctionType::get(result, types, false), HostPointer(function), arguments);
  }

  template <typename T>
  Value* HostPointer(T* pointer) {
    return b_.CreateIntToPtr(b_.getInt64(reinterpret_cast<uint64_t>(pointer)), b_.getPtrTy());
  }

  Value* FailIf(Value* condition, std::string reason) {
    if (condition->getType()->isVectorTy()) condition = b_.CreateOrReduce(condition);
    return CallHost(hooks_.fail_if, b_.getVoidTy(),
                    {b_.CreateZExt(condition, b_.getInt32Ty()),
                     HostPointer(result_.reasons.emplace_back(std::move(reason)).c_str())});
  }

  Value* Fail(const llvm::Instruction& instruction, std::string reason) {
    Value* call = FailIf(b_.getTrue(), std::move(reason));
    return instruction.getType()->isVoidTy() ? call : llvm::Constant::getNullValue(instruction.getType());
  }

  // LLVM leaves this and the next undefined out of range, but PTX saturates both, and libdevice relies on that.
  Value* Shift(llvm::Instruction& shift) {
    Value *value = shift.getOperand(0), *count = shift.getOperand(1);
    Value* last = llvm::ConstantInt::get(shift.getType(), shift.getType()->getScalarSizeInBits() - 1);
    Value* beyond =
        shift.isArithmeticShift() ? b_.CreateAShr(value, last) : llvm::Constant::getNullValue(shift.getType());
    const auto opcode = static_cast<llvm::Instruction::BinaryOps>(shift.getOpcode());
    return b_.CreateSelect(b_.CreateICmpUGT(count, last), beyond, b_.CreateBinOp(opcode, value, count));
  }

  Value* ToInteger(llvm::Instruction& cast) {
    const auto id = llvm::isa<llvm::FPToSIInst>(cast) ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat;
    return b_.CreateIntrinsic(id, {cast.getType(), cast.getOperand(0)->getType()}, {cast.getOperand(0)});
  }

  // These are undefined in LLVM, and would end the process on x86.
  void CheckDivision(llvm::Instruction& division) {
    Value* divisor = division.getOperand(1);
    Value* is_undefined = b_.CreateIsNull(divisor);
    if (division.getOpcode() == llvm::Instruction::SDiv || division.getOpcode() == llvm::Instruction::SRem) {
      llvm::Type* type = divisor->getType();
      Value* is_minus_one = b_.CreateICmpEQ(divisor, llvm::Constant::getAllOnesValue(type));
      if (!IsFalse(is_minus_one)) {
        Value* lowest = llvm::ConstantInt::get(type, llvm::APInt::getSignedMinValue(type->getScalarSizeInBits()));
        is_undefined =
            b_.CreateOr(is_undefined, b_.CreateAnd(is_minus_one, b_.CreateICmpEQ(division.getOperand(0), lowest)));
      }
    }
    if (!IsFalse(is_undefined)) FailIf(is_undefined, "an integer division by zero, or one that overflows");
  }

  static bool IsFalse(Value* value) {
    auto* constant = llvm::dyn_cast<llvm::Constant>(value);
    return constant && constant->isNullValue();
  }

  Value* Checked(Value* pointer, Value* bytes, llvm::MaybeAlign alignment, Access::Kind kind) {
    // No instruction needs more than 16 bytes, but the module may state more, and LLVM may have relied on it.
    const Access how = {kind, SpaceOf(pointer),
                        static_cast<uint16_t>(std::min<uint64_t>(alignment.valueOrOne().value(), 256))};
    return CallHost(hooks_.access, b_.getPtrTy(),
                    {b_.CreatePtrToInt(pointer, b_.getInt64Ty()), b_.CreateZExt(bytes, b_.getInt64Ty()),
                     b_.getInt32(std::bit_cast<uint32_t>(how))});
  }

  Value* Checked(Value* pointer, llvm::Type* type, llvm::Align alignment, Access::Kind kind) {
    return Checked(pointer, b_.getInt64(layout_.getTypeStoreSize(type)), alignment, kind);
  }

  Value* Load(llvm::Type* type, Value* host) { return b_.CreateAlignedLoad(type, host, llvm::Align(1)); }
  Value* Store(Value* value, Value* host) { return b_.CreateAlignedStore(value, host, llvm::Align(1)); }

  // One thread runs at a time, so atomics need no lock.
  Value* ReplaceAccess(llvm::Instruction& instruction) {
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
      const Access::Kind kind = load->isAtomic()                                          ? Access::kAtomicLoad
                                : load->hasMetadata(llvm::LLVMContext::MD_invariant_load) ? Access::kCachedLoad
                                                                                          : Access::kLoad;
      return Load(load->getType(), Checked(load->getPointerOperand(), load->getType(), load->getAlign(), kind));
    }
    if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
      Value* value = store->getValueOperand();
      return Store(value, Checked(store->getPointerOperand(), value->getType(), store->getAlign(),
                                  store->isAtomic() ? Access::kAtomic : Access::kStore));
    }
    if (auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
      Value* host = Checked(update->getPointerOperand(), update->getType(), update->getAlign(), Access::kAtomic);
      Value* old = Load(update->getType(), host);
      // atom.global.add.f32 always flushes subnormals.
      const bool flushes =
          update->getOperation() == llvm::AtomicRMWInst::FAdd && SpaceOf(update->getPointerOperand()) != Space::kShared;
      const auto flush = [&](Value* value) { return flushes ? Flushed(value) : value; };
      Store(flush(llvm::buildAtomicRMWValue(update->getOperation(), b_, flush(old), flush(update->getValOperand()))),
            host);
      return old;
    }
    if (auto* swap = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
      llvm::Type* type = swap->getNewValOperand()->getType();
      Value* host = Checked(swap->getPointerOperand(), type, swap->getAlign(), Access::kAtomic);
      Value* old = Load(type, host);
      Value* same = b_.CreateICmpEQ(old, swap->getCompareOperand());
      Store(b_.CreateSelect(same, swap->getNewValOperand(), old), host);
      return b_.CreateInsertValue(b_.CreateInsertValue(llvm::PoisonValue::get(swap->getType()), old, 0), same, 1);
    }
    if (llvm::isa<llvm::FenceInst>(instruction)) return b_.getTrue();
    return Fail(instruction, absl::StrCat("the instruction ", instruction.getOpcodeName(), " is unknown"));
  }

  Value* ReplaceCall(llvm::CallInst& call) {
    call.setAttributes({});
    call.setCallingConv(llvm::CallingConv::C);
    if (auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand())) {
      const std::string text(assembly->getAsmString());
      if (text.empty() && call.arg_size() == 1 && call.getType() == call.getArgOperand(0)->getType())
        return call.getArgOperand(0);
      const std::optional<PtxInstruction> known = FindInlinePtx(text);
      return known ? Emulate(call, *known) : Fail(call, absl::StrCat("the assembly \"", text, "\" is unknown"));
    }
    const llvm::Function* callee = call.getCalledFunction();
    if (!callee) return Fail(call, "an indirect call");
    if (!callee->isDeclaration()) return nullptr;
    llvm::StringRef name = callee->getName();
    if (name.consume_front("llvm.nvvm.")) {
      if (Value* replacement = ReplaceNvvm(call, name)) return replacement;
    } else if (callee->getIntrinsicID() != llvm::Intrinsic::not_intrinsic && !callee->isTargetIntrinsic()) {
      if (Value* replacement = ReplaceIntrinsic(call)) return replacement;
      if (callee->doesNotAccessMemory()) return WithFlushing(call);
    }
    return Fail(call, absl::StrCat("the intrinsic or function ", callee->getName().str(), " is unknown"));
  }

  Value* ReplaceIntrinsic(llvm::CallInst& call) {
    if (auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(&call)) {
      Value* from = Checked(copy->getRawSource(), copy->getLength(), copy->getSourceAlign(), Access::kLoad);
      Value* to = Checked(copy->getRawDest(), copy->getLength(), copy->getDestAlign(), Access::kStore);
      return b_.CreateMemMove(to, {}, from, {}, copy->getLength());
    }
    if (auto* fill = llvm::dyn_cast<llvm::MemSetInst>(&call)) {
      Value* to = Checked(fill->getRawDest(), fill->getLength(), fill->getDestAlign(), Access::kStore);
      return b_.CreateMemSet(to, fill->getValue(), fill->getLength(), {});
    }
    switch (call.getIntrinsicID()) {
      case llvm::Intrinsic::assume:
        return FailIf(b_.CreateNot(call.getArgOperand(0)), "an assumption is false");
      case llvm::Intrinsic::trap:
        return Fail(call, "a trap");
      case llvm::Intrinsic::lifetime_start:
      case llvm::Intrinsic::lifetime_end:
      case llvm::Intrinsic::experimental_noalias_scope_decl:
      case llvm::Intrinsic::prefetch:
        return b_.getTrue();
      // Some hosts would need a library for these.
      case llvm::Intrinsic::rint:
      case llvm::Intrinsic::nearbyint:
      case llvm::Intrinsic::roundeven:
        return Emulate(call, "round");
      case llvm::Intrinsic::minnum:
        return Emulate(call, "fmin");
      case llvm::Intrinsic::maxnum:
        return Emulate(call, "fmax");
      case llvm::Intrinsic::exp2:
        return Emulate(call, "ex2");
      default:
        return nullptr;
    }
  }

  Value* ReplaceNvvm(llvm::CallInst& call, llvm::StringRef name) {
    if (IsBarrier(name))
      return CallHost(hooks_.barrier, b_.getVoidTy(),
                      {b_.getInt32(barriers_++), call.arg_size() > 1 ? call.getArgOperand(1) : b_.getInt32(0)});
    if (name.starts_with("membar.")) return b_.getTrue();
    if (const std::optional<WarpOperation> operation = FindWarpOperation(name)) {
      llvm::SmallVector<Value*> arguments(5, b_.getInt32(0));
      arguments[0] = b_.getInt32(static_cast<uint32_t>(*operation));
      for (unsigned i = 0; i < call.arg_size(); ++i) arguments[i + 1] = ToBits(call.getArgOperand(i), 32);
      Value* result = CallHost(hooks_.warp, b_.getInt32Ty(), arguments);
      return call.getType()->isVoidTy() ? result : FromBits(result, call.getType());
    }
    if (name.consume_front("read.ptx.sreg.")) {
      const std::optional<uint32_t> number = FindSpecialRegister(name);
      return number ? CallHost(hooks_.read_register, b_.getInt32Ty(), {b_.getInt32(*number)}) : nullptr;
    }
    const std::optional<PtxInstruction> known = FindNvvmIntrinsic(name);
    return known ? Emulate(call, *known) : nullptr;
  }

  Value* ToBits(Value* value, unsigned width) {
    return b_.CreateZExt(b_.CreateBitCast(value, b_.getIntNTy(value->getType()->getScalarSizeInBits())),
                         b_.getIntNTy(width));
  }

  Value* FromBits(Value* bits, llvm::Type* type) {
    return b_.CreateBitCast(b_.CreateTrunc(bits, b_.getIntNTy(type->getScalarSizeInBits())), type);
  }

  // As in the names of NVVM's intrinsics.
  static const char* Letter(llvm::Type* type) {
    type = type->getScalarType();
    return type->isFloatTy() ? "f" : type->isDoubleTy() ? "d" : type->isHalfTy() ? "h" : "bf16";
  }

  Value* Emulate(llvm::Instruction& instruction, std::string name, bool typed = true) {
    if (typed && flushes_ && instruction.getType()->getScalarType()->isFloatTy()) name += ".ftz";
    if (typed) absl::StrAppend(&name, ".", Letter(instruction.getType()));
    const std::optional<PtxInstruction> known = FindNvvmIntrinsic(name);
    return known ? Emulate(instruction, *known) : Fail(instruction, absl::StrCat(name, " is unknown"));
  }

  Value* Emulate(llvm::Instruction& instruction, PtxInstruction operation) {
    const unsigned count = instruction.getNumOperands() - llvm::isa<llvm::CallInst>(instruction);
    if (count > 4) return Fail(instruction, "an arithmetic instruction has over four operands");
    llvm::Type* type = instruction.getType();
    auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
    Value* result = llvm::PoisonValue::get(type);
    for (unsigned lane = 0; lane < (vector ? vector->getNumElements() : 1); ++lane) {
      llvm::SmallVector<Value*> arguments(5, llvm::PoisonValue::get(b_.getInt64Ty()));
      arguments[0] = b_.getInt64(static_cast<uint64_t>(operation));
      for (unsigned i = 0; i < count; ++i) {
        Value* operand = instruction.getOperand(i);
        arguments[i + 1] = ToBits(vector ? b_.CreateExtractElement(operand, lane) : operand, 64);
      }
      if (type->isStructTy()) {
        Value* pair = CallHost(ApplyPtx, llvm::StructType::get(b_.getInt64Ty(), b_.getInt64Ty()), arguments);
        for (unsigned i = 0; i < 2; ++i)
          result = b_.CreateInsertValue(result, FromBits(b_.CreateExtractValue(pair, i), type->getContainedType(i)), i);
      } else {
        // The first of the two results comes back in the register that a lone one would.
        Value* element = FromBits(CallHost(ApplyPtx, b_.getInt64Ty(), arguments), type->getScalarType());
        result = vector ? b_.CreateInsertElement(result, element, lane) : element;
      }
    }
    return result;
  }

  // The host's own flushing would take f64 too.
  Value* Flushed(Value* value) {
    if (!value->getType()->getScalarType()->isFloatTy()) return value;
    Value* bits = b_.CreateBitCast(value, value->getType()->getWithNewType(b_.getInt32Ty()));
    Value* is_tiny = b_.CreateIsNull(b_.CreateAnd(bits, 0x7f800000));
    return b_.CreateBitCast(b_.CreateSelect(is_tiny, b_.CreateAnd(bits, 0x80000000), bits), value->getType());
  }

  Value* WithFlushing(llvm::Instruction& instruction) {
    if (!flushes_ || instruction.getType()->isVoidTy()) return nullptr;
    llvm::Instruction* copy = instruction.clone();
    for (llvm::Use& operand : copy->operands()) operand.set(Flushed(operand));
    return Flushed(b_.Insert(copy));
  }

  const llvm::DataLayout& layout_;
  const Hooks& hooks_;
  Module& result_;
  llvm::IRBuilder<> b_;
  bool flushes_ = false;
  uint32_t barriers_ = 0;
};

using VariableNumbers = absl::flat_hash_map<const Value*, int>;

// Gives a number to each global and each stack slot. `places` gets them in that order.
absl::Status CollectVariables(llvm::Module& module, std::vector<Value*>& places, std::vector<Variable>& variables) {
  const llvm::DataLayout& layout = module.getDataLayout();
  for (llvm::GlobalVariable& global : module.globals()) {
    if (global.getName().starts_with("llvm.")) continue;
    Variable variable = {
        .name = global.getName().str(),
        .space = SpaceOf(&global) == Space::kShared ? Space::kShared : Space::kGlobal,
        .bytes = static_cast<int64_t>(layout.getTypeAllocSize(global.getValueType())),
        .alignment = static_cast<int64_t>(global.getAlign().value_or(layout.getPreferredAlign(&global)).value()),
        .is_dynamic = global.isDeclaration(),
        .is_constant = global.isConstant()};
    if (variable.space == Space::kGlobal && variable.is_dynamic) return InvalidArgument(variable.name, " is undefined");
    for (int64_t i = 0; variable.space == Space::kGlobal && i < variable.bytes; ++i) {
      auto* byte = llvm::dyn_cast_or_null<llvm::ConstantInt>(llvm::ConstantFoldLoadFromConst(
          global.getInitializer(), llvm::Type::getInt8Ty(module.getContext()), llvm::APInt(64, i), layout));
      variable.contents.push_back(static_cast<char>(byte ? byte->getZExtValue() : 0xff));
    }
    places.push_back(&global);
    variables.push_back(std::move(variable));
  }
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* slot = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
      if (!slot) continue;
      const std::optional<llvm::TypeSize> bytes = slot->getAllocationSize(layout);
      if (!bytes) return Unimplemented(function.getName().str(), " has a stack slot of varying size");
      places.push_back(slot);
      variables.push_back({.name = slot->getName().str(),
                           .space = Space::kLocal,
                           .bytes = static_cast<int64_t>(*bytes),
                           .alignment = static_cast<int64_t>(slot->getAlign().value())});
    }
  }
  return absl::OkStatus();
}

// Finds what the kernel uses, itself or through the functions that it calls.
void FindUses(const llvm::Function& function, const VariableNumbers& numbers, Kernel& kernel) {
  absl::flat_hash_set<const Value*> seen = {&function};
  std::vector<const Value*> pending = {&function};
  const auto reach_operands = [&](const llvm::User& user) {
    for (const Value* operand : user.operand_values()) {
      if (llvm::isa<llvm::GlobalValue, llvm::ConstantExpr, llvm::AllocaInst>(operand) && seen.insert(operand).second)
        pending.push_back(operand);
    }
  };
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (const auto found = numbers.find(value); found != numbers.end()) {
      kernel.variables.push_back(found->second);
    } else if (const auto* callee = llvm::dyn_cast<llvm::Function>(value)) {
      llvm::StringRef name = callee->getName();
      kernel.synchronizes |= name.consume_front("llvm.nvvm.") && (IsBarrier(name) || FindWarpOperation(name));
      for (const llvm::Instruction& instruction : llvm::instructions(*callee)) reach_operands(instruction);
    } else {
      reach_operands(*llvm::cast<llvm::User>(value));
    }
  }
  std::ranges::sort(kernel.variables);
}

std::array<int64_t, 3> ThreadsIn(const llvm::Function& function, const char* attribute) {
  if (!function.hasFnAttribute(attribute)) return {};
  std::array<int64_t, 3> threads = {1, 1, 1};
  const std::vector<std::string> parts =
      absl::StrSplit(function.getFnAttribute(attribute).getValueAsString().str(), ',');
  for (size_t i = 0; i < std::min(parts.size(), threads.size()); ++i) {
    if (!absl::SimpleAtoi(parts[i], &threads[i])) return {};
  }
  return threads;
}

absl::StatusOr<Kernel> DescribeKernel(const llvm::Function& function, const VariableNumbers& numbers) {
  Kernel kernel = {.name = function.getName().str(),
                   .max_threads = Product(ThreadsIn(function, "nvvm.maxntid")),
                   .required_threads = ThreadsIn(function, "nvvm.reqntid")};
  for (const llvm::Argument& argument : function.args()) {
    Parameter parameter = {.bytes = static_cast<int>(function.getDataLayout().getTypeStoreSize(argument.getType())),
                           .is_pointer = argument.getType()->isPointerTy()};
    if (parameter.bytes > 8 || argument.hasByValAttr())
      return Unimplemented("kernel ", kernel.name, " takes an aggregate by value");
    if (parameter.is_pointer) {
      parameter.is_read_only = argument.onlyReadsMemory();
      parameter.is_noalias = argument.hasNoAliasAttr();
      parameter.alignment = static_cast<int64_t>(argument.getParamAlign().valueOrOne().value());
      parameter.dereferenceable = static_cast<int64_t>(argument.getDereferenceableBytes());
    }
    kernel.parameters.push_back(parameter);
  }
  FindUses(function, numbers, kernel);
  return kernel;
}

std::string EntryName(size_t kernel) { return absl::StrCat("host entry ", kernel); }

// Moves the kernel's body to a function that reads its arguments from an array.
void MakeEntry(llvm::Function& kernel, const std::string& name) {
  llvm::IRBuilder<> b(kernel.getContext());
  auto* entry = llvm::Function::Create(llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy()}, false),
                                       llvm::Function::ExternalLinkage, name, kernel.getParent());
  entry->splice(entry->end(), &kernel);
  b.SetInsertPoint(entry->getEntryBlock().begin());
  for (llvm::Argument& argument : kernel.args()) {
    if (argument.use_empty()) continue;
    argument.replaceAllUsesWith(
        b.CreateLoad(argument.getType(), b.CreateConstGEP1_64(b.getInt64Ty(), entry->getArg(0), argument.getArgNo())));
  }
  kernel.deleteBody();
}

void PrepareForHost(llvm::Module& module, const Machine& host) {
  for (llvm::GlobalVariable& global : llvm::make_early_inc_range(module.globals())) global.eraseFromParent();
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.setCallingConv(llvm::CallingConv::C);
    function.setAttributes({});
    // Most kernels here run once, on little data, so the time goes into compiling them.
    function.addFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::OptimizeNone);
  }
  SetModuleTarget(module, host);
}

// LLVM's x86 back end holds a bf16 in an f32 across a branch, and calls this to get it back. So it need not round.
void DefineNarrowingToBf16(llvm::Module& module) {
  llvm::IRBuilder<> b(module.getContext());
  auto* function = llvm::Function::Create(llvm::FunctionType::get(b.getBFloatTy(), {b.getFloatTy()}, false),
                                          llvm::Function::ExternalLinkage, "__truncsfbf2", module);
  b.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
  Value* bits = b.CreateLShr(b.CreateBitCast(function->getArg(0), b.getInt32Ty()), 16);
  b.CreateRet(b.CreateBitCast(b.CreateTrunc(bits, b.getInt16Ty()), b.getBFloatTy()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> Translate(std::string_view bitcode, const Hooks& hooks) {
  llvm::LLVMContext context;
  auto parsed = llvm::parseBitcodeFile(llvm::MemoryBufferRef(bitcode, "kernels"), context);
  if (!parsed) return InvalidArgument("bad bitcode: ", llvm::toString(parsed.takeError()));
  llvm::Module& module = **parsed;
  std::string problems;
  if (llvm::raw_string_ostream stream(problems); llvm::verifyModule(module, &stream))
    return InvalidArgument("the LLVM module is invalid: ", problems);

  auto result = std::make_unique<Module>();
  std::vector<Value*> places;
  RETURN_IF_ERROR(CollectVariables(module, places, result->variables));
  VariableNumbers numbers;
  for (int i = 0; i < places.size(); ++i) numbers[places[i]] = i;
  std::vector<llvm::Function*> kernels;
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || function.getCallingConv() != llvm::CallingConv::PTX_Kernel) continue;
    ASSIGN_OR_RETURN(result->kernels.emplace_back(), DescribeKernel(function, numbers));
    kernels.push_back(&function);
  }

  Rewriter rewriter(module, hooks, *result);
  for (llvm::Function& function : module) rewriter.Rewrite(function);
  for (int i = 0; i < places.size(); ++i) {
    auto* start =
        llvm::ConstantInt::get(llvm::Type::getInt64Ty(context), RegionMiddle(i) + result->variables[i].alignment);
    places[i]->replaceAllUsesWith(llvm::ConstantExpr::getIntToPtr(start, places[i]->getType()));
    if (auto* slot = llvm::dyn_cast<llvm::AllocaInst>(places[i])) slot->eraseFromParent();
  }
  for (size_t i = 0; i < kernels.size(); ++i) MakeEntry(*kernels[i], EntryName(i));

  ASSIGN_OR_RETURN(const Machine host, CpuMachine(""));
  PrepareForHost(module, host);
  DefineNarrowingToBf16(module);
  ASSIGN_OR_RETURN(const std::string object, CompileModule(module, host, CodeFormat::kObject));
  ASSIGN_OR_RETURN(result->code, LoadedCode::Load({object}));
  for (size_t i = 0; i < kernels.size(); ++i) {
    ASSIGN_OR_RETURN(void* address, result->code->Find(EntryName(i)));
    result->kernels[i].run = reinterpret_cast<void (*)(const uint64_t*)>(address);
  }
  return result;
}

absl::StatusOr<std::string> AssembleBitcode(std::string_view text) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic error;
  const std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(std::string(text), error, context);
  if (!module) return InvalidArgument("line ", error.getLineNo(), ": ", error.getMessage().str());
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(*module, stream);
  return bitcode;
}

}  // namespace xla::gpu_on_host
