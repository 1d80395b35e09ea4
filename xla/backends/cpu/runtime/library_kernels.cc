#include "xla/backends/cpu/runtime/library_kernels.h"

#include <atomic>
#include <cstring>

#include "absl/container/inlined_vector.h"
#include "xla/base/status.h"
#include "xla/ir/attributes.h"
#include "xla/kernels/fft.h"

namespace xla::cpu {
namespace {

class Kernels {
 public:
  explicit Kernels(const LibraryCall& call)
      : call_(call),
        context_{.thread_pool = call.thread_pool, .flushes_subnormals = call.flushes_subnormals, .part = call.part} {}

  absl::Status operator()(const step::Contract& contract) const {
    const kernels::Arithmetic arithmetic = contract.arithmetic;
    const auto at = [&](int buffer, kernels::Element element, int64_t offset) {
      if (contract.is_shifted && buffer < 2) offset += *At<int64_t>(2 + buffer);
      return At<std::byte>(buffer) + offset * kernels::kElementBytes[static_cast<int>(element)];
    };
    const auto result = static_cast<int>(call_.buffers.size()) - 1;
    for (const step::Contract::Part& part : contract.parts.In(call_.block)) {
      const absl::Span<const kernels::Axis> list = part.axes.In(call_.block);
      kernels::Axes axes(list.begin(), list.end());
      std::byte *a = at(0, arithmetic.a, part.a), *b = at(1, arithmetic.b, part.b),
                *c = at(result, arithmetic.c, part.c);
      if (contract.masked.size > 0) {
        const bool* flags = At<bool>(contract.is_shifted ? 4 : 2);
        if (!contract.masks_zeros || *flags)
          return ContractMasked(context_, arithmetic, axes, {contract.masked, contract.masks_zeros ? nullptr : flags},
                                a, b, c);
        axes.push_back(contract.masked);
        axes = kernels::Simplified(axes);
      }
      RETURN_IF_ERROR(Contract(context_, arithmetic, axes, a, b, c));
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const step::Scan& scan) const {
    return WithType<int32_t, int64_t>(scan.type, [&]<typename T>(T initial) {
      std::memcpy(&initial, &scan.initial_bits, sizeof(T));
      kernels::Scan(context_, scan.operation, scan.reverse, scan.outer, scan.length, scan.inner, initial, At<T>(0),
                    At<T>(1));
      return absl::OkStatus();
    });
  }

  absl::Status operator()(const step::Fft& fft) const {
    return WithType<float, double>(fft.type, [&]<typename T>(T) {
      return kernels::Fft(context_, fft.inverse, fft.real, fft.batch, fft.lengths.In(call_.block), At<T>(0), At<T>(1));
    });
  }

  absl::Status operator()(const step::Sort& sort) const {
    absl::InlinedVector<kernels::SortKey, 4> keys;
    for (const step::Sort::Key& key : sort.keys.In(call_.block)) keys.push_back(KeyOf(key));
    absl::InlinedVector<kernels::SortPayload, 4> payloads;
    const absl::Span<void* const> outputs = call_.buffers.last(sort.payloads.size);
    for (const auto [operand, bytes] : sort.payloads.In(call_.block))
      payloads.push_back({operand == kPositions ? nullptr : call_.buffers[operand], outputs[payloads.size()], bytes});
    if (keys.empty()) return SortByComparator(sort, payloads);
    return kernels::SortByKeys(context_, sort.rows, sort.length, keys, payloads);
  }

  absl::Status operator()(const step::TopK& top) const {
    return kernels::TopK(context_, top.rows, top.length, KeyOf(top.key), top.k, call_.buffers[1], At<int32_t>(2));
  }

 private:
  template <typename Integer32, typename Integer64>
  static absl::Status WithType(PrimitiveType type, auto run) {
    if (type == F32) return run(float{});
    if (type == F64) return run(double{});
    return type == S32 || type == U32 ? run(Integer32{}) : run(Integer64{});
  }

  template <typename T>
  T* At(int64_t buffer) const {
    return static_cast<T*>(call_.buffers[buffer]);
  }

  kernels::SortKey KeyOf(const step::Sort::Key& key) const {
    return {call_.buffers[key.operand], key.bytes, key.order, key.descending};
  }

  absl::Status SortByComparator(const step::Sort& sort, absl::Span<const kernels::SortPayload> payloads) const {
    const auto arrays = call_.buffers.first(call_.buffers.size() - payloads.size());
    std::atomic<CallStatus> outcome = CallStatus::kOk;
    const auto less = [&](int64_t x, int64_t y) {
      uint8_t answer = 0;
      if (outcome.load(std::memory_order_relaxed) != CallStatus::kOk) return false;
      absl::InlinedVector<void*, 16> buffers(arrays.begin(), arrays.end());
      buffers.push_back(&answer);
      const CallStatus status = call_.call_function(sort.function, buffers.data(), x, y);
      if (status != CallStatus::kOk) outcome = status;
      return answer != 0;
    };
    RETURN_IF_ERROR(kernels::SortByComparator(context_, sort.rows, sort.length, less, payloads));
    if (outcome == CallStatus::kCancelled) return absl::CancelledError("Cancelled in a sort's comparator");
    return outcome == CallStatus::kOk ? absl::OkStatus() : absl::InternalError("A sort's comparator failed");
  }

  const LibraryCall& call_;
  const kernels::Context context_;
};

}  // namespace

absl::Status RunKernel(const step::Contract& action, const LibraryCall& call) { return Kernels(call)(action); }
absl::Status RunKernel(const step::Scan& action, const LibraryCall& call) { return Kernels(call)(action); }
absl::Status RunKernel(const step::Fft& action, const LibraryCall& call) { return Kernels(call)(action); }
absl::Status RunKernel(const step::Sort& action, const LibraryCall& call) { return Kernels(call)(action); }
absl::Status RunKernel(const step::TopK& action, const LibraryCall& call) { return Kernels(call)(action); }

}  // namespace xla::cpu
