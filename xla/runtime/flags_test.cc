#include "xla/runtime/flags.h"

#include <cstdlib>
#include <fstream>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace xla {
namespace {

TEST(XlaFlag, FindsTheLastValueAmongOtherFlags) {
  setenv("XLA_FLAGS", "  --a=1 --unknown\t--ab=2\n--a=3 --path=\"/my dir --a=4\" --name=it's --empty= ", 1);
  EXPECT_EQ(XlaFlag("a"), "3");
  EXPECT_EQ(XlaFlag("path"), "/my dir --a=4");
  EXPECT_EQ(XlaFlag("name"), "it's");
  EXPECT_EQ(XlaFlag("empty"), "");
  EXPECT_EQ(XlaFlag("unknown"), std::nullopt);
  EXPECT_EQ(XlaSwitch("unknown"), "true");
  EXPECT_EQ(XlaSwitch("a"), "3");
  EXPECT_EQ(XlaFlag("b"), std::nullopt);
  unsetenv("XLA_FLAGS");
  EXPECT_EQ(XlaFlag("a"), std::nullopt);
}

TEST(XlaFlag, ReadsTheFileThatTheVariableNames) {
  const std::string path = testing::TempDir() + "/some flags";
  setenv("XLA_FLAGS", path.c_str(), 1);
  EXPECT_THAT(CheckXlaFlags().message(), testing::HasSubstr("some flags\" cannot be read"));
  std::ofstream(path) << "--a=1\n--b\n";
  EXPECT_TRUE(CheckXlaFlags().ok());
  EXPECT_EQ(XlaFlag("a"), "1");
  EXPECT_EQ(XlaSwitch("b"), "true");
  unsetenv("XLA_FLAGS");
}

}  // namespace
}  // namespace xla
