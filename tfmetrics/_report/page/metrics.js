// The list of metrics.

let listed = []; // all metrics, each with only its largest cells
let found = { query: "", metrics: [] }; // the result of the server's search, which covers every cell

const typedSearch = () => searchFor(find("#search").value, listed);
const query = () => typedSearch().words;
const labelText = (labels) =>
  Object.entries(labels).map(([name, value]) => (name ? `${name}="${value}"` : value)).join(" ");
const isNonZero = (metric) => metric.cells.some(({ value }) => !["0", "count 0"].includes(value));
const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;

function showMetrics() {
  const { words, pick } = typedSearch();
  const searched = words && found.query === words ? found.metrics.map((each) => ({ ...each, isSearched: true })) : [];
  const metrics = new Map([...listed, ...searched].map((each) => [`${each.path} ${each.name}`, each]));
  const matching = pick([...metrics.values()].filter((each) => !find("#used").checked || isNonZero(each)));
  find("#partial").hidden = !matching[0]?.isPartial;
  find("#count").textContent = `${matching.length} of ${listed.length}`;
  const nothing = element("p", "metric soft", listed.length ? "No metric matches." : "No metrics were received.");
  fill(find("#rows"), matching.length ? matching.map(metricRow) : [nothing]);
}

// Behind `serve`, the last metrics of a worker that is gone may be older than the rest of its data.
function showAgeOfMetrics({ wall_seconds: last, metrics_seconds: read } = {}) {
  const age = last - read;
  find("#metrics-age").textContent = age > 1 ? `These metrics were read ${duration(age)} before the rest of the data.` : "";
}

function metricRow(metric) {
  const sorted = [...metric.cells].sort((a, b) => inNaturalOrder(labelText(a.labels), labelText(b.labels)));
  const cells = sorted.map(({ labels, value, text }) => {
    const line = code("soft", labelText(labels));
    line.append(" ", Object.assign(element("b", "", text ?? value), { title: value }));
    return keyed(labelText(labels), line);
  });
  const more = `${whole(metric.more)} more ${metric.isFiltered && !metric.isSearched ? "were not searched" : "are not shown"}`;
  const empty = metric.isFiltered ? "no series has these labels" : metric.exported ? "no values yet" : "not exported";
  const note = metric.more ? more : !cells.length && empty;
  return keyed(`${metric.path} ${metric.name}`, element(
    "article", "metric",
    element(
      "div", "",
      metric.path && code("", metric.path),
      code(metric.path && "soft", `${metric.name} (${metric.type})`),
      element("small", "", metric.help),
    ),
    element("div", "", ...cells, note && element("small", "", note)),
  ));
}
