// What a CPU executable holds besides its code. The steps lie in one block of bytes without pointers, so that a saved
// executable and an exported program can hold them as they are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "xla/base/integers.h"
#include "xla/executable/trace.h"
#include "xla/ir/literal.h"
#include "xla/ir/opcode.h"
#include "xla/kernels/contraction.h"
#include "xla/kernels/matrix_problem.h"
#include "xla/kernels/scan.h"
#include "xla/kernels/sort.h"
#include "xla/kernels/sparse_product.h"

namespace xla::cpu {

template <typename T>
struct List {
  int64_t offset = 0;  // In the block.
  int64_t size = 0;

  absl::Span<const T> In(const char* block) const {
    return {reinterpret_cast<const T*>(block + offset), static_cast<size_t>(size)};
  }
};

struct BufferAddress {
  enum Space : uint8_t { kTemporary, kArgument, kResult, kConstant, kLocal };
  Space space;
  int64_t index;  // An offset among the temporaries or a trip's locals; in the other spaces, the number of an array.
};

// A step's buffers are its operands and then its results, unless a comment says otherwise.
namespace step {

// Its buffers are the function's.
struct CallFunction {
  int function = -1;
  int64_t tasks = 1;
  double cycles = 0;  // An estimate, for all tasks.
  bool one_call_per_thread = false;
};
// From the second buffer to the first.
struct Copy {
  int64_t bytes;
};
// Trips that can run at the same time. Each has locals of its own, with its number in the step's one buffer.
struct ParallelLoop {
  int64_t trips;
  double cycles;  // An estimate, for all.
  List<int> body = {};
  int64_t local_bytes = 0;
};
// Steps that do not depend on each other, as one job. It has no buffers of its own.
struct Concurrent {
  struct Member {
    int step = -1;
    int64_t most_parts = 1;  // That can be taken apart, by different threads.
    double cycles = 0;       // An estimate.
  };
  List<Member> members;
};
struct Seed {};
struct DeviceId {};
// A custom call or a feed.
struct HostCall {
  HloOpcode opcode;
  int64_t site;  // From 0.
  int64_t operands;
};
struct Communicate {
  List<int64_t> collective;  // See Collective::Encode.
  List<char> place;          // In the program, for errors.
};
// Kernels that answer JAX's custom calls. An exported program has no such calls, and is smaller without their code.
using Matrices = kernels::MatrixProblem;
using SparseProduct = kernels::SparseProblem;

// The rest have the arguments of the precompiled kernels (xla/kernels).
struct Contract {
  struct Part {
    int64_t a, b, c;  // Offsets.
    List<kernels::Axis> axes;
  };
  kernels::Arithmetic arithmetic;
  List<Part> parts;
  bool is_shifted;
  kernels::Axis masked;  // One more axis, unless its size is 0.
  bool masks_zeros;      // Whether the mask is one flag, which says that b is finite.
};
struct Scan {
  PrimitiveType type;
  kernels::ScanOperation operation;
  bool reverse;
  int64_t outer, length, inner;
  uint64_t initial_bits;
};
struct Fft {
  PrimitiveType type;
  bool inverse, real;
  int64_t batch;
  List<int64_t> lengths;
};
struct Sort {
  struct Key {
    int64_t operand, bytes;
    kernels::KeyOrder order;
    bool descending;
  };
  struct Payload {
    int64_t operand, bytes;  // The operand may be kPositions.
  };
  int64_t rows, length;
  List<Key> keys;
  List<Payload> payloads;
  int function = -1;  // The comparator, if there are no keys.
};
struct TopK {
  int64_t rows, length, k;
  Sort::Key key;
};

}  // namespace step

// One thing that the runtime does, when the plan or generated code asks for it.
struct Step {
  using Action = std::variant<step::CallFunction, step::Copy, step::ParallelLoop, step::Concurrent, step::Seed,
                              step::DeviceId, step::HostCall, step::Communicate, step::Matrices, step::SparseProduct,
                              step::Contract, step::Scan, step::Fft, step::Sort, step::TopK>;
  Action action;
  List<BufferAddress> buffers;

  // Which of the last kinds of action it has, those of library_kernels.h; or else a negative number.
  constexpr int library_kernel() const { return static_cast<int>(action.index() - Action(step::Contract()).index()); }
};

struct Plan {
  // Padding is written as zeros, so that equal plans have equal bytes.
  template <typename T>
  List<T> Append(absl::Span<const T> values) {
    const List<T> list = {RoundUp(std::ssize(block), alignof(T)), std::ssize(values)};
    block.resize(list.offset + values.size() * sizeof(T));
    for (T* place = reinterpret_cast<T*>(block.data() + list.offset); const T& value : values) Store(place++, value);
    return list;
  }
  template <typename T>
  absl::Span<const T> operator[](List<T> list) const {
    return list.In(block.data());
  }

  std::string block;
  List<Step> steps;
  List<int> main;  // The steps that a run takes, in order.
  std::vector<std::string> function_names;
  std::vector<TraceLabel> labels;  // By step.
  std::vector<Literal> constants;
  int64_t temporary_bytes = 0;
  std::string largest_temporaries;
  bool flush_subnormals = false;

 private:
  template <typename T>
  static void Store(T* place, const T& value) {
    __builtin_clear_padding(new (place) T(value));
  }
  static void Store(Step* place, const Step& step) {
    place->buffers = step.buffers;
    std::visit([&]<typename T>(const T& action) { __builtin_clear_padding(&place->action.emplace<T>(action)); },
               step.action);
  }
};

std::string ToString(const Plan& plan);

}  // namespace xla::cpu
