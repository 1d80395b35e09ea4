// What a call of LAPACK on a batch of matrices asks for.
#pragma once

#include <cstdint>

namespace xla::kernels {

// Each computes what the LAPACK routine beside it does. Its buffers are listed, operands first. Every array is
// row-major with the batch outermost, `pivots` and `info` are int32_t, and no result overlaps an operand.
// The order is that of the IR's enumeration of this name, as it is for Vectors.
enum class MatrixRoutine : uint8_t {
  kCholesky,         // potrf: a; factor, info
  kLu,               // getrf: a; factors, pivots, info
  kTriangularSolve,  // trsm: a, b; x
  kQr,               // geqrf: a; factors, taus
  kFormQ,            // orgqr: factors, taus; q
  kEigh,             // syevd: a; values, info, and vectors if there are any
  kSvd,              // gesdd: a; values, info, and u and adjoint(v) if there are vectors
};

struct MatrixProblem {
  enum Vectors : uint8_t { kNone, kThin, kFull };

  MatrixRoutine routine;
  bool is_double = false, is_complex = false;
  bool lower = false;  // Which triangle is read.
  bool left_side = false, unit_diagonal = false, transpose = false, conjugate = false;
  Vectors vectors = kNone;
  int64_t batch = 0, rows = 0, columns = 0;  // All are positive. For a solve they are those of b.
  int64_t reflectors = 0;                    // For kFormQ.
};

}  // namespace xla::kernels
