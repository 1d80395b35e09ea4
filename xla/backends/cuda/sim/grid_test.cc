#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "xla/backends/cuda/sim/simulator_test.h"

namespace xla::gpu::sim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class GridTest : public SimulatorTest {
 protected:
  // The bits of %r, which `code` computes. %z is a float 0 that LLVM cannot fold.
  uint64_t Bits(std::string_view type, std::string_view code, std::string_view attributes = "") {
    const CUdeviceptr out = Upload<uint64_t>({0});
    const std::string body = absl::StrCat("%z = load float, ptr %x\n", code, "\nstore ", type, " %r, ptr %x");
    EXPECT_EQ(Execute(Module("ptr %x", body, attributes), 1, 1, {out}), "");
    return Download<uint64_t>(out, 1)[0];
  }
};

constexpr char kStoreThread[] = "%p = getelementptr i32, ptr %x, i32 %t\n store i32 %t, ptr %p\n";
constexpr char kBarrier[] = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)\n";
constexpr char kTile[] = "@tile = internal addrspace(3) global [64 x i32] poison";

TEST_F(GridTest, NamesTheThreadThatLeavesItsArgument) {
  const CUdeviceptr x = Allocate(64);
  EXPECT_EQ(Execute(Module("ptr dereferenceable(16) %x", kStoreThread), 1, 4, {x}), "");
  EXPECT_THAT(Download(x, 5), ElementsAre(0, 1, 2, 3, -1));
  EXPECT_EQ(Execute(Module("ptr dereferenceable(16) %x", kStoreThread), 1, 5, {x}),
            "CUDA_ERROR_ILLEGAL_ADDRESS: kernel k, block (0,0,0), thread (4,0,0): out of bounds: a write of 4 bytes "
            "aligned to 4 at offset 16 of argument 0, which has 16 bytes");
  EXPECT_THAT(Execute(Module("ptr %x", kStoreThread), 1, 17, {x}), HasSubstr("thread (16,0,0): out of bounds"));
  EXPECT_THAT(Execute(Module("ptr %x", "%p = getelementptr i8, ptr %x, i32 -1\n load i8, ptr %p"), 1, 1, {x + 16}),
              HasSubstr("offset -1 of argument 0"));
}

TEST_F(GridTest, BoundsVariablesAndKeepsLocalOnesApart) {
  const CUdeviceptr x = Allocate(256);
  const std::string body = absl::StrCat("%own = alloca [2 x i32]\n %q = getelementptr i32, ptr %own, i32 %b\n",
                                        "store i32 %t, ptr %q\n", kBarrier, R"(%v = load i32, ptr %q
      %c = getelementptr i32, ptr addrspace(1) @table, i32 %t
      %w = load i32, ptr addrspace(1) %c
      %s = add i32 %v, %w
      %p = getelementptr i32, ptr %x, i32 %t
      store i32 %s, ptr %p)");
  const std::string text = Module("ptr %x", body, "", "@table = addrspace(1) constant [2 x i32] [i32 1000, i32 -7]");
  EXPECT_EQ(Execute(text, 2, 2, {x}), "");
  EXPECT_THAT(Download(x, 2), ElementsAre(1000, -6));
  EXPECT_THAT(Execute(text, 3, 2, {x}), HasSubstr("offset 8 of local variable 'own'"));
  EXPECT_THAT(Execute(text, 1, 3, {x}), HasSubstr("offset 8 of global variable 'table'"));
}

TEST_F(GridTest, CatchesMisalignmentAndTheWrongSpace) {
  const CUdeviceptr x = Allocate(64);
  const std::string wide = Module("ptr %x", "load <4 x float>, ptr %x, align 16");
  EXPECT_EQ(Execute(wide, 1, 1, {x + 16}), "");
  EXPECT_THAT(Execute(wide, 1, 1, {x + 8}), HasSubstr("MISALIGNED_ADDRESS: kernel k, block (0,0,0), thread (0,0,0)"));
  const char* cast = "%p = addrspacecast ptr %x to ptr addrspace(3)\n load i32, ptr addrspace(3) %p";
  EXPECT_THAT(Execute(Module("ptr %x", cast), 1, 1, {x}), HasSubstr("wrong address space"));
}

