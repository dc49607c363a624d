"""The command `why`, which follows an element back from where the core stands."""

from typing import Any

import numpy as np

from npusim.api.debug.expressions import Expression
from npusim.api.debug.memory import Region
from npusim.api.debug.stop import Stop
from npusim.base.errors import InputError
from npusim.cli.debug.session import Command, Session
from npusim.core.executed import Variable


def _why(session: Session, text: str) -> None:
    from npusim.api.why import why
    from npusim.report.provenance import show_trail

    subject, *follow = (each.strip() for each in text.split(" follow "))
    debugger, prepared = session.debugger, session.prepared
    stop = debugger.reported(debugger.core) or debugger.stop
    name, variable, position = _element(debugger.stop, stop, subject)
    index = [int(each) for each in np.unravel_index(position, variable.load().shape)]
    is_shared = isinstance(variable, Region)  # so other cores may have written it since
    moment = debugger.position if is_shared else stop
    question: dict[str, Any] = {"place": name, "index": index, "event": moment and moment.number}
    with debugger.set_aside():
        trail = why(prepared.kernel, *prepared.args, follow=follow, **question | prepared.options)
    show_trail(session.terminal, trail)


def _element(asked: Stop, reported: Stop, text: str) -> tuple[str, Variable, int]:
    """Find one element, with its flat index, under a name that the run's latest report knows.

    That differs for a byte of a buffer, in a caller's frame, and at an op that never started.
    """
    expression = Expression(text)
    selection = expression.select(asked)
    variable, name = selection.variable, (expression.root or "").removeprefix("$")
    if selection.positions.size != 1:
        hint = f"name one, as in why {name}[{','.join('0' * variable.load().ndim)}]"
        raise InputError(f"{text} has {selection.positions.size:,} elements", hint=hint)
    space = asked.names.space_of(variable)
    is_known = space and not space.on_chip if isinstance(variable, Region) else asked is reported
    if is_known:
        return name, variable, int(selection.stored_positions()[0])
    address, visible = selection.addresses()[0], reported.names.visible
    for other in sorted(visible, key=lambda each: each != variable.name):
        if (holder := visible[other]).storage == variable.storage:
            offsets = address - holder.addresses().ravel()
            for position in np.flatnonzero((offsets >= 0) & (offsets < holder.load().itemsize)):
                return other, holder, int(position)
    hint = "`watch` it, and `reverse-continue` goes to the op that wrote it"
    where = f"in scope at the core's latest op, at {reported.location.brief}"
    raise InputError(f"no value that holds {text} is {where}", hint=hint)


COMMANDS = (
    Command(
        "why",
        "ELEMENT [follow NAME]",
        "Follow one element, as it is now, back to the inputs",
        _why,
        "names",
    ),
)
