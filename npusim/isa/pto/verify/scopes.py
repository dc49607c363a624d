"""Sync, sorts and further scopes inside a vector scope, which `ptoas` refuses."""

from collections.abc import Iterator

from npusim.base.finding import Finding
from npusim.isa.pto.ir.structure import misplaced
from npusim.isa.pto.syntax.tree import TERMINATORS, VECTOR_SCOPES, Operation
from npusim.isa.pto.translate.registry import Context, facts_of, lookup


def check(function: Operation) -> Iterator[Finding]:
    """Yield an error for each such op in a function, whether or not it can run."""
    for op in function.walk():
        if op.name in VECTOR_SCOPES:
            yield from misplaced(op, _belongs_outside, "end the scope before it")


def _belongs_outside(name: str) -> bool:
    context: Context = "function" if lookup(name) else "simt"
    return name not in TERMINATORS and facts_of(name, context).outside_vecscope
