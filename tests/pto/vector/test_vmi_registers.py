"""VMI values as physical registers, and arithmetic that merges."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import npusim
from tests.pto.vector.kernels import padded, random, run
from tests.support import both_modes

X = random(256)
BLOCKS = X.reshape(-1, 8)
ALL = '%all = pto.pset_b32 "PAT_ALL" : !b32'
LAYOUTS = [
    ("contiguous", 100, [X[:64], X[64:100]]),
    ("contiguous, lane_stride = 2", 32, [np.stack([X[:32], np.zeros(32)], 1).ravel()]),
    ("deinterleaved = 2", 256, [X[:128:2], X[128::2], X[1:128:2], X[129::2]]),
    ("deinterleaved = 4", 128, [X[part:128:4] for part in range(4)]),
    ("block_deinterleaved = 2", 128, [BLOCKS[part:16:2].ravel() for part in range(2)]),
    ("num_groups = 16, slots = 8", 16, [X[:8], X[8:16]]),
    ("num_groups = 2, slots = 1", 2, [X[:1], X[1:2]]),
]


@pytest.mark.parametrize(("layout", "lanes", "registers"), LAYOUTS, ids=[row[0] for row in LAYOUTS])
def test_a_layout_places_each_lane_and_packing_undoes_it(layout, lanes, registers):
    type, count = f"V<{lanes}xf32, #pto.vmi.layout<{layout}>>", len(registers)
    parts, types = ", ".join(f"%p{n}" for n in range(count)), ", ".join(["!f32"] * count)
    stores = "\n".join(f"pto.vsts %p{n}, %out[%c{64 * n}], %all" for n in range(count))
    body = f"""{ALL}
    %v = pto.vmi.load %x[%c0] : {type}
    {parts} = "pto.vmi.unpack"(%v) : ({type}) -> ({types})
    {stores}
    %again = pto.vmi.pack {parts} : {types} -> {type}
    pto.vmi.store %again, %back[%c0]"""
    out, back = np.zeros((count, 64), np.float32), np.zeros(256, np.float32)
    run(body, x=X.copy(), out=out, back=back)
    assert_array_equal(out, [padded(each, 64) for each in registers])
    assert_array_equal(back, padded(X[:lanes], 256))


def test_masks_are_unpacked_and_packed_in_a_batched_loop():
    mask = "!pto.vmi.mask<128xb32, #pto.vmi.layout<deinterleaved = 2>>"
    body = f"""scf.for %i = %c0 to %c16 step %c1 {{
      %row = arith.muli %i, %c64 : index
      %m = pto.vmi.create_mask %i : index -> {mask}
      %even, %odd = pto.vmi.unpack %m : {mask} -> !b32, !b32
      %swapped = pto.vmi.pack %odd, %even : !b32, !b32 -> {mask}
      %first, %second = pto.vmi.unpack %swapped : {mask} -> !b32, !b32
      %v = pto.vlds %x[%c0] : !f32
      pto.vsts %v, %out[%row], %first
    }}"""
    out = np.zeros((16, 64), np.float32)
    run(body, x=X.copy(), out=out)
    assert_array_equal(out, np.where(2 * np.arange(64) + 1 < np.arange(16)[:, None], X[:64], 0))


@pytest.mark.parametrize(
    ("layout", "reason"),
    [("", "needs a valid"), (", #pto.vmi.layout<contiguous>", "lies in 2 registers")],
)
def test_the_registers_must_be_those_of_the_layout(layout, reason):
    body = f"%v = pto.vlds %x[%c0] : !f32\n%w = pto.vmi.pack %v : !f32 -> V<128xf32{layout}>"
    with pytest.raises(npusim.InputError, match=reason):
        run(body, x=X.copy())


def merged(op, pmode, **options):
    body = f"""%a = pto.vmi.vload %x[%c0] : V<128xf32>
    %b = pto.vmi.vload %x[%c128] : V<128xf32>
    %m = pto.vmi.create_mask %c70 : M<128>
    %two = arith.constant 2.0 : f32
    %r = pto.vmi.{op}, %m {{pmode = "{pmode}"}} : V<128xf32>
    pto.vmi.vstore %r, %out[%c0]"""
    out = np.zeros(128, np.float32)
    return out, run(body, x=X.copy(), out=out, **options)


@both_modes
@pytest.mark.parametrize(
    ("op", "active", "kept"),
    [
        ("vsub %a, %b", X[:128] - X[128:], X[:128]),
        ("vneg %b", -X[128:], X[128:]),
        ("vaxpy %a, %b, %two", 2 * X[:128] + X[128:], X[128:]),
    ],
    ids=range(3),
)
def test_a_merge_keeps_the_accumulator_or_the_first_operand(op, active, kept, mode):
    out, result = merged(op, "merge", options=mode)
    assert_array_equal(out, np.where(np.arange(128) < 70, active, kept))
    assert [(each.kind, each.severity) for each in result.findings] == [("illegal", "warning")]


def test_a_merge_costs_a_select():
    zero, merge = (
        merged("vneg %a", pmode, options={"timing": True})[1] for pmode in ("zero", "merge")
    )
    assert merge.cycles > zero.cycles


def test_a_merge_can_be_refused_as_undocumented():
    with pytest.raises(npusim.UnsupportedError, match="old value"):
        merged("vneg %a", "merge", settings={"vector.undocumented": "refuse"})
