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
    variable, position = _element(debugger.stop, subject)
    stop = debugger.reported(debugger.core) or debugger.stop
    is_known = stop is debugger.stop or isinstance(variable, Region)
    if not (is_known or _is_same(variable, stop.names.find(variable.name))):
        hint = "`back` goes to the core's last op that did"
        raise InputError(f"{variable.name} belongs to an op that never started", hint=hint)
    index = [int(each) for each in np.unravel_index(position, variable.load().shape)]
    is_shared = isinstance(variable, Region)  # so other cores may have written it since
    moment = debugger.position if is_shared else stop
    question: dict[str, Any] = {
        "place": variable.name,
        "index": index,
        "event": moment and moment.number,
    }
    with debugger.set_aside():
        trail = why(prepared.kernel, *prepared.args, follow=follow, **question | prepared.options)
    show_trail(session.terminal, trail)


def _is_same(variable: Variable, other: Variable | None) -> bool:
    if other is None or other.storage != variable.storage:
        return False
    return np.array_equal(other.addresses(), variable.addresses())


def _element(stop: Stop, text: str) -> tuple[Variable, int]:
    """Find one element, with its flat index. A byte of a buffer is asked for as a tile's."""
    names, selection = stop.names, Expression(text).select(stop)
    variable = selection.variable
    if selection.positions.size != 1:
        first = ",".join("0" * variable.load().ndim)
        hint = f"name one, as in why {variable.name}[{first}]"
        raise InputError(f"{text} has {selection.positions.size:,} elements", hint=hint)
    space = names.space_of(variable)
    if not (isinstance(variable, Region) and space and space.on_chip):
        return variable, int(selection.stored_positions()[0])
    address = selection.addresses()[0]
    for tile in names.visible.values():
        if tile.storage is variable.storage:
            offsets = address - tile.addresses().ravel()
            for position in np.flatnonzero((offsets >= 0) & (offsets < tile.load().itemsize)):
                return tile, int(position)
    hint = "`watch` it, and `reverse-continue` goes to the op that wrote it"
    raise InputError(f"no tile in scope holds {text}", hint=hint)


COMMANDS = (
    Command(
        "why",
        "ELEMENT [follow NAME]",
        "Follow one element, as it is now, back to the inputs",
        _why,
        "names",
    ),
)
