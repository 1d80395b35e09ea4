#include "xla/text/mesh.h"

#include <algorithm>

#include "xla/ir/participants.h"

namespace xla::text {

Mesh Mesh::ReadAxisSizes(Scanner& in) {
  Mesh mesh;
  int64_t size = 1;
  in.List('[', ']', [&] {
    mesh.names.push_back(in.RawString());
    in.Expect('=');
    const int64_t axis = mesh.sizes.emplace_back(in.Integer());
    if (axis < 1 || axis > kMaxGridSize / size) return in.Fail("a mesh has 1 to ", kMaxGridSize, " devices");
    size *= axis;
  });
  if (!in.ok()) return {};
  if (!mesh.names.empty()) mesh.devices = Sequence(size);
  return mesh;
}

Split Mesh::ReadAxis(Scanner& in, const AxisNames* only) const {
  const std::string_view name = in.RawString();
  const size_t axis = std::ranges::find(names, name) - names.begin();
  if (axis == names.size()) in.Fail("the mesh has no axis ", Quote(name));
  if (!in.ok()) return {};
  int64_t outer = 1;
  int64_t size = sizes[axis];
  if (in.Take(':') || (in.Take(", sub_axis_info") && in.Take('='))) {
    in.Expect('(');
    outer = in.Integer();
    in.Expect(')');
    size = in.Integer();
    if (outer < 1 || size < 1 || sizes[axis] % outer != 0 || sizes[axis] / outer % size != 0)
      in.Fail("the axis ", Quote(name), " has no such part");
  }
  if (!in.ok() || size == 1 || (only && std::ranges::count(*only, name) == 0)) return {};
  const int64_t stride = Product(IntSpan(sizes).subspan(axis)) / outer / size;
  Split split = {size, Ints(devices.size())};
  for (int64_t i = 0; i < std::ssize(devices); ++i) split.piece_of[devices[i]] = i / stride % size;
  return split;
}

Split Mesh::ReadAxes(Scanner& in, const AxisNames* only) const {
  Split split;
  in.List('{', '}', [&] {
    if (!in.Take('?')) split = CombineAxes(in, split, ReadAxis(in, only));
  });
  return split;
}

std::vector<Ints> Mesh::GroupsAlong(const Split& positions) const {
  // In the mesh's order, the kth device at each position has the same coordinates along the other axes.
  std::vector<Ints> groups(devices.size() / positions.pieces, Ints(positions.pieces));
  Ints seen(positions.pieces);
  for (const int64_t device : devices) {
    const int64_t position = positions.is_whole() ? 0 : positions.piece_of[device];
    groups[seen[position]++][position] = device;
  }
  return groups;
}

Split CombineAxes(Scanner& in, const Split& major, const Split& minor) {
  Split both = Combined(major, minor);
  if (IsEven(both)) return both;
  in.Fail("an axis of the mesh is used twice");
  return {};
}

}  // namespace xla::text
