#include "xla/backends/cuda/conv_algorithm_picker.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "xla/backends/cuda/runtime/convolution.h"
#include "xla/backends/cuda/runtime/platform.h"
#include "xla/base/status.h"
#include "xla/passes/rewriter.h"
#include "xla/runtime/stream.h"

namespace xla::gpu {
namespace {

// A stray access is usually within a tile or a row of its array.
constexpr int64_t kGuardBytes = 64 << 10;
// Every float type reads this as NaN, so a read of a guard, or an element left unwritten, spoils the result.
constexpr unsigned char kGuardByte = 0xff;
// An algorithm that wants more of the device's memory than this would crowd out the program's own arrays.
constexpr int kMemoryPerScratchByte = 16;
constexpr int kTimedRuns = 2;
constexpr size_t kMaxRememberedChoices = 4096;

// As a part of the largest element. Transforms such as Winograd's lose digits, but a fault is wrong in the first.
double Tolerance(PrimitiveType type) { return type == F64 ? 1e-8 : type == F32 ? 2e-3 : 5e-2; }

// Device memory between two guards.
class GuardedMemory {
 public:
  GuardedMemory(Device& device, int64_t bytes)
      : bytes_(bytes), buffer_(std::make_shared<const Shape>(U8, Ints{bytes + 2 * kGuardBytes}), device) {}

  absl::Status Allocate() { return buffer_.Allocate(buffer_.device().platform().allocator()); }
  std::byte* data() const { return static_cast<std::byte*>(buffer_.data()) + kGuardBytes; }
  int64_t bytes() const { return bytes_; }

  // The guards and all between them.
  absl::Status Reset(GpuStream& stream) const {
    return XLA_CU(stream.context(), cuMemsetD8Async, DevicePointer(buffer_.data()), kGuardByte, buffer_.shape().bytes(),
                  stream.handle());
  }

  absl::StatusOr<bool> GuardsAreIntact(GpuStream& stream) const {
    std::vector<unsigned char> guards(2 * kGuardBytes);
    RETURN_IF_ERROR(stream.Download(guards.data(), buffer_.data(), kGuardBytes));
    RETURN_IF_ERROR(stream.Download(guards.data() + kGuardBytes, data() + bytes_, kGuardBytes));
    return std::ranges::count(guards, kGuardByte) == std::ssize(guards);
  }

 private:
  const int64_t bytes_;
  Buffer buffer_;
};

// Multiples of 1/8 around zero, which every type holds exactly and whose sums stay small.
Literal RandomOperand(PrimitiveType type, int64_t count, int seed) {
  constexpr int kValues = 17;
  Literal values(Shape(type, {kValues}));
  for (int i = 0; i < kValues; ++i) values.SetDouble(i, (i - 8) / 8.0);
  Literal operand(Shape(type, {count}));
  std::byte* next = operand.mutable_untyped_data();
  const int width = ByteWidth(type);
  // The sequences of a congruential generator are multiples of each other, so long sums of products would overflow f16.
  std::mt19937 random(seed);
  for (int64_t i = 0; i < count; ++i, next += width) {
    std::memcpy(next, values.untyped_data() + random() % kValues * width, width);
  }
  return operand;
}

// A NaN agrees with nothing.
bool Agree(const Literal& a, const Literal& b) {
  const PrimitiveType type = a.shape().element_type();
  double largest = 1;
  double difference = 0;
  const auto compare = [&](const auto& element_of) {
    for (int64_t i = 0, count = a.shape().elements(); i < count; ++i) {
      const double x = element_of(a.untyped_data(), i);
      const double error = std::abs(x - element_of(b.untyped_data(), i));
      if (!std::isfinite(error)) return false;
      largest = std::max(largest, std::abs(x));
      difference = std::max(difference, error);
    }
    return difference <= Tolerance(type) * largest;
  };
  if (type == F64) return compare([](const void* data, int64_t i) { return static_cast<const double*>(data)[i]; });
  if (type == F32) return compare([](const void* data, int64_t i) { return static_cast<const float*>(data)[i]; });
  Literal narrow(Shape(type, {}));
  std::vector<double> values(1 << 16);
  for (size_t bits = 0; bits < values.size(); ++bits) {
    narrow.SetBits(0, bits);
    values[bits] = narrow.GetDouble(0);
  }
  return compare([&](const void* data, int64_t i) { return values[static_cast<const uint16_t*>(data)[i]]; });
}

struct Choice {
  int algorithm = 0;
  int64_t scratch_bytes = 0;
  float milliseconds = 0;
};

// Tries the algorithms of one convolution.
class Contest {
 public:
  Contest(const HloInstruction& call, const ConvolutionProblem& problem, const Convolution& convolution,
          const GpuOptions& options, Device& device, GpuStream& stream)
      : call_(call),
        type_(problem.element_type),
        convolution_(convolution),
        options_(options),
        device_(device),
        stream_(stream),
        lhs_(device, call.operand(0)->shape().bytes()),
        rhs_(device, call.operand(1)->shape().bytes()),
        result_(device, call.shape().tuple_shapes(0).bytes()) {}

