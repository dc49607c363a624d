"""One job at every point of a grid of machine settings and kernel arguments."""

import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import product

from npusim.api.argument_specs import split_name
from npusim.api.job import Job
from npusim.base.errors import InputError, LimitError
from npusim.batch.case import Case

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
        if value > last:
            raise InputError(f"the range {item} has no values")
        while value <= last:
            if len(values) == MAX_POINTS:
                raise LimitError(f"{item} has more than the limit of {MAX_POINTS} values")
            values.append(str(value))
            value = value * step if match[3] == "*" else value + step
    if not values:
        raise InputError(f"'{text}' has no values")
    return list(dict.fromkeys(values))


def is_built_in(axis: str, settings: Container[str]) -> bool:
    """Whether an axis has a meaning whatever the kernel's parameters are called."""
    return axis in ("target", "blocks") or axis in settings or bool(_ARGUMENT.fullmatch(axis))


def grid(case: Case, axes: Mapping[str, Sequence[str]]) -> list[tuple[tuple[str, ...], Case]]:
    """List each point with its case, whose name is the given one followed by the point.

    An axis is `target`, `blocks`, `argN`, `%` and a parameter's name, or a machine setting.
    """
    if math.prod(map(len, axes.values())) > MAX_POINTS:
        raise LimitError(f"the sweep has more than the limit of {MAX_POINTS} points")
    points = []
    for point in product(*axes.values()):
        job, words = case.job, [case.name]
        for axis, value in zip(axes, point, strict=True):
            job = _vary(job, axis, value)
            words.append(f"{axis.removeprefix('%')}={value}")
        points.append((point, replace(case, name=" ".join(words).strip(), job=job)))
    return points


def _vary(job: Job, axis: str, value: str) -> Job:
    if axis == "target":
        return replace(job, target=value)
    if axis == "blocks":
        if not re.fullmatch(r"\d{1,18}", value):
            raise InputError(f"blocks must be a whole number, not '{value}'")
        return replace(job, options={**job.options, "blocks": int(value)})
    if axis.startswith("%"):
        return job.with_argument(axis, value)
    if match := _ARGUMENT.fullmatch(axis):
        position = int(match[1])
        if position >= len(job.args) or any(split_name(each, job.folder)[0] for each in job.args):
            return job.with_argument(str(position), value)
        return replace(job, args=[*job.args[:position], value, *job.args[position + 1 :]])
    return replace(job, settings={**job.settings, axis: value})
