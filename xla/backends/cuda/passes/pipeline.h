// The way from any verified module to one that kernels are made from.
//
// Afterwards the module is in flat form (see passes/simplify/flatten_tuples.h) and has only core types (see
// passes/expand/expand.h). The entry and the callees of its control flow hold only:
//   - parameter, constant, uninitialized, tuple, get-tuple-element, after-all, while, conditional, infeed and outfeed;
//   - bitcast, which is another name for its operand's memory (buffer assignment makes the copies that are needed);
//   - custom-call, seed, packed-fft, sort, topk and prefix-scan;
//   - fusions that give a tuple. Each is a loops::LoopNest, of kind kInput if it reduces and else kLoop, or is a kInput
//     fusion without reductions whose outputs are all slices, with stride 1 and some elements, of arrays of one size.
// Layouts are physical. Only fusions, bitcasts and the calls in library_calls.h meet any but the default one. Those of
// a fusion's operands and of its own shape count; inside it, layouts only give a bitcast its meaning.
// A while whose number of trips is known has it in Attr::kTripCount.
#pragma once

#include "absl/status/status.h"
#include "xla/backends/cuda/runtime/target.h"
#include "xla/executable/compile_options.h"
#include "xla/passes/pass.h"

namespace xla::gpu {

// Fusions, bitcasts and layouts in the input are honoured.
PassList GpuPasses(const CompileOptions& options, const Target& target = {});

// Follows RunPasses(GpuPasses(options)), and cannot be disabled. It does what the passes that `options` left out would
// have had to do for any code to be made: an instruction outside a fusion gets one of its own, under its name. An entry
// parameter or result that is not row-major is converted by a kernel of its own, named "boundary_layout".
absl::Status PrepareForEmission(HloModule& module, const CompileOptions& options);

}  // namespace xla::gpu
