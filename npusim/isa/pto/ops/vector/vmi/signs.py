"""Whether a VMI op reads signless integers as signed or as unsigned."""

from npusim.isa.numerics.formats import FORMATS, Format
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.vecscope.instruction import mnemonic
from npusim.isa.pto.vecscope.registers import vector_type

_STATED_SIGNS = {"shrsi": "i", "extsi": "i", "sitofp": "i", "fptosi": "i"} | dict.fromkeys(
    ("shrui", "extui", "fptoui"), "u"
)
SIGNLESS_ARE_UNSIGNED = ("max", "min", "shr")


def read_as(value: Value, sign: str | None = None, signless: str = "u") -> Format:
    """The format of a vector's lanes, if an op states a sign or has one for signless integers."""
    type = vector_type(value)
    if type.element.is_float or not (sign or type.signless):
        return type.element
    return FORMATS[f"{sign or signless}{type.element.bits}"]


def stated_sign(node: Node) -> str | None:
    """The sign in an op's name: `i` for signed, `u` for unsigned, or None."""
    return _STATED_SIGNS.get(mnemonic(node))
