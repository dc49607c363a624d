"""Gives an op in generic syntax, `"pto.tadd"(%a, %b, %c)`, the shape of its custom syntax."""

from typing import Any

from npusim.isa.pto.syntax.generic_micro import WRAPPERS
from npusim.isa.pto.syntax.generic_sync import SYNC_FORMS
from npusim.isa.pto.syntax.segments import clause, joined, segments
from npusim.isa.pto.syntax.tree import Group, Item, Operation

_PREDICATES = {
    "arith.cmpi": "eq ne slt sle sgt sge ult ule ugt uge",
    "arith.cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
}

_PIPE_BUFFERS = "gm_slot_buffer gm_slot_tensor c2v_consumer_buf v2c_consumer_buf"
_NAMED = {
    "pto.alloc_tile": "addr valid_row valid_col",
    "pto.alloc_multi_tile": "addr valid_row valid_col",
    "pto.make_tensor_view": "src shape strides",
    "pto.partition_view": "src offsets sizes",
    "pto.aic_initialize_pipe": _PIPE_BUFFERS,
    "pto.aiv_initialize_pipe": _PIPE_BUFFERS,
    "pto.timg2col": "dst image pos_m pos_k",
    "pto.tload": "ins outs pad_value left_padding_num right_padding_num init_condition offset",
}
"""Ops in which each segment but `src` is a clause of its own."""

_WINDOW = "src row col dst fp scalar", "src row col fp scalar", "dst"
_PARTIAL_ARG = "src0 src1 idx0 idx1 dst idx", "src0 src1 idx0 idx1", "dst idx"
_INS_AND_OUTS = {
    "pto.tstore": ("src dst fp scalar", "src fp scalar", "dst"),
    "pto.tmov": ("src dst fp scalar", "src fp scalar", "dst"),
    "pto.textract": _WINDOW,
    "pto.tinsert": _WINDOW,
    "pto.tgather": ("src dst cdst idx tmp scalar", "src idx scalar tmp", "dst cdst"),
    "pto.tscatter": ("src dst idx", "src idx", "dst"),
    "pto.tmrgsort": ("srcs length dst tmp counts", "srcs length tmp", "dst counts"),
    "pto.tquant": ("src scale offset tmp dst", "src scale offset", "dst tmp"),
    "pto.tquant.mx": ("src dst exp max scaling zz", "src", "dst exp max scaling zz"),
    "pto.tpartargmax": _PARTIAL_ARG,
    "pto.tpartargmin": _PARTIAL_ARG,
    "pto.tpow": ("base exp dst tmp", "base exp tmp", "dst"),
    "pto.tpows": ("base exp dst tmp", "base exp tmp", "dst"),
    "pto.trsqrt": ("src dst tmp", "src tmp", "dst"),
    "pto.mgather": ("mem idx dst scratch", "mem idx scratch", "dst"),
    "pto.tinterleave": ("src0 src1 dst0 dst1", "src0 src1", "dst0 dst1"),
    "pto.tdeinterleave": ("srcs dsts", "srcs", "dsts"),
    "pto.tgetval": ("src offset", "src offset", ""),
    "pto.tsetval": ("dst offset value", "offset value", "dst"),
}
"""Each op's segments in generic order, and those that are its `ins` and its `outs`.

In any other tile op, the last operand is the `outs`.
"""

_LEADING_ATTRIBUTES = {
    "pto.set_flag": ("src_pipe", "dst_pipe", "event_id"),
    "pto.wait_flag": ("src_pipe", "dst_pipe", "event_id"),
    "pto.set_flag_dyn": ("src_pipe", "dst_pipe"),
    "pto.wait_flag_dyn": ("src_pipe", "dst_pipe"),
    "pto.record_event": ("src_op", "dst_op", "event_id"),
    "pto.wait_event": ("src_op", "dst_op", "event_id"),
    "pto.barrier": ("pipe",),
    "pto.sync.set": ("pipe", "event_id"),
    "pto.sync.wait": ("pipe", "event_id"),
    "pto.set_intra_block": ("pipe", "event_id"),
    "pto.wait_intra_block": ("pipe", "event_id"),
    "pto.get_buf": ("op_type", "buf_id", "mode"),
    "pto.rls_buf": ("op_type", "buf_id", "mode"),
    "pto.get_buf_dyn": ("op_type",),
    "pto.rls_buf_dyn": ("op_type",),
    "pto.set_cross_block": ("pipe", "event_id"),
    "pto.wait_cross_block": ("pipe", "event_id"),
    "pto.barrier_sync": ("op_type",),
    "pto.fence.barrier_all": ("scope",),
    "pto.mem_bar": ("kind",),
    "pto.dsb": ("mem",),
    "pto.dcci": ("cache",),
}
"""Attributes that the custom syntax writes as words before the operands."""

