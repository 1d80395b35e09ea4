"""`ferrule run` and `ferrule opt`, and what all commands share."""

import os
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import ferrule
import ml_dtypes
import numpy as np
import pytest
from command_line import MIXED, child_environment, ferrule_command, succeed
from ferrule import cli

PYPROJECT = Path("pyproject.toml").resolve()
SUBTRACT = "x = f32[2] parameter(0)  y = f32[2] parameter(1)  ROOT d = f32[2] subtract(x, y)"

# In `cancelled`, 8193 * 8197 - 8195 * 8195 is -4, which the interpreter gets by summing in f64. Neither product is an
# f32, so no order of f32 operations gets it, with or without FMA.
CANCELLING = """
  a = f32[2] negate(x)
  b = f32[2] abs(y)
  cancelled = f32[] dot(a, b), lhs_contracting_dims={0}, rhs_contracting_dims={0},
      metadata={source_file="model.py" source_line=12}
  spread = f32[2] broadcast(cancelled), dimensions={}
  scaled = f32[2] multiply(spread, b)
"""
CANCELLING_INPUTS = {"x": np.float32([-8193, 8195]), "y": np.float32([8197, 8195])}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(entry, callees=""):
    Path("m.hlo").write_text(f"HloModule m {callees} ENTRY e {{ {entry} }}")
    return "m.hlo"


def failure(*words, status=1):
    ended = ferrule_command(*words)
    assert ended.status == status, ended
    return ended.err


@pytest.mark.parametrize("name", cli._COMMANDS)
def test_help_has_examples_that_use_only_its_flags(name):
    assert f"  {name} " in succeed("--help")
    text, flags = succeed(name, "--help").split("\nFlags:\n")
    used = re.findall(r"--\w+", text.split("Example")[1])
    assert used and set(used) <= set(re.findall(r"--\w+", flags))


def test_the_version_is_the_projects():
    version = tomllib.loads(PYPROJECT.read_text())["project"]["version"]
    assert (succeed("--version"), ferrule.__version__) == (f"ferrule {version}\n", version)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "a command is needed"),
        ("walk", "no command 'walk'"),
        ("run", "a program is needed"),
        ("run m.hlo --sead=1", "Did you mean: seed"),
        ("run m.hlo --seed=-1", "non-negative"),
        ("run m.hlo -o out.txt", "must end in .npz or .npy"),
        ("run m.hlo --check --platform=interpreter", "another --platform"),
        ("run m.hlo --tolerance=1", "needs --check"),
        ("run m.hlo --platform=\udcff", "none of that name"),
        ("opt m.hlo --passes=simplfy", "Did you mean simplify?"),
        ("opt m.hlo --stage=llvm --passes=simplify", "--stage and --passes cannot be used together"),
        ("opt m.hlo m.hlo", "one program"),
        ("profile m.hlo --runs=0", "positive"),
    ],
)
def test_bad_usage(words, message):
    write(SUBTRACT)
    assert message in failure(*words.split(), status=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run none.hlo", "cannot read none.hlo: No such file"),
        ("run bad.hlo", "bad.hlo: line 1, column"),
        ("run m.hlo --platform=tpu", "tpu"),
        ("run m.hlo f32.npy", "takes is 2, but the files hold 1"),
        ("run m.hlo f32.npy f64.npy", "f64.npy is float64[2], but the parameter y is float32[2]"),
        ("run m.mlir f64.npy", "but the parameter x is float32[2]"),
        ("run m.hlo f32.npy none.npy", "cannot read none.npy"),
        ("run m.hlo f32.npy cut.npy", "cut.npy is not a whole"),
        ("run m.hlo cut.npz", "cut.npz is not a whole"),
        ("run m.hlo f32.npy unclosed.npy", "unclosed.npy is not a whole"),
        ("run m.hlo f32.npy objects.npy", "objects.npy is not a whole"),
        ("run m.hlo -o none/out.npz", "no such folder"),
        ("profile app.py", "FERRULE_PROFILE=report.html python app.py"),
        ("opt m.hlo --instruction_set=sve", "sve"),
        ("opt m.hlo --platform=interpreter", "choose cpu or cuda"),
        ("profile m.hlo --html=.", "not the name of a file"),
    ],
)
def test_bad_input(words, message):
    write(SUBTRACT)
    Path("bad.hlo").write_text("HloModule m ENTRY e { x = f32[2] nonsense() }")
    Path("m.mlir").write_text("func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }")
    np.save("f32.npy", np.ones(2, np.float32))
    np.save("f64.npy", np.ones(2))
    np.save("objects.npy", np.array([{}, {}]))
    np.savez("cut.npz", np.ones(2, np.float32), np.ones(2, np.float32))
    Path("cut.npy").write_bytes(Path("f32.npy").read_bytes()[:-1])
    Path("unclosed.npy").write_bytes(Path("f32.npy").read_bytes().replace(b"(2,)", b"(2, "))
    os.truncate("cut.npz", 100)
    assert message in failure(*words.split())


