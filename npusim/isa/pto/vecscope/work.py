"""Describes a run of a scope for the timing model, from its trip counts and branches."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from npusim.base.cache import BoundedCache
from npusim.core.work.aicore import VECTOR_BYTES
from npusim.core.work.vector import Instruction, Loop, Move, Step, VectorWork
from npusim.isa.pto.ir.kinds import is_vector
from npusim.isa.pto.ir.scf import Branch, For, While, control_flow
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.vecscope.body import Body
from npusim.isa.pto.vecscope.registers import is_register, vector_type

_MAX_PATHS = 256


def _runs(iterations: Iterator[tuple[Step, ...]]) -> Iterator[Loop]:
    """Yield one loop for each run of equal iterations."""
    for steps, alike in groupby(iterations):
        yield Loop(sum(1 for _ in alike), steps)


class WorkByPath(BoundedCache[tuple[int, ...], VectorWork]):
    """One static scope's work for each path through it, described when it is first asked for."""

    def __init__(self, body: Body) -> None:
        super().__init__(_MAX_PATHS)
        self.body = body
        self._numbers: dict[Value, int] = {}
        self._instructions = {each: self._issued(each) for each in body.instructions_by_op}

    def __missing__(self, path: tuple[int, ...]) -> VectorWork:
        self[path] = work = VectorWork(tuple(self._steps(self.body.region, iter(path))))
        return work

    def _steps(self, region: Region, path: Iterator[int]) -> Iterator[Step]:
        for operation in region.operations:
            match flow := control_flow(operation):
                case For():
                    yield from self._loop(flow, path)
                case While():
                    yield from self._while(flow, path)
                case Branch():
                    arm = flow.arms[next(path)]
                    yield from self._steps(arm, path)
                    yield from self._move(arm.yielded, flow.results)
                case None if operation in self._instructions:
                    yield from self._instructions[operation]

    def _loop(self, loop: For, path: Iterator[int]) -> Iterator[Step]:
        region, carried, trips = loop.body, loop.carried, next(path)

        def iteration() -> tuple[Step, ...]:
            return (*self._steps(region, path), *self._move(region.yielded, carried))

        yield from self._move(loop.initial, carried)
        if any(each.regions for each in region.operations):
            yield from _runs(iteration() for _ in range(trips))
        elif trips:
            yield Loop(trips, iteration())
        yield from self._move(carried, loop.results)

    def _while(self, loop: While, path: Iterator[int]) -> Iterator[Step]:
        before, after, forwarded = loop.before, loop.after, loop.forwarded

        def iterations() -> Iterator[tuple[Step, ...]]:
            while next(path):
                yield (
                    *self._move(forwarded, after.arguments),
                    *self._steps(after, path),
                    *self._move(after.yielded, before.arguments),
                    *self._steps(before, path),
                )

        yield from self._move(loop.initial, before.arguments)
        yield from self._steps(before, path)
        yield from _runs(iterations())
        yield from self._move(forwarded, loop.results)

    def _move(self, sources: Sequence[Value], results: Sequence[Value]) -> Iterator[Move]:
        if registers := self._registers(results):
            yield Move(self._registers(sources), registers)

    def _registers(self, values: Sequence[Value]) -> tuple[int, ...]:
        numbers = self._numbers
        return tuple(numbers.setdefault(v, len(numbers)) for v in values if is_register(v))

    def _issued(self, operation: Operation) -> tuple[Instruction, ...]:
        """List the instructions that an op becomes. A5 only zeroes, so a merge adds a `vsel`."""
        own = self._instruction(operation)
        if own.mode != "merge":
            return (own,)
        return own, own._replace(name="vsel", price="simple", sources=own.sources + own.results)

    def _instruction(self, operation: Operation) -> Instruction:
        instruction = self.body.instructions_by_op[operation]
        values = operation.operands + operation.results
        types = [vector_type(value) for value in values if is_vector(value.type)]
        size = max((type.lanes * type.element.size for type in types), default=1)
        return Instruction(
            operation.name.removeprefix("pto."),
            self.body.prices[operation],
            types[0].element.bits if types else 0,
            self._registers(operation.operands),
            self._registers(operation.results),
            instruction.memory,
            instruction.mode,
            is_float=bool(types) and types[0].element.is_float,
            copies=-(-size // VECTOR_BYTES),
            block_stride=instruction.block_stride,
        )
