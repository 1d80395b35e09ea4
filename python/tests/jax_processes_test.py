"""Jobs of several processes, on this machine's loopback. Each case starts one."""

import os
import pathlib
import re
import socket
import subprocess
import sys
import textwrap

import pytest

MPIEXEC = pathlib.Path(sys.executable).resolve().with_name("mpiexec")

PRELUDE = """
import os, sys, time, jax, numpy as np
from jax.sharding import Mesh, PartitionSpec as P
from jax._src.distributed import global_state
from jax_collectives import check, spread

rank, address = int(os.environ["PMI_RANK"]), os.environ["JAX_COORDINATOR_ADDRESS"]
jax.distributed.initialize(address, int(os.environ["PMI_SIZE"]), rank, coordinator_bind_address=address)

def prepare(before=lambda x: x):
    mesh = Mesh(np.array(jax.devices()), "i")
    x = spread(np.arange(mesh.size, dtype=np.float32), mesh, P("i"))
    total = lambda x: jax.lax.psum(before(x), "i")
    step = jax.shard_map(total, mesh=mesh, in_specs=P("i"), out_specs=P(), check_vma=False)
    compiled = jax.jit(step).lower(x).compile()
    return lambda: compiled(x)

def report(step):
    try:
        outcome = np.asarray(step())
    except Exception as error:
        outcome = " ".join(str(error).split())
    os.write(1, f"{rank} says {outcome}\\n".encode())

def meet(name):
    global_state.client.wait_at_barrier(name, 200_000)
"""


def environment(devices=1):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "JAX_PLATFORMS": "ferrule",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{port}",
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
        "UCX_TLS": "self,sm",
    }


def launch(count, *arguments, devices=1, options=()):
    command = [MPIEXEC, "-hosts", "127.0.0.1", "-iface", "lo", *options, "-n", str(count), sys.executable, *arguments]
    # mpiexec ends the job at this limit, and leaves no process behind.
    variables = environment(devices) | {"MPIEXEC_TIMEOUT": "240"}
    return subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def run(count, script, must_succeed=False, **settings):
    """Returns what each process reported."""
    ended = launch(count, "-c", PRELUDE + textwrap.dedent(script), **settings)
    print(ended.stdout, ended.stderr)
    assert ended.returncode == 0 or not must_succeed
    return [re.findall(rf"^{rank} says (.*)", ended.stdout, re.MULTILINE) for rank in range(count)]


@pytest.mark.parametrize(("processes", "devices"), [(2, 2), (4, 1)])
def test_each_collective_matches_the_model(processes, devices):
    script = """
        assert [device.process_index for device in jax.local_devices()] == [rank] * (4 // jax.process_count())
        shuffled = [jax.devices()[i] for i in (2, 0, 3, 1)]
        check(shuffled, 4, rows=3)
        check(shuffled, 2, rows=3)
        check(jax.devices(), 4, rows=140_001)  # Several pieces, and several messages for one block.
        step = prepare()
        report(step) if rank == 0 else step()  # The others end with this still queued.
    """
    assert run(processes, script, must_succeed=True, devices=devices)[0] == ["[6.]"]


def test_data_parallel_training_on_two_processes_follows_one_device():
    ended = launch(2, "examples/data_parallel.py")
    assert ended.returncode == 0, ended.stderr
    assert "2 devices in 2 process" in ended.stdout


def test_ranks_come_from_the_launcher_and_a_small_sum_keeps_its_order():
    script = """
        import os, ferrule.mpi, jax, numpy as np
        from jax.sharding import Mesh, PartitionSpec as P
        from jax_collectives import spread

        jax.distributed.initialize()
        mesh, terms = Mesh(np.array(jax.devices()), "i"), np.float32([1e8, 3, -1e8, 1, 2**-30])
        total = jax.shard_map(lambda x: jax.lax.psum(x, "i"), mesh=mesh, in_specs=P("i"), out_specs=P())
        assert jax.process_index() == int(os.environ["PMI_RANK"])
        assert np.asarray(jax.jit(total)(spread(terms, mesh, P("i")))) == np.cumsum(terms)[-1] == 1
    """
    ended = launch(5, "-c", textwrap.dedent(script))
    assert ended.returncode == 0, ended.stderr


def test_a_failure_reaches_the_other_process_and_is_final():
    script = """
        report(prepare(lambda x: jax.pure_callback(lambda x: x + np.float32(1 / (1 - rank)), x, x)))
        report(prepare())
    """
    first, second = run(2, script)
    assert [bool(re.search("process 1 failed: device 1: .*division by zero", text)) for text in first] == [True, True]
    assert "an earlier failure" in second[1]


def test_a_run_that_cannot_start_reaches_the_other_process():
    script = """
        mesh = Mesh(np.array(jax.devices()), "i")
        x, y = (spread(np.ones(2, np.float32), mesh, P("i")) for _ in range(2))
        total = jax.shard_map(lambda x, y: x + jax.lax.psum(y, "i"), mesh=mesh, in_specs=P("i"), out_specs=P("i"))
        report(lambda: jax.jit(total, donate_argnums=0)(x, x if rank == 1 else y).block_until_ready())
    """
    assert re.search("process 1 failed: .*are the same buffer", run(2, script)[0][0])


