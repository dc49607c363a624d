"""Elementwise, expanding and reducing ops against NumPy in f64 or i64."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import npusim
from tests.pto.tile.kernels import TILELIB, UNTOUCHED, In, Out, build, like, random, run
from tests.support import Builder, line_of

SHAPE = (3, 21)
UNARY = {
    "abs": abs,
    "neg": lambda a: -a,
    "relu": lambda a: a * (a > 0),
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: a**-0.5,
    "recip": lambda a: 1 / a,
}
BINARY = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "max": lambda a, b: np.where(a > b, a, b),
    "min": lambda a, b: np.where(a < b, a, b),
}
WITH_SCALAR_FORM = BINARY | {
    "rem": lambda a, b: a - np.floor(a / b) * b,
    "fmod": lambda a, b: a - np.trunc(a / b) * b,
    "pow": lambda a, b: a**b,
}
EXPANDS = BINARY | {"expdif": lambda a, b: np.exp(a - b)}
BITWISE = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "shl": lambda a, b: a * 2**b,
    "shr": lambda a, b: a // 2**b,
}


def close(result, expected):
    eps = float(ml_dtypes.finfo(result.dtype).eps)
    assert_allclose(result.astype(float), expected, rtol=8 * eps, atol=eps)


@pytest.mark.parametrize("name", UNARY)
def test_unary(name):
    a = random(SHAPE, np.float16, low=0.5 if name in ("log", "sqrt", "rsqrt") else -8)
    close(run(f"t{name}", [a], like(a)), UNARY[name](a.astype(float)))


@pytest.mark.parametrize("name", WITH_SCALAR_FORM)
def test_binary_with_a_tile_and_with_a_scalar(name):
    a, b = random(SHAPE, np.float32), random(SHAPE, np.int32, 1, 4).astype(np.float32)
    reference = WITH_SCALAR_FORM[name]
    close(run(f"t{name}", [a, b], like(a)), reference(a.astype(float), b))
    close(run(f"t{name}s", [a, np.float32(3)], like(a)), reference(a.astype(float), 3))


@pytest.mark.parametrize("name", BITWISE)
def test_bitwise_with_a_tile_and_with_a_scalar(name):
    a, b = random(SHAPE, np.int16, -30000, 30000), random(SHAPE, np.int16, 0, 16)
    wide = a.astype(np.int64)
    assert_array_equal(
        run(f"t{name}", [a, b], like(a)), BITWISE[name](wide, b.astype(int)).astype(np.int16)
    )
    assert_array_equal(
        run(f"t{name}s", [a, np.int16(5)], like(a)), BITWISE[name](wide, 5).astype(np.int16)
    )


def test_fused_and_reversed_forms():
    a, b, c = (random(SHAPE, np.float32, seed=seed) for seed in range(3))
    two = np.float32(2)
    for name, ins, expected in [
        ("taddc", [a, b, c], a + b + c),
        ("tsubc", [a, b, c], a - b + c),
        ("taddsc", [a, two, b], a + 2 + b),
        ("tsubsc", [a, two, b], a - 2 + b),
        ("tprelu", [a, b], np.where(a > 0, a, a * b)),
        ("tlrelu", [a, two], np.where(a > 0, a, a * 2)),
        ("tdivs", [two, a], 2 / a),
        (
            "taxpy",
            [a.astype(np.float16), np.float16(2)],
            UNTOUCHED + 2.0 * a.astype("f2").astype("f4"),
        ),
    ]:
        close(run(name, ins, like(a)), expected)
    close(run("taddrelu", [a, b], like(a), target="a3"), np.clip(a + b, 0, None))


def test_integer_division_truncates_and_bf16_rounds_to_even():
    a = np.array([[-7, 7, -1]], np.int32)
    assert run("tdivs", [a, np.int32(2)], like(a)).tolist() == [[-3, 3, 0]]
    assert run("tnot", [a], like(a)).tolist() == [[6, -8, 0]]
    b = np.array([[256, 258]], ml_dtypes.bfloat16)
    assert run("tadds", [b, np.float32(1)], like(b)).astype(int).tolist() == [[256, 260]]


@pytest.mark.parametrize("name", EXPANDS)
def test_expanding_a_column_and_a_row(name):
    a = random(SHAPE, np.float32)
    column, row = random((3, 1), np.float32, seed=1), random((1, 21), np.float32, seed=2)
    by_row = run(f"trowexpand{name}", [a, In(column, "blayout=col_major")], like(a))
    close(by_row, EXPANDS[name](a.astype(float), column))
    close(run(f"tcolexpand{name}", [a, row], like(a)), EXPANDS[name](a.astype(float), row))


def test_the_narrow_source_may_come_first():
    a, column = random(SHAPE, np.float32), random((3, 1), np.float32, seed=1)
    assert_array_equal(
        run("trowexpandsub", [In(column, "blayout=col_major"), a], like(a)), column - a
    )


def test_the_libraries_differ_on_a_block_for_each_row():
    a, block = random((2, 16), np.float32), random((2, 8), np.float32, seed=1)
    packed = In(block, room=block.shape)
    assert_array_equal(run("trowexpandadd", [a, packed], like(a)), a + np.tile(block, 2))
    assert_array_equal(run("trowexpandadd", [a, block], like(a), builder=TILELIB), a + block[:, :1])


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "argmax", "argmin"])
@pytest.mark.parametrize(("direction", "axis"), [("row", 1), ("col", 0)])
def test_reductions_see_only_the_valid_region(name, direction, axis):
    a = random(SHAPE, np.float32, -1.5, -0.5)
    expected = getattr(np, name)(a.astype(float), axis=axis, keepdims=True)
    out = Out(expected.shape, np.int32 if "arg" in name else np.float32)
    assert_allclose(run(f"t{direction}{name}", [a], out), expected, rtol=1e-5)


def test_partial_ops_copy_the_source_that_is_alone():
    tall, wide = np.array([[1], [5]], np.int32), np.array([[3, 4]], np.int32)
    out = Out((2, 2), np.int32)
    full = np.array([[9, 0], [2, 2]], np.int32)
    assert run("tpartadd", [tall, full], out).tolist() == [[10, 0], [7, 2]]
    wide, wide_index = (In(each, room=(2, 32)) for each in (wide, wide + 20))
    greatest = run("tpartmax", [tall, wide], out, builder=TILELIB)
    assert greatest.tolist() == [[3, 4], [5, -(2**31)]]
    values, indices = run("tpartargmin", [full, wide, full + 10, wide_index], [out, out])
    assert (values.tolist(), indices.tolist()) == ([[3, 0], [2, 2]], [[23, 10], [12, 12]])


def test_partial_ops_write_all_of_the_valid_result():
    one, out = np.ones((1, 1), np.float16), Out((1, 2), np.float16)
    assert run("tpartmin", [one, 2 * one], out, builder=TILELIB).tolist() == [[1, 65504]]
    assert run("tpartmax", [one, 2 * one], out, builder=TILELIB).tolist() == [[2, -65504]]


def test_the_older_name_of_the_precision_attribute_costs_the_same():
    def cycles(attributes):
        a = np.ones((8, 64), np.float32)
        return build("tdiv", [a, a], [like(a)], attributes)[0].run(timing=True).cycles

    older = cycles("{precision_mode = #pto<precision_mode HIGH_PRECISION>}")
    assert older == cycles("{precisionType = #pto<div_precision high_precision>}") > cycles("")


def test_only_division_takes_its_scalar_first():
    a = np.ones(SHAPE, np.float32)
    with pytest.raises(npusim.InputError, match="needs a number as %in1"):
        run("tsubs", [np.float32(1), a], like(a))


@pytest.mark.parametrize(("dtype", "byte"), [("u2", 0), ("u2", 1), ("u4", 1), ("u4", 3)])
def test_histograms_count_one_byte_of_the_elements_that_pass_the_filter(dtype, byte):
    size = np.dtype(dtype).itemsize
    octets = random((2, 64, size), np.uint8, 0, 3)
    filters = np.array([[1], [2]], np.uint8)
    filters = In(filters, "blayout=col_major") if size == 2 else filters.repeat(64, axis=1)
    rows = 32 if size == 2 else 2
    result = run(
        "thistogram",
        [In(octets.view(dtype)[..., 0], room=(rows, 64)), filters],
        Out((2, 256), np.uint32, room=(rows, 256)),
        f"{{byte = {byte} : i32}}",
    )
    for row, elements in enumerate(octets.tolist()):
        wanted = ([row + 1] if size == 2 else [1, 2])[: size - 1 - byte]
        counted = [each[byte] for each in elements if each[:byte:-1] == wanted]
        assert result[row].tolist() == [sum(x <= bin for x in counted) for bin in range(256)]


@pytest.mark.parametrize(("target", "status"), [("a3", "race"), ("a5", None)])
def test_only_older_cores_write_to_a_scratch_tile(target, status):
    kernel = Builder(target)
    kernel.load("src", random((8, 128), np.float32))
    kernel.flag("MTE2", "V")
    kernel.load("scratch", random((8, 64), np.float32))
    kernel.tile("sums", (8, 1), np.float32, extra="blayout=col_major")
    kernel.op("trowsum", ["src", "scratch"], ["sums"])
    findings = kernel.run(sanitize=True, check=False).findings
    assert [finding.kind for finding in findings] == ([status] if status else [])


def test_an_empty_valid_region_does_nothing():
    kernel = Builder()
    kernel.tile("src", (8, 8), np.float32, extra="valid=8x0")
    kernel.load("dst", np.ones((8, 8), np.int32))
    kernel.op("trowargmax", ["src"], ["dst"])
    result = kernel.store("dst", (8, 8), np.int32)
    kernel.run()
    assert (result == 1).all()


@pytest.mark.parametrize(
    ("name", "dtypes", "attributes", "message"),
    [
        ("tadd", ["f4", "f2"], "", "needs one element type"),
        ("tadd", ["f4"], "", "operands, and has 2"),
        ("tadd", ["f4", "f4", "f4"], "", "takes 3 operands, and has 4"),
        ("texp", ["f4"], "{precisionType = #pto<exp_precision sloppy>}", "sloppy"),
    ],
)
def test_bad_ops_are_refused_at_their_line(name, dtypes, attributes, message):
    kernel, _ = build(
        name, [np.ones(SHAPE, dtype) for dtype in dtypes], [Out(SHAPE, np.float32)], attributes
    )
    with pytest.raises(npusim.Error, match=message) as error:
        kernel.run()
    assert error.value.findings[0].locations[0].line == line_of(kernel.text, f"pto.{name} ")


@pytest.mark.parametrize(
    ("name", "dtype", "arity"),
    [("texp", np.int32, 1), ("trsqrt", np.int16, 1), ("tshl", np.float32, 2)],
)
def test_an_op_is_refused_on_elements_that_it_has_no_meaning_for(name, dtype, arity):
    tile = np.ones((2, 8), dtype)
    with pytest.raises(npusim.KernelError, match=f"{name} is not defined for"):
        run(name, [tile] * arity, like(tile))
