"""Plans a repair, proves it, and plans again for what the proof still finds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from os import PathLike
from typing import Any, NamedTuple

from npusim.api.argument_specs import complete
from npusim.api.kernel import Kernel
from npusim.api.load import load, loads
from npusim.api.recording import record
from npusim.api.session import graded, make_options
from npusim.api.telling import telling_arguments
from npusim.api.trial import Trial
from npusim.api.unchecked import made_up_note
from npusim.base.errors import DeadlockError, Error, ExitCode, InputError, KernelError
from npusim.base.finding import Finding, MissingFence
from npusim.base.location import Location
from npusim.base.text import decode
from npusim.core.op import SCALAR
from npusim.core.result import Result
from npusim.isa.pto.program import PtoProgram
from npusim.isa.pto.translate.entry import find_roles, has_explicit_sync
from npusim.memory.host import as_argument
from npusim.ordering.model import Model, outline_of
from npusim.ordering.placement import RemedyKey, holds_up_more
from npusim.ordering.plan import Plan
from npusim.ordering.recorded import Recorder
from npusim.repair.between_cores import Link, links_for, require
from npusim.repair.cases import Case, small_trip_cases
from npusim.repair.notes import irregular_note, unrun_note
from npusim.repair.proof import Proof, prove, refutes
from npusim.repair.source import Edited, Source, SyncOp
from npusim.repair.writing import write

_MAX_ATTEMPTS = 24
"""How many plans are tried for the races that only a proof shows."""
_MAX_MOVES = 12
"""How many are tried to save cycles."""
_NEAR_IDEAL, _WORTHWHILE = 1.03, 0.005
_OWN_OPTIONS = ("timing", "sanitize", "trace", "explain", "suppress", "strict", "check")


@dataclass(frozen=True, kw_only=True)
class Repair:
    """A kernel with its sync repaired, and what the proof of that found."""

    original: str
    text: str
    """The repaired kernel, with the original's line ends."""
    data: bytes
    """The same in the original's encoding, with its byte-order mark if it had one."""
    added: list[SyncOp]
    removed: list[SyncOp]
    origins: list[int]
    """The original's line for each line of the text. An added line has that of its neighbour."""
    findings: list[Finding]
    """What is still wrong, and what could not be checked. Their lines are the original's."""
    before: Result | None
    """A timed run of the original, or None: under ideal sync if it needs flags and has none."""
    after: Result
    """The sanitized run of the repaired kernel on the first set of arguments."""
    runs: int
    """How many sets of arguments the proof ran, with those for small trip counts."""

    @property
    def proved(self) -> bool:
        """Whether every run ended, with no race, no flag left and the same bytes."""
        return self.after.status == "ok" and not any(map(refutes, self.findings))

    @property
    def verdict_code(self) -> ExitCode:
        """The exit code of the command line, which is 0 only if no error is left."""
        errors = {each.kind for each in self.findings if each.severity == "error"}
        if self.after.status == "deadlock" or "deadlock" in errors:
            return ExitCode.DEADLOCK
        return ExitCode.WRONG if errors or self.after.status != "ok" else ExitCode.CLEAN

    def diff(self, name: str | None = None) -> str:
        """Give the edit as a unified diff, in which the repaired file is called `name`."""
        old, new = (
            decode(each.encode(errors="replace")).removesuffix("\n").split("\n")
            for each in (self.original, self.text)
        )
        # Each line is tagged with its origin, since unrolled code would otherwise match anywhere.
        old = [f"{number}:{line}" for number, line in enumerate(old, 1)]
        new = [f"{number}:{line}" for number, line in zip(self.origins, new, strict=False)]
        lines = unified_diff(
            old, new, self.after.kernel, name or self.after.kernel, n=1, lineterm=""
        )
        return "".join(re.sub(r"(?<=^[-+ ])\d+:", "", line) + "\n" for line in lines)


def repair_sync(
    kernel: Kernel | str | PathLike[str],
    *args: Any,
    also: Sequence[Sequence[Any]] = (),
    **options: Any,
) -> Repair:
    """Add the flags and barriers that a `.pto` kernel lacks, and remove those it does not need.

    `also` lists further sets of arguments, and the other keywords are those of `Kernel.run`. The
    arrays are left as they were given, and if there are none, arguments are made up. An error that
    is left raises `KernelError`, unless `check` is False.
    """
    loaded = kernel if isinstance(kernel, Kernel) else load(kernel)
    if not isinstance(also, Sequence) or not all(isinstance(each, list | tuple) for each in also):
        raise InputError("also must be a list, with a list of arguments for each further run")
    sets, made_up = [[*map(as_argument, each)] for each in (args, *also)], dict[int, str]()
    if not args:
        require_pto(loaded)
        sets[0], made_up = complete(loaded.program, loaded.machine, make_options(options), {})
    return repair_with(loaded, sets, made_up, options)


