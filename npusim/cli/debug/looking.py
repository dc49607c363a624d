"""The commands that show values, memory and code."""

import re
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np

from npusim.api.debug.breakpoints import AtPlace
from npusim.api.debug.expressions import Expression
from npusim.api.debug.memory import Region, values_of
from npusim.api.debug.stop import Stop
from npusim.base.errors import InputError, LimitError, suggestion
from npusim.base.location import Location
from npusim.cli.debug.session import (
    Command,
    Session,
    count_of,
    label,
    shortened,
    source,
    spelled_address,
)
from npusim.cli.output import check_outputs, save_array
from npusim.core.access import AddressSpace
from npusim.core.op import iteration
from npusim.isa.numerics.formats import FORMATS
from npusim.report.files import STANDARD_OUTPUT
from npusim.report.values import spelled

MAX_EXAMINED = 1 << 16
_LISTED = 10
_STYLES = {"x": {"as_bits": True}, "all": {"whole": True}, "d": {}, "f": {}}
_UNITS = {"b": 8, "h": 16, "w": 32, "g": 64}
_LETTERS = {"x": "u", "u": "u", "d": "i", "f": "f"}


def _split_style(text: str) -> tuple[str, str]:
    """Split gdb's `/x` from what follows it."""
    match = re.fullmatch(r"/(\w*)\s*(.*)", text)
    return (match[1].lower(), match[2]) if match else ("", text)


def _print(session: Session, text: str) -> None:
    style, text = _split_style(text)
    if style and style not in _STYLES:
        raise InputError(f"print has no format /{style}", hint="there are /x and /all")
    stop = session.debugger.stop
    if text.startswith("&"):
        session.say(f"{text} = {spelled_address(*_address(stop, text))}")
        return
    instruction, visible = stop.instruction, stop.names.visible
    operands = (*instruction.sources, *(instruction.results if stop.is_after else ()))
    own = [each.name for each in operands if each.name in visible]
    for each in [text] if text else dict.fromkeys(own):
        session.show_value(Expression(each, is_name=not text), **_STYLES.get(style, {}))


def _address(stop: Stop, text: str) -> tuple[AddressSpace, int]:
    """Resolve a place in memory, which may also be an element, such as `%t[2, 3]`."""
    text = text.removeprefix("&")
    if "[" not in text:
        return stop.names.address(text)
    selection = Expression(text).select(stop)
    space, starts = stop.names.space_of(selection.variable), selection.addresses()
    if space is None or not starts.size:
        raise InputError(f"{text} does not lie in memory")
    return space, int(starts[0])


def _examine(session: Session, text: str) -> None:
    style, text = _split_style(text)
    digits, letters = re.split(r"(?<![a-z0-9])(\d*)", style, maxsplit=1)[1:]
    count = count_of(digits or "8")
    if count > MAX_EXAMINED:
        raise LimitError(
            f"x shows at most {MAX_EXAMINED} elements", hint="`save` writes any number"
        )
    name, as_bits = letters, False
    if letters not in FORMATS and re.fullmatch(r"[xudf]?[bhwg]?|[bhwg][xudf]", letters):
        kind = next((each for each in letters if each in _LETTERS), "x")
        bits = next((_UNITS[each] for each in letters if each in _UNITS), 32)
        name, as_bits = f"{_LETTERS[kind]}{bits}", kind == "x"
    if name not in FORMATS or not text:
        hint = suggestion(name, FORMATS) if text else None
        hint = "`list` shows instructions" if name == "i" else hint
        raise InputError(f"cannot read x/{style} {text}", hint=hint or "write x/8f16 ub+0x40")
    element = FORMATS[name]
    space, address = _address(session.debugger.stop, text)
    values = values_of(Region(text, space, address, (count,), element)).reshape(count, -1)
    words = [
        " ".join(f"{v:#0{2 * element.size + 2}x}" if as_bits else spelled(v) for v in packed)
        for packed in values
    ]
    width, row = max(map(len, words)), 4 if element.size == 8 else 8
    for first in range(0, count, row):
        line = " ".join(word.rjust(width) for word in words[first : first + row])
        session.terminal.line(
            (spelled_address(space, address + first * element.size), "blue"), ": ", line
        )


def _display(session: Session, text: str) -> None:
    if text:
        expression = Expression(text)
        session.debugger.subject.check_names(expression.names)
        session.displays[text] = expression
    for expression in session.displays.values():
        if all(map(session.debugger.stop.names.find, expression.names)):
            session.show_value(expression)


def _undisplay(session: Session, text: str) -> None:
    if text and text not in session.displays:
        hint = f"those that are: {', '.join(session.displays) or 'none'}"
        raise InputError(f"'{text}' is not on display", hint=hint)
    session.displays = {
        key: each for key, each in session.displays.items() if text not in ("", key)
    }


