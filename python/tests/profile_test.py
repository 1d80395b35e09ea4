"""The profiler's counts, and how it shares out time. report_page_test.py has the page."""

import dataclasses
import json
import re

import ferrule
import numpy as np
import perfetto
import pytest
from command_line import MIXED, ferrule_command, succeed
from ferrule import _core
from ferrule._profile import limits, recording, summary
from ferrule.cli._arrays import call
from ferrule.cli._inputs import make_arguments

LIMITS = limits.Limits(100e9, 10e9, [(1 << 10, 100e9), (1 << 20, 10e9)])


def compile_profiled(text):
    _core.set_profiling(True)
    try:
        return ferrule.compile(text), make_arguments(_core.parse(text.encode()), [], seed=0)
    finally:
        _core.set_profiling(False)


def record(text, runs=1):
    executable, arguments = compile_profiled(text)
    for _ in range(runs):
        call(executable, arguments)
    return recording.recordings()[-1]


def rows_by_name(recorded):
    return {row.name: row for row in summary.summarize(recorded, LIMITS, "m.hlo").rows}


def test_each_kernel_has_its_calls_work_and_source():
    rows = rows_by_name(record(MIXED, runs=3))
    counts = {name: (row.calls, row.flops, row.transcendentals, row.bytes, row.source) for name, row in rows.items()}
    assert counts["product"] == (1, 2 * 256 * 64 * 512, 0, 4 * (256 * 64 + 64 * 512 + 256 * 512), "model.py:10")
    assert counts["flipped"] == (1, 0, 256 * 512, 2 * 4 * 256 * 512, "model.py:20")
    assert counts["waves"] == (50, 0, 50 * 2048, 50 * 2 * 4 * 2048, "model.py:30")
    assert counts["go_on"] == (51, 51, 0, 51 * (4 + 1), "m.hlo:6")
    assert rows["waves"].is_inlined and not rows["product"].is_inlined


@pytest.mark.parametrize(
    ("entry", "flops", "moved"),
    [
        # Only the row is read, and only the row is written.
        (
            "r = dynamic-slice(x, i, i), dynamic_slice_sizes={1,512} "
            "ROOT s = reduce(r, z), dimensions={0,1}, to_apply=plus",
            512,
            4 * 512 + 8,
        ),
        ("u = f32[1,512] broadcast(p), dimensions={}  ROOT d = dynamic-update-slice(x, u, i, i)", 0, 4 * 512 + 8),
        # What passes from the sum to the division stays inside the kernel.
        (
            "s = reduce(x, z), dimensions={1}, to_apply=plus "
            "b = f32[512,512] broadcast(s), dimensions={0}  ROOT d = divide(x, b)",
            2 * 512**2,
            8 * 512**2,
        ),
        (
            "h = slice(x), slice={[0:64], [0:512]} "
            "ROOT d = f32[64,64] dot(h, h), lhs_contracting_dims={1}, rhs_contracting_dims={1}",
            2 * 64 * 64 * 512,
            4 * (2 * 64 * 512 + 64 * 64),
        ),
        ("y = multiply(x, x)  ROOT a = add(y, x)", 2 * 512**2, 8 * 512**2),
    ],
)
def test_only_the_elements_that_a_kernel_touches_count(entry, flops, moved, monkeypatch):
    donation = ", input_output_alias={{}: (0, {})}" if "update" in entry else ""
    recorded = record(f"""HloModule m{donation}
        plus {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = add(a, b) }}
        ENTRY e {{ x = f32[512,512] parameter(0)  i = s32[] parameter(1)  p = f32[] parameter(2)
                   z = f32[] constant(0)  {entry} }}""")
    assert (sum(k.flops for k in recorded.kernels), sum(k.bytes for k in recorded.kernels)) == (flops, moved)


def test_an_instruction_without_a_line_takes_that_of_its_call_and_its_loop():
    callees, entry = re.sub(r",\s+metadata={.*?}", "", MIXED).split("ENTRY main")
    recorded = record(f"""{callees} library {entry}
        ENTRY e {{ x = f32[256,64] parameter(0)  w = f32[64,512] parameter(1)  v = f32[2048] parameter(2)
                   ROOT c = call(x, w, v), to_apply=library, metadata={{source_file="user.py" source_line=7}} }}""")
    rows = rows_by_name(recorded)
    assert [rows[name].source for name in ("product", "flipped", "waves")] == ["user.py:7"] * 3


