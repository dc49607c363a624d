"""A machine is a flat table of dotted keys. Its preset is also the schema for changes to it."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

from npusim.base.errors import InputError, suggestion
from npusim.base.location import Location
from npusim.base.text import as_path
from npusim.base.toml import flatten, read_toml
from npusim.machines.meanings import meaning_of

FORMAT_VERSION = 1
PRESETS = Path(__file__).with_name("presets")
MAX_GROWTH = 4096
"""A figure may be at most this many times its preset's value, or times 1024 if that is more."""
LEAST_FIGURE = 1e-9
"""The least positive figure. Dividing by less could make the cycles infinite."""
_FIXED_KEYS = ("family", "generation")
_SIZE = re.compile(r"(\d+\.?\d*) *(?:([kmg])i?b?|b)")
_POWERS = {None: 0, "k": 1, "m": 2, "g": 3}
_COMMENT_COLUMN = 40
_TRUTH = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


class Machine(Mapping[str, Any]):
    """A machine's figures by dotted key, such as `machine["buffers.ub"]`.

    A preset constrains a key `k` with `choices.k = [...]`. A number may be set to zero only if it
    is zero in the preset or its name ends in `cycles`, `latency` or `cost`. The rest are divisors.
    """

    def __init__(self, name: str, figures: Mapping[str, Any], preset: str | None = None) -> None:
        self.name = name
        self.preset = preset or name
        self._figures = dict(figures)
        self.settings: dict[str, Any] = {}
        """The figures that differ from the preset's."""
        self._preset_figures = self._figures

    def __getitem__(self, key: str) -> Any:
        return self._figures[key]

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._figures if not key.startswith("choices."))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @property
    def is_a5(self) -> bool:
        """Whether this is an A5. A2 and A3 share the older programming model."""
        return self._figures.get("generation") == "a5"

    def section(self, prefix: str) -> dict[str, Any]:
        """The figures under a dotted prefix, keyed by the rest of their names."""
        dotted = prefix + "."
        return {key.removeprefix(dotted): self[key] for key in self if key.startswith(dotted)}

    def changed(self, settings: Mapping[str, Any], name: str | None = None) -> "Machine":
        """Copy the machine with some figures replaced. Text is converted to the figure's type."""
        if not isinstance(settings, Mapping):
            raise InputError(f"settings must map names to values, not be {settings!r:.60}")
        figures = dict(self._figures)
        known = {key.lower(): key for key in self if key not in _FIXED_KEYS}
        for written, value in flatten(settings).items():
            key = known.get(written.strip().lower())
            if key is None:
                hint = suggestion(written, known.values()) or f"see `npusim machines {self.preset}`"
                raise InputError(f"{self.name} has no setting '{written}'", hint=hint)
            figures[key] = self._checked(key, value)
        machine = Machine(name or self.name, figures, self.preset)
        machine._preset_figures = preset = self._preset_figures
        machine.settings = {key: value for key, value in figures.items() if value != preset[key]}
        return machine

    def as_toml(self) -> str:
        """Write the text of a machine file that holds every figure, with its unit and meaning."""
        keys = sorted((key for key in self if key not in _FIXED_KEYS), key=_group)
        groups = [[f"version = {FORMAT_VERSION}", f"extends = {json.dumps(self.preset)}"]]
        groups += [list(map(self._line, group)) for _, group in groupby(keys, _group)]
        return "\n\n".join(map("\n".join, groups)) + "\n"

    def _line(self, key: str) -> str:
        setting, meaning = f"{key} = {json.dumps(self[key])}", meaning_of(self["family"], key)
        choices = ", ".join(map(str, self._figures.get(f"choices.{key}", ())))
        return f"{setting:{_COMMENT_COLUMN}} # {meaning}" + (f" ({choices})" if choices else "")

    def __repr__(self) -> str:
        return f"<Machine {self.name}>"

    def _checked(self, key: str, value: Any) -> Any:
        old, choices = self[key], self._figures.get(f"choices.{key}")
        word = str(value).strip().lower()
        if choices is not None:
            return _pick(key, value, {str(choice).lower(): choice for choice in choices}, word)
        if isinstance(old, bool):
            return _pick(key, value, _TRUTH, word)
        if isinstance(old, int | float):
            return _number(key, self._in_bytes(key, word), old)
        if not isinstance(value, type(old)):
            raise InputError(f"{key} must be a {type(old).__name__}, not {value!r}")
        return value

    def _in_bytes(self, key: str, word: str) -> str:
        """Spell out a size such as `384kib`. Anything else is left as it is."""
        size = _SIZE.fullmatch(word)
        if size is None:
            return word
        if (unit := meaning_of(self["family"], key).unit) != "bytes":
            raise InputError(
                f"{key} must be a plain number, not {word!r}", hint=f"its unit: {unit}"
            )
        return f"{float(size[1]) * 1024 ** _POWERS[size[2]]:.17g}"


