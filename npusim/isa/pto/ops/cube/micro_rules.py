"""What `ptoas` asks of the cube's micro-instructions, but for the loads into L0."""

from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ir.operand_rules import FP4_TYPES, element, not_multiple, outside
from npusim.isa.pto.syntax.tree import Group, Value

_MX_TYPES = ("e4m3", "e5m2", *FP4_TYPES)
_FILL_LIMIT = (1 << 15) - 1
_BIASES = {"f32": "f32", "f16": "f32", "bf16": "f32", "i32": "i32 u32", "u32": "i32 u32"}
_FLOATS = ("f16", "bf16", "f32")
_FP8 = "e4m3 e5m2 hif8 hif8x2"
_QUANTISERS = {
    "f32_f16": ("f32", "f16"),
    "f32_bf16": ("f32", "bf16"),
    "qf322hif8": ("f32", _FP8),
    "qf322fp8": ("f32", _FP8),
    "qf322f32": ("f32", "f32"),
    "qf322f16": ("f32", "f16"),
    "qf322bf16": ("f32", "bf16"),
    "qf322b8": ("f32", "i8 u8"),
    "qf162b8": ("f32", "i8 u8"),
    "qf322s4": ("f32", "i4x2"),
    "qf162s4": ("f32", "i4x2"),
    "req4": ("", "i4x2"),
    "req8": ("i32", "i8 u8"),
    "deqs32": ("i32", "i32 u32"),
    "deqs16": ("i32", "i16"),
    "qf162s16": ("i32", "i16"),
    "deqf16": ("i32", "f16"),
    "qs322bf16": ("i32", "bf16"),
}
"""The accumulator's type and the target's types, by how a quantisation mode's name starts."""
_CLIPS = {"f16": "f16", "u8": "u16 i16", "i8": "i8 i16", "i16": "i8 i16"}
"""The types that a clip's limit may have, by the target's type."""


def _words(node: Node) -> set[str | None]:
    """The keywords of an op's clauses, with and without brackets."""
    items = node.operation.items
    return {item.keyword if isinstance(item, Group) else str(item) for item in items}


def mad_types(node: Node) -> str | None:
    """Ask `mad` for element types that suit its name and its clauses."""
    left, right, result = map(element, node.operands[:3])
    words = _words(node)
    if "bias" in node.name and (bias := element(node.operands[3])) is not result:
        return f"needs a bias of {result}, not {bias}"
    if "mx" in node.name and not (left.name in _MX_TYPES and right.name in _MX_TYPES):
        return f"takes FP8 or FP4 operands, not {left} and {right}"
    if "tf32_mode" in words and {left.name, right.name, result.name} != {"f32"}:
        return "takes tf32_mode only for f32"
    if "raw" not in node.name and (left.name == "hif8") != (right.name == "hif8"):
        return f"cannot multiply {left} by {right}"
    if words & {"sat", "nosat"} and not left.is_float:
        return "takes sat and nosat only for floats"
    return None


def mad_flags(node: Node) -> str | None:
    """Ask `mad` for no flag that is given both as a word and as a value."""
    words = _words(node)
    if "bias_init" in words and "bias" not in node.name:
        return "takes bias_init only if it has a bias"
    twice = (flag for flag in ("unit_flag", "disable_gemv") if {flag, f"{flag}_value"} <= words)
    return next((f"takes {flag} or {flag}_value, but not both" for flag in twice), None)


def fill_geometry(node: Node) -> str | None:
    """Ask a fill of L1 for a start on a block, and counts that fit their fields."""
    for value in node.operands[-3:]:
        if reason := outside(value, "each count and gap", 0, _FILL_LIMIT):
            return reason
    if node.name == "pto.raw_fill_l1":
        offset = node.operands[1]
        return outside(offset, "the offset", 0) or not_multiple(offset, "the offset", BLOCK_BYTES)
    wanted = f"u{node.operation.attributes['fill_word_bits']}"
    return None if element(node.operands[0]).name == wanted else f"needs a pointer to {wanted}"


def fractal_geometry(node: Node) -> str | None:
    """Ask a load into NZ for at least one matrix, and for no negative stride."""
    count, *strides = node.group("dst_group").values + node.group("src_layout").values
    reasons = [outside(count, "the number of matrices", 1)]
    reasons += [outside(stride, "each stride", 0) for stride in strides]
    if any(map(constant, node.group("ctrl").values[1:])):
        columns = node.group("shape").values[1:]
        reasons += [outside(value, "the columns in small-C0 mode", 0, 4) for value in columns]
    return next(filter(None, reasons), None)


