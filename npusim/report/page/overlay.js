// Draws what lies over the strips: arrows, the ops that findings and the search name, the selection
// and the end of the run.

const MAX_ARROWS = 400;
const MIN_OUTLINE = 3; // pixels

// An op's box in a frame. One that is stuck goes on for ever.
function boxOf(frame, op) {
  const band = layout.bandOf(op);
  if (!band) return undefined;
  const [left, right] = [frame.x(op.start), frame.x(op.kind === "stuck" ? Infinity : op.end)];
  const grown = Math.max(MIN_OUTLINE - (right - left), 0) / 2;
  return {
    x: left - grown,
    y: frame.y(band),
    width: right - left + 2 * grown,
    height: band.height,
  };
}

const isInFrame = (frame, box) =>
  box &&
  box.x < frame.width &&
  box.x + box.width > 0 &&
  box.y < frame.height &&
  box.y + box.height > 0;

function outline({ pen }, { x, y, width, height }, colour, lineWidth) {
  Object.assign(pen, { strokeStyle: colour, lineWidth });
  pen.strokeRect(x, y, width, height);
}

// An arrow from the end of one op to where it let another go on.
function paintArrow(frame, from, to, colour, lineWidth) {
  const [first, second] = [from, to].map((op) => layout.bandOf(op));
  if (!first || !second) return;
  const point = (cycle, band) => [
    (cycle - frame.from) * frame.scale,
    frame.y(band) + band.height / 2,
  ];
  const tail = point(from.end, first);
  const head = point(to.kind === "wait" ? to.end : to.start, second);
  if (Math.hypot(head[0] - tail[0], head[1] - tail[1]) < 6) return;
  const angle = Math.atan2(head[1] - tail[1], head[0] - tail[0]);
  const barb = (turn) => [
    head[0] - 7 * Math.cos(angle + turn),
    head[1] - 7 * Math.sin(angle + turn),
  ];
  Object.assign(frame.pen, { strokeStyle: colour, fillStyle: colour, lineWidth });
  frame.pen.stroke(new Path2D(`M${tail} L${head}`));
  frame.pen.fill(new Path2D(`M${head} L${barb(0.4)} L${barb(-0.4)} Z`));
}

const arrows = lazy(() =>
  run.ops
    .flatMap((to) => to.awaited.map((from) => ({ from, to })))
    .sort((a, b) => a.from.end - b.from.end),
);

// Draws every arrow that starts in an unfolded row in view, and says whether they were few enough.
function paintArrows(frame, rows) {
  const [first, last] = state.view.map((cycle) =>
    firstAbove(arrows(), cycle, ({ from }) => from.end),
  );
  const open = new Set(rows.filter((row) => !row.isHeading));
  const shown = [];
  for (let at = first; at < last; at++) {
    const arrow = arrows()[at];
    if (open.has(layout.bandOf(arrow.from)?.row) && shown.push(arrow) > MAX_ARROWS) return false;
  }
  for (const { from, to } of shown) paintArrow(frame, from, to, frame.colour("faint"), 1);
  return true;
}

// The ops that led to one being held up, back to the nearest that did any work.
function blockersOf(op) {
  const chain = [];
  for (let link = op.blocker; link && chain.length < 6; link = link.cause) {
    chain.push(link);
    if (link.kind === "work") break;
  }
  return chain;
}

function paintSelection(frame, op) {
  const ink = frame.colour("ink");
  const chain = [op, ...blockersOf(op)];
  const others = op.awaited.filter((each) => !chain.includes(each));
  for (const from of others.slice(0, MAX_ARROWS))
    paintArrow(frame, from, op, frame.colour("faint"), 1);
  for (const to of run.followers().get(op)?.slice(0, MAX_ARROWS) ?? [])
    paintArrow(frame, op, to, frame.colour("faint"), 1);
  const [own, source] = [op, chain.at(-1)].map((each) => boxOf(frame, each));
  if (source && chain.length > 1) {
    outline(frame, source, frame.colour("panel"), 3);
    frame.pen.setLineDash([4, 3]);
    outline(frame, source, ink, 1.5);
    frame.pen.setLineDash([]);
  }
  if (own) outline(frame, own, frame.colour("panel"), 5);
  if (own) outline(frame, own, ink, 2);
  chain.slice(1).forEach((from, index) => paintArrow(frame, from, chain[index], ink, 1.5));
}

