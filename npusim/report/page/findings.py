"""Findings and tables as the page shows them, with the ops and source rows that they name."""

import re
from collections import defaultdict
from typing import Any

from npusim.base.finding import Finding, Table
from npusim.base.location import Location
from npusim.core.activity import Activity
from npusim.core.result import Result
from npusim.report.page.source import Listing
from npusim.report.summary import cell_text, is_numeric

MAX_PLACES = 100
MAX_MARKS = 200
"""The most ops that are marked for one place of a finding."""
_BEFORE, _WIDTH = 60, 200


class Marker:
    """Finds the ops that a place in a finding stands for."""

    def __init__(self, result: Result, activity: Activity, listing: Listing) -> None:
        self.listing = listing
        self._contexts = activity.contexts
        self._fault = result.errors[0] if result.status == "fault" and result.errors else None
        places = (where for finding in result.findings for where in finding.locations)
        wanted = {listing.row(where) for where in places} - {None}
        rows = {id(span.location): span.location for span in activity.spans}
        row_of = {key: listing.row(where) for key, where in rows.items()}
        self._ops: dict[int | None, list[int]] = defaultdict(list)
        for op, span in enumerate(activity.spans):
            if (row := row_of[id(span.location)]) in wanted:
                self._ops[row].append(op)

    def ends_run(self, finding: Finding) -> bool:
        """Whether a finding is the fault or the deadlock at which the run stopped."""
        return finding is self._fault or finding.kind == "deadlock"

    def ops(self, finding: Finding, where: Location) -> list[int]:
        """List the ops of a place, narrowed to the core and iteration that its label names.

        An op that faults or never issues did not run, so its place has none. Nor has a note.
        """
        if finding.severity == "note" or finding is self._fault:
            return []
        ops, contexts = self._ops.get(self.listing.row(where), []), self._contexts
        label = where.label or ""
        if finding.kind == "deadlock":
            stuck = [op for op in ops if contexts[op].kind == "stuck"]
            ops = stuck if stuck or where is finding.locations[0] else ops
        cores = {contexts[op].core for op in ops}
        named = {core for core in cores if re.search(rf"{re.escape(core)}\b", label)}
        ops = [op for op in ops if contexts[op].core in named] or ops
        if trips := _trips(label):
            loops = {
                loop for loop in {contexts[op].iteration for op in ops} if _trips(loop) == trips
            }
            return [op for op in ops if contexts[op].iteration in loops]
        return ops


def _trips(words: str) -> list[str]:
    return re.findall(r"iteration (\d+) of the loop", words)


def finding_data(finding: Finding, marker: Marker | None) -> dict[str, Any]:
    """Word a finding as the terminal does. Without a run there is nothing for it to link to."""
    return {
        "severity": finding.severity,
        "kind": finding.kind,
        "message": finding.message + (f" ({finding.count:,} times)" if finding.count > 1 else ""),
        "places": [_place(finding, where, marker) for where in finding.locations[:MAX_PLACES]],
        "morePlaces": max(len(finding.locations) - MAX_PLACES, 0),
        "tables": [table_data(table) for table in finding.tables],
        "graph": finding.graph,
        "hint": finding.hint,
        "endsRun": bool(marker and marker.ends_run(finding)),
    }


def _place(finding: Finding, where: Location, marker: Marker | None) -> dict[str, Any]:
    ops = marker.ops(finding, where) if marker else []
    where = where.abridged()
    text = where.text or ""
    start = (where.column or 1) - where.text_column
    end = start + where.length if where.column else start
    before = text[max(start - _BEFORE, 0) : start].lstrip()
    return {
        "name": str(where),
        "excerpt": [before, text[start:end][:_WIDTH], text[end : end + _WIDTH].rstrip()],
        "label": where.label,
        "origin": where.origin,
        "row": marker.listing.row(where) if marker else None,
        "ops": ops[:MAX_MARKS],
        "opCount": len(ops),
    }


def table_data(table: Table) -> dict[str, Any]:
    """Word a table's cells as the terminal does."""
    return {
        "title": table.title,
        "columns": table.columns,
        "numeric": [is_numeric(table, column) for column in range(len(table.columns))],
        "rows": [[cell_text(value) for value in row] for row in table.rows],
    }
