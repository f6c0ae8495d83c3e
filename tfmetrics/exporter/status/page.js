// Shows the report that is inside the page, or else keeps asking the server that it came from.

const REFRESH_MS = 2000;
// Looking through every cell costs the job more, and so does a tab that nobody looks at.
const SELDOM_MS = 10000;
const TYPING_MS = 250;
// Under a path prefix, the address may or may not end in a slash.
const BASE = location.origin + location.pathname.replace(/\/?$/, "/");

let selected = "";
let [heardAt, askedAt, searchedAt] = [null, -Infinity, -Infinity];

function show(status, isReport) {
  find("#data").hidden = !status.processes.length;
  showVerdict(...verdictOf(status, isReport));
  showFindings(status);
  showBlindSpots(status);
  showProcesses(status);
  showRun(status);
  showCalls(status);
  showCharts(status);
  listed = metricsOf(status);
  showMetrics();
}

const metricsOf = (status) => status.processes.find((each) => each.metrics)?.metrics ?? [];

async function ask(search) {
  const url = `${BASE}api/status?${new URLSearchParams({ detail: selected, search })}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(6000) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

async function refresh() {
  const asked = (askedAt = Date.now());
  const status = await ask("").catch((error) => error);
  if (asked < askedAt) return; // another process was chosen meanwhile
  find("#data").classList.toggle("stale", status instanceof Error);
  if (status instanceof Error) {
    const age = heardAt && `The data below is ${duration((Date.now() - heardAt) / 1000)} old.`;
    showVerdict("unknown", "No answer", `The job has ended, is frozen, or cannot be reached (${status.message}).`, age);
    return;
  }
  heardAt = Date.now();
  show(status, false);
  if (Date.now() - searchedAt > SELDOM_MS) await search();
}

async function search() {
  const asked = query();
  if (!asked) return;
  searchedAt = Date.now();
  const status = await ask(asked).catch(() => null);
  const isAnswered = status?.processes.some((each) => each.searched);
  if (asked === query()) found = isAnswered ? { query: asked, metrics: metricsOf(status) } : { query: "" };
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
