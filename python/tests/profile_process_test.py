"""FERRULE_PROFILE: which processes write a report, and under which names."""

import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from command_line import child_environment
from ferrule._profile import limits

# The interpreter has no kernels, which spares the measuring of the machine.
PRELUDE = """
import multiprocessing, os, subprocess, sys

def make(name):
    import ferrule
    return ferrule.compile(f"HloModule job_{name} ENTRY e {{ ROOT x = s32[] constant(1) }}", "interpreter")

def work(name):
    int(make(name)())

def in_subprocess(name):
    subprocess.run([sys.executable, "-c", f"import script; script.work({name!r})"], check=True)

if __name__ == "__main__":
"""


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(script, launcher=(), variable="r.html"):
    Path("script.py").write_text(PRELUDE + textwrap.indent(textwrap.dedent(script), "    "))
    environment = child_environment(FERRULE_PROFILE=variable, UCX_TLS="self,sm", PYTHONSAFEPATH="")
    subprocess.run([*launcher, sys.executable, "script.py"], env=environment, check=True, timeout=120)
    return reports()


def reports():
    """The name of each report, with PID for a process's id, by its programs."""
    found = {}
    for path in Path().glob("*.html"):
        assert path.with_suffix(".trace.json").exists()
        programs = " ".join(re.findall(r'"name":"job_(\w+)","platform"', path.read_text()))
        assert programs not in found
        found[programs] = re.sub(r"\.\d+\.", ".PID.", path.name)
    return found


def test_a_process_without_programs_writes_nothing():
    assert run("import ferrule") == {}


def test_a_program_that_still_runs_is_not_waited_for():
    text = "HloModule job_stuck ENTRY e { t = token[] after-all()  ROOT i = (f32[9], token[]) infeed(t) }"
    assert run(f"import ferrule; ferrule.compile({text!r})()") == {"stuck": "r.html"}


def test_a_single_process_replaces_the_report_of_the_one_before():
    assert run("work('old')") == {"old": "r.html"}
    assert run("work('new')") == {"new": "r.html"}
    assert run("work('wrapped')", launcher=["timeout", "100"]) == {"wrapped": "r.html"}


def test_subprocesses_leave_the_name_to_their_parent():
    script = "os.environ['FERRULE_PROFILE'] = 'r.html'; work('parent'); in_subprocess('a'); in_subprocess('b')"
    assert run(script, variable="") == {"parent": "r.html", "a": "r.PID.html", "b": "r.PID.html"}


def test_the_children_of_a_driver_that_never_imports_ferrule_keep_theirs():
    assert run("in_subprocess('a'); in_subprocess('b')") == {"a": "r.html", "b": "r.PID.html"}


def test_unrelated_processes_that_overlap_keep_theirs():
    command = [sys.executable, "-c", PRELUDE + "    work('slow'); print(flush=True); sys.stdin.read()"]
    environment = child_environment(FERRULE_PROFILE="r.html")
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as slow:
        slow.stdout.readline()
        run("work('quick')")
    assert reports() == {"quick": "r.html", "slow": "r.PID.html"}


def test_a_fork_reports_what_it_compiled_or_ran():
    script = """
        work("parent")
        shared = make("shared")
        for task in (lambda: work("child"), lambda: int(shared()), lambda: None):
            if os.fork() == 0:
                task()
                sys.exit()
            os.wait()
    """
    assert run(script) == {"parent shared": "r.html", "child": "r.PID.html", "shared": "r.PID.html"}


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_the_workers_of_multiprocessing_keep_theirs(method):
    script = f"""
        work("parent")
        context = multiprocessing.get_context("{method}")
        worker = context.Process(target=work, args=["joined"])
        worker.start()
        worker.join()
        with context.Pool(1) as pool:
            pool.map(work, ["terminated"])
    """
    assert run(script) == {"parent": "r.html", "joined": "r.PID.html", "terminated": "r.PID.html"}


def test_the_processes_of_an_mpi_job_are_named_by_rank():
    launcher = [Path(sys.executable).resolve().with_name("mpiexec"), "-hosts", "127.0.0.1", "-iface", "lo", "-n", "2"]
    assert run("work(os.environ['PMI_RANK'])", launcher) == {"0": "r.html", "1": "r.rank1.html"}


def test_timing_brief_work_costs_little_more_than_its_budget():
    start = time.thread_time()
    assert limits._best_seconds(os.getpid) > 0
    assert time.thread_time() - start < 3 * limits._SECONDS_PER_RATE
