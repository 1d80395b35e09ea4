#include "xla/pjrt/analysis.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "xla/base/status.h"
#include "xla/emit/make.h"
#include "xla/inspect/cost.h"
#include "xla/ir/participants.h"
#include "xla/ir/printer.h"
#include "xla/passes/rewriter.h"
#include "xla/pjrt/entry.h"
#include "xla/pjrt/executable.h"
#include "xla/pjrt/wire_format.h"
#include "xla/runtime/threads.h"

namespace xla::pjrt {
namespace {

constexpr std::string_view kHloFormat = "hlo_with_config";
// The numbers of fields, by message.
enum ModuleField : uint8_t { kProgramShape = 4 };
enum ConfigField : uint8_t { kEntryLayout = 1, kReplicaCount = 4, kPartitionCount = 5 };
enum ModuleWithConfigField : uint8_t { kModule = 1, kConfig = 2 };

// The parser of jax 0.10 lacks some of these.
constexpr HloOpcode kNewOpcodes[] = {HloOpcode::kFma, HloOpcode::kExp2, HloOpcode::kLog2, HloOpcode::kMulhi};

const HloEncoder* encode_hlo = nullptr;

// `make` may call Python, so it runs without the lock, and threads that race each make an answer.
template <typename T, typename Make>
absl::StatusOr<const T*> Remembered(std::unique_ptr<const T>& slot, Make make) {
  static auto* mutex = new ForkSafeMutex;
  if (const std::scoped_lock lock(*mutex); slot) return slot.get();
  ASSIGN_OR_RETURN(T answer, make());
  const std::scoped_lock lock(*mutex);
  if (!slot) slot = std::make_unique<const T>(std::move(answer));
  return slot.get();
}

// Under the name that users look for. A gather or an exchange keeps its first dimension, which counts the members.
HloInstruction* AsCollective(const HloInstruction& x, Emitter& e) {
  using enum HloOpcode;
  constexpr HloOpcode kByPattern[] = {kAllGather, kAllToAll, kCollectivePermute, kAllReduce, kReduceScatter};
  const HloOpcode opcode = kByPattern[x.integer(Attr::kPattern)];
  Attributes groups;
  groups.SetInts(Attr::kGroups, x.ints(Attr::kGroups)).SetInts(Attr::kGroupSizes, x.ints(Attr::kGroupSizes));
  std::vector<Ints> pairs;
  for (int64_t device = 0; const int64_t source : x.ints(Attr::kSources)) {
    if (source >= 0) pairs.push_back({source, device});
    ++device;
  }
  std::vector<HloComputation*> reducer;
  if (opcode == kAllReduce || opcode == kReduceScatter)
    reducer = {MakeBinaryComputation(e.module(), x.as<HloOpcode>(Attr::kCombiner), x.type())};
  return e.Make(opcode, x.shape(), x.operands(), opcode == kCollectivePermute ? WithGroups(pairs) : groups, reducer);
}

// Respells what only ferrule's HLO has, and makes custom calls of the `unknown` operations.
std::string TextForXla(HloModule& module, absl::Span<const HloOpcode> unknown) {
  Rewrite(module, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
    if (x.Is(HloOpcode::kCommunicate)) return AsCollective(x, e);
    Attributes& attributes = x.mutable_attributes();
    for (const Attr note : {Attr::kSite, Attr::kTripCount, Attr::kIndependentTrips, Attr::kIsRepeated})
      attributes.SetInt(note, 0);
    attributes.SetInts(Attr::kSharedLoops, {});
    if (x.as<FusionKind>(Attr::kFusionKind) == FusionKind::kTile)
      attributes.SetInt(Attr::kFusionKind, FusionKind::kCustom);
    const bool is_ours = x.Is(HloOpcode::kUninitialized) || HasTrait(x.opcode(), kInternal);
    if (!is_ours && std::ranges::count(unknown, x.opcode()) == 0) return nullptr;
    return e.Make(HloOpcode::kCustomCall, x.shape(), x.operands(),
                  Attributes().SetString(Attr::kTarget, OpcodeName(x.opcode())));
  });
  module.RemoveDeadComputations();
  return ToString(module);
}

// The front end takes only MLIR or XLA's protocol buffers.
absl::StatusOr<std::string> EncodeOptimized(const LoadedProgram& program) {
  if (!encode_hlo) return Unimplemented("the optimised program cannot be shown without an encoder of HLO");
  ASSIGN_OR_RETURN(const std::unique_ptr<HloModule> module, program.Optimized());
  absl::StatusOr<std::string> proto = (*encode_hlo)(TextForXla(*module, {}));
  if (!proto.ok()) proto = (*encode_hlo)(TextForXla(*module, kNewOpcodes));
  RETURN_IF_ERROR(proto.status());
  ASSIGN_OR_RETURN(const Message fields, Message::Read(*proto));
  std::string config;
  WriteBytes(config, kEntryLayout, fields.Bytes(kProgramShape));
  WriteInteger(config, kReplicaCount, 1);
  WriteInteger(config, kPartitionCount, 1);
  std::string whole;
  WriteBytes(whole, kModule, *proto);
  WriteBytes(whole, kConfig, config);
  return whole;
}

// The front end first asks for the size.
absl::Status GetProgram(PJRT_Executable_OptimizedProgram_Args& args) {
  const Compilation& compilation = *args.executable->compilation;
  ASSIGN_OR_RETURN(const std::string* code,
                   Remembered(compilation.optimized, [&] { return EncodeOptimized(*compilation.program); }));
  PJRT_Program& program = *args.program;
  Lend(kHloFormat, program.format, program.format_size);
  if (program.code) {
    if (program.code_size < code->size()) return InvalidArgument("the program needs ", code->size(), " bytes");
    std::ranges::copy(*code, program.code);
  }
  program.code_size = code->size();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<PJRT_NamedValue>> ListCosts(const LoadedProgram& program) {
  ASSIGN_OR_RETURN(const std::unique_ptr<HloModule> module, program.Optimized());
  const Cost cost = CostModel(*module, CostModel::Trips::kOne).Of(*module->entry_computation());
  std::vector<PJRT_NamedValue> values;
  const auto add = [&](std::string_view name, double amount) {
    PJRT_NamedValue& value = values.emplace_back();
    value.struct_size = PJRT_NamedValue_STRUCT_SIZE;
    Lend(name, value.name, value.name_size);
    value.type = PJRT_NamedValue_kFloat;
    value.float_value = static_cast<float>(amount);
    value.value_size = 1;
  };
  add("flops", cost.flops);
  add("transcendentals", cost.transcendentals);
  add("bytes accessed", cost.bytes);
  return values;
}

absl::Status GetCosts(PJRT_Executable_GetCostAnalysis_Args& args) {
  const Compilation& compilation = *args.executable->compilation;
  ASSIGN_OR_RETURN(const auto* costs, Remembered(compilation.costs, [&] { return ListCosts(*compilation.program); }));
  Lend(*costs, args.properties, args.num_properties);
  return absl::OkStatus();
}

}  // namespace

void SetHloEncoder(HloEncoder encoder) { encode_hlo = new HloEncoder(std::move(encoder)); }

void DefineAnalysis(PJRT_Api& api) {
  DefineWithLargeStack(api.PJRT_Executable_OptimizedProgram, [](auto& args) { return GetProgram(args); });
  DefineWithLargeStack(api.PJRT_Executable_GetCostAnalysis, [](auto& args) { return GetCosts(args); });
}

}  // namespace xla::pjrt
