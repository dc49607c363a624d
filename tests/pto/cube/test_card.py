"""What the card does with loads, stores and moves, where that is not just what the op says."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import npusim
from tests.pto.cube.support import ACC, NZ, ZN, ZZ, Micro, kinds, small
from tests.pto.cube.test_tiles import bytes_of, cube, indices, product, strided
from tests.support import Builder, line_of, load_text

NZ_VIEW = "{layout = #pto.layout<nz>}"
NZ_STRIPS = (1, 4, 8, 16, 16), (0, 2048, 256, 16, 1)
DATA = np.arange(1, 513, dtype=np.float32).reshape(8, 64)
every_mode = pytest.mark.parametrize(
    "mode", [{}, {"timing": True}, {"sanitize": True}], ids=["functional", "timing", "sanitize"]
)


def messages(kernel, **options):
    findings = kernel.run(check=False, **options).findings
    return " ".join(each.message for each in findings if each.severity != "note")


@pytest.mark.parametrize(
    ("target", "name", "space", "shape", "extra", "view", "strides", "expected"),
    [
        ("a3", "tload", "vec", (16, 16), "", (16, 16), (40, 2), "lie 4 bytes apart"),
        ("a5", "tload", "vec", (16, 16), "", (16, 16), (16, 0), "lie 0 bytes apart"),
        ("a5", "tstore", "vec", (16, 1), "blayout=col_major", (16, 1), (4, 1), "each column"),
        ("a3", "tstore", "vec", (16, 16), "valid=16x1", (16, 1), (4, 1), ""),
        ("a3", "tload", "vec", (2, 16), "", (2, 16), (0, 1), "-32 bytes wrap"),
        ("a5", "tload", "vec", (2, 16), "", (2, 16), (0, 1), ""),
        ("a3", "tload", "vec", (4096, 16), "", (4096, 16), (16, 1), "at most 4095 rows"),
        ("a3", "tload", "mat", (16, 16), f"valid=2x16, {NZ}", (2, 16), (65536, 1), "wrap to 0"),
        ("a3", "tload", "mat", (16, 16), f"valid=2x16, {NZ}", (2, 16), (65535, 1), ""),
        ("a5", "tload", "mat", (16, 16), f"valid=2x16, {NZ}", (2, 16), (65536, 1), ""),
        ("a3", "tload", "mat", (16, 16), f"valid=16x2, {ZN}", (16, 2), (1, 70000), "wrap to 4464"),
        ("a5", "tload", "mat", (16, 16), NZ, (16, 16), (1, 16), ""),
        ("a3", "tload", "mat", (2, 16), "", (2, 16), (20, 1), "gap of 8 bytes"),
        ("a3", "tstore", "mat", (2, 16), "", (2, 16), (65537 * 16, 1), "65536 blocks"),
        ("a3", "tstore", "mat", (2, 16), "", (2, 16), (65536 * 16, 1), ""),
        ("a3", "tload", "mat", (16, 32), NZ, (1, 2, 1, 16, 16), (0, 65552 * 16, 0, 16, 1), "wrap"),
        ("a5", "tload", "mat", (16, 32), NZ, (1, 2, 1, 16, 16), (0, 512, 0, 32, 1), "have gaps"),
        ("a3", "tstore", "acc", (16, 32), ACC, (1, 2, 1, 16, 16), (0, 512, 0, 16, 1), "end to end"),
        ("a3", "tstore", "acc", (16, 16), ACC, (2, 8, 16), (512, 16, 1), "one stride"),
        ("a5", "tstore", "vec", (8, 16), "valid=4x16", (8, 16), (16, 1), "bursts from the view"),
    ],
)
def test_a_view_that_the_dma_cannot_express(
    target, name, space, shape, extra, view, strides, expected
):
    kernel, size = Builder(target), 1 + np.dot(np.subtract(view, 1), strides)
    strided(kernel, "v", np.zeros(size, np.float16), view, strides, NZ_VIEW * (len(view) == 5))
    kernel.tile("t", shape, np.float32 if space == "acc" else np.float16, space, extra)
    kernel.op(name, *((["v"], ["t"]) if name == "tload" else (["t"], ["v"])))
    found = messages(kernel)
    assert expected in found if expected else not found


@pytest.mark.parametrize(
    ("target", "name", "source", "corner", "result", "expected"),
    [
        ("a5", "textract", ("mat", 32, 32, NZ), (8, 0), ("left", 16, 32, NZ), "and not at 8"),
        ("a3", "textract", ("mat", 32, 32, ZN), (0, 4), ("right", 32, 16, ZN), "and not at 4"),
        ("a3", "textract", ("vec", 4, 32, ""), (1, 8), ("vec", 2, 16, ""), "and not at 8"),
        ("a5", "textract", ("vec", 4, 32, ""), (1, 8), ("vec", 2, 16, ""), ""),
        ("a3", "tinsert", ("vec", 1, 16, "valid=1x1"), (1, 3), ("vec", 2, 16, ""), ""),
        ("a5", "tinsert", ("vec", 16, 32, ""), (0, 0), ("mat", 16, 32, NZ), "another layout"),
        ("a5", "tinsert", ("vec", 16, 16, ""), (0, 0), ("mat", 16, 32, NZ), ""),
        ("a3", "tmov", ("vec", 16, 32, ""), (), ("vec", 16, 32, NZ), "another layout"),
        ("a5", "tmov", ("vec", 16, 32, ""), (), ("vec", 16, 32, NZ), ""),
        ("a5", "tmov", ("vec", 32, 32, ""), (), ("vec", 32, 32, f"valid=16x32, {NZ}"), "for 16"),
        ("a5", "textract", ("vec", 4, 32, ""), (0, 0), ("mat", 4, 16, ""), "as one run"),
    ],
)
def test_a_move_that_the_card_gets_wrong(target, name, source, corner, result, expected):
    kernel = Builder(target)
    for tile, (space, rows, cols, extra) in (("s", source), ("t", result)):
        kernel.tile(tile, (rows, cols), np.float16, space, extra)
    indices(kernel, **dict(zip("ij", corner, strict=False)))
    kernel.op(name, ["s", *"ij"[: len(corner)]], ["t"])
    found = messages(kernel)
    assert expected in found if expected else not found


@pytest.mark.parametrize(("extra", "expected"), [("", []), (NZ, ["overlap"])])
def test_a_move_in_place_cannot_change_the_layout(extra, expected):
    kernel = Builder()
    kernel.tile("s", (16, 32), np.float16, address=0)
    kernel.tile("t", (16, 32), np.float16, extra=extra, address=0)
    kernel.op("tmov", ["s"], ["t"])
    assert kinds(kernel.run(check=False)) == expected


def test_extracting_one_element_takes_the_librarys_flags():
    kernel = Builder("a3")
    kernel.tile("s", (2, 16), np.float16)
    kernel.tile("t", (1, 16), np.float16, extra="valid=1x1")
    indices(kernel, one=1, zero=0)
    kernel.line("pto.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID0>]")
    kernel.op("textract", ["s", "one", "zero"], ["t"])
    kernel.line("pto.wait_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID0>]")
    assert kinds(kernel.run(check=False)) == ["event-collision"]


@pytest.mark.parametrize(("target", "copied"), [("a3", 8), ("a5", 3)])
def test_a_move_in_ub_copies_whole_blocks_before_a5(target, copied):
    kernel = Builder(target)
    kernel.load("whole", DATA[:1, :16])
    kernel.tile("s", (1, 16), np.float32, extra="valid=1x3", address=0)
    kernel.tile("t", (1, 16), np.float32, extra="valid=1x3", address=1024)
    kernel.op("tmov", ["s"], ["t"])
    image = bytes_of(kernel, 16, np.float32, 1024)
    kernel.run()
    assert image.tolist() == [*range(1, copied + 1), *[0] * (16 - copied)]


def test_an_insert_writes_every_row_of_the_accumulators_type():
    kernel, ones = cube("a3"), np.ones((64, 64), np.float16)
    product(kernel, ones, ones, ZZ)
    kernel.tile("top", (64, 64), np.float32, "acc", f"valid=16x64, {ACC}", address=0)
    kernel.tile("t", (128, 64), np.float16, "mat", NZ)
    indices(kernel, zero=0)
    kernel.op("tinsert", ["top", "zero", "zero"], ["t"])
    strided(kernel, "v", out := np.zeros((4, 128, 16), np.float16), *NZ_STRIPS, NZ_VIEW)
    kernel.op("tstore", ["t"], ["v"])
    kernel.run()
    assert (out[:, :64] == 64).all()
    assert not out[:, 64:].any()


def test_an_extract_takes_the_factors_of_its_own_columns():
    kernel, factors = cube(), np.float32([np.repeat([1, 2], 32)])
    sums = product(kernel, small((64, 64), np.int8), small((64, 64), np.int8, 1))
    kernel.load("staged", factors, space="mat")
    kernel.tile("factors", (1, 64), np.float32, "scaling")
    kernel.op("tmov", ["staged"], ["factors"])
    kernel.tile("t", (16, 32), np.float16)
    indices(kernel, zero=0, left=32)
    kernel.op("textract", ["c", "zero", "left", "factors"], ["t"])
    out = kernel.store("t", (16, 32), np.float16)
    assert kinds(kernel.run()) == []
    assert_array_equal(out, 2 * sums[:16, 32:])


@pytest.mark.parametrize(
    ("rows", "compact", "expected"),
    [(16, 1, []), (9, 1, []), (64, 1, ["layout"]), (16, 0, ["layout"])],
)
def test_an_accumulator_is_read_as_it_was_packed(rows, compact, expected):
    kernel = cube()
    product(kernel, small((16, 64), np.float16), small((64, 64), np.float16), compact="abc")
    kernel.tile("d", (64, 64), np.float32, "acc", f"valid={rows}x64, {ACC}, compact={compact}", 0)
    kernel.store("d", (rows, 64), np.float32)
    assert [
        kind for kind in kinds(kernel.run(sanitize=True)) if kind != "uninitialized"
    ] == expected


def test_a_move_to_l1_ignores_that_an_accumulator_is_compact():
    kernel = cube("a3")
    product(kernel, small((16, 64), np.float16), small((64, 64), np.float16), ZZ, compact="abc")
    kernel.tile("t", (64, 64), np.float16, "mat", NZ)
    kernel.op("tmov", ["c"], ["t"])
    assert "strips for 64 rows, not 16" in messages(kernel)


@pytest.mark.parametrize(
    ("first", "last"),
    [("set_atomic_f32", "set_atomic_none"), ("ub.set_mask_count", "ub.set_mask_norm")],
)
def test_a_mode_that_is_left_on_gets_a_warning(first, last):
    kernel = Micro("a3", "vector")
    kernel.do(first)
    (finding,) = kernel.run().findings
    assert (finding.kind, finding.locations[0].line) == (
        "leftover-mode",
        line_of(kernel.text, first),
    )
    kernel.do(last)
    assert kernel.run().findings == []


@pytest.mark.parametrize(("target", "expected"), [("a3", ["out-of-bounds"]), ("a5", [])])
def test_the_scaling_buffer_is_smaller_before_a5(target, expected):
    kernel = Builder(target)
    kernel.load("staged", np.zeros((1, 384), np.uint64), space="mat")
    kernel.tile("words", (1, 384), np.uint64, "scaling")
    kernel.op("tmov", ["staged"], ["words"])
    assert {each.kind for each in load_text(kernel.text).check()} == set(expected)
    assert kinds(kernel.run(check=False)) == expected


def test_a_plain_store_obeys_the_atomic_mode():
    kernel = Builder()
    kernel.load("t", DATA)
    kernel.line("pto.set_atomic_f32 pto.set_atomic_add")
    out = kernel.store("t", DATA.shape, np.float32)
    kernel.op("tstore", ["t"], ["t_out"], "{atomicType = #pto<atomic_type atomic_add>}")
    out += 1
    assert kinds(kernel.run()) == []
    assert_array_equal(out, 1 + 2 * DATA)


@every_mode
@pytest.mark.parametrize("by_dma", [False, True])
def test_a_padded_read_gives_zeros_if_it_is_allowed(by_dma, mode):
    kernel, backing = Micro(kind="vector"), DATA.ravel()
    strided(kernel, "v", backing[:300], (8, 64), (64, 1))
    kernel.tile("t", (8, 64), np.float32)
    if by_dma:
        kernel.at("ub", "ub", "f32")
        kernel.do("mte_gm_ub %v_gm, %ub, #0, #256 nburst(#8, #256, #256)")
    else:
        kernel.op("tload", ["v"], ["t"])
    out = kernel.store("t", (8, 64), np.float32)
    with pytest.raises(npusim.KernelError, match="--suppress out-of-bounds reads them as zeros"):
        kernel.run(**mode)
    result = kernel.run(suppress=["out-of-bounds"], **mode)
    assert (result.status, kinds(result)) == ("ok", [])
    assert_array_equal(out, np.where(DATA <= 300, DATA, 0))


@every_mode
def test_nothing_is_written_outside_a_buffer(mode):
    kernel, backing = Builder(), np.zeros(512, np.float32)
    kernel.load("t", DATA)
    strided(kernel, "v", backing[:300], (8, 64), (64, 1))
    kernel.op("tstore", ["t"], ["v"])
    assert kernel.run(suppress=["out-of-bounds"], **mode).status == "fault"
    assert not backing.any()


def test_a_padded_read_still_races_on_the_bytes_that_exist():
    kernel = Builder()
    strided(kernel, "v", np.zeros(300, np.float32), (8, 64), (64, 1))
    kernel.tile("t", (8, 64), np.float32)
    kernel.tile("row", (1, 64), np.float32, extra="valid=1x4")
    kernel.types["w"] = kernel.types["v"]
    box = [f"[{kernel.const(a)}, {kernel.const(b)}]" for a, b in ((4, 40), (1, 4))]
    kernel.line(
        f"%w = pto.partition_view %v, offsets = {box[0]}, sizes = {box[1]} : {{v}} -> {{w}}"
    )
    kernel.op("tstore", ["row"], ["w"])
    kernel.op("tload", ["v"], ["t"])
    options = {"sanitize": True, "sync": "explicit", "check": False}
    assert "race" in kinds(kernel.run(suppress=["out-of-bounds"], **options))