def _save(session: Session, text: str) -> None:
    match = re.fullmatch(r"""(.*?\S)\s+(?:"([^"]+)"|'([^']+)'|(\S+))""", text)
    if match is None:
        raise InputError("save needs a value and a file", hint="write save %sum sum.npy")
    subject, name = match[1], match[2] or match[3] or match[4]
    name = str(Path(name).expanduser()) if name.startswith("~/") else name
    value, checked = Expression(subject).value(session.debugger.stop), Namespace()
    check_outputs(checked, session.inputs, [name])
    if STANDARD_OUTPUT in checked.outputs:
        raise InputError("save needs a file", hint="`print` shows a value here")
    save_array(name, np.array(value))
    session.say(f"saved {subject} to {name}")


def _list(session: Session, text: str) -> None:
    debugger = session.debugger
    here = debugger.stop.location if debugger.latest(debugger.core) else None
    count = _LISTED
    if match := re.fullmatch(r"(\d{1,9})(?:\s*,\s*(\d{1,9}))?", text):  # Any line can be listed.
        centre, first = Location(line=int(match[1]), pc=int(match[1])), -_LISTED // 2
        if match[2]:
            first, count = 0, int(match[2]) - int(match[1]) + 1
    elif text not in ("", "."):
        centre, first = session.listing.locate(text)[0], -_LISTED // 2
    elif session.listed and not text:
        centre, first = session.listed
    else:
        centre, first = debugger.stop.location, -_LISTED // 2
    lines = session.listing.lines(centre, first, max(count, 0))
    if not lines:
        raise InputError("there are no lines there", hint="`list .` goes back to the core's line")
    session.listed = lines[-1], 1
    triggers = [point.trigger for point in debugger.breakpoints.values()]
    marked = {key[3] or key[1] for t in triggers if isinstance(t, AtPlace) for key in t.place.keys}
    width = max(len(label(each)) for each in lines)
    for each in lines:
        mark = "B" if (each.pc or each.line) in marked else " "
        arrow = "->" if here and (here.pc, here.line) == (each.pc, each.line) else "  "
        text = shortened((each.text or "").expandtabs(4).rstrip())
        place = label(each).ljust(width) if each.pc else label(each).rjust(width)
        session.terminal.line((f"{place} {mark}{arrow} ", "blue"), text)


def _where(session: Session, _: str) -> None:
    stop = session.debugger.innermost
    session.terminal.line((stop.core + iteration(stop.instruction.trip), "bold"))
    for number, frame in enumerate([stop, *reversed(stop.callers)]):
        each = frame.location.abridged()
        origin = f"  from {each.origin}" if each.origin else ""
        session.say(f"#{number} {each}  {shortened(' '.join((each.text or '').split()))}{origin}")


def _frame(sign: int, session: Session, text: str) -> None:
    """Choose a frame: some further out or in, or with no sign by its number."""
    debugger = session.debugger
    count = count_of(text or str(abs(sign) or debugger.frame), least=0)
    wanted, callers = debugger.frame + sign * count if sign else count, debugger.innermost.callers
    if not 0 <= wanted <= len(callers):
        hint = f"the outermost is #{len(callers)}, and the innermost #0"
        raise InputError(f"there is no frame #{wanted}", hint=hint)
    debugger.frame, session.listed = wanted, None
    session.say(f"#{wanted} {label(debugger.stop.location)}  {source(debugger.stop)}")


COMMANDS = (
    Command(
        "print p pp",
        "[/x|/all] [EXPRESSION]",
        "Show a value, as in %t[2, :8] or max(abs(x)); or the instruction's operands",
        _print,
        "names",
    ),
    Command(
        "x examine",
        "/NF PLACE",
        "Show N elements of memory in a format F, as in x/8f16 ub+0x40 or x/4xg sp",
        _examine,
        "names",
    ),
    Command("display disp", "[EXPRESSION]", "Show a value at every stop", _display, "names"),
    Command("undisplay", "[EXPRESSION]", "Stop showing a value, or all", _undisplay, "names"),
    Command("save", "EXPRESSION FILE", "Write a value as .npy or raw bytes", _save, "names"),
    Command(
        "list l ll disassemble",
        "[PLACE|FIRST,LAST|.]",
        "Show the code around the core's line, and then what follows",
        _list,
        "places",
        repeats=True,
    ),
    Command("where bt w backtrace", "", "Show the calls and loops that the core is in", _where),
    Command("up", "[N]", "Look at the caller's values", partial(_frame, 1), repeats=True),
    Command("down", "[N]", "Look at the callee's again", partial(_frame, -1), repeats=True),
    Command("frame f", "[N]", "Look at a frame, by its number in `where`", partial(_frame, 0)),
)
