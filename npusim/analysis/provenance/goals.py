"""Finds what a path should head for, even if a later op has hidden it, as x / inf = 0 does."""

from collections.abc import Iterator

import numpy as np

from npusim.analysis.provenance.cone import Cone, Parts, bytes_of, elements_of
from npusim.analysis.provenance.history import History, Holder
from npusim.core.executed import Indices

_OUTLIER = 8
"""An outlier is this many times as large as nine in ten of its buffer's elements in the cone."""
_FEWEST = 8


def goals(history: History, cone: Cone) -> Iterator[Parts]:
    """Yield the suspicious parts of a cone, gravest first."""
    for holder in reversed(cone.parts):
        if (made := _made_non_finite(history, holder, cone.parts[holder])).size:
            yield {holder: made}
            break
    nans: dict[Holder, Indices] = {}
    unwritten: dict[Holder, Indices] = {}
    outliers = []
    for holder, buffer, addresses in cone.ends():
        if holder.is_unwritten(buffer):
            unwritten.setdefault(holder, addresses)
        elif buffer and buffer.numbers:
            elements = elements_of(buffer, addresses)
            sizes = np.abs(buffer.numbers(elements).astype(np.float64))
            if np.isnan(sizes).any():
                nans.setdefault(holder, bytes_of(buffer, elements[np.isnan(sizes)]))
            sizes[~np.isfinite(sizes)] = 0
            if np.count_nonzero(sizes) >= _FEWEST:
                ratio = sizes.max() / np.quantile(sizes[sizes > 0], 0.9, method="lower")
                outliers.append((ratio, {holder: bytes_of(buffer, elements[[sizes.argmax()]])}))
    yield from filter(None, (nans, unwritten))
    ratio, outlier = max(outliers, key=lambda each: each[0], default=(0, {}))
    if ratio >= _OUTLIER:
        yield outlier


def _made_non_finite(history: History, holder: Holder, parts: Indices) -> Indices:
    """List the bytes of a result's NaNs if it read none, or else likewise of its infinities."""
    record = holder.record
    if record is None or record.is_move or not record.results[holder.number].is_float:
        return parts[:0]
    elements = parts // record.result_extents[holder.number].size
    numbers = record.results[holder.number].numbers(elements)
    is_nan = np.isnan(numbers)
    is_odd = is_nan if is_nan.any() else np.isinf(numbers)
    if not is_odd.any():
        return parts[:0]
    found = history.dependencies(record, holder.number).of(np.unique(elements[is_odd]))
    pairs = zip(record.sources, found, strict=True)
    given = [source.numbers(each).astype(float) for source, each in pairs if source.is_data]
    read = np.concatenate([np.zeros(0), *given])
    is_passed_on = np.isnan(read).any() if is_nan.any() else not np.isfinite(read).all()
    return parts[:0] if is_passed_on or not read.size else parts[is_odd]
