"""Where the cycles moved between two saved results."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from npusim.base.finding import Finding, Table
from npusim.core.result import Result

SHOWN = 10


def compare_results(old: Result, new: Result, threshold: float) -> Finding:
    """An error if the new run fails, or is slower by more than `threshold` percent; else a note."""
    if new.verdict_code:
        cause = f": {new.errors[0].message}" if new.errors else ""
        was = "also failed" if old.verdict_code else "was clean"
        return Finding("regression", "error", f"the old run {was}, and the new one fails{cause}")
    if not (old.cycles and new.cycles) or old.status != "ok":
        return Finding("cycles", "note", "the new run is clean; there are no cycles to compare")
    change = 100 * (new.cycles - old.cycles) / old.cycles
    message = f"{old.cycles:,} -> {new.cycles:,} cycles ({change:+.1f}%)"
    moves = (
        _moves("Busy cycles", "unit", _busy(old), _busy(new)),
        _moves("Cycles on the critical path", "op", _critical(old), _critical(new)),
    )
    tables = tuple(table for table in moves if table.rows)
    if change > threshold:
        message += f", over the threshold of {threshold:g}%"
        return Finding("regression", "error", message, tables=tables)
    return Finding("cycles", "note", message, tables=tables)


def _busy(result: Result) -> dict[str, float]:
    return {unit.name: unit.busy for unit in result.units}


def _critical(result: Result) -> dict[str, float]:
    """By an op's name and its rank among its namesakes, which survives edits that shift lines."""
    sites = result.profile.sites if result.profile else []
    seen: Counter[tuple[str, str]] = Counter()
    cycles: dict[str, float] = defaultdict(float)
    for site in sorted(sites, key=lambda site: site.location.line or site.location.pc or 0):
        seen[site.name, site.unit] += 1
        cycles[f"{site.name} #{seen[site.name, site.unit]} on {site.unit}"] = site.critical
    return cycles


def _moves(title: str, what: str, old: Mapping[str, float], new: Mapping[str, float]) -> Table:
    pairs = [(name, round(old.get(name, 0)), round(new.get(name, 0))) for name in {**old, **new}]
    rows = [
        (name, before, after, after - before) for name, before, after in pairs if after != before
    ]
    rows.sort(key=lambda row: -abs(row[3]))
    return Table(title, (what, "old", "new", "change"), tuple(rows[:SHOWN]))
