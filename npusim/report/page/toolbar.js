// The controls above the timeline, and the legend below it.

function toolbar(status) {
  return html(
    "div",
    { class: "toolbar" },
    html("h2", {}, "Timeline"),
    openTaskChip(),
    html(
      "span",
      { class: "joined" },
      button("+", "Zoom in (W)", () => zoom(0.5)),
      button("−", "Zoom out (S)", () => zoom(2)),
      button("Fit", "Show the whole run (0)", showWhole),
    ),
    searchBox(),
    textField("filter", "Filter cores, units"),
    button("Fold", "Fold or unfold all the cores (C)", toggleAllFolds),
    run.path.length > 0 && checkbox("path", "Critical path"),
    checkbox("arrows", "All arrows"),
    html("span", { class: "spacer" }),
    status,
    button("?", "Keys (?)", showKeys),
  );
}

function openTaskChip() {
  const chip = html("button", {
    class: "chip",
    title: "Back to all the tasks (Esc)",
    onclick: closeTask,
  });
  watch(["task"], () =>
    Object.assign(chip, { hidden: !state.task, textContent: `${state.task?.label ?? ""} ✕` }),
  );
  return chip;
}

function textField(name, placeholder) {
  const input = html("input", {
    id: name,
    type: "search",
    placeholder,
    "aria-label": placeholder,
    spellcheck: "false",
  });
  input.oninput = () => update({ [name]: input.value });
  watch([name], () => (input.value = state[name]));
  return input;
}

function searchBox() {
  const input = textField("search", "Search ops (/)");
  const count = html("span", { id: "matches", class: "faint" });
  input.onkeydown = (event) => {
    if (event.key === "Enter") stepThrough(matches, event.shiftKey ? -1 : 1, { wraps: true });
  };
  watch(["search", "filter", "task", "op"], () => {
    const at = matches.indexOf(state.op);
    const found =
      at < 0 ? plural(matches.length, "op") : `${whole(at + 1)} of ${whole(matches.length)}`;
    Object.assign(count, { hidden: !state.search.trim(), textContent: found });
  });
  return [input, count];
}

function checkbox(name, label) {
  const input = html("input", {
    id: name,
    type: "checkbox",
    onchange: () => update({ [name]: input.checked }),
  });
  watch([name], () => (input.checked = state[name]));
  return html("label", {}, input, label);
}

function legend() {
  const key = (name, words) => html("span", {}, html("i", { class: `swatch ${name}` }), words);
  const hasLatency = run.tracks.some((track) => track.hasLatency);
  const launch =
    run.launch > 0 &&
    `The first ${plural(run.launch, "cycle")} are the launch, which the shares leave out. `;
  return [
    html(
      "p",
      { class: "legend" },
      key("busy", "busy"),
      hasLatency && key("running", "in flight, with the busiest port free"),
      key("stalled", "stalled: waiting for another unit"),
      run.tasks.length > 0 && key("late", "a task's launch"),
      run.tracks.some((track) => track !== run.tasks[0]?.track && track.delays().length > 0) &&
        key("late", "a late start: a core's first access to a buffer, or --schedule"),
      run.path.length > 0 &&
        key(
          "path",
          "critical path: the chain of ops, each held up by the one before, that ends last",
        ),
      flagged().some(severityOf) && key("marked", "named by a finding, or stuck"),
    ),
    note(
      launch,
      "Where ops are narrower than a pixel, the height of a bar is their share of it.",
      run.status === "fault" &&
        " The scalar unit runs ahead, so ops that it had issued " +
          "before the fault may never have started.",
    ),
  ];
}
