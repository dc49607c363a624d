"""A scalar float keeps every bit while it is only moved."""

import ml_dtypes
import numpy as np
import pytest

from tests.support import both_modes, load_text

NANS = {
    "f32": (np.float32, [0x7F800001, 0xFFFFFFFF, 0x7FC00000, 0xFFA00005]),
    "f16": (np.float16, [0x7C01, 0xFFFF, 0x7E00, 0xFD05]),
    "bf16": (ml_dtypes.bfloat16, [0x7F81, 0xFFFF, 0x7FC0, 0xFFA5]),
}
MOVES = {
    "copy": "%v = pto.load_scalar %x[%i] : !pto.ptr<F> -> F",
    "bitcast": """%f = pto.load_scalar %x[%i] : !pto.ptr<F> -> F
        %n = arith.bitcast %f : F to I
        %v = arith.bitcast %n : I to F""",
}


def moved(name, body, **mode):
    dtype, patterns = NANS[name]
    size = np.dtype(dtype).itemsize
    x, y = np.array(patterns, f"u{size}"), np.zeros(4, f"u{size}")
    text = f"""func.func @k(%x: !pto.ptr<F>, %y: !pto.ptr<F>) {{
      %c0 = arith.constant 0 : index %c1 = arith.constant 1 : index %c4 = arith.constant 4 : index
      scf.for %i = %c0 to %c4 step %c1 {{ {body} pto.store_scalar %v, %y[%i] : !pto.ptr<F>, F }}
      return }}"""
    text = text.replace("<F>", f"<{name}>").replace(" F", f" {name}").replace(" I", f" i{8 * size}")
    load_text(text).run(x.view(dtype), y.view(dtype), **mode)
    return y.tolist()


@both_modes
@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("name", NANS)
def test_a_nan_survives_a_move(name, move, mode):
    assert moved(name, MOVES[move], **mode) == NANS[name][1]


@pytest.mark.parametrize("name", NANS)
def test_a_constant_has_the_bits_that_it_is_written_with(name):
    bits = NANS[name][1][0]
    assert moved(name, f"%v = arith.constant {bits:#x} : F") == [bits] * 4
