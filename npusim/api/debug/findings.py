"""Takes the debugger to the moment at which a finding arose.

No analysis says when it found something. But a run that is cut short reports what has been found
so far, so a search over the stops on the finding's lines gives the first that has it.
"""

from array import array
from bisect import bisect_left, bisect_right

from npusim.api.debug.debugger import Debugger
from npusim.api.debug.stop import Stop
from npusim.base.errors import InputError, KernelError, kind_named
from npusim.base.finding import Finding
from npusim.base.location import LocationKey
from npusim.base.text import plural


def findings_of(debugger: Debugger) -> list[Finding]:
    """List what a whole run finds. The debugger goes to the end if it has not been there."""
    if debugger.result is None and debugger.failure is None:
        debugger.advance(lambda _: False)
    if debugger.failure:
        return debugger.failure.findings
    return debugger.result.findings if debugger.result else []


def pick(findings: list[Finding], which: str) -> Finding:
    """Pick a finding by its number from 1, or the first of a kind."""
    if not findings:
        raise InputError("the run has no findings", hint="--sanitize and --check-floats find more")
    listed = ", ".join(f"{n} ({each.kind})" for n, each in enumerate(findings[:12], 1))
    if which.isdecimal():
        fits = findings[int(which[:9]) - 1 :] if int(which[:9]) else []
    else:
        fits = [each for each in findings if each.kind == kind_named(which)]
    if not fits:
        hint = f"it has {plural(len(findings), 'finding')}: {listed}"
        raise InputError(f"the run has no finding '{which}'", hint=hint)
    return fits[0]


def go_to_finding(debugger: Debugger, finding: Finding) -> bool:
    """Stop before the instruction that caused a finding, or at the end if it ends the run.

    False means that it is only found later, so that the stop is the last on its first line.
    """
    result = debugger.result
    ends_the_run = result is None or (result.status != "ok" and finding == result.findings[0])
    if finding.locations and not ends_the_run and finding.kind not in ("deadlock", "mismatch"):
        cause, last = _search(debugger, finding)
        if (number := last if cause is None else cause) is not None:
            debugger.go_to(number)
            return cause is not None
    if debugger.position or debugger.paused.result is not result:
        debugger.seek(lambda _: False)
    debugger.stand_at(next(iter(finding.locations), None))
    return True


def _search(debugger: Debugger, finding: Finding) -> tuple[int | None, int | None]:
    """Find the stop before the instruction that completes a finding, and the last on its line."""
    keys, firsts = _own_places(finding), array("q")
    ends, starts, started = array("q"), array("q"), dict[object, int]()

    def note(stop: Stop) -> bool:
        if (key := stop.location.key) in keys:
            if not stop.is_after:
                started[stop.core, key] = stop.number
                firsts.extend([stop.number] * (key == keys[0]))
            ends.append(stop.number)
            starts.append(started.get((stop.core, key), stop.number))
        return False

    def is_found_by(position: int) -> bool:
        found = _findings_up_to(debugger, ends[position])
        found = [each for joined in found for each in (joined, *joined.also_cured)]
        return any(each.kind == finding.kind and _own_places(each) == keys for each in found)

    debugger.seek(note)
    last = firsts[-1] if firsts else None
    low, high = 0, 1  # Most findings arise early, where a run is short.
    while low < len(ends):
        high = min(high, len(ends))
        if is_found_by(high - 1):
            cause = starts[bisect_left(range(high), True, low, high - 1, key=is_found_by)]
            if firsts and finding.kind != "race":  # Its other lines only show where it leads.
                cause = firsts[max(bisect_right(firsts, cause) - 1, 0)]
            return cause, last
        low, high = high, 2 * high
    return None, last


def _own_places(finding: Finding) -> list[LocationKey]:
    """List a finding's places. Only the first two are a race's own, if others are joined to it."""
    return [each.key for each in finding.locations[: 2 if finding.also_cured else None]]


def _findings_up_to(debugger: Debugger, number: int) -> list[Finding]:
    """Run until the stop after one, and there end the run as a fault would."""
    whole = debugger.result

    def cut(stop: Stop) -> bool:
        if stop.number > number:
            raise KernelError("the debugger ends the run here", kind="interrupted")
        return False

    try:
        debugger.seek(cut)
    finally:
        debugger.result = whole
    result = debugger.paused.result
    return result.findings if result and result.status == "fault" else []
