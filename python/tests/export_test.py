"""`ferrule export`, through a C compiler. Results are compared with the interpreter's."""

import concurrent.futures
import ctypes
import io
import os
import re
import shutil
import subprocess
from pathlib import Path

import ferrule
import ml_dtypes
import numpy as np
import programs
import pytest
from command_line import ferrule_command
from ferrule import builder as fb

CC = shutil.which("cc") or f"{os.environ['FERRULE_TOOLCHAIN']}/bin/x86_64-conda-linux-gnu-gcc"
CROSS_CC = f"{os.environ['FERRULE_TOOLCHAIN']}/lib/aarch64_compiler/bin/aarch64-conda-linux-gnu-gcc"
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
UNSANITIZED = os.environ | {"LD_PRELOAD": ""}
RANDOM = np.random.default_rng(0)
EXAMPLE = Path("examples/c_model").resolve()


def floats(*shape, dtype=np.float32):
    return RANDOM.normal(size=shape).astype(dtype)


def traced(function, *arguments):
    b = fb.Builder("traced")
    return str(b.build(function(*map(b.parameter, arguments)))), arguments


def collatz(start):
    def step(state):
        n, steps = state
        return fb.conditional((n & 1) == 0, [lambda n: n >> 1, lambda n: 3 * n + 1], n), steps + 1

    return fb.while_loop(lambda state: state[0] != 1, step, (start, np.int32(0)))


def powers(x):
    return fb.while_loop(lambda s: s[1] < 3, lambda s: (fb.tanh(s[0] @ s[0] * 0.1), s[1] + 1), (x, np.int32(0)))[0]


def softmax(x):
    e = fb.exp(x - fb.reduce(x, -np.inf, fb.maximum, [1])[:, None])
    return e / fb.reduce(e, 0, fb.add, [1])[:, None]


WEIGHTS = floats(96, 80)
PROGRAMS = {
    "control_flow": traced(collatz, np.int32(27)),
    "products_in_a_loop": traced(powers, floats(96, 96)),
    "weights": traced(lambda x: x @ WEIGHTS, floats(70, 96)),
    "doubles": traced(lambda x: x @ x.T, floats(90, 70, dtype=np.float64)),
    "tiles": traced(lambda x, y: softmax(x @ y.T) @ y, floats(600, 16), floats(700, 16)),
    "concurrent": traced(lambda x, y: (x @ y, y @ x, fb.tanh(x), fb.sort(y, lambda a, b: a < b)), *floats(2, 160, 160)),
    "tasks": traced(softmax, floats(300, 500)),
    "math_functions": traced(
        lambda x: (fb.tan(x), fb.atan2(x, x * x), fb.remainder(x, 0.3), fb.floor(x), fb.sin(x * 1e9)), floats(33)
    ),
    "convolution": traced(
        lambda x, k: fb.convolution(x, k, padding=[(1, 1)] * 2), floats(2, 8, 12, 12), floats(16, 8, 3, 3)
    ),
    "sort": traced(lambda x: fb.sort((x, np.arange(999)), lambda a, b, i, j: a < b, stable=True), floats(999)),
    "comparator": traced(lambda x: fb.sort(x, lambda a, b: a * a - a < b * b - b, stable=True), floats(3, 200)),
    "top_k": traced(lambda x: fb.top_k(x, 5), floats(4, 300)),
    "scan": traced(lambda x: fb.reduce_window(x, 0, fb.add, [100], padding=[(99, 0)]), floats(100)),
    "fft": traced(lambda x: fb.fft(x, "RFFT", [30]), floats(3, 30)),
    "narrow_types": traced(lambda x: (x * x, x > 0, x.astype(ml_dtypes.int4)), floats(9, dtype=ml_dtypes.bfloat16)),
    "results_that_are_copies": traced(lambda x: (x, x, x[:0]), floats(100_000)),
    "no_arguments": (programs.module("ROOT c = s32[2] constant({3, 4})"), ()),
    "donation": (programs.add("f32[50]", ", input_output_alias={ {}: (0, {}) }"), (floats(50), floats(50))),
    "tuples_and_tokens": (
        programs.module("""
            p = (f32[2], token[], (s32[])) parameter(0)
            x = f32[2] get-tuple-element(p), index=0
            t = token[] get-tuple-element(p), index=1
            inner = (s32[]) get-tuple-element(p), index=2
            y = f32[2] negate(x)
            ROOT r = (token[], (s32[]), f32[2]) tuple(t, inner, y)"""),
        ((floats(2), None, (np.int32(7),)),),
    ),
}
RNG = traced(lambda low: fb.rng_uniform(low, 1, [64]), np.float32(0))[0]
DOUBLE = traced(lambda x: x + x, floats(1))[0]


