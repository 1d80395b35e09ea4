"""How JAX finds and starts the plugin. Each case has a process of its own."""

import os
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
    assert (ended.stdout, ended.stderr) == ("2 ferrule:0\n", "")


@pytest.mark.skipif("tsan" in os.environ.get("LD_PRELOAD", ""), reason="it holds signals back from generated code")
def test_ctrl_c_ends_endless_loops_and_compilations_but_spares_work_that_ends():
    run("""
        import os, signal, threading, time

        def interrupt(action):
            signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does before each cell.
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                action()
            except KeyboardInterrupt:
                assert int(search(SOON)) == 81
            else:
                raise SystemExit("it ended by itself")

        NEVER, SOON = np.uint32(2), np.uint32(81)
        search = jax.jit(lambda goal: jax.lax.while_loop(lambda x: x != goal, lambda x: x * x, np.uint32(3)))
        with_callback = jax.jit(lambda goal: (jax.debug.callback(lambda: None), search(goal))[1])
        for function in (search, with_callback):
            assert int(function(SOON)) == 81
            interrupt(lambda: (function(NEVER), function(NEVER).block_until_ready()))
            interrupt(lambda: np.asarray(function(NEVER)))

        interrupt(lambda: jax.block_until_ready(jax.jit(lambda: jax.debug.callback(lambda: time.sleep(30)))()))

        step = jax.jit(lambda x: jax.lax.fori_loop(0, 100_000, lambda i, y: y * y + i.astype(y.dtype), x))
        state = [step(SOON)]

        def train():
            while True:
                state[0] = step(state[0])
                time.sleep(0.0001)

        interrupt(train)
        state[0].block_until_ready()

        if jax.__version_info__ < (0, 12):  # There a compilation goes on, as docs/limits.md says.
            raise SystemExit
        slow = jax.jit(lambda x: jax.lax.sin(x) @ x)
        for _ in range(18):
            slow = jax.jit(lambda x, inner=slow: inner(inner(x)))
        lowered = slow.lower(np.ones((3, 3), np.float32))
        before = time.process_time()
        interrupt(lowered.compile)
        assert time.process_time() - before < 10, "it went on to the end"
    """)


def test_a_caller_stays_at_most_64_runs_ahead():
    run("""
        step = jax.jit(lambda x: jax.lax.fori_loop(0, 1_000_000, lambda i, y: y * y + i.astype(y.dtype), x))
        results = [step(np.uint32(i)) for i in range(130)]
        assert results[64].is_ready()
    """)


def test_an_untested_jax_gets_one_warning():
    ended = run("jax.__version__ = '0.99.0'; print(jax.numpy.arange(3).sum())")
    assert ended.stdout == "3\n"
    assert ended.stderr.count("ferrule is tested with jax 0.10 and 0.12, not with 0.99.0") == 1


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
