// The rows of the timeline: which there are under the filter and the folds, and where each stands.

const HEADING = 22; // pixels
const UNIT = 26;
const LANE = 20;
const MARGIN = 4; // above and below a unit's strip, for its marks and the critical path
const MAX_UNFOLDED = 4; // with more cores of a kind, their mean comes first and most start folded
const ARRANGEMENT = ["task", "filter", "fold", "flipped", "stacked"]; // the state that shapes rows

// The groups of rows: the tasks, the mean over the cores, and then each core.
const groups = lazy(() => {
  const own = run.tracks.filter((track) => track !== run.tasks[0]?.track);
  const alike = grouped(own, (track) => [track.name]);
  const isCrowded = [...alike.values()].some((tracks) => tracks.length > MAX_UNFOLDED);
  const cores = [...grouped(own, (track) => [track.core])].map(([name, strips]) => {
    const isMarked = strips.some((track) => track.ops.some((op) => severityOf(op) === "error"));
    const isFirst = strips.some((track) => alike.get(track.name)[0] === track);
    const endsPath = strips.includes(run.path.at(-1)?.track);
    return {
      name,
      strips,
      isCore: true,
      isMarked,
      startsFolded: isCrowded && !isFirst && !isMarked && !endsPath,
    };
  });
  const means = [...alike.values()].map((tracks) => new Mean(tracks));
  return [
    run.tasks.length > 0 && { name: "tasks", strips: run.tasks[0].track.lanes(), isTasks: true },
    isCrowded && { name: "mean of the cores", strips: means, isMean: true },
    ...cores,
  ]
    .filter(Boolean)
    .map((group, id) => ({ ...group, id }));
});

function severityOf(op) {
  return op.kind === "stuck" ? "error" : run.marks.get(op)?.[0].finding.severity;
}

function isFolded(group) {
  const usual = state.task ? false : group.startsFolded;
  const folded = group.isCore && (state.fold === "all" || (state.fold !== "none" && usual));
  return Boolean(folded) !== state.flipped.includes(group.id);
}

// Whether a strip is in the open task, and has one of the filter's phrases as whole words.
function passes(strip) {
  if (state.task && !tracksOf(state.task).has(strip)) return false;
  const names = ` ${strip.core} ${strip.unit} | ${strip.name} `.toLowerCase();
  const phrases = state.filter
    .toLowerCase()
    .split(",")
    .map((each) => each.trim())
    .filter(Boolean);
  const isNamed = (phrase) => names.includes(` ${phrase}${/\d$/.test(phrase) ? " " : ""}`);
  return phrases.length === 0 || phrases.some(isNamed);
}

function tracksOf(task) {
  return (task.tracks ??= new Set(
    run
      .opsOfTasks()
      .get(task)
      ?.map((op) => op.track),
  ));
}

// Each row has bands, which are strips with their places in pixels from the top of all the rows.
class Layout {
  rows = [];
  height = 0;
  #bands = new Map();

  constructor() {
    for (const group of groups()) {
      const strips = group.isTasks ? this.#taskLanes(group) : group.strips.filter(passes);
      if (strips.length === 0) continue;
      const folded = isFolded(group);
      const heading = this.#add({ group, isHeading: true, folded }, HEADING);
      const thickness = Math.max(Math.floor((HEADING - 5) / strips.length), 1);
      strips.forEach((strip, position) => {
        if (!folded) this.#addStrip(group, strip);
        else
          this.#place(heading, strip, Math.min(2 + position * thickness, HEADING - 3), thickness);
      });
    }
  }

  #taskLanes(group) {
    return state.task ? group.strips.filter((lane) => lane.ops.includes(state.task)) : group.strips;
  }

  #add(row, height) {
    this.rows.push(Object.assign(row, { top: this.height, height, bands: [] }));
    this.height += height;
    return row;
  }

  #addLane(group, lane) {
    this.#place(
      this.#add({ group, strip: group.isTasks ? lane : undefined }, LANE),
      lane,
      1,
      LANE - 5,
    );
  }

  #addStrip(group, strip) {
    if (group.isTasks) return this.#addLane(group, strip);
    this.#place(this.#add({ group, strip }, UNIT), strip, MARGIN, UNIT - 2 * MARGIN);
    if (!(strip instanceof Track && state.stacked.includes(strip.id))) return;
    for (const lane of strip.lanes()) this.#addLane(group, lane);
  }

  #place(row, strip, offset, height) {
    const band = { row, strip, top: row.top + offset, height, isThin: Boolean(row.isHeading) };
    row.bands.push(band);
    for (const key of strip instanceof Track ? [strip] : strip.ops) this.#bands.set(key, band);
  }

  // The band that shows an op, unless it is filtered out.
  bandOf(op) {
    return this.#bands.get(op) ?? this.#bands.get(op.track);
  }

  // The rows that reach into a range of heights.
  between(top, bottom) {
    const first = firstAbove(this.rows, top, (row) => row.top + row.height);
    return this.rows.slice(
      first,
      firstAbove(this.rows, bottom, (row) => row.top),
    );
  }

  bandAt(y) {
    const [row] = this.between(y, y);
    return row?.bands.find((band) => y < band.top + band.height) ?? row?.bands.at(-1);
  }
}

let layout;
