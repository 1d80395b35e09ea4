#include "xla/codegen/math_builder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "xla/executable/calling_convention.h"
#include "xla/ir/primitive_type.h"

namespace xla::math {
namespace {

using llvm::Instruction;

llvm::IRBuilderBase& BuilderOf(Value x) { return x.emitter->builder; }
Value Beside(Value x, llvm::Value* ir) { return {x.emitter, ir}; }
bool HoldsFloats(Value x) { return x.ir->getType()->isFPOrFPVectorTy(); }

int LaneCount(Value x) {
  auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x.ir->getType());
  return vector ? vector->getNumElements() : 1;
}

Value Binary(Instruction::BinaryOps opcode, const Operand& a, const Operand& b) {
  const Value x = a.Like(b);
  return Beside(x, BuilderOf(x).CreateBinOp(opcode, x.ir, b.Like(a).ir));
}

Value Compare(llvm::CmpInst::Predicate predicate, const Operand& a, const Operand& b) {
  const Value x = a.Like(b);
  return Beside(x, BuilderOf(x).CreateFCmp(predicate, x.ir, b.Like(a).ir));
}

Value CallIntrinsic(llvm::Intrinsic::ID id, Value x) { return Beside(x, BuilderOf(x).CreateUnaryIntrinsic(id, x.ir)); }

Value Reinterpret(Value x, llvm::Type* element) {
  return Beside(x, BuilderOf(x).CreateBitCast(x.ir, x.ir->getType()->getWithNewType(element)));
}

Value ToFloat(Value x, llvm::Type* element) {
  return Beside(x, BuilderOf(x).CreateFPCast(x.ir, x.ir->getType()->getWithNewType(element)));
}

int BitCount(Value x) { return LaneCount(x) * x.Choose(32, 64); }

// LLVM has these only with a mask, and for the longest vectors also with a rounding mode.
Value CallAvx512(std::string_view name, Value x, llvm::Value* second = nullptr, int immediate = -1) {
  constexpr int kCurrentRounding = 4;
  llvm::IRBuilderBase& builder = BuilderOf(x);
  llvm::SmallVector<llvm::Value*> arguments = {x.ir};
  if (second) arguments.push_back(second);
  if (immediate >= 0) arguments.push_back(builder.getInt32(immediate));
  arguments.append({x.Constant(0).ir, builder.getInt(llvm::APInt::getAllOnes(std::max(LaneCount(x), 8)))});
  if (BitCount(x) == 512) arguments.push_back(builder.getInt32(kCurrentRounding));
  const std::string intrinsic = absl::StrCat("llvm.x86.avx512.mask.", name, x.Choose(".ps.", ".pd."), BitCount(x));
  return Beside(x, builder.CreateIntrinsic(llvm::Intrinsic::lookupIntrinsicID(intrinsic), {}, arguments));
}

// Without rounding instructions, LLVM would call libm for each lane.
Value RoundByAddition(Value x, Rounding rounding) {
  const double all_integers = std::ldexp(1.0, x.mantissa_bits());
  const Value size = Abs(x);
  const Value even = Select(size < all_integers, size + all_integers - all_integers, size);
  if (rounding == Rounding::kNearestAway) return CopySign(Select(size - even == 0.5, even + 1.0, even), x);
  if (rounding == Rounding::kTowardZero) return CopySign(Select(size < even, even - 1.0, even), x);
  const Value nearest = CopySign(even, x);
  if (rounding == Rounding::kDown) return Select(x < nearest, nearest - 1.0, nearest);
  if (rounding == Rounding::kUp) return CopySign(Select(nearest < x, nearest + 1.0, nearest), x);
  return nearest;
}

// All of a function's library calls pass their operands through one stack slot, so that its frame stays small.
llvm::Value* Scratch(llvm::IRBuilderBase& builder, int64_t bytes) {
  constexpr char kMark[] = "xla.math_scratch";
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  for (Instruction& instruction : entry) {
    auto* slot = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
    if (!slot) break;
    if (!slot->hasMetadata(kMark)) continue;
    if (llvm::cast<llvm::ConstantInt>(slot->getArraySize())->getSExtValue() < bytes) {
      slot->setOperand(0, builder.getInt64(bytes));
    }
    return slot;
  }
  llvm::AllocaInst* slot =
      llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(builder.getInt8Ty(), builder.getInt64(bytes));
  slot->setAlignment(llvm::Align(alignof(double)));
  slot->setMetadata(kMark, llvm::MDNode::get(builder.getContext(), {}));
  return slot;
}

Value CallApplyMath(int32_t function, absl::Span<const Value> operands) {
  const Value x = operands[0];
  llvm::IRBuilderBase& builder = BuilderOf(x);
  const llvm::Align alignment(x.Choose(4, 8));
  const int64_t bytes = LaneCount(x) * alignment.value();
  llvm::Value* scratch = Scratch(builder, bytes * operands.size());
  llvm::PointerType* pointer = builder.getPtrTy();
  llvm::Value* none = llvm::ConstantPointerNull::get(pointer);
  std::array<llvm::Value*, 3> places = {none, none, none};
  for (int i = 0; i < operands.size(); ++i) {
    places[i] = builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), scratch, i * bytes);
    builder.CreateAlignedStore(operands[i].ir, places[i], alignment);
  }
  llvm::Value* field = builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), x.emitter->call_context,
                                                          offsetof(CallContext, apply_math));
  llvm::Type* i32 = builder.getInt32Ty();
  auto* type = llvm::FunctionType::get(builder.getVoidTy(),
                                       {i32, i32, builder.getInt64Ty(), pointer, pointer, pointer, pointer}, false);
  builder.CreateCall(type, builder.CreateLoad(pointer, field),
                     {builder.getInt32(function), builder.getInt32(x.Choose(F32, F64)), builder.getInt64(LaneCount(x)),
                      scratch, places[0], places[1], places[2]});
  return Beside(x, builder.CreateAlignedLoad(x.ir->getType(), scratch, alignment));
}

