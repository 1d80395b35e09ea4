#include "xla/backends/cuda/schedule/loop_kernel.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

namespace xla::gpu {
namespace {

using loops::Function, loops::Op;

// A launch in a graph takes about as long as this many passes of a block over shared memory.
constexpr int64_t kMaxPasses = 8;
constexpr int kMaxThreadsByChoice = 512;  // More would leave each thread few registers.
constexpr size_t kMaxKernels = 256;
constexpr size_t kMaxBuffers = 400;
// A longer trip repays its launches, and its inner loops are better off with only the threads that they need.
constexpr double kMaxPassesPerTrip = 1024;
constexpr double kPassesPerLaunch = 1 << 14;  // Some milliseconds.

bool Has(const Kernel& kernel, OpKind kind) { return std::ranges::count(kernel.function.ops, kind, &Op::kind) > 0; }

// One multiprocessor is slow at many atomic accesses that meet.
bool Scatters(const Kernel& kernel) {
  return Has(kernel, OpKind::kAtomicStore) || Has(kernel, OpKind::kCompareExchange);
}

// The most that a thread runs any operation of the block, as far as its loops have constant bounds.
double MostRepeats(const Function& function, int block = 0) {
  double most = 1;
  for (const Value value : function.blocks[block].ops) {
    const Op& op = function.ops[value];
    if (op.body < 0) continue;
    const Op* end = op.kind == OpKind::kFor ? &function.ops[op.operands[1]] : nullptr;
    const int64_t trips = end && end->kind == OpKind::kConstant ? end->numbers[0] / op.numbers[0] : 1;
    most = std::max(most, static_cast<double>(trips) * MostRepeats(function, op.body));
  }
  return most;
}

// Writes a function again. In the outer one, each kMark stands for a kernel: its number is the kernel's, and its
// operands are the thread's number, the block's, and the buffers.
class Splicer {
 public:
  Splicer(const Function& outer, absl::Span<const Kernel* const> kernels) : kernels_(kernels) {
    result_ = {.buffers = outer.buffers, .ops = {}, .blocks = {{}}, .threads = outer.threads, .scalars = outer.scalars};
    Source source = {outer, std::vector<Value>(outer.ops.size())};
    CopyOps(source, 0, 0);
  }
  Function Finish() { return std::move(result_); }

 private:
  struct Source {
    const Function& function;
    std::vector<Value> copies;
    const Kernel* kernel = nullptr;
    Values given = {};
  };

  Value Add(Op op) {
    result_.ops.push_back(std::move(op));
    return static_cast<Value>(result_.ops.size()) - 1;
  }

  void CopyOps(Source& from, int from_block, int block) {
    for (const Value value : from.function.blocks[from_block].ops) {
      Op op = from.function.ops[value];
      for (Value& operand : op.operands) operand = from.copies[operand];
      if (op.kind == OpKind::kMark) {
        const Kernel& kernel = *kernels_[op.numbers[0]];
        Source inner = {kernel.function, std::vector<Value>(kernel.function.ops.size()), &kernel, op.operands};
        CopyOps(inner, 0, block);
      } else if (const Value given = from.kernel ? Adapt(from, op) : kNoValue; given != kNoValue) {
        from.copies[value] = given;
      } else {
        if (op.body >= 0) op.body = CopyBlock(from, op.body);
        result_.blocks[block].ops.push_back(from.copies[value] = Add(std::move(op)));
      }
    }
  }

  int CopyBlock(Source& from, int number) {
    const loops::Block& old = from.function.blocks[number];
    const auto block = static_cast<int>(result_.blocks.size());
    result_.blocks.emplace_back();
    for (const Value value : old.carried)
      result_.blocks[block].carried.push_back(from.copies[value] = Add(from.function.ops[value]));
    CopyOps(from, number, block);
    for (const Value value : old.yields) result_.blocks[block].yields.push_back(from.copies[value]);
    return block;
  }

