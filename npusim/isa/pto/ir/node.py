"""An op as its definition sees it: once, when the kernel is translated."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from npusim.base.errors import InputError, UnsupportedError
from npusim.base.finding import Finding, Severity
from npusim.base.finding import Kind as FindingKind
from npusim.base.text import plural
from npusim.core.op import Site
from npusim.core.work.vector import PriceClass
from npusim.isa.pto.ir.facts import NO_FACTS
from npusim.isa.pto.ir.kinds import CLASS_NAMES, Kind, can_stand_for, described
from npusim.isa.pto.syntax.tree import Group, Operation, Value
from npusim.machines import Machine

T = TypeVar("T")
_STRUCTURAL = ("operandSegmentSizes", "operand_segment_sizes", "resultSegmentSizes", "candidates")
"""Any op may have these. `candidates` lists the templates that `ptoas` may lower it with."""


class Node:
    """A static op on a machine. It notes which attributes are read, so that none is ignored."""

    def __init__(self, operation: Operation, machine: Machine, function: Operation) -> None:
        self.operation = operation
        self.machine = machine
        self.function = function
        """The function that the op is in."""
        self.name = operation.name
        carries = bool(operation.regions and operation.results)
        self.site = Site(operation.name, operation.location, carries=carries)
        self.operands = operation.operands
        self.results = operation.results
        self.literals = operation.literals
        self.facts = NO_FACTS
        """What the op's definition states, for this machine."""
        self.scratch_at: int | None = None
        """Where its scratch tile stands among the operands, once its builder has found one."""
        self.findings: list[Finding] = []
        """What its text alone shows to be wrong, though it can run."""
        self._unread = set(operation.attributes)

    @property
    def price(self) -> tuple[PriceClass, ...]:
        """The price classes that the op's definition states. An op without any is refused."""
        price = self.facts.price
        if price is None:
            hint = "its definition in npusim has to state a price class"
            raise UnsupportedError(f"npusim has no price for {self.name}", hint=hint)
        return (price,) if isinstance(price, str) else price

    @property
    def pipe(self) -> str:
        """The pipe that the op's definition states."""
        assert self.facts.pipe is not None, f"the definition of {self.name} states no pipe"
        return self.facts.pipe

    def group(self, keyword: str) -> Group:
        """The first clause with this keyword, such as `ins`; empty if there is none."""
        return self.operation.group(keyword)

    def span(self, keyword: str) -> slice:
        """Where a clause's values stand among the operands."""
        start = 0
        for item in self.operation.items:
            count = len(Group(None, (item,)).values)
            if isinstance(item, Group) and item.keyword == keyword:
                return slice(start, start + count)
            start += count
        return slice(0, 0)

    def require_operands(self, *counts: int) -> int:
        """Return the number of operands, and refuse the op unless it is one of `counts`."""
        given = len(self.operands)
        if given not in counts:
            wanted = " or ".join([*map(str, counts[:-1]), plural(counts[-1], "operand")])
            raise InputError(f"{self.name} takes {wanted}, and has {given}")
        return given

    def takes(self, *kinds: Kind) -> None:
        """Refuse the op unless it has one operand of each of these kinds, in this order."""
        self.require_operands(len(kinds))
        for value, kind in zip(self.operands, kinds, strict=True):
            self.require(value, kind)

    def require(self, value: Value, kind: Kind) -> None:
        """Refuse the op unless one of its values is of this kind."""
        if not kind.holds(value.type):
            raise self._misfit(value, kind.description)

    def require_passable(self, values: Sequence[Value], targets: Sequence[Value]) -> None:
        """Refuse the op unless these values can become a region's arguments, or its results."""
        if len(values) != len(targets):
            given = plural(len(values), "value")
            raise InputError(f"{self.name} is given {given} for {len(targets)}")
        for value, target in zip(values, targets, strict=True):
            if not can_stand_for(value.type, target.type):
                raise self._misfit(value, described(target.type))

    def operand_type(self, index: int, kind: type[T]) -> T:
        """The type of an operand, which must be of this kind."""
        if index >= len(self.operands):
            raise InputError(f"{self.name} has too few operands")
        return self._expect(self.operands[index], kind)

    def result_type(self, kind: type[T], index: int = 0) -> T:
        """The type of a result, which must be of this kind."""
        if index >= len(self.results):
            raise InputError(f"{self.name} has too few results", hint="name and type each of them")
        return self._expect(self.results[index], kind)

    def attribute(self, name: str, default: Any = None) -> Any:
        """Read an attribute, which marks it as understood."""
        self._unread.discard(name)
        return self.operation.attributes.get(name, default)

    def ignore(self, *names: str) -> None:
        """Accept attributes that change nothing here."""
        self._unread.difference_update(names)

    def choose(self, what: str, word: object, choices: Mapping[Any, T]) -> T:
        """Look a word up in a table, in any letter case."""
        for key, choice in choices.items():
            if str(key).lower() == str(word).lower():
                return choice
        known = ", ".join(str(key) for key in choices)
        raise UnsupportedError(f"{self.name} has the unknown {what} '{word}'", hint=f"try {known}")

    def choice(self, name: str, choices: Mapping[Any, T], default: object = None) -> T:
        """Look an attribute's word up in a table."""
        return self.choose(name, self.attribute(name, default), choices)

    def finding(
        self, kind: FindingKind, severity: Severity, message: str, hint: str | None = None
    ) -> Finding:
        """Make a finding at the op's line, which a step can give to `core.device.report`."""
        return Finding(kind, severity, message, (self.site.location,), hint)

    def report(
        self, kind: FindingKind, severity: Severity, message: str, hint: str | None = None
    ) -> None:
        """Note a finding that follows from the text alone. `check` and every run report it."""
        self.findings.append(self.finding(kind, severity, message, hint))

    def illegal(self, reason: str, hint: str | None = None) -> None:
        """Note that `ptoas` refuses the op, for a reason that is worded to follow the op's name."""
        self.report("illegal", "error", f"{self.name} {reason}", hint)

    def finish(self) -> None:
        """Refuse attributes that the definition did not read. MLIR lets dotted ones be dropped."""
        for name in sorted(self._unread):
            if "." not in name and not name.startswith("_") and name not in _STRUCTURAL:
                raise UnsupportedError(f"{self.name} has the unknown attribute '{name}'")

    def _expect(self, value: Value, kind: type[T]) -> T:
        if not isinstance(value.type, kind):
            raise self._misfit(value, CLASS_NAMES[kind])
        return value.type

    def _misfit(self, value: Value, wanted: str) -> InputError:
        message = f"{self.name} needs {wanted} as {value.name}, which is {described(value.type)}"
        return InputError(message)


def constant(value: Value) -> Any:
    """The number that an `arith.constant` gave a value, or None if it came from anything else."""
    return value.constant
