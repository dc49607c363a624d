"""Findings as GitHub Actions annotations, which appear on the lines of a pull request."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from npusim.base.finding import Finding
from npusim.report.text import printable

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_DATA = str.maketrans({"%": "%25", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})
_COMMAND = re.compile(r"^[^!-~\n]*:(?=:)|#(?=#\[)", re.MULTILINE)
"""Up to the middle of a workflow command's mark: `::` first on a line, or `##[` anywhere."""


class GuardedLog:
    """A text stream that puts a space into whatever the runner would take for a command.

    Each write must start a line.
    """

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        """Write the text, made harmless."""
        return self._stream.write(_COMMAND.sub(r"\g<0> ", text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def annotations(findings: Iterable[Finding]) -> Iterator[str]:
    """Yield one workflow command for each finding."""
    for finding in findings:
        properties: dict[str, object] = {"title": f"npusim {finding.kind}"}
        for where in finding.locations[:1]:
            file = where.path and _in_repository(where.path)
            properties |= {"file": file, "line": where.line, "col": where.column}
        listed = ",".join(
            f"{key}={printable(value).translate(_PROPERTY)}"
            for key, value in properties.items()
            if value is not None
        )
        yield f"::{_LEVELS[finding.severity]} {listed}::{printable(finding).translate(_DATA)}"


def _in_repository(name: str) -> str:
    """Give a file's path from the top of its repository, which is how a pull request names it.

    Without a `.git` above the file, the top is the runner's workspace or the current folder.
    """
    path = Path(os.path.realpath(name))
    checkouts = [str(folder) for folder in path.parents if os.path.lexists(folder / ".git")]
    for top in [*checkouts, os.environ.get("GITHUB_WORKSPACE", "."), "."]:
        if path.is_relative_to(real := os.path.realpath(top)):
            return path.relative_to(real).as_posix()
    return name
