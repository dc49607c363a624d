"""Resolves SSA names to their values, and explains why a name is not visible."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from npusim.base.errors import Error, InputError, KernelError, suggestion
from npusim.base.location import Location
from npusim.isa.pto.syntax.tokens import Tokens, quoted
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import OtherType


class _Section(NamedTuple):
    name: str
    start: int


class _UnknownName(NamedTuple):
    value: Value
    token: int
    section: _Section | None
    hint: str | None


class Scopes:
    """The values that the op being read may use.

    An unknown name is reported only at the end of its function, because the definition that
    explains it may be in a section further down. A later block may also define it after all.
    """

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self.visible: dict[str, Value] = {}
        self._shadowed: dict[str, Value | None] = {}
        """The names that the innermost region defines, and what each meant outside it."""
        self._section: _Section | None = None
        self._ended: dict[str, tuple[Value, _Section | None]] = {}
        self._unknown: dict[str, _UnknownName] = {}
        self._earlier_blocks = range(0)
        """The tokens of the blocks of the innermost region that come before the current one."""

    def next_block(self) -> None:
        """Note that a further block of the innermost region starts here."""
        self._earlier_blocks = range(self._earlier_blocks.start, self._tokens.index)

    def define(self, name: str, value: Value) -> Value:
        """Make a value visible until the end of the current region, and return it.

        If an earlier block has used the name, the value that it got is filled in and returned.
        """
        early = self._unknown.get(name)
        if early and early.token in self._earlier_blocks:
            del self._unknown[name]
            early.value.type, early.value.location = value.type, value.location
            early.value.owner, value = value.owner, early.value
        if name in self._shadowed:
            first = self.visible[name].location.labelled("first defined here")
            raise InputError(f"{quoted(name)} is defined twice", value.location, first)
        self._shadowed[name] = self.visible.get(name)
        self.visible[name] = value
        return value

    def use(self) -> Value:
        """Read the next token, and return the value that it names."""
        tokens = self._tokens
        name = tokens.all[tokens.index]
        value = self.visible.get(name) or self.visible.get(name.removesuffix("#0"))
        if value is None:
            if name[0] != "%" or len(name) == 1:
                raise tokens.unexpected("a value, such as %x")
            value = self._not_yet_defined(name)
        tokens.index += 1
        return value

    def _not_yet_defined(self, name: str) -> Value:
        key, index = name.removesuffix("#0"), self._tokens.index
        if key not in self._unknown:
            is_first = not self._unknown
            value = Value(name, OtherType("unknown"), self._tokens.location(index))
            hint = suggestion(name, self.visible) if is_first else None
            self._unknown[key] = _UnknownName(value, index, self._section, hint)
            if is_first and key in self._ended and not self._earlier_blocks:
                raise self._explain()
        return self._unknown[key].value

    @contextmanager
    def region(self, owner: str) -> Iterator[None]:
        """Open the scope of a region of the op with this name, and close it afterwards."""
        outer = self.visible, self._shadowed, self._section, self._earlier_blocks
        self._shadowed, self._earlier_blocks = {}, range(self._tokens.index, 0)
        if owner == "func.func":
            self.visible = {}
        if owner.startswith("pto.section."):
            self._section = _Section(owner, self._tokens.index)
        yield
        for name, hidden in self._shadowed.items():
            self._ended[name] = self.visible.pop(name), self._section
            if hidden is not None:
                self.visible[name] = hidden
        self.visible, self._shadowed, self._section, self._earlier_blocks = outer
        if owner == "func.func":
            self.check()
            self._ended.clear()

    def check(self) -> None:
        """Raise the error for the first unknown name, if there was one."""
        if self._unknown:
            raise self._explain()

    def _explain(self) -> Error:
        _, index, used_in, hint = next(iter(self._unknown.values()))
        name = self._tokens.all[index]
        use = self._tokens.location(index)
        if name.removesuffix("#0") not in self._ended:
            return InputError(f"{quoted(name)} is not defined", use, hint=hint)
        value, defined_in = self._ended[name.removesuffix("#0")]
        if defined_in is not None and defined_in != used_in:
            return _leak(name, use, value.location, defined_in.name)
        message = f"{quoted(name)} is not visible here: its definition does not come before "
        message += "this use in the same or an enclosing region"
        return InputError(message, use, value.location.labelled("defined here"))


def _leak(name: str, use: Location, definition: Location, section: str) -> KernelError:
    return KernelError(
        f"{name} is defined inside {section} ({definition.brief}) "
        f"and used outside that section ({use.brief})",
        use.labelled("used here"),
        definition.labelled("defined here"),
        hint="sections run apart from each other; define the value above them, or again in each",
    )