def test_a_loop_that_threads_share_is_one_kernel_with_all_its_trips():
    rows = rows_by_name(record(MIXED.replace("sine(turned)", "sine(v)")))
    (loop,) = (row for row in rows.values() if row.transcendentals and row.source == "model.py:30")
    assert loop.tasks > 1 and loop.calls == 1 and loop.transcendentals == 50 * 2048 and "sine" in loop.operations


def test_kernels_that_run_at_once_have_their_own_rows():
    text = """ENTRY main {
      x = f32[160,160] parameter(0)  y = f32[160,160] parameter(1)
      a = f32[160,160] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      b = f32[160,160] dot(y, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      ROOT r = tuple(a, b) }"""
    rows = rows_by_name(record(text, runs=3))
    for row in (rows["a"], rows["b"]):
        assert (row.calls, row.flops) == (1, 2 * 160**3) and row.time > 0


def test_a_loop_that_threads_share_is_compared_with_the_cache():
    rows = rows_by_name(record(MIXED.replace("sine(turned)", "negate(v)").replace("2048", "65536")))
    (loop,) = (row for row in rows.values() if row.source == "model.py:30")
    assert loop.bytes > 50 * 2 * 4 * 65536
    assert (loop.bound, loop.limit_share) == ("memory", pytest.approx(loop.bytes / 100 / loop.time))


def test_samples_find_the_dear_kernel_and_the_rows_add_up_to_the_run():
    executable, arguments = compile_profiled(MIXED.replace("constant(50)", "constant(5000)"))
    while sum(kernel.samples for kernel in recording.recordings()[-1].kernels) < 100:
        call(executable, arguments)
    recorded = recording.recordings()[-1]
    rows = rows_by_name(recorded)
    # One computes 2,048 sines, and the other adds 1.
    assert rows["waves"].samples > 10 * rows["next"].samples and rows["product"].samples is None
    assert sum(row.time or 0 for row in rows.values()) == pytest.approx(recorded.run_time / recorded.run_count)


def test_time_is_shared_out_by_samples_and_compared_with_the_nearer_limit():
    recorded = record(MIXED)
    steps = {recorded.instruction(kernel.position).name: kernel.step for kernel in recorded.kernels}

    def rows_with(samples):
        kernels = [k._replace(samples=samples.get(recorded.instruction(k.position).name, 0)) for k in recorded.kernels]
        timed = [step._replace(time=1_000_000, samples=0) for step in recorded.steps]
        return rows_by_name(
            dataclasses.replace(recorded, kernels=kernels, steps=timed, run_time=len(timed) * 1_000_000)
        )

    assert steps["waves"] == steps["next"]
    rows = rows_with({"waves": 15, "next": 5})
    assert (rows["waves"].time, rows["next"].time, rows["go_on"].time) == (750_000, 250_000, 0)
    assert (rows["product"].bound, rows["product"].limit_share) == (
        "arithmetic",
        pytest.approx(2 * 256 * 64 * 512 / 100e6),
    )
    assert (rows["flipped"].bound, rows["flipped"].limit_share) == ("memory", pytest.approx(8 * 256 * 512 / 10e6))
    assert rows["next"].limit_share is None  # Five samples are too few for a rate.
    rows = rows_with({})
    assert rows["waves"].time is None and rows["inlined kernels too brief to sample"].time >= 1_000_000


def test_the_peak_counts_temporaries_and_a_donation_once():
    memory = summary.summarize(record(MIXED), None).memory
    assert memory.alive_at_peak()[0] == ("product", "model.py:10", 4 * 256 * 512)
    assert memory.peak == 4 * (256 * 64 + 64 * 512 + 2048 + 512 * 256 + 2048) + ferrule.compile(MIXED).temporary_bytes
    donating = "HloModule m, input_output_alias={{}: (0, {})} ENTRY e { x = f32[100] parameter(0)  ROOT y = negate(x) }"
    assert summary.summarize(record(donating), None).memory.peak == 400


