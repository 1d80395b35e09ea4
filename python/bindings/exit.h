// The end of the process, with work still queued.
#pragma once

namespace xla::python {

// Called once, on import.
void WatchExit();

// Tells the runtime whether the calling thread is a daemon, before it queues work. The GIL is needed only the first
// time, and is then taken.
void NoteThread();
// A callback counts as the thread that queued it.
bool IsDaemonThread();
void SetDaemonThread(bool is_daemon);

// Whether the process is ending, and has given up on this thread's work.
bool IsAbandoned();

// While one lives, the process must not run the destructors of libraries, whose memory the thread may be using.
class BusyThread {
 public:
  BusyThread();
  ~BusyThread();

  BusyThread(const BusyThread&) = delete;
  BusyThread& operator=(const BusyThread&) = delete;
};

}  // namespace xla::python
