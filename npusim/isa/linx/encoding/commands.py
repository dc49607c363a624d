"""Rows for the words that start, describe and stop blocks."""

from functools import partial

from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.forms import Operand
from npusim.isa.linx.encoding.names import numbered
from npusim.isa.linx.encoding.rows import Rows, family, label, long, optional
from npusim.isa.linx.generation import Generation, onwards

JUNE, AUGUST = (Generation.JUNE,), (Generation.AUGUST,)
V0_58_3 = onwards(Generation.V0_58_3)

TILE_SIZES = {
    Generation.JUNE: [16 << code for code in range(16)],
    Generation.AUGUST: [0, *(64 << code for code in range(1, 8))],
    **{generation: [0, *(64 << code for code in range(1, 13))] for generation in V0_58_3},
}
"""Bytes, by size code."""

_UNITS = numbered("STD AUX FP")
_TILES = {
    hand * 16 + back: f"{names.HANDS[hand]}#{back + 1}" for hand in range(4) for back in range(16)
}
_LARGEST_LOCAL_CODE = 10


def _register(low: int, omitted: int | None = None) -> Operand:
    return Operand(f"{low + 4}:{low}", names=names.REGISTERS, omitted=omitted)


def starts() -> Rows:
    """Scalar blocks, with how they end."""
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
    """Blocks that are a single word."""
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


def tile_starts() -> Rows:
    """The first word of a tile block."""
    dtype = Operand("31:27", names=names.DTYPES, prefix=", ", omitted=names.NO_DTYPE)
    mode = Operand("26:25", names=numbered("VS8 VS16"))
    for code, kind in names.KINDS.items():
        match = code << 15 | 0x1181
        rows = partial(family, does="tile", implied={"kind": code})
        if kind in names.SIMT_KINDS:
            yield from rows(f"BSTART.{kind}", match, "{mode}", mode=mode)
            yield from rows(f"C.BSTART.{kind}", names.SIMT_KINDS.index(kind) << 14 | 0x08C0)
            continue
        function = Operand("26:20", names=names.FUNCTIONS[kind])
        rows = partial(rows, syntax="{function}{dtype}", function=function, dtype=dtype)
        if kind == "TLSU":
            yield from rows("BSTART.TMA", match, only=JUNE)
        yield from rows(f"BSTART.{kind}", match)


def tile_commands() -> Rows:
    """The rest of a tile block's header, except for its tiles."""
    yield from family("B.TEXT", 0x03, "{target}", target=label("31:7"))
    dim = partial(family, does="B.DIM")
    loops = numbered("lb0 lb1 lb2")
    register, constant = _register(15), Operand("11:7 31:20")
    loop = Operand("13:12", names=loops)
    yield from dim("B.DIM", 0x43, "{left}, {imm}, ->{loop}", left=register, imm=constant, loop=loop)
    loop = Operand("15:14", names=loops)
    yield from dim("C.B.DIMI", 0x3C, "{imm}, ->{loop}", imm=Operand("13:6"), loop=loop)
    loop = Operand("12:11", names=loops)
    yield from dim("C.B.DIM", 0xC03C, "{left}, ->{loop}", left=_register(6), loop=loop)

    bind = partial(family, "B.IOR", 0x13, right=_register(20), dest=_register(7, names.ZERO))
    yield from bind("[{left}],[{dest}]", left=_register(15, names.ZERO))
    yield from bind("[{left},{right}],[{dest}]", left=register)
    yield from bind("[{left},{right},{third}],[{dest}]", left=register, third=_register(27))
    order = partial(family, "B.IOD", does="nop", only=JUNE, earlier=Operand("19:15"))
    yield from order(0x1013, "{earlier}")
    yield from order(0x1093, "{earlier}, ->d")
    yield from _attributes()


