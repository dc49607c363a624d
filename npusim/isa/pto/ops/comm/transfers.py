"""Synchronous puts, gets and collectives. They move tiles with MTE2 and MTE3, not with SDMA."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from npusim.base.errors import InputError, KernelError
from npusim.core.launch import Ops
from npusim.core.op import Site
from npusim.core.task import Operand, Task, copy
from npusim.core.work.aicore import TileWork
from npusim.core.work.vector import PriceClass
from npusim.isa.pto.hardware.atomic import atomic
from npusim.isa.pto.hardware.flags import hand_over
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, View
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.comm.staging import Chunk, load, relay, stores
from npusim.isa.pto.ops.comm.views import Piece, pieces, require_alike, view_type
from npusim.isa.pto.syntax.tree import Group
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.window import runs

ops = OpTable()

_ATOMICS = {"atomic_none": None, "atomic_add": "add"}
_REDUCTIONS = {"sum": "add", "max": "max", "min": "min"}


class _Route(NamedTuple):
    """A view, and those of the same shape that it is copied to."""

    source: View
    targets: Sequence[View]
    combine: str | None = None


def _span(node: Node, keyword: str) -> slice:
    """Where a clause's values stand among the operands, all of which are in one bracket."""
    start = 0
    for bracket in node.operation.items:
        for item in bracket.items if isinstance(bracket, Group) else (bracket,):
            count = len(Group(None, (item,)).values)
            if isinstance(item, Group) and item.keyword == keyword:
                return slice(start, start + count)
            start += count
    return slice(0, 0)


def _stages(node: Node, keyword: str) -> slice:
    """Where the one or two staging tiles stand among the operands."""
    span, element = _span(node, keyword), view_type(node, 0).element
    if span.stop - span.start not in (1, 2):
        raise InputError(f"{node.name} needs one or two tiles in {keyword}(...)")
    for index in range(span.start, span.stop):
        type = node.operand_type(index, TileType)
        if type.space != "ub" or type.element != element:
            name = node.operands[index].name
            raise KernelError(f"{node.name} needs {name} to be a tile of {element} in UB")
    return span


def _group(node: Node) -> tuple[slice, int]:
    """Where the members stand among the operands, and which of them is the root."""
    span, root = _span(node, "group"), int(node.attribute("root", 0))
    members = [view_type(node, index) for index in range(span.start, span.stop)]
    if not 0 <= root < len(members):
        raise KernelError(f"the root is {root}, and the group has {len(members)} members")
    require_alike(node, *members)
    if members[0].element != view_type(node, 0).element:
        raise KernelError(f"{node.name} needs views of one element type")
    return span, root


def _chunk(route: _Route, piece: Piece, tile: Tile, event: int = 0) -> Chunk:
    element, source = route.source.element, piece.of(route.source)
    targets: list[Operand] = [piece.of(target) for target in route.targets]
    if route.combine:
        targets = [atomic(target, element, route.combine) for target in targets]
    size, bursts = piece.rows * piece.cols * element.size, runs(element.size, source.dims)
    return Chunk(source, tile.region(piece.rows, piece.cols), targets, event, size, bursts)


def _chunks(routes: Iterable[_Route], tiles: Sequence[Tile]) -> Iterator[Chunk]:
    """Cut routes into chunks. The tiles take turns, each with the event id of its position."""
    turns = cycle(enumerate(tiles))
    for route in routes:
        _require_shape(route.source, route.targets)
        for piece in pieces(route.source, tiles[0]):
            event, tile = next(turns)
            yield _chunk(route, piece, tile, event)


def _require_shape(view: View, others: Iterable[View]) -> None:
    for other in others:
        if other.shape != view.shape:
            names = f"{view.base.name} and {other.base.name}"
            raise KernelError(f"{names} differ in shape: {view.shape} and {other.shape}")


@ops.sequence("pto.comm.tput", "pto.comm.tget")
def put_or_get(node: Node) -> Step:
    """`target[i] = source[i]`, or `+=` for an atomic put."""
    require_alike(node, view_type(node, 0), view_type(node, 1))
    _stages(node, "buf")
    combine = node.choice("atomicType", _ATOMICS, "atomic_none") if "put" in node.name else None

    def step(core: AICore, target: View, source: View, *tiles: Tile) -> Ops:
        return relay(core, node.site, _chunks([_Route(source, [target], combine)], tiles))

    return step


def _share(whole: View, member: View, index: int) -> View:
    """A member's rows of the root's view. One dimension counts as one row for each member."""
    if len(whole.shape) != len(member.shape):
        raise KernelError(f"{whole.base.name} and the group differ in their number of dimensions")
    axis = -min(len(whole.shape), 2)
    start = index * member.shape[axis] * whole.strides[axis] * whole.element.size
    return whole._replace(base=whole.base.plus(start), shape=member.shape)


def _broadcast(own: View, group: Sequence[View]) -> list[_Route]:
    return [_Route(own, group)]


def _gather(own: View, group: Sequence[View]) -> list[_Route]:
    return [_Route(member, [_share(own, member, n)]) for n, member in enumerate(group)]


def _scatter(own: View, group: Sequence[View]) -> list[_Route]:
    return [_Route(_share(own, member, n), [member]) for n, member in enumerate(group)]


_COLLECTIVES = {
    "pto.comm.tbroadcast": _broadcast,
    "pto.comm.tgather": _gather,
    "pto.comm.tscatter": _scatter,
}


@ops.sequence(*_COLLECTIVES)
def collective(node: Node) -> Step:
    """Copy between the root's view and the members' windows. The root does all the work."""
    tiles, (group, _), routes = _stages(node, "recv"), _group(node), _COLLECTIVES[node.name]

    def step(core: AICore, *operands: Any) -> Ops:
        chunks = _chunks(routes(operands[0], operands[group]), operands[tiles])
        return relay(core, node.site, chunks)

    return step


@ops.sequence("pto.comm.treduce")
def treduce(node: Node) -> Step:
    """`target[i] = op(member[i] for each member)`, starting from the root's."""
    tiles, (group, root), site = _stages(node, "recv"), _group(node), node.site
    operation = node.choice("reduceOp", _REDUCTIONS, "sum")
    node.operand_type(1, TileType)

    def step(core: AICore, *operands: Any) -> Ops:
        (target, total), others = operands[:2], list(operands[group])
        _require_shape(target, others)
        first = _Route(others.pop(root), [target])
        for piece in pieces(target, total):
            result = _chunk(first, piece, total)
            yield load(site, result)
            for member, tile in zip(others, cycle(operands[tiles])):
                yield load(site, _chunk(_Route(member, ()), piece, tile))
                yield from hand_over(core, site, "MTE2", "V", 0)
                yield _accumulate(site, operation, piece, tile, total)
                yield from hand_over(core, site, "V", "MTE2", 0)
            yield from hand_over(core, site, "V" if others else "MTE2", "MTE3", 0)
            yield from stores(site, result)
            yield from hand_over(core, site, "MTE3", "MTE2", 0)

    return step


def _accumulate(site: Site, operation: str, piece: Piece, part: Tile, total: Tile) -> Task:
    element, shape = total.type.element, (piece.rows, piece.cols)
    price: PriceClass = "add" if operation == "add" else "simple"
    work = TileWork(
        "binary", operation, element.name, element.bits, *shape, total.type.cols, chain=(price,)
    )
    result = atomic(total.region(*shape), element, operation)
    return Task(site, "V", work, copy, [part.region(*shape)], [result])
