import subprocess
import sys

import numpy as np
import pytest

from npusim.core.executed import Argument
from tests.pto.scalar.kernels import P, put, source
from tests.pto.tracing.log import traced
from tests.pto.tracing.shadow import Shadow
from tests.support import EXAMPLES, Builder, add_kernel, both_modes, load_text

X = np.arange(128, dtype=np.float32).reshape(8, 16)
SUM = f"""%zero = arith.constant 0 : i64
%total = scf.for %i = %c1 to %c4 step %c1 iter_args(%sum = %zero) -> (i64) {{
  %x = pto.load_scalar %m[%i] : {P} -> i64
  %more = func.call @add(%sum, %x) : (i64, i64) -> i64
  scf.yield %more : i64
}}
{put("%total", 0)}"""
ADD = """func.func private @add(%a: i64, %b: i64) -> i64 {
  %c = arith.addi %a, %b : i64
  return %c : i64
}"""


@both_modes
def test_scalars_are_followed_through_loops_and_calls(mode):
    names = "%i", "%a", "%x", "%total"
    log = traced(source(SUM, ADD), np.array([0, 5, 6, 7]), names=names, **mode)
    adds = log["arith.addi"]
    assert [(e.trips, e.instruction.depth, int(e.results[0])) for e in adds] == [
        ([0], 1, 5),
        ([1], 1, 11),
        ([2], 1, 18),
    ]
    assert (len(log["scf.yield"]), len(log["func.return"])) == (3, 4)
    assert adds[2].visible == {"%a": 11}
    assert log["pto.load_scalar"][1].visible == {"%i": 2, "%x": 6}
    assert log["pto.store_scalar"][0].visible == {"%total": 18}


def test_integer_arithmetic_is_left_out_unless_it_is_asked_for():
    log = traced(source(SUM, ADD), np.array([0, 5, 6, 7]), scalars=False)
    names = {each.instruction.site.name for each in log.entries if not each.instruction.is_implicit}
    assert names == {"pto.load_scalar", "pto.store_scalar"}


def test_a_scalar_argument_has_a_storage_that_says_so():
    text = source(put("%n", 0)).replace(f"(%m: {P})", f"(%m: {P}, %n: i64)")
    (store,) = traced(text, np.zeros(1, np.int64), 9)["pto.store_scalar"]
    assert store.instruction.sources[0].storage == Argument("%n")


def test_a_value_is_followed_through_a_struct():
    struct = "!pto.struct<i64, i64>"
    body = f"""%s = pto.declare_struct -> {struct}
    %x = pto.load_scalar %m[%c1] : {P} -> i64
    pto.struct_set %s[1], %x : {struct}, i64
    %y = pto.struct_get %s[1] : {struct} -> i64
    {put("%y", 0)}"""
    log = traced(source(body), np.array([0, 5]))
    (written,), (read,) = log["pto.struct_set"], log["pto.struct_get"]
    assert written.instruction.results[0].storage == read.instruction.sources[0].storage
    assert read.depends(0) == {"%s[1]": [0]}


@both_modes
def test_a_queued_op_sees_the_values_that_it_was_issued_with(mode):
    k = Builder()
    k.load("x", X)
    k.line(f"scf.for %i = {k.const(2)} to {k.const(5)} step {k.const(1)} {{")
    k.line("%n = arith.index_cast %i : index to i32\n%f = arith.sitofp %n : i32 to f32")
    k.types["f"] = "f32"
    k.op("tmuls", ["x", "f"], ["x"])
    k.line("}")
    products = traced(k.text, X.copy(), names=["%i"], **mode)["pto.tmuls"]
    assert [(each.visible["%i"], each.sources[1]) for each in products] == [(2, 2), (3, 3), (4, 4)]
    assert products[0].depends(17) == {"%x": [17], "%f": [0]}
    (halved,) = products[0].instruction.evaluate([X, np.float32(0.5)])
    assert np.array_equal(halved, X / 2)


@both_modes
def test_every_line_can_be_stopped_at(mode):
    text = add_kernel(repeats=2)
    log = traced(text, *np.ones((3, 8, 64), np.float32), **mode)
    lines = {n for n, line in enumerate(text.splitlines(), 1) if "pto." in line or "scf." in line}
    stops = {e.instruction.site.location.line for e in log.entries if not e.instruction.is_implicit}
    assert lines - stops == {1, 2}  # the module and the function
    assert len(log["pto.barrier"]) == len(log["pto.tadd"]) == 2


