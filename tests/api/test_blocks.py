"""Arguments that differ between blocks, and PyPTO's launch convention."""

import numpy as np
import pytest

import npusim
from npusim.cli.main import main
from tests.support import both_modes

STAMP = """
func.func @stamp(%out: !pto.ptr<i32>, %__pypto_spmd_block_idx: i32, %__pypto_spmd_block_num: i32) {
  %c16 = arith.constant 16 : index
  %block = arith.index_cast %__pypto_spmd_block_idx : i32 to index
  %at = arith.muli %block, %c16 : index
  %value = arith.addi %__pypto_spmd_block_idx, %__pypto_spmd_block_num : i32
  pto.store_scalar %value, %out[%at] : !pto.ptr<i32>, i32
  return
}
"""
PARAMETERS = "%x: !pto.ptr<f32>, %slots: !pto.ptr<f32>, %__pypto_spmd_block_idx: i32, %__pypto_spmd_block_num: i32"
SETUP = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %zero = arith.constant 0 : i32
  pto.{side}_initialize_pipe {{dir_mask = 2, slot_size = 1024}} (gm_slot_buffer = %slots : !pto.ptr<f32>, c2v_consumer_buf = %zero : i32, v2c_consumer_buf = %zero : i32)
"""
PIPE = f"""
!row = !pto.tile_buf<vec, 16x16xf32>
!mat = !pto.tile_buf<loc=mat, dtype=f32, rows=16, cols=16, v_row=16, v_col=16, blayout=col_major, slayout=row_major, fractal=512, pad=0>
module attributes {{pto.target_arch = "a2a3"}} {{
func.func @cube({PARAMETERS}) attributes {{pto.kernel_kind = #pto.kernel_kind<cube>}} {{
  {SETUP.format(side="aic")}
  %got = pto.tpop_from_aiv {{split = 0}} -> !mat
  pto.tfree_from_aiv {{split = 0}}
  return
}}
func.func @vector({PARAMETERS}) attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
  {SETUP.format(side="aiv")}
  %tile = pto.alloc_tile : !row
  %number = arith.sitofp %__pypto_spmd_block_idx : i32 to f32
  pto.texpands ins(%number : f32) outs(%tile : !row)
  pto.tpush_to_aic(%tile : !row) {{split = 0}}
  return
}}
}}
"""


@both_modes
def test_each_block_is_told_its_number_and_their_count(mode):
    out = np.zeros((4, 16), np.int32)
    result = npusim.loads(STAMP).run(out, blocks=4, **mode)
    assert out[:, 0].tolist() == [4, 5, 6, 7]
    assert not [each for each in result.findings if each.severity != "note"]


def test_one_number_for_several_blocks_is_warned_of():
    out, kernel = np.zeros((4, 16), np.int32), npusim.loads(STAMP)
    assert not kernel.run(out, 2, 4).findings
    (warning,) = kernel.run(out, 2, 4, blocks=4).findings
    assert "all 4 blocks are told that they are block 2" in warning.message


def test_default_buffers_are_large_enough_for_every_block(tmp_path, capsys):
    (path := tmp_path / "stamp.pto").write_text(STAMP)
    assert main(["run", str(path), "--blocks", "4", "--strict", "--out", f"out={path}.npy"]) == 0
    assert np.load(f"{path}.npy")[::16].tolist() == [4, 5, 6, 7]


def test_each_block_has_its_slice_of_the_pipe_buffer():
    slots = np.full((3, 2048), -1, np.float32)
    npusim.loads(PIPE).run(np.zeros(1, np.float32), slots, blocks=3)
    assert (slots[:, :256] == np.arange(3)[:, None]).all()
    assert (slots[:, 256:] == -1).all()


def test_a_pipe_buffer_for_too_few_blocks_is_warned_of():
    result = npusim.loads(PIPE).run(np.zeros(1, np.float32), np.zeros(2048, np.float32), blocks=2)
    assert [each.hint for each in result.findings if each.kind == "launch"] == [
        "give it 16384 bytes"
    ]


def test_numbers_and_arrays_vary_by_block():
    out = np.zeros((3, 64), np.int32)
    npusim.loads(STAMP).run(npusim.PerBlock(out), npusim.PerBlock([2, 0, 1]), 10, blocks=3)
    assert out[:, ::16].tolist() == [[0, 0, 12, 0], [10, 0, 0, 0], [0, 11, 0, 0]]


def test_they_vary_on_a_device_too():
    out, device = np.zeros((2, 32), np.int32), npusim.Device()
    device.launch(npusim.loads(STAMP), npusim.PerBlock(out), blocks=2)
    device.run()
    assert out[:, ::16].tolist() == [[2, 0], [0, 3]]


def test_values_for_another_number_of_blocks_are_refused():
    with pytest.raises(npusim.InputError, match="values for 2 blocks, and 3 are run"):
        npusim.loads(STAMP).run(np.zeros(64, np.int32), npusim.PerBlock([0, 1]), blocks=3)


def test_the_command_line_spreads_an_array_over_blocks(tmp_path):
    (path := tmp_path / "stamp.pto").write_text(STAMP)
    args = ["--arg", "zeros:48xi32", "--arg", "arange:3xi32@blocks", "--arg", "7"]
    assert main(["run", str(path), "--blocks", "3", *args, "--out", f"out={path}.npy"]) == 0
    assert np.load(f"{path}.npy")[::16].tolist() == [7, 8, 9]
