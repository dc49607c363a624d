// The findings, each with its places, its wait-for graph, its tables and its advice.

const MAX_OPEN = 3; // later findings, and notes, start as one line each
const MAX_OPEN_ROWS = 8; // a longer table, or one of several, starts closed
const findingElements = new Map();
const findingName = ({ severity, kind }) => `${severity}[${kind}]`;

function findingsCard() {
  const { findings, moreFindings } = report;
  return (
    findings.length > 0 &&
    card(
      "findings",
      null,
      findings.map(findingElement),
      moreFindings > 0 && note(`${whole(moreFindings)} more findings are in the output of --json.`),
    )
  );
}

function findingElement(finding, position) {
  const { severity, message, places, morePlaces, graph, tables, hint } = finding;
  const file = run?.lines[places[0]?.row]?.file;
  const isOpen = position < MAX_OPEN && (severity === "error" || !run);
  const element = html(
    "details",
    { class: "finding", open: isOpen && "" },
    html("summary", {}, html("b", { class: severity }, findingName(finding)), ": ", message),
    places.map((place) => placeElement(finding, place)),
    morePlaces > 0 && note(`${whole(morePlaces)} more places are in the output of --json.`),
    hint && html("p", {}, html("b", {}, "help"), ": ", advice(hint, file)),
    graph.length > 0 && evidence("Wait-for graph", waitForGraph(graph), false),
    tables.map((table) =>
      evidence(
        table.title || "Table",
        tableElement(table, file),
        tables.length === 1 && table.rows.length <= MAX_OPEN_ROWS,
      ),
    ),
  );
  findingElements.set(finding, element);
  return element;
}

// A command at the end of a hint is selected whole by a click, ready to be copied.
function advice(hint, file) {
  const [words, command] = hint.split(/(?<=run: )(npusim .*)/s);
  return [linked(words, file), command && html("code", { class: "command" }, command)];
}

const evidence = (title, content, isOpen) =>
  html(
    "details",
    { class: "evidence", open: isOpen && "" },
    html("summary", {}, title),
    html("div", { class: "scroll" }, content),
  );

function placeElement(finding, place) {
  const {
    name,
    excerpt: [before, own, after],
    label,
    origin,
    row,
    opCount,
  } = place;
  const isLinked = row !== null || finding.endsRun;
  const others = opCount > 1 && ` (the first of ${whole(opCount)} ops)`;
  return html(
    "div",
    { class: "place" },
    html(
      "div",
      {},
      isLinked ? link(() => showPlace(finding, place), name) : name,
      " ",
      html("span", { class: finding.severity }, label),
      html("span", { class: "faint" }, others, origin && ` from ${origin}`),
    ),
    before + own + after &&
      html("pre", {}, before, html("mark", { class: finding.severity }, own), after),
  );
}

// Shows the op that a place stands for. Where there is none, shows its line and the end of the run.
function showPlace(finding, { row, ops }) {
  const half = viewWidth() / 2;
  const isOutside = finding.endsRun && (run.cycles < state.view[0] || run.cycles > state.view[1]);
  const view = isOutside ? fitted(run.cycles - half, run.cycles + half) : state.view;
  if (ops.length > 0) goTo(run.ops[ops[0]]);
  else update({ op: null, line: run.lines[row] ?? null, view }, { isJump: true });
  showTimeline();
}

function showFinding(finding) {
  const element = findingElements.get(finding);
  element.open = true;
  element.firstChild.focus({ preventScroll: true });
  element.scrollIntoView({ block: "nearest" });
}

// The nodes stand in a column, and each edge is an arc to their right. Red nodes wait for nothing.
function waitForGraph(edges) {
  const nodes = [...new Set(edges.flatMap(([waiter, awaited]) => [waiter, awaited]))];
  const reasons = grouped(edges, ([waiter]) => [waiter]);
  const words = (node) => [...new Set(reasons.get(node)?.map(([, , reason]) => reason))].join("; ");
  const widthOf = (texts) => 16 + 7 * best(texts, (text) => text.length).length;
  const [width, pitch] = [widthOf(nodes), 40];
  const heights = new Map(nodes.map((node, position) => [node, position * pitch + 16]));
  const boxes = nodes.map((node) =>
    svg(
      "g",
      { transform: `translate(1 ${heights.get(node) - 13})` },
      svg("rect", { width, height: 26, rx: 4, class: reasons.has(node) ? "node" : "node root" }),
      svg("text", { x: 8, y: 17 }, node),
      svg("text", { x: width + 76, y: 17, class: "faint" }, words(node)),
    ),
  );
  const arcs = edges.map(([waiter, awaited]) => {
    const [from, to] = [heights.get(waiter) + 5, heights.get(awaited) - 5];
    const reach = width + 30 + Math.min(Math.abs(to - from) / 4, 50);
    return svg("path", {
      class: "arc",
      d:
        `M${width + 1} ${from} C${reach} ${from} ${reach} ${to} ` +
        `${width + 2} ${to} l7 -4 m-7 4 l7 4`,
    });
  });
  const size = { width: width + 80 + widthOf(nodes.map(words)), height: nodes.length * pitch - 6 };
  return svg("svg", { ...size, role: "img", "aria-label": "Wait-for graph" }, boxes, arcs);
}
