// Builds elements. Strings become text nodes, so nothing from a kernel is ever parsed as markup.

const run = JSON.parse(document.getElementById("data").textContent);
const PALETTE = ["#4e79a7", "#f28e2b", "#59a14f", "#b07aa1", "#76b7b2", "#d4b13f", "#9c755f"];
const RED = "#c62828";
const RULE = "#e1e5eb";

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const section = (title, ...children) => html("section", {}, html("h2", {}, title), ...children);
const whole = (number) => Math.round(number).toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const kibibytes = (bytes) => `${+(bytes / 1024).toFixed(1)} KiB`;

function table(columns, rows) {
  const cell = (value) =>
    typeof value === "number"
      ? html("td", { class: "number" }, whole(value))
      : html("td", {}, value instanceof Node ? value : String(value ?? ""));
  const head = html("tr", {}, columns.map((name) => html("th", {}, name)));
  return html("table", {}, head, rows.map((row) => html("tr", {}, row.map(cell))));
}

const bar = (...shares) =>
  html("div", { class: "bar" }, shares.map((share) => html("div", { style: `width:${100 * share}%` })));
