"""Missing dependencies, hangs and faults across the tasks of a device."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from tests.device.kernels import DOUBLE, RAISE, SPIN, kernel, on_cores, parts, words
from tests.pto.simt.kernels import kernel as simt_kernel
from tests.support import both_modes


def errors(device, **options):
    return device.run(**{"sanitize": True, "check": False} | options).errors


def test_a_missing_dependency_names_both_kernels_both_lines_and_the_tensor():
    x, y, device = parts(2, 1), parts(2), npusim.Device("a5")
    device.name(y, "hidden")
    device.launch(kernel(DOUBLE, "producer"), x, y, words(), blocks=2)
    device.launch(kernel(DOUBLE, "consumer"), y[1:], parts(1), words(), after=[], latency=90_000)
    (race,) = errors(device)
    assert [where.path for where in race.locations] == ["consumer.pto", "producer.pto"]
    reader, writer = race.locations
    assert "pto.tload" in reader.text
    assert "pto.tstore" in writer.text
    assert race.message.startswith(
        f"consumer#1 (consumer.pto:{reader.line}) reads %x while producer#0 "
        f"(producer.pto:{writer.line}) writes %y, at bytes 1024 to 2047 of hidden"
    )


@pytest.mark.parametrize("values", [True, False])
@pytest.mark.parametrize(("start", "races"), [(39, 1), (40, 0)])
def test_threads_need_a_dependency_with_or_without_values(values, start, races):
    threads = npusim.loads(simt_kernel("%y = arith.addi %x, %tid : i32"))
    (x, y, z), device = np.zeros((3, 80), np.int32), npusim.Device("a5")
    device.launch(threads, x, y)
    device.launch(threads, y[start:], z, after=[])
    assert len(errors(device, values=values)) == races


@pytest.mark.parametrize("values", [True, False])
def test_threads_whose_addresses_were_skipped_are_said_to_be_unchecked(values):
    body = """%j = arith.index_cast %x : i32 to index
    %y = pto.ldg %in[%j] l1cache(cache) : !pto.ptr<i32, gm> -> i32"""
    device = npusim.Device("a5")
    device.launch(npusim.loads(simt_kernel(body)), *np.zeros((2, 40), np.int32))
    findings = device.run(sanitize=True, values=values).findings
    assert any("skipped values" in each.message for each in findings) != values


@pytest.mark.parametrize(
    ("start", "values", "expected"), [(7, True, ["error"]), (8, True, []), (8, False, ["warning"])]
)
def test_scatters_race_only_where_their_indices_are_known_to_meet(start, values, expected):
    scatter = kernel("""fill a
    %rows = pto.alloc_tile addr = %w8192 : !pto.tile_buf<vec, 1x8xi32>
    %view = pto.make_tensor_view %words, shape = [%c1, %c8], strides = [%c8, %c1] : !pto.tensor_view<?x?xi32>
    %part = pto.partition_view %view, offsets = [%c0, %c0], sizes = [%c1, %c8] : !pto.tensor_view<?x?xi32> -> !pto.partition_tensor_view<1x8xi32>
    pto.tload ins(%part) outs(%rows)
    %table = pto.partition_view %y_all, offsets = [%c0, %c0], sizes = [%c16, %c32] : !whole -> !pto.partition_tensor_view<16x32xf32>
    pto.mscatter ins(%a, %rows) outs(%table) {coalesce = #pto<coalesce row>}""")
    table, rows, device = parts(2), np.arange(8, dtype=np.int32), npusim.Device("a5")
    device.launch(scatter, parts(1), table, rows)
    device.launch(scatter, parts(1), table, rows + start, after=[])
    findings = device.run(sanitize=True, values=values, check=False).findings
    assert [each.severity for each in findings if each.kind == "race"] == expected


def test_atomic_adds_need_no_order_but_their_reader_does():
    total, device = parts(1), npusim.Device("a5")
    add = kernel("fill a\naccumulate a y 0")
    adds = [device.launch(add, parts(1), total, words(), after=[]) for _ in range(3)]
    device.launch(kernel(DOUBLE), total, parts(1), words(), after=adds[:2])
    (race,) = errors(device)
    assert "kernel#2" in race.message


def test_a_scalar_store_reaches_the_next_task_without_a_flush_but_not_an_unordered_one():
    def found(after):
        shared, device = words(), npusim.Device("a5")
        device.launch(kernel("poke %c0 5"), parts(1), parts(1), shared)
        device.launch(kernel("peek v %c0"), parts(1), parts(1), shared, after=after)
        return [each.severity for each in device.run(sanitize=True, check=False).findings]

    assert set(found(None)) <= {"note"}
    assert "error" in found([])


@pytest.mark.parametrize("spin", [SPIN, ""], ids=["polls", "does not"])
def test_a_flag_in_memory_orders_two_tasks_and_what_came_before(spin):
    x, y, flag, device = parts(1, 1), parts(1), words(), npusim.Device("a5")
    device.launch(kernel(DOUBLE), x, y, words())
    device.launch(kernel(RAISE), x, x, flag)
    device.launch(kernel(spin + DOUBLE), y, parts(1), flag, after=[], sync="auto")
    assert len(errors(device)) == (0 if spin else 1)


def test_a_race_inside_a_task_is_still_found():
    device = npusim.Device("a5")
    device.launch(kernel("fill a\nstore a y 0", "all"), parts(1), parts(1), words(), blocks=2)
    (race,) = errors(device)
    assert "all#0 block 1 vector 0" in race.message
    assert "two cores" in race.message


GRAPHS = st.lists(
    st.tuples(st.integers(0, 4), st.integers(0, 4), st.sets(st.integers(0, 6)), st.booleans()),
    min_size=2,
    max_size=7,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(GRAPHS)
def test_the_races_are_those_of_the_graphs_transitive_closure(graph):
    memory, device, tasks, ancestors = parts(5, 1), npusim.Device("a5"), [], []

    def host():
        waited = set()
        for number, (source, target, after, waits) in enumerate(graph):
            after = {each for each in after if each < number}
            ancestors.append(set().union(waited, after, *(ancestors[each] for each in after)))
            args = memory[source], memory[target], words()
            earlier = [tasks[each] for each in after]
            tasks.append(device.launch(kernel(DOUBLE, f"k{number}"), *args, after=earlier))
            if waits and source == 0:
                yield tasks[-1]
                waited |= {number, *ancestors[-1]}

    found = errors(device, host=host())
    expected = {
        (f"k{a}.pto", f"k{b}.pto")
        for (a, first), (b, second) in combinations(enumerate(graph), 2)
        if a not in ancestors[b] and (first[1] in second[:2] or second[1] == first[0])
    }
    assert {tuple(sorted(where.path for where in race.locations)) for race in found} == expected


@both_modes
def test_a_poll_for_a_later_task_is_explained(mode):
    flag, device = words(), npusim.Device("a5")
    device.launch(kernel(SPIN, "waiter"), parts(1), parts(1), flag)
    device.launch(kernel(RAISE, "setter"), parts(1), parts(1), flag)
    with pytest.raises(npusim.DeadlockError) as caught:
        device.run(**mode)
    (finding,) = caught.value.findings[:1]
    assert "setter#1 takes that buffer too, but waits for the end of waiter#0" in finding.message
    assert [row[0] for row in finding.tables[-1].rows] == ["waiter#0", "setter#1"]


def test_a_poll_for_a_task_that_has_no_core_is_explained():
    flag, device = words(), npusim.Device("a5", settings={"cores": 1})
    device.launch(kernel(SPIN, "waiter"), parts(1), parts(1), flag, blocks=2)
    device.launch(kernel(RAISE, "setter"), parts(1), parts(1), flag, after=[])
    (finding,) = errors(device)
    assert "waits for 1 vector core, held by waiter#0" in finding.message


def test_a_barrier_whose_cores_another_task_holds_is_explained():
    flag, device = words(), npusim.Device("a5", settings={"cores": 1})
    device.launch(kernel(SPIN, "waiter"), parts(1), parts(1), flag)
    device.launch(kernel("hard aiv_only", "all"), parts(1), parts(1), words(), blocks=2, after=[])
    (finding,) = errors(device)
    assert "other cores are held by waiter#0" in finding.message


def test_a_fault_says_which_task_made_it_and_an_overrun_stops_at_the_array():
    whole, device = parts(8), npusim.Device("a5")
    device.launch(on_cores("vector"), parts(1), parts(1), words())
    device.launch(kernel(DOUBLE), whole[:2], whole[4:], words(), blocks=3, name="late")
    (fault,) = errors(device)
    assert (fault.kind, fault.locations[0].label) == ("out-of-bounds", "in late#1")


@pytest.mark.parametrize(("word", "warnings"), [(1, 1), (16, 0)])
def test_scalar_stores_of_two_tasks_to_one_cache_line_are_warned_of(word, warnings):
    shared, device = np.zeros(32, np.int32), npusim.Device("a5")
    for place in (0, word):
        device.launch(
            kernel(f"poke %c{place} 5", f"k{place}"), parts(1), parts(1), shared, after=[]
        )
    races = [each for each in device.run(sanitize=True).findings if each.kind == "race"]
    assert [each.severity for each in races] == ["warning"] * warnings
