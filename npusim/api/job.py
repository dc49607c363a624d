"""A run described in text alone, as the command line and suite files give it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from npusim.api.argument_specs import (
    complete,
    make_device_values,
    make_host_values,
    place_specs,
    split_name,
)
from npusim.api.arrays import make_value, number, retype, source_file, split_type
from npusim.api.goldens import Comparison, Golden, check_tolerances
from npusim.api.kernel import Kernel
from npusim.api.load import load
from npusim.api.session import graded, make_options
from npusim.api.unchecked import coverage_notes, made_up_note
from npusim.base.errors import InputError, suggestion
from npusim.base.finding import Finding
from npusim.base.text import is_file, split_offset
from npusim.core.observer import Observer
from npusim.core.result import Result
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.program import NamesMemory
from npusim.machines import preset_names
from npusim.memory.host import DeviceArgument

if TYPE_CHECKING:
    from npusim.api.diff import Diff


@dataclass(frozen=True, kw_only=True)
class Job:
    """A kernel, its inputs and what is expected of it.

    A *spec* is a number, a generator or a file (see `arrays`). A *place* is an argument's name or
    position, an on-chip buffer, or an ELF's symbol or address, optionally followed by `:64x64xf32`.
    """

    kernel: str
    folder: Path = Path()
    """The folder that relative paths start from."""
    target: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    encoding: str | None = None
    args: Sequence[str] = ()
    """A spec or `NAME=SPEC` for each. If any has a name, those that are left take defaults."""
    memory: Mapping[str, str] = field(default_factory=dict)
    """A spec for each place to fill, in an ELF's memory or an on-chip buffer."""
    golden: Mapping[str, str] | Sequence[Golden] = ()
    """What to compare: a list, which may name a place twice, or `Golden.parse`'s text by place."""
    outputs: Sequence[str] = ()
    """The places whose values are kept after the run."""
    rtol: float | None = None
    atol: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments of `Kernel.run`."""

    def __post_init__(self) -> None:
        check_tolerances(self.rtol, self.atol)

    @property
    def goldens(self) -> list[Golden]:
        """The goldens as a list, however they were given."""
        if isinstance(self.golden, Mapping):
            return [Golden.parse(place, text) for place, text in self.golden.items()]
        return list(self.golden)

    @property
    def inputs(self) -> list[str]:
        """The files that the job reads, as it names them."""
        specs = [split_name(text, self.folder)[1] for text in self.args]
        specs += [*self.memory.values(), *(golden.spec for golden in self.goldens)]
        named = [self.kernel, *filter(None, map(source_file, specs))]
        return [*named, self.machine_file] if self.machine_file else named

    @property
    def machine_file(self) -> str | None:
        """The target if that is a file, or else None. A preset wins over a file of its name."""
        if self.target is None or self.target.lower() in preset_names():
            return None
        return self.target if is_file(self.folder / self.target) else None

    def with_argument(self, name: str, spec: str) -> "Job":
        """Make the same job with another spec for one parameter."""
        same = (name.removeprefix("%"), f"%{name.removeprefix('%')}")
        others = [text for text in self.args if split_name(text, self.folder)[0] not in same]
        return replace(self, args=[*others, f"{name}={spec}"])

    def with_files(self, folder: Path, copies: Mapping[str, Path]) -> "Job":
        """Make the same job in another folder, given the path of a copy of each of its `inputs`."""

        def moved(spec: str) -> str:
            name = source_file(spec)
            return spec if name is None else str(copies[name]) + spec.removeprefix(name)

        args = [split_name(text, self.folder) for text in self.args]
        return replace(
            self,
            kernel=str(copies[self.kernel]),
            target=str(copies[self.machine_file]) if self.machine_file else self.target,
            folder=folder,
            args=[f"{name}={moved(spec)}" if name else moved(spec) for name, spec in args],
            memory={place: moved(spec) for place, spec in self.memory.items()},
            golden=[replace(golden, spec=moved(golden.spec)) for golden in self.goldens],
        )

    def load(self) -> Kernel:
        """Load the kernel for its machine."""
        target = self.folder / self.machine_file if self.machine_file else self.target
        return load(
            self.folder / self.kernel, target, settings=self.settings, encoding=self.encoding
        )

    def run_options(self) -> dict[str, Any]:
        """Give the keyword arguments of `Kernel.run`, with the arrays that fill memory."""
        filled = {_where(place): _array(spec, self.folder) for place, spec in self.memory.items()}
        return {**self.options, "memory": filled} if filled else dict(self.options)

    def prepare(self) -> "Prepared":
        """Read all the job's inputs, ready for one run."""
        return Prepared(self)


