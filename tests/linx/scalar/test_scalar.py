import itertools
from ctypes import c_int32, c_int64
from fractions import Fraction

import numpy as np
import pytest

from tests.linx.programs import EXIT, MASK, RETURN, Snippet, build, error_of

EDGES = [0, 1, 37, 0x8000_0000, 0x1234_5678_9ABC_DEF0, 1 << 63, MASK - 6, MASK]


def s64(value):
    return c_int64(value).value


def s32(value):
    return c_int32(value).value


def u32(value):
    return value % 2**32


def div(a, b):
    return int(Fraction(a, b)) if b else 0


def rem(a, b):
    return a - b * div(a, b)


def bits(value, first, count):
    """A bit field as text, the most significant bit first."""
    return (f"{value:064b}"[::-1] * 2)[first : first + count][::-1]


def each_pair(line):
    """The results for every pair of edge values, from a loop that runs the line once for each."""
    pairs = np.array(list(itertools.product(EDGES, EDGES)), np.uint64)
    results = pairs.copy()
    kernel = build(
        f"f: C.BSTART.STD COND, f | hl.ldip [a6, 0], ->a0, a1 | {line} | hl.sdip a0, a1, [a6, 0]"
        f" | addi a6, 16, ->a6 | subi a7, 1, ->a7 | c.setc.ne a7, zero | {RETURN}"
    )
    kernel.run(*[0] * 6, results, len(pairs), entry="f")
    return zip(pairs.tolist(), results.tolist(), strict=True)


