// The page, top to bottom.

function headline() {
  const failed = run.status !== "ok" || run.findings.some((each) => each.severity === "error");
  const status = failed && run.status === "ok" ? "failed" : run.status;
  const facts = ` on ${run.machine}: ${whole(run.cycles)} cycles, ${run.time_us.toFixed(2)} us`;
  return html("header", {},
    html("h1", {}, run.kernel),
    html("p", {}, html("b", { class: failed ? "error" : "ok" }, status), facts),
    run.profile && html("p", {}, run.profile.verdict));
}

function excerpt({ path, line, pc, symbol, text, label, origin }) {
  const place = pc === null ? `${path}:${line ?? ""}` : `0x${pc.toString(16)} ${symbol ?? ""}`;
  const notes = [place, label, origin && `from ${origin}`].filter(Boolean).join("  ");
  return html("pre", {}, html("span", { class: "faint" }, notes), text && `\n    ${text.trim()}`);
}

function finding({ severity, kind, message, count, locations, graph, tables, hint }) {
  const times = count > 1 ? ` (${whole(count)} times)` : "";
  return html("div", { class: "finding" },
    html("p", {}, html("b", { class: severity }, `${severity}[${kind}] `), message + times),
    locations.map(excerpt),
    graph.length > 0 && [html("h3", {}, "Wait-for graph"), waitForGraph(graph)],
    tables.flatMap(({ title, columns, rows }) =>
      [html("h3", {}, title), html("div", { class: "scroll code" }, table(columns, rows))]),
    hint && html("p", {}, html("b", {}, "help "), hint));
}

function tasks() {
  const { title, columns, rows } = run.task_table;
  return section(title, html("p", {}, run.task_path), html("div", { class: "scroll" }, table(columns, rows)));
}

function units() {
  const rows = run.units.map(({ name, ops }, index) => {
    const shares = run.shares[index];
    return [name, ops, ...shares.map(percent), bar(...shares)];
  });
  return section("Units", table(["unit", "ops", "busy", "stalled", ""], rows));
}

function listing() {
  const most = run.listing.reduce((top, row) => Math.max(top, row[4] ?? 0), 1);
  const rows = run.listing.map(([place, text, ops, cycles, critical]) =>
    [place, ops, cycles, critical || null, critical ? bar(critical / most) : null, text]);
  const columns = ["", "ops", "cycles", "on the critical path", "", ""];
  const box = html("div", { class: "scroll code" }, table(columns, rows));
  const hottest = box.firstChild.rows[run.listing.findIndex((row) => row[4] === most) + 1];
  requestAnimationFrame(() => (box.scrollTop = hottest.offsetTop - 120));
  return section("Source", box);
}

const timeline = run.timeline.start.length > 0 && new Timeline(run.timeline);
document.title = `${run.kernel} - npusim`;
filled(document.querySelector("main"), {}, [
  headline(),
  run.findings.length > 0 && section("Findings", run.findings.map(finding)),
  timeline?.element,
  run.task_table && tasks(),
  html("div", { class: "row" },
    run.units.length > 0 && units(),
    run.lifetimes.length > 0 && section("Buffer occupancy, first block", occupancyChart()),
    run.roofline && section("Roofline", rooflineChart())),
  run.listing.length > 0 && listing(),
]);
