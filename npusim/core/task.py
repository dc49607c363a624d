"""Ops that are a function from operands to operands. Their footprint follows from those."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from npusim.core.access import Access, AccessKind
from npusim.core.op import SCALAR, Op, Site
from npusim.core.unknown import UNKNOWN
from npusim.core.work.aicore import Work

Array = NDArray[Any]


class Operand(Protocol):
    """An array in simulated memory, whose bounds have been checked."""

    @property
    def stale(self) -> bool:
        """Whether an op that a cycles-only run skipped may have been meant to write the array."""

    def load(self) -> Array:
        """Return the values, perhaps as a view that the caller must not write to."""

    def store(self, values: Any) -> None:
        """Write the values, broadcasting them if need be."""

    def invalidate(self) -> None:
        """Record that a write was skipped."""

    def accesses(self, kind: AccessKind) -> list[Access]:
        """List accesses of this kind that cover exactly the array's bytes."""


Inner = TypeVar("Inner", bound=Operand)
Function = TypeVar("Function", bound=Callable[..., Any])
Flow = Literal["move", "gather", "aligned", "convert", "product", "count"]
"""What each element of a result is computed from.

| Flow | The element |
|---|---|
| `move` | is a copy of bytes of the sources, or padding |
| `gather` | is a copy from the first source, and the others are the indices that pick or place it |
| `aligned` | follows from the same place in each source, which may be broadcast or reduced |
| `convert` | is `aligned`, and is rounded or saturated to another format |
| `product` | follows from a row and a column of each pair of sources, and from any addend |
| `count` | follows from the same bin of the first source, and all active lanes of the others |
"""


def flows(flow: Flow) -> Callable[[Function], Function]:
    """State the flow of a task's `compute`, which then holds whichever op uses it."""

    def state(compute: Function) -> Function:
        compute.flow = flow  # type: ignore[attr-defined]
        return compute

    return state


@flows("move")
def copy(values: Array) -> Array:
    """Return the values unchanged, as the `compute` of a plain move."""
    return values


class Task(Op):
    """An op whose results are `compute(*sources, *scalars)`, which is a tuple if it has several."""

    describe: Callable[[], str] | None = None
    """A function that gives the op's `detail`, and is called only if that is wanted."""

    def __init__(
        self,
        site: Site,
        unit: str,
        work: Work,
        compute: Callable[..., Any],
        sources: Sequence[Operand],
        results: Sequence[Operand],
        scalars: Sequence[Any] = (),
    ) -> None:
        self.site = site
        self.unit = unit
        self.work = work
        self.compute = compute
        self.sources = sources
        self.results = results
        self.scalars = scalars

    def _evaluate(self) -> Any:
        return self.compute(*[source.load() for source in self.sources], *self.scalars)

    def read(self) -> list[Array]:
        values = self._evaluate()
        return [_detached(value) for value in (values if len(self.results) != 1 else [values])]

    def publish(self, staged: list[Array]) -> None:
        for result, values in zip(self.results, staged, strict=True):
            result.store(values)

    def apply(self) -> None:
        if len(self.results) == 1:
            self.results[0].store(self._evaluate())
        else:
            self.publish(self.read())

    def skip(self) -> None:
        for result in self.results:
            result.invalidate()

    def trial(self) -> Op | None:
        in_memory = all(result.accesses("write") for result in self.results)
        return self if self.results and in_memory and not self.essential else None

    def detail(self) -> str:
        return self.describe() if self.describe else ""

    def footprint(self) -> list[Access]:
        accesses = []
        for source in self.sources:
            accesses += source.accesses("read")
        for result in self.results:
            accesses += result.accesses("write")
        return accesses


def _detached(values: Any) -> Array:
    """Put values in an array of their own, safe from later writes to simulated memory."""
    array = np.asarray(values)
    return array if array.base is None else array.copy(order="K")


class Adapter(Generic[Inner]):
    """An operand that behaves as another does, but for what a subclass overrides."""

    def __init__(self, inner: Inner) -> None:
        self.inner = inner

    @property
    def stale(self) -> bool:
        return self.inner.stale

    def load(self) -> Array:
        return self.inner.load()

    def store(self, values: Any) -> None:
        self.inner.store(values)

    def invalidate(self) -> None:
        self.inner.invalidate()

    def accesses(self, kind: AccessKind) -> list[Access]:
        return self.inner.accesses(kind)


class Atomic(Adapter[Operand]):
    """A result that is combined with what memory holds when the op publishes."""

    def __init__(self, target: Operand, combine: Callable[[Array, Any], Array]) -> None:
        super().__init__(target)
        self.combine = combine

    def store(self, values: Any) -> None:
        self.inner.store(self.combine(self.inner.load(), values))

    def accesses(self, kind: AccessKind) -> list[Access]:
        return self.inner.accesses("atomic")


class ScalarLoad(Op):
    """The scalar unit reads one element, which is sent to the stream as a Python number."""

    def __init__(self, site: Site, source: Operand, *, cached: bool = False) -> None:
        super().__init__(site, SCALAR)
        self.source = source
        self.cached = cached

    def read(self) -> Any:
        return self.source.load().item()

    def publish(self, staged: Any) -> Any:
        return staged

    def skip(self) -> Any:
        return UNKNOWN if self.source.stale else self.read()

    def footprint(self) -> list[Access]:
        return [access._replace(cached=self.cached) for access in self.source.accesses("read")]


class ScalarStore(Op):
    """The scalar unit writes one element."""

    def __init__(self, site: Site, target: Operand, value: Any, *, cached: bool = False) -> None:
        super().__init__(site, SCALAR)
        self.target = target
        self.value = value
        self.cached = cached

    def publish(self, staged: None) -> None:
        self.target.store(self.value)

    def skip(self) -> None:
        if self.value is UNKNOWN:
            self.target.invalidate()
        else:
            self.publish(None)

    def footprint(self) -> list[Access]:
        return [access._replace(cached=self.cached) for access in self.target.accesses("write")]
