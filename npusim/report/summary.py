"""Words a result. The terminal and the HTML report both draw this, so they cannot differ."""

from collections.abc import Iterable
from typing import NamedTuple

from npusim.base.finding import Cell, Finding, Table
from npusim.core.profile import Cause, Profile, Traffic
from npusim.core.result import Result
from npusim.report.tasks import critical_path, task_table
from npusim.report.text import printable, size_text

MAX_WAITS = 5
BAR_WIDTH = 20


class Headline(NamedTuple):
    """The parts of a result's first line. They read as a sentence when they are joined."""

    subject: str
    outcome: str
    caveat: str
    facts: str


def headline(result: Result, *, sanitized: bool = False) -> Headline:
    """Say what ran, how it ended and how long it took."""
    outcome = "failed" if result.status == "ok" and result.verdict_code else result.status
    facts = [] if result.exit_code is None else [f"exit code {result.exit_code}"]
    if result.cycles is not None:
        facts.append(f"{result.cycles:,} cycles")
        facts.append(f"{result.time_us:,.2f} us at {result.clock_mhz:g} MHz")
    if result.launch_cycles:
        facts.append(f"{result.launch_cycles:,} cycles of it launch")
    if result.drain_cycles is not None:
        facts.append(f"engines drained at cycle {result.drain_cycles:,}")
    return Headline(
        f"{result.kernel} on {result.machine}: ",
        outcome,
        unchecked_races(result.findings) if sanitized else "",
        "".join(f", {fact}" for fact in facts),
    )


def unchecked_races(findings: Iterable[Finding], *, looked: bool = True) -> str:
    """Word, for the headline of a check, the races that it could not have found."""
    if not looked:
        return ", races not checked"
    if any(finding.kind == "auto-sync" for finding in findings):
        return ", races inside a core not checked"
    return ""


def sections(result: Result) -> dict[str, Table | str]:
    """Give the tables and paragraphs that follow the headline, in order and by name."""
    parts: dict[str, Table | str] = {}
    if result.tasks:
        parts["tasks"] = task_table(result)
        if path := critical_path(result):
            parts["task path"] = path
    if result.units:
        parts["units"] = _unit_table(result)
    if result.buffers:
        parts["buffers"] = _buffer_table(result)
    if result.traffic:
        parts["traffic"] = _traffic(result.traffic)
    if result.profile:
        if (waits := _wait_table(result, result.profile)).rows:
            parts["waits"] = waits
        parts["verdict"] = result.profile.verdict
        for number, cause in enumerate(result.profile.causes, 1):
            parts[f"cause {number}"] = cause_text(cause)
        if (remedies := _remedy_table(result.profile)).rows:
            parts["remedies"] = remedies
    return parts


def cause_text(cause: Cause) -> str:
    """Word a cause of a run's time, and what to change."""
    return f"slow[{cause.kind}]: {cause.message}\n  help: {cause.hint}"


def _traffic(traffic: Traffic) -> str:
    read, written = size_text(traffic.read_bytes), size_text(traffic.written_bytes)
    text = f"GM traffic: {read} read and {written} written, at {_rate(traffic.gb_per_s)}."
    if traffic.l2_hit_rate is not None:
        text += f" The L2 hit rate is {traffic.l2_hit_rate:.0%}."
    if traffic.hbm_bytes:
        rate = _rate(traffic.hbm_gb_per_s or 0)
        text += f" HBM moves {size_text(traffic.hbm_bytes)}, at {rate}."
    return text


def _rate(gb_per_s: float) -> str:
    return f"{gb_per_s:,.0f} GB/s" if gb_per_s >= 10 else f"{gb_per_s:.2g} GB/s"


def _remedy_table(profile: Profile) -> Table:
    rows = [
        (cause.kind, f"{remedy.speedup:.2f}x", remedy.cycles, remedy.change)
        for cause in profile.causes
        if (remedy := cause.remedy)
    ]
    title = "Remedies, each simulated by itself"
    return Table(title, ("cause", "gain", "cycles", "change"), tuple(rows))


def _unit_table(result: Result) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for unit in result.units:
        busy, stalled = result.shares(unit)
        rows.append((unit.name, unit.ops, f"{busy:.1%}", f"{stalled:.1%}", _bar(busy)))
    return Table("", ("unit", "ops", "busy", "stalled", ""), tuple(rows))


def _bar(share: float) -> str:
    return "#" * round(min(share, 1) * BAR_WIDTH)


def _buffer_table(result: Result) -> Table:
    rows = [
        (name.upper(), size_text(peak), size_text(size), f"{peak / size:.0%}")
        for name, peak, size in result.buffers
    ]
    return Table("", ("buffer", "peak", "size", "used"), tuple(rows))


def _wait_table(result: Result, profile: Profile) -> Table:
    waits = sorted(profile.sites, key=lambda site: -site.waited)[:MAX_WAITS]
    rows = [
        (result.brief(site.location), site.name, site.unit, round(site.waited), site.waited_for)
        for site in waits
        if site.waited >= 1
    ]
    columns = ("where", "op", "unit", "cycles", "for")
    return Table("Longest waits on the critical path", columns, tuple(rows))


def is_numeric(table: Table, column: int) -> bool:
    """Whether a column holds only numbers, shares or sizes, and so is aligned to the right."""
    values = [row[column] for row in table.rows if row[column] is not None]
    return all(isinstance(v, int | float) or str(v).endswith(("%", " B", "iB")) for v in values)


def cell_text(value: Cell) -> str:
    """Word one cell of a table."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else printable(value)
