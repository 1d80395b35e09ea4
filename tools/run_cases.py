"""Runs programs with known results on the installed ferrule. A crash, a hang or a fault fails only its own case.

A corpus is a file NAME.jsonl.xz. Each line has a `name`, the program as `hlo` or `mlir`, and lists of `inputs` and of
`expected` arrays. An array has a NumPy `dtype` or an HLO `type`, a `shape`, `data` in base 64, and `rtol` and `atol`.
A line may have `flags`, which join those of XLA_FLAGS.
"""

import argparse
import base64
import faulthandler
import json
import lzma
import multiprocessing
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

Case = dict[str, Any]
SECONDS_PER_CASE = 30
FLAGS = os.environ.get("XLA_FLAGS", "")
KINDS = {"s": "int", "u": "uint", "f": "float", "bf": "bfloat", "c": "complex"}


def decode(array: dict[str, Any]) -> np.ndarray:
    name = array.get("dtype", "bool")
    if parts := re.fullmatch(r"([a-z]+)(\d+)(.*)", array.get("type", "")):
        name = f"{KINDS[parts[1]]}{parts[2]}_{parts[3]}".rstrip("_")
    return np.frombuffer(base64.b64decode(array["data"]), getattr(ml_dtypes, name, name)).reshape(array["shape"])


def arrays_in(result: Any) -> list[np.ndarray]:
    return [x for each in result for x in arrays_in(each)] if isinstance(result, tuple) else [np.asarray(result)]


def check(case: Case, platform: str) -> None:
    import ferrule

    os.environ["XLA_FLAGS"] = f"{FLAGS} {case.get('flags', '')}".strip()
    results = arrays_in(ferrule.compile(case.get("hlo") or case["mlir"], platform)(*map(decode, case["inputs"])))
    for got, expected in zip(results, case["expected"], strict=True):
        want = decode(expected)
        if re.search("float|complex", want.dtype.name) and got.dtype == want.dtype:
            got, want = (
                x.astype(np.result_type(x.dtype if x.dtype.kind == "c" else float, float)) for x in (got, want)
            )
            np.testing.assert_allclose(got, want, expected["rtol"], expected["atol"], strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


def work(cases: list[Case], platform: str, passed: Any, deadline: float) -> None:
    """Stops at the first failure, which may have left the device unusable."""
    for case in cases:
        if time.monotonic() > deadline:
            os._exit(0)
        faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)
        try:
            check(case, platform)
        except Exception as error:
            print(f"{case['name']}: {' '.join(str(error).split())[:300]}", flush=True)
            os._exit(1)
        passed.value += 1
    os._exit(0)


def supervise(cases: list[Case], platform: str, deadline: float) -> tuple[int, int]:
    """How many passed, and how many failed."""
    context = multiprocessing.get_context("fork")
    passed, failed = context.Value("q", 0, lock=False), 0
    while passed.value + failed < len(cases) and time.monotonic() < deadline:
        child = context.Process(target=work, args=(cases[passed.value + failed :], platform, passed, deadline))
        child.start()
        child.join()
        if child.exitcode != 0:
            print(f"FAILED {cases[passed.value + failed]['name']} (exit status {child.exitcode})", flush=True)
            failed += 1
    return passed.value, failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--platform", default="cpu")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth case")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no case after this long")
    args = parser.parse_args()
    deadline = time.monotonic() + args.seconds
    with lzma.open(args.corpus, "rt") as lines:
        cases = [json.loads(line) for line in lines][:: args.every]
    with ThreadPoolExecutor(args.jobs) as pool, np.errstate(all="ignore"):
        counts = pool.map(lambda job: supervise(cases[job :: args.jobs], args.platform, deadline), range(args.jobs))
        passed, failed = map(sum, zip(*counts, strict=True))
    print(f"{passed} passed, {failed} failed, {len(cases) - passed - failed} not reached")
    return 0 if 0 < passed == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
