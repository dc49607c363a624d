// The keyboard. Zooming, panning and stepping are on Perfetto's keys.

const ZOOM_STEP = 1.4;
const PAN_STEP = 0.12;

// Each row has keys, what they do, and an action for each. An action that is `local` works only in
// the timeline, since elsewhere its key scrolls the page or presses a button.
const KEYS = [
  {
    keys: ["W", "S"],
    does: "Zoom in, out",
    isBasic: true,
    actions: [1 / ZOOM_STEP, ZOOM_STEP].map((factor) => () => zoom(factor, timeline.pointer)),
  },
  {
    keys: ["A", "D"],
    does: "Pan left, right",
    isBasic: true,
    actions: [() => pan(-PAN_STEP), () => pan(PAN_STEP)],
  },
  {
    keys: [",", "."],
    does: "The op before, after, on its unit",
    isBasic: true,
    actions: [() => stepAlongTrack(-1), () => stepAlongTrack(1)],
  },
  {
    keys: ["[", "]"],
    does: "What it waited for, what it held up",
    isBasic: true,
    actions: [goToCause, goToFollower],
  },
  {
    keys: ["←", "→"],
    does: "The op before, after",
    isLocal: true,
    actions: [() => stepAlongTrack(-1), () => stepAlongTrack(1)],
  },
  {
    keys: ["↑", "↓"],
    does: "The nearest op in the row above, below",
    isLocal: true,
    actions: [() => stepAcrossTracks(-1), () => stepAcrossTracks(1)],
  },
  {
    keys: ["F", "0"],
    does: "Zoom to the selection, to the whole run",
    actions: [zoomToSelection, showWhole],
  },
  { keys: ["Enter"], does: "To the source line and back; open a task", actions: [enter] },
  {
    keys: ["/"],
    does: "Search; then Enter and Shift+Enter step",
    actions: [() => document.getElementById("search").select()],
  },
  { keys: ["C"], does: "Fold or unfold all the cores", actions: [toggleAllFolds] },
  { keys: ["Esc"], does: "Select nothing; close the task", actions: [dismiss] },
  { keys: ["?"], does: "All the keys", isBasic: true, actions: [showKeys] },
];
const GESTURES = [
  { keys: ["Drag"], does: "Pan; on the ruler or with Shift, zoom to a range" },
  { keys: ["Ctrl+wheel"], does: "Zoom" },
  { keys: ["Back"], does: "The browser's Back undoes a jump" },
];
const KEY_NAMES = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  Enter: "Enter",
};

function press(event) {
  const { target } = event;
  const key = KEY_NAMES[event.key] ?? event.key.toUpperCase();
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]"))
    return;
  if (target.matches("input[type=search], select")) {
    if (key === "Esc") showTimeline();
    return;
  }
  if (key === "Enter" && target.matches("button, summary")) return;
  const row = KEYS.find(({ keys }) => keys.includes(key));
  if (!row || (row.isLocal && !timeline.scroller.contains(target))) return;
  event.preventDefault();
  row.actions[row.keys.indexOf(key)]();
}

function enter() {
  if (state.op?.isTask) openTask(state.op);
  else if (state.line && document.activeElement !== source.scroller) showLine(state.line);
  else showTimeline();
}

function keyTable(rows) {
  return html(
    "table",
    { class: "keys" },
    rows.map(({ keys, does }) =>
      html(
        "tr",
        {},
        html(
          "td",
          {},
          keys.map((key) => html("kbd", {}, key)),
        ),
        html("td", {}, does),
      ),
    ),
  );
}

function showKeys() {
  const dialog = html(
    "dialog",
    { onclose: () => dialog.remove(), onclick: () => dialog.close() },
    html("h2", {}, "Keys"),
    keyTable([...KEYS, ...GESTURES]),
  );
  document.body.append(dialog);
  dialog.showModal();
}
