"""Results as JSON, under the same names as in Python, and back."""

import dataclasses
import json
import math
import types
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.base.text import read_text
from npusim.core.result import Result
from npusim.report.files import replacing

FORMAT_VERSION = 1


def plain(thing: Any) -> Any:
    """Convert dataclasses and named tuples to the dicts, lists and scalars that JSON can hold."""
    if isinstance(thing, np.generic):
        return plain(thing.item())
    if isinstance(thing, Location):
        thing = thing.abridged()
    if dataclasses.is_dataclass(thing):
        return {each.name: plain(getattr(thing, each.name)) for each in dataclasses.fields(thing)}
    if hasattr(thing, "_asdict"):
        return plain(thing._asdict())
    if isinstance(thing, dict):
        return {str(key): plain(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [plain(item) for item in thing]
    return str(thing) if isinstance(thing, float) and not math.isfinite(thing) else thing


def result_document(result: Result) -> dict[str, Any]:
    """Convert a result to a JSON object."""
    return {**plain(result), "time_us": plain(result.time_us)}


def findings_document(status: str, findings: Sequence[Finding]) -> dict[str, Any]:
    """Make the JSON object that stands in for a result when nothing was run."""
    return {"status": status, "findings": plain(list(findings))}


def write_json(target: str | Path, document: dict[str, Any]) -> None:
    """Write a document, with the format's version."""
    with replacing(target) as file:
        for part in json.JSONEncoder(indent=1).iterencode({"version": FORMAT_VERSION, **document}):
            file.write(part.replace("##[", "#\\u0023["))  # a CI log would take it for a command
        file.write("\n")


def read_result(path: Path) -> Result:
    """Read a result that `--json` saved."""
    try:
        document = json.loads(read_text(path))
        if document["version"] != FORMAT_VERSION:
            version = document["version"]
            raise InputError(f"{path} has version {version}, and this npusim reads version 1")
        if "kernel" not in document:
            raise InputError(f"{path} holds no run of a kernel", hint="save one with `npusim run`")
        return _rebuild(Result, document, {})
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as why:
        raise InputError(f"{path} is not a result saved by npusim: {why}") from None


def findings_from(document: dict[str, Any]) -> list[Finding]:
    """Rebuild the findings of a document from `result_document` or `findings_document`."""
    return _rebuild(list[Finding], document["findings"], {})


def _rebuild(kind: Any, value: Any, hints: dict[Any, dict[str, Any]]) -> Any:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        if value is None and type(None) in parts:
            return None
        if len(records := [part for part in parts if dataclasses.is_dataclass(part)]) > 1:
            return _rebuild(_tagged(records, value["kind"]), value, hints)
        return value if len(parts) > 2 else _rebuild(parts[0], value, hints)
    if origin in (list, tuple):
        return origin(_rebuild(parts[0], item, hints) for item in value)
    if origin is dict:
        return {key: _rebuild(parts[1], item, hints) for key, item in dict(value).items()}
    if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
        if kind not in hints:
            hints[kind] = typing.get_type_hints(kind)
        known = {name: hint for name, hint in hints[kind].items() if name in value}
        return kind(**{name: _rebuild(hint, value[name], hints) for name, hint in known.items()})
    if kind in (int, float, str) and not isinstance(value, str if kind is str else int | float):
        raise TypeError(f"{str(value)[:40]!r} is not a {kind.__name__}")
    if kind in (int, float) and not math.isfinite(value):
        raise ValueError(f"{value} is no measurement")
    return value


def _tagged(records: Sequence[Any], tag: object) -> Any:
    """Pick, among the dataclasses of a union, the one whose `kind` field defaults to a tag."""
    for record in records:
        if any(each.name == "kind" and each.default == tag for each in dataclasses.fields(record)):
            return record
    raise ValueError(f"{str(tag)[:40]!r} is not a known kind")
