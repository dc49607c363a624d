"""What a repair adds, keeps and removes."""

import numpy as np
import pytest

import npusim
from tests.pto.sync.kernels import Sketch, sections
from tests.repair.kernels import LOOP, SLOTS, SYNC_OP, Steered, brief, sync_faults, without_sync
from tests.support import EXAMPLES, line_of

BOTH = (0, 0), (1, 1)
FIRST = "%first = arith.cmpi eq, %i, %c0 : index"
MORE = "%j = arith.addi %i, %c1 : index; %more = arith.cmpi slt, %j, %n : index"
COPY = "load a x %i; set MTE2 MTE3 0; wait MTE2 MTE3 0; store a y %i"
PRIMED = f"set MTE3 MTE2 0; {LOOP}; wait MTE3 MTE2 0; {COPY}; set MTE3 MTE2 0; }}; wait MTE3 MTE2 0"


@pytest.mark.parametrize(
    ("body", "added", "removed"),
    [
        ("load a x 0; add b a a", "set MTE2 V 0, wait MTE2 V 0", ""),
        ("load a x 0; load b x 1; add c a b; add c a c", "set MTE2 V 0, wait MTE2 V 0", ""),
        (PRIMED, "", ""),
        (PRIMED.replace("set MTE3 MTE2 0; ", "", 1), "set MTE3 MTE2 0", ""),
        (PRIMED.removesuffix("wait MTE3 MTE2 0"), "wait MTE3 MTE2 0", ""),
        (PRIMED[17:-16], "set MTE3 MTE2 0, wait MTE3 MTE2 0", ""),
        (PRIMED.replace("set MTE2 MTE3 0", "set MTE2 MTE3 5"), "set MTE2 MTE3 0", "set MTE2 MTE3 5"),
        (PRIMED.replace("store a", "barrier ALL; barrier V; store a"), "", "barrier ALL, barrier V"),
        (PRIMED.replace("load", "flag MTE3 MTE2; load"), "", "set MTE3 MTE2 7, wait MTE3 MTE2 7"),
        ("fill a; set V MTE3 3", "", "set V MTE3 3"),
        ("fill a; barrier ALL; barrier ALL", "", "barrier ALL"),
        ("scf.if %p {; load a x 0; set MTE2 V 0; }; wait MTE2 V 0; add b a a", "set MTE2 V 0, wait MTE2 V 0", "set MTE2 V 0, wait MTE2 V 0"),
        ("get MTE2 0; load a x 0; get V 0; add b a a; rls V 0", "rls MTE2", ""),
    ],
)  # fmt: skip
def test_the_edit_is_the_smallest(body, added, removed):
    sketch = Steered(body)
    repair = sketch.repair()
    if "set MTE2 MTE3 5" in body and brief(repair.removed) == ["wait MTE2 MTE3 0"]:
        added, removed = "wait MTE2 MTE3 5", "wait MTE2 MTE3 0"  # Either of the two may change.
    assert (", ".join(brief(repair.added)), ", ".join(brief(repair.removed))) == (added, removed)
    sketch.assert_right(repair.text, (0, 2), BOTH)


def test_a_wait_stays_out_of_the_loop_that_its_set_is_not_in():
    sketch = Steered(f"load a x 0; {LOOP}; add b a a; }}")
    repair = sketch.repair()
    assert repair.added[1].line < line_of(repair.text, "scf.for")
    sketch.assert_right(repair.text)


def test_order_that_only_a_loops_trips_give_is_made_to_hold_without_them():
    body = f"load a x 0; {LOOP}; load b x %i; flag MTE2 V; add c b c; flag V MTE2; }}; add c a a"
    sketch = Steered(body)
    assert sync_faults(sketch.load(), sketch.inputs(n=0))
    sketch.assert_right(sketch.repair(n=3).text)


@pytest.mark.parametrize(("first", "strip", "barriers"), [("%c0", 4, 1), ("%c2", 0, 0)])
def test_a_store_that_more_trips_would_take_to_another_is_ordered(first, strip, barriers):
    loop = f"scf.for %i = {first} to %end step %c1 {{; store a y %i; }}"
    sketch = Steered(f"%end = arith.addi %n, {first} : index; {loop}; store b y {strip}")
    repair = sketch.repair(n=2)
    assert brief(repair.added) == ["barrier MTE3"] * barriers
    sketch.assert_right(repair.text, (0, 5))


