"""What is special about a GPU's runtime. It runs on cuda_sim, or on the platform that FERRULE_TEST_PLATFORM names."""

import ctypes
import os
import subprocess
import sys
import textwrap
import threading

import ferrule
import numpy as np
import pytest
from ferrule import Stream
from programs import SEARCH, add, held_up, loop, module

PLATFORM = os.environ.get("FERRULE_TEST_PLATFORM", "cuda_sim")
GPUS = ferrule.devices(PLATFORM)
GPU = GPUS[0]
X = np.arange(12, dtype=np.float32).reshape(3, 4)
two_gpus = pytest.mark.skipif(len(GPUS) < 2, reason="needs two GPUs")
ADD = ferrule.compile(add("f32[3,4]"), PLATFORM)
ADD_IN_PLACE = ferrule.compile(add("f32[3,4]", ", input_output_alias={ {}: (0, {}, may-alias) }"), PLATFORM)

PRODUCTS = """
    a = {t}[2,3,5] parameter(0)
    b = {t}[2,4,5] parameter(1)
    ROOT c = {t}[2,3,4] dot(a, b), lhs_batch_dims={{0}}, rhs_batch_dims={{0}}, lhs_contracting_dims={{2}},
      rhs_contracting_dims={{2}}"""
CONVOLUTION = module("""
    image = f32[2,9,9,16] parameter(0)
    filter = f32[3,3,16,8] parameter(1)
    ROOT y = f32[2,5,5,8] convolution(image, filter), window={size=3x3 stride=2x2 pad=1_1x1_1},
      dim_labels=b01f_01io->b01f""")


