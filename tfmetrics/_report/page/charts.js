// The charts over the whole run. They share one cursor and one zoom.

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
let charted = null; // for `timeline` and for `traffic`: {columns, times, began, findings}
let inSight = {}; // the range of time that the charts show: {min, max}
let zoom = { seconds: 0 }; // either the last `seconds` (0 for the whole run), or {min, max}

function showCharts(status) {
  charted = { timeline: timelineOf(status), traffic: trafficOf(status) };
  const times = allTimes();
  find("#timeline").hidden = !times.length;
  if (!times.length) return;
  // A service's charts say what has just changed, so they come before the details.
  const before = find(isService(status) ? "#blind-spots" : "#calls");
  if (before.nextElementSibling !== find("#timeline")) before.after(find("#timeline"));
  for (const each of document.querySelectorAll(".of-training")) each.hidden = isService(status);
  // A zoom into another job's or worker's time would show nothing.
  if (zoom.min < firstTime() - 1 || zoom.max > times.at(-1) + 1) chooseZoom({ seconds: 0 });
  const chosen = isService(status) && chosenProcess(status);
  for (const chart of CHARTS) showChart(chart, chosen && chart.source === "timeline" ? ` (${nameOf(chosen)})` : "");
  applyZoom();
}

const seriousFindings = (status) => [...status.findings, ...status.past_findings].filter(isSerious);

function timelineOf(status) {
  const { timeline: columns, run } = status;
  if (!columns) return { times: [] };
  const findings = seriousFindings(status).filter((each) => each.process === status.process);
  return { columns, findings, began: run.started_at, times: columns.time.map((time) => run.started_at + time) };
}

function trafficOf(status) {
  const { traffic: columns } = status;
  if (!columns?.time?.length || !isService(status)) return { times: [] };
  return { columns, findings: seriousFindings(status), began: columns.time[0], times: columns.time };
}

const allTimes = () => Object.values(charted).flatMap((each) => each.times).sort((a, b) => a - b);
const firstTime = () => Math.min(...Object.values(charted).map((each) => each.began ?? Infinity));

function showChart(chart, whose) {
  const { columns, times } = charted[chart.source];
  chart.values = chart.lines.map((line) => {
    const values = columns && (line.values?.(columns) ?? columns[line.column]);
    return times.map((_, index) => values?.[index] ?? null);
  });
  const hasValues = chart.lines.map((line, position) => chart.values[position].some((value, index) =>
    (value != null && (value > 0 || !line.fill)) || isNotFinite(chart, line, index)));
  chart.plot ??= makePlot(chart);
  const figure = chart.plot.root.parentElement;
  figure.hidden = !hasValues.includes(true);
  fill(figure.firstChild, [new Text(chart.title + whose)]);
  figure.querySelectorAll(".u-series:not(:first-child)").forEach((row, index) => {
    row.hidden = !hasValues[index];
  });
  chart.plot.setData([times, ...stacked(chart)], false);
}

// JSON has no NaN, so a separate column distinguishes it from missing data.
const isNotFinite = (chart, line, index) => Boolean(charted[chart.source].columns?.[`${line.column}_not_finite`]?.[index]);

// Each filled line reaches from the axis up over all later ones, which are then painted on top of it.
function stacked({ lines, values }) {
  return values.map((column, first) => {
    if (!lines[first].fill) return column;
    const below = values.filter((_, position) => position >= first && lines[position].fill);
    return column.map((value, index) => (value == null ? null : below.reduce((sum, each) => sum + each[index], 0)));
  });
}

