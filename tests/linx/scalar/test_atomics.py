"""Scalar atomics in both encodings, against NumPy, and the reservations of `lr` and `sc`."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.api.kernel import Kernel
from npusim.isa.linx.disassembler import disassemble
from npusim.isa.linx.program import load_program
from npusim.machines import load_machine
from tests.linx.programs import EXIT, MASK, RETURN, Snippet, build, error_of, four_pes

REFERENCES = {
    "add": ("u", np.add),
    "and": ("u", np.bitwise_and),
    "or": ("u", np.bitwise_or),
    "xor": ("u", np.bitwise_xor),
    "smax": ("i", np.maximum),
    "smin": ("i", np.minimum),
    "umax": ("u", np.maximum),
    "umin": ("u", np.minimum),
    "sub": ("u", np.subtract),
}
BYTES = {"b": 1, "h": 2, "w": 4, "d": 8}
OLDER = [f"{kind}{size}.{name}" for kind in "ls" for size in "wd" for name in [*REFERENCES][:8]]
ADDED = ["sw.sub", "sd.sub", "sb.add", "sb.sub", "sh.add", "sh.sub"]
A0_A1 = 2 << 15 | 3 << 20


@pytest.mark.parametrize("mnemonic", OLDER + ADDED)
def test_the_late_atomics_match_numpy(mnemonic):
    (kind, combine), size = REFERENCES[mnemonic[3:]], BYTES[mnemonic[1]]
    gives = mnemonic[0] == "l"
    snippet = Snippet(f"{mnemonic}.rl [a0], a1" + ", ->a0" * gives, "late")
    for cells in np.random.default_rng(0).integers(0, 256, (4, 16), np.uint8):
        cells, operand = cells.view(f"{kind}{size}"), int(cells[8:].view(np.uint64)[0])
        want = cells.copy()
        want[:1] = combine(cells[:1], np.array([operand], np.uint64).astype(cells.dtype))
        old = int(cells.view(f"i{size}")[0])
        result = snippet(cells, operand)
        assert cells.tolist() == want.tolist()
        assert not gives or result == old & MASK


def _text(word, generation):
    return str(build(f".word {word}", generation=generation).program.code.decode(0x11000))


@pytest.mark.parametrize(
    ("line", "older", "late"),
    [
        ("sw.and [a0], a1", 0x1000300B | A0_A1, 0x0800300B | A0_A1),
        ("sd.umin.rl [a0], a1", 0x7200500B | A0_A1, 0x3A00500B | A0_A1),
        ("lw.smax.aqf [a0], a1, ->a0", 0x4C00210B | A0_A1, 0xA400210B | A0_A1),
        ("lr.h [a0], ->a0", 0x1001010B, 0x0801010B),
        ("sc.d.aqrl a0, [a1], ->a0", 0x3600110B | A0_A1, 0x1E00110B | A0_A1),
        ("swaph [a0], a1, ->a0", 0x1000610B | A0_A1, 0x0800610B | A0_A1),
        ("casw [a0], a1, a2, ->a0", 0x2000211B | A0_A1, 0x2000211B | A0_A1),
        ("sw.add.f [a0], a1", 0x0800300B | A0_A1, None),
        ("sd.sub [a0], a1", None, 0x4000500B | A0_A1),
        ("sb.add.rl [a0], a1", None, 0x8200300B | A0_A1),
        ("sh.sub [a0], a1", None, 0xC000500B | A0_A1),
        ("dma.free.l [a0]", None, 0x0601700B),
        ("MCOPY.DL [a0, a1, zero], ->a0", None, 0x06001131 | A0_A1),
        ("sync.core", None, 0x0330A02B),
    ],
)
def test_words_from_the_spec(line, older, late):
    for generation, word in (("2026-08", older), ("early", older), ("late", late)):
        if word is None:
            assert _text(older or late, generation) != line
        else:
            assert _text(word, generation) == line
            assert build(line, generation=generation).program.image.word_at(0x11000) == word


def test_reserved_words_are_not_run():
    finding = error_of(build(f"C.BSTART.STD | dma.free.s [a0] | {EXIT}", generation="late"))
    assert (finding.kind, finding.locations[0].pc) == ("unsupported", 0x11002)


def _as_late_listing(body, generation):
    """Load code as a late file that does not say which atomics it has."""
    code = build(f"f: C.BSTART.STD | {body} | {RETURN}", generation=generation).program.code
    program = load_program("\n".join(disassemble(code)).encode(), "k.diss", "late")
    return Kernel(Path("k.diss"), program, load_machine("linx-0.59"))


@pytest.mark.parametrize("generation", ["early", "late"])
def test_a_late_file_may_have_either_encoding(generation):
    cells = np.array([0b0110, 0], np.int64)
    kernel = _as_late_listing("lr.d [a0], ->t | sw.or [a0], a1 | sw.and [a0], a2", generation)
    assert [each.kind for each in kernel.run(cells, 0b1001, 0b1100, entry="f").findings] == [
        "no-data"
    ]
    assert cells[0] == 0b1100


def test_a_late_file_that_leaves_the_encoding_open_says_so():
    kernel = _as_late_listing("sw.add [a0], a1 | sw.or [a0], a1", "late")
    for findings in (kernel.check(), kernel.run(np.zeros(2), 1, entry="f").findings):
        (note,) = [each for each in findings if each.kind == "unverified"]
        assert [where.pc for where in note.locations] == [0x11006]
        assert "sw.and" in note.locations[0].label


_OFFSETS = st.integers(0, 47).map(lambda word: 4 * word)
_STORES = st.sampled_from(["swi zero, [a3, 0]", "sw.add [a3], zero", "MSET [a3, zero, a2]"])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(_OFFSETS, _OFFSETS, _OFFSETS, _STORES)
def test_a_reservation_covers_64_bytes_until_a_store_reaches_them(reserved, hit, target, store):
    text = f"""
        C.BSTART.STD | c.movi 4, ->a2 | hl.liu x + {hit}, ->a3
        hl.liu x + {reserved}, ->t | lr.w [t#1], ->t | {store}
        C.BSTART.STD | hl.liu x + {target}, ->t | sc.w a2, [t#1], ->a0
        {EXIT} .data | .balign 64 | x: .zero 192
    """
    cells = np.zeros(48, np.int32)
    lost = build(text).run(dump={"x": cells}).exit_code
    assert lost == (not reserved // 64 == target // 64 != hit // 64)
    assert cells[target // 4] == cells.sum() == 4 * (1 - lost)


@pytest.mark.parametrize(("offset", "lost"), [(0, 1), (64, 0), (128, 1)])
def test_a_tile_store_ends_the_reservations_in_its_rows(offset, lost):
    shape = "C.B.DIMI 16, ->lb0 | C.B.DIMI 2, ->lb1 | C.B.DIMI 16, ->lb2 | B.IOR [a1, a2], []"
    text = f"""
        C.BSTART.STD | hl.liu x, ->a1 | addi zero, 32, ->a2 | addi a1, {offset}, ->a3
        lr.w [a3], ->t
        BSTART.TLSU TLOAD, S32 | {shape} | B.IOT mask=1111, last, ->t<128B>
        BSTART.TLSU TSTORE, S32 | {shape} | B.IOT t#1, mask=1111, last
        C.BSTART.STD | sc.w a2, [a3], ->a0 | {EXIT} .data | .balign 64 | x: .zero 192
    """
    assert build(text).run().exit_code == lost


@pytest.mark.parametrize("options", [{}, {"sanitize": True}], ids=["functional", "sanitized"])
def test_four_pes_count_with_lr_and_sc_in_one_granule(options):
    """Each PE also counts in a word of its own, which ends the others' reservations."""
    text = f"""
        f: C.BSTART.STD | ssrget 2050, ->t | add a0, t#1<<2, ->a3 | hl.liu 700, ->a1
        again: C.BSTART.STD | lr.w [a0], ->a2
        C.BSTART.STD COND, again | addi a2, 1, ->t | sc.w t#1, [a0], ->t | c.setc.ne t#1, zero
        C.BSTART.STD COND, again | lwi [a3, 4], ->t | addi t#1, 1, ->t | swi t#1, [a3, 4]
        c.setc.ne t#1, a1 | {RETURN}
    """
    cells = np.zeros(5, np.int32)
    assert four_pes(text).run(cells, entry="f", **options).findings == []
    assert cells.tolist() == [2800, 700, 700, 700, 700]


@pytest.mark.parametrize("tile", ["", "BSTART.TLSU TMOV | B.IOT t#1, mask=1111, last, ->t<1KB>"])
@pytest.mark.parametrize("line", ["lr.d [a0], ->a0", "sb.add [a0], a1", "sync.core"])
def test_a_scalar_word_can_show_that_a_file_is_late(line, tile):
    code = build(f"BSTART.SYS | {line} | BSTOP | {tile}", generation="late").program.code
    assert load_program("\n".join(disassemble(code)).encode(), "k.diss").code.generation == "0.59"
