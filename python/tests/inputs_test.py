"""How the command line matches the arrays of files to a program's parameters, and what it saves."""

import itertools
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import pytest
from command_line import ferrule_command, succeed

NARROW_TYPES = {
    "bf16": ml_dtypes.bfloat16,
    "s2": ml_dtypes.int2,
    "s4": ml_dtypes.int4,
    "u2": ml_dtypes.uint2,
    "u4": ml_dtypes.uint4,
    "f4e2m1fn": ml_dtypes.float4_e2m1fn,
    "f8e3m4": ml_dtypes.float8_e3m4,
    "f8e4m3": ml_dtypes.float8_e4m3,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e4m3b11fnuz": ml_dtypes.float8_e4m3b11fnuz,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f8e8m0fnu": ml_dtypes.float8_e8m0fnu,
}
ABC = "a = s32[] parameter(0)  b = s32[] parameter(1)  c = s32[] parameter(2)  ROOT t = tuple(a, b, c)"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(program, *files, command="run"):
    """A file is a dictionary for an .npz, or a number for an .npy."""
    Path("program").write_text(program if "ENTRY" in program or "func" in program else f"ENTRY e {{ {program} }}")
    paths = [f"{i}.npz" if isinstance(file, dict) else f"{i}.npy" for i, file in enumerate(files)]
    for path, file in zip(paths, files, strict=True):
        if isinstance(file, dict):
            np.savez(path, **{key: np.int32(value) for key, value in file.items()})
        else:
            np.save(path, np.int32(file))
    return ferrule_command(command, "program", *paths)


def results(program, *files):
    ended = run(program, *files)
    assert ended.status == 0, ended.err
    return [int(line) for line in ended.out.splitlines()[1::2]]


@pytest.mark.parametrize(
    "files",
    [
        [{"c": 3, "a": 1, "b": 2}],
        [{"arr_2": 3, "arr_0": 1, "arr_1": 2}],
        [{"c": 3}, {"b": 2, "a": 1}],
        [{"b": 2}, 1, 3],
        [1, {"arr_1": 3, "arr_0": 2}],
        [{"a": 1, "arr_1": 3, "arr_0": 2}],
    ],
)
def test_named_arrays_go_by_name_and_the_others_fill_the_rest_in_order(files):
    assert results(ABC, *files) == [1, 2, 3]


def test_arr_10_comes_after_arr_9():
    numbered = dict(sorted((f"arr_{i}", i) for i in range(12)))
    assert results(f"ROOT p = ({', '.join(['s32[]'] * 12)}) parameter(0)", numbered) == list(range(12))


@pytest.mark.parametrize("command", ["run", "profile"])
@pytest.mark.parametrize(
    ("files", "problem", "held"),
    [
        ([{"a": 1, "b": 2, "see": 3}], "see in 0.npz is not the name of a parameter", "a, b, see"),
        ([1, {"x": 2, "y": 3}], "x in 1.npz is not the name", "0.npy, x, y"),
        ([{"a": 1, "b": 2, "c": 3, "d": 4}], "d in 0.npz is not the name", "a, b, c, d"),
        ([{"a": 1, "c": 3}], "takes is 3, but the files hold 2", "a, c"),
        ([{"a": 1, "b": 2}, {"b": 3}], "b in 0.npz and b in 1.npz are for the same parameter", "a, b, b"),
    ],
)
def test_a_mismatch_lists_both_sets_of_names(command, files, problem, held):
    ended = run(ABC, *files, command=command)
    assert ended.status == 1 and problem in ended.err
    assert f"\n  The program takes: a, b, c\n  The files hold: {held}\n" in ended.err


def test_a_gap_in_the_numbers_is_refused():
    assert "0.npz has arrays that go by their number, but no arr_0" in run(ABC, {"arr_1": 2, "arr_2": 3}, 1).err


