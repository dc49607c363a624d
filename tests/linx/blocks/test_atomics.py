"""Atomic gathers, scatters and stores, against one lane at a time."""

import ml_dtypes
import numpy as np
import pytest

import npusim
from tests.linx.blocks.kernels import DTYPES, random
from tests.linx.blocks.late import Kernel, flags, masking, messages, words

RULES = {
    "ADD": lambda old, value: old + value,
    "MIN": min,
    "MAX": max,
    "AND": lambda old, value: old & value,
    "OR": lambda old, value: old | value,
    "XOR": lambda old, value: old ^ value,
    "INC": lambda old, limit: 0 if old >= limit else old + 1,
    "DEC": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}
CASES = [(name, "uint32") for name in RULES]
CASES += [("MIN", "int64"), ("MAX", "int32"), ("ADD", "float16"), ("ADD", "bfloat16")]
SHAPE, CELLS = (32, 2), "CUBE_M32, Zero"
INDEX = random(SHAPE, "int32", 0, 7, seed=5)


def data(dtype, shape, seed=0):
    return random(shape, getattr(ml_dtypes, dtype, dtype), -6, 6, seed)


def one_by_one(rule, table, values):
    table, old = table.copy(), np.zeros_like(values)
    for lane, index in np.ndenumerate(INDEX):
        old[lane] = table[0, index]
        table[0, index] = rule(old[lane], values[lane])
    return table, old


def indexed(function, table, *values, result=(), **more):
    kernel = Kernel().load(INDEX * table.itemsize)
    for each in values:
        kernel.load(each)
    sources = [f"t#{len(values) + 1 - n}" for n in range(len(values) + 1)]
    more = {"datr": CELLS, "scalars": [table], **more}
    return kernel.block(
        f"TLSU {function}, {DTYPES[table.dtype.name]}", SHAPE, sources, result, **more
    )


@pytest.mark.parametrize(("name", "dtype"), [*CASES, ("EXCH", "uint64")])
def test_a_gather_gives_the_old_values(name, dtype):
    table, values = data(dtype, (1, 7)), data(dtype, SHAPE, 1)
    after, old = one_by_one(RULES.get(name, lambda _, new: new), table, values)
    got = np.zeros_like(old)
    indexed(f"MGATHER.{name}", table, values, result=["u<1KB>"]).store(got, "u#1").run()
    np.testing.assert_array_equal(got, old)
    np.testing.assert_array_equal(table, after)


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_a_scatter(name, dtype):
    table, values = data(dtype, (1, 7)), data(dtype, SHAPE, 1)
    after, _ = one_by_one(RULES[name], table, values)
    indexed(f"MSCATTER.{name}", table, values).run()
    np.testing.assert_array_equal(table, after)


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_a_store(name, dtype):
    memory, values = data(dtype, SHAPE), data(dtype, SHAPE, 1)
    after = [RULES[name](old, value) for old, value in zip(memory.flat, values.flat, strict=True)]
    Kernel().load(values).store(memory, datr=f"M322ND, Zero, ATOMIC_{name}").run()
    np.testing.assert_array_equal(memory.ravel(), np.array(after, memory.dtype))


@pytest.mark.parametrize("timing", [False, True])
def test_four_pes_count_into_one_histogram_without_a_race(timing):
    counts, mask = np.zeros((1, 7), np.uint32), flags(SHAPE)
    kernel = indexed("MSCATTER.POPC", counts, scalars=[counts, *words(mask)], masked=True)
    assert not kernel.run(pes=4, timing=timing, sanitize=timing).findings
    np.testing.assert_array_equal(counts[0], 4 * np.bincount(INDEX[mask], minlength=7))


@pytest.mark.parametrize(("datr", "races"), [("M322ND, Zero, ATOMIC_ADD", 0), ("M322ND, Zero", 1)])
def test_only_plain_stores_race(datr, races):
    kernel = Kernel().load(INDEX).store(np.zeros_like(INDEX), datr=datr)
    result = kernel.run(pes=4, sanitize=True, check=False)
    assert [finding.kind for finding in result.findings] == ["race"] * races


def test_an_atomic_races_with_a_plain_load():
    table = np.zeros((1, 7), np.uint32)
    result = indexed("MSCATTER.POPC", table).load(table).run(pes=4, sanitize=True, check=False)
    assert {finding.kind for finding in result.findings} == {"race"}


def test_an_atomic_must_be_aligned():
    table = np.zeros((1, 64), np.uint32)
    kernel = Kernel().load(INDEX).block("TLSU MSCATTER.POPC, U32", SHAPE, ["t#1"], scalars=[table])
    with pytest.raises(npusim.KernelError, match="not aligned to 4 bytes"):
        kernel.run()


def bounded(least, greatest, mask=None):
    table, got = data("int32", (1, 7)), np.zeros_like(INDEX)
    more = {"scalars": [table, least, greatest]}
    if mask is not None:
        more = {
            "scalars": [*more["scalars"], *words(mask)],
            "masked": True,
            "datr": masking(zero=1),
        }
    result = indexed("MGATHER", table, result=["u<1KB>"], **more).store(got, "u#1").run()
    np.testing.assert_array_equal(got, table[0, INDEX] * (True if mask is None else mask))
    return messages(result)


def test_bounds_are_a_promise_about_the_active_offsets():
    assert not bounded(-8, 24)
    assert not bounded(0, 20, mask=INDEX < 6)
    assert "the offset 24 is outside the bounds 0 to 20" in bounded(0, 20)[0]
    with pytest.raises(npusim.KernelError, match="the least offset, 4, is above the greatest, -4"):
        bounded(4, -4)


def test_a_gather_of_pairs_takes_one_offset_for_each():
    table, got = random((1, 7), "uint8", 0, 256), np.zeros(SHAPE, np.uint8)
    kernel = Kernel().load(INDEX)
    kernel.block("TLSU MGATHER, e2m1x2", (32, 4), ["t#1"], ["t<1KB>"], datr=CELLS, scalars=[table])
    kernel.store(got, dtype="e2m1x2", packed=2).run()
    np.testing.assert_array_equal(got, table[0, INDEX])
