// The small pictures: buffer occupancy, the roofline and the wait-for graph.

const CHART_WIDTH = 400;

// The most bytes that are live in each of `columns` slices of the run.
function liveBytes(lifetimes, columns) {
  const changes = lifetimes.flatMap(({ size, start, end }) => [[start, size], [end, -size]]);
  changes.sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  let live = 0;
  let next = 0;
  return Array.from({ length: columns }, (_, column) => {
    const until = run.launch_cycles + ((column + 1) * run.running_cycles) / columns;
    let most = live;
    for (; next < changes.length && changes[next][0] <= until; next++) {
      live += changes[next][1];
      most = Math.max(most, live);
    }
    return most;
  });
}

function occupancyChart() {
  const height = 26;
  const pitch = height + 20;
  const buffers = [...new Set(run.lifetimes.map((each) => each.buffer))];
  const strips = buffers.map((buffer, index) => {
    const live = liveBytes(run.lifetimes.filter((each) => each.buffer === buffer), CHART_WIDTH);
    const peak = Math.max(...live, 1);
    const size = run.buffers.find((each) => each.name.toUpperCase() === buffer)?.size;
    const outline = live.map((bytes, x) => `V${-height * bytes / peak} H${x + 1}`);
    const caption = `${buffer}: live bytes, up to ${kibibytes(peak)}` + (size ? ` of ${kibibytes(size)}` : "");
    return svg("g", { transform: `translate(0 ${(index + 1) * pitch - 4})` },
      svg("text", { y: -height - 4 }, caption),
      svg("rect", { y: -height, width: CHART_WIDTH, height, fill: "#eef0f3" }),
      svg("path", { d: `M0 0 ${outline.join(" ")} V0 Z`, fill: PALETTE[index % PALETTE.length] }));
  });
  return svg("svg", { viewBox: `0 0 ${CHART_WIDTH} ${buffers.length * pitch}` }, strips);
}

function rooflineChart() {
  const { operations, memory_bytes, peak_operations, peak_bytes } = run.roofline;
  const intensity = operations / memory_bytes;
  const achieved = operations / run.running_cycles;
  const ridge = peak_operations / peak_bytes;
  const roof = (at) => Math.min(peak_operations, at * peak_bytes);
  const [left, right] = [Math.min(intensity, ridge) / 8, Math.max(intensity, ridge) * 8];
  const [low, high] = [Math.min(achieved, roof(left)) / 2, Math.max(peak_operations, achieved) * 2];
  const x = (at) => 20 + (370 * Math.log(at / left)) / Math.log(right / left);
  const y = (rate) => 150 - (145 * Math.log(rate / low)) / Math.log(high / low);
  const corners = [left, ridge, right].map((at) => `${x(at)},${y(roof(at))}`).join(" ");
  const brief = (number) => (number < 100 ? number.toPrecision(2) : whole(number));
  const picture = svg("svg", { viewBox: `0 0 ${CHART_WIDTH} 170` },
    svg("polyline", { points: "20,0 20,150 390,150", fill: "none", stroke: "#98a2b3" }),
    svg("polyline", { points: corners, fill: "none", stroke: PALETTE[0], "stroke-width": 2 }),
    svg("circle", { cx: x(intensity), cy: y(achieved), r: 4, fill: RED }),
    svg("text", { x: 390, y: y(peak_operations) - 5, "text-anchor": "end" }, whole(peak_operations)),
    svg("text", { x: 390, y: 165, "text-anchor": "end" }, "operations for each byte of memory (log)"),
    svg("text", { transform: "translate(12 150) rotate(-90)" }, "operations a cycle (log)"));
  const caption = `${brief(achieved)} operations a cycle at ${brief(intensity)} a byte: ` +
    `${percent(achieved / roof(intensity))} of the ${intensity < ridge ? "memory" : "compute"} roof.`;
  return [picture, html("p", { class: "faint" }, caption)];
}

// The nodes stand in a column, and each edge is an arc to their right.
function waitForGraph(edges) {
  const [width, pitch] = [250, 44];
  const nodes = [...new Set(edges.flatMap((edge) => [edge.waiter, edge.awaited]))];
  const y = (node) => nodes.indexOf(node) * pitch + 16;
  const waiters = new Set(edges.map((edge) => edge.waiter));
  const boxes = nodes.map((node) => svg("g", { transform: `translate(1 ${y(node) - 13})` },
    svg("rect", { width, height: 26, rx: 4, fill: "#fff", stroke: waiters.has(node) ? "#667085" : RED }),
    svg("text", { x: 8, y: 17 }, node)));
  const arcs = edges.map(({ waiter, awaited }) => {
    const [from, to] = [y(waiter) + 5, y(awaited) - 5];
    const reach = width + 30 + Math.min(Math.abs(to - from) / 4, 50);
    const d = `M${width + 1} ${from} C${reach} ${from} ${reach} ${to} ${width + 2} ${to} l7 -4 m-7 4 l7 4`;
    return svg("path", { d, fill: "none", stroke: RED });
  });
  const reasons = [...waiters].map((node) => {
    const own = new Set(edges.filter((edge) => edge.waiter === node).map((edge) => edge.reason));
    return svg("text", { x: width + 80, y: y(node) + 8 }, [...own].join("; "));
  });
  return svg("svg", { height: nodes.length * pitch - 10 }, boxes, arcs, reasons);
}
