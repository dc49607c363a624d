"""`--check-floats` on tile blocks, scalar code and SIMT bodies."""

import numpy as np
import pytest

import npusim
from tests.linx.blocks.kernels import block, simt
from tests.linx.programs import EXAMPLES, RETURN, build


def messages(result):
    return [each.message for each in result.findings if each.kind == "non-finite"]


def test_a_tile_block_that_overflows_is_named_with_its_element():
    x = np.ones((2, 8), np.float16)
    x[1, 5] = 300
    (message,) = messages(block("TEPL TMUL, FP16", [x, x], x.copy(), check_floats=True))
    assert message.startswith("TMUL made an infinity from finite inputs: u#1[1,5] = inf")
    assert "t#2[1,5] = 300" in message


def test_a_tile_conversion_that_saturates():
    x, out = np.float32([[1, 200]]), np.zeros((1, 2), np.int8)
    header = "B.DATR NORM, S8, Null, RNE, sat"
    (message,) = messages(block("TEPL TCVT, FP32", [x], out, header=header, check_floats=True))
    assert message == "TCVT saturated: u#1[0,1] = 127, from t#1[0,1] = 200"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "fmul.fs a0, a0, ->t | fadd.fs t#1, a0, ->a1",
            "fmul.fs made an infinity from finite inputs: t#1 = inf, from a0 = 1e+30",
        ),
        ("fcvtz.fs2sw a0, ->a1", "fcvtz.fs2sw saturated: a1 = 2147483647, from a0 = 1e+30"),
    ],
)
def test_scalar_instructions(text, message):
    kernel = build(f"f: C.BSTART.STD | {text} | {RETURN}")
    assert messages(kernel.run(1e30, entry="f", check_floats=True)) == [message]


@pytest.mark.parametrize("disabled", ["zero", "compute"])
def test_only_enabled_lanes_count(disabled):
    def found(lanes):
        body = f"""v.lwi [ri0.sd, lc0<<2, 0], ->vt.w\nv.cmp.lti lc0.uh, {lanes}, ->p
            v.frecip vt#1.fs, ->vt.w"""
        settings = {"inferred.disabled_lanes": disabled}
        return messages(
            simt(body, np.float32([1, 2, 0, 4]), shape=[4], check_floats=True, settings=settings)
        )

    assert found(2) == []
    assert found(3) == [
        "v.frecip made an infinity from finite inputs: vt#1[2] = inf, from vt#1[2] = 0"
    ]


@pytest.mark.parametrize("name", ["matmul_4pe", "rmsnorm_static", "softmax_simt"])
def test_the_examples_are_clean(name):
    assert messages(npusim.load(EXAMPLES / f"{name}.elf").run(check_floats=True)) == []
