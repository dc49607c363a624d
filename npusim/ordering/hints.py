"""Gives each race in a core the edit that a repair would make, and joins races that share one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from npusim.base.finding import Finding, Insertion, MissingBarrier, MissingFlag
from npusim.base.location import Location
from npusim.base.text import plural
from npusim.isa.pto.program import PtoProgram
from npusim.ordering.model import Model
from npusim.ordering.outline import Position, Sync, position
from npusim.ordering.pending import Work
from npusim.ordering.placement import Remedy, Spot
from npusim.ordering.plan import Plan
from npusim.ordering.spans import Spans, is_blank
from npusim.ordering.spelling import spelt, style_at, style_of

_MAX_PLACES = 6
_Pair = tuple[Work, Work]


def is_inside_a_core(finding: Finding) -> bool:
    """Whether a finding is a race that a flag or a barrier between its two ops would cure."""
    return isinstance(finding.fix, MissingFlag | MissingBarrier) and bool(finding.fix.before)


def with_hints(findings: Sequence[Finding], model: Model, program: PtoProgram) -> list[Finding]:
    """Plan the sync for a run's races, and list them in the order in which they are reached.

    A race that the model does not show keeps its own hint.
    """
    races, findings = _pairs(findings, model), list(findings)
    unreported: dict[int, int] = {}
    for first, second in _exposed(Plan(model), seen=True):
        if (first, second) not in races and (known := races.get((second, first))) is not None:
            if known not in unreported:
                unreported[known] = len(findings)
                findings.append(_turned(findings[known], first, second))
            races[first, second] = unreported[known]
    wanted = [0] * len(model.works)
    for first, second in races:
        wanted[second.number] |= model.bits.at_any_age(1 << first.number)
    plan = Plan(model, wanted)
    uncured = set(_exposed(plan))
    plan.add()
    plan.number()
    uncured -= set(_exposed(plan))
    edits: dict[int, list[Remedy]] = defaultdict(list)
    owners: dict[int, int] = {}
    for remedy in plan.live():
        edits[own := races[remedy.first, remedy.second]].append(remedy)
        owners[own] = own
    for own, remedies in reversed(edits.items()):
        for remedy in remedies:
            with remedy.left_out():
                owners = {races[pair]: own for pair in _exposed(plan)} | owners
    for pair in (pair for pair in races if pair in uncured and edits):
        alike = (own for own, each in edits.items() if each[0].second.unit == pair[1].unit)
        owners.setdefault(races[pair], next(alike, next(iter(edits))))
    wording = _Wording(program)
    joined = [
        _joined(
            wording.mended(findings[own], remedies),
            [findings[n] for n in sorted(owners) if owners[n] == own != n],
        )
        for own, remedies in edits.items()
    ]
    rest = findings[: len(findings) - len(unreported)]
    return joined + [finding for number, finding in enumerate(rest) if number not in owners]


def _turned(race: Finding, first: Work, second: Work) -> Finding:
    """Word a race the other way round, which the sanitizer misses if one pipe runs far ahead."""
    earlier, later = race.locations[:2]
    message = (
        f"{second.unit} can start {second.item.operations[0].name} before {first.unit} has ended "
        f"an earlier {first.item.operations[0].name} ({earlier.brief}) on the same bytes"
    )
    places = later.labelled(f"{second.unit} starts it"), earlier.labelled(f"{first.unit} runs it")
    return Finding("race", race.severity, message, places)


def _pairs(findings: Sequence[Finding], model: Model) -> dict[_Pair, int]:
    """Find the earlier and the later work of each race, and give the race's number for them."""
    works: dict[tuple[Position, str], list[Work]] = defaultdict(list)
    for work in model.works:
        for each in work.item.positions:
            works[each, work.unit].append(work)
    pairs: dict[_Pair, int] = {}
    for number, finding in enumerate(findings):
        fix = finding.fix
        if isinstance(fix, MissingFlag | MissingBarrier) and is_inside_a_core(finding):
            units = (fix.source, fix.target) if isinstance(fix, MissingFlag) else (fix.pipe,) * 2
            second, first = map(position, finding.locations[:2])
            earlier, later = works[first, units[0]], works[second, units[1]]
            pairs = {(a, b): number for a in earlier for b in later} | pairs
    return pairs


