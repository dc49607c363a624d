"""Undefined bytes are reported at the op that first read them, and only if they reach a result."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.analysis.kernels import CUBE, FETCH, LEFT, MATMUL, RIGHT, TYPES, mixed
from tests.pto.sync.kernels import Sketch, lines
from tests.pto.vector.kernels import random, run, text_of
from tests.support import line_of, load_text

SIDE = 16


class Tiles:
    """Writes a kernel on 16 x 16 tiles. `a:3x8` is tile `a` with that valid shape."""

    def __init__(self, element="f32", target="a5"):
        self.element, self.target, self.lines = element, target, []

    def _tile(self, word):
        name, _, shape = word.partition(":")
        element = "i8" if name == "m" else self.element
        cols = 32 if name == "m" else SIDE
        type = f"!pto.tile_buf<vec, {SIDE}x{cols}x{element}, valid={shape or '16x16'}>"
        value = f"%{name}_{len(self.lines)}"
        self.lines.append(f"{value} = pto.alloc_tile addr = %w{'abcdm'.index(name)} : {type}")
        return value, type

    def _view(self, buffer, word):
        rows, cols = (word.partition(":")[2] or "16x16").split("x")
        value = f"%v{len(self.lines)}"
        type = f"!pto.partition_tensor_view<{rows}x{cols}x{self.element}>"
        self.lines.append(
            f"{value} = pto.partition_view %{buffer}_all, offsets = [%c0, %c0], "
            f"sizes = [%c{rows}, %c{cols}] : !whole -> {type}"
        )
        return value, type

    def do(self, text):
        """Add `op result sources...`, and return the op's line."""
        op, result, *sources = text.split()
        if op == "tstore":
            ins, out = [self._tile(result)], self._view("y", result)
        else:
            ins = [self._view("x", result)] if op == "tload" else [*map(self._tile, sources)]
            out = self._tile(result)
        values, types = (", ".join(each) for each in zip(*ins, strict=True))
        self.lines.append(f"pto.{op} ins({values} : {types}) outs({out[0]} : {out[1]})")
        return len(self.lines) + 1

    def run(self, x=None, **options):
        pointer = f"!pto.ptr<{self.element}>"
        head = [
            f"!whole = !pto.tensor_view<?x?x{self.element}>",
            f"func.func @k(%x: {pointer}, %y: {pointer}) {{",
            *(f"%c{n} = arith.constant {n} : index" for n in range(SIDE + 1)),
            *(f"%w{n} = arith.constant {n * 1024} : i64" for n in range(5)),
            *(
                f"%{n}_all = pto.make_tensor_view %{n}, shape = [%c16, %c16], "
                "strides = [%c16, %c1] : !whole"
                for n in "xy"
            ),
        ]
        dtype = {"f32": np.float32, "i32": np.int32, "i16": np.int16}[self.element]
        x = random((SIDE, SIDE), dtype, low=1, high=99) if x is None else x.astype(dtype)
        self.y = np.zeros_like(x)
        kernel = load_text("\n".join([" ".join(head), *self.lines, "return }"]), self.target)
        found = kernel.run(x, self.y, **{"sanitize": True, "check": False} | options).findings
        return [each for each in found if each.severity != "note" and each.kind != "illegal"]


def blamed(script, element="f32", target="a5", **options):
    """List the steps of a script that the findings stand at."""
    tiles = Tiles(element, target)
    steps = {tiles.do(step): step.strip() for step in script.split(";")}
    return [(each.kind, steps[lines(each)[0]]) for each in tiles.run(**options)]


