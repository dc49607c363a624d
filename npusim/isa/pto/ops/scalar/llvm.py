"""The `llvm` memory ops that PTODSL writes for local buffers and for short vectors.

`!llvm.ptr<1>` and `!llvm.ptr<6>` point into GM and UB. A plain `!llvm.ptr` is a `Local`.
"""

from typing import Any

import numpy as np

from npusim.core.unknown import UNKNOWN
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.arith.arrays import Element, as_lanes, as_scalar
from npusim.isa.pto.arith.locals import (
    LOCAL,
    POINTER,
    Local,
    alloca,
    element_offset,
    read_access_attributes,
)
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.kinds import ANY
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.scalar import access
from npusim.isa.pto.syntax.types import Type
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()
_FIRST_THREAD = np.zeros(1, np.intp)


ops.value("llvm.alloca")(alloca)


@ops.value("llvm.getelementptr")
def getelementptr(node: Node) -> Step:
    offset = element_offset(node)
    return lambda core, pointer, *index: pointer.plus(int(offset(*index)))


def _load_local(type: Type) -> Step:
    element = Element.of(type)

    def step(core: AICore, local: Local) -> Any:
        rows, index = local.locate(_FIRST_THREAD, element.size)
        if local.storage.stale:
            return UNKNOWN
        stored = element.values(rows[index])[0, ...]
        return as_scalar(stored, type) if isinstance(type, Format) else stored

    return step


def _store_local(type: Type) -> Step:
    element = Element.of(type)

    def step(core: AICore, value: Any, local: Local) -> None:
        rows, index = local.locate(_FIRST_THREAD, element.size)
        if value is UNKNOWN:
            local.storage.stale = True
        else:
            rows[index] = element.octets(as_lanes(value, type), 1)

    return step


@ops.inline("llvm.load", "llvm.store")
def load_or_store(out: Emitter, node: Node) -> None:
    """Access a local buffer, or else GM or UB as `pto.load` and `pto.store` do at index 0."""
    stores = node.name == "llvm.store"
    node.takes(*((ANY, POINTER) if stores else (POINTER,)))
    read_access_attributes(node)
    if LOCAL.holds(node.operands[-1].type):
        step = _store_local(node.operands[0].type) if stores else _load_local(node.results[0].type)
        out.count()
        out.assign(node.results, out.call(node, step))
    else:
        step = access.store(node) if stores else access.load(node)
        operands = out.pack(out.names(node.operands))
        out.issue(node.results, f"{out.bind(step)}(core, {operands}, 0)")
