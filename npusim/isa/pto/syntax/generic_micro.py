"""Gives DMA and cube wrappers their custom shape. Their generic form has no clauses."""

from collections.abc import Callable

from npusim.base.errors import InputError
from npusim.isa.pto.syntax.segments import Segments, clause, joined, segments
from npusim.isa.pto.syntax.tree import Group, Item, Operation

Items = tuple[Item, ...]

_BURSTS = "length count source_stride target_stride"
_LOOPS = "counts source_strides target_strides"
_COPIES = {
    "pto.mte_gm_ub": f"source target cache {_BURSTS} {_LOOPS} pad left right",
    "pto.mte_ub_gm": f"source target {_BURSTS} l2_cache_ctl {_LOOPS}",
    "pto.mte_gm_l1": f"source target {_BURSTS} {_LOOPS}",
    "pto.mte_l1_ub": f"source target {_BURSTS} {_LOOPS}",
    "pto.mte_ub_ub": "source target count length source_stride target_stride",
    "pto.mte_ub_l1": "source target count length source_stride target_stride",
}
_MAD_FLAGS = "unit_flag_value acc_init disable_gemv_value bias_init"
_MATRIX = "source target m n source_stride target_stride"
_LOOP3 = "count3 source_stride3 target_stride3"
_WRITEBACKS = {
    f"pto.mte_l0c_{space}": f"{_MATRIX} quant slope clip {own} split row_step {_LOOP3}"
    for space, own in (("gm", "sid cache"), ("ub", "sub_block"), ("l1", ""))
}
"""The operands of each op that writes L0C back, in the order of its generic form."""


def _word(op: Operation, attribute: str) -> Items:
    """Remove an attribute from the op, and return it as one word, or none if it is absent."""
    return (str(op.attributes.pop(attribute)),) if attribute in op.attributes else ()


def _saturation(op: Operation) -> Items:
    word = _word(op, "sat_mode")
    return clause("sat", "preserve_nan") if word == ("sat_preserve_nan",) else word


def _loops(op: Operation, parts: Segments) -> Items:
    columns = [joined(parts, name) for name in _LOOPS.split()]
    if len(set(map(len, columns))) > 1:
        raise InputError(f"each loop of {op.name} needs a count and two strides", op.location)
    return tuple(Group("loop", loop) for loop in zip(*columns, strict=True))


def _copy(op: Operation) -> Items:
    parts = segments(op, _COPIES[op.name])
    return (
        *joined(parts, "source target cache length"),
        *clause("nburst", *joined(parts, "count source_stride target_stride")),
        *clause("l2_cache_ctl", *joined(parts, "l2_cache_ctl")),
        *_loops(op, parts),
        *clause("pad", *joined(parts, "pad left right")),
    )


def _fractal_load(op: Operation) -> Items:
    placement = "count row_step strip_step matrix_step"
    parts = segments(op, f"source target rows cols pitch {placement} cache small_c0 outer_stride")
    return (
        *joined(parts, "source target"),
        *_word(op, "mode"),
        *clause("shape", *joined(parts, "rows cols")),
        *clause("src_layout", *joined(parts, "pitch outer_stride")),
        *clause("dst_group", *joined(parts, placement)),
        *clause("ctrl", *joined(parts, "cache small_c0")),
    )


def _mad(op: Operation) -> Items:
    fixed = f"left right result {'bias' if op.name.endswith('bias') else ''} m n k"
    parts = segments(op, f"{fixed} {_MAD_FLAGS}")
    return (
        *joined(parts, fixed),
        *[Group(flag, parts[flag]) for flag in _MAD_FLAGS.split() if parts[flag]],
        *clause("unit_flag", *_word(op, "unit_flag_mode")),
        *[flag for flag in ("disable_gemv", "n_dir") if op.attributes.pop(flag, False)],
        *_saturation(op),
        *clause("tf32_mode", *_word(op, "tf32_mode")),
    )


def _writeback(op: Operation) -> Items:
    parts = segments(op, _WRITEBACKS[op.name])
    quant = *parts["quant"], *clause("mode", *_word(op, "pre_quant_mode"))
    relu = *parts["slope"], *clause("mode", *_word(op, "pre_relu_mode"))
    atomic = *clause("type", *_word(op, "atomic_type")), *clause("op", *_word(op, "atomic_op"))
    split = [word for word in _word(op, "dst_mode") if word != "single"]
    return (
        *joined(parts, f"{_MATRIX} sid cache"),
        *clause("dst_mode", *joined(parts, "sub_block"), *split),
        *clause("unit_flag", *_word(op, "unit_flag")),
        *clause("pre_quant", *quant),
        *clause("pre_relu", *relu, *clause("clip", *parts["clip"])),
        *[Group(str(layout), joined(parts, "split row_step")) for layout in _word(op, "mode")],
        *clause("loop3", *joined(parts, _LOOP3)),
        *_saturation(op),
        *clause("atomic", *atomic),
    )


WRAPPERS: dict[str, Callable[[Operation], Items]] = {
    **dict.fromkeys(_COPIES, _copy),
    **dict.fromkeys(_WRITEBACKS, _writeback),
    **{f"pto.mad{mx}{addend}": _mad for mx in ("", "_mx") for addend in ("", "_acc", "_bias")},
    "pto.mte_gm_l1_frac": _fractal_load,
}
