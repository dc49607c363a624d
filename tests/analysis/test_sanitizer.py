"""Each row of the ordering table, and the sanitizer's other findings."""

import numpy as np
import pytest

from tests.analysis.kernels import SPIN
from tests.linx.programs import RETURN, four_pes
from tests.pto.sync.kernels import Sketch, lines, sections

UB_STORE = """%p = pto.castptr %w0 : i64 -> !pto.ptr<f32, ub>
    fill a\nbarrier ALL\npto.store_scalar %one, %p[%c0] : !pto.ptr<f32, ub>, f32"""
UB_LOAD = "%p = pto.castptr %w0 : i64 -> !pto.ptr<f32, ub>\n%v = pto.load_scalar %p[%c0] : !pto.ptr<f32, ub> -> f32"
READY = "fill a\nbarrier ALL\n"


def grades(body, target="a5", rows=8, **options):
    return [(each.kind, each.severity) for each in Sketch(body, target, rows).problems(**options)]


@pytest.mark.parametrize(
    ("body", "target", "severity"),
    [
        ("fill a\nadd b a a", "a5", None),
        ("fill a\nadd b a a", "a3", "error"),
        ("fill a\nbarrier V\nadd b a a", "a3", None),
        ("load a x 0\nload a x 1", "a5", "warning"),
        ("get MTE2 0\nload a x 0\nrls MTE2 0\nget MTE2 0\nload a x 1\nrls MTE2 0", "a5", "warning"),
        (READY + "store a y 0\nstore a y 0", "a5", "error"),
        (READY + "accumulate a y 0\naccumulate a y 0", "a5", None),
        (READY + "store a y 0\nload b y 0", "a5", "error"),
        (READY + "store a y 0\nflag MTE3 MTE2\nload b y 0", "a5", None),
        (UB_STORE + "\nstore a y 0", "a5", "warning"),
        (UB_STORE + "\nflag S MTE3\nstore a y 0", "a5", None),
        (UB_STORE + "\nflag S V\nstore a y 0", "a5", "warning"),
        (UB_STORE + "\nflag S V\nflag V MTE3\nstore a y 0", "a5", None),
        (UB_STORE + '\npto.dsb "UB"\nstore a y 0', "a5", None),
        ("fill a\n" + UB_LOAD, "a5", "error"),
        (READY + UB_LOAD + "\nfill a", "a5", None),
    ],
)
def test_orderings_inside_a_core(body, target, severity):
    assert grades(body, target) == ([("race", severity)] if severity else [])


def test_a_long_vector_op_needs_no_barrier_before_its_reader():
    assert grades("fill a\nadd b a a", "a3", rows=32) == []


def test_one_finding_has_the_names_bytes_count_and_fix():
    body = "tile d 512\nrepeat 5 {\nfill a  // fill\nload d x %i  // load\nbarrier ALL\n}"
    sketch = Sketch(body)
    (finding,) = sketch.problems()
    assert lines(finding) == sketch.marked("load", "fill")
    assert finding.count == 5
    assert all(part in finding.message for part in ("%a", "%d", "UB bytes 512 to 1023"))
    assert "pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]" in finding.hint


def test_blocks_race_even_if_they_never_run_together():
    (finding,) = Sketch(READY + "store a y 1").problems(blocks=3, settings={"cores": 1})
    assert finding.severity == "error"
    assert "bytes 1024 to 2047 of %y" in finding.message


def test_under_ideal_sync_only_cores_race():
    body = "load a x 0\nadd b a a\nstore b y {}"
    assert grades(body.format("%block"), "a3", sync="auto", blocks=2) == []
    assert grades(body.format("0"), "a3", sync="auto", blocks=2) == [("race", "error")]


@pytest.mark.parametrize(("pipe", "expected"), [("MTE3", []), ("MTE2", [("race", "error")])])
def test_ideal_sync_does_not_mend_a_signal_on_the_wrong_pipe(pipe, expected):
    body = f"""load a x 0\nstore a y %block
        pto.set_cross_block <PIPE_{pipe}>, 0\npto.wait_cross_block <PIPE_MTE2>, 0
        %other = arith.subi %c1, %block : index\nload b y %other"""
    assert grades(body, sync="auto", blocks=2) == expected


