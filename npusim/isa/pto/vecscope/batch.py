"""Runs all the iterations of a vector loop at once, on a leading axis.

First the loop's scalar part runs alone, and writes a tape: a row for each iteration, with every
scalar that an instruction needs and every inner trip count and branch. Then the instructions run
once, each on a whole column. The bytes that they accessed prove the iterations independent, or else
UB is put back and the loop is stepped. So is a loop that faults, to find the exact place.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from npusim.base.errors import Error, UnexpectedError
from npusim.core.observer import Detail
from npusim.core.work.aicore import VECTOR_BYTES
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.kinds import is_vector
from npusim.isa.pto.ir.scf import Branch, For, While, control_flow, free_values, walk
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.vecscope.access_log import UbAccess, independent
from npusim.isa.pto.vecscope.body import Body
from npusim.isa.pto.vecscope.emitters import BodyEmitter
from npusim.isa.pto.vecscope.instruction import VectorInstruction
from npusim.isa.pto.vecscope.live_lanes import LiveLanes
from npusim.isa.pto.vecscope.registers import NotBatchableError, is_register, vector_type
from npusim.isa.pto.vecscope.unit import VectorUnit
from npusim.memory.journal import Journal

MIN_TRIPS = 4
MIN_INSTRUCTIONS = 48
"""The number of instructions that take about as long to step through as a batch to set up."""
MAX_BYTES = 1 << 26
"""The limit on the bytes in the registers of one batch, summed over all its steps."""
_MAX_EXACT = 1 << 40
"""A bound on integers that keeps the addresses worked out from them within NumPy's range."""


class RunEmitter(BodyEmitter):
    """The translation that really runs a scope. It steps through what cannot be batched."""

    def holds(self, value: Value) -> bool:
        return True

    def instruction(self, operation: Operation, instruction: VectorInstruction) -> None:
        self.vector_part(operation, instruction)
        if instruction.advance:
            super().instruction(operation, instruction)

    def for_(self, loop: For) -> None:
        trips = self.trips(loop)
        if not (self.translator.machine["vector.batch"] and _is_candidate(self.body, loop)):
            self.iterate(loop, trips)
            return
        batch, results = Batch(self.body, self.live_lanes, loop), self.fresh()
        arguments = self.pack(["core", "unit", trips, *self.names(batch.captures)])
        self.line(f"{results} = {self.bind(batch.attempt)}({arguments})")
        with self.block(f"if {results} is None:"):
            self.iterate(loop, trips)
        with self.block("else:"):
            for index, result in enumerate(loop.results):
                self.assign([result], f"{results}[{index}]")


def _is_candidate(body: Body, loop: For) -> bool:
    """Whether nothing but UB, counts and pointers can link the iterations."""
    operations = loop.body.operations
    instructions = list(body.instructions(operations))
    return bool(instructions) and not (
        any(_links_iterations(body, value) for value in loop.body.yielded)
        or any(each.serial for each in instructions)
        or any(isinstance(control_flow(each), While) for each in walk(operations))
        or body.has_scalar_effect(operations)
    )


def _links_iterations(body: Body, carried: Value) -> bool:
    """Whether a carried value is a register, other than an alignment state that holds nothing."""
    maker = body.instructions_by_op.get(carried.owner) if carried.owner else None
    return is_vector(carried.type) if maker and maker.empty_state else is_register(carried)


def _widest_register(operations: Sequence[Operation]) -> int:
    values = (value for each in operations for value in each.operands + each.results)
    types = [vector_type(value) for value in values if is_vector(value.type)]
    return max([VECTOR_BYTES, *(type.lanes * type.element.size for type in types)])


