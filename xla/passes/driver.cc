#include "xla/passes/driver.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "xla/base/status.h"
#include "xla/ir/printer.h"
#include "xla/ir/verifier.h"
#include "xla/passes/compile_observer.h"

namespace xla {
namespace {

// Names come from the user's program, so only characters that mean nothing in a path are kept.
std::string FileName(std::string_view name) {
  constexpr size_t kMaxName = 100;  // File systems allow 255 bytes.
  std::string safe(name.substr(0, kMaxName));
  std::ranges::replace_if(safe, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; }, '_');
  return safe;
}

// Making a folder is atomic, so compilations in other threads and processes never get the same one.
absl::StatusOr<std::string> MakeFreshFolder(const std::filesystem::path& parent, std::string_view name) {
  std::error_code error;
  std::filesystem::create_directories(parent, error);
  for (int number = 0; !error; ++number) {
    const std::filesystem::path folder = parent / absl::StrFormat("%04d.%s", number, FileName(name));
    if (std::filesystem::create_directory(folder, error)) return folder.string();
  }
  return InvalidArgument("cannot make a folder for dumps in ", parent.string(), ": ", error.message());
}

std::string PhaseRow(std::string_view phase, absl::Duration time, std::string_view note) {
  return absl::StrFormat("%-32s %10.3f ms%s%s\n", phase, absl::ToDoubleMilliseconds(time), note.empty() ? "" : "  ",
                         note);
}

int64_t InstructionCount(const HloModule& module) {
  int64_t count = 0;
  for (const HloComputation* computation : module.computations()) count += computation->size();
  return count;
}

absl::StatusOr<bool> RunPass(const Pass& pass, HloModule& module) try {
  return pass.run(module);
} catch (const std::length_error& error) {  // From Emitter::Make.
  return InvalidArgument("the program is too large: ", error.what());
}

}  // namespace

CompileLog::CompileLog(const CompileOptions& options, std::string_view module_name)
    : observer_(options.observer),
      enabled_(!options.dump_to.empty() || HasGoal(observer_, CompileObserver::Goal::kTexts)) {
  if (options.dump_to.empty()) return;
  const absl::StatusOr<std::string> folder = MakeFreshFolder(options.dump_to, module_name);
  status_ = folder.status();
  folder_ = folder.value_or("");
}

void CompileLog::Dump(std::string_view name_with_extension, std::string_view text) {
  if (!enabled_) return;
  const std::scoped_lock lock(mutex_);
  if (observer_) observer_->OnText(name_with_extension, text);
  Write(absl::StrFormat("%03d.%s", files_++, FileName(name_with_extension)), text);
}

void CompileLog::Record(std::string_view phase, absl::Duration time, std::string_view note) {
  if (!enabled_ && !observer_) return;
  const std::scoped_lock lock(mutex_);
  if (observer_) observer_->OnPhase(phase, time, note);
  phases_ += PhaseRow(phase, time, note);
  total_ += time;
}

absl::Status CompileLog::Finish() {
  const std::scoped_lock lock(mutex_);
  if (enabled_) Write("phases.txt", phases_ + PhaseRow("total", total_, ""));
  return status_;
}

void CompileLog::Write(const std::string& name, std::string_view text) {
  if (folder_.empty() || !status_.ok()) return;
  const std::filesystem::path path = std::filesystem::path(folder_) / name;
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file) status_ = InvalidArgument("cannot write the dump ", path.string());
}

bool IsEnabled(std::string_view pass, const CompileOptions& options) {
  return !options.disable_all_passes && std::ranges::count(options.disabled_passes, pass) == 0 &&
         (options.only_passes.empty() || std::ranges::count(options.only_passes, pass) > 0);
}

absl::Status RunPasses(const PassList& passes, HloModule& module, const CompileOptions& options, CompileLog& log) {
  for (const Pass& pass : passes) {
    if (!IsEnabled(pass.name, options)) continue;
    const auto start = std::chrono::steady_clock::now();
    ASSIGN_OR_RETURN(const bool changed, RunPass(pass, module));
    if (log.enabled() || options.observer) {
      const absl::Duration time = absl::FromChrono(std::chrono::steady_clock::now() - start);
      log.Record(pass.name, time, changed ? absl::StrCat(InstructionCount(module), " instructions") : "no change");
      if (changed && log.enabled()) log.Dump(absl::StrCat(pass.name, ".hlo"), ToString(module));
    }
    if (!options.verify_passes) continue;
    if (const absl::Status status = Verify(module); !status.ok()) {
      return Internal("the pass ", pass.name, " broke the module: ", status.message());
    }
  }
  if (options.observer) options.observer->OnModule(module);
  return absl::OkStatus();
}

}  // namespace xla
