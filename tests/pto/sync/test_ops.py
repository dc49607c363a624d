"""Flags, buffer ids and sync between cores carry data safely, in every spelling."""

import numpy as np
import pytest

import npusim
from tests.pto.sync.kernels import Sketch, lines, sections
from tests.support import both_modes


def assert_copies(body, target="a5", parts=1, **options):
    sketch = Sketch(body, target)
    assert not sketch.problems(**options)
    np.testing.assert_array_equal(sketch.y[:parts], sketch.x[:parts])
    return sketch


@pytest.mark.parametrize(
    "sync",
    [
        'pto.set_flag["PIPE_MTE2", "PIPE_MTE3", "EVENT_ID3"]\nwait MTE2 MTE3 3',
        "pto.set_flag_dyn [#pto.pipe<PIPE_MTE2>, #pto.pipe<PIPE_MTE3>, %c3]\nwait MTE2 MTE3 3",
        "set MTE2 MTE3 3\npto.wait_flag_dyn [#pto.pipe<PIPE_MTE2>, #pto.pipe<PIPE_MTE3>, %c3]",
        "pto.record_event [#pto.pipe_event_type<TLOAD>, #pto.pipe_event_type<TSTORE_VEC>, #pto.event<EVENT_ID0>]\n"
        "pto.wait_event [#pto.sync_op_type<TLOAD>, #pto.sync_op_type<TSTORE_VEC>, <EVENT_ID0>]",
        '"pto.set_flag"() {src_pipe = #pto.pipe<PIPE_MTE2>, dst_pipe = #pto.pipe<PIPE_MTE3>, event_id = #pto.event<EVENT_ID0>} : () -> ()\nwait MTE2 MTE3 0',
        "flag MTE2 S",
        "flag MTE2 MTE4\nflag MTE4 V2\nflag V2 MTE3",
        'pto.pipe_barrier "PIPE_ALL"',
        "flag MTE2 V\nflag V MTE3",
        "pto.barrier #pto.pipe<PIPE_ALL>",
        "pto.fence.barrier_all #pto.fence_scope<gm>",
        "pto.tsync ins(%a : !tile)",
    ],
)
def test_each_form_orders_a_store_after_a_load(sync):
    assert_copies(f"load a x 0\n{sync}\nstore a y 0")


@pytest.mark.parametrize(
    "sync", ["barrier MTE2", "pto.barrier_sync [<TSTORE_VEC>]", 'pto.dsb "ALL"', "flag MTE3 MTE2"]
)
def test_these_do_not(sync):
    sketch = Sketch(f"load a x 0\n{sync}\nstore a y 0")
    assert [finding.kind for finding in sketch.problems()] == ["race"]
    assert not sketch.y.any()


@pytest.mark.parametrize(
    ("get", "release"),
    [
        ("get MTE2 5", "rls MTE2 5"),
        (
            "pto.get_buf[#pto.pipe_event_type<TLOAD>, 5]",
            "pto.rls_buf[#pto.pipe_event_type<TLOAD>, 5]",
        ),
        ('pto.get_buf_dyn "PIPE_MTE2", %c5, 0', 'pto.rls_buf_dyn "PIPE_MTE2", %c5, 0'),
    ],
)
def test_a_buffer_id_passes_a_tile_back_and_forth(get, release):
    body = f"repeat 4 {{\n{get}\nload a x %i\n{release}\nget MTE3 5\nstore a y %i\nrls MTE3 5\n}}"
    assert_copies(body, parts=4)


def test_in_mode_1_the_release_waits_and_the_get_does_not():
    body = """get MTE2 0\nload a x 0\nrls MTE2 0
        pto.get_buf "PIPE_V", 0, 1\n{}\npto.rls_buf "PIPE_V", 0, 1
        get MTE3 0\nstore a y 0\nrls MTE3 0"""
    assert_copies(body.format("fill b"))
    assert [each.kind for each in Sketch(body.format("add b a a")).problems()] == ["race"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("set V MTE2 8", "event id is 8"),
        ("pto.set_flag_dyn [<PIPE_V>, <PIPE_MTE2>, %c9]", "event id is 9"),
        ("get V 32", "buffer id is 32"),
        ("rls V 3", "does not hold"),
        ("pto.sync.set <PIPE_MTE3>, %c40", "id is 40"),
        ("set ALL V 0", "needs one pipe"),
        ("barrier S", "no barrier"),
    ],
)
def test_misuse_is_invalid_at_its_line(body, words):
    sketch = Sketch(f"{body}  // here")
    with pytest.raises(npusim.KernelError, match=words) as caught:
        sketch.run(check=True)
    assert caught.value.findings[0].locations[0].line == sketch.marked("here")[0]


EXCHANGE = """
    load a x %block\nflag MTE2 MTE3
    %own = arith.addi %block, %c8 : index
    store a y %own
    {}
    %other = arith.subi %c11, %block : index
    %mirror = arith.subi %c3, %block : index
    load b y %other\nflag MTE2 MTE3\nstore b y %mirror
"""
OLD_SOFT = "pto.syncall(%words, %c, %i4 : !pto.ptr<i32>, !tile, i32) mode = #pto.sync_all_mode<soft>, core_type = #pto.sync_core_type<aiv_only>"


@pytest.mark.parametrize("target", ["a3", "a5"])
@pytest.mark.parametrize(
    "sync",
    [
        "hard aiv_only",
        "soft aiv_only",
        "soft aiv_only\nsoft aiv_only",
        OLD_SOFT,
        "pto.set_cross_block <PIPE_MTE3>, 2\npto.wait_cross_block <PIPE_MTE2>, 2",
        "pto.sync.set <PIPE_MTE3>, %c2 {ffts_mode = 0 : i32}\npto.sync.wait <PIPE_MTE2>, %c2",
    ],
)
def test_blocks_exchange_tiles_across_a_barrier(sync, target):
    assert_copies(EXCHANGE.format(sync), target, parts=4, blocks=4)
    sketch = Sketch(EXCHANGE.format(sync), target)
    sketch.run(blocks=4, check=True)
    np.testing.assert_array_equal(sketch.y[:4], sketch.x[:4])


