"""Values that go through `tpush` and `tpop`, against NumPy."""

import numpy as np
import pytest

import npusim
from tests.support import EXAMPLES, both_modes, load_text

NZ = "blayout=col_major, slayout=row_major"
SIDE = 32


def pipe_text(
    target, cube, vector, *, mask=1, settings="", out="f32", part=(SIDE, SIDE), ring=None
):
    """Each trip has a matrix `%a_in` and a part of one, `%half_in`; `%b` is the right operand."""
    rows, cols = part
    ring = (
        ring if ring is not None else "gm_slot_buffer = %ring : !pto.ptr<f32>, " * (target == "a3")
    )
    signature = f"%a: !pto.ptr<f32>, %b: !pto.ptr<f32>, %y: !pto.ptr<{out}>, %ring: !pto.ptr<f32>"
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in {0, 1, 15, 16, 32, 160})
    setup = f"""{constants}
        %a_all = pto.make_tensor_view %a, shape = [%c160, %c32], strides = [%c32, %c1] : !whole
        %y_all = pto.make_tensor_view %y, shape = [%c160, %c32], strides = [%c32, %c1] : !whole_y
        %slot = pto.make_tensor_view %ring, shape = [%c32, %c32], strides = [%c32, %c1] : !slot"""
    buffers = "c2v_consumer_buf = %up : i32" + ", v2c_consumer_buf = %down : i32" * (mask > 1)
    init = f"initialize_pipe {{dir_mask = {mask}, slot_size = 4096, slot_num = 2{settings}}} ({ring}{buffers})"
    cube_init, cube = cube if isinstance(cube, tuple) else (f"pto.aic_{init}", cube)
    vector_init, vector = vector if isinstance(vector, tuple) else (f"pto.aiv_{init}", vector)
    half = f"offsets = [%row, %col], sizes = [%c{rows}, %c{cols}]"
    return f"""
    !whole = !pto.tensor_view<?x?xf32>
    !whole_y = !pto.tensor_view<?x?x{out}>
    !slot = !pto.tensor_view<32x32xf32>
    !square = !pto.partition_tensor_view<32x32xf32>
    !part = !pto.partition_tensor_view<{rows}x{cols}xf32>
    !part_y = !pto.partition_tensor_view<{rows}x{cols}x{out}>
    !mat = !pto.tile_buf<mat, 32x32xf32, {NZ}>
    !left = !pto.tile_buf<left, 32x32xf32, {NZ}>
    !right = !pto.tile_buf<right, 32x32xf32, blayout=row_major, slayout=col_major>
    !acc = !pto.tile_buf<acc, 32x32xf32, {NZ}, fractal=1024>
    !vec = !pto.tile_buf<vec, {rows}x{cols}x{out}>
    !nz = !pto.tile_buf<vec, {rows}x{cols}xf32, {NZ}>
    module attributes {{pto.target_arch = "{target}"}} {{
    func.func @cube({signature}) attributes {{pto.kernel_kind = #pto.kernel_kind<cube>}} {{
        {setup}
        %down = pto.reserve_buffer {{name = "down", size = 8192, location = #pto.address_space<mat>, auto = true}} -> i32
        %up = pto.import_reserved_buffer {{name = "up", peer_func = @vector}} -> i32
        {cube_init}
        %b_all = pto.make_tensor_view %b, shape = [%c32, %c32], strides = [%c32, %c1] : !whole
        %b_in = pto.partition_view %b_all, offsets = [%c0, %c0], sizes = [%c32, %c32] : !whole -> !square
        %b_l1 = pto.alloc_tile : !mat
        %lhs = pto.alloc_tile : !left
        %rhs = pto.alloc_tile : !right
        %acc = pto.alloc_tile : !acc
        pto.tload ins(%b_in : !square) outs(%b_l1 : !mat)
        pto.tmov ins(%b_l1 : !mat) outs(%rhs : !right)
        scf.for %top = %c0 to %c160 step %c32 {{
            %a_in = pto.partition_view %a_all, offsets = [%top, %c0], sizes = [%c32, %c32] : !whole -> !square
            {cube}
        }}
        return
    }}
    func.func @vector({signature}) attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
        {setup}
        %up = pto.reserve_buffer {{name = "up", size = 8192, location = #pto.address_space<vec>, auto = true}} -> i32
        %down = pto.import_reserved_buffer {{name = "down", peer_func = @cube}} -> i32
        {vector_init}
        %sub_i64 = {"arith.constant 0 : i64" if target == "a5" and part == (SIDE, SIDE) else "pto.get_subblock_idx"}
        %sub = arith.index_cast %sub_i64 : i64 to index
        %first = arith.cmpi eq, %sub, %c0 : index
        %skip = arith.muli %sub, %c{SIDE - rows} : index
        %col = arith.muli %sub, %c{SIDE - cols} : index
        scf.for %top = %c0 to %c160 step %c32 {{
            %row = arith.addi %top, %skip : index
            %half_in = pto.partition_view %a_all, {half} : !whole -> !part
            %half_out = pto.partition_view %y_all, {half} : !whole_y -> !part_y
            {vector}
        }}
        return
    }}
    }}"""


