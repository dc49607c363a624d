"""The timeline in the Kanata log format, version 4, which the Konata pipeline viewer reads."""

from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

from npusim.core.result import Result, Span
from npusim.report.files import replacing


def write_konata(target: str | Path, result: Result) -> None:
    """Write a log with a row for each op: a `wait` stage from its issue, then one for its unit."""
    order = sorted(range(len(result.timeline)), key=lambda index: result.timeline[index].issued)
    rows = {index: row for row, index in enumerate(order)}
    cores = dict.fromkeys(sorted(span.core for span in result.timeline))
    threads = {core: number for number, core in enumerate(cores)}
    commands = [
        command
        for index in order
        for command in _commands(result.timeline[index], index, rows, threads)
    ]
    with replacing(target) as file:
        file.write("Kanata\t0004\nC=\t0\n")
        now = 0
        for cycle, fields in sorted(commands, key=itemgetter(0)):
            if cycle > now:
                file.write(f"C\t{cycle - now}\n")
                now = cycle
            file.write("\t".join(map(str, fields)) + "\n")


def _commands(
    span: Span, index: int, rows: dict[int, int], threads: dict[str, int]
) -> Iterator[tuple[int, tuple[str | int, ...]]]:
    row, issued = rows[index], round(span.issued)
    start = max(round(span.start), issued)
    yield issued, ("I", row, row, threads[span.core])
    yield issued, ("L", row, 0, " ".join(f"{span.location}: {span.name} {span.detail}".split()))
    yield issued, ("S", row, 0, "wait")
    yield start, ("S", row, 0, span.unit)
    for earlier in span.waited_for:
        yield start, ("W", row, rows[earlier], 0)
    yield max(round(span.end), start), ("R", row, row, 0)
