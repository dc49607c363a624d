"""Arrays and numbers as users name them on a command line or in a suite file."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from npusim.api.array_files import MAX_ARRAY_BYTES as MAX_ARRAY_BYTES
from npusim.api.array_files import read_array, split_tensor
from npusim.base.errors import InputError, LimitError, suggestion
from npusim.base.text import is_file
from npusim.isa.numerics.formats import FORMATS, U8, Array, Format

RANDOM_INTEGERS = 16
"""Random integers lie below this, so that they are safe as indices and in products."""

_SHAPE = re.compile(r"((?:\d{1,12}x){0,16})([a-z]\w*)")
_ALIASES = {"fp16": "f16", "fp32": "f32", "half": "f16", "float": "f32", "uint8": "u8"}
_SPREAD = re.compile(r"(.+)@(blocks|ranks|window(?::\d{1,4})?)", re.IGNORECASE)
_CHUNK = 1 << 16
"""How many elements are generated at a time, since NumPy makes them in a wider type."""


def _in_chunks(shape: tuple[int, ...], element: Format, make: Callable[[int, int], Array]) -> Array:
    """Build an array from pieces, each made from its first index and its length."""
    array = np.empty(math.prod(shape), element.dtype)
    for start in range(0, array.size, _CHUNK):
        piece = array[start : start + _CHUNK]
        piece[:] = make(start, piece.size).astype(element.dtype)
    return array.reshape(shape)


def _arange(shape: tuple[int, ...], element: Format, seed: int) -> Array:
    return _in_chunks(shape, element, lambda start, size: np.arange(start, start + size))


def _random(shape: tuple[int, ...], element: Format, seed: int) -> Array:
    draw = np.random.default_rng(seed)
    if element.dtype.kind in "iub":
        return _in_chunks(shape, element, lambda _, size: draw.integers(0, RANDOM_INTEGERS, size))
    return _in_chunks(shape, element, lambda _, size: draw.random(size, np.float32) * 2 - 1)


def _filled(shape: tuple[int, ...], element: Format, value: float) -> Array:
    """Fill an array with a value. For an integer format it must fit, signed or unsigned."""
    if element.dtype.kind not in "iub":  # too large is infinite
        return np.full(shape, np.array(float(str(value))).astype(element.dtype))
    if not (-(1 << element.bits - 1) <= value < 1 << element.bits and value == int(value)):
        raise InputError(f"{value} is not a value of {element}")
    return np.full(shape, int(value) % (1 << element.bits), element.raw).view(element.dtype)


GENERATORS: dict[str, Callable[[tuple[int, ...], Format, int], Array]] = {
    "zeros": lambda shape, element, _: np.zeros(shape, element.dtype),
    "ones": lambda shape, element, _: np.ones(shape, element.dtype),
    "arange": _arange,
    "random": _random,
}
_GENERATOR_NAMES = (*GENERATORS, "fill")


def split_type(text: str) -> tuple[str, tuple[int, ...] | None, Format | None]:
    """Split `y:64x64xf32` into its name, shape and format. The shape, or both, may be absent."""
    name, colon, last = text.rpartition(":")
    match = _SHAPE.fullmatch(last.strip().lower()) if colon else None
    element = match and _format(match[2])
    if not (match and element):
        return text, None, None
    shape = tuple(int(size) for size in match[1].split("x")[:-1])
    if math.prod(shape) * element.size > MAX_ARRAY_BYTES:
        raise LimitError(f"{text} is larger than the limit of {MAX_ARRAY_BYTES >> 30} GiB")
    return name, shape or None, element


def _format(word: str) -> Format | None:
    by_storage = (each for each in FORMATS.values() if each.storage == word and each.packed == 1)
    return FORMATS.get(_ALIASES.get(word, word.replace("ui", "u"))) or next(by_storage, None)


def number(text: str) -> int | float | None:
    """The number that a text spells, if it spells one."""
    for parse in (int, lambda digits: int(digits, 0), float):
        try:
            return parse(text)
        except ValueError:
            continue
    return None


def split_spread(spec: str) -> tuple[str, str | None]:
    """Split `x.npy@window` into the array's own spec, and how it is spread over ranks or blocks."""
    match = _SPREAD.fullmatch(spec)
    return (match[1], match[2].lower()) if match else (spec, None)


def is_device_spec(spec: str) -> bool:
    """Whether a spec names something that the host sets up, such as `sdma:workspace`."""
    return spec.lower().startswith(("sdma:", "comm:"))


def source_file(spec: str) -> str | None:
    """The file that a spec reads, if it reads one."""
    spec = split_spread(spec)[0]
    name = split_tensor(split_type(spec)[0])[0]
    is_generated = ":" in spec and spec.partition(":")[0].lower() in _GENERATOR_NAMES
    return None if is_generated or is_device_spec(spec) or number(spec) is not None else name


def make_value(spec: str, folder: Path, seed: int = 0) -> Any:
    """Make what a spec names: a number, a generated array, or a file's content."""
    if (value := number(spec)) is not None:
        return value
    if not spec.strip():
        raise InputError("an argument is empty", hint="give a number, a generator or a file")
    if is_device_spec(spec) or split_spread(spec)[1]:
        raise InputError(f"'{spec}' can only be an argument of a kernel")
    name, shape, element = split_type(spec)
    if source_file(spec) is not None:
        file, tensor = split_tensor(name)
        hint = suggestion(spec.partition(":")[0], _GENERATOR_NAMES) if ":" in spec else None
        if hint and not is_file(folder / file):
            raise InputError(f"'{spec}' is not a number, a generator or a file", hint=hint)
        array = read_array(folder / file, tensor, wants_bytes=element is U8)
        return retype(array, shape, element, spec)
    kind, _, setting = name.lower().partition(":")
    if "@" in spec:
        hint = "write @blocks, @ranks, @window, or @window:1 for rank 1's"
        raise InputError(f"cannot read '@{spec.rpartition('@')[2]}' in '{spec}'", hint=hint)
    if shape is None or element is None:
        hint = f"write {kind}:8x8xf32"
        raise InputError(f"cannot tell the shape and type in '{spec}'", hint=hint)
    given = number(setting)
    with np.errstate(all="ignore"):
        if kind == "fill" and given is not None:
            return _filled(shape, element, given)
        if kind == "random" and isinstance(given, int) and given >= 0:
            seed = given
        elif setting or kind == "fill":
            raise InputError(f"cannot read '{spec}'", hint="write fill:1.5:8xf32 or random:7:8xf32")
        return GENERATORS[kind](shape, element, seed)


def spec_of(generator: str, array: Array) -> str:
    """Write the spec that generates an array of the same shape and type."""
    element = _format(array.dtype.name)
    return f"{generator}:{'x'.join([*map(str, array.shape), str(element)])}"


def retype(array: Array, shape: tuple[int, ...] | None, element: Format | None, what: str) -> Array:
    """View an array's bytes with the shape and format that the user stated, if any."""
    if element is None:
        return array
    if shape is None and array.itemsize == element.size:
        return array.view(element.dtype)
    size = math.prod(shape) * element.size if shape else array.nbytes // element.size * element.size
    if size != array.nbytes:
        raise InputError(f"{what} does not fit its data, which is {array.nbytes} bytes")
    return array.reshape(-1).view(np.uint8).view(element.dtype).reshape(shape or -1)
