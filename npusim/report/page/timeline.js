// The timeline: a ruler, the names of the rows, the canvas beside them, and what the pointer does.

const RULER = 24; // pixels
const REACH = 3; // how many pixels from an op a click may be
const PREFERENCE = { stuck: 0, cut: 0, work: 0, wait: 1, signal: 2 };

class Timeline {
  ruler = html("canvas", { class: "ruler", title: "Drag to zoom to a range" });
  canvas = html("canvas", {
    class: "strips",
    role: "img",
    "aria-label": "The ops of each unit over time",
  });
  names = html("div", { class: "names" });
  scroller = html(
    "div",
    { class: "tracks", tabindex: 0 },
    this.names,
    html("div", {}, this.canvas),
  );
  tip = html("div", { id: "tip", hidden: "" });
  status = html("span", { class: "faint", role: "status" });
  pointer = undefined; // the cycle under the pointer, while it is over the canvas
  pending = undefined; // the op to scroll to in the next frame
  range = undefined; // the cycles that are being dragged over

  constructor() {
    const corner = html(
      "div",
      { class: "corner" },
      "cycle",
      html("span", { title: "The share of the cycles in view" }, "busy"),
    );
    this.element = card(
      "timeline",
      null,
      toolbar(this.status),
      html("div", { class: "axis" }, corner, this.ruler),
      this.scroller,
      legend(),
      this.tip,
    );
    watch(ARRANGEMENT, () => this.nameRows());
    watch([...ARRANGEMENT, "search"], () => {
      this.found = grouped(matches, (op) => [layout.bandOf(op)]);
    });
    watch(["op"], () => (this.pending = state.op));
    watch(Object.keys(FIELDS), () => this.redraw());
    const longest = best(groups(), (group) => group.name.length)?.name.length ?? 0;
    this.element.style.setProperty("--longest-name", longest);
    this.listen();
  }

  nameRows() {
    const focused =
      this.names.contains(document.activeElement) && document.activeElement.dataset.key;
    refill(
      this.names,
      layout.rows.map((row) => (row.element = nameOf(row))),
    );
    if (layout.rows.length === 0)
      this.names.append(note(run.tracks.length > 0 ? "No row fits the filter." : "No op ran."));
    if (focused)
      this.names.querySelector(`[data-key="${focused}"]`)?.focus({ preventScroll: true });
  }

  // Scrolls to an op that has just been selected, now that its row is laid out.
  scrollToPending() {
    const { scroller } = this;
    const row = this.pending && layout.bandOf(this.pending)?.row;
    this.pending = undefined;
    if (!row) return;
    const spare = scroller.clientHeight - row.height;
    const isHidden = row.top < scroller.scrollTop || row.top > scroller.scrollTop + spare;
    if (isHidden) scroller.scrollTop = row.top - spare / 2;
  }

