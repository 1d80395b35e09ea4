#include "xla/inspect/stages.h"

#include <utility>

#include "xla/base/status.h"
#include "xla/passes/compile_observer.h"

namespace xla {
namespace {

struct ModuleKeeper final : CompileObserver {
  ModuleKeeper() : CompileObserver(Goal::kModule) {}
  void OnModule(const HloModule& module) override { last = module.Clone(); }

  std::unique_ptr<HloModule> last;
};

struct StageKeeper final : CompileObserver {
  explicit StageKeeper(std::vector<CompileStage>& stages) : CompileObserver(Goal::kTexts), stages(stages) {}
  void OnPhase(std::string_view name, absl::Duration, std::string_view) override {
    stages.push_back({std::string(name), std::nullopt});
  }
  void OnText(std::string_view name, std::string_view text) override {
    stages.push_back({std::string(name), std::string(text)});
  }

  std::vector<CompileStage>& stages;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HloModule>> OptimizedModule(Compiler compile, const HloModule& module,
                                                           CompileOptions options) {
  ModuleKeeper keeper;
  options.observer = &keeper;
  options.dump_to.clear();
  RETURN_IF_ERROR(compile(module.Clone(), options).status());
  return keeper.last ? std::move(keeper.last) : module.Clone();
}

absl::Status ListStages(Compiler compile, const HloModule& module, CompileOptions options,
                        std::vector<CompileStage>& stages) {
  StageKeeper keeper(stages);
  options.observer = &keeper;
  return compile(module.Clone(), options).status();
}

}  // namespace xla
