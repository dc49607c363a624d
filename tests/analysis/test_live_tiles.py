"""Two tiles in use on the same bytes are reported, and a compiler's aliases are not."""

import pytest

from tests.pto.sync.kernels import Sketch, lines

ROW = "!pto.tile_buf<vec, 1x32xf32>"
FILL_ROW = f"pto.texpands ins(%one : f32) outs(%row : {ROW})"
MOVE = "pto.tmov ins(%a : !tile) outs(%d : !tile)"
BRANCH = "scf.if %first_block {{; tile t {}; {}; }}"

FAULTS = {
    "a part is overwritten": "tile d 512; fill a; fill d!; add c a a!",
    "the alias was read first": "tile d 0; fill a; fill d!; add b d d; add c a a!",
    "the alias is read afterwards": "tile d 0; fill a; fill d!; add c a a!; add b d d",
    "one op reads both": "tile d 0; fill a; fill d!; add c a d!",
    "two running totals": "tile d 0; fill b; fill a; fill d!; add a a b!; add d d b",
    "a source is replaced in place": "tile d 0; fill a; add d a a!; add c a d!",
    "the alias is updated under a third name": (
        "tile d 0; tile e 0; fill a; fill d; add e d d!; add c e a!"
    ),
    "a loop's total is replaced before its use": (
        "tile d 0; tile e 0; fill a; repeat 2 {; add d a a; }; fill e!; add c a e!"
    ),
    "a row that is no subview": f"%row = pto.alloc_tile addr = %w128 : {ROW}; fill a; {FILL_ROW}!; add c a a!",
}
IDIOMS = {
    "an update through an alias": "tile d 0; fill a; add b a a; add d b b; add c a a",
    "a tile is written again": "tile d 512; fill a; fill d; fill a; add c a a",
    "a loop carries a value": "tile d 0; fill a; repeat 3 {; add d a a; add c d d; }; add b a a",
    "two names take turns in place": "tile d 0; fill a; repeat 3 {; add d d d; add a a a; }",
    "a loop declares its aliases anew": (
        "repeat 2 {; tile d 0; fill d; add b d d; tile e 0; add e e e; add c e e; }"
    ),
    "two regions use one name": "; ".join(
        [BRANCH.format(0, "fill t"), "fill a; add b a a", BRANCH.format(0, "add c t t")]
    ),
    "a copy onto the same bytes": f"tile d 0; fill a; {MOVE}; add c a d",
    "a subview as ptoas prints it": (
        f'%row = pto.alloc_tile addr = %w128 {{pto.view_semantics = "subview"}} : {ROW}; fill a; '
        f"{FILL_ROW}; pto.tneg ins(%row : {ROW}) outs(%row : {ROW}); add c a a"
    ),
}


def sketched(body):
    marked = [
        each.removesuffix("!") + "  // here" * each.endswith("!") for each in body.split("; ")
    ]
    return Sketch("\n".join(marked))


@pytest.mark.parametrize("body", FAULTS.values(), ids=FAULTS)
def test_a_fault_names_the_read_and_then_the_write(body):
    sketch = sketched(body)
    write, read = (n for n, line in enumerate(sketch.text.split("\n"), 1) if "// here" in line)
    found = [(each.kind, each.severity, lines(each)[:2]) for each in sketch.problems()]
    assert found == [("overwritten", "warning", [read, write])]


@pytest.mark.parametrize("body", IDIOMS.values(), ids=IDIOMS)
def test_an_idiom_is_silent(body):
    assert sketched(body).problems() == []
