"""Structs and arrays on the scalar unit's stack. They start as zeros and change in place."""

from collections.abc import Sequence
from typing import Any

from npusim.base.errors import InputError, KernelError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.arith.locals import Aggregate
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.scalar import rules
from npusim.isa.pto.syntax.types import ArrayType, OtherType, Shape, Type
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()


@ops.value("pto.declare_struct", rules=(rules.has_scalar_fields, rules.stays_in_its_region))
@ops.value("pto.declare_local_array", "pto.declare_eventid_array")
def declare(node: Node) -> Step:
    return lambda core: Aggregate()


def _zero(type: Type) -> float:
    return 0.0 if isinstance(type, Format) and type.is_float else 0


def _field(node: Node, scalar: Type) -> tuple[int, ...]:
    """The path to a field, which has to be of this type."""
    path = tuple(node.attribute("path", node.literals))
    found: Type | str = node.operands[0].type
    for index in path:
        is_struct = isinstance(found, OtherType) and found.name == "pto.struct"
        fields = found.parameters if isinstance(found, OtherType) and is_struct else ()
        if index not in range(len(fields)):
            raise InputError(f"{node.operands[0].name} has no field {list(path)}")
        found = fields[index]
    if found != scalar or not isinstance(scalar, Format):
        raise InputError(f"the field {list(path)} is not a scalar of this op's type")
    return path


@ops.value("pto.struct_get", pure=True, rules=(rules.declared_here,))
def struct_get(node: Node) -> Step:
    type = node.results[0].type
    path, zero = _field(node, type), _zero(type)
    return lambda core, struct: struct.get(path, zero)


@ops.value("pto.struct_set", rules=(rules.declared_here,))
def struct_set(node: Node) -> Step:
    node.require_operands(2)
    path = _field(node, node.operands[1].type)
    return lambda core, struct, value: struct.update({path: value})


def _shape(node: Node) -> Shape:
    type = node.operands[0].type
    if isinstance(type, OtherType) and type.name == "pto.eventid_array":
        return (int(str(type.parameters[0])),)
    return node.operand_type(0, ArrayType).shape


def _element(node: Node, shape: Shape, indices: Sequence[int]) -> tuple[int, ...]:
    path = tuple(map(int, indices))
    if not all(0 <= index < (size or 0) for index, size in zip(path, shape, strict=True)):
        raise KernelError(
            f"{node.operands[0].name} has the shape {list(shape)}, and so no element {list(path)}",
            kind="out-of-bounds",
        )
    return path


@ops.value("pto.local_array_get", "pto.eventid_array_get", pure=True)
def array_get(node: Node) -> Step:
    shape, zero = _shape(node), _zero(node.results[0].type)
    node.require_operands(1 + len(shape))
    return lambda core, array, *indices: array.get(_element(node, shape, indices), zero)


@ops.value("pto.local_array_set", "pto.eventid_array_set")
def array_set(node: Node) -> Step:
    shape = _shape(node)
    node.require_operands(2 + len(shape))

    def step(core: AICore, array: Aggregate, *indices_and_value: Any) -> None:
        *indices, value = indices_and_value
        array[_element(node, shape, indices)] = value

    return step
