// The charts over the whole run. They share one cursor and one zoom.

const ACTIVITIES = Object.keys(WORDS.colours);
const CHARTS = [
  { title: "Training speed", format: number, lines: { step_rate: "Steps/s" } },
  {
    title: "Time breakdown",
    format: percent,
    lines: Object.fromEntries(ACTIVITIES.map((name) => [name, name])),
    isStacked: true,
  },
  { title: "Training loss", format: precise, lines: { loss: "Loss" }, floats: true },
  { title: "Memory", format: bytes, lines: { memory: "Process", device_memory: "Devices" } },
  {
    title: "Traces and compilations so far",
    format: whole,
    lines: { traces: "Traces", compilations: "XLA compilations" },
  },
];
const BYTE_STEPS = Array.from({ length: 30 }, (_, power) => 2 ** (20 + power));
const WHOLE_STEPS = Array.from({ length: 30 }, (_, i) => [1, 2, 5][i % 3] * 10 ** Math.floor(i / 3));
// In seconds. Each is at most twice the previous one, so that even a narrow chart has two labels.
const TIME_STEPS = [
  ...[1, 60].flatMap((unit) => [1, 2, 3, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((hours) => hours * 3600),
  ...[1, 2, 4, 7, 14, 30, 60, 120].map((days) => days * 86400),
];
const MIN_DRAG = 8; // pixels

const themed = (name) => () => getComputedStyle(document.body).getPropertyValue(`--${name}`);
let charted = null; // {times, timeline, findings}
let zoom = { seconds: 0 }; // either the last `seconds` (0 for the whole run), or {min, max}

function showCharts(status) {
  find("#timeline").hidden = !status.timeline;
  if (!status.timeline) return;
  const { timeline, run } = status;
  const findings = [...status.findings, ...status.past_findings].filter(
    (each) => each.severity !== "info" && each.process === status.process,
  );
  charted = { timeline, findings, times: timeline.time.map((time) => run.started_at + time) };
  // A zoom into another job's or worker's time would show nothing.
  if (zoom.min < run.started_at - 1 || zoom.max > charted.times.at(-1) + 1) chooseZoom({ seconds: 0 });
  for (const chart of CHARTS) {
    const names = Object.keys(chart.lines);
    chart.values = names.map((name) => (chart.isStacked ? sharesOf(name) : timeline[name]));
    const hasValues = chart.values.map((column, line) => column.some((value, index) =>
      (value != null && (value > 0 || !chart.isStacked)) || isNotFinite(names[line], index)));
    chart.plot ??= makePlot(chart);
    chart.plot.root.parentElement.hidden = !hasValues.includes(true);
    chart.plot.root.querySelectorAll(".u-series:not(:first-child)").forEach((row, index) => {
      row.hidden = !hasValues[index];
    });
    chart.plot.setData([charted.times, ...(chart.isStacked ? stacked(chart.values) : chart.values)], false);
  }
  applyZoom();
}

// JSON has no NaN, so a separate column distinguishes it from missing data.
const isNotFinite = (name, index) => Boolean(charted.timeline[`${name}_not_finite`]?.at(index));

// The timeline holds cumulative totals, so a point's share covers the time since the previous point.
function sharesOf(name) {
  const gained = (each, index) => charted.timeline[each][index] - (charted.timeline[each][index - 1] ?? 0);
  const shares = [];
  for (const index of charted.times.keys()) {
    const all = ACTIVITIES.reduce((sum, each) => sum + gained(each, index), 0);
    shares.push(all > 0.2 ? gained(name, index) / all : shares.at(-1) ?? null);
  }
  return shares;
}

// Each column reaches from the axis up over all later ones, which are then painted on top of it.
function stacked(columns) {
  return columns.map((column, first) => column.map((value, index) =>
    value == null ? null : columns.slice(first).reduce((sum, each) => sum + each[index], 0)));
}

function makePlot(chart) {
  const figure = element("figure", "", element("figcaption", "", chart.title));
  find("#charts").append(figure);
  const axis = {
    stroke: themed("soft"),
    grid: { stroke: themed("rule"), width: 1 },
    ticks: { stroke: themed("rule"), width: 1 },
  };
  const series = Object.entries(chart.lines).map(([name, label], line) => ({
    label,
    points: { show: false },
    value: (plot, value, _, index) =>
      isNotFinite(name, pointInView(index)) ? NOT_FINITE : shown(chart.values[line][pointInView(index)], chart.format),
    ...(chart.isStacked
      ? { fill: WORDS.colours[label], width: 0, paths: uPlot.paths.stepped({ align: -1 }) }
      : { stroke: themed(line ? "unknown" : "line"), width: 2 }),
  }));
  const fromZero = (plot, low, high) => [0, high > 0 ? high * 1.1 : 1];
  const incrs = chart.format === bytes ? BYTE_STEPS : chart.format === whole ? WHOLE_STEPS : null;
  // Ticks are round numbers, and may differ in a later digit than the values show.
  const tickFormat = [number, precise].includes(chart.format) ? toDigits(8) : chart.format;
  const widthOf = (plot, labels) => Math.max(66, ...(labels ?? []).map((label) => 18 + 7 * label.length));
  const plot = new uPlot({
    width: 300,
    height: 200,
    series: [{ label: "Time", value: (plot, time, _, index) => describePoint(pointInView(index)) }, ...series],
    scales: { y: chart.floats ? {} : { range: chart.isStacked ? [0, 1] : fromZero } },
    axes: [
      { ...axis, space: (plot, axis, min, max, width) => Math.max(56, width / 5), incrs: TIME_STEPS, values: clockLabels, size: 30 },
      { ...axis, size: widthOf, values: (plot, ticks) => ticks.map(tickFormat), ...(incrs && { incrs }) },
    ],
    cursor: {
      y: false,
      sync: { key: "run" },
      dataIdx: (plot, line, nearest) => pointInView(nearest),
      points: { show: !chart.isStacked },
      bind: { dblclick: () => () => setZoom({ seconds: 0 }), click: () => null, mousedown: () => null },
    },
    hooks: { draw: [drawMarks, updateLegend] },
  }, [[], ...series.map(() => [])], figure);
  new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width) plot.setSize({ width: contentRect.width, height: 200 });
  }).observe(figure);
  zoomByDragging(plot);
  return plot;
}

