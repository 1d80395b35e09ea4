#include "xla/pjrt/layouts.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "xla/emit/make.h"
#include "xla/pjrt/buffer.h"
#include "xla/pjrt/c/pjrt_c_api_layouts_extension.h"
#include "xla/pjrt/entry.h"
#include "xla/pjrt/executable.h"

namespace xla::pjrt {
namespace {

Ints MajorToMinor(const Shape& shape) {
  Ints order = shape.minor_to_major();
  std::ranges::reverse(order);
  return order;
}

}  // namespace

void StoreInLayouts(HloModule& module, absl::Span<const Shape> leaves) {
  if (std::ranges::all_of(leaves, &Shape::has_default_layout)) return;
  HloComputation* program = module.entry_computation();
  Emitter e(module, *module.AddComputation(program->name()));
  const auto next_order = [&] { return MajorToMinor(std::exchange(leaves, leaves.subspan(1))[0]); };
  // Only an array that is not nested in a tuple can be given a layout.
  Instructions arguments, results;
  for (const HloInstruction* parameter : program->parameters()) {
    if (!parameter->shape().IsArray()) {
      leaves.remove_prefix(parameter->shape().Leaves().size());
      arguments.push_back(e.computation().AddParameter(parameter->shape()));
      continue;
    }
    const Ints order = next_order();
    HloInstruction* stored = e.computation().AddParameter(Shape(parameter->type(), Pick(parameter->dims(), order)));
    arguments.push_back(MakeTranspose(e, stored, InversePermutation(order)));
  }
  HloInstruction* result = e.Make(HloOpcode::kCall, program->root()->shape(), arguments, {}, {program});
  const auto store = [&](HloInstruction* x) {
    if (x->shape().IsArray()) return MakeTranspose(e, x, next_order());
    leaves.remove_prefix(x->shape().Leaves().size());
    return x;
  };
  for (size_t i = 0; result->shape().IsTuple() && i < result->shape().tuple_shapes().size(); ++i)
    results.push_back(store(e.Element(result, i)));
  e.computation().set_root(result->shape().IsTuple() ? e.Tuple(results) : store(result));
  module.set_entry_computation(&e.computation());
}

void DefineLayouts(PJRT_Api& api) {
  auto& layouts = AddExtension<PJRT_Layouts_Extension>(api, PJRT_Extension_Type_Layouts);
  Define(layouts.PJRT_Layouts_MemoryLayout_Destroy, [](auto& args) { delete args.layout; });
  Define(layouts.PJRT_Layouts_MemoryLayout_Serialize, [](auto& args) {
    Give(absl::StrCat("{", absl::StrJoin(args.layout->minor_to_major, ","), "}"), args.serialized_bytes,
         args.serialized_bytes_size, args.serialized_layout, args.serialized_layout_deleter);
  });
  const auto row_major = [](auto& args) {
    args.layout = new PJRT_Layouts_MemoryLayout{Sequence(args.num_dims)};
    std::ranges::reverse(args.layout->minor_to_major);
  };
  Define(layouts.PJRT_Layouts_PJRT_Client_GetDefaultLayout, row_major);
  Define(layouts.PJRT_Layouts_PJRT_Topology_GetDefaultLayout, row_major);
  Define(layouts.PJRT_Layouts_PJRT_Buffer_MemoryLayout,
         [](auto& args) { args.layout = new PJRT_Layouts_MemoryLayout{args.buffer->shape().minor_to_major()}; });
  Define(layouts.PJRT_Layouts_PJRT_Executable_GetParameterLayouts,
         [](auto& args) { args.executable->compilation->parameter_layouts.Lend(args.layouts, args.num_parameters); });
  Define(layouts.PJRT_Layouts_PJRT_Executable_GetOutputLayouts,
         [](auto& args) { args.executable->compilation->output_layouts.Lend(args.layouts, args.num_outputs); });
}

}  // namespace xla::pjrt
