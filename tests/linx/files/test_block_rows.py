"""Listings in which objdump prints a whole tile block as one row."""

import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.isa.linx.files.listing import read_listing

NAME = "_Z6kernel" + "ILi128E" * 30
_OPCODES = {2: 0x3C, 4: 0x13, 6: 0x0E, 8: 0x7F}
_TILE_START = bytes.fromhex("81110108")


@st.composite
def blocks(draw):
    """Draw a tile block's bytes: instructions of any length, among them a binding."""
    sizes = [*draw(st.lists(st.sampled_from(list(_OPCODES)), max_size=6)), 4]
    rests = [draw(st.binary(min_size=size - 1, max_size=size - 1)) for size in sizes]
    return _TILE_START + b"".join(bytes([_OPCODES[len(rest) + 1]]) + rest for rest in rests)


def listing(rows):
    lines, address = [f"{0x11000:016x} <{NAME}>:", f"; {NAME}():"], 0x11000
    for data in rows:
        groups = [data[start : start + 4][::-1].hex() for start in range(0, len(data), 4)]
        first, *further = (" ".join(groups[at : at + 2]) for at in range(0, len(groups), 2))
        text = "TLOAD <Row=32, Col=1024, ValidCol=2048, FP32, Zero>, [base=a0, stride=a1], ->T<4KB>"
        lines += [f"{address:8x}: {first:21}\t{text}", *(" " * 10 + line for line in further)]
        address += len(data)
    return "\n".join(lines) + "\n"


def _each_line(change):
    return lambda text: "\n".join(change(n, line) for n, line in enumerate(text.split("\n"), 1))


SAVED = {
    "plain": lambda text: text,
    "quoted": _each_line(lambda _, line: f"> {line}"),
    "unindented": _each_line(lambda _, line: line.strip()),
    "numbered": _each_line(lambda number, line: f"{number + 990}-{line}"),
    "commented": _each_line(lambda _, line: f"{line}  # 1024\n// 2048"),
    "wrapped": _each_line(lambda _, line: textwrap.fill(line, 60)),
    "capitals": lambda text: re.sub(r"\b[0-9a-f]{4,}\b", lambda hit: hit[0].upper(), text),
}


@pytest.mark.parametrize("saved", SAVED)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(blocks(), min_size=1, max_size=4))
def test_every_byte_of_a_row_is_read(saved, rows):
    image = read_listing(SAVED[saved](listing(rows)), "k.diss")
    assert [(part.address, part.data) for part in image.code] == [(0x11000, b"".join(rows))]
    assert [symbol.name for symbol in image.symbols] == [NAME]


@pytest.mark.parametrize(
    ("middle", "message"),
    [("43000100", "lacks the rest of its words"), ("3c0843000100", "lacks a whole instruction")],
)
def test_a_row_without_its_further_lines_is_refused(middle, message):
    block = _TILE_START + bytes.fromhex(middle + "136e0b00")
    kept = [line for line in listing([block, block]).split("\n") if ":" in line]
    with pytest.raises(npusim.Error, match=message) as caught:
        read_listing("\n".join(kept), "k.diss")
    assert caught.value.findings[0].locations[0].line == 3
