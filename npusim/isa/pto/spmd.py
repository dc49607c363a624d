"""PyPTO's launch convention, which its generated C++ wrapper carries out and the `.pto` does not.

A kernel's last parameters tell each block its number and the number of blocks, and each block has
its own slice of the GM buffer that holds the slots of its pipes.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from npusim.base.finding import Finding
from npusim.isa.pto.hardware.state import AICore, Device
from npusim.isa.pto.hardware.values import Pointer
from npusim.isa.pto.ir.pipes import ends_of
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.translate.entry import parameters
from npusim.memory.host import Mapped


class ByCore(NamedTuple):
    """A parameter's value that differs between the cores of a launch."""

    value: Callable[[AICore], Any]
    words: str = "a value for each block"

    def __str__(self) -> str:
        return self.words


_BLOCK, _BLOCKS = "%__pypto_spmd_block_idx", "%__pypto_spmd_block_num"
IMPLICIT: Mapping[str, ByCore] = {
    _BLOCK: ByCore(lambda core: core.block, "each block's number"),
    _BLOCKS: ByCore(lambda core: core.device.options.blocks, "the number of blocks"),
    "%__pypto_spmd_subblock_idx": ByCore(lambda core: core.index, "each vector core's number"),
}


def explicit_count(function: Operation) -> int:
    """Count the parameters that a caller has to give."""
    names = [each.name for each in parameters(function)]
    while names and names[-1] in IMPLICIT:
        names.pop()
    return len(names)


def completed(function: Operation, args: Sequence[Any]) -> list[Any]:
    """Add the trailing block parameters that a caller has left out."""
    left_out = parameters(function)[len(args) :] if len(args) >= explicit_count(function) else ()
    return [*args, *(IMPLICIT[each.name] for each in left_out)]


def leading(functions: Sequence[Operation]) -> Operation:
    """Choose the function of a block that takes the arguments: the first, as a rule.

    Each half of a mixed kernel has only the block parameters that it uses. The half with the
    block's number leads, so that the pipe buffer is sliced for both.
    """
    alike = (each for each in functions if explicit_count(each) == explicit_count(functions[0]))
    numbered = (each for each in alike if any(p.name == _BLOCK for p in parameters(each)))
    return next(numbered, functions[0])


def passed_on(leader: Operation, values: Sequence[Any], function: Operation) -> list[Any]:
    """Give a function the values of the leading one, with its block parameters matched by name."""
    count = explicit_count(function)
    if not (own := parameters(function)[count:]):
        return list(values)
    known = {each.name: value for each, value in zip(parameters(leader), values, strict=True)}
    return [*values[:count], *(known.get(each.name, IMPLICIT[each.name]) for each in own)]


def spread(function: Operation, args: Sequence[Any], values: list[Any], device: Device) -> None:
    """Slice the pipe buffer among the blocks, in `values`, and warn of a fixed block number."""
    blocks, wanted = device.options.blocks, parameters(function)
    given = {each.name: (each, value) for each, value in zip(wanted, values, strict=True)}
    if blocks == 1 or _BLOCK not in given:
        return
    parameter, number = given[_BLOCK]
    if not isinstance(number, ByCore):
        message = f"all {blocks} blocks are told that they are block {number}, by {parameter.name}"
        hint = "leave out the trailing %__pypto_spmd arguments, and each block gets its own"
        device.report(Finding("launch", "warning", message, (parameter.location,), hint))
        return
    for position, needed in pipe_buffers(function).items():
        arg, value = args[position], values[position]
        array = arg.array if isinstance(arg, Mapped) else arg
        size = array.nbytes // 4 // blocks * 4 if isinstance(array, np.ndarray) else needed
        if size < needed and not device.machine.is_a5:
            device.report(_too_small(wanted[position], blocks, size, needed))
        if isinstance(value, Pointer | int):
            values[position] = _sliced(value, size)


def _sliced(start: Pointer | int, size: int) -> ByCore:
    if isinstance(start, Pointer):
        return ByCore(lambda core: start.plus(core.block * size))
    return ByCore(lambda core: start + core.block * size)


def pipe_buffers(function: Operation) -> Counter[int]:
    """Find the parameters that hold pipes' slots, and the bytes that one block needs of each."""
    positions = {each: position for position, each in enumerate(parameters(function))}
    needed: Counter[int] = Counter()
    for end in ends_of(function):
        value = end.gm
        while value is not None and value.owner and value.owner.operands and value not in positions:
            value = value.owner.operands[0]
        if value in positions:
            needed[positions[value]] += end.slots * end.slot_size * len(end.producers)
    return needed


def _too_small(parameter: Value, blocks: int, size: int, needed: int) -> Finding:
    message = (
        f"each of {blocks} blocks gets {size} bytes of the pipe buffer {parameter.name}, "
        f"and its slots take {needed}"
    )
    hint = f"give it {blocks * needed} bytes"
    return Finding("launch", "warning", message, (parameter.location,), hint)
