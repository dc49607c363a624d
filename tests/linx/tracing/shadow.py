"""Checks what a Linx run reports against storage that is kept from the results alone."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from npusim.api.kernel import Kernel
from tests.pto.tracing.shadow import Shadow, live, octets

PAGE = 1 << 16


class LinxShadow(Shadow):
    """Memory is sparse and starts as zeros, since the loader reports all that it puts there."""

    def __init__(self, samples=3):
        super().__init__(samples)
        self._pages = {}
        self._later = []

    def _open(self, space):
        pass

    def _places(self, variable):
        chosen, values = live(variable), octets(variable.load())
        assert variable.addresses().shape == variable.load().shape
        places = variable.addresses().reshape(-1, 1)[chosen] + np.arange(values.shape[1])
        pages, values = places >> 16, values[chosen]
        for page in np.unique(pages[:, [0, -1]]).tolist():
            key = (variable.storage, page)
            if key not in self._pages:
                self._pages[key] = np.zeros(PAGE, np.uint8)
            yield self._pages[key], places[pages == page] % PAGE, values[pages == page]

    def _check_relation(self, instruction, sources):
        super()._check_relation(instruction, sources)
        if instruction.evaluate:
            first = [np.array(each) for each in instruction.evaluate(sources)]
            self._later.append((instruction, sources, first))
        if instruction.is_move and instruction.depends:
            self._check_move(instruction, sources)
        if not instruction.is_implicit:
            visible = instruction.visible()
            for name in self._random.choice(list(visible), 3):
                if visible[name].load().size <= PAGE:
                    self._check_source(instruction, visible[name])

    def _check_move(self, instruction, sources):
        """An element of a move has the low byte of the one element that it is said to come from."""
        for number, result in enumerate(instruction.results):
            for index in live(result)[-1:]:
                lists = instruction.depends(number, np.array([index]))
                named = [
                    octets(array)[each][0]
                    for source, array, indices in zip(
                        instruction.sources, sources, lists, strict=True
                    )
                    for each in np.unique(indices)
                    if not source.is_address
                ]
                if named and named != [octets(result.load())[index][0]]:
                    self._fault(instruction, "a move gives another element than is listed")

    def retired(self, core):
        pass

    def conclude(self, result):
        for instruction, sources, first in self._later:
            again = instruction.evaluate(sources)
            if any(a.tobytes() != b.tobytes() for a, b in zip(first, again, strict=True)):
                self._fault(instruction, "evaluate gives other values after the run")
        if result.status != "ok":
            return
        for (space, page), held in self._pages.items():
            for each in getattr(space, "allocations", ()):
                low, high = max(each.base, page * PAGE), min(each.end, (page + 1) * PAGE)
                real = each.data[low - each.base : max(high - each.base, 0)]
                if low < high and not np.array_equal(real, held[low % PAGE :][: high - low]):
                    self.faults[f"a write to {each.name} was not reported"] += 1


@contextmanager
def shadowed(samples=3):
    """Check each Linx run inside, and list their observers."""
    plain, shadows = Kernel.run, []

    def run(kernel, *args, observers=(), **options):
        shadows.append(shadow := LinxShadow(samples))
        return plain(kernel, *args, observers=[*observers, shadow], **options)

    with patch.object(Kernel, "run", run):
        yield shadows
