// The run as objects: its ops, the tracks that they lie on, and the rows of its source.

const report = JSON.parse(document.getElementById("data").textContent);
const MAX_LANES = 96;
const TASK_COLOURS = 6;

// One execution of an instruction. A task of a program is an op too, on a track of its own.
class Op {
  constructor(id, { ops, texts, firstTask }, sites, tracks) {
    this.id = id;
    this.site = sites[ops.site[id]];
    this.track = tracks[ops.track[id]];
    this.kind = texts[ops.kind[id]]; // work, wait, signal, stuck or cut
    this.core = texts[ops.core[id]];
    this.iteration = texts[ops.iteration[id]];
    this.detail = texts[ops.detail[id]];
    this.issued = ops.issued[id];
    this.start = ops.start[id];
    this.end = ops.end[id];
    this.isTask = id >= firstTask;
    this.task = this.cause = this.onPath = this.colour = undefined;
    this.awaited = [];
  }

  get duration() {
    return this.end - this.start;
  }

  // The op that kept this one from starting or ending, if its cause came after its issue.
  get blocker() {
    return this.cause && (this.isTask || this.cause.end > this.issued) ? this.cause : undefined;
  }

  // When it had been issued and its cause had ended. A task's launch begins then.
  get ready() {
    return this.isTask
      ? (this.cause?.end ?? this.issued)
      : Math.max(this.issued, this.cause?.end ?? 0);
  }

  get label() {
    return this.site.name.replace(/^pto\./, "");
  }
}

// A strip of the timeline: a unit, a lane of its ops, or the mean of a unit over the cores.
class Strip {
  // `makeLayers` gives the occupancy of `busy`, `running` and `occupied`, where there is any.
  constructor(unit, ops, makeLayers) {
    this.unit = unit;
    this.ops = ops; // by start
    this.layers = lazy(makeLayers);
  }

  signals = lazy(() => this.ops.filter((op) => op.kind === "signal"));
  path = lazy(() => pathOf(this.ops));

  // For each colour of tasks but the first, the occupancy of those that have it or a later one.
  laterColours = lazy(() =>
    Array.from({ length: TASK_COLOURS - 1 }, (_, before) =>
      coverOf(this.ops.filter((op) => op.colour > before)),
    ),
  );

  // The stretches in which the strip stands empty though its next op has nothing left to wait for.
  delays = lazy(() => {
    const { occupied } = this.layers();
    const work = this.ops.filter((op) => op.kind === "work");
    return work
      .map((op, index) => ({
        op,
        start: Math.max(op.ready, work[index - 1]?.end ?? 0),
        end: op.start,
      }))
      .filter(
        ({ op, start, end }) =>
          end - start >= 1 && (occupied ? occupied.share(start, end) < 0.5 : op.isTask),
      );
  });

  // Where each op is named: work from its start until the next starts, and waits in the gaps.
  segments = lazy(() => {
    const work = this.ops.filter((op) => op.kind === "work" && op.duration > 0);
    const segments = work.map((op, index) => ({
      op,
      start: op.start,
      end: Math.min(op.end, work[index + 1]?.start ?? Infinity),
    }));
    const gaps = this.ops
      .filter((op) => op.kind === "wait")
      .map((op) => {
        const before = work[firstAbove(work, op.end, (each) => each.start + 0.01) - 1];
        return { op, start: Math.max(op.start, before?.end ?? 0), end: op.end };
      });
    const all = [...segments, ...gaps].filter(({ start, end }) => end > start).sort(byStart);
    return all.map((segment, index) => ({ ...segment, before: all[index - 1] }));
  });
}

const byStart = (a, b) => a.start - b.start;
const coverOf = (ops) => Occupancy.of(ops.map((op) => [op.start, op.end]));
const pathOf = (ops) =>
  Occupancy.of(
    ops
      .map((op) => op.onPath)
      .filter(Boolean)
      .sort((a, b) => a[0] - b[0]),
  );

// One unit of one core.
class Track extends Strip {
  constructor(id, { core, unit, name, busy, running, occupied }) {
    super(unit, [], () => layersOf([this]));
    Object.assign(this, { id, core, name });
    this.edges = { busy, running: running ?? busy, occupied: occupied ?? running ?? busy };
  }

  // Whether ops run for longer than they keep the unit busy, as a Linx block does.
  get hasLatency() {
    return this.edges.running !== this.edges.busy;
  }

  // The ops, stacked so that none hides another. Past a limit, the rest share the last lane.
  lanes = lazy(() => {
    const lanes = [];
    for (const op of this.ops.filter((each) => each.kind === "work" || each.isTask)) {
      const free = lanes.find((lane) => lane.at(-1).end <= op.start + 0.01);
      if (free || lanes.length === MAX_LANES) (free ?? lanes.at(-1)).push(op);
      else lanes.push([op]);
    }
    const layer = this.hasLatency ? "running" : "busy";
    return lanes.map((ops) => new Strip(this.unit, ops, () => ({ [layer]: coverOf(ops) })));
  });
}