function makePlot(chart) {
  const figure = element("figure", "", element("figcaption", "", chart.title));
  find("#charts").append(figure);
  const axis = {
    stroke: themed("soft"),
    grid: { stroke: themed("rule"), width: 1 },
    ticks: { stroke: themed("rule"), width: 1 },
  };
  const inView = (index) => pointInView(charted[chart.source].times, index);
  const series = chart.lines.map((line, position) => {
    const stroke = themed(line.colour ?? (position ? "unknown" : "line"));
    return {
      label: line.label,
      // A latency between two gaps in the traffic has no line, so it needs a dot.
      points: { show: Boolean(chart.isOfLatency), size: 4, width: 0, fill: stroke },
      value: (plot, value, _, index) =>
        isNotFinite(chart, line, inView(index)) ? NOT_FINITE : shown(chart.values[position][inView(index)], chart.format),
      ...(line.fill ? { fill: line.fill, width: 0 } : { stroke, width: 2 }),
      ...(chart.isOfShares && { paths: uPlot.paths.stepped({ align: -1 }) }),
    };
  });
  const fromZero = (plot, low, high) => [0, high > 0 ? high * 1.1 : 1];
  const incrs = chart.format === bytes ? BYTE_STEPS : chart.format === whole ? WHOLE_STEPS : null;
  // Ticks are round numbers, and may differ in a later digit than the values show.
  const tickFormat = [number, precise].includes(chart.format) ? toDigits(8) : chart.format;
  const widthOf = (plot, labels) => Math.max(66, ...(labels ?? []).map((label) => 18 + 7 * label.length));
  // On a linear scale, one slow first request would flatten every later change.
  const logarithmic = { distr: 3, log: 10 };
  const yScale = chart.isOfLatency ? logarithmic : chart.floats ? {} : { range: chart.isOfShares ? [0, 1] : fromZero };
  const plot = new uPlot({
    width: 300,
    height: 200,
    series: [{ label: "Time", value: (plot, time, _, index) => describePoint(charted[chart.source], inView(index)) }, ...series],
    scales: { y: yScale },
    axes: [
      { ...axis, space: (plot, axis, min, max, width) => Math.max(56, width / 5), incrs: TIME_STEPS, values: clockLabels, size: 30 },
      { ...axis, size: widthOf, values: (plot, ticks) => ticks.map((tick) => (tick == null ? "" : tickFormat(tick))), ...(incrs && { incrs }) },
    ],
    cursor: {
      y: false,
      sync: { key: "run" },
      dataIdx: (plot, line, nearest) => inView(nearest),
      points: { show: !chart.lines[0].fill },
      bind: { dblclick: () => () => setZoom({ seconds: 0 }), click: () => null, mousedown: () => null },
    },
    hooks: { draw: [(plot) => drawMarks(plot, charted[chart.source]), updateLegend] },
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
function pointInView(times, hovered) {
  const first = times.findIndex((time) => time >= inSight.min);
  const last = times.findLastIndex((time) => time <= inSight.max);
  return first < 0 || last < first ? null : Math.min(last, Math.max(first, hovered ?? last));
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

function describePoint({ times, columns, findings }, index) {
  if (index == null) return "–";
  const saves = columns.saves && columns.saves[index] - (columns.saves[index - 1] ?? 0);
  const active = findings.filter((f) => f.first_seen <= times[index] + 1 && times[index] - 1 <= f.last_seen);
  return [
    moment(times[index]) + (columns === charted.timeline.columns ? ` (${duration(columns.time[index])} in)` : ""),
    columns.epoch?.[index] && `epoch ${columns.epoch[index]}`,
    saves > 0 && counted(saves, "save"),
    ...new Set(active.map(nameOfFinding)),
  ].filter(Boolean).join(" · ");
}

function drawMarks(plot, { times, columns = {}, findings = [] }) {
  const { ctx, bbox } = plot;
  const pixel = devicePixelRatio;
  const x = (time) => plot.valToPos(time, "x", true);
  const risesOf = (column = []) => times.filter((_, index) => column[index] > column[index - 1]);
  const bottom = bbox.top + bbox.height;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, 0, bbox.width, bottom);
  ctx.clip();
  ctx.fillStyle = themed("bad")();
  for (const each of findings) {
    const width = Math.max(2 * pixel, x(each.last_seen) - x(each.first_seen));
    ctx.fillRect(x(each.first_seen), bbox.top - 12 * pixel, width, 4 * pixel);
  }
  ctx.fillStyle = themed("text")();
  for (const time of risesOf(columns.epoch)) ctx.fillRect(x(time), bbox.top - 6 * pixel, pixel, 6 * pixel);
  ctx.fillStyle = themed("save")();
  ctx.beginPath();
  for (const time of risesOf(columns.saves)) {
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
  const [times, began] = [allTimes(), firstTime()];
  const max = zoom.max ?? times.at(-1);
  const min = zoom.min ?? (zoom.seconds ? Math.max(began, max - zoom.seconds) : began);
  if (times.some((time) => min <= time && time <= max)) return { min, max };
  return { min: times.findLast((time) => time < min) ?? min, max: times.find((time) => time > max) ?? max };
}

function applyZoom() {
  inSight = view();
  for (const chart of CHARTS) chart.plot?.setScale("x", inSight);
}

for (const button of document.querySelectorAll("[data-seconds]")) {
  button.onclick = () => setZoom({ seconds: +button.dataset.seconds });
}
matchMedia("(prefers-color-scheme: dark)").onchange = () => charted && applyZoom();
