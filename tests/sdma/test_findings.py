"""Each mistake that hardware keeps silent about, beside a twin without it."""

import numpy as np
import pytest

import npusim
from tests.sdma.kernels import (
    COPY,
    by_hand,
    drain,
    init,
    kernel,
    kinds,
    on_rank,
    pattern,
    post,
    run,
    session,
    slices,
    targets,
    tile_level,
    transfer,
    view,
    view_type,
    wait,
)
from tests.support import both_modes, line_of, load_text

SANITIZE = {"sanitize": True}
VIEW = view_type([256])
TILE = "%tile = pto.alloc_tile addr = %at : !scratch"


def copy(text, target, size=1024, template=None, **options):
    template = npusim.SdmaWorkspace().session_template() if template is None else template
    buffers = np.zeros(4 * size, np.uint8), pattern(4 * size)
    return run(text, target, *buffers, template, size, check=False, **options)


def copy_views(text, target, workspace=None, **options):
    workspace = npusim.SdmaWorkspace() if workspace is None else workspace
    buffers = np.zeros(4096, np.uint8), pattern(4096)
    return run(text, target, *buffers, workspace, check=False, **options)


def lines(result):
    return [where.line for where in result.errors[0].locations]


@targets
@both_modes
def test_a_ring_holds_one_entry_less_than_its_depth(target, mode):
    text = kernel(COPY, init(), post(attributes="block_bytes = 64 : i64"))
    fits, overruns = (
        copy(text, target, 64 * count, npusim.SdmaWorkspace(depth=16).session_template(), **mode)
        for count in (15, 16)
    )
    assert (kinds(fits), kinds(overruns)) == ([], ["queue-overrun"])
    assert lines(overruns) == [line_of(text, "sdma_gm_gm")]


@targets
def test_posts_can_outrun_the_engine_unless_they_wait(target):
    def loop(*body):
        text = kernel(COPY, init("handle"), "scf.for %k = %c0 to %c12 step %c1 {", *body, "}")
        template = npusim.SdmaWorkspace(depth=8).session_template(block_bytes=256)
        return kinds(copy(text, target, template=template, timing=True))

    assert loop(post("handle")) == ["queue-overrun"]
    assert loop(post("handle"), drain()) == []


@targets
@both_modes
def test_an_entry_that_is_never_rung(target, mode):
    assert kinds(copy(by_hand(target, doorbell="none"), target, **mode)) == ["never-rung"]
    assert kinds(copy(by_hand(target), target, **mode)) == []


@both_modes
def test_the_ways_to_get_an_a3_doorbell_wrong(mode):
    rounded_down = by_hand("a3").replace("{vpto.byte_granular}", "")
    assert kinds(copy(rounded_down, "a3", **mode)) == ["never-rung"]
    assert "faults an A2 or A3 card" in str(copy(by_hand("a3", doorbell="scalar"), "a3").errors[0])
    with pytest.raises(npusim.KernelError, match="st_dev needs A5"):
        copy(by_hand("a3", doorbell="st_dev"), "a3", **mode)


@targets
def test_an_entry_that_is_still_in_the_cache(target):
    result = copy(by_hand(target, flush=False), target, **SANITIZE)
    assert sum("still be in its core's cache" in each.message for each in result.findings) == 1


def test_a_block_too_long_for_an_entry():
    template = npusim.SdmaWorkspace().session_template(block_bytes=1 << 32)
    with pytest.raises(npusim.KernelError, match="32-bit length"):
        run(kernel(COPY, init(), post()), "a5", pattern(8), pattern(8), template, 1 << 32)


def test_a_doorbell_past_the_last_entry():
    text = by_hand("a5").replace("arith.addi %tail, %i1", "arith.addi %tail, %i2")
    assert "entry 1 of SDMA channel 0 has the type 0" in str(copy(text, "a5").errors[0])


@targets
@both_modes
def test_two_cores_on_one_channel(target, mode):
    posting = post(operands="%to, %from, %n")
    shared = kernel(COPY, slices(), init(), posting)
    own = kernel(COPY, slices(), init(), "pto.struct_set %s[4], %channel : !struct, i32", posting)
    assert kinds(copy(shared, target, blocks=2, sanitize=bool(mode))) == ["shared-channel"]
    assert kinds(copy(own, target, blocks=2, **mode)) == []


@targets
@both_modes
def test_cores_may_take_turns_on_a_channel(target, mode):
    def turn(block):
        condition = f"%is{block} = arith.cmpi eq, %block, %l{block} : i64"
        return f"{condition} scf.if %is{block} {{ {post(operands='%to, %from, %n')} }}"

    meet = (
        "pto.syncall() mode = #pto.sync_all_mode<hard>, core_type = #pto.sync_core_type<aiv_only>"
    )
    text = kernel(COPY, slices(), init(), turn(0), meet, turn(1))
    assert kinds(copy(text, target, blocks=2, **mode)) == []


