"""Shows where a program's compile time, run time and memory go.

Usage: ferrule profile PROGRAM [INPUTS...] [FLAGS...]

PROGRAM and INPUTS are as for `ferrule run`. For a JAX program, set JAX_PLATFORMS=ferrule and
FERRULE_PROFILE=report.html.

Examples:
  ferrule profile model.hlo
  ferrule profile model.hlo inputs.npz --runs=100 --top=5
  ferrule profile model.hlo --cores=64 --bandwidth=200
  ferrule profile model.hlo --html=report.html --trace=trace.json
"""

import statistics
import time

from absl import flags

import ferrule
from ferrule import _core
from ferrule._files import write_atomically
from ferrule._profile import limits, page, recording, scaling, summary, text, trace
from ferrule.cli import _arrays, _inputs
from ferrule.cli._programs import Program, TargetFlags, check_destination, read_program, refuse_feeds
from ferrule.cli._terminal import UsageError, progress, say

_SAMPLING_SECONDS = 1.0  # Some thousands of samples, which settle a share to about one percent.

FLAGS = flags.FlagValues()
_HTML = flags.DEFINE_string("html", None, "Write a report with the fused graph and a timeline to this file.", FLAGS)
_TRACE = flags.DEFINE_string("trace", None, "Write a trace for Perfetto to this file.", FLAGS)
_RUNS = flags.DEFINE_integer(
    "runs", None, "How many runs to profile. The default is for a second.", lower_bound=1, flag_values=FLAGS
)
_TOP = flags.DEFINE_integer("top", 10, "How many rows of each table to print.", lower_bound=1, flag_values=FLAGS)
_CORES = flags.DEFINE_integer(
    "cores", None, "Also predict the time on this many cores, and the steps that limit it.", 2, 1024, FLAGS
)
_BANDWIDTH = flags.DEFINE_float(
    "bandwidth", None, "The GB/s of memory that those cores share. The default is no limit.", 0.001, None, FLAGS
)
_SEED = _inputs.define_seed(FLAGS)
_TARGET = TargetFlags(FLAGS, "cpu, cuda, cuda_sim or interpreter. Only cpu has times by kernel")


def _time_calls(executable: ferrule.Executable, inputs: _arrays.Tree, runs: int | None, seconds: float) -> list[int]:
    device = ferrule.current_device(executable.platform)
    placed = None
    times: list[int] = []
    deadline = time.monotonic() + seconds
    while len(times) < runs if runs else not times or time.monotonic() < deadline:
        if placed is None or any(array.is_deleted() for array in _arrays.leaves(placed)):  # A run may take donations.
            placed = _arrays.map_leaves(lambda array: ferrule.device_put(array, device), inputs)
        start = time.perf_counter_ns()
        for result in _arrays.leaves(executable(*placed)):
            result.block_until_ready()
        times.append(time.perf_counter_ns() - start)
    return times


def _replay(program: Program, inputs: _arrays.Tree, cores: int) -> summary.Summary:
    _core.set_profiling(True, cores)
    executable = _TARGET.compile(program.computation)
    _core.set_profiling(False)
    _time_calls(executable, inputs, _RUNS.value, _SAMPLING_SECONDS / 2)
    return summary.summarize(recording.latest(), None, program.name)


def main(arguments: list[str]) -> None:
    for path in (_HTML.value, _TRACE.value):
        if path is not None:
            check_destination(path)
    if _BANDWIDTH.value and not _CORES.value:
        raise UsageError("--bandwidth needs --cores")
    if _CORES.value and _TARGET.platform.value != "cpu":
        raise UsageError("--cores needs --platform=cpu")
    program = _TARGET.adopt(read_program(arguments))
    refuse_feeds(program)
    with progress("Preparing the inputs"):
        inputs = _inputs.make_arguments(program.computation, arguments[1:], _SEED.value)
    with progress("Compiling"):
        _core.set_profiling(True)
        profiled = _TARGET.compile(program.source.program)
        _core.set_profiling(False)
        plain = _TARGET.compile(program.computation)
    with progress("Running without the profiler"):
        # Whatever --runs says, or the process's first call would make the profiler seem to save time.
        plain_times = _time_calls(plain, inputs, None, _SAMPLING_SECONDS / 4)
    with progress("Running with the profiler"):
        profiled_times = _time_calls(profiled, inputs, _RUNS.value, _SAMPLING_SECONDS)
    recorded = recording.latest()
    with progress("Measuring the machine's limits"):
        machine = limits.measure() if recorded.kernels else None
    summarized = summary.summarize(recorded, machine, program.name)
    summarized.plain_call, summarized.profiled_call = statistics.median(plain_times), statistics.median(profiled_times)

    if _TRACE.value:
        write_atomically(_TRACE.value, trace.render([summarized]))
    if _HTML.value:
        with progress("Laying out the graph"):
            write_atomically(_HTML.value, page.render([summarized], machine, say))
    print(text.render(summarized, machine, _TOP.value))
    if _CORES.value:
        with progress("Replaying on modelled cores"):
            alone, replayed = (_replay(program, inputs, cores) for cores in (1, _CORES.value))
        predicted = scaling.compare(alone, replayed, _BANDWIDTH.value and _BANDWIDTH.value * 1e9)
        print(f"\n{text.render_scaling(predicted, _TOP.value)}")
