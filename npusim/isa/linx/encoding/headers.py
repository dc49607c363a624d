"""Rows for the words of a tile block: its BSTART, its attributes and its operands."""

from collections.abc import Sequence
from functools import partial

from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.forms import Operand
from npusim.isa.linx.encoding.names import numbered
from npusim.isa.linx.encoding.rows import Rows, family, label, optional
from npusim.isa.linx.generation import Generation, before, onwards

JUNE, AUGUST = (Generation.JUNE,), (Generation.AUGUST,)
SINCE_0_58_3, SINCE_EARLY = onwards(Generation.V0_58_3), onwards(Generation.EARLY)
SINCE_LATE = onwards(Generation.LATE)

_LATER_SIZES = [0, *(64 << code for code in range(1, 13))]
TILE_SIZES = {
    Generation.JUNE: [16 << code for code in range(16)],
    Generation.AUGUST: _LATER_SIZES[:8],
    **dict.fromkeys(SINCE_0_58_3, _LATER_SIZES),
}
"""A tile's bytes, by its size code."""

_TILES = {
    hand * 16 + back: f"{names.HANDS[hand]}#{back + 1}" for hand in range(4) for back in range(16)
}
_LARGEST_LOCAL_CODE = 10
_COMPARISONS = "EQ NE LT GT LE GE"
_CACHE_CONTROLS = "None RawAccumulator InternalAccHint RawAccumulatorInternalAccHint"
_RESULT = ", ->{hand}<{size}>"


def _register(low: int, omitted: int | None = None) -> Operand:
    return Operand(f"{low + 4}:{low}", names=names.REGISTERS, omitted=omitted)


def _dtype(bits: str, generation: Generation) -> Operand:
    """Make an operand for a type that is left out, or written as DTYPE_NONE, if there is none."""
    spelt = {**names.dtypes(generation), names.NO_DTYPE: "DTYPE_NONE"}
    return Operand(bits, names=spelt, prefix=", ", omitted=names.NO_DTYPE)


def starts() -> Rows:
    """Give the rows for the first word of a tile block."""
    mode = Operand("26:25", names=numbered("VS8 VS16"))
    for code, kind in names.KINDS.items():
        match = code << 15 | 0x1181
        rows = partial(family, does="tile", implied={"kind": code})
        if kind in names.SIMT_KINDS:
            yield from rows(f"BSTART.{kind}", match, "{mode}", mode=mode)
            yield from rows(f"C.BSTART.{kind}", names.SIMT_KINDS.index(kind) << 14 | 0x08C0)
            continue
        for generation in Generation:
            is_tma = kind == "TLSU" and generation is Generation.JUNE
            for unit in ("TMA", kind) if is_tma else (kind,):
                yield from rows(
                    f"BSTART.{unit}",
                    match,
                    "{function}{dtype}",
                    only=[generation],
                    function=Operand("26:20", names=names.functions(kind, generation)),
                    dtype=_dtype("31:27", generation),
                )


def scalars() -> Rows:
    """Give the rows for a block's body, its dimensions and its registers."""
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

    for only, flag in ((before(Generation.LATE), ""), (SINCE_LATE, "{masked}")):
        bind = partial(
            family,
            "B.IOR",
            0x13,
            only=only,
            left=register,
            right=_register(20),
            third=_register(27),
            dest=_register(7, names.ZERO),
            masked=optional("26", "- ExecMaskPresent", ", "),
        )
        yield from bind("[{left}],[{dest}]" + flag, left=_register(15, names.ZERO))
        yield from bind("[{left},{right}],[{dest}]" + flag)
        yield from bind("[{left},{right},{third}],[{dest}]" + flag)
    order = partial(family, "B.IOD", does="nop", only=JUNE, earlier=Operand("19:15"))
    yield from order(0x1013, "{earlier}")
    yield from order(0x1093, "{earlier}, ->d")


def attributes() -> Rows:
    """Give the rows for B.DATR, B.CATR and B.FPATR."""
    for generation in Generation:
        yield from _data_attributes(generation)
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
        trans_a=Operand("7"),
        trans_b=Operand("8"),
        c_scale=Operand("9"),
    )
    syntax = "{quant}, {relu}, {group}, {row_max}, {group_max}, {row_max_init}, {max_abs}"
    turns = ", {trans_a}, {trans_b}"
    yield from fixpipe(syntax + turns + ", {c_scale}", only=SINCE_EARLY)
    yield from fixpipe(syntax, only=AUGUST + SINCE_0_58_3, implied={"trans_a": 0, "trans_b": 0})
    yield from fixpipe(syntax + turns, only=SINCE_0_58_3)


