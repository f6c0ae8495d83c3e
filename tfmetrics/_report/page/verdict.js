// What the page leads with. A verdict is a tone, a title, and the sentences that say why.

const TONES = { healthy: "good", problem: "bad", finished: "plain", idle: "plain" };
const LATE_SECONDS = 5; // a write may be this late on a busy machine

const isPartlyMeasured = (status) => status.state === "healthy" && status.blind_spots?.length > 0;
const isSerious = (finding) => finding.severity !== "info";
const kindsOf = (findings) => [...new Set(findings.filter(isSerious).map((each) => each.kind))].join(", ");
const ageOf = (process) => process.age_seconds != null && `${duration(process.age_seconds)} old`;
const titleOf = (ending) => WORDS.endings[ending.how] ?? WORDS.endings[ending.outcome];
const titleOfWorker = (worker) => (endingOf(worker) ? titleOf(endingOf(worker)) : WORDS.endings.unknown);
const isCutShort = (ending) => Boolean(ending) && (ending.how !== "exit" || ending.outcome === "failure");
// An exception's message may have no full stop.
const explanationOf = ({ explanation }) => explanation.map((each) => each.replace(/(?<![.!?])$/, ".")).join(" ");
// Of a process behind `serve`, or of its finding. One that has a rank goes by that.
const nameOf = ({ worker, process }) => worker ?? `process ${process}`;
const isOfWorkers = (status) => "process" in status;
const whereReportIs = ({ processes: [{ report }], run }) =>
  report && element("p", "soft", "The report of this run is ", code("", report), ` on ${run.host}.`);

// A report of release 0.1 has no ending, and no exit status.
function endingOf({ ending, ended }) {
  if (ending || !ended) return ending;
  return ended === "exception"
    ? { how: "exception", outcome: "failure", explanation: ["It raised an exception."] }
    : { how: "exit", outcome: "unknown", explanation: ["Its exit status is not known."] };
}

function verdictOf(status, isReport) {
  if (isOfWorkers(status)) return verdictOfWorkers(status);
  if (endingOf(status)) return [...verdictOfEnded(status), !isReport && whereReportIs(status)];
  return isReport ? verdictOfUnfinished(status) : verdictOfState(status);
}

function verdictOfState(status) {
  const states = isService(status) ? WORDS.serviceStates : WORDS.states;
  const [title, meaning] = states[status.state] ?? states.too_early;
  const kinds = kindsOf(status.findings);
  if (status.state === "problem") return ["bad", kinds ? `${title}: ${kinds}` : title];
  if (status.state === "finished") return [hadProblems(status) ? "bad" : "plain", title, ofWholeRun(status)];
  if (isPartlyMeasured(status)) return ["unknown", WORDS.partlyMeasured, WORDS.nothingSeen];
  const isBlind = status.state === "starting" && status.processes.every((each) => !each.sources?.registry);
  const why = "TensorFlow is not imported yet, or cannot be read; `tfmetrics doctor` says which.";
  return [TONES[status.state] ?? "unknown", title, meaning, isBlind && why];
}

function hadProblems(status) {
  return kindsOf([...status.findings, ...status.past_findings]);
}

function ofWholeRun(status) {
  if (hadProblems(status)) return `The run had problems: ${hadProblems(status)}.`;
  return status.blind_spots?.length ? WORDS.nothingSeen : "No check has found a problem.";
}

function verdictOfEnded(status) {
  const ending = endingOf(status);
  if (isCutShort(ending)) return [ending.outcome === "failure" ? "bad" : "unknown", titleOf(ending), ...causeOf(ending)];
  return [hadProblems(status) ? "bad" : "plain", titleOf(ending), ...ending.explanation, ofWholeRun(status)];
}

function causeOf({ explanation: [cause, ...rest], code: line }) {
  return [element("p", "", cause), line && element("pre", "", line), rest.join(" ")];
}

// For a job that has not said how it ended. A report of release 0.2 or earlier has no such key.
function lastSeenOf({ last_seen: seen }) {
  if (!seen?.explanation.length) return [];
  return [element("p", "", seen.explanation.join(" ")), seen.code && element("pre", "", seen.code)];
}