_VALUE_LAST = ("pto.store_scalar", "pto.store", "pto.stg")
"""The stores whose custom syntax has their value first, and whose generic form has it last."""
_DEFAULTS = {"reluPreMode": "no_relu", "exhausted": False}
"""Generic syntax prints these attributes of tile ops even for forms that do not use them."""

_PLAIN_OPERANDS = (
    *("pto.tpush", "pto.tpop", "pto.tfree", "pto.talloc", "pto.tassign", "pto.trap"),
    *("pto.tile_", "pto.tensor_", "pto.treshape", "pto.tprefetch_async"),
)
_ONLY_INPUTS = ("pto.tprint", "pto.tsync")


def normalise(op: Operation) -> None:
    """Rearrange the flat operands and the attributes of a generic op."""
    operands = op.operands
    if op.name in _PREDICATES:
        words = dict(enumerate(_PREDICATES[op.name].split()))
        predicate = op.attributes.get("predicate")
        if isinstance(predicate, int):
            op.attributes["predicate"] = words.get(predicate, str(predicate))
    elif op.name in _NAMED:
        op.items = _named_clauses(op)
    elif op.name in _INS_AND_OUTS:
        op.items = _ins_and_outs(op)
        op.attributes = {k: v for k, v in op.attributes.items() if (k, v) not in _DEFAULTS.items()}
    elif op.name in _VALUE_LAST:
        op.items = (*op.items[-1:], *op.items[:-1])
    elif op.name in SYNC_FORMS:
        op.items = SYNC_FORMS[op.name](op)
    elif op.name in WRAPPERS:
        op.items = WRAPPERS[op.name](op)
    elif op.name in ("pto.subview", "pto.subset"):
        op.items = _subview(op)
    elif op.name in _LEADING_ATTRIBUTES:
        op.items = (*_words(op, _LEADING_ATTRIBUTES[op.name]), *operands)
    elif op.name in _ONLY_INPUTS:
        op.items = (Group("ins", op.items),)
    elif op.name.startswith(("pto.t", "pto.mscatter")):
        if not op.name.startswith(_PLAIN_OPERANDS):
            op.items = (Group("ins", op.items[:-1]), Group("outs", op.items[-1:]))
    elif op.name == "func.func":
        op.attributes.pop("function_type", None)
        op.regions = [region for region in op.regions if region.operations]


def _words(op: Operation, names: tuple[str, ...]) -> list[Item]:
    found: list[Any] = [op.attributes.pop(name, None) for name in names]
    return [word for word in found if isinstance(word, str | int)]


def _named_clauses(op: Operation) -> tuple[Item, ...]:
    parts = segments(op, _NAMED[op.name])
    source = parts.pop("src", ())
    return (*source, *[Group(keyword, values) for keyword, values in parts.items() if values])


def _ins_and_outs(op: Operation) -> tuple[Item, ...]:
    order, ins, outs = _INS_AND_OUTS[op.name]
    parts = segments(op, order)
    if op.name == "pto.tmrgsort" and not joined(parts, "length tmp"):
        parts["tmp"] = ("no_tmp",)
    return (*clause("ins", *joined(parts, ins)), *clause("outs", *joined(parts, outs)))


def _subview(op: Operation) -> tuple[Item, ...]:
    sizes = op.attributes.pop("sizes", [])
    return (*op.items, *clause("sizes", *(sizes if isinstance(sizes, list) else [])))
