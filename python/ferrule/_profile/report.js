// Draws the report from the data that page.py made. Every string from the data becomes a text node, never markup.
"use strict";

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const KINDS = { fusion: "fusion", inlined: "inlined", library: "library kernel", call: "custom call", copy: "copy" };
const state = { program: null, row: null, graph: null, zoom: 1, kernelTable: null };

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node[key] = value;
    else if (value !== undefined) node.setAttribute(key, value);
  }
  for (const child of children.flat()) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function scaled(amount, units, base = 1000) {
  let power = 0;
  for (; amount >= 999.5 && power + 1 < units.length; ++power) amount /= base;
  return `${Number(amount.toPrecision(3))} ${units[power]}`.trim();
}
const time = (nanoseconds) => scaled(nanoseconds, ["ns", "\u00b5s", "ms", "s"]);
const bytes = (amount) => scaled(amount, ["B", "KiB", "MiB", "GiB", "TiB"], 1024);
const count = (amount) => scaled(amount, ["", "k", "M", "G", "T", "P"]);
const perSecond = (amount, nanoseconds, unit) =>
  scaled(
    (1e9 * amount) / nanoseconds,
    ["", "k", "M", "G", "T", "P"].map((prefix) => `${prefix}${unit}/s`),
  );
const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
const plural = (amount, noun) => `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
const short = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}\u2026` : text);
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);

const kindOf = (row) => (row.is_inlined && row.kind === "fusion" ? "inlined" : row.kind);
const swatch = (kind) => html("span", { class: "swatch", style: `background: var(--${kind})` });
const shareOfRun = (nanoseconds) => nanoseconds / (state.program.mean_time || 1);
const rowTime = (row) => (row.time === null ? "\u2013" : `${row.samples === null ? "" : "~"}${time(row.time)}`);
const bar = (share) => [
  percent(share),
  html("span", { class: "bar" }, html("i", { style: `width: ${percent(Math.min(share, 1))}` })),
];

