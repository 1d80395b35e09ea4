// Checks each routine against its definition. python/tests/lapack_test.py compares with LAPACK's own results.
#include "xla/kernels/small_matrices.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <deque>
#include <limits>
#include <numbers>
#include <vector>

#include "gtest/gtest.h"
#include "xla/kernels/small_matrices_ukernel.h"
#include "xla/kernels/test_support.h"

namespace xla::kernels {
namespace {

using enum MatrixRoutine;
using Number = std::complex<double>;

constexpr std::pair<int64_t, int64_t> kSizes[] = {{1, 1}, {2, 2}, {3, 3}, {1, 4},   {5, 1},
                                                  {7, 3}, {5, 9}, {8, 8}, {16, 16}, {19, 19}};

struct Dense {
  Number& operator()(int64_t i, int64_t j) { return elements[i * columns + j]; }
  Number operator()(int64_t i, int64_t j) const { return elements[i * columns + j]; }

  int64_t rows, columns;
  std::vector<Number> elements = std::vector<Number>(rows * columns);
};
using Arrays = std::vector<Dense>;  // The operands or the results for one matrix of a batch.

Dense Make(int64_t rows, int64_t columns, auto element) {
  Dense a = {rows, columns};
  for (int64_t i = 0; i < rows * columns; ++i) a.elements[i] = element(i / columns, i % columns);
  return a;
}

Dense Identity(int64_t n) {
  return Make(n, n, [](int64_t i, int64_t j) { return i == j; });
}

Dense Adjoint(const Dense& a) {
  return Make(a.columns, a.rows, [&](int64_t i, int64_t j) { return conj(a(j, i)); });
}

Dense Diagonal(const Dense& values, int64_t rows, int64_t columns) {
  return Make(rows, columns, [&](int64_t i, int64_t j) { return i == j ? values(0, i) : 0; });
}

Dense Triangle(const Dense& a, bool lower, bool unit_diagonal = false) {
  return Make(a.rows, a.columns, [&](int64_t i, int64_t j) {
    return i == j && unit_diagonal ? 1 : i == j || (i > j) == lower ? a(i, j) : 0;
  });
}

Dense Hermitian(const Dense& a, bool lower) {
  return Make(a.rows, a.rows, [&](int64_t i, int64_t j) {
    return i == j ? a(i, i).real() : (i > j) == lower ? a(i, j) : conj(a(j, i));
  });
}

// Over the columns of `a` and the rows of `b` that both have.
Dense operator*(const Dense& a, const Dense& b) {
  return Make(a.rows, b.columns, [&](int64_t i, int64_t j) {
    Number sum = 0;
    for (int64_t k = 0; k < std::min(a.columns, b.rows); ++k) sum += a(i, k) * b(k, j);
    return sum;
  });
}

template <typename Parameter>
class SmallMatrices : public testing::Test {
 protected:
  using T = decltype(std::real(Parameter()));
  static constexpr bool kIsComplex = sizeof(Parameter) > sizeof(T);
  using Limits = std::numeric_limits<T>;

  struct Result {
    int64_t rows, columns;
    enum { kNumbers, kReals, kIntegers } kind = kNumbers;
  };
  static constexpr Result kInfo = {1, 1, Result::kIntegers};

  Dense Random(int64_t rows, int64_t columns) {
    return Make(rows, columns, [&](auto...) { return Number(T(dice_.Real()), kIsComplex ? T(dice_.Real()) : 0); });
  }

  // Either triangle makes a matrix that is positive definite and well conditioned.
  std::vector<Arrays> Dominant(int64_t n, int count) {
    std::vector<Arrays> batch;
    while (count-- > 0) {
      const Dense a = Random(n, n);
      batch.push_back({Make(n, n, [&](int64_t i, int64_t j) { return i == j ? a(i, j) + 3.0 : a(i, j) / (1.0 * n); })});
    }
    return batch;
  }

