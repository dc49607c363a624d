"""Applies what a tile op's facts say of the device library, so that no definition has to.

    ops = TileOps(pipe="V")

    @ops.issue("pto.txor", overlap="exact", scratch=Scratch(2, need))

The step of such an op only says what it computes. Its overlap rule, scratch, hidden UB, pitfalls
and flags are added here. They are worked out once for each set of addresses and valid shapes.
"""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, NamedTuple

from npusim.base.cache import BoundedCache
from npusim.base.finding import Finding
from npusim.core.access import Dims
from npusim.core.launch import Ops
from npusim.core.op import Op
from npusim.core.work.aicore import Duration, Placement, TileWork, Work
from npusim.isa.pto.hardware.flags import hand_over
from npusim.isa.pto.hardware.overlap import overlaps
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import NO_FACTS, Facts, for_each_target
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.tile.base import TileTask, row_pitch
from npusim.isa.pto.ops.tile.scratch import scratch_of, scratch_window, without_scratch
from npusim.isa.pto.translate.registry import Builder, Names, OpTable, Step
from npusim.isa.pto.translate.signatures import check_step

_MAX_PLANS = 256
_TILES_OF = {"unary": 2, "scalar": 2, "binary": 3, "column_expand": 3}
"""The patterns of work that UB's banks are modelled for, each with its number of tiles."""


class TileOps(OpTable):
    """A table of tile ops, whose steps get what their facts say of the device library."""

    def issue(self, *names: Names, **facts: Any) -> Callable[[Builder], Builder]:
        """`build(node)` gives a step that returns one `Op`. The builder may refine `node.facts`."""

        def register(builder: Builder) -> Builder:
            stated = {"repeatable": True, **facts}
            common = self._facts._replace(**stated)
            for each in names:
                for name, own in ({each: NO_FACTS} if isinstance(each, str) else each).items():
                    syncs = any(map(_has_sync, for_each_target(own.over(common))))
                    build = wraps(builder)(partial(_build, builder, syncs))
                    self._define("sequence" if syncs else "issue", [{name: own}], stated)(build)
            return builder

        return register


class _Plan(NamedTuple):
    """What follows from an op's addresses and valid shapes, on any core."""

    findings: list[Finding]
    scratch: tuple[int, Dims, str | None] | None
    work: Work | None
    """The op's work, where that depends on its addresses."""


def _has_sync(facts: Facts) -> bool:
    return bool(facts.flags_before or facts.flags_after or (facts.scratch and facts.scratch.pipe))


def _build(builder: Callable[[Node], Step], syncs: bool, node: Node) -> Step:
    step = builder(node)
    check_step(node, step)
    return _with_flags(node, on_card(node, step)) if syncs else on_card(node, step)


def on_card(node: Node, step: Step) -> Step:
    """Make a step report what the card would get wrong, and overwrite the op's scratch."""
    plans = BoundedCache[tuple[object, ...], _Plan](_MAX_PLANS)

    def step_on_card(core: AICore, *operands: Any) -> Op:
        task = step(core, *operands)
        if not isinstance(task, TileTask) or not task.results:
            return task
        key = tuple(
            [
                (each.address, each.shape) if type(each) is Tile else type(each) is int and each
                for each in operands
            ]
        )
        plan = plans.get(key)
        if plan is None:
            plan = plans[key] = _plan(node, core, operands, task)
        for finding in plan.findings:
            core.device.report(finding)
        if plan.scratch:
            task.scratch += (core.state(scratch_window, *plan.scratch),)
        if plan.work:
            task.work = plan.work
        return task

    return step_on_card


def _plan(node: Node, core: AICore, operands: Sequence[Any], task: TileTask) -> _Plan:
    window, findings = scratch_of(node, core, operands, task)
    findings += overlaps(node, operands, task, task.overlap or node.facts.overlap or "any")
    others = without_scratch(node, operands)
    findings += filter(None, (pitfall(node, *others) for pitfall in node.facts.pitfalls))
    scratch = (window.address, window.dims, window.name) if window else None
    return _Plan(findings, scratch, None if node.machine.is_a5 else _placed(task.work, others))


def _placed(work: Work, operands: Sequence[Any]) -> TileWork | None:
    """Add to an elementwise op's work where its tiles lie, of which the result is the last."""
    tiles = [each for each in operands if type(each) is Tile]
    if not isinstance(work, TileWork) or _TILES_OF.get(work.pattern) != len(tiles):
        return None
    placement = [
        Placement.of(tile.address, row_pitch(tile) if tile.shape[0] > 1 else 0)
        for tile in (tiles[-1], *tiles[:-1])
    ]
    return work._replace(placement=tuple(placement))


def _with_flags(node: Node, step: Step) -> Step:
    """Put the library's own flags around a step, and before them any other pipe's scratch."""
    facts, site = node.facts, node.site
    writer = facts.scratch.pipe if facts.scratch else None

    def steps(core: AICore, *operands: Any) -> Ops:
        task = step(core, *operands)
        if writer and task.scratch:
            early = TileTask(site, writer, Duration(0, 0), tuple, (), ())
            early.scratch = task.scratch
            yield early
        for flag in facts.flags_before if task.takes_flags else ():
            yield from hand_over(core, site, *flag)
        yield task
        for flag in facts.flags_after if task.takes_flags else ():
            yield from hand_over(core, site, *flag)

    return steps
