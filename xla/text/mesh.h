// A mesh of devices with named axes, and the references to its axes, which HLO and Shardy write alike.
#pragma once

#include <string_view>
#include <vector>

#include "xla/ir/sharding.h"
#include "xla/text/scanner.h"

namespace xla::text {

using AxisNames = std::vector<std::string_view>;

struct Mesh {
  // ["a"=2, "b"=4]. The devices are in order. There are none if there is no axis.
  static Mesh ReadAxisSizes(Scanner& in);

  // "a", or "a":(2)4 for the part of size 4 that follows the outermost 2. Gives the devices' coordinates along it, or
  // cuts nothing if it is not among `only`.
  Split ReadAxis(Scanner& in, const AxisNames* only = nullptr) const;
  // {"a", "b", ?}
  Split ReadAxes(Scanner& in, const AxisNames* only = nullptr) const;
  // The groups whose members differ only in their `positions`, each in that order.
  std::vector<Ints> GroupsAlong(const Split& positions) const;

  AxisNames names;
  Ints sizes;
  Ints devices;  // In row-major order.
};

// Fails if the two use the same axis.
Split CombineAxes(Scanner& in, const Split& major, const Split& minor);

}  // namespace xla::text