class Options(ctypes.Structure):
    _fields_ = (("workspace", ctypes.c_void_p), ("seed", ctypes.c_uint64), ("single_threaded", ctypes.c_int))


def try_export(program, *flags):
    return ferrule_command("export", program, f"--output={program.parent}", *flags)


def export(folder, name, text, *flags):
    (folder / f"{name}.hlo").write_text(text)
    ended = try_export(folder / f"{name}.hlo", *flags)
    assert ended.status == 0, ended.err
    return folder / f"lib{name}.a"


def cc(*arguments):
    subprocess.run([CC, *arguments, "-lm", "-pthread"], env=UNSANITIZED, check=True)


def arrays(tree):
    if isinstance(tree, tuple):
        return [array for element in tree for array in arrays(element)]
    return [] if tree is None or "token" in repr(tree) else [np.array(tree)]


def call(function, arguments, like, options=None):
    results = [np.frombuffer(bytearray(b"\x55" * each.nbytes), each.dtype).reshape(each.shape) for each in like]
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in [*arguments, *results]]
    assert function(*pointers, options and ctypes.byref(options)) == 0
    return results


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exported")


@pytest.fixture(scope="module")
def library(folder):
    """Every program in one shared library, so none may clash with another."""
    archives = [export(folder, name, text) for name, (text, _) in PROGRAMS.items()]
    archives += [export(folder, f"old_{n}", text, "--instruction_set=baseline") for n, (text, _) in PROGRAMS.items()]
    archives += [export(folder, "rng", RNG), export(folder, "exact", DOUBLE)]
    archives += [export(folder, "flushing", DOUBLE, "--flush_subnormals")]
    archives += [export(folder, "newest", DOUBLE, "--instruction_set=avx512")]
    whole = ["-Wl,--whole-archive", *archives, "-Wl,--no-whole-archive"]
    cc("-shared", "-Wl,--no-undefined,-z,text,--fatal-warnings", *whole, "-o", folder / "all.so")
    return ctypes.CDLL(str(folder / "all.so"))


def emulate(folder, name, arguments, like):
    """Calls the program for AArch64, from a main that reads its arguments and writes its results."""
    archive = export(folder, name, PROGRAMS[name][0], "--target=aarch64-linux")
    sizes = [each.nbytes for each in [*arguments, *like]]
    buffers = [f"_Alignas(64) char a{i}[{size + 1}];" for i, size in enumerate(sizes)]
    steps = [
        f"if (fread(a{i}, 1, {size}, stdin) != {size}) return 2;" for i, size in enumerate(sizes[: len(arguments)])
    ]
    steps += [f"if ({name}_run({''.join(f'(void*)a{i}, ' for i in range(len(sizes)))}NULL)) return 1;"]
    steps += [f"fwrite(a{i}, 1, {sizes[i]}, stdout);" for i in range(len(arguments), len(sizes))]
    lines = ["#include <stdio.h>", f'#include "{name}.h"', *buffers, "int main(void) {", *steps, "}"]
    (folder / "main.c").write_text("\n".join(lines))
    subprocess.run([CROSS_CC, "main.c", archive, "-lm", "-pthread"], cwd=folder, env=UNSANITIZED, check=True)
    given = b"".join(each.tobytes() for each in arguments)
    output = io.BytesIO(subprocess.check_output(["tools/emulate", folder / "a.out"], input=given, env=UNSANITIZED))
    return [np.frombuffer(output.read(each.nbytes), each.dtype).reshape(each.shape) for each in like]


