"""An observer that keeps each instruction with copies of its values."""

from typing import NamedTuple

import numpy as np

from npusim.core.observer import Detail, Observer
from tests.pto.tracing.shadow import Shadow
from tests.support import load_text


class Entry(NamedTuple):
    instruction: object
    sources: list
    results: list
    visible: dict

    def depends(self, *indices, result=0):
        """The elements of each source, by name, that some elements of a result come from."""
        found = self.instruction.depends(result, np.array(indices))
        pairs = zip(self.instruction.sources, found, strict=True)
        return {source.name: sorted(each.tolist()) for source, each in pairs if each.size}

    @property
    def trips(self):
        """The iteration of each loop, outermost first."""
        trip, found = self.instruction.trip, []
        while trip:
            _, number, trip = trip
            found.insert(0, number)
        return found


class Log(Observer):
    needs = Shadow.needs

    def __init__(self, names=()):
        self.entries = []
        self._names = names
        self._sources = {}

    def executing(self, instruction):
        self._sources[instruction] = [np.array(each.load()) for each in instruction.sources]

    def executed(self, instruction):
        results = [np.array(each.load()) for each in instruction.results]
        visible = instruction.visible() if self._names else {}
        seen = {name: np.array(visible[name].load()) for name in self._names if name in visible}
        self.entries.append(Entry(instruction, self._sources.pop(instruction), results, seen))

    def __getitem__(self, name):
        """The entries of one op that a user would stop at."""
        named = (each for each in self.entries if each.instruction.site.name == name)
        return [each for each in named if not each.instruction.is_implicit]


def traced(text, *args, names=(), scalars=True, **options):
    """Run a kernel under the shadow's checks, and see that tracing changes nothing."""
    kernel, log, shadow = load_text(text), Log(names), Shadow()
    if not scalars:
        log.needs = shadow.needs = Shadow.needs & ~Detail.SCALARS
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in args]
    plain = kernel.run(*copies, **options)
    result = kernel.run(*args, observers=[log, shadow], **options)
    assert not shadow.faults
    assert (result.cycles, result.findings) == (plain.cycles, plain.findings)
    assert [np.asarray(each).tobytes() for each in args] == [
        np.asarray(e).tobytes() for e in copies
    ]
    return log
