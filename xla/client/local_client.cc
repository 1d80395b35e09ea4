#include "xla/client/local_client.h"

#include <map>
#include <mutex>

#include "xla/base/stack.h"
#include "xla/base/status.h"
#include "xla/client/loaded_program.h"
#include "xla/client/replicated_run.h"
#include "xla/text/parse.h"

namespace xla {
namespace {

void AppendLeaves(const Literal& literal, std::vector<const void*>& leaves) {
  if (!literal.shape().IsTuple()) leaves.push_back(literal.untyped_data());
  for (const Literal& element : literal.tuple_elements()) AppendLeaves(element, leaves);
}

std::vector<const void*> LeavesOf(const Literal& literal) {
  std::vector<const void*> leaves;
  AppendLeaves(literal, leaves);
  return leaves;
}

// A literal that has just been made shares its storage with no other.
std::vector<void*> LeavesToFill(const Literal& fresh) {
  std::vector<void*> leaves;
  for (const void* leaf : LeavesOf(fresh)) leaves.push_back(const_cast<void*>(leaf));
  return leaves;
}

absl::Status CheckShapes(const LoadedProgram& program, absl::Span<const Shape* const> shapes) {
  RETURN_IF_ERROR(program.CheckArgumentCount(std::ssize(shapes)));
  for (int64_t i = 0; i < shapes.size(); ++i) {
    if (!shapes[i]) return program.WrongArgument(i, "null");
    if (!shapes[i]->Compatible(program.info().shape.parameters[i]))
      return program.WrongArgument(i, shapes[i]->ToString());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<BufferRef>> Flatten(const LoadedProgram& program,
                                               absl::Span<const ShapedBuffer* const> arguments) {
  std::vector<const Shape*> shapes;
  std::vector<BufferRef> leaves;
  for (const ShapedBuffer* argument : arguments) {
    shapes.push_back(argument ? &argument->on_device_shape() : nullptr);
    if (argument) leaves.insert(leaves.end(), argument->leaves().begin(), argument->leaves().end());
  }
  RETURN_IF_ERROR(CheckShapes(program, shapes));
  return leaves;
}

// Blocks if there is a `wait`.
absl::StatusOr<ScopedShapedBuffer> Start(const LoadedProgram& program, std::vector<BufferRef> arguments,
                                         const ExecutableRunOptions& options, const WaitOptions* wait) {
  ASSIGN_OR_RETURN(const Stream stream, program.ChooseStream(arguments, options));
  std::vector<BufferRef> results(program.result_leaves().size());
  Event ready;
  if (wait) {
    RETURN_IF_ERROR(program.Run(stream, absl::MakeSpan(arguments), absl::MakeSpan(results), options, *wait));
  } else {
    ASSIGN_OR_RETURN(ready, program.Enqueue(stream, absl::MakeSpan(arguments), absl::MakeSpan(results), options));
  }
  return ScopedShapedBuffer(program.info().shape.result, std::move(results), std::move(ready));
}

}  // namespace

const ProgramShape& LocalExecutable::program_shape() const { return program_->info().shape; }

absl::StatusOr<std::string> LocalExecutable::Serialize() const {
  return WithLargeStack([&] { return program_->Serialize(); });
}

absl::StatusOr<ScopedShapedBuffer> LocalExecutable::Run(absl::Span<const ShapedBuffer* const> arguments,
                                                        const ExecutableRunOptions& options,
                                                        const WaitOptions& wait) const {
  ASSIGN_OR_RETURN(std::vector<BufferRef> leaves, Flatten(*program_, arguments));
  return Start(*program_, std::move(leaves), options, &wait);
}

absl::StatusOr<ScopedShapedBuffer> LocalExecutable::RunAsync(absl::Span<const ShapedBuffer* const> arguments,
                                                             const ExecutableRunOptions& options) const {
  ASSIGN_OR_RETURN(std::vector<BufferRef> leaves, Flatten(*program_, arguments));
  return Start(*program_, std::move(leaves), options, nullptr);
}

absl::StatusOr<ScopedShapedBuffer> LocalExecutable::RunAsyncDonating(std::vector<ScopedShapedBuffer> arguments,
                                                                     const ExecutableRunOptions& options) const {
  std::vector<const ShapedBuffer*> pointers;
  for (const ScopedShapedBuffer& argument : arguments) pointers.push_back(&argument);
  ASSIGN_OR_RETURN(std::vector<BufferRef> leaves, Flatten(*program_, pointers));
  arguments.clear();
  return Start(*program_, std::move(leaves), options, nullptr);
}

int LocalExecutable::device_count() const { return static_cast<int>(program_->info().grid.size()); }

absl::StatusOr<std::vector<ScopedShapedBuffer>> LocalExecutable::RunReplicated(
    absl::Span<const std::vector<const ShapedBuffer*>> arguments, absl::Span<const int> device_ordinals) const {
  ASSIGN_OR_RETURN(const std::vector<Device*> devices,
                   ReplicatedRun::ChooseDevices(*program_, device_ordinals, arguments.size()));
  std::vector<std::vector<BufferRef>> inputs(devices.size());
  std::vector outputs(devices.size(), std::vector<BufferRef>(program_->result_leaves().size()));
  std::vector<ReplicatedRun::Part> parts;
  for (size_t i = 0; i < devices.size(); ++i) {
    ASSIGN_OR_RETURN(inputs[i], Flatten(*program_, arguments[i]));
    parts.push_back({devices[i], absl::MakeSpan(inputs[i]), absl::MakeSpan(outputs[i])});
  }
  ASSIGN_OR_RETURN(const Event ready, ReplicatedRun(*program_, parts).Start(CurrentStream(*devices[0])));
  std::vector<ScopedShapedBuffer> results;
  for (std::vector<BufferRef>& leaves : outputs)
    results.emplace_back(program_->info().shape.result, std::move(leaves), ready);
  return results;
}

absl::StatusOr<std::vector<std::unique_ptr<LocalExecutable>>> LocalClient::Compile(
    const XlaComputation& computation, absl::Span<const Shape* const> argument_shapes,
    const ExecutableBuildOptions& options) const {
  if (computation.IsNull()) return InvalidArgument("a null computation cannot be compiled");
  const auto compile = [&] { return LoadedProgram::Compile(platform_, computation.module()->Clone(), options); };
  ASSIGN_OR_RETURN(auto program, WithLargeStack(compile));
  RETURN_IF_ERROR(CheckShapes(*program, argument_shapes));
  std::vector<std::unique_ptr<LocalExecutable>> executables;
  executables.push_back(std::make_unique<LocalExecutable>(std::move(program)));
  return executables;
}

absl::StatusOr<std::unique_ptr<LocalExecutable>> LocalClient::Compile(std::string_view text,
                                                                      const ExecutableBuildOptions& options) const {
  return WithLargeStack([&]() -> absl::StatusOr<std::unique_ptr<LocalExecutable>> {
    ASSIGN_OR_RETURN(std::unique_ptr<HloModule> module, ParseProgram(text));
    ASSIGN_OR_RETURN(auto program, LoadedProgram::Compile(platform_, std::move(module), options));
    return std::make_unique<LocalExecutable>(std::move(program));
  });
}

absl::StatusOr<std::unique_ptr<LocalExecutable>> LocalClient::Load(std::string_view bytes) const {
  ASSIGN_OR_RETURN(auto program, WithLargeStack([&] { return LoadedProgram::Load(bytes, &platform_); }));
  return std::make_unique<LocalExecutable>(std::move(program));
}

absl::StatusOr<ScopedShapedBuffer> LocalClient::LiteralToShapedBuffer(const Literal& literal,
                                                                      int device_ordinal) const {
  ASSIGN_OR_RETURN(Device * device, platform_.FindDevice(device_ordinal));
  const std::vector<Shape> shapes = literal.shape().WithDefaultLayout().Leaves();
  const std::vector<const void*> data = LeavesOf(literal);
  std::vector<BufferRef> leaves(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    ASSIGN_OR_RETURN(leaves[i], CopyToDevice(*device, std::make_shared<const Shape>(shapes[i]), data[i]));
  }
  return ScopedShapedBuffer(literal.shape(), std::move(leaves));
}

absl::StatusOr<Literal> LocalClient::ShapedBufferToLiteral(const ShapedBuffer& buffer, const WaitOptions& wait) const {
  RETURN_IF_ERROR(buffer.ready().Wait(wait));
  Literal literal(buffer.on_device_shape());
  const std::vector<void*> data = LeavesToFill(literal);
  if (data.size() != buffer.leaves().size()) return InvalidArgument("the buffer has been donated or moved from");
  for (size_t i = 0; i < data.size(); ++i) {
    const Buffer& leaf = *buffer.leaves()[i];
    RETURN_IF_ERROR(leaf.ready().Wait(wait));
    RETURN_IF_ERROR(leaf.device().platform().Copy(data[i], leaf.data(), leaf.shape().bytes()));
  }
  return literal;
}

absl::Status LocalClient::TransferToInfeedLocal(const Literal& literal, int device_ordinal,
                                                const WaitOptions& wait) const {
  ASSIGN_OR_RETURN(Device * device, platform_.FindDevice(device_ordinal));
  return device->infeed().Push(literal.shape(), LeavesOf(literal), wait);
}

absl::StatusOr<Literal> LocalClient::TransferFromOutfeedLocal(const Shape& shape, int device_ordinal,
                                                              const WaitOptions& wait) const {
  ASSIGN_OR_RETURN(Device * device, platform_.FindDevice(device_ordinal));
  Literal literal(shape);
  RETURN_IF_ERROR(device->outfeed().Pop(shape, LeavesToFill(literal), wait));
  return literal;
}

absl::StatusOr<LocalClient*> ClientLibrary::GetOrCreateLocalClient(const LocalClientOptions& options) {
  Platform* platform = options.platform();
  if (!platform) {
    ASSIGN_OR_RETURN(platform, se::MultiPlatformManager::PlatformWithName("cpu"));
  }
  struct Clients {
    ForkSafeMutex mutex;
    std::map<Platform*, LocalClient> by_platform;
  };
  static auto* const clients = new Clients;
  const std::lock_guard lock(clients->mutex);
  return &clients->by_platform.try_emplace(platform, *platform).first->second;
}

}  // namespace xla
