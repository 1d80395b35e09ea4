// The runtime by itself, on plans that need no compiler, with the simulator's calls counted.
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/backends/cuda/conv_algorithm_picker.h"
#include "xla/backends/cuda/runtime/executable.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/backends/cuda/runtime/platform.h"
#include "xla/backends/cuda/sim/simulator.h"
#include "xla/base/status.h"
#include "xla/ir/verifier.h"
#include "xla/runtime/stream.h"
#include "xla/text/parse.h"

namespace xla::gpu {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

const DriverApi& Simulator() { return *sim::SimulatedApi().driver; }

struct Calls {
  int copies = 0;
  int graphs_made = 0;
  int graphs_launched = 0;
  bool graphs_fail = false;
  std::vector<int> priorities;
} calls;

// Each has a name of its own, because the picker remembers its choices by that.
GpuPlatform& NewPlatform() {
  static const DriverApi driver = [] {
    DriverApi counting = Simulator();
    counting.cuMemcpyDtoDAsync = [](auto... each) { return ++calls.copies, Simulator().cuMemcpyDtoDAsync(each...); };
    counting.cuGraphLaunch = [](auto... each) { return ++calls.graphs_launched, Simulator().cuGraphLaunch(each...); };
    counting.cuGraphInstantiateWithFlags = [](auto... each) {
      ++calls.graphs_made;
      return calls.graphs_fail ? CUDA_ERROR_NOT_SUPPORTED : Simulator().cuGraphInstantiateWithFlags(each...);
    };
    counting.cuStreamCreateWithPriority = [](CUstream* stream, unsigned int flags, int priority) {
      calls.priorities.push_back(priority);
      return Simulator().cuStreamCreateWithPriority(stream, flags, priority);
    };
    return counting;
  }();
  static auto* const platforms = new std::vector<std::unique_ptr<GpuPlatform>>;
  CudaApi api = sim::SimulatedApi();
  api.driver = &driver;
  calls = {};
  return *platforms->emplace_back(*GpuPlatform::Make(absl::StrCat("gpu", platforms->size()), api, true));
}

constexpr BufferAddress kArgument = {BufferAddress::kArgument, 0};
constexpr BufferAddress kResult = {BufferAddress::kResult, 0};
constexpr BufferAddress kConstant = {BufferAddress::kConstant, 0};
constexpr BufferAddress Temporary(int64_t offset) { return {BufferAddress::kTemporary, offset}; }

// Plans from s32[4] to s32[4].
class PlanTest : public ::testing::Test {
 protected:
  using Values = std::vector<int32_t>;

  absl::StatusOr<std::unique_ptr<Executable>> Load(std::vector<Steps> sequences, std::vector<Literal> constants = {}) {
    return LoadExecutable({.platform = &platform_}, {"plan", {{*shape_}, *shape_}},
                          {std::move(sequences), 0, std::move(constants), 64}, "", {});
  }

  BufferRef Put(const Values& values) { return *CopyToDevice(device_, shape_, values.data()); }

  Values Get(const BufferRef& buffer) {
    Values values(4);
    EXPECT_TRUE(platform_.Copy(values.data(), buffer->data(), 16).ok());
    return values;
  }

  absl::Status Run(const Executable& executable, void* argument, void* result) {
    return executable.Run({.cancelled = &cancelled_, .temporaries = temporaries_, .seed = 5}, {argument}, {result});
  }

  Values Run(const Executable& executable, const Values& argument) {
    EXPECT_TRUE(platform_.Copy(argument_->data(), argument.data(), 16).ok());
    EXPECT_EQ(Run(executable, argument_->data(), result_->data()), absl::OkStatus());
    return Get(result_);
  }

  // Moves each element of the result one place to the left, and the first to the end.
  static Steps Rotate() {
    return {Copy{Temporary(0), kResult, 16}, Copy{Temporary(16), kResult, 4}, Copy{kResult, Temporary(4), 16}};
  }