// Hatches an op that never ended.
function paintUnfinished(frame, op, box) {
  const { pen } = frame;
  const colour = frame.colour(op.kind === "stuck" ? "error" : "faint");
  const { x, y, width, height } = box;
  const stripes = Array.from(
    { length: (width + height) / 6 + 1 },
    (_, n) => `M${x + 6 * n} ${y} l${-height} ${height}`,
  );
  pen.save();
  pen.clip(new Path2D(`M${x} ${y} h${width} v${height} h${-width} Z`));
  Object.assign(pen, { strokeStyle: colour, lineWidth: 1, globalAlpha: 0.4 });
  pen.stroke(new Path2D(stripes.join(" ")));
  pen.restore();
  outline(frame, box, colour, 1);
  const words = `${op.label} ${op.kind === "stuck" ? "is stuck" : "never ended"}`;
  const right = Math.min(x + width, frame.width) - 6;
  const length = Math.min(pen.measureText(words).width + 1, right - Math.max(x, 0) - 6);
  if (height < 12 || length < 40) return;
  frame.box(frame.colour("panel"), right - length - 2, y + 2, length + 4, height - 4);
  frame.text(colour, words, right - length, y + height / 2 + 0.5, length);
}

const flagged = lazy(() =>
  run.ops.filter((op) => run.marks.has(op) || op.kind === "stuck" || op.kind === "cut"),
);

function paintFindings(frame) {
  for (const op of flagged()) {
    const box = boxOf(frame, op);
    if (!isInFrame(frame, box)) continue;
    if (op.kind === "stuck" || op.kind === "cut") paintUnfinished(frame, op, box);
    if (!severityOf(op)) continue;
    const colour = frame.colour(severityOf(op));
    outline(frame, box, frame.colour("panel"), 4);
    outline(frame, box, colour, 2);
    frame.pen.fillStyle = colour;
    frame.pen.fill(new Path2D(`M${Math.max(box.x, 0) - 4} ${box.y - 4} h9 l-4.5 8 Z`));
  }
}

// `found` has the search's matches in each band.
function paintMatches(frame, rows, found) {
  for (const band of rows.flatMap((row) => row.bands)) {
    frame.each(found.get(band) ?? [], 2, (op) => {
      const { x, y, width, height } = boxOf(frame, op);
      frame.box(frame.colour("match"), x, band.isThin ? y : y - 3, width, band.isThin ? height : 5);
    });
  }
}

// Names the launch, and the cycle at which the kernel stopped if the picture goes on past it.
function paintLandmarks(frame) {
  if (frame.from < run.launch)
    frame.text(frame.colour("faint"), "launch", 6, HEADING / 2, frame.x(run.launch) - 8);
  if (run.status === "ok" && run.end <= run.cycles + 1) return;
  const colour = frame.colour(run.status === "ok" ? "faint" : "error");
  const line = run.lines[report.findings.find((finding) => finding.endsRun)?.places[0]?.row];
  const words =
    { ok: "the kernel ends", fault: line && `fault at ${lineName(line)}` }[run.status] ??
    run.status;
  const x = Math.round(frame.x(run.cycles));
  const width = frame.pen.measureText(words).width + 10;
  const left = x + width > frame.width && x <= frame.width ? x - width : x;
  frame.box(colour, x - 1, 0, 2, frame.height);
  frame.box(colour, left, 3, width, HEADING - 5);
  frame.text(frame.colour("panel"), words, left + 5, HEADING / 2 + 1);
}
