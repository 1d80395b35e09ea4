#include <numeric>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/pjrt/compile_request.h"
#include "xla/pjrt/strided_copy.h"
#include "xla/pjrt/wire_format.h"

namespace xla::pjrt {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Nested(int number, std::string_view bytes) {
  std::string message;
  WriteBytes(message, number, bytes);
  return message;
}

TEST(WireFormat, ReadsWhatItWroteAndRefusesWhatIsCutShort) {
  std::string bytes;
  WriteInteger(bytes, 300, ~uint64_t{0});
  const size_t boundary = bytes.size();
  WriteBytes(bytes, 2, std::string(200, 'x'));
  const absl::StatusOr<Message> message = Message::Read(bytes);
  ASSERT_TRUE(message.ok());
  EXPECT_EQ(message->Integer(300), ~uint64_t{0});
  EXPECT_EQ(message->Bytes(2), std::string(200, 'x'));
  EXPECT_EQ(message->Integer(1), 0);
  for (size_t size = 1; size < bytes.size(); ++size) {
    EXPECT_EQ(Message::Read(std::string_view(bytes).substr(0, size)).ok(), size == boundary) << size;
  }
}

TEST(CompileRequest, FindsTheDeviceWhetherOrNotItsListIsPacked) {
  EXPECT_EQ(ReadCompileRequest("")->device_ids, Ints());
  EXPECT_EQ(ReadCompileRequest(Nested(3, Nested(9, SerializeDeviceAssignment({}, {200}))))->device_ids, Ints{200});
  EXPECT_EQ(ReadCompileRequest(Nested(3, Nested(9, Nested(3, Nested(1, "\x05")))))->device_ids, Ints{5});
}

TEST(CompileRequest, FindsTheDevicesOfReplicasAndPartitions) {
  std::string build;
  WriteInteger(build, 4, 2);
  WriteInteger(build, 5, 3);
  const Ints ids = {5, 3, 1, 0, 2, 4};
  EXPECT_EQ(ReadCompileRequest(Nested(3, build + Nested(9, SerializeDeviceAssignment({2, 3}, ids))))->device_ids, ids);
  EXPECT_THAT(
      ReadCompileRequest(Nested(3, build + Nested(9, SerializeDeviceAssignment({3, 2}, ids)))).status().message(),
      HasSubstr("2 replicas of 3 partitions"));
}

TEST(CopyStrided, FollowsNegativeAndZeroStrides) {
  const std::vector<int16_t> source = {1, 2, 3};
  std::vector<int16_t> copy(6);
  CopyStrided({2, 3}, 2, copy.data(), {6, 2}, &source[2], {0, -2});
  EXPECT_THAT(copy, ElementsAre(3, 2, 1, 3, 2, 1));
}

TEST(CopyStrided, TransposesAcrossTiles) {
  constexpr int64_t kRows = 33;
  constexpr int64_t kColumns = 70;
  std::vector<int32_t> source(kRows * kColumns);
  std::iota(source.begin(), source.end(), 0);
  std::vector<int32_t> copy(source.size());
  CopyStrided({kRows, kColumns}, 4, copy.data(), {4, 4 * kRows}, source.data(), {4 * kColumns, 4});
  for (const int32_t i : source) ASSERT_EQ(copy[i % kColumns * kRows + i / kColumns], i);
}

}  // namespace
}  // namespace xla::pjrt
