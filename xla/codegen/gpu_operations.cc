#include "xla/codegen/gpu_operations.h"

#include <array>
#include <string>
#include <vector>

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/Module.h"

namespace xla {
namespace {

using loops::Op;
using loops::OpKind;
namespace Intrinsic = llvm::Intrinsic;

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
constexpr uint32_t kWholeWarp = ~0U;
constexpr auto kRelaxed = llvm::AtomicOrdering::Monotonic;

llvm::Value* WarpShuffle(llvm::IRBuilderBase& b, loops::WarpShuffle mode, llvm::Value* value, llvm::Value* source) {
  // In the order of loops::WarpShuffle.
  constexpr std::array kOfFloats = {Intrinsic::nvvm_shfl_sync_down_f32, Intrinsic::nvvm_shfl_sync_up_f32,
                                    Intrinsic::nvvm_shfl_sync_bfly_f32, Intrinsic::nvvm_shfl_sync_idx_f32};
  constexpr std::array kOfWords = {Intrinsic::nvvm_shfl_sync_down_i32, Intrinsic::nvvm_shfl_sync_up_i32,
                                   Intrinsic::nvvm_shfl_sync_bfly_i32, Intrinsic::nvvm_shfl_sync_idx_i32};
  const auto shuffle = [&](llvm::Value* word) {
    llvm::Value* last_lane = b.getInt32(mode == loops::WarpShuffle::kUp ? 0 : 31);
    return b.CreateIntrinsic((word->getType()->isFloatTy() ? kOfFloats : kOfWords)[static_cast<int>(mode)],
                             {b.getInt32(kWholeWarp), word, source, last_lane});
  };
  llvm::Type* type = value->getType();
  if (type->isFloatTy()) return shuffle(value);
  if (type->getPrimitiveSizeInBits() <= 32) return b.CreateTrunc(shuffle(b.CreateZExt(value, b.getInt32Ty())), type);
  llvm::Value* words = b.CreateBitCast(value, llvm::FixedVectorType::get(b.getInt32Ty(), 2));
  for (uint64_t i = 0; i < 2; ++i) words = b.CreateInsertElement(words, shuffle(b.CreateExtractElement(words, i)), i);
  return b.CreateBitCast(words, type);
}

llvm::AtomicRMWInst::BinOp AtomicOperation(HloOpcode opcode, PrimitiveType type) {
  using enum llvm::AtomicRMWInst::BinOp;
  switch (opcode) {
    case HloOpcode::kAdd:
      return IsFloat(type) ? FAdd : Add;
    case HloOpcode::kMaximum:
      return IsSigned(type) ? Max : UMax;
    case HloOpcode::kMinimum:
      return IsSigned(type) ? Min : UMin;
    case HloOpcode::kAnd:
      return And;
    case HloOpcode::kOr:
      return Or;
    default:
      return Xor;
  }
}

llvm::Value* Atomic(llvm::IRBuilderBase& b, const Op& op, absl::Span<llvm::Value* const> operands) {
  llvm::Value* value = operands.back();
  if (value->getType()->isIntegerTy(1)) value = b.CreateZExt(value, b.getInt8Ty());
  const llvm::Align alignment(value->getType()->getPrimitiveSizeInBits() / 8);
  llvm::Value* address = b.CreateGEP(value->getType(), operands[0], b.getInt64(op.numbers[0]));
  const llvm::SyncScope::ID device = b.getContext().getOrInsertSyncScopeID("device");
  if (op.kind == OpKind::kAtomic)
    return b.CreateAtomicRMW(AtomicOperation(op.opcode, op.type.element), address, value, alignment, kRelaxed, device);
  if (op.kind == OpKind::kCompareExchange) {
    return b.CreateExtractValue(
        b.CreateAtomicCmpXchg(address, operands[1], value, alignment, kRelaxed, kRelaxed, device), 0);
  }
  b.CreateAlignedStore(value, address, alignment)->setAtomic(llvm::AtomicOrdering::Unordered);
  return nullptr;
}

}  // namespace

llvm::Function* DeclareKernel(llvm::Module& module, std::string_view name, const loops::Function& source) {
  llvm::LLVMContext& context = module.getContext();
  const std::vector<bool> written = WrittenBuffers(source);
  std::vector<llvm::Type*> types;
  std::vector<llvm::AttributeSet> attributes;
  for (size_t i = 0; i < source.buffers.size(); ++i) {
    const loops::Buffer& buffer = source.buffers[i];
    if (!buffer.is_argument()) continue;
    llvm::AttrBuilder known(context);
    known.addAttribute(llvm::Attribute::NoAlias)
        .addAlignmentAttr(buffer.alignment)
        .addDereferenceableAttr(buffer.argument_bytes);
    if (!written[i]) known.addAttribute(llvm::Attribute::ReadOnly);
    types.push_back(llvm::PointerType::get(context, kGlobalSpace));
    attributes.push_back(llvm::AttributeSet::get(context, known));
  }
  types.resize(types.size() + source.scalars, llvm::Type::getInt64Ty(context));
  llvm::Function* kernel = llvm::Function::Create(llvm::FunctionType::get(llvm::Type::getVoidTy(context), types, false),
                                                  llvm::Function::ExternalLinkage, name, module);
  kernel->setAttributes(llvm::AttributeList::get(context, {}, {}, attributes));
  kernel->setCallingConv(llvm::CallingConv::PTX_Kernel);
  kernel->setConvergent();
  // Tells the assembler how many registers a thread may have.
  kernel->addFnAttr("nvvm.reqntid", std::to_string(source.threads));
  return kernel;
}

llvm::Value* AddSharedMemory(llvm::Function& kernel, int64_t bytes) {
  llvm::Module& module = *kernel.getParent();
  llvm::Type* type = llvm::ArrayType::get(llvm::Type::getInt8Ty(module.getContext()), bytes);
  const std::string name = kernel.getName().str() + "$shared" + std::to_string(module.global_size());
  auto* memory = new llvm::GlobalVariable(module, type, /*isConstant=*/false, llvm::GlobalValue::InternalLinkage,
                                          llvm::UndefValue::get(type), name, nullptr, llvm::GlobalValue::NotThreadLocal,
                                          kSharedSpace);
  memory->setAlignment(llvm::Align(16));
  return memory;
}

llvm::Value* EmitGpuOperation(llvm::IRBuilderBase& b, const Op& op, absl::Span<llvm::Value* const> operands) {
  switch (op.kind) {
    case OpKind::kThreadId:
      return b.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
    case OpKind::kBlockId:
      return b.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_ctaid_x, {});
    case OpKind::kBarrier:
      if (!op.numbers.empty())
        return b.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_count,
                                 {b.getInt32(1), b.getInt32(op.numbers[0])});
      return b.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_all, {b.getInt32(0)});
    case OpKind::kWarpShuffle:
      return WarpShuffle(b, static_cast<loops::WarpShuffle>(op.numbers[0]), operands[0], operands[1]);
    default:
      return Atomic(b, op, operands);
  }
}

}  // namespace xla
