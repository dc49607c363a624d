"""One self-contained page for a run. The kernel's text reaches it only as JSON strings."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from string import Template
from typing import Any

from npusim.core.result import Result, Span
from npusim.report.files import replacing
from npusim.report.result_json import result_document

PAGE = Path(__file__).with_name("page")
SCRIPTS = ("dom.js", "timeline.js", "charts.js", "sections.js")
MAX_SOURCE_LINES = 5000
"""The most lines that are shown in full. A longer file shows only the lines that ran."""


def write_html(target: str | Path, result: Result, source: str | None = None) -> None:
    """Write the page for a run that kept its timeline. `source` is a text kernel's text."""
    document = result_document(replace(result, timeline=[]))
    document |= {"timeline": _columns(result), "listing": _listing(result, source)}
    document["running_cycles"] = result.running_cycles
    document["shares"] = [result.shares(unit) for unit in result.units]
    parts = {
        "style": _read("page.css"),
        "script": "\n".join(map(_read, SCRIPTS)),
        "data": json.dumps(document, separators=(",", ":")).replace("<", "\\u003c"),
    }
    with replacing(target) as file:
        file.write(Template(_read("page.html")).substitute(parts))


def _read(name: str) -> str:
    return (PAGE / name).read_text(encoding="utf-8")


def _columns(result: Result) -> dict[str, Any]:
    """Pack the timeline into parallel arrays, with each distinct track and label stored once."""
    spans = result.timeline
    tracks: dict[tuple[str, str], int] = {}
    labels: dict[tuple[str, str, str, bool], int] = {}
    return {
        "track": [tracks.setdefault((span.core, span.unit), len(tracks)) for span in spans],
        "label": [
            labels.setdefault(
                (span.name, span.location.brief, span.detail, span.is_wait), len(labels)
            )
            for span in spans
        ],
        "start": [round(span.start, 1) for span in spans],
        "end": [round(span.end, 1) for span in spans],
        "arrows": [(other, i) for i, span in enumerate(spans) for other in span.waited_for],
        "critical": _critical_path(spans) if result.status == "ok" else [],
        "tracks": list(tracks),
        "labels": list(labels),
    }


def _critical_path(spans: list[Span]) -> list[int]:
    """List the spans of the critical path in order, by following causes back from the last."""
    path = []
    index = max(range(len(spans)), key=lambda i: (spans[i].end, i), default=None)
    while index is not None:
        path.append(index)
        index = spans[index].cause
    return path[::-1]


def _listing(result: Result, source: str | None) -> list[list[Any]]:
    """Build the source listing, as rows of (place, text, ops, cycles, critical cycles)."""
    lines = [] if source is None else source.split("\n")
    texts = dict(enumerate(lines, 1)) if len(lines) <= MAX_SOURCE_LINES else {}
    totals: dict[int, list[float]] = defaultdict(lambda: [0, 0, 0])
    sites = result.profile.sites if result.profile else []
    for site in sites:
        place = site.location.pc or site.location.line or 0
        texts[place] = site.location.text or site.name
        for index, amount in enumerate((site.ops, site.cycles, site.critical)):
            totals[place][index] += amount
    spell = hex if any(site.location.pc for site in sites) else str
    return [[spell(place), texts[place], *totals.get(place, ())] for place in sorted(texts)]
