"""Runs cases and judges them. A journal lets an interrupted run go on where it stopped."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import npusim
from npusim.base.errors import Error, InputError
from npusim.base.finding import Finding, Kind
from npusim.batch.parcel import Parcel, Record
from npusim.batch.pool import Pool
from npusim.batch.suite_file import Case
from npusim.report.result_json import findings_document, findings_from

_WORTH_RETRYING = ("timeout", "crash")


@dataclass(frozen=True)
class Verdict:
    """The record of one case's run, and whether it passed."""

    case: Case
    record: Record
    resumed: bool = False

    @cached_property
    def failures(self) -> list[Finding]:
        """The findings that make the case fail. There are none if it passed."""
        findings, expected = findings_from(self.record), self.case.expect
        errors = [each for each in findings if each.severity == "error"]
        errors += self._shortfalls(explained=bool(errors))
        if any(error.kind == expected for error in errors):
            return []
        if expected and not any(finding.kind == expected for finding in findings):
            return [_error("expectation", f"no {expected} was reported"), *errors]
        return errors

    def _shortfalls(self, *, explained: bool) -> Iterator[Finding]:
        """Yield the failures that no finding of the run states: its status, exit code or budget."""
        record, budget = self.record, self.case.max_cycles
        if record["status"] != "ok" and not explained:  # its finding was suppressed
            kind: Kind = "deadlock" if record["status"] == "deadlock" else "invalid"
            yield _error(kind, f"the run ended in a {record['status']}")
        if record.get("exit_code"):
            yield _error("exit", f"the program exited with code {record['exit_code']}")
        if budget is not None and (record.get("cycles") or 0) > budget:
            yield _error("budget", f"{record['cycles']:,} cycles are over the budget of {budget:,}")


def _error(kind: Kind, message: str) -> Finding:
    return Finding(kind, "error", message)


class Journal:
    """Finished records by their parcel's fingerprint, one JSON line each."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: dict[str, Record] = {}
        content = path.read_bytes() if path.is_file() else b""
        lines = content.splitlines()
        if lines and not lines[0].startswith(b'{"npusim"'):
            raise InputError(f"{path} is not a journal, and will not be overwritten")
        if lines and not content.endswith(b"\n"):
            path.write_bytes(content + b"\n")
        for line in lines:
            with suppress(ValueError, LookupError):  # the last line may have been cut short
                entry = json.loads(line)
                if entry["npusim"] == npusim.__version__:
                    self.records[entry["fingerprint"]] = entry["record"]

    def add(self, fingerprint: str, record: Record) -> None:
        """Append a finished record to the journal's file."""
        entry = {"npusim": npusim.__version__, "fingerprint": fingerprint, "record": record}
        try:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")
        except OSError as why:
            raise InputError(f"cannot write {self.path}: {why.strerror}") from None

    def discard(self) -> None:
        """Delete the file, once its records are in a report."""
        if self.path.is_file():
            self.path.unlink()


def run_cases(
    cases: Sequence[Case], pool: Pool, journal: Journal | None = None
) -> Iterator[Verdict]:
    """Run the cases, and yield their verdicts in the order in which they become known."""
    settled: list[Verdict] = []

    def parcels() -> Iterator[tuple[tuple[Case, str], Parcel]]:
        for case in cases:
            try:
                parcel = Parcel.pack(case.job)
            except Error as error:
                settled.append(Verdict(case, findings_document("error", error.findings)))
                continue
            fingerprint = parcel.fingerprint()
            if journal and fingerprint in journal.records:
                settled.append(Verdict(case, journal.records[fingerprint], resumed=True))
            else:
                yield (case, fingerprint), parcel

    for (case, fingerprint), record in pool.run(parcels()):
        if journal and record["status"] not in _WORTH_RETRYING:
            journal.add(fingerprint, record)
        yield Verdict(case, record)
        while settled:
            yield settled.pop()
    yield from settled
