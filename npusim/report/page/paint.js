// Draws the strips of the timeline. Each column of pixels is filled as high as its true share.

const FONT = "11px system-ui, sans-serif";
const MIN_NAMED = 5; // pixels; a narrower op is only a part of its strip's occupancy
const SIGNAL_SPACING = 12; // pixels; signals are drawn only if they have this much room on average

// One frame: a canvas, the cycles and the rows that it shows, and the colours of the theme.
class Frame {
  constructor(canvas, width, height, scroll) {
    Object.assign(this, { width, height, scroll });
    [this.from, this.to] = state.view;
    this.scale = width / (this.to - this.from);
    this.ratio = devicePixelRatio;
    const size = { width: Math.round(width * this.ratio), height: Math.round(height * this.ratio) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    this.columns = size.width;
    this.style = getComputedStyle(canvas);
    this.colours = {};
    this.pen = canvas.getContext("2d");
    this.pen.reset();
    this.pen.scale(this.ratio, this.ratio);
    Object.assign(this.pen, { font: FONT, textBaseline: "middle" });
  }

  x = (cycle) => clamp((cycle - this.from) * this.scale, -50, this.width + 50);
  y = (band) => band.top - this.scroll;
  colour = (name) => (this.colours[name] ??= this.style.getPropertyValue(`--${name}`));
  unitColour = (unit) => this.colour(`unit-${unit}`) || this.colour("unit-S");

  box(colour, x, y, width, height) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }

  // Writes as much of a text as fits a width, unless that is too little to read.
  text(colour, text, x, y, width = Infinity) {
    const fits = Math.floor(text.length * Math.min(width / this.pen.measureText(text).width, 1));
    if (fits < Math.min(text.length, 5)) return;
    this.pen.fillStyle = colour;
    this.pen.fillText(fits < text.length ? `${text.slice(0, fits - 2)}…` : text, x, y);
  }

  // Calls a function for the items in view, which are sorted by start, and for at most two in any
  // `spacing` pixels: the first, and the last, which alone can be wider than that.
  each(items, spacing, draw) {
    const startOf = (item) => item.start;
    let at = Math.max(firstAbove(items, this.from, startOf) - 1, 0);
    while (at < items.length && items[at].start <= this.to) {
      if (items[at].end >= this.from) draw(items[at]);
      const beyond = firstAbove(items, items[at].start + spacing / this.scale, startOf, at + 1);
      at = Math.max(beyond - 1, at + 1);
    }
  }
}

// Fills each column of the screen's own pixels from the bottom, joining those of equal height.
function paintShares(frame, occupancy, colour, top, height) {
  const { pen, ratio } = frame;
  if (occupancy.share(frame.from, frame.to) === 0) return;
  const shares = occupancy.shares(frame.from, frame.to, frame.columns);
  const [bottom, full] = [Math.round((top + height) * ratio), Math.round(height * ratio)];
  pen.save();
  pen.resetTransform();
  pen.fillStyle = colour;
  for (let first = 0, next = 1; first < shares.length; first = next++) {
    while (Math.abs(shares[next] - shares[first]) < 0.002) next++;
    if (shares[first] > 0.001) pen.fillRect(first, bottom, next - first, -shares[first] * full);
  }
  pen.restore();
}

function paintBand(frame, band) {
  const { strip, height } = band;
  const { busy, running, occupied } = strip.layers();
  const [top, solid] = [frame.y(band), frame.unitColour(strip.unit)];
  const pale = `color-mix(in srgb, ${solid} 35%, ${frame.colour("panel")})`;
  if (occupied && !band.isThin) paintShares(frame, occupied, frame.colour("stalled"), top, height);
  if (running) paintShares(frame, running, pale, top, height);
  if (busy) paintShares(frame, busy, solid, top, height);
  if (band.row.group.isTasks) {
    strip
      .laterColours()
      .forEach((tasks, index) =>
        paintShares(frame, tasks, frame.colour(`tasks-${index + 1}`), top, height),
      );
  }
  const beneath = band.isThin ? frame.y(band.row) + HEADING - 2 : top + height + 1;
  if (state.path) paintShares(frame, strip.path(), frame.colour("ink"), beneath, 2);
  if (band.isThin) return;
  frame.each(strip.segments(), MIN_NAMED, (segment) => paintName(frame, segment, band));
  frame.each(strip.delays(), MIN_NAMED, (delay) => paintDelay(frame, delay, band));
  if (strip.signals().length * SIGNAL_SPACING < frame.scale * (run.end - run.launch)) {
    frame.each(strip.signals(), 2, (op) =>
      frame.box(frame.colour("faint"), frame.x(op.start) - 1, top - 3, 2, 3),
    );
  }
}

