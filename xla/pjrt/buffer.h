// A front end's handle to an array or a token. Any thread may use it.
#pragma once

#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "xla/pjrt/client.h"
#include "xla/pjrt/event.h"
#include "xla/runtime/buffer.h"

namespace xla::pjrt {

PJRT_Buffer_Type ToBufferType(PrimitiveType type);
// `layout` may be null, and must otherwise be row-major.
absl::StatusOr<std::shared_ptr<const Shape>> MakeShape(PJRT_Buffer_Type type, const int64_t* sizes, size_t rank,
                                                       const PJRT_Buffer_MemoryLayout* layout);

// A copy of the array, as it is stored in the layout of `wanted`. Waits for it.
absl::StatusOr<BufferRef> CopyInLayout(const PJRT_Buffer& array, const Shape& wanted);

}  // namespace xla::pjrt

struct PJRT_Buffer {
 public:
  // `shape` is the front end's, if that is not the contents' own (see layouts.h).
  PJRT_Buffer(xla::BufferRef contents, PJRT_Memory& memory, xla::pjrt::Future ready = {},
              const std::shared_ptr<const xla::Shape>& shape = nullptr);

  const xla::Shape& shape() const { return *shape_; }
  const std::shared_ptr<const xla::Shape>& shared_shape() const { return shape_; }
  PJRT_Memory& memory() const { return memory_; }
  const xla::Ints& minor_to_major();  // It lasts as long as the handle.
  const xla::pjrt::Future& ready() const { return ready_; }

  // Fails once the buffer has been deleted or donated.
  absl::StatusOr<xla::BufferRef> Contents() const;
  // Also waits until they have been written.
  absl::StatusOr<xla::BufferRef> AwaitContents() const;
  // The front end takes every device for a CPU, so from a GPU it gets a copy, which lasts while it has an external
  // reference. So it does if Ctrl-C has ended the wait for the contents, and that copy is written before `ready`.
  absl::StatusOr<void*> LendToHost();
  void Delete();
  // Deletes the buffer, unless something outside is reading its memory.
  void Donate();

  // The memory stays, unchanged, until each reference has been dropped. The first waits for the contents.
  absl::Status AddExternalReference();
  absl::Status DropExternalReference();

 private:
  // Null if the contents have been written meanwhile.
  absl::StatusOr<void*> LendLaterCopy(const xla::BufferRef& contents);

  const std::shared_ptr<const xla::Shape> shape_;
  PJRT_Memory& memory_;
  const xla::pjrt::Future ready_;

  mutable std::mutex mutex_;  // Guards the rest.
  xla::BufferRef contents_;
  xla::BufferRef lent_contents_;
  xla::BufferRef host_copy_;
  xla::Ints minor_to_major_;
  int64_t external_references_ = 0;
};
