"""Runs parcels side by side, and gives each record as it arrives."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from npusim.batch.parcel import Parcel, Record, failure, run_isolated
from npusim.core.errors import InputError

Key = TypeVar("Key")
CONNECT_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Pool:
    """Where jobs run: in local processes, or on the Dask cluster at `scheduler`."""

    jobs: int | None = None
    """How many run at once. By default, one for each local core or worker thread."""
    scheduler: str | None = None
    timeout: float = 600
    """Seconds for each job."""

    def run(self, parcels: Iterable[tuple[Key, Parcel]]) -> Iterator[tuple[Key, Record]]:
        """Parcels are drawn only as places fall free, so few are in memory at a time."""
        with self._open() as (executor, width):
            running: dict[Future[Record], Key] = {}
            for key, parcel in parcels:
                running[executor.submit(run_isolated, parcel, self.timeout)] = key
                if len(running) >= (self.jobs or width):
                    yield from _collect(running)
            while running:
                yield from _collect(running)

    @contextmanager
    def _open(self) -> Iterator[tuple[Executor, int]]:
        if self.scheduler is None:
            width = self.jobs or os.cpu_count() or 1
            with ThreadPoolExecutor(width) as executor:
                yield executor, width
            return
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask", hint="install the `cluster` extra") from None
        try:
            client = Client(self.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as why:
            raise InputError(f"cannot reach the scheduler at {self.scheduler}: {why}") from None
        with client:
            try:
                client.wait_for_workers(1, timeout=self.timeout)
            except TimeoutError:
                raise InputError(f"the scheduler at {self.scheduler} has no workers") from None
            yield client.get_executor(pure=False), sum(client.nthreads().values())


def _collect(running: dict[Future[Record], Key]) -> Iterator[tuple[Key, Record]]:
    for future in wait(running, return_when=FIRST_COMPLETED).done:
        try:
            record = future.result()
        except Exception as why:  # whatever a cluster raises, the other jobs go on
            record = failure("crash", f"the worker failed: {why}")
        yield running.pop(future), record
