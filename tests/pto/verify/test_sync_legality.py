"""Pipes, sync ops and communication ops that `ptoas` refuses, each one edit from a legal kernel."""

import numpy as np
import pytest

from tests.pto.sync.kernels import Sketch
from tests.pto.sync.test_pipes import PARTS, POP, PRODUCT, PUSH, STORE, pipe_text
from tests.sdma.kernels import kernel, session, view, view_type
from tests.support import load_text

EPILOGUE = "acc_push_epilogue = #pto.acc_push_epilogue<layout = nz2nd, quant = qf322b8_pre_scalar, relu = no_relu>"
SCALE = "%four = arith.constant 4.0 : f32\npto.set_quant_scalar(%four : f32) {id = 0}\n"
MODULE = 'module attributes {pto.target_arch = "a5"} {'
SETTINGS = "{dir_mask = 1, slot_size = 4096, slot_num = 2"
AIC, AIV = (f"pto.{core}_initialize_pipe {SETTINGS}" for core in ("aic", "aiv"))


def plain(target="a5"):
    return pipe_text(target, PRODUCT + PUSH.format(1), POP.format(1, STORE), part=PARTS[1])


def quantising(target="a5"):
    cube, settings = PRODUCT + SCALE + PUSH.format(0), f", nosplit = true, {EPILOGUE}"
    return pipe_text(target, cube, POP.format(0, STORE), settings=settings, out="si8")


def in_two_modules():
    text = plain().replace("func.func @cube", f"{MODULE} func.func @cube")
    return text.replace("func.func @vector", f"}} {MODULE} func.func @vector") + "}"


def refusals(text, target=None):
    findings = load_text(text, target).check()
    return " | ".join(f.message for f in findings if (f.kind, f.severity) == ("illegal", "error"))


def assert_refused(text, old, new, words, target=None):
    assert old in text
    assert refusals(text, target) == ""
    assert words in refusals(text.replace(old, new), target)


