"""A task as an instruction: its variables, and how its results follow from its sources."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npusim.core import task as tasks
from npusim.core.access import AccessKind, overlap
from npusim.core.executed import Indices
from npusim.core.task import Atomic, Flow, Operand, Task
from npusim.isa.numerics.formats import FORMATS, Array
from npusim.isa.pto.ops.tile.table import Table
from npusim.isa.pto.tracing import dependence
from npusim.isa.pto.tracing.dependence import NOTHING, Moves, aligned, everything, marked
from npusim.isa.pto.tracing.operands import Entries, Stored, core_of, named
from npusim.isa.pto.tracing.variables import Register, Typed, is_number
from npusim.isa.tile.indexing import scatter
from npusim.memory.matrix import Joined, Sum


class Port(NamedTuple):
    """One of a task's operands, which is several variables if it lies in several places."""

    operand: Operand
    parts: list[Stored]

    def join(self, arrays: Iterator[Array]) -> Array:
        """Take an array for each part, and give what the operand would load."""
        own = (part.widened(np.asarray(next(arrays))) for part in self.parts)
        return _join(self.operand, own)

    def split(self, whole: Array) -> list[Array]:
        """Cut an array that is as large as the operand into one for each part."""
        return _split(self.operand, whole)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of all the parts together."""
        if len(self.parts) == 1:
            return self.parts[0].shape
        return _join(self.operand, (np.empty(part.shape, "V0") for part in self.parts)).shape

    def outward(self, part: int, indices: Indices) -> Indices:
        """Turn flat indices of a part into those of the whole."""
        if len(self.parts) == 1:
            return indices
        return self.split(everything(self.shape).reshape(self.shape))[part].ravel()[indices]

    def inward(self, indices: Indices) -> list[Indices]:
        """Turn flat indices of the whole into those of each part."""
        if len(self.parts) == 1:
            return [indices]
        return [np.flatnonzero(each) for each in self.split(marked(self.shape, indices))]


class Dataflow:
    """A task's variables, and how its results follow from its sources.

    The sources are the task's own, then what an accumulating result held, then the op's scalars.
    The results are the task's own, and then the scratch that it overwrites.
    """

    def __init__(self, task: Task, flow: Flow | None, operands: Sequence[Register]) -> None:
        self._compute, self._scalars = task.compute, task.scalars
        self.flow = flow = flow_of(task.compute) or flow
        self._operands = operands
        self._inputs = [self._port(each, "read") for each in task.sources]
        self._outputs = [self._port(each, "write") for each in task.results]
        sums = [each for each in task.results if is_atomic(each) or isinstance(each, Sum)]
        self._olds = [self._port(each, "read") for each in sums]
        self._scratch = [
            _Scratch(each, self._outputs) for each in getattr(task, "scratch", ()) if task.results
        ]
        self._places: dict[int, int] = {}
        """For each of the op's numbers that is among the task's scalars, where it stands there."""
        self._numbers = [self._number(*each) for each in enumerate(_numbers(operands))]
        self.inputs, self.olds = _parts(self._inputs), _parts(self._olds)
        self.sources: list[Typed] = [*self.inputs, *self.olds, *self._numbers]
        self.results: list[Typed] = [*_parts(self._outputs), *self._scratch]
        self.is_move = flow in ("move", "gather") and not self._olds
        self._moves = self._follow_moves() if self._needs_moves else None

    def _port(self, operand: Operand, kind: AccessKind) -> Port:
        as_is = self.flow == "move"
        parts = [named(part, kind, self._operands, as_is=as_is) for part in _leaves(operand)]
        return Port(operand, parts)

    def _number(self, number: int, register: Register) -> Register:
        """Find a number among the task's scalars. Any other integer only places the operands."""
        is_placing = (
            self.flow in ("move", "gather") and self._inputs and not register.element.is_float
        )
        for place, scalar in enumerate(() if is_placing else self._scalars):
            if scalar is register.held and place not in self._places.values():
                self._places[number] = place
                return register
        return register if register.element.is_float else register.as_address()

    def evaluate(self, sources: Sequence[Array]) -> list[Array]:
        """Give the results for any sources."""
        arrays, tables = iter(sources), {}
        inputs = [port.join(arrays) for port in self._inputs]
        olds = {id(port.operand): port.join(arrays) for port in self._olds}
        scalars = list(self._scalars)
        for place, scalar in enumerate(scalars):
            if isinstance(scalar, Table):  # It keeps the entries that were picked.
                scalars[place] = tables[id(scalar)] = copy(scalar)
        for number, stored in enumerate(arrays):
            if number in self._places:
                scalars[self._places[number]] = self._numbers[number].restore(np.asarray(stored))
        values = self._compute(*inputs, *scalars)
        values = values if len(self._outputs) != 1 else [values]
        results = []
        for port, value in zip(self._outputs, values, strict=True):
            operand = tables.get(id(port.operand), port.operand)
            whole = _stored(port, operand, value, olds.get(id(port.operand)))
            pairs = zip(port.parts, port.split(whole), strict=True)
            results += [part.narrowed(array) for part, array in pairs]
        return results + [each.filling() for each in self._scratch]

    @property
    def _needs_moves(self) -> bool:
        if self._compute is tasks.copy and not isinstance(self._outputs[0].operand, Table):
            return self._inputs[0].parts[0].element.size != self.results[0].element.size
        return self.flow in ("move", "gather")

    def _follow_moves(self) -> Moves:
        """Keep the indices and the scalars, which decide what goes where."""
        moved = self._inputs[:1] if self.flow == "gather" else self._inputs
        given: list[Any] = [(each.shape, each.element.dtype) for each in _parts(moved)]
        given += [each.load().copy() for each in _parts(self._inputs[len(moved) :])]
        given += [np.zeros(each.shape, each.element.dtype) for each in self.olds]
        return Moves(self.evaluate, given + [each.load() for each in self._numbers])

    @cached_property
    def is_known(self) -> bool:
        """Whether `depends` can answer."""
        return self.flow is not None and not (self._moves and self._olds)

    def depends(self, result: int, indices: Indices) -> list[Indices]:
        """List the elements of each source that some elements of a result are computed from."""
        if result >= len(self.results) - len(self._scratch):
            return [NOTHING] * len(self.sources)
        numbers = [NOTHING if e.is_address else everything(e.load().shape) for e in self._numbers]
        if self._moves:
            found = self._moved(result, indices)[: len(self.sources) - len(numbers)]
            is_filled = self._moves.pads(result, indices)
            return found + [each if is_filled else NOTHING for each in numbers]
        port, part = [(port, n) for port in self._outputs for n in range(len(port.parts))][result]
        shape, indices = port.shape, port.outward(part, indices)
        shapes = [each.shape for each in self._inputs]
        if self.flow == "product":
            found = dependence.product(shape, indices, shapes)
        else:
            found = [aligned(shape, indices, each) for each in shapes]
        found += [indices if old.operand is port.operand else NOTHING for old in self._olds]
        pairs = zip([*self._inputs, *self._olds], found, strict=True)
        return [part for each, chosen in pairs for part in each.inward(chosen)] + numbers

    def _moved(self, result: int, indices: Indices) -> list[Indices]:
        """Follow elements of a move. Those of a gather or a scatter depend on their indices too."""
        assert self._moves is not None
        found = self._moves.origins(result, indices)
        if self.flow == "gather":
            scatters = not isinstance(self._inputs[0].operand, Table)
            listed, places = (
                (self._inputs[0], found[0]) if scatters else (self._outputs[0], indices)
            )
            for number, port in enumerate(self._inputs[1:], 1):
                found[number] = aligned((prod(listed.shape),), places, (prod(port.shape),))
        return found


