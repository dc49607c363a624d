"""Checks an op's operands against the parameters of its step, so that no definition has to."""

from inspect import CO_VARARGS
from types import FunctionType

from npusim.base.errors import InputError
from npusim.base.text import plural
from npusim.isa.pto.hardware.values import Buffer, Pointer, Tile, View
from npusim.isa.pto.ir.kinds import ANY, BUFFER, INTEGER, NUMBER, TILE, VIEW
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Group
from npusim.isa.pto.translate.registry import Step

_ANNOTATIONS = {
    int: INTEGER,
    float: NUMBER,
    Tile: TILE,
    View: VIEW,
    Pointer: BUFFER,
    Buffer: BUFFER,
}
_INTEGER_CLAUSES = frozenset(
    {"addr", "valid_row", "valid_col", "valid", "shape", "strides", "offsets", "sizes"}
    | {"nburst", "loop", "loop3", "src_layout", "dst_group", "dims"}
)


def check_clauses(node: Node) -> None:
    """Refuse an op whose addresses, sizes or strides are not integers."""
    for item in node.operation.items:
        if isinstance(item, Group) and item.keyword in _INTEGER_CLAUSES:
            for value in item.values:
                node.require(value, INTEGER)


def check_step(node: Node, step: Step) -> None:
    """Refuse operands that do not fill a step's parameters, or do not fit their annotations."""
    if not isinstance(step, FunctionType):
        return
    code, given = step.__code__, len(node.operands)
    names = list(code.co_varnames[1 : code.co_argcount])
    if code.co_flags & CO_VARARGS:
        rest = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
        names += [rest] * (given - len(names))
    least = code.co_argcount - 1 - len(step.__defaults__ or ())
    if not least <= given <= len(names):
        wanted = plural(least if given < least else len(names), "operand")
        raise InputError(f"{node.name} takes {wanted} here, and has {given}")
    for value, name in zip(node.operands, names, strict=False):
        node.require(value, _ANNOTATIONS.get(step.__annotations__.get(name), ANY))
