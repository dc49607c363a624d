"""Each half of a mixed kernel has only the block parameters that it uses."""

import numpy as np
import pytest

from tests.pypto.folders import SPMD, P, function, module
from tests.support import load_text

LANE = "%__pypto_spmd_subblock_idx: i32"


def marking(kind, parameters, base):
    """Stores 1 at `base`, plus twice the block's number and the vector core's, if it has those."""
    block = "%__pypto_spmd_block_idx" if SPMD in parameters else "%zero"
    lane = "%__pypto_spmd_subblock_idx" if LANE in parameters else "%zero"
    body = f"""%zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %base = arith.constant {base} : i32
    %twice = arith.addi {block}, {block} : i32
    %core = arith.addi %twice, {lane} : i32
    %sum = arith.addi %core, %base : i32
    %where = arith.index_cast %sum : i32 to index
    pto.store_scalar %one, %to[%where] : {P}, i32"""
    return function(kind, ", ".join([f"%to: {P}", *parameters]), body, kind)


@pytest.mark.parametrize(("cube", "by_cube"), [([], [0]), ([SPMD], [0, 2, 4])])
@pytest.mark.parametrize(
    ("vector", "by_vector"),
    [([], [8]), ([LANE], [8, 9]), ([SPMD], [8, 10, 12]), ([SPMD, LANE], range(8, 14))],
)
def test_each_half_gets_its_own(cube, by_cube, vector, by_vector):
    out = np.zeros(16, np.int32)
    load_text(module(marking("cube", cube, 0), marking("vector", vector, 8))).run(out, blocks=3)
    assert np.flatnonzero(out).tolist() == [*by_cube, *by_vector]
