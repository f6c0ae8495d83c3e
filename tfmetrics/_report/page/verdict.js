// The verdict at the top of the page: a tone (a CSS class), a title, and the reasons.

const TONES = { starting: "plain", too_early: "plain", problem: "bad", finished: "plain", idle: "plain" };
const SLOW_IMPORT_SECONDS = 60;
const LATE_SECONDS = 5; // a write may be this late on a busy machine

const isPartlyMeasured = (status) => status.state === "healthy" && status.blind_spots?.length > 0;
const isSerious = (finding) => finding.severity !== "info";
const SEVERITIES = ["critical", "warning", "info"];
const costOf = (finding) => finding.evidence?.share ?? 0;
// By severity, and then by the time that they cost, as in the text summary.
const ranked = (findings) =>
  [...findings].sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity) || costOf(b) - costOf(a));
// Reports of older versions have no titles.
const nameOfFinding = ({ title, kind }) => (title ? `${title} (${kind})` : kind);
const problemsIn = (findings) => [...new Set(ranked(findings).filter(isSerious).map(nameOfFinding))];
const listProblems = (findings) => problemsIn(findings).join(", ");
const ageOf = (process) => process.age_seconds != null && `${duration(process.age_seconds)} old`;
const titleOf = (ending) => WORDS.endings[ending.how] ?? WORDS.endings[ending.outcome];
const titleOfWorker = (worker) => (endingOf(worker) ? titleOf(endingOf(worker)) : WORDS.endings.unknown);
const isCutShort = (ending) => Boolean(ending) && (ending.how !== "exit" || ending.outcome === "failure");
// An exception's message may have no full stop.
const explanationOf = ({ explanation }) => explanation.map((each) => each.replace(/(?<![.!?])$/, ".")).join(" ");
// Takes a process behind `serve`, or one of its findings. A process with a rank is named by its rank.
const nameOf = ({ worker, process }) => worker ?? `process ${process}`;
const isOfWorkers = (status) => "process" in status;
// Behind `serve` it describes only one worker. Reports of older versions have none.
const remarkOf = (status) => !isOfWorkers(status) && status.remark;
const whereReportIs = ({ processes: [{ report }], run }) =>
  report && element("p", "soft", "The report of this run is ", code("", report), ` on ${run.host}.`);

// A report of version 0.1 has no ending, and no exit status.
function endingOf({ ending, ended }) {
  if (ending || !ended) return ending;
  return ended === "exception"
    ? { how: "exception", outcome: "failure", explanation: ["The program raised an exception."] }
    : { how: "exit", outcome: "unknown", explanation: ["The exit status is unknown."] };
}

function verdictOf(status, isReport) {
  if (status.program?.ending) return verdictOfProgram(status);
  if (isOfWorkers(status)) return verdictOfWorkers(status);
  if (endingOf(status)) return [...verdictOfEnded(status), !isReport && whereReportIs(status)];
  return isReport ? verdictOfUnfinished(status) : verdictOfState(status);
}

function verdictOfState(status) {
  const states = isService(status) ? WORDS.serviceStates : WORDS.states;
  const [title, meaning] = states[status.state] ?? states.too_early;
  if (status.state === "problem") {
    const [main = title, ...others] = problemsIn(status.findings);
    return ["bad", main, others.length > 0 && `Other problems: ${others.join(", ")}.`];
  }
  if (status.state === "finished") return [hadProblems(status) ? "bad" : "plain", title, ofWholeRun(status)];
  if (isPartlyMeasured(status)) return ["unknown", WORDS.partlyMeasured, WORDS.partlyMeasuredMeaning];
  if (status.state === "healthy") return ["good", title, meaning, remarkOf(status)];
  return [TONES[status.state] ?? "unknown", title, meaning, status.state === "starting" && importHint(status)];
}

// Importing TensorFlow takes a while in every job, so only a long wait suggests a fault.
function importHint({ processes, wall_seconds: age }) {
  if (processes.some((each) => each.sources?.registry)) return null;
  const hint = "TensorFlow's metrics appear once your program has imported TensorFlow.";
  return age > SLOW_IMPORT_SECONDS ? `${hint} If it already has, run "tfmetrics doctor".` : hint;
}

function hadProblems(status) {
  return listProblems([...status.findings, ...status.past_findings]);
}

function ofWholeRun(status) {
  if (hadProblems(status)) return `Problems during the run: ${hadProblems(status)}.`;
  return status.blind_spots?.length ? WORDS.partlyMeasuredMeaning : remarkOf(status) || WORDS.noProblem;
}

function verdictOfEnded(status) {
  const ending = endingOf(status);
  if (isCutShort(ending)) return [ending.outcome === "failure" ? "bad" : "unknown", titleOf(ending), ...causeOf(ending)];
  return [hadProblems(status) ? "bad" : "plain", titleOf(ending), ...ending.explanation, ofWholeRun(status)];
}

// The first sentence is about the deepest exception that is a certain cause, so the line is too.
function causeOf({ explanation: [cause, ...rest], code: ownLine, causes = [] }) {
  const uncertain = causes.findIndex((each) => each.link === "context");
  const line = causes.at(uncertain < 0 ? -1 : uncertain - 1)?.code ?? ownLine;
  return [element("p", "", cause), line && element("pre", "", line), explanationOf({ explanation: rest })];
}

