#include "xla/backends/cpu/generic_kernels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "xla/backends/cpu/generic_arithmetic.h"
#include "xla/backends/cpu/library_calls.h"
#include "xla/runtime/thread_pool.h"

namespace xla::cpu {
namespace {

constexpr int64_t kMoveTaskBytes = 128 << 10;
// Handing work to a spinning thread and waiting for it takes about two microseconds.
constexpr int64_t kMapTaskCycles = 12'000;
// No vector is longer, and no two tasks then write to one cache line.
constexpr int64_t kMapTaskMultiple = 64;

// Calls `body` on ranges of at least `least` that cover [0, count), or on the whole.
template <typename Body>
void ForRanges(ThreadPool& pool, int64_t count, int64_t least, Body body) {
  const int64_t tasks = count / least;
  if (tasks <= 1) return body(0, count);
  pool.ParallelFor(tasks, [&](int64_t begin, int64_t end) { body(begin * least, end == tasks ? count : end * least); });
}

int64_t Next(IntSpan& config) { return std::exchange(config, config.subspan(1))[0]; }

int64_t ReadOffset(const LibraryCall& call, IntSpan& config) {
  int64_t offset = Next(config);
  for (int64_t starts = Next(config); starts > 0; --starts) {
    const void* index = call.buffers[Next(config)];
    const auto type = static_cast<PrimitiveType>(Next(config));
    const int64_t highest = Next(config);
    uint64_t bits = 0;
    std::memcpy(&bits, index, ByteWidth(type));
    const int spare = 64 - BitWidth(type);
    const int64_t start = IsSigned(type) ? static_cast<int64_t>(bits << spare) >> spare : static_cast<int64_t>(bits);
    offset += ClampedStart(start, type, highest) * Next(config);
  }
  return offset;
}

using Axes = absl::InlinedVector<MoveAxis, 8>;

Axes ReadAxes(IntSpan& config) {
  Axes axes(Next(config));
  for (MoveAxis& axis : axes) axis = {Next(config), Next(config), Next(config)};
  return axes;
}

Arithmetic ReadArithmetic(IntSpan& config) {
  return {static_cast<HloOpcode>(Next(config)), static_cast<PrimitiveType>(Next(config)),
          static_cast<PrimitiveType>(Next(config)), static_cast<ComparisonDirection>(Next(config))};
}

// Calls `visit` with an unsigned integer of `width` bytes.
template <typename Visit>
void ForWidth(int64_t width, Visit visit) {
  width == 1 ? visit(uint8_t()) : width == 2 ? visit(uint16_t()) : width == 4 ? visit(uint32_t()) : visit(uint64_t());
}

// The compiler vectorises only the loop whose length it knows.
template <typename T>
void Fill(T* to, int64_t count, T value) {
  constexpr int64_t kBlock = 64 / sizeof(T);
  for (; count >= kBlock; count -= kBlock) to = std::fill_n(to, kBlock, value);
  std::fill_n(to, count, value);
}

// Recurses once for each axis.
template <typename T>
void MoveBox(absl::Span<const MoveAxis> axes, const T* from, T* to) {
  const MoveAxis axis = axes[0];
  if (RepeatsRow(axes)) {
    std::copy_n(from, axis.to, to);
    for (int64_t done = 1; done < axis.size; done *= 2)
      std::copy_n(to, std::min(done, axis.size - done) * axis.to, to + done * axis.to);
  } else if (axes.size() > 1) {
    for (int64_t i = 0; i < axis.size; ++i) MoveBox(axes.subspan(1), from + i * axis.from, to + i * axis.to);
  } else if (!axis.IsDense()) {
    for (int64_t i = 0; i < axis.size; ++i) to[i * axis.to] = from[i * axis.from];
  } else if (axis.from == 0) {
    Fill(to, axis.size, *from);
  } else {
    std::copy_n(from, axis.size, to);
  }
}

template <typename T>
void MoveAs(const LibraryCall& call, IntSpan config) {
  while (!config.empty()) {
    const auto* from = static_cast<const T*>(call.buffers[Next(config)]);
    from += ReadOffset(call, config);
    T* to = static_cast<T*>(call.buffers.back()) + ReadOffset(call, config);
    const Axes axes = ReadAxes(config);
    if (axes.size() > 1) {
      MoveBox<T>(axes, from, to);
      continue;
    }
    const MoveAxis row = axes[0];
    ForRanges(*call.thread_pool, row.size, kMoveTaskBytes / sizeof(T), [&](int64_t begin, int64_t end) {
      MoveBox<T>({{end - begin, row.from, row.to}}, from + begin * row.from, to + begin * row.to);
    });
  }
}

// The windows of a gather or scatter.
class Windows {
 public:
  Windows(const void* indices, IntSpan& config)
      : count(Next(config)), indices_(indices), is_wide_(Next(config) == S64) {
    const int64_t numbers = 2 * Next(config);
    bounds_ = std::exchange(config, config.subspan(numbers)).first(numbers);
    axes = ReadAxes(config);
    for (const MoveAxis& axis : axes) elements *= axis.size;
  }

  // Where a window starts in the array, and whether it did not have to be moved to lie within it.
  std::pair<int64_t, bool> Start(int64_t window) const {
    const int64_t rank = std::ssize(bounds_) / 2;
    int64_t offset = 0;
    bool fits = true;
    for (int64_t i = 0, at = window * rank; i < rank; ++i, ++at) {
      const int64_t index =
          is_wide_ ? static_cast<const int64_t*>(indices_)[at] : static_cast<const int32_t*>(indices_)[at];
      const int64_t start = std::clamp<int64_t>(index, 0, bounds_[2 * i]);
      fits &= start == index;
      offset += start * bounds_[2 * i + 1];
    }
    return {offset, fits};
  }

