#include "xla/backends/cuda/compiler.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "xla/backends/cuda/conv_algorithm_picker.h"
#include "xla/backends/cuda/passes/attention_rewriter.h"
#include "xla/backends/cuda/passes/convolution_rewriter.h"
#include "xla/backends/cuda/passes/gemm_rewriter.h"
#include "xla/backends/cuda/passes/pipeline.h"
#include "xla/backends/cuda/passes/row_fusion.h"
#include "xla/backends/cuda/runtime/executable.h"
#include "xla/backends/cuda/runtime/libraries.h"
#include "xla/backends/cuda/runtime/platform.h"
#include "xla/backends/cuda/schedule/lower_program.h"
#include "xla/backends/cuda/sim/module_image.h"
#include "xla/base/status.h"
#include "xla/passes/compile_observer.h"
#include "xla/passes/expand/lapack.h"
#include "xla/passes/host_calls.h"

namespace xla::gpu {
namespace {

// A driver translates PTX for any later GPU too, and the kernels need nothing that came after these.
constexpr std::array kArchitectures = {70, 75, 80, 86, 89, 90, 100};

// What a program compiles to where no device can run it. Its code is to be had from a dump.
class Unloadable final : public Executable {
 public:
  Unloadable(ExecutableInfo info, absl::Status reason) : Executable(std::move(info)), reason_(std::move(reason)) {}
  absl::Status Run(const RunContext&, absl::Span<void* const>, absl::Span<void* const>) const override {
    return reason_;
  }

 private:
  absl::Status reason_;
};

absl::StatusOr<Target> ChooseTarget(const absl::StatusOr<Target>& present, std::string_view architecture) {
  if (architecture.empty()) return present;
  const auto* named =
      std::ranges::find(kArchitectures, architecture, [](int number) { return absl::StrCat("sm_", number); });
  if (named == kArchitectures.end()) {
    return InvalidArgument("a GPU has no instruction set \"", architecture, "\"; choose sm_",
                           absl::StrJoin(kArchitectures, ", sm_"));
  }
  Target target = present.value_or(Target{.has_cublas = true, .has_cudnn = true});
  target.compute_capability = *named;
  return target;
}

// A library call in the input may leave its element type to its shapes, where the passes will replace it.
absl::Status NoteElementTypes(HloModule& module) {
  for (const HloComputation* computation : module.computations()) {
    for (HloInstruction* call : computation->instructions()) {
      if (IsGemm(*call)) {
        ASSIGN_OR_RETURN(const GemmConfig config, ReadGemmConfig(*call));
        call->mutable_attributes().SetString(Attr::kBackendConfig, ToBackendConfig(config));
      } else if (ConvolutionKindOf(*call)) {
        ASSIGN_OR_RETURN(const ConvolutionConfig config, ReadConvolutionConfig(*call));
        call->mutable_attributes().SetString(Attr::kBackendConfig, ToBackendConfig(config));
      }
    }
  }
  return absl::OkStatus();
}

bool HasConvolutionCall(const HloModule& module) {
  return std::ranges::any_of(module.computations(), [](const HloComputation* computation) {
    return std::ranges::any_of(computation->instructions(),
                               [](const HloInstruction* x) { return ConvolutionKindOf(*x).has_value(); });
  });
}

// Only the libraries know all that they take. This gives up the feature that the first call which they refuse needs.
absl::StatusOr<Target> WithoutRefusals(const HloModule& module, Target target) {
  const int device = CurrentDevice(*target.platform).ordinal();
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* x : computation->instructions()) {
      if (!IsGemm(*x) && !IsAttention(*x)) continue;
      Context& context = target.platform->context(device);
      absl::StatusOr<std::shared_ptr<LibraryCall>> call = PrepareLibraryCall(context, *x);
      absl::Status refusal = call.status();
      RETURN_IF_ERROR(target.platform->WithStream(device, [&](GpuStream& stream) {
        if (call.ok()) refusal = context.Within([&] { return (*call)->Check(stream); });
        return absl::OkStatus();
      }));
      if (refusal.ok()) continue;
      const GemmConfig config = IsGemm(*x) ? ReadGemmConfig(*x).value_or(GemmConfig()) : GemmConfig();
      (IsAttention(*x)                                                    ? target.has_attention
       : config.has_relu                                                  ? target.has_relu_epilogue
       : config.has_bias_vector || config.lhs_type != config.element_type ? target.has_tensor_core_extras
                                                                          : target.has_cublas) = false;
      if (config.has_relu) target.platform->has_relu_epilogue = false;
      return target;
    }
  }
  return target;
}

absl::StatusOr<GeneratedPtx> GenerateKernels(const LoweredProgram& program, const Target& target,
                                             const CompileOptions& options, bool with_text) {
  if (program.kernels.empty()) return GeneratedPtx();
  const auto* later = std::ranges::upper_bound(kArchitectures, target.compute_capability);
  if (later == kArchitectures.begin())
    return Unimplemented("this GPU is sm_", target.compute_capability, ", and the oldest supported is sm_", *later);
  std::vector<NamedFunction> named;
  named.reserve(program.kernels.size());
  for (size_t i = 0; i < program.kernels.size(); ++i) named.push_back({program.names[i], &program.kernels[i]});
  return GeneratePtx(named, {.compute_capability = *(later - 1),
                             .flush_subnormals = options.flush_subnormals,
                             .with_text = with_text,
                             .with_bitcode = target.is_simulated});
}

