#!/usr/bin/env python3
"""Checks ferrule on a machine with a GPU, in under eight minutes, and writes one report.

    tools/check_gpu.py FOLDER --pack [CORPUS...] [--python 3.12]    # where ferrule can be built
    tools/check_gpu.py FOLDER [--platform cuda] [--report FILE]     # on that machine, in a copy of the checkout

The first fills FOLDER with wheels, random programs and the given corpora (see run_cases.py). The second needs only JAX
with its CUDA plugin. It checks values, and then times programs beside XLA's GPU backend. A stage that fails or hangs
does not stop the others. Exits 0 when every stage passed and the times met their targets.
"""

import argparse
import json
import lzma
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOLS = Path(__file__).resolve().parent
TESTS = TOOLS.parent / "python" / "tests"
TEST_FILES = ["stream_pool_test.py", "feeds_test.py", "cuda_test.py", "cuda_jax_test.py"]
# The file of each group of workloads.
GROUPS = dict.fromkeys(["fused", "loops", "index", "dense"], "workloads.py") | {"narrow": "programs/narrow.py"}
RANDOM_PROGRAMS = 300
# Seconds from the start.
END_OF_VALUES, END_OF_ALL = 200, 460
# How many times as fast as XLA.
RUN_TARGET, LOOPS_TARGET, WORST_TARGET, COMPILE_TARGET = 1.2, 3.0, 0.8, 5.0
STAGES = ["cases", "tests", "times"]