def test_lines_that_never_ran_are_named_and_ordered():
    sketch = Steered("load a x 0; scf.if %p {; add b a a  // first; store b y 0  // last; }")
    repair = sketch.repair(p=0)
    (note,) = [each for each in repair.findings if each.kind == "coverage"]
    assert "lines {} to {} never ran".format(*sketch.marked("first", "last")) in note.message
    sketch.assert_right(repair.text, (1,), BOTH)


def test_a_guard_for_the_first_or_last_trip_needs_no_sync_for_the_others():
    body = f"""{LOOP}; {FIRST}; {MORE}; scf.if %first {{; load a x 0; flag MTE2 V; }}; add b a a
        scf.if %more {{; }} else {{; flag V MTE3; store b y 0; }}; }}"""
    repair = Steered(body).repair()
    assert repair.added == repair.removed == []


def test_a_prefetch_keeps_its_flags_unless_no_trip_would_take_the_first():
    loop = f"""{LOOP}; {MORE}; wait MTE2 V 0; add b a b
        scf.if %more {{; flag V MTE2; load a x %j; set MTE2 V 0; }}; }}"""
    body = f"load a x 0; set MTE2 V 0; {loop}"
    constant = Steered(body.replace("%n", "%c4")).repair()
    assert constant.added == constant.removed == []
    sketch = Steered(body)
    sketch.assert_right(sketch.repair().text)


def test_a_double_buffer_stays_overlapped():
    sketch = Steered(f"{LOOP}; {SLOTS}; load slot x %i; {'add a slot a; ' * 6}}}")
    spans = npusim.loads(sketch.repair().text).run(*sketch.inputs(n=6), trace=True).timeline
    loads, adds = ([s for s in spans if s.name == name] for name in ("pto.tload", "pto.tadd"))
    assert loads[5].start < adds[5 * 6 - 1].end  # the last of the trip before


def test_computed_ids_that_two_trips_cannot_vouch_for_get_a_flag_beside_them_once():
    turn = "pto.{}_flag_dyn[<PIPE_V>, <PIPE_MTE2>, %odd]"
    body = f"""set V MTE2 0; set V MTE2 1; {LOOP}; {SLOTS}; {turn.format("wait")}; load slot x %i
        flag MTE2 V; add a slot a; {turn.format("set")}; }}; wait V MTE2 0; wait V MTE2 1"""
    sketch = Steered(body)
    assert sketch.repair(n=4).text == sketch.text
    text = sketch.repair(n=2).text
    assert sketch.repair(text, n=2).text == text
    sketch.assert_right(text)


def test_a_ring_that_the_outer_loop_turns_is_ordered_for_any_inner_trips():
    inner = """scf.for %k = %c0 to %m step %c1 {; store slot y 0
        %later = arith.cmpi sgt, %k, %c0 : index; scf.if %later {; fill slot; }; }"""
    sketch = Steered(f"%m = arith.index_cast %p32 : i32 to index; {LOOP}; {SLOTS}; {inner}; }}")
    sketch.assert_right(sketch.repair(n=3, p=2).text, (3,), [(4, 0)])


def test_a_prefetch_into_the_other_buffer_is_not_waited_for():
    ahead = SLOTS.replace("%i,", "%j,").replace("%odd", "%even").replace("%offset", "%shift")
    ahead = ahead.replace("%address", "%place").replace("%slot", "%next")
    sketch = Steered(f"{LOOP}; {MORE}; {SLOTS}; {ahead}; load next x 0; store slot y 0; }}")
    repair = sketch.repair(n=4)
    (flag,) = [op for op in repair.added if brief([op]) == ["set MTE2 MTE3 0"]]
    assert flag.line < line_of(repair.text, "pto.tload")
    sketch.assert_right(repair.text)


def test_long_straight_code_is_repaired_and_trimmed_again():
    rounds = (f"load {'ab'[n % 2]} x {n}; add c {'ab'[n % 2]} c; store c y {n}" for n in range(25))
    sketch = Steered("; ".join(rounds))
    text = sketch.repair().text
    sketch.assert_right(text, (1,))
    slower = text.replace("pto.tstore", "pto.barrier <PIPE_ALL>\npto.tstore")
    repair = sketch.repair(slower)
    assert repair.text == text
    assert {line for line in repair.diff().split("\n")[2:-1] if line[0] in "+-"} == {
        "-pto.barrier <PIPE_ALL>"
    }


