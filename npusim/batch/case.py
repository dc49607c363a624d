"""One case of a suite or one point of a sweep, and how a worker runs it."""

from dataclasses import dataclass, replace

from npusim.api.argument_specs import by_position
from npusim.api.arrays import number, split_type
from npusim.api.job import Job
from npusim.api.session import graded, make_options
from npusim.base.errors import InputError, exit_code_of
from npusim.base.finding import Finding
from npusim.core.result import Result


@dataclass(frozen=True)
class Case:
    """A job, and what makes it pass."""

    name: str
    job: Job
    max_cycles: int | None = None
    expect: str | tuple[str, ...] | None = None
    """The kinds of finding that the run must report, for a kernel that is known to be wrong."""
    schedules: int | None = None
    """How many seeded schedules a functional-versus-timing diff tries. None makes no diff."""
    default_goldens: frozenset[str] = frozenset()
    """The places of the job's goldens that `[defaults]` added to those of the case itself."""
    default_memory: frozenset[str] = frozenset()
    """The same for the places that the job fills."""

    @property
    def expected(self) -> tuple[str, ...]:
        """The expected kinds as a tuple, however they were given."""
        return (self.expect,) if isinstance(self.expect, str) else self.expect or ()

    def run(self) -> Result:
        """Run the job in this process. The findings of its diff join those of the result."""
        job, warnings = self._without_stray_defaults()
        result = job.prepare().run()  # first, while the guest's files are as they were given
        if self.schedules is not None:
            result.findings += _diff_findings(job, self.schedules, result)
        result.findings += graded(warnings, make_options(job.options))
        return result

    def _without_stray_defaults(self) -> tuple[Job, list[Finding]]:
        """Drop each default whose place the kernel lacks, or the case names in another way."""
        job = self.job
        if not (self.default_goldens or self.default_memory):
            return job, []
        program = job.load().program
        parameters = program.parameters(make_options(job.options))

        def resolved(place: str) -> object:
            name = split_type(place)[0]
            try:
                if program.family != "linx":
                    return min(by_position([(name, None)], parameters))
                return program.symbol(name) if number(name) is None else number(name)
            except InputError:
                return None

        def strays(places: set[str], defaults: frozenset[str]) -> set[str]:
            taken = {None, *map(resolved, places - defaults)}
            return {place for place in defaults if resolved(place) in taken}

        unwanted = strays({golden.place for golden in job.goldens}, self.default_goldens)
        unfilled = strays(set(job.memory), self.default_memory)
        job = replace(
            job,
            golden=[golden for golden in job.goldens if golden.place not in unwanted],
            memory={place: spec for place, spec in job.memory.items() if place not in unfilled},
        )
        return job, [
            Finding(
                "arguments",
                "warning",
                f"the kernel has no '{place}', so that entry of [defaults] was left out",
                hint="set it to false in this case if that is meant",
            )
            for place in sorted(unwanted | unfilled)
            if resolved(place) is None
        ]


def _diff_findings(job: Job, schedules: int, result: Result) -> list[Finding]:
    """Compare a job's modes, and give the findings that its plain result lacks."""
    diff = job.prepare().diff(schedules, schedule=None)
    known = set(map(_identity, result.findings))
    findings = [
        each if each.kind == "diff" else replace(each, message=f"in the diff, {each.message}")
        for each in diff.findings
        if _identity(each) not in known
    ]
    if diff.verdict_code and not (result.verdict_code or exit_code_of(findings)):
        message = "a run of the diff failed, and the finding that ended it was suppressed"
        return [Finding("diff", "error", message), *findings]
    return findings


def _identity(finding: Finding) -> object:
    """Give what two runs' reports of one problem have in common."""
    places = tuple(where.key for where in finding.locations)
    return finding.kind, finding.severity, places or finding.message
