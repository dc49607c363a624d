"""What each front end offers to the API."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from npusim.base.finding import Finding
from npusim.core.launch import Launch
from npusim.core.observer import Detail
from npusim.core.options import Options
from npusim.isa.numerics.formats import Format
from npusim.machines import Machine


class Parameter(NamedTuple):
    """A parameter of an entry function, or a data symbol of an ELF."""

    name: str
    element: Format | None = None
    size: int | None = None
    """In bytes, where the file says."""
    is_buffer: bool = False
    """Whether the file says that it takes an array."""
    is_optional: bool = False
    """Whether the launch fills it in if it is left out, as it does PyPTO's block number."""


class Program(Protocol):
    """A kernel file that has been read. It can be launched any number of times."""

    @property
    def family(self) -> str:
        """The kind of machine that it runs on: `linx` or `aicore`."""

    @property
    def default_target(self) -> str:
        """The preset that the file itself points to."""

    @property
    def other_target(self) -> str | None:
        """Another preset that the file may be meant for, if it does not say."""

    def parameters(self, options: Options) -> list[Parameter]:
        """The entry's parameters in order, as far as the file describes them."""

    def symbol(self, name: str) -> Parameter | None:
        """The data that the file has under a name."""

    def default_arguments(
        self, machine: Machine, options: Options, given: Mapping[int, Any] | None = None
    ) -> list[Any]:
        """Arguments for a first run, made up to go with any that are given by position."""

    def check(self, machine: Machine) -> list[Finding]:
        """Whatever can be known without running."""

    def launch(
        self, machine: Machine, args: Sequence[Any], options: Options, detail: Detail = Detail.NONE
    ) -> Launch:
        """Lay out memory and make the op streams, with the detail that the observers need."""


@runtime_checkable
class NamesMemory(Protocol):
    """A program whose file has symbols for its data."""

    def address_of(self, place: int | str) -> int:
        """Give the address that a number or a symbol stands for."""

    def name_of(self, place: int | str, offset: int) -> str:
        """Name a byte, some way past a symbol or an address, by the variable that holds it."""
