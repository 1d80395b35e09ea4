// LLVM IR for what only a GPU's loop IR has: kernels, shared memory, barriers, warps and atomics.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "xla/loop_ir/loop_ir.h"

namespace llvm {
class Function;
class IRBuilderBase;
class Module;
class Value;
}  // namespace llvm

namespace xla {

// Each pointer argument is `noalias`, has its alignment and size, and is `readonly` if the kernel never writes it.
llvm::Function* DeclareKernel(llvm::Module& module, std::string_view name, const loops::Function& source);

llvm::Value* AddSharedMemory(llvm::Function& kernel, int64_t bytes);

// For kThreadId and the kinds after it, but kScalar.
llvm::Value* EmitGpuOperation(llvm::IRBuilderBase& builder, const loops::Op& op,
                              absl::Span<llvm::Value* const> operands);

}  // namespace xla
