"""`check_floats` blames the op that makes a NaN or an infinity, and no op that passes one on."""

import numpy as np
import pytest

import npusim
from tests.pto.simt import kernels as simt
from tests.pto.tile.kernels import In, Out, build
from tests.pto.vector import kernels as vector
from tests.support import Builder, both_modes, line_of, load_text

SHAPE = (8, 32)


def ones(dtype=np.float32, **elements):
    """Ones, but for elements named as `at_5_20`."""
    array = np.ones(SHAPE, dtype)
    for name, value in elements.items():
        array[tuple(map(int, name.split("_")[1:]))] = value
    return array


def messages(result):
    return [each.message for each in result.findings if each.kind == "non-finite"]


def of_op(name, ins, dtype=np.float32, attributes=""):
    kernel, _ = build(name, ins, [Out(SHAPE, dtype)], attributes)
    return messages(kernel.run(check_floats=True))


def overflowing():
    """Squares a tile in place three times, and then adds to it."""
    k = Builder()
    k.load("x", ones(np.float16, at_5_20=300, at_6_1=20))
    k.line(f"scf.for %i = {k.const(0)} to {k.const(3)} step {k.const(1)} {{")
    k.op("tmul", ["x", "x"], ["x"])
    k.line("}")
    k.op("tadd", ["x", "x"], ["x"])
    k.store("x", SHAPE, np.float16)
    return k


@both_modes
def test_a_line_is_reported_once_with_its_first_element(mode):
    k = overflowing()
    result = k.run(check_floats=True, **mode)
    (finding,) = [each for each in result.findings if each.kind == "non-finite"]
    assert finding.message == (
        "pto.tmul made an infinity from finite inputs: %x[5,20] = inf, from %x[5,20] = 300"
    )
    assert (finding.severity, finding.count) == ("warning", 2)
    assert finding.locations[0].line == line_of(k.text, "pto.tmul")
    assert "iteration 0" in finding.locations[0].label
    assert "65504" in finding.hint


def test_it_is_off_unless_asked_for_and_strict_makes_it_fail():
    assert not messages(overflowing().run())
    with pytest.raises(npusim.KernelError, match="made an infinity"):
        overflowing().run(check_floats=True, strict=True)
    with pytest.raises(npusim.InputError, match="no floats to check"):
        overflowing().run(check_floats=True, values=False)


def test_a_device_and_a_suite_take_it(cli, tmp_path):
    k, device = overflowing(), npusim.Device("a5")
    (tmp_path / "square.pto").write_text(k.text)
    np.save("x.npy", k.arrays["x_in_gm"])
    device.launch(load_text(k.text), *k.arrays.values())
    assert len(messages(device.run(check_floats=True))) == 1
    case = '[[case]]\nkernel = "square.pto"\nargs = ["x.npy", "zeros:8x32xf16"]\n'
    (tmp_path / "suite.toml").write_text(f"version = 1\n{case}check_floats = true")
    assert "warning[non-finite]" in cli("suite", "suite.toml").out


def test_a_new_nan_is_found_beside_old_ones():
    old = {f"at_0_{n}": np.nan for n in range(20)}
    (message,) = of_op("tdiv", [ones(at_3_4=0, **old), ones(at_3_4=0)])
    assert (
        "a NaN from finite inputs: %out0[3,4] = nan, from %in0[3,4] = 0 and %in1[3,4] = 0"
        in message
    )


def test_a_sum_that_overflows_shows_its_range():
    x = ones(at_2_3=3e38, at_2_9=2e38, at_0_0=np.inf)
    sums = Out((8, 1), np.float32, "blayout=col_major")
    kernel, _ = build("trowsum", [x, x], [sums])
    (message,) = messages(kernel.run(check_floats=True))
    assert message.endswith("%out0[2,0] = inf, from %in0[2,0:32] = 1 to 3e+38")


@pytest.mark.parametrize(
    ("name", "ins"),
    [
        ("texpands", [np.float32(-3e38)]),
        ("tadd", [ones(), ones(at_1_1=-np.inf)]),
        ("tsub", [ones(at_1_1=-np.inf), ones(at_1_1=-np.inf)]),
        ("texp", [ones(at_1_1=np.nan)]),
        ("trecip", [In(ones(), room=(16, 64))]),
    ],
    ids=["a constant", "a mask", "a masked row", "a NaN that was given", "zeros in the padding"],
)
def test_what_the_op_did_not_make_is_silent(name, ins):
    assert of_op(name, ins) == []


@pytest.mark.parametrize(
    ("given", "value", "dtype", "words"),
    [
        (np.float16, 200, np.int8, "saturated: %out0[1,2] = 127, from %in0[1,2] = 200"),
        (np.float16, -5, np.uint8, "saturated: %out0[1,2] = 0, from %in0[1,2] = -5"),
        (np.float32, 1e5, np.float16, "%in0[1,2] = 100000"),
        (np.float16, 127.4, np.int8, None),
        (np.float16, np.inf, np.int8, None),
        (np.float32, 65510, np.float16, None),
    ],
)
def test_a_conversion_counts_if_a_finite_value_does_not_fit(given, value, dtype, words):
    found = of_op(
        "tcvt", [ones(given, at_1_2=value)], dtype, "{satmode = #pto<saturation_mode ON>}"
    )
    assert [words in message for message in found] == [True] * bool(words)


@pytest.mark.parametrize(("lanes", "count"), [(8, 0), (16, 1)])
def test_only_the_active_lanes_of_a_scope_count(lanes, count):
    x = np.ones(64, np.float32)
    x[9] = 100
    body = f"""%m = pto.pset_b32 "PAT_VL{lanes}" : !b32
        %v = pto.vlds %x[%c0] : !f32
        %e = pto.vexp %v, %m : !f32
        pto.vsts %e, %x[%c0], %m"""
    wanted = "pto.vexp made an infinity from finite inputs: %e[9] = inf, from %v[9] = 100"
    assert messages(vector.run(body, x=x, options={"check_floats": True})) == [wanted] * count


def test_a_thread_is_named():
    body = """%f = arith.sitofp %x : i32 to f32
        %q = arith.divf %f, %f : f32
        %y = arith.bitcast %q : f32 to i32"""
    x = np.arange(40, dtype=np.int32) - 33
    result = load_text(simt.kernel(body)).run(x, x.copy(), check_floats=True)
    wanted = "arith.divf made a NaN from finite inputs: %q[33] = nan, from %f[33] = 0"
    assert messages(result) == [wanted]
