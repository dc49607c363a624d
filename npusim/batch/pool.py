"""Runs parcels side by side, and gives each record as it arrives."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event
from typing import NamedTuple, TypeVar

from npusim.batch.cluster import connected
from npusim.batch.parcel import Parcel, Record, failure, run_isolated

Key = TypeVar("Key")
WATCH_SECONDS = 0.5
"""How often a pool that is waiting asks whether its workers are still there."""


class Workers(NamedTuple):
    """What a pool needs of the place where its jobs run."""

    start: Callable[[Parcel], Future[Record]]
    width: int
    """How many jobs can run at once."""
    loss: Callable[[], str | None] = lambda: None
    """Says why no more jobs will end, once that is so."""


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

        Parcels are drawn only as workers fall free, so few are in memory at a time. Once the
        workers are lost, each parcel that is left gets a record that says so.
        """
        with self._cluster(self.scheduler) if self.scheduler else self._local() as workers:
            running: dict[Future[Record], Key] = {}
            for key, parcel in parcels:
                if reason := workers.loss():
                    yield key, failure("crash", reason)
                    continue
                running[workers.start(parcel)] = key
                if len(running) >= (self.jobs or workers.width):
                    yield from _collect(running, workers)
            while running:
                yield from _collect(running, workers)

    @contextmanager
    def _local(self) -> Iterator[Workers]:
        width, cancelled = self.jobs or _usable_cores(), Event()
        with ThreadPoolExecutor(width) as threads:
            try:
                yield Workers(
                    lambda job: threads.submit(run_isolated, job, self.timeout, cancelled), width
                )
            finally:
                cancelled.set()

    @contextmanager
    def _cluster(self, address: str) -> Iterator[Workers]:
        with connected(address, self.timeout) as cluster:
            yield Workers(cluster.start, cluster.width, cluster.loss)


def _usable_cores() -> int:
    """Count the cores that this process may use, which may be fewer than the host has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _collect(running: dict[Future[Record], Key], workers: Workers) -> Iterator[tuple[Key, Record]]:
    """Wait until some jobs end, or all are lost, and take those out of `running`."""
    while not (done := wait(running, WATCH_SECONDS, FIRST_COMPLETED).done):
        if reason := workers.loss():
            for future in list(running):
                yield running.pop(future), failure("crash", reason)
            return
    for future in done:
        try:
            record = future.result()
        except CancelledError:
            reason = workers.loss() or "the scheduler dropped the job, or its connection was lost"
            record = failure("crash", reason)
        except Exception as why:  # whatever a cluster raises, the other jobs go on
            reason = workers.loss() or f"the worker failed: {str(why) or type(why).__name__}"
            record = failure("crash", reason)
        yield running.pop(future), record
