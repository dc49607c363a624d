"""Read the output of `llvm-objdump -d`. Only its labels, addresses and words count."""

import re

from npusim.base.errors import InputError
from npusim.base.location import Location
from npusim.isa.linx.encoding.forms import length
from npusim.isa.linx.files.image import Image, Segment, Symbol

_MARGIN = r"[ \t>]*+(?:[0-9]{1,7}[:-](?=[ \t]*+[0-9a-f]++(?::| <)))?[ \t]*+(?:0x)?"
"""What a quotation in a bug report, or `grep -n`, puts before an address."""
_LABEL = re.compile(_MARGIN + r"([0-9a-f]{8,16}) <(.+)>:(?=\s|$)", re.IGNORECASE)
_ROW = re.compile(_MARGIN + r"(?:00)?([0-9a-f]{3,14}):[ \t]+(\S.*)", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_GROUP = re.compile(r"(?:[0-9a-f]{2}){1,8}", re.IGNORECASE)


def is_listing(text: str) -> bool:
    """Whether some line is a label or an instruction word, as objdump prints them."""
    return any(
        _LABEL.match(line) or ((row := _ROW.match(line)) and _word(row[2])) for line in _lines(text)
    )


def _lines(text: str) -> list[str]:
    return _COLOUR.sub("", text).split("\n")


def read_listing(text: str, path: str) -> Image:
    """The code that a listing shows. It starts at `_start`, or else at its first line."""
    symbols, words = [], dict[int, bytes]()
    for number, line in enumerate(_lines(text), 1):
        if label := _LABEL.match(line):
            symbols.append(Symbol("".join(filter(str.isprintable, label[2])), int(label[1], 16)))
        elif row := _ROW.match(line):
            address, word = int(row[1], 16), _word(row[2])
            place = Location(path=path, line=number, text=line)
            if word is None:
                hint = "the listing must keep objdump's column of raw words"
                raise InputError("this line lacks a whole instruction word", place, hint=hint)
            if words.setdefault(address, word) != word:
                raise InputError(f"{address:#x} is listed twice, with different words", place)
    if not words:
        raise InputError(f"{path} is neither an ELF nor an objdump listing")
    runs: list[tuple[int, bytearray]] = []
    for address, word in sorted(words.items()):
        end = runs[-1][0] + len(runs[-1][1]) if runs else -1
        if address < end:
            raise InputError(f"{path} lists {address:#x} inside the instruction before it")
        if address > end:
            runs.append((address, bytearray()))
        runs[-1][1].extend(word)
    code = [Segment(address, bytes(data), len(data)) for address, data in runs]
    entry = next((symbol.address for symbol in symbols if symbol.name == "_start"), runs[0][0])
    return Image(path=path, segments=code, code=code, symbols=symbols, entry=entry, has_data=False)


def _word(columns: str) -> bytes | None:
    """One instruction from groups of digits: bytes, halfwords or words, the lowest first."""
    data = b""
    for group in columns.split():
        if not _GROUP.fullmatch(group):
            break
        data += bytes.fromhex(group)[::-1]
        if len(data) >= length(data[0]):
            break
    return data if data and len(data) == length(data[0]) else None