@pytest.mark.parametrize("variant", ["", "old_", "aarch64"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_results_are_the_interpreters(library, tmp_path, name, variant):
    text, arguments = PROGRAMS[name]
    expected = arrays(ferrule.compile(text, "interpreter")(*arguments))
    given = arrays(arguments)
    if variant == "aarch64":
        results = emulate(tmp_path, name, given, expected)
    else:
        results = call(library[f"{variant}{name}_run"], given, expected)
    for result, wanted in zip(results, expected, strict=True):
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-5 * np.abs(wanted).max(initial=0))
        else:
            assert result.tobytes() == wanted.tobytes()
    assert all(np.array_equal(a, b) for a, b in zip(given, arrays(arguments), strict=True))


def test_a_workspace_and_the_threads_change_no_bit(library, folder):
    (x,) = PROGRAMS["products_in_a_loop"][1]
    function = library.products_in_a_loop_run
    size = int(re.search(r"WORKSPACE_BYTES (\d+)", (folder / "products_in_a_loop.h").read_text())[1])
    memory = np.full(size + 2, 0xAA, np.uint8)
    (expected,) = call(function, [x], [x])
    assert np.array_equal(call(function, [x], [x], Options(memory.ctypes.data + 1, 0, 1))[0], expected)
    assert memory[0] == memory[-1] == 0xAA and (memory != 0xAA).any()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(y, expected) for (y,) in pool.map(lambda _: call(function, [x], [x]), range(16)))


def test_the_seed_decides_random_numbers(library):
    a, b, c = (call(library.rng_run, arrays(np.float32(0)), [floats(64)], Options(seed=seed))[0] for seed in (1, 1, 2))
    assert np.array_equal(a, b) and not np.array_equal(a, c) and len(set(a)) == 64


def test_subnormals_are_flushed_only_on_request_and_only_inside(library):
    tiny = np.array([1e-40], np.float32)
    assert call(library.flushing_run, [tiny], [tiny])[0] == 0
    assert call(library.exact_run, [tiny], [tiny])[0] == tiny + tiny != 0


def test_a_cpu_without_the_instruction_set_gets_a_code(library):
    x = (ctypes.c_float * 1)(1)
    y = (ctypes.c_float * 1)()
    has_it = "avx512vl" in Path("/proc/cpuinfo").read_text()
    assert (library.newest_run(x, y, None), y[0]) == ((0, 2) if has_it else (2, 0))


def test_the_example_is_small_and_needs_only_the_c_library(library, folder):
    export(folder, "xor", (EXAMPLE / "xor.hlo").read_text())
    # Products bring in the largest of the precompiled kernels.
    kernels = ["-Wl,-u,weights_run", folder / "libweights.a"]
    cc(*STRICT, "-std=c99", f"-I{folder}", EXAMPLE / "main.c", folder / "libxor.a", *kernels, "-o", folder / "xor")
    printed = subprocess.check_output([folder / "xor"], text=True, env={})
    assert printed == "0 xor 0: 0.01\n0 xor 1: 0.99\n1 xor 0: 0.99\n1 xor 1: 0.01\n"
    assert (folder / "xor").stat().st_size < 1_000_000
    libraries = subprocess.check_output(["ldd", folder / "xor"], text=True, env=UNSANITIZED)
    needed = re.findall(r"^\s*lib(\S+?)\.so", libraries, re.M)
    assert {"c"} <= set(needed) <= {"c", "m", "pthread"}


def test_a_small_stack_is_enough_and_unloading_spares_the_workers(tmp_path):
    archive = export(tmp_path, "wide", traced(lambda x: softmax(softmax(x)), floats(64, 16384))[0])
    cc("-shared", "-Wl,-u,wide_run", archive, "-o", tmp_path / "wide.so")
    (tmp_path / "main.c").write_text("""
        #include <dlfcn.h>
        #include <pthread.h>
        static float x[64][16384], y[64][16384];
        static void *call(void *library) {
          ((int (*)(float *, float *, void *))dlsym(library, "wide_run"))(*x, *y, 0);
          return 0;
        }
        int main(int count, char **arguments) {
          void *library = dlopen(arguments[1], RTLD_NOW);
          pthread_attr_t small;
          pthread_t thread;
          pthread_attr_init(&small);
          pthread_attr_setstacksize(&small, 32 << 10);
          pthread_create(&thread, &small, call, library);
          pthread_join(thread, 0);
          dlclose(library);
          return y[63][0] != 1.0f / 16384 || !dlopen(arguments[1], RTLD_NOW | RTLD_NOLOAD);
        }""")
    cc(tmp_path / "main.c", "-ldl", "-o", tmp_path / "main")
    subprocess.run([tmp_path / "main", tmp_path / "wide.so"], env=UNSANITIZED, check=True)


