"""Gives the generic forms of pipe, cache and communication ops their custom shape."""

from collections.abc import Callable
from functools import partial

from npusim.isa.pto.syntax.segments import clause, joined, segments
from npusim.isa.pto.syntax.tree import Item, Operation

Items = tuple[Item, ...]


def _staged(op: Operation) -> Items:
    """Shape `tput` and `tget`, whose staging tiles follow the two views."""
    return clause(None, *op.items[:2], *clause("buf", *op.items[2:]))


def _collective(leading: str, op: Operation) -> Items:
    parts = segments(op, f"{leading} ping pong group")
    staging = clause("recv", *joined(parts, "ping pong"))
    return clause(None, *joined(parts, leading), *staging, *clause("group", *parts["group"]))


def _with_sub_block(others: int, op: Operation) -> Items:
    """Shape a push or a pop, in which a vector core's number may follow so many other operands."""
    return (*op.items[:others], *clause("aiv_subblockid", *op.items[others:]))


def _pop_from_cube(op: Operation) -> Items:
    parts = segments(op, "rows cols sub_block")
    return (*joined(parts, "rows cols"), *clause("aiv_subblockid", *parts["sub_block"]))


def _reservation(op: Operation) -> Items:
    if "autoAlloc" in op.attributes:
        op.attributes["auto"] = op.attributes.pop("autoAlloc")
    return op.items


def _invalidation(op: Operation) -> Items:
    return (*op.items, "single_cache_line" if op.items else "all")


SYNC_FORMS: dict[str, Callable[[Operation], Items]] = {
    "pto.comm.tput": _staged,
    "pto.comm.tget": _staged,
    "pto.comm.tbroadcast": partial(_collective, "view"),
    "pto.comm.tgather": partial(_collective, "view"),
    "pto.comm.tscatter": partial(_collective, "view"),
    "pto.comm.treduce": partial(_collective, "view total"),
    "pto.tpush": partial(_with_sub_block, 2),
    "pto.tpop": partial(_with_sub_block, 2),
    "pto.tpush_to_aic": partial(_with_sub_block, 1),
    "pto.tpop_from_aic": _pop_from_cube,
    "pto.reserve_buffer": _reservation,
    "pto.cmo.cacheinvalid": _invalidation,
}
