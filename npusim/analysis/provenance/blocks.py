"""A plain run finds the blocks that an element needs, so that later runs can skip the rest."""

from collections import defaultdict

from npusim.analysis.provenance.question import Question, Target
from npusim.core.access import Access, AddressSpace, overlap
from npusim.core.observer import Observer
from npusim.core.op import Op
from npusim.core.result import Result

_Ranges = dict[int, tuple[int, int]]
"""The lowest address that each block touches, and the one after the highest."""


class Blocks(Observer):
    """Notes which blocks write the element, and what each reads and writes of every buffer."""

    target: Target

    def __init__(self, question: Question) -> None:
        self._question = question
        self._element: Access | None = None
        self._spaces: list[AddressSpace] = []
        self._writers: set[int] = set()
        self._reads: dict[object, _Ranges] = defaultdict(dict)
        self._writes: dict[object, _Ranges] = defaultdict(dict)

    def started(self, op: Op) -> None:
        for access in op.footprint():
            if not access.space.on_chip:
                self._note(op.core.block, access)

    def _note(self, block: int, access: Access) -> None:
        space, (low, high) = access.space, access.extent
        if not self._spaces:
            self._spaces.append(space)
            target = self._question.target({}, self._spaces)
            self._element = Access(space, "read", target.address, target.size)
        for table, other in (self._reads, "write"), (self._writes, "read"):
            if access.kind != other:
                ranges = table[space.below(low)]
                first, last = ranges.get(block, (low, high))
                ranges[block] = min(first, low), max(last, high)
        if access.kind != "read" and self._element and overlap(self._element, access):
            self._writers.add(block)

    def conclude(self, result: Result) -> None:
        self.target = self._question.target({}, self._spaces)._replace(storage=None)
        self._spaces, self._element = [], None

    def needed(self) -> set[int] | None:
        """List the element's writers, or give None if they may read what another block writes."""
        for buffer, reads in self._reads.items():
            ours = [span for block, span in reads.items() if block in self._writers]
            low = min((first for first, _ in ours), default=0)
            high = max((last for _, last in ours), default=0)
            for block, (first, last) in self._writes[buffer].items():
                if block not in self._writers and first < high and low < last:
                    return None
        return self._writers
