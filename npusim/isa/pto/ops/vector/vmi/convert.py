"""VMI's conversions. `vcvt` stands for whichever of the typed ops its elements call for."""

from npusim.base.errors import InputError
from npusim.isa.numerics.formats import U8, Format
from npusim.isa.pto.ir.kinds import MASK, VECTOR
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.micro import arithmetic, convert
from npusim.isa.pto.ops.vector.micro.conversions import Controls, control
from npusim.isa.pto.ops.vector.rules import element_name, is_signed
from npusim.isa.pto.ops.vector.vmi.rules import vmi
from npusim.isa.pto.ops.vector.vmi.signs import read_as, stated_sign
from npusim.isa.pto.translate.registry import OpTable
from npusim.isa.pto.vecscope.instruction import VectorInstruction, has_mask, mnemonic, optional
from npusim.isa.pto.vecscope.registers import vector_type

ops = OpTable(flow="convert")

_SAT = "SAT NOSAT"
_DIRECTED = "R A F C Z"
_NARROWS = Controls("R A H Z", _SAT)
_PAIRS = {
    **dict.fromkeys(
        ("f32 si32", "f32 si16", "f16 si16", "f16 si8", "bf16 si32", "f16 u8", "f16 i8"),
        Controls(_DIRECTED, _SAT),
    ),
    "f16 si32": Controls(_DIRECTED),
    "si32 f32": Controls(),
    "si32 si8": Controls(sat="NOSAT"),
    "bf16 f16": _NARROWS,
    **dict.fromkeys(("bf16x2 e2m1x2", "bf16x2 e1m2x2"), Controls(_DIRECTED)),
    **dict.fromkeys(("e2m1x2 bf16x2", "e1m2x2 bf16x2"), Controls()),
}
"""The conversions that have to be listed: to or from floats, packed, or within one width."""


def _controls(pair: str, source: Format, target: Format) -> Controls | None:
    """Find the controls of a conversion, or None if VMI lacks it."""
    is_plain = source.is_float == target.is_float and source.packed == target.packed == 1
    if pair in _PAIRS or not is_plain or source.bits == target.bits:
        return _PAIRS.get(pair)
    if source.bits < target.bits:
        return Controls()
    return _NARROWS if source.is_float else Controls(sat=_SAT)


def _typed_op(node: Node) -> str:
    """Name the typed op that a conversion's elements call for."""
    given, made = node.operands[0], node.results[0]
    source, target = vector_type(given).element, vector_type(made).element
    if source.is_float != target.is_float:
        return "sitofp" if target.is_float else "fptosi" if is_signed(made) else "fptoui"
    if source.bits >= target.bits:
        return "truncf" if source.is_float else "trunci"
    return "extf" if source.is_float else "extsi" if is_signed(given) else "extui"


def _known_conversion(node: Node) -> str | None:
    given, made = node.operands[0], node.results[0]
    source, target = element_name(given), element_name(made)
    controls = _controls(
        f"{source} {target}", vector_type(given).element, vector_type(made).element
    )
    typed = _typed_op(node)
    changes_sign = typed in ("extsi", "extui") and is_signed(given) != is_signed(made)
    if controls is None or changes_sign:
        is_signless = vector_type(given).signless or vector_type(made).signless
        return f"cannot convert {source} to {target}" + ": only siN is signed in VMI" * is_signless
    if mnemonic(node) not in ("vcvt", typed):
        return f"cannot convert {source} to {target}, as pto.vmi.{typed} does"
    if has_mask(node):
        return "takes no mask"
    rounding = control(node, "rounding", controls.rnd, required=False)
    return rounding or control(node, "saturate", controls.sat)


@ops.instruction(
    "pto.vmi.vcvt",
    "pto.vmi.extf",
    "pto.vmi.truncf",
    "pto.vmi.fptosi",
    "pto.vmi.fptoui",
    "pto.vmi.sitofp",
    "pto.vmi.extsi",
    "pto.vmi.extui",
    "pto.vmi.trunci",
    price="convert",
    rules=vmi(_known_conversion),
)
def vcvt(node: Node) -> VectorInstruction:
    """Convert each lane, which keeps its place."""
    node.takes(VECTOR, *optional(MASK, has_mask(node)))
    given, made = vector_type(node.operands[0]), vector_type(node.results[0])
    if given.lanes * given.element.packed != made.lanes * made.element.packed:
        raise InputError(f"{node.name} must keep the number of lanes")
    sign, signless = stated_sign(node), _signless_in_conversion(node)
    source = read_as(node.operands[0], sign, signless)
    target = read_as(node.results[0], sign, signless)
    modes = node.attribute("rounding"), node.attribute("saturate")
    lanes = convert.converter(node, source, target, *modes)
    return arithmetic.governed(node, 1, lambda vector: lanes(vector).view(made.element.dtype))


def _signless_in_conversion(node: Node) -> str:
    """Choose the sign of signless lanes: unsigned in `vcvt`, if `ptoas` has that instruction."""
    source, target = vector_type(node.operands[0]).element, vector_type(node.results[0]).element
    has_unsigned_form = not target.is_float and (not source.is_float or target.bits == U8.bits)
    return "u" if mnemonic(node) == "vcvt" and has_unsigned_form else "i"