# fmt: off
PIPE_FAULTS = [
    (plain(), "size = 8192, location = #pto.address_space<vec>", "size = 0, location = #pto.address_space<vec>", "positive size"),
    (plain(), "auto = true", "auto = false", "needs a base"),
    (plain(), "auto = true", "auto = true, base = 0", "only with auto = false"),
    (plain(), "peer_func = @vector", "peer_func = @cube", "does not reserve"),
    (in_two_modules(), "func.func @vector", "func.func private @vector", "no public one"),
    (in_two_modules(), f"}} {MODULE}", f"}} {MODULE} func.func @vector() {{ return }} }} {MODULE}", "cannot tell which"),
    (plain(), "kernel_kind<cube>", "kernel_kind<vector>", "has to be in a cube section"),
    (plain(), AIC, AIC + ", local_slot_num = 1", "only on A2 and A3"),
    (plain("a3"), AIC, AIC + ", local_slot_num = 3", "from 1 to its slot_num, 2"),
    (plain("a3"), AIC, AIC + ", local_slot_num = 1", "has local_slot_num = 2, and the other end"),
    (plain("a3"), "gm_slot_buffer = %ring : !pto.ptr<f32>, ", "", "needs gm_slot_buffer"),
    (plain(), "(c2v_consumer_buf", "(v2c_consumer_buf", "needs c2v_consumer_buf"),
    (plain(), "(c2v_consumer_buf = %up", "(gm_slot_tensor = %slot : !slot, v2c_consumer_buf = %up", "only from cube to vector"),
    (plain(), AIV, AIV.replace("4096", "8192"), "has slot_size = 8192"),
    (plain(), AIV, AIV + ", nosplit = true", "has split entries"),
    (plain(), "tfree_from_aic {split = 1", "tfree_from_aic {split = 0", "has whole entries"),
    (plain(), '%up = pto.import_reserved_buffer {name = "up", peer_func = @vector} -> i32', "%up = arith.constant 0 : i32", "reserved or imported"),
    (plain(), "tfree_from_aic {", "tfree_from_aic {id = 1, ", "a pipe with id 1"),
    (plain(), "pto.tfree_from_aic {split = 1}", "pto.tpush_to_aic(%got : !vec) {split = 1}", "from vector to cube"),
    (plain(), "{split = 1}", "{split = 3}", "through GM"),
    (plain("a3"), "{split = 1}", "{split = 3}", "an odd number of valid rows"),
    (plain(), "tpop_from_aic {", "tpop_from_aic(%c16, %c32) {", "has to be dynamic"),
    (plain(), "tpush_to_aiv(%acc : !acc)", "tpush_to_aiv(%b_l1 : !mat)", "L0C or UB, not L1"),
    (plain(), "tpush_to_aiv(%acc : !acc)", "tpush_to_aiv(%slot : !slot)", "needs a slot tensor"),
    (quantising(), ", nosplit = true", "", "nosplit = true"),
    (quantising(), "pto.set_quant_scalar(%four : f32) {id = 0}", "", "before it, in the same region"),
    (quantising(), "4.0 : f32\npto.set_quant_scalar(%four : f32", "4.0 : f16\npto.set_quant_scalar(%four : f16", "scale of f32"),
    (quantising(), "qf322b8_pre_scalar", "req8_scalar", "needs i32 for req8_scalar"),
    (quantising(), "qf322b8_pre_scalar", "qf322b8_pre_vec", "does not go with pipe 0"),
    (quantising("a3"), "qf322b8_pre_scalar", "qf322fp8_pre_scalar", "only A5 has"),
    (quantising(), "xsi8", "xi8", "si8 or ui8"),
    (quantising(), "layout = nz2nd", "layout = nz2dn", "blayout=col_major"),
    (quantising(), "slot_size = 4096", "slot_size = 512", "a converted entry needs 1024"),
    (quantising(), f"{AIV}, nosplit = true, {EPILOGUE}", f"{AIV}, nosplit = true", "the same acc_push_epilogue"),
]
SYNC_FAULTS = [
    ("a5", "pto.sync.set <PIPE_FIX>, 3", "3", "17", "below 16"),
    ("a5", "pto.wait_intra_block <PIPE_V>, 17", "_V", "_M", "not M"),
    ("a3", "pto.set_intra_block <PIPE_V>, 1", ", 1", ", 17", "below 16"),
    ("a3", "pto.set_cross_block <PIPE_V>, 1 {ffts_mode = 0 : i32}", "= 0", "= 2", "only ffts_mode = 0"),
    ("a3", "%p = pto.castptr %words : !pto.ptr<i32> -> !pto.ptr<i64> pto.set_ffts %p : !pto.ptr<i64> pto.sync.set <PIPE_V>, 1", "pto.set_ffts %p : !pto.ptr<i64>", "", "needs a pto.set_ffts"),
    ("a3", "pto.syncall(%words : !pto.ptr<i32>) mode = #pto.sync_all_mode<soft>, core_type = #pto.sync_core_type<mix>", "%words : !pto.ptr<i32>", "%x : !pto.ptr<f32>", "of i32 in GM"),
    ("a3", "pto.cmo.cacheinvalid all #pto.address_space<gm>", "<gm>", "<vec>", "only the cache of GM"),
    ("a3", "pto.cmo.cacheinvalid %x single_cache_line : !pto.ptr<f32>", "%x single_cache_line : !pto.ptr<f32>", "%a single_cache_line : !tile", "in GM"),
]
ROW, SIGNAL = view_type([256]), view_type([1], "i32")
TILES = "%a = pto.alloc_tile : !scratch %b = pto.alloc_tile : !scratch %c = pto.alloc_tile : !pto.tile_buf<vec, 2x256xi8>"
PUT = f"pto.comm.tput(%v, %v, buf(%a, %b) : {ROW}, {ROW}, !scratch, !scratch)"
COMM_FAULTS = [
    (PUT, ROW, view_type(["?"]), "or to be a partition"),
    (PUT, f"%b) : {ROW}, {ROW}, !scratch, !scratch", f"%c) : {ROW}, {ROW}, !scratch, !pto.tile_buf<vec, 2x256xi8>", "the same type as %a"),
    (f"pto.comm.tgather(%v, recv(%a), group(%v) : {ROW}, !scratch, {ROW}) {{root = 0 : i32}}", ROW, view_type(["?"]), "a static shape"),
    (f"pto.comm.tnotify(%word, %i1 : {SIGNAL}, i32) {{notifyOp = #pto<notify_op set>}}", f"%i1 : {SIGNAL}, i32", f"%l1 : {SIGNAL}, i64", "to be an i32"),
    (session("queue_num = 1 : i32"), "queue_num = 1", "queue_num = 0", "queue_num from 1"),
    (session(), "%workspace : !scratch, !p)", "%words : !scratch, !p32)", "!pto.ptr<i8>"),
]
# fmt: on