INTEGER = {
    "add a0, a1.sw<<3": lambda a, b: a + s32(b) * 8,
    "add a0, a1.neg": lambda a, b: a - b,
    "sub a0, a1.uw": lambda a, b: a - u32(b),
    "and a0, a1.not": lambda a, b: a & ~b,
    "or a0, a1<<31": lambda a, b: a | b << 31,
    "xorw a0, a1.not": lambda a, b: s32(a ^ ~b),
    "addw a0, a1": lambda a, b: s32(a + b),
    "sll a0, a1": lambda a, b: a * 2 ** (b % 64),
    "srl a0, a1": lambda a, b: a // 2 ** (b % 64),
    "sra a0, a1": lambda a, b: s64(a) // 2 ** (b % 64),
    "sllw a0, a1": lambda a, b: s32(a * 2 ** (b % 32)),
    "srlw a0, a1": lambda a, b: s32(u32(a) // 2 ** (b % 32)),
    "sraw a0, a1": lambda a, b: s32(a) // 2 ** (b % 32),
    "subiw a0, 4095": lambda a, b: s32(a - 4095),
    "andi a0, -16": lambda a, b: a - a % 16,
    "hl.xori a0, -8388608": lambda a, b: a ^ -8388608,
    "mul a0, a1": lambda a, b: a * b,
    "maddw a0, a1, a0": lambda a, b: s32(a * b + a),
    "div a0, a1": lambda a, b: div(s64(a), s64(b)),
    "divu a0, a1": div,
    "divw a0, a1": lambda a, b: s32(div(s32(a), s32(b))),
    "rem a0, a1": lambda a, b: rem(s64(a), s64(b)),
    "remuw a0, a1": lambda a, b: s32(rem(u32(a), u32(b))),
    "max a0, a1": lambda a, b: max(s64(a), s64(b)),
    "minu a0, a1": min,
    "csel a0, a0, a1.neg": lambda a, b: a or -b,
    "cmp.lt a0, a1.sw": lambda a, b: s64(a) < s32(b),
    "cmp.geu a0, a1": lambda a, b: a >= b,
    "cmp.and a0, a1.not": lambda a, b: bool(a & ~b),
    "cmp.gei a0, -7": lambda a, b: s64(a) >= -7,
    "bxu a0, 60, 12": lambda a, b: int(bits(a, 60, 12), 2),
    "bxs a0, 0, 32": lambda a, b: s32(a),
    "bic a0, 60, 8": lambda a, b: a & 0x0FFF_FFFF_FFFF_FFF0,
    "bis a0, 4, 4": lambda a, b: a | 0xF0,
    "bcnt a0, 4, 40": lambda a, b: bits(a, 4, 40).count("1"),
    "clz a0, 0, 32": lambda a, b: (bits(a, 0, 32) + "1").index("1"),
    "ctz a0, 0, 64": lambda a, b: (bits(a, 0, 64)[::-1] + "1").index("1"),
    "rev a0, 0, 64": lambda a, b: int(np.uint64(a).byteswap()),
    "hl.bfi a0, a1, 4, 4": lambda a, b: u32(a) + u32(b) * 2**32,
    "hl.misub a0, a1, 500000": lambda a, b: a - b * 500000,
    "lui -2": lambda a, b: -8192,
    "hl.lui 3": lambda a, b: 3 << 32,
    "hl.lis -5": lambda a, b: -5,
}
TWO_RESULTS = {
    "hl.mul a0, a1": lambda a, b: (a * b, s64(a) * s64(b) // 2**64),
    "hl.mulu a0, a1": lambda a, b: (a * b, a * b // 2**64),
    "hl.div a0, a1": lambda a, b: (div(s64(a), s64(b)), rem(s64(a), s64(b))),
    "hl.remu a0, a1": lambda a, b: (rem(a, b), div(a, b)),
    "hl.ccat a0, a1, 8": lambda a, b: (b // 256 + a * 2**56, a // 256),
}


@pytest.mark.parametrize("line", INTEGER)
def test_integer_operations(line):
    for (a, b), (result, _) in each_pair(f"{line}, ->a0"):
        assert result == INTEGER[line](a, b) & MASK, (a, b)


@pytest.mark.parametrize("line", TWO_RESULTS)
def test_operations_with_two_results(line):
    for (a, b), results in each_pair(f"{line}, ->a0, a1"):
        assert results == [value & MASK for value in TWO_RESULTS[line](a, b)], (a, b)


def test_bit_field_insertion_counts_bits_from_release_0_58_3():
    assert Snippet("hl.bfi a0, a1, 4, 11, ->a0", "0.58.3")(0xFFFF, 0x12) == 0xF12F


def test_queues_hold_the_newest_four_results():
    pushes = " | ".join(f"c.movi {n}, ->{queue}" for n, queue in enumerate("ttutttu", 1))
    assert Snippet(f"{pushes} | c.movr t#4, ->a0 | c.movr u#2, ->a1").both() == (2, 3)


def test_reading_a_queue_before_pushing_is_an_error():
    finding = error_of(build(f"C.BSTART.STD | c.movi 1, ->t | c.movr t#2, ->a0 | {EXIT}"))
    assert "t#2" in finding.message
    assert finding.locations[0].pc == 0x11004


@pytest.mark.parametrize(("suffix", "dtype"), [("fd", "f8"), ("fs", "f4"), ("fh", "f2")])
@pytest.mark.parametrize(
    ("name", "reference"),
    [("fadd", np.add), ("fmul", np.multiply), ("fdiv", np.divide), ("fmin", np.fmin)],
)
def test_floating_point_matches_numpy(suffix, dtype, name, reference):
    values = np.array([0.0, 0.1, -3.3, 60000, np.inf, np.nan], dtype)
    snippet = Snippet(f"{name}.{suffix} a0, a1, ->a0")
    for a, b in zip(np.tile(values, 2), [*values[::-1], *np.roll(values, -2)], strict=True):
        result = np.array([snippet(a, b)], np.uint64).view(dtype)[0]
        with np.errstate(all="ignore"):
            np.testing.assert_equal(result, reference(a, b))


@pytest.mark.parametrize(
    ("line", "args", "expected"),
    [
        ("fcvtz.fs2sd a0", [-2.7], -2),
        ("fcvta.fs2sd a0", [-2.5], -3),
        ("fcvtn.fs2sd a0", [2.5], 2),
        ("fcvtm.fs2sw a0", [-0.5], -1),
        ("fcvtp.fs2ub a0", [1e9], 255),
        ("fcvtz.fs2ud a0", [-1.0], 0),
        ("fcvtz.fd2sd a0", [np.float64("inf")], 2**63 - 1),
        ("fcvt.fs2fh a0", [1e6], 0x7C00),
        ("scvtf.sb2fs a0", [0xFF], 0xBF80_0000),
        ("ucvtf.ud2fs a0", [2**63 + 2**39 + 1], 0x5F00_0001),  # rounds down if done in two steps
        ("fmsub.fs a0, a0, a1", [1 + 2**-12, 1 + 2**-11], 0x3380_0000),  # 0 unless fused
        ("fsqrt.fs a0", [-1.0], 0x7FC0_0000),
        ("fabs.fh a0", [np.float16(-1)], 0x3C00),
        ("fge.fs a0, a1", [float("nan"), 1.0], 0),
    ],
)
def test_conversions_and_special_values(line, args, expected):
    assert Snippet(f"{line}, ->a0")(*args) == expected & MASK


@pytest.mark.parametrize(
    ("line", "dtype", "offset"),
    [
        ("lb [a0, a1<<1]", "i1", 6),
        ("lhu [a0, a1.uw<<2]", "u2", 12),
        ("lwi [a0, 20]", "i4", 20),
        ("lwui.u [a0, 5]", "u4", 5),
        ("hl.ldi [a0, 16]", "i8", 16),
    ],
)
def test_loads(line, dtype, offset):
    data = np.arange(200, 232, dtype=np.uint8)
    expected = int(np.frombuffer(data, dtype, 1, offset)[0])
    assert Snippet(f"{line}, ->a0")(data, 3) == expected & MASK


def test_updating_forms_use_the_sum_before_or_after_the_access():
    data = np.arange(8, dtype=np.int32) * 10
    body = "hl.lwi.po [a0, 4], ->t, a0 | hl.lwi.pr [a0, 8], ->t, a0 | hl.swi.po t#1, [a0, 4], ->a0"
    Snippet(f"{body} | hl.sw.pr t#2, [a0, a1<<2], ->a0 | sw a1, [a0, a1<<2]")(data, 1)
    assert data.tolist() == [0, 10, 20, 30, 40, 0, 1, 70]


def test_loads_and_stores_relative_to_the_pc():
    text = f"C.BSTART.STD | lw.pcr [x], ->t | c.addi t#1, 1, ->t | hl.sw.pcr t#1, [x] | lwu.pcr [x], ->a0 | {EXIT} .data | x: .word 6"
    assert build(text).run().exit_code == 7


@pytest.mark.parametrize(
    ("line", "after"),
    [
        ("lw.add.aqrl [a0], a1", 2),
        ("lw.smax [a0], a1", 5),
        ("lw.umax [a0], a1", -3),
        ("swapw [a0], a1", 5),
        ("casw [a0], a1, zero", -3),
        ("casw [a0], a2, a1", 5),
    ],
)
def test_atomics_return_the_old_value(line, after):
    cell = np.array([-3, 9], np.int32)
    assert Snippet(f"{line}, ->a0")(cell, 5, -3) == -3 & MASK
    assert cell.tolist() == [after, 9]


def test_a_conditional_store_needs_its_reservation():
    cell = np.array([1], np.int64)
    snippet = Snippet(
        "lr.d [a0], ->t | sc.d a1, [a0], ->t | sc.d zero, [a0], ->a1 | c.movr t#1, ->a0"
    )
    assert (snippet.both(cell, 8), cell[0]) == ((0, 1), 8)


def test_memory_templates():
    data = np.arange(8, dtype=np.uint8)
    Snippet("addi a0, 1, ->a3 | MCOPY [a3, a0, a1] | MSET [a0, a1, a2]")(data, 5, 1)
    assert data.tolist() == [5, 0, 1, 2, 3, 4, 6, 7]


def test_recursion_through_frames_and_an_indirect_call():
    factorial = f"""
        _start: C.BSTART.STD ICALL | hl.liu f, ->t | c.setc.tgt t#1 | c.movi 5, ->a0 | c.setret end, ->ra
        end: {EXIT}
        f: FENTRY [ra ~ s0], sp!, 16
        C.BSTART.STD COND, done | c.movr a0, ->s0 | setc.eqi a0, 1
        BSTART.STD CALL, f | c.setret back, ->ra | subi a0, 1, ->a0
        back: C.BSTART.STD | mul a0, s0, ->a0
        done: FRET.STK [ra ~ s0], sp!, 16
    """
    assert build(factorial).run().exit_code == 120


def test_a_block_branches_only_at_its_end():
    body = "C.BSTART.STD COND, out | setc.eqi a0, 3<<4 | c.movi 1, ->a0 | C.BSTART.STD | c.movi 2, ->a0 | out:"
    assert [Snippet(body)(value) for value in (48, 3)] == [1, 2]


def test_jumps_inside_a_block_keep_its_queues():
    body = "c.movi 0, ->t | loop: add t#1, a0, ->t | subi a0, 1, ->a0 | b.ne a0, zero, loop | j out | c.movi 0, ->t | out: c.movr t#1, ->a0"
    assert Snippet(body)(10) == 55


def test_arguments_beyond_eight_go_on_the_stack():
    out = np.zeros(1, np.int64)
    build(f"f: C.BSTART.STD | ldi [sp, 8], ->t | c.sdi t#1, [a0, 0] | {RETURN}").run(
        out, *range(9), entry="f"
    )
    assert out[0] == 8


@pytest.mark.parametrize(
    ("number", "want"), [(0, 0x11000), (1, 0x11000 + 12), (2, 1 | 2 << 4 | 1 << 7)]
)
def test_a_block_reads_its_own_state(number, want):
    text = f"BSTART.FP COND, end | c.setc.eq a0, a0 | lsrget {number}, ->a0 | C.BSTART.STD"
    assert build(f"{text} | end: {EXIT}").run().exit_code == want


@pytest.mark.parametrize("generation", ["early", "late"])
def test_the_later_compiler_puts_the_first_bit_of_an_insertion_in_the_upper_field(generation):
    def word(upper, lower):
        return f".short {upper << 10 | lower << 4 | 0xE}, 0x214d, 0x0031"  # a0, a1, ->a0

    base, field = 0xAAAA_BBBB_CCCC_DDDD, 0x1234_5678
    assert Snippet(word(32, 63), generation)(base, field) == 0x1234_5678_CCCC_DDDD
    assert Snippet(word(4, 11), generation)(base, field) == 0xAAAA_BBBB_CCCC_D78D
    assert Snippet("hl.bfi a0, a1, 4, 11, ->a0", generation)(base, field) == 0xAAAA_BBBB_CCCC_D78D
    for size in (2, 3, 4):  # as the older compiler wrote it
        assert Snippet(word(size, size - 1), generation)(base, field) == Snippet(
            f"hl.bfi a0, a1, {size}, {size}, ->a0", "2026-08"
        )(base, field)