  absl::StatusOr<Choice> Run() {
    const absl::Cleanup finish = [&] { stream_.Synchronize().IgnoreError(); };  // Before the memory is given back.
    for (GuardedMemory* memory : {&lhs_, &rhs_, &result_}) RETURN_IF_ERROR(memory->Allocate());
    RETURN_IF_ERROR(FillOperands());
    for (int algorithm = 0; algorithm < convolution_.AlgorithmCount(); ++algorithm) {
      if (!options_.deterministic_reductions || convolution_.IsDeterministic(algorithm))
        RETURN_IF_ERROR(Try(algorithm));
    }
    if (parties_.empty()) return Unimplemented("cuDNN has no sound algorithm for it: ", last_refusal_.message());
    // In a tie, the party with the first algorithm wins, because that one is the plainest.
    const Party& winner =
        *std::ranges::max_element(parties_, {}, [](const Party& party) { return party.members.size(); });
    for (const Party& party : parties_) {
      if (&party != &winner) Refuse(party.members[0].algorithm, "gives another result than the others");
    }
    return *std::ranges::min_element(winner.members, {}, &Choice::milliseconds);
  }

 private:
  // Algorithms that agree.
  struct Party {
    Literal result;
    std::vector<Choice> members;
  };

  absl::Status FillOperands() {
    int seed = 0;
    for (const GuardedMemory* operand : {&lhs_, &rhs_}) {
      RETURN_IF_ERROR(operand->Reset(stream_));
      const Literal values = RandomOperand(type_, operand->bytes() / ByteWidth(type_), ++seed);
      RETURN_IF_ERROR(stream_.Upload(operand->data(), values.untyped_data(), operand->bytes()));
    }
    return absl::OkStatus();
  }

  void Refuse(int algorithm, std::string_view fault) {
    last_refusal_ = Internal(call_.Where(), ": cuDNN's algorithm ", algorithm, " ", fault);
    std::fprintf(stderr, "ferrule: %s, and is not used\n", std::string(last_refusal_.message()).c_str());
    if (options_.crash_on_verification_failures) std::abort();
  }

