"""Turns a path and its cone into a trail, with names for the memory at their ends."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from npusim.analysis.provenance.branches import Branch, Node
from npusim.analysis.provenance.cone import Cone, Parts, bytes_of, elements_of
from npusim.analysis.provenance.goals import goals
from npusim.analysis.provenance.history import History, Holder, Kept, Read, read_of
from npusim.analysis.provenance.question import Buffer, Target
from npusim.analysis.provenance.walk import Turn, walk
from npusim.analysis.wording import listed
from npusim.base.errors import InputError, suggestion
from npusim.base.location import Location
from npusim.core.executed import Argument, Indices
from npusim.core.op import Trip
from npusim.core.trail import Input, Iteration, Operand, Step, Trail, element_text, span_text

UNWRITTEN = "never written"
Follow = Sequence[tuple[str, tuple[int, ...] | None]]
"""The names of operands to take and of arguments to head for, each perhaps with an index."""


def explain(history: History, target: Target, follow: Follow, path: str) -> Trail:
    """Follow the target of a question that has been run, whose value the first run has found."""
    found = history.target
    read = Read(found.storage, found.address + np.arange(found.size), history.clock)
    cone = Cone(history, [read])
    holder, parts = next(history.holders(read._replace(addresses=read.addresses[:1])))
    wanted, names = _wishes(cone, follow, target)
    heading = wanted if follow else goals(history, cone)
    turns = walk(history, cone, Node(holder, int(parts[0])), heading, names)
    trail = Trail(_steps(history, turns, target, path))
    trail.element, trail.format, trail.value = target.text, target.format, target.value
    trail.inputs = list(_inputs(cone))
    addresses = Cone(history, cone.address_reads, all_operands=True)
    trail.address_inputs = [each for each in _inputs(addresses) if each.name != UNWRITTEN]
    return trail


def _wishes(cone: Cone, follow: Follow, target: Target) -> tuple[list[Parts], set[str]]:
    """Sort what the user wants to follow into inputs to head for and operands to take."""
    wanted: list[Parts] = []
    names = set()
    operands = {
        source.name for holder in cone.parts if holder.record for source in holder.record.sources
    }
    for name, index in follow:
        bare = name.removeprefix("%")
        ends = [(h, buffer, at) for h, buffer, at in cone.ends() if buffer and buffer.name == bare]
        if ends and index is not None:
            ends = [(h, each, np.intersect1d(at, _bytes_at(each, index))) for h, each, at in ends]
        if goal := {holder: addresses for holder, _, addresses in ends if addresses.size}:
            wanted.append(goal)
        elif index is None and (spelt := {name, f"%{bare}"} & operands):
            names |= spelt
        else:
            inputs = list(_inputs(cone))
            known = [*(each.name for each in inputs), *operands]
            hint = None if ends else suggestion(name, known)
            hint = hint or f"it depends on {listed([each.text for each in inputs]) or 'no input'}"
            message = f"{target.text} does not depend on {element_text(name, index or ())}"
            raise InputError(message, hint=hint)
    return wanted, names


def _bytes_at(buffer: Buffer, index: tuple[int, ...]) -> Indices:
    fits = len(index) == len(buffer.shape) and all(
        0 <= at < length for at, length in zip(index, buffer.shape, strict=True)
    )
    flat = [np.ravel_multi_index(index, buffer.shape)] if fits else []
    return bytes_of(buffer, np.array(flat, np.int64))


def _inputs(cone: Cone) -> Iterator[Input]:
    """List the arguments, symbols and unwritten bytes at the ends of a cone."""
    buffers: dict[tuple[str, int], tuple[Buffer, list[Indices]]] = {}
    others: dict[str, Input] = {}
    for holder, buffer, addresses in cone.ends():
        if buffer:
            entry = buffers.setdefault((buffer.name, buffer.base), (buffer, []))
            entry[1].append(elements_of(buffer, addresses))
        else:
            name, text = _nameless(holder, addresses)
            others[text] = Input(name, (), np.zeros(0, np.int64), text)
    for buffer, parts in buffers.values():
        elements = np.unique(np.concatenate(parts))
        text = span_text(buffer.name, buffer.shape, elements)
        text = text if buffer.format else f"bytes {text}"
        yield Input(buffer.name, buffer.shape, elements, text)
    yield from others.values()


def _nameless(holder: Holder, addresses: Indices) -> tuple[str, str]:
    """Give a name and a description to bytes that are in no buffer."""
    if isinstance(holder.storage, Argument):
        return (holder.storage.name.removeprefix("%"),) * 2
    if holder.origin:
        return holder.origin, f"what {holder.origin} gave"
    space = getattr(holder.storage, "name", None)
    place = f"{addresses.size:,} bytes of {space.upper()}" if space else "a register or a tile"
    return UNWRITTEN, f"{place} that nothing wrote"


def _steps(history: History, turns: Iterable[Turn], target: Target, path: str) -> Iterator[Step]:
    """Word each turn. Through a move of other units, such as bytes, the value keeps its type."""
    end = Step(UNWRITTEN, Location(path=path), "", target.value, target.format)
    size, name = target.size, target.text
    for node, branches, chosen in turns:
        record = node.holder.record
        if record is None:
            yield _ending(history, node, end, name)
            return
        result = record.results[node.holder.number]
        if not record.is_move or (result.stored.itemsize == size and result.is_float):
            end = replace(end, value=result.number(node.element), format=result.format)
        where = {"location": record.site.location, "core": record.core.name}
        end = replace(end, block=record.core.block, iterations=_iterations(record.trip), **where)  # type: ignore[arg-type]
        if not record.is_implicit or chosen is None:
            shown = {each.position: each for each in filter(None, [*branches, chosen])}
            operands = [
                _operand(history, record, shown[n], shown[n] is chosen) for n in sorted(shown)
            ]
            step = replace(end, name=record.site.name, kind="op" if chosen else "constant")
            yield replace(
                step,
                variable=result.name,
                index=result.position(node.element),
                operands=tuple(filter(None, operands)),
            )
        if chosen:
            source = record.sources[chosen.position]
            name = element_text(source.name, source.position(chosen.elements[0]))
            if not record.is_move:
                value, size = source.number(chosen.elements[0]), source.stored.itemsize
                end = replace(end, value=value, format=source.format)


def _ending(history: History, node: Node, reader: Step, name: str) -> Step:
    """Make the last step, which has the place of the instruction that read the value."""
    holder = node.holder
    buffer = history.question.buffer_at(holder.storage, node.byte)
    if buffer is None:
        text = _nameless(holder, np.array([node.byte]))[0]
        kind = "unwritten" if text == UNWRITTEN else "input"
        return replace(reader, name=text, kind=kind, variable=name, origin=holder.origin)  # type: ignore[arg-type]
    element = (node.byte - buffer.base) // buffer.itemsize
    index = tuple(map(int, np.unravel_index(element, buffer.shape)))
    step = replace(reader, kind="input", variable=buffer.name, index=index, origin=holder.origin)
    if not (buffer.numbers and buffer.format):
        return replace(step, name=f"{buffer.name}+{element:#x}")
    value = buffer.numbers(np.array([element])).item()
    return replace(step, name=element_text(buffer.name, index), value=value, format=buffer.format)


def _iterations(trip: Trip | None) -> tuple[Iteration, ...]:
    found = []
    while trip:
        site, number, trip = trip
        found.append(Iteration(site.location, number))
    return tuple(reversed(found))


def _operand(history: History, record: Kept, branch: Branch, is_followed: bool) -> Operand | None:
    """Describe an operand and where it came from. An address counts only if it is one of many."""
    source, elements = record.sources[branch.position], branch.elements
    if source.is_address and source.stored.size == 1:
        return None
    numbers = source.numbers(elements)
    made_by = None
    if not is_followed or elements.size > 1:
        read = read_of(record, branch.position, elements)
        made_by = _makers(Cone(history, [read], lambda each: each.is_move))
    least, greatest = np.sort(numbers)[[0, -1]].tolist()
    return Operand(
        name=source.name,
        format=source.format,
        index=source.position(elements[0]),
        value=source.number(elements[0]),
        count=elements.size,
        elements=span_text(source.name, source.stored.shape, np.sort(elements)),
        least=least,
        greatest=greatest,
        made_by=made_by,
        is_followed=is_followed,
    )


def _makers(cone: Cone) -> str:
    """Word the inputs and the lines that some values were moved from."""
    places = [
        holder.record.site.location.brief if holder.record.sources else "a constant"
        for holder in cone.parts
        if holder.record and not holder.record.is_move
    ]
    found = [*(each.text for each in _inputs(cone)), *dict.fromkeys(places)]
    return listed(found) or "padding"
