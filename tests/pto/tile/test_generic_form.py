"""Ops whose generic form orders the operands differently from their custom form."""

import numpy as np
import pytest

from tests.pto.tile.kernels import In, Out, build, random

TILE, SCRATCH = random((8, 32), np.float32, 1, 8), np.zeros((8, 32), np.float32)
INDICES = random((8, 32), np.int32, 0, 256)
SCALES = In(random((8, 1), np.float32, 1, 9), "blayout=col_major")
RESULT = Out(TILE.shape, np.float32)

CASES = {
    "rsqrt": ("trsqrt", [TILE, SCRATCH], [RESULT], "", "in0 out0 in1", None),
    "pow": ("tpow", [TILE, TILE / 4, SCRATCH], [RESULT], "", "in0 in1 out0 in2", None),
    "scatter": ("tscatter", [TILE, INDICES], [RESULT], "", "in0 out0 in1", None),
    "gather": ("tgather", [TILE, INDICES], [RESULT], "", "in0 out0 in1", "1, 1, 0, 1, 0, 0"),
    "gather by comparison": (
        "tgather",
        [TILE, np.float32(4), SCRATCH],
        [Out(TILE.shape, np.int32), Out((1, 8), np.int32)],
        "cmpMode = #pto<cmp gt>",
        "in0 out0 out1 in2 in1",
        "1, 1, 1, 0, 1, 1",
    ),
    "interleave": ("tinterleave", [TILE, TILE / 4], [RESULT] * 2, "", "in0 in1 out0 out1", None),
    "deinterleave": (
        "tdeinterleave",
        [TILE],
        [Out((8, 16), np.float32)] * 2,
        "",
        "in0 out0 out1",
        "1, 2",
    ),
    "quant": (
        "tquant",
        [TILE, SCALES],
        [Out(TILE.shape, np.int8), RESULT],
        "quant_type = #pto<quant_type INT8_SYM>",
        "in0 in1 out1 out0",
        "1, 1, 0, 1, 1",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_both_forms_give_the_same_results(case):
    name, ins, outs, attribute, order, segments = CASES[case]
    kernel, results = build(name, ins, outs, f"{{{attribute}}}")
    kernel.run()
    expected = [result.tobytes() for result in results]

    sizes = segments and f"operandSegmentSizes = array<i32: {segments}>"
    properties = ", ".join(filter(None, [attribute, sizes]))
    operands = ", ".join(f"%{operand}" for operand in order.split())
    types = ", ".join(kernel.types[operand] for operand in order.split())
    generic = f'"pto.{name}"({operands}) <{{{properties}}}> : ({types}) -> ()'
    kernel.lines = [generic if line.startswith(f"pto.{name} ") else line for line in kernel.lines]
    assert generic in kernel.lines
    kernel.run()
    assert [result.tobytes() for result in results] == expected
