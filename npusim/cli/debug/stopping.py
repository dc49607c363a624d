"""The commands that set and change breakpoints and watchpoints."""

import re
from functools import partial

from npusim.api.debug.breakpoints import (
    Anywhere,
    AtPlace,
    Breakpoint,
    Direction,
    Trigger,
    on_access,
)
from npusim.api.debug.expressions import Expression
from npusim.api.debug.listing import CodePlace, find_place
from npusim.base.errors import InputError
from npusim.base.text import plural
from npusim.cli.debug.session import Command, Session, count_of


def _split_condition(session: Session, text: str) -> tuple[str, Expression | None]:
    """Split off gdb's `if CONDITION`, or pdb's `, CONDITION`."""
    subject, *rest = re.split(r"(?:^|\s)if\b", text, maxsplit=1)
    if not rest and (match := re.fullmatch(r"([^,[]+),(.*)", text)):
        subject, *rest = match.groups()
    return subject.strip(), _condition(session, rest[0]) if rest else None


def _condition(session: Session, text: str) -> Expression:
    condition = Expression(text)
    session.debugger.subject.check_names(condition.names)
    return condition


def _break(session: Session, text: str, *, is_temporary: bool = False) -> None:
    where, condition = _split_condition(session, text)
    word, _, rest = where.partition(" ")
    is_after = word == "after"
    where = rest if is_after else where
    trigger: Trigger
    if where:
        trigger = AtPlace(find_place(session.listing, where), is_after)
    elif condition:
        trigger = Anywhere(condition.names)
    else:
        trigger = AtPlace(CodePlace.of([session.debugger.stop.location]), is_after)
    point = session.debugger.add(trigger, condition=condition, is_temporary=is_temporary)
    session.say(f"{point.title} {point}")


def _watch(direction: Direction, session: Session, text: str) -> None:
    subject, condition = _split_condition(session, text)
    watched = Expression(subject)
    trigger = on_access(watched, session.debugger.stop, session.listing, direction)
    point = session.debugger.add(trigger, condition=condition, watched=watched)
    session.say(f"{point.title} {point}")


def _numbered(session: Session, text: str) -> list[Breakpoint]:
    """Find the breakpoints that some numbers name, or all of them."""
    points = session.debugger.breakpoints
    numbers = [count_of(word, "a breakpoint") for word in text.replace(",", " ").split()]
    for number in numbers:
        if number not in points:
            hint = f"there are {', '.join(map(str, points)) or 'none'}"
            raise InputError(f"there is no breakpoint {number}", hint=hint)
    return [points[number] for number in dict.fromkeys(numbers or points)]


def _delete(session: Session, text: str) -> None:
    for point in _numbered(session, text):
        del session.debugger.breakpoints[point.number]


def _switch(is_enabled: bool, session: Session, text: str) -> None:
    for point in _numbered(session, text):
        point.is_enabled = is_enabled


def _change_condition(session: Session, text: str) -> None:
    number, *rest = text.split(maxsplit=1)
    point = _one(session, number)
    condition = _condition(session, rest[0]) if rest else None
    if isinstance(point.trigger, Anywhere):
        point.trigger = Anywhere(condition.names if condition else ())
    point.condition = condition
    session.say(f"{point.title} {point}")


def _ignore(session: Session, text: str) -> None:
    number, *rest = text.split(maxsplit=1)
    point = _one(session, number)
    point.ignore = count_of("".join(rest), least=0)
    session.say(f"{point.title} lets its next {plural(point.ignore, 'hit')} pass")


def _one(session: Session, text: str) -> Breakpoint:
    return _numbered(session, str(count_of(text, "a breakpoint")))[0]


_BREAK = "[after] [PLACE] [if CONDITION]"
COMMANDS = (
    Command(
        "break b br",
        _BREAK,
        "Stop at a LINE, a FILE:LINE of loc(...), a function, an op, a PC, or only on a condition",
        _break,
        "places",
    ),
    Command("tbreak tb", _BREAK, "Stop once", partial(_break, is_temporary=True), "places"),
    Command(
        "watch wa",
        "ELEMENTS [if CONDITION]",
        "Stop after a write to some bytes, such as q[21,5] or ub+0x40:32xu8, or to a register",
        partial(_watch, "write"),
        "names",
    ),
    Command(
        "rwatch", "ELEMENTS [if CONDITION]", "Stop before a read", partial(_watch, "read"), "names"
    ),
    Command("delete d clear cl", "[N...]", "Remove some breakpoints, or all", _delete),
    Command("disable dis", "[N...]", "Turn breakpoints off", partial(_switch, False)),
    Command("enable en", "[N...]", "Turn breakpoints on", partial(_switch, True)),
    Command(
        "condition cond",
        "N [CONDITION]",
        "Change or remove a breakpoint's condition",
        _change_condition,
        "names",
    ),
    Command("ignore", "N COUNT", "Let a breakpoint's next hits pass", _ignore),
)
