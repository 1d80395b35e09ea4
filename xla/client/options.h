// How a program is compiled and run.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "xla/runtime/stream.h"
#include "xla/runtime/thread_pool.h"

namespace xla {

// What is not set here comes from the environment: --xla_dump_to and --xla_disable_hlo_passes in XLA_FLAGS, and
// FERRULE_VERIFY_PASSES=1, which verifies the program after every pass.
class ExecutableBuildOptions {
 public:
  // "avx512", "avx2", "baseline" or "neon". The default is the best that the host has.
  ExecutableBuildOptions& set_instruction_set(std::string name) {
    instruction_set_ = std::move(name);
    return *this;
  }
  ExecutableBuildOptions& set_flush_subnormals(bool flush) {
    flush_subnormals_ = flush;
    return *this;
  }
  // A folder for the program after each pass, the generated code and each phase's time.
  ExecutableBuildOptions& set_dump_to(std::string folder) {
    dump_to_ = std::move(folder);
    return *this;
  }
  // Takes the place of --NAME=VALUE in XLA_FLAGS.
  ExecutableBuildOptions& set_flag(std::string name, std::string value) {
    flags_[std::move(name)] = std::move(value);
    return *this;
  }

  const std::string& instruction_set() const { return instruction_set_; }
  bool flush_subnormals() const { return flush_subnormals_; }
  const std::string& dump_to() const { return dump_to_; }
  const std::map<std::string, std::string>& flags() const { return flags_; }

 private:
  std::string instruction_set_;
  bool flush_subnormals_ = false;
  std::string dump_to_;
  std::map<std::string, std::string> flags_;
};

// The pool must outlive the run, and the allocator its results.
class ExecutableRunOptions {
 public:
  // The default is the stream's device, or else that of the arguments, or else the thread's current one.
  ExecutableRunOptions& set_device_ordinal(int ordinal) {
    device_ordinal_ = ordinal;
    return *this;
  }
  // The default is the device's current stream.
  ExecutableRunOptions& set_stream(const Stream& stream) {
    stream_ = stream;
    return *this;
  }
  // For results and temporaries. The default is the platform's.
  ExecutableRunOptions& set_allocator(DeviceMemoryAllocator* allocator) {
    allocator_ = allocator;
    return *this;
  }
  // The default is ThreadPool::Default.
  ExecutableRunOptions& set_intra_op_thread_pool(ThreadPool* pool) {
    thread_pool_ = pool;
    return *this;
  }

  std::optional<int> device_ordinal() const { return device_ordinal_; }
  const std::optional<Stream>& stream() const { return stream_; }
  DeviceMemoryAllocator* allocator() const { return allocator_; }
  ThreadPool* intra_op_thread_pool() const { return thread_pool_; }

 private:
  std::optional<int> device_ordinal_;
  std::optional<Stream> stream_;
  DeviceMemoryAllocator* allocator_ = nullptr;
  ThreadPool* thread_pool_ = nullptr;
};

}  // namespace xla
