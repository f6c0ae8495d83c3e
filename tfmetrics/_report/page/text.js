// Formats numbers, and builds and updates DOM elements.

const find = (selector) => document.querySelector(selector);

const toDigits = (digits) => (value) =>
  value.toLocaleString("en", {
    maximumSignificantDigits: digits,
    notation: value && Math.abs(Math.log10(Math.abs(value))) > 6 ? "scientific" : "standard",
  });
const number = toDigits(3);
const precise = toDigits(5); // the timeline's full precision, since a loss may change only in its last digits
const NOT_FINITE = "not finite";
const whole = (value) => value.toLocaleString("en");
const percent = (value) => `${Math.round(value * 100)}%`;
const bytes = (value) =>
  value >= 2 ** 30 ? `${number(value / 2 ** 30)} GiB` : `${whole(Math.round(value / 2 ** 20))} MiB`;
const shown = (value, format) => (value == null ? "–" : format(value));
const counted = (count, thing) => `${whole(count)} ${thing}${count === 1 ? "" : "s"}`;
const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

function duration(seconds) {
  for (const [unit, size, below] of [["s", 1, 120], ["min", 60, 120], ["h", 3600, 48]]) {
    if (seconds / size < below) return `${(seconds / size).toFixed(+(seconds / size < 10))} ${unit}`;
  }
  return `${Math.round(seconds / 86400)} days`;
}

// A latency keeps three digits, so that rounding adds little to the error of a percentile.
const latency = (seconds) => (seconds < 1 ? `${number(seconds * 1000)} ms` : `${number(seconds)} s`);
const elapsed = (seconds) => (seconds < 1 ? latency(seconds) : duration(seconds));

// Strings become text nodes, so nothing that the job supplies can turn into markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean).flatMap((each) => (typeof each === "string" ? breakable(each) : each)));
  return made;
}

// A long name moves to the next line whole. Only if it is wider than that does it break, and then
// after a separator.
function breakable(text) {
  return text.split(/(\S{24,})/).map((part, index) => {
    if (index % 2 === 0) return part;
    const name = Object.assign(document.createElement("span"), { className: "name" });
    name.append(...part.split(/(?<=[/_.=,:])(?!\d)/).flatMap((piece) => [piece, document.createElement("wbr")]));
    return name;
  }).filter(Boolean);
}

const code = (className, text) => element("code", className, text);

function coloured(colour, made) {
  made.style.background = colour;
  return made;
}

const swatch = (colour) => coloured(colour, element("i"));

function barOf(names, time, colours) {
  const all = names.reduce((sum, name) => sum + time[name], 0);
  return element("div", "bar", ...names.map((name) => {
    const part = keyed(name, coloured(colours[name], element("span")));
    part.style.flexGrow = time[name] / all;
    part.title = name;
    return part;
  }));
}

function keyed(key, made) {
  made.dataset.key = key;
  return made;
}

// Updates the existing nodes, because replacing them would lose the selection and the focus.
function fill(parent, children) {
  const keyOf = (node, index) => `${node.nodeName} ${node.dataset?.key ?? index}`;
  const wanted = new Map(children.filter(Boolean).map((node, index) => [keyOf(node, index), node]));
  const present = new Map([...parent.childNodes].map((node, index) => [keyOf(node, index), node]));
  const kept = new Set([...wanted.keys()].map((key) => present.get(key)));
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const [key, node] of wanted) {
    const old = present.get(key);
    if (old && !old.isEqualNode(node)) update(old, node);
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? node, next);
  }
}

function update(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    // Leave selected text unchanged, so that it can be copied.
    if (getSelection().isCollapsed || !getSelection().containsNode(old, true)) old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (name === "style") old.style.cssText = value; // the security policy refuses the attribute
    else old.setAttribute(name, value);
  }
  fill(old, [...node.childNodes]);
}
