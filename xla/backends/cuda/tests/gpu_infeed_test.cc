#include <memory>
#include <vector>

#include "gtest/gtest.h"
#include "xla/builder/xla_builder.h"
#include "xla/client/local_client.h"
#include "xla/tests/backend_test.h"

namespace xla {
namespace {

class GpuInfeedTest : public testing::Test {
 protected:
  // No two neighbouring elements are equal, and a pred is 0 or 1.
  static Literal Numbered(const Shape& shape) {
    if (shape.IsTuple()) {
      std::vector<Literal> elements;
      for (const Shape& element : shape.tuple_shapes()) elements.push_back(Numbered(element));
      return Literal::Tuple(std::move(elements));
    }
    Literal literal(shape);
    if (shape.element_type() == PRED) return Literal::FromInteger(PRED, 1);
    auto* words = reinterpret_cast<uint32_t*>(literal.mutable_untyped_data());
    for (int64_t i = 0, count = shape.elements(); i < count; ++i) words[i] = 0x3f000000 + i;
    return literal;
  }

  std::unique_ptr<LocalExecutable> CompileInfeed(const Shape& shape) {
    XlaBuilder builder("infeed");
    GetTupleElement(InfeedWithToken(CreateToken(&builder), shape), 0);
    return std::move(client_.Compile(*builder.Build(), {}, {}).value()[0]);
  }

  Literal Run(const LocalExecutable& executable) {
    return client_.ShapedBufferToLiteral(executable.Run({}).value()).value();
  }

  LocalClient& client_ = *ClientLibrary::GetOrCreateLocalClient(
                              LocalClientOptions().set_platform(
                                  se::MultiPlatformManager::PlatformWithName(BackendUnderTest().name).value()))
                              .value();
};

TEST_F(GpuInfeedTest, AProgramOfOneInfeedReturnsWhatWasTransferred) {
  for (const char* text : {"pred[]", "u32[3]", "f32[128,64]", "f32[2,2,3]{0,1,2}", "f32[2,2,3]{2,1,0}", "s32[2,2,3,2]",
                           "f32[80,100,8,128]", "(u32[3], pred[])", "()", "(f32[40,100,8,128], s32[])"}) {
    const Literal fed = Numbered(ShapeOrDie(text));
    ASSERT_EQ(client_.TransferToInfeedLocal(fed, 0), absl::OkStatus());
    EXPECT_TRUE(Run(*CompileInfeed(fed.shape())) == fed) << text;
  }
}

TEST_F(GpuInfeedTest, AProducerFarAheadBlocksAndTakesNoDeviceMemory) {
  const auto executable = CompileInfeed(ShapeOrDie("s32[]"));
  Device& device = client_.platform()->device(0);
  const int64_t in_use = device.memory_stats().bytes_in_use;
  const auto feed = [&](int value) {
    return client_.TransferToInfeedLocal(Literal::FromInteger(S32, value), 0, WaitOptions::Within({}));
  };
  for (int i = 0; i < FeedLimits().items; ++i) ASSERT_EQ(feed(i), absl::OkStatus());
  EXPECT_TRUE(absl::IsDeadlineExceeded(feed(-1)));
  EXPECT_EQ(device.memory_stats().bytes_in_use, in_use);
  EXPECT_EQ(Run(*executable).GetInteger(0), 0);
  EXPECT_EQ(feed(-1), absl::OkStatus());
  EXPECT_EQ(Run(*executable).GetInteger(0), 1);
  device.infeed().Clear();
}

}  // namespace
}  // namespace xla
