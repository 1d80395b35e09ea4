#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "xla/builder/xla_builder.h"
#include "xla/client/local_client.h"

namespace xla {
namespace {

XlaComputation IncrementFedScalar() {
  XlaBuilder builder("increment");
  const Shape scalar = ShapeUtil::MakeShape(S32, {});
  const XlaOp fed = InfeedWithToken(CreateToken(&builder), scalar);
  const XlaOp sum = Add(GetTupleElement(fed, 0), ConstantR0<int32_t>(&builder, 1));
  OutfeedWithToken(sum, GetTupleElement(fed, 1), scalar);
  return *builder.Build();
}

TEST(MultipleDevicesOnHost, EachDeviceRunsOneExecutableOnItsOwnFeeds) {
  se::Platform* platform = *se::MultiPlatformManager::PlatformWithName("Host");
  LocalClient* client = *ClientLibrary::GetOrCreateLocalClient(LocalClientOptions().set_platform(platform));
  ASSERT_EQ(client->platform()->VisibleDeviceCount(), 4);
  const auto executables = client->Compile(IncrementFedScalar(), {}, ExecutableBuildOptions());
  ASSERT_TRUE(executables.ok()) << executables.status();

  for (int devices = 1; devices <= 4; ++devices) {
    std::vector<std::jthread> threads;
    for (int ordinal = 0; ordinal < devices; ++ordinal) {
      threads.emplace_back([&, ordinal] {
        ExecutableRunOptions options;
        options.set_device_ordinal(ordinal);
        options.set_allocator(client->backend().memory_allocator());
        options.set_intra_op_thread_pool(client->backend().intra_op_thread_pool());
        const absl::StatusOr<ScopedShapedBuffer> result = executables->front()->Run({}, options);
        EXPECT_TRUE(result.ok()) << result.status();
      });
    }
    for (int ordinal = 0; ordinal < devices; ++ordinal) {
      EXPECT_TRUE(client->TransferToInfeedLocal(LiteralUtil::CreateR0<int32_t>(100 * ordinal), ordinal).ok());
    }
    for (int ordinal = 0; ordinal < devices; ++ordinal) {
      const absl::StatusOr<Literal> sent = client->TransferFromOutfeedLocal(ShapeUtil::MakeShape(S32, {}), ordinal);
      EXPECT_EQ(sent->Get<int32_t>({}), 100 * ordinal + 1);
    }
  }
}

TEST(MultipleDevicesOnHost, ReplicasMeetInACollective) {
  LocalClient* client = *ClientLibrary::GetOrCreateLocalClient();
  const auto executable = client->Compile(R"(
    HloModule rotate, replica_count=3
    ENTRY main { ROOT r = collective-permute(s32[] parameter(0)), source_target_pairs={{0,1},{1,2},{2,0}} })");
  ASSERT_TRUE(executable.ok()) << executable.status();
  EXPECT_EQ((*executable)->device_count(), 3);
  const std::vector<int> ordinals = {3, 0, 2};
  std::vector<ScopedShapedBuffer> x;
  for (const int ordinal : ordinals)
    x.push_back(*client->LiteralToShapedBuffer(Literal::FromInteger(S32, ordinal), ordinal));
  const std::vector<std::vector<const ShapedBuffer*>> arguments = {{&x[0]}, {&x[1]}, {&x[2]}};

  const auto results = (*executable)->RunReplicated(arguments, ordinals);
  ASSERT_TRUE(results.ok()) << results.status();
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ((*results)[i].leaves()[0]->device().ordinal(), ordinals[i]);
    EXPECT_EQ(client->ShapedBufferToLiteral((*results)[i])->GetInteger(0), ordinals[(i + 2) % 3]);
  }
  EXPECT_FALSE((*executable)->RunReplicated(arguments).ok());
  EXPECT_FALSE((*executable)->Run({&x[0]}).ok());
}

}  // namespace
}  // namespace xla