  // What the outer function gives in the place of a kernel's operation; or else that is changed to suit its new home.
  Value Adapt(const Source& from, Op& op) {
    if (op.kind == OpKind::kThreadId || op.kind == OpKind::kBlockId) return from.given[op.kind == OpKind::kBlockId];
    if (op.kind == OpKind::kScalar) op = {OpKind::kConstant, {S64}, {}, {from.kernel->scalars[op.numbers[0]]}};
    if (op.kind == OpKind::kBarrier && from.function.threads < result_.threads) op.numbers = {from.function.threads};
    if (op.kind != OpKind::kBuffer) return kNoValue;
    const auto buffer = from.function.buffers.begin() + op.numbers[0];
    if (buffer->is_argument())
      return from
          .given[2 + std::count_if(from.function.buffers.begin(), buffer, std::mem_fn(&loops::Buffer::is_argument))];
    op.numbers[0] = std::ssize(result_.buffers);
    result_.buffers.push_back(*buffer);
    return kNoValue;
  }

  absl::Span<const Kernel* const> kernels_;
  Function result_;
};

// What a loop's kernels need together.
struct Survey {
  void Add(const SerialSteps& steps) {
    for (const SerialStep& step : steps) {
      for (const SerialSteps& part : step.parts) Add(part);
      if (!step.kernel) continue;
      const Function& function = step.kernel->function;
      ++kernels;
      const bool has_barrier = Has(*step.kernel, OpKind::kBarrier);
      if ((has_barrier || Has(*step.kernel, OpKind::kWarpShuffle)) && function.threads % kWarpSize != 0)
        is_possible = false;
      const int64_t wanted =
          std::min<int64_t>(RoundUp(step.kernel->blocks * function.threads, kWarpSize), kMaxThreadsByChoice);
      threads = std::max(threads, has_barrier ? function.threads : static_cast<int>(wanted));
      for (const loops::Buffer& buffer : function.buffers) shared_bytes += RoundUp(buffer.shared_bytes, 16);
      buffers.insert(step.kernel->buffers.begin(), step.kernel->buffers.end());
      written.merge(step.kernel->WrittenBuffers());
      if (step.kernel->has_idle_readers) read_idly.merge(step.kernel->WrittenBuffers());
    }
  }

  // Blocks that have barriers take turns. Others stand side by side.
  int64_t Passes(const Kernel& kernel) const {
    return Has(kernel, OpKind::kBarrier) ? kernel.blocks : CeilDiv(kernel.blocks * kernel.function.threads, threads);
  }

  double Passes(const SerialSteps& steps) {
    double total = 1;
    for (const SerialStep& step : steps) {
      if (step.kernel && Passes(*step.kernel) > (Scatters(*step.kernel) ? 1 : kMaxPasses)) is_possible = false;
      total += step.kernel ? static_cast<double>(Passes(*step.kernel)) * MostRepeats(step.kernel->function) : 0;
      for (const SerialSteps& part : step.parts)
        total += Passes(part) * static_cast<double>(std::max<int64_t>(step.trips, 1));
    }
    return total;
  }

  bool is_possible = true;
  size_t kernels = 0;
  int threads = kWarpSize;
  int64_t shared_bytes = 0;
  std::set<BufferId> buffers, written;
  std::set<BufferId> read_idly;  // These stay in global memory, so that any race in shared memory is a fault.
};

class LoopKernelEmitter {
 public:
  LoopKernelEmitter(const SerialLoop& loop, const Survey& survey, absl::FunctionRef<int64_t(BufferId)> bytes_of,
                    KernelSequence& sequence)
      : loop_(loop), survey_(survey), bytes_of_(bytes_of), sequence_(sequence), b_(1, survey.threads) {}

