"""Telling early from late code, the words that are new in them, and code from a later compiler."""

import numpy as np
import pytest

import npusim
from npusim.isa.linx.encoding.table import table
from npusim.isa.linx.generation import Generation, generation_named
from tests.linx.blocks.kernels import LATEST, random
from tests.linx.blocks.late import EARLY, LATE, Kernel, messages

A, B = random((64, 32), "float32").round(), random((32, 32), "float32", seed=1).round()


def matmul(datr, b, out):
    kernel, before = (
        Kernel().load(A, "S0<8KB>").load(b, "S1<4KB>"),
        "B.IOS S0, mask=1111\nB.IOS S1, mask=1111",
    )
    kernel.block(
        "CUBE TMATMUL, FP32", [64, out.shape[1], 32], [], ["t<2KB>"], datr=datr, before=before
    )
    return kernel.store(out, layout="M162ND", rows=16)


@pytest.mark.parametrize(
    ("datr", "encoding", "expected", "noted"),
    [
        ("FP32, byte0, Null", None, A @ B, False),
        ("FP32, byte0, Zero", None, A @ B.T, False),
        ("FP32, byte0, Zero", "early", A @ B, False),
        ("", None, A @ B.T, True),
        ("", "late", A @ B.T, False),
        ("", EARLY, A @ B, False),
    ],
)
def test_a_square_b_lies_as_the_file_or_the_user_says(datr, encoding, expected, noted):
    out = np.zeros_like(A)
    notes = messages(matmul(datr, B, out).run(stamped=False, encoding=encoding))
    np.testing.assert_array_equal(out, expected)
    assert ["which way round a shared B lies" in note for note in notes] == [True] * noted


def test_the_shape_of_b_outweighs_a_sign_but_not_the_user():
    b, out = B[:, :8].copy(), np.zeros((64, 8), np.float32)
    kernel = matmul("FP32, byte0, Zero", b, out)
    assert "has the shape of the other generation" in messages(kernel.run(stamped=False))[0]
    np.testing.assert_array_equal(out, A @ b)
    with pytest.raises(npusim.KernelError, match="32 x 8, which is the wrong way round"):
        kernel.run()


def negate(generation, start="TNEG", **more):
    kernel = Kernel(generation).load(B, layout="NORM")
    return kernel.block(
        f"TEPL {start}, FP32", B.shape, more.pop("sources", ["t#1"]), ["t<4KB>"], **more
    )


@pytest.mark.parametrize(
    ("kernel", "target"),
    [
        (negate(LATE), "linx-0.58.3"),
        (negate(LATEST).load(B, "S0<4KB>", pes="1111"), "linx-0.58.3"),
        (negate(LATE).load(B, "S0<4KB>"), "linx-0.59-4pe"),
        (negate(LATE, datr="CUBE_M32, Null"), "linx-0.59"),
        (negate(LATE, sources=["t#1.last"]), "linx-0.59"),
        (negate(EARLY, "TEXTRACT", after="B.SUBVIEW 0, zero, 0, 6"), "linx-0.58.5"),
        (Kernel().add("BSTART.SYS FALL", "sync.core", "BSTOP"), "linx-0.59-4pe"),
    ],
)
def test_a_listing_picks_its_machine(kernel, target):
    assert kernel.open(stamped=False).machine.name == target


def test_a_convert_whose_meaning_the_file_leaves_open():
    result = negate(LATE, "TCVT", datr="NORM, FP32, Null, RTZ").run(stamped=False)
    assert "rounds to integers only in late code" in messages(result)[0]


@pytest.mark.parametrize("name", ["late", "0.59", "linx-0.59-4pe", " LATE "])
def test_names_of_a_generation(name):
    assert generation_named(name) is Generation.LATE


def start(kind, function, dtype):
    return dtype << 27 | function << 20 | kind << 15 | 0x1181


