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

def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)

def press_ctrl_c_soon():
    threading.Timer(0.1, press_ctrl_c).start()

def interrupt(wait):
    try:
        press_ctrl_c_soon()
        wait()
    except KeyboardInterrupt:
        return
    raise SystemExit("the wait ended by itself")
"""
HANDLERS = ["signal.default_int_handler", "lambda *_: signal.default_int_handler(2, None)"]
needs_signals = pytest.mark.skipif("tsan" in os.environ.get("LD_PRELOAD", ""), reason="it holds signals back")
on_cpu_and_gpu = pytest.mark.parametrize("platform", ["cpu", "cuda_sim"])


def run(script, status=0, prelude=PRELUDE):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60, check=False)
    assert ended.returncode == status, ended.stderr
    return ended.stdout + ended.stderr


@needs_signals
@pytest.mark.parametrize("handler", HANDLERS)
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
            interrupt(wait)
            assert int(search(SOON)) == 81
    """)


@needs_signals
@on_cpu_and_gpu
@pytest.mark.parametrize("handler", HANDLERS)
def test_a_run_with_donated_arrays_outlasts_one_ctrl_c_but_not_two(handler, platform):
    run(f"""
        signal.signal(signal.SIGINT, {handler})
        ferrule.set_device(device := ferrule.devices({platform!r})[0])
        receive = ferrule.compile(programs.add_fed(), device.platform)
        step = ferrule.compile(programs.add_fed(programs.DONATE_FIRST), device.platform)
        for wait in (lambda: int(state), device.synchronize, lambda: state.block_until_ready(timeout=30)):
            state = step(receive(np.int32(1)))  # What it depends on is spared too.
            interrupt(wait)
            device.infeed(np.int32(10))
            device.infeed(np.int32(100))
            assert int(state) == 111

        endless = ferrule.compile(programs.SEARCH.replace("test", "m" + programs.DONATE_FIRST, 1), device.platform)
        state = endless(ferrule.device_put(NEVER))
        interrupt(state.block_until_ready)
        assert not state.is_ready()
        interrupt(state.block_until_ready)
        device.synchronize()
        assert "<failed>" in repr(state)
    """)


@needs_signals
@pytest.mark.parametrize("call", ["step(state)", "step.run_replicated([[state]])[0]"])
def test_a_call_that_takes_donated_arrays_returns_before_ctrl_c_is_raised(call):
    run(f"""
        ferrule.register_custom_call("press", lambda x: ([press_ctrl_c() for _ in range(presses)], x + 1)[1])
        body = 'x = s32[] parameter(0)  ROOT y = s32[] custom-call(x), custom_call_target="press"'
        step = ferrule.compile(programs.module(body, programs.DONATE_FIRST))

        def train():
            global state
            try:
                while True:
                    state = {call}
            except KeyboardInterrupt:
                pass

        state, presses = ferrule.device_put(np.int32(0)), 1
        train()
        assert int(state) == 1
        presses = 2
        train()
        assert state.is_deleted()
    """)


@needs_signals
def test_ctrl_c_loses_nothing_in_a_loop_that_is_far_ahead_of_its_stream():
    run("""
        step = ferrule.compile(programs.add("s32[]", programs.DONATE_FIRST))
        state = ferrule.device_put(np.int32(0))

        def train():
            global state
            while True:
                state = step(state, np.int32(1))

        with programs.held_up(ferrule.current_stream()):
            for _ in range(1023):
                state = step(state, np.int32(1))
            interrupt(train)
        assert int(state) == 1024
    """)