  // More than any vector has lanes.
  std::vector<Arrays> Awkward(int64_t rows, int64_t columns) {
    const Dense a = Random(rows, columns), line = Random(1, std::max(rows, columns));
    const auto graded = [&](int64_t i) { return std::pow(1e-12, static_cast<double>(i) / (rows + columns)); };
    std::vector<Arrays> batch = {{a}};
    const auto add = [&](auto element) { batch.push_back({Make(rows, columns, element)}); };
    add([&](auto...) { return 0; });
    add([&](auto...) { return 1; });
    add([&](auto i, auto j) { return i == j ? -2 : 0; });
    add([&](auto i, auto j) { return i == j ? a(i, j) : 0; });
    add([&](auto i, auto j) { return i + j == rows - 1; });
    add([&](auto i, auto j) { return std::abs(i - j) == 1; });
    add([&](auto i, auto j) { return j == i + 1 || (i == j && i % 3 != 1) ? a(i, j) : 0; });
    add([&](auto i, auto j) {
      return i == j ? std::abs(2 * i + 1 - rows) / 2.0 : std::abs(i - j) == 1;
    });  // Wilkinson's.
    add([&](auto i, auto j) { return line(0, i) * conj(line(0, j)); });
    add([&](auto i, auto j) { return line(0, i) * conj(line(0, j)) + (i == j ? 1.0 : 0.0); });
    add([&](auto i, auto j) { return a(i / 2, j); });
    add([&](auto i, auto j) { return j == 0 ? 0 : a(i, j); });
    add([&](auto i, auto j) { return a(i, j) * graded(i + j); });
    add([&](auto i, auto j) { return a(i, j) * graded(rows + columns - i - j); });
    add([&](auto i, auto j) { return a(i, j) * std::pow(1e-30, std::abs(dice_.Real())); });
    add([&](auto i, auto j) { return a(i, j) * (Limits::max() / 1e3); });
    add([&](auto i, auto j) { return a(i, j) * (Limits::min() * 1e3); });
    add([&](auto i, auto j) { return i == j ? 1 : a(i, j) * (Limits::epsilon() * 2.0); });
    return batch;
  }

  // Runs the batch in each context, and gives `check` each matrix's operands and results. Alone, in just the promised
  // working memory, a matrix must give the same bits.
  void ForEachResult(MatrixProblem problem, const std::vector<Arrays>& batch, const std::vector<Result>& results,
                     absl::FunctionRef<void(const Arrays&, const Arrays&)> check) {
    problem.is_double = sizeof(T) == 8;
    problem.is_complex = kIsComplex;
    const Dense& sized = batch[0][problem.routine == kTriangularSolve];
    problem.rows = sized.rows;
    problem.columns = sized.columns;
    for (const Context& context : TestContexts()) {
      SCOPED_TRACE(Describe(context) << ", " << problem.rows << " by " << problem.columns);
      problem.batch = std::ssize(batch);
      const std::vector<Arrays> together = Run(batch, results, [&](void* const* buffers) {
        EXPECT_EQ(RunOnMatrices(context, problem, buffers), absl::OkStatus());
      });
      problem.batch = 1;
      const auto& loops = TableFor<MatrixLoops<T>>(*context.machine);
      Guarded<T> work(WorkVectors(problem) * loops.lanes);
      for (size_t i = 0; i < batch.size(); ++i) {
        SCOPED_TRACE(testing::Message() << "matrix " << i);
        const Arrays alone =
            Run({batch[i]}, results, [&](void* const* buffers) { loops.run(problem, buffers, 0, work.data()); })[0];
        for (size_t k = 0; k < alone.size(); ++k) {
          const std::vector<Number>& elements = alone[k].elements;
          ASSERT_EQ(std::memcmp(elements.data(), together[i][k].elements.data(), elements.size() * sizeof(Number)), 0);
        }
        if (!context.thread_pool) check(batch[i], alone);
      }
    }
  }