  GpuPlatform& platform_ = NewPlatform();
  Device& device_ = platform_.device(0);
  const std::shared_ptr<const Shape> shape_ = std::make_shared<const Shape>(S32, Ints{4});
  const BufferRef argument_ = Put({0, 0, 0, 0});
  const BufferRef result_ = Put({0, 0, 0, 0});
  void* const temporaries_ = *platform_.allocator().Allocate(0, 64);
  std::atomic<bool> cancelled_{false};
  const Copy start_ = {kResult, kArgument, 16};
};

TEST_F(PlanTest, ASequenceThatComesBackBecomesAGraphWhateverItsAddresses) {
  Steps steps = Rotate();
  steps.insert(steps.begin(), start_);
  const auto executable = *Load({steps});
  for (int i = 0; i < 6; ++i) EXPECT_THAT(Run(*executable, {i, 1, 2, 3}), ElementsAre(1, 2, 3, i));
  EXPECT_EQ(calls.graphs_made, 1);
  EXPECT_EQ(calls.graphs_launched, 4);
  EXPECT_EQ(calls.copies, 3 * 4);

  std::vector<BufferRef> others;
  for (int i = 0; i < 50; ++i) {
    ASSERT_TRUE(Run(*executable, others.emplace_back(Put({i, 7, 8, 9}))->data(), result_->data()).ok());
    EXPECT_THAT(Get(result_), ElementsAre(7, 8, 9, i));
  }
  EXPECT_EQ(calls.graphs_made, 1);
  EXPECT_EQ(calls.graphs_launched, 54);

  // Addresses that take turns are no longer recorded again.
  const auto take_turns = [&] {
    for (int i = 0; i < 12; ++i) {
      ASSERT_TRUE(Run(*executable, others[i % 3]->data(), result_->data()).ok());
      EXPECT_THAT(Get(result_), ElementsAre(7, 8, 9, i % 3));
    }
  };
  take_turns();
  const int recorded = calls.copies;
  take_turns();
  EXPECT_EQ(calls.copies, recorded);
}

TEST_F(PlanTest, LeavesAloneAGraphThatAnotherThreadIsRecording) {
  Context& context = platform_.context(0);
  const auto in_another_thread = [&](auto work) { std::thread([&] { ASSERT_TRUE(work().ok()); }).join(); };
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  ASSERT_TRUE(XLA_CU(context, cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, 0).ok());
  in_another_thread([&] { return XLA_CU(context, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL); });
  EXPECT_THAT(Run(**Load({{start_}}), {1, 2, 3, 4}), ElementsAre(1, 2, 3, 4));
  in_another_thread([&] { return XLA_CU(context, cuStreamEndCapture, stream, &graph); });
}

TEST_F(PlanTest, ACountedLoopPutsManyTripsInOneGraph) {
  for (const int trips : {0, 1, 20, 21, 22, 1003}) {
    calls = {};
    const auto executable =
        *Load({{start_, While{.body = 1, .trip_count = trips}, Copy{kResult, kResult, 16}}, Rotate()});
    EXPECT_EQ(Run(*executable, {0, 1, 2, 3})[0], trips % 4);
    EXPECT_EQ(executable->info().is_brief, trips < 100);
  }
  EXPECT_EQ(calls.graphs_made, 1);
  EXPECT_LT(calls.copies + calls.graphs_launched, 300);
}

TEST_F(PlanTest, GoesOnWithoutGraphsIfTheDriverCannotMakeThem) {
  calls.graphs_fail = true;
  EXPECT_THAT(Run(**Load({{start_, While{.body = 1, .trip_count = 201}}, Rotate()}), {0, 1, 2, 3}),
              ElementsAre(1, 2, 3, 0));
  EXPECT_EQ(calls.graphs_made, 1);
}

TEST_F(PlanTest, TheDeviceDecidesLoopsAndBranches) {
  const auto loop = *Load({{start_, While{1, 2, Temporary(32)}}, {Copy{Temporary(32), kResult, 1}}, Rotate()});
  EXPECT_THAT(Run(*loop, {1, 1, 0, 9}), ElementsAre(0, 9, 1, 1));
  EXPECT_FALSE(loop->info().is_brief);

  const auto choose = [&](bool by_pred) {
    return *Load({{start_, Conditional{kArgument, by_pred, {1, 2}}},
                  {Copy{kResult, kConstant, 4}},
                  {Copy{kResult, {BufferAddress::kConstant, 1}, 4}}},
                 {Literal::FromInteger(S32, 7), Literal::FromInteger(S32, 8)});
  };
  const auto by_index = choose(false);
  EXPECT_THAT(Run(*by_index, {0, 0, 0, 0}), ElementsAre(7, 0, 0, 0));
  for (const int index : {1, 2, 256, -1}) EXPECT_THAT(Run(*by_index, {index, 0, 0, 0}), ElementsAre(8, 0, 0, 0));
  const auto by_pred = choose(true);
  EXPECT_THAT(Run(*by_pred, {1, 0, 0, 0}), ElementsAre(7, 0, 0, 0));
  EXPECT_THAT(Run(*by_pred, {256, 0, 0, 0}), ElementsAre(8, 0, 0, 0));
}

TEST_F(PlanTest, ConstantsAndSeeds) {
  const auto executable =
      *Load({{Seed{kResult}, Seed{Temporary(0)}, Copy{Temporary(4), kConstant, 4}, Copy{kResult, Temporary(0), 8}}},
            {Literal::FromInteger(S32, 42)});
  EXPECT_THAT(Run(*executable, {0, 0, 0, 0}), ElementsAre(5 + 0x7f4a7c15, 42, 0, 0));
}

TEST_F(PlanTest, RefusesWhatTheDeviceCannotLaunch) {
  EXPECT_THAT(Load({{Launch{.kernel = "k", .blocks = {1, 65536, 1}}}}).status().message(),
              HasSubstr("1x65536x1 blocks"));
  EXPECT_THAT(Load({{Launch{.threads = {64, 32, 1}}}}).status().message(), HasSubstr("2048 threads"));
  EXPECT_THAT(Load({{Launch{.scalars = Ints(513)}}}).status().message(), HasSubstr("513 arguments"));
  EXPECT_TRUE(Load({{Launch{.scalars = Ints(512), .blocks = {0, 1, 1}}}}).ok());
}

TEST_F(PlanTest, RefusesMisalignedMemoryAndStopsWhenCancelled) {
  const auto executable = *Load({{start_}});
  char* const memory = static_cast<char*>(temporaries_);
  EXPECT_TRUE(Run(*executable, memory + 16, result_->data()).ok());
  EXPECT_THAT(Run(*executable, memory + 8, result_->data()).message(), HasSubstr("aligned"));
  EXPECT_THAT(Run(*executable, argument_->data(), memory + 16).message(), HasSubstr("aligned"));
  cancelled_ = true;
  EXPECT_TRUE(absl::IsCancelled(Run(*executable, argument_->data(), result_->data())));
}

TEST_F(PlanTest, AThreadsOwnContextIsLeftCurrent) {
  CUcontext theirs = *platform_.context(1).handle();
  ASSERT_EQ(Simulator().cuCtxPushCurrent(theirs), CUDA_SUCCESS);
  EXPECT_THAT(Run(**Load({{start_}}), {1, 2, 3, 4}), ElementsAre(1, 2, 3, 4));
  CUcontext current = nullptr;
  ASSERT_EQ(Simulator().cuCtxPopCurrent(&current), CUDA_SUCCESS);
  EXPECT_EQ(current, theirs);
}

TEST_F(PlanTest, EachPriorityHasItsOwnInTheDriver) {
  calls = {};
  for (const int priority : {1, 0, -1}) {
    ASSERT_TRUE(Stream::FromPool(device_, priority).queue()->EnqueueMark().Wait().ok());
  }
  ASSERT_EQ(calls.priorities.size(), 3);
  EXPECT_GT(calls.priorities[0], calls.priorities[1]);
  EXPECT_GT(calls.priorities[1], calls.priorities[2]);
}

TEST_F(PlanTest, DevicesShareNoCachedMemory) {
  CachingAllocator& allocator = platform_.allocator();
  void* first = *allocator.Allocate(0, 1000);
  allocator.Deallocate(0, first, 1000);
  EXPECT_EQ(Locate(platform_.context(0), *allocator.Allocate(1, 1000))->ordinal, 1);
  EXPECT_EQ(*allocator.Allocate(0, 1000), first);
}

TEST_F(PlanTest, TheCacheMakesWayForTheDriversOwnNeeds) {
  CachingAllocator& allocator = platform_.allocator();
  allocator.Deallocate(0, *allocator.Allocate(0, 1000), 1000);
  const auto needs_room = [&] { return allocator.stats(0).bytes_cached > 0 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS; };
  ASSERT_EQ(needs_room(), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(platform_.context(0).Call("load", needs_room), absl::OkStatus());
}

TEST_F(PlanTest, AnExternalStreamIsOrderedWithItsOwnersWorkAndMayBeDestroyedWhileCurrent) {
  Context& context = platform_.context(0);
  CUstream handle = nullptr;
  ASSERT_TRUE(XLA_CU(context, cuStreamCreateWithPriority, &handle, CU_STREAM_NON_BLOCKING, -3).ok());
  const StreamGuard guard(Stream::External(device_, *platform_.ExternalQueue(0, handle)));
  const Stream stream = CurrentStream(device_);
  EXPECT_EQ(stream.priority(), -1);
  ASSERT_TRUE(XLA_CU(context, cuMemsetD32Async, DevicePointer(result_->data()), 8, 4, handle).ok());
  Values seen;
  ASSERT_TRUE(stream.AddCallback([&] { return seen = Get(result_), absl::OkStatus(); }).Wait().ok());
  EXPECT_THAT(seen, ElementsAre(8, 8, 8, 8));
  ASSERT_TRUE(XLA_CU(context, cuMemsetD32Async, DevicePointer(result_->data()), 9, 4, handle).ok());
  ASSERT_TRUE(stream.Synchronize().ok());
  EXPECT_THAT(Get(result_), Each(9));

  ASSERT_TRUE(XLA_CU(context, cuStreamDestroy, handle).ok());
  const StreamGuard inner(Stream::FromPool(device_));
  EXPECT_TRUE(device_.Synchronize().ok());
}

class PickerTest : public ::testing::TestWithParam<std::string> {
 protected:
  ~PickerTest() override { sim::SetSettings(before_); }

  // Gives the call afterwards.
  absl::StatusOr<ConvolutionProblem> Pick(int wrong, int overrunning, GpuOptions options = {}) {
    sim::Settings settings = before_;
    settings.wrong_algorithm = wrong;
    settings.overrunning_algorithm = overrunning;
    sim::SetSettings(settings);
    ASSIGN_OR_RETURN(const std::unique_ptr<HloModule> module,
                     ParseProgram(absl::StrCat(R"(
      HloModule m
      ENTRY main {
        image = f32[2,3,6,6] parameter(0)
        filter = f32[4,3,3,3] parameter(1)
        output = f32[2,4,4,4] parameter(2)
        ROOT call = )",
                                               GetParam(), ", window={size=3x3}, dim_labels=bf01_oi01->bf01 }")));
    const Shape result = module->entry_computation()->root()->shape();
    RETURN_IF_ERROR(ConvAlgorithmPicker(NewPlatform().TargetFor(*module), options).run(*module).status());
    RETURN_IF_ERROR(Verify(*module));
    EXPECT_EQ(module->entry_computation()->root()->shape(), result);
    for (const HloInstruction* x : module->entry_computation()->instructions()) {
      if (ConvolutionKindOf(*x)) return DescribeConvolution(*x);
    }
    return Internal("the call is gone");
  }

  // With this the first sound algorithm wins, whatever the times.
  static constexpr GpuOptions kRepeatable = {.deterministic_reductions = true};
  const sim::Settings before_ = sim::GetSettings();
};

TEST_P(PickerTest, RefusesAWrongAndAnOverrunningAlgorithm) {
  const auto pick = [&](int wrong, int overrunning, std::string& log) {
    ::testing::internal::CaptureStderr();
    const absl::StatusOr<ConvolutionProblem> picked = Pick(wrong, overrunning, kRepeatable);
    log = ::testing::internal::GetCapturedStderr();
    EXPECT_EQ(picked.status(), absl::OkStatus());
    return picked.ok() ? static_cast<int>(picked->algorithm) : -1;
  };
  std::string log;
  const int best = pick(-1, -1, log);
  EXPECT_GE(best, 0);
  EXPECT_EQ(log, "");
  EXPECT_GT(pick(best, -1, log), best);
  EXPECT_THAT(log, HasSubstr(absl::StrCat("algorithm ", best, " gives another result")));
  EXPECT_GT(pick(-1, best, log), best);
  EXPECT_THAT(log, HasSubstr(absl::StrCat("algorithm ", best, " writes outside")));
  EXPECT_THAT(log, Not(HasSubstr("another result")));
}

TEST_P(PickerTest, AFaultIsFatalOnlyUnderTheFlag) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const GpuOptions crash = {.crash_on_verification_failures = true};
  EXPECT_EQ(Pick(-1, -1, crash).status(), absl::OkStatus());
  EXPECT_DEATH(Pick(1, -1, crash).IgnoreError(), "algorithm 1 gives another result");
  EXPECT_DEATH(Pick(-1, 1, crash).IgnoreError(), "algorithm 1 writes outside");
}

INSTANTIATE_TEST_SUITE_P(
    Kinds, PickerTest,
    ::testing::Values(
        R"((f32[2,4,4,4], u8[0]) custom-call(image, filter), custom_call_target="__cudnn$convForward")",
        R"((f32[2,3,6,6], u8[0]) custom-call(output, filter), custom_call_target="__cudnn$convBackwardInput")",
        R"((f32[4,3,3,3], u8[0]) custom-call(image, output), custom_call_target="__cudnn$convBackwardFilter")"));

}  // namespace
}  // namespace xla::gpu
