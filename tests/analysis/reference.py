"""Happens-before by brute force: the whole graph of a run, and every pair of its ops."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from npusim.core.observer import Observer
from npusim.core.op import SCALAR
from npusim.core.sync import Barrier, Poll, Signal, Wait


class Reference(Observer):
    """`ended[op]` is the set, as a mask, of the ops that have ended when `op` starts."""

    def __init__(self):
        self.bit, self.ended, self.touched = {}, {}, {}
        self.previous, self.issuer = {}, {}
        self.units = defaultdict(list)

    def issued(self, op):
        self.bit[op] = 1 << len(self.bit)
        self.previous[op] = list(self.units[op.core, op.unit])
        self.issuer[op] = self.units[op.core, SCALAR][-1:]
        if isinstance(op, Barrier) and op.unit == SCALAR:
            mine = [ops for (core, _), ops in self.units.items() if core is op.core]
            self.previous[op] = [each for ops in mine for each in ops]
        self.units[op.core, op.unit].append(op)

    def started(self, op):
        self.touched[op] = list(op.footprint())

    def finished(self, op):
        drains = isinstance(op, Signal | Barrier) or op.unit == SCALAR
        awaited = [*self.issuer[op], *(self.previous[op] if drains else ())]
        awaited += op.signals if isinstance(op, Wait) else ()
        awaited += self.writers(op.watched) if isinstance(op, Poll) else ()
        awaited += op.after
        mask = 0
        for earlier in self.previous[op]:
            mask |= 0 if isinstance(earlier, Signal) else self.ended[earlier]
        for earlier in awaited:
            mask |= self.ended[earlier] | self.bit[earlier]
        self.ended[op] = mask

    def writers(self, watched):
        """The ops that have ended, and wrote what a poll has just seen."""
        return [
            op
            for op in self.ended
            for one in self.touched.get(op, ())
            if one.kind != "read" and any(overlap(one, other) for other in watched)
        ]

    def unordered(self):
        """Each (op, access, later op, access) that share a byte, which one of them writes."""
        for first, second in combinations(sorted(self.touched, key=self.bit.get), 2):
            if self.ended[second] & self.bit[first] or self.ended[first] & self.bit[second]:
                continue
            for one in self.touched[first]:
                for other in self.touched[second]:
                    harmless = one.kind == other.kind != "write"
                    if not harmless and overlap(one, other):
                        yield first, one, second, other


def overlap(one, other):
    return one.space is other.space and np.isin(addresses(one), addresses(other)).any()


def addresses(access):
    found = np.arange(access.size) + access.address
    for count, stride in access.dims:
        found = np.add.outer(np.arange(count) * stride, found)
    return (found if access.offsets is None else np.add.outer(access.offsets, found)).ravel()
