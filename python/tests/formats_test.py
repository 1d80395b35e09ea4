"""The binary files that hold a program."""

import io
import struct

import ferrule
import jax
import numpy as np
import pytest
from command_line import ferrule_command, succeed

X = np.float32([1e-39, 2, 3])
TABLE = np.arange(20, dtype=np.uint8)  # Too large for a printer that leaves out constants.
EXPECTED = X + TABLE[[0, 10, 19]]


def shifted(x):
    return x + jax.lax.optimization_barrier(TABLE)[np.array([0, 10, 19])]


def bytecode():
    file = io.BytesIO()
    jax.jit(shifted).lower(X).compiler_ir("stablehlo").operation.write_bytecode(file)
    return file.getvalue()


def portable():
    return jax.export.export(jax.jit(shifted))(X).mlir_module_serialized


def exported():
    """A FlatBuffer with only the field for the module: a table of fields at 4, and the root at 36."""
    fields = struct.pack("<16H", 32, 8, *[0] * 13, 4)
    return struct.pack("<I", 36) + fields + struct.pack("<iII", 32, 4, len(portable())) + portable()


def proto():
    return jax.jit(shifted).lower(X).compiler_ir("hlo").as_serialized_hlo_module_proto()


def dumped_proto():
    size = len(proto())
    return bytes([0x0A, size & 0x7F | 0x80, size >> 7]) + proto()


@pytest.mark.parametrize("make", [bytecode, portable, exported, proto, dumped_proto])
def test_it_runs_and_a_damaged_one_is_refused(make, tmp_path):
    path = tmp_path / "program"
    path.write_bytes(make())
    np.testing.assert_array_equal(ferrule.compile(path)(X), EXPECTED)
    path.write_bytes(make()[: len(make()) // 3])
    ended = ferrule_command("run", path)
    assert ended.status == 1
    assert f"{path}: this looks like" in ended.err


def test_a_saved_executable_keeps_its_treatment_of_subnormals(tmp_path):
    path, inputs, output = tmp_path / "saved.ferrule", tmp_path / "x.npy", tmp_path / "y.npy"
    ferrule.compile(jax.jit(lambda x: 3 * x).lower(X).as_text(), flush_subnormals=True).save(path)
    np.save(inputs, X)
    np.testing.assert_array_equal(ferrule.compile(path)(X), [0, 6, 9])
    for flags, expected in [([], [0, 6, 9]), (["--noflush_subnormals"], 3 * X)]:
        succeed("run", path, inputs, "-o", output, *flags)
        np.testing.assert_array_equal(np.load(output), expected)
    assert "multiply" in succeed("opt", path)
    assert "libsaved.a" in succeed("export", path, "-o", tmp_path)
