"""What the launch, the placing of tiles and the ops all need to know of SDMA sessions."""

from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.syntax.types import OtherType, Type

_HANDLES = ("pto.async_session", "pto.dma_session", "pto.comm_session")


def is_session(type: Type) -> bool:
    """Whether a type is the handle of a session."""
    return isinstance(type, OtherType) and type.name in _HANDLES


def template_of(op: Operation) -> tuple[Value, str]:
    """The template that an op reads, and the name of its layout: `struct` or `handle`."""
    if not op.results:
        return op.operands[:2][-1], "struct"
    type = op.results[0].type
    is_handle = isinstance(type, OtherType) and type.name == "pto.dma_session"
    return op.operands[0], "handle" if is_handle else "struct"
