"""Gives an op in generic syntax, `"pto.tadd"(%a, %b, %c)`, the shape of its custom syntax."""

from itertools import islice
from typing import Any

from npusim.core.errors import InputError
from npusim.isa.pto.syntax.tree import Group, Item, Operation

_PREDICATES = {
    "arith.cmpi": "eq ne slt sle sgt sge ult ule ugt uge",
    "arith.cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
}

_PIPE_BUFFERS = "gm_slot_buffer gm_slot_tensor c2v_consumer_buf v2c_consumer_buf"
_CLAUSES = {
    "pto.alloc_tile": "addr valid_row valid_col",
    "pto.alloc_multi_tile": "addr valid_row valid_col",
    "pto.make_tensor_view": ". shape strides",
    "pto.partition_view": ". offsets sizes",
    "pto.subview": ". [] valid valid",
    "pto.aic_initialize_pipe": _PIPE_BUFFERS,
    "pto.aiv_initialize_pipe": _PIPE_BUFFERS,
    "pto.tload": "ins outs pad_value left_padding_num right_padding_num init_condition",
    "pto.tstore": "ins outs ins ins",
    "pto.tmov": "ins outs ins ins",
    "pto.textract": "ins ins ins outs ins ins",
    "pto.tinsert": "ins ins ins outs ins ins",
    "pto.tgather": "ins outs outs ins ins ins",
    "pto.tscatter": "ins outs ins",
    "pto.tmrgsort": "ins ins outs ins outs",
    "pto.tquant": "ins ins ins outs outs",
    "pto.tquant.mx": "ins outs outs outs outs outs",
    "pto.tpartargmax": "ins ins ins ins outs outs",
    "pto.tpartargmin": "ins ins ins ins outs outs",
    "pto.tpow": "ins ins outs ins",
    "pto.tpows": "ins ins outs ins",
    "pto.trsqrt": "ins outs ins",
    "pto.mgather": "ins ins outs ins",
    "pto.tgetval": "ins ins",
    "pto.tsetval": "outs ins ins",
}
"""The clause of each operand or segment; `.` is no clause and `[]` is bare brackets."""
_LAST_TWO_SWAPPED = ("pto.tquant", "pto.tgather")
"""The custom syntax of these writes their last two segments the other way round."""
_MERGE_WITHOUT_SCRATCH = [0, 1, 0]
"""The segments after the sources of a `tmrgsort` that says `no_tmp`: length, result and scratch."""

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
}
"""Attributes that the custom syntax writes as words before the operands."""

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
    elif op.name in _CLAUSES:
        op.items = _clauses(op, _CLAUSES[op.name].split())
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


def _clauses(op: Operation, keywords: list[str]) -> tuple[Item, ...]:
    operands = op.operands
    sizes = op.attributes.pop("operandSegmentSizes", [1] * len(operands))
    counted = isinstance(sizes, list) and all(isinstance(n, int) and n >= 0 for n in sizes)
    if not counted or sum(sizes) != len(operands) or len(sizes) > len(keywords):
        raise InputError(f"operandSegmentSizes does not fit this {op.name}", op.location)
    remaining = iter(operands)
    segments: list[list[Item]] = [list(islice(remaining, size)) for size in sizes]
    parts = list(zip(keywords, segments, strict=False))
    if op.name in _LAST_TWO_SWAPPED and len(parts) == len(keywords):
        parts[-2:] = parts[:-3:-1]
    if op.name == "pto.tmrgsort" and sizes[1:4] == _MERGE_WITHOUT_SCRATCH:
        parts.append(("ins", ["no_tmp"]))
    clauses: dict[str, list[Item]] = {}
    for keyword, values in parts:
        if values:
            clauses.setdefault(keyword, []).extend(values)
    items: list[Item] = list(clauses.pop(".", ()))
    items += [Group(None if key == "[]" else key, tuple(clauses[key])) for key in clauses]
    if op.name == "pto.subview" and isinstance(op.attributes.get("sizes"), list):
        items.append(Group("sizes", tuple(op.attributes["sizes"])))
    return tuple(items)
