"""Ranks the operands of one element, so that a path follows the one that matters most.

In order, it prefers a variable to a constant; data to a mask; the operand that the result equals,
as a maximum does; a NaN or an infinity; the element itself to one that is broadcast; and the
largest term. A running sum counts as its largest term, so a path goes down an accumulation to
where that was added.
"""

from typing import NamedTuple

import numpy as np

from npusim.analysis.provenance.cone import Cone
from npusim.analysis.provenance.history import History, Holder, Kept, kept_byte, read_of
from npusim.analysis.provenance.record import Values
from npusim.core.executed import Argument, Array, Indices


class Node(NamedTuple):
    """One byte of a holder, which stands for the element that it is in."""

    holder: Holder
    byte: int

    @property
    def element(self) -> int:
        """The flat index of the element in its result."""
        assert self.holder.record
        return self.byte // self.holder.record.result_extents[self.holder.number].size


class Branch(NamedTuple):
    """The elements of one source that a result needs, the one that matters most first."""

    position: int
    elements: Indices
    grade: tuple[bool, ...] = ()
    size: float = 0
    """The magnitude of the first element's term."""
    is_factor: bool = False


class Branches:
    """Steps from a node to its operands."""

    def __init__(self, history: History, cone: Cone) -> None:
        self._history = history
        ends = (e for e in cone.parts if not (e.record or isinstance(e.storage, Argument)))
        self._variables = cone.leading_to(dict.fromkeys(ends))
        """The results that more than constants and scalar arguments lead to."""
        self._known: dict[Node, list[Branch]] = {}
        self._below: dict[tuple[Node, int, int], Node] = {}
        self._makers: dict[Node, Node] = {}
        self._weights: dict[Node, float] = {}

    def ranked(self, node: Node) -> list[Branch]:
        """List a node's operands, best first. Those that only give addresses come last."""
        record = _record(node)

        def rank(branch: Branch) -> tuple[object, ...]:
            source = record.sources[branch.position]
            if source.is_address:
                return (False,)
            maker = self.maker(self.below(node, branch.position, branch.elements[0]))
            weight = self._weight(maker) if self._continues(node, branch, maker) else branch.size
            first = abs(source.number(branch.elements[0]))
            return True, self._interest(maker), *branch.grade, weight, first

        branches = self._branches(node)
        return sorted(branches, key=rank, reverse=True) if len(branches) > 1 else branches

    def below(self, node: Node, position: int, element: int) -> Node:
        """Step to whatever gave an element of one of a node's sources its value."""
        if (key := (node, position, element)) not in self._below:
            record, number = _record(node), node.holder.number
            within = node.byte % record.result_extents[number].size
            byte = kept_byte(record, number, position, within) or 0
            read = read_of(record, position, np.array([element]), byte)
            holder, parts = next(self._history.holders(read))
            self._below[key] = Node(holder, int(parts[0]))
        return self._below[key]

    def maker(self, node: Node) -> Node:
        """Go back through moves, to the instruction that computed a value or to its storage."""
        passed = []
        while node not in self._makers and node.holder.record and node.holder.record.is_move:
            data = self._data(node)
            if not data:
                break
            passed.append(node)
            best = max(data, key=lambda branch: branch.grade)
            node = self.below(node, best.position, best.elements[0])
        found = self._makers.get(node, node)
        self._makers.update(dict.fromkeys(passed, found))
        return found

    def _interest(self, maker: Node) -> int:
        """Grade a literal or a scalar argument 0, what is computed from those 1, and data 2."""
        if maker.holder.record is None:
            return 0 if isinstance(maker.holder.storage, Argument) else 2
        return 1 + (maker.holder in self._variables) if self._data(maker) else 0

    def _data(self, node: Node) -> list[Branch]:
        sources = _record(node).sources
        return [each for each in self._branches(node) if not sources[each.position].is_address]

    def _branches(self, node: Node) -> list[Branch]:
        if node not in self._known:
            record, number = _record(node), node.holder.number
            found = self._history.dependencies(record, number).of(np.array([node.element]))
            self._known[node] = _graded(record, number, node.element, found)
        return self._known[node]

    def _continues(self, node: Node, branch: Branch, maker: Node) -> bool:
        """Whether an operand is the running total of the same kind of instruction."""
        earlier = maker.holder.record
        if earlier is None or branch.elements.size > 1:
            return False
        are_products = all(any(b.is_factor for b in self._data(each)) for each in (node, maker))
        return are_products or earlier.site.name == _record(node).site.name

    def _weight(self, total: Node) -> float:
        """Find the largest term of an accumulation, which may be too long for recursion."""
        stack = [total]
        while stack:
            node, terms, earlier = stack[-1], [0.0], []
            for branch in () if node in self._weights else self._data(node):
                maker = self.maker(self.below(node, branch.position, branch.elements[0]))
                if not self._continues(node, branch, maker):
                    terms.append(branch.size)
                elif maker in self._weights:
                    terms.append(self._weights[maker])
                else:
                    earlier.append(maker)
            stack += earlier
            if not earlier:
                self._weights.setdefault(stack.pop(), max(terms))
        return self._weights[total]