  // Only a failure of the device itself is an error.
  absl::Status Try(int algorithm) {
    const auto pass_over = [&](absl::Status reason) {
      last_refusal_ = std::move(reason);
      return stream_.Synchronize();
    };
    const absl::StatusOr<int64_t> scratch_bytes = convolution_.ScratchBytes(stream_, algorithm);
    if (!scratch_bytes.ok()) return pass_over(scratch_bytes.status());
    if (*scratch_bytes > stream_.context().description().memory_bytes / kMemoryPerScratchByte) {
      return pass_over(Internal("algorithm ", algorithm, " needs ", *scratch_bytes, " bytes"));
    }
    GuardedMemory scratch(device_, *scratch_bytes);
    if (absl::Status status = scratch.Allocate(); !status.ok()) return pass_over(std::move(status));
    const absl::Cleanup finish = [&] { stream_.Synchronize().IgnoreError(); };
    RETURN_IF_ERROR(scratch.Reset(stream_));
    RETURN_IF_ERROR(result_.Reset(stream_));
    const auto launch = [&] {
      return convolution_.Run(stream_, stream_.handle(), algorithm, {lhs_.data(), rhs_.data(), result_.data()},
                              scratch.data(), *scratch_bytes);
    };
    if (absl::Status status = launch(); !status.ok()) return pass_over(std::move(status));

    for (const GuardedMemory* memory : {&lhs_, &rhs_, &result_, &scratch}) {
      ASSIGN_OR_RETURN(const bool is_intact, memory->GuardsAreIntact(stream_));
      if (is_intact) continue;
      Refuse(algorithm, "writes outside its buffers");
      return FillOperands();
    }
    Literal result(Shape(type_, {result_.bytes() / ByteWidth(type_)}));
    RETURN_IF_ERROR(stream_.Download(result.mutable_untyped_data(), result_.data(), result_.bytes()));
    auto party = std::ranges::find_if(parties_, [&](const Party& each) { return Agree(each.result, result); });
    if (party == parties_.end() && !Agree(result, result)) {
      Refuse(algorithm, "gives a result that is not finite");
      return absl::OkStatus();
    }
    if (party == parties_.end()) party = parties_.insert(party, {std::move(result)});
    ASSIGN_OR_RETURN(const float milliseconds, Time(launch));
    party->members.push_back({algorithm, *scratch_bytes, milliseconds});
    return absl::OkStatus();
  }

  // The run that was checked has loaded the algorithm's kernels.
  absl::StatusOr<float> Time(absl::FunctionRef<absl::Status()> launch) {
    Context& context = stream_.context();
    CUevent events[2] = {};
    const absl::Cleanup destroy = [&] {
      for (CUevent event : events) {
        if (event) XLA_CU(context, cuEventDestroy, event).IgnoreError();
      }
    };
    for (CUevent& event : events) RETURN_IF_ERROR(XLA_CU(context, cuEventCreate, &event, 0));
    float best = INFINITY;
    for (int run = 0; run < kTimedRuns; ++run) {
      RETURN_IF_ERROR(XLA_CU(context, cuEventRecord, events[0], stream_.handle()));
      RETURN_IF_ERROR(launch());
      RETURN_IF_ERROR(XLA_CU(context, cuEventRecord, events[1], stream_.handle()));
      RETURN_IF_ERROR(XLA_CU(context, cuEventSynchronize, events[1]));
      float milliseconds = 0;
      RETURN_IF_ERROR(XLA_CU(context, cuEventElapsedTime, &milliseconds, events[0], events[1]));
      best = std::min(best, milliseconds);
    }
    // Times vary, and different algorithms round differently, so the first is taken where the bits must repeat.
    return options_.deterministic_reductions ? 0 : best;
  }

