import numpy as np
import pytest

from tests.pto.tracing.log import traced
from tests.pto.vector.kernels import text_of
from tests.support import both_modes

X = np.arange(1, 257, dtype=np.float32)
MASKS = '%m = pto.pge_b32 "PAT_VL8" : !b32\n%all = pto.pset_b32 "PAT_ALL" : !b32'
LOAD = f"{MASKS}\n%x = pto.vlds %src[%c0] : !f32\n%y = pto.vlds %src[%c64] : !f32"


def run(body, options=None, **more):
    arrays = {"src": X.copy(), "out": np.zeros(256, np.float32), **more}
    return traced(text_of(body, arrays), *arrays.values(), **options or {})


@both_modes
def test_a_loop_that_could_be_batched_reports_each_iteration(mode):
    body = f"""{MASKS}
    scf.for %i = %c0 to %c256 step %c8 {{
      %x = pto.vlds %src[%i] : !f32
      %y = pto.vadd %x, %x, %m : !f32
      pto.vsts %y, %out[%i], %m
    }}"""
    stores = run(body, mode | {"names": ["%i"]})["pto.vsts"]
    assert [(each.trips, each.visible["%i"]) for each in stores] == [
        ([n], 8 * n) for n in range(32)
    ]
    assert {each.instruction.depth for each in stores} == {1}
    (written,) = stores[3].instruction.results
    assert (written.addresses()[written.active()] == 16384 + 4 * np.arange(24, 32)).all()
    assert stores[3].results[0][:8].tolist() == (2 * X[24:32]).tolist()


@pytest.mark.parametrize(
    ("line", "lane", "expected"),
    [
        ("pto.vmul %x, %y, %m : !f32", 5, {"%x": [5], "%y": [5], "%m": [5]}),
        ("pto.vmul %x, %y, %m : !f32", 9, {"%m": [9]}),
        ("pto.vsel %x, %y, %m : !f32", 5, {"%x": [5], "%m": [5]}),
        ("pto.vsel %x, %y, %m : !f32", 9, {"%y": [9], "%m": [9]}),
        ('pto.vdup %x, %all {position = "HIGHEST"} : !f32', 9, {"%x": [63], "%all": [9]}),
        ('pto.vlds %src[%c0] {dist = "E2B_B32"} : !f32', 17, {"%src": [2]}),
    ],
)
def test_a_lane_needs_only_what_its_mask_and_distribution_choose(line, lane, expected):
    assert run(f"{LOAD}\n%r = {line}")[line.split()[0]][-1].depends(lane) == expected


def test_a_register_is_carried_round_a_loop():
    body = f"""{LOAD}
    %total = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %y) -> (!f32) {{
      %more = pto.vadd %sum, %x, %all : !f32
      scf.yield %more : !f32
    }}"""
    ends = run(body, {"names": ["%sum"]})["scf.yield"]
    assert [each.visible["%sum"][0] for each in ends] == [65, 66, 67]


def test_gathers_and_scatters_name_the_bytes_that_they_reach():
    indices = (np.arange(64, dtype=np.int32) + 4) // 2 * 3
    body = f"""{MASKS}
    %at = pto.vlds %indices[%c0] : !i32
    %r = pto.vgather2 %src, %at, %m : !f32
    pto.vscatter %r, %out, %at, %m"""
    log = run(body, indices=indices)
    (gather,), (scatter,) = log["pto.vgather2"], log["pto.vscatter"]
    assert gather.depends(2) == {"%src": [2], "%at": [2], "%m": [2]}
    assert gather.instruction.sources[0].addresses()[2] == 4 * indices[2]
    assert np.flatnonzero(scatter.instruction.results[0].active()).tolist() == [1, 3, 5, 7]


def test_the_tail_of_an_unaligned_stream_waits_in_its_state():
    body = f"""{LOAD}
    %empty = pto.init_align : !pto.align
    %tail = pto.vstus %empty, %c10_i32, %x, %out : !pto.align
    pto.vstar %tail, %out"""
    log = run(body)
    assert log["pto.vstus"][0].depends(0, 4) == {"%x": [8, 9]}
    assert log["pto.vstar"][0].depends(1) == {"%tail": [4, 5, 6, 7]}


def test_an_op_that_reads_before_the_scope_ends_is_seen_to_get_the_old_values():
    body = f"""{LOAD}
    pto.vsts %x, %out[%c0], %all"""
    arrays = {"out": np.full(256, 7, np.float32), "src": X.copy()}
    early = "\n".join(
        f'pto.{v}_flag["PIPE_MTE2", "PIPE_MTE3", "EVENT_ID0"]' for v in ("set", "wait")
    )
    text = text_of(body, arrays).replace("pto.barrier <PIPE_ALL>", early)
    log = traced(text, *arrays.values(), timing=True)
    assert (arrays["out"] == 7).all()
    order = [each.instruction.site.name for each in log.entries]
    assert order.index("pto.vsts") < order.index("pto.mte_ub_gm")