def _group(key: str) -> str:
    """Give the first part of a dotted key, or nothing for a plain one."""
    return key.partition(".")[0] if "." in key else ""


def _pick(key: str, value: Any, choices: Mapping[str, Any], word: str) -> Any:
    if word not in choices:
        raise InputError(f"{key} must be one of {', '.join(choices)}, not {value!r}")
    return choices[word]


def _number(key: str, word: str, old: float) -> float:
    try:
        number = float(int(word, 16) if word.startswith("0x") else word)
    except (ValueError, OverflowError):
        raise InputError(f"{key} must be a number, not {word!r}") from None
    may_be_zero = old == 0 or key.endswith(("cycles", "latency", "cost"))
    if not math.isfinite(number) or number < min(old, 0) or (number == 0 and not may_be_zero):
        raise InputError(f"{key} must be {'at least' if may_be_zero else 'above'} 0, not {word}")
    if number > (most := MAX_GROWTH * max(abs(old), 1024)):
        raise InputError(f"{key} must be at most {most:g}, not {word}")
    if 0 < number < LEAST_FIGURE:
        raise InputError(f"{key} must be at least {LEAST_FIGURE:g}, not {word}")
    if isinstance(old, float):
        return number
    if number != int(number):
        raise InputError(f"{key} must be a whole number, not {word}")
    return int(number)


def preset_names() -> list[str]:
    """List the names of the machines that ship with npusim."""
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def load_machine(target: str | PathLike[str]) -> Machine:
    """Load a preset by name, or a user's file that extends one."""
    path = as_path(target, "a machine that is not a preset")
    name = os.fsdecode(target).lower()
    if name in preset_names():
        return Machine(name, _preset(name))
    if not path.is_file():
        hint = suggestion(name, preset_names()) or f"the presets are {', '.join(preset_names())}"
        raise InputError(f"no machine preset or file is named '{target}'", hint=hint)
    try:
        return _user_machine(path)
    except InputError as error:
        raise error.at(Location(path=str(path))) from None


def _preset(name: str) -> dict[str, Any]:
    """Read a preset's figures, over those of the presets and `parts/` that it extends."""
    own = flatten(read_toml(PRESETS / f"{name}.toml"))
    own.pop("version", None)
    bases = own.pop("extends", [])
    figures: dict[str, Any] = {}
    for base in [bases] if isinstance(bases, str) else bases:
        figures |= _preset(base)
    return figures | own


def _user_machine(path: Path) -> Machine:
    own = {key.lower(): value for key, value in flatten(read_toml(path)).items()}
    version, base = own.pop("version", FORMAT_VERSION), str(own.pop("extends", "")).lower()
    if str(version) != str(FORMAT_VERSION):
        raise InputError(f"this npusim reads machine files of version 1, not {version!r}")
    if base not in preset_names():
        raise InputError(f"`extends` must name a preset: {', '.join(preset_names())}")
    return load_machine(base).changed(own, path.stem)
