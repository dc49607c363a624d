"""Rewrites ops.md from the op registry.

`python docs/op_table.py` keeps the table's own list of names. Given the `docs` folder of a PTOAS
checkout, it takes the names from the headings of the manuals there.
"""

import re
import sys
from pathlib import Path

from npusim.isa.pto.syntax import value_ops
from npusim.isa.pto.translate.registry import FAMILIES, lookup

PAGE = Path(__file__).with_name("ops.md")
MANUALS = {
    "Tile ops": ("PTO_IR_manual.md", "isa/tile-op/*.md"),
    "Micro-instructions": ("isa/micro-isa/*.md",),
    "VMI": ("isa/vmi-isa/*.md",),
    "Legacy micro-instructions": ("isa-legacy/*.md",),
}
PREAMBLE = """# Supported ops

Every op that has a heading in the manuals of [PTOAS](https://github.com/hw-native-sys/PTOAS) at
190d64b. An op that is not supported is reported as that, at its line. `docs/op_table.py` generates
this page from the op registry.
"""
COLUMNS = 4
_NAME = re.compile(r"pto\.[a-z](?:[a-z0-9_.]*[a-z0-9])?(?![\w.]*[*{<\[])\b")


def names_in_manuals(docs: Path) -> dict[str, list[str]]:
    """The op names in each manual's headings."""
    names = {}
    for title, patterns in MANUALS.items():
        text = "".join(path.read_text() for pattern in patterns for path in docs.glob(pattern))
        if not text:
            sys.exit(f"{docs} is not the docs folder of PTOAS: it has no {patterns[0]}")
        headings = " ".join(re.findall("^#.*", text.replace("!pto.", ""), re.MULTILINE))
        names[title] = sorted(set(_NAME.findall(headings)))
    return names


def names_in_page() -> dict[str, list[str]]:
    """The op names under each of the page's own headings."""
    sections = PAGE.read_text().split("\n## ")[1:]
    return {section.partition("\n")[0]: _NAME.findall(section) for section in sections}


def is_supported(name: str) -> bool:
    """Whether an op is defined for a function, a vector scope or a SIMT body."""
    return name in value_ops.NAMES or any(lookup(name, context) for context in FAMILIES)


def page(manuals: dict[str, list[str]]) -> str:
    """The text of ops.md."""
    lines = [PREAMBLE.rstrip()]
    for title, names in manuals.items():
        cells = [f"`{name}` | {'yes' if is_supported(name) else '**no**'}" for name in names]
        lines += ["", f"## {title}", "", f"{sum(map(is_supported, names))} of {len(names)}.", ""]
        lines += ["| Op | Runs " * COLUMNS + "|", "|---" * 2 * COLUMNS + "|"]
        for first in range(0, len(cells), COLUMNS):
            lines.append(f"| {' | '.join(cells[first : first + COLUMNS])} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(names_in_manuals(Path(sys.argv[1])) if sys.argv[1:] else names_in_page()))
