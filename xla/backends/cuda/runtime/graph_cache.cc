#include "xla/backends/cuda/runtime/graph_cache.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "xla/base/status.h"

namespace xla::gpu {
namespace {

// Making a graph costs several times what launching its steps does. The earlier uses also let libraries load their
// kernels, which they cannot always do while being recorded.
constexpr int kUsesWithoutGraph = 2;
// Calls that are on the device together have different buffers, so a caller's addresses go round in a cycle.
constexpr size_t kMaxEntries = 32;

// Updates `kept` if the driver can, which leaves its earlier launches as they were; and else replaces it.
absl::Status Record(GpuStream& stream, absl::FunctionRef<absl::Status(CUstream)> launch,
                    std::shared_ptr<CUgraphExec_st>& kept) {
  Context& context = stream.context();
  ASSIGN_OR_RETURN(CUstream recorder, stream.RecordingStream());
  // In the other modes, allocating memory meanwhile would be an error.
  RETURN_IF_ERROR(XLA_CU(context, cuStreamBeginCapture, recorder, CU_STREAM_CAPTURE_MODE_RELAXED));
  CUgraph graph = nullptr;
  const absl::Cleanup destroy = [&] {
    if (graph) XLA_CU(context, cuGraphDestroy, graph).IgnoreError();
  };
  absl::Status status;
  {
    const absl::Cleanup end = [&] { status.Update(XLA_CU(context, cuStreamEndCapture, recorder, &graph)); };
    status = launch(recorder);
  }
  RETURN_IF_ERROR(status);
  CUgraphExecUpdateResultInfo why = {};
  if (kept && XLA_CU(context, cuGraphExecUpdate, kept.get(), graph, &why).ok()) return absl::OkStatus();
  CUgraphExec executable = nullptr;
  RETURN_IF_ERROR(XLA_CU(context, cuGraphInstantiateWithFlags, &executable, graph, 0));
  kept.reset(executable, [&context](CUgraphExec unused) { XLA_CU(context, cuGraphExecDestroy, unused).IgnoreError(); });
  return absl::OkStatus();
}

}  // namespace

std::shared_ptr<GraphCache::Entry> GraphCache::Find(int64_t stream_id, bool is_updated,
                                                    absl::Span<void* const> addresses) {
  const std::lock_guard lock(mutex_);
  auto found = std::ranges::find_if(entries_, [&](const std::shared_ptr<Entry>& entry) {
    return entry->stream_id == stream_id && entry->is_updated == is_updated &&
           (is_updated || std::ranges::equal(entry->addresses, addresses));
  });
  if (found == entries_.end()) {
    if (entries_.size() == kMaxEntries) entries_.pop_back();
    entries_.push_back(std::make_shared<Entry>(stream_id, is_updated, std::vector(addresses.begin(), addresses.end())));
    found = entries_.end() - 1;
  }
  std::rotate(entries_.begin(), found, found + 1);
  return entries_.front();
}

absl::Status GraphCache::Launch(GpuStream& stream, absl::Span<void* const> addresses,
                                absl::FunctionRef<absl::Status(CUstream)> launch) {
  std::shared_ptr<Entry> entry = Find(stream.id(), /*is_updated=*/true, addresses);
  if (has_failed_ || (!entry->graph && ++entry->uses <= kUsesWithoutGraph)) return launch(stream.handle());
  if (!entry->graph || !std::ranges::equal(entry->addresses, addresses)) {
    const std::shared_ptr<Entry> own = Find(stream.id(), /*is_updated=*/false, addresses);
    if (own->graph || ++own->uses > kUsesWithoutGraph) entry = own;
    if (!own->graph && !Record(stream, launch, entry->graph).ok()) {
      has_failed_ = true;
      return launch(stream.handle());
    }
    const std::lock_guard lock(mutex_);
    entry->addresses.assign(addresses.begin(), addresses.end());
  }
  stream.HoldObject(entry->graph);
  return XLA_CU(stream.context(), cuGraphLaunch, entry->graph.get(), stream.handle());
}

}  // namespace xla::gpu
