"""Findings and summaries for a terminal. Kernel text only ever reaches `rich` as plain `Text`."""

from collections.abc import Iterable, Sequence
from typing import IO

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as Grid
from rich.text import Text

from npusim.base.finding import Cell, Finding, Table
from npusim.base.location import Location
from npusim.core.profile import Profile
from npusim.core.result import Result
from npusim.report.tasks import critical_path, task_table
from npusim.report.text import printable, size_text

COLOURS = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
MAX_FINDINGS = 50
MAX_PLACES = 12
MAX_WAITS = 5
MAX_SOURCE_WIDTH = 110
PIPED_WIDTH = 200
BAR_WIDTH = 20

Part = str | tuple[str, str]


class Terminal:
    """Writes reports to a stream, in colour if it is a terminal and `NO_COLOR` is not set."""

    def __init__(self, file: IO[str], *, quiet: bool = False) -> None:
        self._is_screen = file.isatty()
        width = None if self._is_screen else PIPED_WIDTH
        self.console = Console(file=file, width=width, quiet=quiet, markup=False, highlight=False)

    def line(self, *parts: Part) -> None:
        """Print one line, made of texts and (text, style) pairs."""
        self.console.print(_styled(parts), soft_wrap=True)

    def prose(self, *parts: Part) -> None:
        """Print a line that a terminal breaks between words. A log keeps it whole, for grep."""
        self.console.print(_styled(parts), soft_wrap=not self._is_screen)

    def table(self, table: Table, indent: int = 2) -> None:
        """Print a titled table, with its numbers aligned to the right."""
        if table.title:
            self.line(" " * indent, (table.title, "bold"))
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for index, heading in enumerate(table.columns):
            numeric = all(_is_number(row[index]) for row in table.rows if row[index] is not None)
            justify: JustifyMethod = "right" if numeric else "left"
            grid.add_column(Text(printable(heading)), justify=justify, overflow="fold")
        for row in table.rows:
            grid.add_row(*[Text(_cell(value)) for value in row])
        options = self.console.options.update_width(max(self.console.width - indent, 20))
        for segments in self.console.render_lines(grid, options, pad=False):
            text = Text.assemble(" " * indent, *[(s.text, s.style or "") for s in segments])
            text.rstrip()
            self.console.print(text, soft_wrap=True)

    def findings(self, findings: Sequence[Finding]) -> None:
        """Print each finding with its source lines, evidence and hint."""
        for finding in findings[:MAX_FINDINGS]:
            colour = COLOURS[finding.severity]
            times = f" ({finding.count:,} times)" if finding.count > 1 else ""
            self.prose(
                (f"{finding.severity}[{finding.kind}]", colour), ": ", finding.message, times
            )
            gutter = max((len(str(each.line or 0)) for each in finding.locations), default=0)
            for location in finding.locations[:MAX_PLACES]:
                self._excerpt(location, colour, gutter)
            if (hidden := len(finding.locations) - MAX_PLACES) > 0:
                self.line(f"  ... and {hidden:,} more, which are in the output of --json")
            for table in finding.tables:
                self.line()
                self.table(table)
            if finding.hint:
                if finding.tables:
                    self.line()
                self.prose(("  help", "bold"), ": ", finding.hint)
            self.line()
        if len(findings) > MAX_FINDINGS:
            self.line(f"{len(findings) - MAX_FINDINGS} more findings are in the output of --json")

    def _excerpt(self, where: Location, colour: str, gutter: int) -> None:
        label = where.label or ""
        if where.line is None or where.text is None:
            self.line(("  --> ", "blue"), "  ".join(filter(None, [str(where), where.text, label])))
        else:
            offset = (where.column or 1) - where.text_column
            source, start = _window(where.text.replace("\t", " "), offset)
            carets = "^" * max(1, cell_len(source[start : start + where.length]))
            self.line(("  --> ", "blue"), str(where))
            self.line((f"  {where.line:{gutter}} | ", "blue"), source)
            underline = " " * cell_len(source[:start]) + f"{carets} {label}".rstrip()
            self.line((f"  {'':{gutter}} | ", "blue"), (underline, colour))
        if where.origin:
            self.line(("      from ", "blue"), where.origin)

    def result(self, result: Result, *, sanitized: bool = False) -> None:
        """Print the kernel's output, the findings, and where the time and the buffers went."""
        if result.output:
            self.line(result.output.removesuffix("\n"))
        self.findings(result.findings)
        self._headline(result, race_caveat(result.findings) if sanitized else "")
        if result.tasks:
            self.line()
            self.table(task_table(result))
            if path := critical_path(result):
                self.line()
                self.prose(path)
        if result.units:
            self.line()
            self.table(_unit_table(result))
        if result.buffers:
            self.line()
            rows = [
                (name.upper(), size_text(peak), size_text(size), f"{peak / size:.0%}")
                for name, peak, size in result.buffers
            ]
            self.table(Table("", ("buffer", "peak", "size", "used"), tuple(rows)))
        if result.profile:
            self._profile(result, result.profile)

    def _profile(self, result: Result, profile: Profile) -> None:
        waits = sorted(profile.sites, key=lambda site: -site.waited)[:MAX_WAITS]
        rows = [
            (result.brief(site.location), site.name, site.unit, round(site.waited), site.waited_for)
            for site in waits
            if site.waited >= 1
        ]
        if rows:
            self.line()
            columns = ("where", "op", "unit", "cycles", "for")
            self.table(Table("Longest waits on the critical path", columns, tuple(rows)))
        self.line()
        self.prose(profile.verdict)

    def _headline(self, result: Result, caveat: Part) -> None:
        outcome = "failed" if result.status == "ok" and result.verdict_code else result.status
        facts = [] if result.exit_code is None else [f"exit code {result.exit_code}"]
        if result.cycles is not None:
            facts.append(f"{result.cycles:,} cycles")
            facts.append(f"{result.time_us:,.2f} us at {result.clock_mhz:g} MHz")
        if result.launch_cycles:
            facts.append(f"{result.launch_cycles:,} cycles of it launch")
        if result.drain_cycles is not None:
            facts.append(f"engines drained at cycle {result.drain_cycles:,}")
        colour = "bold red" if result.verdict_code else "bold green"
        rest = "".join(f", {fact}" for fact in facts)
        self.prose(f"{result.kernel} on {result.machine}: ", (outcome, colour), caveat, rest)


