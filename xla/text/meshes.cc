#include "xla/text/meshes.h"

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

}  // namespace

void Meshes::Define(std::string_view name, Scanner& in) { by_name_[name] = in.Offset(); }

// <["a"=2, "b"=2], device_ids=[3, 2, 1, 0]>. A mesh without axes has one device, or stands for any.
Mesh Meshes::ReadMesh(Scanner& in) const {
  const size_t start = in.Offset();
  SkipAttributeName(in);
  in.Expect('<');
  Mesh mesh = Mesh::ReadAxisSizes(in);
  const int64_t size = std::ssize(mesh.devices);
  if (in.Take(',')) {
    SkipKey(in, "device_ids");
    mesh.devices = in.Integers('[', ']');
  }
  in.Expect('>');
  if (mesh.names.empty()) return mesh;
  if (size != partitions_ || std::ssize(mesh.devices) != size || !IsPermutation(mesh.devices))
    in.FailAt(start, InvalidArgument("the mesh must have each of the module's ", partitions_, " partitions once"));
  return in.ok() ? mesh : Mesh();
}

Mesh Meshes::ReadMeshOrName(Scanner& in) const {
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
    sharding.dims.push_back(mesh.ReadAxes(in, only));
    if (in.Peek() == 'p') in.Word("a priority");
  });
  while (in.Take(',')) {
    const bool is_sum = in.PeekWord() == "unreduced";
    SkipKey(in, is_sum ? "unreduced" : "replicated");
    Split axes = mesh.ReadAxes(in, only);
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
    positions = CombineAxes(in, positions, mesh.ReadAxis(in));
    in.Expect('>');
  });
  return mesh.GroupsAlong(positions);
}

AxisNames Meshes::ReadAxisNames(Scanner& in) {
  in.Take("#sdy<manual_axes");
  AxisNames names;
  in.List('{', '}', [&] { names.push_back(in.RawString()); });
  return names;
}

}  // namespace xla::text
