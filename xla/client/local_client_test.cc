#include "xla/client/local_client.h"

#include <pthread.h>

#include <memory>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/builder/xla_builder.h"
#include "xla/executable/custom_call.h"
#include "xla/runtime/host_memory.h"

namespace xla {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr std::string_view kDoubleInPlace = R"(
  HloModule double, input_output_alias={ {}: (0, {}, may-alias) }
  ENTRY main {
    x = s32[2] parameter(0)
    ROOT y = s32[2] add(x, x)
  })";

constexpr std::string_view kReadInfeed = R"(
  HloModule read
  ENTRY main {
    start = token[] after-all()
    fed = (s32[2], token[]) infeed(start)
    ROOT x = s32[2] get-tuple-element(fed), index=0
  })";

Literal Pair(int first, int second) { return LiteralUtil::CreateR1<int32_t>({first, second}); }

class LocalClientTest : public ::testing::TestWithParam<const char*> {
 protected:
  ScopedShapedBuffer Put(const Literal& literal, int ordinal = 0) {
    return *client_.LiteralToShapedBuffer(literal, ordinal);
  }
  Literal Get(const ShapedBuffer& buffer) { return client_.ShapedBufferToLiteral(buffer).value(); }
  std::unique_ptr<LocalExecutable> Compile(std::string_view text) { return client_.Compile(text).value(); }

  LocalClient& client_ = **ClientLibrary::GetOrCreateLocalClient(
      LocalClientOptions().set_platform(*se::MultiPlatformManager::PlatformWithName(GetParam())));
};

TEST_P(LocalClientTest, LoadsWhatWasSerialized) {
  const std::string bytes = Compile(kDoubleInPlace)->Serialize().value();
  const ScopedShapedBuffer x = Put(Pair(1, 2));
  EXPECT_TRUE(Get(client_.Load(bytes).value()->Run({&x}).value()) == Pair(2, 4));
  EXPECT_EQ(client_.Load(bytes.substr(0, bytes.size() - 1)).status().code(), absl::StatusCode::kDataLoss);
}

TEST_P(LocalClientTest, PassesNestedTuplesThrough) {
  const Literal value = Literal::Tuple({Pair(1, 2), Literal::Tuple({Literal(Shape(F32, {0})), Pair(3, 4)})});
  XlaBuilder builder("identity");
  Parameter(&builder, 0, value.shape(), "x");
  const ScopedShapedBuffer argument = Put(value, 1);
  const auto result = client_.Compile(*builder.Build(), {&value.shape()}).value().front()->Run({&argument});
  EXPECT_TRUE(Get(result.value()) == value);
  EXPECT_EQ(result->leaves().front()->device().ordinal(), 1);

  const Shape other(F32, {7});
  EXPECT_THAT(client_.Compile(*builder.Build(), {&other}).status().message(), HasSubstr("f32[7]"));
  EXPECT_FALSE(client_.Compile(XlaComputation(), {}).ok());
}

TEST_P(LocalClientTest, RefusesWrongArgumentsAndDevices) {
  const auto executable = Compile(kDoubleInPlace);
  const ScopedShapedBuffer wrong = Put(LiteralUtil::CreateR0<float>(1));
  const ScopedShapedBuffer right = Put(Pair(1, 2));
  const auto on = [](int ordinal) { return ExecutableRunOptions().set_device_ordinal(ordinal); };
  EXPECT_THAT(executable->Run({}).status().message(), HasSubstr("takes 1 argument, but got 0"));
  EXPECT_THAT(executable->Run({&wrong}).status().message(), AllOf(HasSubstr("s32[2]"), HasSubstr("f32[]")));
  EXPECT_THAT(executable->Run({&right}, on(1)).status().message(), HasSubstr("copy it there"));
  EXPECT_THAT(executable->Run({&right}, on(-1)).status().message(), HasSubstr("no device -1"));
}

TEST_P(LocalClientTest, UpdatesInPlaceOnlyWhatIsDonated) {
  const auto executable = Compile(kDoubleInPlace);
  std::vector<ScopedShapedBuffer> arguments;
  arguments.push_back(Put(Pair(1, 2)));
  const void* memory = arguments[0].leaves()[0]->data();
  EXPECT_TRUE(Get(executable->Run({&arguments[0]}).value()) == Pair(2, 4));
  EXPECT_TRUE(Get(arguments[0]) == Pair(1, 2));
  const ScopedShapedBuffer result = executable->RunAsyncDonating(std::move(arguments)).value();
  EXPECT_TRUE(Get(result) == Pair(2, 4));
  EXPECT_EQ(result.leaves()[0]->data(), memory);
}

