"""How JAX finds and starts the plugin. Each case has a process of its own."""

import os
import re
import subprocess
import sys
import textwrap

import pytest
from jax._src import compilation_cache


def run(script, platforms="ferrule", status=0, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "JAX_PLATFORMS": platforms} | variables
    command = [sys.executable, "-c", "import sys, jax, numpy as np\n" + textwrap.dedent(script)]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert ended.returncode == status, ended.stderr
    return ended


def test_nothing_changes_until_ferrule_is_selected():
    ended = run("print(jax.devices(), '_ferrule_jax' in sys.modules, 'ferrule' in sys.modules)", platforms="")
    assert ended.stdout == "[CpuDevice(id=0)] True False\n"


def test_alone_it_stands_in_for_cpu_and_exits_with_work_in_flight():
    ended = run("""
        from jax.extend.backend import backends
        assert backends()["cpu"] is backends()["ferrule"]
        jax.jit(lambda x: jax.debug.callback(lambda x: print(x + 1, x.device), x))(1)
        jax.jit(lambda x: jax.lax.while_loop(lambda y: y != 0, lambda y: y * 3, x))(np.uint32(1))
    """)
    assert (ended.stdout, ended.stderr) == ("2 cpu:0\n", "")


CTRL_C = """
        import os, signal, threading, time
        from jax import lax

        def press():
            os.kill(os.getpid(), signal.SIGINT)

        def interrupt(action):
            signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does before each cell.
            threading.Timer(0.3, press).start()
            try:
                action()
            except KeyboardInterrupt:
                return
            raise SystemExit("it ended by itself")

        NEVER, SOON = np.uint32(2), np.uint32(81)
        search = jax.jit(lambda goal: lax.while_loop(lambda x: x != goal, lambda x: x * x, np.uint32(3)))
"""
needs_signals = pytest.mark.skipif("tsan" in os.environ.get("LD_PRELOAD", ""), reason="it holds signals back")


@needs_signals
def test_the_first_ctrl_c_ends_a_wait_and_the_second_cancels():
    run(
        CTRL_C
        + """
        assert int(search(SOON)) == 81
        for wait in (jax.block_until_ready, np.asarray, int, jax.device_get, np.from_dlpack):
            endless = []
            interrupt(lambda: (endless.append(search(search(NEVER))), wait(endless[0])))
            later = search(SOON)
            time.sleep(0.2)
            assert not endless[0].is_ready()
            interrupt(lambda: wait(later))
            assert int(later) == 81
    """
    )


@needs_signals
def test_ctrl_c_ends_a_call_with_a_callback_that_takes_no_donation():
    run(
        CTRL_C
        + """
        impure = jax.jit(lambda goal: (jax.debug.callback(lambda: None), search(goal))[1])
        pure = jax.jit(lambda goal: search(jax.pure_callback(lambda x: x, goal, goal)))
        for function in (impure, pure):
            assert [int(function(SOON)) for _ in range(2)] == [81, 81]
            interrupt(lambda: function(NEVER))
        interrupt(jax.jit(lambda: jax.debug.callback(lambda: time.sleep(200))))
        assert int(search(SOON)) == 81
    """
    )


@needs_signals
@pytest.mark.parametrize("devices", [1, 2])
def test_a_training_loop_keeps_its_donated_state(devices):
    script = """
        def count(state):
            return state + 1 + lax.fori_loop(0, 1_000_000, lambda _, y: y * y, state | 1) - 1

        def press_once(state):
            if state[0] == 3:
                press()
            return state

        def train(step):
            while True:
                state[0] = step(state[0])

        def fresh():
            rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "i"), jax.P("i"))
            return [jax.device_put(np.zeros(2, np.uint32), rows) + 0]

        step = jax.jit(count, donate_argnums=0)
        state = [step(step(*fresh()))]
        interrupt(lambda: train(step))
        assert state[0].min() > 64

        pure, impure = lambda x: jax.pure_callback(press_once, x, x), lambda x: jax.debug.callback(press_once, x) or x
        for callback in (pure, impure):
            state = fresh()
            try:
                train(jax.jit(lambda x: count(callback(x)), donate_argnums=0))
            except KeyboardInterrupt:
                assert state[0].tolist() == [4, 4]
    """
    run(CTRL_C + script, JAX_NUM_CPU_DEVICES=str(devices))


@needs_signals
def test_ctrl_c_ends_a_compilation():
    run(
        CTRL_C
        + """
        if jax.__version_info__ < (0, 12):  # There a compilation goes on, as docs/limits.md says.
            raise SystemExit
        slow = jax.jit(lambda x: jax.lax.sin(x) @ x)
        for _ in range(18):
            slow = jax.jit(lambda x, inner=slow: inner(inner(x)))
        lowered = slow.lower(np.ones((3, 3), np.float32))
        before = time.process_time()
        interrupt(lowered.compile)
        assert time.process_time() - before < 10, "it went on to the end"
    """
    )


@pytest.mark.parametrize("platforms", ["ferrule", "ferrule_cuda_sim"])
@pytest.mark.parametrize("endless_on_main", [True, False])
def test_a_threads_work_waits_only_for_what_it_reads(platforms, endless_on_main):
    script = f"""
        from concurrent.futures import ThreadPoolExecutor

        def start_endless():
            return search(NEVER)

        def work():
            doubled = jax.jit(lambda x: x * 2, donate_argnums=0)(search(SOON))
            return int(jax.jit(lambda x: jax.pure_callback(lambda y: y + 1, x, x))(doubled))

        with ThreadPoolExecutor(1) as other:
            endless = start_endless() if {endless_on_main} else other.submit(start_endless).result()
            assert (other.submit(work).result() if {endless_on_main} else work()) == 163
            assert not other.submit(search, endless).result().is_ready()
    """
    run(CTRL_C + script, platforms)


