#include "xla/codegen/machine_code.h"

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <map>
#include <mutex>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/PassInfo.h"
#include "llvm/Support/BuryPointer.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"
#include "xla/base/status.h"
#include "xla/runtime/threads.h"

namespace xla {
namespace {

llvm::Triple TripleOf(const Machine& target) { return llvm::Triple(llvm::StringRef(target.triple)); }

std::string ProcessorOf(const Machine& target) {
  return target.is_gpu ? absl::StrCat(target.processor, target.compute_capability) : std::string(target.processor);
}

// LLVM ends the process when its handler of fatal errors returns, so ours jumps out of LLVM instead.
struct Escape {
  std::jmp_buf place;
  std::string* reason;
};
thread_local Escape* current_escape = nullptr;

void OnFatalError(void* /*user_data*/, const char* reason, bool /*gen_crash_diag*/) {
  if (!current_escape) {
    std::fprintf(stderr, "LLVM: %s\n", reason);
    return;
  }
  *current_escape->reason = reason;
  std::longjmp(current_escape->place, 1);
}

// If this returns false, whatever LLVM was using is in no state to be used again, or destroyed.
bool RunsToTheEnd(absl::FunctionRef<void()> work, std::string& reason) {
  Escape escape{.reason = &reason};
  current_escape = &escape;
  if (setjmp(escape.place) != 0) {
    current_escape = nullptr;
    return false;
  }
  work();
  current_escape = nullptr;
  return true;
}

// Keeps the first error that LLVM reports, which it would otherwise print before exiting.
class FirstError : public llvm::DiagnosticHandler {
 public:
  explicit FirstError(std::string& message) : message_(message) {}
  bool handleDiagnostics(const llvm::DiagnosticInfo& diagnostic) override {
    if (diagnostic.getSeverity() == llvm::DS_Error && message_.empty()) {
      llvm::raw_string_ostream stream(message_);
      llvm::DiagnosticPrinterRawOStream printer(stream);
      diagnostic.print(printer);
    }
    return true;
  }

 private:
  std::string& message_;
};

// A TargetMachine serves one thread at a time, and its first function costs as much as a small kernel. The pool holds
// as many as have been in use at once.
class MachinePool {
 public:
  static MachinePool& Get() {
    static auto* const pool = new MachinePool;
    return *pool;
  }

  std::unique_ptr<llvm::TargetMachine> Take(const Machine& target) {
    const std::string processor = ProcessorOf(target);
    {
      const std::lock_guard lock(mutex_);
      Prepare(target);
      if (auto entry = idle_.extract(processor)) return std::move(entry.mapped());
    }
    const llvm::Triple triple = TripleOf(target);
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    options.MCOptions.AsmVerbose = true;  // Names loops and decodes constants in a dump.
    std::string unused;                   // Every triple is linked in.
    return std::unique_ptr<llvm::TargetMachine>(llvm::TargetRegistry::lookupTarget(triple, unused)
                                                    ->createTargetMachine(triple, processor, "", options,
                                                                          llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                                                          llvm::CodeGenOptLevel::Less));
  }

  void GiveBack(const Machine& target, std::unique_ptr<llvm::TargetMachine> machine) {
    const std::lock_guard lock(mutex_);
    idle_.emplace(ProcessorOf(target), std::move(machine));
  }

 private:
  MachinePool() {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeNVPTXTargetInfo();
    llvm::install_fatal_error_handler(OnFatalError);
  }

