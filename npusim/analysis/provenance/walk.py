"""One path from an element back to an input, as steps."""

from collections.abc import Iterator, Sequence

import numpy as np

from npusim.analysis.provenance.branches import Branch, Branches, Node
from npusim.analysis.provenance.cone import Cone, Parts
from npusim.analysis.provenance.history import History, Kept, Read, read_of
from npusim.core.executed import Indices

Turn = tuple[Node, Sequence[Branch], Branch | None]
"""A node, its operands, and the one that is followed, with the chosen element first."""


def walk(history: History, cone: Cone, start: Node, goals: Iterator[Parts]) -> Iterator[Turn]:
    """Head for each goal in turn that can still be reached, by the operands that matter most."""
    branches, node, course = Branches(history, cone), start, None
    while record := node.holder.record:
        ranked = branches.ranked(node)
        data = [each for each in ranked if not record.sources[each.position].is_address]
        if not data:
            yield node, ranked, None
            return
        chosen = course.choose(node, data, is_certain=True) if course else None
        while not chosen and (goal := next(goals, None)):
            course = _Course(history, cone, goal)
            chosen = course.choose(node, data)
        course, chosen = course if chosen else None, chosen or data[0]
        yield node, ranked, chosen
        node = branches.below(node, chosen.position, chosen.elements[0])
    yield node, (), None


class _Course:
    """The way to some bytes."""

    def __init__(self, history: History, cone: Cone, goal: Parts) -> None:
        self._history, self._goal = history, goal
        self._useful = cone.leading_to(goal)

    def choose(
        self, node: Node, branches: Sequence[Branch], *, is_certain: bool = False
    ) -> Branch | None:
        """Find the best element that leads on to the goal. If one must, the last is not tried."""
        record = node.holder.record
        if record is None or node.byte in self._goal.get(node.holder, ()):
            return None
        hopeful = [each for each in branches if self._may_lead(read_of(record, *each[:2]))]
        for branch in hopeful:
            position, elements = branch[:2]
            is_last = is_certain and branch is hopeful[-1]
            if is_last or self._leads(record, position, elements):
                while elements.size > 1:
                    count = 1 if elements is branch.elements else elements.size // 2
                    best, rest = np.split(elements, [count])
                    elements = best if self._leads(record, position, best) else rest
                others = branch.elements[branch.elements != elements[0]]
                return branch._replace(elements=np.concatenate([elements, others]))
        return None

    def _may_lead(self, read: Read) -> bool:
        holders = (holder for holder, _ in self._history.holders(read))
        return any(each in self._goal or each.record in self._useful for each in holders)

    def _leads(self, record: Kept, position: int, elements: Indices) -> bool:
        read = read_of(record, position, elements)
        return Cone(self._history, [read], self._useful.__contains__).meets(self._goal)
