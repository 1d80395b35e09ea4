#include "xla/client/compile_flags.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/types/span.h"
#include "xla/base/interruption.h"
#include "xla/base/status.h"
#include "xla/runtime/flags.h"

namespace xla {
namespace {

// jaxlib knows only the last two.
constexpr const char* kDeterminismFlags[] = {"xla_gpu_deterministic_reductions", "xla_gpu_deterministic_ops",
                                             "xla_gpu_exclude_nondeterministic_ops"};

// Those of the options, and then those of XLA_FLAGS.
class Flags {
 public:
  explicit Flags(const ExecutableBuildOptions& options) : given_(options.flags()) {}

  std::optional<std::string> Text(const char* name) const {
    return given_.contains(name) ? given_.at(name) : XlaFlag(name);
  }

  std::vector<std::string> List(const char* name) const {
    return absl::StrSplit(Text(name).value_or(""), ',', absl::SkipEmpty());
  }

  // Whether any of these names for one switch is true. If the options have one of them, XLA_FLAGS is not asked.
  absl::StatusOr<bool> Switch(absl::Span<const char* const> names) const {
    const bool is_given = std::ranges::any_of(names, [&](const char* name) { return given_.contains(name); });
    bool any = false;
    for (const char* name : names) {
      if (is_given && !given_.contains(name)) continue;
      const std::string text = is_given ? given_.at(name) : XlaSwitch(name).value_or("false");
      bool value = false;
      if (!absl::SimpleAtob(text, &value))
        return InvalidArgument("--", name, " must be true or false, but is '", text, "'");
      any |= value;
    }
    return any;
  }

 private:
  const std::map<std::string, std::string>& given_;
};

// The CPU needs all of its passes, and leaves these flags alone.
absl::Status ReadGpuFlags(const Flags& flags, CompileOptions& options) {
  ASSIGN_OR_RETURN(options.disable_all_passes, flags.Switch({"xla_disable_all_hlo_passes"}));
  options.only_passes = flags.List("xla_enable_hlo_passes_only");
  GpuOptions& gpu = options.gpu;
  ASSIGN_OR_RETURN(gpu.ftz, flags.Switch({"xla_gpu_ftz"}));
  ASSIGN_OR_RETURN(gpu.deterministic_reductions, flags.Switch(kDeterminismFlags));
  ASSIGN_OR_RETURN(gpu.crash_on_verification_failures, flags.Switch({"xla_gpu_crash_on_verification_failures"}));
  int& factor = gpu.max_kernel_unroll_factor;
  if (const auto text = flags.Text("xla_gpu_max_kernel_unroll_factor"); text && !absl::SimpleAtoi(*text, &factor)) {
    return InvalidArgument("--xla_gpu_max_kernel_unroll_factor must be a number, but is '", *text, "'");
  }
  factor = std::max(factor, 1);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CompileOptions> CompileOptionsFor(std::string_view platform, const ExecutableBuildOptions& options) {
  RETURN_IF_ERROR(CheckXlaFlags());
  const Flags flags(options);
  const char* verify = std::getenv("FERRULE_VERIFY_PASSES");  // NOLINT(concurrency-mt-unsafe)
  CompileOptions all_options = {
      .instruction_set = options.instruction_set(),
      .flush_subnormals = options.flush_subnormals(),
      .dump_to = options.dump_to().empty() ? flags.Text("xla_dump_to").value_or("") : options.dump_to(),
      .disabled_passes = flags.List("xla_disable_hlo_passes"),
      .interruption = Interruption::Current(),
      .verify_passes = verify && std::string_view(verify) == "1",
  };
  if (platform.starts_with("cuda")) RETURN_IF_ERROR(ReadGpuFlags(flags, all_options));
  return all_options;
}

}  // namespace xla
