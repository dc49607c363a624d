import ml_dtypes
import numpy as np
import pytest

import npusim
from tests.pto.cube.support import ACC, NZ, ZN, ZZ, Micro, fragments, kinds, small
from tests.support import ELEMENTS, EXAMPLES, Builder, both_modes

SOURCE = np.arange(1024, dtype=np.float32)


def strided(kernel, name, array, shape, strides, attributes=""):
    """`%name` is a view of any rank."""
    kernel.pointer(f"{name}_gm", array)
    kernel.types[name] = f"!pto.tensor_view<{'?x' * len(shape)}{ELEMENTS[array.dtype.name]}>"
    sizes, steps = (", ".join(map(kernel.const, numbers)) for numbers in (shape, strides))
    kernel.line(
        f"%{name} = pto.make_tensor_view %{name}_gm, shape = [{sizes}], strides = [{steps}] "
        f"{attributes} : {{{name}}}"
    )


def bytes_of(kernel, count, dtype, address=0):
    kernel.tile("raw", (1, count), dtype, address=address)
    return kernel.store("raw", (1, count), dtype)[0]


def indices(kernel, **numbers):
    for name, number in numbers.items():
        kernel.scalar(name, number, "index")


def product(kernel, a, b, left=NZ, right=NZ, kind="tmatmul", attributes="", compact=""):
    """`%c` holds `a @ b`, in tiles of 64 x 64. Those that `compact` names are compact."""
    mode = {name: f"compact={int(name in compact)}" for name in "abc"}
    (m, k), n = a.shape, b.shape[1]
    kernel.load("a1", a, (64, 64), "mat", f"valid={m}x{k}, {NZ}")
    kernel.load("b1", b, (64, 64), "mat", f"valid={k}x{n}, {right}")
    kernel.tile("a", (64, 64), a.dtype, "left", f"valid={m}x{k}, {left}, {mode['a']}")
    kernel.tile("b", (64, 64), b.dtype, "right", f"valid={k}x{n}, {ZN}, {mode['b']}")
    kernel.tile(
        "c",
        (64, 64),
        np.int32 if a.dtype == np.int8 else np.float32,
        "acc",
        f"valid={m}x{n}, {ACC}, {mode['c']}",
    )
    kernel.op("tmov", ["a1"], ["a"])
    kernel.op("tmov", ["b1"], ["b"])
    kernel.op(kind, ["a", "b"], ["c"], attributes)
    return a.astype(np.float32) @ b.astype(np.float32)


def cube(target="a5"):
    return Builder(target, attributes="pto.entry, pto.kernel_kind = #pto.kernel_kind<cube>")


@pytest.mark.parametrize(
    ("shape", "strides", "extra", "order"),
    [
        ((1, 2, 2, 4, 16), (0, 512, 200, 20, 1), "", (0, 1, 2, 3, 4)),
        ((2, 16, 8), (500, 1, 30), "blayout=col_major", (0, 2, 1)),
        ((1, 2, 1, 16, 8), (0, 300, 128, 8, 1), NZ, (0, 1, 2, 3, 4)),
    ],
    ids=["nd", "dn", "nz"],
)
def test_a_load_lays_out_views_of_any_rank(shape, strides, extra, order):
    kernel = Builder()
    strided(kernel, "v", SOURCE, shape, strides)
    kernel.tile("t", (16, 16), np.float32, extra=extra)
    kernel.op("tload", ["v"], ["t"])
    image = bytes_of(kernel, 256, np.float32)
    copy = np.zeros_like(SOURCE)
    strided(kernel, "w", copy, shape, strides)
    kernel.op("tstore", ["t"], ["w"])
    kernel.run()
    expected = np.tensordot(strides, np.indices(shape), 1).transpose(order).ravel()
    np.testing.assert_array_equal(image, expected)
    np.testing.assert_array_equal(copy, np.where(np.isin(SOURCE, expected), SOURCE, 0))