TEST_F(GridTest, HoldsArgumentsToTheirAttributes) {
  const CUdeviceptr x = Allocate(64);
  EXPECT_THAT(Execute(Module("ptr readonly %x", kStoreThread), 1, 1, {x}), HasSubstr("write to read-only memory"));
  EXPECT_THAT(
      Execute(Module("ptr %x", absl::StrCat("load i32, ptr %x, !invariant.load !{}\n", kStoreThread)), 1, 1, {x}),
      HasSubstr("both written and read as invariant"));
  EXPECT_THAT(Execute(Module("ptr align 128 %x", ""), 1, 1, {x + 16}), HasSubstr("argument 0 is declared align 128"));
  EXPECT_THAT(Execute(Module("ptr dereferenceable(65) %x", ""), 1, 1, {x}), HasSubstr("but has 64 bytes"));
  const auto pair = [](const char* first) {
    return Module(absl::StrCat("ptr noalias dereferenceable(16) ", first, " %x, ptr readonly dereferenceable(16) %y"),
                  "");
  };
  EXPECT_THAT(Execute(pair(""), 1, 1, {x, x + 12}), HasSubstr("overlaps argument 1, despite noalias"));
  EXPECT_EQ(Execute(pair(""), 1, 1, {x, x + 16}), "");
  EXPECT_EQ(Execute(pair("readonly"), 1, 1, {x, x}), "");
}

TEST_F(GridTest, RefusesHostMemoryAndFreedMemory) {
  int on_host = 0;
  const CUdeviceptr freed = Allocate(4);
  Check(cu_.cuMemFree(freed));
  Allocate(4);
  for (CUdeviceptr x : {DevicePointer(&on_host), freed})
    EXPECT_THAT(Execute(Module("ptr %x", kStoreThread), 1, 1, {x}),
                HasSubstr("is not device memory, or has been freed"));
}

// Each thread writes its number to the tile, and reads the entry of the thread opposite.
std::string Mirror(std::string_view between) {
  return absl::StrCat(
      "%mine = getelementptr i32, ptr addrspace(3) @tile, i32 %t\n store i32 %t, ptr addrspace(3) %mine\n", between,
      R"(%u = sub i32 63, %t
      %theirs = getelementptr i32, ptr addrspace(3) @tile, i32 %u
      %v = load i32, ptr addrspace(3) %theirs
      %p = getelementptr i32, ptr %x, i32 %t
      store i32 %v, ptr %p)");
}

TEST_F(GridTest, SharedMemoryNeedsItsBarrierAndStartsPoisoned) {
  const CUdeviceptr x = Allocate(256);
  for (bool reverse : {false, true}) {
    SetSettings({.reverse = reverse});
    EXPECT_EQ(Execute(Module("ptr %x", Mirror(kBarrier), "", kTile), 2, 64, {x}), "");
    EXPECT_THAT(Download(x, 2), ElementsAre(63, 62));
    EXPECT_EQ(Execute(Module("ptr %x", Mirror(kBarrier), "", kTile), 1, 63, {x}), "");
    EXPECT_THAT(Download(x, 2), ElementsAre(-1, 62));
    EXPECT_THAT(Execute(Module("ptr %x", Mirror(""), "", kTile), 1, 64, {x}),
                HasSubstr(reverse ? "thread (31,0,0): race with thread 32" : "thread (32,0,0): race with thread 31"));
  }
}

TEST_F(GridTest, TheOrderOfThreadsShowsARaceInGlobalMemory) {
  const CUdeviceptr x = Allocate(4);
  const std::string text = Module("ptr %x", "%n = add i32 %t, %b\n store i32 %n, ptr %x");
  for (bool reverse : {false, true}) {
    SetSettings({.reverse = reverse});
    EXPECT_EQ(Execute(text, 3, 5, {x}), "");
    EXPECT_THAT(Download(x, 1), ElementsAre(reverse ? 0 : 6));
  }
}

