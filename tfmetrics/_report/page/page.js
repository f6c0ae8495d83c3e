// Shows the report that is embedded in the page. Without one, it polls the server that sent the page.

const REFRESH_MS = 2000;
// For hidden tabs, and for searches, which cost the job more because they scan every cell.
const SLOW_REFRESH_MS = 10000;
const TYPING_MS = 250;
const TIMEOUT_MS = 8000;
const SAME_START_SECONDS = 2; // a correction of the job's clock moves its start time
// Under a path prefix, the address may or may not end in a slash.
const BASE = location.origin + location.pathname.replace(/\/?$/, "/");

let selected = "";
let last = null; // the latest status
let [receivedAt, requestedAt, searchedAt] = [null, -Infinity, -Infinity];
let isAwaitingEnd = false;
let previousRun = null; // a sentence about the run that this page showed before

function show(status, isReport) {
  find("#data").hidden = !status.processes.length;
  showVerdict(...verdictOf(status, isReport), previousRun);
  showService(status);
  showFindings(status);
  showBlindSpots(status);
  showProcesses(status);
  showRun(status, !isReport && !hasEnded(status));
  showLines(status);
  showProfile(status);
  showCalls(status);
  showCharts(status);
  listed = withMetrics(status)?.metrics ?? [];
  find("#metrics").hidden = status.scope === "block"; // they would be those of the whole process
  showAgeOfMetrics(withMetrics(status));
  showMetrics();
}

const withMetrics = (status) => status.processes.find((each) => each.metrics);
// The process that owns the port. `serve` is part of no run, so it has none.
const programOf = (status) => (isOfWorkers(status) ? status.program : { ...status.run, ending: status.ending });
const hasEnded = (status) => Boolean(status && programOf(status)?.ending);

// A container gives each run the same pid, so the start time counts too.
function isNewRun(status) {
  const [now, before] = [programOf(status), programOf(last)];
  if (!now || !before) return Boolean(now) !== Boolean(before);
  return now.pid !== before.pid || Math.abs(now.started_at - before.started_at) > SAME_START_SECONDS;
}

function beginRun() {
  const before = programOf(last);
  const fate = before?.ending ? `ended as "${titleOf(before.ending)}"` : "did not report how it ended";
  previousRun = before && `This is a new run. The previous one on this port (pid ${before.pid}) ${fate}.`;
  [selected, found, searchedAt] = ["", { query: "" }, -Infinity];
}

async function fetchStatus(search) {
  const url = `${BASE}api/status?${new URLSearchParams({ detail: selected, search })}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS), priority: "high" });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

function receive(status) {
  if (last && isNewRun(status)) beginRun();
  [last, receivedAt] = [status, Date.now()];
  find("#data").classList.remove("stale");
  show(status, false);
}

async function refresh() {
  const requested = (requestedAt = Date.now());
  const status = await fetchStatus("").catch((error) => error);
  if (requested < requestedAt) return; // another process was chosen meanwhile, or the job has ended
  if (status instanceof Error) return hasEnded(last) || showNoResponse(status);
  receive(status);
  if (programOf(status) && !isAwaitingEnd) awaitEnd();
  if (Date.now() - searchedAt > SLOW_REFRESH_MS) await search();
}

function showNoResponse(error) {
  find("#data").classList.add("stale");
  showVerdict(...verdictOfNoResponse(error, last, (Date.now() - receivedAt) / 1000));
  if (last) showRun(last, false);
}

// A long poll: the job holds each request for some seconds, and responds immediately when it ends.
async function awaitEnd() {
  isAwaitingEnd = true;
  try {
    let response;
    do response = await fetch(`${BASE}api/end${selected && `?detail=${encodeURIComponent(selected)}`}`, { priority: "low", cache: "no-store" });
    while (response.status === 204);
    if (response.status === 404) return; // the user's own app has no such route, so stop polling it
    const status = await response.json();
    if (!isOfWorkers(status) && !isNewRun(status)) {
      const { metrics, metrics_seconds: read = last.wall_seconds } = withMetrics(last) ?? {};
      Object.assign(status.processes[0], { metrics, metrics_seconds: read });
    }
    requestedAt = Date.now();
    receive(status);
  } catch {
    // The next refresh reports the failure.
  }
  isAwaitingEnd = false;
}

async function search() {
  const asked = query();
  if (!asked) return;
  searchedAt = Date.now();
  const status = await fetchStatus(asked).catch(() => null);
  const isAnswered = status?.processes.some((each) => each.searched);
  if (asked === query()) found = isAnswered ? { query: asked, metrics: withMetrics(status).metrics } : { query: "" };
  showMetrics();
}

async function keepRefreshing() {
  try {
    if (!document.hidden || Date.now() - requestedAt > SLOW_REFRESH_MS) await refresh();
  } finally {
    setTimeout(keepRefreshing, REFRESH_MS);
  }
}

const report = JSON.parse(find("#report").textContent);
find("#search").oninput = find("#used").onchange = showMetrics;
find("#run").onclick = openActivity;
if (report) {
  show(report, true);
} else {
  let typing;
  find("#search").addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_MS);
  });
  find("#processes").onclick = ({ target }) => {
    if (!target.matches("button")) return;
    [selected, found, searchedAt] = [target.value, { query: "" }, -Infinity];
    refresh();
  };
  Object.assign(find("#raw"), { href: `${BASE}metrics`, hidden: false });
  keepRefreshing();
}
