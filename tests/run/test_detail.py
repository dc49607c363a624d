"""Observers say how much they need, and front ends provide that much."""

from collections import Counter

import pytest

import npusim
from npusim.core.observer import Detail, Observer
from tests.support import EXAMPLES


class Tally(Observer):
    def __init__(self):
        self.ops, self.accesses = Counter(), Counter()

    def finished(self, op):
        self.ops[op.site.name] += 1
        self.accesses[op.site.name] += len(op.footprint())


def tally(name, needs=Observer.needs, **mode):
    observer = Tally()
    observer.needs = needs
    npusim.load(EXAMPLES / "linx" / name).run(observers=[observer], **mode)
    return observer


@pytest.mark.parametrize("name", ["matmul.elf", "softmax_simt.elf"])
def test_an_observer_sees_the_same_in_both_modes(name):
    functional, timed = tally(name), tally(name, timing=True)
    assert (functional.ops, functional.accesses) == (timed.ops, timed.accesses)


def test_one_that_needs_nothing_is_spared_the_scalar_blocks():
    assert tally("matmul.elf", Detail.NONE).ops.total() < tally("matmul.elf").ops.total()