  void Run() {
    PlaceBuffers();
    MoveState(/*inward=*/true);
    const Value limit = b_.AddScalar(), count = b_.AddBuffer(sizeof(int64_t));
    b_.Store(count, Index::kZero, b_.Integer(0));
    b_.Barrier();
    b_.While([&] {
      Emit(loop_.condition);
      const Value trip = b_.Load(count, S64, Index::kZero);
      Value goes_on = b_.Compare(ComparisonDirection::kLt, trip, limit);
      if (loop_.predicate) goes_on = b_.Both(goes_on, Read(*loop_.predicate, PRED));
      b_.Append({OpKind::kBreakUnless, {}, {goes_on}});
      b_.Store(count, Index::kZero, b_.Binary(HloOpcode::kAdd, trip, b_.Integer(1)));
      Emit(loop_.body);
      Synchronize();
    });
    MoveState(/*inward=*/false);
    Kernel kernel = b_.FinishKernel();
    kernel.function = Splicer(kernel.function, kernels_).Finish();
    sequence_.kernels.push_back(std::move(kernel));
  }

 private:
  // The program's temporaries overlap each other, so a trip's get memory of their own.
  void PlaceBuffers() {
    std::vector<BufferId> written(survey_.written.begin(), survey_.written.end());
    std::ranges::stable_sort(written, {}, bytes_of_);
    int64_t room = kMaxSharedBytes - survey_.shared_bytes;
    for (const BufferId buffer : written) {
      const int64_t bytes = RoundUp(std::max<int64_t>(bytes_of_(buffer), 1), 16);
      const bool lasts = std::ranges::count(loop_.state, buffer) > 0 || buffer == loop_.predicate;
      if (bytes <= room && !survey_.read_idly.contains(buffer)) {
        room -= bytes;
        places_[buffer] = b_.AddShared(bytes);
        if (lasts) moved_.push_back(buffer);
      } else {
        places_[buffer] = b_.Argument(lasts ? buffer : sequence_.AddScratch(bytes));
      }
    }
    for (const BufferId buffer : survey_.buffers) PlaceOf(buffer);
  }

  Value PlaceOf(BufferId buffer) {
    return places_.contains(buffer) ? places_[buffer] : places_[buffer] = b_.Argument(buffer);
  }

  void MoveState(bool inward) {
    for (const BufferId buffer : moved_) {
      const PrimitiveType unit = bytes_of_(buffer) % 4 == 0 ? U32 : U8;
      const Value global = b_.Argument(buffer), shared = places_[buffer];
      ForThreads(bytes_of_(buffer) / ByteWidth(unit),
                 [&](Index i) { b_.Store(inward ? shared : global, i, b_.Load(inward ? global : shared, unit, i)); });
    }
  }

  void ForThreads(int64_t count, absl::FunctionRef<void(Index)> body) {
    if (count == 0) return;
    b_.Repeat(CeilDiv(count, survey_.threads), {}, [&](Index pass, const Values&) {
      const Index i = b_.pool().Add(b_.thread(), pass, survey_.threads);
      b_.When(b_.IsBelow(i, count), [&] { body(i); });
      return Values{};
    });
  }

  void Synchronize() {
    if (!read_.empty() || !written_.empty()) b_.Barrier();
    read_.clear();
    written_.clear();
  }

  // A barrier comes first, if these accesses would race with those since the last one.
  void Access(absl::Span<const BufferId> used, const std::set<BufferId>& written) {
    if (std::ranges::any_of(
            used, [&](BufferId x) { return written_.contains(x) || (written.contains(x) && read_.contains(x)); }))
      Synchronize();
    for (const BufferId buffer : used) {
      if (survey_.written.contains(buffer)) (written.contains(buffer) ? written_ : read_).insert(buffer);
    }
  }

  // For control flow. Both ways start with no access outstanding.
  Value Read(BufferId buffer, PrimitiveType type) {
    Access({buffer}, {});
    b_.Fence();
    const Value value = b_.Load(PlaceOf(buffer), type, Index::kZero);
    Synchronize();
    return value;
  }