MULTIPLY = """pto.tmov ins(%a_l1 : !mat) outs(%lhs : !left)
    pto.tmatmul ins(%lhs, %rhs : !left, !right) outs(%acc : !acc)\n"""
PRODUCT = (
    "%a_l1 = pto.alloc_tile : !mat\npto.tload ins(%a_in : !square) outs(%a_l1 : !mat)\n" + MULTIPLY
)
PUSH = "pto.tpush_to_aiv(%acc : !acc) {{split = {0}}}\n"
STORE = "pto.tstore ins(%got : !vec) outs(%half_out : !part_y)"
POP = "%got = pto.tpop_from_aic {{split = {0}}} -> !vec\n{1}\npto.tfree_from_aic {{split = {0}}}"
PARTS = {0: (32, 32), 1: (16, 32), 2: (32, 16)}


def only_first(line, split):
    return line if split else f"scf.if %first {{\n{line}\n}}"


def check(text, expect=lambda product: product, dtype=np.float32):
    """In both modes, and with nothing for the sanitizer to say."""
    a, b = (
        np.random.default_rng(n).integers(-3, 4, (n, SIDE)).astype(np.float32) for n in (160, 32)
    )
    kernel = load_text(text)
    for mode in ({}, {"sanitize": True, "schedule": 1}):
        y = np.zeros(a.shape, dtype)
        result = kernel.run(a, b, y, np.zeros(4096, np.float32), **mode)
        assert [finding for finding in result.findings if finding.severity != "note"] == []
        np.testing.assert_array_equal(y, expect(a @ b))


@pytest.mark.parametrize("target", ["a3", "a5"])
@pytest.mark.parametrize("split", PARTS)
def test_a_round_trip(target, split):
    send = "%mine = pto.alloc_tile : !vec\npto.tload ins(%half_in : !part) outs(%mine : !vec)\n"
    if target == "a5":
        send += "%nz = pto.alloc_tile : !nz\npto.tmov ins(%mine : !vec) outs(%nz : !nz)\n"
        send += f"pto.tpush_to_aic(%nz : !nz) {{split = {split}}}\n"
    elif split:
        send += f"pto.tpush_to_aic(%mine : !vec) {{split = {split}}}\n"
    else:  # both cores have to push, so the second pushes nothing
        kind = "!pto.tile_buf<vec, 32x32xf32, valid=?x?>"
        send = f"""%n = arith.select %first, %c32, %c0 : index
            %mine = pto.alloc_tile valid_row = %n valid_col = %n : {kind}
            {only_first(f"pto.tload ins(%half_in : !part) outs(%mine : {kind})", 0)}
            pto.tpush_to_aic(%mine : {kind}) {{split = 0}}\n"""
    cube = f"%a_l1 = pto.tpop_from_aiv {{split = {split}}} -> !mat\n{MULTIPLY}"
    cube += f"pto.tfree_from_aiv {{split = {split}}}\n{PUSH.format(split)}"
    vector = send + POP.format(split, only_first(STORE, split))
    check(pipe_text(target, cube, vector, mask=3, part=PARTS[split]))


@pytest.mark.parametrize("target", ["a3", "a5"])
@pytest.mark.parametrize("split", [3, 4])
def test_an_odd_split_gives_the_first_core_the_larger_half(target, split):
    shape = ("%c31", "%c32") if split == 3 else ("%c32", "%c31")
    mine = ("%n", "%c32") if split == 3 else ("%c32", "%n")
    acc = f"!pto.tile_buf<acc, 32x32xf32, valid=?x?, {NZ}, fractal=1024>"
    vec = "!pto.tile_buf<vec, {}x{}xf32, valid=?x?>".format(*PARTS[split - 2])
    cube = f"""{PRODUCT.replace("outs(%acc : !acc)", f"outs(%odd : {acc})")}
        pto.tpush_to_aiv(%odd : {acc}) {{split = {split}}}"""
    cube = f"%c31 = arith.constant 31 : index\n%odd = pto.alloc_tile valid_row = %c32 valid_col = %c32 : {acc}\n{cube}"
    cube = cube.replace(
        "pto.tpush", f"pto.set_validshape %odd, {', '.join(shape)} : {acc}\npto.tpush"
    )
    vector = f"""%n = arith.subi %c16, %sub : index
        %got = pto.tpop_from_aic({", ".join(mine)}) {{split = {split}}} -> {vec}
        %to = pto.partition_view %y_all, offsets = [%row, %col], sizes = [{", ".join(mine)}] : !whole_y -> !pto.partition_tensor_view<?x?xf32>
        pto.tstore ins(%got : {vec}) outs(%to : !pto.partition_tensor_view<?x?xf32>)
        pto.tfree_from_aic {{split = {split}}}"""

    def without_the_last(product):
        kept = np.arange(160)[:, None] % 32 < 31 if split == 3 else np.arange(32) < 31
        return product * kept

    ring = "gm_slot_tensor = %slot : !slot, "
    check(pipe_text(target, cube, vector, part=PARTS[split - 2], ring=ring), without_the_last)


