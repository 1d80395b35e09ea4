// Runs passes, and keeps the record of a compilation that --xla_dump_to asks for.
#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "xla/executable/compile_options.h"
#include "xla/passes/pass.h"

namespace xla {

// Writes into a new folder under `dump_to`, named after the module, and tells the `observer`. Without either it does
// nothing. Any thread may call it.
class CompileLog {
 public:
  CompileLog(const CompileOptions& options, std::string_view module_name);

  // Ask before preparing a text that is costly to make.
  bool enabled() const { return enabled_; }
  // Files are numbered in the order of the calls: "003.simplify.hlo".
  void Dump(std::string_view name_with_extension, std::string_view text);
  void Record(std::string_view phase, absl::Duration time, std::string_view note = "");
  // Writes the table of phases. Returns the first failure to make the folder or to write any file.
  absl::Status Finish();

 private:
  void Write(const std::string& name, std::string_view text);

  CompileObserver* const observer_;
  const bool enabled_;
  std::mutex mutex_;
  std::string folder_;
  absl::Status status_;
  int files_ = 0;
  std::string phases_;
  absl::Duration total_;
};

bool IsEnabled(std::string_view pass, const CompileOptions& options);

// Runs the passes that `options` enables. Each is timed, and the module is dumped after each that changed it.
absl::Status RunPasses(const PassList& passes, HloModule& module, const CompileOptions& options, CompileLog& log);

}  // namespace xla