function verdictOfUnfinished(status) {
  const [now, due] = [Date.now() / 1000, status.processes[0].next_write_at];
  const age = duration(Math.max(0, now - status.run.started_at - status.wall_seconds));
  const isOverdue = now > due + LATE_SECONDS;
  return [
    hadProblems(status) || (isOverdue && status.memory_warning) ? "bad" : "unknown",
    "Unfinished",
    ...lastSeenOf(status),
    `This report was written ${age} ago, before the run had ended.`,
    due && `The next write ${now > due ? "was" : "is"} due at ${moment(due)}.`,
    isOverdue ? "So the job was killed or is frozen, unless this is an old copy." : "It may still be running, or was killed.",
    status.memory_warning,
    hadProblems(status) && ofWholeRun(status),
  ];
}

// `last` is the last status that has come, if any.
function verdictOfSilence(error, last, seconds) {
  const [title, meaning] = silenceMeans(error, last);
  if (!last) return ["unknown", title, meaning];
  const ofJob = isOfWorkers(last) ? [] : [...lastSeenOf(last), last.memory_warning, whereReportIs(last)];
  return ["unknown", title, meaning, `The data below is ${duration(seconds)} old.`, ...ofJob];
}

function silenceMeans(error, last) {
  const who = last && isOfWorkers(last) ? "`tfmetrics serve`" : "The job";
  if (error.name === "TimeoutError") return ["No answer", `${who} is frozen or very busy, or else the network is.`];
  if (error.name !== "TypeError") return ["No answer", `The status cannot be read (${error.message}).`];
  return ["Connection lost", `${who} has gone without saying how, as when it is killed, or else cannot be reached.`];
}

function verdictOfWorkers(status) {
  const current = status.processes.filter((each) => !each.of_earlier_run);
  if (!current.length) return ["unknown", WORDS.states.starting[0], "No worker has joined so far."];
  const [tone, title, ...reasons] = verdictOfState(status);
  const endings = new Set(current.map(titleOfWorker));
  const ended = status.state === "finished" && (endings.size > 1 ? WORDS.endings.unknown : [...endings][0]);
  // "No step has been seen yet" and its like must not be said of all when it holds for some.
  const isOfSome = ["starting", "too_early"].includes(status.state) &&
    current.some((each) => each.state !== status.state || each.fate !== "up");
  const named = current.map((each) => sentenceOf(each, isOfSome, status));
  const earlier = status.processes.filter((each) => each.of_earlier_run).map((each) => each.process);
  const before = earlier.length > 0 && `An earlier run had ended badly: see process ${earlier.join(", ")}.`;
  return [tone, ended || title, ...(isOfSome ? [] : reasons), ...named, before];
}

function sentenceOf(worker, isOfSome, all) {
  const [name, ending] = [nameOf(worker).replace(/^./, (first) => first.toUpperCase()), endingOf(worker)];
  const age = ageOf(worker) && `Its data is ${ageOf(worker)}.`;
  const joined = (...sentences) => sentences.filter(Boolean).join(" ");
  if (worker.fate === "killed") {
    const vanished = `${name} has vanished without ending, so it was killed or has crashed.`;
    return joined(vanished, ...(worker.last_seen?.explanation ?? []), worker.memory_warning, age);
  }
  if (isCutShort(ending)) return joined(`${name} has ${worker.fate === "failed" ? "failed" : "ended"}.`, explanationOf(ending));
  if (worker.fate === "finished") return worker.is_lost && `${name} has ended with ${kindsOf(worker.findings)}.`;
  if (worker.is_lost) return joined(`${name} does not answer.`, age);
  if (worker.fate === "no_answer") return `${name} does not answer yet, as is usual while TensorFlow is imported.`;
  const [work, nothing] = isService(all) ? ["calls", "has had few calls or none so far"] : ["steps", "has made no step yet"];
  if (worker.state === "starting" && (isOfSome || all.state !== "starting")) return `${name} ${nothing}.`;
  return worker.state === "too_early" && isOfSome && `The ${work} of ${nameOf(worker)} do not yet show how it goes.`;
}

function showVerdict(tone, title, ...reasons) {
  find("#verdict").className = tone;
  if (find("h1").textContent !== title) find("h1").textContent = title;
  const paragraph = (reason) => (typeof reason === "string" ? element("p", "soft", reason) : reason);
  fill(find("#reasons"), reasons.filter(Boolean).map(paragraph));
  document.title = `${title} · tfmetrics`;
}
