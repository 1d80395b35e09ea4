#include "xla/kernels/test_support.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "xla/base/integers.h"
#include "xla/runtime/thread_pool.h"

namespace xla::kernels {

std::vector<Context> TestContexts() {
  static ThreadPool* const pool = new ThreadPool(3);
  std::vector<Context> contexts;
  for (const Machine& machine : CpuMachines()) {
    if (machine.runs_on_host()) contexts.insert(contexts.end(), {{&machine, nullptr}, {&machine, pool}});
  }
  return contexts;
}

Context ManyThreads() {
  static ThreadPool* const pool = new ThreadPool(64);
  return {.thread_pool = pool};
}

testing::Message Describe(const Context& context) {
  return testing::Message() << "instruction set " << context.machine->name
                            << (context.thread_pool ? ", with threads" : ", one thread");
}

GuardedMemory::GuardedMemory(int64_t bytes) {
  const int64_t page = getpagesize(), usable = RoundUp(bytes, page);
  mapped_bytes_ = usable + 2 * page;
  pages_ = static_cast<std::byte*>(mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  EXPECT_EQ(mprotect(pages_ + page, usable, PROT_READ | PROT_WRITE), 0);
  std::memset(pages_ + page, 0xFF, usable);
  data_ = pages_ + page + usable - bytes;
}

GuardedMemory::~GuardedMemory() {
  EXPECT_TRUE(std::all_of(pages_ + getpagesize(), data_, [](std::byte x) { return x == std::byte{0xFF}; }))
      << "Something was written before the start of a buffer";
  munmap(pages_, mapped_bytes_);
}

}  // namespace xla::kernels
