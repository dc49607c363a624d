"""A case packed with its files, so that a worker needs no shared file system."""

import hashlib
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from threading import Event, Thread
from typing import Any

import npusim
from npusim.api.arrays import MAX_ARRAY_BYTES
from npusim.api.job import Job
from npusim.base.errors import Error, LimitError
from npusim.base.finding import Finding, Kind
from npusim.base.text import read_bytes
from npusim.batch.case import Case
from npusim.batch.guest_folder import Contents, read_folder, write_folder
from npusim.report.result_json import findings_document, result_document

Record = dict[str, Any]
"""A result's JSON document, with `seconds`. Its status may also be error, timeout or crash."""

_CASE, _RECORD, _LOG, _GUEST = "case.pickle", "record.json", "log.txt", "guest"
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Parcel:
    """A case and the content of each file that it reads."""

    case: Case
    files: Mapping[str, bytes]
    guest: Contents | None = None
    """What the folder holds that an ELF sees. The run works on a copy."""
    version: str = field(default_factory=lambda: npusim.__version__)

    @classmethod
    def pack(cls, case: Case) -> "Parcel":
        """Read a case's files into a parcel."""
        job, guest = case.job, case.job.options.get("files")
        files = {name: read_bytes(job.folder / name, MAX_ARRAY_BYTES) for name in job.inputs}
        return cls(case, files, None if guest is None else read_folder(job.folder / guest))

    @property
    def job(self) -> Job:
        """The case's job."""
        return self.case.job

    def fingerprint(self) -> str:
        """Compute a digest of all that decides the case's record.

        What a case does not use is left out, so that its digest stays the same in stored journals.
        """
        case, goldens = self.case, self.job.goldens
        specs = {golden.place: golden.spec for golden in goldens}
        described = asdict(replace(self.job, folder=Path(), golden=specs))
        is_plain = goldens == replace(self.job, golden=specs).goldens
        extras = {
            "goldens": None if is_plain else goldens,
            "schedules": case.schedules,
            "default_goldens": sorted(case.default_goldens) or None,
            "default_memory": sorted(case.default_memory) or None,
            "guest": [(name, data is None) for name, data in (self.guest or {}).items()] or None,
        }
        described |= {name: value for name, value in extras.items() if value is not None}
        digest = hashlib.sha256(json.dumps(described, default=str, sort_keys=True).encode())
        for contents in (self.files, self.guest or {}):
            for name in sorted(contents):
                digest.update(hashlib.sha256(contents[name] or b"").digest())
        return digest.hexdigest()

    def unpack(self, folder: Path) -> tuple[Case, dict[str, str]]:
        """Copy the files to a folder.

        Return the case on those copies, and each copy's first name.
        """
        copies = {name: folder / str(n) / Path(name).name for n, name in enumerate(self.files)}
        for name, copy in copies.items():
            copy.parent.mkdir()
            copy.write_bytes(self.files[name])
        job = self.job.with_files(folder, copies)
        names = {str(copy): name for name, copy in copies.items()}
        if self.guest is not None:
            write_folder(folder / _GUEST, self.guest)
            names[str(folder / _GUEST)] = str(job.options["files"])
            job = replace(job, options={**job.options, "files": folder / _GUEST})
        return replace(self.case, job=job), names


def run_isolated(parcel: Parcel, timeout: float, cancelled: Event | None = None) -> Record:
    """Run a parcel in a process of its own, so that a crash or a time-out costs nothing else."""
    if parcel.version != npusim.__version__:
        return failure("crash", f"the worker has npusim {npusim.__version__}, not {parcel.version}")
    began = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="npusim-") as name:
        folder = Path(name)
        case, names = parcel.unpack(folder)
        (folder / _CASE).write_bytes(pickle.dumps(case))
        code = _supervise(folder, began + timeout, cancelled or Event())
        if code is None:
            record = failure("timeout", f"there was no result after {timeout:g} s")
        elif code:
            last_words = (folder / _LOG).read_text(errors="replace").strip().rpartition("\n")[2]
            why = signal.strsignal(-code) if -signal.NSIG < code < 0 else last_words
            record = failure("crash", f"the simulator ended with code {code}: {why}")
        else:
            record = _renamed((folder / _RECORD).read_text(), names)
    return record | {"seconds": round(time.perf_counter() - began, 3)}


def _supervise(folder: Path, deadline: float, cancelled: Event) -> int | None:
    """Run the job in a folder in a new process. Return its exit code, or None if it was stopped."""
    # It imports what this process does, whatever modules lie in the current folder.
    command = [sys.executable, "-P", "-m", __name__, str(folder)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with (
        (folder / _LOG).open("wb") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment
        ) as process,
    ):
        while time.perf_counter() < deadline and not cancelled.is_set():
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_POLL_SECONDS)
        process.kill()
    return None


def failure(status: Kind, message: str) -> Record:
    """Make the record of a job that gave no result."""
    return findings_document(status, [Finding(status, "error", message)])


def _renamed(text: str, names: Mapping[str, str]) -> Record:
    for copy, name in names.items():
        text = text.replace(json.dumps(copy)[1:-1], json.dumps(name)[1:-1])
    return json.loads(text)


def _serve(folder: Path) -> None:
    Thread(target=_end_with_parent, daemon=True).start()
    case = pickle.loads((folder / _CASE).read_bytes())
    try:
        record = result_document(case.run())
    except Error as error:
        record = findings_document("error", error.findings)
    except MemoryError as why:
        record = findings_document("error", LimitError.out_of_memory(why).findings)
    (folder / _RECORD).write_text(json.dumps(record))


def _end_with_parent() -> None:
    """Exit as soon as the parent process is gone, even if it was killed.

    The parent never sends anything, so the read returns only then.
    """
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