  const int64_t count;
  Axes axes;
  int64_t elements = 1;

 private:
  const void* indices_;
  const bool is_wide_;
  IntSpan bounds_;
};

}  // namespace

absl::Status RunMove(const LibraryCall& call) {
  ForWidth(call.config[1], [&]<typename T>(T) { MoveAs<T>(call, call.config.subspan(2)); });
  return absl::OkStatus();
}

absl::Status RunArithmetic(const LibraryCall& call) {
  constexpr int64_t kBlock = 256;  // A scalar is spread over this many elements.
  IntSpan config = call.config.subspan(1);
  const int64_t elements = Next(config);
  const Arithmetic operation = ReadArithmetic(config);
  const ArithmeticLoop loop = FindArithmeticLoop(operation);
  std::array<std::array<uint64_t, kBlock>, 3> spread;
  std::array<const std::byte*, 3> operands = {};
  std::array<int64_t, 3> steps = {};
  for (size_t i = 0; i < config.size(); ++i) {
    steps[i] = std::max<int64_t>(-config[i], 0);
    operands[i] = static_cast<const std::byte*>(steps[i] > 0 ? call.buffers[i] : spread[i].data());
    if (steps[i] > 0) continue;
    ForWidth(config[i], [&]<typename T>(T value) {
      std::memcpy(&value, call.buffers[i], sizeof(T));
      Fill(reinterpret_cast<T*>(spread[i].data()), std::min(elements, kBlock), value);
    });
  }
  const int64_t width = ByteWidth(operation.result_type);
  for (int64_t first = 0; first < elements; first += kBlock) {
    loop(std::min(kBlock, elements - first), static_cast<std::byte*>(call.buffers.back()) + first * width,
         operands[0] + first * steps[0], operands[1] + first * steps[1], operands[2] + first * steps[2]);
  }
  return absl::OkStatus();
}

// Combines the last half of the rows with the first, again and again, which makes a sum a pairwise one.
absl::Status RunFold(const LibraryCall& call) {
  IntSpan config = call.config.subspan(1);
  int64_t rows = Next(config);
  const int64_t length = Next(config);
  const Arithmetic operation = ReadArithmetic(config);
  const ArithmeticLoop loop = FindArithmeticLoop(operation);
  const int64_t width = ByteWidth(operation.result_type);
  const int64_t row_bytes = length * width;
  const auto partial =
      std::make_unique_for_overwrite<std::byte[]>(CeilDiv(rows, 2) * row_bytes);  // NOLINT(modernize-avoid-c-arrays)
  const auto* from = static_cast<const std::byte*>(call.buffers[0]);
  for (; rows > 1; rows -= rows / 2, from = partial.get()) {
    const int64_t half = rows / 2;
    if (rows % 2 == 1) std::memmove(partial.get() + half * row_bytes, from + half * row_bytes, row_bytes);
    loop(half * length, partial.get(), from, from + (rows - half) * row_bytes, nullptr);
  }
  ForWidth(width, [&]<typename T>(T initial) {
    std::memcpy(&initial, call.buffers[1], sizeof(T));
    Fill(static_cast<T*>(call.buffers[2]), length, initial);
  });
  loop(length, call.buffers[2], call.buffers[2], from, nullptr);
  return absl::OkStatus();
}

absl::Status RunGather(const LibraryCall& call) {
  IntSpan config = call.config.subspan(2);
  const Windows windows(call.buffers[1], config);
  ForWidth(call.config[1], [&]<typename T>(T) {
    T* to = static_cast<T*>(call.buffers[2]);
    for (int64_t i = 0; i < windows.count; ++i, to += windows.elements) {
      const T* from = static_cast<const T*>(call.buffers[0]) + windows.Start(i).first;
      windows.elements == 1 ? void(*to = *from) : MoveBox<T>(windows.axes, from, to);
    }
  });
  return absl::OkStatus();
}

// Each window is one dense row.
absl::Status RunScatter(const LibraryCall& call) {
  IntSpan config = call.config.subspan(1);
  const int64_t width = Next(config);
  const Windows windows(call.buffers[1], config);
  std::memcpy(call.buffers[3], call.buffers[0], Next(config));
  const ArithmeticLoop combine = FindArithmeticLoop(ReadArithmetic(config));
  const auto* update = static_cast<const std::byte*>(call.buffers[2]);
  for (int64_t i = 0; i < windows.count; ++i, update += windows.elements * width) {
    const auto [offset, fits] = windows.Start(i);
    void* to = static_cast<std::byte*>(call.buffers[3]) + offset * width;
    if (fits)
      combine ? combine(windows.elements, to, to, update, nullptr)
              : void(std::memcpy(to, update, windows.elements * width));
  }
  return absl::OkStatus();
}

absl::Status RunMap(const LibraryCall& call) {
  const int64_t cycles = call.config[0];
  const int64_t elements = call.config[1];
  const int64_t least =
      cycles <= kMapTaskCycles ? elements : RoundUp(CeilDiv(elements * kMapTaskCycles, cycles), kMapTaskMultiple);
  // A map calls nothing that can fail.
  ForRanges(*call.thread_pool, elements, least,
            [&](int64_t begin, int64_t end) { call.callee(call.context, call.buffers.data(), begin, end); });
  return absl::OkStatus();
}

}  // namespace xla::cpu
