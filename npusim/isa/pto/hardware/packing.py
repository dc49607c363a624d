"""Notices, in checked runs, a matrix in L0 that is read with other strides than it was written.

The strides of a compact tile follow its valid shape, so changing that shape moves no byte and yet
changes where each fractal is looked for.
"""

from npusim.base.finding import Finding
from npusim.core.op import Site
from npusim.core.task import Task
from npusim.isa.pto.hardware.layout_records import Packed, layout_records
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, in_elements
from npusim.memory.layout import Pair


def note_packing(core: AICore, task: Task, tile: Tile, shape: Pair) -> Task:
    """Remember the layout in which a task writes the first rows and columns of a tile in L0."""
    if records := layout_records(core):
        stored = in_elements(tile.type, *shape)
        records.note(task, Packed(task.site, tile.address, stored, tile.current_layout))
    return task


def check_packing(core: AICore, site: Site, tile: Tile, shape: Pair) -> None:
    """Warn if the first rows and columns of a tile in L0 were written with other strides."""
    records = layout_records(core)
    packed = records and records.packed_at(tile.pointer)
    if not packed or packed.layout == (layout := tile.current_layout):
        return
    if any(
        (a.box, a.inner) != (b.box, b.inner) for a, b in zip(layout, packed.layout, strict=True)
    ):
        return  # The bytes are taken for another matrix on purpose, as for a transpose.
    counts = map(min, in_elements(tile.type, *shape), packed.shape)
    for count, read, written in zip(counts, layout, packed.layout, strict=True):
        if count > read.box and read.outer != written.outer:
            message = (
                f"{site.name} looks for the fractals of {tile.name} {read.outer} bytes apart, and "
                f"{packed.site.name} wrote them {written.outer} apart, for "
                f"{packed.shape[0]}x{packed.shape[1]} elements"
            )
            hint = (
                "read a tile in L0 with the valid shape and compact mode that it was written with"
            )
            places = site.location, packed.site.location
            core.device.report(Finding("layout", "warning", message, places, hint))
