// What is said of a run: its verdict, findings, processes and time budget.

const TONES = { healthy: "good", problem: "bad", finished: "plain", idle: "plain" };
const FATES = {
  no_answer: ["no answer", "does not answer"],
  killed: ["killed", "has vanished without ending, so it was killed or has crashed"],
  failed: ["failed", "has ended with an exception"],
  finished: ["finished"],
};

const MOST_CALLS = 10;

const isPartlyMeasured = (status) => status.state === "healthy" && status.blind_spots?.length > 0;
const isSerious = (finding) => finding.severity !== "info";
const ageOf = (process) => process.age_seconds != null && `${duration(process.age_seconds)} old`;

// Returns the tone, the title, and sentences that say why.
function verdictOf(status, isReport) {
  const [title, meaning] = WORDS.states[status.state] ?? WORDS.states.too_early;
  const serious = [...status.findings, ...status.past_findings].filter(isSerious);
  const ofTheRun = serious.length
    ? `The run had problems: ${[...new Set(serious.map((each) => each.kind))].join(", ")}.`
    : status.blind_spots?.length ? WORDS.nothingSeen : "No check has found a problem.";
  if (isReport && !status.ended) {
    const written = status.run.started_at + status.wall_seconds;
    const age = duration(Math.max(0, Date.now() / 1000 - written));
    return [serious.length ? "bad" : "unknown", "Unfinished",
      `This report was written ${age} ago, before the run had ended. It may still be running, or was killed.`,
      ofTheRun];
  }
  if (isReport && status.ended === "exception") return ["bad", "Failed", "The process has ended with an exception.", ofTheRun];
  if (status.state === "finished") return [serious.length ? "bad" : "plain", title, ofTheRun];
  if (!status.processes.length) return ["unknown", title, "No worker has joined so far."];
  if (status.state === "problem") {
    const kinds = [...new Set(status.findings.filter(isSerious).map((each) => each.kind))];
    const lost = status.processes.filter((each) => FATES[each.fate]?.[1]).map((each) =>
      `Process ${each.process} ${FATES[each.fate][1]}.${ageOf(each) ? ` Its data is ${ageOf(each)}.` : ""}`);
    return ["bad", kinds.length ? `${title}: ${kinds.join(", ")}` : title, ...lost];
  }
  if (isPartlyMeasured(status)) return ["unknown", WORDS.partlyMeasured, WORDS.nothingSeen];
  const isBlind = status.state === "starting" && status.processes.every((each) => !each.sources?.registry);
  const why = "TensorFlow is not imported yet, or cannot be read; `tfmetrics doctor` says which.";
  return [TONES[status.state] ?? "unknown", title, meaning, isBlind && why];
}

function showVerdict(tone, title, ...reasons) {
  find("#verdict").className = tone;
  if (find("h1").textContent !== title) find("h1").textContent = title;
  fill(find("#reasons"), reasons.filter(Boolean).map((text) => element("p", "soft", text)));
  document.title = `${title} · tfmetrics`;
}

function showFindings(status) {
  // Once a run is over, what went wrong earlier is as much its verdict as what held at the end.
  const isOver = status.state === "finished";
  const [above, below] = [[...status.findings], []];
  for (const each of status.past_findings) (isOver && isSerious(each) ? above : below).push(each);
  above.sort((a, b) => isSerious(b) - isSerious(a));
  // With more evidence, a finding's subject and severity may change. It keeps its card.
  const card = (each, index, all) => keyed(
    `${each.process} ${each.kind} ${all.slice(0, index).filter(({ kind }) => kind === each.kind).length}`,
    findingCard(each, isOver || !status.findings.includes(each)),
  );
  fill(find("#findings"), above.map(card));
  fill(find("#past"), below.length ? [element("h2", "", "Earlier findings"), ...below.map(card)] : []);
}

function findingCard(finding, hasEnded) {
  const { kind, severity, location, process } = finding;
  const lasted = hasEnded && `, for ${duration(finding.last_seen - finding.first_seen)}`;
  const facts = [
    finding.evidence?.muted ? "muted" : severity,
    process && `process ${process}`,
    finding.first_seen && `${hasEnded ? "from" : "since"} ${moment(finding.first_seen)}${lasted || ""}`,
  ];
  return element(
    "article", `finding ${isSerious(finding) ? "bad" : "plain"}`,
    element("h3", "", code("", kind), " ", element("small", "", facts.filter(Boolean).join(" · "))),
    element("p", "", finding.summary),
    location && keyed("place", element("p", "", code("", `${location.file}:${location.line}`), ` in ${location.function}`)),
    finding.code && keyed("code", element("pre", "", finding.code)),
    keyed("advice", element("p", "", element("b", "", "Advice: "), finding.advice)),
  );
}

