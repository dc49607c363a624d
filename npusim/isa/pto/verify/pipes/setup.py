"""The rules for one op that sets up a pipe."""

from math import prod

from npusim.isa.pto.ir.pipes import (
    FRONT_END_SETUPS,
    GM_OPERANDS,
    LOCAL_OPERANDS,
    PipeEnd,
)
from npusim.isa.pto.syntax.types import Type, ViewType
from npusim.isa.pto.verify.pipes.survey import Faults, Survey, misplaced


def check(survey: Survey) -> Faults:
    """Check each of a function's pipe ends by itself."""
    for end in survey.ends:
        yield from _numbers(end)
        if end.is_lowered:
            yield from _lowered_operands(end)
        else:
            yield from _place(survey, end)
            yield from _slot_tensor(end) if "gm_slot_tensor" in end.operands else _buffers(end)
            yield from _on_a5(end) if survey.is_a5 else _before_a5(end)


def view_bytes(type: Type) -> int | None:
    """The size of a tensor view, or None unless its shape is static."""
    if not isinstance(type, ViewType) or None in type.shape:
        return None
    return prod(size or 0 for size in type.shape) * type.element.size


def _numbers(end: PipeEnd) -> Faults:
    if not end.producers:
        yield end.op, "needs a dir_mask of 1 (cube to vector), 2 (vector to cube) or 3 (both)"
    if min(end.slot_size, end.slots) < 1:
        yield end.op, "needs a positive slot_size and slot_num"
    if end.local_slots is None:
        return
    if not end.buffers:
        yield end.op, "has a local_slot_num, and no consumer buffer for those slots"
    if not 0 < end.local_slots <= end.slots:
        yield end.op, f"needs a local_slot_num from 1 to its slot_num, {end.slots}"


def _lowered_operands(end: PipeEnd) -> Faults:
    given, wanted = len(end.op.operands) - (end.gm is not None), len(end.producers)
    if given != wanted and (given or end.gm is None):
        yield end.op, f"needs one local address for each direction: {wanted}, not {given}"


def _place(survey: Survey, end: PipeEnd) -> Faults:
    yield from misplaced(survey, end.op, FRONT_END_SETUPS[end.op.name])
    first = next(each for each in survey.ends if not each.is_lowered)
    if end.id < 0:
        yield end.op, f"has the negative id {end.id}"
    if survey.with_id(end.id)[0] is not end:
        yield end.op, f"has the id {end.id}, which an earlier pipe of this function has"
    if first.op.name != end.op.name:
        yield end.op, f"cannot share a function with {first.op.name}, even in another section"


def _buffers(end: PipeEnd) -> Faults:
    for producer in end.producers:
        if producer not in end.buffers:
            yield end.op, f"needs {LOCAL_OPERANDS[producer]}, since its dir_mask is {end.mask}"


def _slot_tensor(end: PipeEnd) -> Faults:
    local = [name for name in end.operands if name not in GM_OPERANDS]
    if "gm_slot_buffer" in end.operands:
        yield end.op, "takes gm_slot_buffer or gm_slot_tensor, but not both"
    if local and (end.mask != 1 or local != [LOCAL_OPERANDS["cube"]]):
        yield end.op, "can pass tiles through gm_slot_tensor only from cube to vector (dir_mask 1)"
    size = view_bytes(end.operands["gm_slot_tensor"].type)
    if size is not None and end.slot_size not in (size, 2 * size):
        yield end.op, f"needs a slot_size of {size} bytes, its gm_slot_tensor's, or twice that"


def _on_a5(end: PipeEnd) -> Faults:
    if end.local_slots is not None:
        yield end.op, "takes local_slot_num only on A2 and A3"


def _before_a5(end: PipeEnd) -> Faults:
    if end.gm is None:
        yield end.op, "needs gm_slot_buffer on A2 and A3, where entries pass through GM"