def run_python(script, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    command = [sys.executable, "-c", "import ferrule, os, sys, numpy as np\n" + textwrap.dedent(script), PLATFORM]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def allocations():
    GPU.synchronize()
    return GPU.memory_stats()["allocations"]


def test_without_a_driver_cuda_says_so_and_nothing_stands_in():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        for ask in (lambda: ferrule.devices("cuda"), lambda: ferrule.compile(add("f32[]"), "cuda")):
            with pytest.raises(ferrule.Error, match=r"needs NVIDIA's driver.*libcuda\.so\.1"):
                ask()
    else:
        pytest.skip("this machine has a driver")


@pytest.mark.parametrize("count", [0, 1, (1 << 20) + 1, 3 << 20], ids=["empty", "one", "two pieces", "three pieces"])
def test_arrays_go_there_and_back(count):
    values = np.arange(count, dtype=np.int32)
    array = ferrule.device_put(values, GPU)
    assert np.array_equal(array, values)
    assert np.array_equal(ferrule.device_put(array, ferrule.devices()[0]), values)
    assert np.array_equal(ferrule.device_put(ferrule.device_put(values), GPU), values)


def test_an_array_shows_its_values_but_never_its_memory():
    array = ferrule.device_put(np.int32(7), GPU)
    assert (repr(array), int(array)) == (f"Array(7, s32[], {PLATFORM}:0)", 7)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(array, copy=False)


def test_a_current_gpu_is_the_default_device_until_a_cpu_is_current():
    cpu = ferrule.devices()[0]
    with GPU:
        assert ferrule.device_put(X).device == Stream().device == ferrule.current_device() == GPU
        assert ferrule.current_device("cpu") == cpu
        with Stream(cpu):
            assert ferrule.device_put(X).device == cpu
        assert ferrule.current_device() == GPU
    assert ferrule.device_put(X).device == cpu


def test_an_argument_on_the_wrong_side_is_refused():
    with pytest.raises(ferrule.Error, match=r"is on cpu:0.*copy it there first"):
        ADD(ferrule.device_put(X), X)
    with pytest.raises(ferrule.Error, match=f"is on {PLATFORM}:0.*copy it there first"):
        ferrule.compile(add("f32[3,4]"))(ferrule.device_put(X, GPU), X)


@two_gpus
def test_an_executable_runs_on_each_gpu_and_arrays_move_between_them():
    first = ADD(X, X)
    second = ADD(ferrule.device_put(first, GPUS[1]), X)
    assert (first.device, second.device) == (GPUS[0], GPUS[1])
    assert np.array_equal(second, 3 * X)


def test_a_chain_of_calls_reuses_memory_and_gives_it_all_back():
    x = y = ferrule.device_put(X, GPU)
    GPU.synchronize()
    in_use = GPU.memory_stats()["bytes_in_use"]
    GPU.reset_peak_memory()
    with held_up(ferrule.current_stream(GPU)):
        for _ in range(50):
            y = ADD(y, x)
    assert np.array_equal(y, 51 * X)
    del y
    GPU.synchronize()
    assert GPU.memory_stats()["bytes_in_use"] == in_use
    assert GPU.memory_stats()["peak_bytes_in_use"] <= in_use + 3 * X.nbytes


def test_donation_is_in_place_while_earlier_calls_are_still_on_the_device():
    x, y = ferrule.device_put(X, GPU), ferrule.device_put(X, GPU)
    before = allocations()
    for _ in range(20):
        y = ADD_IN_PLACE(y, x)
    assert np.array_equal(y, 21 * X) and allocations() == before


def test_donation_spares_what_another_stream_still_reads():
    x = ferrule.device_put(X, GPU)
    with Stream(GPU):
        doubled = ADD(x, x)
    assert np.array_equal(ADD_IN_PLACE(x, 10 * X), 11 * X)
    assert np.array_equal(doubled, 2 * X)


def test_streams_wait_for_each_others_results():
    streams, y = [Stream(GPU, priority) for priority in (1, 0, -1)], ferrule.device_put(X, GPU)
    for turn in range(9):
        with streams[turn % 3]:
            y = ADD(y, y)
    assert np.array_equal(y, 512 * X)


def test_many_threads_share_an_executable():
    results = {}

    def work(number):
        with Stream(GPU):
            y = x = ferrule.device_put(X + number)
            for _ in range(20):
                y = ADD(y, x)
            results[number] = np.asarray(y)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_equal(results, {number: 21 * (X + number) for number in range(4)})


def test_an_endless_loop_is_cancelled_and_its_users_fail_with_it():
    with Stream(GPU) as stream:
        endless = ferrule.compile(SEARCH, PLATFORM)(np.uint32(2))
        user = ferrule.compile(add("u32[]"), PLATFORM)(endless, endless)
        with pytest.raises(ferrule.Timeout):
            user.block_until_ready(timeout=0.01)
        stream.cancel()
        for result in (endless, user):
            with pytest.raises(ferrule.Error, match="ancel"):
                result.block_until_ready()
        assert np.array_equal(ADD(X, X), 2 * X)


def test_lack_of_memory_is_an_error_that_passes():
    huge = module("x = f32[] parameter(0)\nROOT y = f32[100000,1000000] broadcast(x), dimensions={}")
    with pytest.raises(ferrule.OutOfMemory, match="400000000000 bytes"):
        ferrule.compile(huge, PLATFORM)(np.float32(1)).block_until_ready()
    assert np.array_equal(ADD(X, X), 2 * X)


def test_a_custom_call_runs_on_the_host_and_may_use_the_gpu():
    seen = []
    ferrule.register_custom_call("cuda_test_log", lambda i: seen.append(int(np.asarray(ADD(X, X))[0, 1] * i)))
    step = """
        logged = token[] custom-call(i), custom_call_target="cuda_test_log", custom_call_has_side_effect=true
        after = token[] after-all(before, logged)"""
    assert int(ferrule.compile(loop(step), PLATFORM)(np.uint32(3))) == 3
    assert seen == [0, 2, 4]


def test_a_saved_executable_runs_again(tmp_path):
    ADD.save(tmp_path / "add")
    loaded = ferrule.load(tmp_path / "add")
    assert loaded.platform == PLATFORM and np.array_equal(loaded(X, X), 2 * X)


def test_a_cpus_instruction_set_is_dropped_on_loading(tmp_path):
    ferrule.compile(add("f32[3,4]"), instruction_set="baseline").save(tmp_path / "add")
    assert np.array_equal(ferrule.load(tmp_path / "add", PLATFORM)(X, X), 2 * X)


@pytest.mark.parametrize(
    ("name", "dtype"), [("f16", "f2"), ("f32", "f4"), ("f64", "f8"), ("c64", "c8"), ("c128", "c16")]
)
def test_products(name, dtype):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, (2, rows, 5)).astype(dtype) for rows in (3, 4))
    if a.dtype.kind == "c":
        a = a + 1j * a[::-1]
    product = ferrule.compile(module(PRODUCTS.format(t=name)), PLATFORM)
    assert np.array_equal(product(a, b), a @ b.swapaxes(1, 2))