absl::StatusOr<std::unique_ptr<Executable>> CompileWithLog(std::string_view platform, HloModule& module,
                                                           const CompileOptions& options, CompileLog& log) {
  absl::StatusOr<Target> present = TargetFor(platform, module);
  // Code that is only looked at need not suit the GPU that is here, if one is.
  if (!WillRun(options.observer) && (!present.ok() || !options.instruction_set.empty()))
    present = Target{.has_cublas = true, .has_cudnn = true};
  ASSIGN_OR_RETURN(Target target, ChooseTarget(present, options.instruction_set));
  ExecutableInfo info = InterfaceOf(module);
  ASSIGN_OR_RETURN(BoundHostCalls bound,
                   BindHostCalls(module, options, log, {ExpandSmallLapackCalls()}, IsLibraryCall));
  const bool asks_libraries = target.platform && (target.has_cublas || target.has_cudnn);
  const std::unique_ptr<HloModule> source = asks_libraries ? module.Clone() : nullptr;
  std::unique_ptr<HloModule> retried;
  absl::StatusOr<GeneratedProgram> generated = GenerateProgram(module, target, options, log, log.enabled());
  while (asks_libraries) {
    const Target tried = target;
    if (generated.ok() && target.compute_capability <= present->compute_capability) {
      ASSIGN_OR_RETURN(target, WithoutRefusals(retried ? *retried : module, target));
    } else if (absl::IsUnimplemented(generated.status()) && !HasConvolutionCall(*source)) {
      target.has_cudnn = false;  // The picker may have found no algorithm.
    }
    if (target == tried) break;
    retried = source->Clone();
    generated = GenerateProgram(*retried, target, options, log, log.enabled());
  }
  ASSIGN_OR_RETURN(GeneratedProgram program, std::move(generated));
  RETURN_IF_ERROR(bound.CheckRemaining(retried ? *retried : module));
  if (!WillRun(options.observer)) return nullptr;
  if (!present.ok()) return std::make_unique<Unloadable>(std::move(info), present.status());

  if (target.compute_capability > present->compute_capability) {
    return std::make_unique<Unloadable>(
        std::move(info), InvalidArgument("this GPU is sm_", present->compute_capability, ", and cannot run ",
                                         options.instruction_set, " code"));
  }

  const absl::Time start = absl::Now();
  GeneratedPtx& code = program.code;
  std::string image = code.bitcode.empty() ? std::move(code.ptx) : sim::AttachBitcode(code.ptx, code.bitcode);
  auto executable =
      LoadExecutable(target, std::move(info), std::move(program.plan), std::move(image), std::move(bound.sites));
  log.Record("load", absl::Now() - start);
  return executable;
}

absl::StatusOr<std::unique_ptr<Executable>> CompileFor(std::string_view platform, HloModule& module,
                                                       const CompileOptions& options) {
  CompileLog log(options, module.name());
  absl::StatusOr<std::unique_ptr<Executable>> executable = CompileWithLog(platform, module, options, log);
  const absl::Status written = log.Finish();
  if (executable.ok()) RETURN_IF_ERROR(written);
  return executable;
}

}  // namespace

absl::StatusOr<GeneratedProgram> GenerateProgram(HloModule& module, const Target& target,
                                                 const CompileOptions& given_options, CompileLog& log, bool with_text) {
  CompileOptions options = given_options;
  options.flush_subnormals = options.gpu.ftz = options.flush_subnormals || options.gpu.ftz;
  if (!target.has_cublas) options.disabled_passes.push_back(GemmRewriter().name);
  if (!target.has_cudnn) options.disabled_passes.push_back(GpuConvRewriter().name);
  if (!target.has_cudnn || !target.has_attention || target.compute_capability < 80)
    options.disabled_passes.push_back(AttentionRewriter().name);
  if (!IsEnabled("fusion", options)) options.disabled_passes.push_back(RowFusion().name);
  RETURN_IF_ERROR(NoteElementTypes(module));
  RETURN_IF_ERROR(RunPasses(GpuPasses(options, target), module, options, log));
  RETURN_IF_ERROR(PrepareForEmission(module, options));
  RETURN_IF_ERROR(RunPasses({RowFusion(), ConvAlgorithmPicker(target, options.gpu)}, module, options, log));

  absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(LoweredProgram program, LowerProgram(module, options.gpu));
  log.Record("buffers and loops", absl::Now() - start);
  if (log.enabled()) {
    std::string text;
    for (size_t i = 0; i < program.kernels.size(); ++i) text += ToString(program.kernels[i], program.names[i]);
    log.Dump("plan.txt", ToString(program.plan));
    log.Dump("loops.txt", text);
  }

  start = absl::Now();
  ASSIGN_OR_RETURN(GeneratedPtx code, GenerateKernels(program, target, options, with_text));
  log.Record("llvm", absl::Now() - start,
             absl::StrCat(code.llvm_instructions, " LLVM instructions in ", program.kernels.size(), " kernels"));
  log.Dump("llvm.ll", code.llvm_ir);
  log.Dump("optimized.ll", code.optimized_llvm_ir);
  log.Dump("kernels.ptx", code.ptx);
  return GeneratedProgram{std::move(program.plan), std::move(code)};
}

absl::StatusOr<std::unique_ptr<Executable>> Compile(std::unique_ptr<HloModule> module, const CompileOptions& options) {
  return CompileFor("cuda", *module, options);
}

absl::StatusOr<std::unique_ptr<Executable>> CompileForSimulator(std::unique_ptr<HloModule> module,
                                                                const CompileOptions& options) {
  return CompileFor("cuda_sim", *module, options);
}

}  // namespace xla::gpu
