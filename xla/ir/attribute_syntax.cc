#include "xla/ir/attribute_syntax.h"

#include "xla/ir/participants.h"

namespace xla {
namespace {

using enum Attr;
using enum AttributeForm;
using enum Presence;

// The first word for a value is the one that is printed.
constexpr AttributeWord kBooleans[] = {{"false", 0}, {"true", 1}, {"False", 0}, {"True", 1}, {"0", 0}, {"1", 1}};
constexpr AttributeWord kDirections[] = {{"EQ", 0}, {"NE", 1}, {"GE", 2}, {"GT", 3}, {"LE", 4}, {"LT", 5}};
constexpr AttributeWord kComparisonTypes[] = {{"FLOAT", 0}, {"TOTALORDER", 1}, {"SIGNED", 0}, {"UNSIGNED", 0}};
constexpr AttributeWord kOrders[] = {{"PARTIAL", 0}, {"TOTAL", 1}};
constexpr AttributeWord kFftTypes[] = {{"FFT", 0}, {"IFFT", 1}, {"RFFT", 2}, {"IRFFT", 3}};
constexpr AttributeWord kTransposes[] = {{"NO_TRANSPOSE", 0}, {"TRANSPOSE", 1}, {"ADJOINT", 2}};
constexpr AttributeWord kRoutines[] = {{"cholesky", 0}, {"lu", 1},   {"solve", 2}, {"qr", 3},
                                       {"form_q", 4},   {"eigh", 5}, {"svd", 6}};
constexpr AttributeWord kVectorModes[] = {{"none", 0}, {"thin", 1}, {"full", 2}};
constexpr AttributeWord kFormats[] = {{"plain", 0}, {"bf16", 1}, {"f16", 2}};
constexpr AttributeWord kDistributions[] = {{"rng_uniform", 0}, {"rng_normal", 1}};
constexpr AttributeWord kAlgorithms[] = {{"rng_default", 0}, {"rng_three_fry", 1}, {"rng_philox", 2}};
constexpr AttributeWord kFusionKinds[] = {{"kLoop", 0}, {"kInput", 1}, {"kOutput", 2}, {"kCustom", 3}, {"kTile", 4}};
constexpr AttributeWord kApiVersions[] = {{"API_VERSION_UNSPECIFIED", 0},
                                          {"API_VERSION_ORIGINAL", 1},
                                          {"API_VERSION_STATUS_RETURNING", 2},
                                          {"API_VERSION_STATUS_RETURNING_UNIFIED", 3},
                                          {"API_VERSION_TYPED_FFI", 4}};
constexpr AttributeWord kPatterns[] = {
    {"gather", 0}, {"exchange", 1}, {"permute", 2}, {"reduce", 3}, {"reduce_scatter", 4}};
constexpr AttributeWord Combiner(std::string_view text, HloOpcode opcode) {
  return {text, static_cast<int64_t>(opcode)};
}
constexpr AttributeWord kCombiners[] = {
    Combiner("add", HloOpcode::kAdd),         Combiner("multiply", HloOpcode::kMultiply),
    Combiner("maximum", HloOpcode::kMaximum), Combiner("minimum", HloOpcode::kMinimum),
    Combiner("and", HloOpcode::kAnd),         Combiner("or", HloOpcode::kOr),
    Combiner("xor", HloOpcode::kXor)};

constexpr AttributeSyntax Flag(std::string_view name, Attr key, bool default_value = false) {
  return {name, kWord, key, kOptional, default_value, kBooleans};
}
constexpr AttributeSyntax Callee(std::string_view name, int position = 0, Presence presence = kRequired) {
  return {name, kCallee, {}, presence, position};
}
constexpr AttributeSyntax Ignored(std::string_view name) { return {name, kIgnored, {}, kSynonym}; }

constexpr AttributeSyntax kToApply = Callee("to_apply");
constexpr AttributeSyntax kAnyWindow = {"window", kWindow, {}, kOptional};
constexpr AttributeSyntax kSiteNumber = {"site", kInteger, kSite, kOptional};
constexpr AttributeSyntax kRepeated = Flag("repeated", kIsRepeated);
constexpr AttributeSyntax kTf32 = Flag("allows_tf32", kAllowsTf32);
constexpr AttributeSyntax kOldIntegers = Ignored("integer_config");  // A saved executable may hold it.
constexpr AttributeSyntax kPiecesOfShards = {"pieces", kList, kPieces};
constexpr AttributeSyntax kPlacementOfShards = {"placement", kList, kPlacement};
// The list Attr::kGroups is written as a list of lists, which also gives Attr::kGroupSizes.
constexpr AttributeSyntax kReplicaGroups = {"replica_groups", kList, kGroups, kOptional};
constexpr AttributeSyntax kChannel = {"channel_id", kInteger, kChannelId, kOptional};
constexpr AttributeSyntax kGlobalIds = Flag("use_global_device_ids", kUseGlobalDeviceIds);
constexpr AttributeSyntax kConstrainLayout = Ignored("constrain_layout");

void AppendLeafPaths(const Shape& shape, Ints& path, std::vector<Ints>& paths) {
  if (!shape.IsTuple()) paths.push_back(path);
  for (int64_t i = 0; i < shape.tuple_shapes().size(); ++i) {
    path.push_back(i);
    AppendLeafPaths(shape.tuple_shapes(i), path, paths);
    path.pop_back();
  }
}

}  // namespace

std::string_view AttributeSyntax::WordFor(int64_t value) const {
  for (const AttributeWord& word : words) {
    if (word.value == value) return word.text;
  }
  return {};
}

std::optional<int64_t> AttributeSyntax::ValueOf(std::string_view text) const {
  for (const AttributeWord& word : words) {
    if (word.text == text) return word.value;
  }
  return std::nullopt;
}

#define RETURN_ROWS(...)                                      \
  {                                                           \
    static constexpr AttributeSyntax kRows[] = {__VA_ARGS__}; \
    return kRows;                                             \
  }

absl::Span<const AttributeSyntax> SyntaxOf(HloOpcode opcode) {
  switch (opcode) {
    case HloOpcode::kAllGather:
      RETURN_ROWS(kChannel, kReplicaGroups, {"dimensions", kSingleton, kDimension}, kGlobalIds, kConstrainLayout)
    case HloOpcode::kAllReduce:
      RETURN_ROWS(kChannel, kReplicaGroups, kGlobalIds, kToApply, kConstrainLayout)
    case HloOpcode::kAllToAll:
      RETURN_ROWS(kChannel, kReplicaGroups, {"dimensions", kSingleton, kDimension, kOptional, kNoSplitDimension},
                  kConstrainLayout)
    case HloOpcode::kCollectiveBroadcast:
      RETURN_ROWS(kChannel, kReplicaGroups, kConstrainLayout)
    case HloOpcode::kCollectivePermute:
      RETURN_ROWS(kChannel, {"source_target_pairs", kList, kGroups})
    case HloOpcode::kReduceScatter:
      RETURN_ROWS(kChannel, kReplicaGroups, kGlobalIds, {"dimensions", kSingleton, kDimension}, kToApply,
                  kConstrainLayout)
    case HloOpcode::kBatchNormGrad:
    case HloOpcode::kBatchNormInference:
    case HloOpcode::kBatchNormTraining:
      RETURN_ROWS({"epsilon", kNumber, kEpsilon}, {"feature_index", kInteger, kDimension})
    case HloOpcode::kBroadcast:
    case HloOpcode::kReverse:
    case HloOpcode::kTranspose:
      RETURN_ROWS({"dimensions", kList, kDimensions})
    case HloOpcode::kCall:
      RETURN_ROWS(kToApply, Ignored("is_composite"))
    case HloOpcode::kCholesky:
      RETURN_ROWS(Flag("lower", kLower))
    case HloOpcode::kCompare:
      RETURN_ROWS({"direction", kWord, kDirection, kRequired, 0, kDirections},
                  {"type", kWord, kTotalOrder, kOptional, 0, kComparisonTypes},
                  {"order", kWord, kTotalOrder, kSynonym, 0, kOrders})
    case HloOpcode::kConcatenate:
    case HloOpcode::kGetDimensionSize:
      RETURN_ROWS({"dimensions", kSingleton, kDimension})
    case HloOpcode::kConditional:
      RETURN_ROWS({"branch_computations", kBranches, {}, kOptional}, Callee("true_computation", 0, kOptional),
                  Callee("false_computation", 1, kOptional))
    case HloOpcode::kConvolution:
      RETURN_ROWS(kAnyWindow, {"dim_labels", kDimLabels},
                  {"feature_group_count", kInteger, kFeatureGroupCount, kOptional, 1},
                  {"batch_group_count", kInteger, kBatchGroupCount, kOptional, 1}, kTf32)
    case HloOpcode::kCustomCall:
      RETURN_ROWS({"custom_call_target", kString, kTarget}, kAnyWindow, {"dim_labels", kDimLabels, {}, kOptional},
                  {"feature_group_count", kInteger, kFeatureGroupCount, kOptional},
                  {"operand_layout_constraints", kLayouts, kOperandLayouts, kOptional},
                  Flag("custom_call_has_side_effect", kHasSideEffect),
                  {"output_to_operand_aliasing", kAliases, kOutputAliases, kOptional},
                  {"api_version", kWord, kApiVersion, kOptional, 0, kApiVersions},
                  {"backend_config", kString, kBackendConfig, kOptional}, kSiteNumber, kOldIntegers,
                  {"called_computations", kBranches, {}, kOptional}, Callee("to_apply", 0, kSynonym),
                  Ignored("schedule"))
    case HloOpcode::kDot:
      RETURN_ROWS({"lhs_batch_dims", kList, kLhsBatchDims, kOptional},
                  {"lhs_contracting_dims", kList, kLhsContractingDims, kOptional},
                  {"rhs_batch_dims", kList, kRhsBatchDims, kOptional},
                  {"rhs_contracting_dims", kList, kRhsContractingDims, kOptional}, kRepeated, kTf32)
    case HloOpcode::kMultiply:
      RETURN_ROWS(kRepeated)
    case HloOpcode::kDynamicSlice:
      RETURN_ROWS({"dynamic_slice_sizes", kList, kSliceSizes})
    case HloOpcode::kFft:
    case HloOpcode::kPackedFft:
      RETURN_ROWS({"fft_type", kWord, kFftType, kRequired, 0, kFftTypes}, {"fft_length", kList, kFftLength})
    case HloOpcode::kFusion:
      RETURN_ROWS({"kind", kWord, kFusionKind, kRequired, 0, kFusionKinds}, Callee("calls"),
                  {"shared_loops", kList, kSharedLoops, kOptional}, kOldIntegers, Ignored("output_to_operand_aliasing"))
    case HloOpcode::kGather:
      RETURN_ROWS({"offset_dims", kList, kWindowDims}, {"collapsed_slice_dims", kList, kCollapsedDims},
                  {"start_index_map", kList, kIndexMap},
                  {"operand_batching_dims", kList, kOperandBatchingDims, kOptional},
                  {"start_indices_batching_dims", kList, kIndicesBatchingDims, kOptional},
                  {"index_vector_dim", kInteger, kIndexVectorDim}, {"slice_sizes", kList, kSliceSizes},
                  Flag("indices_are_sorted", kIndicesAreSorted))
    case HloOpcode::kGetTupleElement:
      RETURN_ROWS({"index", kInteger, kIndex})
    case HloOpcode::kInfeed:
      RETURN_ROWS({"infeed_config", kString, kBackendConfig, kOptional}, kSiteNumber)
    case HloOpcode::kIota:
      RETURN_ROWS({"iota_dimension", kInteger, kDimension})
    case HloOpcode::kMap:
      RETURN_ROWS(Ignored("dimensions"), kToApply)
    case HloOpcode::kOutfeed:
      RETURN_ROWS(Ignored("outfeed_shape"), {"outfeed_config", kString, kBackendConfig, kOptional}, kSiteNumber)
    case HloOpcode::kPad:
      RETURN_ROWS({"padding", kPadding, {}, kOptional})
    case HloOpcode::kParameter:
      RETURN_ROWS(Ignored("parameter_replication"))
    case HloOpcode::kReduce:
      RETURN_ROWS({"dimensions", kList, kDimensions}, kToApply)
    case HloOpcode::kReducePrecision:
      RETURN_ROWS({"exponent_bits", kInteger, kExponentBits}, {"mantissa_bits", kInteger, kMantissaBits})
    case HloOpcode::kReduceWindow:
      RETURN_ROWS(kAnyWindow, kToApply)
    case HloOpcode::kReshape:
      RETURN_ROWS(Ignored("inferred_dimension"))
    case HloOpcode::kRng:
      RETURN_ROWS({"distribution", kWord, kDistribution, kRequired, 0, kDistributions})
    case HloOpcode::kRngBitGenerator:
      RETURN_ROWS({"algorithm", kWord, kAlgorithm, kRequired, 0, kAlgorithms})
    case HloOpcode::kScatter:
      RETURN_ROWS({"update_window_dims", kList, kWindowDims}, {"inserted_window_dims", kList, kCollapsedDims},
                  {"scatter_dims_to_operand_dims", kList, kIndexMap},
                  {"input_batching_dims", kList, kOperandBatchingDims, kOptional},
                  {"scatter_indices_batching_dims", kList, kIndicesBatchingDims, kOptional},
                  {"index_vector_dim", kInteger, kIndexVectorDim}, Flag("indices_are_sorted", kIndicesAreSorted),
                  Flag("unique_indices", kUniqueIndices), kToApply)
    case HloOpcode::kSelectAndScatter:
      RETURN_ROWS(kAnyWindow, Callee("select", 0), Callee("scatter", 1))
    case HloOpcode::kSlice:
    case HloOpcode::kUpdateSlice:
      RETURN_ROWS({"slice", kSlice})
    case HloOpcode::kSort:
      RETURN_ROWS({"dimensions", kSingleton, kDimension}, Flag("is_stable", kIsStable), kToApply)
    case HloOpcode::kTopK:
      RETURN_ROWS({"k", kInteger, kK}, Flag("largest", kLargest, true), Ignored("is_stable"))
    case HloOpcode::kTriangularSolve:
      RETURN_ROWS(Flag("left_side", kLeftSide), Flag("lower", kLower), Flag("unit_diagonal", kUnitDiagonal),
                  {"transpose_a", kWord, kTransposeA, kOptional, 0, kTransposes})
    case HloOpcode::kWhile:
      RETURN_ROWS(Callee("condition", 0), Callee("body", 1), {"trip_count", kInteger, kTripCount, kOptional},
                  Flag("independent_trips", kIndependentTrips))
    case HloOpcode::kCommunicate:
      RETURN_ROWS({"pattern", kWord, kPattern, kRequired, 0, kPatterns}, {"groups", kList, kGroups},
                  {"sources", kList, kSources, kOptional},
                  {"combiner", kWord, kCombiner, kOptional, kCombiners[0].value, kCombiners}, {"tag", kInteger, kTag})
    case HloOpcode::kContract:
      RETURN_ROWS({"sizes", kList, kSizes}, {"lhs_strides", kList, kLhsStrides}, {"rhs_strides", kList, kRhsStrides},
                  {"result_strides", kList, kResultStrides}, {"lhs_offsets", kList, kLhsOffsets},
                  {"rhs_offsets", kList, kRhsOffsets}, {"result_offsets", kList, kResultOffsets},
                  {"lhs_format", kWord, kLhsFormat, kOptional, 0, kFormats},
                  {"rhs_format", kWord, kRhsFormat, kOptional, 0, kFormats},
                  {"combiner", kWord, kCombiner, kOptional, kCombiners[0].value, kCombiners},
                  Flag("shifted", kIsShifted), {"masked_loop", kList, kMaskedLoop, kOptional},
                  {"aliases", kList, kOutputAliases, kOptional}, kRepeated)
    case HloOpcode::kPerShard:
    case HloOpcode::kShardedEntry:
      RETURN_ROWS(kPiecesOfShards, kPlacementOfShards, kToApply)
    case HloOpcode::kPinnedFusion:
      RETURN_ROWS({"kind", kWord, kFusionKind, kRequired, 0, kFusionKinds}, Callee("calls"),
                  {"result_layouts", kList, kResultLayouts})
    case HloOpcode::kPrefixScan:
      RETURN_ROWS({"dimensions", kSingleton, kDimension}, {"combiner", kWord, kCombiner, kRequired, 0, kCombiners},
                  Flag("reverse", kReverse))
    case HloOpcode::kReshard:
      RETURN_ROWS(kPiecesOfShards, kPlacementOfShards)
    case HloOpcode::kMatrixRoutine:
      RETURN_ROWS({"routine", kWord, kRoutine, kRequired, 0, kRoutines},
                  {"vectors", kWord, kVectors, kOptional, 0, kVectorModes}, Flag("complex", kIsComplex),
                  Flag("left_side", kLeftSide), Flag("lower", kLower), Flag("unit_diagonal", kUnitDiagonal),
                  {"transpose_a", kWord, kTransposeA, kOptional, 0, kTransposes})
    case HloOpcode::kSortByKeys:
      RETURN_ROWS({"dimensions", kSingleton, kDimension}, {"keys", kList, kKeys}, {"descending", kList, kDescending},
                  {"total_order", kList, kTotalOrders}, {"payloads", kList, kPayloads})
    default:
      return {};
  }
}

std::vector<Ints> LeafPaths(const Shape& shape) {
  Ints path;
  std::vector<Ints> paths;
  AppendLeafPaths(shape, path, paths);
  return paths;
}

Shape TupleOfShapes(InstructionSpan values) {
  std::vector<Shape> shapes;
  shapes.reserve(values.size());
  for (const HloInstruction* value : values) shapes.push_back(value ? value->shape() : Shape());
  return Shape(std::move(shapes));
}

Ints FlattenAliases(absl::Span<const InputOutputAlias> aliases) {
  Ints pairs;
  for (const auto [result, input] : aliases) pairs.insert(pairs.end(), {result, input});
  return pairs;
}

}  // namespace xla
