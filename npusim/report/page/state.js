// What is being looked at. It is kept in the URL, so a link, a reload and Back all restore it.

const SAVE_DELAY = 150; // milliseconds; browsers limit how often the URL may change

// Each kind of field reads its value from a URL, which may be that of another run, and writes it.
const asText = { read: (text) => text, write: (text) => text };
const asSwitch = { read: (text) => text === "on", write: (isOn) => (isOn ? "on" : "off") };
const asNumbers = { read: (text) => text.split(".").map(Number), write: (list) => list.join(".") };
const asItem = (items, first) => ({
  read: (text) => items()[Number(text) - first] ?? null,
  write: (item) => item?.id + first,
});
const asView = {
  read: (text) => fitted(...text.split("-").map(Number)),
  write: (view) => view.map((cycle) => +cycle.toFixed(2)).join("-"),
};

const FIELDS = {
  view: { ...asView, initial: run && [run.launch, run.end] }, // cycles
  op: { ...asItem(() => run.ops, 0), initial: null },
  line: { ...asItem(() => run.lines, 1), initial: null },
  task: { ...asItem(() => run.ops.map((op) => (op.isTask ? op : null)), 0), initial: null }, // open
  search: { ...asText, initial: "" },
  filter: { ...asText, initial: "" },
  fold: { ...asText, initial: "" }, // `all`, `none`, or else as suits the number of cores
  flipped: { ...asNumbers, initial: [] }, // the cores that are not as `fold` says
  stacked: { ...asNumbers, initial: [] }, // the tracks whose ops are shown in lanes
  arrows: { ...asSwitch, initial: false },
  path: { ...asSwitch, initial: true },
};

const MIN_CYCLES = 4;

// The nearest stretch of cycles to the one asked for that lies within the run.
function fitted(from, to) {
  if (!Number.isFinite(to - from)) return FIELDS.view.initial;
  const width = clamp(to - from, Math.min(MIN_CYCLES, run.end), run.end);
  const start = clamp((from + to - width) / 2, 0, run.end - width);
  return [start, start + width];
}

const state = {};
const watchers = [];
let pendingSave = null;

// Calls a function now, and whenever one of some fields has changed.
function watch(names, react) {
  watchers.push({ names, react });
  react();
}

const spelled = (name, value) => String(FIELDS[name].write(value));

function apply(changes) {
  const isNew = (name) =>
    !(name in state) || spelled(name, changes[name]) !== spelled(name, state[name]);
  const changed = Object.keys(changes).filter(isNew);
  Object.assign(state, changes);
  for (const { names, react } of watchers)
    if (names.some((name) => changed.includes(name))) react();
}

// Changes some fields. A jump is a step in the browser's history, which Back undoes.
function update(changes, { isJump = false } = {}) {
  const before = isJump && save();
  apply(changes);
  if (isJump && address() !== before) history.pushState(null, "", address());
  pendingSave ??= setTimeout(save, SAVE_DELAY);
}

function address() {
  const pairs = Object.keys(FIELDS)
    .map((name) => [name, spelled(name, state[name])])
    .filter(([name, text]) => text !== spelled(name, FIELDS[name].initial));
  return `#${new URLSearchParams(pairs)}`;
}

function save() {
  clearTimeout(pendingSave);
  pendingSave = null;
  history.replaceState(null, "", address());
  return address();
}

function restore() {
  const given = new URLSearchParams(location.hash.slice(1));
  const values = Object.entries(FIELDS).map(([name, { read, initial }]) => [
    name,
    given.has(name) ? read(given.get(name)) : initial,
  ]);
  apply(Object.fromEntries(values));
}