def test_an_older_subview_of_a_view_has_its_sizes_written_out():
    kernel, values = Builder(), SOURCE[:256].reshape(8, 32)
    kernel.view("all", values)
    kernel.types["v"] = "!pto.tile_view<2x8xf32>"
    offsets = f"[{kernel.const(3)}, {kernel.const(8)}]"
    kernel.line(f"%v = pto.subview %all, offsets = {offsets}, sizes = [2, 8] : {{all}} -> {{v}}")
    kernel.tile("t", (2, 8), np.float32)
    kernel.op("tload", ["v"], ["t"])
    out = kernel.store("t", (2, 8), np.float32)
    kernel.run()
    np.testing.assert_array_equal(out, values[3:5, 8:16])


@pytest.mark.parametrize(("top", "rows"), [(2, 4), (6, 2)])
def test_a_subset_ends_where_its_parent_does(top, rows):
    kernel, values = Builder(), SOURCE[:256].reshape(8, 32)
    kernel.load("t", values)
    indices(kernel, top=top, left=8)
    kernel.line("%part = pto.subset %t[%top, %left] sizes [4, 16] : {t}")
    kernel.types["part"] = "!pto.tile_buf<vec, 4x16xf32>"
    kernel.tile("negated", (4, 16), np.float32, extra=f"valid={rows}x16")
    kernel.op("tneg", ["part"], ["negated"])
    out, negated = (kernel.store(name, (4, 16), np.float32) for name in ("part", "negated"))
    kernel.run()
    np.testing.assert_array_equal(out[:rows], values[top : top + 4, 8:24])
    np.testing.assert_array_equal(negated, -out)
    assert not out[rows:].any()


@pytest.mark.parametrize(
    ("clauses", "expected"),
    [
        (
            "pad_mode = <PadValue> pad_value = %one : f32 left_padding_num = %two : index",
            ["layout"],
        ),
        ("init_out_buffer = true", ["layout"]),
        ("init_out_buffer = false", []),
    ],
)
def test_padding_clauses_do_nothing_as_in_ptoas(clauses, expected):
    kernel = Builder()
    kernel.scalar("one", 1.0, "f32")
    indices(kernel, two=2)
    kernel.view("v", SOURCE[1:6].reshape(1, 5))
    kernel.tile("t", (1, 8), np.float32, extra="valid=1x5")
    kernel.op("tload", ["v"], ["t"], clauses)
    image = bytes_of(kernel, 8, np.float32)
    assert kinds(kernel.run()) == expected
    assert image.tolist() == [1, 2, 3, 4, 5, 0, 0, 0]


def test_a_load_pads_each_row_up_to_a_block():
    kernel = Builder()
    kernel.load("t", SOURCE[:10].reshape(2, 5), (2, 16), extra="valid=2x5, pad=3")
    image = bytes_of(kernel, 32, np.float32).reshape(2, 16)
    kernel.run()
    np.testing.assert_array_equal(image[:, :5].ravel(), SOURCE[:10])
    assert (image[:, 5:8] == -np.inf).all()
    assert not image[:, 8:].any()


def test_a_view_with_the_transposed_shape_is_reported():
    kernel = Builder()
    kernel.load("t", SOURCE[:128].reshape(8, 16))
    out = kernel.store("t", (16, 8), np.float32)
    assert kinds(kernel.run()) == ["layout"]
    np.testing.assert_array_equal(out.T.ravel(), SOURCE[:128])


@both_modes
def test_atomic_stores_from_many_blocks_add_up(mode):
    kernel, values = Builder(), small((4, 16), ml_dtypes.bfloat16)
    kernel.load("t", values)
    out = np.ones_like(values)
    kernel.view("out", out)
    kernel.op("tstore", ["t"], ["out"], "{atomicType = #pto<atomic_type atomic_add>}")
    kernel.run(blocks=3, **mode)
    np.testing.assert_array_equal(out.astype(int), 1 + 3 * values.astype(int))