@pytest.mark.parametrize("fault", PIPE_FAULTS, ids=lambda fault: fault[-1])
def test_pipes(fault):
    assert_refused(*fault)


@pytest.mark.parametrize(("target", "body", "old", "new", "words"), SYNC_FAULTS)
def test_sync_ops(target, body, old, new, words):
    assert refusals(Sketch(body, target).text) == ""
    assert words in refusals(Sketch(body.replace(old, new), target).text)


@pytest.mark.parametrize(("body", "old", "new", "words"), COMM_FAULTS)
def test_communication_ops(body, old, new, words):
    views = view("v", "%workspace", [256]), view("word", "%words", [1], "i32")
    assert_refused(
        kernel("%workspace: !p, %words: !p32", *views, TILES, body), old, new, words, "a3"
    )


def with_pipes(count):
    """A kernel of so many pipes, each on a buffer of its own."""
    reserve = 'pto.reserve_buffer {{name = "n{0}", size = 64, location = #pto.address_space<vec>, auto = true}}'
    sources = {
        "aic": 'pto.import_reserved_buffer {{name = "n{0}", peer_func = @aiv}}',
        "aiv": reserve,
    }
    init = "pto.{}_initialize_pipe {{id = {}, dir_mask = 1, slot_size = 8}} (c2v_consumer_buf = %{} : i32)"
    return "\n".join(
        f"func.func @{core}() attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}} {{\n"
        + "".join(
            f"%{n} = {sources[core].format(n)} -> i32\n{init.format(core, n, n)}\n"
            for n in range(count)
        )
        + "return }"
        for core, kind in (("aic", "cube"), ("aiv", "vector"))
    )


def test_eight_pipes_take_all_the_cross_core_ids():
    assert refusals(with_pipes(8), "a5") == ""
    assert "too few of 16" in refusals(with_pipes(9), "a5")


def test_a_peer_is_found_by_its_logical_name():
    text = in_two_modules().replace("func.func @vector", "func.func @vector_1")
    named = text.replace(
        "kernel_kind<vector>", 'kernel_kind<vector>, pto.ptodsl.logical_name = "vector"'
    )
    assert "finds no @vector" in refusals(text)
    assert load_text(named).check() == []


def test_an_illegal_pipe_runs_with_a_warning():
    a, b, y = (
        np.ones((160, 32), np.float32),
        np.ones((32, 32), np.float32),
        np.zeros((160, 32), np.float32),
    )
    result = load_text(plain().replace(AIV, AIV + ", nosplit = true")).run(a, b, y, y.copy())
    assert [(each.kind, each.severity) for each in result.findings] == [("illegal", "warning")]
    assert (y == 32).all()


def test_a_file_without_a_target_need_only_be_legal_on_one():
    text = plain("a3").replace("slot_num = 2", "slot_num = 2, local_slot_num = 2")
    text = text.replace('attributes {pto.target_arch = "a3"}', "")
    assert {(each.severity, each.hint[-11:]) for each in load_text(text).check()} == {
        ("warning", "--target a3")
    }
    assert "only on A2 and A3" in refusals(text, "a5")
