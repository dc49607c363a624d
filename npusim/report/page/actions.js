// All that a click or a key can do to the view and the selection.

const SMALLEST_SHOWN = 1 / 150; // of the view; a jump to a shorter op among many zooms in on it

const viewWidth = () => state.view[1] - state.view[0];
const look = (from, to) => update({ view: fitted(from, to) });
const pan = (share) => look(...state.view.map((cycle) => cycle + share * viewWidth()));
const around = (op, margin) => fitted(op.start - margin, op.end + margin);
const wholeView = () =>
  state.task ? around(state.task, state.task.duration / 50) : FIELDS.view.initial;
const showWhole = () => update({ view: wholeView() });
const toggled = (list, item) =>
  list.includes(item) ? list.filter((each) => each !== item) : [...list, item];

// Zooms about a cycle, or else about the selection if that is in view.
function zoom(factor, pivot) {
  const [from, to] = state.view;
  const middle = state.op && (state.op.start + state.op.end) / 2;
  pivot ??= middle > from && middle < to ? middle : (from + to) / 2;
  const scale = clamp(factor, MIN_CYCLES / viewWidth(), run.end / viewWidth());
  look(pivot + (from - pivot) * scale, pivot + (to - pivot) * scale);
}

function zoomToSelection() {
  if (state.op) update({ view: around(state.op, Math.max(state.op.duration / 2, 20)) });
}

// The view that shows an op and differs least from the present one.
function viewWith(op) {
  const [from, to] = state.view;
  const spacing = (run.end - run.launch) / op.track.ops.length;
  const width = Math.min(viewWidth(), Math.max(op.duration, spacing) / SMALLEST_SHOWN);
  if (width === viewWidth() && op.end >= from && op.start <= to) return state.view;
  const middle = op.start + Math.min(op.duration, width / 2) / 2;
  return fitted(middle - width / 2, middle + width / 2);
}

// Selects an op, and changes whatever hides it: the view, the filter, the open task or a fold.
function goTo(op, { isJump = true } = {}) {
  if (!op) return;
  update({ op, line: op.site.line ?? null, view: viewWith(op) }, { isJump });
  if (!layout.bandOf(op)) update({ filter: "", task: state.task && (op.task ?? null) });
  const { row } = layout.bandOf(op);
  if (row.folded) toggleFold(row.group);
}

// Selects a line, and the op of it that says most: the longest, on the critical path if any is.
function goToLine(line) {
  const inTask = line.ops.filter((op) => op.task === state.task);
  const ops = inTask.length > 0 ? inTask : line.ops;
  const onPath = ops.filter((op) => op.onPath);
  const weight = (op) => (op.kind === "stuck" ? Infinity : op.duration);
  if (ops.length > 0) goTo(best(onPath.length > 0 ? onPath : ops, weight));
  else update({ op: null, line }, { isJump: true });
}

// Selects a neighbour in a list of ops. With none of them selected, the first in view.
function stepThrough(ops, direction, { wraps = false } = {}) {
  const at = ops.indexOf(state.op);
  const inView = Math.min(
    firstAbove(ops, state.view[0] - 0.01, (op) => op.start),
    ops.length - 1,
  );
  const next = at < 0 ? inView : at + direction;
  goTo(ops[wraps ? (next + ops.length) % ops.length : next], { isJump: false });
}

// The strips on show that have ops, from the top.
const stripsShown = () =>
  layout.rows.flatMap((row) => (row.strip?.ops.length > 0 ? [row.strip] : []));

function stepAlongTrack(direction) {
  stepThrough((state.op?.track ?? stripsShown()[0])?.ops ?? [], direction);
}

// Selects the op that is nearest in time, in the row above or below.
function stepAcrossTracks(direction) {
  const { op } = state;
  if (!op) return stepAlongTrack(direction);
  const strips = stripsShown();
  const at = strips.indexOf(op.isTask ? layout.bandOf(op)?.strip : op.track);
  const middle = (op.start + op.end) / 2;
  const nearness = (each) =>
    -Math.max(each.start - middle, middle - each.end, 0) - (each.kind === "work" ? 0 : 1);
  goTo(best(strips[at + direction]?.ops ?? [], nearness), { isJump: false });
}

// Steps back to what an op waited for. With none selected, the critical path is taken from its end.
const goToCause = () => goTo(state.op ? (state.op.cause ?? state.op.awaited[0]) : run.path.at(-1));

// Steps on to what waited for an op, along the critical path if it is on that.
function goToFollower() {
  const at = run.path.indexOf(state.op);
  if (!state.op || at >= 0) goTo(run.path[at + 1]);
  else
    goTo(
      run.followers().get(state.op)?.[0] ?? state.op.track.ops.find((op) => op.cause === state.op),
    );
}

// Shows only the cores that a task ran on, for as long as it ran, and its kernel's source.
function openTask(task) {
  const ops = run.opsOfTasks().get(task) ?? [];
  const line =
    best(ops, (op) => op.site.line?.critical || op.duration / run.end)?.site.line ?? null;
  update({ task, op: task, line, view: around(task, task.duration / 50) }, { isJump: true });
}

const closeTask = () => update({ task: null, view: FIELDS.view.initial }, { isJump: true });
const toggleFold = (group) => update({ flipped: toggled(state.flipped, group.id) });
const toggleLanes = (track) => update({ stacked: toggled(state.stacked, track.id) });

function toggleAllFolds() {
  const anyOpen = groups().some((group) => group.isCore && !isFolded(group));
  update({ fold: anyOpen ? "all" : "none", flipped: [] });
}

function dismiss() {
  if (state.op || state.line) update({ op: null, line: null });
  else if (state.task) closeTask();
}

// The ops on show that have every word of the search in their name, line, controls or task.
function findMatches() {
  const words = state.search.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return [];
  const tests = words.map((word) => {
    const has = (text) => Boolean(text?.toLowerCase().includes(word));
    const sites = new Set(
      run.sites.filter(({ name, place, line, origin }) =>
        [name, place, line?.text, origin].some(has),
      ),
    );
    return (op) => sites.has(op.site) || sites.has(op.task?.site) || has(op.detail);
  });
  return run.ops.filter((op) => tests.every((test) => test(op)) && layout.bandOf(op)).sort(byStart);
}

let matches = [];
