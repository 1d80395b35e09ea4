#include "xla/passes/driver.h"

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "gmock/gmock.h"
#include "xla/passes/simplify/flatten_tuples.h"
#include "xla/passes/simplify/inline_calls.h"
#include "xla/testing/hlo_test_base.h"

namespace xla {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class DriverTest : public testing::Test {
 protected:
  DriverTest() { fs::remove_all(folder_); }

  absl::Status Compile(const PassList& passes, const CompileOptions& options, std::string_view name = "m") {
    CompileLog log(options, name);
    absl::Status status = RunPasses(passes, *module_, options, log);
    status.Update(log.Finish());
    return status;
  }

  std::set<std::string> Files() const {
    std::set<std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(folder_)) {
      if (entry.is_regular_file()) files.insert(entry.path().lexically_relative(folder_));
    }
    return files;
  }

  std::string Read(const std::string& file) const {
    return (std::ostringstream() << std::ifstream(folder_ / file).rdbuf()).str();
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / "driver_test";
  std::unique_ptr<HloModule> module_ = ParseEntryOrDie("x = f32[2] parameter(0)  y = negate(x)");
};

TEST_F(DriverTest, DumpsAfterEachChangeAndTimesEveryPass) {
  ASSERT_TRUE(Compile({InlineCalls(), FlattenTuples()}, {.dump_to = folder_}).ok());
  EXPECT_THAT(Files(), ElementsAre("0000.m/000.flatten-tuples.hlo", "0000.m/phases.txt"));
  EXPECT_THAT(Read("0000.m/000.flatten-tuples.hlo"), HasSubstr("tuple(y)"));
  EXPECT_THAT(Read("0000.m/phases.txt"),
              testing::ContainsRegex("inline-calls .* no change\nflatten-tuples .* 3 instructions\ntotal"));
}

TEST_F(DriverTest, EachCompilationGetsItsOwnFolderWhateverItsName) {
  for (int i = 0; i < 2; ++i) ASSERT_TRUE(Compile({}, {.dump_to = folder_}, "../a/b").ok());
  EXPECT_THAT(Files(), ElementsAre("0000..._a_b/phases.txt", "0001..._a_b/phases.txt"));
  EXPECT_TRUE(Compile({}, {.dump_to = folder_}, std::string(1000, 'n')).ok());
}

TEST_F(DriverTest, AFolderThatCannotBeMadeIsAnError) {
  std::ofstream(folder_) << "a file";
  EXPECT_THAT(Compile({}, {.dump_to = folder_ / "below"}).message(), HasSubstr("cannot make a folder for dumps"));
}

TEST_F(DriverTest, SkipsDisabledPasses) {
  ASSERT_TRUE(Compile({FlattenTuples()}, {.disabled_passes = {"flatten-tuples"}}).ok());
  ASSERT_TRUE(Compile({FlattenTuples()}, {.disable_all_passes = true}).ok());
  ASSERT_TRUE(Compile({FlattenTuples()}, {.only_passes = {"inline-calls"}}).ok());
  EXPECT_EQ(CountInstructions(*module_, HloOpcode::kTuple), 0);
  ASSERT_TRUE(Compile({FlattenTuples()}, {.only_passes = {"inline-calls", "flatten-tuples"}}).ok());
  EXPECT_EQ(CountInstructions(*module_, HloOpcode::kTuple), 1);
}

TEST_F(DriverTest, NamesThePassThatBrokeTheModule) {
  const Pass faulty = {"faulty", [](HloModule& module) -> absl::StatusOr<bool> {
                         module.entry_computation()->root()->set_shape(Shape(F32, {3}));
                         return true;
                       }};
  EXPECT_THAT(Compile({InlineCalls(), faulty}, {.verify_passes = true}).message(), HasSubstr("the pass faulty broke"));
}

}  // namespace
}  // namespace xla