// uPlot updates its legend only when the pointer moves to another point.
function updateLegend(plot) {
  plot.setLegend({ idx: plot.cursor.left >= 0 ? plot.posToIdx(plot.cursor.left) : null }, false);
}

// The point that the legend describes: the hovered one or else the latest, but always one in view.
function pointInView(hovered) {
  const { min, max } = view();
  const first = charted.times.findIndex((time) => time >= min);
  const last = charted.times.findLastIndex((time) => time <= max);
  return Math.min(last, Math.max(first, hovered ?? last));
}

// uPlot's own dragging ignores a finger, and guesses the edge at which a mouse has left the chart.
function zoomByDragging(plot) {
  const { over } = plot;
  let from = null;
  const placeOf = ({ clientX }) => Math.min(over.clientWidth, Math.max(0, clientX - over.getBoundingClientRect().left));
  const mark = (left, width) => plot.setSelect({ left, width, top: 0, height: over.clientHeight }, false);
  const draggedTo = (event) => [from, placeOf(event)].sort((a, b) => a - b);
  over.onpointerdown = (event) => {
    if (event.button !== 0) return;
    from = placeOf(event);
    over.setPointerCapture(event.pointerId);
  };
  over.onpointermove = (event) => {
    if (from == null) return;
    const [left, right] = draggedTo(event);
    mark(left, right - left);
  };
  over.onpointerup = (event) => {
    if (from == null) return;
    const [left, right] = draggedTo(event);
    if (right - left > MIN_DRAG) setZoom({ min: plot.posToVal(left, "x"), max: plot.posToVal(right, "x") });
  };
  // This follows a release, and also a touch that the browser has taken over to scroll the page.
  over.onlostpointercapture = () => {
    from = null;
    mark(0, 0);
  };
}

