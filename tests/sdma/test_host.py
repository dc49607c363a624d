"""Workspaces, ranks and links as a user sets them up."""

import json
import subprocess
import sys

import numpy as np
import pytest

import npusim
from npusim.api.job import Job
from npusim.report.trace import tracing
from tests.sdma.kernels import COPY, init, kernel, kinds, on_rank, pattern, post, run
from tests.support import EXAMPLES, both_modes, load_text

COPIER = EXAMPLES / "pto" / "sdma_copy.pto"


def all_reduce(x, out):
    private = (npusim.PerRank(each) for each in (x, out, np.zeros((4, 16384), np.float32)))
    windows = (npusim.Window(np.zeros((4, n), t)) for n, t in ((4096, "f4"), (1, "i4")))
    return *private, *windows, npusim.PeerTable(), npusim.SdmaWorkspace(channels=1)


@pytest.mark.parametrize("target", ["a3", "a5"])
def test_the_all_reduce_is_right_and_overlaps_with_compute(target):
    x, out = np.random.default_rng(0).random((4, 4096), np.float32), np.zeros((4, 4096), np.float32)
    reducer = npusim.load(EXAMPLES / "pto" / "sdma_all_reduce.pto", target)
    assert not kinds(npusim.diff(reducer, *all_reduce(x, out), schedules=1, sanitize=True))
    assert not out.any()
    timeline = reducer.run(*all_reduce(x, out), trace=True).timeline
    np.testing.assert_allclose(out, np.exp(x / 256) * (x * x).sum(axis=0), rtol=1e-5)
    own = [span for span in timeline if span.core.startswith("rank 2 ")]
    *_, last_root = (span for span in own if span.name == "pto.tsqrt")
    copies = [span for span in own if span.name == "sdma.copy"]
    woken = next(span for span in own if span.name == "sdma.wake")
    assert woken.start < last_root.start < copies[-1].end


def test_a_remote_read_pays_for_the_link():
    def copy_time(rank, settings=None):
        window = npusim.Window(np.zeros((2, 65536), np.uint8))
        template = npusim.SdmaWorkspace(1).session_template()
        args = npusim.PerRank([pattern(65536), pattern(65536)]), window.on(rank), template, 65536
        text = kernel(COPY + ", %rank: i32", on_rank(0, init(), post()))
        result = run(text, "a3", *args, npusim.RankIndex(), trace=True, settings=settings)
        return sum(span.end - span.start for span in result.timeline if span.name == "sdma.copy")

    slow = {"link.bytes": 2, "link.latency": 1000}
    assert copy_time(0, slow) == copy_time(0) < copy_time(1)
    assert copy_time(1, slow) == pytest.approx(65536 / 2 + 1000, rel=0.01)


@both_modes
def test_only_windows_can_be_reached_from_another_rank(mode):
    text = kernel(
        "%private: !p64, %shared: !p64, %rank: i32",
        "%own = pto.ptrtoint %private : !p64 -> i64",
        on_rank(0, "pto.st_dev %own, %shared[%c0] : !p64, i64"),
        """scf.while : () -> () {
          %seen = pto.ld_dev %shared[%c0] : !p64 -> i64
          %unset = arith.cmpi eq, %seen, %l0 : i64
          scf.condition(%unset)
        } do { scf.yield }
        %address = pto.ld_dev %shared[%c0] : !p64 -> i64
        %theirs = pto.castptr %address : i64 -> !p64
        %value = pto.ld_dev %theirs[%c0] : !p64 -> i64""",
    )
    for spread, expected in ((npusim.PerRank, ["out-of-bounds"]), (npusim.Window, [])):
        first, shared = spread(np.zeros((2, 1), "i8")), npusim.Window(np.zeros((2, 1), "i8")).on(0)
        result = run(text, "a5", first, shared, npusim.RankIndex(), check=False, **mode)
        assert kinds(result) == expected


def test_a_plain_array_is_read_only_when_ranks_share_it():
    args = pattern(64), npusim.PerRank([pattern(64)] * 2), npusim.SdmaWorkspace().session_template()
    with pytest.raises(npusim.InputError, match="%dst, which is a read-only array"):
        npusim.load(COPIER).run(*args, 64)


def test_a_trace_has_the_depth_of_the_queue(tmp_path):
    template = npusim.SdmaWorkspace().session_template(block_bytes=64)
    with tracing(tmp_path / "trace.json", 1000) as writer:
        npusim.load(COPIER).run(
            pattern(128), pattern(128), template, 128, timing=True, observers=[writer]
        )
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["depth"] for event in events if event["ph"] == "C"] == [2, 1, 0]


