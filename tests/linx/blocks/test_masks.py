"""Predicates in bytes and in registers, and execution masks."""

import numpy as np
import pytest

import npusim
from tests.linx.blocks.kernels import DTYPES, bits, random
from tests.linx.blocks.late import Kernel, compute, flags, masking, words

SHAPES = [
    ("M32", 32, "int32", (30, 2)),
    ("M16", 16, "float16", (16, 3)),
    ("M32", 32, "uint8", (32, 4)),
    ("M16", 16, "uint8", (9, 8)),
    ("M32", 32, "uint64", (32, 1)),
]
every_shape = pytest.mark.parametrize(("layout", "rows", "dtype", "shape"), SHAPES)


def operands(shape, dtype, count=3):
    return [random(shape, dtype, 1, 9, seed) for seed in range(count)]


def count_words(dtype):
    return 2 if dtype == "uint8" else 1


@every_shape
def test_a_compare_of_cells_gives_a_byte_for_each_element(layout, rows, dtype, shape):
    x, y, _ = operands(shape, dtype)
    like = np.zeros(shape, np.uint8)
    got = compute(f"TEPL TCMP, {DTYPES[dtype]}", [x, y], like, layout=layout, datr="NORM, Zero, LT")
    np.testing.assert_array_equal(got, x < y)


