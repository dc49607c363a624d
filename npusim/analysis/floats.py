"""Finds where NaNs and infinities are made from finite values, and where conversions saturate."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from npusim.analysis.provenance.probe import Dependencies
from npusim.analysis.provenance.record import Mask, Record, Values
from npusim.analysis.wording import listed
from npusim.base.finding import Finding
from npusim.base.location import LocationKey
from npusim.core.executed import Indices, Instruction
from npusim.core.observer import Detail, Observer
from npusim.core.op import iteration
from npusim.core.result import Result
from npusim.core.trail import number_text, span_text

_TRIES = 4
"""How many suspect elements of one result are traced to their operands."""

Operands = list[tuple[Values, Indices]]
"""The sources that an element was computed from, with the elements of each. Masks are left out."""


class _Fault(NamedTuple):
    """An element that went wrong."""

    what: str
    result: Values
    element: int
    operands: Operands
    hint: str | None


class FloatCheck(Observer):
    """Reports each line's first such element, and counts the executions that made one."""

    needs = Detail.EVERY_OP | Detail.INSTRUCTIONS

    def __init__(self, ranges: Mapping[str, tuple[float, float, float]]) -> None:
        """Take each format's least and greatest finite value, and its spacing there."""
        self._ranges = ranges
        self._integers = {name for name, (least, _, _) in ranges.items() if isinstance(least, int)}
        self._sources: dict[Instruction, list[Values]] = {}
        self._findings: dict[LocationKey, Finding] = {}

    def executing(self, instruction: Instruction) -> None:
        if instruction.is_move or instruction.is_implicit:
            return
        sources = instruction.sources
        if instruction.converts or any(each.format not in self._integers for each in sources):
            self._sources[instruction] = [Values(each) for each in sources]

    def executed(self, instruction: Instruction) -> None:
        if not (sources := self._sources.pop(instruction, None)):
            return
        record = Record(instruction, sources, [Values(each) for each in instruction.results])
        for number in range(len(record.results)):
            fault = self._non_finite(record, number)
            if fault := fault or (
                self._saturated(record, number) if instruction.converts else None
            ):
                key = record.site.location.key
                first = self._findings.get(key)
                again = first and replace(first, count=first.count + 1)
                self._findings[key] = again or _finding(record, fault)
                return

    def conclude(self, result: Result) -> None:
        result.findings += self._findings.values()

    def _non_finite(self, record: Record, number: int) -> _Fault | None:
        """Find a NaN or an infinity whose operands are all finite."""
        result = record.results[number]
        if not result.is_float or not (is_odd := result.non_finite()).any():
            return None
        suspects = result.among_active(is_odd & ~_passed_on(record, result))
        for element, operands in _traced(record, number, suspects):
            if not any(source.non_finite(each).any() for source, each in operands):
                is_nan = np.isnan(result.number(element))
                what = f"made {'a NaN' if is_nan else 'an infinity'} from finite inputs"
                hint = None if is_nan else self._overflow(result, operands)
                return _Fault(what, result, element, operands, hint)
        return None

    def _overflow(self, result: Values, operands: Operands) -> str | None:
        """Word the format's limit, unless a zero is the likelier cause, as in a division."""
        if result.format not in self._ranges or not all(s.numbers(at).any() for s, at in operands):
            return None
        greatest = self._ranges[result.format][1]
        return f"{result.format} holds nothing above {greatest:g}; scale first, or use a wider type"

    def _saturated(self, record: Record, number: int) -> _Fault | None:
        """Find a finite value that lies beyond the result's format, and was clamped or wrapped.

        To cut an integer short is no fault. Nor is a value that the op's own scale brings in range.
        """
        source, result = record.sources[0], record.results[number]
        if not {source.format, result.format} <= self._ranges.keys():
            return None
        least, greatest, spacing = self._ranges[result.format]
        given = source.numbers().astype(np.float64)
        beyond = np.isfinite(given) & ((given >= greatest + spacing) | (given <= least - spacing))
        if not source.among_active(beyond).size:
            return None
        made = result.numbers().astype(np.float64)
        at_an_end = (made == greatest) | (made == least)
        suspects = result.among_active(beyond if given.size == made.size else at_an_end)
        suspects = suspects[np.lexsort((made[suspects] == 0, ~at_an_end[suspects]))]
        for element, operands in _traced(record, number, suspects):
            elements = next((at for each, at in operands if each is source), suspects[:0])
            for value in given[elements[beyond[elements]]][:1]:
                gap = (value - made[element] + 1) % (greatest - least + 1) - 1
                is_wrapped = not result.is_float and abs(gap) < 1
                is_clamped = made[element] == (greatest if value > 0 else least)
                if (is_clamped or is_wrapped) and (source.is_float or not is_wrapped):
                    what = "saturated" if is_clamped else "wrapped round"
                    hint = f"{result.format} holds {least:.10g} to {greatest:.10g}"
                    return _Fault(what, result, element, operands, hint)
        return None


def _passed_on(record: Record, result: Values) -> Mask:
    """Mark, cheaply, the results that a NaN or an infinity among the sources seems to explain."""
    shape = result.stored.shape
    explained = np.zeros(shape, bool)
    for source in record.sources:
        is_odd = (
            source.non_finite() if source.active is None else source.non_finite() & source.active
        )
        if source.stored.ndim == len(shape):
            axes = tuple(n for n, size in enumerate(source.stored.shape) if size != shape[n])
            explained |= is_odd.reshape(source.stored.shape).any(axes, keepdims=True)
        elif is_odd.size == 1:
            explained |= is_odd[0]
    return explained.reshape(-1)


def _traced(record: Record, number: int, suspects: Indices) -> Iterator[tuple[int, Operands]]:
    """Yield the first suspects with their operands. One that has none is only padding."""
    dependencies = Dependencies(record, number)
    for element in suspects[:_TRIES].tolist():
        pairs = zip(record.sources, dependencies.of(np.array([element])), strict=True)
        if operands := [(each, at) for each, at in pairs if at.size and each.is_data]:
            yield element, operands


def _finding(record: Record, fault: _Fault) -> Finding:
    operands = listed(list(dict.fromkeys(_described(*each) for each in fault.operands)))
    made = _described(fault.result, np.array([fault.element]))
    message = f"{record.site.name} {fault.what}: {made}, from {operands}"
    where = record.site.location.labelled(f"first on {record.core.name}{iteration(record.trip)}")
    return Finding("non-finite", "warning", message, (where,), fault.hint)


def _described(values: Values, indices: Indices) -> str:
    """Word one element with its value, or a range of them with the least and the greatest."""
    ends = np.sort(values.numbers(indices))[[0, -1]].tolist()
    numbers = " to ".join(dict.fromkeys(number_text(each, values.format) for each in ends))
    return f"{span_text(values.name, values.shape, indices)} = {numbers}"