def race_caveat(findings: Iterable[Finding], *, looked: bool = True) -> Part:
    """Word, for the headline of a check, the races that it could not have found."""
    if not looked:
        return ", races not checked", COLOURS["warning"]
    if any(finding.kind == "auto-sync" for finding in findings):
        return ", races inside a core not checked", COLOURS["warning"]
    return ""


def _styled(parts: Iterable[Part]) -> Text:
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*[(printable(words), style) for words, style in pairs])


def _unit_table(result: Result) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for unit in result.units:
        busy, stalled = result.shares(unit)
        rows.append((unit.name, unit.ops, f"{busy:.1%}", f"{stalled:.1%}", _bar(busy)))
    return Table("", ("unit", "ops", "busy", "stalled", ""), tuple(rows))


def _bar(share: float) -> str:
    return "#" * round(min(share, 1) * BAR_WIDTH)


def _window(source: str, start: int) -> tuple[str, int]:
    """Cut a source line to what fits around a position, and give that position within the cut."""
    skip = min(len(source) - len(source.lstrip()), start)
    if start - skip > MAX_SOURCE_WIDTH * 2 // 3:
        skip = start - MAX_SOURCE_WIDTH // 3
        source = source[:skip] + "..." + source[skip + 3 :]
    shown = source[skip:].rstrip()
    ellipsis = "..." if len(shown) > MAX_SOURCE_WIDTH else ""
    return shown[:MAX_SOURCE_WIDTH] + ellipsis, start - skip


def _is_number(value: Cell) -> bool:
    return isinstance(value, int | float) or str(value).endswith(("%", " B", "iB"))


def _cell(value: Cell) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else printable(value)