def test_handles_name_the_same_bytes():
    kernel, values = Builder(), SOURCE[:256].reshape(8, 32)
    kernel.load("t", values)
    indices(kernel, two=2, three=3, eight=8)
    kernel.types |= {
        "part": "!pto.tile_buf<vec, 4x16xf32, valid=?x?>",
        "flat": "!pto.tile_buf<vec, 1x256xf32>",
        "bits": "!pto.tile_buf<vec, 8x32xi32>",
    }
    kernel.line(
        "%part = pto.subview %t[%two, %eight] sizes [4, 16] valid [%two, %two] : {t} -> {part}"
    )
    kernel.line("pto.set_validshape %part, %three, %eight : {part}")
    kernel.line("%flat = pto.treshape %t : {t} -> {flat}")
    kernel.line("%bits = pto.bitcast %t : {t} -> {bits}")
    part = kernel.store("part", (3, 8), np.float32)
    flat, bits = kernel.store("flat", (1, 256), np.float32), kernel.store("bits", (8, 32), np.int32)
    kernel.run()
    np.testing.assert_array_equal(part, values[2:5, 8:16])
    np.testing.assert_array_equal(flat[0], values.ravel())
    np.testing.assert_array_equal(bits, values.view(np.int32))


@pytest.mark.parametrize(("top", "fits"), [(3, True), (7, False)])
def test_extract_and_insert(top, fits):
    kernel, values = Builder(), SOURCE[:256].reshape(8, 32)
    kernel.load("t", values)
    kernel.tile("part", (2, 8), np.float32)
    indices(kernel, top=top, zero=0, left=16)
    kernel.op("textract", ["t", "top", "left"], ["part"])
    kernel.op("tinsert", ["part", "zero", "zero"], ["t"])
    out = kernel.store("t", (8, 32), np.float32)
    assert kinds(kernel.run(check=False)) == ([] if fits else ["out-of-bounds", "illegal"])
    if fits:
        expected = values.copy()
        expected[:2, :8] = values[3:5, 16:24]
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(("axis", "shape"), [(1, (20, 32)), (0, (4, 32))])
def test_exponents_are_packed_into_fragments(axis, shape):
    kernel = Builder()
    exponents = np.random.default_rng(0).integers(1, 255, shape).astype(np.uint8)
    expected = fragments(np.pad(exponents, ((0, 12), (0, 0))) if axis else exponents.T)
    kernel.load("e", exponents)
    kernel.tile("scratch", (1, 256), np.uint8)
    valid = f"valid={shape[0]}x{shape[1]}, slayout=row_major"
    kernel.tile("packed", (32, 32), np.uint8, extra=valid, address=4096)
    kernel.op("tmov", ["e", "scratch"], ["packed"], f"{{grpAxis = #pto<mx_group_axis axis{axis}>}}")
    image = bytes_of(kernel, expected.size, np.uint8, 4096)
    kernel.run()
    np.testing.assert_array_equal(image, expected)


@both_modes
@pytest.mark.parametrize(
    ("dtype", "left", "right"),
    [
        (np.float16, ZZ, ZN),
        (np.float32, NZ, NZ),
        (np.int8, f"{NZ}, compact=1", NZ),
        (ml_dtypes.float8_e4m3fn, NZ, ZN),
    ],
)
def test_products_of_partial_tiles_accumulate(mode, dtype, left, right):
    kernel = cube()
    expected = product(kernel, small((21, 50), dtype), small((50, 37), dtype, 1), left, right)
    kernel.op("tmatmul.acc", ["c", "a", "b"], ["c"])
    out = kernel.store("c", (21, 37), np.int32 if dtype is np.int8 else np.float32)
    kernel.run(**mode)
    np.testing.assert_array_equal(out, 2 * expected)


