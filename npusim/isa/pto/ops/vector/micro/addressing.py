"""How loads and stores name their place in UB."""

from typing import Any

from npusim.base.errors import InputError
from npusim.isa.pto.hardware.values import Pointer, element_of
from npusim.isa.pto.ir.kinds import BUFFER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.translate.registry import Step
from npusim.isa.pto.vecscope.access_log import AccessSite
from npusim.isa.pto.vecscope.instruction import require_results
from npusim.isa.pto.vecscope.unit import VectorUnit


class Addressing:
    """The buffer among an op's operands, and the offset that goes with it.

    `buffer` and `offset` are positions among the operands, and the offset counts `unit` bytes, or
    else elements. An op that returns a pointer after its usual `results` is in post-update form: it
    accesses the buffer itself, and the offset only says how far the returned pointer has moved.
    """

    def __init__(
        self,
        node: Node,
        buffer: int,
        *,
        results: int = 0,
        offset: int | None = None,
        unit: int | None = None,
    ) -> None:
        self.node = node
        self.element = element_of(node, buffer)
        """The element that the buffer's type declares."""
        if getattr(node.operands[buffer].type, "space", None) != "ub":
            raise InputError(f"{node.name} needs {node.operands[buffer].name} in UB")
        self._buffer = buffer
        self._offset = buffer + 1 if offset is None else offset
        self._unit = unit or self.element.size
        self._updates = len(node.results) > results and BUFFER.holds(node.results[-1].type)
        require_results(node, results + self._updates)
        self.scale = 0 if self._updates else self._unit
        """The bytes from the buffer to the access, for each unit of the offset."""

    @property
    def advance(self) -> Step | None:
        """The step that gives the post-update form's pointer."""
        buffer, offset, size = self._buffer, self._offset, self._unit

        def step(unit: VectorUnit, *operands: Any) -> Pointer:
            return operands[buffer].pointer.plus(operands[offset] * size)

        return step if self._updates else None

    def reader(self, alignment: int, *, indexed: bool = False) -> AccessSite:
        """Make the site that a load's accesses to UB are checked and logged under."""
        return AccessSite(self.node.site, "VLD", alignment, indexed)

    def writer(self, alignment: int, *, indexed: bool = False) -> AccessSite:
        """Make the site that a store of the op's first operand is checked and logged under."""
        return AccessSite(self.node.site, "VST", alignment, indexed, self.node.operands[0])
