#include "xla/testing/filecheck.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <vector>

#include "absl/strings/str_cat.h"

namespace xla {
namespace {

class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view text = "") : path_(testing::TempDir() + "filecheck.XXXXXX") {
    close(mkstemp(path_.data()));
    std::ofstream(path_) << text;
  }
  ~TemporaryFile() { std::remove(path_.c_str()); }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  const std::string& path() const { return path_; }
  std::string Read() const {
    std::ifstream file(path_);
    return {std::istreambuf_iterator<char>(file), {}};
  }

 private:
  std::string path_;
};

// The command starts with a path within the toolchain.
testing::AssertionResult RunTool(std::vector<std::string> command) {
  const char* toolchain = std::getenv("FERRULE_TOOLCHAIN");
  if (!toolchain) return testing::AssertionFailure() << "FERRULE_TOOLCHAIN is not set; run tests with tools/bazel";
  command[0] = absl::StrCat(toolchain, "/", command[0]);
  std::vector<char*> arguments(command.size() + 1);
  for (int i = 0; i < command.size(); ++i) arguments[i] = command[i].data();

  const TemporaryFile report;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, report.path().c_str(), O_WRONLY, 0);
  pid_t child = 0;
  const int error = posix_spawn(&child, command[0].c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return testing::AssertionFailure() << command[0] << ": " << std::strerror(error);
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0 ? testing::AssertionSuccess() : testing::AssertionFailure() << report.Read();
}

}  // namespace

testing::AssertionResult FileCheck(std::string_view text, std::string_view patterns,
                                   absl::Span<const std::string> prefixes) {
  const TemporaryFile input(text);
  const TemporaryFile checks(patterns);
  std::vector<std::string> command = {"libexec/llvm/FileCheck", checks.path(), "--input-file", input.path(),
                                      "--dump-input-context=40"};
  for (const std::string& prefix : prefixes) command.push_back("--check-prefix=" + prefix);
  return RunTool(command);
}

testing::AssertionResult AssemblesAsPtx(std::string_view ptx, int compute_capability) {
  const TemporaryFile input(ptx);
  const TemporaryFile output;
  return RunTool(
      {"lib/test_tools/bin/ptxas", absl::StrCat("-arch=sm_", compute_capability), input.path(), "-o", output.path()});
}

}  // namespace xla
