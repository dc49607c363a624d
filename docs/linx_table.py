"""`python docs/linx_table.py` rewrites linx-encodings.md from the decoder's tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from npusim.isa.linx.encoding import simt_rows
from npusim.isa.linx.encoding.forms import Form
from npusim.isa.linx.encoding.table import table
from npusim.isa.linx.generation import Generation

PAGE = Path(__file__).with_name("linx-encodings.md")
PREAMBLE = """# Linx encodings

Every instruction that npusim decodes. A word is that instruction if `word & mask == match` and its
operands are legal; some rows are special cases of others. The last column names the
[generations](linx.md#encoding-generations) that have the row, and is empty if all do.

`{.order}` stands for no suffix, or for a memory order made of `aq`, `rl` and `f`, such as `.aqrl`.
`{from}2{to}` stands for the two types of a conversion, such as `fs2sw`. Both are in unmasked bits.

The bit patterns are those of [pto-spec](https://github.com/PTO-ISA/pto-spec) and
[LinxISA/llvm-project](https://github.com/LinxISA/llvm-project). `docs/linx_table.py` generates this
page from the decoder's tables.
"""
SECTIONS = ("Block commands", "Tile operations", "Scalar instructions", "SIMT instructions")
COLUMNS = ("Mnemonic", "Mask", "Match", "Generations")
_ORDER = re.compile(r"\.(?=[arf])(aq)?(rl)?f?$")
_TYPES = re.compile(r"\.\w+2\w+$")
Row = tuple[str, str, int, int, int]
"""A section, a mnemonic, a match, a mask and a size in bytes."""


def rows_of(form: Form, section: str | None = None) -> Iterator[Row]:
    """Yield a form's row, or one for each operation that a tile block's first word can name."""
    section = section or ("Block commands" if form.mnemonic.isupper() else "Scalar instructions")
    function = form.written.get("function")
    if function is None or function.names is None:
        yield section, form.mnemonic, form.match, form.mask, form.size
        return
    for code, name in function.names.items():
        match, mask = form.match | function.encode(code, 0), form.mask | function.mask
        yield "Tile operations", f"{form.mnemonic} {name}", match, mask, form.size


def folded(rows: Iterable[Row]) -> list[Row]:
    """Make one row of those that differ only in memory order, or in the types that they convert."""
    families: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        families[row[0], _TYPES.sub(".{from}2{to}", _ORDER.sub("", row[1]))].append(row)
    result = []
    for (section, stem), family in families.items():
        if len({row[1] for row in family}) == 1:
            result += family
            continue
        _, _, match, mask, size = family[0]
        for row in family:
            mask &= row[3] & ~(row[2] ^ match)
        name = stem if "{" in stem else stem + "{.order}"
        result.append((section, name, match & mask, mask, size))
    return result


def span(generations: Iterable[Generation]) -> str:
    """Word a set of generations as briefly as it allows."""
    every = list(Generation)
    chosen = [each for each in every if each in set(generations)]
    first = every.index(chosen[0])
    if chosen == every:
        return ""
    if len(chosen) > 2 and chosen == every[first : first + len(chosen)]:
        return f"{chosen[0]} to {chosen[-1]}"
    return ", ".join(chosen)


def line(cells: Sequence[str]) -> str:
    """Write a row of a Markdown table."""
    return f"| {' | '.join(cells)} |"


def page() -> str:
    """Write the whole page."""
    generations: dict[Row, set[Generation]] = defaultdict(set)
    simt = folded(row for form in simt_rows.rows() for row in rows_of(form, "SIMT instructions"))
    for generation in Generation:
        for row in folded(row for form in table(generation).forms for row in rows_of(form)) + simt:
            generations[row].add(generation)
    lines = [PREAMBLE.rstrip()]
    for title in SECTIONS:
        lines += ["", f"## {title}", "", line(COLUMNS), "|---" * len(COLUMNS) + "|"]
        for row in sorted(row for row in generations if row[0] == title):
            _, mnemonic, match, mask, size = row
            words = (f"{word:0{2 * size}x}" for word in (mask, match))
            lines.append(line([f"`{mnemonic}`", *words, span(generations[row])]))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
