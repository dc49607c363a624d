"""The pipes and ids that sync ops name, in all their spellings."""

from npusim.base.errors import InputError, KernelError
from npusim.core.op import SCALAR
from npusim.isa.pto.ir.node import Node

ALL = "ALL"
_UNITS = (SCALAR, "V", "M", "MTE1", "MTE2", "MTE3", "FIX")
_IDLE_UNITS = ("MTE4", "MTE5", "V2")
"""The dialect names these, but none of its ops does work on them."""
_PIPES = {
    **{f"PIPE_{unit}": unit for unit in (*_UNITS, *_IDLE_UNITS, ALL)},
    "VIRTUAL_PIPE_MTE2_L1A": "MTE2",
    "VIRTUAL_PIPE_MTE2_L1B": "MTE2",
    # Classes of op stand for their pipe, as in PTOAS's PTOSyncUtils.cpp.
    "TLOAD": "MTE2",
    "TSTORE_VEC": "MTE3",
    "TSTORE_ACC": "FIX",
    "TMOV_M2L": "MTE1",
    "TMOV_M2B": "MTE1",
    "TMOV_M2S": "FIX",
    "TMOV_M2V": "V",
    "TMOV_V2M": "FIX",
    "TMATMUL": "M",
    "TVEC": "V",
    "TVECWAIT_EVENT": "V",
}
_GENERIC_FORM = ("src_pipe", "dst_pipe", "src_op", "dst_op", "pipe", "op_type")
_GENERIC_IDS = ("event_id", "buf_id")


def pipe_or_all(node: Node, position: int = 0) -> str:
    """The unit that a word among the operands names, or `ALL`."""
    node.ignore(*_GENERIC_FORM)
    if position >= len(node.literals):
        raise InputError(f"{node.name} has to name a pipe")
    return node.choose("pipe", node.literals[position], _PIPES)


def pipe(node: Node, position: int = 0) -> str:
    """The one unit that a word among the operands names."""
    unit = pipe_or_all(node, position)
    if unit == ALL:
        raise KernelError(f"{node.name} needs one pipe, and PIPE_ALL is none")
    return unit


def static_id(node: Node, position: int) -> int:
    """The id at this position in the text, as the default of a step that an SSA id overrides."""
    node.ignore(*_GENERIC_IDS)
    if node.require_operands(0, 1):
        return 0
    word = str(node.literals[position]) if position < len(node.literals) else ""
    try:
        return int(word.upper().removeprefix("EVENT_ID"))
    except ValueError:
        raise InputError(f"{node.name} needs an id, not '{word}'") from None


def require_id(what: str, number: int, count: int) -> int:
    """An id that the hardware has."""
    if not 0 <= number < count:
        raise KernelError(f"the {what} is {number}, and the hardware has 0 to {count - 1}")
    return number
