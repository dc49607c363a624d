"""Which ops may stand inside which."""

from collections.abc import Callable, Iterator

from npusim.base.finding import Finding
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.syntax.tree import SECTIONS, Operation


def sections(module: Module, function: Operation) -> Iterator[Finding]:
    """Yield an error for each section that is inside another, or in the other core's function."""
    kind = module.kind(function)
    for op in function.walk():
        if op.name in SECTIONS:
            yield from misplaced(op, SECTIONS.__contains__, "put the sections side by side")
            if kind is not None and not op.name.endswith(kind):
                message = f"{op.name} is in a function whose pto.kernel_kind is {kind}"
                yield Finding("invalid", "error", message, (op.location,))


def misplaced(
    outer: Operation, is_forbidden: Callable[[str], bool], hint: str
) -> Iterator[Finding]:
    """Yield an error for each op inside another whose name is forbidden there."""
    for op in outer.walk():
        if op is not outer and is_forbidden(op.name):
            places = op.location, outer.location.labelled("inside this")
            yield Finding(
                "invalid", "error", f"{op.name} cannot be inside {outer.name}", places, hint
            )
