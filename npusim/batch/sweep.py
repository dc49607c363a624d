"""One job at every point of a grid of machine settings and kernel arguments."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from npusim.api.job import Job
from npusim.base.errors import InputError, LimitError
from npusim.batch.suite_file import Case

MAX_POINTS = 10_000
_RANGE = re.compile(r"(\d{1,18})\.\.(\d{1,18})(?:([+*])(\d{1,18}))?")
_ARGUMENT = re.compile(r"arg(\d{1,4})")


def values_of(text: str) -> list[str]:
    """Expand `a,b,c` into values. An item may be a range: `1..4`, `8..64+8` or `1..64*2`."""
    values: list[str] = []
    for item in filter(None, (part.strip() for part in re.split("[,;]", text))):
        match = _RANGE.fullmatch(item)
        if match is None:
            values.append(item)
            continue
        value, last, step = int(match[1]), int(match[2]), int(match[4] or 1)
        while value <= last:
            if len(values) == MAX_POINTS:
                raise LimitError(f"{item} has more than the limit of {MAX_POINTS} values")
            values.append(str(value))
            value = value * step if match[3] == "*" else value + step
    if not values:
        raise InputError(f"'{text}' has no values")
    return list(dict.fromkeys(values))


def grid(job: Job, axes: Mapping[str, Sequence[str]]) -> list[tuple[tuple[str, ...], Case]]:
    """List each point with its case. An axis is `target`, `blocks`, `argN` or a machine setting."""
    if math.prod(map(len, axes.values())) > MAX_POINTS:
        raise LimitError(f"the sweep has more than the limit of {MAX_POINTS} points")
    points = []
    for point in product(*axes.values()):
        varied, pairs = job, list(zip(axes, point, strict=True))
        for axis, value in pairs:
            varied = _vary(varied, axis, value)
        points.append((point, Case(" ".join(f"{axis}={value}" for axis, value in pairs), varied)))
    return points


def _vary(job: Job, axis: str, value: str) -> Job:
    if axis == "target":
        return replace(job, target=value)
    if axis == "blocks":
        if not re.fullmatch(r"\d{1,18}", value):
            raise InputError(f"blocks must be a whole number, not '{value}'")
        return replace(job, options={**job.options, "blocks": int(value)})
    if match := _ARGUMENT.fullmatch(axis):
        position = int(match[1])
        if position >= len(job.args):
            raise InputError(f"there is no {axis} to vary", hint="give each argument with --arg")
        return replace(job, args=[*job.args[:position], value, *job.args[position + 1 :]])
    return replace(job, settings={**job.settings, axis: value})
