"""The host's side of SDMA: the queues in a device's memory, and the templates that name them."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import InputError, suggestion
from npusim.machines import records
from npusim.machines.records import DESCRIPTOR, RECORD_BYTES, Records, offset_of
from npusim.memory.host import DeviceArgument, HostArrays
from npusim.memory.space import Allocation, Bytes

MAX_DEPTH = 1 << 16
TEMPLATE_STRIDE = 128
"""Bytes from one channel's template to the next."""
_SYNC_IDS, _QOS_LEVELS, _MAX_BYTES = 8, 16, 1 << 40


class Installed(NamedTuple):
    """A workspace's four parts in one device's GM."""

    control: Allocation
    table: Allocation
    rings: Allocation
    registers: Allocation


class SdmaWorkspace(DeviceArgument):
    """SDMA queues, whose positions last from one launch to the next. Each rank gets its own.

    Tile-level ops take the workspace itself as an argument, and `pto.session_init` a template.
    """

    def __init__(self, channels: int = 8, depth: int = 2048) -> None:
        self.channels = _within("channels", channels, 1, records.MAX_CHANNELS)
        self.depth = _within("depth", depth, 2, MAX_DEPTH)
        if depth & (depth - 1):
            raise InputError(f"depth must be a power of two, not {depth}")
        self._memory: dict[int, list[Bytes]] = {}
        self.whole = self._tails(0)

    @property
    def tails(self) -> list[int]:
        """How many entries have been posted to each channel of rank 0, modulo the depth."""
        return self.tails_on(0)

    def tails_on(self, rank: int) -> list[int]:
        """The tails of one rank's channels."""
        return self._tails(_within("rank", rank, 0, records.MAX_RANKS - 1)).tolist()

    def _tails(self, rank: int) -> NDArray[np.uint32]:
        return descriptors(self._parts(rank)[0])["tail"][: self.channels]

    def session_template(
        self,
        *,
        block_bytes: int = 1 << 20,
        channel_idx: int = 0,
        per_channel: bool = False,
        scratch: int = 0,
        scratch_bytes: int = 0,
        sync_id: int = 0,
        comm_block_offset: int = 0,
        dest_rank_id: int = 0,
        qos: int = records.USUAL_QOS,
        layout: str | None = None,
    ) -> "SessionTemplate":
        """Make an argument for `pto.session_init`, laid out for the syntax that the kernel uses.

        `per_channel` makes one for each channel, 128 bytes apart. `scratch` is an address in UB,
        and `comm_block_offset` is added to both ends of each copy. A kernel that reads the
        template by hand gets the `layout` named here: `struct` by default, or `handle`.
        """
        if _within("block_bytes", block_bytes, 1, _MAX_BYTES) % records.BLOCK_ALIGNMENT:
            raise InputError(f"block_bytes must be a multiple of 64, not {block_bytes}")
        if layout is not None and str(layout) not in records.TEMPLATES:
            hint = suggestion(str(layout), records.TEMPLATES)
            raise InputError(f"layout must be 'struct' or 'handle', not {layout!r}", hint=hint)
        if not isinstance(per_channel, Integral | np.bool_):
            raise InputError(f"per_channel must be true or false, not {per_channel!r}")
        fields = {
            "block_bytes": block_bytes,
            "scratch": _within("scratch", scratch, 0, _MAX_BYTES),
            "scratch_bytes": _within("scratch_bytes", scratch_bytes, 0, np.iinfo(np.int32).max),
            "sync_id": _within("sync_id", sync_id, 0, _SYNC_IDS - 1),
            "offset": _within("comm_block_offset", comm_block_offset, 0, _MAX_BYTES),
            "peer": _within("dest_rank_id", dest_rank_id, 0, records.MAX_RANKS - 1),
            "qos": _within("qos", qos, 0, _QOS_LEVELS - 1),
            "group_size": 1,
            "flags": records.VALID,
        }
        chosen = _within("channel_idx", channel_idx, 0, self.channels - 1)
        channels = range(self.channels) if per_channel else range(chosen, chosen + 1)
        return SessionTemplate(self, fields, channels, layout, self.whole)

    def checkpoint(self) -> Callable[[], None]:
        saved = deepcopy(self._memory)

        def rewind() -> None:
            self._memory = {rank: self._memory[rank] for rank in saved}
            for rank, parts in saved.items():
                for part, before in zip(self._memory[rank], parts, strict=True):
                    part[:] = before

        return rewind

    def stand_in(self, host: HostArrays, use: str | None) -> int:
        return SdmaWorkspace(self.channels, self.depth).install(host).control.base

    def install(self, host: HostArrays) -> Installed:
        """Map the queues into a device's GM, and write the addresses that they have there."""
        rank = host.space.rank
        names = ("the SDMA workspace", "the channel records", "the SDMA ring", "the doorbells")
        addresses = host.map(list(zip(names, self._parts(rank), strict=True)))
        parts = Installed(*[host.space.find(address, address + 1) for address in addresses])
        parts.control.data[:RECORD_BYTES].view(records.HEADER)[0] = 1, self.channels
        numbers = np.arange(self.channels)
        own, table = descriptors(parts.control.data), parts.table.data.view(records.CHANNEL)
        for record in (own[: self.channels], table):
            record["ring"] = parts.rings.base + numbers * self.depth * RECORD_BYTES
            record["registers"] = parts.registers.base + numbers * RECORD_BYTES
            record["stream"] = numbers
        own["depth"][: self.channels], own["device"][: self.channels] = self.depth, rank
        places = parts.control.base + (numbers + 1) * RECORD_BYTES
        table["head_address"] = places + offset_of(DESCRIPTOR, "head")
        table["tail_address"] = places + offset_of(DESCRIPTOR, "tail")
        table["mask"] = self.depth - 1
        return parts

    def _parts(self, rank: int) -> list[Bytes]:
        if rank not in self._memory:
            row = self.channels * RECORD_BYTES
            sizes = records.WORKSPACE_BYTES, row, row * self.depth, row
            self._memory[rank] = [np.zeros(size, np.uint8) for size in sizes]
        return self._memory[rank]

    def __repr__(self) -> str:
        return f"SdmaWorkspace(channels={self.channels}, depth={self.depth})"


