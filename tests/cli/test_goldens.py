import json

import numpy as np
import pytest

from tests.support import EXAMPLES

ADD = ["run", EXAMPLES / "pto" / "vector_add.pto", *["--arg=ones:64x256xf32"] * 3]
RIGHT, NEAR = "fill:2:64x256xf32", "fill:2.01:64x256xf32"


@pytest.mark.parametrize(
    ("first", "second", "code"), [(NEAR, RIGHT, 1), (RIGHT, NEAR, 1), (RIGHT, RIGHT, 0)]
)
def test_a_place_must_meet_each_of_its_goldens(cli, first, second, code):
    assert cli(*ADD, f"--golden=c={first}", f"--golden=c={second}").code == code


@pytest.mark.parametrize(
    ("own", "common", "code"),
    [
        (",rtol=0.1", [], 0),
        (", ATOL = 0.1, rtol=0", [], 0),
        (",rtol=0", ["--rtol=0.1"], 1),
        (",rtol=0", ["--atol=0.1"], 0),
        (",rtol=-1", [], 2),
        (",rtol=nan", [], 2),
        (",rtol=wide", [], 2),
        (",rtol=1,rtol=0", [], 2),
    ],
)
def test_a_golden_has_its_own_tolerance(cli, own, common, code):
    assert cli(*ADD, f"--golden=c={NEAR}{own}", *common).code == code


def test_a_tolerance_is_for_its_golden_alone(cli):
    code, out, _ = cli(*ADD, f"--golden=c={NEAR},rtol=0.1", "--golden=a=fill:1.01:64x256xf32")
    assert (code, "of a differ" in out, "of c differ" in out) == (1, True, False)


MATMUL = ["run", EXAMPLES / "linx" / "matmul.elf"]


def doubts(cli, *words):
    """The exit code, and the severity and message of each finding about a golden."""
    code, out, _ = cli(*words, "--json", "-")
    found = json.loads(out)["findings"]
    return code, [(f["severity"], f["message"]) for f in found if f["kind"] == "golden"]


@pytest.mark.parametrize(
    ("golden", "warns"),
    [
        ("c=fill:128:1xf32", True),
        ("c:1xf32=fill:128:1xf32", False),
        ("c=fill:128:16384xf32", False),
    ],
)
def test_a_golden_that_is_shorter_than_its_symbol(cli, golden, warns):
    ones = [f"--mem={name}=ones:128x128xf16" for name in "ab"]
    warning = ("warning", "the golden of c covers only the first 4 of its 65536 bytes")
    assert doubts(cli, *MATMUL, *ones, "--golden", golden) == (0, [warning] * warns)
    assert cli(*MATMUL, *ones, "--golden", golden, "--strict").code == warns


@pytest.mark.parametrize(
    ("shape", "warns"),
    [
        ("256x64", 1),
        ("128x128", 1),
        ("16384", 0),
        ("1x64x1x256", 0),
        ("4x16x256", 0),
        ("64x8x32", 0),
    ],
)
def test_a_golden_of_another_shape(cli, shape, warns):
    code, found = doubts(cli, *ADD, f"--golden=c=fill:2:{shape}xf32")
    assert (code, [severity for severity, _ in found]) == (0, ["warning"] * warns)
    assert all(f"c is 64x256 and its golden {shape}" in message for _, message in found)


def test_zeros_do_not_pass_a_softmax_golden_in_silence(cli):
    weights = np.exp(np.random.default_rng(0).random((64, 512)))
    np.save("want.npy", (weights / weights.sum(axis=1, keepdims=True)).astype(np.float16))
    words = [*ADD[:2], *["--arg=zeros:64x512xf16"] * 3, "--suppress=arguments", "--strict"]
    code, [(severity, message)] = doubts(cli, *words, "--golden=c=want.npy")
    assert (code, severity, message[:26]) == (1, "error", "zeros would pass for c too")
    assert "differ from the golden" in cli(*words, "--golden=c=want.npy,atol=1e-6").out


@pytest.mark.parametrize(
    ("a", "c", "golden", "severity", "words"),
    [
        ("ones", "zeros", "fill:1:64x256xf32,rtol=1", "warning", "zeros would pass for c too"),
        ("fill:nan", "zeros", "fill:nan:64x256xf32", "warning", "nothing but NaN"),
        ("arange", "zeros", "arange:64x256xf32,atol=9000", "note", "for 9000 of the 16383 values"),
        ("ones", "ones", "ones:64x256xf32", "note", "met its golden before the run"),
        ("zeros", "ones", "zeros:64x256xf32", "note", "is all zeros"),
    ],
)
def test_a_pass_that_says_little(cli, a, c, golden, severity, words):
    args = [f"--arg={each}:64x256xf32" for each in (a, "zeros", c)]
    code, [found] = doubts(cli, *ADD[:2], *args, f"--golden=c={golden}")
    assert (code, found[0], words in found[1]) == (0, severity, True), found


def test_memory_is_not_filled_twice(cli):
    code, _, err = cli(*MATMUL, "--mem=a=ones:8xf16", "--mem=a=zeros:8xf16")
    assert (code, "fills a twice" in err) == (2, True)
