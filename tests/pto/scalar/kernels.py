"""Scalar kernels around a buffer of i64."""

import numpy as np

from tests.support import load_text

P = "!pto.ptr<i64>"
CONSTANTS = " ".join(f"%c{n} = arith.constant {n} : index" for n in range(10))


def source(body, helpers="", target="a5"):
    return f"""module attributes {{pto.target_arch = "{target}"}} {{ {helpers}
    func.func @kernel(%m: {P}) attributes {{pto.entry}} {{ {CONSTANTS}
    {body}
    return }} }}"""


def put(value, index):
    return f"pto.store_scalar {value}, %m[%c{index}] : {P}, i64"


def run(body, memory=(0,) * 4, helpers="", **options):
    """What the buffer holds afterwards."""
    memory = np.array(memory, np.int64)
    load_text(source(body, helpers)).run(memory, **options)
    return memory.tolist()
