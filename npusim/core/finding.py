"""What the simulator has to say about a kernel, as data."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from npusim.core.location import Location

Severity = Literal["error", "warning", "note"]
Cell = str | int | float | bool | None


@dataclass(frozen=True, slots=True)
class Table:
    """Evidence for a finding, such as a ROB dump. Reports show it without interpreting it."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]

    def __post_init__(self) -> None:
        """Named tuples would otherwise reach JSON as objects."""
        object.__setattr__(self, "rows", tuple(map(tuple, self.rows)))


class WaitFor(NamedTuple):
    """An edge of a deadlock's wait-for graph, between short names such as `block 0 cube MTE1`."""

    waiter: str
    awaited: str
    reason: str


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem or remark, with the places that it concerns, most important first."""

    kind: str
    severity: Severity
    message: str
    locations: tuple[Location, ...] = ()
    hint: str | None = None
    """What to change."""
    tables: tuple[Table, ...] = ()
    count: int = 1
    """How many times it happened at these places."""
    graph: tuple[WaitFor, ...] = ()

    def __str__(self) -> str:
        place = f"{self.locations[0]}: " if self.locations else ""
        return place + self.message + (f" ({self.hint})" if self.hint else "")