@pytest.mark.parametrize(("kind", "m"), [("tmatmul", 20), ("tgemv", 1)])
def test_a_bias_is_widened_and_added_to_each_row(kind, m):
    kernel, bias = cube(), small((1, 32), np.float16, 2)
    expected = product(
        kernel, small((m, 48), np.float16), small((48, 32), np.float16, 1), kind=kind
    )
    kernel.load("staged", bias, space="mat")
    kernel.tile("bias", (1, 32), np.float32, "bias")
    kernel.op("tmov", ["staged"], ["bias"])
    kernel.op(f"{kind}.bias", ["a", "b", "bias"], ["c"])
    out = kernel.store("c", (m, 32), np.float32)
    kernel.run()
    np.testing.assert_array_equal(out, expected + bias)


@pytest.mark.parametrize("per_column", [False, True])
def test_a_store_requantises_an_accumulator(per_column):
    kernel = cube()
    sums = product(kernel, small((16, 64), np.int8), small((64, 32), np.int8, 1))
    scales = np.resize(np.float32([0.5, 2, 0.25] if per_column else [2]), (1, 32))
    words = scales.view(np.uint32).astype(np.uint64) | (-3 % 512) << 37 | 1 << 46
    if per_column:
        kernel.load("staged", words, space="mat")
        kernel.tile("quant", (1, 32), np.uint64, "scaling")
        kernel.op("tmov", ["staged"], ["quant"])
    else:
        kernel.scalar("quant", int(words[0, 0]), "i64")
    out = np.zeros((16, 32), np.int8)
    kernel.view("out", out)
    kernel.op("tstore", ["c", "quant"], ["out"], "{reluPreMode = #pto<relu_pre_mode normal_relu>}")
    kernel.run()
    np.testing.assert_array_equal(out, np.minimum(np.rint(np.maximum(sums * scales, 0)) - 3, 127))


def test_an_accumulator_returns_to_l1_as_the_next_left_operand():
    kernel, b = cube(), small((32, 32), np.float16, 1)
    first = product(kernel, small((16, 32), np.float16), b)
    indices(kernel, zero=0)
    kernel.op("tinsert", ["c", "zero", "zero"], ["a1"])
    kernel.op("textract", ["a1", "zero", "zero"], ["a"])
    kernel.op("tmatmul", ["a", "b"], ["c"])
    out = kernel.store("c", (16, 32), np.float32)
    kernel.run()
    np.testing.assert_array_equal(out, first @ b.astype(np.float32))


@pytest.mark.parametrize("name", ["tmov", "textract"])
@pytest.mark.parametrize(("word", "axis"), [("m", 0), ("n", 1)])
def test_a_dual_move_gives_each_vector_core_a_half(name, word, axis):
    kernel, half = Builder(), (16, 32) if axis == 0 else (32, 16)
    kernel.tile("half", (64, 64), np.float32)
    indices(kernel, zero=0)
    kernel.line("pto.section.cube {")
    expected = product(kernel, small((32, 16), np.float16), small((16, 32), np.float16, 1))
    kernel.op(
        name,
        ["c", *["zero"] * 2 * (name == "textract")],
        ["half"],
        f"{{accToVecMode = #pto.acc_to_vec_mode<dual_mode_split_{word}>}}",
    )
    kernel.line("pto.set_intra_block <PIPE_FIX>, 16\n}\npto.section.vector {")
    kernel.line("%id = pto.get_subblock_idx")
    kernel.line(f"%second = arith.cmpi eq, %id, {kernel.const(1, 'i64')} : i64")
    kernel.line("scf.if %second {\npto.wait_intra_block <PIPE_MTE3>, 0")
    out = kernel.store("half", half, np.float32)
    kernel.line("}\n}")
    kernel.run()
    np.testing.assert_array_equal(out, np.split(expected, 2, axis)[1])


