// The timeline: a row for each unit of each core. A frame costs time by pixels, not by ops.

const ROW = 20;
const AXIS = 22;
const GUTTER = 170;
const MAX_HEIGHT = 560;
const MAX_ARROWS = 150;
const PIPE_ORDER = ["S", "scalar", "MTE2", "tlsu", "MTE1", "M", "V", "vector", "cube", "FIX", "MTE3"];

// The first position in `items` whose `key` is above `value`.
function firstAbove(items, key, value, low = 0) {
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key(items[middle]) > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

class Timeline {
  constructor(data) {
    this.data = data;
    this.rows = this.arrange();
    this.total = data.end.reduce((a, b) => Math.max(a, b), 1);
    this.origin = run.launch_cycles;
    this.waits = data.labels.map(([, , , isWait]) => isWait);
    this.arrows = data.arrows.sort((a, b) => data.end[a[0]] - data.end[b[0]]);
    this.canvas = html("canvas");
    const tall = html("div", { style: `height:${AXIS + this.rows.length * ROW}px` }, this.canvas);
    this.scroller = html("div", { class: "tracks" }, tall);
    this.showArrows = html("input", { type: "checkbox", checked: "" });
    this.showPath = html("input", { type: "checkbox", checked: "" });
    this.reset = html("button", {}, "Whole run");
    const help = "Scroll on the ops to zoom, drag to pan. Pale bars are waits.";
    const controls = html("div", { class: "controls" },
      this.reset,
      html("label", {}, this.showArrows, " Sync arrows (when zoomed in)"),
      html("label", {}, this.showPath, " Critical path"),
      html("span", { class: "faint" }, help));
    this.element = section("Timeline", controls, this.scroller);
    this.listen();
    this.look(this.origin, this.total);
  }

  // Rows in reading order. Each keeps its ops sorted by their ends.
  arrange() {
    const { tracks, track, end } = this.data;
    const rows = tracks.map(([core, unit]) => ({ core, unit, ops: [] }));
    track.forEach((row, op) => rows[row].ops.push(op));
    const rank = (row) => PIPE_ORDER.indexOf(row.unit);
    const byCore = new Intl.Collator("en", { numeric: true }).compare;
    const sorted = [...rows].sort((a, b) => byCore(a.core, b.core) || rank(a) - rank(b));
    const units = [...new Set(sorted.map((row) => row.unit))];
    sorted.forEach((row, position) => {
      row.position = position;
      row.colour = PALETTE[units.indexOf(row.unit) % PALETTE.length];
      row.ops.sort((a, b) => end[a] - end[b]);
    });
    this.rowOf = (op) => rows[track[op]];
    return sorted;
  }

  listen() {
    const { canvas } = this;
    const redraw = () => this.look(this.from, this.to);
    this.reset.onclick = () => this.look(this.origin, this.total);
    this.showArrows.onchange = this.showPath.onchange = this.scroller.onscroll = redraw;
    addEventListener("resize", redraw);
    canvas.onwheel = (event) => {
      if (event.offsetX < GUTTER) return;
      event.preventDefault();
      const pivot = this.cycleAt(event.offsetX);
      const factor = Math.exp(event.deltaY / 400);
      if ((this.to - this.from) * factor < 4) return;
      this.look(pivot + (this.from - pivot) * factor, pivot + (this.to - pivot) * factor);
    };
    canvas.onpointermove = (event) => {
      this.describe(event);
      if (!event.buttons) return;
      const wanted = -event.movementX / this.scale;
      const shift = Math.min(Math.max(wanted, this.origin - this.from), this.total - this.to);
      this.look(this.from + shift, this.to + shift);
    };
    canvas.onpointerleave = () => (document.getElementById("tip").hidden = true);
  }

  look(from, to) {
    this.from = Math.max(from, this.origin);
    this.to = Math.max(Math.min(to, this.total), this.from + 1);
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  x = (cycle) => GUTTER + (cycle - this.from) * this.scale;
  y = (row) => AXIS + row.position * ROW - this.scroller.scrollTop;
  cycleAt = (x) => this.from + (x - GUTTER) / this.scale;

  describe(event) {
    const { start, end, label, labels } = this.data;
    const row = this.rows[Math.floor((event.offsetY - AXIS + this.scroller.scrollTop) / ROW)];
    const cycle = this.cycleAt(event.offsetX);
    const op = row?.ops[firstAbove(row.ops, (each) => end[each], cycle - 1 / this.scale)];
    const tip = document.getElementById("tip");
    tip.hidden = op === undefined || event.offsetX < GUTTER || start[op] > cycle + 1 / this.scale;
    if (tip.hidden) return;
    const [name, place, detail] = labels[label[op]];
    const span = `cycles ${whole(start[op])} to ${whole(end[op])} (${whole(end[op] - start[op])})`;
    tip.textContent = `${name} at ${place}\n${span}\n${detail}`.trim();
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - 260)}px`;
    tip.style.top = `${event.clientY + 14}px`;
  }

  draw() {
    this.frame = null;
    const { canvas } = this;
    const width = this.scroller.clientWidth;
    const height = Math.min(MAX_HEIGHT, AXIS + this.rows.length * ROW);
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    this.scale = (width - GUTTER) / (this.to - this.from);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    const visible = this.rows.filter((row) => this.y(row) > 0 && this.y(row) < height);
    visible.forEach((row) => this.drawOps(pen, row));
    if (this.showArrows.checked) this.drawArrows(pen);
    if (this.showPath.checked) this.drawPath(pen);
    pen.clearRect(0, 0, GUTTER, height);
    visible.forEach((row) => this.drawName(pen, row, width));
    this.drawAxis(pen, width);
  }

  drawOps(pen, row) {
    const { start, end, label, labels } = this.data;
    const y = this.y(row);
    const endOf = (op) => end[op];
    let drawn = this.from;
    let position = firstAbove(row.ops, endOf, drawn);
    for (; position < row.ops.length && drawn < this.to; ) {
      const op = row.ops[position];
      const left = this.x(Math.max(start[op], drawn));
      const width = this.x(Math.min(end[op], this.to)) - left;
      pen.fillStyle = row.colour + (this.waits[label[op]] ? "2e" : "ff");
      pen.fillRect(left, y + 2, width > 3 ? width - 1 : Math.max(width, 1), ROW - 4);
      const name = labels[label[op]][0].replace("pto.", "");
      if (width > 6.5 * name.length + 6) {
        pen.fillStyle = this.waits[label[op]] ? "#667085" : "#fff";
        pen.fillText(name, left + 3, y + 14);
      }
      drawn = end[op];
      position = firstAbove(row.ops, endOf, drawn + 0.5 / this.scale, position + 1);
    }
  }

  drawArrows(pen) {
    const { start, end, label } = this.data;
    const sent = ([from]) => end[from];
    const first = firstAbove(this.arrows, sent, this.from);
    const last = firstAbove(this.arrows, sent, this.to);
    if (last - first > MAX_ARROWS) return;
    pen.strokeStyle = pen.fillStyle = "#1d243099";
    for (const [from, to] of this.arrows.slice(first, last)) {
      const tail = [this.x(end[from]), this.y(this.rowOf(from)) + ROW / 2];
      const head = [this.x((this.waits[label[to]] ? end : start)[to]), this.y(this.rowOf(to)) + ROW / 2];
      const angle = Math.atan2(head[1] - tail[1], head[0] - tail[0]);
      const barb = (turn) => [head[0] - 6 * Math.cos(angle + turn), head[1] - 6 * Math.sin(angle + turn)];
      pen.stroke(new Path2D(`M${tail} L${head}`));
      pen.fill(new Path2D(`M${head} L${barb(0.4)} L${barb(-0.4)} Z`));
    }
  }

  drawPath(pen) {
    const { start, end, label, critical } = this.data;
    const endOf = (op) => end[op];
    pen.fillStyle = RED;
    let drawn = this.from;
    let position = firstAbove(critical, endOf, drawn);
    while (position < critical.length && drawn < this.to) {
      const op = critical[position];
      const left = this.x(Math.max(start[op], drawn));
      const width = Math.max(this.x(Math.min(end[op], this.to)) - left, 1);
      if (!this.waits[label[op]]) pen.fillRect(left, this.y(this.rowOf(op)) + ROW - 4, width, 3);
      drawn = end[op];
      position = firstAbove(critical, endOf, drawn + 0.5 / this.scale, position + 1);
    }
  }

  drawName(pen, row, width) {
    const y = this.y(row);
    pen.fillStyle = "#1d2430";
    pen.fillText(row.unit, GUTTER - 44, y + 13, 40);
    if (this.rows[row.position - 1]?.core === row.core) return;
    pen.fillText(row.core, 0, y + 13, GUTTER - 50);
    pen.fillStyle = RULE;
    pen.fillRect(0, y, width, 1);
  }

  drawAxis(pen, width) {
    pen.clearRect(0, 0, width, AXIS);
    pen.fillStyle = "#667085";
    pen.fillText("cycle", 0, 13);
    const least = Math.max(90 / this.scale, 1);
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * [1, 2, 5, 10].find((times) => decade * times >= least);
    for (let cycle = Math.ceil(this.from / step) * step; cycle < this.to; cycle += step) {
      pen.fillRect(this.x(cycle), 4, 1, AXIS - 6);
      pen.fillText(whole(cycle), this.x(cycle) + 4, 13);
    }
  }
}