def test_a_small_stack_is_enough():
    run("""
        import threading

        def chain(x):
            for _ in range(300):
                x = jax.lax.sin(jax.lax.tanh(x))
            return x

        x = np.zeros((256, 256), np.float32)
        lowered, results = jax.jit(chain).lower(x), []
        threading.stack_size(128 << 10)
        thread = threading.Thread(target=lambda: results.append(lowered.compile()(x)))
        thread.start()
        thread.join()
        assert not results[0].any()
    """)


@pytest.mark.parametrize(
    ("flags", "options", "is_deterministic"),
    [
        ("", {}, False),
        ("--xla_gpu_deterministic_ops", {}, True),
        ("--xla_gpu_deterministic_reductions --xla_gpu_max_kernel_unroll_factor=2", {}, True),
        ("", {"xla_gpu_exclude_nondeterministic_ops": True}, True),
        ("--xla_gpu_exclude_nondeterministic_ops=true", {"xla_gpu_deterministic_ops": False}, False),
    ],
)
def test_a_gpu_takes_its_flags_from_a_file_and_from_compiler_options(flags, options, is_deterministic, tmp_path):
    (tmp_path / "flags").write_text(f"--xla_dump_to={tmp_path}\n{flags}\n")
    script = (
        f"jax.jit(lambda x, i: x.at[i].add(x), compiler_options={options}).lower(np.ones(9), np.arange(9)).compile()"
    )
    run(script, "ferrule_cuda_sim", XLA_FLAGS=str(tmp_path / "flags"))
    (ptx,) = tmp_path.glob("*/*.ptx")
    assert bool(re.search(r"\b(atom|red)\.", ptx.read_text())) != is_deterministic


def test_a_caller_stays_at_most_64_runs_ahead():
    run("""
        step = jax.jit(lambda x: jax.lax.fori_loop(0, 1_000_000, lambda i, y: y * y + i.astype(y.dtype), x))
        results = [step(np.uint32(i)) for i in range(130)]
        assert results[64].is_ready()
    """)


def test_an_untested_jax_gets_one_warning():
    ended = run("jax.__version__ = '0.99.0'; print(jax.numpy.arange(3).sum())")
    assert ended.stdout == "3\n"
    assert ended.stderr.count("ferrule is tested with jax 0.10 to 0.12, not with 0.99.0") == 1


def test_an_incompatible_jax_gets_an_error():
    assert "jax 0.4.30 is too old" in run("jax.__version__ = '0.4.30'; jax.devices()", status=1).stderr
    script = "from jaxlib import xla_client; del xla_client.load_pjrt_plugin_with_c_api; jax.devices()"
    assert "ferrule cannot connect to jax" in run(script, status=1).stderr


def test_the_persistent_cache_hits_and_takes_damage_as_a_miss(tmp_path):
    script = """
        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
        singular_values = jax.jit(lambda a: jax.numpy.linalg.svdvals(a * 2).round(3))
        print(singular_values(np.float32([[0, 3, 0], [1, 0, 0]])), events.count("/jax/compilation_cache/cache_hits"))
    """
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert [run(script, **cache).stdout for _ in range(2)] == ["[6. 2.] 0\n", "[6. 2.] 1\n"]

    (entry,) = tmp_path.glob("*-cache")
    contents = bytearray(compilation_cache.decompress_executable(entry.read_bytes()))
    contents[-100] ^= 1
    entry.write_bytes(compilation_cache.compress_executable(bytes(contents)))
    ended = run(script, **cache)
    assert ended.stdout == "[6. 2.] 0\n"
    assert "damaged" in ended.stderr


def test_xla_flags_gives_devices_and_the_cache_keeps_shardings(tmp_path):
    script = """
        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
        mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))
        x = jax.device_put(np.eye(2, 4), jax.NamedSharding(mesh, jax.P("a", "b")))
        y = jax.jit(lambda x: x.sum(0))(x)
        print(y, y.sharding.spec == jax.P("b"), events.count("/jax/compilation_cache/cache_hits"))
    """
    variables = {
        "XLA_FLAGS": "--xla_force_host_platform_device_count=4",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    assert [run(script, **variables).stdout for _ in range(2)] == [f"[1. 1. 0. 0.] True {hits}\n" for hits in (0, 1)]


def test_orbax_checkpoints_move_between_the_engines_and_those_that_name_ferrule_still_open(tmp_path):
    prelude = f"import os, orbax.checkpoint as ocp; os.chdir({str(tmp_path)!r}); files = ocp.StandardCheckpointer()\n"

    def save(name):
        return f"files.save(os.path.abspath('{name}'), {{'w': jax.numpy.arange(3)}}); files.wait_until_finished()\n"

    def show(name, target="None"):
        return f"print(files.restore(os.path.abspath('{name}'), {target})['w'])\n"

    run(prelude + save("xla"), platforms="cpu")
    # Beside XLA a device is "ferrule:0", as it always was in earlier releases.
    named = run(prelude + save("named") + show("named") + "print(jax.devices()[0])", platforms="ferrule,cpu")
    assert named.stdout == "[0 1 2]\nferrule:0\n"
    ours = run(prelude + save("ours") + show("xla") + show("named", "{'w': jax.numpy.zeros(3, int)}"))
    assert ours.stdout == "[0 1 2]\n" * 2
    assert run(prelude + show("ours"), platforms="cpu").stdout == "[0 1 2]\n"
