"""Steps that are built again when they run, so that a very long kernel need not keep them all.

A step and its caches take some kilobytes, and outside a loop each core runs it only once.
"""

from functools import lru_cache
from typing import Any

from npusim.core.op import Site
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.translate.registry import Definition, Step
from npusim.machines import Machine

_STEPS_SHARED = 4096
"""How many rebuilt steps are kept for the cores that come to them a little later."""


class Rebuilder:
    """Builds the deferred steps of one function."""

    def __init__(self, machine: Machine, function: Operation) -> None:
        @lru_cache(_STEPS_SHARED)
        def build(deferred: DeferredStep) -> Step:
            node = Node(deferred.operation, machine, function)
            node.site = deferred.site
            return deferred.definition.build(node)

        self.build = build


class DeferredStep:
    """Stands for the step of an op that has been checked, and whose step keeps no state."""

    __slots__ = ("_rebuilder", "definition", "operation", "site")

    def __init__(self, rebuilder: Rebuilder, definition: Definition, node: Node) -> None:
        self._rebuilder = rebuilder
        self.definition = definition
        self.operation = node.operation
        self.site: Site = node.site

    def __call__(self, *arguments: Any) -> Any:
        return self._rebuilder.build(self)(*arguments)
