"""`sync.core` on four PEs: values, happens-before, time, and the ways to miss it."""

import numpy as np
import pytest

import npusim
from tests.linx.programs import RETURN

SYNC = "BSTART.SYS FALL | sync.core | BSTOP"
START = "f: C.BSTART.STD | ssrget 2050, ->s0"
MODES = pytest.mark.parametrize("options", [{}, {"timing": True}, {"sanitize": True}], ids=str)


@pytest.fixture
def load(tmp_path):
    def from_text(text, **settings):
        (tmp_path / "k.s").write_text(f".generation late | {text}".replace(" | ", "\n"))
        return npusim.load(tmp_path / "k.s", settings=settings)

    return from_text


def rounds(first=SYNC, second=SYNC):
    """Five times over, each PE adds its right neighbour's word to its own."""
    return f"""
        {START} | c.movi 5, ->a1 | addi s0, 1, ->t | andi t#1, 3, ->s1
        again: C.BSTART.STD | ld [a0, s0<<3], ->t | ld [a0, s1<<3], ->t | add t#1, t#2, ->a2
        {first}
        C.BSTART.STD | sd a2, [a0, s0<<3]
        {second}
        C.BSTART.STD COND, again | subi a1, 1, ->a1 | c.setc.ne a1, zero | {RETURN}
    """


@MODES
def test_the_pes_keep_step_with_no_set_up(load, options):
    cells = np.array([1, 10, 100, 1000])
    want = cells.copy()
    for _ in range(5):
        want += np.roll(want, -1)
    assert load(rounds()).run(cells, entry="f", **options).findings == []
    assert cells.tolist() == want.tolist()


@pytest.mark.parametrize("missing", ["first", "second"])
def test_the_sanitizer_needs_both_barriers(load, missing):
    kernel = load(rounds(**{missing: ""}))
    result = kernel.run(np.arange(4), entry="f", sanitize=True, check=False)
    assert {finding.kind for finding in result.findings} == {"race"}


def _move(function, base, tile):
    shape = "C.B.DIMI 64, ->lb0 | C.B.DIMI 32, ->lb1 | C.B.DIMI 64, ->lb2"
    return f"BSTART.TLSU {function}, FP32 | {shape} | B.IOT {tile} | B.IOR [{base}, a7], []"


def test_it_completes_tile_stores_before_any_pe_goes_on(load):
    fetch, put = "mask=1111, last, ->t<8KB>", "t#1, mask=1111, last"
    text = f"""
        {START} | addi zero, 256, ->a7 | add a0, s0<<13, ->a0 | add a1, s0<<13, ->a3
        xori s0, 3, ->t | add a1, t#1<<13, ->a4
        {_move("TLOAD", "a0", fetch)} | {_move("TSTORE", "a3", put)}
        {SYNC}
        {_move("TLOAD", "a4", fetch)} | {_move("TSTORE", "a0", put)} | {RETURN}
    """
    x = np.random.default_rng(0).random((4, 32, 64), np.float32)
    want = x[::-1].copy()
    result = load(text).run(x, np.zeros_like(x), entry="f", sanitize=True, trace=True)
    assert result.findings == []
    assert (x == want).all()
    spans = [span for span in result.timeline if span.name in ("TLOAD", "TSTORE")]
    spans.sort(key=lambda span: span.location.pc)
    assert max(span.end for span in spans[:8]) <= min(span.start for span in spans[8:])


@pytest.mark.parametrize("slow", range(4))
def test_the_run_takes_as_long_as_the_slowest_pe_of_each_phase(load, slow):
    def phase(name, pe):
        return f"""
            C.BSTART.STD COND, {name}_end | setc.nei s0, {pe} | addi zero, 500, ->a1
            {name}: C.BSTART.STD COND, {name} | subi a1, 1, ->a1 | c.setc.ne a1, zero
            {name}_end:"""

    def cycles(*parts):
        kernel = load(" | ".join([START, *parts, RETURN]), pes=4)
        return kernel.run(entry="f", timing=True).cycles

    first, second = phase("first", slow), phase("second", 3 - slow)
    alone = cycles(first)
    assert cycles(first, SYNC, second) == pytest.approx(2 * alone - cycles(), rel=0.05)
    assert cycles(first, second) < 1.5 * alone


@MODES
@pytest.mark.parametrize(
    ("detour", "where"),
    [("", "pe2 has ended"), (SYNC, "pe2 waits at the sync.core at 0x110")],
    ids=["ends", "elsewhere"],
)
def test_a_pe_that_skips_it_is_named(load, options, detour, where):
    text = f"{START} | C.BSTART.STD COND, out | setc.eqi s0, 2 | {SYNC} | {RETURN} out: {detour} | {RETURN}"
    result = load(text).run(entry="f", check=False, **options)
    (finding,) = result.findings
    assert (result.status, finding.kind) == ("deadlock", "deadlock")
    assert where in finding.message
    assert finding.locations[0].text == "sync.core"


def test_it_ends_a_reservation(load):
    text = f"{START} | add a0, s0<<6, ->a0 | lr.d [a0], ->t | {SYNC} | C.BSTART.STD | sc.d a0, [a0], ->t | {RETURN}"
    cells = np.zeros(32, np.int64)
    load(text).run(cells, entry="f")
    assert not cells.any()


def test_an_endless_loop_of_barriers_is_found(load):
    with pytest.raises(npusim.Error, match="never ends"):
        load(f"f: {SYNC} | C.BSTART.STD DIRECT, f").run(entry="f")


@pytest.mark.parametrize(
    "block", ["C.BSTART.STD | sync.core", "BSTART.SYS | sync.core | c.movi 1, ->t"]
)
def test_it_must_stand_alone_in_a_system_block(load, block):
    with pytest.raises(npusim.Error, match="alone in a SYS block"):
        load(f"f: {block} | {RETURN}").run(entry="f")