function clockLabels(plot, ticks, _, space, step) {
  const clock = { hour: "2-digit", minute: "2-digit", second: step < 60 ? "2-digit" : undefined, hourCycle: "h23" };
  return ticks.map((tick) => {
    const date = new Date(tick * 1000);
    const isNewDay = step >= 86400 || date.getHours() + date.getMinutes() + date.getSeconds() === 0;
    return date.toLocaleString(undefined, isNewDay ? { month: "short", day: "numeric" } : clock);
  });
}

function describePoint(index) {
  const { times, timeline, findings } = charted;
  const saves = timeline.saves[index] - (timeline.saves[index - 1] ?? 0);
  const active = findings.filter((f) => f.first_seen <= times[index] + 1 && times[index] - 1 <= f.last_seen);
  return [
    `${moment(times[index])} (${duration(timeline.time[index])} in)`,
    timeline.epoch[index] && `epoch ${timeline.epoch[index]}`,
    saves > 0 && counted(saves, "save"),
    ...new Set(active.map(nameOfFinding)),
  ].filter(Boolean).join(" · ");
}

function drawMarks(plot) {
  const { ctx, bbox } = plot;
  const pixel = devicePixelRatio;
  const x = (time) => plot.valToPos(time, "x", true);
  const risesOf = (column) => charted.times.filter((_, index) => column[index] > column[index - 1]);
  const bottom = bbox.top + bbox.height;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, 0, bbox.width, bottom);
  ctx.clip();
  ctx.fillStyle = themed("bad")();
  for (const each of charted.findings) {
    const width = Math.max(2 * pixel, x(each.last_seen) - x(each.first_seen));
    ctx.fillRect(x(each.first_seen), bbox.top - 12 * pixel, width, 4 * pixel);
  }
  ctx.fillStyle = themed("text")();
  for (const time of risesOf(charted.timeline.epoch)) ctx.fillRect(x(time), bbox.top - 6 * pixel, pixel, 6 * pixel);
  ctx.fillStyle = themed("save")();
  ctx.beginPath();
  for (const time of risesOf(charted.timeline.saves)) {
    ctx.moveTo(x(time), bottom - 8 * pixel);
    ctx.lineTo(x(time) + 4 * pixel, bottom);
    ctx.lineTo(x(time) - 4 * pixel, bottom);
  }
  ctx.fill();
  ctx.restore();
}

function chooseZoom(wanted) {
  zoom = wanted;
  for (const button of document.querySelectorAll("[data-seconds]")) {
    button.setAttribute("aria-pressed", +button.dataset.seconds === zoom.seconds);
  }
}

function setZoom(wanted) {
  chooseZoom(wanted);
  applyZoom();
}

// The range of time to show. A zoom that contains no point widens to the points on either side.
function view() {
  const { times, timeline } = charted;
  const began = times[0] - timeline.time[0];
  const max = zoom.max ?? times.at(-1);
  const min = zoom.min ?? (zoom.seconds ? Math.max(began, max - zoom.seconds) : began);
  if (times.some((time) => min <= time && time <= max)) return { min, max };
  return { min: times.findLast((time) => time < min) ?? min, max: times.find((time) => time > max) ?? max };
}

function applyZoom() {
  for (const chart of CHARTS) chart.plot.setScale("x", view());
}

for (const button of document.querySelectorAll("[data-seconds]")) {
  button.onclick = () => setZoom({ seconds: +button.dataset.seconds });
}
matchMedia("(prefers-color-scheme: dark)").onchange = () => charted && applyZoom();