def test_the_arrays_of_a_tuple_are_named_by_their_indices():
    program = "s = (s32[], token[], (s32[], s32[])) parameter(0)  x = (s32[]) parameter(1)  ROOT t = tuple(s, x)"
    assert results(program, {"x": 4, "s[2][1]": 3, "s[2][0]": 2, "s[0]": 1}) == [1, 2, 3, 4]


def test_a_name_that_two_parameters_share_is_neithers():
    program = """p = s32[] parameter(0), metadata={op_name="data"}  q = s32[] parameter(1), metadata={op_name="data"}
        r.1 = s32[] parameter(2)  r.2 = s32[] parameter(3)  ROOT t = tuple(p, q, r.1, r.2)"""
    assert results(program, {"r.2": 4, "r.1": 3, "q": 2, "p": 1}) == [1, 2, 3, 4]
    assert "The program takes: p, q, r.1, r.2\n" in run(program, {"data": 1}, 2, 3, 4).err


def lowered():
    def model(params, bias):
        return params["w"] * 100 + params["layers"][0] * 10 + bias

    return jax.jit(model).trace({"w": 0, "layers": [0]}, 0).lower(lowering_platforms=("cpu",))


@pytest.mark.parametrize("form", ["stablehlo", "generic", "hlo", "converted"])
def test_jax_names_its_arguments_in_every_form_of_text(form):
    text = lowered().as_text("hlo" if form == "hlo" else "stablehlo", debug_info=True)
    if form == "generic":
        text = lowered().compiler_ir().operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    if form == "converted":
        Path("program").write_text(text)
        text = succeed("opt", "program", "--stage=input")
    assert results(text, {"bias": 3, "params['w']": 1, "params['layers'][0]": 2}) == [123]
    succeed("export", "program")
    assert """*arg1, /* s32[] "params['w']" */""" in Path("program.h").read_text()


def test_without_debug_info_the_names_are_those_in_the_text():
    assert "The program takes: arg0, arg1, arg2\n" in run(lowered().as_text(), 2, 1, {"bias": 3}).err
    assert results(lowered().as_text(), {"arg2": 3}, 2, 1) == [123]
    for name in ("bias", "bias.1"):
        assert results(lowered().as_text("hlo"), {name: 3}, 2, 1) == [123]


def identity(shape):
    Path("identity.hlo").write_text(f"ENTRY e {{ ROOT x = {shape} parameter(0) }}")
    return "identity.hlo"


@pytest.mark.parametrize(("file", "dimensions"), [("saved.npy", "[]"), ("saved.npz", "[5,2]")])
def test_a_saved_result_feeds_only_a_parameter_of_its_own_type(file, dimensions):
    for kind, dtype in NARROW_TYPES.items():
        printed = succeed("run", identity(kind + dimensions))
        succeed("run", "identity.hlo", "-o", file)
        assert ferrule_command("run", "identity.hlo", file) == (0, printed, "")
        saved = np.load(file) if file.endswith(".npy") else np.load(file)["arr_0"]
        assert printed.endswith(f"\n{saved.view(dtype)!s}\n")
        for other in itertools.filterfalse(kind.__eq__, [*NARROW_TYPES, "u8", "f16"]):
            ended = ferrule_command("run", identity(other + dimensions), file)
            assert ended.status == 1 and f"{file} is {np.dtype(dtype).name}[" in ended.err


def test_raw_bytes_take_the_parameters_type_with_a_warning_if_they_could_be_another():
    np.save("raw.npy", np.float32([1, 2]).astype(ml_dtypes.bfloat16))
    assert ferrule_command("run", identity("bf16[2]"), "raw.npy") == (0, "result 0: bfloat16[2]\n[1 2]\n", "")
    assert "but the parameter x is float16" in ferrule_command("run", identity("f16[2]"), "raw.npy").err
    np.save("raw.npy", np.float32([1, 2]).astype(ml_dtypes.float8_e4m3fn).view("V1"))
    ended = ferrule_command("run", identity("f8e4m3fn[2]"), "raw.npy")
    assert ended.out.endswith("[1 2]\n") and "raw bytes with no type, and is taken to be float8_e4m3fn" in ended.err
