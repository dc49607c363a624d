"""One self-contained page for a run. The kernel's text reaches it only as JSON strings."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from string import Template
from typing import Any

from npusim.base.location import MAX_QUOTED
from npusim.core.result import Result, Span
from npusim.report.files import replacing
from npusim.report.result_json import plain, result_document
from npusim.report.tasks import critical_path, task_table

PAGE = Path(__file__).with_name("page")
SCRIPTS = ("dom.js", "timeline.js", "charts.js", "sections.js")
MAX_SOURCE_LINES = 5000
"""The most lines that are shown in full. A longer file shows only the lines that ran."""
MAX_TASK_ROWS = 1000
OP_WIDTH = 120
"""How many characters are shown for each op of a line that is too long."""


def write_html(target: str | Path, result: Result, source: str | None = None) -> None:
    """Write the page for a run that kept its timeline. `source` is a text kernel's text."""
    document = result_document(replace(result, timeline=[]))
    document |= {"timeline": _columns(result), "listing": _listing(result, source)}
    document["running_cycles"] = result.running_cycles
    document["shares"] = [result.shares(unit) for unit in result.units]
    if result.tasks:
        document["task_table"] = plain(task_table(result, MAX_TASK_ROWS))
        document["task_path"] = critical_path(result)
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
                (span.name, _place(span, result), span.detail, span.is_wait), len(labels)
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


def _place(span: Span, result: Result) -> str:
    return result.brief(span.location) + (f" in {span.task}" if span.task else "")


def _critical_path(spans: list[Span]) -> list[int]:
    """List the spans of the critical path in order, by following causes back from the last."""
    path = []
    index = max(range(len(spans)), key=lambda i: (spans[i].end, i), default=None)
    while index is not None:
        path.append(index)
        index = spans[index].cause
    return path[::-1]


def _sites_of_tasks(result: Result) -> list[list[Any]]:
    """List the ops that ran in all the kernels of a run, as rows of the source listing."""
    sites = result.profile.sites if result.profile else []
    return [
        [
            site.location.in_file,
            (site.location.text or site.name)[:MAX_QUOTED],
            site.ops,
            site.cycles,
            site.critical,
        ]
        for site in sorted(sites, key=lambda site: (site.location.path, site.location.line))
    ]


def _listing(result: Result, source: str | None) -> list[list[Any]]:
    """Build the source listing, as rows of (place, text, ops, cycles, critical cycles).

    A line that is too long to show has a row for each of its ops that ran.
    """
    if result.tasks:
        return _sites_of_tasks(result)
    lines = [] if source is None else source.split("\n")
    shown = enumerate(lines if len(lines) <= MAX_SOURCE_LINES else (), 1)
    texts = {(number, 0): line[:MAX_QUOTED] for number, line in shown}
    totals: dict[tuple[int, int], list[float]] = defaultdict(lambda: [0, 0, 0])
    sites = result.profile.sites if result.profile else []
    for site in sites:
        where, text = site.location, site.location.text or site.name
        column = (where.column or 0) if len(text) > MAX_QUOTED else 0
        place = where.pc or where.line or 0, column
        texts[place] = text[column - 1 : column - 1 + OP_WIDTH] if column else text
        for index, amount in enumerate((site.ops, site.cycles, site.critical)):
            totals[place][index] += amount
    spell = hex if any(site.location.pc for site in sites) else str
    return [
        [spell(row) + (f":{column}" if column else ""), text, *totals.get((row, column), ())]
        for (row, column), text in sorted(texts.items())
    ]
