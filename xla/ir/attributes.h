// What an instruction holds besides its operands. Every attribute is an integer, a list of integers, a number, a
// string or a literal, so that comparing, hashing and copying instructions needs no knowledge of opcodes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "xla/base/integers.h"
#include "xla/ir/literal.h"

namespace xla {

// An attribute that is absent reads as 0, false or empty. Window lists are never absent: each has one entry per
// window dimension.
enum class Attr : uint8_t {
  kIndex,       // Integer: the number of a parameter, the index of a get-tuple-element.
  kLiteral,     // Literal: constant.
  kDimensions,  // List: broadcast, reduce, reverse, transpose.
  kDimension,   // Integer: concatenate, iota, sort, get-dimension-size; the feature index of batch-norm-*.

  kDirection,   // ComparisonDirection: compare.
  kTotalOrder,  // Boolean: a compare of floats.
  kAccuracy,    // Accuracy: a math function of one f64 operand.

  kSliceStarts,
  kSliceLimits,
  kSliceStrides,  // Lists: slice, update-slice.
  kSliceSizes,    // List: dynamic-slice, gather.
  kPadLow,
  kPadHigh,      // Lists: pad, and windows.
  kPadInterior,  // List: pad.

  // Lists: convolution (per spatial dimension), reduce-window and select-and-scatter (per dimension).
  kWindowSizes,
  kWindowStrides,
  kBaseDilations,
  kWindowDilations,
  kWindowReversals,  // List of booleans: convolution.

  // Lists: convolution. Where the operands and the result keep {batch, feature, spatial...}; for the kernel,
  // {output feature, input feature, spatial...}.
  kInputDims,
  kKernelDims,
  kOutputDims,
  kFeatureGroupCount,
  kBatchGroupCount,  // Integers, at least 1: convolution.

  kLhsBatchDims,
  kRhsBatchDims,
  kLhsContractingDims,
  kRhsContractingDims,  // Lists: dot.
  kAllowsTf32,          // Boolean: dot, convolution. Operands of f32 may be rounded to 10 bits of mantissa.

  // Gather and scatter share these. The comments give their names in HLO text.
  kWindowDims,           // List: offset_dims, update_window_dims.
  kCollapsedDims,        // List: collapsed_slice_dims, inserted_window_dims.
  kIndexMap,             // List: start_index_map, scatter_dims_to_operand_dims.
  kOperandBatchingDims,  // List: operand_batching_dims, input_batching_dims.
  kIndicesBatchingDims,  // List: start_indices_batching_dims, scatter_indices_batching_dims.
  kIndexVectorDim,       // Integer.
  kIndicesAreSorted,
  kUniqueIndices,  // Booleans.

  kIsStable,  // Boolean: sort.
  kK,         // Integer: topk.
  kLargest,   // Boolean: topk.
  kExponentBits,
  kMantissaBits,  // Integers: reduce-precision.
  kEpsilon,       // Number: batch-norm-*.
  kFftType,       // FftType.
  kFftLength,     // List.
  kLower,         // Boolean: cholesky, triangular-solve.
  kLeftSide,
  kUnitDiagonal,  // Booleans: triangular-solve.
  kTransposeA,    // TransposeMode: triangular-solve.
  kDistribution,  // RandomDistribution: rng.
  kAlgorithm,     // RandomAlgorithm: rng-bit-generator.
  kFusionKind,    // FusionKind.

  kTarget,         // String: custom-call.
  kBackendConfig,  // String: custom-call; the configuration of an infeed or outfeed.
  kHasSideEffect,  // Boolean: custom-call.
  kApiVersion,     // Integer: custom-call.
  kOutputAliases,  // List of {result leaf, operand leaf} pairs, flattened: custom-call, contract.
  // List: custom-call. The minor-to-major order of each operand leaf, joined. If absent, all are row-major.
  kOperandLayouts,

  // Collectives. The dimension of an all-gather or reduce-scatter, and the one that an all-to-all splits, is
  // kDimension.
  kGroups,              // List: the members of all groups, joined. Of a collective-permute, {source, target} pairs.
  kGroupSizes,          // List.
  kChannelId,           // Integer; 0 if there is none.
  kUseGlobalDeviceIds,  // Boolean.

  // From here on, what passes note.
  kSite,       // Integer: a feed or custom-call's place among the program's, counted from 1.
  kTripCount,  // Integer: while; 0 if it is not known.
  // Boolean: while. The slot that its condition reads counts the trips from 0, and is not used afterwards. The others
  // are unchanged, or have another block written on each trip, which no other trip reads.
  kIndependentTrips,
  // Boolean: dot, contract, multiply. Other instructions may compute the same elements, and all must give the same
  // bits. So terms are added one by one in order, and a multiply is fused with nothing.
  kIsRepeated,
  kSharedLoops,    // List: a kTile fusion; the extents of the leading loops that its nests share.
  kResultLayouts,  // List: pinned-fusion, and an opt-barrier that pins a layout. As kOperandLayouts.
  kPinsParameter,  // Boolean: such a barrier, if its operand is the entry's parameter.

