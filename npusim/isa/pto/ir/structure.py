"""Which ops may stand inside which."""

from collections.abc import Container, Iterator

from npusim.base.finding import Finding
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.syntax.tree import SECTIONS, VECTOR_SCOPES, Operation

_NOT_IN_VECTOR_SCOPES = frozenset(
    f"pto.{name}"
    for names in (
        ("set_flag", "wait_flag", "set_flag_dyn", "wait_flag_dyn", "record_event", "wait_event"),
        ("get_buf", "rls_buf", "get_buf_dyn", "rls_buf_dyn", "barrier", "barrier_sync", "tsync"),
        ("sync.set", "sync.wait", "syncall", "dsb", "dcci", "cmo.cacheinvalid"),
        ("fence.barrier_all", "syncthreads", "threadfence", "threadfence_block"),
        ("vbitsort", "vmrgsort4", "vecscope", "strict_vecscope"),
    )
    for name in names
)


def sections(module: Module, function: Operation) -> Iterator[Finding]:
    """Sections do not nest, and match their function."""
    kind = module.kind(function)
    for op in function.walk():
        if op.name in SECTIONS:
            yield from _misplaced(op, SECTIONS, "put the sections side by side")
            if kind is not None and not op.name.endswith(kind):
                message = f"{op.name} is in a function whose pto.kernel_kind is {kind}"
                yield Finding("invalid", "error", message, (op.location,))


def vector_scopes(function: Operation) -> Iterator[Finding]:
    """Vector scopes hold no sync."""
    for op in function.walk():
        if op.name in VECTOR_SCOPES:
            yield from _misplaced(op, _NOT_IN_VECTOR_SCOPES, "end the scope before it")


def _misplaced(outer: Operation, forbidden: Container[str], hint: str) -> Iterator[Finding]:
    for op in outer.walk():
        if op is not outer and op.name in forbidden:
            places = op.location, outer.location.labelled("inside this")
            yield Finding(
                "invalid", "error", f"{op.name} cannot be inside {outer.name}", places, hint
            )