def require_pto(kernel: Kernel) -> PtoProgram:
    """Give a kernel's program, or refuse one that has no flags to repair."""
    if not isinstance(kernel.program, PtoProgram):
        hint = "Linx hardware orders its own blocks"
        raise InputError(f"{kernel.path} is no `.pto` kernel, so it has no sync", hint=hint)
    return kernel.program


def repair_with(
    kernel: Kernel,
    sets: Sequence[Sequence[Any]],
    made_up: Mapping[int, str],
    options: Mapping[str, Any],
) -> Repair:
    """Do what `repair_sync` does, given the spec of each default in the first set, by position."""
    program, chosen = require_pto(kernel), make_options(options)
    if not chosen.values:
        raise InputError("a repair is proved by its values, so it cannot do without them")
    plain = {name: value for name, value in options.items() if name not in _OWN_OPTIONS}
    parameters = program.parameters(chosen)
    first, made_up = telling_arguments(
        parameters,
        sets[0],
        made_up,
        lambda args, observers: Trial(kernel, args, plain).functional(*observers).result,
    )
    search = _Search(kernel, [first, *sets[1:]], plain)
    best = search.best()
    edited, after = best.edited, best.proof.results[0]
    notes = [*unrun_note(search.cases), *irregular_note(best.irregular)]
    notes += made_up_note(parameters, made_up)
    repair = Repair(
        original=Source(kernel.source, program).text,
        text=edited.text,
        data=edited.data,
        added=edited.added,
        removed=edited.removed,
        origins=edited.origins,
        findings=graded([*best.proof.findings, *notes], chosen),
        before=search.timed(chosen.sync if edited.added else "explicit")
        if edited.added or edited.removed
        else after,
        after=after,
        runs=len(search.cases),
    )
    if chosen.check and repair.verdict_code:
        hung = repair.verdict_code == ExitCode.DEADLOCK
        raise (DeadlockError if hung else KernelError).of(repair.findings or after.findings)
    return repair


class _Terms(NamedTuple):
    """What a plan is asked for, besides removing the hazards that it can see."""

    trims: bool = True
    fences: tuple[MissingFence, ...] = ()
    links: tuple[Link, ...] = ()
    in_arms: bool = True
    sunk: tuple[tuple[RemedyKey, int], ...] = ()


class _Attempt(NamedTuple):
    terms: _Terms
    edited: Edited
    proof: Proof
    irregular: list[Location]
    """The kernel's flags that balance in the runs, though the text alone does not show that."""
    depths: dict[RemedyKey, int]
    """How many levels each new flag could sink into a loop or a branch."""
    flags_in_arms: int

    @property
    def cycles(self) -> int:
        return (self.proof.results[0].cycles or 0) - self.proof.results[0].launch_cycles