// One kind of unit on all the cores that used it, with the critical path of any of them.
class Mean extends Strip {
  constructor(tracks) {
    super(tracks[0].unit, [], () => layersOf(tracks));
    Object.assign(this, { core: "mean", name: tracks[0].name });
    this.path = lazy(() => pathOf(tracks.flatMap((track) => track.ops)));
  }
}

// The mean occupancy of some tracks.
function layersOf(tracks) {
  const mean = (name) => new Occupancy(...tracks.map((track) => track.edges[name]));
  const running = tracks.some((track) => track.hasLatency) ? mean("running") : undefined;
  return { busy: mean("busy"), running, occupied: mean("occupied") };
}

const lineName = (line) => line.file.prefix + line.label;

class Run {
  constructor({ timeline, files, findings }) {
    const { status, launch, cycles, drain, clock } = timeline;
    Object.assign(this, { status, launch, cycles, drain, clock, files });
    this.lines = files.flatMap((file) =>
      file.labels.map((label, index) => ({
        file,
        index,
        label,
        text: file.texts[index],
        critical: file.critical[index],
        ops: [],
      })),
    );
    this.lines.forEach((line, id) => (line.id = id));
    this.tracks = timeline.tracks.map((track, id) => new Track(id, track));
    this.sites = timeline.sites.map(([name, place, line, origin]) => ({
      name,
      place,
      line: this.lines[line],
      origin,
    }));
    this.ops = timeline.ops.start.map((_, id) => new Op(id, timeline, this.sites, this.tracks));
    this.tasks = this.ops.slice(timeline.firstTask);
    const kernels = [...grouped(this.tasks, (task) => [task.site.origin]).values()];
    kernels.forEach((tasks, number) =>
      tasks.forEach((task) => (task.colour = number % TASK_COLOURS)),
    );
    this.linkOps(timeline.ops);
    this.path = this.followPath(timeline.critical);
    this.followPath(timeline.criticalTasks);
    this.marks = this.markFindings(findings);
    const ends = [
      ...this.ops.map((op) => op.end),
      ...this.tracks.map((track) => track.edges.busy.at(-1) ?? 0),
    ];
    const last = best([cycles, drain, ...ends], (cycle) => cycle);
    const margin = status === "ok" ? 0 : 0.12 * (last - launch); // for what never ends
    this.end = Math.max(last + margin, launch + 1);
  }

  // A strip's busy share of some cycles. As in the table of units, cycles outside the run do not
  // count, and an SDMA engine's run lasts until it has drained.
  busyShare(strip, [from, to]) {
    const { busy } = strip.layers();
    const cycles = busy.area(to) - busy.area(from);
    const end = strip.name.startsWith("sdma") ? Math.max(this.cycles, this.drain) : this.cycles;
    return cycles > 0
      ? cycles / Math.max(Math.min(to, end) - Math.max(from, this.launch), cycles)
      : 0;
  }

  linkOps({ task, cause, awaited }) {
    for (const op of this.ops) {
      op.task = this.ops[task[op.id]];
      op.cause = this.ops[cause[op.id]];
      // Signals in a row all wait for the same work.
      if (op.kind === "signal" && op.cause?.kind === "signal") op.cause = op.cause.cause;
      op.awaited = awaited[op.id].map((id) => this.ops[id]);
    }
    for (const op of [...this.ops].sort(byStart)) {
      op.track.ops.push(op);
      op.site.line?.ops.push(op);
    }
  }

  // Gives each op of a path the cycles that it adds to it.
  followPath(ids) {
    let reached = 0;
    const causes = new Set(ids.map((id) => this.ops[id].cause?.id));
    const path = ids.filter((id) => causes.has(id) || id === ids.at(-1));
    return path.map((id) => {
      const op = this.ops[id];
      const from = op.kind === "work" ? Math.min(op.ready, op.start) : op.start;
      op.onPath = [Math.min(Math.max(reached, from), op.end), op.end];
      reached = Math.max(reached, op.end);
      return op;
    });
  }

  // Gives the marks of each op and line that a finding names, gravest first.
  markFindings(findings) {
    const marks = findings.flatMap((finding) =>
      finding.places.map((place) => ({ finding, place })),
    );
    return grouped(marks, ({ place }) =>
      [this.lines[place.row], ...place.ops.map((id) => this.ops[id])].filter(Boolean),
    );
  }

  // The ops that each op held up, or that waited for it.
  followers = lazy(() =>
    grouped(this.ops, (op) => new Set([op.blocker, ...op.awaited].filter(Boolean))),
  );
  opsOfTasks = lazy(() => grouped(this.ops, (op) => (op.task ? [op.task] : [])));

  // The line or the task that each name in a sentence stands for: `line 7`, `0x1100`, `up#2`.
  named = lazy(
    () =>
      new Map([
        ...this.lines.map((line) => [lineName(line), line]),
        ...this.tasks.map((task) => [task.site.name, task]),
      ]),
  );
}

const run = report.timeline && new Run(report);
