"""Tables of op definitions, and the search through them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, Literal, NamedTuple, TypeVar

from npusim.isa.pto.ir.facts import NO_FACTS, Facts
from npusim.isa.pto.ir.node import Node

Context = Literal["function", "vecscope", "simt", "arrays"]
"""Where a definition holds. One name may have a definition in each."""
Form = Literal["value", "issue", "sequence", "inline", "instruction", "thread", "arrays"]
Builder = TypeVar("Builder", bound=Callable[..., Any])
Step = Callable[..., Any]
"""What a builder returns: a function of the core and then the op's operands, in text order."""
Names = str | Mapping[str, Facts]
"""An op's full name, or a table of names with the facts of each."""

FAMILIES: Mapping[Context, tuple[str, ...]] = {
    "function": ("scalar", "sync", "buffer", "tile", "dma", "cube", "vector", "simt", "comm"),
    "vecscope": ("vector",),
    "simt": ("simt",),
    "arrays": ("scalar",),
}
"""The packages under `ops/`. Each lists its `TABLES`, and is imported when a search gets there."""
_LIKELY_NAMES = {
    "scalar": ("",),
    "sync": ("",),
    "dma": ("pto.mte_", "pto.copy_"),
    "vector": ("pto.v", "pto.pset_", "pto.plt_", "pto.pge_"),
}
"""A family is searched early for names that start so. That only saves importing the others."""
_CONTEXTS: Mapping[Form, Context] = {
    "instruction": "vecscope",
    "thread": "simt",
    "arrays": "arrays",
}


class Definition(NamedTuple):
    """How to translate one op, and its facts."""

    form: Form
    builder: Callable[..., Any]
    facts: Facts = NO_FACTS

    def build(self, node: Node) -> Any:
        """Run the builder on a static op, which is first told its facts."""
        node.facts = self.facts.on(node.machine)
        return self.builder(node)

    def inline(self, out: object, node: Node) -> None:
        """Run a builder of the `inline` form, which writes to an emitter."""
        node.facts = self.facts.on(node.machine)
        self.builder(out, node)


class OpTable:
    """One module's ops. Each decorator takes names and marks a builder, run once per static op.

    Keywords are `Facts`. Those of a table's row come before the decorator's, and those before the
    ones that the `OpTable` itself was given.
    """

    def __init__(self, **facts: Any) -> None:
        self.definitions: dict[tuple[Context, str], Definition] = {}
        self._facts = Facts(**facts)

    def value(self, *names: Names, **facts: Any) -> Callable[[Builder], Builder]:
        """`build(node)` gives a step that returns the op's results and occupies no pipe."""
        return self._define("value", names, facts)

    def issue(self, *names: Names, **facts: Any) -> Callable[[Builder], Builder]:
        """`build(node)` gives a step that returns one `Op`, whose reply is the op's result."""
        return self._define("issue", names, facts)

    def sequence(self, *names: Names, **facts: Any) -> Callable[[Builder], Builder]:
        """`build(node)` gives a generator, which yields any ops and returns the op's results."""
        return self._define("sequence", names, facts)

    def inline(self, *names: Names, **facts: Any) -> Callable[[Builder], Builder]:
        """`build(emitter, node)` writes the Python itself: for control flow and arithmetic."""
        return self._define("inline", names, facts)

    def instruction(self, *names: Names, **facts: Any) -> Callable[[Builder], Builder]:
        """`build(node)` gives a `VectorInstruction`: what the op does in a vector scope."""
        return self._define("instruction", names, facts)

    def thread(self, *names: Names, **facts: Any) -> Callable[[Builder], Builder]:
        """`build(node)` gives a `ThreadStep`: what the op does in SIMT code."""
        return self._define("thread", names, facts)

    def arrays(self, *names: Names, **facts: Any) -> Callable[[Builder], Builder]:
        """`build(node)` gives a function of stored arrays, which serves scalars and threads."""
        return self._define("arrays", names, facts)

    def names(self, context: Context) -> list[str]:
        """The ops that this table defines in a context."""
        return [name for where, name in self.definitions if where == context]

    def _define(
        self, form: Form, names: Iterable[Names], facts: Mapping[str, Any]
    ) -> Callable[[Builder], Builder]:
        context, common = _CONTEXTS.get(form, "function"), self._facts._replace(**facts)

        def register(builder: Builder) -> Builder:
            for each in names:
                if isinstance(each, str):
                    rows = {each: common}
                else:
                    rows = {name: own.over(common) for name, own in each.items()}
                for name, stated in rows.items():
                    _add(self.definitions, (context, name), Definition(form, builder, stated))
            return builder

        return register


def _add(
    definitions: dict[tuple[Context, str], Definition], key: tuple[Context, str], new: Definition
) -> None:
    if definitions.setdefault(key, new) is not new:
        raise ValueError(f"{key[1]} is defined twice in the {key[0]} context")


def merged(tables: Iterable[OpTable]) -> dict[tuple[Context, str], Definition]:
    """Join tables into one. No two may define a name in the same context."""
    definitions: dict[tuple[Context, str], Definition] = {}
    for table in tables:
        for key, definition in table.definitions.items():
            _add(definitions, key, definition)
    return definitions


@cache
def _tables(family: str) -> tuple[OpTable, ...]:
    return tuple(import_module(f"npusim.isa.pto.ops.{family}").TABLES)


@lru_cache(maxsize=1024)
def lookup(name: str, context: Context = "function") -> Definition | None:
    """Find an op's definition, importing no more families than that takes."""
    order = sorted(FAMILIES[context], key=lambda f: not name.startswith(_LIKELY_NAMES.get(f, ())))
    tables = (table for family in order for table in _tables(family))
    return next(filter(None, (table.definitions.get((context, name)) for table in tables)), None)


def facts_of(name: str, context: Context = "function") -> Facts:
    """Find an op's facts, as they are stated. An unknown op has none."""
    definition = lookup(name, context)
    return definition.facts if definition else NO_FACTS


def definitions(context: Context = "function") -> Iterator[tuple[str, Definition]]:
    """Yield every op of a context, with its definition."""
    tables = (table for family in FAMILIES[context] for table in _tables(family))
    for (where, name), definition in merged(tables).items():
        if where == context:
            yield name, definition
