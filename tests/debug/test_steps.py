import gc
import subprocess
import sys
import threading

import numpy as np
import pytest

import npusim
from tests.debug.kernels import DOUBLE, ROWS, SQUARE, SQUARES, STORE, inputs
from tests.support import EXAMPLES, both_modes


@pytest.fixture(scope="module")
def kernel():
    return npusim.loads(SQUARES)


def arguments():
    return inputs(), np.zeros((ROWS, 16), np.float16), ROWS


@both_modes
def test_each_stop_gives_the_valid_region_and_the_array_stays_valid(kernel, mode):
    x, y, m = arguments()
    seen = {}
    for stop in kernel.steps(x, y, m, at=[SQUARE], blocks=2, **mode):
        assert (stop.location.line, stop.name) == (SQUARE, "pto.tmul")
        assert stop.core == f"block {stop.block} vector 0"
        assert stop["%row"] == 4 * stop.block + 8 * stop.iteration
        assert (stop.cycle is not None) == bool(mode)
        seen[int(stop["row"])] = stop["%sq"]
    assert sorted(seen) == [0, 4, 8, 12]
    for row, tile in seen.items():
        np.testing.assert_array_equal(tile, x[row : row + 4] ** 2, strict=True)
    np.testing.assert_array_equal(y, 2 * x * x)


def test_a_stop_that_is_left_keeps_its_operands_and_refuses_the_rest(kernel):
    stops = list(kernel.steps(*arguments(), at=SQUARE))
    np.testing.assert_array_equal(stops[1]["%sq"], inputs()[4:8] ** 2)
    assert sorted(stops[1]) == ["%in", "%sq"]
    with pytest.raises(npusim.InputError, match="has gone on"):
        stops[1]["%to"]


@pytest.mark.parametrize(
    ("place", "line"),
    [(SQUARE + 1, SQUARE), ("norm.py:12", SQUARE), ("tmuls", DOUBLE), ("@double", DOUBLE - 1)],
)
def test_a_place_may_be_a_wrapped_line_an_origin_an_op_or_a_function(kernel, place, line):
    assert [stop.location.line for stop in kernel.steps(*arguments(), at=[place])] == [line] * 4


def test_arguments_and_memory_are_seen_as_the_run_has_them(kernel):
    x = np.asfortranarray(inputs())
    y = np.zeros((16, ROWS), np.float16).T  # which the run sees through a copy
    for stop in kernel.steps(x, y, ROWS, at=STORE):
        np.testing.assert_array_equal(stop["y"][:4], 2 * x[:4] ** 2)
        np.testing.assert_array_equal(stop["ub+256:4x16xf16"], 2 * x[:4] ** 2)
        assert not stop["%y"][4:].any()
        break


@both_modes
def test_leaving_early_leaves_nothing_behind(kernel, mode):
    threads, before = set(threading.enumerate()), (gc.get_threshold(), np.geterr())
    for _ in kernel.steps(*arguments(), at=SQUARE, **mode):
        break
    with pytest.raises(ZeroDivisionError):  # noqa: PT012
        for _ in kernel.steps(*arguments(), **mode):
            raise ZeroDivisionError
    kernel.steps(*arguments())
    assert set(threading.enumerate()) <= threads
    assert (gc.get_threshold(), np.geterr()) == before
    x, y, m = arguments()
    kernel.run(x, y, m, **mode)
    np.testing.assert_array_equal(y, 2 * x * x)


def test_python_exits_while_a_run_waits():
    script = f"""import npusim
kernel = npusim.load({str(EXAMPLES / "pto/vector_add.pto")!r})
steps = kernel.steps(*kernel.default_arguments())
next(steps)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_stepping_changes_no_cycle_and_returns_the_result(kernel):
    def run():
        return (yield from kernel.steps(*arguments(), timing=True, blocks=2))

    steps = run()
    with pytest.raises(StopIteration) as end:  # noqa: PT012
        while stop := next(steps):
            stop.queues()
    assert end.value.value.cycles == kernel.run(*arguments(), timing=True, blocks=2).cycles


def test_a_hang_is_raised_after_the_stops_before_it():
    hang, lines = npusim.load(EXAMPLES / "bugs/hang.pto"), []
    with pytest.raises(npusim.DeadlockError):
        lines += (
            s.location.line for s in hang.steps(*hang.default_arguments(), at=26, timing=True)
        )
    assert lines == [26]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"at": [26]}, "no op at line 26 .the nearest are lines 25 and 27"),
        ({"at": "norm.py:14"}, "the nearest is line 12"),
        ({"at": "nrom.py:12"}, "did you mean 'norm.py'"),
        ({"at": "tmull"}, "did you mean 'tmul'"),
        ({"at": [1.5]}, "a line, an address or a name"),
        ({"values": False}, "no values"),
        ({"timin": True}, "did you mean 'timing'"),
    ],
)
def test_a_wrong_request_is_refused_at_once_with_the_nearest(kernel, keywords, message):
    with pytest.raises(npusim.InputError, match=message):
        kernel.steps(*arguments(), **keywords)


def test_a_wrong_name_gets_the_nearest(kernel):
    for stop in kernel.steps(*arguments(), at=SQUARE):
        assert "%sq" in stop
        assert "%two" not in stop
        with pytest.raises(npusim.InputError, match="did you mean '%sq'"):
            stop["%sqq"]
        with pytest.raises(npusim.InputError, match="%two is not in scope"):
            stop["%two"]
        break


def test_a_stop_keeps_its_cycle(kernel):
    live = [stop.cycle for stop in kernel.steps(*arguments(), at=SQUARE, timing=True)]
    kept = list(kernel.steps(*arguments(), at=SQUARE, timing=True))
    assert [stop.cycle for stop in kept] == live == sorted(set(live))
