#include "xla/text/meshes.h"

#include <algorithm>
#include <utility>

namespace xla::text {
namespace {

// The generic form puts "#dialect.name" before the brackets.
void SkipAttributeName(Scanner& in) {
  if (in.Take('#')) in.Word("an attribute");
}

void SkipKey(Scanner& in, std::string_view key) {
  in.ExpectWord(key);
  in.Expect('=');
}

Split CombinedOrFail(Scanner& in, const Split& major, const Split& minor) {
  Split both = Combined(major, minor);
  if (IsEven(both)) return both;
  in.Fail("an axis of the mesh is used twice");
  return {};
}

}  // namespace

void Meshes::Define(std::string_view name, Scanner& in) { by_name_[name] = in.Offset(); }

// <["a"=2, "b"=2], device_ids=[3, 2, 1, 0]>. A mesh without axes has one device, or stands for any.
Meshes::Mesh Meshes::ReadMesh(Scanner& in) const {
  const size_t start = in.Offset();
  Mesh mesh;
  int64_t size = 1;
  SkipAttributeName(in);
  in.Expect('<');
  in.List('[', ']', [&] {
    mesh.names.push_back(in.RawString());
    in.Expect('=');
    const int64_t axis = mesh.sizes.emplace_back(in.Integer());
    size = axis >= 1 && axis <= partitions_ && size <= partitions_ ? size * axis : partitions_ + 1;
  });
  if (in.Take(',')) {
    SkipKey(in, "device_ids");
    mesh.devices = in.Integers('[', ']');
  }
  in.Expect('>');
  if (mesh.names.empty()) return mesh;
  if (mesh.devices.empty()) mesh.devices = Sequence(partitions_);
  if (size != partitions_ || std::ssize(mesh.devices) != size || !IsPermutation(mesh.devices))
    in.FailAt(start, InvalidArgument("the mesh must have each of the module's ", partitions_, " partitions once"));
  return in.ok() ? mesh : Mesh();
}

Meshes::Mesh Meshes::ReadMeshOrName(Scanner& in) const {
  if (in.TakeWord("mesh") || in.Peek() == '#') return ReadMesh(in);
  const std::string_view name = mlir::ReadSymbol(in);
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) {
    in.Fail("no mesh is called ", Quote(name));
    return {};
  }
  const size_t end = in.Offset();
  in.Rewind(found->second);
  Mesh mesh = ReadMesh(in);
  in.Rewind(end);
  return mesh;
}

// "a", or "a":(2)4 for the part of size 4 that follows the outermost 2.
Split Meshes::ReadAxis(Scanner& in, const Mesh& mesh, const AxisNames* only) const {
  const std::string_view name = in.RawString();
  const size_t axis = std::ranges::find(mesh.names, name) - mesh.names.begin();
  if (axis == mesh.names.size()) in.Fail("the mesh has no axis ", Quote(name));
  if (!in.ok()) return {};
  int64_t outer = 1;
  int64_t size = mesh.sizes[axis];
  if (in.Take(':') || (in.Take(", sub_axis_info") && in.Take('='))) {
    in.Expect('(');
    outer = in.Integer();
    in.Expect(')');
    size = in.Integer();
    if (outer < 1 || size < 1 || mesh.sizes[axis] % outer != 0 || mesh.sizes[axis] / outer % size != 0)
      in.Fail("the axis ", Quote(name), " has no such part");
  }
  if (!in.ok() || size == 1 || (only && std::ranges::count(*only, name) == 0)) return {};
  const int64_t stride = Product(IntSpan(mesh.sizes).subspan(axis)) / outer / size;
  Split split = {size, Ints(partitions_)};
  for (int64_t i = 0; i < partitions_; ++i) split.piece_of[mesh.devices[i]] = i / stride % size;
  return split;
}

// {"a", "b", ?}
Split Meshes::ReadAxes(Scanner& in, const Mesh& mesh, const AxisNames* only) const {
  Split split;
  in.List('{', '}', [&] {
    if (!in.Take('?')) split = CombinedOrFail(in, split, ReadAxis(in, mesh, only));
  });
  return split;
}

