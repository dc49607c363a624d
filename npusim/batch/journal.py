"""Keeps finished records on disk, so that a batch that was cut short goes on where it stopped."""

import json
from contextlib import suppress
from pathlib import Path

import npusim
from npusim.base.errors import InputError
from npusim.batch.parcel import Record
from npusim.report.result_json import findings_from

_OPENING = b'{"npusim"'


class Journal:
    """Finished records by their parcel's fingerprint, one JSON line each.

    Only the lines that this version of npusim wrote count.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: dict[str, Record] = {}
        content = path.read_bytes() if path.is_file() else b""
        lines = content.splitlines()
        if lines and not lines[0].startswith(_OPENING):
            raise InputError(f"{path} is not a journal, and will not be overwritten")
        self._line_break = "\n" if lines and not content.endswith(b"\n") else ""
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):  # a line may have been cut short
                entry = json.loads(line)
                if entry["npusim"] == npusim.__version__ and entry["record"]["status"]:
                    findings_from(entry["record"])
                    self.records[entry["fingerprint"]] = entry["record"]

    def add(self, fingerprint: str, record: Record) -> None:
        """Append a finished record to the journal's file."""
        entry = {"npusim": npusim.__version__, "fingerprint": fingerprint, "record": record}
        try:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(f"{self._line_break}{json.dumps(entry)}\n")
        except OSError as why:
            raise InputError(f"cannot write {self.path}: {why.strerror}") from None
        self._line_break = ""

    def discard(self) -> None:
        """Delete the file, once its records are in a report."""
        if self.path.is_file():
            self.path.unlink(missing_ok=True)
