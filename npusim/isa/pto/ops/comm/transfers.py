"""Synchronous puts, gets and collectives. They move tiles with MTE2 and MTE3, not with SDMA."""

from collections import deque
from collections.abc import Sequence
from math import inf, prod
from typing import Any

from npusim.base.errors import InputError, KernelError
from npusim.core.launch import Ops
from npusim.core.op import Site
from npusim.core.sync import Barrier, Counter, Signal, Wait
from npusim.core.task import Task, copy
from npusim.core.work.aicore import TileWork
from npusim.core.work.vector import PriceClass
from npusim.isa.pto.hardware.atomic import atomic
from npusim.isa.pto.hardware.flags import hand_over, hidden_flag
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, View
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.comm.routes import (
    Route,
    check_strides,
    check_tiles,
    chunk_of,
    chunks_of,
    leave_narrowed,
    require_shape,
)
from npusim.isa.pto.ops.comm.rules import (
    dynamic_only_in_partitions,
    source_like_members,
    static_views,
    tensor_views,
    tiles_of_one_type,
)
from npusim.isa.pto.ops.comm.staging import load, relay, stores
from npusim.isa.pto.ops.comm.views import Piece, fits, pieces, require_alike, view_type
from npusim.isa.pto.syntax.tree import Group
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.layout import blocks

ops = OpTable()

_ATOMICS = {"atomic_none": None, "atomic_add": "add"}
_REDUCTIONS = {"sum": "add", "max": "max", "min": "min"}
_GROUP_RULES = tensor_views, static_views, tiles_of_one_type
_LEAST_HALVED, _MOST_HALVED = 8, {"pto.comm.tput": 16, "pto.comm.tget": inf}
"""The numbers of chunks between which pto-isa uses the halves of a lone tile as two tiles."""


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


@ops.sequence(
    "pto.comm.tput",
    "pto.comm.tget",
    rules=(tensor_views, dynamic_only_in_partitions, tiles_of_one_type),
)
def put_or_get(node: Node) -> Step:
    """`target[i] = source[i]`, or `+=` for an atomic put (pto-isa's TPut.hpp and TGet.hpp)."""
    require_alike(node, view_type(node, 0), view_type(node, 1))
    _stages(node, "buf")
    is_put = node.name == "pto.comm.tput"
    combine = node.choice("atomicType", _ATOMICS, "atomic_none") if is_put else None

    def step(core: AICore, target: View, source: View, *tiles: Tile) -> Ops:
        check_tiles(core, node, source, tiles)
        check_strides(core, node, (source, target), tiles[0])
        if len(tiles) == 1 and _is_halved(source, tiles[0], _MOST_HALVED[node.name]):
            hidden_flag(core, node.site, "MTE2", "MTE3", 1)
            hidden_flag(core, node.site, "MTE3", "MTE2", 1)
        is_direct = is_put and len(tiles) == 1 and fits(source, tiles[0])
        chunks = chunks_of([Route(source, [target], combine)], tiles)
        return relay(core, node.site, chunks, drains=not is_direct)

    return step


def _is_halved(view: View, tile: Tile, most: float) -> bool:
    """Whether pto-isa uses the halves of a lone tile as two, and so takes event id 1 too."""
    type = tile.type
    is_plain = (type.blayout, type.slayout) == ("row_major", "none_box")
    if not is_plain or tile.shape != (type.rows, type.cols) or type.rows % 2:
        return False
    *outer, rows, cols = (1, *view.shape)
    count = prod(outer) * blocks(rows, type.rows) * blocks(cols, type.cols)
    return rows >= type.rows and cols >= type.cols and _LEAST_HALVED <= count <= most


def _share(whole: View, member: View, index: int) -> View:
    """A member's rows of the root's view. One dimension counts as one row for each member."""
    if len(whole.shape) != len(member.shape):
        raise KernelError(f"{whole.base.name} and the group differ in their number of dimensions")
    axis = -min(len(whole.shape), 2)
    start = index * member.shape[axis] * whole.strides[axis] * whole.element.size
    return whole._replace(base=whole.base.plus(start), shape=member.shape)


def _broadcast(own: View, group: Sequence[View]) -> list[Route]:
    return [Route(own, group)]


def _gather(own: View, group: Sequence[View]) -> list[Route]:
    return [Route(member, [_share(own, member, n)]) for n, member in enumerate(group)]


