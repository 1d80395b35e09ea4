#!/usr/bin/env python3
"""Checks a wheel of ferrule on a machine with a GPU. It needs no Bazel and no network.

    tools/check_gpu.py CONFORMANCE [--install WHEEL...] [--platform cuda] [--out FOLDER]

CONFORMANCE is a folder with a corpus and its `run.py`. The stages are that corpus in both text formats, the tests of
streams, feeds, the runtime and JAX, and the benchmark beside XLA's GPU backend. They use this Python, which must have
JAX with its CUDA plugin, and ferrule and pytest unless --install names their wheels. Exits 0 when every stage passed
and the benchmark met its targets.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = ["stream_pool_test.py", "feeds_test.py", "cuda_test.py"]
# How many times as fast as XLA the group `fused` must run, and all programs must compile.
RUN_TARGET, COMPILE_TARGET = 1.0, 3.0
STAGES = ["conformance", "tests", "benchmark"]


class Checker:
    def __init__(self, platform: str, out: Path, packages: list[Path]) -> None:
        self.out = out
        self.outcomes: dict[str, bool] = {}
        folders = [*map(str, packages), str(ROOT / "python/tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"} | {
            "PYTHONPATH": os.pathsep.join(folders),
            "FERRULE_TEST_PLATFORM": platform,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # XLA would take three quarters of the memory.
        }

    def run(self, name: str, *arguments: str | Path, **variables: str) -> bool:
        """Shows the output of a Python command, and keeps it in a file."""
        print(f"== {name}", flush=True)
        with (
            open(self.out / f"{name}.txt", "wb") as log,
            subprocess.Popen(
                [sys.executable, *arguments],
                env=self.environment | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            ) as child,
        ):
            for line in child.stdout or []:
                log.write(line)
                sys.stdout.buffer.write(line)
                sys.stdout.flush()
        self.outcomes[name] = child.returncode == 0
        return self.outcomes[name]

    def hold_to_targets(self, rows: dict[str, dict[str, float]]) -> None:
        fused = [row["run_ratio"] for name, row in rows.items() if name.startswith("fused/")]
        compiles = [row["compile_ratio"] for row in rows.values()]
        for name, ratios, target in [("fused runs", fused, RUN_TARGET), ("compiles", compiles, COMPILE_TARGET)]:
            mean = statistics.geometric_mean(ratios) if ratios else float("nan")
            self.outcomes[f"{name}: {mean:.2f}x XLA's speed, of {target:g}x"] = mean >= target


def check(args: argparse.Namespace, scratch: Path) -> dict[str, bool]:
    checker = Checker(args.platform, args.out, [scratch] if args.install else [])
    pip = ["-m", "pip", "install", "--no-index", "--no-deps", "--target"]
    if args.install and not checker.run("install", *pip, scratch, *args.install):
        return checker.outcomes
    if not checker.run("devices", "-c", "import ferrule, sys; print(ferrule.devices(sys.argv[1]))", args.platform):
        return checker.outcomes

    if "conformance" in args.stages:
        for text_format in ("hlo", "mlir"):
            options = ["--platform", args.platform, "--format", text_format, "--every", str(args.every)]
            checker.run(f"conformance-{text_format}", args.conformance / "run.py", *options)
    if "tests" in args.stages:
        pytest = [str(ROOT / "tools/test_main.py"), "-q", "-rs"]
        checker.run("runtime-tests", *pytest, *(ROOT / "python/tests" / name for name in TESTS))
        checker.run("jax-tests", *pytest, ROOT / "python/tests/cuda_jax_test.py")
    if "benchmark" in args.stages:
        results = args.out / "benchmark.json"
        results.unlink(missing_ok=True)
        options = ["--platform", args.platform, "--json", str(results), "--", args.workloads]
        checker.run("benchmark", ROOT / "tools/bench/compare.py", *options)
        if results.exists() and args.platform == "cuda":  # A simulator's times mean nothing.
            checker.hold_to_targets(json.loads(results.read_text())["rows"])
    return checker.outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("conformance", type=Path)
    parser.add_argument("--install", nargs="+", type=Path, metavar="WHEEL", help="into a temporary folder")
    parser.add_argument("--platform", choices=["cuda", "cuda_sim"], default="cuda")
    parser.add_argument("--out", type=Path, default=Path("gpu-check"), help="for each stage's output")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth case of the corpus")
    parser.add_argument("--workloads", default="", metavar="REGEX", help="time only these")
    args = parser.parse_args()
    if not (args.conformance / "run.py").is_file():
        parser.error(f"{args.conformance} has no run.py")
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = check(args, Path(scratch))
    print(*(f"{'passed' if passed else 'FAILED'}  {name}" for name, passed in outcomes.items()), sep="\n")
    return 0 if all(outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
