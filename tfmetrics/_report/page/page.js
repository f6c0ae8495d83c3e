// Shows the report that is inside the page, or else keeps asking the server that it came from.

const REFRESH_MS = 2000;
// Looking through every cell costs the job more, and so does a tab that nobody looks at.
const SELDOM_MS = 10000;
const TYPING_MS = 250;
const ANSWER_MS = 8000;
// Under a path prefix, the address may or may not end in a slash.
const BASE = location.origin + location.pathname.replace(/\/?$/, "/");

let selected = "";
let last = null; // status
let [heardAt, askedAt, searchedAt] = [null, -Infinity, -Infinity];
let isAwaitingEnd = false;

function show(status, isReport) {
  find("#data").hidden = !status.processes.length;
  showVerdict(...verdictOf(status, isReport));
  showService(status);
  showFindings(status);
  showBlindSpots(status);
  showProcesses(status);
  showRun(status, !isReport);
  showLines(status);
  showProfile(status);
  showCalls(status);
  showCharts(status);
  listed = withMetrics(status)?.metrics ?? [];
  showAgeOfMetrics(withMetrics(status));
  showMetrics();
}

const withMetrics = (status) => status.processes.find((each) => each.metrics);
const hasEnded = (status) => Boolean(status?.ending) && !isOfWorkers(status);

async function ask(search) {
  const url = `${BASE}api/status?${new URLSearchParams({ detail: selected, search })}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(ANSWER_MS), priority: "high" });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

function heard(status) {
  [last, heardAt] = [status, Date.now()];
  find("#data").classList.remove("stale");
  show(status, false);
}

async function refresh() {
  const asked = (askedAt = Date.now());
  const status = await ask("").catch((error) => error);
  if (asked < askedAt) return; // another process was chosen meanwhile, or the job has ended
  if (status instanceof Error) return hasEnded(last) || showSilence(status);
  heard(status);
  if (!isOfWorkers(status) && !isAwaitingEnd) awaitEnd();
  if (Date.now() - searchedAt > SELDOM_MS) await search();
}

function showSilence(error) {
  find("#data").classList.add("stale");
  showVerdict(...verdictOfSilence(error, last, (Date.now() - heardAt) / 1000));
  if (last) showRun(last, false);
}

// The job holds each request for some seconds, and answers it at once if it ends.
async function awaitEnd() {
  isAwaitingEnd = true;
  try {
    let response;
    do response = await fetch(`${BASE}api/end`, { priority: "low", cache: "no-store" });
    while (response.status === 204);
    if (response.status === 404) return; // an app of the user's does not tell, so it is asked no more
    const status = await response.json();
    const { metrics, metrics_seconds: read = last.wall_seconds } = withMetrics(last) ?? {};
    Object.assign(status.processes[0], { metrics, metrics_seconds: read });
    askedAt = Date.now();
    heard(status);
  } catch {
    // The next refresh says what the silence means.
  }
  isAwaitingEnd = false;
}

async function search() {
  const asked = query();
  if (!asked) return;
  searchedAt = Date.now();
  const status = await ask(asked).catch(() => null);
  const isAnswered = status?.processes.some((each) => each.searched);
  if (asked === query()) found = isAnswered ? { query: asked, metrics: withMetrics(status).metrics } : { query: "" };
  showMetrics();
}

async function keepRefreshing() {
  try {
    if (!document.hidden || Date.now() - askedAt > SELDOM_MS) await refresh();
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
