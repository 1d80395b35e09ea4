// Handlers as a user of jax.ffi would write them, with XLA's own header.
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

using Floats = ffi::Buffer<ffi::F32>;

// Adds to each element a weight chosen by its place in memory, so the result shows the layouts.
ffi::Error AddWeights(Floats x, float scale, ffi::Span<const int32_t> weights, std::string_view complaint,
                      ffi::Dictionary more, ffi::Result<Floats> y) {
  if (!complaint.empty()) return ffi::Error::InvalidArgument(std::string(complaint));
  const float sign = *more.get<bool>("negate") ? -1 : 1;
  for (size_t i = 0; i < x.element_count(); ++i) {
    y->typed_data()[i] = sign * scale * x.typed_data()[i] + static_cast<float>(weights[i]);
  }
  return ffi::Error::Success();
}

struct Counter {
  static inline ffi::TypeId id = {};

  explicit Counter(int32_t start) : next(start) {}
  std::atomic<int32_t> next;
};

ffi::ErrorOr<std::unique_ptr<Counter>> MakeCounter(int32_t start) { return std::make_unique<Counter>(start); }

ffi::Future Count(ffi::ThreadPool pool, Counter* counter, ffi::Result<ffi::Buffer<ffi::S32>> result) {
  ffi::Promise promise;
  ffi::Future future(promise);
  pool.Schedule([promise, counter, data = result->typed_data()]() mutable {
    *data = counter->next++;
    promise.SetAvailable();
  });
  return future;
}

std::atomic<int32_t> runs = 0;

ffi::Error NoteRun(ffi::RemainingArgs /*arguments*/, ffi::RemainingRets /*results*/) {
  ++runs;
  return ffi::Error::Success();
}

ffi::Error ReadRuns(ffi::Result<ffi::Buffer<ffi::S32>> result) {
  *result->typed_data() = runs;
  return ffi::Error::Success();
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(add_weights, AddWeights,
                              ffi::Ffi::Bind()
                                  .Arg<Floats>()
                                  .Attr<float>("scale")
                                  .Attr<ffi::Span<const int32_t>>("weights")
                                  .Attr<std::string_view>("complaint")
                                  .Attr<ffi::Dictionary>("more")
                                  .Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(make_counter, MakeCounter, ffi::Ffi::BindInstantiate().Attr<int32_t>("start"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    count, Count, ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Ctx<ffi::State<Counter>>().Ret<ffi::Buffer<ffi::S32>>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(note_run, NoteRun,
                              ffi::Ffi::Bind<ffi::ExecutionStage::kPrepare>().RemainingArgs().RemainingRets());
XLA_FFI_DEFINE_HANDLER_SYMBOL(read_runs, ReadRuns, ffi::Ffi::Bind().Ret<ffi::Buffer<ffi::S32>>());

extern "C" {
ffi::TypeId* counter_id = &Counter::id;
ffi::TypeInfo counter_info = ffi::MakeTypeInfo<Counter>();
}