  void Emit(const SerialSteps& steps) {
    for (const SerialStep& step : steps) {
      if (step.kernel) {
        Emit(*step.kernel);
      } else if (step.trips > 0) {
        Synchronize();
        b_.Fence();
        b_.Repeat(step.trips, {}, [&](Index, const Values&) { return EmitPart(step.parts[0]), Values{}; });
      } else {
        Value chosen = Read(step.selector, step.selector_type);
        if (step.selector_type == PRED) chosen = b_.Elementwise(HloOpcode::kNot, PRED, {chosen});
        // A negative index is a huge unsigned one, and takes the last branch too.
        chosen = b_.Binary(HloOpcode::kMinimum, b_.Convert(chosen, U32), b_.Constant({U32}, step.parts.size() - 1));
        for (size_t i = 0; i < step.parts.size(); ++i)
          b_.If(b_.Compare(ComparisonDirection::kEq, chosen, b_.Constant({U32}, i)), [&] { EmitPart(step.parts[i]); });
      }
    }
  }

  void EmitPart(const SerialSteps& steps) {
    b_.Fence();
    Emit(steps);
    Synchronize();
  }

  void Emit(const Kernel& kernel) {
    Access(kernel.buffers, kernel.WrittenBuffers());
    const int threads = kernel.function.threads;
    const auto mark = [&](Index thread, Index block) {
      Values operands = {b_.Materialize(thread, S32), b_.Materialize(block, S32)};
      for (const BufferId buffer : kernel.buffers) operands.push_back(places_[buffer]);
      b_.Append({OpKind::kMark, {}, operands, {std::ssize(kernels_)}});
      kernels_.push_back(&kernel);
    };
    if (!Has(kernel, OpKind::kBarrier))
      return ForThreads(kernel.blocks * threads,
                        [&](Index i) { mark(b_.pool().Mod(i, threads), b_.pool().Div(i, threads)); });
    b_.Repeat(kernel.blocks, {}, [&](Index block, const Values&) {
      b_.When(b_.IsBelow(b_.thread(), threads), [&] { mark(b_.thread(), block); });
      b_.Barrier();  // Before its own shared memory is used again.
      return Values{};
    });
    read_.clear();
    written_.clear();
  }

  const SerialLoop& loop_;
  const Survey& survey_;
  absl::FunctionRef<int64_t(BufferId)> bytes_of_;
  KernelSequence& sequence_;
  KernelBuilder b_;
  std::map<BufferId, Value> places_;
  std::vector<BufferId> moved_;         // The state that is in shared memory.
  std::set<BufferId> read_, written_;   // Since the last barrier.
  std::vector<const Kernel*> kernels_;  // By the number of their mark.
};

}  // namespace

void AddCopy(BufferId to, BufferId from, int64_t bytes, SerialSteps& steps) {
  if (bytes == 0 || to == from) return;
  const PrimitiveType unit = bytes % 8 == 0 ? U64 : bytes % 4 == 0 ? U32 : U8;
  steps.push_back({ThreadForEach(bytes / ByteWidth(unit), [&](KernelBuilder& b, Index i) {
    b.Store(b.Argument(to), i, b.Load(b.Argument(from), unit, i));
  })});
}

std::optional<int64_t> TryEmitLoopKernel(const SerialLoop& loop, absl::FunctionRef<int64_t(BufferId)> bytes_of,
                                         KernelSequence& sequence) {
  Survey survey;
  survey.Add(loop.condition);
  survey.Add(loop.body);
  const double passes = survey.Passes(loop.condition) + survey.Passes(loop.body);
  if (!survey.is_possible || survey.kernels > kMaxKernels || survey.buffers.size() > kMaxBuffers ||
      survey.shared_bytes > kMaxSharedBytes || passes > kMaxPassesPerTrip)
    return std::nullopt;
  LoopKernelEmitter(loop, survey, bytes_of, sequence).Run();
  return static_cast<int64_t>(kPassesPerLaunch / passes);
}

}  // namespace xla::gpu
