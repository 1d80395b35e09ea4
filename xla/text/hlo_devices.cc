#include "xla/text/hlo_devices.h"

#include "xla/ir/limits.h"
#include "xla/ir/participants.h"
#include "xla/text/mesh.h"

namespace xla::text {
namespace {

using enum HloOpcode;

// The product of the sizes of an array of devices, or 0 if it cannot be one.
int64_t DeviceCount(IntSpan sizes) {
  int64_t count = sizes.size() <= kMaxRank;
  for (const int64_t size : sizes) count = size >= 1 && count <= kMaxGridSize / size ? count * size : 0;
  return count;
}

// "[2,2]T(1,0)": a sequence that is reshaped and transposed. Empty if it is not one.
Ints ReadIota(Scanner& in) {
  const Ints sizes = in.Integers('[', ']');
  const Ints order = in.Rest().starts_with('T') && in.Take('T') ? in.Integers('(', ')') : Sequence(std::ssize(sizes));
  if (DeviceCount(sizes) == 0 || order.size() != sizes.size() || !IsPermutation(order)) return {};
  const Ints strides = Shape(S32, sizes).strides();
  Ints ids(DeviceCount(sizes));
  for (int64_t position = 0; position < std::ssize(ids); ++position) {
    for (int64_t i = std::ssize(order) - 1, rest = position; i >= 0; rest /= sizes[order[i--]])
      ids[position] += rest % sizes[order[i]] * strides[order[i]];
  }
  return ids;
}

// "mesh['a'=2,'b'=2], device_ids=(3,2,1,0)".
Mesh ReadMesh(Scanner& in) {
  const size_t start = in.Offset();
  in.ExpectWord("mesh");
  Mesh mesh = Mesh::ReadAxisSizes(in);
  const size_t size = mesh.devices.size();
  if (const size_t end = in.Offset(); !(in.Take(',') && in.TakeWord("device_ids"))) {
    in.Rewind(end);
    return mesh;
  }
  in.Expect('=');
  if (in.Take("([")) {
    in.Rewind(in.Offset() - 1);
    mesh.devices = ReadIota(in);
    in.Expect(')');
  } else {
    mesh.devices = in.Integers('(', ')');
  }
  if (mesh.devices.size() != size || !IsPermutation(mesh.devices))
    in.FailAt(start, InvalidArgument("the mesh must have each of its ", size, " devices once"));
  return in.ok() ? mesh : Mesh();
}

// "{mesh['a'=2], [{'a'}, {}]}". Gives the start of each partition's shard, by dimension. Of the axes that cut a
// dimension, the outer ones make the shards; the rest are hints for the body.
std::vector<Ints> ReadShardStarts(Scanner& in, const Shape& whole, const Shape& shard, DeviceGrid grid) {
  const size_t start = in.Offset();
  in.Expect('{');
  const Mesh mesh = ReadMesh(in);
  in.Expect(',');
  std::vector<Split> splits(whole.rank());
  if (!in.TakeWord("replicated")) {
    splits.clear();
    in.List('[', ']', [&] { splits.push_back(mesh.ReadAxes(in)); });
  }
  while (in.Take(',')) {
    if (in.Word("a set of axes") == "unreduced") in.FailAt(start, Unimplemented("an unreduced sharding in HLO text"));
    in.Expect('=');
    in.Group();
  }
  in.Expect('}');
  bool fits = grid.replicas == 1 && std::ssize(mesh.devices) == grid.partitions && whole.IsArray() &&
              whole.element_type() == shard.element_type() && whole.rank() == shard.rank() &&
              std::ssize(splits) == whole.rank();
  std::vector<Ints> starts(whole.rank(), Ints(grid.partitions));
  for (int64_t d = 0; fits && d < whole.rank(); ++d) {
    const int64_t size = shard.dimensions(d);
    if (size == whole.dimensions(d)) continue;
    const int64_t shards = size == 0 ? 0 : whole.dimensions(d) / size;
    fits = shards > 0 && shards * size == whole.dimensions(d) && splits[d].pieces % shards == 0;
    for (int64_t i = 0; fits && i < grid.partitions; ++i)
      starts[d][i] = splits[d].piece_of[i] / (splits[d].pieces / shards) * size;
  }
  if (!fits) in.FailAt(start, InvalidArgument("the sharding does not cut ", whole, " into ", shard));
  return starts;
}

}  // namespace

std::vector<Ints> ReadGroups(Scanner& in) {
  std::vector<Ints> groups;
  if (in.PeekWord() == "mesh") {
    const Mesh mesh = ReadMesh(in);
    return mesh.GroupsAlong(mesh.ReadAxes(in));
  }
  if (in.Peek() != '[') {
    in.List('{', '}', [&] { groups.push_back(in.Integers('{', '}')); });
    return groups;
  }
  const size_t start = in.Offset();
  const Ints matrix = in.Integers('[', ']');
  in.Expect("<=");
  const Ints ids = ReadIota(in);
  if (ids.empty() || matrix.size() != 2 || DeviceCount(matrix) != std::ssize(ids)) {
    in.FailAt(start, InvalidArgument("the groups are not a rearrangement of at most ", kMaxGridSize, " devices"));
    return {};
  }
  for (auto row = ids.begin(); row != ids.end(); row += matrix[1]) groups.emplace_back(row, row + matrix[1]);
  return groups;
}

HloInstruction* TakeShard(Scanner& in, const Maker& maker, HloInstruction* whole, const Shape& shard, DeviceGrid grid) {
  if (whole->shape().IsToken()) return whole;
  Instructions operands = {whole};
  HloInstruction* partition = maker.Make(kPartitionId, {});
  for (const Ints& starts : ReadShardStarts(in, whole->shape(), shard, grid)) {
    Literal table(Shape(S64, {grid.partitions}));
    std::ranges::copy(starts, table.mutable_data<int64_t>().begin());
    operands.push_back(maker.Reshape(
        maker.Make(kDynamicSlice, {maker.Constant(table), partition}, Attributes().SetInts(Attr::kSliceSizes, {1})),
        {}));
  }
  return maker.Make(kDynamicSlice, operands, Attributes().SetInts(Attr::kSliceSizes, shard.dimensions()));
}

HloInstruction* JoinShards(Scanner& in, const Maker& maker, HloInstruction* shard, const Shape& whole,
                           DeviceGrid grid) {
  if (whole.IsToken()) {
    in.Group();
    return shard;
  }
  const std::vector<Ints> starts = ReadShardStarts(in, whole, shard->shape(), grid);
  for (int64_t d = 0; maker.ok() && d < whole.rank(); ++d) {
    if (shard->dims()[d] == whole.dimensions(d)) continue;
    // Partitions whose shards start alike in the other dimensions gather this one together.
    const int64_t size = shard->dims()[d];
    Split positions = {whole.dimensions(d) / size, starts[d]};
    for (int64_t& position : positions.piece_of) position /= size;
    Mesh order = {.names = {}, .sizes = {}, .devices = Sequence(grid.partitions)};
    for (int64_t other = 0; other < whole.rank(); ++other) {
      if (other != d) std::ranges::stable_sort(order.devices, {}, [&](int64_t i) { return starts[other][i]; });
    }
    Ints dims = ToInts(shard->dims());
    dims[d] = whole.dimensions(d);
    shard = maker.MakeAs(whole.WithDimensions(dims), kAllGather, {shard},
                         WithGroups(order.GroupsAlong(positions))
                             .SetInt(Attr::kDimension, d)
                             .SetInt(Attr::kChannelId, 1)
                             .SetInt(Attr::kUseGlobalDeviceIds, true));
  }
  return shard;
}

}  // namespace xla::text
