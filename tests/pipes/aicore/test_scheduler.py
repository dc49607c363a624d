"""The event-driven pipes against a reference that ticks every cycle."""

import tracemalloc
from collections import defaultdict, deque
from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.core.op import Op
from npusim.core.sync import Barrier, Counter, Signal, Wait
from npusim.core.work.aicore import Duration
from tests.pipes.aicore.streams import SITE, new_core, run
from tests.support import load_text

FLAG_CYCLES = 2
pipes = st.sampled_from(["MTE2", "V", "MTE3", "S"])
works = st.tuples(st.just("work"), pipes, st.integers(1, 12), st.integers(0, 9))
steps = st.one_of(
    works.map(lambda work: [work]),
    pipes.map(lambda pipe: [("barrier", pipe)]),
    st.tuples(pipes, pipes, st.booleans()).map(
        lambda flag: [("set", flag[0], flag[:2]), ("wait", flag[1], flag[:2])][:: 1 - 2 * flag[2]]
    ),
)
programs = st.lists(steps, min_size=1, max_size=20).map(lambda parts: [*chain(*parts)])


def ticking(program):
    """Each op's end by its place in the program. One that never ends is left out."""
    queues, free, drained = defaultdict(deque), defaultdict(int), defaultdict(int)
    tokens, ends, issued, next_issue = defaultdict(deque), {}, 0, 1

    def attempt(pipe, now):
        number = queues[pipe][0]
        kind, _, *rest = program[number]
        if kind == "work":
            free[pipe], end = now + rest[0], max(now + sum(rest), drained[pipe])
        elif kind == "set":
            end = max(now, drained[pipe])
            tokens[rest[0]].append(end + FLAG_CYCLES)
        elif kind == "wait":
            if not tokens[rest[0]] or tokens[rest[0]][0] > now:
                return False
            tokens[rest[0]].popleft()
            end = now
        else:
            watched = list(queues) if pipe == "S" else [pipe]
            if any(drained[each] > now or (queues[each] and each != pipe) for each in watched):
                return False
            end = now
        ends[number], drained[pipe] = end, max(drained[pipe], end)
        return queues[pipe].popleft() == number

    for now in range(25 * len(program) + 2):
        if issued < len(program) and not queues["S"] and now >= max(next_issue, drained["S"] + 1):
            queues[program[issued][1]].append(issued)
            issued, next_issue = issued + 1, now + 1
        while any(queues[pipe] and free[pipe] <= now and attempt(pipe, now) for pipe in [*queues]):
            pass
    return ends


def simulate(program, depth=64, second_set=None, **options):
    core, flags, ops = new_core(), {}, []
    for kind, pipe, *rest in program:
        if kind == "work":
            ops.append(Op(SITE, pipe, Duration(sum(rest), rest[0])))
        elif kind == "barrier":
            ops.append(Barrier(SITE, pipe))
        else:
            if rest[0] not in flags:
                flags[rest[0]] = Counter("flag", core, rest[0], "flag", capacity=second_set)
            flag = flags[rest[0]]
            ops.append(Signal(SITE, pipe, [flag]) if kind == "set" else Wait(SITE, pipe, flag))
    figures = {"sync.flag_cycles": FLAG_CYCLES, "scalar.queue_depth": depth}
    return run({core: ops}, settings=figures, **options), ops


@settings(max_examples=120)
@given(programs, st.booleans())
def test_every_op_ends_when_the_reference_says(program, values):
    outcome, ops = simulate(program, values=values)
    ends = ticking(program)
    assert {number: op.end for number, op in enumerate(ops) if op.done} == ends
    assert (outcome.status == "ok") == (len(ends) == len(program))


@given(programs, st.integers(0, 99))
def test_a_seeded_schedule_is_never_early_and_keeps_each_pipe_in_order(program, seed):
    (nominal, plain), (varied, ops) = simulate(program), simulate(program, schedule=seed)
    assert varied.status == nominal.status
    assert all(op.end >= other.end for op, other in zip(ops, plain, strict=True))
    for pipe in ("MTE2", "V", "MTE3"):
        ends = [op.end for op in ops if op.unit == pipe and op.work and op.done]
        assert ends == sorted(ends)
    for op in ops:
        assert all(op.end >= signal.end for signal in getattr(op, "signals", ()))


def test_a_full_queue_holds_up_the_other_pipes_until_it_is_half_empty():
    program = [("work", "V", 100, 0)] * 5 + [("work", "MTE2", 1, 0)]
    assert simulate(program)[1][-1].start == 6
    assert simulate(program, depth=4)[1][-1].start == 202


def test_setting_a_raised_flag_stalls_its_pipe_until_the_flag_is_taken():
    flag = ("V", "MTE3")
    program = [("work", "MTE3", 50, 0), *[("set", "V", flag)] * 2, ("work", "V", 1, 0)]
    program += [("wait", "MTE3", flag)] * 2
    assert simulate(program)[1][3].start == 4
    assert simulate(program, second_set=1)[1][3].start == 51


def test_memory_does_not_grow_with_the_length_of_a_run():
    def peak(count):
        core = new_core()
        flag = Counter("flag", core, (), "flag", capacity=1)

        def ops():
            for _ in range(count):
                yield Op(SITE, "MTE2", Duration(9, 5))
                yield Signal(SITE, "MTE2", [flag])
                yield Wait(SITE, "V", flag)

        tracemalloc.start()
        run({core: ops()})
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(2000) == pytest.approx(peak(200), rel=0.2)


def test_blocks_start_in_turn_and_further_waves_wait_for_a_restart():
    empty = "func.func @k() attributes {pto.kernel_kind = #pto.kernel_kind<vector>} { return }"
    figures = {"cores": 2, "launch.cycles": 0, "launch.block_cycles": 10, "launch.wave_cycles": 500}
    kernel = load_text(
        f'module attributes {{pto.target_arch = "a5"}} {{ {empty} }}', settings=figures
    )
    found = [kernel.run(blocks=blocks, timing=True).cycles for blocks in (1, 4, 5, 12)]
    assert found == [0, 30, 500, 1030]
