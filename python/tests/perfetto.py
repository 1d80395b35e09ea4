"""Perfetto's trace processor. No registry has its shell, but Debian's chromium-shell has it as a library."""

import ctypes
from pathlib import Path
from typing import Any

import pytest

LIBRARY = Path("/usr/lib/chromium/libtest_trace_processor.so")
needs_it = pytest.mark.skipif(not LIBRARY.exists(), reason="Debian's chromium-shell is not installed")
_STRING = "RKNSt3__112basic_stringIcNS2_11char_traitsIcEENS2_9allocatorIcEEEE"
_CLASS = "4base4test22TestTraceProcessorImpl"


class _Vector(ctypes.Structure):
    _fields_ = (("begin", ctypes.c_size_t), ("end", ctypes.c_size_t), ("capacity_end", ctypes.c_size_t))

    def elements(self, kind: Any) -> list[Any]:
        return [kind.from_address(address) for address in range(self.begin, self.end, ctypes.sizeof(kind))]


class _String(ctypes.Structure):
    """As libc++ has it: an odd capacity marks one that is on the heap."""

    _fields_ = (("capacity", ctypes.c_size_t), ("size", ctypes.c_size_t), ("data", ctypes.c_char_p))

    def __str__(self) -> str:
        raw = bytes(self)
        return str(self.data if self.capacity & 1 else raw[1 : 1 + raw[0] // 2], "utf-8")


class _Answer(ctypes.Structure):
    _fields_ = (("rows", _Vector), ("error", _String))


def query(trace: bytes, sql: str) -> list[list[str]]:
    """The rows that `sql` selects from the bytes of a trace, as strings."""
    library, processor = ctypes.CDLL(LIBRARY), ctypes.create_string_buffer(256)
    library[f"_ZN{_CLASS}C1Ev"](processor)
    contents = ctypes.create_string_buffer(trace)
    start = ctypes.addressof(contents)
    parse = library[f"_ZN{_CLASS}10ParseTraceERKNSt3__16vectorIcNS2_9allocatorIcEEEE"]
    status = ctypes.c_size_t()
    parse(ctypes.byref(status), processor, ctypes.byref(_Vector(start, start + len(trace), start + len(trace))))
    assert status.value == 1, "the absl::Status is not OK"
    execute = library[f"_ZNK{_CLASS}12ExecuteQueryE{_STRING}"]
    execute.restype = _Answer
    answer = execute(processor, ctypes.byref(_String(len(sql) + 1 | 1, len(sql), sql.encode())))
    assert not str(answer.error), answer.error
    return [[str(cell) for cell in row.elements(_String)] for row in answer.rows.elements(_Vector)[1:]]
