"""The keys of a suite's case that give a spec for each place: `args`, `memory` and `golden`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from npusim.api.arrays import number
from npusim.api.goldens import Golden
from npusim.api.job import Job
from npusim.base.errors import InputError, suggestion

_GOLDEN_KEYS = ("spec", "rtol", "atol")
_PLACEHOLDER = re.compile(r"\{([\w.$-]+)\}")


def spec_of(value: object) -> str:
    """Turn a value into a spec, with slashes for the backslashes of a suite written on Windows."""
    if isinstance(value, list | dict):
        hint = "to run a case once for each of some values, list them in its `vary`"
        raise InputError(f"{value!s:.60} is not a number, a generator or a file", hint=hint)
    return str(int(value) if isinstance(value, bool) else value).replace("\\", "/")


def arguments(default: Any, own: Any) -> list[str]:
    """Join a case's `args` to the default ones. A list replaces them, and a table adds to them."""
    if isinstance(own, list):
        return list(map(spec_of, own))
    plain = arguments({}, default) if isinstance(default, list) else []
    named = ({} if isinstance(default, list) else default) | own
    kept = [text for text in plain if text.partition("=")[0].strip() not in named]
    return [*kept, *[f"{name}={spec_of(value)}" for name, value in named.items()]]


def merged(default: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Lay a case's table over the default one. An entry that is `false` is taken out."""
    return {place: value for place, value in {**default, **own}.items() if value is not False}


def goldens(table: Mapping[str, Any]) -> Iterator[Golden]:
    """Read each place's golden: a spec, a table with a spec and tolerances, or a list of these."""
    for place, given in table.items():
        if given == []:
            raise InputError(f"the golden of {place} is an empty list")
        for each in given if isinstance(given, list) else [given]:
            is_table = isinstance(each, dict)
            yield _golden(place, each) if is_table else Golden.parse(place, spec_of(each))


def _golden(place: str, table: Mapping[str, Any]) -> Golden:
    fields = {key.lower(): value for key, value in table.items()}
    for key in fields.keys() - _GOLDEN_KEYS:
        hint = suggestion(key, _GOLDEN_KEYS) or f"the keys are {', '.join(_GOLDEN_KEYS)}"
        raise InputError(f"the golden of {place} has the unknown key '{key}'", hint=hint)
    if "spec" not in fields:
        raise InputError(f"the golden of {place} has no `spec`")
    golden = Golden.parse(place, spec_of(fields.pop("spec")))
    tolerances: dict[str, Any] = {key: number(str(value)) for key, value in fields.items()}
    for key in [key for key, value in tolerances.items() if value is None]:
        raise InputError(f"the golden of {place} needs one number for its {key}")
    return replace(golden, **tolerances)


def filled_in(job: Job, values: Mapping[str, str]) -> Job:
    """Put each value where a spec of the job has its name in braces."""

    def filled(spec: str) -> str:
        return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), spec)

    return replace(
        job,
        args=list(map(filled, job.args)),
        memory={place: filled(spec) for place, spec in job.memory.items()},
        golden=[replace(golden, spec=filled(golden.spec)) for golden in job.goldens],
    )
