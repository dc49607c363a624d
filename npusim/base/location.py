"""The location of an op or a finding in a kernel."""

from dataclasses import dataclass, replace

LocationKey = tuple[str | None, int | None, int | None]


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
    origin: str | None = None
    """Where the compiler says that this came from, such as MLIR's `loc(...)`."""
    label: str | None = None
    """The part that this place plays in a finding."""

    def labelled(self, label: str) -> "Location":
        """Copy the location, with a label that says what part it plays in a finding."""
        return replace(self, label=label)

    @property
    def key(self) -> LocationKey:
        """The path, line and pc. Findings treat locations with equal keys as one place."""
        return self.path, self.line, self.pc

    @property
    def brief(self) -> str:
        """The place in a word or two, for use inside a sentence."""
        return f"{self.pc:#x}" if self.pc is not None else f"line {self.line}"

    def __str__(self) -> str:
        if self.pc is not None:
            return f"{self.pc:#x} <{self.symbol}>" if self.symbol else f"{self.pc:#x}"
        return ":".join(str(part) for part in (self.path, self.line, self.column) if part)
