"""Reads a suite: a TOML list of cases, or a folder of kernels."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from npusim.api.arrays import number
from npusim.api.job import Job, entry_from
from npusim.base.errors import InputError, LimitError, kind_named, suggestion
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.base.toml import flatten, read_toml
from npusim.batch.case import Case
from npusim.batch.suite_places import arguments, filled_in, goldens, merged, spec_of
from npusim.batch.sweep import grid, values_of

FORMAT_VERSION = 1
FILE_NAME = "suite.toml"
KERNEL_SUFFIXES = (".elf", ".pto", ".diss")
MAX_CASES = 100_000
SCHEDULES = 3
"""How many seeded schedules a case's diff tries unless it says, as on the command line."""

_OPTIONS = {
    **dict.fromkeys(("timing", "sanitize", "values", "fast_forward", "strict"), bool),
    **dict.fromkeys(("blocks", "max_steps", "stack_top", "schedule"), int),
    **dict.fromkeys(("sync", "mount"), str),
    "check_floats": bool,
    "suppress": list,
}
"""The keys that go to `Kernel.run` as they are."""
_KEYS: dict[str, type] = {
    **dict.fromkeys(("name", "kernel", "target", "encoding", "entry", "files"), str),
    **dict.fromkeys(("set", "memory", "golden", "vary"), dict),
    **dict.fromkeys(("rtol", "atol"), float),
    **dict.fromkeys(("args", "expect"), list),
    **dict.fromkeys(("max_cycles", "schedules"), int),
    "diff": bool,
    **_OPTIONS,
}
_Table = dict[str, Any]


def read_suite(path: Path, overrides: Mapping[str, Any] | None = None) -> list[Case]:
    """Read the cases of a suite file, or of a folder: its `suite.toml`, or else every kernel."""
    if (path / FILE_NAME).is_file():
        path /= FILE_NAME
    try:
        if path.suffix.lower() in KERNEL_SUFFIXES and path.is_file():
            raise InputError(
                "this is a kernel, not a suite", hint="use `npusim run`, or name its folder"
            )
        defaults, tables = ({}, _folder(path)) if path.is_dir() else _tables(read_toml(path))
        folder = path if path.is_dir() else path.parent
        cases: list[Case] = []
        for table in tables:
            cases += _cases(folder, defaults, table, overrides or {})
            if len(cases) > MAX_CASES:
                raise LimitError(f"{path} has more than the limit of {MAX_CASES:,} cases")
        if not cases:
            raise InputError("the suite has no kernels")
        name, count = Counter(case.name for case in cases).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} cases are called '{name}'", hint="give each a `name`")
    except InputError as error:
        raise error.at(Location(path=str(path))) from None
    return cases


def unread_suites(path: Path) -> list[Finding]:
    """Warn of each suite file below a folder that has none itself, since none of them is read."""
    if not path.is_dir() or (path / FILE_NAME).is_file():
        return []
    message = "this suite is not read, so its kernels run without its arguments and checks"
    return [
        Finding("input", "warning", message, (Location(path=str(each)),), f"run {each} itself")
        for each in sorted(path.rglob("*"))
        if each.name.lower() == FILE_NAME
    ]


def _folder(path: Path) -> list[_Table]:
    """List the kernels below a folder. A link that leads nowhere is one, so that it fails."""
    named = (each for each in sorted(path.rglob("*")) if each.suffix.lower() in KERNEL_SUFFIXES)
    kernels = (each for each in named if each.is_file() or not each.exists())
    return [{"kernel": each.relative_to(path).as_posix()} for each in kernels]


