"""What each setting of a machine means, and in which unit it is given."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from npusim.base.toml import read_toml


class Meaning(NamedTuple):
    """A setting's unit, which a switch or a choice lacks, and what it stands for."""

    unit: str
    text: str

    def __str__(self) -> str:
        return f"{self.unit}: {self.text}" if self.unit else self.text


def meaning_of(family: str, key: str) -> Meaning:
    """Look up a setting of the `aicore` or the `linx` family."""
    for pattern, (unit, text) in (_table()["any"] | _table()[family]).items():
        if match := re.fullmatch(re.escape(pattern).replace(r"\*", "(.+)"), key):
            return Meaning(unit, text.format(*match.groups()))
    raise KeyError(key)


@cache
def _table() -> dict[str, dict[str, list[str]]]:
    return read_toml(Path(__file__).with_suffix(".toml"))