// A line that leads up to an op that starts late.
function paintDelay(frame, { start, end }, band) {
  const [left, right, middle] = [frame.x(start), frame.x(end), frame.y(band) + (band.height >> 1)];
  if (right - left < MIN_NAMED) return;
  frame.box(frame.colour("late"), left, middle, right - left, 1);
  frame.box(frame.colour("late"), Math.floor(left), middle - 3, 1, 7);
}

// Parts an op from a like one that it touches, and names it, if it is wide enough.
function paintName(frame, { op, start, end, before }, band) {
  const [left, right, top] = [frame.x(start), frame.x(end), frame.y(band)];
  if (right - left < MIN_NAMED) return;
  const busyShare = (...xs) =>
    band.strip.layers().busy?.share(...xs.map((x) => frame.from + x / frame.scale)) ?? 0;
  const seam = Math.floor(left);
  const isFlat = Math.abs(busyShare(seam, seam + 1) - 0.5) > 0.49; // or else a notch shows already
  if (isFlat && before?.op.kind === op.kind && left - frame.x(before.end) < 1) {
    frame.box(frame.colour("seam"), seam, top + 2, 1, band.height - 2);
  }
  const from = Math.max(left, 0) + 4;
  const width = Math.min(right, frame.width) - from - 2;
  if (width < 20) return;
  const isSolid = busyShare(from, from + Math.min(width, 6.5 * op.label.length)) > 0.6;
  const colour = isSolid ? "#fff" : frame.colour(op.kind === "wait" ? "faint" : "ink");
  frame.text(colour, op.label, from, top + band.height / 2 + 0.5, width);
}

// The cycles at which the ruler has its ticks.
function ticks({ from, to, scale }) {
  const least = Math.max((40 + 7 * whole(to).length) / scale, 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * [1, 2, 5, 10].find((times) => decade * times >= least);
  const first = Math.ceil(from / step);
  return Array.from(
    { length: Math.floor(to / step) - first + 1 },
    (_, index) => (first + index) * step,
  );
}

function paintRows(frame) {
  const rows = layout.between(frame.scroll, frame.scroll + frame.height);
  for (const row of rows.filter((each) => each.isHeading)) {
    frame.box(frame.colour("shade"), 0, frame.y(row), frame.width, row.height);
    frame.box(frame.colour("rule"), 0, frame.y(row), frame.width, 1);
  }
  for (const cycle of ticks(frame))
    frame.box(frame.colour("grid"), Math.round(frame.x(cycle)), 0, 1, frame.height);
  if (frame.from < run.launch)
    frame.box(frame.colour("grid"), 0, 0, frame.x(run.launch), frame.height);
  for (const band of rows.flatMap((row) => row.bands)) paintBand(frame, band);
  return rows;
}

// The ticks, the launch, and a thumb that shows which part of the run is in view.
function paintRuler(frame) {
  const { width, height } = frame;
  for (const cycle of ticks(frame)) {
    const x = Math.round(frame.x(cycle));
    frame.box(frame.colour("rule"), x, 6, 1, height - 6);
    frame.text(frame.colour("faint"), whole(cycle), x + 4, height - 9);
  }
  const [left, right] = [frame.from, frame.to].map(
    (cycle) => clamp((cycle - run.launch) / (run.end - run.launch), 0, 1) * width,
  );
  if (right - left < width - 1) {
    frame.box(frame.colour("grid"), 0, 0, width, 3);
    frame.box(frame.colour("accent"), Math.min(left, width - 4), 0, Math.max(right - left, 4), 3);
  }
}
