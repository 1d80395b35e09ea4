// The parts of HLO text that are about several devices.
#pragma once

#include <string_view>
#include <vector>

#include "xla/text/maker.h"

namespace xla::text {

// A list such as "{{0,2},{1,3}}", an iota such as "[2,2]<=[2,2]T(1,0)", or "mesh['a'=2,'b'=2] {'a'}".
std::vector<Ints> ReadGroups(Scanner& in);

// Before optimisation, these calls surround the body of a shard_map. Each device holds the arrays outside it whole.
inline constexpr std::string_view kToShardsTarget = "xla.sdy.GlobalToLocalShape";
inline constexpr std::string_view kFromShardsTarget = "xla.sdy.LocalToGlobalShape";
// `in` is at the sharding of the whole array.
HloInstruction* TakeShard(Scanner& in, const Maker& maker, HloInstruction* whole, const Shape& shard, DeviceGrid grid);
HloInstruction* JoinShards(Scanner& in, const Maker& maker, HloInstruction* shard, const Shape& whole, DeviceGrid grid);

}  // namespace xla::text
