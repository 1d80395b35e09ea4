"""Runs JAX's own tests on ferrule, and prints how many of those that pass on XLA's cpu pass here.

    tools/run python tools/jax_suite.py JAX_CHECKOUT [FILE...]

Only the cases that ferrule misses are run on XLA, so a case that passes here counts as one that passes there. A skip is
a miss. A case that crashes or hangs costs only itself. Without FILE, all are run. Exits 1 below 99.5%,
where a drawn case counts for all those that it stands for.
"""

import argparse
import ast
import collections
import concurrent.futures
import faulthandler
import importlib
import json
import math
import os
import random
import re
import subprocess
import sys
import tempfile
import types
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# These start servers and clusters, and test no backend; or they are for accelerators.
LEFT_OUT = re.compile(r"distributed|multiprocess|mosaic|gpu|triton|tpu_(?!pallas_interpret)")
GOAL = 0.995
OUTSIDE = "(outside any case)"
KINDS = ["pass", "fail", "error", "skip", "crash"]  # A failed assertion is "fail", and a timeout is "crash".
DEFAULTS = {"JAX_NUM_GENERATED_CASES": "1", "JAX_SKIP_SLOW_TESTS": "1"}


class Outcome(NamedTuple):
    kind: str
    detail: str = ""
    weight: float = 1  # How many of its file's cases it stands for.


