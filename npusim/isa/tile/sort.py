"""Sorting and merging of records, greatest score first; equal scores keep their order.

A record is eight bytes: an f32 score, or an f16 score and two spare bytes, then a u32 index.
Here an array of records has the type u64.
"""

from collections.abc import Sequence

import numpy as np

from npusim.isa.numerics.convert import decode
from npusim.isa.numerics.formats import Array, Format

RECORD_BYTES = 8
_INDEX_SHIFT = 32


def make_records(scores: Array, indices: Array, format: Format) -> Array:
    """Pair stored scores with 32-bit indices."""
    high = indices.astype(np.uint32).astype(np.uint64) << _INDEX_SHIFT
    return high | scores.view(format.raw)


def as_records(array: Array) -> Array:
    """Read the bytes along the last axis as records."""
    return np.ascontiguousarray(array).view(np.uint64)


def sort_records(records: Array, format: Format) -> Array:
    """Sort records along the last axis, greatest score first."""
    return np.take_along_axis(records, _order(records, format), axis=-1)


def sort_groups(records: Array, format: Format, group: int) -> Array:
    """Sort each run of `group` records along the last axis; the last run may be shorter."""
    *leading, count = records.shape
    whole = count - count % group
    groups = records[..., :whole].reshape(*leading, whole // group, group)
    head = sort_records(groups, format).reshape(*leading, whole)
    return np.concatenate((head, sort_records(records[..., whole:], format)), axis=-1)


def merge(
    lists: Sequence[Array], format: Format, until_exhausted: bool = False
) -> tuple[Array, list[int]]:
    """Merge sorted lists, and count the records taken from each.

    With `until_exhausted` the merge stops as soon as one list has run out.
    """
    records = np.concatenate(lists)
    order = _order(records, format)
    origin = np.repeat(np.arange(len(lists)), [len(each) for each in lists])[order]
    if until_exhausted:
        lasts = [np.flatnonzero(origin == index).max(initial=-1) for index in range(len(lists))]
        order = order[: min(lasts) + 1]
    return records[order], np.bincount(origin[: len(order)], minlength=len(lists)).tolist()


def _order(records: Array, format: Format) -> Array:
    scores = decode(records.astype(format.raw).view(format.dtype), format)
    return np.argsort(-scores if format.is_float else ~scores, axis=-1, kind="stable")
