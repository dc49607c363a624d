"""Findings as GitHub Actions annotations, which appear on the lines of a pull request."""

from collections.abc import Iterable, Iterator

from npusim.base.finding import Finding
from npusim.report.text import printable

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_DATA = str.maketrans({"%": "%25", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})


def annotations(findings: Iterable[Finding]) -> Iterator[str]:
    """Yield one workflow command for each finding."""
    for finding in findings:
        properties: dict[str, object] = {"title": f"npusim {finding.kind}"}
        for where in finding.locations[:1]:
            properties |= {"file": where.path, "line": where.line, "col": where.column}
        listed = ",".join(
            f"{key}={printable(value).translate(_PROPERTY)}"
            for key, value in properties.items()
            if value is not None
        )
        yield f"::{_LEVELS[finding.severity]} {listed}::{printable(finding).translate(_DATA)}"
