"""The TOML files that users write: machines and suites."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from npusim.base.errors import InputError
from npusim.base.text import read_text

MAX_NESTING = 16


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file into its tables, or raise `InputError`."""
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as why:
        raise InputError(f"this is not valid TOML: {why}") from None


def flatten(table: Mapping[Any, Any], within: tuple[str, ...] = ()) -> dict[str, Any]:
    """Flatten nested tables into one table of dotted keys."""
    if len(within) > MAX_NESTING:
        raise InputError(f"the tables in '{within[0]}' are nested more than {MAX_NESTING} deep")
    flat: dict[str, Any] = {}
    for key, value in table.items():
        names = (*within, str(key))
        if isinstance(value, dict):
            flat |= flatten(value, names)
        else:
            flat[".".join(names)] = value
    return flat
