// Every call of MPI here returns at once, because a blocking one could neither time out nor say for whom it waits.
#include "xla/collectives/processes.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/numbers.h"
#include "xla/base/status.h"
#include "xla/collectives/scratch_buffer.h"
#include "xla/runtime/threads.h"

namespace xla {
namespace {

// Longer than the others may take to compile, or to write a checkpoint.
constexpr double kDefaultTimeoutSeconds = 600;
// MPI counts in ints, and the end of each part shows that the peer is alive.
constexpr int64_t kMaxBytesInMessage = 4 << 20;
// Copying so much into an envelope takes less time than a second message would.
constexpr int64_t kMaxEnclosedBytes = 4 << 10;
// For messages that are already under way.
constexpr std::chrono::seconds kGrace{2};
// On a busy machine a yield costs a whole time slice, for which the peer then waits too.
constexpr std::chrono::microseconds kPollBeforeYielding{500};
// MPI moves data only while it is polled, so a waiter stays awake for longer than a message takes.
constexpr std::chrono::milliseconds kPollBeforeSleeping{10};
constexpr std::chrono::microseconds kNap{200};
constexpr int kPollsInARow = 16;  // A look at the clock costs as much as a poll.

// The part of MPI that is used. The constants are those of MPICH's ABI, which Intel MPI, MVAPICH and Cray MPICH share.
// Its handles are ints, which a little-endian machine passes in the low half of Open MPI's pointers.
struct Mpi {
  using Handle = intptr_t;
  using Status = std::array<int64_t, 3>;
  static constexpr int kMaxError = 512;

  Handle byte = 0x4c00010d;
  Handle no_request = 0x2c000000;
  int any_source = -2;
  int truncated = 14;

