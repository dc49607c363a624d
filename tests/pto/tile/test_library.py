"""How `tile.library` is resolved, seen through the pad value that the libraries disagree on."""

import numpy as np
import pytest

from tests.pto.tile.kernels import Out, build
from tests.support import load_text


@pytest.mark.parametrize(
    ("target", "mark", "backend", "option", "is_tilelib"),
    [
        ("a5", "pto.entry", None, "auto", False),
        ("a5", "pto.kernel", None, "auto", True),
        ("a3", "pto.kernel", None, "auto", False),
        ("a5", "pto.kernel", "emitc", "auto", False),
        ("a5", "pto.entry", "vpto", "auto", True),
        ("a5", "pto.kernel", "vpto", "pto-isa", False),
    ],
)
def test_the_option_beats_the_backend_which_beats_the_marks(
    target, mark, backend, option, is_tilelib
):
    src, out = np.ones((1, 1), np.float16), Out((1, 32), np.float16, "pad=2")
    kernel, (result,) = build("tfillpad", [src], [out], target=target, builder={"attributes": mark})
    stated = f'pto.backend = "{backend}", ' if backend else ""
    text = kernel.text.replace("pto.target_arch", stated + "pto.target_arch")
    load_text(text, settings={"tile.library": option}).run(*kernel.arrays.values())
    assert result[0, 1] == (65504 if is_tilelib else np.inf)


def test_an_op_that_tilelib_lacks_beats_the_marks():
    src, out = np.ones((1, 1), np.float16), Out((1, 32), np.float16, "pad=2")
    kernel, (result,) = build("tfillpad", [src], [out], builder={"attributes": "pto.kernel"})
    kernel.op("taddc", ["in0"] * 3, ["in0"])
    kernel.run()
    assert result[0, 1] == np.inf
