"""The VMI layer against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.pto.vector.kernels import padded, random, run
from tests.support import ELEMENTS

X, Y = random(256), random(256, seed=1)
N = random(256, np.int32)
ON = np.arange(256) % 32 < 20
F32 = "V<256xf32>"


def evaluate(lines, expected, x=X):
    out = np.zeros_like(expected, shape=512)
    body = f"""%x = pto.vmi.vload %src[%c0] : V<256x{ELEMENTS[x.dtype.name]}>
    %y = pto.vmi.vload %other[%c0] : {F32}
    %m = pto.vmi.create_group_mask %c20 {{num_groups = 8, group_size = 32}} : M<256>
    {lines}
    pto.vmi.vstore %r, %out[%c0]"""
    run(body, src=x.copy(), other=Y.copy(), out=out)
    assert_allclose(out, padded(expected, 512), rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("vadd %x, %y", X + Y),
        ("vsub %x, %y, %m", (X - Y) * ON),
        ("maxf %x, %y", np.maximum(X, Y)),
        ("fma %x, %y, %x", X * Y + X),
        ("vexpdif %x, %y, %m", np.exp(X - Y) * ON),
        ("vsel %m, %x, %y", np.where(ON, X, Y)),
        ("vcadd %x, %m {group = 8, reassoc}", X.reshape(8, 32)[:, :20].sum(1)),
        ("vcmin %x, %m", X[ON].min(keepdims=True)),
        ("compress %x, %m", padded(X[ON], 256)),
        ("shuffle %x[3, 1, 1, 200]", X[[3, 1, 1, 200]]),
        ("channel_merge %x, %y", np.ravel([X, Y], "F")),
        ("vload %src[%c3]", X[3:11]),
        ('vload %src[%c3] {dist_mode = "brc"}', X[[3] * 128]),
        ("vload %src[%c1], %c32 {group = 8}", X.reshape(8, 32)[:, 1:9].ravel()),
        ("vload %src[%c0], %c2_i16", X.reshape(16, 16)[:8, :8].ravel()),
        ("group_broadcast_load %src[%c0], %c5 {num_groups = 4}", X[:20:5].repeat(16)),
        ("masked_load %src[%c0], %m, %y", np.where(ON, X, Y)),
        ("expand_load %src[%c0], %m, %y", np.where(ON, X[ON.cumsum() - 1], Y)),
    ],
)
def test_floats(line, expected):
    evaluate(f"%r = pto.vmi.{line} : V<{len(expected)}xf32>", expected)


def test_reduce_then_broadcast_in_groups():
    lines = f"""%top = pto.vmi.vcmax %x, %m {{group = 8}} : V<8xf32>
    %r = pto.vmi.vbrc %top {{group = 8}} : {F32}"""
    evaluate(lines, X.reshape(8, 32)[:, :20].max(1).repeat(32))


def test_masks_combine():
    lines = f"""%less = pto.vmi.vcmp %x, %y, %m {{cmp = "olt"}} : M<256>
    %tail = pto.vmi.create_mask %c100 : M<256>
    %either = pto.vmi.vxor %less, %tail : M<256>
    %r = pto.vmi.vsel %either, %x, %y : {F32}"""
    evaluate(lines, np.where((X < Y) & ON ^ (np.arange(256) < 100), X, Y))


@pytest.mark.parametrize(("type", "lanes"), [("i32", N.view(np.uint32)), ("si32", N)])
@pytest.mark.parametrize(
    ("line", "function"),
    [
        ("vshrs %n, %c28_i16, %m", lambda n: (n >> 28) * ON),
        ("vmaxs %n, %c7_i32, %m", lambda n: np.maximum(n, 7) * ON),
        ("vmins %n, %c7_i32, %m", lambda n: np.minimum(n, 7) * ON),
        ("vcmax %n, %m {group = 8}", lambda n: n.reshape(8, 32)[:, :20].max(1)),
        ("reduce_mini %n, %m", lambda n: n[ON].min(keepdims=True)),
    ],
)
def test_signless_integers_are_unsigned(type, lanes, line, function):
    expected = function(lanes).astype(np.int32)
    lines = f"""%n = pto.vmi.vinterpret_cast %x : V<256x{type}>
    %r = pto.vmi.{line} : V<{len(expected)}x{type}>"""
    evaluate(lines, expected, N)


SMALL = random(256, np.int16, low=-300, high=300)


@pytest.mark.parametrize(
    ("x", "type", "expected"),
    [
        (SMALL, "i8", SMALL.view(np.uint16).clip(0, 255).astype(np.uint8)),
        (SMALL.astype(np.float16), "i8", SMALL.clip(0, 255).astype(np.uint8)),
        (SMALL.astype(np.float32), "i32", SMALL.astype(np.int32)),
        (SMALL.astype(np.int32), "f32", SMALL.astype(np.float32)),
    ],
)
def test_signless_integers_in_conversions(x, type, expected):
    evaluate(f'%r = pto.vmi.vcvt %x {{saturate = "SAT"}} : V<256x{type}>', expected, x)


def test_halves_of_lanes_are_taken_apart_and_put_together():
    lines = """%low, %high = pto.vmi.vunzip %x : V<256xui16>, V<256xui16>
    %r = pto.vmi.vzip %high, %low : V<256xui32>"""
    words = N.view(np.uint32)
    evaluate(lines, words << 16 | words >> 16, N)


def test_interleaving_ignores_its_mask():
    evaluate(f"%l, %r = pto.vmi.vintlv %x, %y, %m : {F32}, {F32}", np.ravel([X, Y], "F")[256:])


@pytest.mark.parametrize("mode", ["intlv", "dintlv"])
def test_a_pair_is_loaded_apart_and_stored_together(mode):
    out = np.zeros(256, np.float32)
    body = f"""%even, %odd = pto.vmi.vload %src[%c0] {{dist_mode = "dintlv"}} : V<128xf32>, V<128xf32>
    pto.vmi.vstore %odd, %even, %out[%c0] {{dist_mode = "{mode}"}}"""
    run(body, src=X.copy(), out=out)
    assert_array_equal(out, X[np.arange(256) ^ 1])


def test_conversion_keeps_the_order_of_lanes():
    line = '%r = pto.vmi.vcvt %x {saturate = "SAT"} : V<256xsi8>'
    evaluate(line, np.rint(X * 50).clip(-128, 127).astype(np.int8), X * 50)


def test_grouped_indices_gather():
    lines = f"""%i = pto.vmi.vci %c40_i32 {{order = "DESC", group = 8}} : V<256xi32>
    %r = pto.vmi.vgather %src, %i, %m : {F32}"""
    evaluate(lines, X[40 - np.arange(256) % 32] * ON)


@pytest.mark.parametrize("dtype", [np.int32, np.uint16, np.uint8])
@pytest.mark.parametrize(
    ("form", "at"), [("", np.arange(8)), (", %c4 {group = 8}", 4 * np.arange(8))]
)
def test_a_store_narrows_to_its_buffer(dtype, form, at):
    out, expected = np.zeros(64, dtype), np.zeros(64, dtype)
    run(
        f"%v = pto.vmi.vload %src[%c0] : V<8xi32>\npto.vmi.vstore %v, %out[%c2]{form}",
        src=N.copy(),
        out=out,
    )
    expected[2 + at] = N[:8].astype(dtype)
    assert_array_equal(out, expected)


@pytest.mark.parametrize(("name", "total"), [("vdhist", np.asarray), ("vchist", np.cumsum)])
@pytest.mark.parametrize("bins", [128, 256])
def test_histograms_add_to_their_bins(name, total, bins):
    samples = random(256, np.uint8)
    lines = f"""%bins = pto.vmi.vbrc %c3_i16 : V<{bins}xi16>
    %r = pto.vmi.{name} %bins, %x, %m : V<{bins}xui16>"""
    counts = total(np.bincount(samples[ON], minlength=256))
    evaluate(lines, (counts[:bins] + 3).astype(np.uint16), samples)


def test_byte_offsets_fetch_a_share_of_the_result_each():
    lines = f"""%at = pto.vmi.constant {{value = dense<[512, 0, 256, 64]> : tensor<4xi32>}} : V<4xi32>
    %r = pto.vmi.vgatherb %src, %at, %m : {F32}"""
    evaluate(lines, np.r_[X[128:192], X[:64], X[64:128], X[16:80]] * ON)


def test_prefix_counts_and_channels():
    lines = """%off = pto.vmi.mask_not %m : M<256>
    %before = pto.vmi.active_prefix_index %off : V<256xi32>
    %even, %r = pto.vmi.channel_split %before : V<128xi32>, V<128xi32>"""
    evaluate(lines, np.r_[0, np.cumsum(~ON)][1::2].astype(np.int32))


@pytest.mark.parametrize(
    ("store", "at"),
    [
        ("compress_store %v, %out[%c3], %m", 3 + np.arange(40)),
        ("vsstb %v, %out[%c8], %c2_i16, %m", (8 + np.arange(64) // 8 * 8 + np.arange(64))[ON[:64]]),
        ("masked_store %v, %out[%c3], %m", 3 + np.flatnonzero(ON[:64])),
    ],
)
def test_stores_write_only_the_active_lanes(store, at):
    out, expected = Y.copy(), Y.copy()
    body = f"""%v = pto.vmi.vload %src[%c0] : V<64xf32>
    %m = pto.vmi.create_group_mask %c20 {{num_groups = 2, group_size = 32}} : M<64>
    pto.vmi.{store}"""
    run(body, src=X.copy(), out=out)
    expected[at] = X[:64][ON[:64]]
    assert_array_equal(out, expected)