def test_a_library_call_in_the_input_keeps_its_narrow_type():
    call = module("""
        image = f16[4,8,6,6]{1,3,2,0} parameter(0)
        output = f16[4,16,4,4]{1,3,2,0} parameter(1)
        ROOT call = (f16[16,8,3,3]{1,3,2,0}, u8[0]) custom-call(image, output), window={size=3x3},
          custom_call_target="__cudnn$convBackwardFilter", dim_labels=bf01_oi01->bf01""")
    image = np.random.default_rng(0).integers(-2, 3, (4, 8, 6, 6)).astype(np.float16)
    gradient, _ = ferrule.compile(call, PLATFORM)(image, np.ones((4, 16, 4, 4), np.float16))
    windows = np.lib.stride_tricks.sliding_window_view(image, (4, 4), (2, 3)).sum((0, 4, 5))
    np.testing.assert_allclose(gradient, np.broadcast_to(windows, gradient.shape), atol=0.25)


def test_f32_keeps_all_its_bits_in_products_and_convolutions():
    fine = np.float32(1 + 2.0**-14)  # TF32 would make it 1.
    square = module("x = f32[256,256] parameter(0)\ny = f32[256,256] parameter(1)\n"
                    "ROOT z = f32[256,256] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}")  # fmt: skip
    product = ferrule.compile(square, PLATFORM)(np.full((256, 256), fine), np.eye(256, dtype=np.float32))
    assert np.all(np.asarray(product) == fine)
    arguments = np.full((2, 9, 9, 16), fine), np.ones((3, 3, 16, 8), np.float32)
    expected = ferrule.compile(CONVOLUTION, "interpreter")(*arguments)
    np.testing.assert_allclose(ferrule.compile(CONVOLUTION, PLATFORM)(*arguments), expected, rtol=2e-5)


@pytest.mark.skipif(PLATFORM != "cuda_sim", reason="only the simulator can lose its libraries")
@pytest.mark.parametrize("present", [True, False])
def test_our_own_kernels_stand_in_for_absent_libraries(present, tmp_path):
    script = f"""
        for text in {module(PRODUCTS.format(t="f32"))!r}, {CONVOLUTION!r}:
            ours = ferrule.compile(text, "cuda_sim", dump_to={str(tmp_path)!r})
            shapes = [eval(shape[3:]) for shape in ours.parameter_shapes]
            arguments = [np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32) for shape in shapes]
            assert np.array_equal(ours(*arguments), ferrule.compile(text, "interpreter")(*arguments))"""
    run_python(script, FERRULE_SIM_LIBRARIES=str(int(present)))
    dumps = "".join(path.read_text() for path in tmp_path.glob("*/*.hlo"))
    assert ["__cublas$gemm" in dumps, "__cudnn$conv" in dumps] == [present, present]


def test_an_external_stream_is_its_handle():
    version, handle = Stream(GPU, priority=-1).__cuda_stream__()
    with Stream.external(handle, GPU) as external:
        assert (version, external.queue, external.priority) == (0, handle, -1)
        assert external == Stream.external(handle) != Stream.external(0)
        result = ADD(X, X)
        external.synchronize()
        assert external.query() and result.is_ready() and np.array_equal(result, 2 * X)


def test_work_reaches_an_external_stream_before_its_call_returns():
    search, owner = ferrule.compile(SEARCH, PLATFORM), Stream(GPU)
    with Stream.external(owner.__cuda_stream__()[1], GPU) as external:
        returned, overtaken = threading.Event(), []
        external.add_callback(lambda: overtaken.append(returned.wait(0.2)))  # The launch must follow this.
        found = search(np.uint32(81))
        returned.set()
    assert (int(found), overtaken) == (81, [False])


def test_an_external_stream_sees_the_work_of_its_owner():
    with Stream(GPU) as owner:
        back, external = np.zeros_like(X), Stream.external(owner.__cuda_stream__()[1])
        doubled = ADD(X, X)
    with external:
        doubled.copy_to_host(back).synchronize()
    assert np.array_equal(back, 2 * X)


