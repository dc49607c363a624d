"""Puts a trail together: the path that the user wants, and all the inputs."""

from collections.abc import Sequence

import numpy as np

from npusim.analysis.provenance.branches import Node
from npusim.analysis.provenance.cone import Cone, Parts, bytes_of
from npusim.analysis.provenance.goals import goals
from npusim.analysis.provenance.history import History, Read
from npusim.analysis.provenance.inputs import inputs_of
from npusim.analysis.provenance.question import Buffer, Target
from npusim.analysis.provenance.steps import steps_of
from npusim.analysis.provenance.walk import walk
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
    wanted, names = _wishes(cone, follow, target)
    start, heading = Node(holder, int(parts[0])), wanted if follow else goals(history, cone)
    trail = Trail(steps_of(history, walk(history, cone, start, heading, names), target, path))
    trail.element, trail.format, trail.value = target.text, target.format, target.value
    trail.inputs = list(inputs_of(cone))
    addresses = Cone(history, cone.address_reads, all_operands=True)
    trail.address_inputs = list(inputs_of(addresses, only_named=True))
    return trail


def _wishes(cone: Cone, follow: Follow, target: Target) -> tuple[list[Parts], set[str]]:
    """Sort what the user wants to follow into inputs to head for and operands to take."""
    wanted: list[Parts] = []
    names = set()
    records = (holder.record for holder in cone.parts if holder.record)
    operands = {each.name for record in records for each in record.sources if not each.is_address}
    for name, index in follow:
        bare = name.removeprefix("%")
        ends = [(h, buffer, at) for h, buffer, at in cone.ends() if buffer and buffer.name == bare]
        if index is not None:
            ends = [(h, each, np.intersect1d(at, _bytes_at(each, index))) for h, each, at in ends]
        if goal := {holder: addresses for holder, _, addresses in ends if addresses.size}:
            wanted.append(goal)
        elif index is None and (spelt := {name, f"%{bare}"} & operands):
            names |= spelt
        else:
            inputs = list(inputs_of(cone))
            known = sorted({*(each.name for each in inputs), *operands} - {name, f"%{bare}"})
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
