"""Operations as the reader finds them. Each op's definition interprets its own operand tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from npusim.base.location import Location
from npusim.isa.pto.syntax.types import Type

TERMINATORS = ("scf.yield", "scf.condition", "func.return", "pto.yield")
JUMPS = ("cf.br", "cf.cond_br", "cf.switch")
BLOCKS = "cf.blocks"
"""The op that the reader makes of a region's blocks; see `blocks.py`."""
SECTIONS = ("pto.section.cube", "pto.section.vector")
VECTOR_SCOPES = ("pto.vecscope", "pto.strict_vecscope")
PLAIN_REGIONS = ("scf.execute_region", "memref.alloca_scope", "pto.fusion_region")
"""Ops that run their one region once."""


@dataclass(eq=False, slots=True)
class Value:
    """An SSA value. Every use is the same object as its definition."""

    name: str
    """The name as it is written, with its `%`."""
    type: Type
    location: Location
    owner: "Operation | None" = field(default=None, repr=False)
    """The op whose result this is; None for the argument of a region."""

    @property
    def constant(self) -> Any:
        """The number that an `arith.constant` gave it, or None if it came from anything else."""
        owner = self.owner
        return owner.attributes.get("value") if owner and owner.name == "arith.constant" else None


@dataclass(frozen=True, slots=True)
class Group:
    """Bracketed or named operands: `ins(...)`, `shape = [...]`, `key = %v` or a bare `[...]`.

    `<<<...>>>` has the keyword `dims`.
    """

    keyword: str | None
    items: tuple["Item", ...]

    @property
    def values(self) -> list[Value]:
        """The SSA values inside, at any depth, in the order of the text."""
        found: list[Value] = []
        for item in self.items:
            if isinstance(item, Value):
                found.append(item)
            elif isinstance(item, Group):
                found += item.values
        return found


Item = Value | Group | str | int | float
"""An operand or a clause.

Every spelling of a word is the bare `str`: `nd2nz`, `"PIPE_V"`, `<PIPE_V>`, `#pto.pipe<PIPE_V>` and
`#pto<round_mode RINT>`. A symbol keeps its `@`.
"""


@dataclass(eq=False, slots=True)
class Region:
    """One block of operations. Its terminator is there only if the text has one."""

    arguments: list[Value]
    operations: list["Operation"]

    @property
    def yielded(self) -> list[Value]:
        """The operands of the region's terminator, or none if it has no terminator."""
        ends = self.operations and self.operations[-1].name in TERMINATORS
        return self.operations[-1].operands if ends else []


@dataclass(eq=False, slots=True)
class Operation:
    """One op, from custom or generic syntax, without its type lists: values know their types.

    Ops with regions have MLIR's generic shape in both syntaxes. So `scf.for` has the operands
    (lower, upper, step, *initial) and the region arguments (index, *carried); `func.func` has the
    attribute `sym_name`; `func.call` has `callee`; `arith.constant` has `value`; and comparisons
    have `predicate`, as a word. `return`, `call` and `module` get their dialect's prefix.
    `scf.if` always has two regions; `scf.index_switch` has its default region first, then one for
    each of its `cases`; a function that is only declared has none.
    """

    name: str
    location: Location
    results: list[Value]
    items: tuple[Item, ...]
    attributes: dict[str, Any]
    """The attributes: words as in `Item`, numbers, lists, dicts, types, or True for a unit one."""
    regions: list[Region]
    parent: "Operation | None" = field(default=None, repr=False)
    """The module that a function or a nested module is in."""
    span: tuple[int, int] = 0, 0
    """Its first and last line, from its results to the end of its types, regions or `loc(...)`.

    Lines count from 1, as in `location`, and two ops can share one. An op that the reader makes
    up covers the ops that it stands for; one that is made later has (0, 0).
    """

    @property
    def operands(self) -> list[Value]:
        """The SSA values that this op uses, in the order of the text."""
        return Group(None, self.items).values

    @property
    def literals(self) -> list[str | int | float]:
        """The words and numbers among the operands, including those in bare brackets."""
        found: list[str | int | float] = []
        for item in self.items:
            inner = item.items if isinstance(item, Group) and item.keyword is None else (item,)
            found += [part for part in inner if not isinstance(part, Value | Group)]
        return found

    def groups(self, keyword: str) -> list[Group]:
        """Every top-level clause with this keyword."""
        return [item for item in self.items if isinstance(item, Group) and item.keyword == keyword]

    def group(self, keyword: str) -> Group:
        """The first top-level clause with this keyword; empty if there is none."""
        return next(iter(self.groups(keyword)), Group(keyword, ()))

    def option(self, name: str, default: Any = None) -> Any:
        """A setting that is either an attribute or a `name = word` clause."""
        if name in self.attributes:
            return self.attributes[name]
        return next(iter(self.group(name).items), default)

    def inherited(self, attribute: str) -> Any:
        """An attribute of a function, or else of the nearest module around it that has it."""
        if attribute in self.attributes or self.parent is None:
            return self.attributes.get(attribute)
        return self.parent.inherited(attribute)

    def walk(self) -> Iterator["Operation"]:
        """Yield this op and all that it holds, in the order of the text."""
        yield self
        for region in self.regions:
            for operation in region.operations:
                yield from operation.walk()