@pytest.mark.parametrize("bind_first", [False, True])
def test_mx_tiles_take_their_scales_as_fragments(bind_first):
    kernel, fp8, random = cube(), ml_dtypes.float8_e5m2, np.random.default_rng(0)
    a, b = small((32, 64), fp8), small((64, 48), fp8, 1)
    left, right = (random.integers(125, 130, (rows, 2)).astype(np.uint8) for rows in (32, 48))
    product(kernel, a, b)
    for name, image, layout in (
        ("a", fragments(left).reshape(32, 2), ZZ),
        ("b", fragments(right).reshape(2, 48), "blayout=col_major, slayout=col_major"),
    ):
        kernel.load(f"{name}s1", image, space="mat", extra=f"{layout}, fractal=32")
        kernel.tile(f"{name}s", image.shape, np.uint8, "scaling", f"{layout}, fractal=32")
        steps = [("tget_scale_addr", name), ("tmov", f"{name}s1")]
        for op, source in steps if bind_first else steps[::-1]:
            kernel.op(op, [source], [f"{name}s"])
    kernel.op("tmatmul.mx", ["a", "as", "b", "bs"], ["c"])
    out = kernel.store("c", (32, 48), np.float32)
    kernel.run()
    left, right = (2.0 ** (scales.repeat(32, 1) - 127.0) for scales in (left, right))
    np.testing.assert_array_equal(out, (a.astype(float) * left) @ (b.astype(float) * right.T))


def test_beside_micro_instructions_l0_tiles_are_dense():
    kernel, a, b = Micro(), small((20, 64), np.float16), small((64, 24), np.float16, 1)
    kernel.operands(a, b)
    kernel.tile("x", (64, 64), np.float16, "left", f"valid=20x64, {NZ}")
    kernel.tile("y", (64, 64), np.float16, "right", f"valid=64x24, {ZN}")
    kernel.tile("z", (64, 64), np.float32, "acc", f"valid=20x24, {ACC}")
    kernel.op("tmatmul", ["x", "y"], ["z"])
    out = kernel.result(20, 24)
    kernel.run()
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b)


@pytest.mark.parametrize("library", ["pto-isa", "tilelib"])
def test_tilelib_extracts_the_transpose_into_l0b(library):
    kernel, a, b = cube(), small((32, 32), np.float16), small((32, 32), np.float16, 1)
    product(kernel, a, b, compact="abc")
    indices(kernel, zero=0)
    kernel.op("textract", ["b1", "zero", "zero"], ["b"])
    kernel.op("tmatmul", ["a", "b"], ["c"])
    out = kernel.store("c", (32, 32), np.float32)
    flipped = library == "tilelib"
    assert kinds(kernel.run({"tile.library": library})) == ["layout"] * flipped
    np.testing.assert_array_equal(out, a.astype(np.float32) @ (b.T if flipped else b))


def test_a_move_that_no_pipe_makes_is_refused():
    kernel = Builder()
    kernel.tile("t", (16, 16), np.float16)
    kernel.tile("left", (16, 16), np.float16, "left", NZ)
    kernel.op("tmov", ["t"], ["left"])
    with pytest.raises(npusim.Error, match="no pipe moves UB to L0A"):
        kernel.run()


@pytest.mark.parametrize(
    ("blocks", "options"), [(1, {}), (3, {"sanitize": True}), (4, {"timing": True, "schedule": 1})]
)
def test_the_gemm_example(blocks, options):
    a, b = small((256, 512), np.float16), small((512, 256), np.float16, 1)
    c = np.zeros((256, 256), np.float32)
    result = npusim.load(EXAMPLES / "pto" / "gemm.pto").run(a, b, c, blocks=blocks, **options)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert kinds(result) == []