def test_profiling_changes_no_result_and_leaves_no_trace_in_other_code(tmp_path):
    profiled, arguments = compile_profiled(MIXED)
    count = len(_core.profiles())
    profiled.save(tmp_path / "saved")
    want = call(ferrule.compile(MIXED, dump_to=tmp_path), arguments)
    for executable in (profiled, ferrule.load(tmp_path / "saved")):
        np.testing.assert_equal(call(executable, arguments), want)
    assert len(_core.profiles()) == count
    (loops,) = tmp_path.glob("*/*loops.txt")
    assert "while" in loops.read_text() and "mark" not in loops.read_text()


def test_the_replay_holds_a_kernel_to_the_stated_bandwidth(tmp_path):
    (tmp_path / "m.hlo").write_text("HloModule m ENTRY e { x = f32[1000000] parameter(0)  ROOT y = negate(x) }")
    ended = ferrule_command("profile", tmp_path / "m.hlo", "--runs=3", "--cores=4", "--bandwidth=0.001")
    modelled = ended.out[ended.out.index("Modelled for 4 cores and 0.001 GB/s") :]
    assert re.search(r"\b8 s +100.0% +0.0x +memory +y ", modelled), modelled
    assert "needs --cores" in ferrule_command("profile", tmp_path / "m.hlo", "--bandwidth=1").err


@perfetto.needs_it
def test_perfetto_reads_the_trace(tmp_path):
    (tmp_path / "m.hlo").write_text(MIXED)
    assert ferrule_command("profile", tmp_path / "m.hlo", "--runs=3", f"--trace={tmp_path / 't.json'}").status == 0
    trace = (tmp_path / "t.json").read_bytes()
    parents = "SELECT run.name FROM slice JOIN slice AS run ON slice.parent_id = run.id WHERE slice.name = 'product'"
    assert perfetto.query(trace, parents) == [["mixed"]] * 3
    assert perfetto.query(trace, "SELECT name FROM stats WHERE severity != 'info' AND value > 0") == []


def test_the_command_prints_the_report_and_writes_a_well_nested_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    (tmp_path / "m.hlo").write_text(MIXED.replace('"model.py" source_line=10', r'"a\033[2J.py" source_line=10'))
    ended = ferrule_command("profile", "m.hlo", "--runs=3", "--top=99", "--trace=t.json", "--html=r.html")
    assert ended.status == 0 and "needs Graphviz" in ended.err and "needs Graphviz" in (tmp_path / "r.html").read_text()
    for pattern in [
        r"% +read\n",
        r"% +llvm ",
        "of 3\n",
        r"16.8 M +704 KiB +\d+% +\w+ +product +product +a\\x1b\[2J.py:10",
        "GFLOP/s",
        "at the peak",
    ]:
        assert re.search(pattern, ended.out), pattern

    spans = [event for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [sum(span["name"] == name for span in spans) for name in ("compile mixed", "llvm", "mixed", "product")] == [
        1,
        1,
        3,
        3,
    ]
    ends = {}
    for span in sorted(spans, key=lambda span: (span["ts"], -span["dur"])):
        start, end = round(1000 * span["ts"]), round(1000 * span["ts"]) + round(1000 * span["dur"])
        open_ends = ends[span["tid"]] = [other for other in ends.get(span["tid"], []) if other > start]
        assert all(end <= other for other in open_ends)
        assert bool(open_ends) == (span["cat"] in ("phase", "kernel"))
        open_ends.append(end)


@pytest.mark.parametrize("platform", ["cuda_sim", "interpreter"])
def test_a_platform_without_kernels_still_has_its_totals(tmp_path, platform):
    (tmp_path / "m.hlo").write_text(
        "HloModule m, input_output_alias={{}: (0, {})} ENTRY e { x = f32[9] parameter(0)  ROOT y = negate(x) }"
    )
    out = succeed("profile", tmp_path / "m.hlo", f"--platform={platform}", "--runs=2", f"--html={tmp_path / 'r.html'}")
    assert f"of 2\n  {platform} has no times by kernel" in out
