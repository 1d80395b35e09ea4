from concurrent.futures import ThreadPoolExecutor

import ferrule
import numpy as np
import pytest
from programs import DONATE_FIRST, PLATFORMS, SEARCH, add, held_up, module

SIZES = [4, 1 << 20]  # One runs at once, and one is queued.
every_platform = pytest.mark.parametrize("platform", PLATFORMS)


def address(array):
    return np.asarray(array).ctypes.data


def ramp(size):
    return np.arange(size, dtype=np.int32)


def test_compiles_a_file_and_names_it_in_errors(tmp_path):
    path = tmp_path / "modèle.hlo"
    with pytest.raises(ferrule.Error, match=r"cannot read .*modèle"):
        ferrule.compile(path)
    path.write_text(add("f32[2]").replace("add", "frobnicate"))
    with pytest.raises(ferrule.Error, match=r"modèle.*\b6\b.*frobnicate"):
        ferrule.compile(path)
    path.write_text(add("f32[2]"))
    assert repr(ferrule.compile(path)) == "Executable(test(f32[2], f32[2]) -> f32[2], cpu)"
    with pytest.raises(ferrule.Error, match="cpu, interpreter"):
        ferrule.compile(path, "tpu")


def test_options_reach_the_compiler(tmp_path, monkeypatch):
    tiny = np.full(2, 1e-40, np.float32)
    assert np.asarray(ferrule.compile(add("f32[2]"), dump_to=tmp_path / "asked")(tiny, tiny)).all()
    monkeypatch.setenv("XLA_FLAGS", f"--unknown --xla_dump_to='{tmp_path / 'by flag'}'")
    assert not np.asarray(ferrule.compile(add("f32[2]"), flush_subnormals=True)(tiny, tiny)).any()
    assert any((tmp_path / "asked").iterdir()) and any((tmp_path / "by flag").iterdir())
    with pytest.raises(ferrule.Error, match="mmx"):
        ferrule.compile(add("f32[2]"), instruction_set="mmx")


@every_platform
def test_takes_and_gives_tuples_and_tokens(platform):
    shape = "(s32[2], (token[], f32[0]), ())"
    identity = ferrule.compile(module(f"ROOT x = {shape} parameter(0)"), platform)
    assert (identity.parameter_shapes, identity.result_shape) == ((shape,), shape)
    pair, (token, empty), nothing = identity(identity([ramp(2), (None, np.zeros(0, np.float32)), ()]))
    assert (np.asarray(pair).tolist(), empty.shape, nothing) == ([0, 1], (0,), ())
    assert "token" in repr(token.block_until_ready())
    for wrong in (ramp(2), (ramp(2),), (ramp(3), (None, empty), ()), (ramp(2), ((), empty), ())):
        with pytest.raises(ferrule.Error, match="argument 0"):
            identity(wrong)


def test_names_the_wrong_argument_and_both_shapes():
    executable, x = ferrule.compile(add("s32[2]")), ramp(2)
    elsewhere = ferrule.device_put(x, ferrule.devices()[1])
    for arguments, message in [
        ((x,), "takes 2 arguments, but got 1"),
        ((x, ramp(3)), r"argument 1 of test must be s32\[2\], but is s32\[3\]"),
        ((x.astype(np.float32), x), r"argument 0 .* but is f32\[2\]"),
        ((x, None), "NoneType"),
        ((x, [0, 1]), "list"),
        ((ferrule.device_put(x), elsewhere), "is on cpu:1, but the program runs on cpu:0"),
    ]:
        with pytest.raises(ferrule.Error, match=message):
            executable(*arguments)
    assert executable(x, elsewhere).device == elsewhere.device


@pytest.mark.parametrize("size", SIZES)
def test_a_numpy_argument_may_change_once_the_call_returns(size):
    x = ramp(size)
    result = ferrule.compile(add(f"s32[{size}]"))(x, x)
    x[:] = 0
    assert np.array_equal(result, 2 * ramp(size))


def test_a_long_queue_holds_little_memory_and_calls_reuse_it():
    executable, device = ferrule.compile(add("s32[262144]")), ferrule.current_device()
    total = step = ferrule.device_put(ramp(262144))
    device.reset_peak_memory()
    before = device.memory_stats()["bytes_in_use"]
    with held_up(ferrule.current_stream()):
        for _ in range(50):
            total = executable(total, step)
    assert np.array_equal(total, 51 * ramp(262144))
    assert device.memory_stats()["peak_bytes_in_use"] <= before + 2 * step.nbytes
    assert len({address(executable(step, step)) for _ in range(5)}) == 1