Value CallLibdevice(HloOpcode function, absl::Span<const Value> operands) {
  const Value x = operands[0];
  llvm::IRBuilderBase& builder = BuilderOf(x);
  std::string_view name = OpcodeName(function);
  if (function == HloOpcode::kSin) name = "sin";
  if (function == HloOpcode::kCos) name = "cos";
  if (function == HloOpcode::kExp) name = "exp";
  if (function == HloOpcode::kExpm1) name = "expm1";
  if (function == HloOpcode::kLog1p) name = "log1p";
  if (function == HloOpcode::kPower) name = "pow";
  if (function == HloOpcode::kRemainder) name = "fmod";
  llvm::Type* element = x.ir->getType()->getScalarType();
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      absl::StrCat("__nv_", name, x.Choose("f", "")),
      llvm::FunctionType::get(element, llvm::SmallVector<llvm::Type*>(operands.size(), element), false));
  const bool is_vector = x.ir->getType()->isVectorTy();
  llvm::Value* result = x.ir;
  for (int lane = 0; lane < LaneCount(x); ++lane) {
    llvm::SmallVector<llvm::Value*> arguments;
    for (const Value& operand : operands) {
      arguments.push_back(is_vector ? builder.CreateExtractElement(operand.ir, lane) : operand.ir);
    }
    llvm::Value* call = builder.CreateCall(callee, arguments);
    result = is_vector ? builder.CreateInsertElement(result, call, lane) : call;
  }
  return Beside(x, result);
}

llvm::BasicBlock* NextBlock(llvm::IRBuilderBase& builder, const char* name) {
  llvm::BasicBlock* current = builder.GetInsertBlock();
  return llvm::BasicBlock::Create(builder.getContext(), name, current->getParent(), current->getNextNode());
}

llvm::Value* AnyLane(Value condition) {
  llvm::IRBuilderBase& builder = BuilderOf(condition);
  return builder.CreateIsNotNull(builder.CreateBitCast(condition.ir, builder.getIntNTy(LaneCount(condition))));
}

// Replaces `value` by a phi that takes it from the block `from`.
llvm::PHINode* StartPhi(Value& value, llvm::BasicBlock* from) {
  llvm::PHINode* phi = BuilderOf(value).CreatePHI(value.ir->getType(), 2);
  phi->addIncoming(std::exchange(value.ir, phi), from);
  return phi;
}

