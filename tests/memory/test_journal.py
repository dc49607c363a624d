"""A journal takes any stores back."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from npusim.memory.journal import Journal
from npusim.memory.space import PAGE

SIZE = 6 * PAGE + 100
stores = st.tuples(st.lists(st.integers(0, 3 * PAGE), max_size=4), st.integers(1, 3 * PAGE + 100))


@given(st.lists(stores, max_size=4))
def test_undo_restores_every_byte_from_just_the_pages_that_were_reached(plan):
    data = np.random.default_rng(0).integers(1, 256, SIZE, np.uint8)
    before, journal = data.copy(), Journal()
    for offsets, size in plan:
        journal.save(data, offsets[0] if len(offsets) == 1 else np.array(offsets, int), size)
        for offset in offsets:
            data[offset : offset + size] = 0
    saved = {page.start // PAGE for page in journal.changed(data)}
    assert saved == set(np.flatnonzero(data == 0) // PAGE)
    journal.undo()
    assert (data == before).all()