class Batch:
    """One static loop. Its two translations are made when it is first long enough."""

    def __init__(self, body: Body, live_lanes: Mapping[Operation, LiveLanes], loop: For) -> None:
        self.body = body
        self.live_lanes = live_lanes
        self.loop = loop
        outside = [*loop.bounds, *loop.initial, *free_values(loop.body.operations)]
        self.captures = [v for v in dict.fromkeys(outside) if v not in loop.body.arguments]
        inner = list(walk(loop.body.operations))
        instructions = [each for each in inner if each in body.instructions_by_op]
        self._taped = {
            value for each in instructions for value in each.operands if not is_register(value)
        }
        self._least_trips = max(MIN_TRIPS, MIN_INSTRUCTIONS // len(instructions))
        self._most_steps = MAX_BYTES // _widest_register(instructions)
        self._most_trips = self._most_steps // len(instructions)
        self._fenced = any(body.prices[each] == "fence" for each in instructions)
        self._nests = any(
            isinstance(each, For) and _is_candidate(body, each) for each in map(control_flow, inner)
        )

    @cached_property
    def _scalars(self) -> Callable[..., Any]:
        out = _TapeEmitter(self.body, self._taped)
        varies = any(each.regions for each in self.loop.body.operations)
        out.iterate(self.loop, "trips", "starts.append(len(cells))" if varies else None)
        out.line(f"return [{', '.join(map(out.operand, self.loop.results))}]")
        return out.finish(["trips", "cells", "starts"], self.captures)

    @cached_property
    def _vectors(self) -> Callable[..., Any]:
        out = _ColumnEmitter(self.body, self.live_lanes, self._taped)
        out.iterate(self.loop, "range(1)")
        return out.finish(["tape"], self.captures)

    def attempt(self, core: AICore, unit: VectorUnit, trips: range, *captures: Any) -> Any:
        """Run the loop and return its results; or None, with nothing changed, to step it."""
        if not self._least_trips <= len(trips) <= self._most_trips or self in unit.unbatchable:
            return None
        if self._fenced and Detail.INNER_CHECKS in core.device.detail:
            return None  # A batch would blur which accesses each fence lies between.
        checkpoint = _Checkpoint(unit, self._most_steps)
        try:
            results = self._run(core, unit, trips, captures)
        except UnexpectedError:
            raise
        except (Error, NotBatchableError):
            results = None
        checkpoint.close(keep=results is not None)
        if results is None:
            unit.unbatchable.add(self)
        return results

    def _run(self, core: AICore, unit: VectorUnit, trips: range, captures: Sequence[Any]) -> Any:
        path, log = len(unit.path), len(unit.log)
        tape = _Tape()
        results = self._scalars(core, unit, trips, tape.cells, tape.starts, *captures)
        if self._nests and max(unit.path[path:], default=0) > len(trips):
            return None  # An inner loop makes longer batches.
        tape.rewind(len(trips))
        self._vectors(core, unit, tape, *captures)
        logged = (UbAccess(*entry) for entry in unit.log[log:] if not isinstance(entry, str))
        return results if independent(logged, len(trips)) else None


class _Checkpoint:
    """The state that a failed batch goes back to. Making one puts the unit into batch mode."""

    def __init__(self, unit: VectorUnit, most_steps: int) -> None:
        self.unit = unit
        self.steps, self.path, self.log = unit.special.steps, len(unit.path), len(unit.log)
        self.high_water, self.step_limit = unit.space.high_water, unit.step_limit
        unit.step_limit = min(unit.step_limit, self.steps + most_steps)
        unit.batch = Journal()

    def close(self, *, keep: bool) -> None:
        """Leave batch mode, and take the batch back unless it is kept."""
        unit = self.unit
        if not keep and unit.batch:
            unit.special.steps, unit.space.high_water = self.steps, self.high_water
            del unit.path[self.path :], unit.log[self.log :]
            unit.batch.undo()
        unit.batch, unit.step_limit = None, self.step_limit


class _Tape:
    """The scalars of a loop, which are written a row at a time and read a column at a time."""

    def __init__(self) -> None:
        self.cells: list[Any] = []
        self.starts: list[int] = []
        """The start of each row, if the loop has control flow that could make them differ."""
        self._columns: Iterator[list[Any]] = iter(())

    def rewind(self, rows: int) -> None:
        """Start reading."""
        width = len(self.cells) // rows
        if any(start != row * width for row, start in enumerate(self.starts)):
            raise NotBatchableError("the iterations take different paths")
        self._columns = (self.cells[column : rows * width : width] for column in range(width))

    def control(self) -> int:
        """Read a trip count or a branch, on which all the iterations must agree."""
        column = next(self._columns)
        if column.count(column[0]) != len(column):
            raise NotBatchableError("the iterations take different paths")
        return column[0]

    def scalar(self) -> Any:
        """Read a number or a pointer: as an array, unless all the iterations have the same."""
        column = next(self._columns)
        first = column[0]
        if isinstance(first, float):
            return np.array(column)  # Equal floats may still differ, in the sign of a zero.
        if isinstance(first, np.ndarray):
            raise NotBatchableError("a scalar operand is a short vector")
        if column.count(first) == len(column):
            return first
        if isinstance(first, int):
            return _integers(column)
        if any(each.pointer.name != first.pointer.name for each in column):
            raise NotBatchableError("the iterations use different buffers")
        return first.pointer._replace(address=_integers([each.pointer.address for each in column]))


def _integers(column: list[int]) -> Array:
    if not -_MAX_EXACT <= min(column) <= max(column) <= _MAX_EXACT:
        raise NotBatchableError("the integers are too large")
    return np.fromiter(column, np.int64, len(column))


class _TapeEmitter(BodyEmitter):
    """The translation of a loop's scalar part, which appends to a tape's `cells`."""

    def __init__(self, body: Body, taped: set[Value]) -> None:
        super().__init__(body, {})
        self.taped = taped

    def defined(self, values: Sequence[Value]) -> None:
        for value in values:
            if value in self.taped:
                self.line(f"cells.append({self.name(value)})")

    def trips(self, loop: For) -> str:
        trips = super().trips(loop)
        self.line(f"cells.append(len({trips}))")
        return trips

    def arm(self, branch: Branch) -> str:
        self.line(f"cells.append({super().arm(branch)})")
        return "cells[-1]"


class _ColumnEmitter(BodyEmitter):
    """The translation of a loop's instructions, which take their scalars from `tape`."""

    def __init__(
        self, body: Body, live_lanes: Mapping[Operation, LiveLanes], taped: set[Value]
    ) -> None:
        super().__init__(body, live_lanes)
        self.taped = taped

    def holds(self, value: Value) -> bool:
        return is_register(value)

    def operand(self, value: Value) -> str:
        return self.name(value)

    def defined(self, values: Sequence[Value]) -> None:
        for value in values:
            if value in self.taped:
                self.assign([value], "tape.scalar()")

    def scalar(self, operation: Operation) -> None:
        """Leave a scalar op out, since the tape has its results."""

    def instruction(self, operation: Operation, instruction: VectorInstruction) -> None:
        self.vector_part(operation, instruction)

    def trips(self, loop: For) -> str:
        return "range(tape.control())"

    def arm(self, branch: Branch) -> str:
        return "tape.control()"
