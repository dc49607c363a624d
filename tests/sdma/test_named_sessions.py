"""`!pto.comm_session`, whose kernel names its own channel, scratch and event id."""

import numpy as np
import pytest

import npusim
from tests.sdma.kernels import kernel, kinds, pattern, run, slices, targets
from tests.support import both_modes

TEMPLATE, SESSION = "!pto.comm_session_template<sdma>", "!pto.comm_session<sdma>"
SIZE = 512


def copy(target, clauses, before="", after="", blocks=1, **options):
    """Each block copies its own slice. Gives the result, the copy and each channel's tail."""
    text = kernel(
        f"%dst: !p, %src: !p, %template: {TEMPLATE}, %n: i64",
        slices(),
        "%at = arith.constant 4096 : i64 %tmp = pto.alloc_tile addr = %at : !scratch",
        before,
        f"%s = pto.session_init %template {clauses} : {TEMPLATE} -> {SESSION}",
        f"pto.sdma_gm_gm %to, %from, %n session(%s) : !p, !p, i64, {SESSION}",
        after,
    )
    workspace, dst = npusim.SdmaWorkspace(channels=3), np.zeros(blocks * SIZE, np.uint8)
    arguments = dst, pattern(dst.size), workspace.session_template(block_bytes=128), SIZE
    return run(text, target, *arguments, blocks=blocks, **options), dst, workspace.tails


@targets
@both_modes
@pytest.mark.parametrize(
    "clauses",
    ["channel(%block)", "scratch(%tmp) channel(%block) sync_id(3)", "sync_id(%i2) channel(%block)"],
)
def test_each_block_posts_to_the_channel_that_it_names(target, mode, clauses):
    result, dst, tails = copy(target, clauses, blocks=2, **mode)
    assert kinds(result) == []
    assert np.array_equal(dst, pattern(2 * SIZE))
    assert tails == [4, 4, 0]


@pytest.mark.parametrize(("clauses", "collides"), [("", True), ("sync_id(3)", False)])
def test_the_doorbell_takes_the_named_event_id(clauses, collides):
    held = [f"pto.{verb}_flag[<PIPE_S>, <PIPE_MTE3>, <EVENT_ID0>]" for verb in ("set", "wait")]
    result, _, _ = copy("a3", clauses, *held, check=False)
    assert ("event-collision" in kinds(result)) == collides


@pytest.mark.parametrize(("clauses", "word"), [("", 0), ("scratch(%tmp)", 4)])
def test_the_doorbell_is_staged_in_the_named_scratch(clauses, word):
    place = "%word = pto.castptr %at : i64 -> !pto.ptr<i32, ub>"
    clear = f"{place} pto.store_scalar %i0, %word[%c0] : !pto.ptr<i32, ub>, i32"
    show = """%tail = pto.load_scalar %word[%c0] : !pto.ptr<i32, ub> -> i32
    pto.print ins("%d", %tail : i32)"""
    result, _, _ = copy("a3", clauses, clear, show, check=False)
    assert int(result.output) == word


def test_a_scratch_tile_with_no_address_keeps_its_bytes_while_others_share_theirs():
    half = "!pto.tile_buf<vec, 1x24576xi32>"

    def filled(name):
        return f"""{name} = pto.alloc_tile : {half}
        pto.texpands ins(%i1 : i32) outs({name} : {half})"""

    text = kernel(
        f"%dst: !p, %src: !p, %template: {TEMPLATE}, %n: i64",
        f"%tmp = pto.alloc_tile : {half}",
        f"%s = pto.session_init %template scratch(%tmp) : {TEMPLATE} -> {SESSION}",
        filled("%first"),
        "pto.barrier <PIPE_ALL>",
        filled("%second"),
        "pto.barrier <PIPE_ALL>",
        f"pto.sdma_gm_gm %dst, %src, %n session(%s) : !p, !p, i64, {SESSION}",
        f"pto.tadds ins(%second, %i1 : {half}, i32) outs(%second : {half})",
    )
    template = npusim.SdmaWorkspace().session_template()
    assert kinds(run(text, "a3", np.zeros(SIZE, np.uint8), pattern(SIZE), template, SIZE)) == []


@pytest.mark.parametrize(
    ("clauses", "error", "words"),
    [
        ("queue(%i1)", npusim.UnsupportedError, "unknown clause 'queue'"),
        ("scratch(%dst)", npusim.InputError, "a tile or a pointer in UB"),
        ("channel(%tmp)", npusim.InputError, "with an integer"),
        ("channel(1) channel(2)", npusim.InputError, "once"),
        ("channel(3)", npusim.KernelError, "the workspace has 0 to 2"),
    ],
)
def test_a_wrong_clause_is_refused(clauses, error, words):
    with pytest.raises(error, match=words):
        copy("a5", clauses)
