"""A push and a pop that take an entry for different things."""

import re

import numpy as np
import pytest

from tests.pto.sync.test_pipes import MULTIPLY, NZ, PARTS, POP, PRODUCT, PUSH, STORE, pipe_text
from tests.support import both_modes, line_of, load_text

A, B = (np.random.default_rng(n).integers(-3, 4, (n, 32)).astype(np.float32) for n in (160, 32))
LOAD = "%mine = pto.alloc_tile : !vec\npto.tload ins(%half_in : !part) outs(%mine : !vec)\n"


def run(text, **mode):
    y = np.zeros_like(A)
    result = load_text(text).run(A, B, y, np.zeros(4096, np.float32), **mode)
    return y, [each for each in result.findings if each.severity != "note"]


def popping(target, tile, split=1, valid=None):
    """The cube pushes a product, and each vector core pops a tile of its own making."""
    constants = "".join(
        f"%v{n} = arith.constant {each} : index\n" for n, each in enumerate(valid or ())
    )
    operands = "(%v0, %v1)" if valid else ""
    vector = f"""{constants}%got = pto.tpop_from_aic{operands} {{split = {split}}} -> !pto.tile_buf<vec, {tile}>
        pto.tfree_from_aic {{split = {split}}}"""
    return pipe_text(target, PRODUCT + PUSH.format(split), vector, part=PARTS[split])


@both_modes
@pytest.mark.parametrize(
    ("target", "tile", "split", "valid", "words"),
    [
        ("a3", "16x32xf32, valid=?x?", 1, (16, 24), "rows of 32 elements.* rows of 24"),
        ("a3", "32x16xf32, valid=?x?", 2, (32, 8), "rows of 32 elements.* rows of 16"),
        ("a3", "16x32xf32, valid=?x?", 1, (5, 32), "starts at row 5 of the cube's 32"),
        ("a3", "16x32xi32", 1, None, "writes f32.* as i32"),
        ("a5", "16x24xf32", 1, None, "16x32 in plain rows.* 16x24 in plain rows"),
        ("a5", f"16x32xf32, {NZ}", 1, None, "as 16x32 in NZ fractals"),
        ("a5", "32x32xf32", 1, None, "each vector core 16 rows"),
    ],
)
def test_a_pop_that_misreads_its_push(target, tile, split, valid, words, mode):
    text = popping(target, tile, split, valid)
    (finding,) = run(text, **mode)[1]
    assert finding.kind == "layout"
    assert [where.line for where in finding.locations] == [
        line_of(text, n) for n in ("tpop", "tpush")
    ]
    assert re.search(words, finding.message)


@pytest.mark.parametrize(
    ("target", "tile", "split", "valid"),
    [
        ("a5", "16x32xf32, valid=?x?", 1, (5, 24)),
        ("a3", "16x40xf32, valid=?x?", 1, (16, 32)),
        ("a3", "32x32xf32, valid=?x?", 0, (5, 32)),
        ("a3", "16x32xf32, valid=?x?", 1, (0, 0)),
    ],
)
def test_a_narrower_pop_that_finds_its_elements(target, tile, split, valid):
    assert run(popping(target, tile, split, valid))[1] == []


def pushing_rows(target):
    cube = f"%a_l1 = pto.tpop_from_aiv {{split = 1}} -> !mat\n{MULTIPLY}"
    cube += f"pto.tfree_from_aiv {{split = 1}}\n{PUSH.format(1)}"
    vector = LOAD + "pto.tpush_to_aic(%mine : !vec) {split = 1}\n" + POP.format(1, STORE)
    ring = "gm_slot_buffer = %ring : !pto.ptr<f32>, "
    return pipe_text(target, cube, vector, mask=3, part=PARTS[1], ring=ring)


def test_plain_rows_become_fractals_on_their_way_through_gm():
    y, findings = run(pushing_rows("a3"))
    assert findings == []
    np.testing.assert_array_equal(y, A @ B)


def test_on_a5_plain_rows_reach_l1_as_they_are():
    y, (finding,) = run(pushing_rows("a5"))
    assert finding.kind == "layout"
    assert "pto.tmov" in finding.hint
    read_as_strips = A.reshape(5, 4, 32, 8).transpose(0, 2, 1, 3).reshape(160, 32)
    np.testing.assert_array_equal(y, read_as_strips @ B)


@pytest.mark.parametrize(
    ("target", "layout", "words"),
    [("a3", NZ, "only plain rows"), ("a5", "blayout=col_major", "not 16x32 in plain columns")],
)
def test_a_tile_that_the_library_cannot_push(target, layout, words):
    tile = f"!pto.tile_buf<vec, 16x32xf32, {layout}>"
    cube = "%a_l1 = pto.tpop_from_aiv {split = 1} -> !mat\npto.tfree_from_aiv {split = 1}"
    vector = f"%t = pto.alloc_tile : {tile}\npto.tpush_to_aic(%t : {tile}) {{split = 1}}"
    (finding,) = run(pipe_text(target, cube, vector, mask=2))[1]
    assert finding.kind == "device"
    assert words in finding.message


def test_the_fixpipe_halves_only_an_even_number_of_rows():
    acc = f"!pto.tile_buf<acc, 32x32xf32, valid=?x?, {NZ}, fractal=1024>"
    cube = f"""%odd = pto.alloc_tile valid_row = %c15 valid_col = %c32 : {acc}
        pto.tpush_to_aiv(%odd : {acc}) {{split = 1}}"""
    findings = run(pipe_text("a5", cube, POP.format(1, ""), part=PARTS[1]))[1]
    assert any(each.kind == "device" and "has 15" in each.message for each in findings)


@pytest.mark.parametrize(("rows", "warned"), [(16, False), (32, True)])
def test_a_compact_accumulator_that_is_widened_for_its_push(rows, warned):
    acc = f"!pto.tile_buf<acc, 32x32xf32, valid=?x?, {NZ}, fractal=1024, compact=1>"
    left = "!pto.tile_buf<left, 16x32xf32, blayout=row_major, slayout=row_major>"
    cube = f"""%short = pto.alloc_tile : {left}
        %sum = pto.alloc_tile valid_row = %c16 valid_col = %c32 : {acc}
        pto.tmatmul ins(%short, %rhs : {left}, !right) outs(%sum : {acc})
        pto.set_validshape %sum, %c{rows}, %c32 : {acc}
        pto.tpush_to_aiv(%sum : {acc}) {{split = 0}}"""
    findings = run(pipe_text("a3", cube, POP.format(0, "")), sanitize=True)[1]
    assert any("fractals of %sum" in each.message for each in findings) == warned


def test_a_padded_tile_that_outgrows_its_slot():
    text = popping("a3", "16x96xf32, valid=?x?", valid=(16, 32))
    (finding,) = run(text)[1]
    assert (finding.kind, finding.hint) == ("overlap", "raise slot_size to 6144")


def test_slots_that_outgrow_their_reservation():
    text = popping("a5", "16x32xf32").replace('"up", size = 8192', '"up", size = 4096')
    (finding,) = run(text)[1]
    assert (finding.kind, finding.hint) == ("overlap", "reserve 8192 bytes, or use fewer slots")
