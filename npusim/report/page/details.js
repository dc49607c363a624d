// The panel that describes the selected op, with links to what it waited for and what it held up.

const MAX_LISTED = 6;

function detailsPanel() {
  const panel = card("details", null);
  watch(["op", "line", "task"], () => {
    const hadFocus = panel.contains(document.activeElement);
    refill(panel, state.op ? describeOp(state.op) : describeNothing());
    if (hadFocus) panel.focus({ preventScroll: true });
  });
  return filled(panel, { tabindex: -1, "aria-live": "polite" }, []);
}

function describeNothing() {
  const stuck = flagged().find((op) => op.kind === "stuck");
  const start = (op, words) =>
    op &&
    html(
      "li",
      {},
      link(() => goTo(op), words),
    );
  return [
    html("h2", {}, "Selection"),
    state.line && [
      html("p", {}, "No op ran at ", lineLink(state.line), "."),
      findingLinks(state.line),
    ],
    note(
      run.tasks.length > 0
        ? "Click a task, an op or a line of the source. Double-click a task to open its kernel."
        : "Click an op or a line of the source to see what it waited for.",
    ),
    html(
      "ul",
      {},
      start(stuck, "The first op that is stuck"),
      start(
        best(run.path, (op) => op.onPath[1] - op.onPath[0]),
        "The costliest op of the critical path",
      ),
      start(run.path.at(-1), "The end of the critical path"),
    ),
    keyTable(KEYS.filter((key) => key.isBasic)),
  ];
}

function describeOp(op) {
  const { site } = op;
  const chain = blockersOf(op);
  const earlier = op.awaited.filter((each) => !chain.includes(each));
  return [
    html(
      "h2",
      {},
      site.name,
      site.line && [" at ", lineLink(site.line)],
      op.onPath && html("span", { class: "tag" }, "on the critical path"),
    ),
    findingLinks(op),
    html(
      "dl",
      {},
      (op.isTask ? taskFacts(op) : opFacts(op))
        .filter(([, value]) => value)
        .map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
    ),
    op.isTask &&
      run.opsOfTasks().has(op) &&
      op !== state.task &&
      html("p", {}, html("button", { onclick: () => openTask(op) }, "Open its kernel")),
    opList("waited", blockedTitle(op), chain),
    chain.length === 0 && op.cause && opList("issued", "Issued after", [op.cause]),
    opList("after", chain.length > 0 ? "Also after" : "After", earlier),
    opList("held", "Holds up", run.followers().get(op) ?? []),
  ];
}

function blockedTitle({ isTask, blocker, track, kind }) {
  if (isTask) return "Held up by";
  const isInQueue = blocker?.track === track && blocker.kind === "work" && kind === "work";
  return isInQueue ? "Queued behind" : "Waited for";
}

function timeFacts(op) {
  const nanoseconds = `${whole((1000 * op.duration) / run.clock)} ns`;
  const cycles =
    {
      stuck: `stuck from ${whole(op.start)} on`,
      cut: op.duration > 0 ? `from ${whole(op.start)}, and never ended` : "never started",
      signal: whole(op.start),
    }[op.kind] ?? `${whole(op.start)} to ${whole(op.end)}: ${whole(op.duration)} (${nanoseconds})`;
  const delay = op.start - op.issued;
  return [
    ["Cycles", cycles],
    [
      op.isTask ? "Ready" : "Issued",
      delay >= 1 && `at ${whole(op.issued)}, ${plural(delay, "cycle")} earlier`,
    ],
  ];
}

function opFacts(op) {
  const siblings = op.site.line?.ops ?? [];
  const late = op.track.delays().find((delay) => delay.op === op);
  const step = (label, title, direction) =>
    button(label, title, () => stepThrough(siblings, direction, { wraps: true }));
  return [
    ["Unit", `${op.track.unit} of ${op.core}`],
    ["Task", op.task && link(() => goTo(op.task), op.task.label)],
    ...timeFacts(op),
    ["Late by", late && `${plural(late.end - late.start, "cycle")}, with nothing left to wait for`],
    [op.kind === "work" ? "Controls" : "On", op.detail],
    ["Loop", op.iteration && linked(op.iteration, op.site.line?.file)],
    ["From", op.site.origin],
    [
      "This line",
      siblings.length > 1 && [
        `op ${whole(siblings.indexOf(op) + 1)} of ${whole(siblings.length)} `,
        html(
          "span",
          { class: "joined" },
          step("‹", "The line's op before", -1),
          step("›", "The line's next op", 1),
        ),
      ],
    ],
  ];
}

function taskFacts(task) {
  const lastEnd = task.awaited.reduce((latest, each) => Math.max(latest, each.end), 0);
  const launch = task.awaited.length > 0 && task.kind === "work" && task.issued - lastEnd;
  return [
    ["Kernel", task.site.origin],
    ["Blocks", task.detail],
    ...timeFacts(task),
    ["Launch", launch >= 1 && `${plural(launch, "cycle")} after the tasks before it`],
  ];
}

function opList(id, title, ops) {
  if (ops.length === 0) return undefined;
  const item = (op) =>
    html(
      "li",
      {},
      link(() => goTo(op), op.label, op.site.place && ` at ${op.site.place}`),
      " ",
      html(
        "span",
        { class: "faint" },
        !op.isTask && `${op.track.unit}${op.core === state.op.core ? "" : ` of ${op.core}`}, `,
        op.kind === "stuck" ? "stuck" : `until ${whole(op.end)}`,
      ),
    );
  const more =
    ops.length > MAX_LISTED &&
    html("li", { class: "faint" }, `and ${whole(ops.length - MAX_LISTED)} more`);
  return [html("h3", {}, title), html("ul", { id }, ops.slice(0, MAX_LISTED).map(item), more)];
}

const lineLink = (line) => link(() => showLine(line), lineName(line));

// Links to the findings that name an op or a line.
function findingLinks(subject) {
  return (run.marks.get(subject) ?? []).slice(0, MAX_LISTED).map(({ finding, place }) =>
    html(
      "p",
      { class: `mark ${finding.severity}` },
      link(() => showFinding(finding), findingName(finding)),
      " ",
      place.label,
    ),
  );
}
