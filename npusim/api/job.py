"""A run described in text alone, as the command line and suite files give it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np

from npusim.analysis.compare import compare
from npusim.api.argument_specs import make_device_values, make_host_values, place_specs, split_name
from npusim.api.arrays import make_value, number, retype, source_file, split_type
from npusim.api.goldens import Golden, check_tolerances
from npusim.api.kernel import Kernel
from npusim.api.load import load
from npusim.api.session import graded, make_options
from npusim.base.errors import InputError, suggestion
from npusim.base.finding import Finding
from npusim.base.text import is_file
from npusim.core.result import Result
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.program import NamesMemory
from npusim.machines import preset_names
from npusim.memory.host import DeviceArgument

_TOLERANCES = {1: 0.125, 2: 1e-2, 4: 1e-4, 8: 1e-9}
"""Default relative and absolute tolerance for floats, by their size in bytes."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """A kernel, its inputs and what is expected of it.

    A *spec* is a number, a generator or a file (see `arrays`). A *place* is an argument's name or
    position, or an ELF's symbol or address, optionally followed by `:64x64xf32`.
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
    """A spec for each place of an ELF to fill."""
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

    def prepare(self) -> "Prepared":
        """Read all the job's inputs, ready for one run."""
        return Prepared(self)


class Prepared:
    """A job's kernel, arrays and options, good for one run."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.kernel = kernel = job.load()
        self._chosen = chosen = make_options(job.options)
        if not chosen.values and (job.golden or job.outputs):
            raise InputError("a cycles-only run has no outputs to save or compare")
        self._parameters = kernel.program.parameters(chosen)
        specs, takes_defaults = place_specs(job.args, self._parameters, job.folder)
        values = given = make_host_values(specs, job.folder)
        if takes_defaults:
            defaults = kernel.program.default_arguments(kernel.machine, chosen, given)
            values = dict(enumerate(defaults)) | given
        self.args = make_device_values(values)
        self.made_up = [position for position in values if position not in given]
        """The positions of the arguments that took defaults."""
        self.options = {**job.options, "check": False}
        if job.memory:
            filled = job.memory.items()
            self.options["memory"] = {_where(place): self._array(spec) for place, spec in filled}
        self._goldens = [(golden, self._array(golden.spec)) for golden in job.goldens]
        self.outputs = {
            golden.place: self._output(golden.place, want) for golden, want in self._goldens
        }
        """The array that each place to compare or keep will be in after the run."""
        for place in job.outputs:
            if place not in self.outputs:
                self.outputs[place] = self._output(place, None)
        for golden, want in self._goldens:  # a misfit should not wait for the run
            _aligned(golden.place, self.outputs[golden.place], want)

    def run(self, **options: Any) -> Result:
        """Run, and add a finding for each output that differs from its golden."""
        result = self.kernel.run(*self.args, **self.options | options)
        if result.status == "ok":
            result.findings[:0] = filter(None, starmap(self._judge, self._goldens))
        if self.made_up:
            listed = ", ".join(
                f"{self._parameters[n].name} = {_described(self.args[n])}" for n in self.made_up
            )
            what = "some arguments were not" if self.job.args else "no arguments were"
            message = f"{what} given, so the kernel ran with {listed}"
            result.findings.append(Finding("arguments", "note", message, hint="pass --arg"))
        result.findings = graded([*result.findings, *self._misfits()], self._chosen)
        return result

    def _misfits(self) -> Iterator[Finding]:
        """Warn of arrays whose element size is not their parameter's.

        Arrays are taken as bytes, so NumPy's default of f64 would silently give nonsense.
        """
        for parameter, arg in zip(self._parameters, self.args, strict=False):
            element = parameter.element
            if not isinstance(arg, np.ndarray) or element is None or element.packed > 1:
                continue
            if 1 not in (arg.itemsize, element.size) and arg.itemsize != element.size:
                message = (
                    f"{parameter.name} holds {element}, and was given an array of {arg.dtype}, "
                    "whose bytes are taken as they are"
                )
                hint = f"convert it, or add :{element} to its spec if that is meant"
                yield Finding("arguments", "warning", message, hint=hint)

    def _array(self, spec: str) -> Array:
        value = make_value(spec, self.job.folder)
        if not isinstance(value, np.ndarray):
            raise InputError(f"'{spec}' is a number, where an array is needed")
        return value

    def _output(self, place: str, golden: Array | None) -> Array:
        name, shape, element = split_type(place)
        position = self._position(name)
        if position is None:
            size = math.prod(shape) * element.size if shape and element else None
            array = self._dump(name, size or (None if golden is None else golden.nbytes))
        else:
            given = self.args[position]
            buffer = given.whole if isinstance(given, DeviceArgument) else given
            if not isinstance(buffer, np.ndarray):
                raise InputError(f"argument {name} is not a buffer")
            array = buffer
            element = element or self._implied_format(position, array)
        return retype(array, shape, element, place)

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
        hint = suggestion(bare, names) or f"its parameters are {', '.join(names)}"
        raise InputError(f"the kernel was given no argument '{name}'", hint=hint)

    def _dump(self, name: str, size: int | None) -> Array:
        where = _where(name)
        symbol = self.kernel.program.symbol(where) if isinstance(where, str) else None
        size = size or (symbol.size if symbol else None)
        if not size:
            raise InputError(f"cannot tell how large {name} is", hint=f"write {name}:64x64xf32")
        dump = self.options.setdefault("dump", {})
        if dump.setdefault(where, np.zeros(size, np.uint8)).size != size:
            raise InputError(f"{name} is named twice, with different sizes")
        return dump[where]

    def _locator(self, place: str, got: Array) -> Callable[[int], str] | None:
        """Give a function that names an output's elements by symbol, if it lies at one."""
        program, name = self.kernel.program, split_type(place)[0]
        if not isinstance(program, NamesMemory) or self._position(name) is not None:
            return None
        size = self.outputs[place].nbytes
        return lambda index: program.name_of(_where(name), index * size // got.size)

    def _judge(self, golden: Golden, want: Array) -> Finding | None:
        place = golden.place
        got, want = _aligned(place, self.outputs[place], want)
        default = 0 if got.dtype.kind in "iub" else _TOLERANCES.get(got.itemsize, 0)
        rtol = next(each for each in (golden.rtol, self.job.rtol, default) if each is not None)
        atol = next(each for each in (golden.atol, self.job.atol, default) if each is not None)
        finding = compare(split_type(place)[0], got, want, rtol, atol, self._locator(place, got))
        if finding and got.dtype == np.uint8 and got.ndim == 1:
            return replace(finding, hint=f"these are bytes; {place}:f32 would compare f32 values")
        return finding


def entry_from(text: str | None) -> str | int | tuple[str, str] | None:
    """Parse a name, an address or `CUBE+VECTOR` into the `entry` of `Kernel.run`."""
    if text is None:
        return None
    cube, plus, vector = text.partition("+")
    return (
        (cube, vector) if plus and cube.isidentifier() and vector.isidentifier() else _where(text)
    )


def _described(arg: Any) -> str:
    return f"{arg.nbytes} bytes" if isinstance(arg, np.ndarray) else str(arg)


def _where(place: str) -> int | str:
    address = number(place)
    return address if isinstance(address, int) else place


def _aligned(place: str, got: Array, want: Array) -> tuple[Array, Array]:
    """Give an output and its golden one shape. Whichever is raw bytes takes the other's type."""
    misfit = f"{place} holds {got.size} x {got.dtype}, but its golden {want.size} x {want.dtype}"
    if got.nbytes == want.nbytes:
        if want.dtype == np.uint8 or want.dtype.str.startswith("|V"):
            want = want.reshape(-1).view(got.dtype)
        elif got.dtype == np.uint8:
            got = got.reshape(-1).view(want.dtype)
    if got.size != want.size or want.dtype.kind in "SUMmc" or want.dtype.names:
        raise InputError(misfit)
    shape = max(got.shape, want.shape, key=len)
    return got.reshape(shape), want.reshape(shape)