@both_modes
@pytest.mark.parametrize(("kind", "cores"), [("aiv_only", 4), ("aic_only", 2), ("mix", 6)])
def test_only_the_named_kind_takes_part(kind, cores, mode):
    sketch = Sketch(sections("", "") + f"\nsoft {kind}\nhard {kind}")
    sketch.run(blocks=2, check=True, **mode)
    assert sketch.words[0] == cores


SWAP = """
    load a x %sub\nflag MTE2 MTE3
    %own = arith.addi %sub, %c8 : index
    store a y %own
    {}
    %other = arith.subi %c9, %sub : index
    %mirror = arith.subi %c1, %sub : index
    load b y %other\nflag MTE2 MTE3\nstore b y %mirror
"""
UP_AND_DOWN = "pto.sync.set <PIPE_MTE3>, 1\npto.sync.wait <PIPE_MTE2>, 2"
INTRA = "pto.set_intra_block <PIPE_MTE3>, 1\npto.wait_intra_block <PIPE_MTE2>, 2"
RELAY = "{0} <PIPE_FIX>, 1\n{0} <PIPE_FIX>, 17\n{1} <PIPE_FIX>, 2\n{1} <PIPE_FIX>, 18"
SET_CORE, WAIT_DEV = (
    f"pto.{name} %w0, %w{{}} : i64, i64" for name in ("set_cross_core", "wait_flag_dev")
)
SET_INTRA = "pto.set_intra_block %w0, %w{} : i64, i64"
WAIT_INTRA = 'pto.wait_intra_core "PIPE_MTE2", %w{} : i64, i64'
MANUAL_RELAY = [f"pto.wait_intra_core %w0, %w{n} : i64, i64" for n in (1, 17)] + [
    SET_INTRA.format(n) for n in (2, 18)
]


@pytest.mark.parametrize(
    ("target", "cube", "vector"),
    [
        ("a3", "", "pto.sync.set <PIPE_MTE3>, 1 {ffts_mode = 1 : i32}\npto.sync.wait <PIPE_V>, 1"),
        ("a3", "pto.sync.wait <PIPE_M>, 1\npto.sync.set <PIPE_FIX>, 2", UP_AND_DOWN),
        ("a5", "pto.sync.wait <PIPE_FIX>, 1\npto.sync.set <PIPE_FIX>, 2", UP_AND_DOWN),
        ("a3", "pto.wait_intra_block <PIPE_FIX>, 1\npto.set_intra_block <PIPE_FIX>, 2", INTRA),
        ("a5", RELAY.format("pto.wait_intra_block", "pto.set_intra_block"), INTRA),
        ("a5", RELAY.format("pto.sync.wait", "pto.sync.set"), UP_AND_DOWN),
        ("a5", "hard mix", "hard mix"),
        (
            "a3",
            f"{WAIT_DEV.format(1)}\n{SET_CORE.format(2)}",
            f"{SET_CORE.format(1)}\n{WAIT_DEV.format(2)}",
        ),
        ("a5", "\n".join(MANUAL_RELAY), f"{SET_INTRA.format(1)}\n{WAIT_INTRA.format(2)}"),
    ],
)
def test_the_vector_cores_of_a_block_swap_tiles(target, cube, vector):
    assert_copies(sections(cube, SWAP.format(vector)), target, parts=2)


def test_the_manuals_spellings_are_not_the_dialects():
    (finding,) = Sketch(SET_CORE.format(1), "a3").load().check()
    assert (finding.kind, finding.severity) == ("illegal", "error")
    assert "use pto.sync.set" in finding.message


PRIMED_TWICE = "set MTE2 MTE3 0  // one\nload a x 0\nset MTE2 MTE3 0  // two\nwait MTE2 MTE3 0\nstore a y 0\nwait MTE2 MTE3 0"


@both_modes
def test_a_flag_that_is_set_twice_ends_a_wait_too_early(mode):
    sketch = Sketch(PRIMED_TWICE)
    (finding,) = sketch.run(**mode).findings
    assert (finding.severity, lines(finding)) == ("warning", sketch.marked("two", "one"))
    assert sketch.y.any() != bool(mode)
    assert {(each.kind, each.severity) for each in sketch.problems()} == {
        ("invalid", "error"),
        ("race", "error"),
    }


def test_on_a5_a_cross_core_wait_holds_only_its_pipe():
    body = sections(
        "",
        SWAP.format("pto.sync.set <PIPE_MTE3>, 1 {ffts_mode = 1 : i32}\npto.sync.wait <PIPE_V>, 1"),
    )
    assert "race" in {finding.kind for finding in Sketch(body, "a5").problems()}


def test_each_core_knows_its_place():
    body = """
        %blocks = pto.get_block_num
        %subs = pto.get_subblock_num
        %before = arith.muli %block_i64, %subs : i64
        %n = arith.addi %before, %sub_i64 : i64
        %at = arith.index_cast %n : i64 to index
        %sum = arith.addi %n, %blocks : i64
        %value = arith.trunci %sum : i64 to i32
        pto.store_scalar %value, %words[%at] : !pto.ptr<i32>, i32"""
    sketch = Sketch(sections("", body))
    sketch.run(blocks=3)
    assert sketch.words[:7].tolist() == [3, 4, 5, 6, 7, 8, 0]