function showTooltip(event, text) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !text;
  tooltip.textContent = text ?? "";
  tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${event.clientY + 16}px`;
}

// A column is {title, key, show, isNumber}. The table sorts by a click on a title, and grows a page at a time.
function table(container, columns, items, { sortBy, shown = 8, choose, isChosen = () => false }) {
  let sorted = columns[sortBy];
  let isReversed = false;
  const order = (a, b) => (sorted.isNumber ? (b ?? -1) - (a ?? -1) : a.localeCompare(b)) * (isReversed ? -1 : 1);
  const classOf = (column) => (column.isNumber ? "number" : undefined);
  const heading = (column) => {
    const onclick = () => {
      isReversed = column === sorted && !isReversed;
      sorted = column;
      draw();
    };
    const direction = Boolean(column.isNumber) === isReversed ? "ascending" : "descending";
    return html(
      "th",
      { class: classOf(column), "aria-sort": column === sorted ? direction : undefined, onclick },
      column.title,
    );
  };
  const line = (item) => {
    const cell = (column) =>
      html(
        "td",
        { class: classOf(column), title: column.isNumber ? undefined : column.key(item) },
        (column.show ?? column.key)(item),
      );
    const actions = choose && {
      tabindex: 0,
      onclick: () => choose(item),
      onkeydown: ({ key }) => void (key === "Enter" && choose(item)),
    };
    return html("tr", { class: isChosen(item) ? "chosen" : undefined, ...actions }, columns.map(cell));
  };
  function draw(newItems = items) {
    items = newItems;
    const lines = [...items].sort((a, b) => order(sorted.key(a), sorted.key(b))).slice(0, shown);
    const whole = html(
      "table",
      {},
      html("thead", {}, html("tr", {}, columns.map(heading))),
      html("tbody", {}, lines.map(line)),
    );
    container.replaceChildren(html("div", { class: "scroll" }, whole));
    const onclick = () => {
      shown *= 4;
      draw();
    };
    if (items.length > shown)
      container.append(html("button", { class: "more", onclick }, `Show more of the ${items.length}`));
  }
  draw();
  return draw;
}
const numeric = (title, key, format) => ({ title, key, show: (item) => format(key(item), item), isNumber: true });

// A span is {start, time, depth, name, kind, choose}. Dragging zooms in, and a double click back out.
function timeline(container, spans, end) {
  const [AXIS, LANE, LEAST_DRAG] = [22, 26, 4];
  const height = AXIS + LANE * (1 + spans.reduce((deepest, span) => Math.max(deepest, span.depth), 0));
  const canvas = html("canvas", { style: `height: ${height}px` });
  let [from, to, dragStart] = [0, end, null];
  const timeAt = (x) => from + ((to - from) * x) / canvas.clientWidth;
  const xOf = (moment) => ((moment - from) * canvas.clientWidth) / (to - from);
  const spanAt = ({ offsetX, offsetY }) =>
    spans.find(
      (span) =>
        span.depth === Math.floor((offsetY - AXIS) / LANE) &&
        xOf(span.start) <= offsetX + 1 &&
        xOf(span.start + span.time) >= offsetX,
    );

  function draw(dragEnd = null) {
    const width = canvas.clientWidth;
    const style = getComputedStyle(document.body);
    const colours = Object.fromEntries(
      [...Object.keys(KINDS), "other", "line", "faint"].map((name) => [name, style.getPropertyValue(`--${name}`)]),
    );
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    const power = 10 ** Math.floor(Math.log10((to - from) / 8));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= (to - from) / 8);
    for (let tick = 0; tick < to - from; tick += step) {
      pen.fillStyle = colours.line;
      pen.fillRect(xOf(from + tick), 0, 1, height);
      pen.fillStyle = colours.faint;
      pen.fillText(tick ? `${from ? "+" : ""}${time(tick)}` : time(from), xOf(from + tick) + 4, 12);
    }
    for (const span of spans) {
      const [left, right] = [Math.max(xOf(span.start), 0), Math.min(xOf(span.start + span.time), width)];
      if (right < left) continue;
      const top = AXIS + LANE * span.depth;
      pen.fillStyle = colours[span.kind];
      pen.fillRect(left, top, Math.max(right - left - 1, 0.5), LANE - 3);
      pen.fillStyle = "#1c2330";
      if (right - left > 36) pen.fillText(short(span.name, Math.floor((right - left - 6) / 7)), left + 4, top + 15);
    }
    pen.fillStyle = "#2f62d840";
    if (dragEnd !== null) pen.fillRect(dragStart, 0, dragEnd - dragStart, height);
  }

  fill(
    canvas,
    {
      onpointerdown(event) {
        dragStart = event.offsetX;
        canvas.setPointerCapture(event.pointerId);
      },
      onpointermove(event) {
        if (dragStart !== null) return draw(event.offsetX);
        const span = spanAt(event);
        showTooltip(event, span && `${span.name}\n${time(span.time)}`);
      },
      onpointerup(event) {
        if (dragStart === null) return;
        const [left, right] = [dragStart, event.offsetX].sort((a, b) => a - b);
        dragStart = null;
        if (right - left < LEAST_DRAG) spanAt(event)?.choose?.();
        else if (timeAt(right) - timeAt(left) >= 1)
          [from, to] = [Math.max(timeAt(left), 0), Math.min(timeAt(right), end)];
        draw();
      },
      ondblclick() {
        [from, to] = [0, end];
        draw();
      },
      onpointerleave: (event) => showTooltip(event),
    },
    [],
  );
  container.replaceChildren(canvas);
  new ResizeObserver(() => canvas.clientWidth && draw()).observe(canvas);
}

function showTiles(program) {
  const tile = (title, figure, note) => html("div", { class: "tile" }, title, html("b", {}, figure), note);
  const total = (title, key, format, unit) => {
    const amount = sum(program.rows, (row) => row[key]);
    return tile(title, format(amount), perSecond(amount, program.mean_time, unit));
  };
  const runs = `${time(program.fastest_time)} at best, of ${plural(program.run_count, "run")}`;
  const [[longestPhase, longestTime]] = program.phases;
  byId("tiles").replaceChildren(
    program.run_count ? tile("Run, on average", time(program.mean_time), runs) : tile("Run", "\u2013", "It never ran."),
    tile("Compile", time(program.compile_time), `${percent(longestTime / program.compile_time, 0)} in ${longestPhase}`),
    ...(program.run_count && program.rows.length
      ? [total("FLOPs in a run", "flops", count, "FLOP"), total("Bytes moved in a run", "bytes", bytes, "B")]
      : []),
    tile("Peak memory", bytes(program.memory.peak), `${bytes(program.memory.temporaries)} of temporaries`),
  );
}

function showKernels(program) {
  const ofKernel = (format) => (amount, row) => (row.kind === "other" ? "" : format(amount));
  const limit = (share, row) => (share === null ? "" : `${percent(share, 0)} ${row.bound}`);
  const columns = [
    { title: "Kernel", key: (row) => row.name, show: (row) => [swatch(kindOf(row)), row.name] },
    { title: "Source", key: (row) => row.source, show: (row) => baseName(row.source) },
    numeric(
      "Time",
      (row) => row.time,
      (_, row) => rowTime(row),
    ),
    numeric(
      "Share",
      (row) => row.time,
      (amount) => (amount === null ? "" : bar(shareOfRun(amount))),
    ),
    numeric("Calls", (row) => row.calls, ofKernel(count)),
    numeric("FLOPs", (row) => row.flops, ofKernel(count)),
    numeric("Bytes", (row) => row.bytes, ofKernel(bytes)),
    numeric("Of limit", (row) => row.limit_share, limit),
    { title: "Operations", key: (row) => row.operations },
  ];
  state.kernelTable = table(byId("kernel-table"), columns, program.rows, {
    sortBy: 2,
    shown: 15,
    choose: chooseRow,
    isChosen: (row) => row === state.row,
  });
  const filter = byId("filter");
  filter.value = "";
  filter.oninput = () => {
    const words = (row) => [row.name, row.operations, row.source, row.op_name].join(" ").toLowerCase();
    state.kernelTable(program.rows.filter((row) => words(row).includes(filter.value.toLowerCase())));
  };

  const notes = [
    program.platform === "cpu" ? "Amounts are for one run." : `${program.platform} has no times by kernel.`,
  ];
  if (program.rows.some((row) => row.samples !== null)) {
    notes.push("~ marks kernels that are inlined in one function. Their total is clocked, and is split by sampling.");
  }
  if (program.plain_call !== null) {
    notes.push(
      `A call from Python takes ${time(program.plain_call)} without the profiler, and ${time(program.profiled_call)} with it.`,
    );
  }
  if (report.limits) {
    const traffic = report.limits.traffic.map(([size, rate]) => `${perSecond(rate, 1e9, "B")} over ${bytes(size)}`);
    const rates = [perSecond(report.limits.flops, 1e9, "FLOP"), perSecond(report.limits.exponentials, 1e9, "exp")];
    notes.push(`Measured limits, in f32: ${[...rates, ...traffic].join(", ")}.`);
  }
  byId("kernel-notes").textContent = notes.join(" ");
}

function showDetails(row) {
  if (!row)
    return byId("details").replaceChildren(html("p", { class: "hint" }, "This program has no kernels to show."));
  const rate = (amount, unit) => (row.limit_share === null ? "" : `, ${perSecond(amount, row.time, unit)}`);
  const clock = row.samples === null ? "the clock" : plural(row.samples, "sample");
  const facts = {
    Time:
      row.time === null ? "not measured" : `${rowTime(row)}, ${percent(shareOfRun(row.time))} of a run, from ${clock}`,
    ...(row.kind !== "other" && {
      Kind: `${KINDS[row.kind]}${row.is_inlined ? ", inlined" : row.tasks > 1 ? `, in ${row.tasks} tasks` : ""}`,
      Calls: `${count(row.calls)}${row.time && row.calls ? `, of ${time(row.time / row.calls)} each` : ""}`,
      FLOPs: row.flops && count(row.flops) + rate(row.flops, "FLOP"),
      "exp, log, \u2026": row.transcendentals && count(row.transcendentals),
      Bytes: bytes(row.bytes) + rate(row.bytes, "B"),
      Limit: row.limit_share !== null && `${percent(row.limit_share, 0)} of the machine's ${row.bound} rate`,
      Result: row.shape,
      Source: row.source,
      Scope: row.op_name,
    }),
  };
  const members = row.members.map(([opcode, shape, source]) =>
    html("li", { title: source }, `${opcode} `, html("span", {}, `${shape} ${baseName(source)}`)),
  );
  if (row.member_count > members.length) members.push(html("li", {}, `and ${row.member_count - members.length} more`));
  const entries = Object.entries(facts).filter(([, value]) => value);
  byId("details").replaceChildren(
    html("h3", {}, swatch(kindOf(row)), row.name),
    html(
      "dl",
      {},
      entries.flatMap(([key, value]) => [html("dt", {}, key), html("dd", {}, value)]),
    ),
    members.length ? html("ol", {}, members) : "",
  );
}

