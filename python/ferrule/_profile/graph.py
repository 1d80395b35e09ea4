"""The fused graph of each computation that holds kernels.

Graphviz only places numbered boxes. The page draws them and writes the names in, so no name passes through it.
"""

import collections
import dataclasses
import subprocess

from ferrule._profile.summary import Summary

NODE_SIZE = (168, 44)  # In pixels.
_PIXELS_PER_INCH = 72
# Graphviz takes about a second for a graph of this size, and a reader can follow no more.
_MOST_NODES = 150
_MOST_NODES_IN_ALL = 2500
_MOST_INPUTS = 12
_MOST_INDIRECT_INPUTS = 2
_LONGEST_LAYOUT_SECONDS = 120
_CONTROL_FLOW = ("while", "conditional")


class LayoutError(Exception):
    pass


@dataclasses.dataclass
class Node:
    name: str
    note: str
    time: float  # With that of its callees.
    row: int | None  # In the summary, for a kernel.
    callees: list[int]
    x: int = 0  # Of the centre.
    y: int = 0


@dataclasses.dataclass
class Edge:
    tail: int
    head: int
    is_indirect: bool  # It passes through nodes that are left out.
    points: list[int] = dataclasses.field(default_factory=list)  # x and y of each point of a Bezier spline.


@dataclasses.dataclass
class Graph:
    body: int
    title: str
    time: float
    nodes: list[Node]
    edges: list[Edge]
    left_out: int
    width: int = 0  # 0 unless it has been laid out.
    height: int = 0


def _thinned(summary: Summary, body: int, title: str, time: float, candidates: dict[int, Node]) -> Graph:
    """Keeps the nodes that take longest, and joins them across the others."""
    kept = sorted(sorted(candidates, key=lambda position: -candidates[position].time)[:_MOST_NODES])
    numbers = {position: number for number, position in enumerate(kept)}
    edges = []
    origins: list[dict[int, bool]] = []  # By instruction: the nodes that its value comes from, and whether indirectly.
    for position, x in enumerate(summary.recording.bodies[body].instructions):
        inputs: dict[int, bool] = {}
        for operand in x.operands:
            for number, is_indirect in origins[operand].items():
                inputs[number] = is_indirect and inputs.get(number, True)
        latest = sorted(inputs, reverse=True)
        if position in numbers:
            edges += [Edge(number, numbers[position], inputs[number]) for number in latest[:_MOST_INPUTS]]
            inputs = {numbers[position]: False}
        elif position in candidates:
            inputs = dict.fromkeys(latest[:_MOST_INDIRECT_INPUTS], True)
        origins.append(inputs)
    return Graph(body, title, time, [candidates[position] for position in kept], edges, len(candidates) - len(kept))


def graphs_of(summary: Summary) -> list[Graph]:
    """The entry's is first."""
    bodies = summary.recording.bodies
    rows = {row.position: number for number, row in enumerate(summary.rows) if row.kind != "copy"}
    times: dict[int, float] = collections.defaultdict(float)
    for row in summary.rows:
        if row.position:
            times[row.position[0]] += row.time or 0
    titles = {len(bodies) - 1: "entry"} if bodies else {}
    for body in reversed(range(len(bodies))):
        for position, x in enumerate(bodies[body].instructions if body in titles else []):
            if x.opcode in _CONTROL_FLOW and (body, position) not in rows:
                for number, callee in enumerate(x.callees):
                    role = ("condition", "body")[number] if x.opcode == "while" else f"branch {number}"
                    titles[callee] = f"{role} of {x.name}"
    graphs = []
    for body in sorted(titles):
        candidates = {}
        for position, x in enumerate(bodies[body].instructions):
            if (body, position) in rows:
                row = summary.rows[rows[body, position]]
                candidates[position] = Node(row.name, row.operations, row.time or 0, rows[body, position], [])
            elif x.opcode in _CONTROL_FLOW:
                candidates[position] = Node(
                    x.name, x.opcode, sum(times[callee] for callee in x.callees), None, x.callees
                )
                times[body] += candidates[position].time
            elif x.opcode == "parameter" and body == len(bodies) - 1:
                candidates[position] = Node(x.name, x.shape, 0, None, [])
        if candidates:
            graphs.append(_thinned(summary, body, titles[body], times[body], candidates))
    return graphs[::-1]


def _dot_source(graph: Graph) -> str:
    width, height = (pixels / _PIXELS_PER_INCH for pixels in NODE_SIZE)
    return "\n".join(
        [
            "digraph {",
            "graph [nodesep=0.25, ranksep=0.4, nslimit=20, mclimit=0.5]",
            f'node [shape=box, fixedsize=true, label="", width={width}, height={height}]',
            "edge [arrowsize=0.6]",
            *map(str, range(len(graph.nodes))),
            *(f"{edge.tail} -> {edge.head}" for edge in graph.edges),
            "}\n",
        ]
    )


def _read_layout(graph: Graph, plain: str) -> None:
    """Graphviz measures in inches, upwards."""
    edges = {(edge.tail, edge.head): edge for edge in graph.edges}

    def pixels(words: list[str]) -> list[int]:
        scaled = [round(float(word) * _PIXELS_PER_INCH) for word in words]
        return [graph.height - value if i % 2 else value for i, value in enumerate(scaled)]

    for kind, *words in map(str.split, plain.strip().splitlines()):
        if kind == "graph":
            graph.width, graph.height = map(abs, pixels(words[1:3]))
        elif kind == "node":
            node = graph.nodes[int(words[0])]
            node.x, node.y = pixels(words[1:3])
        elif kind == "edge":
            edges[int(words[0]), int(words[1])].points = pixels(words[3 : 3 + 2 * int(words[2])])


def lay_out(graphs: list[Graph]) -> None:
    """Places as many as is quick, those that take longest first. Raises LayoutError."""
    chosen, nodes = [], 0
    for graph in sorted(graphs, key=lambda graph: -graph.time):
        if nodes + len(graph.nodes) <= _MOST_NODES_IN_ALL:
            chosen.append(graph)
            nodes += len(graph.nodes)
    if not chosen:
        return
    source = "".join(map(_dot_source, chosen))
    try:
        ended = subprocess.run(
            ["dot", "-Tplain"],
            input=source,
            capture_output=True,
            text=True,
            timeout=_LONGEST_LAYOUT_SECONDS,
            check=True,
        )
    except FileNotFoundError as error:
        raise LayoutError("The graph needs Graphviz, whose `dot` is not on the path.") from error
    except (OSError, subprocess.SubprocessError) as error:
        raise LayoutError(f"Graphviz could not lay out the graph: {error}") from error
    for graph, plain in zip(chosen, ended.stdout.split("stop\n"), strict=False):
        _read_layout(graph, plain)
