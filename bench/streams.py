"""Kernels that stream through GM as three of the vendor's examples do. They have no flags.

Each function returns a kernel's text and the sizes of its buffers.
"""

from math import ceil

from writer import NZ, Function, Value, module

BYPASS = "{cache_policy = #pto.load_cache_policy<l2_bypass>}"
SIDE = 8192
"""The rows and columns of the f16 matrices that are added or converted."""
STRIP = 16
"""The f16 columns of one strip of the NZ layout."""
SHARED_COLS = 512
POINTER = "!pto.ptr<f16, ub>"


def bypassing_add(target: str, blocks: int, length: int) -> tuple[str, list[int]]:
    """Add two matrices in double-buffered pieces, reading round L2."""
    k = Function("add", "vector", x="f16", y="f16", z="f16")
    share = ceil(SIDE * SIDE / blocks / length / 2) * 2 * length
    x, y, z = (k.matrix(name, (1, share * blocks)) for name in "xyz")
    sets = [[k.tile("vec", (1, length), "f16") for _ in "xyz"] for _ in range(2)]
    first = k.arith("muli", k.query("block_idx"), share)
    with k.loop(share, 2 * length) as offset:
        for half, (left, right, total) in enumerate(sets):
            corner = 0, k.arith("addi", k.arith("addi", first, offset), half * length)
            k.op("tload", [k.part(x, corner, (1, length))], left, BYPASS)
            k.op("tload", [k.part(y, corner, (1, length))], right, BYPASS)
            k.op("tadd", [left, right], total)
            k.op("tstore", [total], k.part(z, corner, (1, length)))
    return module(target, k), [2 * share * blocks] * 3


def shared_read(target: str, space: str, blocks: int, *, staggered: bool) -> tuple[str, list[int]]:
    """Have every core read a whole matrix round L2, from its top or each from its own rows."""
    k = Function("read", "vector" if space == "vec" else "cube", x="f16")
    shape = (128 if space == "vec" else 256), 64
    rows = shape[0] * blocks
    x, tile = k.matrix("x", (rows, SHARED_COLS)), k.tile(space, shape, "f16", NZ * (space == "mat"))
    first = k.arith("muli", k.query("block_idx"), shape[0] * staggered)
    with k.loop(rows, shape[0]) as down, k.loop(SHARED_COLS, shape[1]) as across:
        top = k.arith("remsi", k.arith("addi", first, down), rows)
        k.op("tload", [k.part(x, (top, across), shape)], tile, BYPASS)
    return module(target, k), [2 * rows * SHARED_COLS]


def to_nz(target: str, blocks: int, *, spare_row: bool) -> tuple[str, list[int]]:
    """Convert a matrix from ND to NZ in UB, in squares of 128 that the cores take in turn."""
    k, side = Function("convert", "vector", x="f16", z="f16"), 128
    across, pairs = SIDE // side, ceil((SIDE // side) ** 2 / blocks / 2)
    rows = ceil(2 * pairs * blocks / across) * side
    x, z = k.matrix("x", (rows, SIDE)), k.matrix("z", (SIDE // STRIP, rows * STRIP))
    layout = NZ + ", compact=2" * spare_row
    sets: list[list[Value]] = []
    for _ in range(2):
        plain, strips = k.tile("vec", (side, side), "f16"), (side // STRIP, side * STRIP)
        sets.append([plain, *k.aliases("vec", "f16", ((side, side), layout), (strips, ""))])
    block = k.query("block_idx")
    with k.loop(2 * pairs * blocks, 2 * blocks) as first:
        for half, (plain, boxed, flat) in enumerate(sets):
            square = k.arith("addi", k.arith("addi", first, half * blocks), block)
            top, left = (
                k.arith("muli", k.arith(op, square, across), side) for op in ("divsi", "remsi")
            )
            k.op("tload", [k.part(x, (top, left), (side, side))], plain)
            if target == "a5":
                k.op("tmov", [plain], boxed)
            else:
                _scatter_blocks(k, plain, flat, side, side + spare_row)
            corner = k.arith("divsi", left, STRIP), k.arith("muli", top, STRIP)
            k.op("tstore", [flat], k.part(z, corner, strips))
    return module(target, k), [2 * rows * SIDE] * 2


def _scatter_blocks(k: Function, source: Value, target: Value, rows: int, stride: int) -> None:
    """Copy rows of one repeat each into strips, as A2's `tmov` cannot."""
    pointers = [
        k.value(f"pto.tile_buf_addr {tile.name} : {tile.type} -> {POINTER}", POINTER)
        for tile in (target, source)
    ]
    operands = pointers + [k.constant(number, "i64") for number in (0, rows, stride, 1, 1, 8)]
    names, types = (", ".join(each) for each in zip(*operands, strict=True))
    k.line(f"pto.ub.vadds {names} : {types}")
