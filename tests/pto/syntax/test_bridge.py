"""Calls of pto-isa's C++ from lowered code run as the tile ops that they stand for."""

import numpy as np
import pytest

import npusim
from tests.support import Builder, both_modes, load_text

NZ, ZN = "blayout=col_major, slayout=row_major", "blayout=row_major, slayout=col_major"
ACC = f"<<acc, 16x16xf32, {NZ}, fractal=1024>>"
CUBE = f"dst = {ACC}, lhs = <<left, 16x16xf16, {NZ}>>, rhs = <<right, 16x16xf16, {ZN}>>, accPhase = unspecified"
PIPE = f"""{{spec = #pto.bridge_pipe_spec<dirMask = 1, slotSize = 1024, slotNum = 8, localSlotNum = 2,
    flagBase = 0, nosplit = false, split = 1, producer = {ACC}, consumer = <<vec, 8x16xf32>>>}}"""
INSTANCE = f"pto.bridge.instance @mm <cube_tmatmul_acc> core <cube> {{spec = #pto.bridge_cube_spec<{CUBE}, accIn = {ACC}>}}"


def call(entry, operands, rest=""):
    return f"pto.bridge.call #pto.bridge_entry<{entry}>({operands}) {rest}"


def twice_the_product(a, b, c):
    k = Builder()
    zero, start = k.const(0, "i64"), k.const(0, "i32")
    create = f"%p = pto.bridge.object.create #pto.bridge_entry<pipe_init>({start} : i32) {PIPE} -> !pto.pipe"
    k.line("pto.section.cube {")
    k.line(create)
    for name, array, space, layout in (("a", a, "left", NZ), ("b", b, "right", ZN)):
        k.load(f"{name}1", array, space="mat", extra=NZ)
        k.tile(name, array.shape, array.dtype, space, layout)
        k.op("tmov", [f"{name}1"], [name])
    k.line(
        call("cube_tmatmul", f"{zero}, {zero}, {zero}", f"{{spec = #pto.bridge_cube_spec<{CUBE}>}}")
    )
    k.line(call("cube_tmatmul_acc", ", ".join([zero] * 4), "{instance = @mm}"))
    k.line(call("pipe_push", f"%p, {zero}"))
    k.line("} pto.section.vector {")
    k.line(create)
    k.pointer("c", c)
    k.line("%at = " + call("pipe_pop", "%p", "-> i64"))
    size, one = k.const(512, "i64"), k.const(1, "i64")
    k.line(f"""%half = pto.get_subblock_idx
        %offset = arith.muli %half, {k.const(128)} : index
        %to = pto.addptr %c, %offset : {{c}} -> {{c}}
        %from = pto.castptr %at : i64 -> !pto.ptr<f32, ub>
        pto.mte_ub_gm %from, %to, {size} nburst({one}, {zero}, {zero})""")
    k.line(call("pipe_free", "%p") + "}")
    return k.text[:-1] + INSTANCE + "}"


@both_modes
def test_a_product_and_a_pipe(mode):
    a, b = np.random.default_rng(0).integers(-4, 4, (2, 16, 16)).astype(np.float16)
    c = np.zeros((16, 16), np.float32)
    load_text(twice_the_product(a, b, c)).run(a, b, c, sync="auto", **mode)
    assert (c == 2 * (a.astype(np.float32) @ b)).all()


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("<pipe_free>", "<print_f32>", npusim.UnsupportedError, "'print_f32' is not supported"),
        ("instance = @mm", "", npusim.InputError, "needs a spec"),
        ("slotNum = 8,", "", npusim.InputError, "lacks its slotNum"),
        ("<pipe_free>", "<pipe_push>", npusim.InputError, "has 2 operand"),
    ],
)
def test_a_call_that_cannot_be_read_is_refused_at_its_line(old, new, error, message):
    a = np.zeros((16, 16), np.float16)
    with pytest.raises(error, match=rf"kernel\.pto:\d+:\d+: .*{message}"):
        load_text(twice_the_product(a, a, a.astype(np.float32)).replace(old, new))
