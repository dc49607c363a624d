// The source, with each line's ops and cycles. Its rows are made a chunk at a time, as they come
// near the view, so a file of any length opens at once.

const LINE_HEIGHT = 20; // pixels
const CHUNK = 200;
const EAGER_CHUNKS = 5; // so that the browser's own search finds any line of a usual kernel
const TOKENS = /(\/\/.*)|((?<![!#\w])(?:pto|scf|func)\.[\w.]+|^\s*(?:C\.)?BSTART\S*)/;

class SourceView {
  body = html("div", { class: "lines" });
  picker = html(
    "select",
    { "aria-label": "Kernel", onchange: () => this.open(run.files[this.picker.selectedIndex]) },
    run.files.map((file) => html("option", {}, file.path)),
  );
  rows = new Map(); // the element of each line that has one

  constructor() {
    const heading = (name, title) => html("span", { title }, name);
    const head = html(
      "div",
      { class: "line head" },
      heading(""),
      heading("ops", "How many ops the line made, on all the cores"),
      heading("cycles", "The durations of its ops, added up over all the cores"),
      heading("critical", "Its cycles on the critical path"),
    );
    this.scroller = html("div", { class: "source", tabindex: 0 }, head, this.body);
    this.element = card(
      "source",
      null,
      html(
        "div",
        { class: "toolbar" },
        html("h2", {}, "Source"),
        run.files.length > 1
          ? this.picker
          : html("span", { class: "faint path" }, run.files[0].path),
      ),
      this.scroller,
      note(
        `Ops and cycles are summed over the cores${run.tasks.length > 0 ? " and tasks" : ""}, ` +
          "so they can exceed the run. " +
          "Critical is a line's part of the critical path.",
      ),
    );
    this.linesOf = grouped(run.lines, (line) => [line.file]);
    this.hottest = best(run.lines, (line) => line.critical);
    this.watcher = new IntersectionObserver(
      (entries) => entries.forEach((entry) => entry.isIntersecting && entry.target.fill()),
      { root: this.scroller, rootMargin: "1000px" },
    );
  }

  // Starts at the selected line, or else at the gravest finding or the costliest line.
  start() {
    const marked = [...run.marks].find(
      ([subject, [{ finding }]]) => subject.file && finding.severity !== "note",
    );
    this.reveal(marked?.[0] ?? this.hottest);
    watch(["line"], () => {
      this.body.querySelector(".selected")?.classList.remove("selected");
      if (state.line) this.reveal(state.line).classList.add("selected");
    });
    watch(["op"], () => {
      const file = state.op?.isTask && run.files.find(({ path }) => path === state.op.site.origin);
      if (file && !state.line)
        this.reveal(
          best(this.linesOf.get(file), (line) => line.critical || line.ops.length / run.ops.length),
        );
    });
    watch(["search"], () =>
      this.rows.forEach((row, line) => row.classList.toggle("match", isMatch(line))),
    );
  }

  open(file) {
    const lines = this.linesOf.get(file);
    this.file = file;
    this.picker.selectedIndex = run.files.indexOf(file);
    this.rows.clear();
    this.watcher.disconnect();
    this.chunks = Array.from({ length: Math.ceil(lines.length / CHUNK) }, (_, number) => {
      const own = lines.slice(number * CHUNK, (number + 1) * CHUNK);
      const chunk = html("div", { style: `height:${own.length * LINE_HEIGHT}px` });
      chunk.fill = lazy(() =>
        filled(
          chunk,
          {},
          own.map((line) => this.row(line)),
        ),
      );
      this.watcher.observe(chunk);
      return number < EAGER_CHUNKS ? chunk.fill() : chunk;
    });
    refill(this.body, this.chunks);
    const widest = best(lines, (line) => line.label.length).label.length;
    this.scroller.style.setProperty("--label", `${widest + 3}ch`);
  }

  // Scrolls a line into view, and gives its element.
  reveal(line) {
    if (line.file !== this.file) this.open(line.file);
    this.chunks[Math.floor(line.index / CHUNK)].fill();
    const { scrollTop, clientHeight } = this.scroller;
    const top = line.index * LINE_HEIGHT;
    const isHidden = top < scrollTop || top + 2 * LINE_HEIGHT > scrollTop + clientHeight;
    if (isHidden) this.scroller.scrollTop = top - clientHeight / 3;
    return this.rows.get(line);
  }

  row(line) {
    const ran = line.ops.filter((op) => op.kind !== "stuck" && op.kind !== "cut");
    const cycles = ran.reduce((sum, op) => sum + op.duration, 0);
    const stuck = line.ops.some((op) => op.kind === "stuck");
    const marks = run.marks.get(line) ?? [];
    const classes = [
      "line",
      stuck ? "error" : marks[0]?.finding.severity,
      isMatch(line) && "match",
      line === state.line && "selected",
    ];
    const heat = `--heat:${(100 * line.critical) / (this.hottest.critical || 1)}%`;
    const row = html(
      "div",
      {
        class: classes.filter(Boolean).join(" "),
        "data-label": line.label,
        onclick: (event) => chooseLine(line, event),
      },
      html("span", {}, line.label),
      html("span", {}, ran.length > 0 && whole(ran.length)),
      html("span", {}, ran.length > 0 && whole(cycles)),
      html("span", { class: "heat", style: heat }, line.critical > 0 && whole(line.critical)),
      html(
        "code",
        {},
        highlighted(line.text),
        [...new Set(marks.map(({ finding }) => finding))].slice(0, 3).map((finding) =>
          html(
            "span",
            { class: `badge ${finding.severity}` },
            link(() => showFinding(finding), findingName(finding)),
          ),
        ),
        stuck && marks.length === 0 && html("span", { class: "badge error" }, "stuck"),
      ),
    );
    this.rows.set(line, row);
    return row;
  }
}

function highlighted(text) {
  const classes = [null, "comment", "name"];
  return text
    .split(TOKENS)
    .map((part, index) =>
      part && classes[index % 3] ? html("span", { class: classes[index % 3] }, part) : part,
    );
}

function isMatch(line) {
  const words = state.search.toLowerCase().split(/\s+/).filter(Boolean);
  return words.length > 0 && words.every((word) => line.text.toLowerCase().includes(word));
}

// A click selects one of a line's ops, and each further click the next.
function chooseLine(line, event) {
  if (event.target.closest("button") || !getSelection().isCollapsed) return;
  if (line === state.op?.site.line) stepThrough(line.ops, 1, { wraps: true });
  else goToLine(line);
}