def _record(node: Node) -> Kept:
    assert node.holder.record
    return node.holder.record


def _start_with(source: Values, elements: Indices, result: Values, element: int) -> Array:
    """Mark the integers whose low bytes are those of a result."""
    size, stored = result.stored.itemsize, source.stored.reshape(-1)[elements]
    if stored.dtype.kind not in "iu" or stored.itemsize < size:
        return np.zeros(elements.size, bool)
    return stored.astype(f"u{size}") == result.stored.reshape(-1)[[element]].view(f"u{size}")


def _graded(record: Kept, number: int, element: int, found: list[Indices]) -> list[Branch]:
    """Order each source's elements by how much they matter, from their values alone.

    Two sources that give equally many elements are taken as the factors of a sum of products,
    unless the result is one of those elements and the instruction does not say how it computes.
    """
    result = record.results[number]
    value = result.number(element)
    numbers: dict[int, Array] = {
        position: source.numbers(elements).astype(np.float64)
        for position, (source, elements) in enumerate(zip(record.sources, found, strict=True))
        if elements.size and not source.is_address
    }
    factors = [position for position, each in numbers.items() if each.size > 1][:2]
    is_merge = not record.depends and value != 0 and any(value in numbers[at] for at in factors)
    are_paired = len(factors) == 2 and found[factors[0]].size == found[factors[1]].size
    if record.is_move or is_merge or not are_paired:
        factors = []
    branches = [
        Branch(at, each) for at, each in enumerate(found) if each.size and at not in numbers
    ]
    for position, own in numbers.items():
        source, is_factor = record.sources[position], position in factors
        sizes = np.abs(numbers[factors[0]] * numbers[factors[1]] if is_factor else own)
        is_odd = ~np.isfinite(own)
        is_equal = (own == value) | (np.isnan(own) & (value != value))
        is_equal &= is_odd if factors else source.format == result.format
        if result.is_float and not (source.is_float or factors):  # A sort puts indices among them.
            is_equal |= _start_with(source, found[position], result, element) & (own != 0)
        order = np.argsort(~is_equal, kind="stable")
        if own.size > 1 and not record.is_move:
            order = np.lexsort((-np.nan_to_num(sizes, nan=np.inf), ~is_odd, ~is_equal))
        is_whole = own.size > 1 or source.stored.size >= result.stored.size
        is_own = own.size > 1 or not source.is_broadcast(found[position][0])
        grade = source.is_data, bool(is_equal[order[0]]), bool(is_odd[order[0]]), is_whole, is_own
        size = float(np.nan_to_num(sizes[order[0]], nan=np.inf)) if source.is_data else 0
        branches.append(Branch(position, found[position][order], grade, size, is_factor))
    return sorted(branches, key=lambda branch: branch.position)
