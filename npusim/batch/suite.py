"""Runs cases and judges them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from npusim.base.errors import Error
from npusim.base.finding import Finding, Kind
from npusim.batch.case import Case
from npusim.batch.journal import Journal
from npusim.batch.parcel import Parcel, Record
from npusim.batch.pool import Pool
from npusim.report.result_json import findings_document, findings_from

_WORTH_RETRYING = ("timeout", "crash")
_ENDINGS: dict[str, Kind] = {"deadlock": "deadlock", "fault": "invalid"}
"""The kind of failure for each status that a suppressed finding can leave unexplained."""


@dataclass(frozen=True)
class Verdict:
    """The record of one case's run, and whether it passed."""

    case: Case
    record: Record
    resumed: bool = False

    @property
    def is_final(self) -> bool:
        """Whether another try would end the same way, as a time-out or a crash may not."""
        return self.record["status"] not in _WORTH_RETRYING or not self.failures

    @cached_property
    def failures(self) -> list[Finding]:
        """The findings that make the case fail. An expectation excuses its own kind alone."""
        expected, reported = self.case.expected, {finding.kind for finding in self._findings}
        missing = [kind for kind in expected if kind not in reported]
        errors = [each for each in self._findings if each.severity == "error"]
        return [
            *[_error("expectation", f"no {kind} was reported") for kind in missing],
            *[error for error in errors if error.kind not in expected],
        ]

    @cached_property
    def remarks(self) -> list[Finding]:
        """The warnings and notes that the case did not expect."""
        case, status = self.case, self.record["status"]
        remarks = [
            each
            for each in self._findings
            if each.severity != "error" and each.kind not in case.expected
        ]
        checks = {"goldens": bool(case.job.golden), "cycle budget": case.max_cycles is not None}
        if status != "ok" and not self.failures and any(checks.values()):
            skipped = " and ".join(name for name, is_set in checks.items() if is_set)
            message = f"the run did not finish, so its {skipped} went unchecked"
            remarks.append(Finding("expectation", "note", message))
        return remarks

    @cached_property
    def _findings(self) -> list[Finding]:
        findings = findings_from(self.record)
        return [*findings, *self._shortfalls(findings)]

    def _shortfalls(self, findings: Sequence[Finding]) -> Iterator[Finding]:
        """Yield the failures that no finding of the run states: its status, exit code or budget."""
        record, budget, status = self.record, self.case.max_cycles, self.record["status"]
        if status in _ENDINGS and not any(map(self._could_end_the_run, findings)):
            yield _error(_ENDINGS[status], f"the run ended in a {status}")
        if record.get("exit_code"):
            yield _error("exit", f"the program exited with code {record['exit_code']}")
        if budget is not None and status == "ok" and record["cycles"] > budget:
            yield _error("budget", f"{record['cycles']:,} cycles are over the budget of {budget:,}")

    def _could_end_the_run(self, finding: Finding) -> bool:
        if self.record["status"] == "deadlock":
            return finding.kind == "deadlock"
        return finding.severity == "error" and finding.kind not in ("race", "diff")


def _error(kind: Kind, message: str) -> Finding:
    return Finding(kind, "error", message)


def run_cases(
    cases: Sequence[Case], pool: Pool, journal: Journal | None = None
) -> Iterator[Verdict]:
    """Run the cases, and yield their verdicts in the order in which they become known."""
    settled: list[Verdict] = []

    def parcels() -> Iterator[tuple[tuple[Case, str], Parcel]]:
        for case in cases:
            try:
                parcel = Parcel.pack(case)
            except Error as error:
                settled.append(Verdict(case, findings_document("error", error.findings)))
                continue
            fingerprint = parcel.fingerprint()
            if journal and fingerprint in journal.records:
                settled.append(Verdict(case, journal.records[fingerprint], resumed=True))
            else:
                yield (case, fingerprint), parcel

    try:
        for (case, fingerprint), record in pool.run(parcels()):
            if journal and record["status"] not in _WORTH_RETRYING:
                journal.add(fingerprint, record)
            yield Verdict(case, record)
            while settled:
                yield settled.pop()
    except KeyboardInterrupt:
        yield from settled
        raise
    yield from settled
