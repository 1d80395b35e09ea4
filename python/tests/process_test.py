"""Ctrl-C, fork, exit, and what a process keeps. Each case has a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, signal, threading, time
import ferrule, numpy as np, programs

search = ferrule.compile(programs.SEARCH)
device = ferrule.current_device()
NEVER, SOON = np.uint32(2), np.uint32(81)
signal.signal(signal.SIGINT, signal.default_int_handler)

def press_ctrl_c_soon():
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
"""


def run(script, status=0):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60, check=False)
    assert ended.returncode == status, ended.stderr
    return ended.stdout


@pytest.mark.skipif("tsan" in os.environ.get("LD_PRELOAD", ""), reason="it holds signals back from generated code")
@pytest.mark.parametrize("handler", ["signal.default_int_handler", "lambda *_: signal.default_int_handler(2, None)"])
def test_ctrl_c_ends_every_kind_of_wait_and_the_work(handler):
    run(f"""
        signal.signal(signal.SIGINT, {handler})
        echo = ferrule.compile(programs.echo("f32[]"))
        for wait in (
            lambda: int(search(NEVER)),
            lambda: (search(NEVER), search(NEVER).block_until_ready(timeout=30)),
            lambda: (search(NEVER), device.synchronize()),
            lambda: int(echo(SOON)),
            lambda: device.outfeed("f32[]"),
        ):
            try:
                press_ctrl_c_soon()
                wait()
                raise SystemExit("the wait ended by itself")
            except KeyboardInterrupt:
                assert int(search(SOON)) == 81
    """)


def test_a_handler_that_raises_ends_a_compilation():
    run("""
        def give_up(*_):
            raise TimeoutError

        signal.signal(signal.SIGALRM, give_up)
        for interrupt, raised in ((press_ctrl_c_soon, KeyboardInterrupt), (lambda: signal.alarm(1), TimeoutError)):
            before = time.process_time()
            try:
                interrupt()
                ferrule.compile(programs.slow_to_compile())
            except raised:
                assert time.process_time() - before < 10, "it went on to the end"
            assert int(ferrule.compile(programs.SEARCH)(SOON)) == 81
    """)


def test_an_idle_process_never_wakes():
    run("""
        from pathlib import Path

        def turns():
            ours = [task for task in Path("/proc/self/task").iterdir() if "ferrule" in (task / "comm").read_text()]
            assert ours
            lines = [line for task in ours for line in (task / "status").open()]
            return [line for line in lines if "ctxt_switches" in line or line.startswith("State")]

        x = np.ones(1 << 20, np.float32)
        ferrule.compile(programs.add(f"f32[{x.size}]"))(x, x).block_until_ready()
        search(SOON).block_until_ready()
        for attempt in range(20):
            before = turns()
            time.sleep(0.25)
            if turns() == before and "running" not in str(before):
                break
        else:
            raise SystemExit(f"threads still wake: {turns()}")
    """)


def test_code_is_unmapped_when_its_executable_and_its_runs_are_gone():
    run("""
        def code_bytes():
            mappings = [line.split() for line in open("/proc/self/maps")]
            ranges = [fields[0].split("-") for fields in mappings if "x" in fields[1] and len(fields) == 5]
            return sum(int(end, 16) - int(start, 16) for start, end in ranges)

        before = code_bytes()
        executables = [ferrule.compile(programs.SEARCH) for _ in range(10)]
        with programs.held_up(ferrule.current_stream()):
            results = [executable(SOON) for executable in executables]
            del executables
            assert code_bytes() >= before + 10 * 4096
        assert [int(result) for result in results] == [81] * 10
        assert code_bytes() == before
    """)


def test_a_handler_that_does_not_raise_leaves_the_work_alone():
    run("""
        signal.signal(signal.SIGINT, lambda *_: device.infeed(np.float32(1)))
        press_ctrl_c_soon()
        assert int(ferrule.compile(programs.echo("f32[]"))(np.uint32(1))) == 1
    """)


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="ThreadSanitizer allows no new thread after a fork")
def test_a_child_loses_only_the_work_that_was_running():
    run("""
        running = ferrule.compile(programs.echo("f32[]"))(np.uint32(2))
        device.infeed(np.float32(1))
        device.outfeed("f32[]")
        queued = search(SOON)
        if child := os.fork():
            device.infeed(np.float32(1))
            assert (int(running), int(queued), os.waitpid(child, 0)[1]) == (2, 81, 0)
        else:
            assert int(queued) == 81
            device.infeed(np.float32(5))
            ferrule.compile(programs.echo("f32[]"))(np.uint32(1))
            assert device.outfeed("f32[]") == 5
            assert "<failed>" in repr(running)
    """)


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="the sanitizers' allocators do not survive this")
def test_a_child_compiles_though_other_threads_were_compiling():
    run("""
        def compile_forever():
            while True:
                ferrule.compile(programs.SEARCH)

        threading.Thread(target=compile_forever, daemon=True).start()
        for _ in range(10):
            if not (child := os.fork()):
                os._exit(int(ferrule.compile(programs.SEARCH)(SOON)))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 81
    """)


def test_exit_with_work_in_flight_keeps_the_status_and_the_output():
    output = run(
        """
        def forever(action):
            while True:
                action()

        ferrule.register_custom_call("nap", lambda: time.sleep(0.001))
        nap = ferrule.compile(programs.module('ROOT t = token[] custom-call(), custom_call_target="nap"'))
        for action in (nap, lambda: ferrule.compile(programs.SEARCH), lambda: device.outfeed("f32[]")):
            threading.Thread(target=forever, args=(action,), daemon=True).start()
        for stream in (ferrule.Stream(), ferrule.Stream.external(ferrule.HostQueue())):
            with stream:
                search(NEVER)
            stream.add_callback(print)
        time.sleep(0.05)
        print("done")
        raise SystemExit(7)
        """,
        status=7,
    )
    assert output == "done\n"
