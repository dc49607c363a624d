"""Tile blocks and SIMT bodies of other tests, run again with their reports checked."""

import numpy as np
import pytest

import npusim
from tests.linx.blocks import (
    test_atomics,
    test_cells,
    test_cube,
    test_group,
    test_masks,
    test_shared,
    test_tlsu,
)
from tests.linx.blocks.kernels import dims, load, random, store
from tests.linx.programs import RETURN, build
from tests.linx.simt import test_simt_blocks
from tests.linx.tracing.shadow import shadowed

CASES = [
    test_shared.test_gmov_swaps_neighbours,
    test_shared.test_a_reader_starts_after_every_quarter_has_arrived,
    test_group.test_local_pairs_and_their_scales,
    test_group.test_a_later_part_of_a_shared_tile_names_it_again,
    test_group.test_a_plain_move_writes_and_reads_a_whole_tile,
    test_cells.test_a_spill_keeps_the_cells_as_they_are,
    test_cells.test_a_reader_waits_for_the_last_part,
    test_masks.test_a_masked_compare_keeps_the_registers_other_bits,
    test_masks.test_idle_lanes_of_a_gather_reach_no_memory,
    test_masks.test_a_masked_load_and_store,
    test_masks.test_a_masked_convert_to_pairs_keeps_single_values,
    test_atomics.test_a_gather_of_pairs_takes_one_offset_for_each,
    test_tlsu.test_padding_fills_the_rest_of_the_pitch,
    test_tlsu.test_scatters_keep_the_last_of_equal_offsets,
    test_tlsu.test_compare_and_swap_sees_its_own_earlier_stores,
    test_cube.test_accumulator_and_bias_sources,
    test_cube.test_row_and_group_maxima_of_magnitudes,
    test_simt_blocks.test_disabled_lanes_touch_no_memory,
    test_simt_blocks.test_each_group_has_its_own_scratch_tile,
    test_simt_blocks.test_lanes_that_overrun_a_tile_are_dropped_with_a_warning,
    test_simt_blocks.test_a_reduction_reaches_a_register,
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__[5:])
def test_the_reports_agree_with_the_shadow(case):
    with shadowed(samples=1) as shadows:
        case()
    assert shadows
    assert [each.faults for each in shadows if each.faults] == []


def test_a_predicate_that_is_stored_as_bytes_is_followed_bit_by_bit():
    x, y, bits = random((1, 64)), random((1, 64), seed=1), np.zeros((1, 8), np.uint8)
    text = f"""{load("a0", x)} | {load("a1", y)} | BSTART.TEPL TCMP, FP32 | {dims(64, 1)}
        B.IOT t#2, t#1, mask=1111, last, ->t<128B> | {store("a2", bits)} | {RETURN}"""
    trail = npusim.why(
        build(f".generation 0.58.3 | f: {text}"), x, y, bits, entry="f", place=2, index=3
    )
    assert [each.text for each in trail.inputs] == ["arg0[0,24:32]", "arg1[0,24:32]"]
