"""DMA and cube wrappers in generic form, whose operands and clauses are arranged differently."""

import re

import numpy as np
import pytest

from tests.pto.cube.support import Micro, small


def generic(kernel, name, operands, attributes):
    text = re.sub(r"#(\d+)", lambda number: kernel.const(int(number[1]), "i64"), operands)
    types = ", ".join(kernel.types.get(each[1:], "i64") for each in text.split(", "))
    kernel.line(f'"pto.{name}"({text}) <{{{attributes}}}> : ({types}) -> ()')
    kernel.line("pto.barrier <PIPE_ALL>")


def sizes(digits):
    return f"operandSegmentSizes = array<i32: {', '.join(digits)}>"


def copying():
    kernel = Micro(kind="vector")
    kernel.pointer("src", np.arange(4096).astype(np.uint8))
    kernel.output("out", 4096, np.uint8)
    kernel.at("ub", "ub", "ui8")
    kernel.at("far", "ub", "ui8", 2048)
    kernel.at("l1", "l1", "ui8")
    kernel.do("mte_gm_ub %src, %ub, #0, #1024 nburst(#1, #0, #0)")
    return kernel


def multiplying():
    kernel = Micro()
    kernel.operands(small((32, 16), np.float32) * (1 + 2**-11), small((16, 32), np.float32, 1))
    kernel.output("out", (32, 32), np.float16, 1)
    kernel.scalar("half", 0.5, "f32")
    kernel.scalar("six", 6.0, "f16")
    kernel.do("mad %left, %right, %acc, #32, #32, #16")
    return kernel


STORE_UB = "mte_ub_gm %ub, %out, #4096 nburst(#1, #0, #0)"
STORE_ACC = "mte_l0c_gm %acc, %out, #32, #32, #32, #32, #0, #0, pre_quant(mode = f32_f16), nz2nd"
CASES = {
    "mte_gm_ub": (
        copying,
        "%src, %far, #0, #20 nburst(#2, #50, #32) loop(#3, #7, #64) loop(#2, #9, #256) pad(#5)",
        "%src, %far, #0, #20, #2, #50, #32, #3, #2, #7, #9, #64, #256, #5",
        sizes("1111111222100"),
        [STORE_UB],
    ),
    "mte_ub_gm": (
        copying,
        "%ub, %out, #32 nburst(#2, #64, #40) l2_cache_ctl(#1) loop(#3, #128, #100)",
        "%ub, %out, #32, #2, #64, #40, #1, #3, #128, #100",
        sizes("1111111111"),
        [],
    ),
    "mte_ub_ub": (
        copying,
        "%ub, %far, #3 nburst(#2, #1, #4)",
        "%ub, %far, #2, #3, #1, #4",
        "",
        [STORE_UB],
    ),
    "mte_gm_l1_frac": (
        copying,
        "%src, %l1, dn2nz, shape(#8, #40), src_layout(#9, #500), dst_group(#2, #1, #16, #32), ctrl(#0, #0)",
        "%src, %l1, #8, #40, #9, #2, #1, #16, #32, #0, #0, #500",
        "mode = #pto<cube_load_frac_mode dn2nz>",
        ["mte_l1_ub %l1, %ub, #64 nburst(#1, #0, #0)", STORE_UB],
    ),
    "mad": (
        multiplying,
        "%left, %right, %acc, #32, #32, #16 disable_gemv sat tf32_mode(round_away)",
        "%left, %right, %acc, #32, #32, #16",
        "disable_gemv, sat_mode = #pto<mad_sat_mode sat>, tf32_mode = #pto<tf32_mode round_away>",
        [STORE_ACC],
    ),
    "mte_l0c_gm": (
        multiplying,
        "%acc, %out, #16, #32, #32, #32, #0, #0, pre_quant(%half, mode = qf322f16_pre_scalar), "
        "pre_relu(mode = normal_relu, clip = %six), nz2dn(#2), sat(preserve_nan), "
        "atomic(type = f16, op = add)",
        "%acc, %out, #16, #32, #32, #32, %half, %six, #0, #0, #2",
        "pre_quant_mode = #pto<quant_pre_mode qf322f16_pre_scalar>, mode = #pto<acc_store_mode nz2dn>, "
        "pre_relu_mode = #pto<relu_pre_mode normal_relu>, atomic_op = #pto<acc_store_atomic_op add>, "
        "atomic_type = #pto<acc_store_atomic_type f16>, "
        f"sat_mode = #pto<acc_store_sat_mode sat_preserve_nan>, {sizes('1111111011101000')}",
        [],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_both_forms_give_the_same_results(name):
    start, custom, operands, attributes, rest = CASES[name]
    without, first, second = start(), start(), start()
    first.do(f"{name} {custom}")
    generic(second, name, operands, attributes)
    for kernel in (without, first, second):
        for line in rest:
            kernel.do(line)
        kernel.run()
    unchanged, expected, found = (k.arrays["out"].tobytes() for k in (without, first, second))
    assert found == expected != unchanged
