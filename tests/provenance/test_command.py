"""`npusim why` as a user sees it."""

import json
from pathlib import Path

import numpy as np
import pytest

from npusim.core.trail import Step
from npusim.report.provenance import folded
from tests.support import EXAMPLES

BIAS = EXAMPLES / "bugs/bias.pto"
SPECS = ("random:16x256xf32", "ones:256xf32", "arange:256xf32", "zeros:16x256xf32")
ARGS = [word for spec in SPECS for word in ("--arg", spec)]


def test_it_shows_the_element_that_was_really_read(cli):
    code, out, _ = cli("why", BIAS, "y[ 3, 70 ]", *ARGS)
    assert code == 0
    assert "iteration 1 of the loop at line 37" in out
    assert "%biases[0,6] = 22 (bias[22])" in out
    assert "from layer.py:13:21" in out
    assert out.endswith("y[3,70] depends on x[3,70], gain[70], bias[22]\n")


def test_json_has_a_version_every_step_and_every_input(cli):
    code, out, _ = cli("why", BIAS, "y[-1,-1]", *ARGS, "--follow", "bias", "--json", "-")
    document = json.loads(out)
    assert (code, document["version"], document["element"]) == (0, 1, "y[15,255]")
    *_, load, end = document["steps"]
    assert (load["location"]["line"], load["iterations"][0]["number"]) == (47, 3)
    assert (end["name"], end["value"]) == ("bias[111]", 111)
    runs = {each["name"]: each["runs"] for each in document["inputs"]}
    assert runs == {"x": [[4095, 4096]], "gain": [[255, 256]], "bias": [[111, 112]]}


@pytest.mark.parametrize(
    ("element", "words"),
    [
        ("y[3;4]", "cannot read the element"),
        ("y[3,4", "cannot read the element"),
        ("", "cannot read the element"),
        ("y[3,256]", "the nearest is y[3,255]"),
        ("gian[3]", "did you mean 'gain'?"),
        ("%biases[0,0]@47,iteration=9", "the last iteration there is 3"),
        ("%biases[0,64]@47", "the nearest is %biases[0,63]"),
        ("%biases[0,0]@900", "line"),
    ],
)
def test_a_wrong_element_is_bad_usage(cli, element, words):
    code, out, err = cli("why", BIAS, element, *ARGS)
    assert (code, out) == (2, "")
    assert words in err


def test_a_scalar_argument_is_an_input_and_a_later_store_does_not_count(cli):
    assert "y[3,70] has not been written yet" in cli("why", BIAS, "y[3,70]@51", *ARGS).out
    Path("scalar.pto").write_text(
        "func.func @f(%n: index) attributes {pto.entry} {\n%m = arith.addi %n, %n : index\nreturn\n}"
    )
    assert "n = 7 is an input" in cli("why", "scalar.pto", "%n@2", "--arg", 7).out


def test_a_run_that_hangs_keeps_its_exit_code_and_is_still_explained(cli):
    args = "--arg", "random:32x64xf32", "--arg", "zeros:32x64xf32", "--timing"
    code, out, _ = cli("why", EXAMPLES / "bugs/hang.pto", "1[31,0]", *args)
    assert code == 3
    assert "error[deadlock]" in out
    assert "was never written, so it holds what it did before the run" in out


def test_a_symbol_needs_a_type_and_its_inputs_take_the_one_that_they_are_read_in(cli):
    elf = EXAMPLES / "linx/matmul.elf"
    assert "as in c:f32[70]" in cli("why", elf, "c[70]").err
    assert "depends on a[0:128], b[70:16327:128]" in cli("why", elf, "c:f32[70]").out


def test_the_middle_of_a_loop_is_folded_but_not_the_step_that_overflows():
    names = ["store", *["add", "scale"] * 20, "load"]
    values = [np.inf] * 21 + [1.0] * 21
    steps = [Step(name, None, "", value, "f32") for name, value in zip(names, values, strict=True)]
    groups = list(folded(steps))
    assert [step for group in groups for step in group] == steps
    assert [len(group) for group in groups] == [1, 1, 1, 16, 1, 1, 1, 1, 16, 1, 1, 1]


def test_an_unrolled_loop_is_folded_as_a_whole():
    steps = [Step(name, None, "", 1, "f32") for name in (["add"] * 6 + ["scale"]) * 10]
    assert [len(group) for group in folded(steps)][7] == 8 * 7
