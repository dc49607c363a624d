"""What each end of a pipe takes an entry to be, and how the two can disagree.

Nothing but bytes passes through a pipe. In pto-isa's TPush.hpp the push and the pop each work out
the slot's layout from their own tile: from its valid shape in GM, and from its type on chip.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from npusim.isa.pto.hardware.values import holds_scales, in_elements, is_nz, layout_of
from npusim.isa.pto.syntax.types import TileType
from npusim.memory.layout import FRACTAL_ROW_BYTES, Pair

_AXES = ("row", "column")
_DUAL_COLUMNS = 32
"""The fixpipe shares an accumulator's columns between two cores in multiples of this."""
_LAYOUT_NAMES = {
    ("row_major", "none_box"): "plain rows",
    ("col_major", "none_box"): "plain columns",
    ("col_major", "row_major"): "NZ fractals",
    ("row_major", "col_major"): "ZN fractals",
}


class Split(NamedTuple):
    """How an entry is shared between the vector cores."""

    axis: int | None
    odd: bool = False
    """The first core has one row or column more than the second."""

    def scaled(self, shape: tuple[int, int], factor: float) -> tuple[int, int]:
        """A shape with its length along the axis multiplied."""
        rows, cols = (int(n * factor) if axis == self.axis else n for axis, n in enumerate(shape))
        return rows, cols

    def resized(self, type: TileType, factor: float) -> TileType:
        """A tile type with its length along the axis multiplied."""
        rows, cols = self.scaled((type.rows, type.cols), factor)
        return replace(type, rows=rows, cols=cols)

    def place(self, shape: tuple[int, int], part: int) -> tuple[int, int, int]:
        """Return the top and the left of a vector core's part, and the width of the entry."""
        rows, cols = shape
        if self.axis is None:
            return 0, 0, cols
        if self.axis == 0:
            return part * (rows + self.odd), 0, cols
        first = cols + part * self.odd
        return 0, part * first, 2 * first - self.odd


class Share(NamedTuple):
    """What one push writes or one pop reads."""

    type: TileType
    """The core's tile or, for a push into a slot on chip, the type that the slot is given."""
    shape: Pair
    split: Split
    part: int


class Flaw(NamedTuple):
    """What goes wrong on the card, and what to change."""

    message: str
    hint: str


@lru_cache(maxsize=256)
def reach(share: Share) -> int:
    """How many bytes lie from a tile's start to the end of its valid region."""
    type, (rows, cols) = share.type, in_elements(share.type, *share.shape)
    layout = layout_of(type)
    last = layout.rows.offset(rows - 1) + layout.cols.offset(cols - 1)
    return last + type.element.size if rows and cols else 0


def is_plain_rows(type: TileType) -> bool:
    """Whether a tile lies row after row, without fractals."""
    return (type.blayout, type.slayout) == ("row_major", "none_box")


@lru_cache(maxsize=256)
def disagreement(push: Share, pop: Share, *, through_gm: bool) -> Flaw | None:
    """Say how a pop misreads what a push has written, if it does."""
    if not all(push.shape + pop.shape):
        return None
    to_cube = pop.type.space != "ub"
    whole, part = (pop, push) if to_cube else (push, pop)
    if through_gm:
        flaws = *_pitches(push, pop, whole, part), *_second_part(whole, part)
    elif to_cube:
        top, left, _ = push.split.place(push.shape, push.part)
        flaws = *_layouts(push, pop, (top, left)), *_second_part(whole, part)
    else:
        flaws = *_layouts(push, pop, (0, 0)), *_halves(push, pop)
    return next(iter((*_elements(push.type, pop.type), *flaws)), None)


def _elements(pushed: TileType, popped: TileType) -> Iterator[Flaw]:
    one, other = pushed.element, popped.element
    is_alike = one == other or (one.bits == other.bits and not (one.is_float or other.is_float))
    if not (is_alike or holds_scales(popped)):
        message = f"the push writes {one}, and the pop reads the same bytes as {other}"
        yield Flaw(message, f"pop a tile of {one}; only an acc_push_epilogue converts")


def _pitches(push: Share, pop: Share, whole: Share, part: Share) -> Iterator[Flaw]:
    top, _, width = part.split.place(part.shape, part.part)
    if width != whole.shape[1] and whole.shape[0] > 1 and top + part.shape[0] > 1:
        written, read = (width if each is part else whole.shape[1] for each in (push, pop))
        yield Flaw(
            f"the push lays rows of {written} elements end to end in GM, and the pop takes them "
            f"for rows of {read}, so every row but the first is read from the wrong place",
            "give both ends the same valid columns, and narrow the tile after the pop",
        )