@pytest.mark.parametrize(
    ("sizes", "left", "compact", "culprit"),
    [
        ((64, 64, 64), NZ, "", None),
        ((50, 16, 60), NZ, "", None),
        ((16, 64, 16), NZ, "abc", None),
        ((16, 64, 64), NZ, "c", "%a"),
        ((16, 64, 64), ZZ, "c", None),
        ((64, 32, 64), ZZ, "", "%a"),
        ((64, 64, 32), NZ, "", "%b"),
        ((16, 64, 64), NZ, "a", "%c"),
    ],
)
def test_a_product_warns_of_tiles_that_the_cube_would_pack_otherwise(sizes, left, compact, culprit):
    kernel, (m, k, n) = cube("a3" if left == ZZ else "a5"), sizes
    a, b = small((m, k), np.float16), small((k, n), np.float16, 1)
    expected = product(kernel, a, b, left, compact=compact)
    out = kernel.store("c", (m, n), np.float32)
    messages = [finding.message for finding in kernel.run().findings]
    assert [f"{culprit} is laid out" in each for each in messages] == [True] * bool(culprit)
    np.testing.assert_array_equal(out, expected)


def test_an_addend_that_is_not_the_result_gets_a_warning():
    kernel, ones = cube(), np.ones((64, 64), np.float16)
    product(kernel, ones, ones)
    kernel.tile("d", (64, 64), np.float32, "acc", ACC)
    kernel.op("tmatmul.acc", ["c", "a", "b"], ["d"])
    out = kernel.store("d", (64, 64), np.float32)
    assert kinds(kernel.run()) == ["layout"]
    assert (out == 128).all()


def test_a_product_refuses_tiles_in_the_wrong_buffers():
    kernel, ones = cube(), np.ones((64, 64), np.float16)
    product(kernel, ones, ones)
    kernel.op("tmatmul", ["a1", "b"], ["c"])
    assert kinds(kernel.run()) == ["illegal", "layout"]
    kernel.op("tmatmul", ["b", "a"], ["c"])
    with pytest.raises(npusim.InputError, match="needs %b in L0A, not L0B"):
        kernel.run()


@pytest.mark.parametrize("name", ["textract_fp", "tinsert_fp", "tmov.fp", "tstore.fp"])
def test_the_older_fp_ops_take_their_factors_second(name):
    kernel, factors = cube(), np.resize(np.float32([0.5, 2]), (1, 32))
    sums = product(kernel, small((16, 64), np.int8), small((64, 32), np.int8, 1), compact="abc")
    kernel.load("staged", factors, space="mat")
    kernel.tile("factors", (1, 32), np.float32, "scaling")
    kernel.op("tmov", ["staged"], ["factors"])
    indices(kernel, zero=0)
    if name == "tstore.fp":
        kernel.view("target", out := np.zeros((16, 32), np.float16))
    else:
        kernel.tile("target", (16, 32), np.float16)
    kernel.op(name, ["c", "factors", *["zero"] * 2 * name.endswith("_fp")], ["target"])
    if name != "tstore.fp":
        out = kernel.store("target", (16, 32), np.float16)
    kernel.run()
    np.testing.assert_array_equal(out, sums * factors)


@pytest.mark.parametrize("rows", [16, 17])
def test_row_plus_one_leaves_a_spare_row_in_each_strip(rows):
    kernel, data = Builder(), SOURCE[:256].reshape(16, 16)
    kernel.load("plain", data)
    kernel.tile(
        "padded", (rows, 16), np.float32, extra=f"valid=16x16, {NZ}, compact=2", address=4096
    )
    kernel.op("tmov", ["plain"], ["padded"])
    image = bytes_of(kernel, 2 * 17 * 8, np.float32, 4096)
    kernel.run()
    np.testing.assert_array_equal(np.hstack(image.reshape(2, 17, 8))[:16], data)


@pytest.mark.parametrize(("view", "warns"), [((4, 8), True), ((16, 2), True), ((16, 16), False)])
def test_a_view_that_lacks_part_of_the_valid_region_gets_a_warning(view, warns):
    kernel = Builder()
    kernel.load("tile", np.ones(view, np.float32), (8, 8))
    assert kinds(kernel.run()) == ["layout"] * warns
