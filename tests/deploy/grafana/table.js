// Reads a table panel and Prometheus's answers to its queries, and prints the rows as Grafana
// shows them. @grafana/data joins, sorts and formats. The little that only Grafana's app has is here.

// @grafana/data needs a window. react-use, which it imports, would then ask for a whole browser.
require("react-use");
Object.assign(globalThis, { addEventListener() {}, localStorage: {} });
globalThis.navigator ??= { languages: ["en"] };
globalThis.window = globalThis;
const grafana = require("@grafana/data");
const { lastValueFrom } = require("rxjs");

const { panel, answers } = JSON.parse(require("fs").readFileSync(0, "utf8"));

grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(grafana.standardTransformers))].map((transformation) => ({
    id: transformation.id,
    transformation,
  })),
);
grafana.standardFieldConfigEditorRegistry.setInit(() =>
  ["unit", "displayName", "mappings", "links"].map((id) => ({
    id,
    path: id,
    process: (value) => value,
    shouldApply: () => true,
  })),
);

// As the Prometheus data source makes a frame for the format "table".
function frameOf([refId, samples]) {
  const labels = [...new Set(samples.flatMap(([each]) => Object.keys(each)))].sort();
  const value = panel.targets.length > 1 ? `Value #${refId}` : "Value";
  const fields = [
    { name: "Time", type: "time", values: samples.map(() => 0) },
    ...labels.map((name) => ({ name, type: "string", values: samples.map(([s]) => s[name] ?? "") })),
    { name: value, type: "number", values: samples.map(([, number]) => number) },
  ];
  return grafana.createDataFrame({ refId, fields });
}

function replaceVariables(text, scoped, defaultFormat) {
  return text.replace(/\$\{__data\.fields\.(\w+)(?::(\w+))?\}/g, (_, name, format) => {
    const row = grafana.getFieldDisplayValuesProxy(scoped.__dataContext.value);
    const encoders = { uriencode: encodeURI, percentencode: encodeURIComponent };
    return encoders[format ?? defaultFormat](row[name] ?? "");
  });
}

function cell(field, valueRowIndex) {
  const text = grafana.formattedValueToString(field.display(field.values[valueRowIndex]));
  return { text, links: field.getLinks({ valueRowIndex }).map((link) => link.href) };
}

const frames = Object.entries(answers).filter(([, samples]) => samples.length);
const transformed = grafana.transformDataFrame(panel.transformations, frames.map(frameOf));
lastValueFrom(transformed).then((data) => {
  const { fieldConfig } = panel;
  const theme = grafana.createTheme();
  const tables = grafana.applyFieldOverrides({ data, fieldConfig, theme, replaceVariables });
  const rowsOf = (table) =>
    Array.from({ length: table.length }, (_, row) =>
      Object.fromEntries(
        table.fields.map((field) => [grafana.getFieldDisplayName(field, table), cell(field, row)]),
      ),
    );
  console.log(JSON.stringify(tables.map(rowsOf)));
});
