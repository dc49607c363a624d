"""Reads later PTOAS's `pto.addi` and its kin as the `arith` and `math` ops that they stand for."""

from collections.abc import Sequence

from npusim.base.errors import InputError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.syntax.types import Type, VectorType

_SAME = "constant addi subi muli addf subf mulf divf remf negf addui_extended trunci bitcast select"
_PLAIN = {
    **{f"pto.{name}": f"arith.{name}" for name in _SAME.split()},
    **{f"pto.{name}": f"arith.{name}i" for name in ("and", "or", "xor", "shl")},
    **{f"pto.{name}": f"math.{name}" for name in ("absf", "exp", "log", "sqrt", "fma")},
    "pto.pow": "math.powf",
    "pto.maxf": "arith.maxnumf",
    "pto.minf": "arith.minnumf",
    "pto.maximum": "arith.maximumf",
    "pto.minimum": "arith.minimumf",
    "pto.cmpf": "arith.cmpf",
    "pto.ftof": "arith.truncf",
}
_SIGNS = ("signed", "unsigned")
_BY_SIGN = {
    "pto.divi": ("arith.divsi", "arith.divui"),
    "pto.floordiv": ("arith.floordivsi", "arith.divui"),
    "pto.ceildiv": ("arith.ceildivsi", "arith.ceildivui"),
    "pto.remi": ("arith.remsi", "arith.remui"),
    "pto.shr": ("arith.shrsi", "arith.shrui"),
    "pto.maxi": ("arith.maxsi", "arith.maxui"),
    "pto.mini": ("arith.minsi", "arith.minui"),
    "pto.absi": ("math.absi", "arith.extui"),
    "pto.cmpi": ("arith.cmpi", "arith.cmpi"),
    "pto.mul_extended": ("arith.mulsi_extended", "arith.mului_extended"),
    "pto.exti": ("arith.extsi", "arith.extui"),
    "pto.index_cast": ("arith.index_cast", "arith.index_castui"),
    "pto.ftoi": ("arith.fptosi", "arith.fptoui"),
    "pto.itof": ("arith.sitofp", "arith.uitofp"),
}
NAMES = frozenset((*_PLAIN, *_BY_SIGN))

_CONVERSIONS = ("pto.ftof", "pto.ftoi", "pto.itof")
_ORDERINGS = ("lt", "le", "gt", "ge")
_ROUNDINGS = {
    "r": "to_nearest_even",
    "a": "to_nearest_away",
    "f": "downward",
    "c": "upward",
    "z": "toward_zero",
}


def respell(op: Operation, results: Sequence[Type]) -> None:
    """Rename an op of `NAMES` if it makes a number, which a tile's `pto.bitcast` does not."""
    if not (results and is_number(results[0])):
        return
    rounding = next(iter(op.group("round").items), None)
    is_plain = rounding is None or (op.name == "pto.ftof" and rounding in _ROUNDINGS)
    if op.name in _CONVERSIONS and ("sat" in op.literals or not is_plain):
        op.name = "pto.convert"  # only the SIMT unit converts like this
        return
    if op.name == "pto.ftof" and rounding:
        op.attributes["roundingmode"] = _ROUNDINGS[str(rounding)]
    op.attributes.pop("precisionType", None)  # division is always correctly rounded here
    predicate = op.attributes.get("predicate")
    if op.name == "pto.cmpf" and predicate in ("eq", "ne", *_ORDERINGS):
        op.attributes["predicate"] = f"o{predicate}"
    if op.name in _PLAIN:
        op.name = _PLAIN[op.name]
        return
    sign = _sign(op)
    if predicate in _ORDERINGS:
        op.attributes["predicate"] = f"{sign[0]}{predicate}"
    op.name = _BY_SIGN[op.name][_SIGNS.index(sign)]


def is_number(type: Type) -> bool:
    """Whether a type is a scalar or a builtin `vector<...>`, rather than a register or a buffer."""
    return isinstance(type, Format) or (isinstance(type, VectorType) and type.name == "vector")


def _sign(op: Operation) -> str:
    words = (*op.literals, op.attributes.pop("signedness", None))
    sign = next((each for each in _SIGNS if each in words), None)
    if sign is None:
        raise InputError(f"{op.name} needs `signed` or `unsigned` after its operands", op.location)
    return sign
