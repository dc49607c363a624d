"""Says where each core stood when the user stopped a run."""

from collections import defaultdict
from collections.abc import Sequence

from npusim.base.finding import Cell, Finding, Table
from npusim.base.location import Location
from npusim.core.launch import Progress, Stall
from npusim.core.op import Core, Op
from npusim.core.sync import Poll, Wait

MAX_ROWS = 40


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. It stays a `KeyboardInterrupt`, so that it still stops a script."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.findings = [finding]


def standing(progress: Progress, cores: Sequence[Core], stalls: Sequence[Stall]) -> Finding:
    """Make the note for an interrupted run, with a row for each place that some cores are at."""
    heads: dict[Core, list[Op]] = defaultdict(list)
    for stall in stalls:
        heads[stall.core] += stall.queue[:1]
    groups: dict[tuple[str, str, str], list[Core]] = defaultdict(list)
    for core in cores:
        places = [(op.unit, op.site.location.brief, _doing(op)) for op in heads[core]]
        if position := core.position():
            places.append(("program", position.brief, _source(position)))
        for place in places or [("program", "", "running" if core.issued else "no op yet")]:
            groups[place].append(core)
    rows: list[tuple[Cell, ...]] = [(_named(group), *place) for place, group in groups.items()]
    title = f"the first {MAX_ROWS} of {len(rows)} places" if len(rows) > MAX_ROWS else ""
    table = Table(title, ("core", "unit", "at", "doing"), tuple(rows[:MAX_ROWS]))
    return Finding("interrupted", "note", f"stopped after {progress}", tables=(table,))


def _doing(op: Op) -> str:
    if isinstance(op, Wait | Poll) and not op.done:
        return f"waiting for {op.awaited if isinstance(op, Poll) else op.detail()}"
    return op.site.name


def _source(position: Location) -> str:
    return " ".join((position.text or "").split())[:60]


def _named(cores: Sequence[Core]) -> str:
    return cores[0].name + (f" and {len(cores) - 1} more" if len(cores) > 1 else "")