// The first argument is the call context. The results are a struct.
llvm::Function* Outline(llvm::Module& module, const Machine& target, const std::string& symbol,
                        llvm::ArrayRef<llvm::Value*> arguments, absl::FunctionRef<Values(const Values&)> body) {
  llvm::IRBuilder<> builder(module.getContext());
  llvm::SmallVector<llvm::Type*> parameters;
  for (llvm::Value* argument : arguments) parameters.push_back(argument->getType());
  const auto declare = [&](llvm::Type* result, std::string_view name) {
    return llvm::Function::Create(llvm::FunctionType::get(result, parameters, false), llvm::Function::PrivateLinkage,
                                  name, module);
  };
  // The type of the results is known only once the body is written, so that starts in a draft.
  llvm::Function* draft = declare(builder.getVoidTy(), "");
  builder.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", draft));
  Emitter emitter = {builder, target, draft->getArg(0)};
  Values operands;
  for (llvm::Argument& argument : llvm::drop_begin(draft->args())) operands.push_back({&emitter, &argument});
  llvm::SmallVector<llvm::Value*> results;
  llvm::SmallVector<llvm::Type*> types;
  for (const Value& result : body(operands)) {
    results.push_back(result.ir);
    types.push_back(result.ir->getType());
  }
  llvm::Function* function = declare(llvm::StructType::get(module.getContext(), types), symbol);
  function->splice(function->end(), draft);
  builder.CreateAggregateRet(results.data(), results.size());
  for (llvm::Argument& argument : draft->args()) argument.replaceAllUsesWith(function->getArg(argument.getArgNo()));
  draft->eraseFromParent();
  return function;
}

}  // namespace

bool Value::is_f64() const { return ir->getType()->getScalarSizeInBits() == 64; }

Value Value::Constant(double number) const {
  if (HoldsFloats(*this)) return {emitter, llvm::ConstantFP::get(ir->getType(), number)};
  return {emitter, llvm::ConstantInt::getSigned(ir->getType(), static_cast<int64_t>(number))};
}

Value operator+(Operand a, Operand b) {
  return Binary(HoldsFloats(a.Like(b)) ? Instruction::FAdd : Instruction::Add, a, b);
}
Value operator-(Operand a, Operand b) {
  return Binary(HoldsFloats(a.Like(b)) ? Instruction::FSub : Instruction::Sub, a, b);
}
Value operator-(Value x) { return Beside(x, BuilderOf(x).CreateFNeg(x.ir)); }
Value operator*(Operand a, Operand b) { return Binary(Instruction::FMul, a, b); }
Value operator/(Operand a, Operand b) { return Binary(Instruction::FDiv, a, b); }
Value operator<(Operand a, Operand b) { return Compare(llvm::CmpInst::FCMP_OLT, a, b); }
Value operator<=(Operand a, Operand b) { return Compare(llvm::CmpInst::FCMP_OLE, a, b); }
Value operator==(Operand a, Operand b) { return Compare(llvm::CmpInst::FCMP_OEQ, a, b); }
Value operator!=(Operand a, Operand b) { return Compare(llvm::CmpInst::FCMP_UNE, a, b); }
Value operator&(Operand a, Operand b) { return Binary(Instruction::And, a, b); }
Value operator|(Operand a, Operand b) { return Binary(Instruction::Or, a, b); }
Value operator^(Operand a, Operand b) { return Binary(Instruction::Xor, a, b); }
Value operator~(Value bits) { return Beside(bits, BuilderOf(bits).CreateNot(bits.ir)); }
Value operator<<(Value bits, int count) { return Binary(Instruction::Shl, bits, count); }
Value operator>>(Value bits, int count) { return Binary(Instruction::LShr, bits, count); }

