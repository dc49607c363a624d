"""One path from an element back to an input."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from npusim.analysis.provenance.branches import Branch, Branches, Node
from npusim.analysis.provenance.cone import Cone, Parts
from npusim.analysis.provenance.history import History, Kept, Read, read_of
from npusim.core.executed import Indices

Turn = tuple[Node, Sequence[Branch], Branch | None]
"""A node, its operands, and the one that is followed, with the chosen element first."""


class Goal(NamedTuple):
    """Some bytes to head for."""

    parts: Parts
    is_direct: bool = False
    """Whether to take the shortest way there, rather than the operands that matter most."""


def walk(history: History, cone: Cone, start: Node, goals: Iterator[Goal]) -> Iterator[Turn]:
    """Head for each goal in turn that can still be reached, and then follow what matters most."""
    branches, node, course = Branches(history, cone), start, None
    while record := node.holder.record:
        ranked = branches.ranked(node)
        data = [each for each in ranked if not record.sources[each.position].is_address]
        if not data:
            yield node, ranked, None
            return
        chosen = course.choose(node, data, is_certain=True) if course else None
        while not chosen and (goal := next(goals, None)):
            course = _Course(history, cone, goal, node)
            chosen = course.choose(node, data)
        course, chosen = course if chosen else None, chosen or data[0]
        yield node, ranked, chosen
        node = branches.below(node, chosen.position, chosen.elements[0])
    yield node, (), None


class _Course:
    """The way to a goal."""

    def __init__(self, history: History, cone: Cone, goal: Goal, start: Node) -> None:
        self._history, self._goal = history, goal.parts
        leads = cone.leading_to(goal.parts)
        self._leads = cone.shortest(leads, start.holder) if goal.is_direct else leads
        self._records = {holder.record for holder in self._leads}

    def choose(
        self, node: Node, branches: Sequence[Branch], *, is_certain: bool = False
    ) -> Branch | None:
        """Find the best element that leads on to the goal. If one must, the last is not tried."""
        record = node.holder.record
        if record is None or node.byte in self._goal.get(node.holder, ()):
            return None
        hopeful = [b for b in branches if self._may_reach(read_of(record, b.position, b.elements))]
        for branch in hopeful:
            is_last = is_certain and branch is hopeful[-1]
            if is_last or self._reaches(record, branch.position, branch.elements):
                first = self._first(record, branch)
                others = branch.elements[branch.elements != first]
                return branch._replace(elements=np.append(first, others))
        return None

    def _first(self, record: Kept, branch: Branch) -> int:
        """Find the first of a branch's elements that reaches the goal: the best, or by halving."""
        elements, count = branch.elements, 1
        while elements.size > 1:
            best, rest = elements[:count], elements[count:]
            elements = best if self._reaches(record, branch.position, best) else rest
            count = elements.size // 2
        return int(elements[0])

    def _may_reach(self, read: Read) -> bool:
        return any(
            holder in self._leads or np.isin(parts, self._goal.get(holder, ())).any()
            for holder, parts in self._history.holders(read)
        )

    def _reaches(self, record: Kept, position: int, elements: Indices) -> bool:
        read = read_of(record, position, elements)
        leads = (self._leads.get(holder) for holder, _ in self._history.holders(read))
        if any(lead and lead.is_sure for lead in leads):
            return True
        return Cone(self._history, [read], self._records.__contains__).meets(self._goal)