@dataclass(frozen=True, eq=False, repr=False)
class SessionTemplate(DeviceArgument):
    """A kernel argument that describes an SDMA session; see `SdmaWorkspace.session_template`."""

    workspace: SdmaWorkspace
    fields: dict[str, int]
    channels: range
    layout: str | None
    whole: NDArray[np.uint32] | None = None
    """The workspace's tails, which is what `--out` and `--golden` see."""

    def checkpoint(self) -> Callable[[], None]:
        return self.workspace.checkpoint()

    def stand_in(self, host: HostArrays, use: str | None) -> int:
        table = SdmaWorkspace(self.workspace.channels, self.workspace.depth).install(host).table
        channels = table.data.view(records.CHANNEL)
        channels["head_address"] = channels["tail_address"]  # No engine runs, so none may lag.
        return host.attach("", self.pack(use if use in records.TEMPLATES else None, table.base))

    def pack(self, syntax: str | None, context: int) -> Bytes:
        """Lay out the templates for a kernel's syntax.

        `context` is the channel records' address.
        """
        record = records.TEMPLATES[self.layout or syntax or "struct"]
        if self.fields["offset"] and "offset" not in (record.names or ()):
            hint = "add it to the pointers in the kernel"
            raise InputError("a !pto.dma_session has no comm_block_offset", hint=hint)
        data = np.zeros((len(self.channels), TEMPLATE_STRIDE), np.uint8)
        templates = data[:, : record.itemsize].view(record)[:, 0]
        values = {**self.fields, "context": context, "channel": list(self.channels)}
        for name in record.names or ():
            templates[name] = values.get(name, 0)
        return data.reshape(-1)

    def __repr__(self) -> str:
        return f"a session template of {self.workspace}"


def descriptors(control: Bytes) -> Records:
    """View the channels' descriptors in a workspace's bytes."""
    return control[RECORD_BYTES : (records.MAX_CHANNELS + 1) * RECORD_BYTES].view(DESCRIPTOR)


def _within(name: str, value: object, least: int, most: int) -> int:
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)
