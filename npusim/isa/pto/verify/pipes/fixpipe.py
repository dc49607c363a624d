"""The rules for a pipe whose entries the fixpipe converts: one with an `acc_push_epilogue`."""

from npusim.isa.pto.ir.pipes import IMPORT, RESERVE, PipeEnd, entry_of, number
from npusim.isa.pto.ops.sync.epilogue import LAYOUTS, QUANTS, Quant
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.verify.pipes.survey import Faults, Survey

_SETTERS = {"scalar": "pto.set_quant_scalar", "vec": "pto.set_quant_vector"}
_BUFFER_OPS = {"pto.aic_initialize_pipe": IMPORT, "pto.aiv_initialize_pipe": RESERVE}


def check(survey: Survey) -> Faults:
    """Check a function's converting pipes, their users, and the ops that set their scales."""
    for end in survey.ends:
        if end.epilogue is None or end.is_lowered:
            continue
        yield from _settings(survey, end)
        for op in end.users:
            if number(op, "split", 0):
                yield op, "needs split = 0, since its pipe has an acc_push_epilogue"
        if quant := _quant(end):
            is_producer = end.op.name == "pto.aic_initialize_pipe"
            yield from _pushes(survey, end, quant) if is_producer else _pops(end, quant)
    for op in survey.named(*_SETTERS.values()):
        yield from _scale(survey, op)


def check_pair(producer: PipeEnd, consumer: PipeEnd) -> Faults:
    """Check that both ends convert alike, and that an unconverted entry keeps its type."""
    if producer.epilogue != consumer.epilogue:
        line = consumer.op.location.line
        yield producer.op, f"needs the same acc_push_epilogue as the other end, at line {line}"
    elif (quant := _quant(producer)) and quant.target is None:
        entries = producer.entries("tpush") + consumer.entries("tpop")
        held = {str(each.type.element) for each in entries if isinstance(each.type, TileType)}
        if len(held) > 1:
            yield (
                consumer.op,
                f"converts nothing, yet its entries hold {' and '.join(sorted(held))}",
            )


def _mode(end: PipeEnd) -> str:
    return str((end.epilogue or {}).get("quant", "no_convert"))


def _quant(end: PipeEnd) -> Quant | None:
    return QUANTS.get(_mode(end)) if end.epilogue else None


def _settings(survey: Survey, end: PipeEnd) -> Faults:
    quant, buffer = _quant(end), end.buffers.get("cube")
    if end.mask != 1 or end.op.attributes.get("nosplit") is not True:
        yield end.op, "needs dir_mask = 1 and nosplit = true, since it has an acc_push_epilogue"
    if not (buffer and buffer.owner and buffer.owner.name == _BUFFER_OPS[end.op.name]):
        source = _BUFFER_OPS[end.op.name]
        yield end.op, f"has an acc_push_epilogue, so its c2v_consumer_buf has to be from {source}"
    if quant is None or not quant.in_pipes:
        yield end.op, f"has the quant mode {_mode(end)}, which pipes do not offer"
    elif quant.needs_a5 and not survey.is_a5:
        yield end.op, f"has the quant mode {_mode(end)}, which only A5 has"


def _pushes(survey: Survey, end: PipeEnd, quant: Quant) -> Faults:
    for op in end.users:
        if op.name != "pto.tpush_to_aiv" or not op.operands:
            continue
        type, sources = op.operands[0].type, quant.sources.split()
        if not isinstance(type, TileType) or type.space != "l0c":
            yield op, "needs an accumulator, since its pipe has an acc_push_epilogue"
        elif type.element.name not in sources:
            yield op, f"needs {' or '.join(sources)} for {_mode(end)}, not {type.element}"
        setter = _SETTERS.get(quant.scale or "")
        earlier = [(each.name, number(each, "id", 0)) for each in survey.before(op)]
        if setter and (setter, end.id) not in earlier:
            yield op, f"needs a {setter} for pipe {end.id} before it, in the same region"


def _pops(end: PipeEnd, quant: Quant) -> Faults:
    pops = {op: entry_of(op) for op in end.users if op.name == "pto.tpop_from_aic"}
    types = {op: entry.type for op, entry in pops.items() if entry}
    if not types:
        yield end.op, "needs a pto.tpop_from_aic, whose type says what the fixpipe converts to"
    for op, type in types.items():
        if not isinstance(type, TileType) or type != next(iter(types.values())):
            yield op, "needs one tile type in every pop, since its pipe has an acc_push_epilogue"
        else:
            yield from _popped_tile(op, end, quant, type)


def _popped_tile(op: Operation, end: PipeEnd, quant: Quant, type: TileType) -> Faults:
    layout = str((end.epilogue or {}).get("layout", "nz2nd"))
    wanted = LAYOUTS.get(layout, {})
    if type.element.name not in quant.results:
        yield op, f"gives {type.element}, where {_mode(end)} makes {' or '.join(quant.results)}"
    if type.element.name == "i8" and type.signless:
        yield op, "needs si8 or ui8 rather than i8, since its type chooses the quantiser's sign"
    orders = wanted.get("blayout", type.blayout), wanted.get("slayout", type.slayout)
    if (type.space, type.blayout, type.slayout) != ("ub", *orders):
        yield op, f"needs a tile in UB with blayout={orders[0]}, slayout={orders[1]} for {layout}"
    if (size := type.rows * type.cols * type.element.size) > end.slot_size:
        yield end.op, f"has a slot_size of {end.slot_size}, and a converted entry needs {size}"


def _scale(survey: Survey, op: Operation) -> Faults:
    pipe = number(op, "id", 0)
    ends = [end for end in survey.with_id(pipe) if end.op.name != "pto.aiv_initialize_pipe"]
    quant = _quant(ends[0]) if ends else None
    if quant is None:
        yield op, f"needs the producer's end of pipe {pipe} here, with an acc_push_epilogue"
    elif _SETTERS.get(quant.scale or "") != op.name:
        yield op, f"does not go with pipe {pipe}, whose quant mode is {_mode(ends[0])}"