def _second_part(whole: Share, part: Share) -> Iterator[Flaw]:
    """Check that vector 1 starts half way along the cube's tile, or along its valid region."""
    axis = part.split.axis
    if axis is None or not part.part:
        return
    start, name = part.split.place(part.shape, part.part)[axis], _AXES[axis]
    length, room = whole.shape[axis], (whole.type.rows, whole.type.cols)[axis]
    if start not in ((length + 1) // 2, room // 2):
        yield Flaw(
            f"vector 1 has {part.shape[axis]} valid {name}s, so its part starts at {name} {start} "
            f"of the cube's {length}, and not half way",
            f"pass half of the {name}s on each vector core, and narrow the tile afterwards",
        )


def _halves(push: Share, pop: Share) -> Iterator[Flaw]:
    axis = push.split.axis
    if axis is not None and pop.shape[axis] > push.shape[axis]:
        name, given = _AXES[axis], push.shape[axis]
        yield Flaw(
            f"the push gives each vector core {given} {name}s, half of the valid ones, and the pop "
            f"takes {pop.shape[axis]}: the rest are stale, and vector 1's start at {name} {given}",
            "push the accumulator with its whole shape valid, and narrow the tile after the pop",
        )


def _layouts(push: Share, pop: Share, corner: Pair) -> Iterator[Flaw]:
    """Check that the elements which both ends handle lie at the same bytes for both."""
    if push.type.element.packed > 1 or holds_scales(push.type) or holds_scales(pop.type):
        return
    for axis, (written, read) in enumerate(
        zip(layout_of(push.type), layout_of(pop.type), strict=True)
    ):
        count = min(corner[axis] + push.shape[axis], pop.shape[axis])
        if any(written.offset(index) != read.offset(index) for index in range(count)):
            message = (
                f"the push leaves {_described(push.type)} in the slot, and the pop reads the "
                f"bytes as {_described(pop.type)}, so the elements are scrambled"
            )
            yield Flaw(message, _layout_hint(push.type, pop.type))
            return


def _layout_hint(pushed: TileType, popped: TileType) -> str:
    if is_plain_rows(pushed) and is_nz(popped) and popped.space == "l1":
        return (
            "pto.tmov the rows to a tile with blayout=col_major, slayout=row_major, and push that"
        )
    return f"pop a tile of {_described(pushed)}, and narrow only its valid shape"


def _described(type: TileType) -> str:
    name = _LAYOUT_NAMES.get((type.blayout, type.slayout), "fractals")
    return f"{type.rows}x{type.cols} in {name}"


@lru_cache(maxsize=256)
def misfit(share: Share, *, through_gm: bool) -> Flaw | None:
    """Say why pto-isa cannot move a core's own tile into or out of a slot, if it cannot."""
    type, cols, axis = share.type, share.shape[1], share.split.axis
    if holds_scales(type):
        return None
    if (
        through_gm
        and type.space == "ub"
        and not is_plain_rows(type)
        and min(type.rows, type.cols) > 1
    ):
        message = (
            f"pto-isa moves only plain rows between UB and a slot in GM, not {_described(type)}"
        )
        return Flaw(message, "use a tile with blayout=row_major, slayout=none_box")
    if through_gm and type.space == "l1" and not (is_plain_rows(type) or is_nz(type)):
        message = f"pto-isa cannot load the rows of a slot in GM into L1 as {_described(type)}"
        return Flaw(message, "pop a tile with blayout=col_major, slayout=row_major")
    if through_gm:
        return None
    if type.space == "l0c" and axis is not None:
        multiple = _DUAL_COLUMNS if axis else 2
        if share.shape[axis] % multiple:
            message = (
                f"the fixpipe can share only a multiple of {multiple} valid {_AXES[axis]}s between "
                f"the vector cores, and this accumulator has {share.shape[axis]}"
            )
            return Flaw(message, "widen the valid shape for the push, and narrow it after the pop")
    if type.space == "ub" and not (is_plain_rows(type) or is_nz(type)):
        message = f"pto-isa moves only NZ fractals or plain rows into L1, not {_described(type)}"
        return Flaw(message, "push a tile with blayout=col_major, slayout=row_major")
    if type.space == "ub" and axis == 1 and cols * type.element.size % FRACTAL_ROW_BYTES:
        message = f"vector 1's {cols} columns would start in L1 off a multiple of 32 bytes"
        return Flaw(message, "push a multiple of 32 bytes of each row, or split by rows")
    return None
