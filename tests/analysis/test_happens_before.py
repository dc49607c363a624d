"""The sanitizer against brute force, on random programs and on the examples less one sync op."""

import re
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.analysis.sanitize.clocks import Agent, Stamp
from npusim.analysis.sanitize.finding_log import FindingLog
from npusim.analysis.sanitize.history import History
from npusim.analysis.sanitize.op_access import OpAccess
from npusim.base.location import Location
from npusim.batch.suite_file import read_suite
from npusim.core.access import Access, overlap
from npusim.core.op import Core, Site
from npusim.memory.space import Space
from tests.analysis.kernels import CUBE, DRAIN, FETCH, LEFT, MATMUL, RIGHT, TYPES, mixed
from tests.analysis.reference import Reference, addresses
from tests.pto.sync.kernels import Sketch, lines
from tests.support import EXAMPLES, load_text

GM = Space("gm")
accesses = st.builds(
    lambda address, size, dims, offsets: Access(
        GM, "write", address, size, tuple(dims), offsets=np.array(offsets) if offsets else None
    ),
    st.integers(200, 240),
    st.integers(1, 9),
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from([-16, 0, 3, 8, 16, 32])), max_size=2),
    st.just([]) | st.lists(st.integers(0, 40), max_size=3),
)


@settings(max_examples=200)
@given(accesses, accesses)
def test_overlap_is_exact(one, other):
    shared = np.intersect1d(addresses(one), addresses(other))
    assert overlap(one, other) == ((shared[0], shared[-1] + 1) if shared.size else None)


@pytest.mark.parametrize("seed", range(10))
def test_a_history_that_folds_runs_forgets_nothing(seed):
    random, history, kept = Random(seed), History(), []
    agent, site = Agent(Core("core", "vector"), "MTE3"), Site("store", Location(line=1))
    for _ in range(8):
        start, step = random.randrange(8000, 12000), random.choice([-700, -8, 4, 24, 900])
        for index in range(random.randrange(1, 12)):
            access = Access(GM, "write", start + index * step, 8, ((2, 64),))
            kept.append(access)
            history.add(
                OpAccess(access, site, agent, 0, None, False), Stamp(agent, len(kept), {}), 0
            )
    for _ in range(100):
        probe = Access(GM, "read", random.choice(kept).address + random.randrange(-20, 80), 6)
        known = random.randrange(len(kept))
        found = list(history.conflicts(probe, {agent: known}, None))
        racing = [n for n, each in enumerate(kept, 1) if n > known and overlap(each, probe)]
        assert max((each.stamp.epoch for each in found), default=0) == max(racing, default=0)


@pytest.mark.parametrize("seed", range(4))
def test_a_crowded_history_of_columns_and_scattered_rows_forgets_nothing(seed, monkeypatch):
    monkeypatch.setattr("npusim.analysis.sanitize.history._LONG_SEARCH", 3)
    random, history, kept = Random(seed), History(), []
    agents = [Agent(Core(f"core {n}", "vector"), "MTE3") for n in range(5)]
    site = Site("store", Location(line=1))
    for _ in range(30):
        agent, dims = random.choice(agents), random.choice([(), ((4, 5000),), ((3, -900),)])
        start, step = random.randrange(60000, 70000), random.choice([-3000, 24, 64, 7000])
        for index in range(random.randrange(1, 5)):
            access = Access(GM, "write", start + index * step, 24, dims)
            found = {each.op_access.agent for each in history.conflicts(access, {}, None)}
            assert found == {owner for owner, other in kept if overlap(other, access)}
            kept.append((agent, access))
            history.add(
                OpAccess(access, site, agent, 0, None, False), Stamp(agent, len(kept), {}), 0
            )


def test_a_history_forgets_no_core_of_a_wide_launch():
    history, site = History(), Site("load", Location(line=1))
    agents = [Agent(Core(f"core {n}", "vector"), "MTE2") for n in range(300)]
    access = Access(GM, "read", 64, 8)
    for agent in agents:
        history.add(OpAccess(access, site, agent, 0, None, False), Stamp(agent, 1, {}), 0)
    all_but_one = {agent: 1 for agent in agents if agent is not agents[5]}
    assert [each.op_access.agent for each in history.conflicts(access, all_but_one, None)] == [
        agents[5]
    ]


def random_program(random):
    """Work on three tiles, with most of the sync that would make it safe."""
    body, last, care = [], None, random.choice([0.5, 0.9, 1])
    for _ in range(random.randrange(3, 8)):
        tile, part = random.choice("abd"), random.choice(["0", "1", "%i", "%block"])
        unit, line = random.choice(
            [
                ("MTE2", f"load {tile} {random.choice('xxy')} {part}"),
                ("MTE3", f"store {tile} y {part}"),
                ("V", f"add {tile} {random.choice('ab')} {random.choice('ab')}"),
            ]
        )
        if last and random.random() < care:
            local = f"barrier {unit}" if unit == last else f"flag {last} {unit}"
            body += random.choice([[local]] * 3 + [["barrier ALL"], ["hard aiv_only"]])
        body.append(line)
        last = unit
    body.append(random.choice(["barrier ALL", "hard aiv_only", "flag MTE3 MTE2"]))
    start = ["tile d 512", "fill a", "fill b", "barrier ALL"]
    return "\n".join([*start, "repeat 3 {", *body, "}"])


