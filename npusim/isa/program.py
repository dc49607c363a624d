"""What each front end offers to the API."""

from collections.abc import Sequence
from typing import Any, Protocol

from npusim.core.finding import Finding
from npusim.core.launch import Launch
from npusim.core.options import Options
from npusim.machines import Machine


class Program(Protocol):
    """A kernel file that has been read. It can be launched any number of times."""

    @property
    def family(self) -> str:
        """The kind of machine that it runs on: `linx` or `aicore`."""

    @property
    def default_target(self) -> str:
        """The preset that the file itself points to."""

    def check(self, machine: Machine) -> list[Finding]:
        """Whatever can be known without running."""

    def launch(self, machine: Machine, args: Sequence[Any], options: Options) -> Launch:
        """Lay out memory and make the op streams."""