  redraw() {
    this.request ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.request);
    this.request = undefined;
    this.scrollToPending();
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    const width = Math.max(clientWidth - this.names.offsetWidth, 1);
    const frame = new Frame(this.canvas, width, clientHeight, scrollTop);
    const rows = paintRows(frame);
    const showsArrows = !state.arrows || paintArrows(frame, rows);
    paintMatches(frame, rows, this.found);
    paintLandmarks(frame);
    paintFindings(frame);
    if (state.op) paintSelection(frame, state.op);
    if (this.range) {
      const [left, right] = this.range.map(frame.x);
      frame.box(frame.colour("chosen"), left, 0, right - left, frame.height);
    }
    paintRuler(new Frame(this.ruler, width, RULER, 0));
    for (const { strip, element } of rows.filter((row) => row.strip && !row.group.isTasks)) {
      element.lastChild.textContent = percent(run.busyShare(strip, state.view));
    }
    const [from, to] = this.range ?? state.view;
    this.status.textContent =
      (showsArrows ? "" : "Zoom in for arrows. ") + plural(to - from, "cycle");
  }

  cycleAt(event) {
    const { left, width } = this.canvas.getBoundingClientRect();
    return state.view[0] + ((event.clientX - left) / width) * viewWidth();
  }

  // The op under the pointer, or else the one that is waiting to start there. Work comes before
  // the waits that it hides, and the latest first.
  opAt(event) {
    const { top, width } = this.canvas.getBoundingClientRect();
    const band = layout.bandAt(event.clientY - top + this.scroller.scrollTop);
    const [cycle, reach] = [this.cycleAt(event), (REACH * viewWidth()) / width];
    const distance = (op) =>
      Math.max(op.start - cycle, op.kind === "stuck" ? 0 : cycle - op.end, 0);
    const near = band?.strip.ops.filter((op) => distance(op) <= reach).reverse() ?? [];
    const isWaiting = (op) => (op.isTask ? op.ready : op.issued) <= cycle && cycle < op.start;
    const nearest = best(near, (op) => -PREFERENCE[op.kind] - distance(op) / reach / 2);
    return nearest ?? band?.strip.ops.find((op) => op.kind !== "signal" && isWaiting(op));
  }

  listen() {
    const { canvas, ruler, scroller } = this;
    new ResizeObserver(() => this.redraw()).observe(scroller);
    matchMedia("(prefers-color-scheme: dark)").onchange = scroller.onscroll = () => this.redraw();
    canvas.onwheel = ruler.onwheel = (event) => this.turnWheel(event);
    ruler.onpointerdown = (event) => this.dragRange(event);
    canvas.onpointerdown = (event) =>
      event.shiftKey ? this.dragRange(event) : this.dragView(event);
    canvas.onpointermove = (event) => this.hover(event);
    canvas.onpointerleave = () => ([this.pointer, this.tip.hidden] = [undefined, true]);
    canvas.ondblclick = () => (state.op?.isTask ? openTask(state.op) : zoomToSelection());
  }

  turnWheel(event) {
    const isSideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.ctrlKey || event.metaKey)
      zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), this.cycleAt(event));
    else if (isSideways) pan((event.deltaX || event.deltaY) / this.canvas.clientWidth);
    else return;
    event.preventDefault();
  }

  // A drag pans, and a click selects.
  dragView(down) {
    const [view, scroll] = [state.view, this.scroller.scrollTop];
    const move = (event) => {
      const shift = ((down.clientX - event.clientX) / this.canvas.clientWidth) * viewWidth();
      this.scroller.scrollTop = scroll + down.clientY - event.clientY;
      look(view[0] + shift, view[1] + shift);
    };
    drag(down, move, (hasMoved) => {
      if (hasMoved) return;
      const op = this.opAt(down) ?? null;
      update({ op, line: op?.site.line ?? null }, { isJump: true });
    });
  }

  dragRange(down) {
    const move = (event) => {
      this.range = [this.cycleAt(down), this.cycleAt(event)].sort((a, b) => a - b);
      this.redraw();
    };
    drag(down, move, (hasMoved) => {
      if (hasMoved) update({ view: fitted(...this.range) }, { isJump: true });
      this.range = undefined;
      this.redraw();
    });
  }

  hover(event) {
    const { tip } = this;
    const op = event.buttons ? undefined : this.opAt(event);
    this.pointer = this.cycleAt(event);
    tip.hidden = !op;
    this.canvas.classList.toggle("over-op", Boolean(op));
    if (!op) return;
    const lines = [
      op.site.place,
      op.detail,
      op.kind === "stuck" ? "stuck" : plural(op.duration, "cycle"),
    ];
    refill(
      tip,
      html("b", {}, op.site.name),
      lines.filter(Boolean).map((line) => html("div", {}, line)),
    );
    tip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + 16}px`;
  }
}

// Follows a pointer that has been pressed until it is released, and then says whether it moved.
function drag(down, move, end) {
  if (down.button !== 0) return;
  const { target } = down;
  const stop = new AbortController();
  const on = (type, listener) => target.addEventListener(type, listener, { signal: stop.signal });
  let hasMoved = false;
  target.setPointerCapture(down.pointerId);
  on("pointermove", (event) => {
    hasMoved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > REACH;
    if (hasMoved) move(event);
  });
  on("pointerup", () => end(hasMoved));
  on("lostpointercapture", () => stop.abort());
}

// A row's name: a group's, which folds it, or a unit's, with room for its busy share.
function nameOf({ group, strip, isHeading, folded, height }) {
  const style = `height:${height}px`;
  const opener = (key, isOpen, title, onclick, label) =>
    html(
      "button",
      { class: "opener", "data-key": key, "aria-expanded": String(isOpen), title, onclick },
      label,
    );
  if (isHeading) {
    return html(
      "div",
      { class: `heading ${group.isMarked ? "error" : ""}`, style },
      opener(`group ${group.id}`, !folded, group.name, () => toggleFold(group), group.name),
    );
  }
  if (!strip || group.isTasks) return html("div", { style });
  const stacks = strip instanceof Track && strip.lanes().length > 1;
  const name = stacks
    ? opener(
        `track ${strip.id}`,
        state.stacked.includes(strip.id),
        "Stack the ops that overlap",
        () => toggleLanes(strip),
        strip.unit,
      )
    : html("span", {}, group.isMean ? strip.name : strip.unit);
  return html(
    "div",
    { class: "unit", style, "data-core": strip.core, "data-unit": strip.name },
    name,
    html("span", { class: "faint" }),
  );
}
