"""Random instruction words for SIMT bodies."""

from hypothesis import strategies as st

from npusim.isa.linx.encoding import simt_rows

ROWS = list(simt_rows.rows())
PLAIN = [row for row in ROWS if "cvt" not in row.mnemonic]


@st.composite
def words(draw):
    row = draw(st.sampled_from(PLAIN) | st.sampled_from(ROWS))
    word = row.match
    for operand in row.written.values():
        if operand.names:
            word |= operand.encode(draw(st.sampled_from(list(operand.names))), 0)
        else:
            word |= draw(st.integers(0, 2**64 - 1)) & operand.mask
    return word
