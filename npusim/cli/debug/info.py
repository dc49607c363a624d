"""`info` and its topics: breakpoints, cores, values in scope, queues and flags."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from npusim.api.debug.memory import values_of
from npusim.base.errors import InputError
from npusim.base.finding import Cell, Table
from npusim.cli.debug.session import Command, Session, label, shortened, spelled_address, unique
from npusim.core.executed import Variable
from npusim.core.op import Core, Op
from npusim.core.rob import NEVER
from npusim.core.sync import Counter, Poll, SyncCore, Wait
from npusim.report.values import spelled

_SHOWN_OF_A_QUEUE = 12
_SHOWN = 4
Rows = Iterable[tuple[Cell, ...]]


def _table(session: Session, columns: Sequence[str], rows: Rows, otherwise: str) -> None:
    if rows := tuple(rows):
        session.terminal.table(Table("", tuple(columns), rows), indent=0)
    else:
        session.say(otherwise)


def _core(session: Session) -> Core:
    debugger = session.debugger
    for core in debugger.cores:
        if core.name == debugger.core:
            return core
    return debugger.stop.instruction.core


def _breakpoints(session: Session) -> None:
    rows = (
        (each.number, f"{'once, ' * each.is_temporary}{each}", each.is_enabled, each.hits)
        for each in session.debugger.breakpoints.values()
    )
    _table(session, ("number", "stops", "enabled", "hits"), rows, "There are no breakpoints.")


def _cores(session: Session) -> None:
    debugger, rows = session.debugger, []
    for number, core in enumerate(debugger.cores):
        stop, queues = debugger.latest(core.name), debugger.paused.state.queues(core)
        at = f"{'after' if stop.is_after else 'before'} {label(stop.location)}" if stop else ""
        waits = ", ".join(filter(None, (_awaited(ops[0]) for ops in queues.units.values() if ops)))
        op = stop.name if stop else "ended" if core.issued else "not started"
        rows.append(("*" * (core.name == debugger.core), number, core.name, at, op, waits))
    _table(session, ("", "number", "core", "at", "op", "waits for"), rows, "No core is running.")


def _variables(session: Session, variables: Mapping[str, Variable]) -> None:
    names, rows = session.debugger.stop.names, []
    for name, variable in variables.items():
        value = values_of(variable)
        kind = "x".join([*map(str, value.shape), variable.format])
        if names.space_of(variable) and value.size:
            text = f"at {spelled_address(*names.start_of(variable))}"
        elif variable.points_into and not value.ndim:
            kind, text = "pointer", spelled_address(*names.start_of(variable))
        elif not value.ndim and _core(session).kind == "pe":
            text = f"{spelled(value[()])} ({int(variable.load()):#x})"
        else:
            text = " ".join(map(spelled, value.flat[:_SHOWN])) + " ..." * (value.size > _SHOWN)
        rows.append((name, kind, text))
    _table(session, ("name", "type", "value"), rows, "There are none.")


def _locals(session: Session) -> None:
    _variables(session, session.debugger.stop.names.locals)


def _symbols(session: Session) -> None:
    names = session.debugger.stop.names
    _variables(session, {name: v for name, v in names.visible.items() if names.is_symbol(v)})


def _arguments(session: Session) -> None:
    found = map(session.debugger.stop.names.find, session.debugger.subject.arguments)
    _variables(session, {each.name: each for each in found if each})


def _memory(session: Session) -> None:
    rows = (
        (name, mapped.name, f"{mapped.base:#x}", mapped.data.size)
        for name, space in _core(session).memories().items()
        for mapped in space.allocations
    )
    _table(session, ("memory", "holds", "address", "bytes"), rows, "Nothing is mapped.")


def _awaited(op: Op) -> str:
    return op.awaited if isinstance(op, Poll) else op.detail() if isinstance(op, Wait) else ""


def _queues(session: Session) -> None:
    core = _core(session)
    cycle, units = session.debugger.paused.state.queues(core)
    if cycle is None and not any(units.values()):
        raise InputError("functional mode has no queues", hint="start again with --timing")
    session.say(core.name + ("" if cycle is None else f" at cycle {round(cycle):,}"))
    if core.kind == "pe":
        blocks = (_block(op) for ops in units.values() for op in ops)
        columns = ("at", "block", "engine", "decoded", "starts", "ends")
        _table(session, columns, blocks, "The ROB is empty.")
    else:
        rows = (row for unit, ops in units.items() for row in _queue(unit, ops))
        columns = ("pipe", "line", "op", "iteration", "issued", "with")
        _table(session, columns, rows, "The pipes are empty.")


def _block(op: Op) -> tuple[Cell, ...]:
    """Describe a block. The last of a stuck ROB may be one that found no room, and has no times."""
    times = map(_time, (op.issued, op.start, op.end) if op.end else (NEVER,) * 3)
    return label(op.site.location), op.site.name, op.unit, *times


def _queue(unit: str, ops: Sequence[Op]) -> Rows:
    for position, op in enumerate(ops[:_SHOWN_OF_A_QUEUE]):
        detail = op.awaited if isinstance(op, Poll) else op.detail()
        pipe, trip = "" if position else unit, op.trip and op.trip[1]
        yield pipe, op.site.location.line, op.site.name, trip, _time(op.issued), detail
    if (more := len(ops) - _SHOWN_OF_A_QUEUE) > 0:
        yield "", None, f"and {more} more", None, None, ""


def _time(cycle: float) -> Cell:
    return "never" if cycle == NEVER else round(cycle)


def _flags(session: Session) -> None:
    """Show each counter. Functional mode keeps only those that other cores signal."""
    core, is_timed = _core(session), session.debugger.subject.options.timed
    counters: list[Counter] = core.counters if isinstance(core, SyncCore) else []
    heads = [ops[0] for ops in session.debugger.paused.state.queues(core).units.values() if ops]
    waiting = {op.counter: op for op in heads if isinstance(op, Wait)}
    rows = []
    for each in counters:
        if is_timed or not each.local:
            op = waiting.get(each)
            waiter = f"{op.unit} at {op.site.location.brief}" if op else ""
            sets = f"{each.posted - each.initial} of {each.sets}"
            waits = f"{each.taken} of {each.tickets}"
            rows.append((each.name, len(each.tokens), sets, waits, waiter))
    columns = ("flag", "value", "sets done", "waits done", "waiting")
    _table(session, columns, rows, f"{core.name} has no flags to show.")
    if not is_timed and any(each.local for each in counters):
        session.say("The flags between its pipes need --timing.")


def _findings(session: Session) -> None:
    debugger = session.debugger
    ended = debugger.failure or debugger.result
    if ended is None:
        raise InputError("the run has not been to its end", hint="`finding` goes to the first")
    rows = (
        (number, each.kind, "".join(e.brief for e in each.locations[:1]), shortened(each.message))
        for number, each in enumerate(ended.findings, 1)
    )
    _table(session, ("number", "kind", "at", "message"), rows, "The run has no findings.")


TOPICS: Mapping[str, Callable[[Session], None]] = {
    **dict.fromkeys(("breakpoints", "watchpoints"), _breakpoints),
    **dict.fromkeys(("cores", "threads"), _cores),
    **dict.fromkeys(("locals", "registers"), _locals),
    "args": _arguments,
    "symbols": _symbols,
    "memory": _memory,
    **dict.fromkeys(("pipes", "queues", "rob"), _queues),
    "flags": _flags,
    "findings": _findings,
}


def _info(session: Session, text: str) -> None:
    word, *chosen = text.split()
    topic = unique("registers" if word.lower() == "r" else word.lower(), TOPICS, "topic")
    if not chosen:
        TOPICS[topic](session)
    elif TOPICS[topic] is _locals:
        found = (session.debugger.stop.names.require(each.removeprefix("$")) for each in chosen)
        _variables(session, {each.name: each for each in found})
    else:
        raise InputError(f"info {topic} takes nothing after it")


COMMANDS = (
    Command(
        "info i",
        "TOPIC [NAME...]",
        "Show breakpoints, cores, locals, registers, args, symbols, memory, pipes or findings",
        _info,
        "topics",
    ),
    Command("pipes rob", "", "Show each pipe's queue, or the ROB", lambda s, _: _queues(s)),
    Command("flags", "", "Show the core's flags and counters", lambda s, _: _flags(s)),
    Command("args a", "", "Show the kernel's arguments", lambda s, _: _arguments(s)),
)