def two_blocks(first, second, between="hard aiv_only"):
    return f"scf.if %first_block {{\n{first}\n{between}\n}} else {{\n{second}\n}}"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (two_blocks("poke %c0 1\ndcci", "poke %c1 1\ndcci", ""), "whole 64-byte cache line"),
        (two_blocks("poke %c0 1", "poke %c16 1", ""), None),
        (two_blocks("poke %c0 1", "hard aiv_only\npeek v %c0"), "still be in its core's cache"),
        (two_blocks("poke %c0 1\ndcci", "hard aiv_only\npeek v %c0"), None),
        (
            two_blocks(
                "hard aiv_only\npoke %c0 1\ndcci",
                "peek u %c0\nhard aiv_only\nhard aiv_only\npeek v %c0",
            ),
            "from before that write",
        ),
        (
            two_blocks(
                "hard aiv_only\npoke %c0 1\ndcci",
                "peek u %c0\nhard aiv_only\nhard aiv_only\ndcci\npeek v %c0",
            ),
            None,
        ),
    ],
)
def test_the_scalar_cache(body, words):
    found = Sketch(body).problems(blocks=2)
    assert [(each.severity, words in each.message) for each in found] == [("warning", True)] * bool(
        words
    )


DMA = "pto.tstore ins(%a : !tile) outs(%to : !part)  // dma"
OVER_WORDS = f"""{READY}%floats = pto.castptr %words : !pto.ptr<i32> -> !pto.ptr<f32>
    %past = pto.addptr %floats, %c8 : !pto.ptr<f32> -> !pto.ptr<f32>
    %all = pto.make_tensor_view %past, shape = [%c8, %c32], strides = [%c32, %c1] : !whole
    %to = pto.partition_view %all, offsets = [%c0, %c0], sizes = [%c8, %c32] : !whole -> !part
"""
"""The store starts at word 8, halfway through the first cache line."""
POKE = "poke %c0 1  // poke"


@pytest.mark.parametrize(
    ("steps", "is_lost"),
    [
        (["peek v %c1", "barrier ALL", DMA, "barrier ALL", POKE], True),
        (["peek v %c1", "barrier ALL", DMA, "barrier ALL", "dcci", POKE], False),
        ([DMA, "barrier ALL", POKE], False),
        ([POKE, "barrier ALL", DMA], True),
        ([POKE, "dcci", "barrier ALL", DMA], False),
        ([DMA, POKE], True),
        ([DMA, *["fill b", "flag V S"] * 4, POKE], True),
        ([DMA, *["fill b", "flag V S"] * 4, "peek v %c1", "barrier ALL", POKE], True),
    ],
)
def test_a_cached_line_is_written_back_over_a_dma_store(steps, is_lost):
    sketch = Sketch(OVER_WORDS + "\n".join(steps))
    sketch.words = np.zeros(512, np.int32)
    found = [(each.kind, each.severity, set(lines(each))) for each in sketch.problems()]
    assert found == [("race", "warning", set(sketch.marked("dma", "poke")))] * is_lost


@pytest.mark.parametrize(("drain", "expected"), [("flag MTE3 S", []), ("", [("race", "error")])])
def test_a_poll_acquires_what_its_writer_had_finished(drain, expected):
    body = two_blocks(f"{READY}store a y 0\n{drain}\npoke %c0 1\ndcci", f"{SPIN}\nload a y 0", "")
    assert grades(body, blocks=2) == expected


def test_unwritten_bytes_are_counted():
    (finding,) = Sketch("tile d 256\nfill a\nflag V MTE3\nstore d y 0").problems()
    assert (finding.kind, finding.severity) == ("uninitialized", "warning")
    assert "256 bytes of %d that nothing has written, in UB bytes 1024 to 1279" in finding.message


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("set V MTE2 0", "leftover-flag"),
        ("get V 0", "leftover-flag"),
        (sections("pto.sync.set <PIPE_FIX>, 0", ""), "leftover-flag"),
        ("set V MTE2 0\nset V MTE2 0\nwait V MTE2 0\nwait V MTE2 0", "invalid"),
        (sections("repeat 16 {\npto.sync.set <PIPE_FIX>, 0\n}", ""), "invalid"),
    ],
)
def test_counters_that_are_left_doubled_or_overflowed(body, kind):
    assert grades(body)[0][0] == kind


def test_kinds_can_be_suppressed_and_warnings_made_errors():
    assert grades("set V MTE2 0", suppress=["leftover-flag"]) == []
    assert grades("set V MTE2 0", strict=True) == [("leftover-flag", "error")]


@pytest.mark.parametrize(("address", "races"), [("zero<<2", 1), ("t#1<<2", 0)])
def test_linx_pes_race_on_one_word(address, races):
    kernel = four_pes(f"f: C.BSTART.STD | ssrget 2050, ->t | sw t#1, [a0, {address}] | {RETURN}")
    result = kernel.run(np.zeros(4, np.int32), entry="f", sanitize=True, check=False)
    assert [finding.kind for finding in result.errors] == ["race"] * races
