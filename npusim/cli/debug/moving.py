"""The commands that move the run, or choose another core."""

from collections.abc import Callable
from contextlib import suppress

from npusim.api.debug.breakpoints import AtPlace, on_access
from npusim.api.debug.debugger import Debugger
from npusim.api.debug.expressions import Expression
from npusim.api.debug.findings import findings_of, go_to_finding, pick
from npusim.api.debug.listing import find_place
from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.cli.debug.session import Command, Session, count_of


def _forwards(move: Callable[[Debugger], None]) -> Callable[[Session, str], None]:
    """Make the command that moves some times, or until a breakpoint or the end."""

    def command(session: Session, text: str) -> None:
        debugger = session.debugger
        for _ in range(count_of(text)):
            move(debugger)
            if debugger.hit or debugger.position is None:
                break
        session.show_move()

    return command


def _backwards(move: Callable[[Debugger, int], bool]) -> Callable[[Session, str], None]:
    def command(session: Session, text: str) -> None:
        if not move(session.debugger, count_of(text)):
            session.say("The run goes no further back.")
        session.show_move()

    return command


def _continue(session: Session, text: str) -> None:
    debugger = session.debugger
    for _ in range(count_of(text)):
        debugger.resume()
        if debugger.position is None:
            break
    session.show_move()


def _until(session: Session, text: str) -> None:
    session.debugger.until(AtPlace(find_place(session.listing, text)).fires if text else None)
    session.show_move()


def _core(session: Session, text: str) -> None:
    if text:
        session.debugger.choose(text)
    session.show_stop()


def _finding(session: Session, text: str) -> None:
    debugger, here = session.debugger, session.debugger.position
    findings = findings_of(debugger)
    try:
        finding = pick(findings, text or "1")
    except InputError:
        if here and here is not debugger.position:
            debugger.go_to(here.number)
        raise
    is_cause = go_to_finding(debugger, finding)
    if finding.kind == "mismatch" and debugger.position is None:
        _go_to_wrong_write(session, finding)
    session.terminal.findings([finding])
    if debugger.position is None:
        session.say("The run has ended.")
    elif not is_cause:
        session.say("That is only found later. This is the last time that its line runs.")
    session.show_move(verdict=False)


def _go_to_wrong_write(session: Session, mismatch: Finding) -> None:
    """Go back to the last write to a mismatch's first wrong element, if there is one."""
    debugger, arguments = session.debugger, list(session.debugger.subject.arguments)
    for each in session.prepared.comparisons:
        if each.mismatch and mismatch.message.startswith(each.mismatch.message):
            is_position = each.name.isdecimal() and int(each.name) < len(arguments)
            name = arguments[int(each.name)] if is_position else each.name
            with suppress(InputError):  # such as another block's buffer
                offset = each.first_wrong * each.got.itemsize
                byte = Expression(f"{name}:{offset + 1}xu8[-1]")
                write = on_access(byte, debugger.stop, session.listing, "write")
                debugger.back_to_latest(write.fires)
            return


def open_at_finding(session: Session, text: str) -> None:
    """Go to a finding as the session opens. A run that has none opens at its start."""
    if findings_of(session.debugger):
        _finding(session, text)
    else:
        session.debugger.start()
        session.say("The run has no findings.")
        session.show_move()


COMMANDS = (
    Command(
        "continue c cont", "[N]", "Run to the next breakpoint, or the Nth", _continue, repeats=True
    ),
    Command(
        "step s stepi si",
        "[N]",
        "Go to the core's next instruction, also inside a call, a scope or SIMT code",
        _forwards(Debugger.step),
        repeats=True,
    ),
    Command(
        "next n nexti ni",
        "[N]",
        "Let the instruction end, with all that it calls, and go to the next",
        _forwards(Debugger.next),
        repeats=True,
    ),
    Command(
        "finish fin return",
        "",
        "Leave the function, the scope or the SIMT code",
        _forwards(Debugger.finish),
        repeats=True,
    ),
    Command(
        "until u unt advance",
        "[PLACE]",
        "Run to a place, or to a later line, which leaves a loop",
        _until,
        "places",
    ),
    Command(
        "back rs reverse-step reverse-stepi",
        "[N]",
        "Undo the core's last instruction",
        _backwards(Debugger.back),
        repeats=True,
    ),
    Command(
        "reverse-next rn",
        "[N]",
        "Go back, and take a call or a scope as one instruction",
        _backwards(Debugger.back_over),
        repeats=True,
    ),
    Command(
        "reverse-continue rc",
        "",
        "Go back to the latest breakpoint or watched write",
        _backwards(lambda debugger, _: debugger.reverse()),
        repeats=True,
    ),
    Command("run r", "", "Run from the start to the first breakpoint", _forwards(Debugger.run)),
    Command("start restart", "", "Go to the first instruction", _forwards(Debugger.start)),
    Command(
        "finding", "[N|KIND]", "Go to the moment of a finding, such as a race or a hang", _finding
    ),
    Command(
        "core t thread",
        "[N|NAME]",
        "Choose a core: by its number in `info cores`, or as in `block 2`, `cube` or `pe1`",
        _core,
        "cores",
    ),
)
