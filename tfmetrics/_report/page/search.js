// Finds metrics by what was typed or pasted: a PromQL query, or else words.

const MAX_SEARCH_LENGTH = 200; // as in http/_app.py
const FILLERS = new Set(`a an and are by did do does for from how in is many much my number of on or per
  that the to was were what which with`.split(/\s+/));
// What else a word may be called in a metric, the likeliest first.
const SYNONYMS = [
  [/^(latenc(y|ies)|p\d\d|percentiles?|median|slow)$/, ["request_duration", "call_duration", "step_duration", "latency", "duration"]],
  [/^(throughput|traffic|qps|rps)$/, ["tfmetrics_requests_total", "tfmetrics_calls_total", "steps_total", "throughput", "traffic"]],
  [/^(errors?|failures?)$/, ["tfmetrics_requests_total", "tfmetrics_calls_total", "error", "fail"]],
  [/^retrac(e|es|ing)$/, ["function_traces", "tracing"]],
  [/^(used|usage)$/, ["resident", "use", "usage"]],
  [/^(ram|rss)$/, ["resident_memory", "memory"]],
];

const QUOTED = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`/.source;
const LOOKS_LIKE_PROMQL = /[({[]|\s[-+*/<>=!\d]|\s(and|or|unless|offset)\s/;
// Lists of labels, ranges and strings are matched only so that no name is found inside them.
const PROMQL_PART = new RegExp(
  `\\b(?:by|without|on|ignoring|group_left|group_right)\\s*\\([^)]*\\)|\\[[^\\]]*\\]|${QUOTED}|` +
  `(?<name>[a-z_:][\\w:]*)\\s*(?:\\{(?<matchers>(?:${QUOTED}|[^}])*))?`, "gi",
);
const MATCHER = new RegExp(`(\\w+)\\s*(=~|!~|!=|=)\\s*(${QUOTED})`, "g");

// Must match `_plain` in exporter/_metric_table.py.
const plain = (text) => text.toLowerCase().replaceAll('"', "");
const headOf = (metric) => plain(`${metric.path} ${metric.name} ${metric.help}`);
const withoutSuffix = (name) => name.replace(/^(\w+)_(bucket|count|sum|created)$/, "$1");

// Returns `words`, for which the server scans every cell, and `pick`, which gives the matching
// metrics with their matching cells, the best first.
function searchFor(typed, known) {
  const selectors = selectorsIn(typed, known);
  const { words, pick } = selectors.length ? searchBySelectors(selectors) : searchByWords(typed);
  return { words: [...new Set(words)].join(" ").slice(0, MAX_SEARCH_LENGTH), pick };
}

function selectorsIn(typed, known) {
  if (!LOOKS_LIKE_PROMQL.test(typed)) return [];
  const names = known.map((each) => each.name);
  return [...typed.matchAll(PROMQL_PART)].flatMap(({ groups: { name = "", matchers = "" } }) => {
    const exact = names.filter((each) => each === name || each === withoutSuffix(name));
    // A part of a name counts only where it cannot be a function or an ordinary word.
    const found = exact.length || !/^(tf|tensorflow)\w*_/.test(name) ? exact : names.filter((each) => each.includes(name));
    const tests = [...matchers.matchAll(MATCHER)].map(([, label, operator, quoted]) =>
      ({ label, operator, value: quoted.slice(1, -1).replace(/\\(.)/g, "$1") }));
    return found.map((each) => ({ name: each, tests }));
  });
}

function searchBySelectors(selectors) {
  // The server looks for text, so it gets the plain start of each alternative of a pattern.
  const wanted = selectors.flatMap((each) => each.tests).filter(({ operator }) => operator.startsWith("=")).flatMap(({ label, operator, value }) => {
    const starts = operator === "=" ? [value] : value.split("|").map((each) => /^[\w/-]*/.exec(each)[0]);
    return starts.filter((each) => each && !each.includes("$")).map((each) => `${label}=${each}`);
  });
  const names = [...new Set(selectors.map((each) => each.name))];
  const pick = (metrics) => names.flatMap((name) => metrics.filter((each) => each.name === name)).map((metric) => {
    const own = selectors.filter((each) => each.name === metric.name);
    const cells = metric.cells.filter(({ labels }) => own.some(({ tests }) => tests.every((test) => passes(labels, test))));
    return { ...metric, cells, isFiltered: cells.length < metric.cells.length };
  });
  return { words: [...wanted, ...names].map(plain), pick };
}

// Prometheus adds labels that no cell has, such as `job`, and Grafana's variables have no value here.
function passes(labels, { label, operator, value }) {
  if (!(label in labels) || /\$[\w{]/.test(value)) return true;
  try {
    const isMatch = operator.endsWith("~") ? new RegExp(`^(?:${value})$`).test(labels[label]) : labels[label] === value;
    return isMatch !== operator.startsWith("!");
  } catch {
    return true; // a pattern that is still being typed, or one that only Prometheus knows
  }
}

// A word matches any part of a text, so leaving off its end loses no match.
const stem = (word) => /^([a-z]{4,}?)(?:ies|ing|es|ed)$|^([a-z]{2,}[a-rt-z])s$/.exec(word)?.slice(1).find(Boolean) ?? withoutSuffix(word);

function searchByWords(typed) {
  const phrase = plain(typed).trim();
  const all = phrase.split(/[\s,(){}]+/).map((word) => word.replace(/[?.]$/, "")).filter(Boolean);
  const meant = all.filter((word) => !FILLERS.has(word));
  // Each term is a list of spellings, of which a metric needs one.
  const terms = (meant.length ? meant : all).map((word) =>
    [...(SYNONYMS.find(([pattern]) => pattern.test(word))?.[1] ?? []), stem(word)]);
  const pick = (metrics) => {
    const scored = metrics.map((metric) => matchOf(metric, terms, phrase));
    const complete = scored.filter((each) => each.found.length === terms.length);
    // A very short word is a part of almost any text, so it is no evidence.
    const evidence = ({ found }) => found.filter((term) => term.at(-1).length > 2).length;
    const needed = Math.max(2, terms.length / 2, ...scored.map(evidence));
    const closest = scored.filter((each) => evidence(each) >= needed).map((each) => ({ ...each, isPartial: true }));
    const chosen = complete.length ? complete : closest;
    return chosen.sort((a, b) => b.rank.map((each, index) => each - a.rank[index]).find(Boolean) ?? 0);
  };
  return { words: terms.flat(), pick };
}

// Keeps the cells that have the most of the terms that the metric's own text lacks.
function matchOf(metric, terms, phrase) {
  const within = (text, some) => some.filter((term) => term.some((spelling) => text.includes(spelling)));
  const head = headOf(metric);
  const inHead = within(head, terms);
  const rest = terms.filter((term) => !inHead.includes(term));
  const inCells = metric.cells.map(({ labels }) => within(plain(labelText(labels)), rest));
  const best = inCells.reduce((most, each) => (each.length > most.length ? each : most), []);
  const rank = [
    [metric.name, metric.path].map(plain).includes(phrase),
    phrase.includes(" ") && head.includes(phrase),
    isNonZero(metric),
    -inHead.reduce((sum, term) => sum + term.findIndex((spelling) => head.includes(spelling)), 0),
    within(plain(metric.name), terms).length,
  ];
  const cells = metric.cells.filter((_, index) => inCells[index].length === best.length);
  return { ...metric, cells, rank, found: [...inHead, ...best], isFiltered: best.length > 0 };
}
