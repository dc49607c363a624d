"""What the caller of this package supplies: the element to follow, and names for memory."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from npusim.core.access import AddressSpace
from npusim.core.executed import Array, Indices, Instruction, Variable
from npusim.core.observer import Detail, Observer
from npusim.core.result import Result


class Target(NamedTuple):
    """The element that is asked about. Its storage is None if the run never touched that."""

    text: str
    storage: Any
    address: int
    size: int
    format: str
    value: int | float


class Buffer(NamedTuple):
    """An argument or a symbol, where it lies in a run's memory."""

    name: str
    base: int
    shape: tuple[int, ...]
    itemsize: int
    format: str | None = None
    """None means that it has no type, and its elements are bytes."""
    numbers: Callable[[Indices], Array] | None = None
    """A function that gives the values that some of its elements had before the run."""

    @property
    def end(self) -> int:
        """The address after its last byte."""
        return self.base + self.itemsize * int(np.prod(self.shape))


class Question(Protocol):
    """An element at one moment of a run."""

    event: int | None
    """The number of the call of a listener that is the moment. None means the run's end."""
    has_loader: bool
    """Whether instructions with an origin report all inputs, so that any other memory is blank."""

    def target(self, visible: Mapping[str, Variable], spaces: Iterable[AddressSpace]) -> Target:
        """Find the element, given the variables in scope and the memories that have been used."""

    def buffer_at(self, storage: Hashable, address: int) -> Buffer | None:
        """Find the argument or the symbol that holds a byte."""


class Stop(BaseException):
    """Ends a run that has nothing more to show. No handler of a kernel's faults catches it."""


class Pass(Observer):
    """One run for a question. Its clock counts the calls of `executing` and `executed` from 0."""

    needs = Detail.EVERY_OP | Detail.FOOTPRINTS | Detail.INSTRUCTIONS | Detail.SCALARS
    target: Target

    def __init__(self, question: Question) -> None:
        self.question = question
        self.clock = 0
        self.spaces: dict[AddressSpace, None] = {}

    def tick(self, instruction: Instruction) -> None:
        """End a call, and the run too if the question is about this moment."""
        self.clock += 1
        if self.question.event == self.clock - 1:
            self.target = self.question.target(instruction.visible(), self.spaces)
            raise Stop

    def conclude(self, result: Result) -> None:
        self.target = self.question.target({}, self.spaces)
