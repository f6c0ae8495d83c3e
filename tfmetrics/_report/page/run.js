// The sections below the verdict: findings, processes, calls and the time breakdown.

function showFindings(status) {
  // After the run has ended, earlier problems matter as much as those that were active at the end.
  const isOver = status.state === "finished";
  const [above, below] = [[...status.findings], []];
  for (const each of status.past_findings) (isOver && isSerious(each) ? above : below).push(each);
  // The key omits the subject and the severity, which can change while a finding is active.
  const card = (each, index, all) => keyed(
    `${each.process} ${each.kind} ${all.slice(0, index).filter(({ kind }) => kind === each.kind).length}`,
    findingCard(each, isOver || !status.findings.includes(each)),
  );
  const isAfterFailure = above.length > 0 && isCutShort(isOfWorkers(status) ? status.program?.ending : endingOf(status));
  fill(find("#findings"), [isAfterFailure && element("h2", "", WORDS.notTheCause), ...ranked(above).map(card)]);
  fill(find("#past"), below.length ? [element("h2", "", "Earlier findings"), ...below.map(card)] : []);
}

function findingCard(finding, hasEnded) {
  const { title, kind, severity, location, process } = finding;
  const lasted = hasEnded && `, for ${duration(finding.last_seen - finding.first_seen)}`;
  const facts = [
    finding.evidence?.muted ? "muted" : severity,
    process && nameOf(finding),
    finding.first_seen && `${hasEnded ? "from" : "since"} ${moment(finding.first_seen)}${lasted || ""}`,
  ];
  return element(
    "article", `finding ${isSerious(finding) ? "bad" : "plain"}`,
    element("h3", "", element("b", "", ...(title ? [`${title} (`, code("", kind), ")"] : [code("", kind)])), " ", element("small", "", facts.filter(Boolean).join(" · "))),
    element("p", "", finding.summary),
    location && keyed("place", element("p", "", code("", fullPlace(location)), ` in ${location.function}`)),
    finding.code && keyed("code", element("pre", "", finding.code)),
    keyed("advice", element("p", "", element("b", "", "Fix: "), finding.advice)),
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
  const longest = [...calls].sort((a, b) => b.seconds - a.seconds).slice(0, MAX_FUNCTIONS);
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
  const figures = isService(status) ? ["Calls/s", "Errors", "p99"] : ["Steps/s (now)", "Input wait (last 30 s)", "Loss"];
  fill(find("#processes thead tr"), ["Process", "State", ...figures].map((title) => element("th", "", title)));
  fill(find("#processes tbody"), status.processes.map((each) => {
    const { process, calls = [] } = each;
    const button = element("button", "", nameOf(each));
    button.value = process;
    button.setAttribute("aria-pressed", process === status.process);
    const [tone, words] = stateOf(each);
    const notes = [each.replaced_by && `replaced by pid ${each.replaced_by}`, each.of_earlier_run && "earlier run", !each.up && ageOf(each) && `data ${ageOf(each)}`];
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

// Returns the tone and the text of a worker's State cell.
function stateOf(worker) {
  const problems = listProblems(worker.findings);
  if (worker.fate === "killed") return [worker.is_lost ? "bad" : "plain", "killed"];
  if (worker.fate === "no_answer") return worker.is_lost ? ["bad", "no answer"] : ["plain", "starting"];
  if (worker.fate !== "up") {
    const ended = titleOfWorker(worker).toLowerCase();
    return [worker.is_lost ? "bad" : "plain", problems && worker.fate === "finished" ? `${ended} with ${problems}` : ended];
  }
  if (isPartlyMeasured(worker)) return ["unknown", WORDS.partlyMeasured.toLowerCase()];
  return [TONES[worker.state] ?? "unknown", problems || WORDS.states[worker.state][0].toLowerCase()];
}

// `isCurrent` is false for data of a job that may be dead by now.
function showRun(status, isCurrent) {
  if (!status.run) return fill(find("#run"), []);
  const { run, progress, steady } = status;
  const isRunning = isCurrent && status.processes.some((each) => each.up && each.process === (status.process ?? ""));
  const work = Object.entries(status.steps).filter(([, count]) => count).map(([phase, count]) => counted(count, `${phase} step`));
  if (isService(status)) work.unshift(counted(totalOf(status.calls ?? [], "count"), "call"));
  const seconds = steady && Object.values(steady.time).reduce((sum, each) => sum + each, 0);
  const samples = steady?.rows ? ` (${number(steady.rows / seconds)} samples/s)` : "";
  const rate = seconds ? ` Training ran at ${number(steady.steps / seconds)} steps/s${samples} after the first step.` : "";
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
    element("h2", "", `Time breakdown ${chosen ? `of ${nameOf(chosen)} ` : ""}(whole run)`),
    element(
      "div", "card",
      element("p", "", `${duration(status.wall_seconds)} in total. `, work.length ? `${work.join(", ")}.${rate}` : WORDS.noSteps),
      ...breakdownBar(status),
      progress && !endingOf(status) && keyed("progress", progressBar(progress, isRunning)),
      keyed("facts", element("dl", "", ...Object.entries(facts).flatMap(([name, value]) =>
        value ? [element("dt", "", name), element("dd", "", value)] : []))),
    ),
  ]);
}

function breakdownBar({ time, wall_seconds: all }) {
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
