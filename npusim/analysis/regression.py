"""Where the cycles moved between two saved results."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from npusim.base.finding import Finding, Table
from npusim.core.profile import SiteUse
from npusim.core.result import Result

SHOWN = 10
_COLUMNS = ("op", "type", "old blocks", "new blocks", "old", "new", "change", "on critical path")


@dataclass
class _Total:
    """The Linx blocks of one opcode and data type, added up over all PEs."""

    blocks: int = 0
    cycles: float = 0
    critical: float = 0


_Totals = Mapping[tuple[str, str], _Total]


def compare_results(old: Result, new: Result, threshold: float) -> list[Finding]:
    """Judge the new run against the old, and warn of whatever makes them hard to compare."""
    warned = {each.kind for each in old.findings if each.severity == "warning"}
    fresh = [
        replace(each, message=f"only in the new run: {each.message}")
        for each in new.findings
        if each.severity == "warning" and each.kind not in warned
    ]
    verdict, differences = _judged(old, new, threshold), list(_differences(old, new))
    if verdict.kind == "regression" and differences:  # they may be its cause
        return [replace(verdict, hint="; ".join(each.message for each in differences)), *fresh]
    return [verdict, *differences, *fresh]


def _differences(old: Result, new: Result) -> Iterator[Finding]:
    """Yield a finding if the results are of different kernels, and one if of different machines."""
    if old.kernel != new.kernel:
        names = {PurePath(run.kernel.replace("\\", "/")).name for run in (old, new)}
        what = "kernels in different folders" if len(names) == 1 else "different kernels"
        message = f"the results are of {what}: {old.kernel} and {new.kernel}"
        yield Finding("cycles", "note" if len(names) == 1 else "warning", message)
    has_settings = old.settings is not None and new.settings is not None
    before, after = (_machine(run, with_settings=has_settings) for run in (old, new))
    if before != after:
        message = f"the results are of different machines: {before}, and {after}"
        yield Finding("cycles", "warning", message)


def _machine(run: Result, *, with_settings: bool) -> str:
    settings = sorted((run.settings or {}).items()) if with_settings else []
    changes = " ".join(f"{key}={value}" for key, value in settings if key != "clock_mhz")
    return f"{run.machine} at {run.clock_mhz:g} MHz" + (f" with {changes}" if changes else "")


def _judged(old: Result, new: Result, threshold: float) -> Finding:
    """Give an error if the new run fails, is over `threshold` percent slower, or cannot be."""
    if new.verdict_code or new.status != "ok":
        cause = f": {new.errors[0].message}" if new.errors else ""
        was = "also failed" if old.verdict_code else "was clean"
        return Finding("regression", "error", f"the old run {was}, and the new one fails{cause}")
    if not new.cycles or new.cycles < 0:
        return _untimed("new")
    if old.status != "ok":
        message = f"the new run is clean, but the old one ended in a {old.status}"
        return Finding("cycles", "warning", f"{message}, so there are no cycles to compare")
    if not old.cycles or old.cycles < 0:
        return _untimed("old")
    change = 100 * (new.cycles - old.cycles) / old.cycles
    message = f"{old.cycles:,} -> {new.cycles:,} cycles ({change:+.1f}%)"
    moves = [_moves("Busy cycles", "unit", _busy(old), _busy(new))]
    if not (old.profile and new.profile):
        retyped = ""
    elif any(site.location.pc is not None for site in _sites(old) + _sites(new)):
        before, after = _by_opcode(_sites(old), _sites(new))
        moves.append(_opcode_table(before, after))
        retyped = _retyped(before, after)
    else:
        moves.append(_moves("Cycles on the critical path", "op", _critical(old), _critical(new)))
        retyped = ""
    tables = tuple(table for table in moves if table.rows)
    if change > threshold:
        message += f", over the threshold of {threshold:g}%"
        return Finding("regression", "error", message + retyped, tables=tables)
    return Finding("cycles", "note", message + retyped, tables=tables)


def _untimed(which: str) -> Finding:
    message = f"the {which} result has no cycles, so nothing was compared"
    return Finding("input", "error", message, hint="save it with `npusim run --timing --json`")


def _sites(result: Result) -> list[SiteUse]:
    return result.profile.sites if result.profile else []


def _by_opcode(*runs: Sequence[SiteUse]) -> list[_Totals]:
    """Group blocks, whose addresses mean nothing in another ELF. Older results have no types."""
    typed = all(any(site.dtype for site in sites) for sites in runs)
    grouped: list[_Totals] = []
    for sites in runs:
        totals: dict[tuple[str, str], _Total] = defaultdict(_Total)
        for site in sites:
            total = totals[site.name, site.dtype if typed and site.dtype else ""]
            total.blocks += site.ops
            total.cycles += site.cycles
            total.critical += site.critical
        grouped.append(dict(totals))
    return grouped


def _opcode_table(old: _Totals, new: _Totals) -> Table:
    """List the groups that moved most, with the types of one opcode next to each other."""
    rows, moved = [], Counter[str]()
    for key in {**old, **new}:
        before, after = old.get(key, _Total()), new.get(key, _Total())
        cycles = round(before.cycles), round(after.cycles)
        change, critical = cycles[1] - cycles[0], round(after.critical - before.critical)
        if change or critical or before.blocks != after.blocks:
            rows.append((*key, before.blocks, after.blocks, *cycles, change, critical))
            moved[key[0]] += abs(change) + abs(critical)
    rank = {opcode: place for place, (opcode, _) in enumerate(moved.most_common(SHOWN))}
    shown = sorted((row for row in rows if row[0] in rank), key=lambda row: rank[row[0]])
    return Table("Cycles by opcode and data type", _COLUMNS, tuple(shown))


def _retyped(old: _Totals, new: _Totals) -> str:
    """Say which opcodes have changed one type for another."""
    changes: dict[str, list[str]] = defaultdict(list)
    for opcode in dict.fromkeys(opcode for opcode, _ in new):
        before, after = ({t for name, t in totals if name == opcode and t} for totals in (old, new))
        if before - after and after - before:
            gained, lost = (" and ".join(sorted(each)) for each in (after - before, before - after))
            changes[f"{gained} instead of {lost}"].append(opcode)
    return "".join(f"; {change} in {', '.join(opcodes)}" for change, opcodes in changes.items())


def _busy(result: Result) -> dict[str, float]:
    return {unit.name: unit.busy for unit in result.units}


def _critical(result: Result) -> dict[str, float]:
    """Key cycles by an op's name and rank among its namesakes, which survive shifted lines."""
    seen: Counter[tuple[str, str]] = Counter()
    cycles: dict[str, float] = defaultdict(float)
    for site in sorted(_sites(result), key=_place):
        seen[site.name, site.unit] += 1
        cycles[f"{site.name} #{seen[site.name, site.unit]} on {site.unit}"] = site.critical
    return cycles


def _place(site: SiteUse) -> tuple[int, int]:
    return site.location.line or 0, site.location.column or 0


def _moves(title: str, what: str, old: Mapping[str, float], new: Mapping[str, float]) -> Table:
    pairs = [(name, round(old.get(name, 0)), round(new.get(name, 0))) for name in {**old, **new}]
    rows = [
        (name, before, after, after - before) for name, before, after in pairs if after != before
    ]
    rows.sort(key=lambda row: -abs(row[3]))
    return Table(title, (what, "old", "new", "change"), tuple(rows[:SHOWN]))