@pytest.mark.parametrize("looped", [False, True])
def test_eight_ids_serve_twelve_tiles(looped):
    names = [f"t{n}" for n in range(12)]
    tiles = "; ".join(f"tile {name} {4096 + 1024 * n}" for n, name in enumerate(names))
    work = "; ".join([*(f"load {t} x 0" for t in names), *(f"add a {t} a" for t in names)])
    sketch = Steered(f"{tiles}; {LOOP}; {work}; }}" if looped else f"{tiles}; {work}")
    repair = sketch.repair()
    assert {op for op in brief(repair.added) if "set MTE2 V" in op} == {
        f"set MTE2 V {n}" for n in range(8)
    }
    sketch.assert_right(repair.text, (0, 3))
    assert sketch.repair(repair.text).text == repair.text


def test_loops_in_turn_share_their_primed_ids():
    inner = (
        "scf.for %k{0} = %c0 to %n step %c1 {{; load a x 0; load b x 1; add c a c; add c b c; }}"
    )
    sketch = Steered(f"{LOOP}; {'; '.join(map(inner.format, range(6)))}; }}")
    repair = sketch.repair(n=2)
    assert not any("barrier ALL" in op for op in brief(repair.added))
    sketch.assert_right(repair.text, (0, 2))
    assert sketch.repair(repair.text, n=2).text == repair.text


def test_an_id_that_an_op_uses_inside_is_left_to_it():
    column = "!pto.tile_buf<vec, 8x1xf32, blayout=col_major>"
    body = f"""%column = pto.alloc_tile addr = %w8192 : {column}; fill a; set V S 0
        pto.trowexpand ins(%column : {column}) outs(%b : !tile); wait V S 0
        %got = pto.tgetval ins(%a, %c0 : !tile, index) outs : f32"""
    sketch = Steered(body, "a3")
    assert any(
        "uses flag V->S EVENT_ID0" in each for each in sync_faults(sketch.load(), sketch.inputs())
    )
    sketch.assert_right(sketch.repair().text, (1,))


def with_callee(sketch):
    add = "pto.tadd ins(%t, %t : !tile, !tile) outs(%t : !tile)"
    callee = f"func.func private @twice(%t: !tile) {{\n{add}\n{add}\nreturn\n}}\nfunc.func @kernel"
    sketch.text = sketch.text.replace("func.func @kernel", callee)
    return sketch


def test_a_function_that_is_called_twice_is_right_for_both_calls():
    sketch = Steered(
        f"func.call @twice(%a) : (!tile) -> (); load a x 0; {LOOP}; func.call @twice(%a) : (!tile) -> (); store a y %i; }}",
        "a3",
    )
    sketch = with_callee(sketch)
    sketch.assert_right(sketch.repair().text, (0, 3))


def test_arms_that_start_with_the_same_call_are_told_apart():
    call = "func.call @twice(%{}) : (!tile) -> ()"
    arms = f"{call.format('a')}; }} else {{; {call.format('b')}; store b y 0"
    sketch = with_callee(Steered(f"load a x 0; load b x 1; scf.if %p {{; {arms}; }}"))
    sketch.assert_right(sketch.repair(p=0).text, (1,), BOTH)


def test_a_while_loop_is_ordered_across_its_trips():
    sketch = Steered(
        """%end = scf.while (%k = %c0) : (index) -> index {; %go = arith.cmpi slt, %k, %n : index
        scf.condition(%go) %k : index; } do {; ^bb0(%i: index):; load a x %i; add b a a; store b y %i
        %j = arith.addi %i, %c1 : index; scf.yield %j : index; }; fill a"""
    )
    sketch.assert_right(sketch.repair().text, (0, 1, 3))


def test_a_signal_to_another_core_is_put_behind_the_store_that_it_stands_for():
    send, wait = "pto.set_cross_block <PIPE_V>, 0", "pto.wait_cross_block <PIPE_MTE2>, 0"
    body = f"""fill a\nflag V MTE3\nstore a y %block\n{send}\n{wait}
        %other = arith.subi %c1, %block : index\nload b y %other"""
    sketch = Sketch(body)
    assert sync_faults(sketch.load(), sketch.args, blocks=2)
    repair = npusim.repair_sync(sketch.load(), *sketch.args, blocks=2)
    assert brief(repair.added) == ["set MTE3 V 0", "wait MTE3 V 0"]
    assert npusim.repair_sync(npusim.loads(repair.text), *sketch.args, blocks=2).text == repair.text


