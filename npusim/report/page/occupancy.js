// How much of any stretch of time some intervals cover. The timeline asks this of each column of
// pixels, so it draws the true share at every zoom, and a frame costs time by pixels, not by ops.

class Occupancy {
  // Each set lists the edges of intervals that do not overlap: start, end, start, end and so on.
  // With several sets, such as one unit's on many cores, the shares are their mean.
  constructor(...sets) {
    const edges = sets.flat();
    const starts = Float64Array.from(edges.filter((_, index) => index % 2 === 0)).sort();
    const ends = Float64Array.from(edges.filter((_, index) => index % 2 === 1)).sort();
    this.times = new Float64Array(edges.length);
    this.levels = new Float64Array(edges.length); // from each time on
    this.areas = new Float64Array(edges.length); // up to each time
    let [started, ended] = [0, 0];
    for (let step = 0; step < edges.length; step++) {
      const opens = started < starts.length && starts[started] <= ends[ended];
      this.times[step] = opens ? starts[started++] : ends[ended++];
      this.levels[step] = (started - ended) / sets.length;
      this.areas[step] = this.areaFrom(step - 1, this.times[step]);
    }
  }

  // The occupancy of some [start, end] pairs, which are sorted by their starts and may overlap.
  static of(intervals) {
    const edges = [];
    for (const [start, end] of intervals) {
      if (edges.length === 0 || start > edges.at(-1)) edges.push(start, end);
      else edges[edges.length - 1] = Math.max(edges.at(-1), end);
    }
    return new Occupancy(edges);
  }

  areaFrom(step, time) {
    return step < 0 ? 0 : this.areas[step] + this.levels[step] * (time - this.times[step]);
  }

  // The covered cycles up to a time.
  area(time) {
    return this.areaFrom(firstAbove(this.times, time) - 1, time);
  }

  share(from, to) {
    return (this.area(to) - this.area(from)) / (to - from);
  }

  // The share of each of `count` equal slices of a stretch.
  shares(from, to, count) {
    const [shares, width, { times }] = [new Float32Array(count), (to - from) / count, this];
    let step = firstAbove(times, from) - 1;
    let before = this.areaFrom(step, from);
    for (let slice = 0; slice < count; slice++) {
      const until = from + (slice + 1) * width;
      while (step + 1 < times.length && times[step + 1] <= until) step++;
      const area = this.areaFrom(step, until);
      shares[slice] = (area - before) / width;
      before = area;
    }
    return shares;
  }
}
