"""Turns a list of specs, some of them `NAME=SPEC`, into a kernel's arguments."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from npusim.api.arrays import is_device_spec, make_value, spec_of, split_spread
from npusim.base.errors import InputError, suggestion
from npusim.base.text import is_file
from npusim.core.options import Options
from npusim.isa.program import Parameter, Program
from npusim.machines import Machine

T = TypeVar("T")
_NAMED = re.compile(r"\s*(%?[\w.$-]+)\s*=\s*(.*)")


def split_name(text: str, folder: Path) -> tuple[str | None, str]:
    """Split `n=5` into a name and a spec. A file that is called `lr=2.npy` stays a file."""
    match = _NAMED.fullmatch(text)
    if match is None or is_file(folder / re.split("[:@]", text)[0]) or is_file(folder / text):
        return None, text
    return match[1], match[2]


def _position_of(name: str, parameters: Sequence[Parameter]) -> int:
    """Find a parameter by its name, with or without `%`, or by its position from 0."""
    names = [parameter.name.removeprefix("%") for parameter in parameters]
    bare = name.removeprefix("%")
    if name.isdecimal() and int(name[:18]) < len(names):
        return int(name[:18])
    if bare in names:
        return names.index(bare)
    listed = f"its parameters are {', '.join(names)}" if names else "it names none"
    raise InputError(
        f"the kernel has no parameter '{name}'", hint=suggestion(bare, names) or listed
    )


def by_position(named: Sequence[tuple[str, T]], parameters: Sequence[Parameter]) -> dict[int, T]:
    """Key some named values by the positions of their parameters."""
    placed: dict[int, T] = {}
    for name, value in named:
        position = _position_of(name, parameters)
        if position in placed:
            raise InputError(f"{parameters[position].name} is given twice")
        placed[position] = value
    return placed


def place_specs(
    texts: Sequence[str], parameters: Sequence[Parameter], folder: Path
) -> tuple[dict[int, str], bool]:
    """Give each spec its position, and say whether the other parameters are to take defaults.

    Specs without a name go to the parameters that are not named, in order. If there is one for
    every parameter, those with a name replace them.
    """
    pairs = [split_name(text, folder) for text in texts]
    plain = [spec for name, spec in pairs if name is None]
    named = by_position([(name, spec) for name, spec in pairs if name is not None], parameters)
    free: Sequence[int] = range(len(texts))
    if len(plain) < sum(not each.is_optional for each in parameters):
        free = [position for position in free if position not in named]
    return dict(zip(free, plain, strict=False)) | named, bool(named) or not texts


def make_host_values(specs: Mapping[int, str], folder: Path) -> dict[int, Any]:
    """Make the numbers and arrays. The specs of what the host sets up on a device stay text."""
    values: dict[int, Any] = dict(specs)
    for position, spec in sorted(specs.items()):
        if not is_device_spec(spec):
            plain, how = split_spread(spec)
            values[position] = make_value(plain, folder, seed=position)
            if how:
                from npusim.api.device_specs import spread

                values[position] = spread(values[position], how, plain)
    return values


def complete(
    program: Program, machine: Machine, options: Options, given: Mapping[int, Any]
) -> tuple[list[Any], dict[int, str]]:
    """Add defaults to the arguments given by position. Return all, and a spec for each default."""
    values = dict(enumerate(program.default_arguments(machine, options, given))) | dict(given)
    if made := _made_on_a_device(values):  # Only with these can a rehearsal post its copies.
        sized = program.default_arguments(machine, options, {**given, **made})
        values |= {n: each for n, each in enumerate(sized) if n not in made and n not in given}
    for position, parameter in reversed([*enumerate(program.parameters(options))]):
        if position in given or not parameter.is_optional:
            break
        del values[position]
    specs = {
        position: spec_of("zeros", value) if isinstance(value, np.ndarray) else str(value)
        for position, value in values.items()
        if position not in given
    }
    return make_device_values(values), specs


def make_device_values(values: Mapping[int, Any]) -> list[Any]:
    """List the arguments in order, with those that are still specs made, on one workspace."""
    values = {**values, **_made_on_a_device(values)}
    return [values[position] for position in sorted(values)]


def _made_on_a_device(values: Mapping[int, Any]) -> Mapping[int, Any]:
    specs = {
        n: each for n, each in values.items() if isinstance(each, str) and is_device_spec(each)
    }
    if not specs:
        return {}
    from npusim.api.device_specs import make_device_arguments

    return make_device_arguments(specs)
