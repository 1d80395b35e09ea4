// The operations that only the compiler makes. Those that need no rule of their own:
//   seed            gives a new u64[] each time that it runs
//   device-id       gives the device's number in the grid, as a u32[]
//   pinned-fusion   is a fusion of the input's, which InlineCalls leaves alone
//   reshard, per-shard and sharded-entry: see sharding.h
#include <algorithm>

#include "xla/ir/shape_rules.h"

namespace xla::shape_rules {

// Moves whole arrays among the devices of each group. A gather adds a first dimension that counts the members, which an
// exchange keeps and a reduce_scatter removes. `sources` has, for each device, the one that a permute reads, or -1.
// Devices check by `tag` that they are in the same operation.
Result Communicate(const HloInstruction& op) {
  using enum CommunicationPattern;
  RETURN_IF_ERROR(CheckGroups(op));
  const IntSpan devices = op.ints(Attr::kGroups), sources = op.ints(Attr::kSources);
  REQUIRE(!devices.empty() && IsPermutation(devices), "each device must be in one group");
  const auto pattern = op.as<CommunicationPattern>(Attr::kPattern);
  RETURN_IF_ERROR(CheckLength("sources", sources, pattern == kPermute ? std::ssize(devices) : 0));
  for (const int64_t source : sources) REQUIRE(source >= -1 && source < std::ssize(devices), "no device is ", source);
  const Shape& operand = op.operand(0)->shape();
  const int64_t members = std::ranges::max(op.ints(Attr::kGroupSizes));
  if (pattern == kGather) return operand.WithDimensions(Joined({members}, operand.dimensions()));
  if (pattern == kPermute || pattern == kReduce) return operand;
  REQUIRE(operand.rank() > 0 && operand.dimensions(0) == members, operand, " lacks a piece for each member");
  return pattern == kExchange ? operand : operand.WithDimensions(operand.dimensions().subspan(1));
}

// A sum of products over strided loops, which is what both a dot and a convolution come to:
//
//   result[result_offset + i . result_strides] = sum of lhs[lhs_offset + i . lhs_strides] * rhs[...]
//
// Offsets count elements in row-major order, i runs over `sizes`, and the sum is over the loops whose result stride is
// 0. There may be several such nests, each for a part of the result: the offsets have an entry for each part, and the
// other lists have equally many for each.
//
// The elements of lhs and rhs are first converted to the result's type. With a `combiner` of minimum or maximum, that
// takes the place of the sum, and a sum that of the product. Further operands follow in this order:
//   if it is `shifted`, what adds to the offsets of lhs and of rhs;
//   with a `masked_loop`, a flag for each of its positions, without which the results there may be anything; or else
//     one flag, which promises that rhs is finite, so that zeros of lhs along that loop can be left out;
//   with `aliases`, an array that the sums are added to, in place.
Result Contract(const HloInstruction& op) {
  const IntSpan sizes = op.ints(Attr::kSizes), masked = op.ints(Attr::kMaskedLoop);
  const int64_t shifts = op.integer(Attr::kIsShifted) ? 2 : 0;
  const IntSpan aliases = op.ints(Attr::kOutputAliases);
  const int64_t addend = 2 + shifts + std::ssize(masked);
  REQUIRE(masked.size() <= 1 && op.operand_count() == addend + !aliases.empty(), "wrong number of operands");
  REQUIRE(aliases.empty() || (aliases == IntSpan({0, addend}) && op.operand(addend)->shape().Compatible(op.shape())),
          "only a last operand like the result can be added to");
  for (const int side : {0, 1}) {
    const PrimitiveType type = op.operand(side)->type();
    const auto format = op.as<ElementFormat>(side == 0 ? Attr::kLhsFormat : Attr::kRhsFormat);
    const bool holds_format = type == U16 || type == (format == ElementFormat::kBf16 ? BF16 : F16);
    REQUIRE(
        format != ElementFormat::kPlain ? holds_format && op.type() == F32 : type == op.type() || BitWidth(type) < 32,
        "cannot widen ", op.operand(side)->shape(), " to ", TypeName(op.type()));
    REQUIRE(shifts == 0 || op.operand(2 + side)->shape() == Shape(S64, {}), "a shift must be an s64[]");
  }
  for (const int64_t loop : masked) {
    REQUIRE(loop >= 0 && loop < std::ssize(sizes) && op.ints(Attr::kResultOffsets).size() == 1,
            "a mask needs one part, and one of its loops");
    const Shape& flags = op.operand(2 + shifts)->shape();
    REQUIRE(flags.Compatible(Shape(PRED, {sizes[loop]})) || flags == Shape(PRED, {}), flags, " are no flags for loop ",
            loop);
  }
  const int64_t parts = std::ssize(op.ints(Attr::kResultOffsets));
  REQUIRE(parts > 0 && std::ssize(sizes) % parts == 0, "the parts must have equally many loops");
  REQUIRE(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }), "a size is negative");
  const int64_t loops = std::ssize(sizes) / parts;
  const auto check = [&](const Shape& array, IntSpan strides, IntSpan offsets, bool is_result) -> absl::Status {
    RETURN_IF_ERROR(CheckLength("a list of strides", strides, std::ssize(sizes)));
    RETURN_IF_ERROR(CheckLength("a list of offsets", offsets, parts));
    for (int64_t part = 0; part < parts; ++part) {
      if (!is_result && Contains(sizes.subspan(part * loops, loops), 0)) continue;
      auto lowest = static_cast<long double>(offsets[part]), highest = lowest;
      for (int64_t i = part * loops; i < (part + 1) * loops; ++i)
        (strides[i] < 0 ? lowest : highest) +=
            static_cast<long double>(std::max<int64_t>(sizes[i] - 1, 0)) * strides[i];
      REQUIRE(lowest >= 0 && highest < array.elements(), "the loops of part ", part, " reach outside ", array);
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(check(op.operand(0)->shape(), op.ints(Attr::kLhsStrides), op.ints(Attr::kLhsOffsets), false));
  RETURN_IF_ERROR(check(op.operand(1)->shape(), op.ints(Attr::kRhsStrides), op.ints(Attr::kRhsOffsets), false));
  RETURN_IF_ERROR(check(op.shape(), op.ints(Attr::kResultStrides), op.ints(Attr::kResultOffsets), true));
  return op.shape();
}

// A sparse matrix, given by its values, the start of each row and each value's column, times a dense matrix or vector.
// The values and the dense array may both have a last dimension of 2 that stands for complex numbers.
Result CsrProduct(const HloInstruction& op) {
  const Shape &values = op.operand(0)->shape(), &starts = op.operand(1)->shape(), &dense = op.operand(3)->shape();
  const bool is_packed =
      values.rank() == 2 && values.dimensions(1) == 2 && dense.rank() > 1 && dense.dimensions().back() == 2;
  REQUIRE(values.rank() == 1 + is_packed && dense.rank() > 0 && dense.element_type() == values.element_type(), values,
          " are no values for a product with ", dense);
  REQUIRE(IsInteger(starts.element_type()) && starts.rank() == 1 && starts.dimensions(0) > 0 &&
              op.operand(2)->shape().Compatible(starts.WithDimensions({values.dimensions(0)})),
          "expected a start for each row and one more, and a column of their type for each value");
  return Shape(dense.element_type(), Joined({starts.dimensions(0) - 1}, dense.dimensions().subspan(1)));
}

// What a routine of LAPACK computes, on a batch of matrices; kernels/matrix_problem.h lists the results. With
// `complex`, a real operand has a last dimension of 2 for the parts, and so has each complex result.
Result RoutineOnMatrices(const HloInstruction& op) {
  using enum MatrixRoutine;
  const auto routine = op.as<MatrixRoutine>(Attr::kRoutine);
  REQUIRE(op.operand_count() == (routine == kTriangularSolve || routine == kFormQ ? 2 : 1), "wrong number of operands");
  const Shape& a = op.operand(0)->shape();
  const PrimitiveType real = ComponentType(a.element_type());
  const Ints parts = op.integer(Attr::kIsComplex) && real == a.element_type() ? Ints{2} : Ints{};
  const int64_t rank = a.rank() - std::ssize(parts);
  REQUIRE(
      (real == F32 || real == F64) && rank >= 2 && a.elements() > 0 && a.dimensions().subspan(rank) == IntSpan(parts),
      a, " is no batch of matrices");
  const IntSpan batch = a.dimensions().first(rank - 2);
  const int64_t rows = a.dimensions(rank - 2), columns = a.dimensions(rank - 1), least = std::min(rows, columns);
  const auto numbers = [&](IntSpan dims) { return Shape(a.element_type(), Joined(Joined(batch, dims), parts)); };
  const Shape matrices = numbers({rows, columns}), info(S32, batch), values(real, Joined(batch, {least}));
  REQUIRE(rows == columns || (routine != kCholesky && routine != kTriangularSolve && routine != kEigh), a,
          " is not square");
  if (op.operand_count() == 2) {
    const Shape& b = op.operand(1)->shape();
    REQUIRE(b.rank() == a.rank() - (routine == kFormQ), b, " does not go with ", a);
    const int64_t other = b.dimensions(rank - (routine == kTriangularSolve && op.integer(Attr::kLeftSide) ? 1 : 2));
    const Shape wanted = routine == kFormQ             ? numbers({std::min(other, least)})
                         : op.integer(Attr::kLeftSide) ? numbers({rows, other})
                                                       : numbers({other, rows});
    REQUIRE(b.Compatible(wanted), b, " does not go with ", a);
    return routine == kFormQ ? matrices : wanted;
  }
  if (routine == kCholesky) return Shape(std::vector{matrices, info});
  if (routine == kLu) return Shape({matrices, values.WithType(S32), info});
  if (routine == kQr) return Shape(std::vector{matrices, numbers({least})});
  const auto vectors = op.as<MatrixVectors>(Attr::kVectors);
  if (vectors == MatrixVectors::kNone) return Shape(std::vector{values, info});
  if (routine == kEigh) return Shape({values, info, matrices});
  const bool is_full = vectors == MatrixVectors::kFull;
  return Shape({values, info, numbers({rows, is_full ? rows : least}), numbers({is_full ? columns : least, columns})});
}

// An fft whose complex arrays are real ones with a last dimension of 2.
Result PackedFft(const HloInstruction& op) {
  Shape operand = op.operand(0)->shape();
  const PrimitiveType real = operand.element_type();
  REQUIRE(real == F32 || real == F64, "not defined on the type ", TypeName(real));
  if (op.as<FftType>(Attr::kFftType) != FftType::RFFT) {
    REQUIRE(operand.rank() > 0 && operand.dimensions().back() == 2, "the last dimension of ", operand, " must be 2");
    operand = Shape(real == F32 ? C64 : C128, operand.dimensions().first(operand.rank() - 1));
  }
  ASSIGN_OR_RETURN(const Shape result, Fft(op, operand));
  return IsComplex(result.element_type()) ? Shape(real, Joined(result.dimensions(), {2})) : result;
}

// The first operand, with the second in place of the elements that a slice would take.
Result UpdateSlice(const HloInstruction& op) {
  ASSIGN_OR_RETURN(const Shape part, Slice(op));
  const Shape& update = op.operand(1)->shape();
  REQUIRE(update.element_type() == part.element_type() && update.dimensions() == part.dimensions(), "the update, ",
          update, ", differs from the slice, ", part);
  return op.operand(0)->shape();
}

// Combines each element with all before it along a dimension, or with all after it. A sum starts from +0.
Result PrefixScan(const HloInstruction& op) {
  using enum HloOpcode;
  const Shape& operand = op.operand(0)->shape();
  const auto combiner = op.as<HloOpcode>(Attr::kCombiner);
  const bool is_arithmetic = combiner == kMultiply || combiner == kMaximum || combiner == kMinimum;
  REQUIRE(operand.element_type() != PRED && (combiner == kAdd || (is_arithmetic && !IsComplex(operand.element_type()))),
          "there is no scan by ", OpcodeName(combiner), " on the type ", TypeName(operand.element_type()));
  RETURN_IF_ERROR(CheckDimensions("dimensions", {op.integer(Attr::kDimension)}, operand.rank()));
  return operand;
}

// A stable sort. `keys` and `payloads` are numbers of operands, and the result is the payloads, sorted. Each key breaks
// the ties of those before it. Without `total_order`, a float's zeros are equal, and its NaNs equal and greatest.
Result SortByKeys(const HloInstruction& op) {
  const IntSpan keys = op.ints(Attr::kKeys), payloads = op.ints(Attr::kPayloads);
  REQUIRE(!keys.empty() && !payloads.empty(), "expected a key and a payload");
  for (const int64_t key : keys) {
    REQUIRE(key >= 0 && key < op.operand_count() && !IsComplex(op.operand(key)->type()), "operand ", key, " is no key");
  }
  RETURN_IF_ERROR(CheckSameDimensions(op.operands()));
  RETURN_IF_ERROR(CheckDimensions("dimensions", {op.integer(Attr::kDimension)}, op.operand(0)->shape().rank()));
  RETURN_IF_ERROR(CheckLength("descending", op.ints(Attr::kDescending), std::ssize(keys)));
  RETURN_IF_ERROR(CheckLength("total_order", op.ints(Attr::kTotalOrders), std::ssize(keys)));
  std::vector<Shape> results = op.shape().Leaves();
  RETURN_IF_ERROR(CheckLength("payloads", payloads, std::ssize(results)));
  for (size_t i = 0; i < results.size(); ++i) {
    REQUIRE(payloads[i] == kPositions ? IsInteger(results[i].element_type())
                                      : payloads[i] >= 0 && payloads[i] < op.operand_count(),
            "result ", i, " cannot hold payload ", payloads[i]);
    results[i] = Shape((payloads[i] == kPositions ? results[i] : op.operand(payloads[i])->shape()).element_type(),
                       op.operand(0)->dims());
  }
  return results.size() == 1 ? results[0] : Shape(std::move(results));
}

}  // namespace xla::shape_rules
