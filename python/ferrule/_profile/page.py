"""The report as one HTML file that needs no other. The program's names are only ever data, which report.js shows."""

import json
import string
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ferrule._profile import graph, overview
from ferrule._profile.limits import Limits
from ferrule._profile.summary import Row, Summary

_MOST_MEMBERS = 40
_MOST_BUFFERS = 1000
_MOST_NAMED_BUFFERS = 8
_LONGEST_SHAPE = 300


def _row(row: Row, text_name: str) -> dict[str, Any]:
    members = [[x.opcode, x.shape[:_LONGEST_SHAPE], x.place(text_name)] for x in row.members[:_MOST_MEMBERS]]
    return vars(row) | {"members": members, "member_count": len(row.members), "shape": row.shape[:_LONGEST_SHAPE]}


def _program(summary: Summary, graphs: list[graph.Graph], origin: int) -> dict[str, Any]:
    recording, memory, fastest = summary.recording, summary.memory, summary.recording.fastest_run
    return {
        "name": recording.name,
        "platform": recording.platform,
        "compile_start": recording.compile_start - origin,
        "compile_time": recording.compile_time,
        "phases": summary.phases,
        "run_count": recording.run_count,
        "run_time": recording.run_time,
        "mean_time": summary.mean_time,
        "fastest_time": fastest.time,
        "plain_call": summary.plain_call,
        "profiled_call": summary.profiled_call,
        "runs": [[run.start - origin, run.time] for run in recording.first_runs],
        "events": [[step, depth, start - fastest.start, time] for step, depth, start, time in fastest.events],
        "has_all_events": fastest.has_all_events,
        "steps": [[summary.step_name(step), rows] for step, rows in enumerate(summary.rows_by_step)],
        "rows": [_row(row, summary.text_name) for row in summary.rows],
        "graphs": [laid_out for laid_out in graphs if laid_out.width],
        "memory": vars(memory)
        | {"buffers": memory.buffers[:_MOST_BUFFERS], "alive": memory.alive_at_peak()[:_MOST_NAMED_BUFFERS]},
    }


def render(summaries: list[Summary], limits: Limits | None, warn: Callable[[str], None]) -> bytes:
    """Without Graphviz, it warns and leaves the graphs out."""
    graphs = [graph.graphs_of(summary) for summary in summaries]
    no_graph = "There is no graph, because this program has no kernels or others took far more time."
    try:
        graph.lay_out([one for some in graphs for one in some])
    except graph.LayoutError as error:
        warn(no_graph := str(error))
    origin = min(summary.recording.compile_start for summary in summaries)
    report = {
        "programs": [_program(summary, some, origin) for summary, some in zip(summaries, graphs, strict=True)],
        "lines": overview.lines(summaries),
        "limits": limits and limits._asdict(),
        "node_size": graph.NODE_SIZE,
        "no_graph": no_graph,
    }
    # Only a "<" can end a script element.
    data = json.dumps(report, default=vars, separators=(",", ":")).replace("<", "\\u003c")
    page, style, script = (
        Path(__file__).with_name(f"report.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    return string.Template(page).substitute(style=style, script=script, data=data).encode()
