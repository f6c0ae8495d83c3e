// What is said of a run below its verdict: its findings, processes, calls and time budget.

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
  const isApart = above.length > 0 && !isOfWorkers(status) && isCutShort(endingOf(status));
  fill(find("#findings"), [isApart && element("h2", "", WORDS.notTheCause), ...above.map(card)]);
  fill(find("#past"), below.length ? [element("h2", "", "Earlier findings"), ...below.map(card)] : []);
}

function findingCard(finding, hasEnded) {
  const { kind, severity, location, process } = finding;
  const lasted = hasEnded && `, for ${duration(finding.last_seen - finding.first_seen)}`;
  const facts = [
    finding.evidence?.muted ? "muted" : severity,
    process && nameOf(finding),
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

function showCalls(status) {
  const { calls = [] } = status;
  find("#calls").hidden = !calls.length || isService(status);
  const longest = [...calls].sort((a, b) => b.seconds - a.seconds).slice(0, MOST_CALLS);
  fill(find("#calls tbody"), longest.map((call) => {
    const name = nameOfCall(call);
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
  const figures = isService(status) ? ["Calls/s", "Errors", "99th pct."] : ["Steps/s", "Input wait", "Loss"];
  fill(find("#processes thead tr"), ["Process", "State", ...figures].map((title) => element("th", "", title)));
  fill(find("#processes tbody"), status.processes.map((each) => {
    const { process, calls = [] } = each;
    const button = element("button", "", each.worker ?? process);
    button.value = process;
    button.setAttribute("aria-pressed", process === status.process);
    const [tone, words] = stateOf(each);
    const notes = [each.of_earlier_run && "earlier run", !each.up && ageOf(each) && `data ${ageOf(each)}`];
    const note = notes.filter(Boolean).join(", ");
    return keyed(process, element(
      "tr", "",
      element("td", "", button),
      element("td", `state ${each.of_earlier_run ? "plain" : tone}`, words, note && element("small", "", ` (${note})`)),
      ...(isService(status) ? callCells(calls) : stepCells(each)),
    ));
  }));
}

function stepCells({ up, latest = {} }) {
  return [
    element("td", "", shown(up ? latest.step_rate : null, number)),
    element("td", "", shown(latest.input_wait, percent)),
    element("td", "", latest.loss_not_finite ? NOT_FINITE : shown(latest.loss, precise)),
  ];
}

// A worker's tone, and a few words.
function stateOf(worker) {
  const kinds = kindsOf(worker.findings);
  if (worker.fate === "killed") return ["bad", "killed"];
  if (worker.fate === "no_answer") return worker.is_lost ? ["bad", "no answer"] : ["unknown", "starting"];
  if (worker.fate !== "up") {
    const ended = titleOfWorker(worker).toLowerCase();
    return [worker.is_lost ? "bad" : "plain", kinds && worker.fate === "finished" ? `${ended} with ${kinds}` : ended];
  }
  if (isPartlyMeasured(worker)) return ["unknown", WORDS.partlyMeasured.toLowerCase()];
  return [TONES[worker.state] ?? "unknown", kinds || WORDS.states[worker.state][0].toLowerCase()];
}

// `isCurrent` is false for data of a job that may be dead by now.
function showRun(status, isCurrent) {
  if (!status.run) return fill(find("#run"), []);
  const { run, progress, steady } = status;
  const isRunning = isCurrent && status.processes.some((each) => each.up && each.process === (status.process ?? ""));
  const work = Object.entries(status.steps).filter(([, count]) => count).map(([phase, count]) => counted(count, `${phase} step`));
  if (isService(status)) work.unshift(counted(totalOf(status.calls ?? [], "count"), "call"));
  const seconds = steady && Object.values(steady.time).reduce((sum, each) => sum + each, 0);
  const rows = steady?.rows ? ` That is ${number(steady.rows / seconds)} rows a second.` : "";
  const rate = seconds ? ` Training made ${number(steady.steps / seconds)} steps a second.${rows}` : "";
  const facts = {
    Ending: isOfWorkers(status) && endingOf(status) && explanationOf(endingOf(status)),
    Command: code("", run.command),
    Labels: labelText(run.labels) && code("", labelText(run.labels)),
    Rank: run.rank,
    Process: `pid ${run.pid} on ${run.host}, started ${moment(run.started_at)}`,
    Versions: Object.entries(run.versions).filter(([, version]) => version).map((pair) => pair.join(" ")).join(", "),
  };
  const chosen = status.processes.find((each) => status.process && each.process === status.process);
  fill(find("#run"), [
    element("h2", "", `Where the time ${chosen ? `of ${nameOf(chosen)} ` : ""}went`),
    element(
      "div", "card",
      element("p", "", `${duration(status.wall_seconds)} in all. `, work.length ? `${work.join(", ")}.${rate}` : WORDS.noSteps),
      ...budgetBar(status),
      progress && !endingOf(status) && keyed("progress", progressBar(progress, isRunning)),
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

function progressBar({ done, total, seconds_left: left }, isRunning) {
  const bar = element("progress");
  Object.assign(bar, { max: total, value: done });
  const rest = left == null || !isRunning ? "" : `, with about ${duration(left)} left`;
  return element("div", "", bar, element("p", "", `Step ${whole(done)} of ${whole(total)}${rest}.`));
}