@pytest.mark.parametrize(
    ("op", "shape", "index", "expected"),
    [
        ("tneg", (8, 16), 35, [35]),
        ("ttrans", (16, 8), 3 * 8 + 2, [2 * 16 + 3]),
        ("tcolmax", (1, 16), 3, list(range(3, 128, 16))),
        ("trowexpand", (8, 16), 2 * 16 + 5, [2]),
    ],
)
def test_a_tile_op_says_which_elements_it_needs(op, shape, index, expected):
    k = Builder()
    k.load("x", X)
    k.tile("y", shape, np.float32)
    k.op(op, ["x"], ["y"])
    (entry,) = traced(k.text, X.copy())[f"pto.{op}"]
    assert entry.depends(index) == {"%x": expected}
    assert entry.instruction.is_move == (op in ("ttrans", "trowexpand"))


def test_a_gather_names_the_entry_and_the_index():
    k, indices = Builder(), np.arange(128, dtype=np.int32)[::-1].reshape(8, 16).copy()
    k.load("x", X)
    k.load("at", indices)
    k.tile("y", X.shape, np.float32)
    k.op("tgather", ["x", "at"], ["y"])
    assert traced(k.text, X.copy(), indices)["pto.tgather"][0].depends(5) == {
        "%x": [122],
        "%at": [5],
    }


def test_a_gather_from_gm_reads_only_the_rows_that_it_picks():
    k, table = Builder(), np.arange(4096 * 16, dtype=np.float32).reshape(-1, 16)
    rows = np.array([[9, 4000, 9, 1, 2, 3, 4, 5]], np.int32)
    k.view("table", table)
    k.load("at", rows)
    k.tile("y", (8, 16), np.float32)
    k.op("mgather", ["table", "at"], ["y"])
    (gather,) = traced(k.text, table, rows)["pto.mgather"][-1:]
    addresses = gather.instruction.sources[0].addresses()
    assert np.array_equal(gather.sources[0], table[rows[0]])
    assert addresses[1, 2] - addresses[3, 0] == 4 * (3999 * 16 + 2)
    assert gather.depends(18) == {"%table": [18], "%at": [1]}


def test_a_product_needs_a_row_a_column_and_its_accumulator():
    a, b = np.ones((256, 512), np.float16), np.ones((512, 256), np.float16)
    log = traced((EXAMPLES / "pto/gemm.pto").read_text(), a, b, np.zeros((256, 256), np.float32))
    entry = log["pto.tmatmul.acc"][0]
    (_, depth), (_, cols), _ = (each.shape for each in entry.sources)
    assert list(entry.depends(3 * cols + 5).values()) == [
        list(range(3 * depth, 4 * depth)),
        list(range(5, depth * cols, cols)),
        [3 * cols + 5],
    ]


@both_modes
def test_atomic_stores_add_to_what_the_other_blocks_left(mode):
    k = Builder()
    k.load("x", X)
    k.view("sum", np.zeros_like(X))
    k.op("tstore", ["x"], ["sum"], "{atomicType = #pto<atomic_type atomic_add>}")
    stores = traced(k.text, X.copy(), np.zeros_like(X), blocks=3, **mode)["pto.tstore"]
    assert [(each.sources[1][0, 1], each.results[0][0, 1]) for each in stores] == [
        (0, 1),
        (1, 2),
        (2, 3),
    ]


def test_the_shadow_notices_a_write_that_nobody_reports():
    class Forgetful(Shadow):
        def executed(self, instruction):
            if instruction.site.name == "pto.tadd":
                instruction.results = []
            super().executed(instruction)

    shadow = Forgetful()
    load_text(add_kernel()).run(*np.ones((3, 8, 64), np.float32), observers=[shadow])
    assert "pto.tstore: a source differs from what was written" in shadow.faults


def test_a_plain_run_does_not_import_tracing():
    script = f"""import sys, numpy, npusim
kernel = npusim.load({str(EXAMPLES / "pto/vector_micro.pto")!r})
kernel.run(*numpy.ones((2, 32, 200), "f4"), timing=True)
print([name for name in sys.modules if "tracing" in name or name.endswith(".executed")])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