@targets
@pytest.mark.parametrize(
    "use",
    [
        f"pto.tload ins(%to : {VIEW}) outs(%tile : !scratch)",
        f"pto.tstore ins(%tile : !scratch) outs(%from : {VIEW})",
    ],
    ids=["destination read", "source changed"],
)
def test_a_buffer_is_used_before_completion(target, use):
    head = "%at = arith.constant 256 : i64", TILE, session(), transfer("tget", 256)
    early, late = tile_level(256, *head, use, wait()), tile_level(256, *head, wait(), use)
    options = {"sanitize": True, "suppress": ["uninitialized"]}
    result = copy_views(early, target, **options)
    assert kinds(result) == ["race"]
    assert "SDMA transfer" in result.errors[0].message
    assert set(lines(result)) == {line_of(early, use), line_of(early, "tget_async")}
    assert kinds(copy_views(late, target, **options)) == []


WORDS = "%words = pto.castptr %dst : !p -> !p32"
EARLY_READS = {
    "cached": "%got = pto.load_scalar %words[%c0] : !p32 -> i32",
    "uncached": "%got = pto.ld_dev %words[%c0] : !p32 -> i32",
    "in a counted loop": """%end = scf.while (%k = %c0) : (index) -> index {
        %more = arith.cmpi slt, %k, %c4 : index scf.condition(%more) %k : index
      } do { ^bb0(%j: index):
        %got = pto.ld_dev %words[%j] : !p32 -> i32
        %next = arith.addi %j, %c1 : index scf.yield %next : index }""",
}


@targets
@pytest.mark.parametrize("read", EARLY_READS.values(), ids=EARLY_READS)
def test_a_scalar_read_of_the_destination_has_to_wait(target, read):
    early, late = (
        kernel(COPY, WORDS, init("handle"), post("handle"), *rest)
        for rest in ([read, drain()], [drain(), read])
    )
    result = copy(early, target, **SANITIZE)
    assert [each.kind for each in result.errors] == ["race"]
    assert set(lines(result)) == {line_of(early, "%got"), line_of(early, "sdma_gm_gm")}
    assert kinds(copy(late, target, **SANITIZE)) == []


@targets
def test_a_kernel_may_poll_the_destination_itself(target):
    spin = f"""scf.while : () -> () {{ {EARLY_READS["uncached"]}
        %empty = arith.cmpi eq, %got, %i0 : i32 scf.condition(%empty) }} do {{ scf.yield }}"""
    assert kinds(copy(kernel(COPY, WORDS, init(), post(), spin), target, **SANITIZE)) == []


@targets
def test_a_post_does_not_wait_for_the_store_to_its_source(target):
    def found(between):
        fill = f"pto.tstore ins(%tile : !scratch) outs(%from : {VIEW})"
        head = "%at = arith.constant 256 : i64", TILE, view("from", "%src", [256])
        text = kernel(COPY, *head, fill, between, init(), post())
        return kinds(copy(text, target, suppress=["uninitialized"], **SANITIZE))

    assert (found(""), found("pto.barrier <PIPE_ALL>")) == (["race"], [])


IDLE = "%long = arith.constant 50000 : index scf.for %k = %c0 to %long step %c1 { }"
"""Takes far longer than a transfer or a signal does."""


@targets
@pytest.mark.parametrize(("event", "expected"), [("%older", ["race"]), ("%e", [])])
def test_a_wait_for_an_older_event_is_a_race_however_late_it_comes(target, event, expected):
    head = "%at = arith.constant 256 : i64", TILE, session()
    posts = transfer("tget", 256, "%older"), transfer("tget", 256)
    use = f"pto.tload ins(%to : {VIEW}) outs(%tile : !scratch)"
    text = tile_level(256, *head, *posts, IDLE, wait(event), use)
    assert kinds(copy_views(text, target, **SANITIZE)) == expected