function showBlindSpots({ blind_spots: sentences = [] }) {
  const card = element(
    "article", "blind-spots unknown",
    element("h3", "", "Not measured"),
    ...sentences.map((each) => element("p", "", each)),
  );
  fill(find("#blind-spots"), sentences.length ? [card] : []);
}

function showCalls({ calls = [] }) {
  find("#calls").hidden = !calls.length;
  const longest = [...calls].sort((a, b) => b.seconds - a.seconds).slice(0, MOST_CALLS);
  fill(find("#calls tbody"), longest.map((call) => {
    const name = [call.model, call.version, call.function].filter(Boolean).join("/");
    return keyed(name, element(
      "tr", "",
      element("td", "", code("", name)),
      element("td", "", whole(call.count)),
      element("td", call.errors ? "state bad" : "", whole(call.errors)),
      element("td", "", call.count ? latency(call.seconds / call.count) : "–"),
      element("td", "", latency(call.seconds)),
    ));
  }));
}

function showProcesses(status) {
  find("#processes").hidden = !status.processes.some((each) => each.process);
  fill(find("#processes tbody"), status.processes.map((each) => {
    const { process, fate, state, findings, latest = {} } = each;
    const button = element("button", "", process);
    button.value = process;
    button.setAttribute("aria-pressed", process === status.process);
    const kinds = [...new Set(findings.filter(isSerious).map((finding) => finding.kind))].join(", ");
    const [stateTone, title] = isPartlyMeasured(each) ? ["unknown", WORDS.partlyMeasured] : [TONES[state], WORDS.states[state][0]];
    const words = FATES[fate]?.[0] ?? (kinds || title.toLowerCase());
    const tone = FATES[fate]?.[1] ? "bad" : stateTone ?? "unknown";
    return keyed(process, element(
      "tr", "",
      element("td", "", button),
      element("td", `state ${tone}`, words, !each.up && ageOf(each) && element("small", "", ` (data ${ageOf(each)})`)),
      element("td", "", shown(latest.step_rate, number)),
      element("td", "", shown(latest.input_wait, percent)),
      element("td", "", shown(latest.loss, number)),
    ));
  }));
}

function showRun(status) {
  if (!status.run) return fill(find("#run"), []);
  const { run, progress, steady } = status;
  const steps = Object.entries(status.steps).filter(([, count]) => count).map(([phase, count]) => counted(count, `${phase} step`));
  const seconds = steady && Object.values(steady.time).reduce((sum, each) => sum + each, 0);
  const rate = seconds ? ` Training made ${number(steady.steps / seconds)} steps a second.` : "";
  const facts = {
    Command: code("", run.command),
    Labels: labelText(run.labels) && code("", labelText(run.labels)),
    Process: `pid ${run.pid} on ${run.host}, started ${moment(run.started_at)}`,
    Versions: Object.entries(run.versions).filter(([, version]) => version).map((pair) => pair.join(" ")).join(", "),
  };
  fill(find("#run"), [
    element("h2", "", `Where the time ${status.process ? `of process ${status.process} ` : ""}went`),
    element(
      "div", "card",
      element("p", "", `${duration(status.wall_seconds)} in all. `, steps.length ? `${steps.join(", ")}.${rate}` : WORDS.noSteps),
      ...budgetBar(status),
      progress && !status.ended && keyed("progress", progressBar(progress)),
      keyed("facts", element("dl", "", ...Object.entries(facts).flatMap(([name, value]) =>
        value ? [element("dt", "", name), element("dd", "", value)] : []))),
    ),
  ]);
}

function budgetBar({ time, wall_seconds: all }) {
  const spent = Object.keys(WORDS.colours).filter((name) => time[name] > all * 0.0005);
  const coloured = (name, made) => {
    made.style.background = WORDS.colours[name];
    return made;
  };
  const bar = element("div", "bar", ...spent.map((name) => {
    const part = keyed(name, coloured(name, element("span")));
    part.style.flexGrow = time[name] / all;
    part.title = name;
    return part;
  }));
  const key = spent.map((name) => keyed(name, element(
    "li", "", coloured(name, element("i")), `${name} ${time[name] < all * 0.005 ? "<1%" : percent(time[name] / all)} `,
    element("small", "", duration(time[name])),
  )));
  return [bar, element("ul", "key", ...key)];
}

function progressBar({ done, total, seconds_left: left }) {
  const bar = element("progress");
  Object.assign(bar, { max: total, value: done });
  const rest = left == null ? "" : `, with about ${duration(left)} left`;
  return element("div", "", bar, element("p", "", `Step ${whole(done)} of ${whole(total)}${rest}.`));
}
