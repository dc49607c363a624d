"""Rows for the words that start and stop scalar blocks, and for blocks of one word."""

from functools import partial

from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.forms import Operand
from npusim.isa.linx.encoding.names import numbered
from npusim.isa.linx.encoding.rows import Rows, family, label, long, optional

_UNITS = numbered("STD AUX FP")


def starts() -> Rows:
    """Give the rows that start a scalar block and say how it ends."""
    for transfer, short, word in ((names.DIRECT, 0x2, 0x11), (names.COND, 0x4, 0x21)):
        syntax = names.TRANSFERS[transfer] + ", {target}"
        rows = partial(family, syntax=syntax, does="start", implied={"transfer": transfer})
        yield from rows("C.BSTART.STD", short, target=label("15:4"))
        yield from rows("BSTART.STD", word, target=label("31:7"))
    for code, unit in _UNITS.items():
        for transfer, name in names.TRANSFERS.items():
            rows = partial(family, does="start", implied={"transfer": transfer})
            short, word = transfer << 11 | code << 6, transfer << 12 | code << 7 | 1
            if transfer == names.FALL:
                yield from rows(f"C.BSTART.{unit}", short)
                yield from rows(f"BSTART.{unit}", word)
            if transfer == names.FALL or transfer >= names.IND:
                yield from rows(f"C.BSTART.{unit}", short, name)
                yield from rows(f"BSTART.{unit}", word, name)
            if transfer < names.IND:
                rows = partial(rows, syntax=name + ", {target}")
                yield from rows(f"BSTART.{unit}", word, target=label("31:15"))
                yield from rows(f"HL.BSTART.{unit}", long(word), target=label("15:4 47:31"))
                yield from rows(f"L.BSTART.{unit}", word << 32 | 0xF, target=label("31:7 63:47"))
    link = Operand("26:22", shift=1, bias=2, relative=True)
    indirect = {"transfer": names.ICALL}
    yield from family(
        "BSTART.ICALL", 0x50166001, "{link}, ->ra", "start", implied=indirect, link=link
    )
    yield from family(
        "XB", 0x6F81, "{ring}, {block}", ring=Operand("24:15"), block=Operand("31:25")
    )
    for mnemonic, match in (("C.BSTOP", 0), ("BSTOP", 1), ("L.BSTOP", 1 << 32 | 0xF)):
        yield from family(mnemonic, match, does="stop")
    trace = Operand("15", names=numbered("begin end"))
    yield from family("B.HINT", 0x1033, "TRACE.{end}", "trace", end=trace)
    yield from family(
        "B.HINT",
        0x33,
        "TEMP.{heat}{branch}, {size}",
        "nop",
        heat=Operand("18:17", names=numbered("none cool warm hot")),
        branch=optional("16:15", "- BR.unlikely - BR.likely", ", "),
        size=Operand("31:20"),
    )


def templates() -> Rows:
    """Give the rows for blocks that are a single word."""
    saved = {code: name for code, name in names.REGISTERS.items() if code >= names.A0}
    yield from family(
        "FENTRY FEXIT FRET.RA FRET.STK",
        0x41,
        "[{first} ~ {last}], sp!, {size}",
        first=Operand("19:15", names=saved),
        last=Operand("24:20", names=saved),
        size=Operand("11:7 31:25", shift=3),
    )
    yield from family("MCOPY MSET ESAVE ERCOV", 0x31, "[{left}, {right}, {third}]")