class Prepared:
    """A job's kernel, arrays and options, good for one run."""

    has_buffers = True
    """Whether it is one launch, so that a block's number tells whose on-chip buffer is meant."""

    def __init__(self, job: Job, kernel: Kernel | None = None) -> None:
        self.job = job
        self.kernel = kernel = kernel or job.load()
        self._chosen = chosen = make_options(job.options)
        if not chosen.values and (job.golden or job.outputs):
            raise InputError("a cycles-only run has no outputs to save or compare")
        self._parameters = kernel.program.parameters(chosen)
        specs, takes_defaults = place_specs(job.args, self._parameters, job.folder)
        given = make_host_values(specs, job.folder)
        self.made_up: dict[int, str] = {}
        """The spec of each argument that took a default, by its position."""
        if takes_defaults:
            self.args, self.made_up = complete(kernel.program, kernel.machine, chosen, given)
        else:
            self.args = make_device_values(given)
        self.options = {**job.run_options(), "check": False}
        self.outputs: dict[str, Array] = {}
        """The array that each place to compare or keep will be in after the run."""
        self.observers: list[Observer] = []
        """Observers that its run has besides those that `run` is given."""
        self._warnings: list[Finding] = []
        self.comparisons = [self._comparison(golden) for golden in job.goldens]
        for place in job.outputs:
            if place not in self.outputs:
                self.outputs[place] = self._output(place, None)

    def run(self, **options: Any) -> Result:
        """Run, and add findings for the goldens, and for what the run could not have shown."""
        options["observers"] = [*self.observers, *options.get("observers", ())]
        options = self.options | options
        result = self.kernel.run(*self.args, **options)
        findings = [*result.findings, *made_up_note(self._parameters, self.made_up)]
        if result.status == "ok":
            findings[:0] = (found for each in self.comparisons for found in each.findings())
            if any(each.mismatch for each in self.comparisons):
                from npusim.api.mismatch import explained

                findings = explained(self, findings, options)
            findings += self._warnings
            if self.made_up or self._chosen.sanitize:
                findings += coverage_notes(result.coverage)
        result.findings = graded(findings, self._chosen)
        return result

    def again(self) -> "Prepared":
        """Read the job's inputs anew, for another run of the same kernel."""
        return type(self)(self.job, self.kernel)

    def address_of(self, name: str) -> int | None:
        """Give the address of a place in an ELF's memory, or None for any other place."""
        program = self.kernel.program
        is_symbol = not self._is_on_chip(name) and self._position(name) is None
        return (
            program.address_of(_where(name))
            if is_symbol and isinstance(program, NamesMemory)
            else None
        )

    def can_follow(self, name: str) -> bool:
        """Whether `npusim why` takes this job and one of its places."""
        return self.has_buffers and not self._is_on_chip(name)

    def diff(self, schedules: int = 3, **options: Any) -> "Diff":
        """Compare the modes, with telling data in the made-up buffers. The job can still be run."""
        from npusim.api.diff import compare_modes

        return compare_modes(
            self.kernel, self.args, self.made_up, schedules, self.options | options
        )

    def _comparison(self, golden: Golden) -> Comparison:
        place, want = golden.place, _array(golden.spec, self.job.folder)
        got = self.outputs[place] = self._output(place, want)
        rtol = self.job.rtol if golden.rtol is None else golden.rtol
        atol = self.job.atol if golden.atol is None else golden.atol
        name, shape, _ = split_type(place)
        is_argument = not self._is_on_chip(name) and self._position(name) is not None
        if not (is_argument or shape) and (size := self._size_of(name) or 0) > got.nbytes:
            message = f"the golden of {name} covers only the first {got.nbytes} of its {size} bytes"
            hint = f"if that is meant, give the place a shape, as in {name}:{got.nbytes}xu8"
            self._warnings.append(Finding("golden", "warning", message, hint=hint))
        locate = None if is_argument else self._locator(name)
        golden = replace(golden, rtol=rtol, atol=atol)
        return Comparison(golden, got, want, is_argument=is_argument, locate=locate)

    def _output(self, place: str, golden: Array | None) -> Array:
        name, shape, element = split_type(place)
        size = math.prod(shape) * element.size if shape and element else None
        size = size or (None if golden is None else golden.nbytes)
        if self._is_on_chip(name):
            from npusim.api.on_chip import BufferCopy

            copy = BufferCopy(name, size, self.kernel.machine, self._chosen.blocks)
            self.observers.append(copy)
            array = copy.data
        elif (position := self._position(name)) is None:
            array = self._dump(name, size)
        else:
            given = self.args[position]
            buffer = given.whole if isinstance(given, DeviceArgument) else given
            if not isinstance(buffer, np.ndarray):
                raise InputError(f"argument {name} is not a buffer", hint=self._buffers_hint)
            array = buffer
            element = element or self._implied_format(position, array)
        return retype(array, shape, element, place)

    def _is_on_chip(self, name: str) -> bool:
        """Whether a place starts with the name of an on-chip buffer, and is no parameter's name."""
        start = split_offset(name.partition("@")[0])[0].lower()
        is_parameter = any(each.name.removeprefix("%") == name for each in self._parameters)
        return start in self._buffers and not is_parameter

    @property
    def _buffers(self) -> list[str]:
        return list(self.kernel.machine.section("buffers")) if self.has_buffers else []

    @property
    def _buffers_hint(self) -> str | None:
        return f"the on-chip buffers are {', '.join(self._buffers)}" if self._buffers else None

    def _implied_format(self, position: int, array: Array) -> Format | None:
        """Give the format that the kernel declares for an argument, if that is raw bytes."""
        is_raw = array.dtype.kind == "V" or (array.dtype == np.uint8 and array.ndim == 1)
        known = is_raw and position < len(self._parameters)
        return self._parameters[position].element if known else None

    def _position(self, name: str) -> int | None:
        names = [parameter.name.removeprefix("%") for parameter in self._parameters]
        bare = name.removeprefix("%")
        position = int(bare) if name.isdecimal() else names.index(bare) if bare in names else None
        if position is not None and position < len(self.args):
            return position
        if self.kernel.program.family == "linx":
            return None
        listed = filter(None, [f"its parameters are {', '.join(names)}", self._buffers_hint])
        hint = suggestion(bare, names + self._buffers) or "; ".join(listed)
        raise InputError(f"the kernel was given no argument '{name}'", hint=hint)

    def _dump(self, name: str, size: int | None) -> Array:
        where, size = _where(name), size or self._size_of(name)
        if not size:
            raise InputError(f"cannot tell how large {name} is", hint=f"write {name}:64x64xf32")
        dump = self.options.setdefault("dump", {})
        if dump.setdefault(where, np.zeros(size, np.uint8)).size != size:
            raise InputError(f"{name} is named twice, with different sizes")
        return dump[where]

    def _size_of(self, name: str) -> int | None:
        where = _where(name)
        symbol = self.kernel.program.symbol(where) if isinstance(where, str) else None
        return symbol.size if symbol else None

    def _locator(self, name: str) -> Callable[[int], str] | None:
        """Give a function that names an output's bytes by symbol, if the file has symbols."""
        program = self.kernel.program
        return partial(program.name_of, _where(name)) if isinstance(program, NamesMemory) else None


def entry_from(text: str | None) -> str | int | tuple[str, str] | None:
    """Parse a name, an address or `CUBE+VECTOR` into the `entry` of `Kernel.run`."""
    if text is None:
        return None
    cube, plus, vector = text.partition("+")
    return (
        (cube, vector) if plus and cube.isidentifier() and vector.isidentifier() else _where(text)
    )


def _array(spec: str, folder: Path) -> Array:
    value = make_value(spec, folder)
    if not isinstance(value, np.ndarray):
        raise InputError(f"'{spec}' is a number, where an array is needed")
    return value


def _where(place: str) -> int | str:
    address = number(place)
    return address if isinstance(address, int) else place