const slowest = (rows) => rows.reduce((best, row) => (!best || (row.time ?? 0) > (best.time ?? 0) ? row : best), null);

function showTimeline(program) {
  byId("timeline").hidden = !program.events.length;
  const spans = program.events.map(([step, depth, start, time]) => {
    const [name, numbers] = program.steps[step];
    const kind = numbers.length ? kindOf(program.rows[numbers[0]]) : "other";
    const choose = () => numbers.length && chooseRow(slowest(numbers.map((number) => program.rows[number])));
    return { start, time, depth, name, kind: numbers.length > 1 ? "inlined" : kind, choose };
  });
  timeline(byId("run-timeline"), spans, program.fastest_time);
  const cut = program.has_all_events ? "" : ` Only its first ${plural(spans.length, "step")} are shown.`;
  byId("timeline-notes").textContent = `The fastest run.${cut} Drag to zoom in, and double-click to zoom out.`;
}

function graphNode(node, hottest) {
  const [width, height] = report.node_size;
  const row = state.program.rows[node.row];
  const inner = node.callees.map((body) => state.program.graphs.find((graph) => graph.body === body)).filter(Boolean);
  const onclick = () =>
    row ? chooseRow(row) : inner.length && showGraph(node.note === "while" ? inner.at(-1) : slowest(inner));
  const role = row ? "opens" : node.callees.length ? "opens control" : "input";
  const heat = `color-mix(in srgb, var(--hot) ${percent((0.85 * node.time) / hottest)}, var(--card))`;
  const share = node.time ? ` ${percent(shareOfRun(node.time))}` : "";
  return svg(
    "g",
    { class: `node ${role}`, transform: `translate(${node.x} ${node.y})`, "data-row": node.row ?? undefined, onclick },
    svg("title", {}, [node.name, node.note, row?.source].filter(Boolean).join("\n")),
    svg("rect", {
      x: -width / 2,
      y: -height / 2,
      width,
      height,
      rx: role === "input" ? height / 2 : 6,
      style: `fill: ${heat}`,
    }),
    svg("text", { y: -3 }, short(node.name, 20 - share.length) + share),
    svg("text", { y: 13 }, short(node.note, 26)),
  );
}