def test_lack_of_memory_is_a_code(tmp_path):
    huge = programs.module(
        """
        x = f32[] parameter(0)
        all = f32[1048576,1048576] broadcast(x), dimensions={}
        sorted = f32[1048576,1048576] sort(all), dimensions={1}, to_apply=less
        ends = f32[2,1] slice(sorted), slice={[0:1048576:1048575], [0:1]}
        ROOT first = f32[1,1] reshape(reduce(ends, x), dimensions={0}, to_apply=sum)""",
        computations="""less { ROOT c = pred[] compare(f32[] parameter(0), f32[] parameter(1)), direction=LT }
        sum { ROOT c = f32[] add(f32[] parameter(0), f32[] parameter(1)) }""",
    )
    archive = export(tmp_path, "huge", huge)
    (tmp_path / "main.c").write_text("""
        #include <sys/resource.h>
        #include "huge.h"
        int main(void) {
          struct rlimit limit = {1 << 30, 1 << 30};
          float x = 0, y;
          return setrlimit(RLIMIT_AS, &limit) || huge_run(&x, &y, 0) != FERRULE_OUT_OF_MEMORY;
        }""")
    cc(tmp_path / "main.c", archive, "-o", tmp_path / "main")
    subprocess.run([tmp_path / "main"], env=UNSANITIZED, check=True)


def test_headers_are_c89_and_names_stay_text(library, folder):
    name = r"*/ #error /* ??/ \0A é \\"
    text = f"""module @"{name}" {{
      func.func public @main(%x: tensor<2xf32> loc("{name}")) -> tensor<2xf32> {{ return %x : tensor<2xf32> }} }}"""
    export(folder, "odd", text)
    assert "#error" in (folder / "odd.h").read_text(encoding="ascii")
    (folder / "all.c").write_text("".join(f'#include "{name}.h"\n' for name in [*PROGRAMS, "odd", "odd"]))
    cc(*STRICT, "-std=c89", "-fsyntax-only", folder / "all.c")


@pytest.mark.parametrize(
    ("body", "flag", "status", "message"),
    [
        ('ROOT y = f32[] custom-call(), custom_call_target="mine"', "", 1, r'y \(line 4.*custom call "mine"'),
        ("t = token[] after-all() ROOT y = (f32[], token[]) infeed(t)", "", 1, "no infeed or outfeed"),
        ("ROOT y = f32[] nonsense()", "", 1, r"m\.hlo: .*nonsense"),
        ("ROOT y = f32[] constant(1)", "--name=a;b", 2, "cannot be a name in C"),
        ("ROOT y = f32[] constant(1)", "--instruction_set=sve", 2, "avx2"),
        ("ROOT y = f32[] constant(1)", "--target=aarch64-linux --instruction_set=avx2", 2, "it has neon"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_writes_nothing(tmp_path, body, flag, status, message):
    (tmp_path / "m.hlo").write_text(programs.module(body))
    ended = try_export(tmp_path / "m.hlo", *flag.split())
    assert ended.status == status and re.search(message, ended.err)
    assert os.listdir(tmp_path) == ["m.hlo"]


def test_the_standard_input_gives_the_same_library(tmp_path, monkeypatch):
    from_file = export(tmp_path, "twice", DOUBLE).read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(DOUBLE.encode())))
    assert try_export(Path("-"), "--name=twice", f"--output={tmp_path / 'piped'}").status == 0
    assert (tmp_path / "piped" / "libtwice.a").read_bytes() == from_file


def test_a_program_for_several_devices_is_refused(tmp_path):
    (tmp_path / "m.hlo").write_text(programs.module("ROOT y = u32[] replica-id()", ", replica_count=2"))
    ended = try_export(tmp_path / "m.hlo")
    assert ended.status == 1 and "runs on 2 devices" in ended.err
