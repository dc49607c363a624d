"""Finds where NaNs and infinities are made, and where conversions saturate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from npusim.analysis.provenance.probe import Dependencies
from npusim.analysis.provenance.record import Mask, Record, Values
from npusim.analysis.wording import iteration, listed
from npusim.base.finding import Finding
from npusim.base.location import LocationKey
from npusim.core.executed import Array, Indices, Instruction
from npusim.core.observer import Detail, Observer
from npusim.core.result import Result
from npusim.core.trail import element_text, number_text, span_text

_TRIES = 4
"""How many suspect elements of one result are traced to their operands."""


class _Fault(NamedTuple):
    """An element that went wrong, and the elements of each source that it was computed from."""

    what: str
    result: Values
    element: int
    operands: Sequence[Indices]
    hint: str | None = None


class FloatCheck(Observer):
    """Reports each line's first such element, and counts the executions that made one."""

    needs = Detail.EVERY_OP | Detail.INSTRUCTIONS

    def __init__(self, ranges: Mapping[str, tuple[float, float, float]]) -> None:
        """Take each format's least and greatest finite value, and its spacing there."""
        self._ranges = ranges
        self._sources: dict[int, list[Values]] = {}
        self._findings: dict[LocationKey, Finding] = {}
        self._has_made_infinity = False

    def executing(self, instruction: Instruction) -> None:
        if not (instruction.is_move or instruction.is_implicit):
            self._sources[id(instruction)] = [Values(each) for each in instruction.sources]

    def executed(self, instruction: Instruction) -> None:
        sources = self._sources.pop(id(instruction), None)
        if not sources or not (instruction.converts or any(each.is_float for each in sources)):
            return
        record = Record(instruction, sources, [Values(each) for each in instruction.results])
        key = record.site.location.key
        first = self._findings.get(key)
        for number in range(len(record.results)):
            fault = self._non_finite(record, number, is_known=first is not None)
            if fault is None and instruction.converts:
                fault = self._saturated(record, number)
            if fault:
                again = first and replace(first, count=first.count + 1)
                self._findings[key] = again or _finding(record, fault)
                return

    def conclude(self, result: Result) -> None:
        result.findings += self._findings.values()

    def _non_finite(self, record: Record, number: int, *, is_known: bool) -> _Fault | None:
        """Find a NaN or an infinity whose operands are finite.

        While no op has made an infinity, all come from constants or arguments. Then a NaN that is
        made of them counts too, since nothing else would explain it.
        """
        result = record.results[number]
        if not result.is_float or np.isfinite(numbers := result.numbers()).all():
            return None
        tests: list[tuple[Callable[[Array], Mask], str]] = [(_is_not_finite, "finite inputs")]
        if not self._has_made_infinity and np.isnan(numbers).any():
            tests.append((np.isnan, "an infinity"))
        for is_bad, cause in tests:
            excused = [is_bad(each.numbers()) if each.is_float else None for each in record.sources]
            suspects = result.among_active(is_bad(numbers) & ~_passed_on(record, number, excused))
            if is_known and suspects.size and not any(m is not None and m.any() for m in excused):
                return _Fault("", result, 0, ())
            for index, operands in _traced(record, number, suspects):
                pairs = zip(excused, operands, strict=True)
                if not any(mask is not None and mask[each].any() for mask, each in pairs):
                    is_infinite = bool(np.isinf(numbers[index]))
                    self._has_made_infinity |= is_infinite
                    what = f"made {'an infinity' if is_infinite else 'a NaN'} from {cause}"
                    hint = self._overflow(record, result, operands) if is_infinite else None
                    return _Fault(what, result, index, operands, hint)
        return None

    def _overflow(self, record: Record, result: Values, operands: Sequence[Indices]) -> str | None:
        """Word the format's limit, unless a zero is the likelier cause, as in a division."""
        pairs = zip(record.sources, operands, strict=True)
        zeros = (not each.numbers(at).any() for each, at in pairs if at.size and each.is_float)
        if any(zeros) or result.format not in self._ranges:
            return None
        greatest = self._ranges[result.format][1]
        return f"{result.format} holds nothing above {greatest:g}; scale first, or use a wider type"

    def _saturated(self, record: Record, number: int) -> _Fault | None:
        """Find a finite value that lies beyond the result's format, and was clamped or wrapped."""
        source, result = record.sources[0], record.results[number]
        if result.format not in self._ranges:
            return None
        least, greatest, spacing = self._ranges[result.format]
        given = source.numbers().astype(np.float64)
        beyond = np.isfinite(given) & ((given >= greatest + spacing) | (given <= least - spacing))
        if not source.among_active(beyond).size:
            return None
        made = result.numbers().astype(np.float64)
        clamped = (made == greatest) | (made == least)
        suspects = beyond if given.size == made.size else clamped
        suspects = result.among_active(suspects)
        suspects = suspects[np.argsort(made[suspects] == 0, kind="stable")]
        for index, operands in _traced(record, number, suspects):
            for value in given[operands[0][beyond[operands[0]]]][:1]:
                wrapped = (
                    not result.is_float and (value - made[index] + 1) % (greatest - least + 1) < 2
                )
                if clamped[index] or wrapped:
                    what = "saturated" if clamped[index] else "wrapped round"
                    hint = f"{result.format} holds {least:.10g} to {greatest:.10g}"
                    return _Fault(what, result, index, operands, hint)
        return None