def _exposed(plan: Plan, *, seen: bool = False) -> Iterator[_Pair]:
    for second, late in plan.hazards(seen=seen).items():
        yield from ((first, second) for first, _ in plan.model.bits.members(late))


class _Wording:
    """Puts remedies into words and into insertions, in the terms of one file."""

    def __init__(self, program: PtoProgram) -> None:
        self._style = style_of(program.text)
        self._spans = Spans(program)
        self._lines = None if program.is_joined else program.text.split("\n")

    def mended(self, finding: Finding, remedies: Sequence[Remedy]) -> Finding:
        """Give a race the fix and the hint for its remedies, of which it nearly always has one."""
        insertions = tuple(
            self._insertion(sync, spot)
            for remedy in remedies
            for sync, spot in zip(remedy.syncs, remedy.spots, strict=True)
        )
        remedy, first = remedies[0], finding.locations[1]
        before = _beside(remedy.wait, "before")
        fix: MissingFlag | MissingBarrier
        if remedy.set:
            after = _beside(remedy.set, "after")
            fix = MissingFlag(*remedy.pair, after, before, bool(remedy.loop), insertions=insertions)
        else:
            fix = MissingBarrier(remedy.syncs[0].pipe, first, before, insertions=insertions)
        return replace(finding, fix=fix, hint="; also ".join(map(self._hint, remedies)))

    def _insertion(self, sync: Sync, spot: Spot) -> Insertion:
        text, ops = spelt(sync, style_at(self._style, spot.item.location)), spot.item.operations
        is_before = spot.side == "before"
        if self._lines is None:  # A compiler prints one op on each line.
            return Insertion(ops[0].span[0] if is_before else ops[-1].span[1] + 1, text)
        line, offset = self._spans.start(ops[0]) if is_before else self._spans.end(ops[-1])
        content = self._lines[line - 1]
        if is_blank(content[:offset] if is_before else content[offset:]):
            return Insertion(line + (not is_before), text)
        return Insertion(line, text, offset + 1)

    def _hint(self, remedy: Remedy) -> str:
        op, wait = self._insertion(remedy.syncs[0], remedy.wait).text, self._place(remedy.wait)
        if remedy.set is None:
            return f"put {op} {wait}"
        if remedy.set != remedy.wait:
            hint = f"put {op} {self._place(remedy.set)}, and its pto.wait_flag {wait}"
        elif remedy.loop:
            hint = f"put the pto.wait_flag of {op}, and then that set, {wait}"
        else:
            hint = f"put {op} and then its pto.wait_flag {wait}"
        if remedy.loop:
            start, end = remedy.loop.operations[0].span[0], self._place(remedy.spots[-1])
            hint += (
                f"; it crosses iterations, so also set it before the loop at line {start}, "
                f"and wait for it {end}"
            )
        return hint

    def _place(self, spot: Spot) -> str:
        """Word a spot by its line, and by its op too if the line holds more."""
        line, _, column = self._insertion(Sync("barrier", ""), spot)
        if column is None:
            return f"{spot.side} line {line - (spot.side == 'after')}"
        op = spot.item.operations[0 if spot.side == "before" else -1]
        return f"{spot.side} {op.name}, at column {column} of line {line}"


def _beside(spot: Spot, side: str) -> Location:
    """Give the op or the line that a spot comes before, or that it comes after."""
    ops, where = spot.item.operations, spot.item.location
    line = ops[0].span[0] if spot.side == "before" else ops[-1].span[1]
    if spot.side != side:
        line += 1 if side == "before" else -1
    return where if where.line == line else Location(path=where.path, line=line)


def _joined(race: Finding, others: Sequence[Finding]) -> Finding:
    """Show as one the races that the edit for the first of them cures."""
    if not others:
        return race
    places = {where.line: where for each in (race, *others) for where in each.locations[::-1]}
    own = {where.line for where in race.locations}
    more = [where for line, where in places.items() if line not in own]
    return replace(
        race,
        severity="error" if any(each.severity == "error" for each in others) else race.severity,
        message=f"{race.message}; the same edit cures {plural(len(others), 'more race')}",
        locations=(*race.locations, *more)[:_MAX_PLACES],
        also_cured=tuple(replace(each, hint=None, fix=None) for each in others),
    )
