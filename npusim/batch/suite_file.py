"""Reads a suite: a TOML list of cases, or a folder of kernels."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npusim.api.arrays import number
from npusim.api.job import Job, entry_from
from npusim.base.errors import InputError, kind_named, suggestion
from npusim.base.location import Location
from npusim.base.toml import flatten, read_toml

FORMAT_VERSION = 1
FILE_NAME = "suite.toml"
KERNEL_SUFFIXES = (".elf", ".pto", ".diss")

_OPTIONS = {
    **dict.fromkeys(("timing", "sanitize", "values", "strict"), bool),
    **dict.fromkeys(("blocks", "max_steps", "stack_top", "schedule"), int),
    "sync": str,
    "suppress": list,
}
"""The keys that go to `Kernel.run` as they are."""
_KEYS: dict[str, type] = {
    **dict.fromkeys(("name", "kernel", "target", "encoding", "entry", "expect"), str),
    **dict.fromkeys(("set", "memory", "golden"), dict),
    **dict.fromkeys(("rtol", "atol"), float),
    "args": list,
    "max_cycles": int,
    **_OPTIONS,
}


@dataclass(frozen=True)
class Case:
    """A job, and what makes it pass."""

    name: str
    job: Job
    max_cycles: int | None = None
    expect: str | None = None
    """The kind of finding that the run must report, for a kernel that is known to be wrong."""


def read_suite(path: Path, overrides: Mapping[str, Any] | None = None) -> list[Case]:
    """Read the cases of a suite file, or of a folder: its `suite.toml`, or else every kernel."""
    if (path / FILE_NAME).is_file():
        path /= FILE_NAME
    try:
        if path.suffix.lower() in KERNEL_SUFFIXES and path.is_file():
            raise InputError(
                "this is a kernel, not a suite", hint="use `npusim run`, or name its folder"
            )
        tables = _folder(path) if path.is_dir() else _tables(read_toml(path))
        folder = path if path.is_dir() else path.parent
        cases = [_case(folder, _merged(table, overrides or {})) for table in tables]
        if not cases:
            raise InputError("the suite has no kernels")
        name, count = Counter(case.name for case in cases).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} cases are called '{name}'", hint="give each a `name`")
    except InputError as error:
        raise error.at(Location(path=str(path))) from None
    return cases


def _folder(path: Path) -> list[dict[str, Any]]:
    kernels = (each for each in sorted(path.rglob("*")) if each.suffix.lower() in KERNEL_SUFFIXES)
    return [{"kernel": each.relative_to(path).as_posix()} for each in kernels if each.is_file()]


def _tables(document: dict[str, Any]) -> list[dict[str, Any]]:
    document = _checked(document, {"version": int, "defaults": dict, "case": list}, "the suite")
    if (version := document.get("version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"this npusim reads suites of version {FORMAT_VERSION}, not {version}")
    defaults = _checked(document.get("defaults", {}), _KEYS, "[defaults]")
    cases = enumerate(document.get("case", []), 1)
    tables = [_merged(defaults, _checked(case, _KEYS, f"case {index}")) for index, case in cases]
    for index, table in enumerate(tables, 1):
        if "kernel" not in table:
            raise InputError(f"case {index} names no kernel")
    return tables


def _checked(table: object, keys: Mapping[str, type], what: str) -> dict[str, Any]:
    """Check a table's keys and types, and return it with keys in lower case and `_` for `-`."""
    if not isinstance(table, dict):
        raise InputError(f"{what} must be a table")
    checked = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if key not in keys:
            hint = suggestion(key, keys) or f"the keys are {', '.join(keys)}"
            raise InputError(f"{what} has the unknown key '{written}'", hint=hint)
        checked[key] = value = _unquoted(value, keys[key])
        if not isinstance(value, int | float if keys[key] is float else keys[key]):
            raise InputError(f"{written} in {what} must be of type {keys[key].__name__}")
    return checked


def _unquoted(value: object, wanted: type) -> object:
    """Convert a number or a flag that was saved as text, or a list that was saved as one item."""
    if not isinstance(value, str) or wanted is str:
        return value
    if wanted is bool:
        return {"true": True, "false": False}.get(value.lower())
    return [value] if wanted is list else number(value)


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    return {**base, **over, "set": flatten(base.get("set", {})) | flatten(over.get("set", {}))}


def _case(folder: Path, table: Mapping[str, Any]) -> Case:
    options = {key: table[key] for key in _OPTIONS if key in table}
    options["entry"] = entry_from(table.get("entry"))
    if "max_cycles" in table:
        options["timing"] = True
    job = Job(
        kernel=_spec(table["kernel"]),
        folder=folder,
        target=table.get("target"),
        settings=table["set"],
        encoding=table.get("encoding"),
        args=[_spec(each) for each in table.get("args", [])],
        memory={place: _spec(each) for place, each in table.get("memory", {}).items()},
        golden={place: _spec(each) for place, each in table.get("golden", {}).items()},
        rtol=table.get("rtol"),
        atol=table.get("atol"),
        options=options,
    )
    expect = kind_named(table["expect"]) if "expect" in table else None
    return Case(table.get("name", job.kernel), job, table.get("max_cycles"), expect)


def _spec(value: object) -> str:
    """Turn a value into a spec, with slashes for the backslashes of a suite written on Windows."""
    return str(value).replace("\\", "/")
