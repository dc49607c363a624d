"""Gathers the repeatable ops of a loop into the traces that `replay` runs.

The ops of a trace are held back until its end, so the values that are computed between them come
first. `pto.tload %view, %tile` and a `pto.set_flag` after it become one statement:

    yield from trace.run(core, (view.shape, ..., tile.address, ...), (view, tile))
"""

from collections.abc import Callable, Iterator

from npusim.core.op import Site
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import MemRefType, TileType, ViewType
from npusim.isa.pto.translate.registry import Step
from npusim.isa.pto.translate.replay import Call, Trace

_FEWEST_FLAGS = 3
"""Fewer flags and barriers than this, with no work among them, are quicker to make anew."""
_TILE_KEY = "{0}.space, {0}.address, {0}.shape, {0}.layout, "
_VIEW_KEY = "{0}.base.space, {0}.shape, {0}.strides, {0}.layout, "


class TraceBuilder:
    """The ops that an emitter is holding back."""

    def __init__(self, name: Callable[[Value], str]) -> None:
        self.calls: list[Call] = []
        self._name = name
        self._positions: dict[Value, int] = {}
        self._keys: dict[str, None] = {}
        self._does_work = False

    def add(self, node: Node, step: Step, steps: int, *, is_sequence: bool) -> None:
        """Hold an op back, with the count of the scalar instructions before it."""
        positions = [self._position(operand) for operand in node.operands]
        views = [operand for operand in node.operands if _is_view(operand)]
        view = views[0] if len(views) == 1 else None
        for operand in node.operands:
            key = _VIEW_KEY if operand is view else _key(operand)
            self._keys[key.format(self._name(operand))] = None
        self._does_work |= bool(node.operands) and not node.facts.explicit_sync
        moves = None if view is None else self._positions[view]
        self.calls.append(Call(node.site, step, is_sequence, steps, positions, moves))

    def _position(self, operand: Value) -> int:
        return self._positions.setdefault(operand, len(self._positions))

    def statements(self, bind: Callable[[object], str]) -> Iterator[tuple[Site, str]]:
        """Write the statements that issue the trace's ops, each with the op that it belongs to."""
        names = [*map(self._name, self._positions)]
        if self._does_work or len(self.calls) >= _FEWEST_FLAGS:
            key, operands = "".join(self._keys), "".join(f"{name}, " for name in names)
            run = f"{bind(Trace(self.calls).run)}(core, ({key}), ({operands}))"
            yield self.calls[0].site, f"yield from {run}"
            return
        for site, step, is_sequence, steps, positions, _ in self.calls:
            call = f"{bind(step)}({', '.join(['core', *(names[at] for at in positions)])})"
            yield site, f"core.steps += {steps}; yield {'from ' * is_sequence}{call}"


def _is_view(value: Value) -> bool:
    type = value.type
    return isinstance(type, ViewType) or (isinstance(type, MemRefType) and type.space == "gm")


def _key(value: Value) -> str:
    """Say what an op's time and faults can depend on in an operand. A float is only data."""
    if isinstance(value.type, TileType):
        return _TILE_KEY
    is_float = isinstance(value.type, Format) and value.type.is_float
    return "" if is_float or constant(value) is not None else "{0}, "
