"""Findings of kind `layout`: ops that stay in bounds but use other values than were meant."""

from collections.abc import Iterator
from itertools import combinations

from npusim.base.finding import Finding
from npusim.core.op import Site
from npusim.core.task import Task
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.hardware.layout_records import Shaped, Slice, layout_records
from npusim.isa.pto.hardware.scales import scale_pointer
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Pointer, Tile, in_elements, layout_of
from npusim.isa.pto.ops.cube.controls import FRAGMENT_DEPTH, LoadControls, strip_width
from npusim.isa.pto.ops.cube.product import Product
from npusim.memory.layout import (
    FRACTAL_BYTES,
    FRACTAL_ROW_BYTES,
    FRACTAL_ROWS,
    FRAGMENT_BYTES,
    Pair,
    round_up,
)

_FP4_STRIP = 2 * FRACTAL_ROW_BYTES


def halved_start(site: Site, start_col: int, controls: LoadControls, transpose: bool) -> Finding:
    """Make the warning that says which values a four-control FP4 load really reads."""

    def values(strip: int) -> str:
        first = strip * _FP4_STRIP
        axis = "columns" if transpose else "K"
        return f"{axis} {first}-{first + controls.cols * _FP4_STRIP - 1}"

    return Finding(
        "layout",
        "warning",
        f"ptoas halves the start column of an FP4 load: {start_col} becomes k_start = "
        f"{controls.col}, so this reads {values(controls.col)}, not {values(start_col)}",
        (site.location,),
        hint="the six-control form passes k_start on as it is",
    )


def unpacked(site: Site, tile: Tile, shape: Pair) -> Finding | None:
    """A warning, unless the part of a tile that a product uses has no gaps between its fractals.

    Elements of 8 bits or fewer are loaded in squares, so padding up to one is let pass.
    """
    side = max(FRACTAL_ROWS, strip_width(tile.type.element))
    squares = round_up(shape[0], side), round_up(shape[1], side)
    if 0 in shape or any(_lies_as(tile, shape, room) for room in (shape, squares)):
        return None
    message = (
        f"the cube packs a matrix of {shape[0]}x{shape[1]} with no gaps, and {tile.name} is laid "
        "out for another shape; hardware gives other values than npusim does here"
    )
    hint = "give the tile that valid shape and compact=1, or multiply whole tiles"
    return Finding("layout", "warning", message, (site.location,), hint)


def _lies_as(tile: Tile, shape: Pair, room: Pair) -> bool:
    """Whether the first rows and columns of a tile lie as they would in a tile of size `room`."""
    counts = in_elements(tile.type, *shape)
    axes = zip(counts, tile.current_layout, layout_of(tile.type, room), strict=True)
    return all(count <= axis.box or axis == other for count, axis, other in axes)


def other_accumulator(site: Site, addend: Tile, result: Tile) -> Finding:
    """Warn of an addend that is not the result, since the cube has one address for both."""
    message = f"npusim adds the product to {addend.name}, and hardware to what {result.name} holds"
    return Finding("layout", "warning", message, (site.location,), "use one tile for both")


def outside_l0(site: Site, name: str) -> Finding:
    """Warn of an operand in L1, since the cube reads from L0A and L0B alone."""
    message = f"npusim multiplies {name} where it is, in L1, which the cube cannot read"
    return Finding("layout", "warning", message, (site.location,), "move it with pto.tmov first")


def partial_squares(site: Site, element: Format, controls: LoadControls) -> Iterator[Finding]:
    """Warn of a transposing load that ends inside a square, which may take several fractals."""
    width = strip_width(element)
    side = max(FRACTAL_ROWS, width)
    steps = {
        "m_step": (controls.rows, side // FRACTAL_ROWS),
        "k_step": (controls.cols, side // width),
    }
    for name, (step, multiple) in steps.items():
        if step % multiple:
            message = f"a transposed load of {element} needs {name} to be a multiple of {multiple}"
            yield Finding("layout", "warning", message, (site.location,))


def check_data_load(
    core: AICore,
    task: Task,
    first: Pointer,
    target: Pointer,
    element: Format,
    controls: LoadControls,
    transpose: bool,
) -> None:
    """Compare a load with how L1 was written, and note which K range it takes."""
    if records := layout_records(core):
        taken = None
        if shaped := records.matrix_at(first):
            if controls.cols > 1 or controls.col:
                _check_stride(core, task.site, shaped, controls, FRACTAL_BYTES, "fractals")
            strip, offset = divmod(first.address - shaped.start, shaped.stride)
            width = strip_width(element)
            if transpose:
                taken = Slice(task.site, target.address, offset // FRACTAL_ROW_BYTES, shaped.rows)
            else:
                taken = Slice(task.site, target.address, strip * width, shaped.strips * width)
        records.note(task, taken)


def check_scale_load(
    core: AICore, task: Task, first: Pointer, target: Pointer, controls: LoadControls
) -> None:
    """Compare a load of scales with how L1 was written, and note which K range it takes."""
    if records := layout_records(core):
        taken = None
        if shaped := records.matrix_at(first):
            if controls.rows > 1 or controls.row:
                _check_stride(core, task.site, shaped, controls, FRAGMENT_BYTES, "fragments")
            fragment = (first.address - shaped.start) % shaped.stride // FRAGMENT_BYTES
            depth = shaped.rows * FRAGMENT_DEPTH
            taken = Slice(task.site, target.address, fragment * FRAGMENT_DEPTH, depth)
        records.note(task, taken)


def _check_stride(
    core: AICore, site: Site, shaped: Shaped, controls: LoadControls, unit: int, units: str
) -> None:
    if shaped.strips > 1 and shaped.stride != controls.source_stride * unit:
        message = (
            f"{site.name} has src_stride = {controls.source_stride}, but this part of L1 was "
            f"written with a stride of {shaped.stride / unit:g} {units}"
        )
        hint = "give the stride of the whole matrix in L1, with the six-control form"
        locations = site.location, shaped.site.location
        core.device.report(Finding("layout", "warning", message, locations, hint))


def check_depths(core: AICore, product: Product, left: Pointer, right: Pointer) -> None:
    """Warn if an MX product's inputs, cut from equally deep matrices, start at different K."""
    records = layout_records(core)
    if records is None or not product.scaled:
        return
    inputs = {
        "the left operand": left,
        "the right operand": right,
        "the left operand's scales": scale_pointer(core, left),
        "the right operand's scales": scale_pointer(core, right),
    }
    known = [(name, cut) for name, start in inputs.items() if (cut := records.slice_at(start))]
    for (one, a), (other, b) in combinations(known, 2):
        if a.depth == b.depth and a.first != b.first:
            message = (
                f"{product.site.name} pairs {one} from K {a.first} with {other} from K {b.first}"
            )
            locations = product.site.location, a.site.location, b.site.location
            core.device.report(Finding("layout", "warning", message, locations))
            return
