"""Starts and ends MPI for a job of several processes. The core sends the messages.

Once this is imported, `jax.distributed.initialize()` needs no arguments under any `mpiexec`.
"""

import atexit
import contextlib
import ctypes
import functools
import importlib.metadata
import itertools
import os
import socket
import time
from typing import Any

import jax
from jax._src import clusters

from ferrule import _core

_THREAD_MULTIPLE = 3
_MAX_ADDRESS_BYTES = 512
# The library of each package, and the values of MPICH's handles or the names of Open MPI's.
_LIBRARIES = {"mpich": "libmpi.so.12", "openmpi": "libmpi.so.40"}
_COMM_WORLD = (0x44000000, "ompi_mpi_comm_world")
_ERRORS_RETURN = (0x54000001, "ompi_mpi_errors_return")
_BYTE = (0x4C00010D, "ompi_mpi_byte")

_clients = itertools.count()


def library_path() -> str:
    """The library that the user names, or else the launcher's kind: from its Python package, or else the system's."""
    if path := os.environ.get("FERRULE_MPI_LIBRARY"):
        return path
    package = "openmpi" if "PMIX_RANK" in os.environ and "PMI_RANK" not in os.environ else "mpich"
    try:
        files = importlib.metadata.files(package) or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    return next((str(file.locate()) for file in files if file.name == _LIBRARIES[package]), _LIBRARIES[package])


def _load() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(library_path(), ctypes.RTLD_GLOBAL)  # Open MPI's own plugins need its symbols.
    except OSError as error:
        raise _core.Error(f"several processes need MPI; install ferrule[mpi] ({error})") from error


def join(store: Any, process: int, process_count: int, device_count: int) -> list[int]:
    """Returns each process's number of devices, once all have come. `store` is JAX's key-value store."""
    _load()
    # MPI would wait for an absent process forever, and could not name it.
    key = f"ferrule/devices/{next(_clients)}/"
    store.key_value_set(f"{key}{process}", str(device_count))
    deadline = time.monotonic() + _core.collective_timeout()
    counts = [int(_await(store, f"{key}{other}", other, deadline)) for other in range(process_count)]
    if (process, process_count) != (place := _start()[2:]):
        raise _core.Error(
            f"this is process {process} of {process_count} to jax.distributed, but {place[0]} of {place[1]} to MPI;"
            " start the job with mpiexec, and give each process its rank as its id"
        )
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
    answer = ctypes.c_ssize_t()  # An int, or a pointer.
    if code := function(*arguments, ctypes.byref(answer)):
        raise _core.Error(f"{function.__name__} failed with error {code}")
    return answer.value


def _handle(mpi: ctypes.CDLL, either: tuple[int, str]) -> ctypes.c_void_p:
    symbol = getattr(mpi, either[1], None)
    return ctypes.cast(symbol, ctypes.c_void_p) if symbol else ctypes.c_void_p(either[0])


@functools.cache
def _start() -> tuple[ctypes.CDLL, ctypes.c_void_p, int, int]:
    """Gives the library, a communicator of ferrule's own, this process's rank, and the number of processes."""
    mpi, path = _load(), library_path()
    is_ours = not _ask(mpi.MPI_Initialized)  # It may be mpi4py's.
    threads = _ask(mpi.MPI_Init_thread, None, None, _THREAD_MULTIPLE) if is_ours else _ask(mpi.MPI_Query_thread)
    handle = _ask(mpi.MPI_Comm_dup, _handle(mpi, _COMM_WORLD))
    communicator = ctypes.c_void_p(handle)
    if threads < _THREAD_MULTIPLE:
        culprit = f"{path} does not offer" if is_ours else "MPI was started without"
        raise _core.Error(f"{culprit} MPI_THREAD_MULTIPLE, which ferrule needs to call MPI beside other threads")
    mpi.MPI_Comm_set_errhandler(communicator, _handle(mpi, _ERRORS_RETURN))
    _core.join_processes(path, handle)

    @atexit.register
    def leave() -> None:
        # Others may be waiting for queued work. If it has failed, they have been told.
        with contextlib.suppress(_core.Error):
            _core.default_stream(_core.devices("cpu")[0]).synchronize()
        if _core.leave_processes() and is_ours:
            mpi.MPI_Finalize()

    return mpi, communicator, _ask(mpi.MPI_Comm_rank, communicator), _ask(mpi.MPI_Comm_size, communicator)


class _Launcher(clusters.ClusterEnv):
    """Answers, from MPI, what `jax.distributed.initialize` was not told."""

    name = "ferrule"

    @classmethod
    def is_env_present(cls) -> bool:
        return "PMI_RANK" in os.environ or "PMIX_RANK" in os.environ

    @classmethod
    def get_coordinator_address(cls, timeout_secs: int | None, override_coordinator_port: str | None) -> str:
        mpi, communicator, _, _ = _start()
        with socket.create_server(("", 0)) as free:
            own = f"{socket.gethostname()}:{override_coordinator_port or free.getsockname()[1]}"
        address = ctypes.create_string_buffer(own.encode(), _MAX_ADDRESS_BYTES)
        if code := mpi.MPI_Bcast(address, _MAX_ADDRESS_BYTES, _handle(mpi, _BYTE), 0, communicator):
            raise _core.Error(f"MPI_Bcast failed with error {code}")
        return address.value.decode()

    @classmethod
    def get_process_id(cls) -> int:
        return _start()[2]

    @classmethod
    def get_process_count(cls) -> int:
        return _start()[3]


# It goes before JAX's own rules for Open MPI, which needs mpi4py, and for Slurm, inside which `mpiexec` may run.
clusters.ClusterEnv._cluster_types.sort(key=lambda kind: kind is not _Launcher)
