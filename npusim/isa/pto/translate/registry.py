"""Tables of op definitions, and the search through them."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any, Literal, NamedTuple, TypeVar

from npusim.isa.pto.ir.node import Node

T = TypeVar("T")
Form = Literal["value", "issue", "sequence", "inline"]
Builder = TypeVar("Builder", bound=Callable[..., Any])
Step = Callable[..., Any]
"""What a builder returns: a function of the core and then the op's operands, in text order."""

FAMILIES = ("scalar", "sync", "buffer", "tile", "dma", "cube", "vector", "simt", "comm")
"""The packages under `ops/`. Each lists its `TABLES`, and is imported when a search gets there."""


class Definition(NamedTuple):
    """How to translate one op."""

    form: Form
    build: Callable[..., Any]
    explicit_sync: bool


class OpTable(dict[str, Definition]):
    """One module's ops. Each decorator takes names and marks a builder, run once per static op.

    `explicit_sync` says that a function which holds these ops has its sync written out.
    """

    def __init__(self, *, explicit_sync: bool = False) -> None:
        self.explicit_sync = explicit_sync

    def value(self, *names: str) -> Callable[[Builder], Builder]:
        """`build(node)` gives a step that returns the op's results and occupies no pipe."""
        return self._define("value", names)

    def issue(self, *names: str) -> Callable[[Builder], Builder]:
        """`build(node)` gives a step that returns one `Op`, whose reply is the op's result."""
        return self._define("issue", names)

    def sequence(self, *names: str) -> Callable[[Builder], Builder]:
        """`build(node)` gives a generator, which yields any ops and returns the op's results."""
        return self._define("sequence", names)

    def inline(self, *names: str) -> Callable[[Builder], Builder]:
        """`build(emitter, node)` writes the Python itself: for control flow and arithmetic."""
        return self._define("inline", names)

    def _define(self, form: Form, names: Sequence[str]) -> Callable[[Builder], Builder]:
        def register(build: Builder) -> Builder:
            for name in names:
                if name in self:
                    raise ValueError(f"{name} is defined twice")
                self[name] = Definition(form, build, self.explicit_sync)
            return build

        return register


class Builders(dict[str, Callable[[Node], T]]):
    """Ops that mean something other than a step: for lanes, a vector scope or SIMT threads."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix

    def define(self, *names: str) -> Callable[[Callable[[Node], T]], Callable[[Node], T]]:
        """Mark the builder, run once for each static op, of the ops with these names."""

        def register(build: Callable[[Node], T]) -> Callable[[Node], T]:
            self.update((self.prefix + name, build) for name in names)
            return build

        return register


def tables() -> Iterator[OpTable]:
    """Every family's tables, imported as the iteration reaches them."""
    for family in FAMILIES:
        yield from import_module(f"npusim.isa.pto.ops.{family}").TABLES


@lru_cache(maxsize=1024)
def lookup(name: str) -> Definition | None:
    """The definition of an op, if there is one."""
    return next((table[name] for table in tables() if name in table), None)
