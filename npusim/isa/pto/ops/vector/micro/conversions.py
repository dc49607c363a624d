"""The conversions that `pto.vcvt` has, and what each must say, from `VPTO.cpp`."""

from typing import NamedTuple

from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import one_of
from npusim.isa.pto.ops.vector.rules import masks_are
from npusim.isa.pto.vecscope.registers import vector_type


class Controls(NamedTuple):
    """The values that each attribute of a conversion may have. With none, it must be left out."""

    rnd: str = ""
    sat: str = ""


_EVERY = "R A F C Z O H"
_DIRECTED = "R A F C Z"
_SAT = "SAT NOSAT"
_EXACT = Controls()
_ROUNDS = Controls(rnd=_EVERY)
_SATURATES = Controls(sat=_SAT)
_BOTH = Controls(_EVERY, _SAT)

_TARGETS = {
    "f32": {
        "f16 bf16 i16 i32 i64": _BOTH,
        "e4m3 e5m2": Controls("R A H Z", _SAT),
        "hif8": Controls("A H", _SAT),
    },
    "f16": {
        "f32": _EXACT,
        "i32": _ROUNDS,
        "i16 i8 u8": _BOTH,
        "e4m3 e5m2": Controls(_DIRECTED, _SAT),
        "hif8": Controls("A H", _SAT),
    },
    "bf16": {
        "f32": _EXACT,
        "f16 i32": _BOTH,
        "e4m3 e5m2": Controls(_DIRECTED, _SAT),
        "e2m1x2 e1m2x2": Controls(_DIRECTED),
    },
    "e4m3": {"f32": _EXACT},
    "e5m2": {"f32": _EXACT},
    "hif8": {"f32": _EXACT},
    "e2m1x2": {"bf16": _EXACT},
    "e1m2x2": {"bf16": _EXACT},
    "u8": {"f16 u16 u32": _EXACT},
    "i8": {"f16 i16 i32": _EXACT},
    "u16": {"u32": _EXACT, "u8": _SATURATES},
    "i16": {"f32 u32 i32": _EXACT, "f16": _ROUNDS, "u8": _SATURATES},
    "u32": {"u8 u16 i16": _SATURATES},
    "i32": {"i64": _EXACT, "f32": _ROUNDS, "u8 u16 i16": _SATURATES},
    "i64": {"f32": _ROUNDS, "i32": _SATURATES},
}
"""For each source, its targets and their controls."""
_PARTS = {1: "", 2: "EVEN ODD", 4: "P0 P1 P2 P3"}
"""The parts of a conversion, by the ratio of its two widths."""
_SYNONYMS = {"RS_ENABLE": "SAT", "RS_DISABLE": "NOSAT"}


def control(node: Node, attribute: str, accepted: str, *, required: bool = True) -> str | None:
    """Say what is wrong with an attribute that has to be one of some words, or absent."""
    source, target = (vector_type(each[0]).element for each in (node.operands, node.results))
    pair, written = f"from {source} to {target}", node.attribute(attribute)
    if written is None:
        is_missing = accepted and required
        return f"needs {attribute} = {one_of(accepted.split())} {pair}" if is_missing else None
    if not accepted:
        return f"takes no {attribute} {pair}"
    word = _SYNONYMS.get(written, str(written).removeprefix("ROUND_").removeprefix("PART_"))
    if word not in accepted.split():
        return f"takes {attribute} = {one_of(accepted.split())} {pair}, not {written}"
    return None


def known_conversion(node: Node) -> str | None:
    """Require a pair that the unit converts, with its controls and a mask of the source's width."""
    source, target = vector_type(node.operands[0]).element, vector_type(node.results[0]).element
    rows = _TARGETS.get(source.name, {})
    targets = {name: controls for names, controls in rows.items() for name in names.split()}
    if target.name not in targets:
        others = f", only to {one_of(list(targets))}" if targets else ""
        return f"cannot convert {source} to {target}{others}"
    narrow, wide = sorted(each.bits // each.packed for each in (source, target))
    controls = targets[target.name]
    return (
        control(node, "rnd", controls.rnd)
        or control(node, "sat", controls.sat)
        or control(node, "part", _PARTS[wide // narrow])
        or masks_are(node, min(source.bits, 32))
    )
