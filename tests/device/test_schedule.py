"""When and where the tasks of a device run."""

from itertools import combinations, pairwise, repeat

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from tests.device.kernels import DOUBLE, kernel, on_cores, parts, words
from tests.support import EXAMPLES, both_modes


def nothing():
    return parts(1), parts(1), words()


@both_modes
def test_launches_follow_each_other_and_share_memory(mode):
    x, y, z = parts(4, 3), parts(4), parts(4)
    device = npusim.Device("a5")
    device.launch(kernel(DOUBLE, "double"), x, y, words(), blocks=4)
    device.launch(kernel(DOUBLE, "double"), y[2:], z[:2], words(), blocks=2, name="again")
    result = device.run(**mode)
    assert (z[:2] == 12).all()
    assert not z[2:].any()
    assert [(task.name, task.after) for task in result.tasks] == [("double", ()), ("again", (0,))]


def test_one_launch_takes_as_long_as_the_kernel_alone():
    gemm = npusim.load(EXAMPLES / "pto" / "gemm.pto")
    args = gemm.program.default_arguments(gemm.machine, npusim.Options(blocks=4))
    alone = gemm.run(*args, blocks=4, timing=True, explain=True)
    device = npusim.Device(gemm.machine)
    device.launch(gemm, *args, blocks=4)
    result = device.run(timing=True, explain=True)
    assert (result.cycles, result.launch_cycles) == (alone.cycles, alone.launch_cycles)
    assert (result.units, result.buffers) == (alone.units, alone.buffers)


def test_a_later_task_finds_its_input_in_l2():
    def second_task(shared):
        x, device = parts(8), npusim.Device("a5", settings={"gm.bytes": 8, "l2.warm_size": 1})
        device.launch(kernel("load a x %block"), x, parts(1), words(), blocks=8)
        device.launch(
            kernel("load a x %block"), x if shared else parts(8), *nothing()[1:], blocks=8
        )
        return device.run(timing=True).tasks[1].cycles

    assert second_task(shared=True) < second_task(shared=False) / 2


def test_independent_launches_overlap_until_the_cores_run_out():
    def cycles(blocks):
        device = npusim.Device("a5", settings={"cores": 2, "launch.block_cycles": 0})
        for _ in range(2):
            device.launch(on_cores("vector"), *nothing(), blocks=blocks, after=[], latency=0)
        return device.run(timing=True).cycles

    assert cycles(2) == cycles(1)
    assert cycles(4) > 1.5 * cycles(1)


def test_the_critical_path_follows_dependencies_and_cores():
    device = npusim.Device("a5", settings={"cores": 1})
    hog = device.launch(on_cores("cube"), *nothing(), blocks=3, after=[])
    device.launch(on_cores("vector"), *nothing(), after=[])
    queued = device.launch(on_cores("cube"), *nothing(), after=[])
    device.launch(on_cores("vector"), *nothing(), after=device.join([queued]))
    result = device.run(timing=True, explain=True)
    assert [task.critical for task in result.tasks] == [True, False, True, True, True]
    assert result.tasks[2].held_by == hog.number
    assert sum(result.profile.path.values()) == pytest.approx(result.running_cycles, abs=2)
    assert result.profile.path["launch"] == pytest.approx(result.launch_cycles, abs=2)


@both_modes
def test_a_host_reads_a_result_before_it_launches_more(mode):
    buffer, device = parts(8, 1), npusim.Device("a5")

    def host():
        yield device.launch(kernel(DOUBLE), buffer[:1], buffer[1:2], words())
        yield 10_000
        count = int(buffer[1, 0, 0])
        device.launch(kernel(DOUBLE), buffer, buffer[4:], words(), blocks=count, after=[])

    result = device.run(host=host(), sanitize=bool(mode))
    assert buffer[:, 0, 0].tolist() == [1, 2, 1, 1, 2, 4, 1, 1]
    if mode:
        first, second = result.tasks
        assert second.start == pytest.approx(first.end + 10_000 + result.launch_cycles, abs=1)


def test_a_cycles_only_run_computes_the_tasks_that_ask_but_not_from_skipped_values():
    x, y, skipped, tainted = parts(1, 3), parts(1), parts(1), parts(1, 7)
    device = npusim.Device("a5")
    device.launch(kernel(DOUBLE), x, y, words(), values=True)
    device.launch(kernel(DOUBLE), x, skipped, words())
    device.launch(kernel(DOUBLE), skipped, tainted, words(), values=True)
    device.run(values=False)
    assert [each[0, 0, 0] for each in (y, skipped, tainted)] == [6, 0, 7]


