"""Runs a repaired kernel under the sanitizer, and compares its bytes with the original's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from npusim.api.kernel import Kernel
from npusim.api.trial import Run, Trial
from npusim.base.finding import Finding, MissingBarrier, MissingFence
from npusim.base.location import Location
from npusim.core.result import Result
from npusim.repair.cases import Case

_OF_SYNC = ("race", "deadlock", "event-collision", "leftover-flag", "diff")
_INSIDE_A_CORE = ("flag ", "buffer id ")
"""How the findings on a core's own flags and buffer ids begin."""
_LINE = re.compile(r"(?<=\bline )\d+")


@dataclass(frozen=True)
class Proof:
    """What the runs of a repaired kernel showed. Its findings point into the original text."""

    results: list[Result]
    findings: list[Finding]

    @property
    def faults(self) -> tuple[int, int]:
        """How many errors, and how many warnings, other sync might remove."""
        grades = [each.severity for each in self.findings if each.kind in _OF_SYNC]
        return grades.count("error"), grades.count("warning")


def refutes(finding: Finding) -> bool:
    """Whether a finding shows that sync is still wrong. Other errors are the kernel's own."""
    is_of_sync = finding.kind in _OF_SYNC or finding.message.startswith(_INSIDE_A_CORE)
    return is_of_sync and finding.severity == "error"


def prove(
    kernel: Kernel, cases: Sequence[Case], origins: Sequence[int], options: Mapping[str, Any]
) -> Proof:
    """Run each case. Of those that npusim made up, only what sync inside a core can cure counts."""
    results, findings = [], list[Finding]()
    for case in cases:
        run = Trial(kernel, case.args, dict(options)).run((), sanitize=True, sync="explicit")
        found = [_graded(each) for each in run.result.findings]
        if run.result.status == "ok" and not any(each.kind == "race" for each in found):
            found += _differences(case, run)
        if case.change:
            found = [
                replace(each, message=f"with {case.change}, {each.message}")
                for each in found
                if each.fix or each.kind == "deadlock" or each.message.startswith(_INSIDE_A_CORE)
            ]
        results.append(run.result)
        findings += (_in_original(each, origins) for each in found)
    return Proof(results, findings)


def _graded(finding: Finding) -> Finding:
    """Make an error of a flag that is left raised, since a repair promises that none is."""
    is_left = finding.kind == "leftover-flag" and finding.message.startswith(_INSIDE_A_CORE)
    return replace(finding, severity="error") if is_left else finding


def _differences(case: Case, run: Run) -> Iterator[Finding]:
    meant = case.meant
    changed = [n for n, array in meant.memory.items() if array.tobytes() != run.memory[n].tobytes()]
    summed = _summed(case) if changed else set()
    if unsure := [name for name in changed if name in summed]:
        message = f"atomic sums come in no fixed order, so {', '.join(unsure)} was not compared"
        yield Finding("diff", "note", message)
    changed = [name for name in changed if name not in unsure]
    changed += ["what it prints"] if _printed(meant) != _printed(run) else []
    if changed:
        message = f"in time, the repaired kernel gives other values in {', '.join(changed)}"
        yield Finding("diff", "error", message, hint="npusim diff shows the read that differs")


def _printed(run: Run) -> list[str]:
    """Give a run's output in no order, and without the line numbers that edits move."""
    return sorted(_LINE.sub("", run.result.output).splitlines())


def _summed(case: Case) -> set[str]:
    """Name the buffers that atomic ops update."""
    events = (event for events in case.recorder.events.values() for event in events)
    atomics = (access for event in events for access in event.footprint if access.kind == "atomic")
    buffers = {each.name for access in atomics if (each := access.space.below(access.address))}
    return {name for each in buffers for name in each.split(" and ")}


def _in_original(finding: Finding, origins: Sequence[int]) -> Finding:
    """Renumber a finding's lines from the repaired text to the file that the user has."""

    def number(line: int) -> int:
        return origins[line - 1] if 0 < line <= len(origins) else line

    def words(text: Any) -> Any:
        is_text = isinstance(text, str)
        return _LINE.sub(lambda match: str(number(int(match[0]))), text) if is_text else text

    def place(where: Location) -> Location:
        return replace(where, line=where.line and number(where.line), label=words(where.label))

    fix = finding.fix
    if isinstance(fix, MissingFence):
        fix = replace(fix, after=place(fix.after), before=place(fix.before))
    else:
        fix = (
            MissingBarrier(fix.pipe, place(fix.after)) if isinstance(fix, MissingBarrier) else None
        )
    return replace(
        finding,
        message=words(finding.message),
        locations=tuple(map(place, finding.locations)),
        hint=words(finding.hint),
        tables=tuple(
            replace(table, rows=tuple(tuple(map(words, row)) for row in table.rows))
            for table in finding.tables
        ),
        fix=fix,
    )