class _Scratch(Stored):
    """Bytes that an op leaves with all their bits set, but for those under its results."""

    def __init__(self, operand: Any, outputs: Sequence[Port]) -> None:
        raw = FORMATS[f"u{8 * operand.dtype.itemsize}"]
        super().__init__(operand, f"scratch in {operand.name}", raw, "write")
        self._results = _parts(outputs)

    def filling(self) -> Array:
        """Give what the op writes there."""
        return ~np.zeros(self.shape, self.element.dtype)

    def active(self) -> Array | None:
        covered = [
            np.add.outer(other.starts(), np.arange(other.size)).ravel()
            for result in self._results
            for other in result.accesses()
            if any(own.space is other.space and overlap(own, other) for own in self.accesses())
        ]
        return ~np.isin(self.addresses(), np.concatenate(covered)) if covered else None


def flow_of(compute: Callable[..., Any]) -> Flow | None:
    """Read what a task's function states of itself."""
    if compute is np.transpose:
        return "move"
    return getattr(compute.func if isinstance(compute, partial) else compute, "flow", None)


def is_atomic(result: Operand) -> bool:
    """Whether a result is combined with what memory holds when it is stored."""
    return isinstance(result, Atomic) or (isinstance(result, Table) and bool(result.combine))


def _stored(port: Port, operand: Operand, value: Array, old: Array | None) -> Array:
    """Give what an operand would hold after a store."""
    if old is None:
        whole = _join(port.operand, (part.widened(None) for part in port.parts))
    else:
        whole = old if isinstance(port.parts[0], Entries) else old.copy()
    if isinstance(operand, Table):
        assert operand.picked is not None
        scatter(whole, operand.picked, value, operand.combine)
    elif isinstance(operand, Atomic):
        whole[...] = operand.combine(whole, value)
    elif isinstance(operand, Sum):
        whole += value
    else:
        whole[...] = value
    return whole


def _leaves(operand: Operand) -> list[Operand]:
    if not isinstance(joined := core_of(operand), Joined):
        return [operand]
    return [leaf for part in joined.parts for leaf in _leaves(part)]


def _join(operand: Operand, arrays: Iterator[Array]) -> Array:
    if not isinstance(joined := core_of(operand), Joined):
        return next(arrays)
    return np.concatenate([_join(part, arrays) for part in joined.parts], joined.axis)


def _split(operand: Operand, whole: Array) -> list[Array]:
    if not isinstance(joined := core_of(operand), Joined):
        return [whole]
    shares = zip(joined.parts, np.split(whole, len(joined.parts), joined.axis), strict=True)
    return [leaf for part, share in shares for leaf in _split(part, share)]


def _numbers(operands: Sequence[Register]) -> list[Register]:
    return [each for each in operands if is_number(each.value.type)]


def _parts(ports: Sequence[Port]) -> list[Stored]:
    return [part for port in ports for part in port.parts]
