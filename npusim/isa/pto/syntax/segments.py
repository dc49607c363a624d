"""The flat operands of an op in generic syntax, by the names that its definition gives them."""

from itertools import islice

from npusim.base.errors import InputError
from npusim.isa.pto.syntax.tree import Group, Item, Operation

Segments = dict[str, tuple[Item, ...]]


def segments(op: Operation, names: str) -> Segments:
    """Split an op's operands among some names, by its `operandSegmentSizes`.

    Without that attribute, each name gets one operand while they last.
    """
    operands, keys = op.operands, names.split()
    sizes = op.attributes.pop("operandSegmentSizes", [1] * len(operands))
    counted = isinstance(sizes, list) and all(isinstance(n, int) and n >= 0 for n in sizes)
    if not counted or sum(sizes) != len(operands) or len(sizes) > len(keys):
        raise InputError(f"operandSegmentSizes does not fit this {op.name}", op.location)
    remaining = iter(operands)
    sizes = sizes + [0] * (len(keys) - len(sizes))
    return {key: tuple(islice(remaining, size)) for key, size in zip(keys, sizes, strict=True)}


def joined(parts: Segments, names: str) -> tuple[Item, ...]:
    """The operands of some segments, one after another."""
    return tuple(item for name in names.split() for item in parts.get(name, ()))


def clause(keyword: str | None, *items: Item) -> tuple[Item, ...]:
    """Make a tuple of one clause, or an empty tuple if there are no items."""
    return (Group(keyword, items),) if items else ()
