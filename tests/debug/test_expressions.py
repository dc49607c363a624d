from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
from npusim.api.debug.expressions import Expression
from tests.debug.kernels import ROWS, SQUARE, SQUARES, inputs

X = inputs()
SQ = X[4:8].astype(np.float64) ** 2


@pytest.fixture(scope="module")
def stop():
    steps = npusim.loads(SQUARES).steps(X, np.zeros_like(X), ROWS, at=SQUARE)
    next(steps)
    yield next(steps)
    steps.close()


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("%sq[1, 2:6]", SQ[1, 2:6]),
        ("sq[-1][::2]", SQ[-1][::2]),
        ("x[%row, c1:c4]", X[4, 1:4]),
        ("%sq * %sq * 1000", SQ * SQ * 1000),
        ("%row%3 + %row % 3 + %row %3", 3),
        ("%row-1", 3),
        ("%sq.max() - min(%sq)", SQ.max() - SQ.min()),
        ("np.sum(%sq > 100)", (SQ > 100).sum()),
        ("%sq.shape", (4, 16)),
        ("argmax(%sq)", np.unravel_index(SQ.argmax(), SQ.shape)),
        ("%sq[%sq > 800]", SQ[SQ > 800]),
        ("where(%sq == 9)", np.argwhere(SQ == 9)),
        ("0 < iteration <= 1 && !(block == 1) || 0", True),
        ("core == 'block 0 vector 0' and line > 1e-3", True),
        ("ub+0x100:2x16xf16[1]", SQ[1]),
        ("%sq:2xu16[1]", np.float16(SQ[0, 1]).view(np.uint16)),
    ],
)
def test_an_expression_means_what_it_does_in_numpy(stop, text, want):
    np.testing.assert_array_equal(Expression(text).value(stop), want)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%sq[4, 20]", r"4x16 here .the nearest valid index is \[3, 15\]"),
        ("%sq[0, 0, 0]", "4x16, with 2 dimensions"),
        ("%row[0]", "is a scalar"),
        ("isnann(%sq)", "did you mean 'isnan'"),
        ("cycle", "--timing"),
        ("%sq + x", "cannot evaluate"),
        ("ub+0x3ffff:2xf32", "takes 8 bytes"),
        ("%sq ==", "cannot read"),
        ("1+" * 600, "longer than the limit"),
    ],
)
def test_a_wrong_expression_says_what_would_be_right(stop, text, message):
    with pytest.raises(npusim.Error, match=message):
        Expression(text).value(stop)


@pytest.mark.parametrize(
    "text",
    [
        "open('made', 'w')",
        "open('made')",
        "%sq.tofile('made')",
        "%sq.__class__",
        "__import__('os')",
        "[a for a in %sq]",
        "(lambda: 1)()",
        "f'{%row}'",
    ],
)
def test_python_beyond_arithmetic_is_refused(stop, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(npusim.InputError):
        Expression(text).value(stop)
    assert not Path("made").exists()


WORDS = "%sq %row x ub core 1 9 0x10 1.5 'a' [ ] ( ) , : . + - * ** << % / == < and not ! max T f16"


@given(st.lists(st.sampled_from([*WORDS.split(), " "]), max_size=9))
def test_any_words_give_a_value_or_a_message(stop, words):
    with suppress(npusim.Error):
        assert isinstance(Expression("".join(words)).value(stop), np.ndarray)
