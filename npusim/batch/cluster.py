"""A Dask cluster as a place to run parcels, with a watch on whether it is still there."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from typing import Any

from npusim.base.errors import InputError
from npusim.batch.parcel import Parcel, Record, run_isolated

CONNECT_SECONDS = 10
_POLL_SECONDS = 0.05
_ASK_SECONDS = 1
"""The least time between two questions to the scheduler about its workers."""


class Cluster:
    """The workers of one scheduler. It may be without any for as long as one job may take."""

    def __init__(self, client: Any, address: str, timeout: float) -> None:
        self._client, self._address, self._timeout = client, address, timeout
        self._executor = client.get_executor(pure=False)
        self.width: int = sum(client.nthreads().values())
        self._asked = time.monotonic()
        self._heartbeats: list[float] = []
        self._trouble_since: float | None = None
        self._loss: str | None = None

    def start(self, parcel: Parcel) -> Future[Record]:
        """Hand a parcel to the scheduler."""
        try:
            return self._executor.submit(run_isolated, parcel, self._timeout)
        except Exception as why:  # a client that has just closed raises a bare Exception
            refused: Future[Record] = Future()
            refused.set_exception(why)
            return refused

    def loss(self) -> str | None:
        """Say why no more jobs will end, or give None while some may."""
        deadline = time.monotonic() + CONNECT_SECONDS
        while self._loss is None and self._client.status != "running":
            if self._client.status != "connecting" or time.monotonic() > deadline:
                self._loss = f"the connection to the scheduler at {self._address} was lost"
            time.sleep(_POLL_SECONDS)
        if self._loss is None and time.monotonic() - self._asked >= _ASK_SECONDS:
            began, (trouble, patience) = time.monotonic(), self._trouble()
            self._asked = time.monotonic()
            self._trouble_since = (self._trouble_since or began) if trouble else None
            if self._trouble_since and self._asked - self._trouble_since >= patience:
                self._loss = f"the scheduler at {self._address} {trouble} for {patience:g} s"
        return self._loss

    def _trouble(self) -> tuple[str | None, float]:
        """Say what is wrong with the cluster now, and for how many seconds that may last."""
        client, patience = self._client, max(self._timeout, CONNECT_SECONDS)
        try:
            state = client.sync(client.scheduler.identity, callback_timeout=CONNECT_SECONDS)
        except (OSError, CancelledError, RuntimeError, AttributeError):  # the last two on closing
            return "has not answered", patience
        if not state["workers"]:
            return "has had no workers", self._timeout
        before = self._heartbeats
        self._heartbeats = [worker["last_seen"] for worker in state["workers"].values()]
        return "has heard from no worker" if self._heartbeats == before else None, patience


@contextmanager
def connected(address: str, timeout: float) -> Iterator[Cluster]:
    """Connect to a scheduler and wait for a worker, or raise `InputError`."""
    try:
        from distributed import Client
        from distributed.comm import resolve_address
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise InputError("--scheduler needs Dask", hint="install the `cluster` extra") from None
    try:
        resolve_address(address)  # a client with a malformed address never closes
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as why:
        raise InputError(f"cannot reach the scheduler at {address}: {why}") from None
    with silence_logging_cmgr(logging.CRITICAL):  # it logs a lost scheduler with tracebacks
        try:
            try:
                client.wait_for_workers(1, timeout=timeout)
            except TimeoutError:
                raise InputError(f"the scheduler at {address} has no workers") from None
            yield Cluster(client, address, timeout)
        finally:
            with suppress(TimeoutError):
                client.close(timeout=CONNECT_SECONDS)