def test_streams_that_cannot_be_wrapped_are_refused():
    with pytest.raises(ferrule.Error, match="needs a GPU"):
        Stream.external(0, ferrule.devices()[0])
    with pytest.raises(ferrule.Error, match="per-thread"):
        Stream.external(2, GPU)
    with pytest.raises(ferrule.Error, match="not one of CUDA's"):
        Stream().__cuda_stream__()


@two_gpus
def test_a_stream_of_another_gpu_is_refused():
    with pytest.raises(ferrule.Error, match="primary context"):
        Stream.external(Stream(GPUS[1]).__cuda_stream__()[1], GPU)


def test_a_host_queue_can_drive_a_gpu():
    with Stream.external(ferrule.HostQueue(), GPU):
        assert np.array_equal(ADD_IN_PLACE(ferrule.device_put(X, non_blocking=True), X), 2 * X)


class Reshaped:
    """Exports a GPU's array through DLPack with other dimensions, strides and offset, in elements."""

    def __init__(self, array, dimensions, strides, offset):
        self.array, self.offset = array, offset
        self.lists = [(ctypes.c_int64 * 2)(*each) for each in (dimensions, strides)]
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, stream):
        self.stream, capsule = stream, self.array.__dlpack__(stream=stream)
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        words = (ctypes.c_uint64 * 6).from_address(
            get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        )
        words[3:] = [*map(ctypes.addressof, self.lists), 4 * self.offset]
        return capsule


def test_dlpack_shares_a_gpus_memory():
    source = ADD(X, X)
    assert source.__dlpack_device__() == (2 if PLATFORM == "cuda" else 12, 0)
    before = allocations()
    shared = ferrule.from_dlpack(source)
    assert shared.device == GPU and allocations() == before
    assert np.array_equal(ADD_IN_PLACE(source, shared), 4 * X) and np.array_equal(shared, 2 * X)


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (((4, 3), (1, 4), 0), X.T),
        (((3, 2), (-4, 2), 9), X[::-1, 1::2]),
        (((2, 4), (4, 1), 1), X.ravel()[1:9].reshape(2, 4)),
    ],
    ids=["transposed", "reversed", "misaligned"],
)
def test_dlpack_copies_what_kernels_cannot_take(layout, expected):
    producer = Reshaped(ferrule.device_put(X, GPU), *layout)
    with Stream(GPU) as stream:
        imported = ferrule.from_dlpack(producer)
    assert producer.stream == stream.__cuda_stream__()[1]
    double = ferrule.compile(add(f"f32{list(expected.shape)}"), PLATFORM)
    assert np.array_equal(double(imported, imported), 2 * expected)


def test_dlpack_crosses_between_host_and_gpu_by_copying():
    array = ferrule.from_dlpack(X.T, GPU)
    assert array.device == GPU and np.array_equal(np.from_dlpack(array, device="cpu"), X.T)
    assert np.array_equal(ferrule.from_dlpack(array, ferrule.devices()[0]), X.T)
    with pytest.raises(BufferError, match="without a copy"):
        array.__dlpack__(dl_device=(1, 0), copy=False)


def test_the_child_of_a_fork_gets_an_error_and_the_parent_goes_on():
    script = f"""
        add = ferrule.compile({add("f32[]")!r}, sys.argv[1])
        two = add(np.float32(1), np.float32(1))
        if os.fork() == 0:
            for use in (lambda: add(two, two).block_until_ready(), lambda: float(two)):
                try:
                    use()
                except ferrule.Error as error:
                    print("child of a fork" in str(error), flush=True)
            os._exit(0)
        os.wait()
        print(float(add(two, two)))"""
    assert run_python(script) == "True\nTrue\n4.0\n"


def test_the_process_ends_with_work_in_flight():
    assert run_python(f"ferrule.compile({SEARCH!r}, sys.argv[1])(np.uint32(2)); print('end')") == "end\n"


def test_a_program_for_several_devices_is_refused():
    text = module("ROOT r = collective-broadcast(f32[] parameter(0))", ", replica_count=2")
    with pytest.raises(ferrule.Error, match=f"runs on 2 devices, but platform {PLATFORM} has no collectives"):
        ferrule.compile(text, PLATFORM)
