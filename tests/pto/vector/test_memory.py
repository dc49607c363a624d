"""Loads, stores, streams and sorts against NumPy indexing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.pto.vector.kernels import padded, random, run
from tests.support import both_modes

BYTES = random(2048, np.uint8)
U8, U16, U32 = (BYTES[32:].view(f"u{size}") for size in (1, 2, 4))
ALL = '%all = pto.pset_b8 "PAT_ALL" : !b8'


def loaded(lines, **arrays):
    out = np.zeros(256, np.uint8)
    body = f'{ALL}\n{lines}\npto.vsts %r, %out[%c0], %all {{dist = "NORM_B8"}}'
    run(body, src=BYTES.copy(), **arrays, out=out)
    return out


LOADS = {
    "NORM": U8[:256],
    "BRC_B8": U8[[0] * 256],
    "BRC_B32": U32[[0] * 64],
    "BRC_BLK": np.tile(U8[:32], 8),
    "US_B16": U16[np.arange(128) // 2],
    "DS_B8": U8[np.arange(256) * 2],
    "UNPK_B8": U8[:128].astype("u2"),
    "UNPK_B32": U32[:32].astype("u8"),
    "UNPK4": U8[:64].astype("u4"),
    "E2B_B16": U16[np.arange(128) // 16],
    "SPLT4CHN": U8[np.arange(256) * 4],
}


@pytest.mark.parametrize("mode", LOADS)
def test_load_distributions(mode):
    result = loaded(f'%r = pto.vlds %src[%c32] {{dist = "{mode}"}} : !ui8')
    assert result.tobytes() == LOADS[mode].tobytes()


@pytest.mark.parametrize(("mode", "width"), [("DINTLV_B8", 1), ("DINTLV_B32", 4), ("BDINTLV", 32)])
def test_dual_loads(mode, width):
    result = loaded(f'%even, %r = pto.vldsx2 %src[%c32], "{mode}" : !ui8, !ui8')
    assert_array_equal(result, U8[:512].reshape(-1, 2, width)[:, 1].ravel())


STORES = {
    "NORM_B16": U16[:10],
    "1PT_B32": U32[:1],
    "PK_B16": U16[:10].astype("u1"),
    "PK_B32": U32[:5].astype("u2"),
    "PK_B64": U32[:6:2],
    "PK4_B32": U32[:5].astype("u1"),
    "MRG2CHN_B8": np.ravel([U8[:10], U8[16:26]], "F"),
}


@both_modes
@pytest.mark.parametrize("dist", STORES)
def test_stores_leave_inactive_bytes_alone(dist, mode):
    out = np.full(512, 7, np.uint8)
    body = f"""%v = pto.vlds %src[%c32] : !ui8
    %m = pto.pset_b8 "PAT_VL20" : !b8
    pto.vsts %v, %out[%c0], %m {{dist = "{dist}"}}"""
    run(body, options=mode, src=BYTES.copy(), out=out)
    assert out.tobytes() == STORES[dist].tobytes().ljust(512, b"\7")


def test_interleaving_store():
    out = np.zeros(256, np.uint16)
    loads = "%a = pto.vlds %src[%c0] : !ui16\n%b = pto.vlds %src[%c128] : !ui16"
    run(f'{ALL}\n{loads}\npto.vstsx2 %a, %b, %out[%c0], "INTLV_B16", %all', src=U16.copy(), out=out)
    assert_array_equal(out, U16[:256].reshape(2, 128).T.ravel())


def test_post_update_accesses_the_base_and_then_moves_it():
    first = "%a, %next = pto.vlds %src[%c64] : !ui8, !pto.ptr<ui8, ub>"
    lines = f"{first}\n%b = pto.vlds %next[%c32] : !ui8\n%r = pto.vxor %a, %b, %all : !ui8"
    assert_array_equal(loaded(lines), BYTES[:256] ^ BYTES[96:352])


@pytest.mark.parametrize(
    ("load", "expected"),
    [
        ('plds %src[%c32], "NORM"', lambda bits: bits[:256]),
        ('pldi %src[%c2], "US"', lambda bits: bits[:128].repeat(2)),
        ('pldi %src[%c1], "DS"', lambda bits: bits[:512:2]),
    ],
)
def test_mask_loads(load, expected):
    result = loaded(f"%m = pto.{load} : !b8\n%r = pto.vdup %c1_i8, %m : !ui8")
    assert_array_equal(result, expected(np.unpackbits(U8, bitorder="little")))


def test_gathers_skip_inactive_indices_however_wild():
    indices = padded(random(9, np.uint32, high=400), 64)
    indices[9:] = 1 << 30
    out = np.zeros(64, np.uint32)
    body = f"""{ALL}
    %m = pto.pset_b32 "PAT_VL9" : !b32
    %i = pto.vlds %at[%c0] : !ui32
    %r = pto.vgather2 %src, %i, %m : !ui32
    pto.vsts %r, %out[%c0], %all"""
    run(body, src=U32.copy(), at=indices, out=out)
    assert_array_equal(out, padded(U32[indices[:9]], 64))


def test_block_gather_and_strided_blocks():
    blocks = np.uint32([9, 3, 3, 40, 0, 1, 7, 2])
    lines = "%i = pto.vlds %at[%c0] : !ui32\n%r = pto.vgatherb %src, %i, %all : !ui8"
    rows = BYTES.reshape(-1, 32)
    assert_array_equal(loaded(lines, at=padded(blocks * 32, 64)), rows[blocks].ravel())
    assert_array_equal(
        loaded("%r = pto.vsldb %src, %c3_i16, %c2_i16, %all : !ui8"), rows[2:26:3].ravel()
    )
    out = np.zeros((32, 32), np.uint8)
    body = f"{ALL}\n%v = pto.vlds %src[%c0] : !ui8\npto.vsstb %v, %out, %c3_i16, %c2_i16, %all"
    run(body, src=BYTES.copy(), out=out)
    assert_array_equal(out[2:26:3], rows[:8])
    assert out.sum() == rows[:8].sum()


def test_a_byte_scatter_takes_the_even_lanes():
    order, out = (
        np.random.default_rng(0).permutation(128).astype(np.uint16),
        np.zeros(128, np.uint8),
    )
    loads = "%v = pto.vlds %src[%c0] : !ui8\n%i = pto.vlds %at[%c0] : !ui16"
    run(f"{ALL}\n{loads}\npto.vscatter %v, %out, %i, %all", src=BYTES.copy(), at=order, out=out)
    assert_array_equal(out[order], BYTES[:256:2])


@pytest.mark.parametrize(
    ("flush", "written", "kinds"),
    [
        ("pto.vstas %t2, %p2, %c0_i32", 100, []),
        ("pto.vstas %t2, %to, %c100_i32", 100, []),
        ("pto.vstas %t2, %to, %c0_i32", 100, ["unflushed"]),
        ("", 93, ["unflushed"]),
    ],
)
def test_an_unaligned_stream_needs_its_flush(flush, written, kinds):
    out, pointer = np.zeros(128, np.uint8), "!pto.ptr<ui8, ub>"
    body = f"""%from = pto.addptr %src, %c5 : {pointer}
    %to = pto.addptr %out, %c3 : {pointer}
    %a0 = pto.vldas %from : !pto.align
    %v1, %a1, %next = pto.vldus %from, %a0, %c50 : !ui8, !pto.align, {pointer}
    %v2, %a2 = pto.vldus %next, %a1 : !ui8, !pto.align
    %t0 = pto.init_align : !pto.align
    %t1, %p1 = pto.vstus %t0, %c50_i32, %v1, %to : !pto.align, {pointer}
    %t2, %p2 = pto.vstus %t1, %c50_i32, %v2, %p1 : !pto.align, {pointer}
    {flush}"""
    result = run(body, options={"sanitize": True}, src=BYTES.copy(), out=out)
    assert_array_equal(out[3:], padded(BYTES[5 : 5 + written], 125))
    assert [finding.kind for finding in result.findings] == kinds


@both_modes
def test_squeeze_and_store_filters_an_array(mode):
    x, out, count = random(1024, np.int32), np.zeros(1024, np.int32), np.zeros(8, np.uint32)
    body = f"""{ALL}
    pto.sprclr "AR"
    %empty = pto.init_align : !pto.align
    %end = scf.for %i = %c0 to %c1024 step %c64 iter_args(%tail = %empty) -> (!pto.align) {{
      %v = pto.vlds %x[%i] : !i32
      %positive = pto.vcmps %v, %c0_i32, %all, "gt" : !b32
      %kept = pto.vsqz %v, %positive : !i32
      %next = pto.vstur %tail, %kept, %out, "POST_UPDATE" : !pto.align
      scf.yield %next : !pto.align
    }}
    pto.vstar %end, %out
    pto.sprsti "AR", %count[%c1_i32]"""
    run(body, options=mode, x=x, out=out, count=count)
    assert_array_equal(out, padded(x[x > 0], 1024))
    assert count[1] == x[x > 0].nbytes


@both_modes
def test_sort_then_merge(mode):
    scores, records = random(128), [np.zeros(256, np.float32) for _ in range(2)]
    pointer = "!pto.ptr<f32, ub>"
    lists = "\n".join(f"%list{n} = pto.addptr %runs, %c{64 * n} : {pointer}" for n in range(4))
    body = f"""{lists}
    pto.vbitsort %runs, %scores, %ids, %c4
    pto.vmrgsort4 %out, %list0, %list1, %list2, %list3, %c{0x20_0020_0020_0020}_i64, %c{0xF01}_i64"""
    ids = np.arange(128, dtype=np.uint32)
    run(body, options=mode, scope=False, scores=scores, ids=ids, runs=records[0], out=records[1])
    assert_array_equal(records[1][::2], np.sort(scores)[::-1])
    assert_array_equal(records[1][1::2].view(np.uint32), np.argsort(-scores))


def test_a_merge_that_ends_early_says_how_far_it_got():
    first, second = (padded(np.float32(s), 8) for s in ([9, 0, 5, 0], [8, 0, 4, 0, 1, 0]))
    out, taken = np.full(16, -1, np.float32), np.zeros(16, np.int16)
    body = f"""pto.vmrgsort4 %out, %a, %b, %a, %a, %c{0x3_0002}_i64, %c{0x1301}_i64
    %n:4 = pto.get_vms4_sr : i16, i16, i16, i16
    pto.store_scalar %n#0, %taken[%c0]
    pto.store_scalar %n#1, %taken[%c1]"""
    run(body, scope=False, a=first, b=second, out=out, taken=taken)
    assert out[:8:2].tolist() == [9, 8, 5, -1]
    assert taken[:2].tolist() == [2, 1]


