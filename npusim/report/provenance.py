"""Shows where a value came from, on a terminal and as JSON."""

import math
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from npusim.base.text import plural
from npusim.core.trail import Input, Operand, Step, Trail, element_text, number_text
from npusim.report.result_json import plain
from npusim.report.terminal import Terminal

_LONGEST_PERIOD = 64
"""The most steps in one round of a loop that is folded."""
_FEWEST_FOLDED = 3
_WIDEST = 28
_LISTED = 6


def show_trail(terminal: Terminal, trail: Trail, *, fold: bool = True) -> None:
    """Print an element, the steps that made it, and all the inputs that it depends on."""
    terminal.line((f"{trail.element} = {number_text(trail.value, trail.format)}", "bold"))
    ops = [step for step in trail if step.kind in ("op", "constant")]
    rows = list(folded(ops)) if fold else [[step] for step in ops]
    cells = [_cells(row[0]) for row in rows if len(row) == 1]
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*cells, strict=True)]
    heading = None
    for row in rows:
        step = row[0]
        if len(row) > 1:
            terminal.prose("  ", (_fold_text(row), "dim"))
            continue
        if heading != (heading := _where(step)):
            terminal.line()
            terminal.prose((heading, "blue"))
        place, name, value = (each.ljust(n) for each, n in zip(_cells(step), widths, strict=True))
        remark, others = _remark(step), _others(step)
        terminal.line(
            f"  {place}  {name}  ",
            (f"{value}  " if others else value.rstrip(), "bold"),
            (remark and f"makes {remark} ", "bold red"),
            others,
        )
        if step.location.origin:
            terminal.line(
                " " * (widths[0] + 4), ("from ", "blue"), step.location.abridged().origin or ""
            )
    terminal.line()
    terminal.prose((_ending(trail), "bold"))
    if ops:
        terminal.prose(f"{trail.element} depends on {_texts(trail.inputs) or 'no input'}")
    if trail.address_inputs:
        terminal.prose(f"Addresses and sizes depend on {_texts(trail.address_inputs)}")


def folded(steps: Sequence[Step]) -> Iterator[Sequence[Step]]:
    """Yield each step alone, but the middle rounds of a repeating run of ops as one group."""
    keys = [(step.name, math.isfinite(step.value)) for step in steps]
    start = 0
    while start < len(steps):
        periods = range(1, _LONGEST_PERIOD + 1)
        hidden, period = max(((_middle(keys, start, n), n) for n in periods), key=itemgetter(0))
        if hidden < _FEWEST_FOLDED:
            hidden, period = 0, 1
        yield from ([step] for step in steps[start : start + period])
        start += period + hidden
        if hidden:
            yield steps[start - hidden : start]


def _middle(keys: Sequence[object], start: int, period: int) -> int:
    """Count the steps between the first and the last round of a pattern that starts somewhere."""
    end = start + period
    while end < len(keys) and keys[end] == keys[end - period]:
        end += 1
    return ((end - start) // period - 2) * period


def _fold_text(steps: Sequence[Step]) -> str:
    names = _some([step.name for step in steps])
    places = _some([step.location.brief for step in steps])
    others = _some([each.name for step in steps for each in step.operands if not each.is_followed])
    return f"... {plural(len(steps), 'more step')} of {names} at {places}" + (
        others and f", with {others}"
    )


def _some(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - _LISTED} more" if len(distinct) > _LISTED else ""
    return ", ".join(distinct[:_LISTED]) + rest


def _where(step: Step) -> str:
    loops = [f"iteration {n} of the loop at {loop.brief}" for loop, n in step.iterations]
    return ", ".join([step.core, *loops])


def _cells(step: Step) -> tuple[str, str, str]:
    value = f"{element_text(step.variable, step.index)} = {number_text(step.value, step.format)}"
    return step.location.brief, step.name, value


def _remark(step: Step) -> str:
    """Point out the step that made a NaN or an infinity."""
    given = [value for each in step.operands for value in (each.least, each.greatest)]
    if not given or math.isfinite(step.value):
        return ""
    if math.isnan(step.value):
        return "" if any(map(math.isnan, given)) else "a NaN"
    return "an infinity" if all(map(math.isfinite, given)) else ""


def _others(step: Step) -> str:
    """Word a step's operands, unless the only one is the next step's value."""
    followed = [each for each in step.operands if each.is_followed]
    others = [each for each in step.operands if each.is_followed or not _repeats(each, followed)]
    if not _remark(step) and all(each.is_followed and each.count == 1 for each in others):
        return ""
    return f"from {', '.join(_operand(each, step) for each in others)}"


def _repeats(operand: Operand, followed: Sequence[Operand]) -> bool:
    """Whether an operand is the followed one again, as in a square."""
    return any(
        (each.elements, each.value) == (operand.elements, operand.value) for each in followed
    )


def _operand(operand: Operand, step: Step) -> str:
    if operand.is_followed and operand.count == 1 and not _remark(step):
        return operand.elements
    least, greatest = (
        number_text(each, operand.format) for each in (operand.least, operand.greatest)
    )
    values = least if least == greatest else f"{least} to {greatest}"
    return f"{operand.elements} = {values}" + (f" ({operand.made_by})" if operand.made_by else "")


def _ending(trail: Trail) -> str:
    end = trail[-1]
    value = number_text(end.value, end.format)
    if end.kind == "unwritten" and not end.core:
        when = "was never written" if trail.result else "has not been written yet"
        return f"{trail.element} {when}, so it holds what it did before the run"
    if end.kind == "constant":
        return f"{value} is a constant: {end.name} at {end.location.brief} makes it from no data"
    if end.kind == "unwritten":
        return f"{element_text(end.variable, end.index)} = {value} was never written"
    return f"{end.name} = {value} is an input" + (f", from {end.origin}" if end.origin else "")


def _texts(inputs: Sequence[Input]) -> str:
    return ", ".join(each.text for each in inputs)


def trail_document(trail: Trail) -> dict[str, Any]:
    """Convert a trail to a JSON object. Each input lists its elements as runs of flat indices."""
    return {
        "element": trail.element,
        "format": trail.format,
        "value": plain(trail.value),
        "steps": plain(list(trail)),
        "inputs": [*map(_input_document, trail.inputs)],
        "address_inputs": [*map(_input_document, trail.address_inputs)],
    }


def _input_document(given: Input) -> dict[str, Any]:
    elements = given.elements
    starts = elements[np.diff(elements, prepend=-2) != 1]
    ends = elements[np.diff(elements, append=-2) != 1] + 1
    runs = np.stack([starts, ends], axis=1).tolist()
    return {"name": given.name, "shape": list(given.shape), "text": given.text, "runs": runs}
