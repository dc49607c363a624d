"""The ops that one kind of core may run, and what is known of their operands."""

from contextlib import suppress
from typing import Any

from npusim.base.errors import Error
from npusim.base.finding import Severity
from npusim.isa.pto.folding import fold
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.ir.scf import Branch, For, control_flow
from npusim.isa.pto.syntax.tree import BLOCKS, SECTIONS, Operation, Region, Value
from npusim.isa.pto.translate.entry import Role
from npusim.machines import Machine


class Code:
    """An entry function and its callees, without dead branches and other cores' sections."""

    def __init__(self, module: Module, machine: Machine, role: Role) -> None:
        self.machine = machine
        self.entry = role.function
        self.known: dict[Value, Any] = {}
        self.operations: list[Operation] = []
        self.by_function: dict[Operation, list[Operation]] = {}
        """Each function's share of `operations`."""
        self._module = module
        self._kind = role.kind
        self._certain: set[Operation] = set()
        self._pending = [(role.function, True)]
        seen = set()
        while self._pending:
            function, certain = self._pending.pop(0)
            if function not in seen and module.kind(function) in (None, role.kind):
                seen.add(function)
                self.known |= fold(function, machine)
                self._collect(function, function, certain=certain)

    def severity(self, op: Operation) -> Severity:
        """Grade a mistake in an op: an error if the op is sure to run, and else a warning."""
        return "error" if op in self._certain else "warning"

    def named(self, *prefixes: str) -> list[Operation]:
        """The ops whose names start in one of these ways."""
        return [op for op in self.operations if op.name.startswith(prefixes)]

    def _collect(self, function: Operation, owner: Operation, *, certain: bool) -> None:
        regions, entered = self._regions(owner)
        for region in regions:
            for op in region.operations:
                self.operations.append(op)
                self.by_function.setdefault(function, []).append(op)
                if certain and entered:
                    self._certain.add(op)
                if "callee" in op.attributes:
                    with suppress(Error):  # Translation reports a missing function.
                        callee = self._module.callee(function, str(op.attributes["callee"]))
                        self._pending.append((callee, certain and entered))
                self._collect(function, op, certain=certain and entered)

    def _regions(self, op: Operation) -> tuple[list[Region], bool]:
        """The regions that may run, and whether they are sure to."""
        if op.name in SECTIONS:
            return op.regions if op.name.endswith(self._kind) else [], True
        match flow := control_flow(op):
            case Branch(cases=None) if flow.selector in self.known:
                return flow.arms[:1] if self.known[flow.selector] else flow.arms[1:], True
            case For(bounds=(lower, upper, _)) if lower in self.known and upper in self.known:
                return op.regions if self.known[lower] < self.known[upper] else [], True
        return op.regions, flow is None and op.name != BLOCKS