  // Relative to the largest element.
  static void ExpectNear(const Dense& actual, const Dense& expected) {
    ASSERT_EQ(actual.elements.size(), expected.elements.size());
    double size = Limits::min();
    for (const Number x : expected.elements) size = std::max(size, abs(x));
    const double tolerance = size * Limits::epsilon() * 4 * (expected.rows + expected.columns + 2);
    for (size_t i = 0; i < actual.elements.size(); ++i)
      ASSERT_LE(abs(actual.elements[i] - expected.elements[i]), tolerance) << "element " << i;
  }

  static void ExpectOrthonormal(const Dense& q) { ExpectNear(Adjoint(q) * q, Identity(q.columns)); }

 private:
  std::vector<Arrays> Run(const std::vector<Arrays>& batch, const std::vector<Result>& results,
                          absl::FunctionRef<void(void* const*)> kernel) {
    std::deque<GuardedMemory> memory;
    std::vector<void*> buffers;
    const auto add = [&](int64_t bytes) {
      return buffers.emplace_back(memory.emplace_back(batch.size() * bytes).data());
    };
    for (size_t k = 0; k < batch[0].size(); ++k) {
      T* next = static_cast<T*>(add(batch[0][k].elements.size() * sizeof(Parameter)));
      for (const Arrays& operands : batch) {
        for (const Number x : operands[k].elements) {
          *next++ = static_cast<T>(x.real());
          if (kIsComplex) *next++ = static_cast<T>(x.imag());
        }
      }
    }
    constexpr size_t kBytes[] = {sizeof(Parameter), sizeof(T), sizeof(int32_t)};
    for (const Result& result : results) add(result.rows * result.columns * kBytes[result.kind]);
    kernel(buffers.data());
    std::vector<Arrays> all(batch.size());
    for (size_t k = batch[0].size(); const Result& result : results) {
      const void* buffer = buffers[k++];
      for (int64_t next = 0; Arrays& arrays : all) {
        arrays.push_back(Make(result.rows, result.columns, [&](auto...) -> Number {
          if (result.kind == Result::kIntegers) return static_cast<const int32_t*>(buffer)[next++];
          const Number x = result.kind == Result::kReals ? Number(static_cast<const T*>(buffer)[next++])
                                                         : Number(static_cast<const Parameter*>(buffer)[next++]);
          return x == x ? x : std::numeric_limits<double>::quiet_NaN();
        }));
      }
    }
    return all;
  }

