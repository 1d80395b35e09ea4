"""Every entry point, on a thread with a small stack and a program that nests deeply."""

import concurrent.futures
import threading

import ferrule
import numpy as np
import pytest
from command_line import ferrule_command
from ferrule import builder as fb
from programs import module

DEPTH = 1000


def on_small_stack(work):
    before = threading.stack_size(64 << 10)
    try:
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()
    finally:
        threading.stack_size(before)


def nested_branches(depth, header=""):
    """Negates a positive number, in the innermost branch."""
    head = "x = s32[] parameter(0)"
    branch = (
        f"{head}  positive = compare(x, s32[] constant(0)), direction=GT  ROOT y = s32[] conditional(positive, x, x)"
    )
    computations = [f"same {{ ROOT {head} }}", f"f0 {{ {head}  ROOT y = negate(x) }}"]
    computations += [f"f{i + 1} {{ {branch}, true_computation=f{i}, false_computation=same }}" for i in range(depth)]
    return module(f"{head}  ROOT y = call(x), to_apply=f{depth}", header, "\n".join(computations))


@pytest.mark.parametrize("platform", ["cpu", "interpreter", "cuda_sim"])
def test_compiling_saving_loading_running_and_destroying(platform, tmp_path):
    def work():
        ferrule.compile(nested_branches(DEPTH), platform).save(tmp_path / "saved")
        return int(ferrule.load(tmp_path / "saved")(np.int32(3)))

    assert on_small_stack(work) == -3


def test_running_on_several_devices():
    executable = ferrule.compile(nested_branches(DEPTH, ", replica_count=2"), "interpreter")
    assert on_small_stack(lambda: list(map(int, executable.run_replicated([[np.int32(1)], [np.int32(2)]])))) == [-1, -2]


def test_running_tiles_that_live_on_the_stack():
    b = fb.Builder("normalise")
    x = np.ones((64, 16384), np.float32)
    e = fb.exp(b.parameter(x))
    e = fb.tanh(e / fb.reduce(e, 0, fb.add, [1])[:, None])
    executable = ferrule.compile(b.build(e / fb.reduce(e, 0, fb.add, [1])[:, None]))
    for argument in (x, ferrule.device_put(x)):
        np.testing.assert_allclose(
            on_small_stack(lambda given=argument: np.asarray(executable(given))), 1 / 16384, 1e-4
        )


def test_building_and_printing():
    def work():
        b = fb.Builder("inner")
        computation = b.build(-b.parameter(np.int32(0)))
        for _ in range(DEPTH):
            b = fb.Builder("outer")
            computation = b.build(fb.call(computation, b.parameter(np.int32(0))))
        return str(computation).count("call("), int(ferrule.compile(computation)(np.int32(3)))

    assert on_small_stack(work) == (DEPTH, -3)


def test_nested_tuples():
    shape, value = "s32[]", np.int32(7)
    for _ in range(63):
        shape, value = f"({shape})", (value,)
    device = ferrule.current_device()

    def work():
        identity = ferrule.compile(module(f"ROOT x = {shape} parameter(0)"))
        device.infeed(value)
        return identity.result_shape, repr(identity(value)).count("Array(7"), device.clear_feeds()

    assert on_small_stack(work) == (shape, 1, 1)


def test_exporting(tmp_path):
    (tmp_path / "deep.hlo").write_text(nested_branches(DEPTH))
    on_small_stack(lambda: ferrule_command("export", tmp_path / "deep.hlo", f"--output={tmp_path}"))
    assert (tmp_path / "libdeep.a").exists()
