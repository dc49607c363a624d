"""Rewrites ops.md and tile-facts.md from the op registry.

`python docs/op_table.py` keeps the table's own list of names. Given the `docs` folder of a PTOAS
checkout, it takes the names from the headings of the manuals there.
"""

import re
import sys
from pathlib import Path

from npusim.isa.pto.ir.facts import Facts, for_each_target
from npusim.isa.pto.syntax import value_ops
from npusim.isa.pto.translate.registry import FAMILIES, definitions, lookup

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
FACTS_PAGE = PAGE.with_name("tile-facts.md")
FACTS_PREAMBLE = """# Tile ops on each target

What `ptoas` accepts for each tile op, and what the device library does besides computing it.
[Vector tile ops](tile-ops.md#what-the-device-library-does) explains the findings that follow.
`docs/op_table.py` generates this page from the facts beside each op. An op with several forms is
shown in its commonest one.

| Column | Says |
|---|---|
| Types | The element types of the op's main operand. `int8` is `i8` or `ui8`, and so on |
| Overlap | How the result may lie on a source, or on each source in turn: \
`never`; `exact`, at the same address and pitch; `forward`, also earlier or narrower; `any` |
| Scratch | How much of a scratch tile is overwritten |
| Pipe | Where the op runs, and the flags that any form takes inside (`EVENT_ID0` unless numbered) |
"""
TARGETS = ("A2 and A3", "A5")
COLUMNS = 4
_NAME = re.compile(r"pto\.[a-z](?:[a-z0-9_.]*[a-z0-9])?(?![\w.]*[*{<\[])\b")


def names_in_manuals(docs: Path) -> dict[str, list[str]]:
    """List the op names in each manual's headings."""
    names = {}
    for title, patterns in MANUALS.items():
        text = "".join(path.read_text() for pattern in patterns for path in docs.glob(pattern))
        if not text:
            sys.exit(f"{docs} is not the docs folder of PTOAS: it has no {patterns[0]}")
        headings = " ".join(re.findall("^#.*", text.replace("!pto.", ""), re.MULTILINE))
        names[title] = sorted(set(_NAME.findall(headings)))
    return names


def names_in_page() -> dict[str, list[str]]:
    """List the op names under each of the page's own headings."""
    sections = PAGE.read_text().split("\n## ")[1:]
    return {section.partition("\n")[0]: _NAME.findall(section) for section in sections}


def is_supported(name: str) -> bool:
    """Whether an op is defined for a function, a vector scope or a SIMT body."""
    return name in value_ops.NAMES or any(lookup(name, context) for context in FAMILIES)


def page(manuals: dict[str, list[str]]) -> str:
    """Write the text of ops.md."""
    lines = [PREAMBLE.rstrip()]
    for title, names in manuals.items():
        cells = [f"`{name}` | {'yes' if is_supported(name) else '**no**'}" for name in names]
        lines += ["", f"## {title}", "", f"{sum(map(is_supported, names))} of {len(names)}.", ""]
        lines += ["| Op | Runs " * COLUMNS + "|", "|---" * 2 * COLUMNS + "|"]
        for first in range(0, len(cells), COLUMNS):
            lines.append(f"| {' | '.join(cells[first : first + COLUMNS])} |")
    return "\n".join(lines) + "\n"


def tile_ops() -> dict[str, Facts]:
    """List the ops that move or compute the elements of tiles, with their facts as stated."""
    families = tuple(f"npusim.isa.pto.ops.{family}." for family in ("tile", "buffer", "cube"))
    return {
        name: definition.facts
        for name, definition in sorted(definitions())
        if name.startswith(("pto.t", "pto.mgather", "pto.mscatter"))
        and definition.form in ("issue", "sequence")
        and definition.builder.__module__.startswith(families)
    }


def _types(facts: Facts) -> str:
    if facts.types is None:
        return "any"
    text = facts.types
    for bits in (8, 16, 32, 64):
        if {f"i{bits}", f"u{bits}"} <= set(text.split()):
            text = re.sub(rf"\bu{bits}\b", "", re.sub(rf"\bi{bits}\b", f"int{bits}", text))
    return ", ".join(dict.fromkeys(text.split()))


def _overlap(facts: Facts) -> str:
    return facts.overlap if isinstance(facts.overlap, str) else ", ".join(facts.overlap or ())


def _scratch(facts: Facts, *, is_a5: bool) -> str:
    scratch, parts = facts.scratch, []
    if scratch and is_a5 and not scratch.on_a5:
        parts.append("not used")
    elif scratch:
        size = scratch.need.description if scratch.need else "all of it"
        parts.append(size + (f", written by {scratch.pipe}" if scratch.pipe else ""))
    if hidden := facts.hidden_ub:
        is_same = scratch and scratch.need == hidden
        parts.append(f"{'with no tile, those' if is_same else hidden.description} at 184 KiB of UB")
    return "; ".join(parts)


def _pipe(facts: Facts) -> str:
    routes: dict[str, list[str]] = {}
    for (source, target), pipe in (facts.routes or {}).items():
        routes.setdefault(pipe, []).append(f"{source.upper()} to {target.upper()}")
    parts = [f"{pipe} ({', '.join(ends)})" for pipe, ends in routes.items()] or [facts.pipe or ""]
    flags = [
        f"{flag.source}→{flag.target}" + (f" {flag.event}" if flag.event else "")
        for flag in dict.fromkeys(facts.flags_before + facts.flags_after)
    ]
    return "; ".join(parts + ([f"takes {', '.join(flags)}"] if flags else []))


def facts_page() -> str:
    """Write the text of tile-facts.md. Ops with the same facts share a row."""
    lines = [FACTS_PREAMBLE.rstrip()]
    for index, target in enumerate(TARGETS):
        rows: dict[tuple[str, ...], list[str]] = {}
        for name, stated in tile_ops().items():
            facts = for_each_target(stated)[index]
            cells = _types(facts), _overlap(facts), _scratch(facts, is_a5=bool(index)), _pipe(facts)
            absent = "not on this target", "", "", ""
            rows.setdefault(absent if facts.types == "" else cells, []).append(f"`{name[4:]}`")
        lines += ["", f"## {target}", "", "| Ops | Types | Overlap | Scratch | Pipe |"]
        lines.append("|---" * 5 + "|")
        lines += [f"| {' | '.join([', '.join(ops), *cells])} |" for cells, ops in rows.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(names_in_manuals(Path(sys.argv[1])) if sys.argv[1:] else names_in_page()))
    FACTS_PAGE.write_text(facts_page())
