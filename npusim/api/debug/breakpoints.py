"""The reasons to stop: a place in the code, a condition, or an access to some bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from npusim.api.debug.expressions import Expression, OutsideError
from npusim.api.debug.listing import CodePlace, Listing
from npusim.api.debug.stop import Stop
from npusim.base.errors import InputError
from npusim.core.access import Access, AddressSpace, overlap
from npusim.core.executed import Variable

Direction = Literal["write", "read"]


class Trigger(Protocol):
    """What makes a breakpoint look at its condition. It holds for any run of the same kernel."""

    def fires(self, stop: Stop) -> bool:
        """Whether this stop is one that it waits for."""


class AtPlace(NamedTuple):
    """Fires before the instructions of a place, or after them."""

    place: CodePlace
    is_after: bool = False

    def fires(self, stop: Stop) -> bool:
        return stop.is_after == self.is_after and stop.location.key in self.place.keys

    def __str__(self) -> str:
        return f"{'after' if self.is_after else 'at'} {self.place.name}"


class Anywhere(NamedTuple):
    """Fires after each instruction at which all of some names mean something."""

    names: Sequence[str]

    def fires(self, stop: Stop) -> bool:
        return stop.is_after and all(map(stop.names.find, self.names))

    def __str__(self) -> str:
        return "after any op"


class OnName(NamedTuple):
    """Fires after a write to a value of some name, or before a read of one."""

    name: str
    direction: Direction = "write"
    core: str | None = None

    def fires(self, stop: Stop) -> bool:
        is_named = any(each.name == self.name for each in _operands(stop, self.direction))
        return is_named and self.core in (None, stop.core)

    def __str__(self) -> str:
        return f"on a {self.direction} of {self.name}" + (f" by {self.core}" if self.core else "")


class OnBytes:
    """Fires after a write to some bytes under any name, or before a read of them."""

    def __init__(self, text: str, watched: Access, owner: str | None, direction: Direction) -> None:
        self._text = text
        self._watched = watched
        self._owner = owner
        """A core that reaches the bytes. Each run has buffers of its own, found through that.

        None stands for the buffer of any core.
        """
        self._direction = direction

    def fires(self, stop: Stop) -> bool:
        return any(self._meets(each, stop) for each in _operands(stop, self._direction))

    def _meets(self, variable: Variable, stop: Stop) -> bool:
        watched, space = self._watched, variable.storage
        if not isinstance(space, type(watched.space)) or space.name != watched.space.name:
            return False
        covers = variable.accesses()
        if covers and not any(overlap(watched, each) for each in covers):
            return False
        starts, active = variable.addresses(), variable.active()
        starts = starts.ravel() if active is None else starts[active]
        if not starts.size:
            return False
        own = Access(space, "write", 0, variable.load().itemsize, offsets=starts)
        return bool(overlap(watched, own)) and self._is_same(space, stop)

    def _is_same(self, space: AddressSpace, stop: Stop) -> bool:
        if self._owner is None:
            return True
        if not space.on_chip:
            return space.rank == self._watched.space.rank
        owners = (core for core in stop.running if core.name == self._owner)
        return any(core.memories().get(space.name) is space for core in owners)

    def __str__(self) -> str:
        owner = f" of {self._owner}" if self._watched.space.on_chip else ""
        return f"on a {self._direction} of the bytes of {self._text}{owner}"


def _operands(stop: Stop, direction: Direction) -> Sequence[Variable]:
    if stop.is_after != (direction == "write"):
        return ()
    return stop.instruction.results if stop.is_after else stop.instruction.sources


def on_access(
    watched: Expression, stop: Stop, listing: Listing, direction: Direction, any_core: bool = False
) -> Trigger:
    """Make the trigger of a watchpoint. A register, or a value out of scope, goes by its name."""
    name = watched.root
    if name == watched.text and not stop.names.find(name.removeprefix("$")):
        for spelling in {name, f"%{name}"} & set(listing.values()):
            return OnName(spelling, direction)
    selection = watched.select(stop)
    variable = selection.variable
    if space := stop.names.space_of(variable):
        starts = selection.addresses()
        if not starts.size:
            raise InputError(f"{watched.text} has no elements here")
        accessed = Access(space, "write", 0, variable.load().itemsize, offsets=starts)
        return OnBytes(watched.text, accessed, None if any_core else stop.core, direction)
    if name != watched.text:
        hint = f"watch all of {variable.name}, with a condition on the element"
        raise InputError(f"{variable.name} is a register, and has no address", hint=hint)
    return OnName(variable.name, direction, stop.core)


@dataclass(eq=False)
class Breakpoint:
    """A trigger, and what gdb keeps with one."""

    number: int
    trigger: Trigger
    condition: Expression | None = None
    watched: Expression | None = None
    """The subject of a watchpoint."""
    is_temporary: bool = False
    is_enabled: bool = True
    hits: int = 0
    ignore: int = 0
    """How many more hits are to pass without a stop."""
    problem: InputError | None = None
    """Why the condition could not be evaluated at the latest hit."""

    def meets(self, stop: Stop) -> bool:
        """Whether it is hit at a stop. A condition that fails to evaluate counts as met.

        A condition with no place is met as it becomes true, and not for as long as it stays so.
        """
        try:
            if not (self.is_enabled and self.trigger.fires(stop)):
                return False
            self.problem = None
            holds = self.condition is None or self.condition.holds(stop)
            if not (self.condition and isinstance(self.trigger, Anywhere)):
                return holds
            held, stop.memo[self.condition] = stop.memo.get(self.condition), holds
            return holds and not held
        except OutsideError:  # as in a ragged tile
            return False
        except InputError as problem:
            self.problem = problem
            return True

    def stops(self, stop: Stop) -> bool:
        """Count a hit, if this is one, and say whether the run is to stop for it."""
        if not self.meets(stop):
            return False
        self.hits += 1
        if self.ignore and not self.problem:
            self.ignore -= 1
            return False
        return True

    @property
    def title(self) -> str:
        """Its kind and number, such as `Breakpoint 2`."""
        kind = "Temporary breakpoint" if self.is_temporary else "Breakpoint"
        return f"{'Watchpoint' if self.watched else kind} {self.number}"

    def __str__(self) -> str:
        return f"{self.trigger}" + (f" if {self.condition.text}" if self.condition else "")
