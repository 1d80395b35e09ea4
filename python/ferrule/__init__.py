"""A small, fast compiler and runtime for XLA's HLO and StableHLO programs.

executable = ferrule.compile(text)
result = numpy.asarray(executable(x, y))
"""

import os as _os
import typing as _typing

from ferrule import builder
from ferrule._compile import compile
from ferrule._core import (
    Array,
    Device,
    Error,
    Event,
    Executable,
    HostQueue,
    OutOfMemory,
    Stream,
    Timeout,
    current_device,
    current_stream,
    default_stream,
    device_put,
    devices,
    from_dlpack,
    register_custom_call,
    set_device,
    set_stream,
)
from ferrule._files import load

__all__ = [
    "Array",
    "Device",
    "Error",
    "Event",
    "Executable",
    "HostQueue",
    "OutOfMemory",
    "Stream",
    "Timeout",
    "builder",
    "compile",
    "current_device",
    "current_stream",
    "default_stream",
    "device_put",
    "devices",
    "from_dlpack",
    "load",
    "register_custom_call",
    "set_device",
    "set_stream",
]

if _typing.TYPE_CHECKING:
    __version__: str
else:

    def __getattr__(name: str) -> str:
        if name != "__version__":
            raise AttributeError(f"module 'ferrule' has no attribute {name!r}")
        import importlib.metadata  # Which would slow every start.

        return importlib.metadata.version("ferrule")


if _os.environ.get("FERRULE_PROFILE"):
    from ferrule._profile.process import profile_process as _profile_process

    _profile_process(_os.environ["FERRULE_PROFILE"])