def _attributes() -> Rows:
    data = partial(
        family, "B.DATR", 0x1023, pad=Operand("28:27", names=numbered("Zero Max Min Null"))
    )
    yield from data("{dtype}, byte0, {pad}", dtype=Operand("24:20", names=names.DTYPES))
    yield from data(
        "{layout}{canonical}{dtype}, {pad}{compare}{rounding}{saturate}",
        layout=Operand("11:7", names=names.LAYOUTS),
        canonical=optional("25", ".normal .canon"),
        dtype=Operand("24:20", names=names.DTYPES, prefix=", ", omitted=names.NO_DTYPE),
        compare=optional("31:29", "EQ NE LT GT LE GE", ", "),
        rounding=optional("17:15", names.ROUNDINGS, ", "),
        saturate=optional("26", "nosat sat", ", "),
    )
    # Blocks run whole and in order, which is all that B.CATR's ordering flags can ask for.
    yield from family("B.CATR", 0x23, "{flags}", "nop", flags=Operand("19:15"))
    yield from family("B.CATR", 1 << 26 | 0x23, "{flags}, dr", flags=Operand("19:15"))
    fixpipe = partial(
        family,
        "B.FPATR",
        0x2023,
        quant=Operand("31:26"),
        relu=Operand("25:23"),
        group=Operand("22:19"),
        row_max=Operand("18"),
        group_max=Operand("17"),
        row_max_init=Operand("16"),
        max_abs=Operand("15"),
    )
    syntax = "{quant}, {relu}, {group}, {row_max}, {group_max}, {row_max_init}, {max_abs}"
    yield from fixpipe(syntax, only=AUGUST + V0_58_3, implied={"trans_a": 0, "trans_b": 0})
    syntax += ", {trans_a}, {trans_b}"
    yield from fixpipe(syntax, only=V0_58_3, trans_a=Operand("7"), trans_b=Operand("8"))


def _size(bits: str, generation: Generation, largest: int | None = None) -> Operand:
    sizes = TILE_SIZES[generation][: None if largest is None else largest + 1]
    spelt = [f"{size}B" if size < 1024 else f"{size // 1024}KB" for size in sizes]
    return Operand(bits, names=dict(enumerate(spelt)))


def tile_bindings() -> Rows:
    """B.IOT and B.IOS, in which the generations differ."""
    bind = partial(
        family,
        "B.IOT",
        tile=Operand("25:20", names=_TILES),
        tile2=Operand("31:26", names=_TILES),
        last=optional("19", "- last", ", "),
    )
    result = ", ->{hand}<{size}>"
    june = partial(
        bind,
        only=JUNE,
        reuse=optional("10", "- .reuse"),
        reuse2=optional("11", "- .reuse"),
        hand=Operand("9:7", names=names.HANDS),
        size=_size("18:15", Generation.JUNE),
    )
    for match, tiles in ((0x4013, "{tile}{reuse}, {tile2}{reuse2}"), (0x5013, "{tile}{reuse}")):
        yield from june(match | 0x380, f"[{tiles}]{{last}}")
        yield from june(match, f"[{tiles}]{{last}}" + result)
    yield from june(0x6013, "[]{last}" + result)

    hand = Operand("8:7", names=numbered("t u m n"))
    for generation, mask_bits, masks, size_bits in (
        (Generation.AUGUST, "18:15", range(16), "11:9"),
        *((generation, "11:9", names.PE_MASKS_BY_MODE, "18:15") for generation in V0_58_3),
    ):
        mask = Operand(mask_bits, names={code: f"{each:04b}" for code, each in enumerate(masks)})
        size = _size(size_bits, generation, _LARGEST_LOCAL_CODE)
        rows = partial(bind, only=[generation], mask=mask, hand=hand, size=size)
        for match, tiles in ((0x4013, "{tile}, {tile2}, "), (0x5013, "{tile}, ")):
            yield from rows(match, tiles + "mask={mask}{last}")
            yield from rows(match, tiles + "mask={mask}{last}" + result)
        yield from rows(0x6013, "mask={mask}{last}" + result)
        shared = partial(
            family, "B.IOS", 0x1013, only=[generation], mask=mask, number=Operand("27:20")
        )
        yield from shared("S{number}, mask={mask}")
        yield from shared("mask={mask}, ->S{number}<{size}>", size=_size(size_bits, generation))
