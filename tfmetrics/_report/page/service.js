// The top of a service's page: its requests and calls over all workers, recently or in the whole run.

const MAX_FUNCTIONS = 10; // rows in a table

let chosenPeriod = null; // "recent" or "whole", once the reader has chosen

// Behind `serve`, the status's own `workload` may be that of a parent that makes no calls.
function isService({ processes, requests = [] }) {
  const workloads = processes.filter((each) => !each.of_earlier_run).map((each) => each.workload);
  return (workloads.includes("inference") || requests.length > 0) && !workloads.includes("training");
}

// As `callee` in _types/_formatting.py spells it: "ranker/3.score".
const nameOfCall = (call) => [[call.model, call.version].filter(Boolean).join("/"), call.function].filter(Boolean).join(".");
const nameOfTotal = (total) => total.route ?? nameOfCall(total);
const totalOf = (totals, key) => totals.reduce((sum, each) => sum + (each[key] ?? 0), 0);
const highestOf = (totals, key) => Math.max(0, ...totals.map((each) => each[key] ?? 0)) || null;
const hasRequests = (status) => status.requests?.length > 0 || status.requests_in_progress > 0;
// By the job's clock, which may differ from the browser's.
const timeOf = ({ processes }) =>
  Math.max(...processes.filter((each) => each.run).map((each) => each.run.started_at + each.wall_seconds + (each.age_seconds ?? 0)));

function errorsText(totals) {
  const errors = totalOf(totals, "errors");
  return errors ? `${whole(errors)} (${toDigits(2)((100 * errors) / totalOf(totals, "count"))}%)` : "0";
}

const errorsCell = (totals) => element("td", totalOf(totals, "errors") ? "state bad" : "", errorsText(totals));

// `isCurrent` is false for a report, and for data of a job that may be dead by now.
function showService(status, isCurrent) {
  find("#service").hidden = !isService(status);
  if (!isService(status)) return;
  const seconds = Math.round(status.recent?.window_seconds ?? 0);
  const isOver = status.state === "finished";
  const period = seconds ? chosenPeriod ?? (isOver ? "whole" : "recent") : "whole";
  const isLive = isCurrent && !isOver;
  const workers = status.processes.filter((each) => each.workload === "inference" && each.state !== "finished");
  const recentTitle = `${isLive ? "Now: the" : "The"} last ${seconds} s${isLive ? "" : " recorded"}`;
  const whose = isOfWorkers(status) ? `, over all workers${isLive ? ` (${workers.length} running)` : ""}` : "";
  fill(find("#service h2"), [new Text(`${period === "recent" ? recentTitle : "Whole run"}${whose}`)]);
  find("#periods").hidden = !seconds;
  for (const button of find("#periods").children) {
    button.setAttribute("aria-pressed", button.value === period);
    button.onclick = () => {
      chosenPeriod = button.value;
      showService(status, isCurrent);
    };
  }

  const inPeriod = period === "recent" ? status.recent : status;
  const when = (at) => (isLive ? `${duration(Math.max(0, timeOf(status) - at))} ago` : `at ${new Date(at * 1000).toLocaleTimeString()}`);
  showTiles(status, inPeriod, when);
  // Requests that hang are traffic too, although none of them is counted yet.
  const isStuck = status.requests_in_progress > 0 && !totalOf(inPeriod.requests ?? [], "count");
  const quiet = ({ last_at: at }) => `${isStuck ? "none completed" : "no traffic"}${at ? `, last ${when(at)}` : ""}`;
  showTotals("#routes", "routes", inPeriod.requests ?? [], status.requests ?? [], quiet);
  showTotals("#functions", "functions", inPeriod.calls ?? [], status.calls ?? [], quiet);
  find("#rough").hidden = (status.calls ?? []).every((each) => each.durations);
  showRequestLines(status);
}

function showTiles(status, inPeriod, when) {
  const [key, thing] = hasRequests(status) ? ["requests", "request"] : ["calls", "call"];
  const totals = inPeriod[key] ?? [];
  const tile = (title, value, tone = "") => keyed(title, element("div", "card", element("dt", "", title), element("dd", tone, value)));
  const lastAt = highestOf((status[key] ?? []).filter((each) => each.count), "last_at");
  const name = key.replace(/^./, (first) => first.toUpperCase());
  fill(find("#tiles"), [
    inPeriod === status ? tile(name, whole(totalOf(totals, "count"))) : tile(`${name}/s`, number(totalOf(totals, "per_second"))),
    tile("Errors", errorsText(totals), totalOf(totals, "errors") ? "state bad" : ""),
    hasRequests(status) && tile("In progress", whole(status.requests_in_progress)),
    lastAt && tile(`Last ${thing}`, when(lastAt)),
  ]);
}

function showTotals(selector, groups, totals, ofWholeRun, quiet) {
  find(selector).hidden = !totals.length;
  const counts = new Map(ofWholeRun.map((each) => [nameOfTotal(each), each.count]));
  const ever = (total) => counts.get(nameOfTotal(total)) ?? total.count;
  // Failing rows are never left out. The order is by the whole run, so that rows do not keep swapping.
  const kept = [...totals]
    .sort((a, b) => (b.errors > 0) - (a.errors > 0) || b.count - a.count || b.last_at - a.last_at)
    .slice(0, MAX_FUNCTIONS)
    .sort((a, b) => (b.count > 0) - (a.count > 0) || ever(b) - ever(a));
  fill(find(`${selector} tbody`), kept.map((total) => keyed(nameOfTotal(total), element(
    "tr", total.count ? "" : "soft",
    element("td", "", code("", nameOfTotal(total)), !total.count && ever(total) > 0 && element("small", "quiet", quiet(total))),
    element("td", "", shown(total.per_second, number)),
    errorsCell([total]),
    element("td", "", shown(total.median_seconds, latency)),
    element("td", "", shown(total.p99_seconds, latency)),
    element("td", "", whole(ever(total))),
    total.time && splitCell(total.time),
  ))));
  find(`${selector} > p`).textContent = kept.length < totals.length ? `The ${kept.length} busiest or failing of ${totals.length} ${groups}.` : "";
}

function splitCell(time) {
  const all = Object.values(time).reduce((sum, each) => sum + each, 0);
  if (!(all > 0)) return element("td", "split");
  const parts = Object.keys(WORDS.requestParts);
  return element(
    "td", "split",
    barOf(parts, time, WORDS.requestColours),
    element("ul", "key", ...parts.map((part) =>
      element("li", "", swatch(WORDS.requestColours[part]), `${WORDS.requestParts[part]} ${percent(time[part] / all)}`))),
  );
}

function showRequestLines({ requests = [], request_lines: lines = [] }) {
  const time = Object.fromEntries(Object.keys(WORDS.requestParts).map((part) => [part, totalOf(requests.map((each) => each.time), part)]));
  showLinesIn("#request-lines", lines, time, "on other lines or in a queue", WORDS.requestParts);
}

// A worker's cells in the table of processes.
function trafficCells({ up, recent }, key) {
  const totals = (up && recent?.[key]) || [];
  if (!totals.length) return ["–", "–", "–"].map((text) => element("td", "", text));
  return [
    element("td", "", number(totalOf(totals, "per_second"))),
    errorsCell(totals),
    element("td", "", shown(highestOf(totals, "p99_seconds"), latency)),
  ];
}
