// The charts of the buffers and of the roofline.

const CHART_WIDTH = 360;

// A buffer's live bytes over the run, against its whole size, and a line at the table's peak.
function bufferChart({ name, caption, live, size, peak }) {
  const height = 36;
  const y = (bytes) => height - (height * bytes) / (size ?? Math.max(...live, 1));
  const steps = live.map((bytes, column) => `V${y(bytes)} H${column + 1}`);
  return html(
    "figure",
    { "data-buffer": name },
    html("figcaption", {}, html("b", {}, name), ` ${caption}`, !size && ", drawn to that scale"),
    svg(
      "svg",
      { viewBox: `0 0 ${live.length} ${height}`, preserveAspectRatio: "none", class: "buffer" },
      svg("path", { class: "live", d: `M0 ${height} ${steps.join(" ")} V${height} Z` }),
      peak && svg("path", { class: "peak", d: `M0 ${y(peak)} H${live.length}` }),
    ),
  );
}

function bufferCharts() {
  const { buffers, sections } = report;
  return [
    buffers.map(bufferChart),
    note(
      sections.buffers && "Peak, the dashed line, is the highest address that any core used. ",
      buffers.length > 0 &&
        "The charts show, over the run, the bytes of the first core that were written and are " +
          "still to be read, against the buffer's size.",
    ),
  ];
}

// An axis that spans whole powers of ten, from one pixel to another.
function logAxis(values, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.5));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.5));
  const at = (value) => from + ((to - from) * (Math.log10(value) - low)) / (high - low);
  return { at, ticks: Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step)) };
}

// Each memory has a sloping roof, and a dot at the intensity of the bytes that it moved.
function rooflineChart({ achieved, peak, memories }) {
  const [left, right, top, bottom] = [44, CHART_WIDTH - 14, 8, 176];
  const used = memories.filter(({ intensity }) => intensity);
  const x = logAxis(
    [
      ...used.map(({ intensity }) => intensity),
      ...memories.map(({ rate }) => peak / rate / 2),
      peak / memories.at(-1).rate,
    ],
    left,
    right,
  );
  const y = logAxis([achieved, peak, peak / 10], bottom, top);
  const text = (atX, atY, anchor, words, more) =>
    svg("text", { x: atX, y: atY, "text-anchor": anchor, ...more }, words);
  const roofs = memories.map(({ name, rate, intensity }, index) => {
    const first = Math.max(x.ticks[0], y.ticks[0] / rate);
    return svg(
      "g",
      { class: `memory-${index}` },
      svg("path", {
        class: "roof",
        d: `M${x.at(first)} ${y.at(first * rate)} L${x.at(peak / rate)} ${y.at(peak)}`,
      }),
      intensity &&
        svg(
          "circle",
          { cx: x.at(intensity), cy: y.at(achieved), r: 6.5 - 2.5 * index },
          svg("title", {}, name),
        ),
    );
  });
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${CHART_WIDTH} 208`, class: "roofline", role: "img", "aria-label": "Roofline" },
    x.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${x.at(tick)} ${top} V${bottom}` }),
      text(x.at(tick), bottom + 13, "middle", brief(tick), { class: "tick" }),
    ]),
    y.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${left} ${y.at(tick)} H${right}` }),
      text(left - 4, y.at(tick) + 3, "end", brief(tick), { class: "tick" }),
    ]),
    svg("path", { class: "roof", d: `M${x.at(peak / memories[0].rate)} ${y.at(peak)} H${right}` }),
    roofs,
    text((left + right) / 2, bottom + 28, "middle", "operations per byte"),
    text(0, 0, "middle", "operations per cycle", {
      transform: `translate(9 ${(top + bottom) / 2}) rotate(-90)`,
    }),
  );
  const row = (name, limit, share, index) => [
    html("span", {}, html("i", { class: `swatch memory-${index}` }), name),
    limit,
    share,
  ];
  const rows = [
    row("compute", `${whole(peak)} operations`, percent(achieved / peak), "none"),
    ...memories.map(({ name, rate, intensity }, index) =>
      row(
        name,
        `${whole(rate)} bytes`,
        intensity ? percent(achieved / intensity / rate) : "no traffic",
        index,
      ),
    ),
  ];
  return [
    picture,
    tableElement({ columns: ["roof", "per cycle", "reached"], numeric: [false, true, true], rows }),
    note(
      `The run does ${brief(achieved)} operations per cycle. ` +
        "The compute roof is that of the cores that computed. " +
        "Each dot counts the bytes that its memory moved. Short or unaligned rows keep a memory " +
        "busy without moving more, so it can bound a run that is far below its roof.",
    ),
  ];
}