def _is_not_finite(numbers: Array) -> Mask:
    return ~np.isfinite(numbers)


def _passed_on(record: Record, number: int, excused: Sequence[Mask | None]) -> Mask:
    """Mark, cheaply, the results that a NaN or an infinity among the sources seems to explain."""
    result = record.results[number].stored
    explained = np.zeros(result.shape, bool)
    for source, mask in zip(record.sources, excused, strict=True):
        if mask is None or not mask.any():
            continue
        mask = mask.reshape(source.stored.shape)
        if mask.ndim == result.ndim:
            reduced = [
                axis for axis, length in enumerate(result.shape) if length != mask.shape[axis]
            ]
            mask = np.asarray(mask.any(tuple(reduced), keepdims=True))
        explained |= mask if mask.ndim == result.ndim else mask.any()
    return explained.reshape(-1)


def _traced(
    record: Record, number: int, suspects: Indices
) -> Iterator[tuple[int, Sequence[Indices]]]:
    """Yield the first suspects with their operands. One that has no data is only padding."""
    dependencies = Dependencies(record, number)
    for index in suspects[:_TRIES].tolist():
        operands = dependencies.of(np.array([index]))
        pairs = zip(record.sources, operands, strict=True)
        if any(
            each.size and source.format != "i1" and not source.is_address for source, each in pairs
        ):
            yield index, operands


def _finding(record: Record, fault: _Fault) -> Finding:
    operands = [
        _described(source, each)
        for source, each in zip(record.sources, fault.operands, strict=True)
        if each.size and not source.is_address
    ]
    made = _described(fault.result, np.array([fault.element]))
    message = f"{record.site.name} {fault.what}: {made}, from {listed(operands)}"
    where = record.site.location.labelled(f"first on {record.core.name}{iteration(record.trip)}")
    return Finding("non-finite", "warning", message, (where,), fault.hint)


def _described(values: Values, indices: Indices) -> str:
    """Word one element with its value, or a range of them with the least and the greatest."""
    if indices.size == 1:
        element = element_text(values.name, values.position(indices[0]))
        return f"{element} = {number_text(values.number(indices[0]), values.format)}"
    numbers = values.numbers(indices)
    least, greatest = (
        number_text(each.item(), values.format) for each in (numbers.min(), numbers.max())
    )
    return f"{span_text(values.name, values.stored.shape, indices)} = {least} to {greatest}"