def _data_attributes(generation: Generation) -> Rows:
    """Give B.DATR in each way that the compiler spells it. A word prints as the first that fits."""
    data = partial(
        family,
        "B.DATR",
        only=[generation],
        layout=Operand("11:7", names=names.layouts(generation)),
        canonical=optional("25", ".normal .canon"),
        dtype=_dtype("24:20", generation),
        pad=Operand("28:27", names=numbered("Zero Max Min Null")),
        compare=optional("31:29", _COMPARISONS, ", "),
        rounding=optional("17:15", names.ROUNDINGS, ", "),
        saturate=optional("26", "nosat sat", ", "),
        invert=Operand("14"),
        zero=Operand("13"),
    )
    typed = partial(data, 0x1023, dtype=Operand("24:20", names=names.dtypes(generation)))
    yield from typed("{dtype}, byte0, {pad}")
    if generation in SINCE_LATE:
        updates = {code: f"ATOMIC_{name}" for code, name in names.ATOMIC_STORES.items()}
        atomic = partial(
            data,
            1 << 25 | 0x1023,
            implied={"canonical": 1},
            compare=Operand("31:29", names=updates),
        )
        yield from atomic("{layout}{dtype}, {pad}, {compare}")
        yield from atomic("{layout}{dtype}, {pad}, {compare}, {invert}, {zero}")
    yield from data(0x1023, "{layout}{canonical}{dtype}, {pad}{compare}{rounding}{saturate}")
    if generation in SINCE_LATE:
        yield from data(
            0x1023,
            "{layout}{dtype}, {pad}, byte0, {compare}, {rounding}, {saturate}, {invert}, {zero}",
            compare=Operand("31:29", names=numbered(_COMPARISONS)),
            rounding=Operand("17:15", names=numbered(names.ROUNDINGS)),
            saturate=Operand("26", names=numbered("nosat sat")),
        )
        controls = Operand("28:27", names=numbered(_CACHE_CONTROLS))
        yield from typed("{dtype}, byte0, CCTRL.{pad}{rounding}{saturate}", pad=controls)
        yield from typed("{dtype}, byte0, {pad}{rounding}{saturate}")


def _size(bits: str, sizes: Sequence[int]) -> Operand:
    spelt = [f"{size}B" if size < 1024 else f"{size // 1024}KB" for size in sizes]
    return Operand(bits, names=dict(enumerate(spelt)))


_bind = partial(
    family,
    "B.IOT",
    tile=Operand("25:20", names=_TILES),
    tile2=Operand("31:26", names=_TILES),
    last=optional("19", "- last", ", "),
)


def june_tiles() -> Rows:
    """Give the rows for June's B.IOT, which has no PE mask."""
    rows = partial(
        _bind,
        only=JUNE,
        reuse=optional("10", "- .reuse"),
        reuse2=optional("11", "- .reuse"),
        hand=Operand("9:7", names=names.HANDS),
        size=_size("18:15", TILE_SIZES[Generation.JUNE]),
    )
    for match, tiles in ((0x4013, "{tile}{reuse}, {tile2}{reuse2}"), (0x5013, "{tile}{reuse}")):
        yield from rows(match | 0x380, f"[{tiles}]{{last}}")
        yield from rows(match, f"[{tiles}]{{last}}" + _RESULT)
    yield from rows(0x6013, "[]{last}" + _RESULT)


_SOURCES: Sequence[tuple[int, str, dict[str, int]]] = (
    (0x4013, "{tile}, {tile2}, ", {}),
    (0x5013, "{tile}, ", {}),
    (0x2013, "{tile}.last, {tile2}.last, ", {"reuse": 0, "reuse2": 0}),
    (0x3013, "{tile}, {tile2}.last, ", {"reuse2": 0}),
    (0x7013, "{tile}.last, {tile2}, ", {"reuse": 0}),
    (0x4005013, "{tile}.last, ", {"reuse": 0}),
)
"""Each form of a B.IOT's sources, with those that it frees. Only late code frees any."""


def later_tiles() -> Rows:
    """Give the rows for B.IOT and B.IOS after June. Their sizes and PE masks changed places."""
    hand = Operand("8:7", names=numbered("t u m n"))
    for only, mask_bits, masks, size_bits in (
        (AUGUST, "18:15", range(16), "11:9"),
        (SINCE_0_58_3, "11:9", names.PE_MASKS_BY_MODE, "18:15"),
    ):
        mask = Operand(mask_bits, names={code: f"{each:04b}" for code, each in enumerate(masks)})
        sizes = TILE_SIZES[only[0]]
        local = _size(size_bits, sizes[: _LARGEST_LOCAL_CODE + 1])
        rows = partial(_bind, only=only, mask=mask, hand=hand, size=local)
        for match, tiles, freed in _SOURCES:
            where = [each for each in only if not freed or each in SINCE_LATE]
            for result in ("", _RESULT):
                syntax = tiles + "mask={mask}{last}" + result
                yield from rows(match, syntax, only=where, implied=freed)
        yield from rows(0x6013, "mask={mask}{last}" + _RESULT)
        shared = partial(family, "B.IOS", 0x1013, only=only, mask=mask, number=Operand("27:20"))
        yield from shared("S{number}, mask={mask}")
        yield from shared("mask={mask}, ->S{number}<{size}>", size=_size(size_bits, sizes))


def ranges() -> Rows:
    """Give the rows that narrow a source, or place a result, of the B.IOT or B.IOS before them."""
    codes = {code: str(code) for code in range(len(_LATER_SIZES))}
    rows = partial(
        family,
        only=SINCE_EARLY,
        left=_register(15),
        imm=Operand("30:20"),
        size=Operand("10:7", names=codes),
    )
    extent = "{left}, {imm}, {size}"
    yield from rows("B.SUBVIEW", 0x53, "{source}, " + extent, source=Operand("31"))
    syntax = "{first}, {last}, " + extent
    yield from rows("B.ASSEMBLE", 0x1053, syntax, first=Operand("31"), last=Operand("11"))
