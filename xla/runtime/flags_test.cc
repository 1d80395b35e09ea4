#include "xla/runtime/flags.h"

#include <cstdlib>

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

}  // namespace
}  // namespace xla
