"""Default arguments from Python, and arrays of another type than their parameter's."""

import ml_dtypes
import numpy as np
import pytest

import npusim
from tests.cli.test_arguments import FILL
from tests.pto.simt.kernels import kernel as simt_kernel
from tests.support import EXAMPLES, load_text

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def taking(element):
    return load_text(f"func.func @k(%x: !pto.ptr<{element}>) attributes {{pto.entry}} {{ return }}")


def warnings(outcome):
    return [f.message for f in outcome.findings if (f.kind, f.severity) == ("arguments", "warning")]


@pytest.mark.parametrize(
    ("element", "welcome", "misread"),
    [
        ("f32", ["f4", ">f4", "u1", "i1", "u4", "V4"], ["f8", "i4", "f2", "?", BF16, E4M3]),
        ("f16", ["f2", "u2"], [BF16, "i2", "f4"]),
        ("bf16", [BF16, "u2", "i2", "V2", "u1"], ["f2", "f4", "u4"]),
        ("f8E4M3FN", [E4M3, "u1", "i1", "V1"], [E5M2, "f4", "i4"]),
        ("i32", ["i4", "u4", "u1"], ["i8", "f4"]),
        ("ui16", ["i2", "u2"], ["i4"]),
        ("i8", ["i1", "u1", "f4", "?"], []),
    ],
)
def test_only_an_array_that_would_be_misread_gets_a_warning(element, welcome, misread):
    kernel = taking(element)
    for dtype in [*welcome, *misread]:
        found = warnings(kernel.run(np.zeros(8, dtype)))
        assert len(found) == any(dtype is each for each in misread), dtype


def test_the_warning_comes_once_from_every_way_to_run(cli):
    kernel, x = taking("f32"), np.ones((2, 8))
    device = npusim.Device(kernel.machine)
    device.launch(kernel, x)
    outcomes = [kernel.run(x), npusim.diff(kernel, x), device.run(), kernel.run(npusim.Window(x))]
    want = "%x holds f32, and was given an array of float64, whose bytes are taken as they are"
    assert [warnings(each) for each in outcomes] == [[want]] * 4
    for command in ("run", "diff"):
        words = [command, EXAMPLES / "pto" / "vector_add.pto", "--arg=a=ones:64x256xi32"]
        assert cli(*words).out.count("array of int32") == 1
        assert cli(*words, "--strict").code == 1


def test_default_arguments_fit_those_that_are_given():
    kernel, x = load_text(FILL), np.float32([3])
    args = kernel.default_arguments({"x": x, "n": np.int64(4)})
    kernel.run(*args)
    assert (args[0] is x, args[2].tolist()) == (True, [3] * 4)
    assert [np.shape(each) for each in kernel.default_arguments()] == [(1,), (), (1,)]


def test_default_arguments_include_what_the_host_sets_up():
    kernel = npusim.load(EXAMPLES / "pto" / "sdma_copy.pto")
    assert kernel.run(*kernel.default_arguments({"src": np.int8([5])})).status == "ok"


@pytest.mark.parametrize("given", [{"m": 1}, {"n": 1, 1: 1}, [1], {"n": "five"}, {"x": "sdma:"}])
def test_bad_given_arguments_are_refused(given):
    kernel = load_text(FILL)
    with pytest.raises(npusim.InputError):
        kernel.run(*kernel.default_arguments(given))


def test_defaults_leave_out_the_parameters_that_the_launch_fills_in():
    kernel = load_text(FILL.replace("<f32>) attr", "<f32>, %__pypto_spmd_block_idx: i32) attr"))
    assert len(kernel.default_arguments(blocks=2)) == 3


class Tensor:
    """Another library's tensor."""

    def __init__(self, array):
        self.array, self.__array_interface__ = array, array.__array_interface__


def test_diff_compares_and_restores_tensors():
    x, y = Tensor(np.ones((32, 64), np.float32)), Tensor(np.zeros((32, 64), np.float32))
    with pytest.raises(npusim.KernelError, match="disagree on %y"):
        npusim.diff(EXAMPLES / "bugs" / "race.pto", x, y, sanitize=False)
    assert not y.array.any()


def test_default_buffers_cover_what_simt_threads_reach():
    kernel = load_text(simt_kernel("%y = arith.addi %x, %tid : i32", dims=(40, 1, 1)))
    x, y = kernel.default_arguments()
    kernel.run(x, y)
    assert y.tolist() == list(range(40))


def test_default_buffers_cover_every_trip_of_a_loop_that_could_be_replayed():
    q, k, v, out = npusim.load(EXAMPLES / "pto" / "flash_attention.pto").default_arguments()
    assert [each.size // 64 for each in (q, k, v, out)] == [128, 256, 256, 128]
