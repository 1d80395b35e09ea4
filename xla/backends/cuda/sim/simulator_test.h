// The fixture of the simulator's tests: a current context and a stream on device 0.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/backends/cuda/sim/module_image.h"
#include "xla/backends/cuda/sim/simulator.h"
#include "xla/codegen/gpu_on_host.h"

namespace xla::gpu::sim {

class SimulatorTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cu_.cuInit(0), CUDA_SUCCESS);
    Check(cu_.cuDevicePrimaryCtxRetain(&context_, 0));
    Check(cu_.cuCtxPushCurrent(context_));
    stream_ = NewStream();
  }

  void TearDown() override {
    ClearFaults();
    SetSettings({});
    Check(cu_.cuCtxPopCurrent(nullptr));
  }

  // "" for success, or else the error's name and its explanation.
  std::string Outcome(CUresult result) const {
    const char *name = nullptr, *text = nullptr;
    cu_.cuGetErrorName(result, &name);
    cu_.cuGetErrorString(result, &text);
    return result == CUDA_SUCCESS ? "" : absl::StrCat(name, ": ", text);
  }
  void Check(CUresult result) const { EXPECT_EQ(Outcome(result), ""); }

  CUstream NewStream(unsigned int flags = CU_STREAM_NON_BLOCKING) const {
    CUstream stream = nullptr;
    Check(cu_.cuStreamCreateWithPriority(&stream, flags, 0));
    return stream;
  }

  CUdeviceptr Allocate(size_t bytes) const {
    CUdeviceptr memory = 0;
    Check(cu_.cuMemAlloc(&memory, bytes));
    return memory;
  }

  template <typename T>
  CUdeviceptr Upload(const std::vector<T>& values) const {
    const CUdeviceptr memory = Allocate(values.size() * sizeof(T));
    Check(cu_.cuMemcpyHtoDAsync(memory, values.data(), values.size() * sizeof(T), stream_));
    return memory;
  }

  template <typename T = int>
  std::vector<T> Download(CUdeviceptr memory, size_t count, CUstream stream = nullptr) const {
    std::vector<T> values(count);
    Check(cu_.cuMemcpyDtoHAsync(values.data(), memory, count * sizeof(T), stream ? stream : stream_));
    Check(cu_.cuStreamSynchronize(stream ? stream : stream_));
    return values;
  }

  // The text of a module whose kernel @k has the thread's number in %t and the block's in %b.
  static std::string Module(std::string_view parameters, std::string_view body, std::string_view attributes = "",
                            std::string_view globals = "") {
    return absl::StrCat("target triple = \"nvptx64-nvidia-cuda\"\n", globals, "\ndefine ptx_kernel void @k(",
                        parameters, ") ", attributes, " {\nentry:\n%t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()\n",
                        "%b = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()\n", body, "\nret void\n}");
  }

  CUresult TryLoad(const std::string& text, std::string_view ptx = ".target sm_80") {
    const absl::StatusOr<std::string> bitcode = gpu_on_host::AssembleBitcode(text);
    EXPECT_TRUE(bitcode.ok()) << bitcode.status();
    const std::string image = AttachBitcode(ptx, bitcode.value_or(""));
    return cu_.cuModuleLoadDataEx(&module_, image.c_str(), 0, nullptr, nullptr);
  }

  CUfunction Load(const std::string& text) {
    CUfunction function = nullptr;
    Check(TryLoad(text));
    Check(cu_.cuModuleGetFunction(&function, module_, "k"));
    return function;
  }

  CUresult Launch(CUfunction function, int blocks, int threads, std::vector<CUdeviceptr> arguments,
                  int shared_bytes = 0) const {
    std::vector<void*> pointers;
    pointers.reserve(arguments.size());
    for (CUdeviceptr& argument : arguments) pointers.push_back(&argument);
    return cu_.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream_, pointers.data(), nullptr);
  }

  // The outcome of running the kernel to its end.
  std::string Execute(const std::string& text, int blocks, int threads, const std::vector<CUdeviceptr>& arguments) {
    Check(Launch(Load(text), blocks, threads, arguments));
    const std::string outcome = Outcome(cu_.cuStreamSynchronize(stream_));
    ClearFaults();
    return outcome;
  }

  const DriverApi& cu_ = *SimulatedApi().driver;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUmodule module_ = nullptr;
};

}  // namespace xla::gpu::sim
