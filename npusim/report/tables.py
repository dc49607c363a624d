"""CSV files, including the two that msprof's simulator mode writes."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from npusim.core.result import Result
from npusim.report.files import replacing
from npusim.report.text import spreadsheet_cell

MSPROF_SUFFIXES = ("_instr_exe.csv", "_code_exe.csv")
_MSPROF_PIPES = {"S": "SCALAR", "V": "VECTOR", "M": "CUBE", "FIX": "FIXP"}
"""The pipes that msprof has other names for."""


def write_csv(target: str | Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table to a CSV file, with cells that no spreadsheet takes for formulas."""
    with replacing(target) as file:
        csv.writer(file).writerows(map(spreadsheet_cell, row) for row in [columns, *rows])


def write_msprof(prefix: str, result: Result) -> None:
    """Write msprof's tables of cycles by instruction and by source line, over all cores."""
    sites = sorted(result.profile.sites if result.profile else [], key=lambda site: -site.cycles)
    lines: dict[str, tuple[int, float]] = defaultdict(lambda: (0, 0))
    instructions = []

    def spent(cycles: float) -> tuple[int, float]:
        return round(cycles), round(cycles / result.clock_mhz, 3)

    for name, where, unit, ops, cycles, *_ in sites:
        code = f"{where.path}:{where.line}" if where.pc is None else str(where)
        address, pipe = where.line if where.pc is None else where.pc, unit.split()[-1]
        pipe = _MSPROF_PIPES.get(pipe, pipe.upper())
        instructions.append((name, address, pipe, ops, *spent(cycles), code))
        lines[code] = lines[code][0] + ops, lines[code][1] + cycles
    totals = ("call_count", "cycles", "running_time(us)")
    by_instruction, by_line = (prefix + suffix for suffix in MSPROF_SUFFIXES)
    write_csv(by_instruction, ("instr", "addr", "pipe", *totals, "detail"), instructions)
    rows = [(code, ops, *spent(cycles)) for code, (ops, cycles) in lines.items()]
    write_csv(by_line, ("code", *totals), rows)
