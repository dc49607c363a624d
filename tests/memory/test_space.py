import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
from npusim.core.access import Access, coalesce
from npusim.memory.host import HostArrays
from npusim.memory.space import Space

dims = st.lists(st.tuples(st.integers(1, 4), st.sampled_from([0, 2, 4, 8, 16, 24, -8])), max_size=4)


def touched(size, dims):
    steps = itertools.product(*[[i * stride for i in range(count)] for count, stride in dims])
    return {sum(step) + byte for step in steps for byte in range(size)}


@given(st.sampled_from([2, 4, 8]), dims)
def test_coalescing_keeps_the_bytes_and_the_extent(size, dims):
    access = Access(Space("gm"), "read", 0, *coalesce(size, tuple(dims)))
    want = touched(size, dims)
    assert {start + byte for start in access.starts() for byte in range(access.size)} == want
    assert access.extent == (min(want), max(want) + 1)


def test_an_overrun_names_its_buffer_and_a_wild_address_names_none():
    space = Space("gm")
    space.reserve("%x", 1 << 20, 64)
    with pytest.raises(npusim.KernelError, match="bytes 60 to 67 of %x, which holds 64"):
        space.bytes((1 << 20) + 60, 8)
    with pytest.raises(npusim.KernelError, match=r"0x0 .* outside all mapped memory"):
        space.bytes(0, 8)


def test_arrays_that_overlap_in_the_host_overlap_in_gm():
    whole, other, space = np.arange(16, dtype=np.uint8), np.zeros(4, np.uint8), Space("gm")
    late, alone, early = HostArrays(space).map([("a", whole[6:]), ("b", other), ("c", whole[:8])])
    assert late - early == 6
    assert abs(alone - early) > 1 << 30
    space.bytes(late, 1)[:] = 99
    assert space.bytes(early + 6, 1)[0] == whole[6] == 99


@pytest.mark.parametrize(
    "awkward",
    [
        lambda values: np.asfortranarray(values),
        lambda values: values.astype(">i4"),
        lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    ],
    ids=["fortran", "big-endian", "strided"],
)
def test_any_array_is_seen_in_c_order_and_updated(awkward):
    values = np.arange(6, dtype=np.int32).reshape(2, 3)
    array, space = awkward(values), Space("gm")
    host = HostArrays(space)
    seen = space.bytes(host.map([("a", array)])[0], 24).view(np.int32)
    assert seen.tolist() == list(range(6))
    seen += 10
    host.write_back()
    assert (array == values + 10).all()
