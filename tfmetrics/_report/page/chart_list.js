// What each chart shows. A chart reads `traffic`, which covers all workers, or one process's `timeline`.
// Each line has a label, and either a column's name or a function that derives its values.

const ACTIVITIES = Object.keys(WORDS.colours);
const MEMORY_COLOURS = { children: "#a463d6", other: "#8d99a8", heap_free: "#d6b018", heap_in_use: "#3d8be0" };

const latencyLines = (thing) => [{ label: "Median", column: `${thing}_median` }, { label: "p99", column: `${thing}_p99` }];
const rateLines = (figure, labels, colour) => ["request", "call"].map((thing, index) => ({
  label: labels[index],
  colour: index ? undefined : colour,
  // A rate of 0 is a figure only if there has been any traffic of that kind.
  values: (traffic) => (traffic[`${thing}_rate`].some(Boolean) ? traffic[`${thing}_${figure}`] : []),
}));

const CHARTS = [
  { title: "Rate", source: "traffic", format: number, lines: rateLines("rate", ["Requests/s", "Calls/s"]) },
  { title: "Errors", source: "traffic", format: number, lines: rateLines("error_rate", ["Failed requests/s", "Failed calls/s"], "bad") },
  { title: "Request latency", source: "traffic", format: latency, lines: latencyLines("request"), isOfLatency: true },
  { title: "Call latency", source: "traffic", format: latency, lines: latencyLines("call"), isOfLatency: true },
  { title: "Training speed", format: number, lines: [{ label: "Steps/s", column: "step_rate" }] },
  {
    title: "Time breakdown",
    format: percent,
    lines: ACTIVITIES.map((name) => ({ label: name, fill: WORDS.colours[name], values: (timeline) => sharesOf(timeline, name) })),
    isOfShares: true,
  },
  { title: "Training loss", format: precise, lines: [{ label: "Loss", column: "loss" }], floats: true },
  {
    title: "Memory",
    format: bytes,
    lines: [
      ...Object.entries(MEMORY_COLOURS).map(([kind, fill]) => ({
        label: WORDS.memoryKinds[kind],
        fill,
        ...(kind === "other" ? { values: memoryOutsideHeap } : { column: kind }),
      })),
      // Older reports, and processes with another allocator, have no figures of the heap.
      { label: "Process", fill: MEMORY_COLOURS.other, values: (timeline) => timeline.memory.map((all, index) => (hasHeap(timeline, index) ? null : all)) },
      { label: "Total", colour: "text", values: totalMemory },
    ],
  },
  { title: "Device memory", format: bytes, lines: [{ label: "Devices", fill: MEMORY_COLOURS.heap_in_use, column: "device_memory" }] },
  {
    title: "Traces and compilations so far",
    format: whole,
    lines: [{ label: "Traces", column: "traces" }, { label: "XLA compilations", column: "compilations" }],
  },
].map((chart) => ({ source: "timeline", ...chart }));

// The timeline holds cumulative totals, so a point's share covers the time since the previous point.
function sharesOf(timeline, name) {
  const gained = (each, index) => timeline[each][index] - (timeline[each][index - 1] ?? 0);
  const shares = [];
  for (const index of timeline.time.keys()) {
    const all = ACTIVITIES.reduce((sum, each) => sum + gained(each, index), 0);
    shares.push(all > 0.2 ? gained(name, index) / all : shares.at(-1) ?? null);
  }
  return shares;
}

const hasHeap = (timeline, index) => timeline.heap_in_use?.[index] != null;

function memoryOutsideHeap(timeline) {
  return timeline.memory.map((all, index) =>
    hasHeap(timeline, index) ? Math.max(0, all - timeline.heap_in_use[index] - timeline.heap_free[index]) : null);
}

function totalMemory({ memory, children = [], heap_in_use: heap = [] }) {
  const hasParts = children.some(Boolean) || heap.some(Boolean);
  return hasParts ? memory.map((own, index) => own + (children[index] ?? 0)) : [];
}
