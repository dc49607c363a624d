import pytest
from hypothesis import given, settings

from npusim.base.errors import InputError
from npusim.isa.linx.encoding import simt_syntax
from tests.linx.simt.programs import words


@settings(max_examples=300)
@given(words())
def test_a_word_survives_disassembly_and_assembly(word):
    assert simt_syntax.assemble(*simt_syntax.describe(word), int) == word


def test_fields_sit_where_the_compiler_puts_them():
    low = 0b101_11 << 20 | 0b010_10 << 15 | 0b001_00 << 7 | 0x7F
    high = 3 << 27 | 9 << 20 | 4 << 15 | 1 << 12 | 2 << 7 | 0x05
    text = "lc1.uh, vu#2.reuse.sw<<3, ->vm.w, nosat"
    assert simt_syntax.describe(high << 32 | low) == ("v.sub", text)


def test_rounding_and_saturation_may_be_left_out():
    short = simt_syntax.assemble("v.fexp", "vt#1.fs, ->vt.w", int)
    assert short == simt_syntax.assemble("V.FEXP", "vt#1.fs, ->vt.w, RNONE, nosat", int)


@pytest.mark.parametrize(
    ("mnemonic", "operands", "complaint"),
    [
        ("v.fad", "vt#1.fs, vt#2.fs, ->vt.w", "did you mean 'v.fadd'"),
        ("v.mul", "vt#1.sw, ->vt.w", "write left, right, ->dest"),
        ("l.mul", "vt#1.sw, t#1.sw, ->t.w", "'vt#1.sw' is not allowed"),
        ("v.addi", "vt#1.sw, 4096, ->vt.w", "outside the range"),
    ],
)
def test_a_bad_line_is_explained(mnemonic, operands, complaint):
    with pytest.raises(InputError, match=complaint):
        simt_syntax.assemble(mnemonic, operands, int)
