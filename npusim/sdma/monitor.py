"""Watches a kernel use its queues, and reports the mistakes that hardware keeps silent about."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from npusim.base.errors import KernelError
from npusim.base.finding import Finding, Table
from npusim.base.location import Location
from npusim.core.access import Access, AddressSpace, describe_bytes, overlap
from npusim.core.observer import Observer
from npusim.core.op import SCALAR, Core, Op
from npusim.core.result import Result
from npusim.core.sync import Poll, Wait
from npusim.machines.records import RECORD_BYTES, SCRATCH
from npusim.sdma.engine import Author, Channel


class _Post(NamedTuple):
    author: Author
    moment: int


class QueueMonitor(Observer):
    """Follows the writes to one workspace on one device, made by an op of SDMA's or by hand."""

    def __init__(self, channels: Sequence[Channel]) -> None:
        self._channels = channels
        self._parts = channels[0].parts
        self._findings: dict[tuple[str, Channel], Finding] = {}
        self._bookkeepers: set[Hashable] = set()
        """The keys of the places that write to the workspace or its rings."""
        self._moment = 0
        self._posts: dict[Channel, _Post] = {}
        self._last_sync: dict[Core, int] = {}

    def started(self, op: Op) -> None:
        control, _, rings, registers = self._parts
        for access in op.footprint():
            if access.kind == "read" or access.space is not rings.space:
                continue
            if rings.base <= access.address < rings.end:
                self._bookkeepers.add(op.site.location.key)
                self._write_entries(op, access)
            elif control.base <= access.address < control.end:
                self._bookkeepers.add(op.site.location.key)
            elif registers.base <= access.address < registers.end:
                self._ring(op, access)

    def finished(self, op: Op) -> None:
        control = self._parts.control
        if isinstance(op, Poll):
            synced = not all(control.base <= each.address < control.end for each in op.watched)
        else:
            synced = isinstance(op, Wait) and not op.counter.local
        if synced:
            self._last_sync[op.core] = self._moment

    def conclude(self, result: Result) -> None:
        if result.status == "deadlock" and self._posts:
            queues = self._table()
            result.findings = [
                replace(each, tables=(*each.tables, queues)) if each.kind == "deadlock" else each
                for each in result.findings
            ]
        if any(kind == "shared-channel" for kind, _ in self._findings):
            result.findings = [each for each in result.findings if not self._is_on_queues(each)]
        result.findings += self._findings.values()
        if result.status != "fault":
            result.findings += [_never_rung(each) for each in self._channels if each.authors]

    def _is_on_queues(self, finding: Finding) -> bool:
        """Whether a finding is a race on the queues' own words, as a shared channel has many."""
        places = {where.key for where in finding.locations}
        return finding.kind == "race" and places <= self._bookkeepers

    def _write_entries(self, op: Op, access: Access) -> None:
        low, high = (address - self._parts.rings.base for address in access.extent)
        author, depth = Author(op.core, op.site.location), self._channels[0].depth
        self._moment += 1
        for index in range(low // RECORD_BYTES, (high - 1) // RECORD_BYTES + 1):
            channel = self._channels[index // depth]
            self._note_post(channel, author)
            channel.authors[index % depth] = author
            if len(channel.authors) == depth:
                raise KernelError(
                    f"{op.core.name} overruns the ring of {channel.name}, which holds {depth - 1} "
                    f"entries; the engine is at entry {channel.head}",
                    op.site.location,
                    kind="queue-overrun",
                    hint="raise block_bytes, or wait for the head to move before posting more",
                )

    def _note_post(self, channel: Channel, author: Author) -> None:
        """Record a post, and report a channel that two cores share with nothing to order them.

        A core may take a channel over if it starts, or syncs, after the last post.
        """
        earlier, core = self._posts.get(channel), author.core
        self._posts[channel] = _Post(author, self._moment)
        if earlier is None or (other := earlier.author.core) is core:
            return
        succeeds = other.slot == core.slot and other.block != core.block
        if not succeeds and self._last_sync.get(core, 0) < earlier.moment:
            self._report(channel, _shared(channel, earlier.author, author))

    def _report(self, channel: Channel, finding: Finding) -> None:
        self._findings.setdefault((finding.kind, channel), finding)

    def _ring(self, op: Op, access: Access) -> None:
        channel = self._channels[(access.address - self._parts.registers.base) // RECORD_BYTES]
        if op.unit == SCALAR and not channel.generation.scalar_doorbell:
            message = f"a scalar store to the registers of {channel.name} faults an A2 or A3 card"
            hint = "put the tail in UB, and copy 4 bytes to the doorbell with MTE3"
            raise KernelError(message, op.site.location, hint=hint)
        if access.cached:
            message = f"this store to the doorbell of {channel.name} can stay in the scalar cache"
            places = (op.site.location,)
            self._report(
                channel, Finding("never-rung", "warning", message, places, "use pto.st_dev")
            )
        channel.location = op.site.location

    def _table(self) -> Table:
        rows = tuple(
            (each.name, each.head, *each.positions, len(each.authors)) for each in self._posts
        )
        return Table("SDMA queues", ("channel", "head", "doorbell", "tail", "not rung"), rows)


def _shared(channel: Channel, first: Author, second: Author) -> Finding:
    message = (
        f"{second.core.name} and {first.core.name} both post to {channel.name}, with nothing to "
        "order them: the tail is not updated atomically, so entries can be lost"
    )
    places = tuple(each.location.labelled(f"{each.core.name} posts") for each in (second, first))
    return Finding("shared-channel", "error", message, places, "give each core its own channel")


def _never_rung(channel: Channel) -> Finding:
    slot, author = next(iter(channel.authors.items()))
    count = len(channel.authors)
    entries = f"entry {slot}" if count == 1 else f"{count} entries, from entry {slot},"
    message = f"{author.core.name} writes {entries} of {channel.name}, and no doorbell covers that"
    how = "pto.st_dev"
    if not channel.generation.scalar_doorbell:
        how = "a 4-byte MTE3 copy marked vpto.byte_granular"
    hint = f"write the new tail to byte {channel.generation.doorbell} of its registers with {how}"
    return Finding("never-rung", "error", message, (author.location,), hint)


class ScratchMonitor(Observer):
    """Finds reads of bytes of UB that a session has used as scratch since they were written."""

    def __init__(self) -> None:
        self._spoilt: dict[AddressSpace, dict[tuple[int, int], tuple[Access, Location]]] = {}
        self._findings: dict[Hashable, Finding] = {}

    def started(self, op: Op) -> None:
        for access in op.footprint():
            if access.name == SCRATCH and access.kind == "write":
                uses = self._spoilt.setdefault(access.space, {})
                uses[access.extent] = access, op.site.location
            elif access.name != SCRATCH and self._spoilt.get(access.space):
                self._check(op, access)

    def conclude(self, result: Result) -> None:
        result.findings += self._findings.values()

    def _check(self, op: Op, access: Access) -> None:
        uses = self._spoilt[access.space]
        for key, (scratch, user) in list(uses.items()):
            shared = overlap(scratch, access)
            if shared and access.kind == "write":
                del uses[key]
            elif shared:
                reader = access.location or op.site.location
                message = (
                    f"{op.unit} reads {access.name or 'a buffer'} after {user.brief} has used "
                    f"{describe_bytes(access.space, *shared)} as {SCRATCH}"
                )
                places = reader.labelled("reads them"), user.labelled("overwrites them")
                hint = "give the session bytes of its own; a prefetch always uses UB address 0"
                finding = Finding("scratch-collision", "error", message, places, hint)
                self._findings.setdefault((reader.key, user.key), finding)
