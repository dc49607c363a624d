"""Reads an op's pipe and bytes from the text, for lines that never ran and values that vary."""

from collections.abc import Iterator
from functools import cached_property
from math import inf
from typing import NamedTuple

from npusim.core.op import SCALAR
from npusim.isa.pto.ir.scf import control_flow, passed_values
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.syntax.types import MemRefType, MultiTileType, PointerType, TileType, ViewType
from npusim.isa.pto.translate.liveness import ALLOCATIONS
from npusim.isa.pto.translate.placement import extent_of, place
from npusim.isa.pto.translate.registry import facts_of
from npusim.ordering.outline import Item, Outline

UNKNOWN = "?"
"""The pipe of an op that never ran, if the text does not tell. Only `PIPE_ALL` orders it."""


class Reach(NamedTuple):
    """Bytes of an on-chip buffer that an op may use."""

    space: str
    low: float
    high: float
    writes: bool


class Guesser:
    """Follows values back to the allocations and parameters that they may stand for."""

    def __init__(self, outline: Outline, kind: str) -> None:
        self._outline = outline
        self._entry = outline.entries[kind]
        self._origins: dict[Value, set[Value]] = {}

    @cached_property
    def _passed(self) -> dict[Value, list[Value]]:
        """The values that loops, branches and calls pass to each argument or result."""
        passed: dict[Value, list[Value]] = {}
        module = self._outline.module
        for function in module.functions:
            for op in function.walk():
                pairs = []
                if flow := control_flow(op):
                    pairs = list(passed_values(flow))
                elif op.name == "func.call" and _is_defined(self._outline, op):
                    body = module.callee(function, op.attributes["callee"]).regions[0]
                    pairs = [*zip(op.operands, body.arguments, strict=False)]
                    pairs += zip(body.yielded, op.results, strict=False)
                elif op.regions:
                    pairs = [*zip(op.regions[0].yielded, op.results, strict=False)]
                for value, target in pairs:
                    passed.setdefault(target, []).append(value)
        return passed

    @cached_property
    def _placed(self) -> dict[Operation, int]:
        return place(self._outline.module, self._entry, self._outline.machine)

    @cached_property
    def _reshaped(self) -> set[Value]:
        """The tiles whose valid shape some op changes."""
        reachable = self._outline.module.reachable(self._entry)
        setters = [op for op in reachable if op.name == "pto.set_validshape"]
        return {root for op in setters for root in self.roots(op.operands[0])}

    def origins(self, value: Value) -> set[Value]:
        """Find every value that one is computed from, itself included."""
        if value not in self._origins:
            found, pending = {value}, [value]
            while pending:
                each = pending.pop()
                sources = [
                    *self._passed.get(each, ()),
                    *(each.owner.operands if each.owner else ()),
                ]
                pending += (source for source in sources if source not in found)
                found.update(sources)
            self._origins[value] = found
        return self._origins[value]

    def roots(self, value: Value) -> set[Value]:
        """Find the allocations, casts and parameters that a tile, view or pointer comes from."""
        space = space_of(value)
        same = {each for each in self.origins(value) if space_of(each) == space}
        return {
            each
            for each in same
            if each not in self._passed
            and same.isdisjoint(each.owner.operands if each.owner else ())
        }

    def pipe(self, item: Item) -> str:
        """Name the pipe that an item would run on."""
        op = item.operations[0]
        if len(item.operations) > 1 or op.regions or "callee" in op.attributes:
            return "V"
        facts = facts_of(op.name).on(self._outline.machine)
        spaces = [space for space in map(space_of, op.operands) if space]
        if facts.pipe or not spaces:
            return facts.pipe or SCALAR
        if facts.routes:
            return facts.routes.get((spaces[0], spaces[-1]), UNKNOWN)
        is_scalar = not any(isinstance(each.type, TileType | ViewType) for each in op.operands)
        return SCALAR if is_scalar and len(spaces) == 1 else UNKNOWN

    def operands(self, item: Item) -> Iterator[tuple[Value, bool]]:
        """Yield each tile, view or pointer of an item, and whether it may be written."""
        for op in (each for outer in item.operations for each in outer.walk()):
            facts = facts_of(op.name).on(self._outline.machine)
            written, operands = set(op.group("outs").values), op.operands
            if facts.scratch and (facts.scratch.on_a5 or not self._outline.machine.is_a5):
                written.update(operands[facts.scratch.at :][:1])
            is_plain = bool(op.groups("ins") or op.groups("outs") or op.results)
            for value in filter(space_of, operands):
                yield value, value in written or not is_plain

    def reaches(self, item: Item) -> Iterator[Reach]:
        """Yield all the on-chip bytes that an item's operands could cover."""
        for value, writes in self.operands(item):
            if (space := space_of(value)) and space != "gm":
                yield from (Reach(space, *self._extent(root), writes) for root in self.roots(value))

    def buffers(self, item: Item) -> dict[Value | None, bool]:
        """Say if an item may write each GM parameter that it uses. None stands for any of them."""
        found: dict[Value | None, bool] = {}
        for value, writes in self.operands(item):
            for root in self.roots(value) if space_of(value) == "gm" else ():
                key = None if root.owner else root
                found[key] = found.get(key, False) or writes
        return found

    def is_fixed_in(self, item: Item, loop: Item) -> bool:
        """Whether an item uses the same bytes of GM on every trip of a loop."""
        arguments = _arguments(loop)
        views = [value for value, _ in self.operands(item) if space_of(value) == "gm"]
        if not all(isinstance(view.type, ViewType) for view in views):
            views = item.operations[0].operands  # A pointer's offset is another operand.
        return all(arguments.isdisjoint(self.origins(view)) for view in views)

    def lingers(self, item: Item) -> bool:
        """Whether an outer loop moves an operand that stays for any number of inner trips."""
        *outer, inner = [each for each in item.path if each.is_loop]
        origins = [self.origins(value) for value, _ in self.operands(item)]
        staying = (each for each in origins if each.isdisjoint(_arguments(inner)))
        moves = (not each.isdisjoint(_arguments(loop)) for each in staying for loop in outer)
        return inner.trips is None and any(moves)

    def has_fixed_shape(self, item: Item) -> bool:
        """Whether the valid shapes of an item's tiles are the same whatever the arguments."""
        tiles = [value for value, _ in self.operands(item) if isinstance(value.type, TileType)]
        for tile in tiles:
            if None not in (tile.type.valid_rows, tile.type.valid_cols):  # type: ignore[union-attr]
                continue
            makers = [each.owner for each in self.origins(tile) if each.owner and space_of(each)]
            groups = (
                op.group(name) for op in makers for name in ("valid_row", "valid_col", "valid")
            )
            sizes = [value for group in groups for value in group.values]
            if not self._reshaped.isdisjoint(self.roots(tile)):
                return False
            if any(size.constant is None for size in sizes):
                return False
        return True

    def _extent(self, root: Value) -> tuple[float, float]:
        op = root.owner
        if op is None or op.name not in ALLOCATIONS:
            return 0, inf
        given = op.group("addr").values
        address = given[0].constant if given else self._placed.get(op)
        return (0, inf) if address is None else (address, address + extent_of(root.type)[1])


def space_of(value: Value) -> str | None:
    """Name the memory that a value points into, or give None for a number."""
    type = value.type.tile if isinstance(value.type, MultiTileType) else value.type
    if isinstance(type, ViewType):
        return "gm"
    return type.space if isinstance(type, TileType | PointerType | MemRefType) else None


def _arguments(loop: Item) -> set[Value]:
    return {each for region in loop.operations[0].regions for each in region.arguments}


def _is_defined(outline: Outline, call: Operation) -> bool:
    name = str(call.attributes["callee"]).rpartition("@")[2]
    return any(
        each.attributes.get("sym_name", "").lstrip("@") == name for each in outline.module.functions
    )