@pytest.mark.parametrize(("count", "expected"), [(None, ["race"]), (1, ["race"]), (2, [])])
def test_a_signal_orders_only_the_updates_that_its_wait_needs(count, expected):
    signal = view_type([1], "i32")
    notify = (
        f"pto.comm.tnotify(%signal, %i1 : {signal}, i32) {{notifyOp = #pto<notify_op atomic_add>}}"
    )
    await_ = f"pto.comm.twait(%signal, %i{count} : {signal}, i32) {{cmp = #pto<wait_cmp ge>}}"
    text = kernel(
        "%data: !p32, %word: !p32, %rank: i32",
        view("signal", "%word", [1], "i32"),
        on_rank(0, notify, "pto.st_dev %i1, %data[%c0] : !p32, i32", notify),
        on_rank(1, IDLE, await_ if count else notify, "pto.st_dev %i2, %data[%c0] : !p32, i32"),
    )
    data, word = (npusim.Window(np.zeros((2, 1), np.int32)).on(1) for _ in range(2))
    assert (
        kinds(run(text, "a5", data, word, npusim.RankIndex(), check=False, **SANITIZE)) == expected
    )


@both_modes
def test_ranks_that_wait_for_each_other_are_one_hang(mode):
    signal = view_type([2], "i32")
    waits = [
        f"pto.comm.twait(%signal, %i{count} : {signal}, i32) {{cmp = #pto<wait_cmp ge>}}"
        for count in (5, 6)
    ]
    head = view("signal", "%words", [2], "i32")
    text = kernel("%words: !p32, %rank: i32", head, on_rank(0, waits[0]), on_rank(1, waits[1]))
    words = npusim.Window(np.array([[7, 4]] * 2, np.int32))
    result = run(text, "a3", words, npusim.RankIndex(), check=False, **mode)
    assert kinds(result) == ["deadlock"]
    assert lines(result) == [line_of(text, each) for each in waits]
    assert "word 1 holds 4" in result.errors[0].message


@targets
def test_diff_sees_a_destination_read_too_early(target):
    read = """%word = pto.castptr %dst : !p -> !p32
    %value = pto.ld_dev %word[%c0] : !p32 -> i32
    pto.store_scalar %value, %out[%c0] : !p32, i32"""
    workspace = npusim.SdmaWorkspace(channels=1)
    args = np.zeros(64, np.uint8), pattern(64), workspace.session_template(), 64, np.zeros(1, "i4")
    for waiting, expected in (("", ["diff"]), (drain(), [])):
        text = kernel(COPY + ", %out: !p32", init("handle"), post("handle"), waiting, read)
        assert kinds(npusim.diff(load_text(text, target), *args, check=False)) == expected
    assert workspace.tails == [0]


def test_two_channels_share_the_scratch_word_on_a3():
    def posts(channel):
        other = post(attributes=f"channel_idx = {channel} : i64", operands="%to, %src, %n")
        skip = "%far = arith.constant 2048 : index %to = pto.addptr %dst, %far : !p -> !p"
        return kinds(copy(kernel(COPY, init(), post(), skip, other), "a3", **SANITIZE))

    assert (posts(1), posts(0)) == (["race"], [])


@targets
@both_modes
def test_scratch_that_overlaps_a_live_tile(target, mode):
    text = kernel(
        COPY,
        "%at = arith.constant 0 : i64",
        TILE,
        view("data", "%src", [256]),
        f"pto.tload ins(%data : {VIEW}) outs(%tile : !scratch)",
        "pto.barrier <PIPE_ALL>",
        init(),
        post(attributes="soft_put"),
        "pto.barrier <PIPE_ALL>",
        f"pto.tstore ins(%tile : !scratch) outs(%data : {VIEW})",
    )
    result = copy(text, target, **mode)
    assert kinds(result) == ["scratch-collision"]
    assert lines(result) == [line_of(text, "tstore"), line_of(text, "sdma_gm_gm")]
    apart = npusim.SdmaWorkspace().session_template(scratch=256)
    assert kinds(copy(text, target, template=apart, **mode)) == []


@both_modes
@pytest.mark.parametrize(("target", "pipes"), [("a3", ("S", "MTE3")), ("a5", ("MTE3", "MTE2"))])
def test_a_sync_id_that_the_kernel_holds(target, pipes, mode):
    flag = "[<PIPE_{}>, <PIPE_{}>, <EVENT_ID0>]".format(*pipes)
    posting = post(attributes="soft_put")
    text = kernel(COPY, init(), f"pto.set_flag{flag}", posting, f"pto.wait_flag{flag}")
    result = copy(text, target, **mode)
    assert "event-collision" in kinds(result)
    apart = npusim.SdmaWorkspace().session_template(sync_id=1)
    assert kinds(copy(text, target, template=apart, **mode)) == []


