"""Barriers, fences and the upkeep of the scalar cache."""

from npusim.base.errors import KernelError
from npusim.core.launch import Ops
from npusim.core.op import SCALAR, Op
from npusim.core.sync import Barrier, CacheFlush, Fence
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.sync_operands import ALL, pipe_or_all
from npusim.isa.pto.ops.sync.flags import held_sets
from npusim.isa.pto.syntax.types import PointerType, ViewType
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(outside_vecscope=True, idempotent=True)

_WHOLE_CACHE = {"single_cache_line": False, "entire_data_cache": True, "all": True}


@ops.sequence("pto.barrier", "pto.barrier_sync", "pto.pipe_barrier")
def barrier(node: Node) -> Step:
    site, unit = node.site, pipe_or_all(node)
    if unit == SCALAR:
        raise KernelError("the scalar pipe has no barrier", hint="use PIPE_ALL, or pto.dsb")
    node.facts = node.facts._replace(repeatable=unit != ALL)

    def step(core: AICore) -> Ops:
        if unit == ALL:
            yield from held_sets(core)
        yield Barrier(site, SCALAR if unit == ALL else unit)

    return step


@ops.issue("pto.tsync")
def tsync(node: Node) -> Step:
    """`pto.tsync` names tiles rather than events, so it is taken to wait for everything."""
    return lambda core, *operands: Barrier(node.site, SCALAR)


@ops.issue("pto.dsb")
def dsb(node: Node) -> Step:
    node.ignore("mem")
    node.choose("scope", node.literals[0], dict.fromkeys(("ALL", "DDR", "UB", "SEQ")))
    return lambda core: Fence(node.site)


@ops.sequence("pto.fence.barrier_all")
def fence(node: Node) -> Step:
    node.ignore("scope")

    def step(core: AICore) -> Ops:
        for unit in (SCALAR,) if core.kind == "vector" else ("MTE2", "MTE3", "FIX"):
            yield Barrier(node.site, unit)
        yield Fence(node.site)

    return step


def _in_gm_or_ub(node: Node) -> str | None:
    space = getattr(node.operands[0].type, "space", "gm") if node.operands else "gm"
    return None if space in ("gm", "ub") else f"needs an address in GM or UB, not {space.upper()}"


def _only_gm(node: Node) -> str | None:
    named = node.attribute("space", node.literals[1] if len(node.literals) > 1 else "gm")
    if str(named).lower() not in ("gm", "zero"):
        return f"maintains only the cache of GM, not {named}"
    for value in node.operands:
        type = value.type
        if not (
            isinstance(type, ViewType) or (isinstance(type, PointerType) and type.space == "gm")
        ):
            return f"needs {value.name} to be a pointer or a tensor view in GM"
    return None


@ops.issue(
    {"pto.dcci": Facts(rules=(_in_gm_or_ub,)), "pto.cmo.cacheinvalid": Facts(rules=(_only_gm,))}
)
def flush(node: Node) -> Step:
    """Flush the scalar cache. Values are always coherent; the sanitizer follows the cache."""
    node.ignore("cache", "dst", "space")
    whole = not node.operands or node.choose("extent", node.literals[0], _WHOLE_CACHE)

    def step(core: AICore, buffer: Buffer | None = None) -> Op:
        return CacheFlush(node.site, None if whole or buffer is None else buffer.pointer.address)

    return step