def test_wide_indices_gather_into_the_even_lanes():
    at = random(64, np.uint32, high=500)
    lines = "%halves = pto.castptr %src : !pto.ptr<ui16, ub>\n%i = pto.vlds %at[%c0] : !ui32"
    found = loaded(f"{lines}\n%r = pto.vgather2_bc %halves, %i, %all : !ui16", at=at)
    assert_array_equal(found.view(np.uint32), BYTES.view(np.uint16)[at])


@pytest.mark.parametrize(("bits", "dtype"), [(16, np.uint16), (32, np.uint32)])
def test_masks_are_stored_one_after_another_at_a_bit_for_each_lane(bits, dtype):
    out, pointer = np.zeros(32, dtype), f"!pto.ptr<ui{bits}, ub>"
    body = f"""%m = pto.pset_b{bits} "PAT_M3" : !b{bits}
    %n = pto.pset_b{bits} "PAT_VL5" : !b{bits}
    %t0 = pto.init_align : !pto.align
    %t1, %p1 = pto.pstu %t0, %m, %out : !pto.align, {pointer}
    %t2, %p2 = pto.pstu %t1, %n, %p1 : !pto.align, {pointer}
    pto.vstas %t2, %p2, %c0_i32"""
    run(body, out=out)
    lane = np.arange(2048 // bits)
    expected = np.packbits(np.r_[lane % 3 == 0, lane < 5], bitorder="little")
    assert_array_equal(out.view(np.uint8), padded(expected, out.nbytes))