TEST_F(GridTest, CatchesDivergence) {
  const auto split = [](std::string_view first, std::string_view rest) {
    return Module("", absl::StrCat("%c = icmp ult i32 %t, 3\n br i1 %c, label %first, label %rest\nfirst:\n", first,
                                   "ret void\nrest:\n", rest));
  };
  const auto shuffle = [](int mask) {
    return absl::Substitute("call i32 @llvm.nvvm.shfl.sync.down.i32(i32 $0, i32 %t, i32 1, i32 31)\n", mask);
  };
  EXPECT_EQ(Execute(split(kBarrier, ""), 1, 3, {}), "");
  EXPECT_THAT(Execute(split(kBarrier, ""), 1, 4, {}), HasSubstr("thread (3,0,0): divergent barrier: it exited"));
  EXPECT_THAT(Execute(split(kBarrier, kBarrier), 1, 4, {}), HasSubstr("divergent barrier: it is at another"));
  EXPECT_THAT(Execute(split(shuffle(-1) + kBarrier, kBarrier), 1, 4, {}),
              HasSubstr("thread (0,0,0): divergent shuffle"));
  EXPECT_THAT(Execute(split(shuffle(3), ""), 1, 4, {}), HasSubstr("thread (2,0,0): a warp operation's mask"));
}

TEST_F(GridTest, ShufflesAndVotes) {
  const auto lanes = [&](std::string_view call, int threads = 64) {
    const CUdeviceptr x = Allocate(256);
    const std::string body = absl::StrCat("%c = icmp ult i32 %t, 35\n %v = call i32 @llvm.nvvm.", call,
                                          "\n %p = getelementptr i32, ptr %x, i32 %t\n store i32 %v, ptr %p");
    EXPECT_EQ(Execute(Module("ptr %x", body), 1, threads, {x}), "");
    const std::vector<int> all = Download(x, 64);
    return std::vector{all[0], all[31], all[32], all[39]};
  };
  EXPECT_THAT(lanes("shfl.sync.down.i32(i32 -1, i32 %t, i32 2, i32 31)"), ElementsAre(2, 31, 34, 41));
  EXPECT_THAT(lanes("shfl.sync.down.i32(i32 -1, i32 %t, i32 2, i32 31)", 40), ElementsAre(2, 31, 34, -1));
  EXPECT_THAT(lanes("shfl.sync.down.i32(i32 -1, i32 %t, i32 2, i32 6175)"), ElementsAre(2, 31, 34, 39));  // In eights.
  EXPECT_THAT(lanes("shfl.sync.up.i32(i32 -1, i32 %t, i32 2, i32 0)"), ElementsAre(0, 29, 32, 37));
  EXPECT_THAT(lanes("shfl.sync.bfly.i32(i32 -1, i32 %t, i32 4, i32 31)"), ElementsAre(4, 27, 36, 35));
  EXPECT_THAT(lanes("shfl.sync.idx.i32(i32 -1, i32 %t, i32 5, i32 31)"), ElementsAre(5, 5, 37, 37));
  EXPECT_THAT(lanes("vote.ballot.sync(i32 -1, i1 %c)"), ElementsAre(-1, -1, 7, 7));
}

TEST_F(GridTest, Atomics) {
  const CUdeviceptr x = Upload<int>({0, 0, 1});
  EXPECT_EQ(Execute(Module("ptr %x", R"(atomicrmw add ptr %x, i32 %t monotonic
      %p = getelementptr i32, ptr %x, i32 1
      %next = add i32 %t, 2
      cmpxchg ptr %p, i32 %t, i32 %next monotonic monotonic
      %q = getelementptr i32, ptr %x, i32 2
      atomicrmw fadd ptr %q, float 0.0 monotonic)"),
                    1, 5, {x}),
            "");
  EXPECT_THAT(Download(x, 3), ElementsAre(10, 6, 0));  // The subnormal is flushed.
}

