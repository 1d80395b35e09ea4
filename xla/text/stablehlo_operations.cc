// The operations of StableHLO that have no region and call nothing.
#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "xla/ir/limits.h"
#include "xla/text/conventions.h"
#include "xla/text/elements.h"
#include "xla/text/precision.h"
#include "xla/text/stablehlo_operation.h"

namespace xla::text {
namespace {

using enum HloOpcode;
using Site = const OperationSite&;

HloInstruction* Direct(Site site, HloOpcode opcode, Attributes attributes = {}) {
  return site.maker.MakeAs(site.result, opcode, site.operands, std::move(attributes));
}

// Without the operands after the first `count`, which give a shape that the static result type already has.
HloInstruction* WithoutShapeOperand(Site site, size_t count, HloOpcode opcode, Attributes attributes = {}) {
  site.HasArrays(count + 1);
  return site.maker.MakeAs(site.result, opcode, InstructionSpan(site.operands).subspan(0, count),
                           std::move(attributes));
}

Attributes WithInteger(Site site, Attr key, std::string_view name) {
  return Attributes().SetInt(key, site.attributes.Integer(name));
}

Attributes WithList(Site site, Attr key, std::string_view name) {
  return Attributes().SetInts(key, site.attributes.Integers(name));
}

// The integers in a small array that is put together from constants and sizes.
bool AppendKnownIntegers(const HloInstruction& x, int depth, Ints& values) {
  constexpr int kDeepest = 6;  // Front ends wrap a size in a convert, a reshape and a concatenate.
  const int64_t count = x.shape().elements();
  if (!IsInteger(x.type()) || count > int64_t{2} * kMaxRank || depth > kDeepest) return false;
  if (count == 0) return true;
  const auto append = [&](const HloInstruction* operand) { return AppendKnownIntegers(*operand, depth + 1, values); };
  switch (x.opcode()) {
    case kConstant:
      for (int64_t i = 0; i < count; ++i) values.push_back(x.literal().GetInteger(i));
      return true;
    case kGetDimensionSize:
      values.push_back(x.operand(0)->dims()[x.integer(Attr::kDimension)]);
      return true;
    case kBroadcast:
      if (x.operand(0)->shape().elements() != 1 || !append(x.operand(0))) return false;
      values.insert(values.end(), count - 1, int64_t{values.back()});
      return true;
    case kConvert:
      return BitWidth(x.type()) >= BitWidth(x.operand(0)->type()) && IsSigned(x.type()) && append(x.operand(0));
    case kReshape:
    case kConcatenate:
      return x.integer(Attr::kDimension) == 0 && std::ranges::all_of(x.operands(), append);
    default:
      return false;
  }
}

Ints KnownOperand(Site site, size_t position) {
  Ints values;
  if (site.maker.ok() && !AppendKnownIntegers(*site.operands[position], 0, values)) {
    site.maker.Fail(WithPrefix(DynamicShapeRefusal(), "operand ", position, " must be a constant: "));
  }
  return values;
}

HloInstruction* Constant(Site site) {
  mlir::Dense dense = mlir::ReadDense(site.attributes.At("value"));
  const bool is_splat = dense.literal.shape().rank() < dense.shape.rank();
  HloInstruction* constant =
      site.maker.MakeAs(Shape(), kConstant, site.operands, Attributes().SetLiteral(std::move(dense.literal)));
  return is_splat ? site.maker.Broadcast(constant, dense.shape.dimensions()) : constant;
}

HloInstruction* BroadcastInDim(Site site, size_t operands) {
  if (!site.HasArrays(operands)) return nullptr;
  return site.maker.Broadcast(site.operands[0], site.result.dimensions(),
                              site.attributes.Integers("broadcast_dimensions"));
}

HloInstruction* BroadcastLeading(Site site) {
  if (!site.HasArrays(1)) return nullptr;
  const Ints sizes = Joined(site.attributes.Integers("broadcast_sizes"), site.operands[0]->dims());
  const int64_t rank = std::ssize(sizes);
  return site.maker.Broadcast(site.operands[0], sizes,
                              Complement(rank, Sequence(rank - site.operands[0]->shape().rank())));
}

HloInstruction* Compare(Site site) {
  if (site.HasArrays(2) && site.attributes.Seek("compare_type")) {
    Scanner& in = site.attributes.At("compare_type");
    in.Take("#stablehlo<comparison_type");
    in.FailAt(in.Offset(), CheckComparedType(in.PeekWord(), site.operands[0]->type()));
  }
  const bool is_total =
      site.attributes.Seek("compare_type") &&
      site.attributes.Choice("compare_type", {"TOTALORDER", "FLOAT", "SIGNED", "UNSIGNED", "NOTYPE"}) == 0;
  return Direct(site, kCompare,
                Attributes()
                    .SetInt(Attr::kDirection,
                            site.attributes.Choice("comparison_direction", {"EQ", "NE", "GE", "GT", "LE", "LT"}))
                    .SetInt(Attr::kTotalOrder, is_total && site.HasArrays(2) && IsFloat(site.operands[0]->type())));
}

HloInstruction* Convert(Site site) {
  if (!site.HasArrays(1)) return nullptr;
  HloInstruction* x = site.operands[0];
  if (IsComplex(x->type()) && !IsComplex(site.result.element_type())) x = site.maker.Make(kReal, {x});
  return site.maker.Convert(x, site.result.element_type());
}

HloInstruction* Slice(Site site) {
  if (!site.HasArrays(1)) return nullptr;
  const mlir::AttributeReader& attributes = site.attributes;
  if (!attributes.Seek("ranges")) {
    return site.maker.Slice(site.operands[0], attributes.Integers("start_indices"),
                            attributes.Integers("limit_indices"), attributes.Integers("strides"));
  }
  Scanner& in = attributes.At("ranges");
  SliceRanges ranges;
  in.List('[', ']', [&] { ranges.Read(in); });
  return site.maker.Slice(site.operands[0], ranges.starts, ranges.limits, ranges.strides);
}

// The result type gives the sizes, so the starts may vary.
HloInstruction* RealDynamicSlice(Site site) {
  if (!site.HasArrays(4)) return nullptr;
  const Maker& maker = site.maker;
  const Ints strides = KnownOperand(site, 3);
  const int64_t rank = site.result.rank();
  if (strides.size() != rank) return maker.Fail(InvalidArgument("expected ", rank, " strides"));
  Instructions operands = {site.operands[0]};
  Ints extents(rank);
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t size = site.result.dimensions(i);
    if (strides[i] < 1 || size > kMaxArrayBytes / strides[i])
      return maker.Fail(InvalidArgument("a stride is out of range"));
    extents[i] = size == 0 ? 0 : (size - 1) * strides[i] + 1;
    operands.push_back(maker.Reshape(maker.Slice(site.operands[1], {i}, {i + 1}, {1}), {}));
  }
  HloInstruction* block = maker.Make(kDynamicSlice, operands, Attributes().SetInts(Attr::kSliceSizes, extents));
  return maker.Slice(block, Ints(rank, 0), extents, strides);
}

HloInstruction* Pad(Site site, bool is_dynamic) {
  if (!site.HasArrays(is_dynamic ? 5 : 2)) return nullptr;
  const auto amounts = [&](size_t position, std::string_view name) {
    return is_dynamic ? KnownOperand(site, position) : site.attributes.Integers(name);
  };
  return site.maker.Make(kPad, {site.operands[0], site.operands[1]},
                         Attributes()
                             .SetInts(Attr::kPadLow, amounts(2, "edge_padding_low"))
                             .SetInts(Attr::kPadHigh, amounts(3, "edge_padding_high"))
                             .SetInts(Attr::kPadInterior, amounts(4, "interior_padding")));
}

// MLIR leaves out the fields of a struct that are empty or zero.
Attributes WithOptionalLists(Site site, absl::Span<const std::pair<Attr, std::string_view>> lists) {
  Attributes attributes;
  for (const auto& [key, name] : lists) attributes.SetInts(key, site.attributes.Integers(name, {}));
  return attributes;
}

Attributes WithIndexing(Site site, Attributes attributes) {
  return attributes.SetInt(Attr::kIndexVectorDim, site.attributes.Integer("index_vector_dim", 0))
      .SetInt(Attr::kIndicesAreSorted, site.attributes.Integer("indices_are_sorted", false));
}

HloInstruction* Gather(Site site, bool is_dynamic) {
  if (!site.HasArrays(is_dynamic ? 3 : 2)) return nullptr;
  Attributes attributes = WithOptionalLists(site, {{Attr::kWindowDims, "offset_dims"},
                                                   {Attr::kCollapsedDims, "collapsed_slice_dims"},
                                                   {Attr::kIndexMap, "start_index_map"},
                                                   {Attr::kOperandBatchingDims, "operand_batching_dims"},
                                                   {Attr::kIndicesBatchingDims, "start_indices_batching_dims"}});
  attributes.SetInts(Attr::kSliceSizes, is_dynamic ? KnownOperand(site, 2) : site.attributes.Integers("slice_sizes"));
  return site.maker.Make(kGather, {site.operands[0], site.operands[1]}, WithIndexing(site, std::move(attributes)));
}

// A product of floats that is to give integers is converted afterwards.
HloInstruction* MakeProduct(Site site, HloOpcode opcode, Attributes attributes) {
  if (!site.HasArrays(2)) return nullptr;
  const PrimitiveType from = site.operands[0]->type(), to = site.result.element_type();
  const Shape result = IsFloat(from) && IsInteger(to) ? site.result.WithType(from) : site.result;
  HloInstruction* product = site.maker.MakeAs(result, opcode, site.operands, std::move(attributes));
  return site.maker.ok() ? site.maker.Convert(product, to) : product;
}

HloInstruction* DotGeneral(Site site) {
  return MakeProduct(site, kDot,
                     WithOptionalLists(site, {{Attr::kLhsBatchDims, "lhs_batching_dimensions"},
                                              {Attr::kRhsBatchDims, "rhs_batching_dimensions"},
                                              {Attr::kLhsContractingDims, "lhs_contracting_dimensions"},
                                              {Attr::kRhsContractingDims, "rhs_contracting_dimensions"}}));
}

HloInstruction* Dot(Site site) {
  if (!site.HasArrays(2)) return nullptr;
  return MakeProduct(site, kDot,
                     Attributes()
                         .SetInts(Attr::kLhsContractingDims, {site.operands[0]->shape().rank() - 1})
                         .SetInts(Attr::kRhsContractingDims, {0}));
}

// The last two arguments are the names of attributes.
Attributes WindowOf(Site site, IntSpan sizes, IntSpan padding, std::string_view base_dilations,
                    std::string_view window_dilations) {
  if (padding.size() != 2 * sizes.size()) {
    site.maker.Fail(InvalidArgument("the padding needs a pair for each of ", sizes.size(), " dimensions"));
    return {};
  }
  Ints low;
  Ints high;
  for (size_t i = 0; i < padding.size(); ++i) (i % 2 == 0 ? low : high).push_back(padding[i]);
  const Ints ones(sizes.size(), 1);
  return Attributes()
      .SetInts(Attr::kWindowSizes, sizes)
      .SetInts(Attr::kPadLow, low)
      .SetInts(Attr::kPadHigh, high)
      .SetInts(Attr::kWindowStrides, site.attributes.Integers("window_strides", ones))
      .SetInts(Attr::kBaseDilations, site.attributes.Integers(base_dilations, ones))
      .SetInts(Attr::kWindowDilations, site.attributes.Integers(window_dilations, ones));
}

// "[b, 0, 1, f]". Gives the positions of the two `letters`, and then of the spatial dimensions.
Ints ReadConvolutionDimensions(Scanner& in, std::string_view letters) {
  const size_t start = in.Offset();
  Ints roles;
  in.List('[', ']', [&] {
    if (absl::ascii_isdigit(in.Peek())) return roles.push_back(2 + std::min<int64_t>(in.Integer(), kMaxRank));
    roles.push_back(in.TakeWord(letters.substr(0, 1)) ? 0 : in.TakeWord(letters.substr(1)) ? 1 : -1);
  });
  if (roles.size() >= 2 && IsPermutation(roles)) return InversePermutation(roles);
  in.FailAt(start, InvalidArgument("expected each of ", Quote(letters), " and of the spatial dimensions once"));
  return {};
}

HloInstruction* Convolution(Site site, bool is_dynamic) {
  if (!site.HasArrays(is_dynamic ? 3 : 2)) return nullptr;
  Scanner& in = site.attributes.At("dimension_numbers");
  in.Take("#stablehlo.conv<");
  const Ints input = ReadConvolutionDimensions(in, "bf");
  in.Expect('x');
  const Ints kernel = ReadConvolutionDimensions(in, "oi");
  in.Expect("->");
  const Ints output = ReadConvolutionDimensions(in, "bf");
  if (!in.ok() || kernel.size() != site.operands[1]->shape().rank() || !site.result.IsArray()) {
    return site.maker.Fail(InvalidArgument("the dimension numbers do not fit the kernel and the result"));
  }
  const Ints sizes = Pick(site.operands[1]->dims(), IntSpan(kernel).subspan(2));
  if (Contains(sizes, 0)) {  // A sum of no products, which HLO's windows cannot express.
    return site.maker.Broadcast(site.maker.Constant(Literal(site.result.WithDimensions({}))), site.result.dimensions());
  }
  const Ints padding =
      is_dynamic ? KnownOperand(site, 2) : site.attributes.Integers("padding", Ints(2 * sizes.size(), 0));
  Attributes attributes = WindowOf(site, sizes, padding, "lhs_dilation", "rhs_dilation");
  attributes.SetInts(Attr::kWindowReversals, site.attributes.Integers("window_reversal", Ints(sizes.size(), 0)))
      .SetInts(Attr::kInputDims, input)
      .SetInts(Attr::kKernelDims, kernel)
      .SetInts(Attr::kOutputDims, output)
      .SetInt(Attr::kFeatureGroupCount, site.attributes.Integer("feature_group_count", 1))
      .SetInt(Attr::kBatchGroupCount, site.attributes.Integer("batch_group_count", 1));
  return MakeProduct(site, kConvolution, std::move(attributes));
}

HloInstruction* BatchNorm(Site site, HloOpcode opcode) {
  Literal epsilon(Shape(F32, {}));
  ReadElement(site.attributes.At("epsilon"), epsilon, 0);
  return Direct(site, opcode,
                WithInteger(site, Attr::kDimension, "feature_index").SetNumber(Attr::kEpsilon, epsilon.GetDouble(0)));
}

HloInstruction* ReducePrecision(Site site) {
  if (!site.attributes.Seek("format")) {
    return Direct(site, kReducePrecision,
                  WithInteger(site, Attr::kExponentBits, "exponent_bits")
                      .SetInt(Attr::kMantissaBits, site.attributes.Integer("mantissa_bits")));
  }
  Scanner& in = site.attributes.At("format");
  Attributes attributes;
  in.Expect('e');
  attributes.SetInt(Attr::kExponentBits, in.Integer());
  in.Expect('m');
  attributes.SetInt(Attr::kMantissaBits, in.Integer());
  return Direct(site, kReducePrecision, std::move(attributes));
}

HloInstruction* Fft(Site site) {
  return Direct(site, kFft,
                WithList(site, Attr::kFftLength, "fft_length")
                    .SetInt(Attr::kFftType, site.attributes.Choice("fft_type", {"FFT", "IFFT", "RFFT", "IRFFT"})));
}

HloInstruction* TriangularSolve(Site site) {
  return Direct(
      site, kTriangularSolve,
      WithInteger(site, Attr::kLeftSide, "left_side")
          .SetInt(Attr::kLower, site.attributes.Integer("lower"))
          .SetInt(Attr::kUnitDiagonal, site.attributes.Integer("unit_diagonal"))
          .SetInt(Attr::kTransposeA, site.attributes.Choice("transpose_a", {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"})));
}

HloInstruction* Rng(Site site) {
  return WithoutShapeOperand(
      site, 2, kRng,
      Attributes().SetInt(Attr::kDistribution, site.attributes.Choice("rng_distribution", {"UNIFORM", "NORMAL"})));
}

// Floats are random bits too.
HloInstruction* RngBitGenerator(Site site) {
  const Attributes attributes = Attributes().SetInt(
      Attr::kAlgorithm, site.attributes.Choice("rng_algorithm", {"DEFAULT", "THREE_FRY", "PHILOX"}));
  const std::vector<Shape>& results = site.result.tuple_shapes();
  if (results.size() != 2 || !IsFloat(results[1].element_type())) return Direct(site, kRngBitGenerator, attributes);
  const Maker& maker = site.maker;
  const Shape bits = results[1].WithType(UnsignedType(BitWidth(results[1].element_type())));
  HloInstruction* both =
      maker.MakeAs(Shape(std::vector{results[0], bits}), kRngBitGenerator, site.operands, attributes);
  return maker.Pack({maker.Element(both, 0), maker.MakeAs(results[1], kBitcastConvert, {maker.Element(both, 1)})});
}

Attributes WithFeedConfiguration(Site site, std::string_view name) {
  return Attributes().SetString(Attr::kBackendConfig,
                                site.attributes.Seek(name) ? mlir::ReadString(site.attributes.At(name)) : "");
}

// In HLO a feed carries one value. As in XLA, that is a tuple of StableHLO's values, even of one.
HloInstruction* Infeed(Site site) {
  const Maker& maker = site.maker;
  std::vector<Shape> data = site.result.tuple_shapes();
  if (!data.empty()) data.pop_back();
  HloInstruction* infeed = maker.MakeAs(Shape(std::vector{Shape(data), Shape::Token()}), kInfeed, site.operands,
                                        WithFeedConfiguration(site, "infeed_config"));
  Instructions results = maker.Elements(maker.Element(infeed, 0), 0, data.size());
  results.push_back(maker.Element(infeed, 1));
  return maker.Pack(results);
}

HloInstruction* Outfeed(Site site) {
  if (site.operands.empty()) return site.maker.Fail(InvalidArgument("expected a token as the last operand"));
  HloInstruction* data = site.maker.Make(kTuple, InstructionSpan(site.operands).first(site.operands.size() - 1));
  return site.maker.Make(kOutfeed, {data, site.operands.back()}, WithFeedConfiguration(site, "outfeed_config"));
}

// "#stablehlo.name<key = value, ...>". `read_value` gets each key.
void ReadFields(Scanner& in, absl::FunctionRef<void(std::string_view)> read_value) {
  if (in.Take('#')) in.Word("an attribute");
  in.List('<', '>', [&] {
    const std::string_view key = in.Word("a field");
    in.Expect('=');
    read_value(key);
  });
}

DotAlgorithm ReadAlgorithm(Scanner& in) {
  DotAlgorithm algorithm;
  ReadFields(in, [&](std::string_view key) {
    if (key == "lhs_precision_type" || key == "rhs_precision_type") {
      algorithm.operand_types[key.starts_with('r')] = in.Word("a type");
    } else if (key == "accumulation_type") {
      algorithm.accumulation_type = in.Word("a type");
    } else if (key == "num_primitive_operations") {
      algorithm.products = in.Integer();
    } else {
      in.Word("a value");  // The counts of components follow from that of products, and a precise sum always serves.
    }
  });
  return algorithm;
}

ResultAccuracy ReadAccuracy(Scanner& in) {
  ResultAccuracy accuracy;
  ReadFields(in, [&](std::string_view key) {
    if (key != "mode") return ReadTolerance(in, key, accuracy);
    in.Take("#stablehlo.result_accuracy_mode");
    in.Expect('<');
    accuracy.mode = in.TakeWord("DEFAULT")   ? ResultAccuracy::kDefault
                    : in.TakeWord("HIGHEST") ? ResultAccuracy::kHighest
                                             : ResultAccuracy::kTolerance;
    if (accuracy.mode == ResultAccuracy::kTolerance) in.ExpectWord("TOLERANCE");
    in.Expect('>');
  });
  return accuracy;
}

HloInstruction* WithPrecision(Site site, HloInstruction* made) {
  const mlir::AttributeReader& attributes = site.attributes;
  const bool is_highest =
      attributes.Seek("precision_config") && ReadOperandPrecisions(attributes.At("precision_config"));
  if (site.maker.ok() && made->Is(kDot) && attributes.Seek("algorithm"))
    return WithAlgorithm(site.maker, made, ReadAlgorithm(attributes.At("algorithm")));
  if (site.maker.ok() && (made->Is(kDot) || made->Is(kConvolution)))
    made->mutable_attributes().SetInt(Attr::kAllowsTf32, !is_highest);
  if (site.maker.ok() && attributes.Seek("result_accuracy"))
    return WithAccuracy(site.maker, made, ReadAccuracy(attributes.At("result_accuracy")));
  return made;
}

using Rule = HloInstruction* (*)(Site);

const absl::flat_hash_map<std::string_view, Rule>& Rules() {
  static const auto* const kRules = new absl::flat_hash_map<std::string_view, Rule>{
      {"after_all", [](Site s) { return Direct(s, kAfterAll); }},
      {"batch_norm_grad", [](Site s) { return BatchNorm(s, kBatchNormGrad); }},
      {"batch_norm_inference", [](Site s) { return BatchNorm(s, kBatchNormInference); }},
      {"batch_norm_training", [](Site s) { return BatchNorm(s, kBatchNormTraining); }},
      {"broadcast", BroadcastLeading},
      {"broadcast_in_dim", [](Site s) { return BroadcastInDim(s, 1); }},
      {"cholesky",
       [](Site s) {
         return Direct(s, kCholesky, Attributes().SetInt(Attr::kLower, s.attributes.Integer("lower", false)));
       }},
      {"compare", Compare},
      {"concatenate", [](Site s) { return Direct(s, kConcatenate, WithInteger(s, Attr::kDimension, "dimension")); }},
      {"constant", Constant},
      {"convert", Convert},
      {"convolution", [](Site s) { return Convolution(s, /*is_dynamic=*/false); }},
      {"create_token", [](Site s) { return Direct(s, kAfterAll); }},
      {"dot", Dot},
      {"dot_general", DotGeneral},
      {"dynamic_broadcast_in_dim", [](Site s) { return BroadcastInDim(s, 2); }},
      {"dynamic_conv", [](Site s) { return Convolution(s, /*is_dynamic=*/true); }},
      {"dynamic_gather", [](Site s) { return Gather(s, /*is_dynamic=*/true); }},
      {"dynamic_iota",
       [](Site s) { return WithoutShapeOperand(s, 0, kIota, WithInteger(s, Attr::kDimension, "iota_dimension")); }},
      {"dynamic_pad", [](Site s) { return Pad(s, /*is_dynamic=*/true); }},
      {"dynamic_reshape", [](Site s) { return WithoutShapeOperand(s, 1, kReshape); }},
      {"dynamic_slice", [](Site s) { return Direct(s, kDynamicSlice, WithList(s, Attr::kSliceSizes, "slice_sizes")); }},
      {"dynamic_update_slice", [](Site s) { return Direct(s, kDynamicUpdateSlice); }},
      {"fft", Fft},
      {"gather", [](Site s) { return Gather(s, /*is_dynamic=*/false); }},
      {"get_dimension_size",
       [](Site s) { return Direct(s, kGetDimensionSize, WithInteger(s, Attr::kDimension, "dimension")); }},
      {"get_tuple_element", [](Site s) { return Direct(s, kGetTupleElement, WithInteger(s, Attr::kIndex, "index")); }},
      {"infeed", Infeed},
      {"iota", [](Site s) { return Direct(s, kIota, WithInteger(s, Attr::kDimension, "iota_dimension")); }},
      {"optimization_barrier", [](Site s) { return s.maker.Make(kOptimizationBarrier, {s.maker.Pack(s.operands)}); }},
      {"outfeed", Outfeed},
      {"pad", [](Site s) { return Pad(s, /*is_dynamic=*/false); }},
      {"partition_id", [](Site s) { return Direct(s, kPartitionId); }},
      {"real_dynamic_slice", RealDynamicSlice},
      {"reduce_precision", ReducePrecision},
      {"replica_id", [](Site s) { return Direct(s, kReplicaId); }},
      {"reshape", [](Site s) { return Direct(s, kReshape); }},
      {"reverse", [](Site s) { return Direct(s, kReverse, WithList(s, Attr::kDimensions, "dimensions")); }},
      {"rng", Rng},
      {"rng_bit_generator", RngBitGenerator},
      {"slice", Slice},
      {"transpose", [](Site s) { return Direct(s, kTranspose, WithList(s, Attr::kDimensions, "permutation")); }},
      {"triangular_solve", TriangularSolve},
      {"tuple", [](Site s) { return Direct(s, kTuple); }},
  };
  return *kRules;
}

}  // namespace

bool OperationSite::HasArrays(size_t count) const {
  const auto is_array = [](const HloInstruction* operand) { return operand->shape().IsArray(); };
  if (operands.size() != count || !std::ranges::all_of(operands, is_array)) {
    maker.Fail(InvalidArgument("expected ", count, count == 1 ? " tensor as the operand" : " tensors as operands"));
  }
  return maker.ok();
}

std::optional<HloOpcode> ElementwiseOpcode(std::string_view name) {
  // The names are HLO's, with underscores.
  static const auto* const kOpcodes = [] {
    auto* opcodes = new absl::flat_hash_map<std::string, HloOpcode>;
#define XLA_ROW(opcode, ...) opcode,
    for (HloOpcode opcode : {XLA_OPCODES(XLA_ROW)}) {
      if (HasTrait(opcode, kElementwise))
        opcodes->emplace(absl::StrReplaceAll(OpcodeName(opcode), {{"-", "_"}}), opcode);
    }
#undef XLA_ROW
    return opcodes;
  }();
  const auto found = kOpcodes->find(name);
  return found == kOpcodes->end() ? std::nullopt : std::optional(found->second);
}

HloInstruction* MakeStableHlo(std::string_view name, const OperationSite& site) {
  if (const auto rule = Rules().find(name); rule != Rules().end()) return WithPrecision(site, rule->second(site));
  if (const std::optional<HloOpcode> opcode = ElementwiseOpcode(name))
    return WithPrecision(site, Direct(site, *opcode));
  return site.maker.Fail(UnknownOperation(absl::StrCat("stablehlo.", name)));
}

Attributes ReadWindow(const OperationSite& site) {
  const Ints sizes = site.attributes.Integers("window_dimensions");
  return WindowOf(site, sizes, site.attributes.Integers("padding", Ints(2 * sizes.size(), 0)), "base_dilations",
                  "window_dilations");
}

Attributes ReadScatter(const OperationSite& site) {
  return WithIndexing(site, WithOptionalLists(site, {{Attr::kWindowDims, "update_window_dims"},
                                                     {Attr::kCollapsedDims, "inserted_window_dims"},
                                                     {Attr::kIndexMap, "scatter_dims_to_operand_dims"},
                                                     {Attr::kOperandBatchingDims, "input_batching_dims"},
                                                     {Attr::kIndicesBatchingDims, "scatter_indices_batching_dims"}}))
      .SetInt(Attr::kUniqueIndices, site.attributes.Integer("unique_indices", false));
}

}  // namespace xla::text
