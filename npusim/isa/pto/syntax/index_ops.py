"""Reads MLIR's `index` dialect as the `arith` ops that it stands for."""

from npusim.base.errors import InputError
from npusim.isa.numerics.formats import FORMATS
from npusim.isa.pto.syntax.tree import Group, Operation
from npusim.isa.pto.syntax.types import Type

_INDEX_BITS = 64
_ARITH = {
    "index.constant": "arith.constant",
    "index.bool.constant": "arith.constant",
    "index.sizeof": "arith.constant",
    "index.add": "arith.addi",
    "index.sub": "arith.subi",
    "index.mul": "arith.muli",
    "index.divs": "arith.divsi",
    "index.divu": "arith.divui",
    "index.ceildivs": "arith.ceildivsi",
    "index.ceildivu": "arith.ceildivui",
    "index.floordivs": "arith.floordivsi",
    "index.rems": "arith.remsi",
    "index.remu": "arith.remui",
    "index.maxs": "arith.maxsi",
    "index.maxu": "arith.maxui",
    "index.mins": "arith.minsi",
    "index.minu": "arith.minui",
    "index.shl": "arith.shli",
    "index.shrs": "arith.shrsi",
    "index.shru": "arith.shrui",
    "index.and": "arith.andi",
    "index.or": "arith.ori",
    "index.xor": "arith.xori",
    "index.cmp": "arith.cmpi",
    "index.casts": "arith.index_cast",
    "index.castu": "arith.index_castui",
}


def respell(op: Operation, results: list[Type]) -> list[Type]:
    """Rename an op of the dialect, and return its result types, which its text may leave out."""
    written = op.name
    if written not in _ARITH:
        return results
    op.name = _ARITH[written]
    if op.name == "arith.constant":
        value = _INDEX_BITS if written == "index.sizeof" else next(iter(op.literals), None)
        if op.attributes.setdefault("value", value) is None:
            raise InputError(f"{written} needs a value", op.location)
    elif written == "index.cmp":
        clause = next((item.keyword for item in op.items if isinstance(item, Group)), None)
        op.attributes["predicate"] = op.attributes.pop("pred", clause)
    op.items = tuple(op.operands)
    return results or [FORMATS["i1" if written in ("index.cmp", "index.bool.constant") else "i64"]]