  int (*Comm_rank)(Handle communicator, int* rank);
  int (*Comm_size)(Handle communicator, int* size);
  int (*Isend)(void* data, int count, Handle type, int to, int tag, Handle communicator, Handle* request);
  int (*Irecv)(void* data, int count, Handle type, int from, int tag, Handle communicator, Handle* request);
  int (*Test)(Handle* request, int* done, Status* status);
  int (*Cancel)(Handle* request);
  int (*Error_class)(int error, int* kind);
  int (*Error_string)(int error, char* text, int* length);
};

absl::StatusOr<Mpi> LoadMpi(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (!library) return absl::NotFoundError(absl::StrCat("cannot load MPI: ", dlerror()));
  Mpi mpi{};
  if (void* byte = dlsym(library, "ompi_mpi_byte")) {
    mpi = {.byte = reinterpret_cast<Mpi::Handle>(byte),
           .no_request = reinterpret_cast<Mpi::Handle>(dlsym(library, "ompi_request_null")),
           .any_source = -1,
           .truncated = 15};
  }
#define XLA_FIND(name)                                                           \
  mpi.name = reinterpret_cast<decltype(mpi.name)>(dlsym(library, "MPI_" #name)); \
  if (!mpi.name) return absl::NotFoundError(absl::StrCat(path, " has no MPI_" #name))
  XLA_FIND(Comm_rank);
  XLA_FIND(Comm_size);
  XLA_FIND(Isend);
  XLA_FIND(Irecv);
  XLA_FIND(Test);
  XLA_FIND(Cancel);
  XLA_FIND(Error_class);
  XLA_FIND(Error_string);
#undef XLA_FIND
  return mpi;
}

// Paces a loop that polls.
class Poller {
 public:
  // Returns how long it has been polling.
  Clock::duration Pause() {
    const Clock::time_point now = Clock::now();
    if (!start_) start_ = now;
    if (now - *start_ > kPollBeforeSleeping) {
      std::this_thread::sleep_for(kNap);
    } else if (now - *start_ > kPollBeforeYielding) {
      std::this_thread::yield();
    }
    return now - *start_;
  }

 private:
  std::optional<Clock::time_point> start_;
};

// A message starts with an envelope, which holds the fingerprint and, if it is short, the data. Long data follows
// apart.
int64_t EnclosedBytes(const Processes::Message& message) {
  return message.bytes <= kMaxEnclosedBytes ? message.bytes : 0;
}
int64_t EnvelopeBytes(const Processes::Message& message) { return sizeof(uint64_t) + EnclosedBytes(message); }

absl::Status InAnotherCollective(int process) {
  return absl::FailedPreconditionError(absl::StrCat(
      "process ", process, " is in another collective; all processes must start the same programs in the same order"));
}

class MpiProcesses final : public Processes {
 public:
  MpiProcesses(const Mpi& mpi, Mpi::Handle communicator) : mpi_(mpi), communicator_(communicator) {
    int size = 0;
    mpi_.Comm_rank(communicator, &rank_);
    mpi_.Comm_size(communicator, &size);
    left_at_.resize(size);
    Listen();
  }

  absl::Status Transfer(absl::Span<const Message> messages, uint64_t fingerprint, const Patience& patience,
                        bool& abandoned) override {
    if (generation_ != ForkGeneration()) return absl::FailedPreconditionError("the child of a fork cannot use MPI");
    thread_local ScratchBuffer envelopes;
    int64_t room = 0;
    for (const Message& message : messages) room += EnvelopeBytes(message);
    std::byte* envelope = envelopes.Reserve(room);

    std::unique_lock lock(mutex_);
    if (!failure_.ok()) return failure_;
    Requests requests;
    absl::Status status;
    // A long message that finds its receiver ready is not copied aside. Short ones had better be on their way.
    const bool sends_first =
        std::ranges::all_of(messages, [](const Message& message) { return message.bytes <= kMaxEnclosedBytes; });
    for (const bool outgoing : {sends_first, !sends_first}) {
      for (const Message& message : messages) {
        if (status.ok() && message.is_outgoing == outgoing && message.bytes > 0)
          status = Post(message, fingerprint, std::exchange(envelope, envelope + EnvelopeBytes(message)), requests);
      }
    }
    for (Request& request : requests) {
      if (status.ok()) status = Await(request, patience, lock);
      if (status.ok() && request.envelope) status = Open(request, fingerprint);
    }
    if (status.ok()) return status;
    // A buffer is MPI's until its request completes, which even a cancelled one may never do.
    abandoned = true;
    envelopes.Abandon();
    Announce(status);
    for (Request& request : requests) {
      if (!request.is_outgoing && request.handle != mpi_.no_request) mpi_.Cancel(&request.handle);
    }
    return status;
  }

  void Fail(const absl::Status& status) override {
    if (generation_ != ForkGeneration()) return;
    const std::lock_guard lock(mutex_);
    Announce(status);
  }

  bool Leave() override {
    if (generation_ != ForkGeneration()) return false;
    const std::lock_guard lock(mutex_);
    if (!ReadNotices().ok()) return false;
    left_at_[rank_] = Clock::now();
    TellAll(absl::OkStatus());
    for (Poller poller; std::find(left_at_.begin(), left_at_.end(), std::nullopt) != left_at_.end();) {
      if (!ReadNotices().ok() || poller.Pause() > CollectiveTimeout()) return false;
    }
    failure_ = absl::FailedPreconditionError("this process has left its job");
    Requests listening = {{.handle = listener_}};
    mpi_.Cancel(&listening[0].handle);
    Drain(listening);
    return true;
  }

 private:
  static constexpr int kNoticeTag = kMaxLocalDevices * kMaxLocalDevices;

  struct Request {
    Mpi::Handle handle;
    int process = 0;
    bool is_outgoing = false;
    // Only for the receipt of an envelope.
    const std::byte* envelope = nullptr;
    const Message* message = nullptr;
  };
  using Requests = absl::InlinedVector<Request, 8>;

  // A process sends one, when it fails or leaves.
  struct Notice {
    int process = 0;
    absl::StatusCode code = absl::StatusCode::kOk;
    std::array<char, 2000> text = {};
  };

  absl::Status Check(int error, int process) const {
    if (error == 0) return absl::OkStatus();
    int kind = 0;
    mpi_.Error_class(error, &kind);
    if (kind == mpi_.truncated) return InAnotherCollective(process);
    std::array<char, Mpi::kMaxError> text = {};
    int length = 0;
    mpi_.Error_string(error, text.data(), &length);
    return absl::UnavailableError(absl::StrCat("MPI cannot talk to process ", process, ": ", text.data()));
  }

  absl::Status Post(const Message& message, uint64_t fingerprint, std::byte* envelope, Requests& requests) const {
    if (message.is_outgoing) {
      std::memcpy(envelope, &fingerprint, sizeof(fingerprint));
      std::memcpy(envelope + sizeof(fingerprint), message.data, EnclosedBytes(message));
    }
    RETURN_IF_ERROR(
        PostParts({message.process, message.tag, message.is_outgoing, envelope, EnvelopeBytes(message)}, requests));
    if (!message.is_outgoing) {
      requests.back().envelope = envelope;
      requests.back().message = &message;
    }
    return EnclosedBytes(message) == message.bytes ? absl::OkStatus() : PostParts(message, requests);
  }

  static absl::Status Open(const Request& request, uint64_t fingerprint) {
    if (std::memcmp(request.envelope, &fingerprint, sizeof(fingerprint)) != 0)
      return InAnotherCollective(request.process);
    std::memcpy(request.message->data, request.envelope + sizeof(fingerprint), EnclosedBytes(*request.message));
    return absl::OkStatus();
  }

  absl::Status PostParts(const Message& message, Requests& requests) const {
    for (int64_t start = 0; start < message.bytes; start += kMaxBytesInMessage) {
      const int bytes = static_cast<int>(std::min(kMaxBytesInMessage, message.bytes - start));
      Request& request = requests.emplace_back(mpi_.no_request, message.process, message.is_outgoing);
      const auto post = message.is_outgoing ? mpi_.Isend : mpi_.Irecv;
      RETURN_IF_ERROR(Check(
          post(message.data + start, bytes, mpi_.byte, message.process, message.tag, communicator_, &request.handle),
          message.process));
    }
    return absl::OkStatus();
  }

  absl::Status Await(Request& request, const Patience& patience, std::unique_lock<std::mutex>& lock) {
    Mpi::Status outcome = {};
    int done = 0;
    for (Poller poller;;) {
      int error = 0;
      for (int i = 0; i < kPollsInARow && !done && error == 0; ++i) error = mpi_.Test(&request.handle, &done, &outcome);
      RETURN_IF_ERROR(Check(error, request.process));
      if (done) return absl::OkStatus();
      lock.unlock();
      const Clock::duration waited = poller.Pause();
      lock.lock();
      if (waited <= kPollBeforeYielding) continue;
      RETURN_IF_ERROR(ReadNotices());
      if (patience.stop) return absl::CancelledError("the run was cancelled");
      if (const auto& left = left_at_[request.process]; left && waited > kGrace && Clock::now() > *left + kGrace)
        return absl::UnavailableError(absl::StrCat("process ", request.process, " has exited"));
      if (waited > patience.timeout) return patience.TimedOut(absl::StrCat("process ", request.process));
    }
  }

  // Gives up on those that take too long.
  void Drain(Requests& requests) const {
    Poller poller;
    for (Request& request : requests) {
      Mpi::Status outcome;
      int done = 0;
      while (mpi_.Test(&request.handle, &done, &outcome) == 0 && !done && poller.Pause() < kGrace) {
      }
    }
  }

  void Listen() {
    mpi_.Irecv(&heard_, sizeof(heard_), mpi_.byte, mpi_.any_source, kNoticeTag, communicator_, &listener_);
  }

  const absl::Status& ReadNotices() {
    Mpi::Status outcome;
    int done = 0;
    while (failure_.ok() && listener_ != mpi_.no_request && mpi_.Test(&listener_, &done, &outcome) == 0 && done) {
      if (heard_.code == absl::StatusCode::kOk) {
        left_at_.at(heard_.process) = Clock::now();
        Listen();
      } else {
        heard_.text.back() = '\0';
        failure_ = absl::AbortedError(absl::StrCat("process ", heard_.process, " failed: ", heard_.text.data()));
      }
    }
    return failure_;
  }

  void Announce(const absl::Status& status) {
    if (!failure_.ok()) return;
    failure_ = WithPrefix(status, "an earlier failure has ended the collectives of this job: ");
    TellAll(status);
  }

  void TellAll(const absl::Status& status) {
    told_ = {rank_, status.code()};
    status.message().copy(told_.text.data(), told_.text.size() - 1);
    Requests requests;
    for (int process = 0; process < std::ssize(left_at_); ++process) {
      if (process == rank_) continue;
      PostParts({process, kNoticeTag, /*is_outgoing=*/true, reinterpret_cast<std::byte*>(&told_), sizeof(told_)},
                requests)
          .IgnoreError();
    }
    Drain(requests);
  }

  const Mpi mpi_;
  const Mpi::Handle communicator_;
  const uint32_t generation_ = ForkGeneration();
  int rank_ = 0;

  std::mutex mutex_;  // Guards the rest.
  absl::Status failure_;
  std::vector<std::optional<Clock::time_point>> left_at_;  // By process.
  Mpi::Handle listener_ = mpi_.no_request;
  Notice heard_;
  Notice told_;
};

constinit std::atomic<Processes*> joined{nullptr};

}  // namespace

std::chrono::duration<double> CollectiveTimeout() {
  const char* setting = std::getenv("FERRULE_COLLECTIVE_TIMEOUT");  // NOLINT(concurrency-mt-unsafe)
  double seconds = 0;
  return std::chrono::duration<double>(
      setting && absl::SimpleAtod(setting, &seconds) && seconds > 0 ? seconds : kDefaultTimeoutSeconds);
}

absl::Status Patience::TimedOut(std::string_view awaited) const {
  return absl::DeadlineExceededError(absl::StrCat("gave up waiting for ", awaited, " after ", timeout.count(),
                                                  " seconds (FERRULE_COLLECTIVE_TIMEOUT)"));
}

absl::Status Processes::Join(const std::string& library, intptr_t communicator) {
  if (joined) return absl::FailedPreconditionError("this process has already joined a job");
  ASSIGN_OR_RETURN(const Mpi mpi, LoadMpi(library));
  joined = new MpiProcesses(mpi, communicator);
  return absl::OkStatus();
}

Processes* Processes::Joined() { return joined; }

}  // namespace xla