def random_program(seed):
    """Write a kernel, and follow beside it a bit in each element for each op that it can blame."""
    rng, tiles, op_lines = np.random.default_rng(seed), Tiles(), []
    state = {name: np.full((SIDE, SIDE), -1) for name in "abcd"}

    def read(name, rows, cols):
        part = state[name][:rows, :cols]
        return np.where(part < 0, 1 << len(op_lines), part)

    for step in range(12):
        (out, a, b), (r, c) = rng.permutation(list("abcd"))[:3], rng.choice([4, 8, 12, 16], 2)
        op = "tload" if step < 4 else rng.choice(["tload", "tadd", "tneg", "trowsum", "tcolexpand"])
        if op == "tload":
            out = "abcd"[step] if step < 4 else out
            words, value = f"{out}:{r}x{c}", np.zeros((r, c), int)
        elif op == "tadd":
            words, value = f"{out}:{r}x{c} {a}:{r}x{c} {b}:{r}x{c}", read(a, r, c) | read(b, r, c)
        elif op == "tneg":
            words, value = f"{out}:{r}x{c} {a}:{r}x{c}", read(a, r, c)
        elif op == "trowsum":
            words = f"{out}:{r}x1 {a}:{r}x{c}"
            value = np.bitwise_or.reduce(read(a, r, c), axis=1, keepdims=True)
        else:
            words, value = f"{out}:{r}x{c} {a}:1x{c}", read(a, 1, c).repeat(r, axis=0)
        state[out][: len(value), : value.shape[1]] = value
        op_lines.append(tiles.do(f"{op} {words}"))
    r, c = rng.choice([4, 8, 12], 2)
    reached = np.bitwise_or.reduce(read(out, r, c), axis=None)
    op_lines.append(tiles.do(f"tstore {out}:{r}x{c}"))
    return tiles, {line for bit, line in enumerate(op_lines) if reached >> bit & 1}


def test_random_programs_blame_exactly_the_reads_that_reach_gm():
    counts = []
    for seed in range(20):
        tiles, expected = random_program(seed)
        assert {lines(each)[0] for each in tiles.run()} == expected, seed
        checked = tiles.y
        tiles.run(sanitize=False)
        assert_array_equal(checked, tiles.y)
        counts.append(len(expected))
    assert {0, 1, 2} <= set(counts)


@pytest.mark.parametrize("element", ["f32", "i32"])
@pytest.mark.parametrize("op", ["tadd", "tsub", "tmul", "tmax", "tmin"])
@pytest.mark.parametrize("zeros", [False, True])
def test_no_arithmetic_hides_a_row(op, element, zeros):
    script = f"tload a:15x16; tload b; {op} c a b; tstore c:{{}}x16"
    x = np.zeros((SIDE, SIDE)) if zeros else None
    assert blamed(script.format(15), element, x=x) == []
    assert blamed(script.format(16), element, x=x) == [("uninitialized", f"{op} c a b")]


def test_two_unwritten_integers_do_not_cancel():
    assert blamed("tsub c a b; tstore c", "i32") == [("uninitialized", "tsub c a b")]


@pytest.mark.parametrize(("cols", "count"), [(5, 0), (6, 1)])
def test_a_mask_is_followed_bit_by_bit(cols, count):
    script = f"""tload a:16x5; tload b; tneg d b; tcmp m:16x2 a b;
        tsel c m:16x2 b d; tstore c:16x{cols}"""
    x = np.zeros((SIDE, SIDE))
    assert blamed(script, x=x) == [("uninitialized", "tcmp m:16x2 a b")] * count


def test_without_values_any_result_may_depend_on_any_source():
    script = "tload a:8x16; tneg b a; tload c; tstore {}:8x16"
    assert blamed(script.format("b"), values=False) == [("uninitialized", "tneg b a")]
    assert blamed(script.format("c"), values=False) == []


def test_an_unwritten_index_is_reported_even_if_nothing_is_stored():
    tiles = Tiles("i32")
    tiles.do("tload a")
    line = tiles.do("tgather c a b")
    (finding,) = tiles.run()
    assert lines(finding) == [line]
    assert "decide which bytes are accessed" in finding.message


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("tneg a c; tstore a", [("scratch", "tneg a c")]),
        ("tneg a c; tstore d", []),
        ("tload c:8x16; tneg a c; tstore a:8x16", []),
        ("tload c:8x16; tneg a c; tstore a:9x16", [("scratch", "tneg a c")]),
    ],
)
def test_scratch_bytes_are_undefined_until_they_are_written(rest, expected):
    assert blamed(f"tload a; tload b; tload c; txor d a b c; {rest}", "i16", "a3") == expected


@pytest.mark.parametrize(
    "use", ["%v = pto.tgetval ins(%b, %c0 : !tile, index) outs : f32", "pto.tprint ins(%b : !tile)"]
)
def test_a_scalar_or_a_print_is_a_result(use):
    sketch = Sketch(f"add b a a  // add\nbarrier ALL\n{use}  // use")
    (finding,) = sketch.problems()
    assert (finding.kind, lines(finding)) == ("uninitialized", sketch.marked("add", "use"))


