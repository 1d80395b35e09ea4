#include "xla/passes/expand/jax_calls.h"

#include <algorithm>
#include <utility>

#include "absl/strings/strip.h"
#include "xla/text/dictionary.h"

namespace xla {
namespace {

using kernels::MatrixProblem;

// Empty unless the instruction is a custom call without side effects.
std::string_view TargetOf(const HloInstruction& call) {
  return call.Is(HloOpcode::kCustomCall) && !call.HasSideEffect() ? call.attributes().string(Attr::kTarget) : "";
}

// Of lapack_?NAME_ffi, if the letter is that of `type`; otherwise empty.
std::string_view RoutineOf(std::string_view target, PrimitiveType type) {
  const char* letter = type == F32 ? "s" : type == F64 ? "d" : type == C64 ? "c" : type == C128 ? "z" : nullptr;
  const bool fits = letter && absl::ConsumePrefix(&target, "lapack_") && absl::ConsumePrefix(&target, letter) &&
                    absl::ConsumeSuffix(&target, "_ffi");
  return fits ? target : "";
}

// Whether the call takes operands of just these shapes, in their layouts.
bool Takes(const HloInstruction& call, absl::Span<const Shape> shapes) {
  if (call.operand_count() != std::ssize(shapes)) return false;
  Ints layouts;
  bool is_row_major = true;
  for (int64_t i = 0; i < call.operand_count(); ++i) {
    if (call.operand(i)->shape().WithDefaultLayout() != shapes[i].WithDefaultLayout()) return false;
    layouts = Joined(layouts, shapes[i].minor_to_major());
    is_row_major = is_row_major && shapes[i].has_default_layout();
  }
  const IntSpan stated = call.ints(Attr::kOperandLayouts);
  return stated == IntSpan(layouts) || (is_row_major && stated.empty());
}

Shape ColumnMajor(const Shape& matrices) {
  Ints order = matrices.WithDefaultLayout().minor_to_major();
  std::swap(order[0], order[1]);
  return matrices.WithLayout(order);
}

class LapackReader {
 public:
  LapackReader(const HloInstruction& call, const Dictionary& config)
      : call_(call),
        config_(config),
        type_(call.operand(0)->type()),
        batch_(call.operand(0)->dims().first(call.operand(0)->shape().rank() - 2)),
        rows_(call.operand(0)->dims()[batch_.size()]),
        columns_(call.operand(0)->dims().back()),
        least_(std::min(rows_, columns_)) {}

  std::optional<MatrixProblem> Read(std::string_view name) {
    problem_ = {.is_double = ComponentType(type_) == F64,
                .is_complex = IsComplex(type_),
                .batch = Product(batch_),
                .rows = rows_,
                .columns = columns_};
    return Fits(name) && has_flags_ ? std::optional(problem_) : std::nullopt;
  }

 private:
  bool Fits(std::string_view name) {
    const Shape a = Matrices(rows_, columns_), info(S32, batch_);
    if (name == "getrf") return Is(kernels::MatrixRoutine::kLu, {a}, Shape({a, Vectors(S32, least_), info}));
    if (name == "geqrf") return Is(kernels::MatrixRoutine::kQr, {a}, Shape(std::vector{a, Vectors(type_, least_)}));
    if (name == (problem_.is_complex ? "ungqr" : "orgqr")) {
      problem_.reflectors = call_.operands().back()->dims().back();
      return problem_.reflectors <= columns_ && columns_ <= rows_ &&
             Is(kernels::MatrixRoutine::kFormQ, {a, Vectors(type_, problem_.reflectors)}, a);
    }
    const Shape values = Vectors(ComponentType(type_), least_);
    if (name == "gesdd" || name == "gesvd") {
      const char mode = Flag("mode", "NSA");
      problem_.vectors = mode == 'N' ? MatrixProblem::kNone : mode == 'S' ? MatrixProblem::kThin : MatrixProblem::kFull;
      const auto with_vectors = [&](int64_t left, int64_t right) {
        return Is(kernels::MatrixRoutine::kSvd, {a},
                  Shape({a, values, Matrices(rows_, left), Matrices(right, columns_), info}));
      };
      return (mode != 'A' && with_vectors(least_, least_)) || (mode != 'S' && with_vectors(rows_, columns_));
    }
    if (rows_ != columns_) return false;
    problem_.lower = Flag("uplo", "LU") == 'L';
    if (name == "potrf") return Is(kernels::MatrixRoutine::kCholesky, {a}, Shape(std::vector{a, info}));
    if (name == (problem_.is_complex ? "heevd" : "syevd")) {
      problem_.vectors = Flag("mode", "NV") == 'V' ? MatrixProblem::kFull : MatrixProblem::kNone;
      return Is(kernels::MatrixRoutine::kEigh, {a}, Shape({a, values, info}));
    }
    const IntSpan b_dims = call_.operands().back()->dims();
    if (name != "trsm" || b_dims.size() < 2) return false;
    const char transpose = Flag("trans_x", "NTC");
    problem_.transpose = transpose != 'N';
    problem_.conjugate = transpose == 'C';
    problem_.unit_diagonal = Flag("diag", "NU") == 'U';
    problem_.left_side = Flag("side", "LR") == 'L';
    problem_.left_side ? problem_.columns = b_dims.back() : problem_.rows = b_dims[b_dims.size() - 2];
    const Shape b = Matrices(problem_.rows, problem_.columns);
    return Is(kernels::MatrixRoutine::kTriangularSolve, {a, b}, b);
  }

