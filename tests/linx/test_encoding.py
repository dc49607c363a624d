import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.isa.linx.detection import detect
from npusim.isa.linx.encoding.forms import length
from npusim.isa.linx.encoding.table import table
from npusim.isa.linx.generation import Generation

JUNE, AUGUST, LATER, EARLY, LATE = Generation
PC = 0x11000


def encode(generation, line, pc=PC):
    mnemonic, _, operands = line.partition(" ")
    return table(generation).encode(mnemonic, operands, pc, lambda text: int(text, 0))


def assert_round_trip(generation, word, pc):
    instruction = table(generation).decode(word, pc)
    if instruction is not None:
        again = table(generation).decode(encode(generation, str(instruction), pc), pc)
        assert (str(again), again.size) == (str(instruction), length(word))
        assert again.fields == instruction.fields
    return instruction


@given(st.sampled_from(Generation), st.data(), st.integers(0, 1 << 40))
def test_any_word_of_any_row_survives_printing_and_assembling(generation, data, halfwords):
    form = data.draw(st.sampled_from(table(generation).forms))
    bits = data.draw(st.integers(0, (1 << 8 * form.size) - 1))
    assert_round_trip(generation, form.match | bits & ~form.mask, 2 * halfwords)


@pytest.mark.parametrize("generation", [JUNE, LATER])
def test_no_row_is_hidden_by_one_that_does_something_else(generation):
    rng = random.Random(1)
    for form in table(generation).forms:
        words = (form.match | rng.getrandbits(8 * form.size) & ~form.mask for _ in range(200))
        legal = (word for word in words if form.decode(word, PC) is not None)
        found = (assert_round_trip(generation, word, PC) for word in legal)
        assert any(each.operation == form.operation for each in found), form.mnemonic


@pytest.mark.parametrize(
    ("generation", "word", "text"),
    [
        (
            JUNE,
            0x0000_0005 | 3 << 7 | 24 << 15 | 4 << 20 | 2 << 25 | 3 << 27,
            "add t#1, a2.uw<<3, ->a1",
        ),
        (JUNE, 0x0000_2005 | 30 << 7 | 2 << 15 | 3 << 20 | 3 << 25, "and a0, a1.not, ->u"),
        (JUNE, 0x0000_3059 | 5 << 15 | 1 << 20 | 0x7F << 25 | 0x1F << 7, "sdi a3, [sp, -8]"),
        (JUNE, 0x0004 | 0xFFE << 4, "C.BSTART.STD COND, 0x10ffc"),
        (JUNE, 0x0000_0041 | 10 << 15 | 13 << 20 | 1 << 7, "FENTRY [ra ~ s2], sp!, 1024"),
        (JUNE, 0x1181 | 2 << 15 | 1 << 20 | 5 << 27, "BSTART.TMA TSTORE, BF16"),
        (AUGUST, 0x1181 | 2 << 15 | 2 << 20 | 31 << 27, "BSTART.TLSU TMOV"),
        (JUNE, 0x5013 | 17 << 20 | 1 << 10 | 5 << 15 | 2 << 7, "B.IOT [u#2.reuse], ->m<512B>"),
        (AUGUST, 0x5013 | 17 << 20 | 6 << 15 | 3 << 9 | 2 << 7, "B.IOT u#2, mask=0110, ->m<512B>"),
        (LATER, 0x5013 | 17 << 20 | 3 << 15 | 5 << 9 | 2 << 7, "B.IOT u#2, mask=1100, ->m<512B>"),
        (LATER, 0x1181 | 3 << 15 | 0x1C << 20 | 24 << 27, "BSTART.TEPL TFMA, U64"),
    ],
)
def test_words_built_from_the_manual(generation, word, text):
    assert str(table(generation).decode(word, PC)) == text
    assert encode(generation, text) == word


def test_deleted_tile_operations_are_illegal():
    assert table(LATER).decode(0x1181 | 3 << 15 | 14 << 20, PC) is None


@pytest.mark.parametrize(
    ("generation", "lines"),
    [
        (JUNE, ["B.IOT [], last, ->t<8KB>", "B.IOT [t#1], last"]),
        (JUNE, ["B.IOT [t#1.reuse, u#1.reuse], last", "B.TEXT 0x11100"]),
        (JUNE, ["C.BSTART.AUX", "acrc 1"]),
        (AUGUST, ["C.BSTART.STD", "acrc 1"]),
        (AUGUST, ["B.IOT mask=1111, last, ->t<8KB>"]),
        (AUGUST, ["B.IOT mask=1111, ->t<1KB>", "B.IOT t#1, mask=1111", "B.IOT t#1, mask=1000"]),
        (LATER, ["B.IOT mask=1111, last, ->t<8KB>", "B.IOT t#1, mask=1111, last"]),
    ],
)
def test_the_generation_shows_in_the_words(generation, lines):
    assert detect(encode(generation, line) for line in lines).generation is generation