def test_random_programs_agree_with_brute_force(monkeypatch):
    monkeypatch.setattr(FindingLog, "findings", all_findings)
    clean = 0
    for seed in range(80):
        random = Random(seed)
        body, blocks, target = random_program(random), 1 + seed % 4 // 3, ("a3", "a5")[seed % 2]
        sketch, reference = Sketch(body, target), Reference()
        kernel = sketch.load()
        options = {"blocks": blocks, "sync": "explicit", "check": False}
        schedule = seed if seed % 3 else None
        result = kernel.run(
            *sketch.args, sanitize=True, schedule=schedule, observers=[reference], **options
        )
        expected = {
            frozenset(op.site.location.line for op in (first, second))
            for first, _, second, _ in reference.unordered()
            if not (
                target == "a5" and first.core is second.core and first.unit == second.unit == "V"
            )
        }
        assert result.status == "ok"
        assert racing_lines(result) == expected, body
        if not expected:
            clean += 1
            y = np.zeros_like(sketch.y)
            kernel.run(sketch.x, y, sketch.words, **options)
            assert y.tobytes() == sketch.y.tobytes(), body
    assert 10 <= clean <= 70


CUBE_WORK = [("MTE2", FETCH), ("MTE1", LEFT), ("MTE1", RIGHT), ("M", MATMUL), ("FIX", DRAIN)]


def random_mixed_program(random, target):
    """Work on both kinds of core, with some of the flags, locks and counters that it needs."""
    code, last = {"cube": [], "vector": []}, {}
    for number in range(random.randrange(3, 9)):
        kind, other = random.sample(list(code), 2)
        tile, part = random.choice("ab"), random.choice(["%i", "%sub", "%own"])
        vector_work = [("MTE2", f"load {tile} y {part}"), ("MTE3", f"store {tile} y {part}")]
        unit, line = random.choice(CUBE_WORK if kind == "cube" else vector_work)
        if (before := last.get(kind)) and random.random() < 0.8:
            lock = f"get {before} 1; rls {before} 1; get {unit} 1; rls {unit} 1"
            ways = [f"flag {before} {unit}", lock if target == "a5" else "barrier ALL"]
            code[kind].append(f"barrier {unit}" if before == unit else random.choice(ways))
        if other in last and random.random() < 0.7:
            flag = (
                f"pto.sync.set <PIPE_{last[other]}>, {number}",
                f"pto.sync.wait <PIPE_{unit}>, {number}",
            )
            sender, receiver = random.choice([flag, flag, ("hard mix",) * 2, ("soft mix",) * 2])
            code[other].append(sender)
            code[kind].append(receiver)
        code[kind].append(line)
        last[kind] = unit
    cube, vector = (f"repeat 2 {{; {'; '.join(each)}; }}" for each in code.values())
    own = "%own = arith.addi %sub, %c4 : index"
    return mixed(f"{CUBE}; {cube}", f"{own}; {vector}").replace(";", "\n")


@pytest.mark.parametrize("seed", range(16))
def test_random_mixed_kernels_agree_with_brute_force(seed, monkeypatch):
    monkeypatch.setattr(FindingLog, "findings", all_findings)
    target, reference = ("a3", "a5")[seed % 2], Reference()
    sketch = Sketch(random_mixed_program(Random(seed), target), target)
    sketch.text = TYPES + sketch.text
    result = sketch.run(sanitize=True, schedule=seed, observers=[reference])
    pairs = [(first, second) for first, _, second, _ in reference.unordered()]
    expected = {frozenset(op.site.location.line for op in pair) for pair in pairs}
    assert result.status == "ok"
    assert racing_lines(result) == expected


def racing_lines(result):
    races = [each for each in result.findings if each.kind == "race"]
    return {frozenset(lines(each)[:2]) for race in races for each in (race, *race.also_cured)}


def all_findings(self):
    """Also those that only follow from another."""
    return [entry.finding for entries in self._entries.values() for entry in entries.values()]


SYNC_OP = re.compile(
    r"\s*(%\w+ = )?pto\.(set_flag|wait_flag|barrier|mem_bar|fence|get_buf|rls_buf|sync|tfree"
    r"|\w+_(intra|cross)_block|comm\.(twait|tnotify|wait_async_event))"
)
CASES = [case for case in read_suite(EXAMPLES / "suite.toml") if case.job.kernel.startswith("pto/")]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_removing_a_sync_op_from_an_example_is_reported_unless_it_was_redundant(case):
    source = (EXAMPLES / case.job.kernel).read_text().splitlines()
    prepared = case.job.prepare()
    options = prepared.options | {"values": False, "sanitize": True, "sync": "explicit"}

    def problems(text, *observers):
        result = load_text(text).run(*prepared.args, observers=observers, **options)
        return [finding for finding in result.findings if finding.severity != "note"]

    assert not problems("\n".join(source))
    for number in [number for number, line in enumerate(source) if SYNC_OP.match(line)]:
        mutant = "\n".join([*source[:number], "", *source[number + 1 :]])
        if not problems(mutant):
            problems(mutant, reference := Reference())
            assert all(hardware_orders(*pair) for pair in reference.unordered()), source[number]


def hardware_orders(first, one, second, other):
    """A vector op may read, and replace, a whole long tile straight after another has written it."""

    def does(op, kind):
        return any((each.kind, each.pattern) == (kind, one.pattern) for each in op.footprint())

    same_tile = (one.address, one.size, one.dims) == (other.address, other.size, ())
    on_v = first.core is second.core and first.unit == second.unit == "V"
    return on_v and same_tile and one.size >= 4096 and does(first, "write") and does(second, "read")