def test_a_handler_that_raises_ends_a_compilation():
    run("""
        def give_up(*_):
            raise TimeoutError

        signal.signal(signal.SIGALRM, give_up)
        for start_timer, raised in ((press_ctrl_c_soon, KeyboardInterrupt), (lambda: signal.alarm(1), TimeoutError)):
            before = time.process_time()
            try:
                start_timer()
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
        time.sleep(0.1)  # A thread names itself.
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


def test_executables_share_memory_mappings_and_none_is_writable_code():
    run("""
        def mappings():
            return [line.split()[1] for line in open("/proc/self/maps")]

        before = len(mappings())
        executables = [ferrule.compile(programs.SEARCH) for _ in range(200)]
        assert len(mappings()) - before < 50 and "rwxp" not in mappings()
        del executables[::2]
        assert len(mappings()) - before < 150
        assert {int(executable(SOON)) for executable in executables} == {81}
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


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="the sanitizers' allocators do not survive this")
def test_a_child_can_do_whatever_another_thread_was_doing_for_the_first_time(tmp_path):
    script = f"""
        def first_uses():
            ferrule.compile(programs.SEARCH).save({str(tmp_path / "saved")!r})
            return int(ferrule.load({str(tmp_path / "saved")!r})(np.uint32(81)))

        def race():
            thread = threading.Thread(target=first_uses)
            thread.start()
            children = []
            while thread.is_alive() and len(children) < 6:
                children.append(in_child(lambda: first_uses() == 81))
            return all(map(succeeds, children))

        def in_child(work):
            if child := os.fork():
                return child
            signal.alarm(20)
            os._exit(not work())

        def succeeds(child):
            return os.waitpid(child, 0)[1] == 0

        assert all(succeeds(in_child(race)) for _ in range(20))
    """
    run(script, prelude="import os, signal, threading, ferrule, numpy as np, programs\n")


@on_cpu_and_gpu
def test_exit_finishes_callbacks_and_copies_on_every_kind_of_stream(platform, tmp_path):
    output = run(f"""
        import atexit
        ferrule.set_device(ferrule.devices({platform!r})[0])
        search = ferrule.compile(programs.SEARCH, {platform!r})
        exiting = threading.Event()
        atexit.register(exiting.set)

        def queue(stream, word):
            stream.add_callback(exiting.wait)
            with stream:
                found = search(SOON)
                found.copy_to_host(np.memmap({str(tmp_path)!r} + "/" + word, np.uint32, "w+", shape=()))
            stream.add_callback(lambda: stream.add_callback(lambda: os.write(1, f"{{word}}:{{int(found)}} ".encode())))

        queue(ferrule.current_stream(), "default")
        queue(ferrule.Stream.external(ferrule.HostQueue()), "external")
        threading.Thread(target=queue, args=(ferrule.Stream(), "thread")).start()
    """)
    assert sorted(output.split()) == ["default:81", "external:81", "thread:81"]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"\x51\0\0\0"] * 3


@on_cpu_and_gpu
def test_exit_abandons_blocked_feeds_and_the_work_of_daemons(platform):
    output = run(f"""
        ferrule.set_device(ferrule.devices({platform!r})[0])
        stream, queued = ferrule.current_stream(), threading.Event()
        search = ferrule.compile(programs.SEARCH, {platform!r})

        def daemon():
            with stream:
                endless = search(NEVER)
            stream.add_callback(lambda: print("the daemon's"))
            queued.set()
            endless.block_until_ready()

        ferrule.compile(programs.add_fed(), {platform!r})(np.int32(0))
        threading.Thread(target=daemon, daemon=True).start()
        queued.wait()
        stream.add_callback(lambda: print("ours"))
    """)
    assert output == "ours\n"


@needs_signals
def test_ctrl_c_ends_the_wait_at_exit():
    output = run("""
        import atexit
        timer = threading.Timer(0.1, press_ctrl_c)
        atexit.register(ferrule.Stream().add_callback, timer.run)
        search(NEVER)
        ferrule.current_stream().add_callback(lambda: print("too late"))
    """)
    assert output == ""


def test_exit_reports_a_failure_that_nothing_waited_for():
    assert "ZeroDivisionError" in run("ferrule.current_stream().add_callback(lambda: 1 / 0)")


def test_a_child_that_exits_leaves_the_parents_callbacks_alone():
    output = run("""
        import warnings
        warnings.simplefilter("ignore")
        with programs.held_up(ferrule.current_stream()):
            ferrule.current_stream().add_callback(lambda: print("once"))
            if os.fork():
                os.wait()
    """)
    assert output == "once\n"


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
        time.sleep(0.05)
        print("done")
        raise SystemExit(7)
        """,
        status=7,
    )
    assert output == "done\n"
