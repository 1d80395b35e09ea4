#include "xla/codegen/elementwise_kernel.h"

#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "xla/base/status.h"
#include "xla/codegen/generate.h"
#include "xla/codegen/math_library.h"
#include "xla/executable/calling_convention.h"
#include "xla/runtime/float_mode.h"

namespace xla {

absl::StatusOr<std::string> ElementwiseKernel::Compile(CodeFormat format) const {
  llvm::LLVMContext context;
  llvm::Module module("test", context);
  loops::Function loop = ElementwiseLoop(op, lanes, constant ? std::optional(constant->GetBits(0)) : std::nullopt);
  loop.threads = 1;
  for (loops::Op& each : loop.ops) {
    if (target.is_gpu && each.kind == loops::OpKind::kTaskBound) each.kind = loops::OpKind::kConstant;
  }
  TranslateFunctions({{"kernel", &loop}}, target, module);
  if (llvm::verifyModule(module, &llvm::errs())) return Internal("invalid LLVM IR");
  return CompileModule(module, target, format);
}

Literal ElementwiseKernel::Run(const std::vector<Literal>& operands, bool flush_subnormals) const {
  const std::unique_ptr<LoadedCode> code = LoadedCode::Load({Compile(CodeFormat::kObject).value()}).value();
  const int64_t count = operands[0].shape().dimensions()[0];
  Literal result(Shape(op.result_type, {count}));
  std::vector<void*> buffers;
  buffers.reserve(operands.size() + 1);
  for (const Literal& operand : operands) buffers.push_back(const_cast<std::byte*>(operand.untyped_data()));
  buffers.push_back(result.mutable_untyped_data());
  CallContext context{.apply_math = ApplyMath};
  const ScopedFloatMode mode(flush_subnormals);
  reinterpret_cast<CpuFunction>(code->Find("kernel").value())(&context, buffers.data(), 0, count);
  return result;
}

}  // namespace xla