def _tables(document: _Table) -> tuple[_Table, list[_Table]]:
    """Check a suite file, and return its defaults and its cases."""
    document = _checked(document, {"version": int, "defaults": dict, "case": list}, "the suite")
    if (version := document.get("version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"this npusim reads suites of version {FORMAT_VERSION}, not {version}")
    defaults = _checked(document.get("defaults", {}), _KEYS, "[defaults]")
    cases = enumerate(document.get("case", []), 1)
    tables = [_checked(case, _KEYS, f"case {index}") for index, case in cases]
    for index, table in enumerate(tables, 1):
        if "kernel" not in defaults | table:
            raise InputError(f"case {index} names no kernel")
    return defaults, tables


def _checked(table: object, keys: Mapping[str, type], what: str) -> _Table:
    """Check a table's keys and types, and return it with keys in lower case and `_` for `-`."""
    if not isinstance(table, dict):
        raise InputError(f"{what} must be a table")
    checked = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if key not in keys:
            hint = suggestion(key, keys) or f"the keys are {', '.join(keys)}"
            raise InputError(f"{what} has the unknown key '{written}'", hint=hint)
        if key in checked:
            raise InputError(f"{what} has the key '{key}' twice")
        checked[key] = value = _unquoted(value, keys[key])
        also = int if keys[key] is float else dict if key == "args" else None
        if type(value) not in (keys[key], also):
            raise InputError(f"{written} in {what} must be of type {keys[key].__name__}")
    return checked


def _unquoted(value: object, wanted: type) -> object:
    """Convert a number or a flag that was saved as text, or a list that was saved as one item."""
    if not isinstance(value, str) or wanted is str:
        return value
    if wanted is bool:
        return {"true": True, "false": False}.get(value.lower())
    return [value] if wanted is list else number(value)


def _cases(folder: Path, defaults: _Table, own: _Table, overrides: Mapping[str, Any]) -> list[Case]:
    """Make the case of a table, or one for each combination of the values in its `vary`."""
    table = {**defaults, **own, **overrides}
    table["set"] = {
        key: value
        for layer in (defaults, own, overrides)
        for key, value in flatten(layer.get("set", {})).items()
    }
    table["args"] = arguments(defaults.get("args", {}), own.get("args", {}))
    for key in ("memory", "golden", "vary"):
        table[key] = merged(defaults.get(key, {}), own.get(key, {}))

    def added(key: str) -> frozenset[str]:
        return frozenset(table[key].keys() - own[key].keys() if key in own else ())

    case = _case(folder, table)
    case = replace(case, default_goldens=added("golden"), default_memory=added("memory"))
    axes = {_axis(key): _values(key, each) for key, each in flatten(table["vary"]).items()}
    if not axes:
        return [case]
    names = [axis.removeprefix("%") for axis in axes]
    return [
        replace(each, job=filled_in(each.job, dict(zip(names, point, strict=True))))
        for point, each in grid(case, axes)
    ]


def _axis(key: str) -> str:
    """Name a key of `vary` as a sweep does. Any that is not a key of the case is a parameter."""
    if key.lower() in ("target", "blocks") or key.lower().startswith("set."):
        return key.lower().removeprefix("set.")
    return f"%{key.removeprefix('%')}"


def _values(key: str, given: object) -> list[str]:
    if given == []:
        raise InputError(f"`vary` has no values for {key}")
    if isinstance(given, list):
        return list(dict.fromkeys(map(spec_of, given)))
    return values_of(spec_of(given))


def _case(folder: Path, table: _Table) -> Case:
    options = {key: table[key] for key in _OPTIONS if key in table}
    options["entry"] = entry_from(table.get("entry"))
    has_diff = table.get("diff", "schedules" in table)
    if has_diff or "max_cycles" in table or "schedule" in table:
        options["timing"] = True
    if "files" in table:
        options["files"] = spec_of(table["files"])
    job = Job(
        kernel=spec_of(table["kernel"]),
        folder=folder,
        target=table.get("target"),
        settings=table["set"],
        encoding=table.get("encoding"),
        args=table["args"],
        memory={place: spec_of(each) for place, each in table["memory"].items()},
        golden=list(goldens(table["golden"])),
        rtol=table.get("rtol"),
        atol=table.get("atol"),
        options=options,
    )
    return Case(
        table.get("name", job.kernel),
        job,
        max_cycles=table.get("max_cycles"),
        expect=tuple(kind_named(str(kind)) for kind in table.get("expect", ())),
        schedules=table.get("schedules", SCHEDULES) if has_diff else None,
    )