  const HloInstruction& call_;
  const PrimitiveType type_;
  const Convolution& convolution_;
  const GpuOptions& options_;
  Device& device_;
  GpuStream& stream_;
  GuardedMemory lhs_;
  GuardedMemory rhs_;
  GuardedMemory result_;
  std::vector<Party> parties_;
  absl::Status last_refusal_;
};

std::string KeyOf(const Device& device, const ConvolutionProblem& problem, const GpuOptions& options) {
  std::string key = absl::StrCat(device.ToString(), " ", TargetOf(problem.kind), " ", TypeName(problem.element_type));
  const Ints flags = {problem.features_are_minor, problem.group_count, problem.allows_tf32,
                      options.deterministic_reductions, options.crash_on_verification_failures};
  for (const Ints* list : {&flags, &problem.input.dimensions, &problem.filter.dimensions, &problem.output.dimensions,
                           &problem.padding, &problem.strides, &problem.dilations}) {
    absl::StrAppend(&key, " ", absl::StrJoin(*list, ","));
  }
  return key;
}

absl::StatusOr<Choice> Choose(GpuPlatform& platform, const HloInstruction& call, const ConvolutionProblem& problem,
                              const GpuOptions& options) {
  Device& device = CurrentDevice(platform);
  Context& context = platform.context(device.ordinal());
  RETURN_IF_ERROR(context.CheckProcess());
  // The lock also keeps two contests from spoiling each other's times.
  static constinit std::mutex mutex;
  static auto* const choices = new absl::flat_hash_map<std::string, Choice>;
  const std::lock_guard lock(mutex);
  const std::string key = KeyOf(device, problem, options);
  if (const auto known = choices->find(key); known != choices->end()) return known->second;

  ASSIGN_OR_RETURN(const auto convolution, Convolution::Make(*context.api().cudnn(), problem));
  Choice choice;
  RETURN_IF_ERROR(platform.WithStream(device.ordinal(), [&](GpuStream& stream) -> absl::Status {
    ASSIGN_OR_RETURN(choice, Contest(call, problem, *convolution, options, device, stream).Run());
    return absl::OkStatus();
  }));
  if (choices->size() == kMaxRememberedChoices) choices->clear();
  return (*choices)[key] = choice;
}

// Users go on seeing the call's old shape.
absl::StatusOr<HloInstruction*> Pick(GpuPlatform& platform, const GpuOptions& options, const HloInstruction& call,
                                     Emitter& emitter) {
  ASSIGN_OR_RETURN(ConvolutionConfig config, ReadConvolutionConfig(call));
  ASSIGN_OR_RETURN(const ConvolutionProblem problem, DescribeConvolution(call));
  if (config.algorithm >= 0) return nullptr;
  const absl::StatusOr<Choice> choice = Choose(platform, call, problem, options);
  RETURN_IF_ERROR(WithPrefix(choice.status(), call.Where(), ": "));
  config.algorithm = choice->algorithm;
  HloInstruction* picked = emitter.Make(
      HloOpcode::kCustomCall, Shape({call.shape().tuple_shapes(0), Shape(U8, {choice->scratch_bytes})}),
      call.operands(), Attributes(call.attributes()).SetString(Attr::kBackendConfig, ToBackendConfig(config)));
  if (picked->shape() == call.shape()) return picked;
  const Shape& old_scratch = call.shape().tuple_shapes(1);
  return emitter.Tuple({emitter.Element(picked, 0), emitter.Make(HloOpcode::kConstant, old_scratch, {},
                                                                 Attributes().SetLiteral(Literal(old_scratch)))});
}

}  // namespace

Pass ConvAlgorithmPicker(const Target& target, const GpuOptions& options) {
  const auto run = [target, options](HloModule& module) -> absl::StatusOr<bool> {
    if (!target.platform || !target.has_cudnn) return false;
    absl::Status status;
    const bool changed = Rewrite(module, [&](HloInstruction& x, Emitter& emitter) -> HloInstruction* {
      if (x.Is(HloOpcode::kGetTupleElement) && x.operand(0)->Is(HloOpcode::kTuple)) {
        return emitter.Element(x.operand(0), x.integer(Attr::kIndex));
      }
      if (!status.ok() || !ConvolutionKindOf(x)) return nullptr;
      const absl::StatusOr<HloInstruction*> picked = Pick(*target.platform, options, x, emitter);
      status = picked.status();
      return picked.value_or(nullptr);
    });
    RETURN_IF_ERROR(status);
    return changed;
  };
  return {"gpu-conv-algorithm-picker", run};
}

}  // namespace xla::gpu
