"""The operands of SIMT instructions.

A register field has ten bits: a type in the top three, then a class in two, then an index.
"""

from npusim.isa.linx.encoding.names import numbered

LANES = 64
"""In one group."""

INDEX_BITS, TYPE_SHIFT = 5, 7
VECTOR, SCALAR, SPECIAL, REUSED = (kind << INDEX_BITS for kind in range(4))
"""The classes. `REUSED` is a vector source that a later instruction reads again."""

VECTOR_HANDS = ("vt", "vu", "vm", "vn")
HAND_STRIDE, DEPTH = 8, 4
INPUTS, OUTPUTS = range(SCALAR, SCALAR + 12), range(SCALAR, SCALAR + 4)
T_SOURCE, U_SOURCE = SCALAR + 24, SCALAR + 28
PUSH_U, PUSH_T = SCALAR + 30, SCALAR + 31
COUNTERS, BOUNDS = range(SPECIAL, SPECIAL + 12, 4), range(SPECIAL + 1, SPECIAL + 12, 4)
SOURCE_TILES, RESULT_TILES = range(SPECIAL + 16, SPECIAL + 24), range(SPECIAL + 24, SPECIAL + 28)
SCRATCH_TILE = RESULT_TILES[1]
"""Where the compiler spills. In a block that has one, the real results skip this name."""
MASK, ZERO = SPECIAL + 28, SPECIAL + 31

FLOAT_TYPES = numbered("fd fs fh fb - - bf flb")
WIDTHS = numbered("d w h b")
UD, UW, SD, SW = 0, 1, 4, 5

VECTOR_SOURCES = {
    kind + hand * HAND_STRIDE + back: f"{name}#{back + 1}{suffix}"
    for kind, suffix in ((VECTOR, ""), (REUSED, ".reuse"))
    for hand, name in enumerate(VECTOR_HANDS)
    for back in range(DEPTH)
}
SCALAR_SOURCES = {register: f"ri{n}" for n, register in enumerate(INPUTS)} | numbered(
    "t#1 t#2 t#3 t#4 u#1 u#2 u#3 u#4", T_SOURCE
)
TILES = numbered("ta tb tc td te tf tg th to to1 to2 to3", SOURCE_TILES.start)
SPECIAL_SOURCES = (
    numbered("lc0 lb0 - - lc1 lb1 - - lc2 lb2", SPECIAL) | TILES | {MASK: "p", ZERO: "zero"}
)

VECTOR_RESULTS = dict(enumerate(VECTOR_HANDS))
SCALAR_RESULTS = {register: f"ro{n}" for n, register in enumerate(OUTPUTS)}
SCALAR_RESULTS |= {PUSH_U: "u", PUSH_T: "t"}


def typed(register: int, type_code: int) -> int:
    """The field that names a register with a type."""
    return type_code << TYPE_SHIFT | register


def split(field: int) -> tuple[int, int]:
    """The register and the type that a field names."""
    return field % (1 << TYPE_SHIFT), field >> TYPE_SHIFT


def size_of(type_code: int) -> int:
    """The bytes in an integer type, or in a result's width."""
    return 8 >> (type_code % len(WIDTHS))


def spellings(registers: dict[int, str], types: dict[int, str]) -> dict[int, str]:
    """The text of each field. Tile bases and the mask have a usual type, which is left out."""
    usual = {typed(tile, SD) for tile in TILES} | {typed(MASK, UD)}
    return {
        field: name if field in usual else f"{name}.{suffix}"
        for register, name in registers.items()
        for code, suffix in types.items()
        for field in [typed(register, code)]
    }