def test_entries_in_gm_are_filled_and_read_by_the_kernel():
    window = (
        "%window = pto.partition_view %entry, offsets = [{}, %c0], sizes = [{}, %c32] : !slot -> {}"
    )
    init = "_initialize_pipe {dir_mask = 1, slot_size = 4096, slot_num = 2} (gm_slot_tensor = %slot : !slot)"
    cube = f"""{PRODUCT}%entry = pto.talloc_to_aiv {{split = 0}} -> !slot
        {window.format("%c0", "%c32", "!square")}
        pto.tstore ins(%acc : !acc) outs(%window : !square)
        pto.tpush_to_aiv(%entry : !slot) {{split = 0}}"""
    vector = f"""%entry = pto.tpop_from_aic {{split = 0}} -> !slot
        {window.format("%skip", "%c16", "!part")}
        %got = pto.alloc_tile : !vec
        pto.tload ins(%window : !part) outs(%got : !vec)
        pto.tfree_from_aic(%entry : !slot) {{split = 0}}\n{STORE}"""
    check(pipe_text("a3", ("pto.aic" + init, cube), ("pto.aiv" + init, vector), part=PARTS[1]))


@pytest.mark.parametrize(
    ("target", "operands"),
    [("a5", "l2l_pipe {}(%up : i32)"), ("a3", "l2g2l_pipe {}(%ring : !pto.ptr<f32>, %up : i32)")],
)
def test_the_compilers_lowered_form(target, operands):
    settings = "{dir_mask = 1, slot_size = 4096, slot_num = 2, flag_base = 0}"
    init = f"%pipe = pto.initialize_{operands.format(settings)} -> !pto.pipe"
    cube = PRODUCT + "pto.tpush(%acc, %pipe : !acc, !pto.pipe) {split = 1}"
    vector = f"""%got = pto.declare_tile -> !vec
        pto.tpop(%got, %pipe : !vec, !pto.pipe) {{split = 1}} aiv_subblockid(%sub_i64)
        {STORE}\npto.tfree(%pipe : !pto.pipe) {{split = 1}}"""
    check(pipe_text(target, (init, cube), (init, vector), part=PARTS[1]))


@pytest.mark.parametrize("target", ["a3", "a5"])
@pytest.mark.parametrize(
    ("quant", "relu", "out", "expect"),
    [
        ("f32_f16", "normal_relu", np.float16, lambda product: np.maximum(product, 0)),
        ("qf322b8_pre_scalar", "no_relu", np.int8, lambda product: np.clip(product * 4, -128, 127)),
        ("qf322b8_pre_scalar", "no_relu", np.uint8, lambda product: np.clip(product * 4, 0, 255)),
    ],
)
def test_the_fixpipe_converts_on_the_way(target, quant, relu, out, expect):
    settings = f", nosplit = true, acc_push_epilogue = #pto.acc_push_epilogue<layout = nz2nd, quant = {quant}, relu = {relu}>"
    scale = "%four = arith.constant 4.0 : f32\npto.set_quant_scalar(%four : f32) {id = 0}\n"
    cube, vector = (
        PRODUCT + scale * ("scalar" in quant) + PUSH.format(0),
        POP.format(0, only_first(STORE, 0)),
    )
    element = {np.float16: "f16", np.int8: "si8", np.uint8: "ui8"}[out]
    check(pipe_text(target, cube, vector, settings=settings, out=element), expect, out)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("pto.tfree_from_aic {split = 1}", "", "a free slot in cube-to-vector pipe 0.*a pto.tfree"),
        ("pto.tpush_to_aiv(%acc : !acc) {split = 1}", "", "cube has reached the end"),
        ("pto.tfree_from_aic {split = 1}", "pto.tfree_from_aic {split = 1}\n" * 2, "no pto.tpop"),
        ("slot_size = 4096", "slot_size = 1024", "2048 bytes of a slot"),
        ("pto.tpop_from_aic {", "pto.tpop_from_aic {id = 1, ", "no such pipe"),
        ('name = "up", peer', 'name = "upp", peer', "did you mean 'up'"),
    ],
)
def test_mistakes_are_named(old, new, words):
    text = pipe_text("a5", PRODUCT + PUSH.format(1), POP.format(1, STORE), part=PARTS[1])
    with pytest.raises(npusim.KernelError, match=words):
        check(text.replace(old, new))


@both_modes
def test_flash_attention(mode):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((n, 64)).astype(np.float16) for n in (128, 256, 256))
    out = np.zeros((128, 64), np.float32)
    npusim.load(EXAMPLES / "pto/flash_attention.pto").run(q, k, v, out, blocks=3, **mode)
    weights = np.exp(q.astype(np.float64) @ k.astype(np.float64).T / 8)
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True) @ v, atol=1e-3)