TEST_F(GridTest, FailsAtWhatItDoesNotKnow) {
  EXPECT_THAT(Execute(Module("", "call i32 @llvm.nvvm.read.ptx.sreg.smid()"), 1, 1, {}),
              HasSubstr("thread (0,0,0): the intrinsic or function llvm.nvvm.read.ptx.sreg.smid is unknown"));
  EXPECT_THAT(Execute(Module("", R"(call void asm sideeffect "exit;", ""())"), 1, 1, {}),
              HasSubstr("\"exit;\" is unknown"));
  EXPECT_THAT(Execute(Module("", "call void @llvm.trap()"), 1, 1, {}), HasSubstr("a trap"));
  EXPECT_THAT(Execute(Module("", "%d = sub i32 %t, 2\n sdiv i32 7, %d"), 1, 4, {}),
              HasSubstr("thread (2,0,0): an integer division by zero"));
}

TEST_F(GridTest, RoundsAsEachIntrinsicSays) {
  const auto of = [&](std::string_view type, std::string_view call) {
    return Bits(type, absl::StrCat("%r = call ", type, " ", call));
  };
  EXPECT_EQ(of("float", "@llvm.nvvm.div.rn.f(float 1.0, float 3.0)"), 0x3eaaaaab);
  EXPECT_EQ(of("float", "@llvm.nvvm.div.rz.f(float 1.0, float 3.0)"), 0x3eaaaaaa);
  EXPECT_EQ(of("float", "@llvm.nvvm.fma.rp.f(float 0x3D00000000000000, float 1.0, float 1.0)"), 0x3f800001);
  EXPECT_EQ(of("double", "@llvm.nvvm.add.rm.d(double 1.0, double -1.0e-30)"), 0x3fefffffffffffff);
  EXPECT_EQ(of("float", "@llvm.nvvm.i2f.rz(i32 16777219)"), std::bit_cast<uint32_t>(16777218.0F));
  EXPECT_EQ(of("i32", "@llvm.nvvm.f2i.rn(float 2.5)"), 2);
  EXPECT_EQ(of("i32", "@llvm.nvvm.f2i.rp(float 2.5)"), 3);
  EXPECT_EQ(of("i32", "@llvm.nvvm.d2i.rz(double 1.0e30)"), 0x7fffffff);
  EXPECT_EQ(of("float", "@llvm.nvvm.ex2.approx.f32(float -140.0)"), 1 << 9);
  EXPECT_EQ(of("float", "@llvm.nvvm.ex2.approx.ftz.f32(float -140.0)"), 0);
  EXPECT_EQ(of("double", R"(asm "rsqrt.approx.ftz.f64 $0, $1;", "=d,d"(double 9.0))"), 0x3fd5555500000000);
  EXPECT_EQ(Bits("half", "%a = fadd float %z, 2049.0\n %r = fptrunc float %a to half"), 0x6800);
}

TEST_F(GridTest, ShiftsAndConversionsSaturateAsInPtx) {
  EXPECT_EQ(Bits("i32", "%n = add i32 %t, 31\n %r = shl i32 1, %n"), 0x80000000);
  EXPECT_EQ(Bits("i32", "%n = add i32 %t, 33\n %r = shl i32 1, %n"), 0);
  EXPECT_EQ(Bits("i32", "%n = add i32 %t, 33\n %r = ashr i32 -8, %n"), 0xffffffff);
  EXPECT_EQ(Bits("i32", "%a = fadd float %z, 4294967296.0\n %r = fptosi float %a to i32"), 0x7fffffff);
}

TEST_F(GridTest, FlushesOnlyF32AndOnlyWhenAsked) {
  const char* flush = R"("denormal-fp-math-f32"="preserve-sign,preserve-sign")";
  const char* tiny = "%a = fsub float %z, 0x3810000000000000\n %r = fmul float %a, 0.5";
  EXPECT_EQ(Bits("float", tiny), 0x80400000);
  EXPECT_EQ(Bits("float", tiny, flush), 0x80000000);
  EXPECT_EQ(Bits("double", "%a = fpext float %z to double\n %r = fadd double %a, 0x0000000000000001", flush), 1);
}

}  // namespace
}  // namespace xla::gpu::sim
