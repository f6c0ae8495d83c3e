// The first table of a service's page: the calls of each function, summed over all workers.

const MAX_FUNCTIONS = 10; // rows in a table

// Behind `serve`, the status's own keys may be those of a parent that makes no calls.
function isService({ processes }) {
  const workloads = processes.filter((each) => !each.of_earlier_run).map((each) => each.workload);
  return workloads.includes("inference") && !workloads.includes("training");
}

// As `callee` in _types/_formatting.py spells it: "ranker/3.score".
const nameOfCall = (call) => [[call.model, call.version].filter(Boolean).join("/"), call.function].filter(Boolean).join(".");
const totalOf = (calls, key) => calls.reduce((sum, each) => sum + (each[key] ?? 0), 0);
const rateOf = (calls) => (calls.some((each) => each.per_second) ? number(totalOf(calls, "per_second")) : "–");

// Percentiles cannot be added up, but that of all the calls lies between the lowest and the highest.
function rangeOf(calls, key) {
  const known = calls.map((each) => each[key]).filter((each) => each != null);
  if (!known.length || totalOf(calls, "count") < 2) return "–";
  const ends = [Math.min(...known), Math.max(...known)].map((each) => latency(+each.toPrecision(2)));
  return [...new Set(ends)].join(" to ");
}

function callCells(calls) {
  const errors = totalOf(calls, "errors");
  const share = errors ? ` (${toDigits(2)((100 * errors) / totalOf(calls, "count"))}%)` : "";
  return [
    element("td", "", rateOf(calls)),
    element("td", errors ? "state bad" : "", whole(errors) + share),
    element("td", "", rangeOf(calls, "p99_seconds")),
  ];
}

// Leaves out exited workers, whose calls/s would otherwise be added to those of their replacements.
function servingWorkers({ processes }) {
  const workers = processes.filter((each) => !each.of_earlier_run && each.workload === "inference");
  const alive = workers.filter((each) => each.state !== "finished");
  return alive.length ? alive : workers;
}

function showService(status) {
  find("#service").hidden = !isService(status);
  const workers = servingWorkers(status);
  const byName = new Map();
  for (const call of workers.flatMap((each) => each.calls)) {
    byName.set(nameOfCall(call), [...(byName.get(nameOfCall(call)) ?? []), call]);
  }
  const busiest = [...byName].sort(([, a], [, b]) => totalOf(b, "count") - totalOf(a, "count"));
  const whose = workers.length > 1 ? ` of ${workers.length} workers` : "";
  const which = busiest.length > MAX_FUNCTIONS ? `: the busiest ${MAX_FUNCTIONS} of ${busiest.length} functions` : "";
  fill(find("#service h2"), [new Text(`Calls${whose}${which}`)]);
  fill(find("#service tbody"), busiest.slice(0, MAX_FUNCTIONS).map(([name, calls]) => {
    const [rate, errors, p99] = callCells(calls);
    return keyed(name, element(
      "tr", "",
      element("td", "", code("", name)),
      rate, errors, element("td", "", rangeOf(calls, "median_seconds")), p99,
      element("td", "", whole(totalOf(calls, "count"))),
    ));
  }));
}