  // So that a process never maps the code of a back end that it does not use.
  void Prepare(const Machine& target) {
    if (!prepared_.insert(target.triple).second) return;
#define XLA_INITIALIZE(name) \
  (LLVMInitialize##name##Target(), LLVMInitialize##name##TargetMC(), LLVMInitialize##name##AsmPrinter())
    target.is_gpu ? XLA_INITIALIZE(NVPTX) : TripleOf(target).isX86() ? XLA_INITIALIZE(X86) : XLA_INITIALIZE(AArch64);
#undef XLA_INITIALIZE
  }

  ForkSafeMutex mutex_;
  absl::flat_hash_set<std::string_view> prepared_;  // Triples.
  std::multimap<std::string, std::unique_ptr<llvm::TargetMachine>> idle_;
};

bool IsSkippedOnCpu(std::string_view pass) {
  // clang-format off
  static const auto* const kSkipped = new absl::flat_hash_set<std::string_view>{
      // For what generated code never holds: exceptions, garbage collection, AMX, x87, debug information, hardening.
      "x86-lower-amx-intrinsics", "x86-lower-amx-type", "mergeicmps", "expand-memcmp", "gc-lowering",
      "shadow-stack-gc-lowering", "replace-with-veclib", "partially-inline-libcalls", "post-inline-ee-instrument",
      "indirectbr-expand", "dwarf-eh-prepare", "objc-arc-contract", "callbrprepare", "safe-stack",
      "x86argumentstackrebase", "x86-suppress-apx-for-relocation", "x86-slh", "tilepreconfig", "x86-tile-config",
      "x86-lower-tile-copy", "x86-lvi-load", "removeredundantdebugvalues", "fixup-statepoint-caller-saved", "kcfi",
      "gc-analysis", "fentry-insert", "xray-instrumentation", "patchable-function", "funclet-layout",
      "remove-loads-into-fake-uses", "stackmap-liveness", "livedebugvalues", "machine-sanmd", "stack-frame-layout",
      "x86-seses", "x86-return-thunks", "cfi-instr-inserter", "x86-lvi-ret", "pseudo-probe-inserter",
      "unpack-mi-bundles",
      // The loop IR has done their work, or they gain too little on loops of vector code.
      "loop-simplify", "canon-freeze", "loop-reduce", "consthoist", "x86-partial-reduction",
      "x86-domain-reassignment", "early-tailduplication", "early-ifcvt", "machine-combiner", "x86-cmov-conversion",
      "machine-sink", "lrshrink", "x86-optimize-leas", "x86-cf-opt", "x86-avoid-sfb", "detect-dead-lanes",
      "machinelicm", "postra-machine-sink", "shrink-wrap", "machine-latecleanup", "tailduplication", "post-RA-sched",
      "x86-fixup-bw-insts", "x86-fixup-leas",
      // Takes a twelfth of the time. Code stays in the order in which it was emitted, and measures no slower.
      "machine-scheduler",
  };
  // clang-format on
  return kSkipped->contains(pass);
}

// LLVM makes a masked store of a select between a new vector and the old one. With AVX2 that is slow on AMD's
// processors. It leaves a volatile store alone.
class KeepStoresWhole : public llvm::FunctionPass {
 public:
  KeepStoresWhole() : llvm::FunctionPass(id_) {}

  bool runOnFunction(llvm::Function& function) override {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction);
      auto* select = store ? llvm::dyn_cast<llvm::SelectInst>(store->getValueOperand()) : nullptr;
      if (select && select->getType()->isVectorTy() && llvm::any_of(select->operands(), llvm::IsaPred<llvm::LoadInst>))
        store->setVolatile(true);
    }
    return true;
  }

 private:
  static inline char id_ = 0;
};

// LLVM has no switch for most passes of a back end, so they are dropped as it adds them.
class CpuPassManager : public llvm::legacy::PassManager {
 public:
  explicit CpuPassManager(const llvm::Module& module)
      : hoists_(std::ranges::all_of(module, [](const llvm::Function& function) {
          return function.getInstructionCount() <= kMaxInstructionsForHoisting;
        })) {}

  void add(llvm::Pass* pass) override {
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    const std::string_view name = info ? info->getPassArgument() : "";
    if (IsSkippedOnCpu(name) || (!hoists_ && name == "early-machinelicm")) {
      delete pass;
    } else {
      PassManager::add(pass);
    }
  }

 private:
  // A longer function has far more constants than registers, and the allocator takes quadratic time to put them back.
  static constexpr unsigned kMaxInstructionsForHoisting = 5'000;
  const bool hoists_;
};

absl::Status PrepareFunctions(llvm::Module& module, const Machine& target) {
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) {
      if (!target.is_gpu || function.isIntrinsic() || function.use_empty()) continue;
      return Unimplemented("the GPU code needs ", function.getName().str(), ", and libdevice is not linked in");
    }
    function.setDoesNotThrow();
    function.addFnAttr("target-cpu", ProcessorOf(target));
    if (target.is_gpu) continue;
    const std::string vector_bits = absl::StrCat(8 * target.vector_bytes);
    function.addFnAttr("prefer-vector-width", vector_bits);
    function.addFnAttr("min-legal-vector-width", vector_bits);
    function.addFnAttr("probe-stack", "inline-asm");
    // Or else spilled vectors straddle cache lines, and on some threads a page.
    function.addFnAttr(llvm::Attribute::getWithStackAlignment(module.getContext(), llvm::Align(target.vector_bytes)));
  }
  return absl::OkStatus();
}

