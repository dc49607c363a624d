"""An observer that checks reported instructions against storage that it keeps from results alone."""

from collections import Counter

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.executed import Argument
from npusim.core.observer import Detail, Observer


def octets(array):
    """A row of bytes for each element."""
    array = np.ascontiguousarray(array)
    return array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize)


def live(variable):
    """The flat indices of the elements that are accessed."""
    active, shape = variable.active(), variable.load().shape
    return np.flatnonzero(np.broadcast_to(True if active is None else active, shape))


def is_memory(variable):
    return hasattr(variable.storage, "allocations")


class Shadow(Observer):
    """Collects what is wrong in `faults`, and counts what it has checked in `checked`."""

    needs = Observer.needs | Detail.INSTRUCTIONS | Detail.SCALARS

    def __init__(self, samples=3):
        self.faults = Counter()
        self.checked = Counter()
        self.probed = Counter()
        self._samples = samples
        self._memory = {}
        self._registers = {}
        self._sources = {}
        self._cores = set()
        self._visits = Counter()
        self._random = np.random.default_rng(0)

    def executing(self, instruction):
        if instruction.core not in self._cores:
            self._cores.add(instruction.core)
            for space in instruction.core.memories().values():
                self._open(space)
        self._sources[instruction] = [np.array(each.load()) for each in instruction.sources]
        for source in instruction.sources:
            self._check_source(instruction, source)

    def executed(self, instruction):
        sources = self._sources.pop(instruction)
        for result in instruction.results:
            self._write(instruction, result)
        self._visits[instruction.site] += 1
        if self._visits[instruction.site] <= self._samples and instruction.results:
            self._check_relation(instruction, sources)

    def retired(self, core):
        space = core.memories().get("ub" if core.kind == "vector" else "l0c")
        if space and core.kind == "vector" and not core.device.is_mixed:
            self._open(space)
            self._compare(space.allocations[0])

    def conclude(self, result):
        if result.status == "ok":
            self.faults.update(f"{each.site.name} never ended" for each in self._sources)
            for allocation in self._memory:
                if not allocation.space.on_chip:
                    self._compare(allocation)

    def _compare(self, allocation):
        if not np.array_equal(self._memory[allocation], allocation.data):
            self.faults[f"a write to {allocation.name} was not reported"] += 1

    def _fault(self, instruction, text):
        self.faults[f"{instruction.site.name}: {text}"] += 1

    def _open(self, space):
        for each in space.allocations:
            if each not in self._memory:
                self._memory[each] = np.zeros_like(each.data) if space.on_chip else each.data.copy()

    def _places(self, variable):
        """Yield arrays of the shadow, the index of the variable's bytes in each, and those bytes."""
        chosen, values = live(variable), octets(variable.load())
        addresses = variable.addresses()
        assert addresses.shape == variable.load().shape
        places, values = (
            addresses.reshape(-1, 1)[chosen] + np.arange(values.shape[1]),
            values[chosen],
        )
        if not is_memory(variable):
            size = int(places.max(initial=0)) + 1
            held = self._registers.get(variable.storage, np.zeros(0, np.int16))
            if held.size < size:
                held = np.concatenate([held, np.full(size - held.size, -1, np.int16)])
                self._registers[variable.storage] = held
            yield held, places, values
            return
        self._open(variable.storage)
        for each in variable.storage.allocations:
            inside = (each.base <= places[:, 0]) & (places[:, 0] < each.end)
            if inside.any():
                yield self._memory[each], places[inside] - each.base, values[inside]

    def _check_source(self, instruction, source):
        self.checked["sources"] += 1
        assert source.numbers().shape == source.load().shape
        self._check_cover(instruction, source)
        for held, places, values in self._places(source):
            unwritten = held[places] == -1 if held.dtype == np.int16 else False
            if np.any(unwritten) and self._must_be_written(source):
                self._fault(instruction, "a source has no writer")
            elif np.any((held[places] != values) & ~np.asarray(unwritten)):
                self._fault(instruction, "a source differs from what was written")

    def _must_be_written(self, source):
        is_fresh = not source.load().any()  # Local buffers start as zeros.
        is_given = isinstance(source.storage, Argument)
        return Detail.SCALARS in self.needs and not (is_given or is_fresh or source.is_address)

    def _write(self, instruction, result):
        self._check_cover(instruction, result)
        for held, places, values in self._places(result):
            held[places] = values

    def _check_cover(self, instruction, variable):
        if is_memory(variable) and (chosen := live(variable)).size:
            address = variable.addresses().flat[self._random.choice(chosen)]
            runs = ((each.starts(), each.size) for each in variable.accesses())
            if not any(((at <= address) & (address < at + size)).any() for at, size in runs):
                self._fault(instruction, "the accesses leave out an element")

    def _check_relation(self, instruction, sources):
        if instruction.evaluate is None:
            if any(not each.is_address for each in instruction.sources):
                self.probed[f"{instruction.site.name} cannot be evaluated"] += 1
            return
        self.checked["evaluations"] += 1
        evaluated = instruction.evaluate(sources)
        for number, (result, array) in enumerate(zip(instruction.results, evaluated, strict=True)):
            chosen, stored = live(result), result.load()
            if (array.shape, array.dtype) != (stored.shape, stored.dtype):
                self._fault(instruction, "evaluate gives another shape or type")
            elif not np.array_equal(octets(array)[chosen], octets(stored)[chosen]):
                self._fault(instruction, "evaluate gives other values")
            elif instruction.depends is None:
                self.probed[instruction.site.name] += stored.size > 1
            elif chosen.size:
                for indices in chosen[-1:], np.unique(self._random.choice(chosen, 3)):
                    self._check_depends(instruction, sources, number, indices, stored)

    def _check_depends(self, instruction, sources, number, indices, stored):
        """Change all that some elements are said not to depend on, and see that they stay."""
        self.checked["dependences"] += 1
        needed, changed = instruction.depends(number, indices), []
        for source, array, kept in zip(instruction.sources, sources, needed, strict=True):
            other = array.copy()
            if not source.is_address:
                noise = self._random.integers(0, 2 if array.dtype == bool else 64, array.nbytes)
                other = noise.astype(np.uint8).view(array.dtype).reshape(array.shape)
                other.flat[kept] = array.flat[kept]
            changed.append(other)
        try:
            again = instruction.evaluate(changed)[number]
        except KernelError:
            return
        if not np.array_equal(octets(again)[indices], octets(stored)[indices]):
            self._fault(instruction, "an element depends on more than is listed")