class _Search:
    """Records the kernel once, and makes plans from that."""

    def __init__(
        self, kernel: Kernel, sets: Sequence[Sequence[Any]], options: Mapping[str, Any]
    ) -> None:
        self._kernel, self._options = kernel, options
        self._program = require_pto(kernel)
        self._entry = make_options(options).entry
        self.cases = [Case(*record(kernel, args, options)) for args in sets]
        for result in (case.meant.result for case in self.cases):
            if result.status != "ok":  # No flag or barrier changes what program order does.
                raise (DeadlockError if result.status == "deadlock" else KernelError).of(
                    result.findings
                )
        outline = outline_of(self._program, self._entry, kernel.machine, self._recorders)
        self.cases += small_trip_cases(kernel, self.cases[0], outline, options)
        self._timed: dict[str | None, Result | None] = {}
        self._proofs: dict[bytes, Proof] = {}

    @property
    def _recorders(self) -> list[Recorder]:
        return [case.recorder for case in self.cases]

    def best(self) -> _Attempt:
        """Try other terms for as long as they leave fewer faults."""
        best, tried = self._attempt(_Terms()), {_Terms()}
        while any(best.proof.faults) and len(tried) < _MAX_ATTEMPTS:
            terms = next((each for each in _other_terms(best) if each not in tried), None)
            if terms is None:
                break
            tried.add(terms)
            attempt = self._attempt(terms)
            if attempt.proof.faults < best.proof.faults or terms.fences != best.terms.fences:
                best = attempt
        may_improve = (best.depths or best.flags_in_arms) and not best.proof.faults[0]
        return self._tuned(best) if may_improve else best

    def _tuned(self, best: _Attempt) -> _Attempt:
        """Move flags out of branches to save ops, or further in to come nearer to ideal sync.

        A wait before a loop or a branch serves all of it, but also holds up its pipe's other work.
        """
        ideal = self.timed("auto")
        floor = (ideal.cycles or 0) - ideal.launch_cycles if ideal else best.cycles
        if best.flags_in_arms:
            lifted = self._attempt(best.terms._replace(in_arms=False))
            is_fast = lifted.cycles <= max(best.cycles, _NEAR_IDEAL * floor)
            is_short = len(lifted.edited.added) < len(best.edited.added)
            if is_fast and is_short and lifted.proof.faults <= best.proof.faults:
                best = lifted
        keys = sorted(best.depths, key=lambda key: key[0][1] != SCALAR)
        moves = [(key, levels) for key in keys for levels in range(1, best.depths[key] + 1)]
        for key, levels in moves[:_MAX_MOVES]:
            if best.cycles <= _NEAR_IDEAL * floor:
                break
            sunk = dict(best.terms.sunk) | {key: levels}
            attempt = self._attempt(best.terms._replace(sunk=tuple(sunk.items())))
            is_faster = attempt.cycles < best.cycles - _WORTHWHILE * floor
            best = attempt if is_faster and attempt.proof.faults <= best.proof.faults else best
        return best

    def timed(self, sync: str | None) -> Result | None:
        """Time the original kernel on the first arguments, unless it cannot run that way."""
        if sync is None:
            roles = find_roles(self._program.module, self._entry, self._kernel.machine)
            is_bare = not any(has_explicit_sync(self._program.module, r.function) for r in roles)
            sync = "auto" if is_bare else None
        if sync not in self._timed:
            trial = Trial(self._kernel, self.cases[0].args, dict(self._options))
            try:
                self._timed[sync] = trial.run((), timing=True, sync=sync).result
            except Error:  # A race can send it anywhere.
                self._timed[sync] = None
        return self._timed[sync]

    def _attempt(self, terms: _Terms) -> _Attempt:
        kernel, recorders = self._kernel, self._recorders
        outline = outline_of(self._program, self._entry, kernel.machine, recorders)
        plan = Plan(Model(outline, recorders), sunk=dict(terms.sunk), in_arms=terms.in_arms)
        for link in terms.links:
            require(plan, link)
        plan.mend()
        plan.add()
        plan.shorten()
        if terms.trims:
            plan.trim()
        plan.number()
        edited = write(kernel.source, self._program, outline, terms.fences)
        if edited.data not in self._proofs:
            if edited.data != kernel.source:
                kernel = loads(decode(edited.data), kernel.machine, name=str(kernel.path))
            self._proofs[edited.data] = prove(kernel, self.cases, edited.origins, self._options)
        irregular = [s.operation.location for s in outline.syncs() if s.operation and not s.regular]
        in_arms = sum(remedy.is_in_arm for remedy in plan.live())
        early = (remedy for remedy in plan.live() if holds_up_more(remedy, plan.model))
        depths = {remedy.key: len(remedy.deeper) for remedy in early}
        return _Attempt(terms, edited, self._proofs[edited.data], irregular, depths, in_arms)


def _other_terms(attempt: _Attempt) -> Iterator[_Terms]:
    terms, findings = attempt.terms, attempt.proof.findings
    if fences := _fences(findings):
        yield terms._replace(fences=terms.fences + fences)
    if attempt.edited.removed:
        yield terms._replace(trims=False)
    for link in links_for(findings):
        yield terms._replace(links=(*terms.links, link))


def _fences(findings: Sequence[Finding]) -> tuple[MissingFence, ...]:
    """Choose among the missing fences those that no earlier one makes needless."""
    missing = [each.fix for each in findings if isinstance(each.fix, MissingFence)]
    chosen: list[MissingFence] = []
    for fence in sorted(missing, key=lambda each: each.before.line or 0):
        start, end = fence.after.line or 0, fence.before.line or 0
        lines = [each.before.line or 0 for each in chosen if each.order == fence.order]
        if not any(start < line or line == end for line in lines):
            chosen.append(fence)
    return tuple(chosen)