// On AVX-512, LLVM 22.1 never finishes x + x or x * x if x is a shuffle that repeats bytes. Only it knows which values
// become such shuffles, or become equal, so each operation that could turn into those has an operand hidden.
void HideByteOperands(llvm::Module& module) {
  using llvm::Instruction;
  for (llvm::Function& function : module) {
    for (Instruction& x : llvm::instructions(function)) {
      const unsigned opcode = x.getOpcode();
      if (opcode != Instruction::Add && opcode != Instruction::Mul && opcode != Instruction::Shl) continue;
      const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(x.getType());
      if (!type || type->getScalarSizeInBits() != 8 || type->getNumElements() <= 32) continue;
      const unsigned lanes = type->getNumElements(), whole = llvm::alignTo(lanes, 64);
      llvm::Use& operand = x.getOperandUse(llvm::isa<llvm::Constant>(x.getOperand(0)) ? 1 : 0);
      llvm::IRBuilder<> b(&x);
      llvm::Value* bytes = b.CreateShuffleVector(operand, llvm::createSequentialMask(0, lanes, whole - lanes));
      bytes = b.CreateFreeze(bytes);  // Or an unused lane would poison the others of its float.
      llvm::Type* floats = llvm::FixedVectorType::get(b.getFloatTy(), whole / 4);
      bytes = b.CreateBitCast(b.CreateArithmeticFence(b.CreateBitCast(bytes, floats), floats), bytes->getType());
      operand.set(b.CreateShuffleVector(bytes, llvm::createSequentialMask(0, lanes, 0)));
    }
  }
}

}  // namespace

void SetModuleTarget(llvm::Module& module, const Machine& target) {
  module.setTargetTriple(TripleOf(target));
  module.setDataLayout(module.getTargetTriple().computeDataLayout());
}

absl::StatusOr<std::string> CompileModule(llvm::Module& module, const Machine& target, CodeFormat format) {
  const ForkBlocker no_fork;  // LLVM's registries of targets and passes have locks.
  if (target.vector_bytes == 64) HideByteOperands(module);
  RETURN_IF_ERROR(PrepareFunctions(module, target));
  std::unique_ptr<llvm::TargetMachine> machine = MachinePool::Get().Take(target);
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  std::unique_ptr<llvm::legacy::PassManager> passes =
      target.is_gpu ? std::make_unique<llvm::legacy::PassManager>() : std::make_unique<CpuPassManager>(module);
  passes->add(llvm::createSROAPass());
  if (TripleOf(target).isX86() && !target.HasMaskedLoads(1)) passes->add(new KeepStoresWhole());
  const bool as_text = format == CodeFormat::kAssembly || target.is_gpu;
  const auto file_type = as_text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;

  std::string error;
  llvm::LLVMContext& context = module.getContext();
  std::unique_ptr<llvm::DiagnosticHandler> previous_handler = context.getDiagnosticHandler();
  context.setDiagnosticHandler(std::make_unique<FirstError>(error));
  const auto compile = [&] {
    if (machine->addPassesToEmitFile(*passes, stream, nullptr, file_type, /*DisableVerify=*/true)) {
      error = "the target has no such output format";
    } else {
      passes->run(module);
    }
  };
  if (RunsToTheEnd(compile, error)) {
    passes.reset();
    MachinePool::Get().GiveBack(target, std::move(machine));
  } else {
    llvm::BuryPointer(std::move(passes));
    llvm::BuryPointer(std::move(machine));
  }
  context.setDiagnosticHandler(std::move(previous_handler));
  if (!error.empty()) return Internal("LLVM could not compile for ", ProcessorOf(target), ": ", error);
  return std::string(code);
}

}  // namespace xla
