"""What today's compilers leave unsaid: the target, the cores, the sync and the tile library."""

import numpy as np
import pytest

import npusim
from tests.support import EXAMPLES, Builder, add_kernel, both_modes, load_text


@pytest.mark.parametrize(
    ("attributes", "machine"),
    [
        ('"pto.device-spec" = "Ascend910B1"', "a2"),
        ('"pto.device-spec" = "Ascend910_9391"', "a3"),
        ('"pto.device-spec" = "Ascend910_9599"', "a5"),
        ('"pto.device-spec" = "Ascend950", pto.target_arch = "a3"', "a5"),
        ('"pto.device-spec" = "Ascend910B1", pto.target_arch = "a3"', "a3"),
        ("", "a5"),
    ],
)
def test_the_device_spec_names_the_target(attributes, machine):
    assert (
        load_text(
            f"module attributes {{{attributes}}} {{ func.func @k() {{ return }} }}"
        ).machine.name
        == machine
    )


def halves(attributes="", blocks=1, settings=None, **mode):
    """Each vector core writes how many cores its block has to an element of its own."""
    out = np.zeros((blocks, 2, 16), np.int64)
    text = f"""func.func @k(%out: !pto.ptr<i64>) attributes {{{attributes}}} {{
      %c16 = arith.constant 16 : index %c32 = arith.constant 32 : index
      %block = pto.get_block_idx %half = pto.get_subblock_idx %count = pto.get_subblock_num
      %a = arith.muli %block, %c32 : index %b = arith.muli %half, %c16 : index
      %at = arith.addi %a, %b : index
      pto.section.vector {{ pto.store_scalar %count, %out[%at] : !pto.ptr<i64>, i64 }}
      return }}"""
    result = load_text(text, "a2", settings=settings).run(out, blocks=blocks, **mode)
    return out[..., 0].tolist(), result


@both_modes
def test_a_lone_vector_section_runs_on_both_vector_cores(mode):
    assert halves(blocks=2, **mode)[0] == [[2, 2], [2, 2]]


def test_such_a_block_takes_a_whole_core():
    cores = load_text("func.func @k() { return }", "a2").machine["cores"]
    one_wave, two_waves = (halves(blocks=n, timing=True)[1].cycles for n in (cores, cores + 1))
    assert two_waves > one_wave


def test_a_vector_kernel_runs_on_one_unless_told_otherwise():
    kind = "pto.kernel_kind = #pto.kernel_kind<vector>"
    assert halves(kind)[0] == [[1, 0]]
    assert halves(kind, settings={"launch.vectors": "both"})[0] == [[2, 2]]
    assert halves(settings={"launch.vectors": "one"})[0] == [[1, 0]]


def with_helper(mark):
    k, x = Builder(), np.arange(64, dtype=np.float32)[np.newaxis]
    k.load("x", x)
    k.tile("y", x.shape, x.dtype)
    k.line("func.call @negate(%x, %y) : ({x}, {y}) -> ()")
    y = k.store("y", x.shape, x.dtype)
    tile = k.types["x"]
    helper = f"""func.func private @negate(%a: {tile}, %b: {tile}) attributes {{{mark}}} {{
      %s = pto.tile_buf_addr %a : {tile} -> !pto.ptr<f32, ub>
      %d = pto.tile_buf_addr %b : {tile} -> !pto.ptr<f32, ub>
      %c0 = arith.constant 0 : index
      %m = pto.pset_b32 "PAT_ALL" : !pto.mask<b32>
      %v = pto.vlds %s[%c0] : !pto.vreg<64xf32>
      %w = pto.vneg %v, %m : !pto.vreg<64xf32>
      pto.vsts %w, %d[%c0], %m
      return }}"""
    result = load_text(k.text[:-1] + helper + "}").run(x, y, sanitize=True, check=False)
    return {finding.kind for finding in result.findings}, (y == -x).all()


@pytest.mark.parametrize("mark", ["pto.tileop.helper", "pto.ptodsl.subkernel_helper"])
def test_sync_is_assumed_around_a_helper(mark):
    assert with_helper(mark) == ({"auto-sync"}, True)


def test_but_not_around_any_other_function_of_micro_instructions():
    assert "race" in with_helper("")[0]


def notes(attributes, settings=None, pad="max"):
    k = Builder(attributes=attributes)
    k.load("x", np.ones((1, 3), np.float32), (1, 8), extra=f"valid=1x3, pad={pad}")
    return [finding.kind for finding in k.run(settings).findings]


def test_a_guess_of_the_tile_library_is_noted_where_it_matters():
    assert notes("pto.kernel") == ["library"]
    assert notes("pto.kernel", pad="zero") == []
    assert notes("pto.kernel", {"tile.library": "tilelib"}) == []
    assert notes('pto.kernel, pto.backend = "vpto"') == []


def test_any_op_may_list_its_candidate_templates():
    text = add_kernel().replace(") \n", ') {candidates = [{id = 0 : i64, name = "t"}]}\n')
    assert text.count("candidates") == 4
    assert load_text(text).check() == []


def test_a_partition_may_leave_its_type_to_its_sizes():
    """As ptoas prints it, when the view's own sizes are constants."""
    text = (EXAMPLES / "pto" / "vector_add.pto").read_text().replace(" -> !rows", "")
    a, b, c = np.random.default_rng(0).random((3, 64, 256), np.float32)
    kernel = npusim.loads(text)
    assert kernel.check() == kernel.run(a, b, c).findings == []
    np.testing.assert_array_equal(c, a + b)


@pytest.mark.parametrize(("size", "kinds"), [("%c1", []), ("%n", ["illegal"])])
def test_such_a_partition_is_static_if_its_sizes_are_constants(size, kinds):
    text = f"""func.func @signal(%word: !pto.ptr<i32>, %n: index, %value: i32) {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %all = pto.make_tensor_view %word, shape = [%c1], strides = [%c1] : !pto.tensor_view<1xi32>
    %part = pto.partition_view %all, offsets = [%c0], sizes = [{size}] : !pto.tensor_view<1xi32>
    pto.comm.tnotify(%part, %value : !pto.partition_tensor_view<1xi32>, i32) {{notifyOp = #pto<notify_op set>}}
    return
    }}"""
    assert [finding.kind for finding in npusim.loads(text).check()] == kinds
