"""What the device library does beyond the manual, in ops that convert, fill, move and sort."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import Builder, load_text

NZ = "blayout=col_major, slayout=row_major"
ROWS, COLUMNS = (
    f'{{maskPattern = #pto.mask_pattern<P0101>, axis = "{a}"}}' for a in ("row", "col")
)
DTYPES = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "i16": np.int16, "i8": np.int8}


def declare(kernel, name, spec):
    """Declare a number, or a tile from a spec such as `8x16xf32@64 valid=8x4`."""
    if not isinstance(spec, str):
        return kernel.scalar(name, spec, "f32" if isinstance(spec, float) else "i32")
    rows, cols, element, address, extra = re.match(r"(\d+)x(\d+)x(\w+)@?(\d*) ?(.*)", spec).groups()
    at = int(address) if address else None
    return kernel.tile(name, (int(rows), int(cols)), DTYPES[element], extra=extra, address=at)


def one_op(kernel, name, ins, outs, attributes=""):
    """Add an op on new operands, which are `%v0`, `%v1` and so on."""
    names = [f"v{index}" for index in range(len(ins) + len(outs))]
    for each, spec in zip(names, [*ins, *outs], strict=True):
        declare(kernel, each, spec)
    kernel.op(name, names[: len(ins)], names[len(ins) :], attributes)
    return kernel


def found(kernel, **options):
    findings = kernel.run(check=False, **options).findings
    return sorted({f"{each.kind} {each.severity}" for each in findings if each.severity != "note"})


OVERLAP, SCRATCH, WRONG, DOUBT = "overlap error", "scratch error", "device error", "device warning"
CASES = {
    "widening in place": ("a3", "tcvt", ["8x64xf16"], ["8x64xf32@0"], "", OVERLAP),
    "narrowing in place": ("a3", "tcvt", ["8x64xf32"], ["8x64xf16@0"], "", None),
    "same width in place": ("a5", "tcvt", ["8x64xf32"], ["8x64xi32@0"], "", None),
    "no instruction for the pair": ("a3", "tcvt", ["8x64xf32"], ["8x64xi8"], "", DOUBT),
    "wrapping through the source": ("a3", "tcvt", ["8x64xf32", "1x64xf32@0"], ["8x64xi16"], "", SCRATCH),
    "scratch that is not used": ("a3", "tcvt", ["8x64xf32", "1x8xf32@0"], ["8x64xf16"], "", None),
    "scalar transpose in place": ("a3", "ttrans", ["8x8xf32"], ["8x8xf32@0"], "", OVERLAP),
    "staged transpose in place": ("a3", "ttrans", ["16x16xf32", "16x16xf32"], ["16x16xf32@0"], "", None),
    "A5 transpose in place": ("a5", "ttrans", ["16x16xf32"], ["16x16xf32@0"], "", OVERLAP),
    "staging rounds rows up": ("a3", "ttrans", ["8x16xf32", "8x16xf32@8192"], ["16x16xf32 valid=16x8"], "", SCRATCH),
    "16-bit transpose indices": ("a5", "ttrans", ["288x256xi8"], ["256x288xi8"], "", WRONG),
    "the most that they reach": ("a5", "ttrans", ["256x256xi8"], ["256x256xi8"], "", None),
    "joining onto narrow rows": ("a3", "tconcat", ["4x8xf32", "4x8xf32"], ["4x16xf32@0"], "", OVERLAP),
    "appending in place": ("a3", "tconcat", ["4x16xf32 valid=4x8", "4x8xf32"], ["4x16xf32@0"], "", None),
    "8-bit join indices": ("a5", "tconcat", ["8x32xi8", "8x32xi8"], ["8x64xi8"], "", WRONG),
    "spreading over the column": ("a5", "trowexpand", ["8x8xf32"], ["8x64xf32@0"], "", OVERLAP),
    "copying a tile's own row": ("a3", "tcolexpand", ["1x8xf32@64"], ["8x8xf32@0"], "", None),
    "gather onto its table": ("a5", "tgather", ["1x8xf32", "1x8xi32"], ["1x8xf32@0"], "", OVERLAP),
    "gather onto its indices": ("a5", "tgather", ["1x8xf32", "1x8xi32"], ["1x8xf32@1024"], "", None),
    "a row for each source row": ("a5", "tgather", ["8x8xf32"], ["4x8xf32"], COLUMNS, DOUBT),
    "part of a repeat of blocks": ("a3", "tgatherb", ["1x64xf32", "1x8xi32"], ["1x16xf32"], "", DOUBT),
    "scatter clears its source": ("a3", "tscatter", ["1x8xf32", "1x8xi32"], ["1x8xf32@0"], "", OVERLAP),
    "sort in place": ("a3", "tsort32", ["1x32xf32", "1x32xi32"], ["1x64xf32@0"], "", OVERLAP),
    "a padded run needs room": ("a5", "tsort32", ["1x8xf32", "1x8xi32", "1x8xf32"], ["1x64xf32"], "", SCRATCH),
    "merge in place": ("a3", "tmrgsort", ["1x256xf32", 64], ["1x256xf32@0"], "", OVERLAP),
    "dequantise in place": ("a5", "tdequant", ["1x32xi8", "1x8xf32", "1x8xf32"], ["1x32xf32@0"], "", OVERLAP),
    "a last whole register": ("a5", "tdequant", ["1x96xi8", "1x8xf32", "1x8xf32"], ["1x96xf32"], "", DOUBT),
    "static width with padding": ("a3", "texpands", [1.0], ["4x16xf32 valid=4x8"], "", DOUBT),
    "counting down from 9": ("a3", "tci", [9, "1x192xf32"], ["1x8xi32"], "{descending = true}", DOUBT),
    "counting down from 0": ("a3", "tci", [0, "1x192xf32"], ["1x8xi32"], "{descending = true}", None),
    "a diagonal past the tile": ("a5", "ttri", [3], ["8x8xf32"], "", DOUBT),
    "the main diagonal": ("a5", "ttri", [0], ["8x8xf32"], "", None),
    "padding onto other rows": ("a5", "tfillpad", ["4x8xf32"], ["4x16xf32@0 pad=1"], "", OVERLAP),
    "padding in place": ("a3", "tfillpad", ["4x8xf32 valid=2x3"], ["4x8xf32@0 pad=1"], "", None),
    "too few rows to pad": ("a5", "tfillpad", ["4x8xf32"], ["4x8xf32 valid=2x8, pad=1"], "", WRONG),
    "too many rows to pad": ("a3", "tfillpad", ["512x8xf32 valid=512x3"], ["512x8xf32 pad=1"], "", DOUBT),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_what_the_card_gets_wrong_is_reported_and_its_neighbours_are_not(case):
    target, *op, finding = CASES[case]
    assert found(one_op(Builder(target), *op)) == ([finding] if finding else [])


def after(target, name, src, dst, attributes="", mark="pto.entry"):
    """Run an op from a tile of 0, 1, 2... to a 4x16 tile of -1, and give all of the second."""
    kernel = Builder(target, mark)
    kernel.load("src", np.arange(64, dtype=np.float32).reshape(4, 16))
    kernel.load("dst", np.full((4, 16), -1, np.float32))
    source = f"4x16xf32@0 {src}" if isinstance(src, str) else src
    one_op(kernel, name, [source], [f"4x16xf32@1024 {dst}"], attributes)
    result = kernel.store("dst", (4, 16), np.float32)
    kernel.run()
    return result


@pytest.mark.parametrize("target", ["a3", "a5"])
def test_a_gather_by_pattern_packs_its_picks_whatever_the_pitch(target):
    result = after(target, "tgather", "", "valid=4x8", ROWS)
    assert result.ravel().tolist() == [*range(0, 64, 2)] + [-1] * 32


@pytest.mark.parametrize(
    ("target", "mark", "rest"),
    [("a3", "pto.entry", 0), ("a5", "pto.entry", 0), ("a5", "pto.kernel", -1)],
)
def test_a_scatter_by_pattern_clears_the_whole_tile_but_in_tilelib(target, mark, rest):
    result = after(target, "tscatter", "valid=1x8", "valid=1x16", ROWS, mark)
    assert result.tolist() == [[n // 2 * (1 - n % 2) for n in range(16)]] + [[rest] * 16] * 3


def test_padding_stops_at_the_last_valid_row():
    result = after("a5", "tfillpad", "valid=1x3", "valid=2x8, pad=1")
    assert result.tolist() == [[0, 1, 2] + [0] * 13, [0] * 16, [-1] * 16, [-1] * 16]


@pytest.mark.parametrize(("target", "copied"), [("a3", 8), ("a5", 3)])
def test_older_cores_copy_a_whole_block_if_the_source_has_the_same_pad(target, copied):
    result = after(target, "tfillpad", "valid=1x3, pad=1", "pad=1")
    assert result[0].tolist() == [*range(copied)] + [0] * (16 - copied)


def test_a_triangle_goes_on_into_the_padding_on_a5():
    rows, cols = np.indices((4, 16))
    inside = np.where(cols < 4, cols <= rows + 2, -1)
    assert_array_equal(after("a3", "ttri", 2, "valid=4x4"), inside)
    assert_array_equal(after("a5", "ttri", 2, "valid=4x4"), np.where(cols <= rows + 2, 1, inside))


@pytest.mark.parametrize(("target", "copied"), [("a3", 8), ("a5", 3)])
def test_older_cores_broadcast_whole_blocks(target, copied):
    result = after(target, "tcolexpand", "valid=1x3", "valid=4x3")
    assert result.tolist() == [[*range(copied)] + [-1] * (16 - copied)] * 4


@pytest.mark.parametrize(("target", "spoilt"), [("a3", [3, 4, 5, 6, 7]), ("a5", [])])
def test_a_staged_transpose_spoils_the_rest_of_each_row_s_last_block(target, spoilt):
    result = after(target, "ttrans", "valid=3x4", "valid=4x3")
    assert [np.flatnonzero(np.isnan(row)).tolist() for row in result] == [spoilt] * 4


def test_too_little_scratch_is_a_warning_where_ptoas_decides_what_follows_it():
    kernel = one_op(Builder(), "tsort32", ["1x8xf32", "1x8xi32", "1x8xf32"], ["1x64xf32"])
    findings = load_text(re.sub(r"addr = \S+", "", kernel.text)).run().findings
    assert [(each.kind, each.severity) for each in findings] == [("scratch", "warning")]


@pytest.mark.parametrize(
    ("target", "scratch", "pipe"),
    [("a3", True, "V"), ("a3", False, "S"), ("a5", True, "V"), ("a5", False, "S")],
)
@pytest.mark.parametrize("signalled", ["V", "MTE2"])
def test_a_sequence_is_made_on_the_vector_unit_if_it_has_scratch(target, scratch, pipe, signalled):
    kernel = one_op(Builder(target), "tci", [0, "1x192xf32"][: 1 + scratch], ["1x8xi32"])
    for source in {"S", signalled}:
        kernel.flag(source, "MTE3")
    kernel.store(f"v{1 + scratch}", (1, 8), np.int32)
    assert found(kernel, sanitize=True) == ([] if pipe in ("S", signalled) else ["race error"])


def test_ptoas_gives_a_sequence_scratch_when_it_places_the_tiles():
    text = re.sub(r"addr = \S+", "", one_op(Builder("a3"), "tci", [0], ["1x8xi32"]).text)
    timeline = load_text(text).run(timing=True, trace=True).timeline
    assert [op.unit for op in timeline if op.name == "pto.tci"] == ["V"]


@pytest.mark.parametrize("flag_is_last", [True, False])
def test_padding_in_l1_runs_on_mte2_and_notes_that_ptoas_disagrees(flag_is_last):
    kernel = Builder("a3")
    kernel.load("m", np.ones((8, 16), np.float16), (16, 16), "mat", f"valid=8x16, {NZ}, pad=1")
    kernel.tile("left", (16, 16), np.float16, "left", "valid=8x16, slayout=row_major")
    kernel.line("pto.barrier <PIPE_MTE2>")
    steps = [lambda: kernel.flag("MTE2", "MTE1"), lambda: kernel.op("tfillpad", ["m"], ["m"])]
    for step in steps[:: -1 if flag_is_last else 1]:
        step()
    kernel.op("tmov", ["m"], ["left"])
    assert found(kernel, sanitize=True) == ([] if flag_is_last else ["race error"])
    assert any("as if it ran on MTE1" in each.message for each in kernel.run().findings)


def test_a_scatter_orders_the_vector_and_scalar_units_itself():
    kernel = one_op(Builder("a3"), "texpands", [0], ["1x8xi32"])
    kernel.tile("dst", (1, 8), np.int32)
    kernel.op("tscatter", ["v1", "v1"], ["dst"])
    kernel.flag("V", "MTE3")
    kernel.store("dst", (1, 8), np.int32)
    assert found(kernel, sanitize=True) == []


@pytest.mark.parametrize(
    ("op", "collides"),
    [
        (("trowexpand", ["8x8xf32"], ["8x64xf32"]), True),
        (("trowexpand", ["8x1xf32 blayout=col_major"], ["8x8xf32"]), False),
        (("ttrans", ["8x8xf32"], ["8x8xf32"]), True),
        (("ttrans", ["16x16xf32"], ["16x16xf32"]), False),
        (("tconcat", ["1x8xf32 valid=1x3", "1x8xf32"], ["1x16xf32"]), True),
        (("tconcat", ["1x8xf32", "1x8xf32"], ["1x16xf32"]), False),
    ],
)
def test_a_path_with_a_scalar_loop_takes_a_flag(op, collides):
    kernel = Builder("a3")
    kernel.line("pto.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID0>]")
    one_op(kernel, *op).line("pto.wait_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID0>]")
    assert ("event-collision error" in found(kernel)) == collides


def gathering(target, coalesce, waiter, table_cols=8):
    """A kernel that loads indices, has one pipe wait for them, gathers, and stores at once."""
    kernel = Builder(target)
    kernel.view("table", np.zeros((8, table_cols), np.float32))
    kernel.load("idx", np.zeros((1, 8) if coalesce == "row" else (8, 8), np.int32))
    kernel.tile("dst", (8, 8), np.float32)
    kernel.flag("MTE2", waiter, event=1)
    kernel.op("mgather", ["table", "idx"], ["dst"], f"{{coalesce = #pto<coalesce {coalesce}>}}")
    kernel.store("dst", (8, 8), np.float32)
    return kernel


@pytest.mark.parametrize(
    ("coalesce", "waiter", "findings"),
    [("elem", "MTE3", []), ("row", "S", []), ("row", "MTE1", ["race error"])],
)
def test_older_cores_read_a_gather_s_indices_on_the_scalar_unit(coalesce, waiter, findings):
    assert found(gathering("a3", coalesce, waiter), sanitize=True) == findings


def test_a5_takes_the_rows_of_a_table_to_be_as_wide_as_the_tile():
    assert found(gathering("a5", "row", "V", table_cols=16)) == [WRONG]
    assert found(gathering("a3", "row", "S", table_cols=16)) == []


@pytest.mark.parametrize(("target", "findings"), [("a3", ["race error"]), ("a5", [])])
def test_adding_single_elements_to_gm_is_atomic_only_on_a5(target, findings):
    kernel = Builder(target)
    kernel.view("table", np.zeros((1, 8), np.int32))
    kernel.load("idx", np.zeros((1, 8), np.int32))
    attributes = "{coalesce = #pto<coalesce elem>, scatterAtomicOp = #pto<scatter_atomic_op add>}"
    kernel.op("mscatter", ["idx", "idx"], ["table"], attributes)
    assert found(kernel, sanitize=True, blocks=2) == findings


def test_elements_for_l1_are_staged_in_gm_as_fractals():
    table, staged = np.arange(256, dtype=np.float32).reshape(16, 16), np.ones((16, 16), np.float32)
    kernel = Builder("a3")
    kernel.view("table", table)
    kernel.view("idx", np.arange(256, dtype=np.int32).reshape(16, 16))
    kernel.view("staged", staged)
    kernel.tile("dst", (16, 16), np.float32, "mat", NZ)
    kernel.op("mgather", ["table", "idx", "staged"], ["dst"], "{coalesce = #pto<coalesce elem>}")
    kernel.run(timing=True, sanitize=True)
    assert_array_equal(staged.reshape(2, 16, 8), [table[:, :8], table[:, 8:]])


SYMMETRIC, MXFP8 = (f"{{quant_type = #pto<quant_type {name}>}}" for name in ("INT8_SYM", "MXFP8"))
REFUSED = {
    "one valid shape": ("a5", "tcvt", ["8x64xf32 valid=4x64"], ["8x64xf16"], ""),
    "256 bytes in %v1": ("a3", "tcvt", ["8x64xf32", "1x8xf32"], ["8x64xi16"], ""),
    "%v1 to be column-major": ("a3", "tquant", ["8x32xf32", "8x8xf32"], ["8x32xi8"], SYMMETRIC),
    "does not exist on A2": ("a3", "tinterleave", ["1x8xf32"] * 2, ["1x8xf32"] * 2, ""),
    "256 bytes in %v4": ("a5", "tquant.mx", ["8x32xf32"], ["8x32xi8", "1x32xi8 valid=1x8", "1x8xf32", "1x8xf32"], MXFP8),
    "%v0 to be f16": ("a5", "texpands", [1.0], ["1x16xf16"], ""),
    "at least as large": ("a5", "tfillpad", ["4x16xf32"], ["4x8xf32 pad=1"], ""),
    "768 bytes": ("a3", "tci", [0, "1x64xf32"], ["1x8xi32"], ""),
    "needs a scratch tile": ("a3", "tgather", ["1x8xf32", "1x8xi32"], ["1x8xf32"], ""),
    "only together": ("a5", "tgather", ["1x16xf32"], ["1x8xf32"], "{maskPattern = #pto.mask_pattern<P0101>}"),
    "4x16 valid elements": ("a5", "tscatter", ["4x8xf32"], ["4x32xf32"], ROWS),
    "to hold i16": ("a5", "tscatter", ["1x16xf16", "1x16xi32"], ["1x16xf16"], ""),
    "valid columns": ("a3", "tcolexpand", ["1x16xf32"], ["4x8xf32"], ""),
    "multiple of 64": ("a3", "tmrgsort", ["1x256xf32", 32], ["1x256xf32"], ""),
}  # fmt: skip


@pytest.mark.parametrize("reason", REFUSED)
def test_check_refuses_what_ptoas_does(reason):
    target, *op = REFUSED[reason]
    findings = load_text(one_op(Builder(target), *op).text).check()
    assert [reason in each.message for each in findings if each.kind == "illegal"] == [True]