def _scatter(own: View, group: Sequence[View]) -> list[Route]:
    return [Route(_share(own, member, n), [member]) for n, member in enumerate(group)]


_COLLECTIVES = {
    "pto.comm.tbroadcast": _broadcast,
    "pto.comm.tgather": _gather,
    "pto.comm.tscatter": _scatter,
}


@ops.sequence("pto.comm.tgather", "pto.comm.tscatter", rules=_GROUP_RULES)
@ops.sequence("pto.comm.tbroadcast", rules=(*_GROUP_RULES, source_like_members))
def collective(node: Node) -> Step:
    """Copy between the root's view and the members' windows. The root does all the work."""
    tiles, (group, _), routes = _stages(node, "recv"), _group(node), _COLLECTIVES[node.name]

    def step(core: AICore, *operands: Any) -> Ops:
        check_tiles(core, node, operands[group][0], operands[tiles])
        check_strides(core, node, (operands[0], *operands[group]), operands[tiles][0])
        chunks = chunks_of(routes(operands[0], operands[group]), operands[tiles])
        return relay(core, node.site, chunks)

    return step


@ops.sequence("pto.comm.treduce", rules=_GROUP_RULES)
def treduce(node: Node) -> Step:
    """`target[i] = op(member[i] for each member)`, from the root's on (pto-isa's TReduce.hpp)."""
    stages, (group, root), site = _stages(node, "recv"), _group(node), node.site
    operation = node.choice("reduceOp", _REDUCTIONS, "sum")
    node.operand_type(1, TileType)

    def step(core: AICore, *operands: Any) -> Ops:
        (target, total), others, tiles = operands[:2], list(operands[group]), operands[stages]
        require_shape(target, others)
        first, is_whole = Route(others.pop(root), [target]), fits(target, total)
        check_tiles(core, node, target, [total, *tiles[: len(others)]])
        check_strides(core, node, (target, *operands[group]), total)
        for piece in pieces(target, total):
            result = chunk_of(first, piece, total)
            yield load(site, result)
            if others:
                yield from _fold_in(core, site, operation, piece, others, tiles, total)
            yield from hand_over(core, site, "V" if others else "MTE2", "MTE3", 0)
            yield from stores(site, result)
            yield from hand_over(core, site, "MTE3", "MTE2", 0)
            if not is_whole:
                leave_narrowed(dict.fromkeys([total, *tiles], piece))

    return step


def _fold_in(
    core: AICore,
    site: Site,
    operation: str,
    piece: Piece,
    members: Sequence[View],
    tiles: Sequence[Tile],
    total: Tile,
) -> Ops:
    """Combine the members' pieces into a total. With two tiles, the loads run one member ahead.

    From MTE2 to V, event id 0 guards the total, and ids 1 and 2 the tiles.
    """
    ahead, loaded = len(tiles) - 1, deque[tuple[Tile, Counter]]()

    def fetch(index: int) -> Ops:
        turn = index % len(tiles)
        yield load(site, chunk_of(Route(members[index], ()), piece, tiles[turn]))
        loaded.append((tiles[turn], hidden_flag(core, site, "MTE2", "V", 1 + turn)))
        yield Signal(site, "MTE2", (loaded[-1][1],))

    yield from hand_over(core, site, "MTE2", "V", 0)
    if ahead:
        yield from fetch(0)
    for index in range(len(members)):
        if index + ahead < len(members):
            yield from fetch(index + ahead)
        tile, ready = loaded.popleft()
        yield Wait(site, "V", ready)
        if ahead and index:
            yield Barrier(site, "V")  # the library leaves this order to the pipe
        yield _accumulate(site, operation, piece, tile, total)
        if index + ahead < len(members):
            yield from hand_over(core, site, "V", "MTE2", 0)


def _accumulate(site: Site, operation: str, piece: Piece, part: Tile, total: Tile) -> Task:
    element, shape = total.type.element, (piece.rows, piece.cols)
    price: PriceClass = "add" if operation == "add" else "simple"
    work = TileWork(
        "binary", operation, element.name, element.bits, *shape, total.type.cols, chain=(price,)
    )
    result = atomic(total.region(*shape), element, operation)
    return Task(site, "V", work, copy, [part.region(*shape)], [result])
