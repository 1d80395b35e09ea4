// Convolutions on which an algorithm of cuDNN's has given wrong results or written out of bounds. Compiling one runs
// the picker, which under this test's flags ends the process on such a fault.
#include <memory>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "xla/backends/cuda/compiler.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/tests/backend_test.h"

namespace xla::gpu {
namespace {

void ExpectSoundAlgorithm(std::string_view lhs, std::string_view rhs, std::string_view result, std::string_view target,
                          std::string_view attributes) {
  const std::unique_ptr<HloModule> module =
      ParseEntryOrDie(absl::StrCat("a = ", lhs, " parameter(0)  b = ", rhs, " parameter(1)  ROOT call = (", result,
                                   ", u8[0]) custom-call(a, b), custom_call_target=\"", target, "\", ", attributes));
  const CompileOptions& options = BackendUnderTest().variants[0];
  ASSERT_TRUE(options.gpu.crash_on_verification_failures);
  const absl::StatusOr<Target> device = TargetFor(BackendUnderTest().name, *module);
  ASSERT_EQ(device.status(), absl::OkStatus());
  ASSERT_TRUE(device->has_cudnn) << "cuDNN is not where the system's loader looks";
  CompileLog log(options, module->name());
  ASSERT_EQ(GenerateProgram(*module, *device, options, log, /*with_text=*/false).status(), absl::OkStatus());
  int picked = 0;
  for (const HloInstruction* x : module->entry_computation()->instructions()) {
    if (ConvolutionKindOf(*x)) picked += ReadConvolutionConfig(*x)->algorithm >= 0;
  }
  EXPECT_EQ(picked, 1);
}

constexpr std::string_view kLongStridedWindow = "window={size=31 stride=2 pad=23_23}, dim_labels=b0f_0oi->b0f";

TEST(GpuConvolutionRegression, BackwardInputWithManyFeatures) {
  ExpectSoundAlgorithm("f32[1,20,257]", "f32[31,257,136]", "f32[1,23,136]", kConvBackwardInputTarget,
                       kLongStridedWindow);
}

TEST(GpuConvolutionRegression, BackwardInputWithOneFeature) {
  ExpectSoundAlgorithm("f32[138,20,1]", "f32[31,1,1]", "f32[138,23,1]", kConvBackwardInputTarget, kLongStridedWindow);
}

TEST(GpuConvolutionRegression, BackwardInputToOneFeature) {
  ExpectSoundAlgorithm("f32[138,100,136]", "f32[31,136,1]", "f32[138,183,1]", kConvBackwardInputTarget,
                       kLongStridedWindow);
}

TEST(GpuConvolutionRegression, BackwardFilterInHalfPrecision) {
  const int batch = BackendUnderTest().name == "cuda" ? 7680 : 4;  // The simulator would take minutes.
  ExpectSoundAlgorithm(absl::StrCat("f16[", batch, ",96,6,6]{1,3,2,0}"),
                       absl::StrCat("f16[", batch, ",64,4,4]{1,3,2,0}"), "f16[64,96,3,3]{1,3,2,0}",
                       kConvBackwardFilterTarget, "window={size=3x3}, dim_labels=bf01_oi01->bf01");
}

TEST(GpuConvolutionRegression, ForwardOverOneRow) {
  ExpectSoundAlgorithm("f32[2,128,1,378]", "f32[1,5,128,128]", "f32[2,128,1,378]", kConvForwardTarget,
                       "window={size=1x5 pad=0_0x2_2}, dim_labels=bf01_01io->bf01");
}

TEST(GpuConvolutionRegression, ForwardWithoutAWindow) {
  ExpectSoundAlgorithm("f32[10,5]", "f32[5,7]", "f32[10,7]", kConvForwardTarget, "window={}, dim_labels=bf_io->bf");
}

}  // namespace
}  // namespace xla::gpu