  kCombiner,  // HloOpcode: prefix-scan, communicate, contract.
  kReverse,   // Boolean: prefix-scan.
  kPattern,   // CommunicationPattern.
  kSources,   // List: communicate.
  kTag,       // Integer: communicate.
  kSizes,
  kLhsStrides,
  kRhsStrides,
  kResultStrides,
  kLhsOffsets,
  kRhsOffsets,
  kResultOffsets,  // Lists: contract.
  kLhsFormat,
  kRhsFormat,   // ElementFormat: contract.
  kIsShifted,   // Boolean: contract.
  kMaskedLoop,  // List of one loop, or none: contract.
  kKeys,
  kDescending,
  kTotalOrders,
  kPayloads,   // Lists: sort-by-keys.
  kRoutine,    // MatrixRoutine. This and the next two: matrix-routine, which also takes those of triangular-solve.
  kVectors,    // MatrixVectors.
  kIsComplex,  // Boolean.
  kPieces,
  kPlacement,  // Lists: reshard, per-shard, sharded-entry.
};

enum class ComparisonDirection : uint8_t { kEq, kNe, kGe, kGt, kLe, kLt };
// The last two ask for extended precision. A target without it may serve kHighest as best it can, but not kOneUlp.
enum class Accuracy : uint8_t { kDefault, kHighest, kOneUlp };
enum class FftType : uint8_t { FFT, IFFT, RFFT, IRFFT };
enum class TransposeMode : uint8_t { kNoTranspose, kTranspose, kAdjoint };
enum class MatrixRoutine : uint8_t { kCholesky, kLu, kTriangularSolve, kQr, kFormQ, kEigh, kSvd };
enum class MatrixVectors : uint8_t { kNone, kThin, kFull };
// What the elements of an array stand for. The last two are the bits of such floats, in a u16.
enum class ElementFormat : uint8_t { kPlain, kBf16, kF16 };
enum class RandomDistribution : uint8_t { kUniform, kNormal };
enum class RandomAlgorithm : uint8_t { kDefault, kThreeFry, kPhilox };
// kTile holds kLoop fusions that run together, a block of rows at a time.
enum class FusionKind : uint8_t { kLoop, kInput, kOutput, kCustom, kTile };
// `in(j)` is the operand of the group's member j, and the result is that of member i.
enum class CommunicationPattern : uint8_t {
  kGather,         // out[j] = in(j)
  kExchange,       // out[j] = in(j)[i]
  kPermute,        // out = in(source), or zeros
  kReduce,         // out = (in(0) + in(1)) + in(2)...
  kReduceScatter,  // out = (in(0)[i] + in(1)[i]) + in(2)[i]...
};
// In Attr::kPayloads, stands for each element's position in its row.
inline constexpr int64_t kPositions = -1;

class Attributes {
 public:
  using Value = std::variant<int64_t, Ints, double, std::string, Literal>;
  struct Entry {
    Attr key;
    Value value;
  };

  Attributes();
  Attributes(const Attributes&);
  Attributes(Attributes&&) noexcept;
  Attributes& operator=(const Attributes&);
  Attributes& operator=(Attributes&&) noexcept;
  ~Attributes();

  // Setters chain: Attributes().SetInt(Attr::kK, 3).SetInt(Attr::kLargest, true).
  template <typename IntegerOrEnum>
  Attributes& SetInt(Attr key, IntegerOrEnum value) {
    return SetInteger(key, static_cast<int64_t>(value));
  }
  Attributes& SetInts(Attr key, IntSpan values);
  Attributes& SetNumber(Attr key, double value);
  Attributes& SetString(Attr key, std::string_view value);
  Attributes& SetLiteral(Literal literal);

  int64_t integer(Attr key) const;
  IntSpan ints(Attr key) const;
  double number(Attr key) const;
  std::string_view string(Attr key) const;
  const Literal& literal() const;

  // Ordered by key, without those that read the same as if they were absent.
  const std::vector<Entry>& entries() const { return entries_; }
  bool operator==(const Attributes& other) const;
  size_t Hash() const;

 private:
  Attributes& SetInteger(Attr key, int64_t value);
  Attributes& Set(Attr key, Value value, bool present);
  template <typename T>
  const T* Find(Attr key) const;

  std::vector<Entry> entries_;
};

}  // namespace xla