class Lenient(ast.NodeTransformer):
    """A name that the installed JAX lacks then costs only the cases that use it."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        if not (node.module or "").startswith("jax"):
            return [node]
        return [self.attempt(ast.ImportFrom(node.module, [name], 0), "ImportError") for name in node.names]

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        node.body = [self.attempt(x, "AttributeError") if isinstance(x, ast.FunctionDef) else x for x in node.body]
        return self.attempt(node, "AttributeError")

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        return node

    def attempt(self, statement: ast.stmt, error: str) -> ast.stmt:
        ignore = ast.ExceptHandler(ast.Name(error, ast.Load()), None, [ast.Pass()])
        return ast.Try([statement], [ignore], [], [])


def load(path: Path) -> types.ModuleType:
    from jax._src import config, xla_bridge

    # The wheel lacks the tests' helpers. Only the modules that it lacks come from the checkout.
    checkout = next(folder for folder in path.parents if folder.name == "tests").parent
    for package in ["jax._src", "jax._src.pallas"]:
        importlib.import_module(package).__path__.append(str(checkout.joinpath(*package.split("."))))
    if not hasattr(config, "jax_pallas_use_mosaic_gpu"):  # Every test of Pallas reads it.
        vars(config)["jax_pallas_use_mosaic_gpu"] = config.bool_state("jax_pallas_use_mosaic_gpu", False, help="")
    # JAX looks for plugins once, and some tests would have it do so while they stand in for its list of them.
    xla_bridge._discover_and_register_pjrt_plugins()
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    module.__file__ = str(path)
    tree = Lenient().visit(ast.parse(path.read_bytes(), path))
    exec(compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True), module.__dict__)
    return module


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def run_case(case: unittest.TestCase) -> Outcome:
    result = unittest.TestResult()
    unittest.TestSuite([case]).run(result)
    for kind, reports in [("fail", result.failures), ("error", result.errors), ("skip", result.skipped)]:
        if reports:
            return Outcome(kind, reports[0][1])
    return Outcome("pass")


def work(job_file: Path) -> None:
    """The child process. It logs each case as a crash, and then again once it knows better."""
    job = json.loads(job_file.read_text())
    sys.argv = [job["path"]]
    cases = flatten(unittest.defaultTestLoader.loadTestsFromModule(load(Path(job["path"]))))
    named = [(f"{type(case).__name__}.{case._testMethodName}", case) for case in cases]
    sample = [(name, case) for name, case in named if re.search(job["match"], name)]
    Path(job["weight"]).write_text(str(max(len(sample) / (job["sample"] or math.inf), 1)))
    if job["sample"] and job["sample"] < len(sample):
        chosen = random.Random(job["seed"]).sample(range(len(sample)), job["sample"])
        sample = [sample[i] for i in sorted(chosen)]
    with open(job["log"], "a", buffering=1) as log:
        for name, case in sample:
            if name in job["done"] or (job["only"] is not None and name not in job["only"]):
                continue
            print(json.dumps([name, "crash", ""]), file=log)
            faulthandler.dump_traceback_later(job["timeout"], exit=True)
            print(json.dumps([name, *run_case(case)[:2]]), file=log)
            faulthandler.cancel_dump_traceback_later()


def run_file(path: Path, platform: str, only: list[str] | None, options: argparse.Namespace) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    environment = DEFAULTS | dict(os.environ) | {"JAX_PLATFORMS": platform}
    while True:
        with tempfile.TemporaryDirectory() as folder:
            job_file, log, weight_file = Path(folder, "job"), Path(folder, "log"), Path(folder, "weight")
            log.touch()
            weight_file.write_text("1")
            job = {key: getattr(options, key) for key in ["match", "sample", "seed", "timeout"]}
            job["weight"] = str(weight_file)
            job_file.write_text(json.dumps(job | {"path": str(path), "log": str(log), "only": only, "done": outcomes}))
            command = [sys.executable, "-X", "faulthandler", __file__, "--work", str(job_file)]
            child = subprocess.run(command, env=environment, capture_output=True, errors="replace", check=False)
            entries = [json.loads(line) for line in log.read_text().splitlines()]
            weight = float(weight_file.read_text())
        for name, kind, detail in entries:
            outcomes[name] = Outcome(kind, detail or child.stderr * (kind == "crash"), weight)
        if child.returncode == 0:
            return outcomes
        if not entries or entries[-1][1] != "crash":
            return outcomes | {OUTSIDE: Outcome("error", child.stderr)}


def judge(path: Path, options: argparse.Namespace) -> dict[str, Outcome]:
    """Leaves out the cases that XLA misses too."""
    ours = run_file(path, "ferrule", None, options)
    missed = [name for name, outcome in ours.items() if outcome.kind != "pass"]
    theirs = run_file(path, "cpu", missed, options) if missed else {}
    return {name: outcome for name, outcome in ours.items() if theirs.get(name, Outcome("pass")).kind == "pass"}


def print_row(label: str, counts: collections.Counter[str]) -> None:
    share = f"{counts['pass'] / counts.total():.1%}" if counts.total() else "-"
    print(f"| {label} | {counts.total()} |", *(f"{counts[kind]} |" for kind in KINDS), f"{share} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--match", default="", help="a regular expression for Class.method")
    parser.add_argument("--sample", type=int, default=0, help="run at most so many cases of each file")
    parser.add_argument("--seed", type=int, default=0, help="chooses those")
    parser.add_argument("--jobs", type=int, default=1, help="how many files run at once")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each case")
    parser.add_argument("--misses", type=Path, default=os.devnull, help="a file for the report of each miss")
    options = parser.parse_args()

    print("| File | Cases |", *(f"{kind} |" for kind in KINDS), "Share |")
    print("|---" * (len(KINDS) + 3) + "|", flush=True)
    total: collections.Counter[str] = collections.Counter()
    weights: dict[bool, float] = {True: 0, False: 0}
    folder = options.checkout.resolve() / "tests"
    found = (str(path.relative_to(folder).with_suffix("")) for path in folder.rglob("*_test.py"))
    files = options.files or sorted(name for name in found if not LEFT_OUT.search(name))
    with options.misses.open("w", buffering=1) as report, concurrent.futures.ThreadPoolExecutor(options.jobs) as pool:
        for file, outcomes in zip(
            files, pool.map(lambda file: judge(folder / f"{file}.py", options), files), strict=True
        ):
            for name, outcome in outcomes.items():
                weights[outcome.kind == "pass"] += outcome.weight
                if outcome.kind != "pass":
                    print(f"=== {file} {name}: {outcome.kind}\n{outcome.detail}", file=report)
            counts = collections.Counter(outcome.kind for outcome in outcomes.values())
            print_row(file, counts)
            total += counts
    print_row("all", total)
    share = weights[True] / (sum(weights.values()) or 1)
    print(f"\nThe sample stands for {sum(weights.values()):.0f} cases, of which {share:.2%} pass.")
    return 0 if share >= GOAL else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        work(Path(sys.argv[2]))
    else:
        sys.exit(main())
