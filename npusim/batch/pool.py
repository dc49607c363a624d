"""Runs parcels side by side, and gives each record as it arrives."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event
from typing import TypeVar

from npusim.base.errors import InputError
from npusim.batch.parcel import Parcel, Record, failure, run_isolated

Key = TypeVar("Key")
Workers = tuple[Callable[[Parcel], Future[Record]], int]
"""A function that starts a job, and the number of jobs that can run at once."""
CONNECT_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Pool:
    """Where jobs run: in local processes, or on the Dask cluster at `scheduler`."""

    jobs: int | None = None
    """How many jobs run at once. By default, one for each local core or worker thread."""
    scheduler: str | None = None
    timeout: float = 600
    """How many seconds each job may take."""

    def run(self, parcels: Iterable[tuple[Key, Parcel]]) -> Iterator[tuple[Key, Record]]:
        """Run parcels, and yield each one's key and record as it ends.

        Parcels are drawn only as workers fall free, so few are in memory at a time.
        """
        with self._cluster(self.scheduler) if self.scheduler else self._local() as (start, width):
            running: dict[Future[Record], Key] = {}
            for key, parcel in parcels:
                running[start(parcel)] = key
                if len(running) >= (self.jobs or width):
                    yield from _collect(running)
            while running:
                yield from _collect(running)

    @contextmanager
    def _local(self) -> Iterator[Workers]:
        width, cancelled = self.jobs or _usable_cores(), Event()
        with ThreadPoolExecutor(width) as threads:
            try:
                yield lambda job: threads.submit(run_isolated, job, self.timeout, cancelled), width
            finally:
                cancelled.set()

    @contextmanager
    def _cluster(self, address: str) -> Iterator[Workers]:
        try:
            from distributed import Client
            from distributed.comm import resolve_address
        except ImportError:
            raise InputError("--scheduler needs Dask", hint="install the `cluster` extra") from None
        try:
            resolve_address(address)  # a client with a malformed address never closes
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as why:
            raise InputError(f"cannot reach the scheduler at {address}: {why}") from None
        with client:
            try:
                client.wait_for_workers(1, timeout=self.timeout)
            except TimeoutError:
                raise InputError(f"the scheduler at {address} has no workers") from None
            executor, width = client.get_executor(pure=False), sum(client.nthreads().values())
            yield lambda job: executor.submit(run_isolated, job, self.timeout), width


def _usable_cores() -> int:
    """Count the cores that this process may use, which may be fewer than the host has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _collect(running: dict[Future[Record], Key]) -> Iterator[tuple[Key, Record]]:
    for future in wait(running, return_when=FIRST_COMPLETED).done:
        try:
            record = future.result()
        except Exception as why:  # whatever a cluster raises, the other jobs go on
            record = failure("crash", f"the worker failed: {why}")
        yield running.pop(future), record
