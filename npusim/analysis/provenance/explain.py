"""Puts a trail together: the path that the user wants, and all the inputs."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from npusim.analysis.provenance.branches import Node
from npusim.analysis.provenance.cone import Cone, Parts, bytes_of
from npusim.analysis.provenance.goals import goals
from npusim.analysis.provenance.history import History, Read, read_of
from npusim.analysis.provenance.inputs import inputs_of
from npusim.analysis.provenance.question import Target
from npusim.analysis.provenance.steps import steps_of
from npusim.analysis.provenance.walk import Goal, walk
from npusim.analysis.wording import listed
from npusim.base.errors import InputError, suggestion
from npusim.core.executed import Indices
from npusim.core.trail import Trail, element_text

Follow = Sequence[tuple[str, tuple[int, ...] | None]]
"""The names of operands to take and of arguments to head for, each perhaps with an index."""


def explain(history: History, target: Target, follow: Follow, path: str) -> Trail:
    """Follow the target of a question that has been run, whose value the first run has found."""
    found = history.target
    read = Read(found.storage, found.address + np.arange(found.size), history.clock)
    cone = Cone(history, [read])
    holder, parts = next(history.holders(read))
    wishes = [_goal(history, cone, target, *each) for each in follow]
    ways = (Goal(each, is_direct) for each in wishes for is_direct in (True, False))
    heading = chain(ways, map(Goal, goals(history, cone)))
    turns = walk(history, cone, Node(holder, int(parts[0])), heading)
    trail = Trail(steps_of(history, turns, target, path))
    trail.element, trail.format, trail.value = target.text, target.format, target.value
    trail.inputs = list(inputs_of(cone))
    addresses = Cone(history, cone.address_reads, all_operands=True)
    trail.address_inputs = list(inputs_of(addresses, only_named=True))
    return trail


def _goal(
    history: History, cone: Cone, target: Target, name: str, index: tuple[int, ...] | None
) -> Parts:
    """Find the part of a cone that the user names: an input, or whatever an operand holds."""
    bare = name.removeprefix("%")
    ends = [(h, buffer, at) for h, buffer, at in cone.ends() if buffer and buffer.name == bare]
    if index is not None:
        ends = [
            (h, each, np.intersect1d(at, bytes_of(each, _flat(each.shape, index))))
            for h, each, at in ends
        ]
    goal: Parts = {holder: addresses for holder, _, addresses in ends if addresses.size}
    if goal := goal or Cone(history, _reads_of(history, cone, bare, index), lambda _: False).parts:
        return goal
    inputs = list(inputs_of(cone))
    records = (holder.record for holder in cone.parts if holder.record)
    known = {each.name for record in records for each in record.sources if not each.is_address}
    known |= {each.name for each in inputs}
    hint = None if known & {name, f"%{bare}", bare} else suggestion(name, sorted(known))
    hint = hint or f"it depends on {listed([each.text for each in inputs]) or 'no input'}"
    raise InputError(
        f"{target.text} does not depend on {element_text(name, index or ())}", hint=hint
    )


def _reads_of(
    history: History, cone: Cone, name: str, index: tuple[int, ...] | None
) -> Iterator[Read]:
    """Yield a cone's reads of the operands with a name, or of one element of them."""
    for (record, number, *_), parts in cone.parts.items():
        if record is None or all(each.name.removeprefix("%") != name for each in record.sources):
            continue
        for position, read in history.reads(record, number, parts):
            source, addresses = record.sources[position], read.addresses
            if index is not None:
                own = read_of(record, position, _flat(source.shape, index))
                addresses = np.intersect1d(addresses, own.addresses)
            if source.name.removeprefix("%") == name and addresses.size and not source.is_address:
                yield read._replace(addresses=addresses)


def _flat(shape: tuple[int, ...], index: tuple[int, ...]) -> Indices:
    """List the flat index of an element, or nothing if the shape has no such element."""
    fits = len(index) == len(shape) and all(0 <= i < n for i, n in zip(index, shape, strict=True))
    return np.array([np.ravel_multi_index(index, shape)] if fits else [], np.int64)