// For a job that did not report its exit. Reports of version 0.2 and earlier have no `last_seen`.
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
    `This report was written ${age} ago, before the run ended.`,
    due && `The next write ${now > due ? "was" : "is"} due at ${moment(due)}.`,
    isOverdue ? "The job was killed or is frozen, unless this is an old copy." : "The job may still be running, or it was killed.",
    status.memory_warning,
    hadProblems(status) && ofWholeRun(status),
  ];
}

// `last` is the latest status that was received, if any.
function verdictOfNoResponse(error, last, seconds) {
  const [title, meaning] = describeFailure(error, last);
  if (!last) return ["unknown", title, meaning];
  const ofJob = isOfWorkers(last) ? [] : [...lastSeenOf(last), last.memory_warning, whereReportIs(last)];
  return ["unknown", title, meaning, `The data below is ${duration(seconds)} old.`, ...ofJob];
}

function describeFailure(error, last) {
  const who = last && isOfWorkers(last) && !last.program ? "tfmetrics serve" : "The job";
  if (error.name === "TimeoutError") return ["No answer", `${who} is frozen or very busy, or the network is slow.`];
  if (error.name !== "TypeError") return ["No answer", `The status cannot be read (${error.message}).`];
  return ["Connection lost", `${who} was killed, or cannot be reached.`];
}

// Under `run --children`, once the program that started the workers has ended.
function verdictOfProgram(status) {
  const { ending, pid } = status.program;
  const [tone, title, ...reasons] = verdictOfEnded({ ...status, ending });
  const others = status.processes.filter((each) => !each.of_earlier_run && each.run?.pid !== pid);
  const named = others.filter((each) => each.state === "finished").map((each) => sentenceOf(each, false, status));
  const isBad = others.some((each) => each.is_lost && each.state === "finished");
  if (isBad && !isCutShort(ending)) return ["bad", title, ...named, hadProblems(status) && ofWholeRun(status)];
  return [tone, title, ...reasons, ...named];
}

function verdictOfWorkers(status) {
  const current = status.processes.filter((each) => !each.of_earlier_run);
  if (!current.length) return ["plain", WORDS.states.starting[0], "No worker has joined yet."];
  const [tone, title, ...reasons] = verdictOfState(status);
  const endings = new Set(current.map(titleOfWorker));
  const ended = status.state === "finished" && (endings.size > 1 ? WORDS.endings.unknown : [...endings][0]);
  // If only some workers are starting, name them instead of describing the whole job as starting.
  const isMixed = ["starting", "too_early"].includes(status.state) &&
    current.some((each) => each.state !== status.state || each.fate !== "up");
  const named = current.map((each) => sentenceOf(each, isMixed, status));
  const earlier = status.processes.filter((each) => each.of_earlier_run).map(nameOf);
  const before = earlier.length > 0 && `An earlier run failed: see ${earlier.join(", ")}.`;
  return [tone, ended || title, ...(isMixed ? [] : reasons), ...named, before];
}

function sentenceOf(worker, isMixed, all) {
  const [name, ending] = [nameOf(worker).replace(/^./, (first) => first.toUpperCase()), endingOf(worker)];
  const age = ageOf(worker) && `Its data is ${ageOf(worker)}.`;
  const joined = (...sentences) => sentences.filter(Boolean).join(" ");
  if (worker.replaced_by && worker.fate !== "finished") {
    const fate = worker.fate === "killed" ? "was killed or crashed" : "failed";
    return joined(`${name} ${fate}, and was replaced by pid ${worker.replaced_by}.`, ending && explanationOf(ending), worker.memory_warning);
  }
  if (worker.fate === "killed") {
    const killed = `${name} was killed or crashed.`;
    return joined(killed, ...(worker.last_seen?.explanation ?? []), worker.memory_warning, age);
  }
  if (isCutShort(ending)) return joined(`${name} ${worker.fate === "failed" ? "failed" : "ended"}.`, explanationOf(ending));
  if (worker.fate === "finished") return worker.is_lost && `${name} ended with ${listProblems(worker.findings)}.`;
  if (worker.is_lost) return joined(`${name} is not responding.`, age);
  if (worker.fate === "no_answer") return `${name} is starting, and may not respond while it imports TensorFlow.`;
  const nothing = isService(all) ? "has had few or no calls so far" : "has made no step yet";
  if (worker.state === "starting" && (isMixed || all.state !== "starting")) return `${name} ${nothing}.`;
  return worker.state === "too_early" && isMixed && `Collecting data from ${nameOf(worker)}.`;
}

function showVerdict(tone, title, ...reasons) {
  find("#verdict").className = tone;
  if (find("h1").textContent !== title) find("h1").textContent = title;
  const paragraph = (reason) => (typeof reason === "string" ? element("p", "soft", reason) : reason);
  fill(find("#reasons"), reasons.filter(Boolean).map(paragraph));
  document.title = `${title} · tfmetrics`;
}