@every_platform
@pytest.mark.parametrize("size", SIZES)
def test_donation_updates_in_place_and_ends_the_array(platform, size):
    executable = ferrule.compile(add(f"s32[{size}]", DONATE_FIRST), platform)
    first, step = (ferrule.device_put(ramp(size), ferrule.current_device(platform)) for _ in range(2))
    memory = address(first)
    with pytest.raises(ferrule.Error, match="argument 1"):
        executable(first, ramp(1))
    result = executable(executable(first, step), step)
    assert address(result) == memory and np.array_equal(result, 3 * ramp(size))
    assert first.is_deleted() and not step.is_deleted() and first.shape == (size,)
    for use in (np.asarray, lambda x: executable(step, x), ferrule.Array.block_until_ready):
        with pytest.raises(ferrule.Error, match="donated"):
            use(first)


@pytest.mark.parametrize("size", SIZES)
def test_donation_never_changes_memory_that_something_else_can_see(size):
    executable, x = ferrule.compile(add(f"s32[{size}]", DONATE_FIRST)), ramp(size)
    viewed, twice, being_read = (ferrule.device_put(x) for _ in range(3))
    view = np.asarray(viewed)
    reader, read = ferrule.Stream(), np.zeros_like(x)
    with held_up(reader):
        with reader:
            being_read.copy_to_host(read)
        for arguments in [(viewed, x), (twice, twice), (being_read, x), (x, x), (ferrule.from_dlpack(x), x)]:
            assert np.array_equal(executable(*arguments), 2 * ramp(size))
    reader.synchronize()
    assert all(np.array_equal(each, ramp(size)) for each in (view, x, read))


def test_threads_and_streams_share_an_executable_and_each_others_results():
    executable = ferrule.compile(add("s32[300000]"))
    step = ferrule.device_put(ramp(300000))

    def work(thread):
        total = step
        for _ in range(10):
            with ferrule.Stream(priority=thread % 3 - 1):
                total = executable(total, step)
        return np.asarray(total)

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(total, 11 * ramp(300000)) for total in pool.map(work, range(4)))


@every_platform
def test_cancelling_fails_what_depends_on_the_run_and_nothing_else(platform):
    search = ferrule.compile(SEARCH, platform)
    endless = search(np.uint32(2))
    with pytest.raises(ferrule.Timeout):
        endless.block_until_ready(0.01)
    ferrule.current_stream(endless.device).cancel()
    for result in (search(endless), endless):
        with pytest.raises(ferrule.Error, match="ancel"):
            result.block_until_ready()
    assert "<failed>" in repr(endless)
    assert int(search(np.uint32(81))) == 81


def test_lack_of_memory_names_the_largest_buffer():
    huge = ferrule.compile(module(f"x = f32[] parameter(0)\nROOT y = f32[{2**42}] broadcast(x), dimensions={{}}"))
    with pytest.raises(ferrule.OutOfMemory, match=rf"{2**44} bytes for a result f32\[{2**42}\]"):
        huge(np.float32(1)).block_until_ready()


def test_lack_of_memory_names_the_largest_temporary():
    body = f"""x = s32[] parameter(0)
        spread = s32[{2**21},{2**21}] broadcast(x), dimensions={{}}
        sorted = sort(spread), dimensions={{1}}, to_apply=less
        ROOT y = slice(sorted), slice={{[0:{2**21}], [5:6]}}"""
    less = "less { ROOT c = compare(s32[] parameter(0), s32[] parameter(1)), direction=LT }"
    with pytest.raises(ferrule.OutOfMemory, match=rf"{2**44} bytes for (spread|sorted) \(line [56], column 9\)"):
        ferrule.compile(module(body, computations=less))(np.int32(1)).block_until_ready()


def calling(function, platform, result="s32[2]", **options):
    ferrule.register_custom_call("target", function, **options)
    call = f'ROOT y = {result} custom-call(x), custom_call_target="target", backend_config="3"'
    return ferrule.compile(module(f"x = s32[2] parameter(0)\n{call}"), platform)


@every_platform
def test_a_custom_call_gets_its_operands_and_may_run_programs(platform):
    inner = ferrule.compile(SEARCH, platform)

    def function(x, config):
        return x * int(config), inner(np.uint32(9))

    scaled, found = calling(function, platform, "(s32[2], u32[])", with_config=True)(ramp(2))
    assert (np.asarray(scaled).tolist(), int(found)) == ([0, 3], 9)


@every_platform
def test_a_custom_calls_faults_reach_the_caller(platform):
    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(ferrule.Error, match=r"target.*IndexError") as caught:
        calling(lambda x: x[5], platform)(ramp(2))
    assert isinstance(caught.value.__cause__, IndexError)
    with pytest.raises(ferrule.Error, match=r"must return s32\[2\], but returned f64\[2\]") as caught:
        calling(lambda x: x / 2, platform)(ramp(2))
    assert caught.value.__cause__ is None
    with pytest.raises(KeyboardInterrupt):
        calling(interrupted, platform)(ramp(2))
