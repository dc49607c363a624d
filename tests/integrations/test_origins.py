"""Carrying locations across ptoas, which prints none."""

from npusim.integrations.origins import restore

BEFORE = """func.func @a() {
  pto.tload ins(%x) outs(%t) loc("k.py":1:0)
  pto.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID0>] loc("k.py":2:0)
  %r:2 = pto.get_validshape %t loc(#loc1)
  pto.tload ins(%y) outs(%t) loc("k.py":4:0)
}
func.func @b() {
  pto.tload ins(%x) outs(%t) loc("k.py":5:0)
  pto.tload ins(%x) outs(%t) loc("k.py":6:0)
}
#loc1 = loc("k.py":3:0)"""
AFTER = """func.func @a() {
  pto.tload ins(%0) outs(%1)
  pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  pto.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID0>]
  %2, %3 = pto.get_validshape %1
  pto.tload ins(%4) outs(%1)
}
func.func @b() {
  pto.tload ins(%0) outs(%1)
}"""


def test_an_op_gets_its_location_back_only_if_it_can_be_no_other():
    lines = restore(BEFORE, AFTER).split("\n")
    places = {n: line.partition(" loc")[2] for n, line in enumerate(lines) if " loc(" in line}
    assert places == {1: '("k.py":1:0)', 4: "(#loc1)", 5: '("k.py":4:0)', 10: '("k.py":3:0)'}


def test_parameters_get_their_names_back_unless_those_are_taken():
    source = (
        "func.func @a(%x: i32,\n %c1: i32) {\n}\nfunc.func @b(%__pypto_spmd_block_idx: i32) {\n}"
    )
    lowered = "func.func @b(%arg0: i32) {\n use %arg0, %arg01\n}\nfunc.func @a(%arg0: i32, %arg1: i32) {\n %c1 = f %arg0\n}"
    assert restore(source, lowered) == (
        "func.func @b(%__pypto_spmd_block_idx: i32) {\n use %__pypto_spmd_block_idx, %arg01\n}\n"
        "func.func @a(%x: i32, %arg1: i32) {\n %c1 = f %x\n}"
    )
