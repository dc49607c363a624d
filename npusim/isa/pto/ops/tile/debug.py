"""Printing, dumps and traps. What a kernel prints goes to the result's `output`."""

import re
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from npusim.base.errors import KernelError, LimitError, UnsupportedError
from npusim.core.op import SCALAR, Op, iteration
from npusim.core.sync import Barrier
from npusim.core.task import Task
from npusim.core.work.aicore import Transfer
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import U32, Array, Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, View, require_aligned
from npusim.isa.pto.ir.kinds import TILE, VIEW
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.tile_rules import (
    in_space,
    spelt,
    tiles,
)
from npusim.isa.pto.ops.tile.base import refine, require_vec_tiles
from npusim.isa.pto.ops.tile.element_types import INT8, INT16, INT32, INT64
from npusim.isa.pto.ops.tile.global_rules import plain_partition
from npusim.isa.pto.syntax.types import TileType, ViewType
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()

MAX_OUTPUT_BYTES = 1 << 24
_PRINT_FORMATS = {
    0: (8, 4),
    1: (8, 2),
    2: (10, 6),
    "width8_precision4": (8, 4),
    "width8_precision2": (8, 2),
    "width10_precision6": (10, 6),
}
"""The width and the decimals of a cell, by the number or the name of a format."""
_CONVERSION = re.compile(r"%%|(%[-+ #0]*\d{0,2}(?:\.\d{0,2})?)(?:hh?|ll?|z)?([diuxXoeEfFgG])|%")

_DUMP_MAGIC = int.from_bytes(b"PTD0", "little")
_DUMP_VERSION = 1
_DUMP_HEADER_BYTES = 64
_DUMP_TYPES = "f16", "bf16", "f32", INT8, INT16, INT32, INT64
"""The element types of a dump, in the order of their codes, which start at 1."""
_UNKNOWN_SIZE = 0xFFFFFFFF


def _write(core: AICore, text: str) -> tuple[()]:
    if len(core.device.output) + len(text) > MAX_OUTPUT_BYTES:
        raise LimitError(f"the kernel prints more than the limit of {MAX_OUTPUT_BYTES} bytes")
    core.device.output += text.encode()
    return ()


@ops.issue("pto.print")
def print_scalar(node: Node) -> Step:
    """Print a scalar, as `printf(format, scalar)` does."""
    type = node.operand_type(0, Format)
    words = [item for item in node.group("ins").items if isinstance(item, str)]
    template = str(node.attribute("format", "".join(words)))
    if any(match[0] == "%" for match in _CONVERSION.finditer(template)):
        raise UnsupportedError(f"{node.name} prints only numbers, at most 99 characters wide")

    def converted(match: re.Match[str], number: float) -> str:
        flags, letter = match.groups()
        if letter is None:
            return "%"
        if letter in "uxXo":
            number = int(number) % (1 << type.bits)
        return (flags + letter) % number

    def compute(core: AICore, number: float) -> tuple[()]:
        return _write(core, _CONVERSION.sub(lambda match: converted(match, number), template))

    return lambda core, number: Task(node.site, SCALAR, None, compute, [], [], [core, number])


def _printable(node: Node) -> str | None:
    is_staged = len(node.operands) == 2
    if not tiles(node, [0]):
        return "takes a scratch view only with a tile" if is_staged else None
    spaces = "ub" if not is_staged else "ub l0c" if node.machine.is_a5 else "ub l1 l0c"
    rules = [in_space(spaces, 0)]
    rules += [plain_partition(1, like=0)] if is_staged else []
    return next(filter(None, (rule(node) for rule in rules)), None)