  bool Is(kernels::MatrixRoutine routine, absl::Span<const Shape> operands, const Shape& result) {
    problem_.routine = routine;
    return Takes(call_, operands) && call_.shape() == result;
  }

  // The character under `name`, which must be one of `allowed`.
  char Flag(std::string_view name, std::string_view allowed) {
    const auto entry = std::ranges::find(config_, name, &DictionaryEntry::name);
    const Literal* value = entry == config_.end() ? nullptr : std::get_if<Literal>(&entry->value);
    const char flag = value && value->shape() == Shape(U8, {}) ? static_cast<char>(value->GetInteger(0)) : '\0';
    has_flags_ = has_flags_ && allowed.find(flag) != std::string_view::npos;
    return flag;
  }

  Shape Vectors(PrimitiveType type, int64_t length) const { return Shape(type, Joined(batch_, {length})); }

  Shape Matrices(int64_t rows, int64_t columns) const {
    return ColumnMajor(Shape(type_, Joined(batch_, {rows, columns})));
  }

  const HloInstruction& call_;
  const Dictionary& config_;
  const PrimitiveType type_;
  const IntSpan batch_;
  const int64_t rows_, columns_, least_;  // Of the first operand.
  MatrixProblem problem_ = {};
  bool has_flags_ = true;
};

}  // namespace

std::optional<MatrixProblem> ReadLapackCall(const HloInstruction& call) {
  if (TargetOf(call).empty() || call.operands().empty()) return std::nullopt;
  const std::string_view routine = RoutineOf(TargetOf(call), call.operand(0)->type());
  if (routine.empty() || call.operand(0)->shape().rank() < 2) return std::nullopt;
  for (const HloInstruction* operand : call.operands()) {
    if (!operand->shape().IsArray() || operand->shape().rank() == 0 || operand->shape().elements() == 0)
      return std::nullopt;
  }
  const absl::StatusOr<Dictionary> config = ParseDictionary(call.attributes().string(Attr::kBackendConfig));
  return config.ok() ? LapackReader(call, *config).Read(routine) : std::nullopt;
}

bool IsTridiagonalSolve(const HloInstruction& call) {
  if (TargetOf(call).empty() || call.operand_count() != 4) return false;
  const Shape& sides = call.operand(3)->shape();
  const PrimitiveType type = sides.element_type();
  if (RoutineOf(TargetOf(call), type) != "gtsv" || IsComplex(type) || sides.rank() < 2 || sides.elements() == 0)
    return false;
  const Shape diagonal(type, sides.dimensions().first(sides.rank() - 1)),
      info(S32, sides.dimensions().first(sides.rank() - 2));
  return Takes(call, {diagonal, diagonal, diagonal, ColumnMajor(sides)}) &&
         call.shape() == Shape({diagonal, diagonal, diagonal, ColumnMajor(sides), info});
}

bool IsSparseProduct(const HloInstruction& call) {
  if (TargetOf(call) != "cpu_csr_sparse_dense_ffi" || call.operand_count() != 4) return false;
  const PrimitiveType type = call.type(), index = call.operand(1)->type();
  const bool is_number = type == S32 || type == S64 || type == F32 || type == F64 || IsComplex(type);
  if (!is_number || (index != S32 && index != S64) || !call.shape().has_default_layout()) return false;
  const IntSpan values = call.operand(0)->dims(), dense = call.operand(3)->dims(), result = call.dims();
  if (values.size() != 1 || result.empty() || result.size() > 2 || dense.empty()) return false;
  return Takes(call, {Shape(type, values), Shape(index, {result[0] + 1}), Shape(index, values),
                      Shape(type, Joined({dense[0]}, result.subspan(1)))});
}

}  // namespace xla