Value Bits(Value x) { return Reinterpret(x, BuilderOf(x).getIntNTy(x.Choose(32, 64))); }
Value FromBits(Value bits) {
  return Reinterpret(bits, bits.Choose(BuilderOf(bits).getFloatTy(), BuilderOf(bits).getDoubleTy()));
}
Value SignBit(Value x) { return Bits(x) & Bits(x.Constant(-0.0)); }
Value IsTopBitSet(Value bits) { return Beside(bits, BuilderOf(bits).CreateIsNeg(bits.ir)); }
Value ToF32(Value x) { return ToFloat(x, BuilderOf(x).getFloatTy()); }
Value ToF64(Value x) { return ToFloat(x, BuilderOf(x).getDoubleTy()); }

bool IsConstantOne(Value x) { return x.ir == x.Constant(1).ir; }

Value Counter(Value x) { return Beside(x, BuilderOf(x).getInt64(0)); }

Value Lookup(absl::Span<const double> table, Value position, Value model) {
  llvm::IRBuilderBase& builder = BuilderOf(model);
  llvm::Constant* data = llvm::ConstantDataArray::get(builder.getContext(), llvm::ArrayRef(table.data(), table.size()));
  auto* global = new llvm::GlobalVariable(*builder.GetInsertBlock()->getModule(), data->getType(), /*isConstant=*/true,
                                          llvm::GlobalValue::PrivateLinkage, data, "table");
  llvm::Value* entry =
      builder.CreateLoad(builder.getDoubleTy(), builder.CreateGEP(builder.getDoubleTy(), global, position.ir));
  return Beside(model, model.ir->getType()->isVectorTy() ? builder.CreateVectorSplat(LaneCount(model), entry) : entry);
}

Value Opaque(Value x) { return CallIntrinsic(llvm::Intrinsic::arithmetic_fence, x); }

Value Select(Value condition, Operand if_true, Operand if_false) {
  const Value a = if_true.Like(if_false);
  const Value b = if_false.Like(if_true);
  // LLVM's builder folds a select only if all three are constant.
  if (auto* known = llvm::dyn_cast<llvm::Constant>(condition.ir)) {
    if (known->isAllOnesValue()) return a;
    if (known->isNullValue()) return b;
  }
  return Beside(a, BuilderOf(a).CreateSelect(condition.ir, a.ir, b.ir));
}

Value Abs(Value x) { return CallIntrinsic(llvm::Intrinsic::fabs, x); }
Value CopySign(Operand magnitude, Value sign) {
  return Beside(sign, BuilderOf(sign).CreateCopySign(magnitude.Like(sign).ir, sign.ir));
}
Value Sqrt(Value x) { return CallIntrinsic(llvm::Intrinsic::sqrt, x); }

Value MulAdd(Value a, Operand b, Operand c) {
  if (!a.has_fma()) return a * b + c;
  return Beside(a, BuilderOf(a).CreateFMA(a.ir, b.Like(a).ir, c.Like(a).ir));
}

Value AtLeast(Value x, Operand low) { return Select(x < low, low, x); }
Value AtMost(Value x, Operand high) { return Select(high < x, high, x); }

bool HasFloatFields(Value x) {
  return x.emitter->target.has_float_fields && (BitCount(x) == 128 || BitCount(x) == 256 || BitCount(x) == 512);
}
Value Exponent(Value x) { return CallAvx512("getexp", x); }
Value Mantissa(Value x) { return CallAvx512("getmant", x, nullptr, 0b1100); }
Value Scaled(Value x, Value exponent) { return CallAvx512("scalef", x, exponent.ir); }
Value MaximumNumber(Value a, Value b) { return CallAvx512("range", a, b.ir, 0b0101); }
Value IsEitherNan(Value a, Value b) { return Compare(llvm::CmpInst::FCMP_UNO, a, b); }

Value Round(Value x, Rounding rounding) {
  if (!x.emitter->target.has_rounding) return RoundByAddition(x, rounding);
  constexpr llvm::Intrinsic::ID kByRounding[] = {llvm::Intrinsic::floor, llvm::Intrinsic::ceil, llvm::Intrinsic::trunc,
                                                 llvm::Intrinsic::roundeven, llvm::Intrinsic::round};
  return CallIntrinsic(kByRounding[static_cast<int>(rounding)], x);
}

Value CallLibrary(HloOpcode function, absl::Span<const Value> operands) {
  if (operands[0].emitter->target.is_gpu) return CallLibdevice(function, operands);
  return CallApplyMath(static_cast<int32_t>(function), operands);
}