def pack(folder: Path, corpora: list[Path], python: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run([TOOLS / "release", "build", "--python", python, "--dist", folder], check=True)
    download = ["python", "-m", "pip", "download", "--quiet", "--only-binary=:all:", f"--python-version={python}"]
    subprocess.run([TOOLS / "run", *download, "--dest", folder, "pytest", "absl-py"], check=True)
    writer = [str(TOOLS / "bazel"), "run", "//xla/testing:write_random_cases", "0", str(RANDOM_PROGRAMS)]
    (folder / "random.jsonl.xz").write_bytes(lzma.compress(subprocess.check_output(writer, cwd=TOOLS.parent), preset=1))
    for corpus in corpora:
        shutil.copy(corpus, folder)


class Checker:
    def __init__(self, platform: str, scratch: Path, report: Path) -> None:
        self.platform, self.scratch, self.report, self.start = platform, scratch, report, time.monotonic()
        self.lock = threading.Lock()
        self.outcomes: dict[str, bool] = {}
        self.outputs: dict[str, str] = {}
        self.environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"} | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(scratch), str(TESTS), os.environ.get("PYTHONPATH")])),
            "FERRULE_TEST_PLATFORM": platform,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # XLA would take three quarters of the memory.
        }

    def left_until(self, end: float) -> float:
        return max(end - (time.monotonic() - self.start), 0)

    def run(self, name: str, seconds: float, *arguments: str | Path) -> bool:
        """Runs Python, and ends it with all its children once the time is up."""
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            command = [sys.executable, "-u", *arguments]
            child = subprocess.Popen(
                command, env=self.environment, stdout=output, stderr=output, start_new_session=True
            )
            try:
                child.wait(seconds)
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
            output.seek(0)
            self.outputs[name] = output.read() + (
                "" if child.returncode is not None else f"Stopped after {seconds:.0f} s."
            )
        self.outcomes[name] = child.returncode == 0
        print(f"{'passed' if self.outcomes[name] else 'FAILED'}  {name}", file=sys.stderr, flush=True)
        self.write_report()  # This process may be ended too.
        return self.outcomes[name]

    def check_values(self, corpora: list[Path], test_files: list[str], every: int) -> None:
        seconds = self.left_until(END_OF_VALUES)
        jobs = max(1, len(os.sched_getaffinity(0)) // (2 * max(len(corpora), 1)))
        options = [f"--platform={self.platform}", f"--every={every}", f"--jobs={jobs}", f"--seconds={seconds - 35}"]
        commands: dict[str, list[str | Path]] = {x.name: [TOOLS / "run_cases.py", x, *options] for x in corpora}
        commands |= {name: [TOOLS / "test_main.py", "-q", "-rs", "--tb=short", TESTS / name] for name in test_files}
        with ThreadPoolExecutor(max(len(commands), 1)) as pool:
            list(pool.map(lambda name: self.run(name, seconds, *commands[name]), commands))

    def time_workloads(self, pattern: str) -> None:
        rows: dict[str, dict[str, float]] = {}
        for number, (group, file) in enumerate(GROUPS.items()):
            results = self.scratch / f"{group}.json"
            options = [f"--platform={self.platform}", f"--json={results}", f"--workloads={TOOLS / 'bench' / file}"]
            # A group may take more than its share, but a hang leaves time for the rest.
            seconds = self.left_until(END_OF_ALL) * min(1, 1.5 / (len(GROUPS) - number))
            self.run(
                f"times of {group}", seconds, TOOLS / "bench" / "compare.py", *options, f"^{group}/.*(?:{pattern})"
            )
            rows |= json.loads(results.read_text())["rows"] if results.exists() else {}
        if self.platform != "cuda":  # A simulator's times mean nothing.
            return
        runs = {name: row["run_ratio"] for name, row in rows.items()}
        for name, ratios, target in [
            ("all runs", list(runs.values()), RUN_TARGET),
            ("loops", [ratio for name, ratio in runs.items() if name.startswith("loops/")], LOOPS_TARGET),
            ("the worst run", sorted(runs.values())[:1], WORST_TARGET),
            ("compiles", [row["compile_ratio"] for row in rows.values()], COMPILE_TARGET),
        ]:
            mean = statistics.geometric_mean(ratios) if ratios else float("nan")
            self.outcomes[f"{name}: {mean:.2f}x XLA's speed, of {target:g}x"] = mean >= target

    def summary(self) -> str:
        return "".join(f"{'passed' if passed else 'FAILED'}  {name}\n" for name, passed in list(self.outcomes.items()))

    def write_report(self) -> None:
        with self.lock:
            details = "".join(f"\n== {name}\n{text}" for name, text in list(self.outputs.items()))
            self.report.write_text(self.summary() + details)


def check(checker: Checker, args: argparse.Namespace) -> None:
    if list(args.folder.glob("ferrule-*.whl")):
        options = ["--no-index", "--no-deps", f"--find-links={args.folder}", f"--target={checker.scratch}"]
        names = {wheel.name.partition("-")[0] for wheel in args.folder.glob("*.whl")}
        checker.run("install", 60, "-m", "pip", "install", *options, *names)
    script = "import ferrule, jax, sys; print(ferrule.devices(sys.argv[1]), 'jax', jax.__version__)"
    if not checker.run("devices", 60, "-c", script, args.platform):
        return
    corpora = sorted(args.folder.glob("*.jsonl.xz")) if "cases" in args.stages else []
    if "cases" in args.stages and not corpora:
        checker.outcomes[f"{args.folder} has a corpus"] = False
    checker.check_values(corpora, TEST_FILES if "tests" in args.stages else [], args.every)
    if "times" in args.stages:
        checker.time_workloads(args.workloads)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pack", nargs="*", type=Path, metavar="CORPUS")
    parser.add_argument("--python", default="3.12", help="the version on the machine with the GPU")
    parser.add_argument("--platform", choices=["cuda", "cuda_sim"], default="cuda")
    parser.add_argument("--report", type=Path, default=Path("gpu-check.txt"))
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth case of a corpus")
    parser.add_argument("--workloads", default="", metavar="REGEX", help="time only these")
    args = parser.parse_args()
    if args.pack is not None:
        pack(args.folder.resolve(), args.pack, args.python)
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        checker = Checker(args.platform, Path(scratch), args.report)
        check(checker, args)
        checker.write_report()
    print(f"{checker.summary()}The details are in {args.report}.")
    return 0 if all(checker.outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