def test_a_device_runs_again_with_only_the_new_tasks():
    x, y, device = parts(1, 1), parts(1), npusim.Device("a5")
    old = device.launch(kernel(DOUBLE), x, y, words())
    device.run()
    device.launch(kernel(DOUBLE), y, x, words(), after=[old])
    assert [task.after for task in device.run().tasks] == [()]
    assert (x == 4).all()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda d, k: d.run(), "nothing has been launched"),
        (lambda d, k: d.launch("kernel.pto"), "from npusim.load"),
        (lambda d, k: d.launch(k, *nothing(), timing=True), "go to Device.run"),
        (lambda d, k: d.launch(k, *nothing(), after=[3]), "not a task"),
        (lambda d, k: d.launch(k, *nothing(), after=npusim.Device().join()), "not a task"),
        (lambda d, k: d.launch(k, *nothing(), latency=-1), "number of cycles"),
        (lambda d, k: d.launch(k, parts(2).T, *nothing()[1:]), "%x of kernel#0 is not contiguous"),
        (lambda d, k: (d.launch(k), d.run()), "takes 3 arguments"),
        (lambda d, k: (d.launch(k, *nothing()), d.run(blocks=2)), "Device.launch"),
        (lambda d, k: (d.launch(k, *nothing(), blocks=999, together=True), d.run()), "has room"),
        (lambda d, k: d.run(host=(d.run() for _ in "1")), "running already"),
        (lambda d, k: d.run(host=[None]), "number of cycles"),
        (lambda d, k: d.run(host=[10**400]), "number of cycles"),
        (lambda d, k: d.launch(k, *nothing(), latency=1e308), "number of cycles"),
        (lambda d, k: d.launch(k, *nothing(), latency=np.nan), "number of cycles"),
        (lambda d, k: d.launch(k, *nothing(), when=False), "must be a function"),
        (lambda d, k: (d.launch(k, *nothing(), when=d.join), d.run()), "only its host"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(npusim.InputError, match=message):
        misuse(npusim.Device("a5"), kernel(DOUBLE))


def test_a_host_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr("npusim.api.device.MAX_HOST_STEPS", 100)
    with pytest.raises(npusim.LimitError, match="host yields"):
        npusim.Device("a5").run(host=repeat(5), timing=True)


@both_modes
def test_a_hosts_exception_reaches_the_caller_and_leaves_the_device_usable(mode):
    def host():
        yield device.launch(kernel(DOUBLE), *nothing())
        raise KeyError("mine")

    device = npusim.Device("a5")
    with pytest.raises(KeyError, match="mine"):
        device.run(host=host(), **mode)
    device.launch(kernel(DOUBLE), *nothing())
    assert len(device.run(**mode).tasks) == 1


@pytest.mark.parametrize("joins", [0, 2])
def test_a_run_without_a_kernel_does_not_pass_a_strict_check(joins):
    device = npusim.Device("a5")
    with pytest.raises(npusim.KernelError, match="no kernel was launched"):
        device.run(host=(device.join() for _ in range(joins)), sanitize=True, strict=True)


TASKS = st.lists(
    st.tuples(
        st.sampled_from(["cube", "vector", "cluster"]),
        st.integers(1, 4),
        st.sets(st.integers(0, 7), max_size=3),
        st.booleans(),
    ),
    min_size=1,
    max_size=8,
)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(TASKS)
def test_no_core_is_shared_and_no_task_starts_early(graph):
    device, tasks = npusim.Device("a5", settings={"cores": 2}), []
    for kind, blocks, after, together in graph:
        earlier = [tasks[number] for number in after if number < len(tasks)]
        options = {"blocks": blocks, "together": together and blocks <= 2, "latency": 100}
        tasks.append(device.launch(on_cores(kind), *nothing(), after=earlier, **options))
    result = device.run(trace=True)
    for task in result.tasks:
        assert task.ready == max([0, *(result.tasks[n].end for n in task.after)]) + 100
        assert task.ready <= task.start < task.end <= result.cycles
    assert {span.task for span in result.timeline} == {task.label for task in tasks}
    assert {span.core[-1] for span in result.timeline if "cube" in span.core} <= set("01")
    assert {span.core[-1] for span in result.timeline} <= set("0123")
    for one, other in combinations(result.timeline[::7], 2):
        if one.core == other.core and one.task != other.task:
            assert one.end <= other.start + 1e-6 or other.end <= one.start + 1e-6
    busy = sorted((task.start, task.end) for task in result.tasks)
    reach = np.maximum.accumulate([end for _, end in busy])
    assert all(
        start <= end + 101 for end, (_, (start, _)) in zip(reach, pairwise(busy), strict=False)
    )


def test_a_task_whose_test_fails_runs_no_block_and_lets_the_next_start():
    x, device = parts(1, 1), npusim.Device("a5")
    for wanted in (False, True):
        device.launch(kernel(DOUBLE), x, x, words(), when=lambda wanted=wanted: wanted)
    assert [task.blocks for task in device.run(timing=True).tasks] == [0, 1]
    assert (x == 2).all()
