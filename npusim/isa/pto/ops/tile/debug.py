"""Printing and traps. What a kernel prints goes to the result's `output`."""

import re
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from npusim.base.errors import KernelError, LimitError, UnsupportedError
from npusim.core.op import SCALAR, Op
from npusim.core.sync import Barrier
from npusim.core.task import Task
from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, View
from npusim.isa.pto.ir.node import Node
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


def _write(core: AICore, text: str) -> tuple[()]:
    if len(core.device.output) + len(text) > MAX_OUTPUT_BYTES:
        raise LimitError(f"the kernel prints more than the limit of {MAX_OUTPUT_BYTES} bytes")
    core.device.output += text.encode()
    return ()


@ops.issue("pto.print")
def print_scalar(node: Node) -> Step:
    """`printf(format, scalar)`."""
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


@ops.sequence("pto.tprint")
def tprint(node: Node) -> Step:
    """Wait for every pipe, then print the valid region of a tile, or all of a view."""
    width, digits = node.choice("printFormat", _PRINT_FORMATS, 0)
    name = node.operands[0].name

    def compute(stored: Array, core: AICore, element: Format) -> tuple[()]:
        values = np.atleast_2d(decode(stored, element))
        cell = f"{width}.{digits}f" if element.is_float else f"{width}d"
        lines = [f"{name}: {' x '.join(map(str, stored.shape))} {element} on {core.name}"]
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


@ops.value("pto.trap", uniform=True)
def trap(node: Node) -> Step:
    """End the run with a fault."""

    def step(core: AICore) -> NoReturn:
        raise KernelError(f"{core.name} reached {node.name}", kind="trap")

    return step