function zoomGraph(zoom) {
  const [view, graph] = [byId("graph-view"), state.graph];
  const factor = zoom / state.zoom;
  const centre = [view.scrollLeft + view.clientWidth / 2, view.scrollTop + view.clientHeight / 2];
  state.zoom = zoom;
  fill(view.firstChild, { width: (graph.width + 8) * zoom, height: (graph.height + 8) * zoom }, []);
  view.scrollTo(centre[0] * factor - view.clientWidth / 2, centre[1] * factor - view.clientHeight / 2);
}

function showGraph(graph) {
  state.graph = graph;
  byId("graph-controls").hidden = !graph;
  byId("graph-view").replaceChildren();
  byId("graph-notes").textContent = report.no_graph;
  if (!graph) return;
  const hottest = slowest(graph.nodes).time || 1;
  const arrow = { id: "arrow", viewBox: "0 0 6 6", refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto" };
  const edge = ({ points: [x, y, ...rest], is_indirect }) =>
    svg("path", { class: is_indirect ? "edge indirect" : "edge", d: `M${x} ${y}C${rest.join(" ")}` });
  byId("graph-view").append(
    svg(
      "svg",
      { viewBox: `-4 -4 ${graph.width + 8} ${graph.height + 8}` },
      svg("marker", arrow, svg("path", { d: "M0 0L6 3L0 6z" })),
      graph.edges.filter(({ points }) => points.length).map(edge),
      graph.nodes.map((node) => graphNode(node, hottest)),
    ),
  );
  const LEAST_READABLE_ZOOM = 0.7;
  zoomGraph(Math.max(LEAST_READABLE_ZOOM, Math.min(1, byId("graph-view").clientWidth / (graph.width + 24))));
  byId("graph-choice").selectedIndex = state.program.graphs.indexOf(graph);
  const cut = ` The ${plural(graph.left_out, "node")} that take least time are left out, and a dashed arrow passes through some.`;
  byId("graph-notes").textContent =
    `A deeper colour is more time. Click a kernel for its details, or a loop to look inside.${graph.left_out ? cut : ""}`;
  markChosenNode();
}

function markChosenNode() {
  const view = byId("graph-view");
  const number = state.program.rows.indexOf(state.row);
  view.querySelector(".chosen")?.classList.remove("chosen");
  view.querySelector(`[data-row="${number}"]`)?.classList.add("chosen");
  const node = state.graph?.nodes.find(({ row }) => row === number);
  if (!node) return;
  const [x, y] = [node.x * state.zoom - view.scrollLeft, node.y * state.zoom - view.scrollTop];
  const isInSight = x > 0 && x < view.clientWidth && y > 0 && y < view.clientHeight;
  if (!isInSight) view.scrollBy(x - view.clientWidth / 2, y - view.clientHeight / 2);
}

function chooseRow(row) {
  state.row = row;
  state.kernelTable();
  showDetails(row);
  const graph = state.program.graphs.find(({ body }) => body === row?.position?.[0]);
  graph && graph !== state.graph ? showGraph(graph) : markChosenNode();
}

function showPhases(program) {
  const columns = [
    { title: "Phase", key: ([name]) => name },
    numeric("Time", ([, amount]) => amount, time),
    numeric("Share", ([, amount]) => amount / program.compile_time, bar),
    { title: "Note", key: ([, , note]) => note },
  ];
  table(byId("phase-table"), columns, program.phases, { sortBy: 1 });
}

function showMemory({ memory }) {
  byId("memory-total").textContent =
    `${bytes(memory.peak)} at the peak: ${bytes(memory.arguments)} of arguments, ${bytes(memory.results)} of results ` +
    `and ${bytes(memory.temporaries)} of temporaries.`;
  for (const id of ["arena", "memory-notes", "buffer-table"]) byId(id).hidden = !memory.buffers.length;
  if (!memory.buffers.length) return;
  const SCALE = 1000;
  const begin = Math.min(...memory.buffers.map((buffer) => buffer[4]));
  const across = SCALE / (Math.max(...memory.buffers.map((buffer) => buffer[5])) + 1 - begin);
  const up = SCALE / memory.temporaries;
  const box = ([name, source, offset, size, first, last]) => {
    const place = {
      x: (first - begin) * across,
      y: SCALE - (offset + size) * up,
      width: (last + 1 - first) * across,
      height: size * up,
    };
    const isAlive = first <= memory.fullest_moment && memory.fullest_moment <= last;
    return svg(
      "rect",
      { ...place, class: isAlive ? "alive" : undefined },
      svg("title", {}, `${name}\n${bytes(size)}\n${source}`),
    );
  };
  byId("arena").replaceChildren(
    svg("svg", { viewBox: `0 0 ${SCALE} ${SCALE}`, preserveAspectRatio: "none" }, memory.buffers.map(box)),
  );
  byId("memory-notes").textContent =
    "The temporaries, with the program's order across and their offset upwards. " +
    "The marked ones are alive when the arena is fullest, and the largest of those are below.";
  const columns = [
    { title: "Value", key: ([name]) => name },
    numeric("Size", ([, , size]) => size, bytes),
    { title: "Source", key: ([, source]) => source, show: ([, source]) => baseName(source) },
  ];
  table(byId("buffer-table"), columns, memory.alive, { sortBy: 1 });
}

function showProgram(program) {
  Object.assign(state, { program, row: null });
  document.title = `${program.name} \u00b7 ferrule profile`;
  byId("title").replaceChildren(program.name, html("small", {}, `on ${program.platform}`));
  for (const show of [showTiles, showKernels, showTimeline, showPhases, showMemory]) show(program);
  const option = (graph) => html("option", {}, `${short(graph.title, 60)} (${percent(shareOfRun(graph.time), 0)})`);
  byId("graph-choice").replaceChildren(...program.graphs.map(option));
  showGraph(program.graphs[0]);
  chooseRow(slowest(program.rows));
}

function showPrograms(programs) {
  const columns = [
    { title: "Program", key: (program) => program.name },
    numeric("All runs", (program) => program.run_time, time),
    numeric("Runs", (program) => program.run_count, count),
    numeric("Each", (program) => program.mean_time, time),
    numeric("Compile", (program) => program.compile_time, time),
    numeric("Peak memory", (program) => program.memory.peak, bytes),
  ];
  const choose = (program) => {
    showProgram(program);
    redraw();
  };
  const redraw = table(byId("program-table"), columns, programs, {
    sortBy: 1,
    choose,
    isChosen: (program) => program === state.program,
  });
  const spans = programs.flatMap((program) =>
    [
      {
        start: program.compile_start,
        time: program.compile_time,
        depth: 0,
        name: `compile ${program.name}`,
        kind: "other",
      },
      ...program.runs.map(([start, time]) => ({ start, time, depth: 1, name: program.name, kind: "fusion" })),
    ].map((span) => ({ ...span, choose: () => choose(program) })),
  );
  timeline(
    byId("process-timeline"),
    spans,
    spans.reduce((end, span) => Math.max(end, span.start + span.time), 0),
  );
}

function showLines(lines) {
  const columns = [
    { title: "Source", key: ([source]) => source, show: ([source]) => baseName(source) },
    numeric("Time", ([, total]) => total, time),
    numeric("Share", ([, , share]) => share, bar),
    { title: "Operations", key: ([, , , operations]) => operations },
    { title: "What to do", key: ([, , , , advice]) => advice },
  ];
  table(byId("line-table"), columns, lines, { sortBy: 1, shown: 6 });
}

showLines(report.lines);
byId("legend").append(...Object.entries(KINDS).flatMap(([kind, name]) => [swatch(kind), name]));
byId("graph-choice").onchange = ({ target }) => showGraph(state.program.graphs[target.selectedIndex]);
byId("zoom-in").onclick = () => zoomGraph(state.zoom * 1.4);
byId("zoom-out").onclick = () => zoomGraph(state.zoom / 1.4);
byId("programs").hidden = report.programs.length === 1;
showProgram(report.programs.reduce((best, program) => (program.run_time > best.run_time ? program : best)));
if (report.programs.length > 1) showPrograms(report.programs);
