#include "xla/codegen/ptx.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Transforms/IPO/AlwaysInliner.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/InferAlignment.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"
#include "xla/base/status.h"
#include "xla/codegen/machine_code.h"

// NVIDIA's licence lists libdevice among the files that may be redistributed.
asm(".pushsection .rodata.ferrule_libdevice, \"a\"\n"
    ".balign 16\n"
    "kLibdeviceBegin: .incbin \"" LIBDEVICE_PATH
    "\"\n"
    "kLibdeviceEnd:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char kLibdeviceBegin[], kLibdeviceEnd[];

namespace xla {
namespace {

bool IsMissing(const llvm::Function& function) { return function.isDeclaration() && !function.isIntrinsic(); }

// libdevice asks through calls of __nvvm_reflect which mode and architecture it is compiled for.
void AnswerReflections(llvm::Module& module, const PtxOptions& options) {
  llvm::Function* reflect = module.getFunction("__nvvm_reflect");
  if (!reflect) return;
  while (!reflect->use_empty()) {
    auto* call = llvm::cast<llvm::CallInst>(reflect->user_back());
    const auto* text = llvm::cast<llvm::GlobalVariable>(call->getArgOperand(0)->stripPointerCasts());
    const llvm::StringRef question = llvm::cast<llvm::ConstantDataArray>(text->getInitializer())->getAsCString();
    int answer = question == "__CUDA_PREC_DIV" || question == "__CUDA_PREC_SQRT";
    if (question == "__CUDA_FTZ") answer = options.flush_subnormals;
    if (question == "__CUDA_ARCH") answer = 10 * options.compute_capability;
    call->replaceAllUsesWith(llvm::ConstantInt::get(call->getType(), answer));
    call->eraseFromParent();
  }
  reflect->eraseFromParent();
}

// Reads only the bodies that the module needs.
absl::Status LinkLibdevice(llvm::Module& module, const PtxOptions& options) {
  if (std::none_of(module.begin(), module.end(), IsMissing)) return absl::OkStatus();
  const llvm::StringRef bitcode(kLibdeviceBegin, kLibdeviceEnd - kLibdeviceBegin);
  llvm::Expected<std::unique_ptr<llvm::Module>> library =
      llvm::getLazyBitcodeModule(llvm::MemoryBufferRef(bitcode, "libdevice"), module.getContext());
  if (!library) return Internal("libdevice cannot be read: ", llvm::toString(library.takeError()));
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded))
    return Internal("libdevice cannot be linked");
  for (llvm::Function& function : module) {
    if (!function.isDeclaration() && function.getCallingConv() != llvm::CallingConv::PTX_Kernel)
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  AnswerReflections(module, options);
  return absl::OkStatus();
}

// The value of type `narrow` that the f32 `x` equals, or null.
llvm::Value* Narrowed(llvm::IRBuilderBase& b, llvm::Value* x, llvm::Type* narrow) {
  using namespace llvm::PatternMatch;  // NOLINT(google-build-using-namespace)
  llvm::Value* source = nullptr;
  if (llvm::isa<llvm::Constant>(x)) {
    llvm::Value* rounded = b.CreateFPTrunc(x, narrow);
    return b.CreateFPExt(rounded, x->getType()) == x ? rounded : nullptr;
  }
  const bool is_widened = narrow->getScalarType()->isHalfTy()
                              ? match(x, m_FPExt(m_Value(source)))
                              : match(x, m_BitCast(m_Shl(m_ZExt(m_Value(source)), m_SpecificInt(16))));
  return is_widened && source->getType()->getScalarSizeInBits() == 16 ? b.CreateBitCast(source, narrow) : nullptr;
}

// An f32 has over twice the digits of f16 and bf16, so their sum or product rounds through it as it does directly. The
// direct instructions take two at a time.
void ComputeInNarrowFloats(llvm::Function& function) {
  for (llvm::Instruction& rounding : llvm::instructions(function)) {
    if (!llvm::isa<llvm::FPTruncInst>(rounding) || !rounding.getType()->getScalarType()->is16bitFPTy()) continue;
    auto* wide = llvm::dyn_cast<llvm::BinaryOperator>(rounding.getOperand(0));
    if (!wide || wide->getOpcode() == llvm::Instruction::FDiv) continue;
    llvm::IRBuilder<> b(&rounding);
    llvm::Value *x = Narrowed(b, wide->getOperand(0), rounding.getType()),
                *y = Narrowed(b, wide->getOperand(1), rounding.getType());
    if (x && y) rounding.replaceAllUsesWith(b.CreateBinOp(wide->getOpcode(), x, y));
  }
}

// The loop IR is already simplified, and NVIDIA's assembler optimises again. So these passes only tidy libdevice's
// functions, inline them, and carry the alignment of the arguments to the accesses.
void Optimize(llvm::Module& module) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);

  llvm::FunctionPassManager tidy;
  tidy.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  tidy.addPass(llvm::EarlyCSEPass());
  tidy.addPass(llvm::SimplifyCFGPass());
  tidy.addPass(llvm::InferAlignmentPass());
  llvm::ModulePassManager passes;
  passes.addPass(llvm::createModuleToFunctionPassAdaptor(std::move(tidy)));
  passes.addPass(llvm::AlwaysInlinerPass(/*InsertLifetime=*/false));
  passes.addPass(llvm::GlobalDCEPass());
  passes.run(module, modules);
}

}  // namespace

absl::StatusOr<GeneratedPtx> GeneratePtx(absl::Span<const NamedFunction> kernels, const PtxOptions& options) {
  const Machine target = NvptxMachine(options.compute_capability);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("ferrule", context);
  TranslateFunctions(kernels, target, module);
  module.addModuleFlag(llvm::Module::Override, "nvvm-reflect-ftz", options.flush_subnormals);

  GeneratedPtx generated;
  for (llvm::Function& function : module) {
    // LLVM would have those instructions flush too.
    if (!options.flush_subnormals) ComputeInNarrowFloats(function);
  }
  if (options.with_text) llvm::raw_string_ostream(generated.llvm_ir) << module;
  RETURN_IF_ERROR(LinkLibdevice(module, options));
  for (llvm::Function& function : module) {
    if (options.flush_subnormals && !function.isDeclaration())
      function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
  }
  Optimize(module);
  generated.llvm_instructions = module.getInstructionCount();
  if (options.with_text) llvm::raw_string_ostream(generated.optimized_llvm_ir) << module;
  if (options.with_bitcode) {
    llvm::raw_string_ostream stream(generated.bitcode);
    llvm::WriteBitcodeToFile(module, stream);
  }
  ASSIGN_OR_RETURN(generated.ptx, CompileModule(module, target, CodeFormat::kAssembly));
  return generated;
}

}  // namespace xla
