#include "xla/backends/cpu/runtime/library_kernels.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>
#include <type_traits>

#include "absl/container/inlined_vector.h"
#include "xla/backends/cpu/runtime/library_calls.h"
#include "xla/base/status.h"
#include "xla/ir/primitive_type.h"
#include "xla/kernels/contraction.h"
#include "xla/kernels/fft.h"
#include "xla/kernels/scan.h"
#include "xla/kernels/sort.h"

namespace xla::cpu {
namespace {

// Reads a call's config from the front. Braced lists call Next in order; the arguments of a function might not.
class Reader {
 public:
  explicit Reader(const LibraryCall& call) : call_(call), rest_(call.config) {}

  template <typename T = int64_t>
  T Next() {
    const int64_t value = rest_.front();
    rest_.remove_prefix(1);
    return static_cast<T>(value);
  }
  kernels::SortKey NextKey() { return {call_.buffers[Next()], Next(), Next<kernels::KeyOrder>(), Next<bool>()}; }
  IntSpan rest() const { return rest_; }

  template <typename T>
  T* buffer(int64_t i) const {
    return static_cast<T*>(call_.buffers[i]);
  }
  kernels::Machine machine() const { return {.thread_pool = call_.thread_pool}; }

 private:
  const LibraryCall& call_;
  IntSpan rest_;
};

template <typename T>
absl::Status ContractAs(Reader& in) {
  while (!in.rest().empty()) {
    const T* a = in.buffer<T>(0) + in.Next();
    const T* b = in.buffer<T>(1) + in.Next();
    T* c = in.buffer<T>(2) + in.Next();
    kernels::Axes axes(in.Next());
    for (kernels::Axis& axis : axes) axis = {in.Next(), in.Next(), in.Next(), in.Next()};
    RETURN_IF_ERROR(kernels::Contract(in.machine(), axes, a, b, c));
  }
  return absl::OkStatus();
}

absl::Status Contract(const LibraryCall& call) {
  Reader in(call);
  const auto type = in.Next<PrimitiveType>();
  if (type == F32) return ContractAs<float>(in);
  if (type == F64) return ContractAs<double>(in);
  return type == S32 || type == U32 ? ContractAs<uint32_t>(in) : ContractAs<uint64_t>(in);
}

absl::Status CheckRowLength(int64_t length) {
  if (length <= std::numeric_limits<int32_t>::max()) return absl::OkStatus();
  return Unimplemented("Cannot sort rows of ", length, " elements: the limit is 2^31 - 1");
}

absl::Status SortWithCallee(const LibraryCall& call, const kernels::Machine& machine, int64_t rows, int64_t length,
                            absl::Span<const kernels::SortPayload> payloads) {
  const auto arrays = call.buffers.first(call.buffers.size() - payloads.size());
  std::atomic<CallStatus> outcome = CallStatus::kOk;
  auto less = [&](int64_t x, int64_t y) {
    uint8_t answer = 0;
    if (outcome.load(std::memory_order_relaxed) != CallStatus::kOk) return false;
    absl::InlinedVector<void*, 16> buffers(arrays.begin(), arrays.end());
    buffers.push_back(&answer);
    if (const CallStatus status = call.callee(call.context, buffers.data(), x, y); status != CallStatus::kOk) {
      outcome = status;
    }
    return answer != 0;
  };
  RETURN_IF_ERROR(kernels::SortByComparator(machine, rows, length, less, payloads));
  if (outcome == CallStatus::kCancelled) return absl::CancelledError("Cancelled in a sort's comparator");
  return outcome == CallStatus::kOk ? absl::OkStatus() : Internal("A sort's comparator failed");
}

absl::Status Sort(const LibraryCall& call) {
  Reader in(call);
  const int64_t rows = in.Next(), length = in.Next();
  RETURN_IF_ERROR(CheckRowLength(length));
  absl::InlinedVector<kernels::SortKey, 4> keys(in.Next());
  for (kernels::SortKey& key : keys) key = in.NextKey();
  absl::InlinedVector<kernels::SortPayload, 4> payloads;
  for (void* output : call.buffers.last(in.rest().size() / 2)) {
    const int64_t operand = in.Next();
    payloads.push_back({operand == kPositions ? nullptr : call.buffers[operand], output, in.Next()});
  }
  if (keys.empty()) return SortWithCallee(call, in.machine(), rows, length, payloads);
  return kernels::SortByKeys(in.machine(), rows, length, keys, payloads);
}

absl::Status TopK(const LibraryCall& call) {
  Reader in(call);
  const int64_t rows = in.Next(), length = in.Next(), k = in.Next();
  RETURN_IF_ERROR(CheckRowLength(length));
  return kernels::TopK(in.machine(), rows, length, in.NextKey(), k, call.buffers[1], in.buffer<int32_t>(2));
}

template <typename T>
absl::Status ScanAs(Reader& in) {
  const auto operation = in.Next<kernels::ScanOperation>();
  const bool reverse = in.Next<bool>();
  const int64_t outer = in.Next(), length = in.Next(), inner = in.Next();
  const T initial = std::bit_cast<T>(in.Next<std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>());
  kernels::Scan(in.machine(), operation, reverse, outer, length, inner, initial, in.buffer<T>(0), in.buffer<T>(1));
  return absl::OkStatus();
}

absl::Status Scan(const LibraryCall& call) {
  Reader in(call);
  const auto type = in.Next<PrimitiveType>();
  if (type == F32) return ScanAs<float>(in);
  if (type == F64) return ScanAs<double>(in);
  return type == S32 || type == U32 ? ScanAs<int32_t>(in) : ScanAs<int64_t>(in);
}

template <typename T>
absl::Status FftAs(Reader& in) {
  const bool inverse = in.Next<bool>(), real = in.Next<bool>();
  const int64_t batch = in.Next();
  return kernels::Fft(in.machine(), inverse, real, batch, in.rest(), in.buffer<T>(0), in.buffer<T>(1));
}

absl::Status Fft(const LibraryCall& call) {
  Reader in(call);
  return in.Next<PrimitiveType>() == F32 ? FftAs<float>(in) : FftAs<double>(in);
}

}  // namespace

LibraryKernel FindLibraryKernel(std::string_view target) {
  if (target == kContractTarget) return Contract;
  if (target == kSortTarget) return Sort;
  if (target == kTopKTarget) return TopK;
  if (target == kScanTarget) return Scan;
  if (target == kFourierTarget) return Fft;
  return nullptr;
}

}  // namespace xla::cpu
