"""Findings and summaries for a terminal. Kernel text only ever reaches `rich` as plain `Text`."""

from collections.abc import Iterable, Sequence
from typing import IO

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as Grid
from rich.text import Text

from npusim.base.finding import Finding, Table
from npusim.base.location import Location
from npusim.core.result import Result
from npusim.report.summary import cell_text, headline, is_numeric, sections, unchecked_races
from npusim.report.text import printable

COLOURS = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
MAX_FINDINGS = 50
MAX_PLACES = 12
MAX_SOURCE_WIDTH = 110
PIPED_WIDTH = 200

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
            justify: JustifyMethod = "right" if is_numeric(table, index) else "left"
            grid.add_column(Text(printable(heading)), justify=justify, overflow="fold")
        for row in table.rows:
            grid.add_row(*[Text(cell_text(value)) for value in row])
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
        subject, outcome, caveat, facts = headline(result, sanitized=sanitized)
        colour = "bold red" if result.verdict_code else "bold green"
        self.prose(subject, (outcome, colour), (caveat, COLOURS["warning"]), facts)
        for section in sections(result).values():
            self.line()
            if isinstance(section, Table):
                self.table(section)
            else:
                self.prose(section)


def race_caveat(findings: Iterable[Finding], *, looked: bool = True) -> Part:
    """Colour the part of a check's headline that names the races it could not have found."""
    return unchecked_races(findings, looked=looked), COLOURS["warning"]


def _styled(parts: Iterable[Part]) -> Text:
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*[(printable(words), style) for words, style in pairs])


def _window(source: str, start: int) -> tuple[str, int]:
    """Cut a source line to what fits around a position, and give that position within the cut."""
    skip = min(len(source) - len(source.lstrip()), start)
    if start - skip > MAX_SOURCE_WIDTH * 2 // 3:
        skip = start - MAX_SOURCE_WIDTH // 3
        source = source[:skip] + "..." + source[skip + 3 :]
    shown = source[skip:].rstrip()
    ellipsis = "..." if len(shown) > MAX_SOURCE_WIDTH else ""
    return shown[:MAX_SOURCE_WIDTH] + ellipsis, start - skip
