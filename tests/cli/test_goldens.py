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
