"""Binds a caller's arrays and numbers to a kernel's parameters."""

import reprlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from math import prod
from numbers import Integral, Real
from typing import Any, TypeGuard

import numpy as np

from npusim.base.errors import InputError
from npusim.base.text import plural
from npusim.isa.numerics.formats import Format
from npusim.isa.program import Parameter
from npusim.isa.pto.arith.arrays import as_lanes, as_scalar
from npusim.isa.pto.hardware.argument_types import type_warning
from npusim.isa.pto.hardware.state import AICore, Device
from npusim.isa.pto.hardware.values import Pointer
from npusim.isa.pto.hardware.views import view_at
from npusim.isa.pto.ir.module import name_of
from npusim.isa.pto.spmd import ByCore, completed, explicit_count, spread
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.syntax.types import MemRefType, PointerType, Type, ViewType
from npusim.isa.pto.translate.entry import parameters
from npusim.memory.host import Mapped, PerBlock

BufferType = PointerType | MemRefType | ViewType
_ADDRESS_LIMIT = 1 << 64


def signature(function: Operation) -> str:
    """A function's name and parameters, for messages."""
    listed = ", ".join(f"{each.name}: {_spelling(each.type)}" for each in parameters(function))
    return f"{name_of(function)}({listed})"


def describe(function: Operation) -> list[Parameter]:
    """The name and the element format of each parameter."""
    needed = explicit_count(function)
    return [
        Parameter(each.name, _element(each.type), None, is_buffer(each.type), position >= needed)
        for position, each in enumerate(parameters(function))
    ]


def is_buffer(type: Type) -> TypeGuard[BufferType]:
    """Whether a parameter of this type takes an array."""
    return isinstance(type, ViewType) or (
        isinstance(type, PointerType | MemRefType) and type.space == "gm"
    )


def _element(type: Type) -> Format | None:
    if isinstance(type, BufferType):
        return type.element
    return type if isinstance(type, Format) else None


def bind(function: Operation, args: Sequence[Any], device: Device) -> list[Any]:
    """The value of each parameter. Arrays are mapped into the device's GM."""
    wanted, args = parameters(function), completed(function, args)
    try:
        if len(args) != len(wanted):
            count = len(wanted) if len(args) > len(wanted) else explicit_count(function)
            raise InputError(f"the kernel takes {count} arguments, and got {len(args)}")
        pairs = list(zip(wanted, args, strict=True))
        arrays = [each for parameter, arg in pairs for each in _arrays(parameter.name, arg)]
        addresses = iter(device.host.map(arrays))
        values = [_value(parameter, arg, addresses, device) for parameter, arg in pairs]
    except InputError as error:
        hint = f"its signature is {signature(function)}"
        raise InputError(error.findings[0].message, function.location, hint=hint) from None
    spread(function, args, values, device)
    return values


def _arrays(name: str, arg: Any) -> Iterable[tuple[str, np.ndarray[Any, Any]]]:
    if isinstance(arg, PerBlock):
        return arg.arrays(name).items()
    return [(name, arg)] if isinstance(arg, np.ndarray) else []


def _value(parameter: Value, arg: Any, addresses: Iterator[int], device: Device) -> Any:
    """Bind one argument. Its arrays take the next of the addresses."""
    match arg:
        case ByCore():
            return arg
        case PerBlock():
            if len(arg.values) != (blocks := device.options.blocks):
                count = plural(len(arg.values), "block")
                raise InputError(f"{parameter.name} has values for {count}, and {blocks} are run")
            values = [_value(parameter, each, addresses, device) for each in arg.values]
            return ByCore(lambda core: values[core.block])
        case Mapped():
            return _buffer(parameter, *arg, device)
        case np.ndarray():
            return _buffer(parameter, next(addresses), arg, device)
    return _number(parameter, arg)


def resolve(function: Operation, values: Sequence[Any], core: AICore) -> list[Any]:
    """Give the arguments to one core. An integer given for a pointer is an address on that core."""
    values = [value.value(core) if isinstance(value, ByCore) else value for value in values]
    return [
        Pointer(core.space(each.type.space), value, each.name)
        if isinstance(each.type, PointerType) and isinstance(value, int)
        else value
        for each, value in zip(parameters(function), values, strict=False)
    ]


def _buffer(parameter: Value, address: int, array: np.ndarray[Any, Any], device: Device) -> Any:
    type, base = parameter.type, Pointer(device.gm, address, parameter.name)
    if not is_buffer(type):
        raise InputError(f"{parameter.name} needs a number, and got an array")
    if warning := type_warning(parameter.name, type.element, array.dtype):
        device.report(warning)
    if isinstance(type, PointerType):
        return base
    if array.ndim == len(type.shape):
        return view_at(base, type, array.shape)
    if type.shape.count(None) > 1:
        raise InputError(f"{parameter.name} needs an array of {len(type.shape)} dimensions")
    rest = array.nbytes // type.element.size // prod(n or 1 for n in type.shape)
    return view_at(base, type, [rest] * len(type.shape))


def _number(parameter: Value, value: Any) -> int | float:
    type = parameter.type
    if isinstance(type, Format) and type.kind == "float" and isinstance(value, Real):
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise InputError(f"the number given for {parameter.name} does not fit {type}")
        with np.errstate(over="ignore"):
            return float(as_scalar(as_lanes(float(value), type), type))
    if isinstance(type, Format) and isinstance(value, Integral | np.bool_):
        if not -(1 << type.bits - 1) <= int(value) < 1 << type.bits:
            raise InputError(f"the number given for {parameter.name} does not fit {type}")
        bias = 1 << type.bits - 1 if type.kind == "signed" else 0
        return (int(value) + bias) % (1 << type.bits) - bias
    if isinstance(type, PointerType) and isinstance(value, Integral):
        if isinstance(value, bool) or not 0 <= int(value) < _ADDRESS_LIMIT:
            raise InputError(f"{parameter.name} needs an array, or an address of 64 bits")
        return int(value)
    wanted = f"a number of type {type}" if isinstance(type, Format) else "an array"
    raise InputError(f"{parameter.name} needs {wanted}, and got {reprlib.repr(value)}")


def _spelling(type: Type) -> str:
    if isinstance(type, PointerType):
        return f"ptr<{type.element}, {type.space}>"
    if isinstance(type, MemRefType | ViewType):
        sizes = [str(size or "?") for size in type.shape]
        return f"view<{'x'.join([*sizes, type.element.name])}>"
    return str(type) if isinstance(type, Format) else "?"
