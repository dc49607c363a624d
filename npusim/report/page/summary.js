// The headline, the paragraphs and the tables. Their words are the terminal's, with links added.

const NAMES = /(\bline \d+\b|\b0x[0-9a-f]+\b|(?<![^\s,(])[^\s,(]+(?:\.pto:|#)\d+)/;

// Turns each line, address and task that a text names into a link. `line 7` is a line of `file`.
function linked(text, file) {
  return text.split(NAMES).map((part, index) => {
    const name = file ? part.replace(/^line /, () => file.prefix) : part;
    const subject = index % 2 === 1 && run?.named().get(name);
    const show = () => {
      (subject.isTask ? goTo : goToLine)(subject);
      if (state.op) showTimeline();
      else showLine(subject);
    };
    return subject ? link(show, part) : part;
  });
}

function tableElement({ columns, numeric, rows }, file) {
  const cell = (tag, content, column) =>
    html(
      tag,
      { class: numeric[column] && "number" },
      typeof content === "string" ? linked(content, file) : content,
    );
  const row = (tag, cells) =>
    html(
      "tr",
      {},
      cells.map((content, column) => cell(tag, content, column)),
    );
  return html(
    "table",
    {},
    html("thead", {}, row("th", columns)),
    html(
      "tbody",
      {},
      rows.map((cells) => row("td", cells)),
    ),
  );
}

// The table of units, with drawn bars for the terminal's typed ones.
function withBars(table) {
  const [busy, stalled, typed] = ["busy", "stalled", ""].map((name) => table.columns.indexOf(name));
  const drawn = (cells) => bar(parseFloat(cells[busy]) / 100, parseFloat(cells[stalled]) / 100);
  return { ...table, rows: table.rows.map((cells) => cells.with(typed, drawn(cells))) };
}

// Stresses the word that opens a line, such as `slow[idle-cores]` or `help`, as a finding does.
function paragraph(text) {
  return text
    .split(/(?<=^ *)(\w+\[[\w-]+\]|help)(?=:)/m)
    .map((part, index) =>
      index % 2 === 0 ? linked(part) : html("b", { class: part !== "help" && "warning" }, part),
    );
}

function pageHeader() {
  const { headlines, command, sections = {} } = report;
  const line = ([subject, outcome, caveat, facts], position) =>
    html(
      position === 0 ? "h1" : "p",
      { class: "headline" },
      subject,
      html("span", { class: `outcome ${outcome === "ok" ? "ok" : "error"}` }, outcome),
      html("span", { class: "warning" }, caveat),
      html("span", { class: "facts" }, facts),
    );
  const paragraphs = Object.entries(sections).filter(([, part]) => typeof part === "string");
  return html(
    "header",
    {},
    headlines.map(line),
    command && html("p", { id: "command" }, html("code", {}, command)),
    paragraphs.map(([name, text]) =>
      html("p", { class: "verdict", "data-section": name }, paragraph(text)),
    ),
  );
}

// What the page adds to some of the terminal's tables. Any other is shown as it is.
const TABLES = {
  units: {
    title: "Units",
    note: () =>
      note(
        "Ops are summed over the cores. Shares are of the run without its launch, " +
          "averaged over the cores that ran, even those that found no work.",
        run.drain > 0 && " For SDMA, the run lasts until its engines have drained.",
      ),
  },
  waits: {
    note: () =>
      note(
        "A unit stood idle for so many cycles. Waits on different units overlap, " +
          "so they can add up to more than the run.",
      ),
  },
  tasks: {
    note: () =>
      note(
        "Critical is a task's part of the critical path, with its launch. " +
          "Select a task to open its kernel.",
      ),
  },
};

// The tables stand in one column, beside the charts.
function summaryCards() {
  const { sections, buffers, roofline, output } = report;
  const shown = (name) => {
    const table = name === "units" ? withBars(sections[name]) : sections[name];
    return html("div", { class: "scroll", "data-section": name }, tableElement(table));
  };
  const names = Object.keys(sections).filter(
    (name) => typeof sections[name] !== "string" && name !== "buffers",
  );
  const tables = names.map((name) =>
    card(
      name,
      sections[name].title || (TABLES[name]?.title ?? name),
      shown(name),
      TABLES[name]?.note(),
    ),
  );
  const printed = output && card("output", "Output", html("pre", { class: "scroll" }, output));
  return html(
    "div",
    { class: "cards" },
    (tables.length > 0 || printed) && html("div", { class: "tables" }, tables, printed),
    (sections.buffers || buffers.length > 0) &&
      card("buffers", "Buffers", sections.buffers && shown("buffers"), bufferCharts()),
    roofline && card("roofline", "Roofline", rooflineChart(roofline)),
  );
}
