"""The cases that PTOAS runs on hardware for pto.sdma_gm_gm, with kernels of our own."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.core.observer import Observer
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
    slices,
    syntaxes,
    targets,
)
from tests.support import both_modes, load_text

GAINS = {4096: 1, 1024: 4, 1536: 3, 128: 32}
RANKED = COPY + ", %rank: i32"


@targets
@both_modes
@syntaxes
def test_local_copies_on_one_workspace(target, mode, syntax):
    copier, workspace = load_text(kernel(COPY, init(syntax), post(syntax)), target), one_channel()
    for block_bytes, gain in GAINS.items():
        dst, (before,) = np.zeros(4096, np.uint8), workspace.tails
        template = workspace.session_template(block_bytes=block_bytes)
        assert not copier.run(dst, pattern(4096), template, 4096, **mode).findings
        assert np.array_equal(dst, pattern(4096))
        assert workspace.tails == [before + gain]


def one_channel(depth=2048):
    return npusim.SdmaWorkspace(channels=1, depth=depth)


@targets
@both_modes
def test_peer_get(target, mode):
    getter, workspace = load_text(kernel(RANKED, on_rank(0, init(), post())), target), one_channel()
    for block_bytes, gain in GAINS.items():
        data, (before,) = np.stack([np.zeros(4096, np.uint8), pattern(4096)]), workspace.tails
        window, template = npusim.Window(data), workspace.session_template(block_bytes=block_bytes)
        getter.run(window, window.on(1), template, 4096, npusim.RankIndex(), **mode)
        assert np.array_equal(data[0], pattern(4096))
        assert (workspace.tails, workspace.tails_on(1)) == ([before + gain], [0])


@targets
@both_modes
def test_peer_put(target, mode):
    data, workspace = np.stack([pattern(4096), np.zeros(4096, np.uint8)]), one_channel()
    window, template = npusim.Window(data), workspace.session_template()
    text = kernel(RANKED, on_rank(0, init(), post(attributes="soft_put")))
    run(text, target, window.on(1), window, template, 4096, npusim.RankIndex(), **mode)
    assert np.array_equal(data[1], pattern(4096))
    assert workspace.tails == [1 if target == "a3" else 0]


@targets
@both_modes
@syntaxes
def test_multicore(target, mode, syntax):
    if syntax == "struct":
        setup = init(), "pto.struct_set %s[4], %channel : !struct, i32"
    else:
        own = """%stride = arith.shli %block, %l7 : i64
        %skip = arith.index_cast %stride : i64 to index
        %own = pto.addptr %template, %skip : !p -> !p"""
        setup = own, init(syntax, "%own")
    text = kernel(COPY, slices(), *setup, post(syntax, operands="%to, %from, %n"))
    src = np.concatenate([pattern(1024) ^ np.uint8(0x5B * core & 255) for core in range(4)])
    dst, workspace = np.zeros_like(src), npusim.SdmaWorkspace(channels=4)
    template = workspace.session_template(block_bytes=1024, per_channel=syntax == "handle")
    assert not run(text, target, dst, src, template, 1024, blocks=4, **mode).findings
    assert np.array_equal(dst, src)
    assert workspace.tails == [1, 1, 1, 1]


@targets
@both_modes
@pytest.mark.parametrize(
    ("total", "offset", "size", "block_bytes", "gain"),
    [
        (4096, 0, 4096, 4096, 1),
        (4096, 0, 4096, 1024, 4),
        (4096, 0, 4096, 1536, 3),
        (8192, 2048, 2048, 2048, 1),
    ],
)
def test_a_window_of_a_buffer_with_a_handle(target, mode, total, offset, size, block_bytes, gain):
    text = kernel(
        "%src: !p, %template: !p, %dst: !p, %offset: index, %n: i64",
        "%to = pto.addptr %dst, %offset : !p -> !p  %from = pto.addptr %src, %offset : !p -> !p",
        init("handle"),
        post(
            "handle", f"block_bytes = {block_bytes} : i64, channel_idx = 1 : i64", "%to, %from, %n"
        ),
    )
    src = np.random.default_rng(0).integers(1, 256, total, np.uint8)
    dst, want, workspace = np.zeros_like(src), np.zeros_like(src), npusim.SdmaWorkspace(channels=2)
    want[offset : offset + size] = src[offset : offset + size]
    run(text, target, src, workspace.session_template(), dst, offset, size, **mode)
    assert np.array_equal(dst, want)
    assert workspace.tails == [0, gain]


class Loads(Observer):
    count = 0

    def finished(self, op):
        self.count += op.unit == "MTE2" and op.work is not None


@targets
@both_modes
@pytest.mark.parametrize(
    ("total", "offset", "size", "blocks", "chunks"),
    [
        (4096, 0, 4096, 1, 1),
        (66560, 0, 66560, 1, 3),
        (8192, 2048, 4096, 1, 1),
        (16384, 0, 4096, 4, 1),
    ],
)
def test_soft_put(target, mode, total, offset, size, blocks, chunks):
    """On A5 it needs no queue, so the context may be null. A3 ignores it and posts."""
    setup = [
        "%old = pto.struct_get %s[7] : !struct -> i64",
        "%new = arith.addi %old, %skipped : i64",
        "pto.struct_set %s[7], %new : !struct, i64",
        "pto.struct_set %s[4], %channel : !struct, i32",
        "pto.struct_set %s[0], %l0 : !struct, i64" if target == "a5" else "",
    ]
    text = kernel(COPY, slices(), init(), *setup, post(attributes="soft_put"))
    src = np.random.default_rng(1).integers(1, 256, total, np.uint8)
    dst, want, workspace = np.zeros_like(src), np.zeros_like(src), npusim.SdmaWorkspace(blocks)
    want[offset : offset + blocks * size] = src[offset : offset + blocks * size]
    template, loads = workspace.session_template(comm_block_offset=offset), Loads()
    result = run(text, target, dst, src, template, size, blocks=blocks, observers=[loads], **mode)
    assert np.array_equal(dst, want)
    assert workspace.tails == [int(target == "a3")] * blocks
    assert loads.count == (chunks * blocks if target == "a5" else 0)
    if mode:
        assert (result.drain_cycles > result.cycles) == (target == "a3")


@targets
@pytest.mark.parametrize("mode", [{}, {"sanitize": True}])
def test_entries_written_by_hand_work_between_posts_of_the_op(target, mode):
    workspace, by_op = one_channel(), kernel(COPY, init(), post())
    for count, text in enumerate([by_hand(target), by_op, by_hand(target, drain("2"))], 1):
        dst = np.zeros(512, np.uint8)
        result = run(text, target, dst, pattern(512), workspace.session_template(), 500, **mode)
        assert not kinds(result)
        assert np.array_equal(dst, np.append(pattern(500), [0] * 12))
        assert workspace.tails == [count]


class RingReader(Observer):
    def __init__(self):
        self.entries = []

    def started(self, op):
        if op.site.name == "sdma.fetch":
            (access,) = op.footprint()
            self.entries.append(access.space.bytes(access.address, 64).tobytes())


@targets
def test_the_bytes_of_an_entry(target):
    reader, template = (
        RingReader(),
        npusim.SdmaWorkspace().session_template(block_bytes=64, channel_idx=3),
    )
    args = pattern(100), pattern(100), template, 100
    run(kernel(COPY, init(), post()), target, *args, observers=[reader])
    first, second = (struct.unpack("<8I2Q4I", entry) for entry in reader.entries)
    ids, addresses = 3 | 1 << 16, (first[8] + 64, first[9] + 64)
    assert (
        second
        == {
            "a3": (0x0B, ids, 0, 0xF00000, 0xDE00, 0, 0, 36, *addresses, 255, 0, 0, 0),
            "a5": (0x80B, ids, 0, 0xFE0000, 0xF00, 6 << 27, 0, 0, *addresses, 36, 0, 0, 0),
        }[target]
    )


@pytest.mark.parametrize(
    ("layout", "slots"),
    [
        ("struct", [4096, 32, 0, 5, 2, 1, 128, 0, 0, 0, 0, 1, 6]),
        ("handle", [4096, 32, 0, 5, 2, 1, 128, 0, 0, 6]),
    ],
)
def test_the_slots_of_a_template(layout, slots):
    workspace = npusim.SdmaWorkspace()
    template = workspace.session_template(block_bytes=128, channel_idx=2, scratch=32, sync_id=5)
    assert template.pack(layout, 4096).view("<u8").tolist()[: len(slots)] == slots


WAITING_COPY = kernel(COPY, init("handle"), post("handle"), drain())


@settings(max_examples=15, deadline=None)
@given(st.lists(st.integers(0, 7 * 64), max_size=5), st.sampled_from(["a3", "a5"]), st.booleans())
def test_a_ring_wraps(sizes, target, timing):
    workspace, copier, posted = one_channel(depth=8), load_text(WAITING_COPY, target), 0
    for size in sizes:
        dst, template = np.zeros(512, np.uint8), workspace.session_template(block_bytes=64)
        copier.run(dst, pattern(512) | 1, template, size, timing=timing)
        posted += -(-size // 64)
        assert np.array_equal(dst, (pattern(512) | 1) * (np.arange(512) < size))
        assert workspace.tails == [posted % 8]


@targets
def test_the_kernel_ends_before_the_drain_unless_it_waits(target):
    def timed(text, **options):
        args = pattern(4096), pattern(4096), one_channel().session_template(block_bytes=1024), 4096
        return run(text, target, *args, trace=True, **options)

    posted, waited = timed(kernel(COPY, init("handle"), post("handle"))), timed(WAITING_COPY)
    copies = [span for span in posted.timeline if span.name == "sdma.copy"]
    assert posted.cycles < copies[0].start < copies[3].end <= posted.drain_cycles <= waited.cycles
    depths = [span.detail for span in posted.timeline if "queue" in span.detail]
    assert depths == [f"queue depth {n}" for n in (4, 3, 2, 1, 0)]
    assert timed(WAITING_COPY, values=False).cycles == waited.cycles
