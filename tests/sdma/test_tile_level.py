"""Sessions, events, prefetches, staged copies, signals and collectives."""

import numpy as np
import pytest

import npusim
from tests.sdma.kernels import (
    kernel,
    kinds,
    on_rank,
    pattern,
    run,
    session,
    targets,
    tile_level,
    transfer,
    view,
    view_type,
    wait,
)
from tests.support import both_modes, line_of

checked_modes = pytest.mark.parametrize("mode", [{}, {"sanitize": True}], ids=["plain", "checked"])
FLOATS = "!pto.ptr<f32, gm>"
SIGNAL = view_type([1], "i32")


@targets
@checked_modes
@pytest.mark.parametrize("verb", ["tget", "tput"])
def test_blocks_are_dealt_out_to_the_queues(target, mode, verb):
    attributes = "block_bytes = 256 : i64, queue_num = 2 : i32, channel_group_idx = 1 : i64"
    text = tile_level(1100, session(attributes), transfer(verb, 1100), wait())
    dst, workspace = np.zeros(1100, np.uint8), npusim.SdmaWorkspace(channels=4)
    assert not kinds(run(text, target, dst, pattern(1100), workspace, **mode))
    assert np.array_equal(dst, pattern(1100))
    through_ub = (target, verb) == ("a5", "tput")
    assert workspace.tails == ([0] * 4 if through_ub else [0, 0, 3 + 1, 2 + 1])


