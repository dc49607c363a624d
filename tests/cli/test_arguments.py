from pathlib import Path

import numpy as np
import pytest

from npusim.api.job import Job

FILL = """
module attributes {pto.target_arch = "a5"} {
  func.func @fill(%x: !pto.ptr<f32>, %n: index, %y: !pto.ptr<f32>) attributes {pto.entry} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    scf.for %i = %c0 to %n step %c1 {
      %v = pto.load_scalar %x[%c0] : !pto.ptr<f32> -> f32
      pto.store_scalar %v, %y[%i] : !pto.ptr<f32>, f32
    }
    return
  }
}
"""


@pytest.fixture
def fill(cli):
    Path("fill.pto").write_text(FILL)

    def run(*specs, more=()):
        return cli("run", "fill.pto", *(f"--arg={spec}" for spec in specs), *more)

    return run


@pytest.mark.parametrize(
    "specs",
    [
        ["x=fill:7:1xf32", "n=5"],
        ["%n=5", "fill:7:1xf32"],
        ["fill:7:1xf32", "1=5", "zeros:5xf32"],
        ["n=5", "fill:7:1xf32", "zeros:5xf32"],
        ["fill:7:1xf32", "2", "zeros:5xf32", "n=5"],
    ],
)
def test_arguments_go_by_name_and_defaults_are_sized_for_them(fill, specs):
    assert fill(*specs, more=["--out", "y=y.npy"]).code == 0
    assert np.load("y.npy").tolist() == [7] * 5


def test_the_note_lists_only_what_was_made_up(fill):
    assert "the kernel ran with %x = zeros:1xf32, %y = zeros:5xf32" in fill("n=5").out


@pytest.mark.parametrize(
    ("specs", "words"),
    [
        (["m=5"], "no parameter 'm'"),
        (["3=5"], "no parameter '3'"),
        (["n=5", "1=6"], "%n is given twice"),
        (["n="], "is empty"),
        (["n=ones:4xf32"], "needs a number"),
        (["ones:1xf32", "1"], "takes 3 arguments, and got 2"),
    ],
)
def test_bad_names_are_refused(fill, specs, words):
    code, _, err = fill(*specs)
    assert (code, words in err) == (2, True), err


def test_a_file_with_an_equals_sign_in_its_name_is_still_a_file(fill):
    np.save("n=3.npy", np.float32([3]))
    assert fill("n=3.npy", "1", "zeros:1xf32", more=["--golden", "y=n=3.npy"]).code == 0


def test_one_argument_of_a_job_can_be_changed(fill):
    job = Job(kernel="fill.pto", args=["%n=5"]).with_argument("n", "9")
    assert job.prepare().args[2].shape == (9,)


def test_a_suite_takes_names_and_tolerances_with_their_files(fill, cli):
    np.save("x.npy", np.float32([1]))
    np.save("y.npy", np.float32([1.01, 1.01]))
    case = '[[case]]\nname = "{0}"\nkernel = "fill.pto"\nargs = ["x=x.npy", "n=2"]\ngolden.y = "y.npy,rtol={0}"\n'
    Path("suite.toml").write_text(case.format(0.1) + case.format(0.001))
    code, out, _ = cli("suite", ".")
    assert (code, "elements of y differ" in out) == (1, True)
    Path("suite.toml").write_text(case.format(0.1))
    assert cli("suite", ".").code == 0