def test_specs_for_ranks_read_files_and_meet_goldens(tmp_path):
    np.save(tmp_path / "peer.npy", np.stack([pattern(64) * 0, pattern(64)]))
    np.save(tmp_path / "want.npy", np.stack([pattern(64)] * 2))
    args = [
        "zeros:2x64xu8@ranks",
        "peer.npy@Window:1",
        "SDMA:template:channel_idx=2,channels=3",
        "64",
    ]
    getter = str(EXAMPLES / "pto" / "sdma_peer_get.pto")
    job = Job(kernel=getter, folder=tmp_path, args=args, golden={"dst": "want.npy"})
    prepared = job.prepare()
    assert job.inputs == [getter, "peer.npy", "want.npy"]
    assert not prepared.run().findings
    assert prepared.args[2].workspace.tails_on(1) == [0, 0, 1]


def test_the_command_line_shows_the_tails(cli, tmp_path):
    template = "sdma:template:channels=4,block_bytes=1024"
    args = [word for arg in ("zeros:4096xi8",) * 2 + (template, "4096") for word in ("--arg", arg)]
    assert cli("run", COPIER, *args, "--out", "template=tails.npy").code == 0
    assert np.load(tmp_path / "tails.npy").tolist() == [4, 0, 0, 0]
    assert cli("run", COPIER, *args, "--golden", "template=tails.npy").code == 0
    assert cli("run", COPIER, *args, "--golden", "template=zeros:4xu32").code == 1


@pytest.mark.parametrize("name", ["sdma_copy", "sdma_peer_get", "sdma_prefetch"])
def test_default_arguments_include_a_workspace(name):
    result = Job(kernel=str(EXAMPLES / "pto" / f"{name}.pto")).prepare().run()
    assert not kinds(result)


@pytest.mark.parametrize("template", [(), ("template=sdma:template:comm_block_offset=64",)])
def test_default_buffers_hold_what_the_engine_copies(cli, template):
    args = [word for arg in ("size=5000", *template) for word in ("--arg", arg)]
    assert cli("run", COPIER, *args, "--sanitize", "--out", "dst=dst.npy").code == 0
    assert np.load("dst.npy").size == 5000 + 64 * len(template)


def test_default_buffers_hold_a_copy_that_follows_a_wait():
    text = (EXAMPLES / "pto" / "sdma_peer_get.pto").read_text()
    again = """%more = arith.constant 900 : i64
    pto.sdma_gm_gm %dst, %peer, %more session(%session) : !bytes, !bytes, i64, !session
    return"""
    dst, *_ = load_text(text.replace("    return", again)).default_arguments()
    assert dst.size == 900


def test_sizing_default_buffers_posts_nothing_to_the_callers_queues():
    workspace = npusim.SdmaWorkspace()
    given = {"template": workspace.session_template(), "size": 300}
    dst, src, *_ = npusim.load(COPIER).default_arguments(given)
    assert (dst.size, src.size, any(workspace.tails)) == (300, 300, False)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("sdma:templat", "did you mean 'sdma:template'"),
        ("sdma:template:block=64", "has no setting 'block'"),
        ("sdma:template:block_bytes=100", "multiple of 64"),
        ("sdma:template:block_bytes", "whole number"),
        ("sdma:template:channel_idx=8", "from 0 to 7"),
        ("sdma:template:depth=100", "power of two"),
        ("sdma:template:layout=r3", "'struct' or 'handle'"),
        ("sdma:template:channels=true", "whole number"),
        ("sdma:template:qos=1,qos=2", "gives qos twice"),
        ("sdma:workspace", "needs a session template"),
        ("3@window", "first axis is the rank"),
        ("zeros:4xi8@window", "an array for each rank"),
        ("zeros:2x4xi8@window:2", "ranks 0 to 1"),
        ("zeros:4096xi8@ranks", "limit of 64"),
    ],
)
def test_a_bad_spec(spec, words):
    with pytest.raises(npusim.Error, match=words):
        Job(kernel=str(COPIER), args=["zeros:64xi8", "zeros:64xi8", spec, "64"]).prepare().run()


def test_arguments_have_to_fit_each_other_and_the_kernel():
    two, three = (npusim.PerRank(np.zeros((n, 64), np.uint8)) for n in (2, 3))
    shifted = npusim.SdmaWorkspace().session_template(comm_block_offset=64)
    with pytest.raises(npusim.InputError, match="for 2 and for 3 ranks"):
        npusim.load(COPIER).run(two, three, shifted, 0)
    with pytest.raises(npusim.InputError, match="has no comm_block_offset"):
        load_text(kernel(COPY, init("handle"))).run(two, two, shifted, 0)


def test_a_kernel_without_sdma_imports_none_of_it():
    script = f"""import sys
from npusim.api.job import Job
Job(kernel={str(EXAMPLES / "pto" / "vector_add.pto")!r}).prepare().run(timing=True)
print([name for name in sys.modules if any(word in name for word in ("sdma", "ops.comm", "ranks"))])"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout == "[]\n"
