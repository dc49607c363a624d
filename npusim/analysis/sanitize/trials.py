"""Runs an op again on other bytes, to see which of its results depend on them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.analysis.sanitize.shadow_bytes import VARIANTS, Bytes, Offsets
from npusim.core.access import Access
from npusim.core.blame import FAILURES
from npusim.core.op import Op

_MAX_TOLD_APART = 8
"""If an op has more undefined inputs than this, each result that changes is blamed on them all."""
_NOT_ZERO = 0x3D
"""A byte that makes an ordinary number in every format."""


class Span(NamedTuple):
    """Some bytes of a buffer."""

    data: Bytes
    offsets: Offsets


class Substitute(NamedTuple):
    """The bytes that a trial replaces, and a row of values for each variant."""

    span: Span
    variants: Bytes


Inputs = Mapping[int, Sequence[Substitute]]
"""The undefined bytes that an op reads, by their label."""
_Replaced = Sequence[tuple[Span, Bytes | int]]


class Effect(NamedTuple):
    """What undefined inputs do to each byte of an op's writes, end to end."""

    changed: NDArray[np.bool_]
    variants: Bytes
    causes: Bytes
    """A bit for each input that changes the byte by itself. Zero blames them all."""


class SteeredError(Exception):
    """With other bytes the op faults or writes elsewhere. The arguments are the labels to blame."""


class Trials:
    """The trials of one op that has just started. Each leaves memory as it found it."""

    def __init__(self, stand_in: Op, read: Sequence[Span], written: Sequence[Span]) -> None:
        self._op = stand_in
        self._read = read
        self._written = written
        self._targets: set[Hashable] | None = None

    def effect(self, inputs: Inputs) -> Effect:
        """Run the op on each variant of its inputs, and compare with the real run."""
        real = self._outcome(())
        everything = [each for group in inputs.values() for each in group]
        try:
            variants = self._outcomes(everything)
            if (variants == real).all() and self._rest_is_zero(everything):
                variants ^= self._hidden_by_zeros(everything)
            changed = np.asarray((variants != real).any(axis=0))
            causes = np.zeros(real.size, np.uint8)
            if 1 < len(inputs) <= _MAX_TOLD_APART and changed.any():
                for bit, group in enumerate(inputs.values()):
                    causes[(self._outcomes(group) != real).any(axis=0)] |= 1 << bit
        except SteeredError:
            raise SteeredError(*(n for n, group in inputs.items() if self._steers(group))) from None
        finally:
            self._op.read()  # A gather keeps the indices that it saw last.
        return Effect(changed, variants, causes)

    def _rest_is_zero(self, substitutes: Sequence[Substitute]) -> bool:
        """Whether the op also reads defined bytes, and all of those are zero."""
        read, undefined = _gathered(self._read), _gathered([span for span, _ in substitutes])
        return read.size > undefined.size and np.count_nonzero(read) == np.count_nonzero(undefined)

    def _hidden_by_zeros(self, substitutes: Sequence[Substitute]) -> Bytes | int:
        """Find the bits that the variants would change if the kernel's data were not all zero."""
        data = [(span, _NOT_ZERO) for span in self._read]
        try:
            return self._outcomes(substitutes, data) ^ self._outcome(data)
        except SteeredError:
            return 0  # Those zeros were indices or a mask.

    def _steers(self, substitutes: Sequence[Substitute]) -> bool:
        try:
            self._outcomes(substitutes)
        except SteeredError:
            return True
        return False

    def _outcomes(self, substitutes: Sequence[Substitute], under: _Replaced = ()) -> Bytes:
        """Give a row for each variant, with the bytes that the op then writes."""
        rows = [
            self._outcome([*under, *((span, variants[row]) for span, variants in substitutes)])
            for row in range(VARIANTS)
        ]
        return np.stack(rows)

    def _outcome(self, replaced: _Replaced) -> Bytes:
        """Run the op with some bytes replaced. The first run fixes where it has to write."""
        spans = [*self._written, *(span for span, _ in replaced)]
        saved = [data[offsets] for data, offsets in spans]
        try:
            for (data, offsets), values in replaced:
                data[offsets] = values
            staged = self._op.read()
            targets = _targets(self._op.footprint())
            if self._targets is None:
                self._targets = targets
            if targets != self._targets:
                raise SteeredError
            self._op.publish(staged)
            return _gathered(self._written)
        except FAILURES as failure:
            raise SteeredError from failure
        finally:
            for (data, offsets), values in zip(spans, saved, strict=True):
                data[offsets] = values


def _gathered(spans: Sequence[Span]) -> Bytes:
    return np.concatenate([data[offsets] for data, offsets in spans])


def _targets(footprint: Sequence[Access]) -> set[Hashable]:
    return {
        (each.pattern, None if each.offsets is None else each.offsets.tobytes())
        for each in footprint
        if each.kind != "read"
    }