def bias_types(node: Node) -> str | None:
    """Ask a load of the bias table for a pair of types that it can convert."""
    old, new = map(element, node.operands[:2])
    return None if new.name in _BIASES.get(old.name, "").split() else f"cannot make {new} of {old}"


def into_fb(node: Node) -> str | None:
    """Ask for a target in FB."""
    target = node.operands[1]
    return None if getattr(target.type, "space", "") == "fb" else f"needs {target.name} in FB"


def _mode(node: Node, keyword: str) -> tuple[str | None, list[Value]]:
    """The mode in a `pre_quant` or `pre_relu` clause, and its payload."""
    clause = node.group(keyword)
    modes = [i.items[0] for i in clause.items if isinstance(i, Group) and i.keyword == "mode"]
    payload = [item for item in clause.items if isinstance(item, Value)]
    return (str(modes[0]).lower() if modes else None), payload


def _misfit_payload(mode: str, payload: Value) -> str | None:
    by_column = "vec" in mode
    is_table = getattr(payload.type, "space", None) == "fb"
    if not (is_table if by_column else isinstance(payload.type, Format)):
        return (
            f"needs {payload.name} to be {'a pointer to FB' if by_column else 'a number'} in {mode}"
        )
    if element(payload).name not in _FLOATS:
        return f"needs {payload.name} to hold {', '.join(_FLOATS)} in {mode}"
    return None


def quantiser(node: Node) -> str | None:
    """Ask a writeback for a quantisation mode that suits its payload and both its types."""
    mode, payload = _mode(node, "pre_quant")
    if (mode is None) != (not payload):
        return "needs both a payload and a mode in pre_quant"
    if mode in (None, "no_convert"):
        return None
    source, target = map(element, node.operands[:2])
    old, new = next(types for start, types in _QUANTISERS.items() if mode.startswith(start))
    if source.name != old or target.name not in new.split():
        return f"cannot make {target} of {source} in {mode}"
    return _misfit_payload(mode, payload[0])


def activation(node: Node) -> str | None:
    """Ask a writeback for a slope only where its ReLU has one, and a clip in the right type."""
    mode, payload = _mode(node, "pre_relu")
    target, values = element(node.operands[1]), node.group("pre_relu").values
    for limit in values[len(payload) :]:
        if target.name not in _CLIPS:
            return f"cannot clip {target}"
        if getattr(limit.type, "name", None) not in _CLIPS[target.name].split():
            return f"needs a limit of {' or '.join(_CLIPS[target.name].split())} to clip {target}"
    if mode in ("scalar_relu", "vector_relu"):
        return _misfit_payload(mode, payload[0])
    if mode is None and values:
        return "needs a mode in pre_relu"
    return f"takes no slope in {mode}" if payload else None


def writeback_layout(node: Node) -> str | None:
    """Ask a writeback for the clauses that go with its layout."""
    words, steps = _words(node), node.group("nz2dn").values
    if "loop3" in words and not words & {"nz2nd", "nz2dn"}:
        return "takes loop3 only with nz2nd or nz2dn"
    if node.group("nz2nd").values:
        return "takes no operand in nz2nd"
    if "nz2dn" in words and not steps:
        return "needs a row stride in nz2dn"
    flagged = any(word != "off" for word in node.group("unit_flag").items)
    if steps and flagged and constant(steps[0]) != 1:
        return "takes a unit flag with nz2dn only if the row stride is the constant 1"
    if "nz2nz" in words and element(node.operands[1]).name != "f32":
        return "writes only f32 in nz2nz"
    return None


def vector_cores(node: Node) -> str | None:
    """Ask a writeback to UB for one of the two vector cores, or a plain matrix that both share."""
    mode, words = node.group("dst_mode"), _words(node)
    if mode.values:
        return outside(mode.values[0], "the vector core", 0, 1)
    if not mode.items:
        return "needs a dst_mode"
    if others := words & {"pre_quant", "pre_relu", "nz2dn", "nz2nz", "loop3"}:
        return f"takes no {', '.join(sorted(map(str, others)))} when two cores share the matrix"
    m, n = node.operands[2:4]
    return not_multiple(m, "M", 2) if mode.items[0] == "split_m" else not_multiple(n, "N", 32)