  Dice dice_;
};

using NumberTypes = testing::Types<float, double, std::complex<float>, std::complex<double>>;
TYPED_TEST_SUITE(SmallMatrices, NumberTypes);

TYPED_TEST(SmallMatrices, Cholesky) {
  for (const int64_t n : {1, 2, 5, 16, 19}) {
    std::vector<Arrays> batch = this->Dominant(n, 5);
    batch[1][0](n / 2, n / 2) = -1;
    batch[3][0](n / 2, n / 2) = std::numeric_limits<double>::quiet_NaN();
    for (const bool lower : {false, true}) {
      const auto check = [&](const Arrays& in, const Arrays& out) {
        const bool is_definite = in[0](n / 2, n / 2).real() > 0;
        EXPECT_EQ(out[1](0, 0).real(), is_definite ? 0 : n / 2 + 1);
        this->ExpectNear(Triangle(out[0], !lower, true), Triangle(in[0], !lower, true));
        const Dense factor = lower ? Triangle(out[0], true) : Adjoint(Triangle(out[0], false));
        if (is_definite) this->ExpectNear(factor * Adjoint(factor), Hermitian(in[0], lower));
      };
      this->ForEachResult({.routine = kCholesky, .lower = lower}, batch, {{n, n}, this->kInfo}, check);
    }
  }
}

TYPED_TEST(SmallMatrices, Lu) {
  for (const auto [m, n] : kSizes) {
    const int64_t steps = std::min(m, n);
    const auto check = [&](const Arrays& in, const Arrays& out) {
      Dense swapped = in[0];
      int64_t first_zero = 0;
      for (int64_t k = 0; k < steps; ++k) {
        for (int64_t j = 0; j < n; ++j) std::swap(swapped(k, j), swapped(out[1](0, k).real() - 1, j));
        for (int64_t i = k + 1; i < m; ++i) EXPECT_LE(abs(out[0](i, k)), this->kIsComplex ? 1.415 : 1);
        if (first_zero == 0 && out[0](k, k) == 0.0) first_zero = k + 1;
      }
      EXPECT_EQ(out[2](0, 0).real(), first_zero);
      this->ExpectNear(Triangle(out[0], true, true) * Triangle(out[0], false), swapped);
    };
    this->ForEachResult({.routine = kLu}, this->Awkward(m, n),
                        {{m, n}, {1, steps, TestFixture::Result::kIntegers}, this->kInfo}, check);
  }
}

TYPED_TEST(SmallMatrices, TriangularSolve) {
  for (const auto [n, count] : {std::pair(1, 1), {3, 17}, {8, 8}, {19, 1}, {11, 3}}) {
    for (int flags = 0; flags < 24; ++flags) {
      const MatrixProblem problem = {.routine = kTriangularSolve,
                                     .lower = (flags & 1) != 0,
                                     .left_side = (flags & 2) != 0,
                                     .unit_diagonal = (flags & 4) != 0,
                                     .transpose = flags >= 8,
                                     .conjugate = flags >= 16};
      const int64_t rows = problem.left_side ? n : count, columns = problem.left_side ? count : n;
      std::vector<Arrays> batch = this->Dominant(n, 3);
      for (Arrays& operands : batch) operands.push_back(this->Random(rows, columns));
      this->ForEachResult(problem, batch, {{rows, columns}}, [&](const Arrays& in, const Arrays& out) {
        const Dense triangle = Triangle(in[0], problem.lower, problem.unit_diagonal);
        const Dense a = problem.conjugate ? Adjoint(triangle) : Make(n, n, [&](int64_t i, int64_t j) {
          return problem.transpose ? triangle(j, i) : triangle(i, j);
        });
        this->ExpectNear(problem.left_side ? a * out[0] : out[0] * a, in[1]);
      });
    }
  }
}

TYPED_TEST(SmallMatrices, Qr) {
  for (const auto [m, n] : kSizes) {
    const int64_t steps = std::min(m, n);
    const auto check = [&](const Arrays& in, const Arrays& out) {
      const Dense padded = Make(m, m, [&](int64_t i, int64_t j) { return j < n ? out[0](i, j) : 0; });
      this->ForEachResult({.routine = kFormQ, .reflectors = steps}, {{padded, out[1]}}, {{m, m}},
                          [&](const Arrays&, const Arrays& q) {
                            this->ExpectOrthonormal(q[0]);
                            this->ExpectNear(q[0] * Triangle(out[0], false), in[0]);
                          });
    };
    if (m < 16) this->ForEachResult({.routine = kQr}, this->Awkward(m, n), {{m, n}, {1, steps}}, check);
  }
}

TYPED_TEST(SmallMatrices, Eigh) {
  for (const int64_t n : {1, 2, 3, 8, 17}) {
    const bool lower = n % 2 == 0;
    const auto check = [&](const Arrays& in, const Arrays& out) {
      EXPECT_EQ(out[1](0, 0), 0.0);
      EXPECT_TRUE(std::ranges::is_sorted(out[0].elements, {}, [](Number x) { return x.real(); }));
      this->ExpectOrthonormal(out[2]);
      this->ExpectNear(out[2] * Diagonal(out[0], n, n) * Adjoint(out[2]), Hermitian(in[0], lower));
    };
    this->ForEachResult({.routine = kEigh, .lower = lower, .vectors = MatrixProblem::kFull}, this->Awkward(n, n),
                        {{1, n, TestFixture::Result::kReals}, this->kInfo, {n, n}}, check);
  }
}

TYPED_TEST(SmallMatrices, Svd) {
  for (const auto [m, n] : kSizes) {
    for (const auto vectors : {MatrixProblem::kThin, MatrixProblem::kFull}) {
      const int64_t count = std::min(m, n);
      const bool is_full = vectors == MatrixProblem::kFull;
      if (is_full && m == n) continue;
      const int64_t left = is_full ? m : count, right = is_full ? n : count;
      const auto check = [&](const Arrays& in, const Arrays& out) {
        EXPECT_EQ(out[1](0, 0), 0.0);
        EXPECT_TRUE(std::ranges::is_sorted(out[0].elements, {}, [](Number x) { return -x.real(); }));
        EXPECT_FALSE(std::signbit(out[0].elements.back().real()));
        this->ExpectOrthonormal(out[2]);
        this->ExpectOrthonormal(Adjoint(out[3]));
        this->ExpectNear(out[2] * Diagonal(out[0], left, right) * out[3], in[0]);
      };
      this->ForEachResult({.routine = kSvd, .vectors = vectors}, this->Awkward(m, n),
                          {{1, count, TestFixture::Result::kReals}, this->kInfo, {m, left}, {right, n}}, check);
    }
  }
}

TYPED_TEST(SmallMatrices, ConvergesWhereValuesDifferOnlyInTheirLastBits) {
  std::vector<Arrays> batch;
  for (int k = 0; k < 400; ++k) {
    const double diagonal = 1 + k % 20 / 20.0, beside = TestFixture::Limits::epsilon() * std::pow(1.15, k / 20);
    batch.push_back({Make(2, 2, [&](int64_t i, int64_t j) { return i == j ? diagonal : i < j ? beside : 0; })});
  }
  for (const MatrixRoutine routine : {kEigh, kSvd}) {
    this->ForEachResult({.routine = routine}, batch, {{1, 2, TestFixture::Result::kReals}, this->kInfo},
                        [](const Arrays&, const Arrays& out) { EXPECT_EQ(out[1](0, 0), 0.0); });
  }
}

// The eigenvalues of a second difference are known, and so are those of a diagonal matrix, whatever their range.
TYPED_TEST(SmallMatrices, ValuesAloneBesideMatricesThatAreNotFinite) {
  constexpr int64_t kSize = 6;
  const Dense difference =
      Make(kSize, kSize, [](int64_t i, int64_t j) { return i == j ? 2 : -(std::abs(i - j) == 1); });
  const Dense sines =
      Make(1, kSize, [](int64_t, int64_t k) { return 2 - 2 * cos((k + 1) * std::numbers::pi / (kSize + 1)); });
  const Dense powers = Make(1, kSize, [](int64_t, int64_t k) { return std::ldexp(1.0, 32 * k - 80); });
  std::vector<Arrays> batch(4, {difference});
  batch[0][0](3, 1) = std::numeric_limits<double>::quiet_NaN();
  batch[2][0](4, 4) = std::numeric_limits<double>::infinity();
  batch[3][0] = Diagonal(powers, kSize, kSize);
  for (const MatrixRoutine routine : {kEigh, kSvd}) {
    const auto check = [&](const Arrays& in, const Arrays& out) {
      Dense values = out[0];
      if (routine == kSvd) std::ranges::reverse(values.elements);
      if (&in == &batch[1]) return this->ExpectNear(values, sines);
      if (&in == &batch[3]) return [&] { EXPECT_EQ(values.elements, powers.elements); }();
      for (const Number x : values.elements) EXPECT_NE(x, x);
    };
    this->ForEachResult({.routine = routine, .lower = true}, batch,
                        {{1, kSize, TestFixture::Result::kReals}, this->kInfo}, check);
  }
}

}  // namespace
}  // namespace xla::kernels
