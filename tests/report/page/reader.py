"""Reads a page as a person does: from its text and its pixels, and never from its scripts' data."""

import re
from collections import namedtuple
from urllib.parse import parse_qsl

Report = namedtuple("Report", "path code printed")
Row = namedtuple("Row", "core unit stated solid")
"""A unit's row: the busy share that is written beside it, and the share that is drawn solid."""

# A column of a strip is solid from its highest pixel of the unit's colour down, through any text.
_ROWS = """() => {
  const canvas = document.querySelector("canvas.strips");
  const pen = canvas.getContext("2d");
  return [...document.querySelectorAll(".names .unit")].map((row) => {
    const { core, unit } = row.dataset;
    const top = row.getBoundingClientRect().top - canvas.getBoundingClientRect().top + 4;
    const [width, height] = [canvas.width, row.offsetHeight - 8];
    const hex = getComputedStyle(canvas).getPropertyValue(`--unit-${unit.split(" ").at(-1)}`);
    const [r, g, b] = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
    const { data } = pen.getImageData(0, top, width, height);
    const isSolid = (at) => data[at + 3] > 127 && (data[at] - r) ** 2 + (data[at + 1] - g) ** 2 + (data[at + 2] - b) ** 2 < 65 ** 2;
    let solid = 0;
    for (let x = 0; x < width; x++) {
      let y = 0;
      while (y < height && !isSolid(4 * (y * width + x))) y++;
      solid += height - y;
    }
    return [core, unit, parseFloat(row.lastChild.textContent) / 100, solid / (width * height)];
  });
}"""
# Each x, in the window, at which a row has a pixel of one of the theme's colours.
_EXTENT = """([row, name]) => {
  const canvas = document.querySelector("canvas.strips");
  const [outer, own] = [canvas, document.querySelector(row)].map((each) => each.getBoundingClientRect());
  const hex = getComputedStyle(canvas).getPropertyValue(`--${name}`);
  const [r, g, b] = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const { data } = canvas.getContext("2d").getImageData(0, own.top - outer.top, canvas.width, own.height);
  const xs = [];
  for (let at = 0; at < data.length; at += 4) {
    if (data[at + 3] === 255 && data[at] === r && data[at + 1] === g && data[at + 2] === b) xs.push(outer.left + (at / 4) % canvas.width);
  }
  return [...new Set(xs)].sort((a, b) => a - b);
}"""


def words(text):
    return " ".join(text.split())


def numbers(text):
    return [int(each.replace(",", "")) for each in re.findall(r"\d[\d,]*", text)]


class Reader:
    def __init__(self, tab, report):
        self.tab, self.report = tab, report

    def settle(self):
        """Wait for the frame that is due."""
        self.tab.evaluate("() => new Promise(requestAnimationFrame)")

    def text(self, selector):
        return words(self.tab.inner_text(selector))

    def texts(self, selector):
        return [words(each) for each in self.tab.locator(selector).all_inner_texts()]

    def click(self, selector):
        self.tab.locator(selector).first.click()

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)
        self.settle()

    def show_all_rows(self):
        """Make the timeline as tall as its rows, as a drag of its corner would."""
        script = "(box) => (box.style.height = `${box.scrollHeight + 1}px`)"
        self.tab.eval_on_selector(".tracks", script)
        self.settle()

    def rows(self):
        self.settle()
        return [Row(*each) for each in self.tab.evaluate(_ROWS)]

    def columns_in(self, colour, unit=None):
        """Where, across the window, a unit's first row or else any row has a colour of the theme."""
        self.settle()
        return self.tab.evaluate(_EXTENT, [self._row(unit) if unit else ".names", colour])

    def point(self, x, unit):
        """The place in the window of a column of a unit's row."""
        box = self.tab.locator(self._row(unit)).first.bounding_box()
        return x, box["y"] + box["height"] / 2

    def _row(self, unit):
        return f'.unit[data-unit="{unit}"]'

    @property
    def selection(self):
        """The selected op's heading, and its facts by name."""
        names, values = self.texts("#details dt"), self.texts("#details dd")
        return {"op": self.text("#details h2"), **dict(zip(names, values, strict=True))}

    @property
    def selected_line(self):
        return self.tab.get_attribute(".line.selected", "data-label")

    @property
    def cycles_in_view(self):
        self.settle()
        return numbers(self.text("#timeline [role=status]"))[-1]

    def address(self):
        """The fields of the URL, once it has been brought up to date."""
        self.tab.evaluate("() => new Promise((done) => setTimeout(done, 160))")
        return dict(parse_qsl(self.tab.evaluate("location.hash")[1:]))
