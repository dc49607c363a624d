"""`pto.vecscope`: a function that the scalar unit launches, and one op on the V pipe."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from npusim.core.access import Access
from npusim.core.blame import FAILURES
from npusim.core.observer import Detail
from npusim.core.op import Op, Site
from npusim.isa.pto.hardware.special_registers import SpecialRegisters
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import VECTOR_SCOPES
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.batch import RunEmitter
from npusim.isa.pto.vecscope.body import Body
from npusim.isa.pto.vecscope.chains import broken_chains
from npusim.isa.pto.vecscope.emitters import BodyEmitter, OutlineEmitter
from npusim.isa.pto.vecscope.fences import unflushed_tail
from npusim.isa.pto.vecscope.footprint import FootprintBuilder, anything
from npusim.isa.pto.vecscope.live_lanes import find_live_lanes
from npusim.isa.pto.vecscope.unit import HeldPage, VectorUnit
from npusim.isa.pto.vecscope.work import WorkByPath

ops = OpTable(explicit_sync=True)


@ops.inline(*VECTOR_SCOPES, outside_vecscope=True)
def vecscope(out: Emitter, node: Node) -> None:
    launch(out, Body(out.translator, out.function, node.operation), node.site)


def launch(out: Emitter, body: Body, site: Site) -> None:
    """Write the statement that issues a scope."""
    out.translator.findings += broken_chains(body)
    function = VectorFunction(body, site)
    captures = "".join(f"{name}, " for name in out.names(body.captures))
    out.issue([], f"{out.bind(Scope)}({out.bind(function)}, core, ({captures}))")


class VectorFunction:
    """A static scope and its translations, each a function of the core, unit and captures."""

    def __init__(self, body: Body, site: Site) -> None:
        self.body = body
        self.site = site
        self.run = self._translate(RunEmitter(body, find_live_lanes(body)))
        self.stores = any(each.memory == "store" for each in body.instructions_by_op.values())
        indirect = any(each.indirect for each in body.instructions_by_op.values())
        self.sets_scalars = body.has_scalar_effect(body.region.operations)
        self.predictable = not indirect and not self.sets_scalars
        """Whether a trial run accesses the bytes that the real one will, and changes nothing."""

    @cached_property
    def outline(self) -> Callable[..., Any]:
        """The translation that follows the path, and computes no vector."""
        return self._translate(OutlineEmitter(self.body))

    @cached_property
    def work_by_path(self) -> WorkByPath:
        """The work of each path through the scope."""
        return WorkByPath(self.body)

    def _translate(self, out: BodyEmitter) -> Callable[..., Any]:
        out.region(self.body.region)
        return out.finish([], self.body.captures)


class Scope(Op):
    """One launch of a scope. It logs its accesses, and makes a footprint of them on request."""

    def __init__(self, function: VectorFunction, core: AICore, captures: Sequence[Any]) -> None:
        super().__init__(function.site, "V")
        self.function = function
        self.aicore = core
        self.captures = captures
        self.run = function.run
        """The translation that it runs. Tracing puts its own here."""
        self._observe: Callable[[], Sequence[Access]] | None = None
        """A function that gives the footprint, once the scope has run."""
        self._footprint: Sequence[Access] | None = None
        self._special: SpecialRegisters | None = None
        """The special registers as a checked run found them."""

    def apply(self) -> None:
        self._run(held=False)

    def read(self) -> list[HeldPage]:
        unit = self._run(held=True)
        self.work = self.function.work_by_path[tuple(unit.path)]
        return unit.take_back()

    def publish(self, staged: list[HeldPage]) -> None:
        for page in staged:
            page.publish()

    def skip(self) -> None:
        unit = VectorUnit(self.aicore, drain=list.clear)
        self.function.outline(self.aicore, unit, *self.captures)
        self.work = self.function.work_by_path[tuple(unit.path)]
        if self.function.stores:
            unit.space.allocations[0].stale = True

    def footprint(self) -> Sequence[Access]:
        if self._footprint is None:
            self._footprint = self._observe() if self._observe else self._predict()
            self._observe = None
        return self._footprint

    def trial(self) -> Op | None:
        if self._special is None or self.function.sets_scalars:
            return None
        return _Trial(self, self._special)

    def _run(self, *, held: bool) -> VectorUnit:
        device = self.aicore.device
        checked = Detail.INNER_CHECKS in device.detail
        builder = FootprintBuilder(
            self.aicore, checked=checked, needed=Detail.FOOTPRINTS in device.detail
        )
        unit = VectorUnit(self.aicore, builder.drain)
        if checked:
            self._special = replace(unit.special)
        if held:
            unit.hold_stores()
        self.run(self.aicore, unit, *self.captures)
        self._observe, self._footprint = partial(builder.footprint, unit.log), None
        if checked:
            self.footprint()
            for store in unit.unflushed.values():
                device.report(unflushed_tail(store))
        return unit

    def _predict(self) -> Sequence[Access]:
        """Try the scope, and take its stores back."""
        if not self.function.predictable:
            return anything(self.aicore)
        trial = _Trial(self, self.aicore.state(SpecialRegisters))
        try:
            trial.read()
        except FAILURES:
            return anything(self.aicore)
        return trial.footprint()


class _Trial(Op):
    """A run of a scope that has special registers of its own, and is not checked."""

    def __init__(self, scope: Scope, special: SpecialRegisters) -> None:
        super().__init__(scope.site, scope.unit)
        self._scope = scope
        self._special = special
        self._footprint: Sequence[Access] = ()

    def read(self) -> list[HeldPage]:
        scope = self._scope
        builder = FootprintBuilder(scope.aicore, checked=False, needed=True)
        unit = VectorUnit(scope.aicore, builder.drain)
        unit.hold_stores()
        unit.special = replace(self._special)
        try:
            scope.function.run(scope.aicore, unit, *scope.captures)
        finally:
            stores = unit.take_back()
        self._footprint = builder.footprint(unit.log)
        return stores

    def publish(self, staged: list[HeldPage]) -> None:
        self._scope.publish(staged)

    def footprint(self) -> Sequence[Access]:
        return self._footprint
