"""Runs a sample of a library's tests on ferrule, and lists the misses that pass on XLA's cpu.

    tools/run python tools/library_suite.py FOLDER [--sample N] [--seed S] [PYTEST ARGUMENTS...]

It needs pytest-timeout. Exits 1 if there is such a miss, or if nothing passed.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any


def pytest_collection_modifyitems(items: list[Any]) -> None:
    if only := os.environ.get("SUITE_ONLY"):
        items[:] = [item for item in items if item.nodeid in only.split("\n")]
        return
    count = min(int(os.environ["SUITE_SAMPLE"]), len(items))
    items[:] = [items[i] for i in sorted(random.Random(os.environ["SUITE_SEED"]).sample(range(len(items)), count))]


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed or report.when == "call":
        with open(os.environ["SUITE_LOG"], "a") as log:
            print(report.outcome, report.nodeid, file=log)


def run(folder: Path, arguments: list[str], **variables: str) -> tuple[set[str], set[str]]:
    """The tests that passed, and those that failed."""
    with tempfile.NamedTemporaryFile("r") as log:
        path = os.pathsep.join([str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")])
        environment = os.environ | variables | {"SUITE_LOG": log.name, "PYTHONPATH": path}
        options = ["-q", "--tb=short", "--timeout=60", "--continue-on-collection-errors", "-p", "library_suite"]
        command = [sys.executable, "-m", "pytest", *options, *arguments]
        status = subprocess.run(command, cwd=folder, env=environment, stdout=sys.stderr, check=False).returncode
        if status not in (0, 1):
            sys.exit("pytest did not finish")
        rows = [line.partition(" ") for line in log.read().splitlines()]
    failed = {name for outcome, _, name in rows if outcome == "failed"}
    return {name for outcome, _, name in rows if outcome == "passed"} - failed, failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", default="200")
    parser.add_argument("--seed", default="0")
    options, rest = parser.parse_known_args()
    choice = {"SUITE_SAMPLE": options.sample, "SUITE_SEED": options.seed}
    passed, failed = run(options.folder, rest, JAX_PLATFORMS="ferrule", **choice)
    misses = run(options.folder, rest, JAX_PLATFORMS="cpu", SUITE_ONLY="\n".join(failed))[0] if failed else set()
    totals = f"{len(passed)} passed, {len(misses)} missed, {len(failed - misses)} fail on XLA too"
    print(*sorted(misses), totals, sep="\n")
    return 0 if passed and not misses else 1


if __name__ == "__main__":
    sys.exit(main())