def test_a_print_may_move_to_another_line():
    sketch = Sketch("load a x 0\nadd b a a\npto.tprint ins(%b : !tile)")
    assert npusim.repair_sync(sketch.load(), *sketch.args).proved


def test_sections_get_their_own_sync():
    sketch = Sketch(sections("", "load a x 0\nadd b a a\nstore b y %sub"))
    repair = npusim.repair_sync(sketch.load(), *sketch.args)
    assert len(repair.added) == 4
    assert repair.added[0].line > line_of(repair.text, "pto.section.vector")


def test_a_race_between_cores_is_reported_at_the_originals_lines():
    sketch = Sketch("fill a\nstore a y 0  // store")
    with pytest.raises(npusim.KernelError, match="nothing orders the two cores"):
        npusim.repair_sync(sketch.load(), *sketch.args, blocks=2)
    repair = npusim.repair_sync(sketch.load(), *sketch.args, blocks=2, check=False)
    (race,), (line,) = (
        [each for each in repair.findings if each.kind == "race"],
        sketch.marked("store"),
    )
    assert not repair.proved
    assert (race.locations[0].line, f"(line {line})" in race.message) == (line, True)
    assert not sketch.y.any()


def test_one_mem_bar_is_added_for_two_loads_of_what_a_scope_has_stored():
    store = "pto.vsts %scaled, %out[%at], %tail : !floats, !ub, !mask"
    again = """
        %one = pto.vlds %out[%at] : !ub -> !floats
        %two = pto.vlds %out[%at] : !ub -> !floats
        %sum = pto.vadd %one, %two, %tail : !floats, !floats, !mask -> !floats
        pto.vsts %sum, %in[%at], %tail : !floats, !ub, !mask"""
    text = (EXAMPLES / "pto/vector_micro.pto").read_text().replace(store, store + again)
    (fence,) = npusim.repair_sync(npusim.loads(text)).added
    assert (fence.text, fence.line) == ('pto.mem_bar "VST_VLD"', line_of(text, "%one ="))


VECTOR_ADD = (EXAMPLES / "pto/vector_add.pto").read_text().split("\n")


@pytest.mark.parametrize("gone", [n for n, line in enumerate(VECTOR_ADD) if SYNC_OP.match(line)])
def test_an_example_gets_back_any_sync_op(gone):
    args = [np.ones((64, 256), np.float32) for _ in range(3)]
    text = "\n".join(VECTOR_ADD[:gone] + VECTOR_ADD[gone + 1 :])
    repair = npusim.repair_sync(npusim.loads(text), *args)
    assert [op.text for op in repair.added] == [VECTOR_ADD[gone].partition("//")[0].strip()]
    for rows in ("%c0", "%c16"):
        fewer = repair.text.replace("to %c64 step", f"to {rows} step")
        assert sync_faults(npusim.loads(fewer), args) == []


def test_computed_ids_are_kept_and_completed():
    text = (EXAMPLES / "pto/gemm.pto").read_text()
    gone = "pto.set_flag_dyn[<PIPE_M>, <PIPE_MTE1>, %slot]"
    spare = [f"pto.{verb}_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID6>]" for verb in ("set", "wait")]
    repair = npusim.repair_sync(npusim.loads(text.replace(gone, "\n".join(spare))), blocks=4)
    assert [[op.text for op in ops] for ops in (repair.added, repair.removed)] == [[gone], spare]
    assert without_sync(repair.text).split() == without_sync(text).split()


def test_small_trip_counts_are_run_and_cost_little_against_ideal_sync():
    kernel = npusim.load(EXAMPLES / "bugs/unsynced.pto")
    repair = npusim.repair_sync(kernel, *kernel.default_arguments({"rows": 16}))
    assert repair.runs == 3  # one trip as given, none, and three
    args = kernel.default_arguments({"rows": 256})
    ideal, got = (each.run(*args, timing=True) for each in (kernel, npusim.loads(repair.text)))
    assert got.cycles < 1.01 * ideal.cycles
