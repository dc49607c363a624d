"""Sync ops whose id is out of range, or whose partner is nowhere in the core's code."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from npusim.base.finding import Finding
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.verify.code import Code

_EVENT = "EVENT_ID"
_NUMBERED_EVENT = re.compile(rf"{_EVENT}(\d{{1,7}})")
_ID_COUNTS = {
    "pto.set_flag": 8,
    "pto.wait_flag": 8,
    "pto.get_buf": 32,
    "pto.rls_buf": 32,
    "pto.sync.set": 32,
    "pto.sync.wait": 32,
    "pto.set_intra_block": 32,
    "pto.wait_intra_block": 32,
    "pto.set_cross_block": 16,
    "pto.wait_cross_block": 16,
}


class _Key(NamedTuple):
    pipes: tuple[str, ...]
    id: int | None
    """None if it is known only at run time."""


def check(code: Code) -> Iterator[Finding]:
    """Ids, flags, buffer ids and queue slots."""
    for op in code.named(*_ID_COUNTS):
        number, count = _key(code, op).id, _ID_COUNTS.get(op.name.removesuffix("_dyn"))
        if number is not None and count and not 0 <= number < count:
            message = f"{op.name} has the id {number}, and ids run from 0 to {count - 1}"
            yield Finding("invalid", code.severity(op), message, (op.location,))
    if not code.named("pto.record_event", "pto.wait_event"):  # These pair with flags too.
        yield from _flags(code)
    yield from _buffer_ids(code)
    yield from _queues(code)


def _key(code: Code, op: Operation) -> _Key:
    """An id is written as an event's name, as an operand or as a number."""
    words = [word.upper() for word in op.literals if isinstance(word, str)]
    numbers = [
        *(int(event[1]) for event in map(_NUMBERED_EVENT.fullmatch, words) if event),
        *map(code.known.get, op.operands),
        *(number for number in op.literals if isinstance(number, int)),
    ]
    return _Key(tuple(w for w in words if not w.startswith(_EVENT)), next(iter(numbers), None))


def _unmatched(keys: dict[Operation, _Key], partners: dict[Operation, _Key]) -> list[Operation]:
    exact = set(partners.values())
    any_id = {key.pipes for key in exact}
    return [
        op
        for op, key in keys.items()
        if not (key.pipes in any_id if key.id is None else {key, _Key(key.pipes, None)} & exact)
    ]


def _flags(code: Code) -> Iterator[Finding]:
    sets = {op: _key(code, op) for op in code.named("pto.set_flag")}
    waits = {op: _key(code, op) for op in code.named("pto.wait_flag")}
    stray = _unmatched(sets, waits)
    stray_by_pipes = {sets[op].pipes: op for op in stray}
    for op in _unmatched(waits, sets):
        places = [op.location]
        if near := stray_by_pipes.get(waits[op].pipes):
            places.append(near.location.labelled(f"this sets {_flag_name(sets[near])}"))
        message = f"nothing on this core sets {_flag_name(waits[op])}, so this wait never ends"
        yield Finding("deadlock", code.severity(op), message, tuple(places))
    for op in stray:
        message = f"nothing on this core waits for {_flag_name(sets[op])}"
        hint = "the flag stays set, and can release a later kernel's wait too early"
        yield Finding("leftover-flag", "warning", message, (op.location,), hint)


def _flag_name(key: _Key) -> str:
    pipes = "->".join(pipe.removeprefix("PIPE_") for pipe in key.pipes)
    return f"any flag {pipes}" if key.id is None else f"{pipes} {_EVENT}{key.id}"


def _buffer_ids(code: Code) -> Iterator[Finding]:
    gets = {op: _Key((), _key(code, op).id) for op in code.named("pto.get_buf")}
    releases = {op: _Key((), _key(code, op).id) for op in code.named("pto.rls_buf")}
    for op in _unmatched(gets, releases):
        message = "nothing releases this buffer id, so the next pto.get_buf of it never ends"
        yield Finding("leftover-flag", "warning", message, (op.location,))
    for op in _unmatched(releases, gets):
        message = "nothing acquires the buffer id that this releases"
        yield Finding("invalid", code.severity(op), message, (op.location,))


def _queues(code: Code) -> Iterator[Finding]:
    def pipe(op: Operation) -> tuple[str, str]:
        return op.name.partition("_")[2], str(op.attributes.get("id", 0))

    freed = set(map(pipe, code.named("pto.tfree")))
    for op in code.named("pto.tpop"):
        if pipe(op) not in freed:
            free = op.name.replace("tpop", "tfree")
            message = f"no {free} returns the slots that this {op.name} takes"
            hint = "the producer can stall for ever once it has filled every slot"
            yield Finding("unfreed-slot", "warning", message, (op.location,), hint)
