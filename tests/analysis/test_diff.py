"""Functional against timing mode."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import npusim
from npusim.api.diff import diff
from tests.linx.programs import RELAY, four_pes
from tests.pto.sync.kernels import Sketch, lines
from tests.support import EXAMPLES

ARGS = ["--arg", "random:32x64xf32", "--arg", "zeros:32x64xf32"]


def compare(sketch, **options):
    return diff(sketch.load(), *sketch.args, **{"sync": "explicit", "check": False} | options)


def test_a_correct_kernel_agrees_and_its_arrays_are_left_alone():
    sketch = Sketch("load a x 0\nflag MTE2 MTE3\nstore a y 0")
    outcome = compare(sketch, schedules=4)
    assert (outcome.verdict_code, outcome.findings) == (0, [])
    assert len({result.cycles for result in outcome.timed}) == 5
    assert not sketch.y.any()


def test_the_first_wrong_read_and_the_write_that_it_missed():
    sketch = Sketch("load a x 0  // write\nadd b a a  // read\nflag V MTE3\nstore b y 0")
    (finding,) = compare(sketch).findings
    assert lines(finding) == sketch.marked("read", "write")
    assert "disagree on %y" in finding.message
    with pytest.raises(npusim.KernelError, match="before the write"):
        compare(sketch, check=True)


def test_a_write_that_comes_too_early():
    body = "load a x 0\nbarrier ALL\nload b x 1\nflag MTE2 MTE3\nstore a y 0  // read\nfill a  // write"
    sketch = Sketch(body)
    (finding,) = compare(sketch).findings
    assert lines(finding) == sketch.marked("read", "write")
    assert "too early" in finding.message


def test_writes_that_land_in_the_other_order():
    sketch = Sketch("load a x 0  // slow\nfill a  // quick\nbarrier ALL\nstore a y 0  // read")
    (finding,) = compare(sketch).findings
    assert lines(finding) == sketch.marked("read", "slow", "quick")


@pytest.mark.parametrize(("sync", "code"), [("flag MTE2 MTE3", 0), ("", 1)])
def test_atomic_sums_in_another_order_are_no_failure(sync, code):
    sketch = Sketch(f"load a x %block\n{sync}\naccumulate a y 0")
    sketch.x /= 7
    outcome = compare(sketch, blocks=8)
    assert outcome.verdict_code == code
    assert "diff" in [finding.kind for finding in outcome.findings]


def test_linx():
    arrays = np.zeros(1, np.int32), np.zeros(4, np.int32)
    assert diff(four_pes(RELAY), *arrays, entry="f", schedules=1).verdict_code == 0
    with pytest.raises(npusim.DeadlockError, match="functional passes, timing deadlocks"):
        diff(EXAMPLES / "linx/rmsnorm_dynamic.elf")


@pytest.mark.parametrize(
    ("name", "code", "status"), [("race", 1, "failed"), ("hang", 3, "deadlock")]
)
def test_the_command_reports_to_ci(cli, tmp_path, name, code, status):
    reports = ["--junit", "diff.xml", "--json", "diff.json", "--github"]
    done = cli("diff", EXAMPLES / f"bugs/{name}.pto", *ARGS, *reports)
    assert done.code == code
    assert "::error title=npusim diff" in done.out
    assert ElementTree.parse(tmp_path / "diff.xml").getroot().get("failures") == "1"
    assert json.loads((tmp_path / "diff.json").read_text())["status"] == status


@pytest.mark.parametrize("words", [["--schedules", "-1"], ["other.pto"]])
def test_bad_usage(cli, words):
    assert cli("diff", EXAMPLES / "bugs/race.pto", *words).code == 2
