"""Collects findings, one for each set of lines."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from npusim.base.finding import Finding, Severity
from npusim.base.location import Location, LocationKey

MAX_FINDINGS = 200
"""The most findings that are kept of each kind and severity."""


@dataclass
class _Entry:
    finding: Finding
    lines: frozenset[LocationKey]
    last_event: Hashable
    count: int = 1


class FindingLog:
    """Words a finding the first time that it happens, and then only counts."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, Severity], dict[Hashable, _Entry]] = {}
        self._overflowed: set[str] = set()

    def add(
        self,
        kind: str,
        severity: Severity,
        locations: tuple[Location, ...],
        event: Hashable,
        word: Callable[[], Finding],
        *,
        directed: bool = False,
    ) -> None:
        """Count a finding once for each event, and call `word` if its places are new.

        If it is `directed`, the same places in another order are new too.
        """
        entries = self._entries.setdefault((kind, severity), {})
        lines = _lines(locations)
        key = (lines, locations[0].key) if directed else lines
        entry = entries.get(key)
        if entry is None and len(entries) == MAX_FINDINGS:
            self._overflowed.add(kind)
        elif entry is None:
            entries[key] = _Entry(word(), lines, event)
        elif entry.last_event != event:
            entry.last_event = event
            entry.count += 1

    def record(self, finding: Finding) -> None:
        """Count a finding that is already worded."""
        self.add(finding.kind, finding.severity, finding.locations, object(), lambda: finding)

    def findings(self) -> list[Finding]:
        """List the findings, less the warnings that only repeat an error or follow from a race."""
        failing = {
            kind: {line for entry in entries.values() for line in entry.lines}
            for (kind, severity), entries in self._entries.items()
            if severity == "error"
        }
        racing = failing.get("race", set())
        kept = []
        for (kind, severity), entries in self._entries.items():
            for entry in entries.values():
                lines = entry.lines
                repeats = severity != "error" and lines <= failing.get(kind, set())
                follows = kind in ("uninitialized", "scratch", "overwritten") and lines & racing
                if not (repeats or follows):
                    kept.append(replace(entry.finding, count=entry.count))
        for kind in sorted(self._overflowed):
            message = f"only the first {MAX_FINDINGS} findings of the kind '{kind}' are listed"
            kept.append(Finding("limit", "note", message))
        return kept


def _lines(locations: tuple[Location, ...]) -> frozenset[LocationKey]:
    return frozenset([where.key for where in locations])
