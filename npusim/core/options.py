"""Everything that can be asked of one run."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal

from numpy.typing import NDArray

from npusim.core.errors import InputError, LimitError

MAX_BLOCKS = 65535


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `Kernel.run`."""

    entry: str | int | tuple[str, str] | None = None
    """A name, demangled name or address; a (cube, vector) pair for a split mixed kernel."""
    blocks: int = 1
    timing: bool = False
    sanitize: bool = False
    """Look for races and reads of unwritten memory. This implies `timing`."""
    sync: Literal["auto", "explicit"] | None = None
    """Whether to assume ideal sync inside each core. None assumes it if the kernel has none."""
    values: bool = True
    """False counts cycles without moving data. This implies `timing`."""
    trace: bool = False
    """Keep `Result.timeline`. This implies `timing`."""
    explain: bool = False
    """Follow the critical path, to say why the kernel takes as long as it does."""
    check: bool = True
    """Raise `KernelError` on a deadlock, a fault or an error-level finding."""
    suppress: Collection[str] = ()
    """Kinds of finding to leave out."""
    strict: bool = False
    """Turn warnings into errors."""
    schedule: int | None = None
    """A seed that varies latencies within what hardware allows. None is the nominal schedule."""
    max_steps: int | None = None
    """How many instructions one core may execute. None takes the front end's limit."""
    memory: Mapping[int | str, NDArray[Any]] | None = None
    """ELF: arrays by address or symbol, copied in before the run and out after it."""
    dump: Mapping[int | str, NDArray[Any]] | None = None
    """ELF: like `memory`, but only copied out."""
    stack_top: int | None = None
    """ELF: the initial stack pointer."""
    files: str | PathLike[str] | None = None
    """ELF: the only host folder that the guest can see."""
    mount: str = "/"
    """ELF: the guest's absolute path for that folder."""

    def __post_init__(self) -> None:
        if self.sync not in ("auto", "explicit", None):
            raise InputError(f"sync must be 'auto' or 'explicit', not {self.sync!r}")
        if self.blocks < 1:
            raise InputError(f"blocks must be at least 1, not {self.blocks}")
        if self.blocks > MAX_BLOCKS:
            raise LimitError(f"{self.blocks} blocks are more than the limit of {MAX_BLOCKS}")

    @property
    def timed(self) -> bool:
        """Whether the run needs simulated time."""
        return self.timing or self.sanitize or self.trace or not self.values