Value CallExtended(HloOpcode function, Value x) {
  return CallApplyMath(static_cast<int32_t>(function) | kExtendedPrecision, {x});
}

Values SelectRarely(Value condition, absl::FunctionRef<Values()> rare, Values usual) {
  llvm::IRBuilderBase& builder = BuilderOf(condition);
  llvm::LLVMContext& context = builder.getContext();
  llvm::BasicBlock* before = builder.GetInsertBlock();
  auto* cold = llvm::BasicBlock::Create(context, "rare", before->getParent());
  llvm::BasicBlock* after = NextBlock(builder, "after_rare");
  builder.CreateCondBr(AnyLane(condition), cold, after, llvm::MDBuilder(context).createUnlikelyBranchWeights());

  builder.SetInsertPoint(cold);
  Values mended = rare();
  for (size_t i = 0; i < usual.size(); ++i) mended[i] = Select(condition, mended[i], usual[i]);
  cold = builder.GetInsertBlock();
  builder.CreateBr(after);

  builder.SetInsertPoint(after);
  for (size_t i = 0; i < usual.size(); ++i) StartPhi(usual[i], before)->addIncoming(mended[i].ir, cold);
  return usual;
}

Values IfAny(const Values& conditions, absl::FunctionRef<Values()> body) {
  llvm::IRBuilderBase& builder = BuilderOf(conditions[0]);
  Value joined = conditions[0];
  llvm::SmallVector<llvm::Value*> answers;
  for (const Value& condition : absl::MakeSpan(conditions).subspan(1)) {
    if (LaneCount(condition) == LaneCount(joined)) {
      joined = joined | condition;
    } else {
      answers.push_back(AnyLane(condition));
    }
  }
  answers.push_back(AnyLane(joined));
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* after = NextBlock(builder, "after_any");
  llvm::BasicBlock* inside = NextBlock(builder, "any");
  builder.CreateCondBr(builder.CreateOr(answers), inside, after);

  builder.SetInsertPoint(inside);
  Values results = body();
  inside = builder.GetInsertBlock();
  builder.CreateBr(after);

  builder.SetInsertPoint(after);
  for (Value& result : results) {
    llvm::PHINode* phi = StartPhi(result, inside);
    phi->addIncoming(llvm::Constant::getNullValue(phi->getType()), before);
  }
  return results;
}

Values RepeatWhileAny(Values state, absl::FunctionRef<Value(Values& state)> body) {
  llvm::IRBuilderBase& builder = BuilderOf(state[0]);
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* loop = NextBlock(builder, "repeat");
  builder.CreateBr(loop);
  builder.SetInsertPoint(loop);
  std::vector<llvm::PHINode*> phis;
  for (Value& value : state) phis.push_back(StartPhi(value, before));
  llvm::Value* again = AnyLane(body(state));
  for (size_t i = 0; i < state.size(); ++i) phis[i]->addIncoming(state[i].ir, builder.GetInsertBlock());
  llvm::BasicBlock* after = NextBlock(builder, "after_repeat");
  builder.CreateCondBr(again, loop, after);
  builder.SetInsertPoint(after);
  return state;
}

Values CallOutlined(std::string_view name, const Values& operands, absl::FunctionRef<Values(const Values&)> body) {
  Emitter& caller = *operands[0].emitter;
  llvm::Module& module = *caller.builder.GetInsertBlock()->getModule();
  std::string symbol(name);
  llvm::SmallVector<llvm::Value*> arguments = {caller.call_context};
  for (const Value& operand : operands) {
    absl::StrAppend(&symbol, "_", LaneCount(operand), "x", operand.ir->getType()->getScalarSizeInBits());
    arguments.push_back(operand.ir);
  }
  llvm::Function* function = module.getFunction(symbol);
  if (!function) function = Outline(module, caller.target, symbol, arguments, body);
  llvm::Value* call = caller.builder.CreateCall(function, arguments);
  Values results;
  for (unsigned i = 0; i < call->getType()->getStructNumElements(); ++i)
    results.push_back({&caller, caller.builder.CreateExtractValue(call, i)});
  return results;
}

}  // namespace xla::math