TEST_P(LocalClientTest, UsesTheAllocatorAndThePoolThatItIsGiven) {
  static const ThreadPool* pool_seen = nullptr;
  const auto bind = [](const CustomCallSite&) -> CustomCallKernel {
    return [](const RunContext& context, absl::Span<void* const>, absl::Span<void* const> results) {
      pool_seen = context.thread_pool;
      *static_cast<int32_t*>(results[0]) = 7;
      return absl::OkStatus();
    };
  };
  ASSERT_TRUE(RegisterCustomCall("see_pool", {bind}).ok());
  const auto executable =
      Compile(R"(HloModule m ENTRY e { ROOT x = s32[] custom-call(), custom_call_target="see_pool" })");
  ThreadPool pool(2);
  CachingAllocator allocator(MakeHostMemorySource(), 1, 0);
  const int64_t by_platform = client_.platform()->device(0).memory_stats().allocations;
  {
    const auto result =
        executable->Run({}, ExecutableRunOptions().set_allocator(&allocator).set_intra_op_thread_pool(&pool));
    EXPECT_EQ(Get(result.value()).Get<int32_t>({}), 7);
    EXPECT_EQ(allocator.stats(0).bytes_in_use, 4);
  }
  EXPECT_EQ(pool_seen, &pool);
  EXPECT_EQ(allocator.stats(0).bytes_in_use, 0);
  EXPECT_EQ(client_.platform()->device(0).memory_stats().allocations, by_platform);
}

TEST_P(LocalClientTest, AnErrorReachesWhatDependsOnItOnAnyStream) {
  const ScopedShapedBuffer fed = Compile(kReadInfeed)->RunAsync({}).value();
  const Stream other = Stream::FromPool(client_.platform()->device(0));
  const ScopedShapedBuffer doubled =
      Compile(kDoubleInPlace)->RunAsync({&fed}, ExecutableRunOptions().set_stream(other)).value();
  ASSERT_TRUE(client_.TransferToInfeedLocal(LiteralUtil::CreateR0<float>(1), 0).ok());
  EXPECT_THAT(client_.ShapedBufferToLiteral(doubled).status().message(),
              AllOf(HasSubstr("s32[2]"), HasSubstr("f32[]")));

  EXPECT_EQ(client_.platform()->device(0).infeed().Clear(), 1);
  ASSERT_TRUE(client_.TransferToInfeedLocal(Pair(5, 6), 0).ok());
  EXPECT_TRUE(Get(Compile(kReadInfeed)->Run({}).value()) == Pair(5, 6));
}

TEST_P(LocalClientTest, ABlockedRunEndsOnATimeOutOrAnInterrupt) {
  const auto executable = Compile(kReadInfeed);
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(executable->Run({}, {}, WaitOptions::Within(std::chrono::milliseconds(1))).status()));
  EXPECT_TRUE(client_.platform()->device(0).Synchronize().ok());
  Interrupter interrupter;
  const std::jthread other([&] { interrupter.Interrupt(); });
  EXPECT_TRUE(absl::IsCancelled(executable->Run({}, {}, {.interrupter = &interrupter}).status()));
}

void BuildAndRunNestedCalls(LocalClient& client) {
  const Shape pair = ShapeUtil::MakeShape(S32, {2});
  XlaComputation computation;
  for (int depth = 0; depth < 1000; ++depth) {
    XlaBuilder builder("level");
    const XlaOp x = Parameter(&builder, 0, pair, "x");
    computation = builder.Build(depth == 0 ? x + x : Call(&builder, computation, {x})).value();
  }
  EXPECT_TRUE(client.Compile(computation, {&pair}).ok());
  const auto loaded = client.Load(client.Compile(computation.ToString()).value()->Serialize().value()).value();
  const ScopedShapedBuffer x = client.LiteralToShapedBuffer(Pair(1, 2), 0).value();
  EXPECT_TRUE(client.ShapedBufferToLiteral(loaded->Run({&x}).value()).value() == Pair(2, 4));
  EXPECT_TRUE(client.ShapedBufferToLiteral(loaded->RunAsync({&x}).value()).value() == Pair(2, 4));
}

TEST_P(LocalClientTest, ASmallStackIsEnough) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 64 << 10);
  const auto run = [](void* client) -> void* {
    return BuildAndRunNestedCalls(*static_cast<LocalClient*>(client)), nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &small, run, &client_), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&small);
}

INSTANTIATE_TEST_SUITE_P(, LocalClientTest, ::testing::Values("cpu", "interpreter"));

}  // namespace
}  // namespace xla
