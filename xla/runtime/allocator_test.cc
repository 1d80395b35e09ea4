#include "xla/runtime/allocator.h"

#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/runtime/host_memory.h"

namespace xla {
namespace {

// Hands out addresses that nobody reads, and keeps the account.
class FakeSource : public MemorySource {
 public:
  FakeSource(int64_t capacity, int64_t& held) : capacity_(capacity), held_(held) {}
  ~FakeSource() override { EXPECT_EQ(held_, 0); }

  int64_t capacity() const override { return capacity_; }
  void* Obtain(int64_t bytes) override {
    if (held_ + bytes > capacity_) return nullptr;
    held_ += bytes;
    return &(sizes_[static_cast<int>(sizes_.size())] = bytes);
  }
  void Release(void* block, int64_t bytes) override {
    EXPECT_EQ(*static_cast<int64_t*>(block), bytes);
    held_ -= bytes;
  }

 private:
  int64_t capacity_;
  int64_t& held_;
  std::map<int, int64_t> sizes_;
};

class CachingAllocatorTest : public ::testing::Test {
 protected:
  void* Cycle(int64_t bytes) {
    void* block = *allocator_.Allocate(0, bytes);
    allocator_.Deallocate(0, block, bytes);
    return block;
  }

  int64_t held_ = 0;
  CachingAllocator allocator_{std::make_unique<FakeSource>(1 << 20, held_), 2, /*cache_limit=*/1 << 18};
};

TEST_F(CachingAllocatorTest, ABlockFitsAndWastesLittle) {
  for (int64_t bytes = 0; bytes < 1 << 19; bytes += 1 + bytes / 300) {
    const int64_t block = *static_cast<int64_t*>(Cycle(bytes));
    ASSERT_GE(block, bytes);
    ASSERT_LE(block, bytes + std::max<int64_t>(64, bytes / 8));
    ASSERT_LE(held_, 1 << 18);
  }
}

TEST_F(CachingAllocatorTest, ReusesBlocksAndEvictsTheStalest) {
  const void* stale = Cycle(100 << 10);
  const void* warm = Cycle(80 << 10);
  Cycle(120 << 10);
  EXPECT_EQ(Cycle(79 << 10), warm);
  EXPECT_NE(Cycle(100 << 10), stale);
}

TEST_F(CachingAllocatorTest, CountsEachDevice) {
  Cycle(1000);
  void* block = *allocator_.Allocate(1, 300);
  EXPECT_THAT(allocator_.stats(0), ::testing::FieldsAre(0, 1000, 1, 1024));
  EXPECT_THAT(allocator_.stats(1), ::testing::FieldsAre(300, 300, 1, 1024));
  allocator_.Deallocate(1, block, 300);
  allocator_.ResetPeak(1);
  EXPECT_EQ(allocator_.stats(1).peak_bytes_in_use, 0);
}

TEST_F(CachingAllocatorTest, EmptiesTheCacheBeforeItGivesUp) {
  Cycle(200 << 10);
  void* all = *allocator_.Allocate(0, 1 << 20);
  const absl::Status refusal = allocator_.Allocate(0, 123).status();
  EXPECT_TRUE(absl::IsResourceExhausted(refusal));
  EXPECT_THAT(refusal.message(), ::testing::HasSubstr("123 bytes"));
  allocator_.Deallocate(0, all, 1 << 20);
  EXPECT_FALSE(allocator_.Allocate(0, INT64_MAX).ok());
}

TEST(CachingAllocator, CountsABlockThatIsStillBeingObtained) {
  struct Overcommitting : MemorySource {
    int64_t capacity() const override { return 1000; }
    void* Obtain(int64_t) override {
      if (CachingAllocator* rival = std::exchange(allocator, nullptr)) meanwhile = rival->Allocate(0, 600).status();
      return this;
    }
    void Release(void*, int64_t) override {}

    CachingAllocator* allocator = nullptr;
    absl::Status meanwhile;
  };
  auto owned = std::make_unique<Overcommitting>();
  Overcommitting& source = *owned;
  CachingAllocator allocator(std::move(owned), 1, 0);
  source.allocator = &allocator;
  EXPECT_TRUE(allocator.Allocate(0, 600).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(source.meanwhile));
  EXPECT_TRUE(allocator.Allocate(0, 400).ok());
}

TEST(HostMemory, BlocksAreAlignedAndCopiedWhole) {
  CachingAllocator allocator(MakeHostMemorySource(), 1, 0);
  for (int64_t bytes : {1, 100, (1 << 20) + 1, (5 << 20) - 3}) {
    std::vector<char> source(bytes, 'x');
    source.back() = 'y';
    void* block = *allocator.Allocate(0, bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % DeviceMemoryAllocator::kAlignment, 0);
    CopyHostMemory(block, source.data(), bytes);
    EXPECT_EQ(std::memcmp(block, source.data(), bytes), 0);
    allocator.Deallocate(0, block, bytes);
  }
}

}  // namespace
}  // namespace xla
