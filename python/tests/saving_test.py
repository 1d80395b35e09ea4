"""Saved executables. The files are taken apart here as docs/saving.md describes them."""

import os
import pathlib
import struct

import ferrule
import numpy as np
import pytest
from programs import PLATFORMS, SEARCH, add, module

MAGIC = b"\x89ferrule"
TINY = np.full(2, 1e-40, np.float32)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def read_fields(path):
    data, strings = path.read_bytes()[16:-8], []
    while data:
        end = 8 + int.from_bytes(data[:8], "little")
        strings.append(data[8:end])
        data = data[end:]
    return dict(zip(map(bytes.decode, strings[::2]), strings[1::2], strict=True))


def write_fields(path, fields, version=1):
    data = MAGIC + struct.pack("<q", version)
    for name, value in fields.items():
        data += struct.pack("<q", len(name)) + name.encode() + struct.pack("<q", len(value)) + value
    path.write_bytes(data + struct.pack("<q", crc32c(data)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "modèle.ferrule"


def test_a_file_of_version_1_opens_and_runs():
    executable = ferrule.load(pathlib.Path(__file__).with_name("version_1.ferrule"))
    total, flushed = executable(np.arange(20, dtype=np.int32), TINY)
    assert int(total) == sum(i * (i * i - 7) for i in range(20)) + 3
    assert np.asarray(flushed).tolist() == [0, 0]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_loaded_executable_is_like_the_original(path, platform):
    original = ferrule.compile(SEARCH, platform)
    original.save(path)
    first = path.read_bytes()
    loaded = ferrule.load(path)
    assert (repr(loaded), loaded.temporary_bytes) == (repr(original), original.temporary_bytes)
    loaded.save(str(path))
    assert path.read_bytes() == first
    for other in PLATFORMS:
        moved = ferrule.load(path, other)
        assert (moved.platform, int(moved(np.uint32(9)))) == (other, 9)


@pytest.mark.parametrize("change", [{}, {"build": b"another"}])
def test_constants_donation_and_custom_calls_are_kept(path, change):
    values = np.arange(1000) ** 2
    body = f"""x = s32[1000] parameter(0)
        c = s32[1000] constant({{{", ".join(map(str, values))}}})
        sum = s32[1000] add(x, c)
        first = s32[1000] custom-call(sum), custom_call_target="negate"
        ROOT second = s32[1000] custom-call(first), custom_call_target="flip" """
    ferrule.register_custom_call("negate", np.negative)
    ferrule.register_custom_call("flip", np.flip)
    ferrule.compile(module(body, ", input_output_alias={ {}: (0, {}, may-alias) }")).save(path)
    assert read_fields(path)["data"] == values.astype("<i4").tobytes()
    write_fields(path, read_fields(path) | change)
    x = ferrule.device_put(np.ones(1000, np.int32))
    np.testing.assert_array_equal(ferrule.load(path)(x), -1 - values[::-1])
    with pytest.raises(ferrule.Error, match="donated"):
        np.asarray(x)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, 7),
        ({"from the future": b"?"}, 7),
        ({"build": b"another"}, 10),
        ({"instruction_set": b"sve"}, 10),
        ({"code": b"short"}, 10),
    ],
)
def test_machine_code_is_used_only_where_it_was_made(path, change, expected):
    ferrule.compile(add("f32[]"), instruction_set="baseline").save(path)
    fields = read_fields(path)
    fields["program"] = fields["program"].replace(b"add(", b"multiply(")
    write_fields(path, fields | change)
    assert float(ferrule.load(path)(np.float32(2), np.float32(5))) == expected


@pytest.mark.parametrize("flush", [False, True])
@pytest.mark.parametrize("change", [{}, {"build": b""}])
def test_options_are_kept(path, flush, change):
    ferrule.compile(add("f32[2]"), flush_subnormals=flush).save(path)
    write_fields(path, read_fields(path) | change)
    assert np.asarray(ferrule.load(path)(TINY, TINY)).any() != flush


def test_every_cut_and_every_changed_byte_is_noticed(path):
    ferrule.compile(add("f32[2]"), "interpreter").save(path)
    data = path.read_bytes()
    for i in range(len(data)):
        path.write_bytes(data[:i])
        with pytest.raises(ferrule.Error, match=r"modèle.*damaged.*cut short"):
            ferrule.load(path)
        path.write_bytes(data[:i] + bytes([data[i] ^ 4]) + data[i + 1 :])
        with pytest.raises(ferrule.Error, match="not a saved executable" if i < len(MAGIC) else "damaged"):
            ferrule.load(path)


def test_bad_contents_are_refused(path):
    lacking = module('ROOT c = s32[2] custom-call(), custom_call_target="__data", backend_config="0"').encode()
    for fields, version, message in [
        ({}, 2, r"format version 2.*later release"),
        ({}, 1, "program cannot be read"),
        ({"program": lacking, "data": b"1234"}, 1, "lacks the elements of c"),
        ({"program": SEARCH.encode(), "platform": b"abacus"}, 1, "abacus"),
    ]:
        write_fields(path, fields, version)
        with pytest.raises(ferrule.Error, match=message):
            ferrule.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fill_disk(descriptor):
        raise OSError(28, "No space left on device")

    executable = ferrule.compile(SEARCH, "interpreter")
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fill_disk)
    for where, message in [(path, "No space"), (path.parent, "not a regular file"), (path / "below", "directory")]:
        with pytest.raises(ferrule.Error, match=f"cannot write .*{message}"):
            executable.save(where)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"old")


def test_a_convolution_with_more_spatial_dimensions_than_digits_loads(tmp_path):
    array, spatial = f"tensor<{'1x' * 64}f32>", ", ".join(map(str, range(62)))
    text = f"""func.func @main(%x: {array}) -> {array} {{
      %y = stablehlo.convolution(%x, %x) dim_numbers = [b, f, {spatial}]x[o, i, {spatial}]->[b, f, {spatial}],
        window = {{}} : ({array}, {array}) -> {array}
      return %y : {array} }}"""
    ferrule.compile(text, platform="interpreter").save(tmp_path / "saved")
    loaded = ferrule.load(tmp_path / "saved", "interpreter")
    assert np.asarray(loaded(np.full((1,) * 64, 3, np.float32))).item() == 9
