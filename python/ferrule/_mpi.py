"""Starts and ends MPI for a job that `jax.distributed` has brought together. The core sends the messages."""

import atexit
import contextlib
import ctypes
import functools
import importlib.metadata
import itertools
import os
import time
from typing import Any

import jax

from ferrule import _core

# MPICH's ABI.
_LIBRARY_NAME = "libmpi.so.12"
_COMM_WORLD = 0x44000000
_ERRORS_RETURN = 0x54000001
_THREAD_MULTIPLE = 3

_clients = itertools.count()


def library_path() -> str:
    """The library that the user names, or else the one in the `mpich` package, or else the system's."""
    if path := os.environ.get("FERRULE_MPI_LIBRARY"):
        return path
    try:
        files = importlib.metadata.files("mpich") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    return next((str(file.locate()) for file in files if file.name == _LIBRARY_NAME), _LIBRARY_NAME)


def join(store: Any, process: int, process_count: int, device_count: int) -> list[int]:
    """Returns each process's number of devices, once all have come. `store` is JAX's key-value store."""
    path = library_path()
    try:
        ctypes.CDLL(path)
    except OSError as error:
        raise _core.Error(f"several processes need MPI; install ferrule[mpi] ({error})") from error
    # MPI would wait for an absent process forever, and could not name it.
    key = f"ferrule/devices/{next(_clients)}/"
    store.key_value_set(f"{key}{process}", str(device_count))
    deadline = time.monotonic() + _core.collective_timeout()
    counts = [int(_await(store, f"{key}{other}", other, deadline)) for other in range(process_count)]
    _start(path, process, process_count)
    return counts


def _await(store: Any, key: str, process: int, deadline: float) -> str:
    milliseconds = min(max(deadline - time.monotonic(), 1.0) * 1000, 2**31)
    try:
        value: str = store.blocking_key_value_get(key, int(milliseconds))
    except jax.errors.JaxRuntimeError as error:
        if "DEADLINE_EXCEEDED" not in str(error):
            raise
        raise _core.Timeout(f"process {process} has not started ferrule (FERRULE_COLLECTIVE_TIMEOUT)") from error
    return value


def _ask(function: Any, *arguments: Any) -> int:
    """Calls a function of MPI whose last argument gets its answer."""
    answer = ctypes.c_int()
    if code := function(*arguments, ctypes.byref(answer)):
        raise _core.Error(f"{function.__name__} failed with error {code}")
    return answer.value


@functools.cache
def _start(path: str, process: int, process_count: int) -> None:
    mpi = ctypes.CDLL(path)
    is_ours = not _ask(mpi.MPI_Initialized)  # It may be mpi4py's.
    threads = _ask(mpi.MPI_Init_thread, None, None, _THREAD_MULTIPLE) if is_ours else _ask(mpi.MPI_Query_thread)
    communicator = _ask(mpi.MPI_Comm_dup, _COMM_WORLD)
    rank, size = _ask(mpi.MPI_Comm_rank, communicator), _ask(mpi.MPI_Comm_size, communicator)
    if (rank, size) != (process, process_count):
        raise _core.Error(
            f"this is process {process} of {process_count} to jax.distributed, but {rank} of {size} to MPI;"
            " start the job with mpiexec, and give each process its rank as its id"
        )
    if threads < _THREAD_MULTIPLE:
        culprit = f"{path} does not offer" if is_ours else "MPI was started without"
        raise _core.Error(f"{culprit} MPI_THREAD_MULTIPLE, which ferrule needs to call MPI beside other threads")
    mpi.MPI_Comm_set_errhandler(communicator, _ERRORS_RETURN)
    _core.join_processes(path, communicator)

    @atexit.register
    def leave() -> None:
        # Others may be waiting for queued work. If it has failed, they have been told.
        with contextlib.suppress(_core.Error):
            _core.default_stream(_core.devices("cpu")[0]).synchronize()
        if _core.leave_processes() and is_ours:
            mpi.MPI_Finalize()