def test_the_offset_shifts_both_ends():
    text = tile_level(64, session("comm_block_offset = 128 : i64"), transfer("tget", 64))
    dst = np.zeros(256, np.uint8)
    run(text, "a3", dst, pattern(256), npusim.SdmaWorkspace())
    assert np.array_equal(dst, pattern(256) * (np.arange(256) // 64 == 2))


@checked_modes
def test_more_posts_than_there_are_ids(mode):
    loop = "%many = arith.constant 70 : index scf.for %k = %c0 to %many step %c1 {"
    text, workspace = (
        tile_level(64, session(), loop, transfer("tget", 64), "}"),
        npusim.SdmaWorkspace(1),
    )
    assert not kinds(run(text, "a3", np.zeros(64, np.uint8), pattern(64), workspace, **mode))
    assert workspace.tails == [140]


@targets
def test_testing_an_event_does_not_wait_but_a_loop_of_tests_does(target):
    test = "pto.comm.test_async_event(%e, %s : !event, !session) -> i1"
    body = f"""%at_once = {test}
    %word = arith.extui %at_once : i1 to i32
    pto.store_scalar %word, %out[%c0] : !p32, i32
    %true = arith.constant true
    scf.while : () -> () {{
      %over = {test}
      %busy = arith.xori %over, %true : i1
      scf.condition(%busy)
    }} do {{ scf.yield }}
    %words = pto.castptr %dst : !p -> !p32
    %first = pto.ld_dev %words[%c0] : !p32 -> i32
    pto.store_scalar %first, %out[%c1] : !p32, i32"""
    text, out = (
        tile_level(64, session(), transfer("tget", 64), body, more=", %out: !p32"),
        np.ones(2, "i4"),
    )
    args = np.zeros(64, np.uint8), pattern(64), npusim.SdmaWorkspace(), out
    assert not kinds(run(text, target, *args, sanitize=True))
    assert out.tolist() == [0, pattern(4).view("i4")[0]]


@targets
def test_a_prefetch_changes_no_data_and_speeds_up_a_later_load(target):
    size, tile = 65536, "!pto.tile_buf<vec, 1x65536xi8>"
    prefetch = f"""%context = pto.make_prefetch_async_context(%workspace : !p) -> !context
    %s = pto.get_prefetch_async_session %context : !context -> !session
    %e = pto.tprefetch_async(%from, %context : {view_type([size])}, !context) -> !event
    {wait()}"""
    load = f"""%tile = pto.alloc_tile addr = %l0 : {tile}
    pto.tload ins(%from : {view_type([size])}) outs(%tile : {tile})"""
    cycles, src = [], pattern(2 << 20)
    for body in ([load], [prefetch, load]):
        args = np.zeros(size, np.uint8), src, npusim.SdmaWorkspace(1)
        result = run(tile_level(size, *body), target, *args, trace=True, sanitize=True)
        cycles += [span.end - span.start for span in result.timeline if span.name == "pto.tload"]
        assert not kinds(result)
    assert cycles[1] < 0.8 * cycles[0]
    assert np.array_equal(src, pattern(2 << 20))


def stages(count, rows=2, cols=8, valid="valid=?x?"):
    """Tiles `%t0`..., their names and their types."""
    type = f"!pto.tile_buf<vec, {rows}x{cols}xf32, {valid}>".replace(", >", ">")
    sizes = f"valid_row = %c{rows} valid_col = %c{cols}" if valid else ""
    lines = [f"%t{n} = pto.alloc_tile {sizes} : {type}" for n in range(count)]
    return "\n".join(lines), [f"%t{n}" for n in range(count)], [type] * count


def floats(*shape, seed=0):
    return np.random.default_rng(seed).integers(-9, 9, shape).astype(np.float32)


def staged_copy(verb, tiles, attributes="", **keywords):
    allocations, names, types = stages(tiles, **keywords)
    type = view_type([2, 5, 19], "f32")
    return kernel(
        f"%dst: {FLOATS}, %src: {FLOATS}",
        view("to", "%dst", [2, 5, 19], "f32", [120, 24, 1]),
        view("from", "%src", [2, 5, 19], "f32"),
        allocations,
        f"pto.comm.{verb}(%to, %from, buf({', '.join(names)}) : {type}, {type}, {', '.join(types)}) {attributes}",
    )


@targets
@checked_modes
@pytest.mark.parametrize("tiles", [1, 2])
@pytest.mark.parametrize("verb", ["tget", "tput", "tput atomic"])
def test_a_staged_copy_in_ragged_chunks(target, mode, tiles, verb):
    verb, _, adds = verb.partition(" ")
    text = staged_copy(verb, tiles, "{atomicType = #pto<atomic_type atomic_add>}" * bool(adds))
    dst, src = floats(2, 5, 24), floats(2, 5, 19, seed=1)
    want = dst.copy()
    want[..., :19] = src + want[..., :19] * bool(adds)
    assert not kinds(run(text, target, dst, src, sync="explicit", **mode))
    assert np.array_equal(dst, want)


def test_two_tiles_overlap_loads_with_stores():
    args = floats(2, 5, 24), floats(2, 5, 19)
    one, two = (run(staged_copy("tget", n), "a3", *args, timing=True) for n in (1, 2))
    assert two.cycles - two.launch_cycles < 0.75 * (one.cycles - one.launch_cycles)


def test_a_static_valid_shape_has_to_divide_the_view():
    with pytest.raises(npusim.KernelError, match=r"2x8 of %t0 does not divide 5x19"):
        run(staged_copy("tget", 1, valid=""), "a3", floats(2, 5, 24), floats(2, 5, 19))


def reduction(tiles, *before, after=""):
    """A sum of three views of 2x8, which its tiles just hold."""
    allocations, (total, *names), types = stages(tiles + 1)
    views = [view(name, f"%{name}_gm", [2, 8], "f32") for name in ("sum", "g0", "g1", "g2")]
    all_types = ", ".join([view_type([2, 8], "f32"), *types, *[view_type([2, 8], "f32")] * 3])
    op = f"pto.comm.treduce(%sum, {total}, recv({', '.join(names)}), group(%g0, %g1, %g2) : {all_types}) {{root = 0 : i32}}"
    parameters = ", ".join(f"%{name}_gm: {FLOATS}" for name in ("sum", "g0", "g1", "g2"))
    return kernel(parameters, *views, allocations, *before, op, after)


def held(pipes, event):
    """The ops that raise a flag, and that take it again."""
    source, target = pipes.split()
    flag = f"[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{event}>]"
    return f"pto.set_flag{flag}", f"pto.wait_flag{flag}"


@pytest.mark.parametrize(
    ("tiles", "event", "collides"), [(1, 0, 1), (1, 1, 1), (1, 2, 0), (2, 2, 1), (2, 3, 0)]
)
def test_a_reduction_takes_an_event_id_for_each_of_its_tiles(tiles, event, collides):
    before, after = held("MTE2 V", event)
    result = run(reduction(tiles, before, after=after), "a3", *floats(4, 2, 8), check=False)
    assert kinds(result) == ["event-collision"] * collides


@pytest.mark.parametrize(
    ("verb", "chunks", "collides"),
    [("tput", 7, 0), ("tput", 8, 1), ("tput", 17, 0), ("tget", 17, 1)],
)
def test_a_long_copy_through_one_tile_takes_event_id_1_too(verb, chunks, collides):
    shape, (before, after) = [2 * chunks, 8], held("MTE3 MTE2", 1)
    text = copy_through(verb, shape, stages(1), before, after=after)
    result = run(text, "a3", *floats(2, *shape), check=False)
    assert kinds(result) == ["event-collision"] * collides


def copy_through(verb, shape, tiles, *before, after=""):
    allocations, names, types = tiles
    all_types = ", ".join([view_type(shape, "f32")] * 2 + types)
    views = view("to", "%dst", shape, "f32"), view("from", "%src", shape, "f32")
    op = f"pto.comm.{verb}(%to, %from, buf({', '.join(names)}) : {all_types})"
    return kernel(f"%dst: {FLOATS}, %src: {FLOATS}", *views, allocations, *before, op, after)


def test_a_reduction_whose_tiles_share_bytes():
    text = reduction(1).replace("alloc_tile", "alloc_tile addr = %l0")
    arrays = floats(4, 2, 8)
    assert kinds(run(text, "a3", *arrays, check=False)) == ["overlap"]
    assert np.array_equal(arrays[0], 2 * arrays[3])


@pytest.mark.parametrize(("cols", "expected"), [(8, []), (5, ["device"])])
def test_a_staging_tile_that_is_wider_than_the_view(cols, expected):
    text = copy_through("tget", [2, cols], stages(1))
    assert kinds(run(text, "a3", *floats(2, 2, cols))) == expected


@pytest.mark.parametrize(
    ("target", "strides", "words"),
    [
        ("a5", [16, 2], "stride of 2 between columns"),
        ("a3", [0, 1], "gap of -8"),
        ("a5", [0, 1], None),
    ],
)
def test_a_view_that_bursts_cannot_follow(target, strides, words):
    dense, strided = (view("from", "%src", [2, 8], "f32", each) for each in (None, strides))
    text = copy_through("tget", [2, 8], stages(1)).replace(dense, strided)
    result = run(text, target, floats(2, 8), floats(2, 16), check=False)
    assert [words in each.message for each in result.errors] == [True] * bool(words)


def test_a_staging_tile_keeps_the_shape_of_its_last_chunk():
    tiles = stages(1)
    after = f"""%rows, %cols = pto.get_validshape %t0 : {tiles[2][0]}
        %count = arith.muli %rows, %cols : index %word = arith.index_cast %count : index to i32
        %out = pto.castptr %src : {FLOATS} -> !p32 pto.barrier <PIPE_ALL>
        pto.store_scalar %word, %out[%c0] : !p32, i32"""
    dst, src = floats(2, 3, 11)
    run(copy_through("tput", [3, 11], tiles, after=after), "a5", dst, src)
    assert src.view(np.int32)[0, 0] == 1 * 3


def collective(verb, own, target, mode, tiles, attributes=""):
    """Rank 1 is the root of three. Returns its own array and the windows, before and after."""
    allocations, names, types = stages(tiles + (verb == "treduce"))
    total = f"{names.pop(0)}, " if verb == "treduce" else ""
    member = view_type([3, 12], "f32")
    all_types = ", ".join([view_type(own.shape, "f32"), *types, *[member] * 3])
    text = kernel(
        f"%p: {FLOATS}, %p0: {FLOATS}, %p1: {FLOATS}, %p2: {FLOATS}, %rank: i32",
        view("own", "%p", own.shape, "f32"),
        *[view(f"g{n}", f"%p{n}", [3, 12], "f32") for n in range(3)],
        allocations,
        on_rank(
            1,
            f"pto.comm.{verb}(%own, {total}recv({', '.join(names)}), group(%g0, %g1, %g2) : {all_types})",
            f"{{{attributes}root = 1 : i32}}",
        ),
    )
    data, owns = floats(3, 3, 12, seed=2), np.stack([own] * 3)
    members = map(npusim.Window(data).on, range(3))
    result = run(
        text, target, npusim.PerRank(owns), *members, npusim.RankIndex(), sync="explicit", **mode
    )
    assert not kinds(result)
    return owns[1], data


@targets
@checked_modes
@pytest.mark.parametrize("tiles", [1, 2])
def test_collectives(target, mode, tiles):
    members, small, large = floats(3, 3, 12, seed=2), floats(3, 12), floats(9, 12)
    setup = target, mode, tiles
    assert np.array_equal(collective("tbroadcast", small, *setup)[1], [small] * 3)
    assert np.array_equal(collective("tscatter", large, *setup)[1].reshape(9, 12), large)
    assert np.array_equal(collective("tgather", large, *setup)[0], members.reshape(9, 12))
    for name, reduce in {"sum": np.sum, "max": np.max, "min": np.min}.items():
        total, _ = collective("treduce", small, *setup, f"reduceOp = #pto<reduce_op {name}>, ")
        assert np.array_equal(total, reduce(members, axis=0))


@both_modes
@pytest.mark.parametrize("comparison", ["eq", "ne", "gt", "ge", "lt", "le"])
def test_a_signal_passes_when_every_word_does(mode, comparison):
    type, how = view_type([2], "i32"), f"{{cmp = #pto<wait_cmp {comparison}>}}"
    text = kernel(
        "%words: !p32, %out: !p32",
        view("signal", "%words", [2], "i32"),
        f"%passes = pto.comm.ttest(%signal, %i3 : {type}, i32) {how} -> i1",
        "%word = arith.extui %passes : i1 to i32  pto.store_scalar %word, %out[%c0] : !p32, i32",
        f"pto.comm.twait(%signal, %i3 : {type}, i32) {how}",
    )
    for pair in ([3, 3], [3, 4], [-1, 2], [4, 9]):
        out, want = np.zeros(1, "i4"), all(getattr(n, f"__{comparison}__")(3) for n in pair)
        result = run(text, "a5", np.array(pair, "i4"), out, check=False, **mode)
        assert (out[0], result.status) == (want, "ok" if want else "deadlock")


def message_passing(fence, value="%i1"):
    """Rank 0 puts a row into rank 1's window and says so; rank 1 then copies it out."""
    allocations, _, (tile,) = stages(1, rows=1)
    row = view_type([8], "f32")
    notify = (
        f"pto.comm.tnotify(%signal, {value} : {SIGNAL}, i32) {{notifyOp = #pto<notify_op set>}}"
    )
    return kernel(
        f"%p: {FLOATS}, %q: {FLOATS}, %words: !p32, %rank: i32",
        view("own", "%p", [8], "f32"),
        view("inbox", "%q", [8], "f32"),
        view("signal", "%words", [1], "i32"),
        allocations,
        on_rank(0, f"pto.comm.tput(%inbox, %own, buf(%t0) : {row}, {row}, {tile})", fence, notify),
        on_rank(
            1,
            f"pto.comm.twait(%signal, %i1 : {SIGNAL}, i32) {{cmp = #pto<wait_cmp eq>}}",
            f"pto.comm.tget(%own, %inbox, buf(%t0) : {row}, {row}, {tile})",
        ),
    )


def pass_message(text, **options):
    own = floats(2, 8)
    inbox, signal = (npusim.Window(np.zeros((2, n), t)).on(1) for n, t in ((8, "f4"), (1, "i4")))
    args = npusim.PerRank(own), inbox, signal, npusim.RankIndex()
    return run(text, "a3", *args, check=False, **options), own


def test_a_notify_does_not_wait_for_earlier_stores():
    fenced, own = pass_message(message_passing("pto.barrier <PIPE_ALL>"), sanitize=True)
    assert not kinds(fenced)
    assert np.array_equal(own[0], own[1])
    bare, own = pass_message(message_passing(""), sanitize=True)
    assert "nothing orders the two ranks" in bare.errors[0].message
    assert not own[1].any()
    drained = {"sdma.notify_drains": True}
    assert not kinds(pass_message(message_passing(""), sanitize=True, settings=drained)[0])


@both_modes
def test_a_signal_that_never_comes_names_the_rank(mode):
    text = message_passing("", value="%i2")
    (finding,) = pass_message(text, **mode)[0].errors
    assert "rank 1 block 0 vector 0 waits for %words to be equal to 1" in finding.message
    assert finding.locations[0].line == line_of(text, "twait")
