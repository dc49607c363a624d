"""A small SVG chart, so that plotting needs no dependency."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from npusim.report.files import replacing
from npusim.report.text import printable

COLOURS = (
    "#4e79a7", "#f28e2b", "#59a14f", "#b07aa1", "#76b7b2", "#d4b13f", "#9c755f",
    "#e15759", "#79706e",
)  # fmt: skip
WIDTH, HEIGHT = 760, 400
LEFT, RIGHT, TOP, BOTTOM = 80, 560, 20, 350
MAX_TICKS = 10

Point = tuple[float, float]
Ticks = Sequence[tuple[float, str]]


class Chart:
    """A chart with axes, series and a legend. Each axis spans its (position, label) ticks."""

    def __init__(self, x_title: str, x_ticks: Ticks, y_title: str, y_ticks: Ticks) -> None:
        size = {"viewBox": f"0 0 {WIDTH} {HEIGHT}", "font-family": "sans-serif", "font-size": "12"}
        self._root = ElementTree.Element("svg", size, xmlns="http://www.w3.org/2000/svg")
        self._spans = [(ticks[0][0], ticks[-1][0]) for ticks in (x_ticks, y_ticks)]
        self._series = 0
        self._add("rect", width=WIDTH, height=HEIGHT, fill="white")
        for position, label in x_ticks[:: math.ceil(len(x_ticks) / MAX_TICKS)]:
            x, _ = self._place((position, 0))
            self._add("path", d=f"M{x} {TOP} V{BOTTOM}", stroke="#e1e5eb")
            self._add("text", label, x=x, y=BOTTOM + 16, text_anchor="middle")
        for position, label in y_ticks:
            _, y = self._place((0, position))
            self._add("path", d=f"M{LEFT} {y} H{RIGHT}", stroke="#e1e5eb")
            self._add("text", label, x=LEFT - 6, y=y + 4, text_anchor="end")
        self._add("text", x_title, x=(LEFT + RIGHT) / 2, y=BOTTOM + 38, text_anchor="middle")
        upright = f"translate(14 {(TOP + BOTTOM) / 2}) rotate(-90)"
        self._add("text", y_title, transform=upright, text_anchor="middle")

    def line(self, points: Sequence[Point], colour: str = "#98a2b3") -> None:
        """Draw a line through some points."""
        placed = " ".join("{},{}".format(*self._place(point)) for point in points)
        self._add("polyline", points=placed, fill="none", stroke=colour)

    def series(self, name: str, points: Sequence[Point], *, joined: bool = False) -> None:
        """Draw points in the next colour, with an entry in the legend if they have a name."""
        colour, y = COLOURS[self._series % len(COLOURS)], TOP + 8 + 18 * self._series
        self._series += 1
        if joined:
            self.line(points, colour)
        for cx, cy in map(self._place, points):
            self._add("circle", cx=cx, cy=cy, r=3, fill=colour)
        if name:
            self._add("circle", cx=RIGHT + 20, cy=y, r=4, fill=colour)
            self._add("text", name, x=RIGHT + 30, y=y + 4)

    def write(self, target: str | Path) -> None:
        """Save the chart as an SVG file."""
        with replacing(target, binary=True) as file:
            ElementTree.ElementTree(self._root).write(file, "utf-8")

    def _place(self, point: Point) -> Point:
        x, y = (
            (v - low) / (high - low or 1) for v, (low, high) in zip(point, self._spans, strict=True)
        )
        return round(LEFT + x * (RIGHT - LEFT), 1), round(BOTTOM - y * (BOTTOM - TOP), 1)

    def _add(self, tag: str, text: str = "", **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        ElementTree.SubElement(self._root, tag, named).text = printable(text)


def plot_sweep(
    target: str | Path, axis: str, values: Sequence[str], series: Mapping[str, Mapping[str, int]]
) -> None:
    """Plot cycles against one axis, with a line for each combination of the others."""
    most = max((cycles for line in series.values() for cycles in line.values()), default=0)
    least_step = max(most / 5, 1)
    decade = 10 ** math.floor(math.log10(least_step))
    step = next(decade * times for times in (1, 2, 5, 10) if decade * times >= least_step)
    y_ticks = [(cycles, f"{cycles:,}") for cycles in range(0, most + step + 1, step)]
    chart = Chart(axis, list(enumerate(values)), "cycles", y_ticks)
    for name, line in series.items():
        points = [(x, line[value]) for x, value in enumerate(values) if value in line]
        chart.series(name, points, joined=True)
    chart.write(target)