@ops.sequence(
    "pto.tprint", pipe=SCALAR, types=f"{INT8} {INT16} {INT32} f16 f32", rules=(_printable,)
)
def tprint(node: Node) -> Step:
    """Wait for every pipe, then print the valid region of a tile, or all of a view."""
    width, digits = node.choice("printFormat", _PRINT_FORMATS, 0)
    node.require_operands(1, 2)
    name = node.operands[0].name
    if not tiles(node, [0]):
        refine(node, types=None)

    def compute(stored: Array, core: AICore, element: Format) -> tuple[()]:
        values = np.atleast_2d(decode(stored, element))
        cell = f"{width}.{digits}f" if element.is_float else f"{width}d"
        where = f"on {core.name} at {node.site.location.brief}{iteration(core.trip)}"
        lines = [f"{name}: {' x '.join(map(str, stored.shape))} {element} {where}"]
        for row in values.reshape(-1, values.shape[-1]) if values.size else ():
            lines.append(" ".join(format(value, cell) for value in row.tolist()))
        return _write(core, "\n".join(lines) + "\n")

    def step(core: AICore, src: Tile | View, scratch: View | None = None) -> Iterator[Op]:
        if isinstance(src, Tile):
            source, element = src.valid, src.type.element
        else:
            source, element = src.window(), src.element
        yield Barrier(node.site, SCALAR)
        yield Task(node.site, SCALAR, None, compute, [source], [], [core, element])

    return step


def _covers_valid_region(node: Node) -> str | None:
    (src,), view = tiles(node), node.operands[1]
    if not isinstance(view.type, ViewType):
        return f"needs {view.name} to be a partition view"
    shape = view.type.shape
    if shape[-2:] != src.valid or any(size != 1 for size in shape[:-2]):
        return f"needs {view.name} to be {spelt(src.valid)}, like the valid region of {src.name}"
    if view.type.element.size != src.type.element.size:
        return f"needs elements of one size in {src.name} and {view.name}"
    return None


def _dump_header(type: TileType) -> Array:
    """Lay out the words that describe a dump. A valid size that is not in the type is all ones."""
    codes = (
        code for code, names in enumerate(_DUMP_TYPES, 1) if type.element.name in names.split()
    )
    valid = [_UNKNOWN_SIZE if size is None else size for size in (type.valid_rows, type.valid_cols)]
    words = [_DUMP_MAGIC, _DUMP_VERSION, type.element.size, next(codes, 0)]
    words += [len(valid), type.rows, type.cols, *valid, _DUMP_HEADER_BYTES]
    return np.pad(np.array(words, U32.dtype), (0, _DUMP_HEADER_BYTES // U32.size - len(words)))


@ops.issue(
    "pto.tdump",
    flow="move",
    pipe="MTE3",
    types=" ".join(_DUMP_TYPES),
    rules=(_covers_valid_region,),
)
def tdump(node: Node) -> Step:
    """Write a 64-byte header at the start of a view, and a tile's valid rows after the header.

    The format is that of `LowerPTOTensorDump.cpp`, in `ptoas` after 0.60.
    """
    node.takes(TILE, VIEW)
    require_vec_tiles(node)
    type = node.operand_type(0, TileType)
    header, size = _dump_header(type), type.element.size

    def compute(src: Array) -> tuple[Array, Array]:
        return header, src

    def step(core: AICore, src: Tile, dst: View) -> Task:
        rows, cols = src.shape
        if dst.shape[-2:] != src.shape or dst.strides[-2:] != (cols, 1):
            message = f"{node.name} needs a view of {rows}x{cols} elements with no gaps, as valid"
            raise KernelError(f"{message} in {src.name}")
        require_aligned(dst.base, U32.size)
        words = dst.base.window(U32, (len(header), U32.size))
        payload = dst.base.plus(header.nbytes).window(
            type.element, (rows, cols * size), (cols, size)
        )
        work = Transfer("ub", "gm", header.nbytes + rows * cols * size, 1 + rows)
        return Task(node.site, node.pipe, work, compute, [src.valid], [words, payload])

    return step


@ops.value("pto.trap", uniform=True)
def trap(node: Node) -> Step:
    """End the run with a fault."""

    def step(core: AICore) -> NoReturn:
        raise KernelError(f"{core.name} reached {node.name}", kind="trap")

    return step
