// The core keeps every array row-major. So one that a front end wants in another layout is kept as its transpose.
#pragma once

#include <list>
#include <vector>

#include "xla/ir/module.h"

struct PJRT_Layouts_MemoryLayout {
  xla::Ints minor_to_major;
};

namespace xla::pjrt {

// Makes the entry take and give its arrays as they are stored if they have the layouts of `leaves`: those of the
// parameters, and then those of the result.
void StoreInLayouts(HloModule& module, absl::Span<const Shape> leaves);

// A list, as the C API lends one out.
class Layouts {
 public:
  void Add(const Shape& shape) { pointers_.push_back(&layouts_.emplace_back(shape.minor_to_major())); }
  void Lend(PJRT_Layouts_MemoryLayout**& layouts, size_t& count) const {
    layouts = const_cast<PJRT_Layouts_MemoryLayout**>(pointers_.data());
    count = pointers_.size();
  }

 private:
  std::list<PJRT_Layouts_MemoryLayout> layouts_;
  std::vector<PJRT_Layouts_MemoryLayout*> pointers_;
};

}  // namespace xla::pjrt