@pytest.mark.parametrize(
    ("target", "slots"), [("a5", ""), ("a3", "gm_slot_buffer = %x : !pto.ptr<f32>, ")]
)
@pytest.mark.parametrize(("rows", "count"), [(16, 0), (17, 1)])
def test_rows_of_an_accumulator_are_followed_through_a_pipe(target, slots, rows, count):
    setup = f"initialize_pipe {{dir_mask = 1, slot_size = 4096, slot_num = 2}} ({slots}c2v_consumer_buf = %i8192 : i32)"
    short = "!pto.tile_buf<left, 32x32xf32, valid=16x32, blayout=col_major, slayout=row_major>"
    cube = f"""pto.aic_{setup}; {CUBE}; %few = pto.alloc_tile addr = %w0 : {short}
        {FETCH}; {LEFT}; {RIGHT}; {MATMUL.replace("%left", "%few").replace("!left", short)}
        pto.tpush_to_aiv(%acc : !acc) {{split = 0}}  // push"""
    view = f"!pto.partition_tensor_view<{rows}x32xf32>"
    kept = f"!pto.tile_buf<vec, 32x32xf32, valid={rows}x32>"
    vector = f"""pto.aiv_{setup}; scf.if %first_sub {{
        %got = pto.tpop_from_aic {{split = 0}} -> !pto.tile_buf<vec, 32x32xf32>
        %kept = pto.alloc_tile addr = %w8192 : {kept}
        %to = pto.partition_view %y_all, offsets = [%c64, %c0], sizes = [%c{rows}, %c32] : !whole -> {view}
        pto.tstore ins(%kept : {kept}) outs(%to : {view})  // store
        pto.tfree_from_aic {{split = 0}}; }}"""
    sketch = Sketch(mixed(cube, vector).replace(";", "\n"), target)
    sketch.text = TYPES + sketch.text
    found = [each for each in sketch.problems(sync="auto") if each.kind == "uninitialized"]
    assert [lines(each) for each in found] == [sketch.marked("push", "store")] * count


@pytest.mark.parametrize(("lanes", "count"), [(16, 0), (17, 1)])
def test_lanes_are_followed_through_a_shuffle_and_a_later_scope(lanes, count):
    body = f"""%spill = pto.castptr %c65536_i64 : i64 -> !pto.ptr<f32, ub>
    pto.vecscope {{
      %all = pto.pset_b32 "PAT_ALL" : !b32
      %v = pto.vlds %x[%c0] : !f32
      %low, %high = pto.vintlv %v, %v : !f32, !f32
      pto.vsts %low, %spill[%c0], %all
    }}
    pto.vecscope {{
      %m, %rest = pto.plt_b32 %c{lanes}_i32 : !b32, i32
      %w = pto.vlds %spill[%c0] : !f32
      pto.vsts %w, %y[%c0], %m
    }}"""
    arrays = {"x": random(8), "y": random(64)}
    found = run(body, scope=False, options={"sanitize": True}, **arrays).findings
    line = line_of(text_of(body, arrays, scope=False), "%v = ")
    assert [(each.kind, lines(each)[0]) for each in found] == [("uninitialized", line)] * count
    assert_array_equal(arrays["y"][:16], arrays["x"].repeat(2))


@pytest.mark.parametrize(("records", "count"), [(2, 0), (3, 1)])
def test_a_merge_that_ends_early_leaves_the_rest_unwritten(records, count):
    ub = "!pto.ptr<f32, ub>"
    two_lists_of_two, until_exhausted = 2 << 16 | 2, 1 << 12 | 0b11 << 8 | 1
    body = f"""%out = pto.castptr %c65536_i64 : i64 -> {ub}
    %low = pto.addptr %x, %c4 : {ub} -> {ub}
    pto.vmrgsort4 %out, %x, %low, %x, %x, %c{two_lists_of_two}_i64, %c{until_exhausted}_i64 : {f"{ub}, " * 5}i64, i64
    pto.vecscope {{
      %m, %rest = pto.plt_b32 %c{2 * records}_i32 : !b32, i32
      %w = pto.vlds %out[%c0] : !f32
      pto.vsts %w, %y[%c0], %m
    }}"""
    arrays = {"x": np.float32([9, 0, 8, 0, 2, 0, 1, 0]), "y": random(64)}
    found = run(body, scope=False, options={"sanitize": True}, **arrays).findings
    assert [each.kind for each in found] == ["uninitialized"] * count
