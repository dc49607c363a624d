"""The rules for the ops that allocate, push, pop and free a pipe's entries."""

from npusim.isa.pto.ir.pipes import OTHER_KIND, TRANSFERS, PipeEnd, entry_of, named_side, number
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.syntax.types import TileType, ViewType
from npusim.isa.pto.verify.pipes.setup import view_bytes
from npusim.isa.pto.verify.pipes.survey import Faults, Survey, misplaced

_ODD_SPLITS = (3, 4)
_SPACES = {"pto.tpush": ("l0c", "ub"), "pto.tpop": ("ub", "l1")}
"""The buffers that tiles can leave for a pipe, and those that they can arrive in."""


def check(survey: Survey) -> Faults:
    """Check each transfer of a function against the op that sets its pipe up."""
    ends = {op: end for end in survey.ends for op in end.users}
    for op in survey.named(*TRANSFERS):
        side = named_side(op)
        yield from misplaced(survey, op, side and OTHER_KIND[side])
        if op not in ends:
            pipe = f"a pipe with id {number(op, 'id', 0)}" if side else "its handle"
            yield op, f"needs an op in the same function that sets up {pipe}"
            continue
        end, entry = ends[op], entry_of(op)
        yield from _direction(survey, op, end)
        yield from _split(survey, op, end)
        if entry and isinstance(entry.type, ViewType):
            yield from _view_entry(op, end, entry.type)
        elif entry and isinstance(entry.type, TileType):
            yield from _tile_entry(op, entry.type)


def _producer(survey: Survey, op: Operation) -> str | None:
    """Name the kind of core that pushes the entries which a transfer handles."""
    side = named_side(op)
    own = OTHER_KIND[side] if side else survey.core_kind(op)
    return own if op.name.startswith(("pto.talloc", "pto.tpush")) else OTHER_KIND.get(str(own))


def _direction(survey: Survey, op: Operation, end: PipeEnd) -> Faults:
    if end.is_lowered:
        return
    producer = str(_producer(survey, op))
    if end.producers and producer not in end.producers:
        way = f"from {producer} to {OTHER_KIND[producer]}"
        yield op, f"needs a pipe {way}, and pipe {end.id} has the dir_mask {end.mask}"
    if not survey.precedes(end.op, op):
        yield op, f"can run before pipe {end.id} is set up, at line {end.op.location.line}"


def _split(survey: Survey, op: Operation, end: PipeEnd) -> Faults:
    split = number(op, "split", None)
    if split not in range(5):
        yield op, "needs a split of 0 (none), 1 (rows), 2 (columns), or 3 or 4 for an odd number"
    if split == 0 and op.group("aiv_subblockid").values:
        yield op, "takes aiv_subblockid only with a split other than 0"
    if split not in _ODD_SPLITS:
        return
    ignores_gm = survey.is_a5 and not end.is_lowered and "gm_slot_tensor" not in end.operands
    is_staged = end.gm is not None and not ignores_gm and bool(end.buffers)
    if not is_staged or end.mask != 1 or _producer(survey, op) != "cube":
        yield op, f"can have split = {split} only on a pipe of tiles from cube to vector through GM"


def _view_entry(op: Operation, end: PipeEnd, type: ViewType) -> Faults:
    split, slot = number(op, "split", 0), end.gm and end.gm.type
    if split in _ODD_SPLITS or op.group("aiv_subblockid").values:
        yield op, "takes an odd split or aiv_subblockid only for a tile, not for a view"
    if op.results and op.operands:
        yield op, "takes a valid shape only for a tile, not for a view"
    if not isinstance(slot, ViewType) or end.buffers:
        yield op, "passes a view, so its pipe needs a slot tensor in GM and no consumer buffer"
        return
    sizes = zip(type.shape, slot.shape, strict=False)
    is_alike = len(type.shape) == len(slot.shape) and all(
        a == b or None in (a, b) for a, b in sizes
    )
    if type.element != slot.element or not is_alike:
        yield op, "needs a view of the same element type and shape as the pipe's slot tensor"
    size = view_bytes(type)
    if size is not None and end.slot_size not in (size, 2 * size if split else size):
        yield (
            op,
            f"passes {size} bytes, which have to fill a slot of {end.slot_size}, or if split half",
        )


def _tile_entry(op: Operation, type: TileType) -> Faults:
    verb, split = op.name.partition("_")[0], number(op, "split", 0)
    has_part = bool(op.group("aiv_subblockid").values)
    if verb in _SPACES and type.space not in _SPACES[verb]:
        wanted = " or ".join(map(str.upper, _SPACES[verb]))
        yield op, f"needs a tile in {wanted}, not {type.space.upper()}"
    if has_part and type.space != "ub":
        yield op, "takes aiv_subblockid only for a tile in UB"
    if verb == "pto.tpush" and split in range(1, 5):
        yield from _parity(op, type, split)
    if verb == "pto.tpop" and op.results:
        yield from _valid_shape(op, type, len(op.operands) - has_part)


def _parity(op: Operation, type: TileType, split: int) -> Faults:
    count, axis = (type.valid_rows, "rows") if split % 2 else (type.valid_cols, "columns")
    if count is not None and count % 2 != (split in _ODD_SPLITS):
        wanted = "an odd" if split in _ODD_SPLITS else "an even"
        yield op, f"needs {wanted} number of valid {axis} for split = {split}, not {count}"


def _valid_shape(op: Operation, type: TileType, given: int) -> Faults:
    if given == 1:
        yield op, "needs both the valid rows and the valid columns, or neither"
    if given and None not in (type.valid_rows, type.valid_cols):
        yield op, "is given a valid shape, so its result's has to be dynamic (valid=?x?)"
    if not given and number(op, "split", 0) in _ODD_SPLITS:
        yield op, "needs this core's valid rows and columns as operands, since the split is odd"
