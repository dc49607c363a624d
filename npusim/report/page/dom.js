// Builds elements and words numbers. Strings become text nodes, so nothing from a kernel is ever
// parsed as markup.

// Attributes that are functions become listeners, and `false` or nothing leaves one out. The same
// goes for children, which may come in nested lists.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function refill(node, ...children) {
  node.replaceChildren();
  filled(node, {}, children);
}

const card = (id, title, ...children) =>
  html("section", { id, class: "card" }, title && html("h2", {}, title), children);
const note = (...children) => html("p", { class: "note-text" }, children);
const link = (onclick, ...children) => html("button", { class: "link", onclick }, children);
const button = (label, title, onclick) =>
  html("button", { title, "aria-label": title, onclick }, label);

// A bar whose parts have some shares of its width.
const bar = (...shares) =>
  html(
    "span",
    { class: "bar" },
    shares.map((share) => html("span", { style: `width:${100 * share}%` })),
  );

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const BRIEF = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = (number) => WHOLE.format(number);
const brief = (number) => BRIEF.format(number);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const plural = (count, noun) => `${whole(count)} ${noun}${whole(count) === "1" ? "" : "s"}`;
const clamp = (value, least, most) => Math.max(Math.min(value, most), least);

// The first position in sorted `items` whose `key` is above `value`.
function firstAbove(items, value, key = (item) => item, low = 0) {
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key(items[middle]) > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

// The items that share each key, in order. An item may have several keys, or none.
function grouped(items, keysOf) {
  const groups = new Map();
  for (const item of items) {
    for (const key of keysOf(item)) {
      if (groups.has(key)) groups.get(key).push(item);
      else groups.set(key, [item]);
    }
  }
  return groups;
}

// The first of the items with the highest score.
function best(items, score) {
  let [winner, highest] = [undefined, -Infinity];
  for (const item of items) {
    const own = score(item);
    if (own > highest) [winner, highest] = [item, own];
  }
  return winner;
}

// A function that does its work when it is first called, and then gives the same answer.
function lazy(make) {
  let value;
  return () => (value ??= make());
}