def test_programs_that_would_wait_need_peers_or_never_agree_are_refused():
    assert "infeed" in failure("run", write("t = token[] after-all()  ROOT i = (f32[], token[]) infeed(t)"))
    Path("two.hlo").write_text("HloModule m, replica_count=2 ENTRY e { ROOT r = u32[] replica-id() }")
    assert "needs 2 devices" in failure("run", "two.hlo") and "HloModule" in succeed("opt", "two.hlo")
    noise = "a = f32[] constant(0)  b = f32[] constant(1)  ROOT r = f32[4] rng(a, b), distribution=rng_uniform"
    assert "its rng" in failure("run", write(noise), "--check")


def test_long_work_shows_progress_and_ends_on_an_interrupt():
    callees = """c { x = s32[] parameter(0)  ROOT t = compare(x, x), direction=EQ }
        b { x = s32[] parameter(0)  ROOT y = add(x, x) }"""
    command = [
        sys.executable,
        "-m",
        "ferrule",
        "run",
        write("x = s32[] parameter(0)  ROOT w = while(x), condition=c, body=b", callees),
    ]
    with subprocess.Popen(command, env=child_environment(), stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Running... ") for line in process.stderr)
            process.send_signal(signal.SIGINT)
            assert process.stderr.read() == "ferrule run: interrupted\n"
            assert process.wait() == 130
        finally:
            process.kill()


def test_a_command_runs_with_its_standard_streams_closed():
    command = [sys.executable, "-m", "ferrule", "run", write(SUBTRACT), "-o", "out.npy"]
    subprocess.run(command, env=child_environment(), preexec_fn=lambda: os.closerange(0, 3), check=True)
    assert np.load("out.npy").shape == (2,)


def test_importing_the_package_loads_nothing_of_the_tools():
    script = (
        "import ferrule, sys; print([m for m in sys.modules if m.startswith(('absl', 'ferrule.cli', 'ferrule._pro'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=child_environment(), text=True) == "[]\n"


@pytest.mark.parametrize("platform", ["cpu", "cuda_sim", "interpreter"])
def test_inputs_go_by_order_or_by_name(platform):
    x, y = np.float32([5, 7]), np.float32([1, 2])
    np.save("x.npy", x.astype(">f4"))
    np.save("y.npy", y)
    np.savez("ordered.npz", x, y)
    np.savez("named.npz", y=y, x=x)
    for inputs in (["x.npy", "y.npy"], ["ordered.npz"], ["named.npz"]):
        assert succeed("run", write(SUBTRACT), *inputs, f"--platform={platform}") == "result 0: float32[2]\n[4. 5.]\n"


def test_random_inputs_of_every_kind_follow_the_seed_and_survive_a_file():
    types = ["f32[64]", "f64[]", "c64[64]", "pred[64]", "s32[64]", "u4[64]", "bf16[64]", "f8e5m2[64]", "s8[0,3]"]
    write(f"ROOT p = ({', '.join(types)}, (token[])) parameter(0)")
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        succeed("run", "m.hlo", f"--seed={seed}", "-o", f"{name}.npz")
    succeed("run", "m.hlo", "a.npz", "-o", "again.npz", "--check")
    a, b, c, again = ([x.tobytes() for x in np.load(f"{name}.npz").values()] for name in ("a", "b", "c", "again"))
    assert a == b == again and len(a) == len(types)
    assert all(ours != theirs for ours, theirs in zip(a[:-1], c[:-1], strict=True))
    assert 0.5 < np.load("a.npz")["arr_6"].view(ml_dtypes.bfloat16).astype(float).std() < 2


def test_a_failure_leaves_the_old_output():
    Path("out.npy").write_text("old")
    assert "use .npz" in failure("run", write("ROOT p = (f32[], f32[]) parameter(0)"), "-o", "out.npy")
    assert Path("out.npy").read_text() == "old" and sorted(os.listdir()) == ["m.hlo", "out.npy"]


def test_an_output_keeps_the_permissions_of_the_old_one():
    Path("out.npy").touch(0o600)
    succeed("run", write(SUBTRACT), "-o", "out.npy")
    assert np.load("out.npy").shape == (2,) and os.stat("out.npy").st_mode & 0o777 == 0o600


def test_check_accepts_rounding_nan_and_infinity():
    Path("m.hlo").write_text(MIXED)
    assert succeed("run", "m.hlo", "--check").endswith("cpu agrees with the interpreter.\n")
    assert "differs is product" in failure("run", "m.hlo", "--check", "--tolerance=0")
    np.save("x.npy", np.float32([-1, 0, 2]))
    for platform in ("cpu", "cuda_sim"):
        succeed("run", write("x = f32[3] parameter(0)  ROOT y = log(x)"), "x.npy", "--check", f"--platform={platform}")


def test_check_takes_the_lapack_calls_that_are_compiled_in():
    np.save("a.npy", np.float32([[4, 2], [2, 5]]))
    write("""a = f32[2,2] parameter(0)
        ROOT c = (f32[2,2]{0,1}, s32[]) custom-call(a), custom_call_target="lapack_spotrf_ffi",
            operand_layout_constraints={f32[2,2]{0,1}}, api_version=API_VERSION_TYPED_FFI,
            backend_config={uplo = 76 : ui8}""")
    assert succeed("run", "m.hlo", "a.npy", "--check").endswith("cpu agrees with the interpreter.\n")


def test_check_names_the_first_instruction_that_differs():
    np.savez("in.npz", **CANCELLING_INPUTS)
    write(f"x = f32[2] parameter(0)  y = f32[2] parameter(1) {CANCELLING} ROOT t = tuple(a, scaled)")
    lines = failure("run", "m.hlo", "in.npz", "--check").splitlines()
    assert lines[0].startswith("ferrule run: the results differ: in array 1, 2 of 2 elements; at [0], cpu gives")
    assert lines[1] == "The first instruction that differs is cancelled = f32[] dot (m.hlo:4; model.py:12)"
    assert re.fullmatch(r"  cpu gives \S+ and the interpreter -4.0", lines[2]) and len(lines) == 3
    succeed("run", "m.hlo", "in.npz", "--check", "--tolerance=1")


def test_check_looks_inside_loops_branches_and_calls():
    np.savez("in.npz", **CANCELLING_INPUTS)
    state = "s = (s32[], f32[2], f32[2], f32[2]) parameter(0)  i = get-tuple-element(s), index=0"
    pair = "x = get-tuple-element(s), index=1  y = get-tuple-element(s), index=2"
    callees = f"""
        inner {{ x = f32[2] parameter(0)  y = f32[2] parameter(1) {CANCELLING} }}
        risky {{ {state} {pair} ROOT called = call(x, y), to_apply=inner }}
        safe {{ {state} ROOT kept = get-tuple-element(s), index=3 }}
        more {{ {state} n = s32[] constant(5)  ROOT c = compare(i, n), direction=LT }}
        step {{ {state} {pair} two = s32[] constant(2)  one = s32[] constant(1)  now = compare(i, two), direction=EQ
                chosen = conditional(now, s, s), true_computation=risky, false_computation=safe
                j = add(i, one)  ROOT t = tuple(j, x, y, chosen) }}"""
    entry = """x = f32[2] parameter(0)  y = f32[2] parameter(1)  zero = s32[] constant(0)  s = tuple(zero, x, y, y)
        loop = while(s), condition=more, body=step  ROOT r = get-tuple-element(loop), index=3"""
    lines = re.sub(r" \(.*?\)", "", failure("run", write(entry, callees), "in.npz", "--check")).splitlines()
    assert lines[1] == "The first instruction that differs is cancelled = f32[] dot"
    assert lines[3:] == [
        "  inside called = f32[2] call",
        "  inside chosen = f32[2] conditional, in branch 0",
        "  inside loop = while, on trip 3",
    ]


def test_opt_runs_only_the_named_passes_in_their_order():
    callee = "twice { x = s32[2] parameter(0)  n = negate(x)  ROOT m = negate(n) }"
    write("x = s32[2] parameter(0)  n = negate(x)  c = call(n), to_apply=twice  ROOT r = negate(c)", callee)
    passes = [
        "--stage=input",
        "--passes=inline-calls",
        "--passes=simplify,inline-calls",
        "--passes=inline-calls,simplify",
    ]
    counts = [
        (text.count("call("), text.count("negate(")) for text in (succeed("opt", "m.hlo", flag) for flag in passes)
    ]
    assert counts == [(1, 4), (0, 4), (0, 2), (0, 0)]


def test_opt_shows_the_program_after_any_pass():
    Path("m.hlo").write_text(MIXED)
    names = succeed("opt", "--list_passes").split()
    assert {"simplify", "fuse-loops"} <= set(names)
    assert succeed("opt", "m.hlo", f"--after={names[0]}") == succeed("opt", "m.hlo", "--stage=input")
    assert succeed("opt", "m.hlo", f"--after={names[-1]}") == succeed("opt", "m.hlo")
    middle = succeed("opt", "m.hlo", "--after=rewrite-library-calls")
    assert " contract(" in middle and "fusion(" not in middle


@pytest.mark.parametrize(
    ("flags", "mark"),
    [
        ("--stage=hlo", "fusion("),
        ("--stage=schedule", "vector=i"),
        ("--stage=plan", "host-call"),
        ("--stage=loops", "store("),
        ("--stage=llvm", "define i32 @"),
        ("--stage=assembly --instruction_set=baseline", "xmm"),
        ("--stage=assembly --instruction_set=avx512", "zmm"),
    ],
)
def test_opt_prints_stages_of_a_program_that_could_not_run(flags, mark):
    Path("m.hlo").write_text(
        MIXED.replace("transpose(squashed), dimensions={1,0}", 'custom-call(squashed), custom_call_target="none"')
    )
    assert mark in succeed("opt", "m.hlo", *flags.split())
    assert succeed("opt", "m.hlo", *flags.split(), "-o", "out.txt") == ""
    assert mark in Path("out.txt").read_text()


def test_opt_compiles_for_a_gpu_that_is_not_there():
    Path("m.hlo").write_text(MIXED)
    for architecture in ("sm_80", "sm_90"):
        assert f".target {architecture}" in succeed("opt", "m.hlo", "--stage=ptx", f"--instruction_set={architecture}")
    assert ".entry" in succeed("opt", "m.hlo", "--stage=ptx")
    assert "ptx_kernel" in succeed("opt", "m.hlo", "--stage=llvm", "--instruction_set=sm_80")
    (rewriter,) = (name for name in succeed("opt", "--list_passes", "--platform=cuda").split() if "gemm" in name)
    assert "__cublas$gemm" in succeed("opt", "m.hlo", "--platform=cuda", f"--passes={rewriter}")
    assert "cpu has no stage ptx" in failure("opt", "m.hlo", "--stage=ptx", "--platform=cpu")


def test_what_opt_prints_can_be_compiled():
    square = ferrule.compile(
        succeed("opt", write("x = f32[] parameter(0)  ROOT y = multiply(x, x)"), "--passes=simplify")
    )
    assert float(square(np.float32(3))) == 9
