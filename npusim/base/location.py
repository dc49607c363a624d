"""The location of an op or a finding in a kernel."""

from dataclasses import dataclass, replace
from pathlib import PurePath

LocationKey = tuple[str | None, int | None, int | None, int | None]

MAX_QUOTED = 2000
"""The longest line, symbol or origin that a report repeats whole. Compilers write shorter ones."""
_BEFORE, _EXCERPT = 80, 240


@dataclass(frozen=True, slots=True, kw_only=True)
class Location:
    """A line of a text file, or an address in machine code."""

    path: str | None = None
    line: int | None = None
    column: int | None = None
    """The column, counted in characters from 1."""
    length: int = 1
    """How many characters the carets cover."""
    pc: int | None = None
    symbol: str | None = None
    text: str | None = None
    """The source line, or the disassembled instruction."""
    text_column: int = 1
    """The column at which `text` starts. It is above 1 only in the excerpt of a long line."""
    origin: str | None = None
    """Where the compiler says that this came from, such as MLIR's `loc(...)`."""
    label: str | None = None
    """The part that this place plays in a finding."""

    def labelled(self, label: str) -> "Location":
        """Copy the location, with a label that says what part it plays in a finding."""
        return replace(self, label=label)

    def abridged(self) -> "Location":
        """Give the location with each overlong text cut short, and its line cut round the column.

        Any number of ops can share one line, so a report that quoted it for each would grow as the
        square of the kernel.
        """
        where = self
        if self.text and len(self.text) > MAX_QUOTED:
            start = max((self.column or 1) - 1 - _BEFORE, 0)
            where = replace(where, text=self.text[start : start + _EXCERPT], text_column=start + 1)
        if self.symbol and len(self.symbol) > MAX_QUOTED:
            where = replace(where, symbol=f"{self.symbol[:_EXCERPT]}...")
        if self.origin and len(self.origin) > MAX_QUOTED:
            where = replace(where, origin=f"...{self.origin[-_EXCERPT:]}")
        return where

    @property
    def key(self) -> LocationKey:
        """The path, line, column and pc. Findings treat locations with equal keys as one place."""
        return self.path, self.line, self.column, self.pc

    @property
    def brief(self) -> str:
        """The place in a word or two, for use inside a sentence."""
        return f"{self.pc:#x}" if self.pc is not None else f"line {self.line}"

    @property
    def in_file(self) -> str:
        """The file's name and the line, for a sentence that concerns several files."""
        return f"{PurePath(self.path or '').name}:{self.line}"

    def __str__(self) -> str:
        if self.pc is not None:
            return f"{self.pc:#x} <{self.abridged().symbol}>" if self.symbol else f"{self.pc:#x}"
        return ":".join(str(part) for part in (self.path, self.line, self.column) if part)
