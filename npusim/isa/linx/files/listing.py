"""Read the output of `llvm-objdump -d`. Only its labels, addresses and words count.

A row is one instruction or, since September 2026, a whole tile block. The bytes of such a row come
in groups of four that ignore where its instructions end, and go on in lines with no address:

    1a0: 08011181 483c083c    TLOAD <Row=32, ValidCol=32, FP32>, [base=a0, stride=a1], ->T<4KB>
         000b6e13 00310013
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from npusim.base.errors import InputError
from npusim.base.location import Location
from npusim.isa.linx.encoding.forms import length
from npusim.isa.linx.files.image import Image, Segment, Symbol, is_local_static

MARGIN = r"[ \t>]*+(?:[0-9]{1,7}[:-](?=[ \t]*+[0-9a-f]++(?::| <)))?[ \t]*+(?:0x)?"
"""A quotation in a bug report, or `grep -n`, puts this before an address."""
LABEL = re.compile(MARGIN + r"([0-9a-f]{8,16}) ?<(.+)>:(?=\s|$)", re.IGNORECASE)
ROW = re.compile(MARGIN + r"(?:00)?([0-9a-f]{3,14}):[ \t]+(\S.*)", re.IGNORECASE)

_BROKEN_LABEL = re.compile(MARGIN + r"[0-9a-f]{16}(?: <.*|\s*)", re.IGNORECASE)
_LINES_OF_A_LABEL = 64
_FURTHER_LINE = re.compile(
    r"[ \t>]*+(?:[0-9]{1,7}[:-])?[ \t]*+"
    r"([0-9a-f]{8}(?:[ \t]++(?:[0-9a-f]{4}){1,2})?|[0-9a-f]{4})[ \t]*+(?:(?:[#;]|//).*)?",
    re.IGNORECASE,
)
_FULL_LINE = 8
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_GROUP = re.compile(r"(?:[0-9a-f]{2}){1,8}", re.IGNORECASE)
_OPCODE_MASK, _BINDING = 0x7F, 0x13


@dataclass(slots=True)
class _Row:
    address: int
    data: bytearray
    location: Location


def has_words(text: str) -> bool:
    """Tell whether some line holds an address and a whole instruction word."""
    rows = filter(None, map(ROW.match, plain_lines(text)))
    return any((data := _bytes(row[2])) and len(data) >= length(data[0]) for row in rows)


def plain_lines(text: str) -> list[str]:
    """Split text into lines, without a terminal's colours."""
    return _COLOUR.sub("", text).split("\n")


def read_listing(text: str, path: str) -> Image:
    """Read the code that a listing shows. It starts at `_start`, or else at its first line."""
    lines = plain_lines(text)
    rows, words = _rows(lines, path), dict[int, bytes]()
    for row in rows:
        for address, word in _instructions(row):
            if words.setdefault(address, word) != word:
                message = f"{address:#x} is listed twice, with different words"
                raise InputError(message, row.location)
    if not words:
        raise InputError(f"{path} is neither an ELF nor an objdump listing")
    for row in rows:
        if _is_cut_short(row) and row.address + len(row.data) not in words:
            hint = "keep the lines under it that have no address"
            raise InputError("this tile block lacks the rest of its words", row.location, hint=hint)
    code, symbols = _segments(words, path), list(labels(lines))
    entry = next((symbol.address for symbol in symbols if symbol.name == "_start"), code[0].address)
    return Image(path=path, segments=code, code=code, symbols=symbols, entry=entry, has_data=False)


def labels(lines: Sequence[str]) -> Iterator[Symbol]:
    """Find the labels, also those whose long names an editor has wrapped."""
    for index, line in enumerate(lines):
        label = LABEL.match(line)
        if not label and _BROKEN_LABEL.fullmatch(line):
            for rest in lines[index + 1 : index + _LINES_OF_A_LABEL]:
                line = line.rstrip() + rest.strip()
                if ROW.match(rest) or (label := LABEL.match(line)):
                    break
        if label:
            name = "".join(filter(str.isprintable, label[2]))
            yield Symbol(name, int(label[1], 16), is_data=is_local_static(name))


def _rows(lines: Sequence[str], path: str) -> list[_Row]:
    rows: list[_Row] = []
    for number, line in enumerate(lines, 1):
        if row := ROW.match(line):
            place = Location(path=path, line=number, text=line)
            rows.append(_Row(int(row[1], 16), bytearray(_bytes(row[2])), place))
        elif rows and len(rows[-1].data) % _FULL_LINE == 0:
            further = _FURTHER_LINE.fullmatch(line)
            rows[-1].data += _bytes(further[1]) if further else b""
    return rows


def _bytes(columns: str) -> bytes:
    """Join the leading groups of digits: bytes, halfwords or words, the lowest first."""
    data = b""
    for group in columns.split():
        if len(data) >= _FULL_LINE or not _GROUP.fullmatch(group):
            break
        data += bytes.fromhex(group)[::-1]
    return data


def _instructions(row: _Row) -> Iterator[tuple[int, bytes]]:
    """Split a row's bytes by the length that each instruction states."""
    start = 0
    while start < len(row.data) and (end := start + length(row.data[start])) <= len(row.data):
        yield row.address + start, bytes(row.data[start:end])
        start = end
    if not start or start < len(row.data):
        hint = "the listing must keep objdump's column of raw words, with the lines under a row"
        raise InputError("this line lacks a whole instruction word", row.location, hint=hint)


def _is_cut_short(row: _Row) -> bool:
    """Tell whether a row holds a tile block's start, but none of its bindings."""
    words = [word for _, word in _instructions(row)]
    return len(words) > 1 and all(word[0] & _OPCODE_MASK != _BINDING for word in words)


def _segments(words: Mapping[int, bytes], path: str) -> list[Segment]:
    runs: list[tuple[int, bytearray]] = []
    for address, word in sorted(words.items()):
        end = runs[-1][0] + len(runs[-1][1]) if runs else -1
        if address < end:
            raise InputError(f"{path} lists {address:#x} inside the instruction before it")
        if address > end:
            runs.append((address, bytearray()))
        runs[-1][1].extend(word)
    return [Segment(address, bytes(data), len(data)) for address, data in runs]
