"""`pto.vecscope`: a function that the scalar unit launches, and one op on the V pipe."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from npusim.core.access import Access
from npusim.core.blame import FAILURES
from npusim.core.op import Op, Site
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro.streams import unflushed_tail
from npusim.isa.pto.syntax.tree import VECTOR_SCOPES
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.batch import RunEmitter
from npusim.isa.pto.vecscope.body import Body
from npusim.isa.pto.vecscope.emitters import BodyEmitter, OutlineEmitter
from npusim.isa.pto.vecscope.footprint import Follower, anything
from npusim.isa.pto.vecscope.live_lanes import find_demands
from npusim.isa.pto.vecscope.unit import VectorUnit
from npusim.isa.pto.vecscope.work import Shapes

ops = OpTable(explicit_sync=True)


@ops.inline(*VECTOR_SCOPES)
def vecscope(out: Emitter, node: Node) -> None:
    launch(out, Body(out.translator, out.function, node.operation), node.site)


def launch(out: Emitter, body: Body, site: Site) -> None:
    """Write the statement that issues a scope."""
    function = VectorFunction(body, site)
    captures = "".join(f"{name}, " for name in out.names(body.captures))
    out.flush()
    out.line(f"yield {out.bind(Scope)}({out.bind(function)}, core, ({captures}))")


class VectorFunction:
    """A static scope and its translations, each a function of the core, unit and captures."""

    def __init__(self, body: Body, site: Site) -> None:
        self.body = body
        self.site = site
        self.run = self._translate(RunEmitter(body, find_demands(body)))
        self.stores = any(each.memory == "store" for each in body.behaviours.values())
        indirect = any(each.indirect for each in body.behaviours.values())
        self.predictable = not indirect and not body.has_scalar_effect(body.region.operations)
        """Whether a trial run touches the bytes that the real one will, and changes nothing."""

    @cached_property
    def outline(self) -> Callable[..., Any]:
        """Follows the path, and computes no vector."""
        return self._translate(OutlineEmitter(self.body))

    @cached_property
    def shapes(self) -> Shapes:
        """The work of each path."""
        return Shapes(self.body)

    def _translate(self, out: BodyEmitter) -> Callable[..., Any]:
        out.region(self.body.region)
        return out.finish([], self.body.captures)


class Scope(Op):
    """One launch. Its accesses are only logged; they are looked at if anyone asks."""

    def __init__(self, function: VectorFunction, core: AICore, captures: Sequence[Any]) -> None:
        super().__init__(function.site, "V")
        self.function = function
        self.aicore = core
        self.captures = captures
        self._observe: Callable[[], Sequence[Access]] | None = None
        """Gives the footprint, once the scope has run."""
        self._footprint: Sequence[Access] | None = None

    def apply(self) -> None:
        self._run(detached=False)

    def read(self) -> tuple[Array, Array | None]:
        unit = self._run(detached=True)
        self.work = self.function.shapes[tuple(unit.path)]
        return unit.data, unit.written

    def publish(self, staged: tuple[Array, Array]) -> None:
        data, written = staged
        np.copyto(self.aicore.space("ub").allocations[0].data, data, where=written)

    def skip(self) -> None:
        unit = VectorUnit(self.aicore, drain=list.clear)
        self.function.outline(self.aicore, unit, *self.captures)
        self.work = self.function.shapes[tuple(unit.path)]
        if self.function.stores:
            unit.space.allocations[0].stale = True

    def footprint(self) -> Sequence[Access]:
        if self._footprint is None:
            self._footprint = self._observe() if self._observe else self._predict()
            self._observe = None
        return self._footprint

    def _run(self, *, detached: bool) -> VectorUnit:
        device = self.aicore.device
        checked = device.options.sanitize
        follower = Follower(self.aicore, checked=checked, needed=checked)
        unit = VectorUnit(self.aicore, follower.drain)
        if detached:
            unit.detach()
        self.function.run(self.aicore, unit, *self.captures)
        self._observe, self._footprint = partial(follower.footprint, unit.log), None
        if checked:
            self.footprint()
            for port in unit.unflushed.values():
                device.report(unflushed_tail(port))
        return unit

    def _predict(self) -> Sequence[Access]:
        """Try the scope on a copy of UB."""
        if not self.function.predictable:
            return anything(self.aicore)
        follower = Follower(self.aicore, checked=False, needed=True)
        unit = VectorUnit(self.aicore, follower.drain)
        unit.detach()
        unit.special = replace(unit.special)
        try:
            self.function.run(self.aicore, unit, *self.captures)
        except FAILURES:
            return anything(self.aicore)
        return follower.footprint(unit.log)