WORDS = {
    start(2, 9, 25): "BSTART.TLSU MGATHER.EXCH, U32",
    start(2, 12, 17): "BSTART.TLSU MGATHER.ADD, S32",
    start(2, 18, 25): "BSTART.TLSU MGATHER.XOR, U32",
    start(2, 19, 16): "BSTART.TLSU MSCATTER.MAX, S64",
    start(2, 27, 25): "BSTART.TLSU MSCATTER.POPC, U32",
    start(2, 28, 4): "BSTART.TLSU TIMG2COL, FP16",
    start(3, 0x1D, 5): "BSTART.TEPL TEXPDIF, BF16",
    start(3, 0x2E, 25): "BSTART.TEPL TLEA, U32",
    start(3, 0x75, 27): "BSTART.TEPL TPERMUTE, U8",
    start(3, 0x78, 25): "BSTART.TEPL TUNPACK, U32",
    start(3, 0x7E, 27): "BSTART.TEPL TGPR2T, U8",
    start(3, 0x1B, 21): "BSTART.TEPL TCVT, rcpe6m2",
    0x1023 | 31 << 20 | 31 << 7: "B.DATR CUBE_M16, Zero",
    0x1023 | 31 << 20 | 11 << 7: "B.DATR OIHW2NK, Zero",
    0x1023 | 15 << 20 | 3 << 27: "B.DATR e6m2, byte0, Null",
    0x1023 | 31 << 20 | 1 << 25 | 6 << 29: "B.DATR NORM, Zero, ATOMIC_INC",
    0x1023 | 31 << 20 | 29 << 7 | 1 << 14: "B.DATR CUBE_M32, Zero, byte0, EQ, RNONE, nosat, 1, 0",
    0x2023 | 1 << 9: "B.FPATR 0, 0, 0, 0, 0, 0, 0, 0, 0, 1",
    0x0013 | 2 << 15 | 1 << 26: "B.IOR [a0],[], ExecMaskPresent",
    0x3013 | 7 << 9 | 1 << 26: "B.IOT t#1, t#2.last, mask=1111",
    0x7013 | 7 << 9 | 1 << 26: "B.IOT t#1.last, t#2, mask=1111",
    0x5013 | 7 << 9 | 1 << 26: "B.IOT t#1.last, mask=1111",
    0x0053 | 1 << 31 | 9 << 20 | 3 << 15 | 5 << 7: "B.SUBVIEW 1, a1, 9, 5",
    0x1053 | 1 << 11 | 9 << 20 | 3 << 15 | 5 << 7: "B.ASSEMBLE 0, 1, a1, 9, 5",
}


@pytest.mark.parametrize(("word", "text"), WORDS.items(), ids=WORDS.values())
def test_each_new_word_has_the_fields_of_the_specification(word, text):
    late, (mnemonic, _, operands) = table(Generation.LATE), text.partition(" ")
    assert str(late.decode(word, 0)) == text
    assert late.encode(mnemonic, operands, 0, int) == word
    assert str(table(Generation.V0_58_3).decode(word, 0)) != text


@pytest.mark.parametrize("function", [0x60, 0x62, 0x63, 0x64, 0x68, 0x6A, 0x6B, 0x6C, 0x6D])
def test_a_retired_operation_is_unsupported_in_late_code(function):
    kernel = Kernel().add(f".word {start(3, function, 1)}").open()
    with pytest.raises(npusim.UnsupportedError, match=r"knows is 0\.59") as error:
        kernel.run(entry="kernel")
    assert "--encoding 0.58.5" in str(error.value)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (negate(LATE, sources=["t#1"] * 3), "TNEG with 3 source tiles"),
        (negate(LATE, scalars=[1]), "TNEG with more than 0 registers"),
        (negate(LATE, datr="NORM, Null, RTZ"), "the B.DATR's rounding field"),
        (negate(LATE, datr="NORM, Null, ATOMIC_ADD"), "the B.DATR's atomic field"),
        (negate(LATE, before="B.IOS S0, mask=1111"), "TNEG with a shared tile"),
        (negate(LATE, after="B.SUBVIEW 1, zero, 0, 1"), "does not fit the B.IOT"),
        (negate(LATE).load(B, "S0<4KB>", pes="1111"), "without a B.ASSEMBLE"),
    ],
)
def test_operands_that_no_known_generation_has(kernel, message):
    with pytest.raises(npusim.UnsupportedError, match=f"{message}.* knows is 0.59"):
        kernel.run()
    (finding,) = kernel.open().check()
    assert (finding.kind, finding.severity) == ("unsupported", "error")


def test_a_missing_operand_is_a_fault_only_in_a_finished_generation():
    with pytest.raises(npusim.KernelError, match="needs 2 source tiles"):
        negate(LATEST, "TADD").run()
    for kernel, stamped in [(negate(LATEST, "TADD"), False), (negate(LATE, "TADD"), True)]:
        with pytest.raises(npusim.UnsupportedError, match=r"needs 2 source tiles.* knows is"):
            kernel.run(stamped=stamped)
