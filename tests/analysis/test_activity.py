"""The intervals that the HTML report draws add up to what the timing models count."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
from npusim.analysis.activity import report_observers
from npusim.analysis.activity.usage import length, union
from npusim.api.job import Job
from tests.device.kernels import BUSY, DOUBLE, kernel, parts, words
from tests.support import EXAMPLES

KERNELS = [*sorted(EXAMPLES.glob("pto/*.pto")), *sorted(EXAMPLES.glob("linx/*.elf"))]
RUNS = [
    *((path, {}) for path in KERNELS),
    (EXAMPLES / "bugs/hang.pto", {}),
    (EXAMPLES / "pto/softmax.pto", {"blocks": 60}),
    (EXAMPLES / "pto/gemm.pto", {"blocks": 3, "schedule": 1}),
]


@pytest.mark.parametrize(("path", "options"), RUNS, ids=lambda each: getattr(each, "name", ""))
def test_each_units_intervals_add_up_to_its_busy_cycles(path, options):
    prepared = Job(kernel=str(path), options={"timing": True, **options}).prepare()
    result = prepared.run(observers=report_observers(prepared.kernel.machine))
    assert result.units
    for unit in result.units:
        tracks = [track for track in result.activity.tracks if track.name == unit.name]
        busy, running, occupied = (
            sum(length(getattr(track, name)) for track in tracks) / len(tracks)
            for name in ("busy", "running", "occupied")
        )
        assert busy == pytest.approx(unit.busy), unit
        assert occupied - running == pytest.approx(unit.stalled, abs=result.running_cycles / 100)


@pytest.mark.parametrize(("name", "blocks"), [("flash_attention", 2), ("softmax", 60), ("gemm", 1)])
def test_no_more_of_a_buffer_is_live_than_its_peak(name, blocks):
    options = {"timing": True, "blocks": blocks}
    prepared = Job(kernel=str(EXAMPLES / f"pto/{name}.pto"), options=options).prepare()
    result = prepared.run(observers=report_observers(prepared.kernel.machine))
    assert result.buffers
    for use in result.buffers:
        own = [each for each in result.lifetimes if each.buffer == use.name.upper()]
        live = [sum(each.size for each in own if each.start <= at.start < each.end) for at in own]
        assert 0 < max(live) <= use.peak


def test_no_source_is_shown_for_kernels_that_share_a_name():
    device = npusim.Device("a5")
    for body, name in (DOUBLE, "twin"), (BUSY, "twin"), (BUSY, "other"):
        device.launch(kernel(body, name), parts(1), parts(1), words())
    result = device.run(timing=True, observers=report_observers(device.machine))
    assert list(result.activity.texts) == ["other.pto"]


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9))))
def test_a_union_covers_the_same_cycles_once(pairs):
    merged = union((start, start + size) for start, size in pairs)
    cycles = [cycle for start, end in merged for cycle in range(start, end + 1)]
    assert cycles == sorted(set(cycles))
    assert length(merged) == len({start + n for start, size in pairs for n in range(size)})
