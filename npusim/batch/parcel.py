"""A job packed with its files, so that a worker needs no shared file system."""

import hashlib
import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from npusim.api.arrays import MAX_ARRAY_BYTES, source_file
from npusim.api.job import Job
from npusim.core.errors import Error
from npusim.core.finding import Finding
from npusim.core.text import read_bytes
from npusim.report.result_json import findings_document, result_document

Record = dict[str, Any]
"""A result's JSON document, with `seconds`. Its status may also be error, timeout or crash."""


@dataclass(frozen=True)
class Parcel:
    """A job and the content of each file that it reads."""

    job: Job
    files: Mapping[str, bytes]

    @classmethod
    def pack(cls, job: Job) -> "Parcel":
        """Read a job's files."""
        return cls(
            job, {name: read_bytes(job.folder / name, MAX_ARRAY_BYTES) for name in job.inputs}
        )

    def fingerprint(self) -> str:
        """A digest of all that decides the result."""
        described = json.dumps(
            asdict(replace(self.job, folder=Path())), default=str, sort_keys=True
        )
        digest = hashlib.sha256(described.encode())
        for name in sorted(self.files):
            digest.update(hashlib.sha256(self.files[name]).digest())
        return digest.hexdigest()

    def unpack(self, folder: Path) -> tuple[Job, dict[str, str]]:
        """The job on copies of its files, and the name that each copy stands for."""
        copies = {name: folder / str(n) / Path(name).name for n, name in enumerate(self.files)}
        for name, copy in copies.items():
            copy.parent.mkdir()
            copy.write_bytes(self.files[name])

        def moved(spec: str) -> str:
            name = source_file(spec)
            return spec if name is None else str(copies[name]) + spec.removeprefix(name)

        job = self.job
        job = replace(
            job,
            kernel=str(copies[job.kernel]),
            target=str(copies[job.target]) if job.target in copies else job.target,
            folder=folder,
            args=[moved(spec) for spec in job.args],
            memory={place: moved(spec) for place, spec in job.memory.items()},
            golden={place: moved(spec) for place, spec in job.golden.items()},
        )
        return job, {str(copy): name for name, copy in copies.items()}


def run_isolated(parcel: Parcel, timeout: float) -> Record:
    """Run in a process of its own, so that a crash or a time-out costs nothing else."""
    began = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="npusim-") as folder:
        job, names = parcel.unpack(Path(folder))
        command = [sys.executable, "-m", __name__]
        try:
            done = subprocess.run(
                command, input=pickle.dumps(job), capture_output=True, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            record = failure("timeout", f"there was no result after {timeout:g} s")
        else:
            record = _record(done, names)
    return record | {"seconds": round(time.perf_counter() - began, 3)}


def failure(status: str, message: str) -> Record:
    """The record of a job that gave no result."""
    return findings_document(status, [Finding(status, "error", message)])


def _record(done: subprocess.CompletedProcess[bytes], names: Mapping[str, str]) -> Record:
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return failure("crash", f"the simulator ended with code {done.returncode}: {last_words}")
    text = done.stdout.decode()
    for copy, name in names.items():
        text = text.replace(json.dumps(copy)[1:-1], json.dumps(name)[1:-1])
    return json.loads(text)


def _serve() -> None:
    job = pickle.load(sys.stdin.buffer)
    try:
        record = result_document(job.prepare().run())
    except Error as error:
        record = findings_document("error", error.findings)
    json.dump(record, sys.stdout)


if __name__ == "__main__":
    _serve()
