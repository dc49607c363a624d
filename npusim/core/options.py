"""Everything that can be asked of one run."""

import reprlib
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, fields
from numbers import Integral
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import InputError, LimitError, kind_named
from npusim.base.text import as_path

MAX_BLOCKS = 65535


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `Kernel.run`."""

    entry: str | int | tuple[str, str] | None = None
    """The function to run: a name, demangled name or address, or a (cube, vector) pair."""
    blocks: int = 1
    timing: bool = False
    sanitize: bool = False
    """Whether to look for races and reads of unwritten memory. This implies `timing`."""
    check_floats: bool = False
    """Whether to report where a NaN or an infinity is first made, or a conversion saturates."""
    sync: Literal["auto", "explicit"] | None = None
    """Whether to assume ideal sync inside each core. None assumes it if the kernel has none."""
    values: bool = True
    """Whether to move data. False only counts cycles, and implies `timing`."""
    fast_forward: bool = True
    """Whether a run without values may repeat the ops of a loop's earlier trips, and run ahead."""
    trace: bool = False
    """Whether to keep `Result.timeline`. This implies `timing`."""
    explain: bool = False
    """Whether to follow the critical path, to say why the kernel takes as long as it does."""
    remedies: bool = False
    """Whether to simulate what removing each cause gains. This implies `timing` and `explain`."""
    check: bool = True
    """Whether to raise `KernelError` on a deadlock, a fault or an error-level finding."""
    suppress: Collection[str] = ()
    """Kinds of finding to leave out."""
    strict: bool = False
    """Whether to turn warnings into errors."""
    schedule: int | None = None
    """A seed that varies latencies within what hardware allows. None is the nominal schedule."""
    max_steps: int | None = None
    """How many instructions one core may execute. None takes the front end's limit."""
    memory: Mapping[int | str, NDArray[Any]] | None = None
    """Arrays to copy into an ELF's memory before the run and out after it, by address or symbol.

    For a `.pto` kernel, they are copied into each block's on-chip buffers, such as `l1+0x100`.
    """
    dump: Mapping[int | str, NDArray[Any]] | None = None
    """Arrays to fill from an ELF's memory after the run, by address or symbol."""
    stack_top: int | None = None
    """An ELF's initial stack pointer."""
    files: str | PathLike[str] | None = None
    """The only host folder that an ELF can see."""
    mount: str = "/"
    """The absolute path at which an ELF sees the folder `files`."""

    def __post_init__(self) -> None:
        """Check each option, and keep it in the one form that the rest of the code expects."""
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not field.default:
                wanted, read = _READERS.get(field.name, _FLAG)
                if (plain := read(value)) is None:
                    raise InputError(f"{field.name} must be {wanted}, not {reprlib.repr(value)}")
                object.__setattr__(self, field.name, plain)
        if self.max_steps is not None and self.max_steps < 1:
            raise InputError(f"max_steps must be at least 1, not {self.max_steps}")
        if self.check_floats and not self.values:
            raise InputError("a cycles-only run has no floats to check")
        if self.remedies and self.schedule is not None:
            raise InputError("remedies are simulated on the nominal schedule, not a seeded one")
        if self.blocks < 1:
            raise InputError(f"blocks must be at least 1, not {self.blocks}")
        if self.blocks > MAX_BLOCKS:
            raise LimitError(f"{self.blocks} blocks are more than the limit of {MAX_BLOCKS}")

    @property
    def timed(self) -> bool:
        """Whether the run needs simulated time."""
        return self.timing or self.sanitize or self.trace or self.remedies or not self.values

    @property
    def explained(self) -> bool:
        """Whether the run is to say why it takes as long as it does."""
        return self.timed and (self.explain or self.remedies)


def _flag(value: Any) -> bool | None:
    return bool(value) if isinstance(value, Integral | np.bool_) else None


def _whole(value: Any) -> int | None:
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _place(value: Any) -> str | int | None:
    return value if isinstance(value, str) else _whole(value)


def _names(value: Any) -> tuple[str, ...] | None:
    names = [value] if isinstance(value, str) else value
    return tuple(names) if isinstance(names, Sequence | Set) and all(map(_text, names)) else None


def _kinds(value: Any) -> tuple[str, ...] | None:
    names = _names(value)
    return names and tuple(map(kind_named, names))


def _sync(value: Any) -> str | None:
    return value if _text(value) in ("auto", "explicit") else None


def _entry(value: Any) -> object:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return _names(value) if is_pair else _place(value)


def _arrays(value: Any) -> object:
    return value if isinstance(value, Mapping) and None not in map(_place, value) else None


_FLAG = "True or False", _flag
_READERS: Mapping[str, tuple[str, Callable[[Any], object]]] = {
    **dict.fromkeys(("blocks", "schedule", "max_steps", "stack_top"), ("a whole number", _whole)),
    **dict.fromkeys(("memory", "dump"), ("a dict of arrays by symbol or address", _arrays)),
    "entry": ("a name, an address or a pair of names", _entry),
    "sync": ("'auto' or 'explicit'", _sync),
    "suppress": ("a list of kinds", _kinds),
    "files": ("a folder", lambda value: as_path(value, "files")),
    "mount": ("a path", _text),
}
"""For each option that is not a flag, what it must be and the function that normalises it.

The function returns None for a value that does not fit.
"""
