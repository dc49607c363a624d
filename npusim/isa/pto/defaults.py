"""Arguments for a first run, when the user gives none.

A buffer gets the shape of the view that the kernel declares on it. Where there is none, or the
kernel reaches past it, a rehearsal that moves no data finds how many bytes are needed.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from npusim.base.errors import InputError, LimitError
from npusim.core.action import Action
from npusim.core.blame import FAILURES
from npusim.core.launch import Launch, Ops
from npusim.core.op import SCALAR, Op
from npusim.core.options import Options
from npusim.core.sync import Poll
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.arguments import is_buffer, signature
from npusim.isa.pto.folding import fold
from npusim.isa.pto.hardware.state import Device
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.syntax.types import PointerType
from npusim.isa.pto.translate.entry import find_roles, parameters
from npusim.machines import Machine
from npusim.memory.host import DeviceArgument
from npusim.memory.layout import blocks
from npusim.memory.space import Space

MAX_BUFFER_BYTES = 1 << 30
_STAGGER = 1 << 20
_REHEARSED_OPS = 600_000
_REHEARSED_BLOCKS = 256
_NAMES_AN_INDEX = re.compile(r"idx|index|offset|rank|_id\b", re.IGNORECASE)
Shape = tuple[int, ...]


Launcher = Callable[[Device, Sequence[Any]], Launch]


def default_arguments(
    module: Module,
    machine: Machine,
    options: Options,
    sdma_uses: Mapping[int | None, str],
    launch_on: Launcher,
    given: Mapping[int, Any],
) -> list[Any]:
    """Make up zeros for each buffer, 0 for a scalar that is named like an index, and else 1.

    A workspace or a template is the host's to make, so it is returned as its spec. The
    `given` arguments are kept, and the buffers are sized for them.
    """
    functions = dict.fromkeys(role.function for role in find_roles(module, options.entry))
    first = next(iter(functions))
    wanted = parameters(first)
    scalars = [
        given[n] if isinstance(given.get(n), Real) else _scalar(parameter, first)
        for n, parameter in enumerate(wanted)
    ]
    shapes: list[Shape] = [(1,)] * len(wanted)
    for function in functions:
        for index, shape in enumerate(_declared_shapes(function, machine, scalars)[: len(wanted)]):
            shapes[index] = max(shapes[index], shape, key=prod)
    reached = _rehearse(launch_on, machine, options, scalars, given, sdma_uses)
    arguments = {
        position: "sdma:workspace" if use == "workspace" else "sdma:template"
        for position, use in sdma_uses.items()
        if position is not None
    } | dict(given)
    for n, (parameter, scalar) in enumerate(zip(wanted, scalars, strict=True)):
        if n not in arguments:
            arguments[n] = _buffer(parameter, shapes[n], reached[n]) if scalar is None else scalar
    return [arguments[n] for n in range(len(wanted))]


def _scalar(parameter: Value, function: Operation) -> int | None:
    """The default of a scalar parameter, or None if the parameter is a buffer."""
    if isinstance(parameter.type, Format):
        return 0 if _NAMES_AN_INDEX.search(parameter.name) else 1
    if is_buffer(parameter.type):
        return None
    if isinstance(parameter.type, PointerType):
        return 0  # The start of its on-chip buffer.
    message = f"there is no default for the argument {parameter.name}"
    raise InputError(message, parameter.location, hint=f"give each of {signature(function)}")


def _declared_shapes(
    function: Operation, machine: Machine, scalars: Sequence[int | None]
) -> list[Shape]:
    """Find the largest view of each parameter. One that is not dense becomes one dimension."""
    given = zip(parameters(function), scalars, strict=False)
    known = fold(function, machine, {each: n for each, n in given if isinstance(n, int)})
    shapes: dict[Value, Shape] = {
        each: tuple(n or 1 for n in getattr(each.type, "shape", [1]))
        for each in parameters(function)
    }
    for op in function.walk():
        if op.name != "pto.make_tensor_view" or not op.operands:
            continue
        base, *sizes = op.operands
        if base in shapes and all(size in known for size in sizes):
            shape = tuple(int(known[size]) for size in op.group("shape").values)
            strides = [int(known[stride]) for stride in op.group("strides").values]
            span = 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=False))
            if min(shape, default=0) > 0 and span >= prod(shapes[base]):
                shapes[base] = shape if span == prod(shape) else (span,)
    return list(shapes.values())


def _rehearse(
    launch_on: Launcher,
    machine: Machine,
    options: Options,
    scalars: Sequence[int | None],
    given: Mapping[int, Any],
    sdma_uses: Mapping[int | None, str],
) -> list[int]:
    """How many bytes of each argument are reached by the last block, and by the first few.

    Where blocks outnumber the work, it is one of the first few that reaches furthest.
    """
    bare = replace(options, values=False, check_floats=False, fast_forward=False)
    device = Device(machine, bare, Space("gm"))
    bases = _stand_ins(device, scalars, given)
    for n, arg in given.items():
        if isinstance(arg, DeviceArgument) and n < len(bases):
            bases[n] = arg.stand_in(device.host, sdma_uses.get(n)) or bases[n]
    ends = dict.fromkeys((each.base for each in device.gm.allocations), 0)
    with suppress(*FAILURES):  # The run itself will report it.
        launch = launch_on(device, bases)
        last = options.blocks - 1
        for group in (range(last, last + 1), range(min(last, _REHEARSED_BLOCKS))):
            budget = iter(range(_REHEARSED_OPS))
            for stream in (stream for block in group for stream in launch.start(block, 0)):
                with suppress(*FAILURES, StopIteration), np.errstate(all="ignore"):
                    _follow(stream.ops, device.gm, ends, budget)
    return [ends.get(base, 0) for base in bases]


def _stand_ins(
    device: Device, scalars: Sequence[int | None], given: Mapping[int, Any]
) -> list[int]:
    """Make the arguments of a rehearsal: the scalars, and an address for each buffer.

    To spare the host's address space the buffers share their zeros, each from its own start.
    A given array of integers is copied instead, since it may hold lengths or indices.
    """
    zeros = _zeros((MAX_BUFFER_BYTES + len(scalars) * _STAGGER,), np.dtype(np.uint8))

    def content(n: int) -> Array:
        array = given.get(n)
        if isinstance(array, np.ndarray) and array.dtype.kind in "iu":
            return array.flatten().view(np.uint8)
        return zeros[n * _STAGGER :][:MAX_BUFFER_BYTES]

    return [
        device.host.attach("", content(n)) if each is None else each
        for n, each in enumerate(scalars)
    ]


def _zeros(shape: Shape, dtype: np.dtype[Any]) -> Array:
    try:
        return np.zeros(shape, dtype)
    except MemoryError:
        message = "there is not enough memory to make up default arguments"
        raise LimitError(message, hint="give the arguments with --arg") from None


def _follow(ops: Ops, gm: Space, ends: dict[int, int], budget: Iterator[int]) -> None:
    reply = None
    for _ in islice(budget, _REHEARSED_OPS // 3):  # each core of a block gets its share
        op = ops.send(reply)
        if not _measure(op, gm, ends):
            with suppress(*FAILURES):
                op.read()  # Only now does a gather or a SIMT launch know its addresses.
                _measure(op, gm, ends)
        reply = op.apply() if op.unit == SCALAR else None


def _measure(op: Op, gm: Space, ends: dict[int, int]) -> bool:
    """Move each buffer's end past an op's accesses. Return False if one claims a whole stand-in."""
    own = op.watched if isinstance(op, Poll) else op.footprint()
    posted = op.posted if isinstance(op, Action) else ()
    is_exact = True
    for access in (*own, *posted):
        low, high = access.extent
        if allocation := gm.below(low) if access.space is gm else None:
            if high - allocation.base < MAX_BUFFER_BYTES:
                ends[allocation.base] = max(ends.get(allocation.base, 0), high - allocation.base)
            else:
                is_exact = False
    return is_exact


def _buffer(parameter: Value, shape: Shape, reached: int) -> Any:
    assert is_buffer(parameter.type)
    element = parameter.type.element
    if prod(shape) * element.size < reached:
        shape = (blocks(reached, element.size),)
    if prod(shape) * element.size > MAX_BUFFER_BYTES:
        message = (
            f"{parameter.name} needs over {MAX_BUFFER_BYTES >> 30} GiB, too much for a default"
        )
        raise InputError(message, parameter.location, hint="give the arguments with --arg")
    return _zeros(shape, element.dtype)
