#include "xla/backends/cpu/runtime/functions.h"

#include "xla/base/status.h"
#include "xla/runtime/background.h"
#include "xla/runtime/threads.h"

namespace xla::cpu {

absl::Status Functions::Load(absl::Span<const ObjectFile> objects) {
  for (const ObjectFile& object : objects) {
    ASSIGN_OR_RETURN(std::unique_ptr<LoadedCode> loaded, LoadedCode::Load({&object.bytes, 1}));
    const LoadedCode& code = *loaded;
    {
      static auto* const mutex = new ForkSafeMutex;
      const std::lock_guard lock(*mutex);
      code_.push_back(std::move(loaded));
    }
    for (size_t i = 0; i < object.symbols.size(); ++i) {
      ASSIGN_OR_RETURN(void* address, code.Find(object.symbols[i]));
      compiled_[object.functions[i]].store(reinterpret_cast<CpuFunction>(address), std::memory_order_release);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ObjectFile>> Functions::CompileTheRest() const {
  return interpreted_.compile ? interpreted_.compile() : std::vector<ObjectFile>();
}

void Functions::CountInterpretedRun() {
  if (++runs_ < interpreted_.runs_before_compiling || requested_in_.exchange(ForkGeneration()) == ForkGeneration())
    return;
  // A job that is dropped before it has run is asked for again.
  const std::shared_ptr<bool> has_run(new bool(false), [weak = weak_from_this()](const bool* flag) {
    if (const std::shared_ptr<Functions> self = weak.lock(); self && !*flag) self->requested_in_ = -1;
    delete flag;
  });
  RunInBackground([weak = weak_from_this(), has_run] {
    const std::shared_ptr<Functions> self = weak.lock();
    if (!self) return;
    *has_run = true;
    // After a failure, such as a lack of memory, the program stays interpreted.
    const absl::StatusOr<std::vector<ObjectFile>> objects = self->CompileTheRest();
    self->is_all_compiled_ = objects.ok() && self->Load(*objects).ok();
  });
}

}  // namespace xla::cpu
