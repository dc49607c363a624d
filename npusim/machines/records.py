"""The records that the host, a kernel and the SDMA engine share in GM.

Offsets and constants are those of PTOAS's AsyncSessionABI.h and pto-isa's comm/async/sdma.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Record = np.dtype[np.void]
Records = NDArray[np.void]

RECORD_BYTES = 64
"""The size of a queue entry, a descriptor and a channel record."""
MAX_CHANNELS = 48
MAX_RANKS = 64
SCRATCH = "the SDMA scratch"
"""What footprints call the bytes of UB that a session uses behind the kernel's back."""


def _record(size: int, **fields: tuple[int, str]) -> Record:
    """Build a record type of `size` bytes, from each field's offset and NumPy type."""
    offsets, formats = zip(*fields.values(), strict=True)
    layout = {"names": list(fields), "offsets": offsets, "formats": formats, "itemsize": size}
    return np.dtype(layout)  # type: ignore[call-overload]


def offset_of(record: Record, name: str) -> int:
    """The byte offset of a field in its record."""
    assert record.fields is not None
    return record.fields[name][1]


# The workspace: a header, a descriptor for each channel, completion words, then post ids.
HEADER = _record(RECORD_BYTES, ready=(0, "<u4"), channels=(4, "<u4"))
DESCRIPTOR = _record(
    RECORD_BYTES,
    head=(0, "<u4"),
    tail=(4, "<u4"),
    ring=(8, "<u8"),
    registers=(16, "<u8"),
    depth=(24, "<u4"),
    stream=(52, "<u4"),
    device=(56, "<u4"),
)
DONE_WORDS = 6208
DONE_BYTES_PER_QUEUE = 128
"""A group's share of the completion words, for each of its queues. The words are 64 bytes apart."""
POST_IDS = 16384
POST_IDS_PER_GROUP = 64
WORKSPACE_BYTES = 40960

CHANNEL = _record(
    RECORD_BYTES,
    ring=(0, "<u8"),
    registers=(8, "<u8"),
    tail_address=(16, "<u8"),
    head_address=(24, "<u8"),
    mask=(32, "<u4"),
    stream=(36, "<u4"),
)
"""The channel record, by which `pto.sdma_gm_gm` finds a channel."""

PEER_TABLE = _record(
    1056,
    rank=(16, "<u4"),
    ranks=(20, "<u4"),
    window_bytes=(24, "<u8"),
    windows_in=(32, f"({MAX_RANKS},)<u8"),
    windows_out=(544, f"({MAX_RANKS},)<u8"),
)
"""HCCL's device context."""

_SESSION_FIELDS = {
    "context": "<i8",
    "scratch": "<i8",
    "scratch_bytes": "<i4",
    "sync_id": "<i4",
    "channel": "<i4",
    "group_size": "<i4",
    "block_bytes": "<i8",
    "offset": "<i8",
    "engine": "<i4",
    "peer": "<i4",
    "queue_pair": "<i4",
    "flags": "<i4",
    "qos": "<i4",
}
_SLOT_BYTES = 8


def _template(*omitted: str) -> Record:
    names = [name for name in _SESSION_FIELDS if name not in omitted]
    slots = {name: (_SLOT_BYTES * n, _SESSION_FIELDS[name]) for n, name in enumerate(names)}
    return _record(_SLOT_BYTES * len(slots), **slots)


TEMPLATES = MappingProxyType(
    {"struct": _template(), "handle": _template("offset", "engine", "flags")}
)
"""The layout of a session template for `!pto.struct<...>` and for `!pto.dma_session<sdma>`."""
VALID = 1
"""The bit of a template's flags that says that the host has filled it in."""
BLOCK_ALIGNMENT = 64
USUAL_QOS = 6

COPY, PREFETCH = 0, 6
"""The opcodes, which are the low byte of an entry's control word."""
ENTRY_TYPE, ENTRY_TYPE_MASK = 11, 0x3F
_SHARED_FIELDS = {
    "header": (0, "<u4"),
    "stream": (4, "<u2"),
    "task": (6, "<u2"),
    "credit": (12, "<u4"),
    "control": (16, "<u4"),
    "source": (32, "<u8"),
    "target": (40, "<u8"),
}


class Generation(NamedTuple):
    """What differs between the SDMA engines of two chip generations."""

    entry: Record
    constants: Mapping[int, Mapping[str, int]]
    """The fields that are the same in every entry, by opcode."""
    qos: tuple[str, int]
    """The field that holds the quality of service, and its lowest bit."""
    doorbell: int
    """The doorbell's byte offset among a channel's registers."""
    scalar_doorbell: bool
    """Whether the scalar unit can ring the doorbell. If not, only MTE3 can."""
    remote_writes: bool

    def recognises(self, control: int) -> bool:
        """Whether an entry's control word has this generation's fixed bits."""
        bits = self.constants[COPY]["control"]
        return control & bits == bits

    def fixed_fields(self, opcode: int, qos: int) -> dict[str, Any]:
        """Fill in the fields of an entry other than its addresses, length and ids."""
        fields, (name, shift) = dict(self.constants[opcode]), self.qos
        fields[name] = fields.get(name, 0) | (qos & 0xF) << shift
        fields["control"] |= opcode
        return fields


_A3_COPY = {"header": ENTRY_TYPE, "credit": 240 << 16, "control": 0xF << 9, "link": 255}
_A3 = Generation(
    entry=_record(RECORD_BYTES, **_SHARED_FIELDS, length=(28, "<u4"), link=(48, "<u4")),
    constants={COPY: _A3_COPY, PREFETCH: _A3_COPY | {"control": 0xF << 9 | 63 << 19, "link": 0}},
    qos=("control", 13),
    doorbell=8,
    scalar_doorbell=False,
    remote_writes=True,
)
_A5_COPY = {"header": ENTRY_TYPE | 1 << 11, "credit": 254 << 16, "control": 0xF << 8}
_A5 = Generation(
    entry=_record(RECORD_BYTES, **_SHARED_FIELDS, priority=(20, "<u4"), length=(48, "<u4")),
    constants={COPY: _A5_COPY, PREFETCH: _A5_COPY},
    qos=("priority", 27),
    doorbell=0,
    scalar_doorbell=True,
    remote_writes=False,
)
GENERATIONS = MappingProxyType({"a2": _A3, "a3": _A3, "a5": _A5})
