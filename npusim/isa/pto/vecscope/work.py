"""Describes a run of a scope for the timing model, from its trip counts and branches."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from npusim.core.work.aicore import VECTOR_BYTES
from npusim.core.work.vector import Instruction, Loop, Move, Step, VectorWork
from npusim.isa.pto.ir.kinds import is_vector
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.vecscope.body import BRANCHES, Body
from npusim.isa.pto.vecscope.registers import is_register, vector_type

_MAX_SHAPES = 256


def _runs(iterations: Iterator[tuple[Step, ...]]) -> Iterator[Loop]:
    """One loop for each run of equal iterations."""
    for steps, alike in groupby(iterations):
        yield Loop(sum(1 for _ in alike), steps)


class Shapes(dict[tuple[int, ...], VectorWork]):
    """One static scope's work for each path through it, described when it is first asked for."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self._numbers: dict[Value, int] = {}
        self._instructions = {each: self._instruction(each) for each in body.behaviours}

    def __missing__(self, path: tuple[int, ...]) -> VectorWork:
        if len(self) == _MAX_SHAPES:
            self.clear()
        self[path] = work = VectorWork(tuple(self._steps(self.body.region, iter(path))))
        return work

    def _steps(self, region: Region, path: Iterator[int]) -> Iterator[Step]:
        for operation in region.operations:
            if operation.name == "scf.for":
                yield from self._loop(operation, path)
            elif operation.name == "scf.while":
                yield from self._while(operation, path)
            elif operation.name in BRANCHES:
                arm = operation.regions[next(path)]
                yield from self._steps(arm, path)
                yield from self._move(arm.yielded, operation.results)
            elif operation in self._instructions:
                yield self._instructions[operation]

    def _loop(self, loop: Operation, path: Iterator[int]) -> Iterator[Step]:
        region, trips = loop.regions[0], next(path)
        carried = region.arguments[1:]

        def iteration() -> tuple[Step, ...]:
            return (*self._steps(region, path), *self._move(region.yielded, carried))

        yield from self._move(loop.operands[3:], carried)
        if any(each.regions for each in region.operations):
            yield from _runs(iteration() for _ in range(trips))
        elif trips:
            yield Loop(trips, iteration())
        yield from self._move(carried, loop.results)

    def _while(self, loop: Operation, path: Iterator[int]) -> Iterator[Step]:
        before, after = loop.regions
        forwarded = before.yielded[1:]

        def iterations() -> Iterator[tuple[Step, ...]]:
            while next(path):
                yield (
                    *self._move(forwarded, after.arguments),
                    *self._steps(after, path),
                    *self._move(after.yielded, before.arguments),
                    *self._steps(before, path),
                )

        yield from self._move(loop.operands, before.arguments)
        yield from self._steps(before, path)
        yield from _runs(iterations())
        yield from self._move(forwarded, loop.results)

    def _move(self, sources: Sequence[Value], results: Sequence[Value]) -> Iterator[Move]:
        if registers := self._registers(results):
            yield Move(self._registers(sources), registers)

    def _registers(self, values: Sequence[Value]) -> tuple[int, ...]:
        numbers = self._numbers
        return tuple(numbers.setdefault(v, len(numbers)) for v in values if is_register(v))

    def _instruction(self, operation: Operation) -> Instruction:
        behaviour = self.body.behaviours[operation]
        values = operation.operands + operation.results
        types = [vector_type(value) for value in values if is_vector(value.type)]
        size = max((type.lanes * type.element.size for type in types), default=1)
        return Instruction(
            operation.name.removeprefix("pto."),
            types[0].element.bits if types else 0,
            self._registers(operation.operands),
            self._registers(operation.results),
            behaviour.memory,
            behaviour.mode,
            is_float=bool(types) and types[0].element.is_float,
            copies=-(-size // VECTOR_BYTES),
        )
