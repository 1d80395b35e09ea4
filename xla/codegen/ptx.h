// From the loop IR to PTX, with the functions of NVIDIA's libdevice that it calls.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/codegen/generate.h"

namespace xla {

struct PtxOptions {
  int compute_capability = 80;
  bool flush_subnormals = false;  // Of f32.
  bool with_text = false;
  bool with_bitcode = false;
};

struct GeneratedPtx {
  std::string ptx;
  int64_t llvm_instructions = 0;
  // With `with_text`: the LLVM IR before and after libdevice and LLVM's passes.
  std::string llvm_ir;
  std::string optimized_llvm_ir;
  // With `with_bitcode`: the module that the back end was given.
  std::string bitcode;
};

// Threads may call at once.
absl::StatusOr<GeneratedPtx> GeneratePtx(absl::Span<const NamedFunction> kernels, const PtxOptions& options);

}  // namespace xla
