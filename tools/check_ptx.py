"""Compiles programs for a GPU, assembles their PTX with ptxas, and reports the kernels that spill registers.

    tools/run python tools/check_ptx.py [FILE...] [--benchmarks REGEX] [--no-spills REGEX]

A file is a program in HLO or StableHLO, or a conformance corpus (*.jsonl.xz). No GPU is needed. Exits 1 if a program
does not compile or assemble, or if one that --no-spills matches has a spill.
"""

import argparse
import json
import lzma
import re
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import ferrule

ARCHITECTURES = ["sm_80", "sm_90", "sm_100"]
BATCH_BYTES = 1 << 20  # Starting ptxas costs as much as several kernels, so it is given many programs at once.
HEADER_END = ".address_size 64"
# Where the names that a module defines begin: those of kernels, of their shared memory, and of libdevice.
SYMBOL = re.compile(r"(?<=\.entry )|(?<=\$)(?=shared\d)|\b(?=__(?:cudart|internal|nv)_)")
PROPERTIES = re.compile(r"Function properties for p(\d+)_(\S+)\s+.*?(\d+) bytes spill stores")

Program = tuple[str, str]  # A name and a text.


def read_programs(files: list[Path], benchmarks: str | None) -> Iterator[Program]:
    for path in files:
        if path.name.endswith(".jsonl.xz"):
            with lzma.open(path, "rt") as lines:
                yield from ((case["name"], case.get("hlo") or case["mlir"]) for case in map(json.loads, lines))
        else:
            yield str(path), path.read_text()
    if benchmarks is not None:
        import jax

        suites = [Path(__file__).parent / "bench" / name for name in ["workloads.py", "programs/narrow.py"]]
        for name, make in (row for suite in suites for row in runpy.run_path(str(suite))["WORKLOADS"].items()):
            if re.search(benchmarks, name):
                function, arguments = make()
                yield name, jax.jit(function).lower(*arguments).as_text()


def ptx_of(text: str, architecture: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        ferrule.compile(text, platform="cuda_sim", instruction_set=architecture, dump_to=folder)
        return next(Path(folder).glob("*/*.ptx")).read_text()


def assemble(batch: list[Program], architecture: str) -> Iterator[tuple[str, str, bool]]:
    """What is wrong with modules of PTX: a module's name, the matter, and whether that is only a spill."""
    parts = [ptx.partition(HEADER_END) for _, ptx in batch]
    bodies = (SYMBOL.sub(f"p{number}_", body) for number, (_, _, body) in enumerate(parts))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "batch.ptx").write_text("".join([parts[0][0], HEADER_END, *bodies]))
        command = ["ptxas", "--verbose", f"-arch={architecture}", "batch.ptx"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        for number, kernel, stored in PROPERTIES.findall(result.stderr):
            if int(stored) > 0:
                yield batch[int(number)][0], f"{kernel} spills {stored} bytes", True
    elif len(batch) == 1:
        yield batch[0][0], result.stderr.strip(), False
    else:
        yield from assemble(batch[: len(batch) // 2], architecture)
        yield from assemble(batch[len(batch) // 2 :], architecture)


def check(programs: list[Program], architecture: str, no_spills: str) -> bool:
    problems: list[tuple[str, str, bool]] = []
    batches: list[list[Program]] = []
    kernels = 0
    for name, text in programs:
        try:
            ptx = ptx_of(text, architecture)
        except ferrule.Error as error:
            problems.append((name, str(error), False))
            continue
        kernels += ptx.count(".entry ")
        if ptx and (not batches or sum(len(code) for _, code in batches[-1]) > BATCH_BYTES):
            batches.append([])
        if ptx:
            batches[-1].append((name, ptx))
    for batch in batches:
        problems += assemble(batch, architecture)
    failures = 0
    for name, matter, is_spill in problems:
        fails = not is_spill or re.search(no_spills, name) is not None
        failures += fails
        print(f"{'FAIL' if fails else 'note'} {architecture} {name}: {matter}")
    spills = sum(is_spill for _, _, is_spill in problems)
    print(f"{architecture}: {len(programs)} programs, {kernels} kernels, {spills} with spills, {failures} failures")
    return failures == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--benchmarks", metavar="REGEX", help="also take the workloads of tools/bench that match")
    parser.add_argument(
        "--no-spills",
        metavar="REGEX",
        default=r"^(fused|loops|index|dense|narrow|call)/",
        help="by default, all workloads",
    )
    parser.add_argument("--architecture", action="append", help=f"by default, {', '.join(ARCHITECTURES)}")
    args = parser.parse_args()
    programs = list(read_programs(args.files, args.benchmarks))
    if not programs:
        parser.error("there is no program to check")
    passed = [check(programs, architecture, args.no_spills) for architecture in args.architecture or ARCHITECTURES]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
