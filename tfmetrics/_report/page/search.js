// Turns what was typed or pasted into the words that a metric or its cells must all contain.

const MAX_SEARCH_LENGTH = 200; // as in http/_app.py
const SELECTOR = /([\w:]*)\s*\{((?:"(?:\\.|[^"\\])*"|[^}])*)/;
const EQUALITY = /(\w+)\s*=\s*(["'`])((?:\\.|(?!\2).)*)/g;

// Must match `_plain` in exporter/_metric_table.py.
const plain = (text) => text.toLowerCase().replaceAll('"', "");
const headOf = (metric) => plain(`${metric.path} ${metric.name} ${metric.help}`);

function phraseOf(typed, metrics) {
  const selector = SELECTOR.exec(typed.replace(/(\w)\[\w+\]/, "$1{}")); // a range follows a name too
  const words = selector ? wordsOfSelector(selector, metrics) : typed.split(/\s+/).map(stem);
  return plain(words.join(" ")).trim().replace(/\s+/g, " ").slice(0, MAX_SEARCH_LENGTH);
}

// A word matches any part of a text, so leaving off its end loses no match.
function stem(word) {
  const isPlural = /^[a-z]{2,}[a-rt-z]s$/i.test(word);
  return isPlural ? word.slice(0, -1) : word.replace(/^(\w+)_(bucket|count|sum|created)$/, "$1");
}

// Prometheus adds labels that no cell has, such as `job` and `pod`. They must not spoil the match.
function wordsOfSelector([, name, matchers], metrics) {
  const family = plain(stem(name));
  const cells = metrics.filter((each) => headOf(each).includes(family)).flatMap((each) => each.cells);
  const known = new Set(cells.flatMap((cell) => Object.keys(cell.labels)));
  const labels = [...matchers.matchAll(EQUALITY)].filter(([, label]) => !family || known.has(label));
  return [family, ...labels.map(([, label, , value]) => `${label}=${value.replace(/\\(.)/g, "$1")}`)];
}
