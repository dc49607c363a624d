// Lays out the page, and moves the reader between its parts.

let timeline, source;

function showTimeline() {
  timeline.scroller.focus({ preventScroll: true });
  document.getElementById("workspace").scrollIntoView({ block: "start" });
}

function showLine(line) {
  source.reveal(line);
  source.scroller.focus({ preventScroll: true });
  source.scroller.scrollIntoView({ block: "nearest" });
}

function workspace() {
  restore();
  watch(ARRANGEMENT, () => (layout = new Layout()));
  watch(["task", "filter", "search"], () => (matches = findMatches()));
  timeline = new Timeline();
  source = run.files.length > 0 ? new SourceView() : undefined;
  addEventListener("popstate", restore);
  addEventListener("keydown", press);
  return html(
    "div",
    { id: "workspace" },
    timeline.element,
    html("div", { class: "inspector" }, detailsPanel(), source?.element),
  );
}

const [subject, outcome] = report.headlines[0];
document.title = `${subject}${outcome} - npusim`;
filled(document.querySelector("main"), {}, [
  pageHeader(),
  findingsCard(),
  run && [workspace(), summaryCards()],
]);
source?.start();
timeline?.draw();
