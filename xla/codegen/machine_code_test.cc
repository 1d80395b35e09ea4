#include "xla/codegen/machine_code.h"

#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/SourceMgr.h"
#include "xla/base/status.h"
#include "xla/testing/filecheck.h"

#ifdef XLA_ADDRESS_SANITIZER
#include <sanitizer/lsan_interface.h>
#endif

namespace xla {
namespace {

using testing::HasSubstr;

absl::StatusOr<std::string> Compile(std::string_view ir, std::string_view instruction_set = "",
                                    CodeFormat format = CodeFormat::kObject) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic error;
  const std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(ir, error, context);
  if (!module) return InvalidArgument(error.getMessage().str());
  ASSIGN_OR_RETURN(const Machine target, CpuMachine(instruction_set));
  SetModuleTarget(*module, target);
  return CompileModule(*module, target, format);
}

std::string Assembly(std::string_view ir, std::string_view instruction_set) {
  return Compile(ir, instruction_set, CodeFormat::kAssembly).value();
}

std::string Adder(std::string_view name, int addend) {
  return absl::StrFormat("define float @%s(float %%x) { %%y = fadd float %%x, %d.0  ret float %%y }", name, addend);
}

float CallAdder(const LoadedCode& code, std::string_view name, float x) {
  return reinterpret_cast<float (*)(float)>(code.Find(name).value())(x);
}

TEST(Machine, IsChosenByName) {
  EXPECT_EQ(CpuMachine("avx512")->vector_bytes, 64);
  EXPECT_FALSE(CpuMachine("baseline")->has_fma);
  EXPECT_EQ(CpuMachine("")->name, HostInstructionSets().back());
  EXPECT_THAT(CpuMachine("avx3").status().message(), HasSubstr("\"avx3\"; choose baseline, avx2, avx512 or neon"));
}

TEST(MachineCode, LoadsSeveralObjects) {
  const auto code = LoadedCode::Load({Compile(Adder("f", 2)).value(), Compile(Adder("g", 5)).value()}).value();
  EXPECT_EQ(CallAdder(*code, "f", 1), 3);
  EXPECT_EQ(CallAdder(*code, "g", 1), 6);
  EXPECT_THAT(code->Find("h").status().message(), HasSubstr("no function named h"));
  EXPECT_FALSE(LoadedCode::Load({}).value()->Find("f").ok());
}

TEST(MachineCode, CompilesOnManyThreadsAtOnce) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([thread] {
      for (int i = 0; i < 8; ++i) {
        const auto code = LoadedCode::Load({Compile(Adder("f", 8 * thread + i)).value()}).value();
        EXPECT_EQ(CallAdder(*code, "f", 0), 8 * thread + i);
      }
    });
  }
}

TEST(MachineCode, GivesTheSameBytesEveryTime) { EXPECT_EQ(*Compile(Adder("f", 2)), *Compile(Adder("f", 2))); }

TEST(MachineCode, CallsTheCLibraryAndProbesALargeFrame) {
  constexpr std::string_view kIr = R"(
    define void @f(ptr %to, ptr %from, i64 %bytes) {
      %slot = alloca [100000 x i8]
      call void @llvm.memcpy.p0.p0.i64(ptr %slot, ptr %from, i64 %bytes, i1 false)
      call void @llvm.memset.p0.i64(ptr %from, i8 0, i64 %bytes, i1 false)
      call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %slot, i64 %bytes, i1 false)
      ret void
    })";
  EXPECT_TRUE(FileCheck(Assembly(kIr, "baseline"), "CHECK-NOT: .cfi\nCHECK: subq $4096, %rsp\nCHECK: memcpy@PLT"));
  std::vector<int> from = {1, 2, 3};
  std::vector<int> to(3);
  const auto code = LoadedCode::Load({Compile(kIr).value()}).value();
  reinterpret_cast<void (*)(int*, int*, int64_t)>(code->Find("f").value())(to.data(), from.data(), 3 * sizeof(int));
  EXPECT_THAT(to, testing::ElementsAre(1, 2, 3));
  EXPECT_THAT(from, testing::Each(0));
}

TEST(MachineCode, GathersAndReducesOnEveryInstructionSet) {
  constexpr std::string_view kIr = R"(
    define i32 @f(ptr %table) {
      %places = getelementptr i32, ptr %table, <3 x i32> <i32 4, i32 -99999999, i32 1>
      %x = call <3 x i32> @llvm.masked.gather.v3i32.v3p0(<3 x ptr> align 4 %places, <3 x i1> <i1 1, i1 0, i1 1>,
                                                        <3 x i32> splat (i32 100))
      %sum = call i32 @llvm.vector.reduce.add.v3i32(<3 x i32> %x)
      ret i32 %sum
    })";
  const int table[] = {0, 10, 20, 30, 40};
  for (std::string_view instruction_set : HostInstructionSets()) {
    const auto code = LoadedCode::Load({Compile(kIr, instruction_set).value()}).value();
    EXPECT_EQ(reinterpret_cast<int (*)(const int*)>(code->Find("f").value())(table), 150) << instruction_set;
  }
}

TEST(MachineCode, KeepsSlotsInWideRegistersAndNeverContracts) {
  constexpr std::string_view kIr = R"(
    define void @f(ptr %p) {
      %slot = alloca <16 x float>
      %x = load <16 x float>, ptr %p
      store <16 x float> %x, ptr %slot
      %y = load <16 x float>, ptr %slot
      %square = fmul <16 x float> %y, %y
      %sum = fadd <16 x float> %square, %y
      store <16 x float> %sum, ptr %p
      ret void
    })";
  EXPECT_TRUE(FileCheck(Assembly(kIr, "avx512"), R"(
    CHECK-NOT: {{[(]%r[sb]p}}
    CHECK: vmulps %zmm
    CHECK-NEXT: vaddps %zmm
    CHECK: vzeroupper)"));
}

TEST(MachineCode, TurnsLlvmErrorsIntoAStatus) {
  constexpr std::string_view kDiagnosed = R"(
    declare void @g() "dontcall-error"="on purpose"
    define void @f() { call void @g()  ret void })";
  EXPECT_THAT(Compile(kDiagnosed).status().message(), HasSubstr("on purpose"));
  constexpr std::string_view kFatal = "define i32 @f() { %x = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()  ret i32 %x }";
  {
#ifdef XLA_ADDRESS_SANITIZER
    const __lsan::ScopedDisabler abandons_llvms_frames;
#endif
    EXPECT_THAT(Compile(kFatal).status().message(), HasSubstr("Cannot select"));
  }
  EXPECT_TRUE(Compile(Adder("f", 1)).ok());
}

TEST(MachineCode, RefusesWhatCannotBeLinked) {
  EXPECT_THAT(LoadedCode::Load({"not code"}).status().message(), HasSubstr("not an object file"));
  const std::string object =
      Compile("declare void @missing()  define void @f() { call void @missing()  ret void }").value();
  EXPECT_THAT(LoadedCode::Load({object}).status().message(), HasSubstr("missing"));
}

}  // namespace
}  // namespace xla
