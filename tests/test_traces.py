import json

import numpy as np
import pytest

import npusim
from traces.refresh import CASES, HERE, path_of, trace

each_example = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@each_example
def test_an_example_matches_its_reference(case):
    got, want = trace(case), json.loads(path_of(case).read_text())
    for mode in ("functional", "timing"):
        np.testing.assert_allclose(
            got[mode].pop("memory"), want[mode].pop("memory"), rtol=1e-3, atol=1e-4
        )
    assert got == want, "if the change is meant, run `make traces`"


@each_example
def test_the_modes_agree_unless_the_example_hangs_or_races(case):
    prepared = case.job.prepare()
    options = prepared.options | {"sanitize": False}
    outcome = npusim.diff(prepared.kernel, *prepared.args, schedules=1, **options)
    assert bool(outcome.verdict_code) == bool({"deadlock", "race"} & set(case.expect))


def test_every_example_is_listed_and_every_reference_has_its_example():
    examples = HERE.parent / "examples"
    kernels = {
        path.relative_to(examples).as_posix()
        for path in examples.rglob("*")
        if path.suffix in (".elf", ".pto") and path.parent.name != "ptoas"  # not of a program
    }
    assert kernels == {case.job.kernel for case in CASES}
    assert set(HERE.glob("*.json")) == set(map(path_of, CASES))
