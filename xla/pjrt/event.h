// A front end waits for work by asking to be called back, which the runtime's events do not offer.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "xla/runtime/stream.h"

namespace xla::pjrt {

// A status that may not be known yet. Copies share it, and any thread may call.
class Future {
 public:
  using Callback = absl::AnyInvocable<void(const absl::Status&)>;

  Future() = default;  // Has succeeded.
  static Future Pending();
  static Future Finished(const absl::Status& status);
  // For work that has just been queued on `stream`.
  static Future Of(const Stream& stream, const Event& work);

  // Of a pending future. Only the first call counts.
  void Set(absl::Status status) const;
  bool IsReady() const;
  absl::Status Await() const;
  // Calls back at once, or else on the thread that sets the status.
  void OnReady(Callback callback) const;
  // Has `step` taken after a success, before anyone hears of that. Its error becomes the status. False if it is too
  // late.
  bool BeforeReady(absl::AnyInvocable<absl::Status()> step) const;

 private:
  struct State {
    std::mutex mutex;
    bool is_set = false;
    std::vector<absl::AnyInvocable<absl::Status()>> steps;
    std::optional<absl::Status> status;
    std::vector<Callback> callbacks;
  };
  std::shared_ptr<State> state_;
};

}  // namespace xla::pjrt

struct PJRT_Event {
  xla::pjrt::Future future;
};
