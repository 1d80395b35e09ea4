import gc

import ferrule
import ml_dtypes
import numpy as np
import pytest
from programs import held_up, module

TYPES = {
    "pred": "bool",
    **{
        f"{short}{bits}": f"{name}{bits}"
        for short, name in [("s", "int"), ("u", "uint")]
        for bits in (2, 4, 8, 16, 32, 64)
    },
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{
        f"f8{name}": f"float8_{name}"
        for name in ["e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz", "e5m3fnu", "e8m0fnu"]
    },
    "f4e2m1fn": "float4_e2m1fn",
    "f6e2m3fn": "float6_e2m3fn",
    "f6e3m2fn": "float6_e3m2fn",
    "bf16": "bfloat16",
    "c64": "complex64",
    "c128": "complex128",
}


@pytest.mark.parametrize(("hlo", "name"), TYPES.items())
def test_every_type_goes_in_and_comes_out(hlo, name):
    x = np.array([[1, 1, 0], [0, 1, 0]]).astype(getattr(ml_dtypes, name, name))
    reverse = ferrule.compile(module(f"x = {hlo}[3,2] parameter(0)\nROOT y = {hlo}[3,2] reverse(x), dimensions={{0}}"))
    result = reverse(x.T)
    assert (result.dtype, result.shape, result.nbytes) == (x.dtype, (3, 2), x.nbytes)
    assert np.asarray(result).tobytes() == x.T[::-1].tobytes()
    if hlo[1:] in ("2", "4", "4e2m1fn", "6e2m3fn", "6e3m2fn", "8e5m3fnu"):
        with pytest.raises(BufferError):
            result.__dlpack__()
    else:
        shared = np.asarray(ferrule.from_dlpack(result))
        assert shared.dtype == x.dtype and np.shares_memory(shared, np.asarray(result))


def test_device_put_copies_and_asarray_does_not():
    x = np.arange(4.0)
    array = ferrule.device_put(x)
    x[:] = 9
    view = np.asarray(array)
    assert np.shares_memory(view, np.asarray(array)) and not np.shares_memory(view, np.array(array))
    with pytest.raises(ValueError):
        view.flags.writeable = True
    assert np.asarray(array, np.int8).dtype == np.int8
    array.delete()
    ferrule.device_put(x)
    assert view.tolist() == [0, 1, 2, 3]
    with pytest.raises(ferrule.Error, match="deleted"):
        np.asarray(array)


def test_device_put_takes_odd_arrays_and_refuses_other_things():
    assert np.asarray(ferrule.device_put(np.array([1, 2], ">i4"))).tolist() == [1, 2]
    assert float(ferrule.device_put(2.5)) == 2.5
    for bad in (np.array(["a"]), np.zeros(2, np.longdouble), None, {}):
        with pytest.raises(ferrule.Error, match="cannot hold"):
            ferrule.device_put(bad)


def test_moves_between_devices_and_counts_memory():
    device = ferrule.devices()[3]
    before = device.memory_stats()["bytes_in_use"]
    device.reset_peak_memory()
    moved = ferrule.device_put(ferrule.device_put(np.arange(100, dtype=np.int32)), device)
    assert moved.device == device and np.asarray(moved).tolist() == list(range(100))
    assert device.memory_stats()["bytes_in_use"] == before + 400
    del moved
    device.empty_cache()
    stats = device.memory_stats()
    assert (stats["bytes_in_use"], stats["peak_bytes_in_use"], stats["bytes_cached"]) == (before, before + 400, 0)


def test_copy_to_host_needs_memory_that_it_can_fill():
    array = ferrule.device_put(np.ones(4, np.float32))
    for bad in (np.zeros(8, np.float32)[::2], np.zeros(4), np.asarray(array), [0] * 4):
        with pytest.raises(ferrule.Error, match="`out` must be"):
            array.copy_to_host(bad)


def test_dlpack_shares_memory_both_ways():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    array = ferrule.from_dlpack(x)
    exported = np.from_dlpack(array)
    assert np.shares_memory(exported, x) and not exported.flags.writeable
    assert not np.shares_memory(np.from_dlpack(array, copy=True), x)
    assert np.array_equal(ferrule.from_dlpack(x.T[::-1]), x.T[::-1])
    assert ferrule.from_dlpack(np.zeros((0, 3))).shape == (0, 3)
    del x, array
    gc.collect()
    assert exported.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_dlpack_without_versions_and_unused_capsules_free_their_memory():
    class Unversioned:
        def __dlpack__(self):
            return ferrule.device_put(np.arange(3), device).__dlpack__()

    device = ferrule.devices()[2]
    before = device.memory_stats()["bytes_in_use"]
    assert np.asarray(ferrule.from_dlpack(Unversioned())).tolist() == [0, 1, 2]
    Unversioned().__dlpack__()
    assert device.memory_stats()["bytes_in_use"] == before


@pytest.mark.parametrize("make", [ferrule.device_put, ferrule.from_dlpack])
@pytest.mark.parametrize("version", [None, (0, 8)])
def test_dlpack_without_a_read_only_flag_gets_a_copy(make, version):
    array = make(np.arange(4.0))

    class Legacy:
        def __dlpack__(self, **_):
            return array.__dlpack__(max_version=version)

    exported = np.from_dlpack(Legacy())
    assert exported.tolist() == [0, 1, 2, 3] and not np.shares_memory(exported, np.asarray(array))
    with pytest.raises(BufferError, match="read-only"):
        array.__dlpack__(max_version=version, copy=False)


def test_repr_never_blocks():
    with held_up(ferrule.current_stream()):
        array = ferrule.device_put(np.array([1, 2], np.int32), non_blocking=True)
        assert repr(array) == "Array(<pending>, s32[2], cpu:0)"
        with pytest.raises(TimeoutError):
            array.block_until_ready(timeout=0)
    assert repr(array.block_until_ready()) == "Array([1, 2], s32[2], cpu:0)"
    array.delete()
    assert repr(array) == "Array(<deleted>, s32[2], cpu:0)"