// <@mesh, [{"a"}, {}p1], replicated={"b"}, unreduced={"c"}>
void Meshes::ReadSharding(Scanner& in, const Shape& shape, std::vector<Sharding>& shardings,
                          const AxisNames* only) const {
  const size_t start = in.Offset();
  SkipAttributeName(in);
  in.Expect('<');
  const Mesh mesh = ReadMeshOrName(in);
  in.Expect(',');
  Sharding sharding;
  in.List('[', ']', [&] {
    sharding.dims.push_back(ReadAxes(in, mesh, only));
    if (in.Peek() == 'p') in.Word("a priority");
  });
  while (in.Take(',')) {
    const bool is_sum = in.PeekWord() == "unreduced";
    SkipKey(in, is_sum ? "unreduced" : "replicated");
    Split axes = ReadAxes(in, mesh, only);
    if (is_sum) sharding.summands = std::move(axes);
  }
  in.Expect('>');
  if (mesh.names.empty() || !shape.IsArray()) {
    for (const Shape& leaf : shape.Leaves()) shardings.push_back(Sharding::Whole(leaf.rank()));
    return;
  }
  if (std::ssize(sharding.dims) != shape.rank())
    in.FailAt(start, InvalidArgument("the sharding does not have the rank of ", shape));
  shardings.push_back(in.ok() ? std::move(sharding) : Sharding::Whole(shape.rank()));
}

void Meshes::ReadShardings(Scanner& in, absl::Span<const Shape> shapes, std::vector<Sharding>& shardings,
                           const AxisNames* only) const {
  SkipAttributeName(in);
  in.Take('<');
  in.Expect('[');
  for (const Shape& shape : shapes) {
    ReadSharding(in, shape, shardings, only);
    in.Take(',');
  }
  in.Expect(']');
}

std::optional<int64_t> Meshes::ReadOnlyPartition(Scanner& in) const {
  SkipAttributeName(in);
  if (!in.Take('<') || !in.Take('[') || !in.Take('<')) return std::nullopt;
  const Mesh mesh = ReadMeshOrName(in);
  if (!mesh.names.empty() || mesh.devices.size() != 1) return std::nullopt;
  if (mesh.devices[0] >= 0 && mesh.devices[0] < partitions_) return mesh.devices[0];
  in.Fail("there is no partition ", mesh.devices[0]);
  return std::nullopt;
}

// <mesh = @mesh, axes = [#stablehlo.axis_ref<name = "a">]>. A group's members differ only along those axes.
std::vector<Ints> Meshes::ReadGroups(Scanner& in) const {
  if (partitions_ == 1) return {{0}};
  SkipAttributeName(in);
  in.Expect('<');
  SkipKey(in, "mesh");
  const Mesh mesh = ReadMeshOrName(in);
  in.Expect(',');
  SkipKey(in, "axes");
  Split positions;
  in.List('[', ']', [&] {
    SkipAttributeName(in);
    in.Expect('<');
    SkipKey(in, "name");
    positions = CombinedOrFail(in, positions, ReadAxis(in, mesh));
    in.Expect('>');
  });
  // In the mesh's order, the kth device at each position has the same coordinates along the other axes.
  std::vector<Ints> groups(partitions_ / positions.pieces, Ints(positions.pieces));
  Ints seen(positions.pieces);
  for (const int64_t device : mesh.devices) {
    const int64_t position = positions.is_whole() ? 0 : positions.piece_of[device];
    if (in.ok() && seen[position] < std::ssize(groups)) groups[seen[position]++][position] = device;
  }
  return groups;
}

Meshes::AxisNames Meshes::ReadAxisNames(Scanner& in) {
  in.Take("#sdy<manual_axes");
  AxisNames names;
  in.List('{', '}', [&] { names.push_back(in.RawString()); });
  return names;
}

}  // namespace xla::text
