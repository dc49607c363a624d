"""Describes each turn of a path as a step."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from npusim.analysis.provenance.branches import Branch, Node
from npusim.analysis.provenance.cone import Cone
from npusim.analysis.provenance.history import History, Kept, read_of
from npusim.analysis.provenance.inputs import UNWRITTEN, makers_of, name_of
from npusim.analysis.provenance.question import Target
from npusim.analysis.provenance.walk import Turn
from npusim.base.location import Location
from npusim.core.op import Trip
from npusim.core.trail import Iteration, Operand, Step, element_text, span_text


def steps_of(history: History, turns: Iterable[Turn], target: Target, path: str) -> Iterator[Step]:
    """Describe a path. Through a move of other units, such as bytes, a value keeps its type."""
    step = Step("", Location(path=path), "", target.value, target.format, variable=target.text)
    size = target.size
    for node, branches, chosen in turns:
        record = node.holder.record
        if record is None:
            yield _ending(history, node, replace(step, operands=()))
            return
        result = record.results[node.holder.number]
        is_typed = not record.is_move or (result.is_float and result.stored.itemsize == size)
        shown = {each.position: each for each in filter(None, [*branches, chosen])}
        operands = (_operand(history, record, shown[n], shown[n] is chosen) for n in sorted(shown))
        step = Step(
            record.site.name,
            record.site.location,
            record.core.name,
            result.number(node.element) if is_typed else step.value,
            result.format if is_typed else step.format,
            kind="op" if chosen else "constant",
            variable=result.name,
            index=result.position(node.element),
            block=record.core.block,
            iterations=_iterations(record.trip),
            operands=() if record.is_implicit else tuple(filter(None, operands)),
        )
        if not (record.is_implicit and chosen):
            yield step
        if chosen:
            source, element = record.sources[chosen.position], chosen.elements[0]
            step = replace(step, variable=source.name, index=source.position(element))
            if not record.is_move:
                size = source.stored.itemsize
                step = replace(step, value=source.number(element), format=source.format)


def _ending(history: History, node: Node, reader: Step) -> Step:
    """Make the last step, which has the place of the instruction that read the value, if any."""
    holder = node.holder
    step = replace(reader, name=name_of(holder), kind="input", origin=holder.origin)
    if buffer := history.buffer_at(holder.storage, node.byte):
        element = (node.byte - buffer.base) // buffer.itemsize
        index = tuple(map(int, np.unravel_index(element, buffer.shape)))
        variable = buffer.name if buffer.format else f"{buffer.name}+{element:#x}"
        step = replace(step, variable=variable, index=index if buffer.format else ())
        step = replace(step, name=element_text(step.variable, step.index))
        if buffer.numbers and buffer.format:
            value = buffer.numbers(np.array([element])).item()
            step = replace(step, value=value, format=buffer.format)
    is_untouched = buffer is not None and not reader.core  # It is what was asked about.
    is_unwritten = holder.is_unwritten(buffer) or is_untouched
    return replace(step, name=UNWRITTEN, kind="unwritten") if is_unwritten else step


def _iterations(trip: Trip | None) -> tuple[Iteration, ...]:
    found = []
    while trip:
        site, number, trip = trip
        found.append(Iteration(site.location, number))
    return tuple(reversed(found))


def _operand(history: History, record: Kept, branch: Branch, is_followed: bool) -> Operand | None:
    """Describe an operand, unless it is an address or a mask that no vector of data gave."""
    source, elements, made_by = record.sources[branch.position], branch.elements, None
    if not is_followed or elements.size > 1:
        read = read_of(record, branch.position, elements)
        cone = Cone(history, [read], lambda each: each.is_move)
        if not (is_followed or source.is_data or _comes_from_data(cone, source.stored.size)):
            return None
        made_by = makers_of(cone, of_mask=not source.is_data)
    least, greatest = np.sort(source.numbers(elements))[[0, -1]].tolist()
    return Operand(
        name=source.name,
        format=source.format,
        index=source.position(elements[0]),
        value=source.number(elements[0]),
        count=elements.size,
        elements=span_text(source.name, source.shape, np.sort(elements)),
        least=least,
        greatest=greatest,
        made_by=made_by,
        is_followed=is_followed,
    )


def _comes_from_data(cone: Cone, size: int) -> bool:
    """Whether a mask or an address was loaded from a buffer, or computed from more than a count."""
    sources = (each for holder in cone.parts if holder.record for each in holder.record.sources)
    is_computed = any(each.is_float or (size > 1 and each.stored.size > 1) for each in sources)
    return is_computed or any(buffer for _, buffer, _ in cone.ends())
