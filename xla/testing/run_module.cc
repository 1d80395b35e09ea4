#include "xla/testing/run_module.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <new>

#include "xla/base/status.h"
#include "xla/evaluator/leaves.h"
#include "xla/runtime/thread_pool.h"
#include "xla/testing/literal_matchers.h"

namespace xla {
namespace {

struct Variant {
  int threads;
  bool touches_upper_guard;
  uint8_t garbage;
};

// Whole pages between two guard pages, with the buffer at one end of them.
class GuardedBuffer {
 public:
  GuardedBuffer(int64_t bytes, const Variant& variant)
      : bytes_(bytes), page_(sysconf(_SC_PAGESIZE)), usable_(RoundUp(bytes, page_)), garbage_(variant.garbage) {
    void* mapping = mmap(nullptr, usable_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    pages_ = static_cast<uint8_t*>(mapping) + page_;
    mprotect(pages_, usable_, PROT_READ | PROT_WRITE);
    std::memset(pages_, garbage_, usable_);
    data_ = variant.touches_upper_guard ? pages_ + usable_ - bytes : pages_;
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { munmap(pages_ - page_, usable_ + 2 * page_); }

  std::byte* data() const { return reinterpret_cast<std::byte*>(data_); }
  void MakeReadOnly() const { mprotect(pages_, usable_, PROT_READ); }
  bool HasCanaries() const {
    return std::count(pages_, data_, garbage_) + std::count(data_ + bytes_, pages_ + usable_, garbage_) ==
           usable_ - bytes_;
  }

 private:
  int64_t bytes_, page_, usable_;
  uint8_t garbage_;
  uint8_t *pages_, *data_;
};

absl::StatusOr<Literal> RunOnce(const Executable& executable, absl::Span<const Literal> arguments, const Shape& result,
                                const Variant& variant) {
  const ExecutableInfo& info = executable.info();
  std::vector<Literal> inputs, outputs = evaluator::NewLeaves(info.shape.result);
  for (const Literal& argument : arguments) evaluator::AppendLeaves(argument, inputs);
  std::deque<GuardedBuffer> buffers;
  std::vector<void*> in, out(outputs.size());
  for (const Literal& input : inputs) {
    const GuardedBuffer& buffer = buffers.emplace_back(input.shape().bytes(), variant);
    std::copy_n(input.untyped_data(), input.shape().bytes(), buffer.data());
    const auto alias = std::ranges::find(info.aliases, std::ssize(in), &InputOutputAlias::parameter_leaf);
    if (alias == info.aliases.end()) {
      buffer.MakeReadOnly();
    } else {
      out[alias->result_leaf] = buffer.data();
    }
    in.push_back(buffer.data());
  }
  for (size_t i = 0; i < out.size(); ++i) {
    if (!out[i]) out[i] = buffers.emplace_back(outputs[i].shape().bytes(), variant).data();
  }
  ThreadPool pool(variant.threads);
  const std::atomic<bool> cancelled = false;
  void* temporaries = buffers.emplace_back(RoundUp(info.temporary_bytes, 64), variant).data();
  RETURN_IF_ERROR(executable.Run({.thread_pool = &pool, .cancelled = &cancelled, .temporaries = temporaries}, in, out));
  if (!std::ranges::all_of(buffers, &GuardedBuffer::HasCanaries)) return Internal("The run wrote outside its buffers");
  for (size_t i = 0; i < out.size(); ++i) {
    std::copy_n(static_cast<std::byte*>(out[i]), outputs[i].shape().bytes(), outputs[i].mutable_untyped_data());
  }
  absl::Span<const Literal> leaves = outputs;
  return evaluator::FromLeaves(result, leaves);
}

// Leaves beyond those of `result` are guarded, and then dropped.
absl::StatusOr<Literal> RunTwice(const Executable& executable, absl::Span<const Literal> arguments,
                                 const Shape& result) {
  const Shape given = Literal::Tuple({arguments.begin(), arguments.end()}).shape();
  const Shape wanted(executable.info().shape.parameters);
  if (!given.Compatible(wanted)) return InvalidArgument("The arguments are ", given, ", not ", wanted);
  ASSIGN_OR_RETURN(Literal first, RunOnce(executable, arguments, result, {1, true, 0xff}));
  ASSIGN_OR_RETURN(const Literal second, RunOnce(executable, arguments, result, {3, false, 0x5a}));
  if (const testing::AssertionResult same = Equal(first, second); !same) {
    return Internal("A run with other threads and other garbage gave another result: ", same.message());
  }
  return first;
}

}  // namespace

absl::StatusOr<Literal> RunGuarded(const Executable& executable, absl::Span<const Literal> arguments) {
  return RunTwice(executable, arguments, executable.info().shape.result);
}

absl::StatusOr<Literal> CompileAndRun(Compiler compiler, const HloModule& module, absl::Span<const Literal> arguments,
                                      CompileOptions options) {
  options.verify_passes = true;
  ASSIGN_OR_RETURN(const std::unique_ptr<Executable> executable, compiler(module.Clone(), options));
  return RunTwice(*executable, arguments, module.entry_computation()->root()->shape());
}

}  // namespace xla