def test_a_process_that_exits_is_named():
    assert "process 1 has exited" in run(2, "step = prepare()\nif rank == 0: report(step)")[0][0]


def test_a_process_that_dies_without_a_word_is_named():
    script = """
        import signal
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # With which mpiexec tells of a death.
        step = prepare()
        report(step)
        meet("both have the result")
        os.environ["FERRULE_COLLECTIVE_TIMEOUT"] = "1"
        if rank == 0:
            report(step)
        os._exit(0)
    """
    before, after = run(2, script, options=["-disable-auto-cleanup"])[0]
    assert before == "[1.]"
    assert re.search("(gave up waiting for|cannot talk to) process 1", after)


def test_a_process_that_is_killed_ends_the_job_and_is_named():
    script = """
        step = prepare()
        if rank == 1:
            os.write(1, f"the victim is {os.getpid()}\\n".encode())
            time.sleep(0.5)
            os.kill(os.getpid(), 9)
        report(step)
    """
    ended = launch(2, "-c", PRELUDE + textwrap.dedent(script))
    victim = re.search(r"the victim is (\d+)", ended.stdout)[1]
    assert ended.returncode != 0
    assert f"PID {victim} RUNNING AT 127.0.0.1" in ended.stdout


def test_a_process_that_never_starts_is_named():
    script = """
        os.environ["FERRULE_COLLECTIVE_TIMEOUT"] = "1"
        if rank == 0:
            report(jax.devices)
        meet("reported")
    """
    assert "process 1 has not started ferrule" in run(2, script)[0][0]


# Its blanks are what process 0 and process 1 start.
DIFFERENT_COLLECTIVES = """
    def start(body, size=1, dtype=np.float32, name="step", devices=jax.devices()):
        mesh = Mesh(np.array(devices), "i")
        step = jax.shard_map(lambda x: body(x, "i"), mesh=mesh, in_specs=P("i"), out_specs=P(), check_vma=False)
        step.__name__ = name
        return jax.jit(step)(spread(np.ones(2 * size, dtype), mesh, P("i")))

    psum, pmax, gather = jax.lax.psum, jax.lax.pmax, jax.lax.all_gather
    report(lambda: {} if rank == 0 else {})
"""


@pytest.mark.parametrize(
    "pair",
    [
        ("start(psum)", "start(pmax)"),
        ("start(gather, 100_000)", "start(gather, 100_000, np.int32)"),
        ("start(psum, 2)", "start(psum, 100_000)"),
        ("start(psum, name='loss')", "start(psum, name='accuracy')"),
        ("start(gather)", "start(gather, devices=jax.devices()[::-1])"),
    ],
    ids=["reducer", "type", "size", "program", "devices"],
)
def test_processes_in_different_collectives_get_an_error(pair):
    first, second = run(2, DIFFERENT_COLLECTIVES.format(*pair))
    assert all(re.search(r"process \d is in another collective", text) for text in [first[0], second[0]])


def test_processes_may_differ_in_their_constants_and_source_lines():
    script = """
        first = lambda x: x + 10
        second = lambda x: jax.numpy.where(x > 0, 200, x)
        report(prepare([first, second][rank]))
    """
    assert run(2, script, must_succeed=True) == [["[210.]"]] * 2


def test_memory_that_mpi_may_still_use_is_kept_once():
    script = """
        mesh = Mesh(np.array(jax.devices()), "i")
        shift = lambda x: jax.lax.ppermute(x, "i", [(0, 1)])
        send = jax.jit(jax.shard_map(shift, mesh=mesh, in_specs=P("i"), out_specs=P("i")))
        ones = spread(np.ones(2_000_000, np.float32), mesh, P("i"))
        make = lambda: (ones + 1).block_until_ready()
        address = lambda x: x.addressable_data(0).unsafe_buffer_pointer()

        def is_reused_after_a_failure():
            x = make()
            used = address(x)
            try:
                send(x).block_until_ready()
            except jax.errors.JaxRuntimeError:
                del x
                return used in map(address, [make() for _ in range(8)])

        os.environ["FERRULE_COLLECTIVE_TIMEOUT"] = "0.5"
        for _ in range(2 if rank == 0 else 0):
            report(is_reused_after_a_failure)
        meet("reported")
    """
    assert run(2, script)[0] == ["False", "True"]


@pytest.mark.parametrize(("level", "outcome"), [(None, "3"), (3, "3"), (2, "started without MPI_THREAD_MULTIPLE")])
def test_other_threads_may_call_mpi_too(level, outcome):
    script = f"""
        import ctypes
        from ferrule import mpi as ours
        mpi, level = ctypes.CDLL(ours.library_path()), {level}
        if level:
            ours._ask(mpi.MPI_Init_thread, None, None, level)
        report(lambda: jax.devices() and ours._ask(mpi.MPI_Query_thread))
        meet("reported")
    """
    assert outcome in run(2, script)[0][0]
