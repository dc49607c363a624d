"""Names the bytes at which a cone ends: arguments, symbols, and what nothing wrote."""

from collections.abc import Iterator

import numpy as np

from npusim.analysis.provenance.cone import Cone, elements_of
from npusim.analysis.provenance.history import Holder
from npusim.analysis.provenance.question import Buffer
from npusim.analysis.wording import listed
from npusim.base.text import plural
from npusim.core.executed import Argument, Indices
from npusim.core.trail import Input, span_text

UNWRITTEN = "never written"


def inputs_of(cone: Cone, *, only_named: bool = False) -> Iterator[Input]:
    """List the arguments and symbols that a cone ends at, and then any other bytes."""
    buffers: dict[tuple[str, bool], tuple[Buffer, list[Indices]]] = {}
    others: dict[str, Input] = {}
    for holder, buffer, addresses in cone.ends():
        if buffer:
            entry = buffers.setdefault((buffer.name, holder.is_unwritten(buffer)), (buffer, []))
            entry[1].append(elements_of(buffer, addresses))
        elif not only_named or isinstance(holder.storage, Argument):
            text = _nameless_text(holder, addresses)
            others[text] = Input(name_of(holder), (), np.zeros(0, np.int64), text)
    for (_, is_unwritten), (buffer, parts) in sorted(buffers.items(), key=lambda e: e[1][0].base):
        elements = np.unique(np.concatenate(parts))
        text = span_text(buffer.name, buffer.shape, elements)
        text = ("unwritten " if is_unwritten else "") + (text if buffer.format else f"bytes {text}")
        yield Input(buffer.name, buffer.shape, elements, text)
    yield from others.values()


def makers_of(cone: Cone, *, of_mask: bool) -> str:
    """Word the inputs and the lines that a cone of moves ends at, but for those of its masks."""
    places = [
        record.site.location.brief if record.sources else "a constant"
        for record, number, *_ in cone.parts
        if record and not record.is_move and (of_mask or record.results[number].is_data)
    ]
    return listed([*(each.text for each in inputs_of(cone)), *dict.fromkeys(places)]) or "padding"


def name_of(holder: Holder) -> str:
    """Name what gave a value that lies in no buffer."""
    if isinstance(holder.storage, Argument):
        return holder.storage.name.removeprefix("%")
    return UNWRITTEN if holder.is_blank else holder.origin or "memory that the host set up"


def _nameless_text(holder: Holder, addresses: Indices) -> str:
    if (name := name_of(holder)) != UNWRITTEN:
        return f"what {name} gave" if holder.origin else name
    place = getattr(holder.storage, "name", "a register or a tile")
    place = place.upper() if getattr(holder.storage, "on_chip", False) else place
    return f"{plural(addresses.size, 'unwritten byte')} of {place}"
