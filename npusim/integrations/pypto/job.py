"""Presents a build folder as a kernel, for a `Job` to make its inputs and judge its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, cast

import numpy as np

from npusim.api.arrays import MAX_ARRAY_BYTES
from npusim.api.job import Job, Prepared
from npusim.api.kernel import Kernel
from npusim.api.session import graded
from npusim.base.errors import InputError, LimitError
from npusim.base.finding import Finding
from npusim.core.options import Options
from npusim.core.result import Result
from npusim.integrations.card import BY_PTOAS, Card
from npusim.integrations.origins import in_script
from npusim.integrations.ptoas import Ptoas
from npusim.integrations.pypto.build import Build
from npusim.integrations.pypto.manifest import Declared
from npusim.integrations.pypto.runtime import holds_indices
from npusim.isa.numerics.formats import F32, I64, Array
from npusim.isa.program import Parameter, Program
from npusim.machines import Machine


@dataclass(frozen=True, kw_only=True)
class ProgramJob(Job):
    """A job whose `kernel` is a build folder."""

    ptoas: Ptoas | None = None

    @property
    def inputs(self) -> list[str]:
        """The files that the job reads, with all of the folder's that it might."""
        patterns = ("kernel_config.py", "compiled_meta.json", "debug/*.py", "**/*.pto", "**/*.cpp")
        own = (path for each in patterns for path in (self.folder / self.kernel).glob(each))
        return [*super().inputs, *map(str, own)]

    def load(self) -> Kernel:
        """Read the folder for its machine."""
        target = str(self.folder / self.machine_file) if self.machine_file else self.target
        card = Card(target=target, settings=self.settings, ptoas=self.ptoas)
        return _AsKernel(Build(self.folder / self.kernel, card))

    def prepare(self) -> Prepared:
        """Read all the job's inputs, ready for one run."""
        return _PreparedProgram(self)


class _PreparedProgram(Prepared):
    """Also says what depends on made-up inputs, and whose sync was simulated."""

    has_buffers = False

    def run(self, **options: Any) -> Result:
        """Run, and add those findings."""
        result, build = super().run(**options), cast(_AsKernel, self.kernel).build
        chosen = self._chosen
        made_up = (build.parameters[position] for position in self.made_up)
        if names := [each.name for each in made_up if _may_steer(each)]:
            message = (
                f"these were made up, and may decide how much work is done: {', '.join(names)}"
            )
            hint = f"give real values, as in --arg {names[0]}=values.npy"
            result.findings.append(Finding("arguments", "warning", message, hint=hint))
        if build.sync == BY_PTOAS and chosen.timed:
            message, hint = "the kernels ran with ptoas's sync", "--no-ptoas assumes ideal sync"
            result.findings.append(Finding("launch", "note", message, hint=hint))
        result.findings = graded(map(in_script, result.findings), chosen)
        return result


def _may_steer(parameter: Declared) -> bool:
    element, shape = parameter.element or I64, parameter.shape or ()
    return not parameter.is_output and holds_indices(element, prod(shape))


class _AsKernel(Kernel):
    """Runs a build on arguments that must fit what its folder records."""

    def __init__(self, build: Build) -> None:
        super().__init__(build.folder, cast(Program, _Signature(build.parameters)), build.machine)
        self.build = build

    def run(self, *args: Any, **options: Any) -> Result:
        """Run once, with the options of `Build.run`."""
        declared = self.build.parameters
        if len(args) != len(declared):
            hint = "give some by name, as in --arg NAME=SPEC, and the rest are made up"
            message = f"the program takes {len(declared)} arguments, and got {len(args)}"
            raise InputError(message, hint=hint)
        return self.build.run(*map(_fitted, declared, args), **options)


class _Signature:
    """The part of a `Program` that a `Job` asks about."""

    family = "aicore"

    def __init__(self, declared: Sequence[Declared]) -> None:
        self._declared = declared

    def parameters(self, options: Options) -> list[Parameter]:
        return [
            Parameter(name, element, is_buffer=shape is not None)
            for name, element, shape, _ in self._declared
        ]

    def default_arguments(
        self, machine: Machine, options: Options, given: Mapping[int, Any]
    ) -> list[Any]:
        return [given[n] if n in given else _made_up(each) for n, each in enumerate(self._declared)]


def _made_up(parameter: Declared) -> Any:
    name, element, shape, _ = parameter
    if shape is None:
        return 1
    if element is None or not shape or -1 in shape:
        hint = f"give it, as in --arg {name}=zeros:{_spelled(parameter).replace('?', '16')}"
        raise InputError(f"the folder does not record the whole shape of {name}", hint=hint)
    if prod(shape) * element.size > MAX_ARRAY_BYTES:
        raise LimitError(f"{name} is larger than the limit of {MAX_ARRAY_BYTES >> 30} GiB")
    return np.zeros(shape, element.dtype)


def _spelled(parameter: Declared) -> str:
    sizes = ["?" if size < 0 else str(size) for size in parameter.shape or (-1, -1)]
    return "x".join([*sizes, (parameter.element or F32).name])


def _fitted(parameter: Declared, arg: Any) -> Array | np.generic:
    is_array = isinstance(arg, np.ndarray)
    if is_array == (parameter.shape is None) or not (is_array or isinstance(arg, int | float)):
        wanted = "a number" if parameter.shape is None else f"an array of {_spelled(parameter)}"
        raise InputError(f"{parameter.name} needs {wanted}")
    return _tensor(parameter, arg) if is_array else _scalar(parameter, arg)


def _scalar(parameter: Declared, number: float) -> np.generic:
    """Give a number its type. PyPTO passes a float of under 32 bits as an f32."""
    element = parameter.element or (F32 if isinstance(number, float) else I64)
    if element.is_float:
        with np.errstate(over="ignore"):
            return np.array(str(number), f"f{max(element.size, 4)}").flat[0]
    least, most = element.integer_range
    if not (isinstance(number, int) and least <= number <= most):
        raise InputError(f"{parameter.name} needs a value of {element}, and got {number}")
    return np.array(number, element.dtype).flat[0]


def _tensor(parameter: Declared, array: Array) -> Array:
    """View an array with the recorded type and shape. Raw bytes take any type."""
    name, element, shape, _ = parameter
    if element is None or not shape:
        return array
    is_raw = array.dtype.kind in "Vu" and array.itemsize == element.size
    is_bytes = array.dtype == np.uint8 and array.ndim == 1 and array.size % element.size == 0
    if array.dtype == element.dtype or is_raw or is_bytes:
        array = array.view(element.dtype)
        if array.ndim == 1 and shape.count(-1) < 2:
            known = abs(prod(shape))
            if array.size == known or (-1 in shape and known and array.size % known == 0):
                return array.reshape(shape)
        pairs = zip(shape, array.shape, strict=False)
        if array.ndim == len(shape) and all(wanted in (-1, size) for wanted, size in pairs):
            return array
    given = "x".join(map(str, array.shape))
    raise InputError(f"{name} is {_spelled(parameter)}, and was given {given} of {array.dtype}")
