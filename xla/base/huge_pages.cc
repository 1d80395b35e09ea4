#include "xla/base/huge_pages.h"

#include <sys/mman.h>

#include <atomic>
#include <ctime>

namespace xla {
namespace {

// Clearing a huge page takes about 0.1 ms, and faulting in as many bytes of small ones 0.7 ms. A hypervisor that must
// first back it with small pages of its own takes 4 ms, and then it does not widen the TLB's reach either.
constexpr double kSlowFaultSeconds = 1.5e-3;
constexpr int64_t kBytesBeforeNextTry = 512 << 20;

std::atomic<int64_t> bytes_to_pass_over = 0;

double ThreadSeconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

void PreferHugePages(void* block, int64_t bytes) {
  if (bytes_to_pass_over > 0) {
    bytes_to_pass_over -= bytes;
    return;
  }
  madvise(block, kHugePageBytes, MADV_HUGEPAGE);
  const double start = ThreadSeconds();
  *static_cast<volatile char*>(block) = 0;
  if (ThreadSeconds() - start > kSlowFaultSeconds) {
    bytes_to_pass_over = kBytesBeforeNextTry;
  } else {
    madvise(block, bytes, MADV_HUGEPAGE);
  }
}

}  // namespace xla
