"""A job packed with its files, so that a worker needs no shared file system."""

import hashlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from threading import Event, Thread
from typing import Any

from npusim.api.arrays import MAX_ARRAY_BYTES
from npusim.api.job import Job
from npusim.base.errors import Error, LimitError
from npusim.base.finding import Finding, Kind
from npusim.base.text import read_bytes
from npusim.report.result_json import findings_document, result_document

Record = dict[str, Any]
"""A result's JSON document, with `seconds`. Its status may also be error, timeout or crash."""

_JOB, _RECORD, _LOG = "job.pickle", "record.json", "log.txt"
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Parcel:
    """A job and the content of each file that it reads."""

    job: Job
    files: Mapping[str, bytes]

    @classmethod
    def pack(cls, job: Job) -> "Parcel":
        """Read a job's files into a parcel."""
        return cls(
            job, {name: read_bytes(job.folder / name, MAX_ARRAY_BYTES) for name in job.inputs}
        )

    def fingerprint(self) -> str:
        """Compute a digest of all that decides the job's result."""
        described = json.dumps(
            asdict(replace(self.job, folder=Path())), default=str, sort_keys=True
        )
        digest = hashlib.sha256(described.encode())
        for name in sorted(self.files):
            digest.update(hashlib.sha256(self.files[name]).digest())
        return digest.hexdigest()

    def unpack(self, folder: Path) -> tuple[Job, dict[str, str]]:
        """Copy the files to a folder.

        Return the job on those copies, and each copy's first name.
        """
        copies = {name: folder / str(n) / Path(name).name for n, name in enumerate(self.files)}
        for name, copy in copies.items():
            copy.parent.mkdir()
            copy.write_bytes(self.files[name])
        job = self.job.with_files(folder, copies)
        return job, {str(copy): name for name, copy in copies.items()}


def run_isolated(parcel: Parcel, timeout: float, cancelled: Event | None = None) -> Record:
    """Run a parcel in a process of its own, so that a crash or a time-out costs nothing else."""
    began = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="npusim-") as name:
        folder = Path(name)
        job, names = parcel.unpack(folder)
        (folder / _JOB).write_bytes(pickle.dumps(job))
        code = _supervise(folder, began + timeout, cancelled or Event())
        if code is None:
            record = failure("timeout", f"there was no result after {timeout:g} s")
        elif code:
            last_words = (folder / _LOG).read_text(errors="replace").strip().rpartition("\n")[2]
            record = failure("crash", f"the simulator ended with code {code}: {last_words}")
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
    job = pickle.loads((folder / _JOB).read_bytes())
    try:
        record = result_document(job.prepare().run())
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
