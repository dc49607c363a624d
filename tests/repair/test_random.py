"""Random kernels, with any sync or none, are repaired for inputs that the repair never saw."""

from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from tests.repair.kernels import SLOTS, Steered, following, sync_faults, without_sync

tiles = st.sampled_from("abcd")
pairs = st.sampled_from(["MTE2 V", "V MTE2", "V MTE3", "MTE3 V", "MTE3 MTE2"])
events = st.integers(0, 1)
work = st.one_of(
    st.builds("load {} x 0".format, tiles),
    st.builds("store {} y {}".format, tiles, st.integers(0, 1)),
    st.builds("add {} {} {}".format, *[st.sampled_from("abc")] * 3),
)
sync = st.one_of(
    st.builds("{} {} {}".format, st.sampled_from(["set", "wait"]), pairs, events),
    st.builds("set {0} {1}; wait {0} {1}".format, pairs, events),
    st.builds("barrier {}".format, st.sampled_from(["V", "ALL", "MTE3"])),
)


def block(statements):
    return st.lists(statements, min_size=1, max_size=4).map("; ".join)


def compound(inner):
    condition = st.sampled_from("pq")
    return st.one_of(
        st.builds(
            "scf.for %@ = %c0 to {} step %c1 {{; {}; }}".format,
            st.sampled_from(["%n", "%n", "%c2"]),
            block(inner),
        ),
        st.builds("scf.if %{} {{; {}; }}".format, condition, block(inner)),
        st.builds(
            "scf.if %{} {{; {}; }} else {{; {}; }}".format, condition, block(inner), block(inner)
        ),
    )


def named_loops(body):
    head, *rest = body.split("%@")
    return head + "".join(f"%k{number}{part}" for number, part in enumerate(rest))


bodies = block(st.recursive(st.one_of(work, work, sync), compound, max_leaves=5)).map(named_loops)
targets = st.sampled_from(["a3", "a5"])
START = "tile d 512; "
"""The fourth tile lies across the first two."""


@settings(max_examples=15)
@given(bodies, targets, st.integers(0, 3), st.integers(0, 1))
def test_a_repair_holds_on_every_path_and_is_stable(body, target, n, p):
    sketch = Steered(START + body, target)
    repair = sketch.repair(n=n, p=p)
    assert without_sync(repair.text) == without_sync(sketch.text)
    sketch.assert_right(repair.text, (0, 1, 3), list(product((0, 1), repeat=2)))
    assert sketch.repair(repair.text, n=n, p=p).text == repair.text


slot_work = st.sampled_from(
    ["load slot x %i", "add a slot a", "add slot slot b", "store slot y %i"]
)


@settings(max_examples=4)
@given(st.lists(slot_work, min_size=2, max_size=4, unique=True), work, st.integers(2, 4))
def test_a_double_buffer_is_repaired_for_other_trip_counts(lines, between, n):
    inner = f"scf.for %i = %c0 to %n step %c1 {{; {SLOTS}; {'; '.join(lines)}; }}"
    outer = f"scf.for %k = %c0 to %n step %c1 {{; {inner}; {between.replace(' y ', ' x ').replace('store', 'load')}; }}"
    sketch = Steered(START + outer)
    sketch.assert_right(sketch.repair(n=n).text, range(6))


@settings(max_examples=15)
@given(block(st.recursive(work, compound, max_leaves=5)).map(named_loops), targets)
def test_following_the_hints_cures_the_races_and_never_hangs(body, target):
    sketch = Steered(START + body, target)
    text = sketch.text
    for _ in range(2):  # An error hides the warnings at its lines.
        found = npusim.loads(text).run(
            *sketch.inputs(), sanitize=True, sync="explicit", check=False
        )
        text = following(text, found.findings)
    assert sync_faults(npusim.loads(text), sketch.inputs()) == []
    assert npusim.loads(text).run(*sketch.inputs(0, 0, 0), timing=True).status == "ok"