@both_modes
@pytest.mark.parametrize(
    ("field", "value", "severity", "words"),
    [
        (0, "%l0 : !struct, i64", "error", "context is 0x0"),
        (1, "%l4 : !struct, i64", "error", "scratch is at 4"),
        (2, "%i2 : !struct, i32", "warning", "4 bytes of a scratch of 2"),
        (3, "%i8 : !struct, i32", "error", "sync id is 8"),
        (4, "%i8 : !struct, i32", "error", "channel is 8"),
        (6, "%l12 : !struct, i64", "warning", "block of 12 bytes"),
        (11, "%i0 : !struct, i32", "warning", "not marked"),
    ],
)
def test_an_invalid_template(mode, field, value, severity, words):
    text = kernel(COPY, init(), f"pto.struct_set %s[{field}], {value}", post())
    (finding,) = copy(text, "a3", 64, **mode).findings
    assert (finding.kind, finding.severity) == ("invalid-template", severity)
    assert words in finding.message


@targets
def test_a_template_that_nobody_filled_in(target):
    text = kernel(COPY, init(), post())
    assert set(kinds(copy(text, target, template=np.zeros(104, np.uint8)))) == {"invalid-template"}
    assert kinds(copy(text, target)) == []


@targets
@both_modes
@pytest.mark.parametrize(
    ("bad", "good", "words"),
    [
        ("block_bytes = 64 : i64", "block_bytes = 128 : i64", "17 entries of a ring of 16"),
        ("channel_group_idx = 2 : i64", "channel_group_idx = 1 : i64", "has 2 channels"),
    ],
)
def test_a_failed_post_whose_wait_returns_true(target, mode, bad, good, words):
    keep = "%word = arith.extui %done : i1 to i32  pto.store_scalar %word, %out[%c0] : !p32, i32"
    for attributes, expected in ((bad, ["failed-post"]), (good, [])):
        body = session(attributes), transfer("tget", 1024), wait(), keep
        dst, out = np.zeros(1024, np.uint8), np.zeros(1, np.int32)
        args = dst, pattern(1024), npusim.SdmaWorkspace(2, depth=16), out
        result = run(
            tile_level(1024, *body, more=", %out: !p32"), target, *args, check=False, **mode
        )
        assert (kinds(result), out[0], dst.any()) == (expected, 1, not expected)
        assert all(words in finding.message for finding in result.errors)


@both_modes
def test_a5_cannot_write_to_a_peer_without_soft_put(mode):
    def put(target, attributes=""):
        window = npusim.Window(np.zeros((2, 64), np.uint8))
        args = window.on(1), pattern(64), npusim.SdmaWorkspace().session_template(), 64
        text = kernel(COPY, init(), post(attributes=attributes))
        return kinds(run(text, target, *args, check=False, **mode))

    assert (put("a5"), put("a5", "soft_put"), put("a3")) == (["remote-write"], [], [])


@targets
@both_modes
def test_a_wait_that_can_never_finish_shows_the_queue(target, mode):
    text = by_hand(target, drain("2"), doorbell="none")
    result = copy(text, target, **mode)
    assert kinds(result) == ["deadlock", "never-rung"]
    spin = line_of(text, "scf.while")
    assert lines(result) == [spin, spin + 1]  # the loop, and the read that it repeats
    queues = result.errors[0].tables[-1]
    assert dict(zip(queues.columns, *queues.rows, strict=True)) == {
        "channel": "SDMA channel 0",
        "head": 0,
        "doorbell": 0,
        "tail": 1,
        "not rung": 1,
    }


@targets
def test_a_second_session_on_a_group_has_a_stale_tail(target):
    first = session(name="%t"), session(), transfer("tget", 256, "%early", "%to, %from, %t")
    text = tile_level(256, *first, transfer("tget", 256), wait())
    result = copy_views(text, target, **SANITIZE)
    assert kinds(result) == ["shared-channel"]
    assert lines(result) == [line_of(text, "%e = "), line_of(text, "%early = ")]


@targets
def test_a_session_that_is_built_after_the_last_has_finished_may_take_its_group(target):
    first = session(name="%t"), transfer("tget", 256, "%early", "%to, %from, %t")
    first += (wait("%early", "%over").replace("%s", "%t"),)
    text = tile_level(256, *first, session(), transfer("tget", 256), wait())
    assert kinds(copy_views(text, target, **SANITIZE)) == []


@pytest.mark.parametrize(
    ("target", "layout", "doorbell"), [("a3", "a5", "mte3"), ("a5", "a3", "st_dev")]
)
def test_an_entry_of_the_other_generation(target, layout, doorbell):
    (finding,) = copy(by_hand(layout, doorbell=doorbell), target).findings
    assert "is laid out for" in finding.message
    assert layout.upper() in finding.message


def test_a_doorbell_that_is_rung_through_the_cache():
    text = by_hand("a5", doorbell="scalar").replace("%registers[%c2]", "%registers[%c0]")
    (finding,) = copy(text, "a5").findings
    assert (finding.kind, finding.severity) == ("never-rung", "warning")
