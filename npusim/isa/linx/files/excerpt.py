"""Read an excerpt of a listing as a bug report quotes it: mnemonics, but no words.

People shorten operands, drop addresses, skip lines and write between them. So a line counts if it
has an address, or else if it looks like an instruction and not like prose:

    1a0:  BSTART.TLSU  TMOV,       # no dimensions
          B.IOT t#1 ->t<128B>
    ...
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from npusim.base.location import Location
from npusim.isa.linx.files.listing import ROW, plain_lines

_COMMENT = re.compile(r"(?://|(?<!\w)#).*")
_STATEMENT = re.compile(r"([A-Za-z][\w.]*+|<unknown>)(?:\s++(.*))?", re.ASCII)
_COMMAND = re.compile(r"(?:(?:C|HL|L)\.)?B(?:START|STOP|\.[A-Z])", re.IGNORECASE)
_INSTRUCTION = re.compile(
    r"[\w.]++\s[^;=]*->|\w++\.[a-z][\w.]*+(?:$|\s++(?:\[|\w+[,#]))|[A-Z.]++\s++<"
)
"""Unlike prose, an instruction has a result, or a dotted mnemonic, or a tile block's `<`."""
_GAPS = ("...", "\N{HORIZONTAL ELLIPSIS}", "--")


class Statement(NamedTuple):
    """One instruction as text. A mark for skipped lines has no mnemonic."""

    mnemonic: str
    operands: str
    location: Location


def is_excerpt(text: str) -> bool:
    """Tell whether some line holds an address and then a mnemonic."""
    rows = filter(None, map(ROW.match, plain_lines(text)))
    return any(not row[1].isalpha() and _STATEMENT.match(row[2]) for row in rows)


def read_excerpt(text: str, path: str) -> Iterator[Statement]:
    """Find the instructions in a text, and the marks for skipped lines."""
    for number, line in enumerate(plain_lines(text), 1):
        row = ROW.match(line)
        pc = int(row[1], 16) if row and not row[1].isalpha() else None
        code = _COMMENT.sub("", row[2] if row and pc is not None else line.lstrip("> \t"))
        first, *others = (part.strip() for part in code.split(";"))
        if first in _GAPS:
            yield Statement("", "", Location(path=path, line=number))
        elif pc is not None or _COMMAND.match(first) or _INSTRUCTION.match(first):
            for part in (first, *filter(_COMMAND.match, others)):
                if found := _STATEMENT.fullmatch(part):
                    column, length = line.find(part) + 1, len(part)
                    place = Location(
                        path=path, line=number, column=column, length=length, pc=pc, text=line
                    )
                    yield Statement(found[1], found[2] or "", place)