@every_shape
@pytest.mark.parametrize("pad", ["Zero", "Max"])
def test_a_compare_into_a_register(layout, rows, dtype, shape, pad):
    x, _, _ = operands(shape, dtype)
    padded = np.full((rows, 128 // rows), pad == "Max")
    padded[: shape[0], : shape[1]] = x >= 5
    for half, word in enumerate(words(padded, rows, count_words(dtype))):
        got, datr = np.zeros(1, np.uint64), f"NORM, {pad}, GE{', sat' * half}"
        kernel = Kernel().load(x, layout=f"ND2{layout}")
        more = {"datr": datr, "scalars": [bits(5, dtype)], "out": "s5"}
        kernel.block(f"TEPL TCMPS, {DTYPES[dtype]}", shape, ["t#1"], **more).save("s5", got).run()
        assert int(got[0]) == word


@every_shape
def test_selects_by_registers_and_by_bytes(layout, rows, dtype, shape):
    (x, y, _), chosen, type = operands(shape, dtype), flags(shape), DTYPES[dtype]
    predicate, seven = words(chosen, rows, count_words(dtype)), bits(7, dtype)
    for start, inputs, scalars, other in [
        ("TSEL", [x, y], predicate, y),
        ("TSELS", [x], [*predicate, seven], 7),
        ("TSEL", [chosen.view(np.uint8), x, y], [], y),
        ("TSELS", [chosen.view(np.uint8), x], [seven], 7),
    ]:
        got = compute(f"TEPL {start}, {type}", inputs, x, layout=layout, scalars=scalars, datr="")
        np.testing.assert_array_equal(got, np.where(chosen, x, other))


@every_shape
@pytest.mark.parametrize(("invert", "zero"), [(0, 0), (0, 1), (1, 0)])
@pytest.mark.parametrize("in_registers", [True, False])
def test_idle_elements_are_zero_or_the_hands_newest(
    layout, rows, dtype, shape, invert, zero, in_registers
):
    (x, _, old), mask, out = operands(shape, dtype), flags(shape), np.zeros(shape, dtype)
    kernel, cells = Kernel(), f"ND2{layout}"
    kernel.load(old, "u<1KB>", cells).load(mask.view(np.uint8), "m<1KB>", cells).load(
        x, layout=cells
    )
    carrier = words(mask, rows, count_words(dtype)) if in_registers else []
    kernel.block(
        f"TEPL TADDS, {DTYPES[dtype]}",
        shape,
        ["t#1"] if in_registers else ["t#1", "m#1"],
        ["u<1KB>"],
        datr=masking(f"CUBE_{layout}", invert=invert, zero=zero),
        scalars=[bits(2, dtype), *carrier],
        masked=in_registers,
    )
    assert not kernel.store(out, "u#1", f"{layout}2ND").run().findings
    np.testing.assert_array_equal(out, np.where(mask ^ bool(invert), x + 2, 0 if zero else old))


X, Y, OLD = operands((32, 2), "int32")
MASK = flags(X.shape, 1)
ZEROING = {"datr": masking(zero=1), "masked": True}


def test_a_select_takes_its_predicate_and_then_its_mask():
    chosen = flags(X.shape)
    more = {**ZEROING, "datr": masking("NORM", zero=1), "scalars": words(chosen) + words(MASK)}
    got = compute("TEPL TSEL, S32", [X, Y], X, **more)
    np.testing.assert_array_equal(got, np.where(MASK, np.where(chosen, X, Y), 0))


def test_an_idle_element_divides_by_nothing():
    got = compute("TEPL TDIV, S32", [X, Y * MASK], X, scalars=words(MASK), **ZEROING)
    np.testing.assert_array_equal(got, np.where(MASK, X // Y, 0))


def test_a_masked_compare_keeps_the_registers_other_bits():
    got, before = np.zeros(1, np.uint64), flags(X.shape, 2)
    kernel = Kernel().load(X).load(Y).set("s5", words(before)[0])
    more = {"datr": masking("NORM", compare="GT"), "scalars": words(MASK), "masked": True}
    kernel.block("TEPL TCMP, S32", X.shape, ["t#2", "t#1"], out="s5", **more).save("s5", got).run()
    assert [int(got[0])] == words(np.where(MASK, X > Y, before))


def test_idle_lanes_of_a_gather_reach_no_memory():
    table = random((1, 9), "int32")
    offsets = np.where(MASK, 4 * X, 1 << 30).astype(np.int32)
    got = compute("TLSU MGATHER, S32", [offsets], X, scalars=[table, *words(MASK)], **ZEROING)
    np.testing.assert_array_equal(got, np.where(MASK, table[0, X], 0))


def test_a_masked_load_and_store():
    loaded, stored = np.ones_like(X), OLD.copy()
    more = {"mask_words": words(MASK), "masked": True}
    kernel = Kernel().load(X, datr=masking("ND2M32", zero=1), **more).store(loaded)
    kernel.load(Y).store(stored, **more).run()
    np.testing.assert_array_equal(loaded, X * MASK)
    np.testing.assert_array_equal(stored, np.where(MASK, Y, OLD))


def test_a_masked_convert_to_pairs_keeps_single_values():
    x, mask, out = np.full((32, 2), 1.5, np.float32), MASK, np.zeros((32, 1), np.uint8)
    kernel = Kernel().load(x)
    more = {"datr": masking("NORM", "e2m1x2", zero=1), "scalars": words(mask), "masked": True}
    kernel.block("TEPL TCVT, FP32", x.shape, ["t#1"], ["t<128B>"], **more)
    kernel.store(out, dtype="e2m1x2", packed=2).run()
    np.testing.assert_array_equal(out[:, 0], 0x03 * mask[:, 0] + 0x30 * mask[:, 1])


@pytest.mark.parametrize(("layout", "shape"), [("M32", (32, 4)), ("M16", (16, 8))])
@pytest.mark.parametrize(("offset", "name"), [(0, "RNONE"), (3, "RTM")])
def test_registers_become_a_byte_of_planes(layout, shape, offset, name):
    planes = flags((shape[0], 256 // shape[0]))
    expected = np.full(shape, 0xFF, np.uint8)
    for row, half in np.ndindex(shape[0], shape[1] // 4):
        byte = sum(int(planes[row, 8 * half + bit]) << bit for bit in range(8))
        expected[row, offset * shape[1] // 4 + half] = byte
    more = {"controls": f", Max, {name}", "scalars": words(planes, shape[0], 4)}
    np.testing.assert_array_equal(
        compute("TEPL TGPR2T, U8", [], expected, layout=layout, **more), expected
    )


@pytest.mark.parametrize(
    ("start", "shape", "more", "message"),
    [
        ("TROWSUM", (32, 2), ZEROING, "TROWSUM with an execution mask"),
        ("TNEG", (32, 2), {"datr": masking(zero=1)}, "a mask's controls and no mask"),
        ("TNEG", (32, 3), ZEROING, "bits for 32 x 2 elements, and not for 32 x 3"),
    ],
)
def test_masks_that_no_known_generation_has(start, shape, more, message):
    kernel = Kernel().load(random((32, 4), "int32"))
    scalars = [1] if "masked" in more else []
    kernel.block(f"TEPL {start}, S32", shape, ["t#1"], ["u<1KB>"], scalars=scalars, **more)
    with pytest.raises(npusim.UnsupportedError, match=f"{message}.* knows is 0.59"):
        kernel.run()


def test_merging_needs_a_tile_to_merge_with():
    kernel = Kernel().load(X[:4], "u<1KB>").load(X)
    more = {"datr": masking(), "scalars": [1], "masked": True}
    kernel.block("TEPL TNEG, S32", X.shape, ["t#1"], ["u<1KB>"], **more)
    with pytest.raises(npusim.KernelError, match="newest tile in the result's hand"):
        kernel.run()
