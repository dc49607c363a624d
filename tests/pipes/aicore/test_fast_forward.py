"""Fast-forwarded runs against stepped ones, on random loops."""

import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.core.observer import Observer
from npusim.pipes.aicore.replay import Plan
from npusim.run import Interrupted
from tests.support import Builder, load_text

ROWS, COLS = 8, 64
PITCH = 200
TILE = f"!pto.tile_buf<vec, {ROWS}x{COLS}xf32>"
PART = f"!pto.partition_tensor_view<{ROWS}x{COLS}xf32>"
WHOLE = "!pto.tensor_view<?x?xf32>"

tiles = st.sampled_from(["a", "b", "c", "alternating"])
pipes = st.sampled_from(["MTE2", "V", "MTE3"])
flags = st.tuples(pipes, st.sampled_from(["MTE2", "V", "MTE3", "S"]), st.integers(0, 1)).filter(
    lambda flag: flag[0] != flag[1]
)
plain = st.one_of(
    st.tuples(st.sampled_from(["load", "store"]), tiles, st.sampled_from([0, 8, 3])),
    st.tuples(st.just("add"), tiles, tiles),
    st.tuples(st.just("flag"), flags),
    st.tuples(st.just("carried"), flags.filter(lambda flag: flag[1] != "S")),
    st.tuples(st.just("barrier"), pipes),
    st.tuples(st.sampled_from(["barrier all", "read", "atomic", "reshape", "work in S"])),
)
some = st.lists(plain, min_size=1, max_size=4)
statements = st.lists(
    st.one_of(
        plain,
        plain,
        plain,
        st.tuples(st.just("if"), st.sampled_from(["odd", "late"]), some),
        st.tuples(st.just("for"), st.integers(2, 5), some),
    ),
    min_size=2,
    max_size=10,
)
faults = st.one_of(
    st.tuples(st.just("past the end")),
    st.tuples(st.sampled_from(["lone wait", "lone set"]), flags),
)


class Loop(Builder):
    """A vector kernel with one long loop, whose body is written from a list of statements."""

    def __init__(self, body, trips, blocks=1, fault=None, target="a3"):
        super().__init__(target, "pto.entry, pto.kernel_kind = #pto.kernel_kind<vector>")
        self.count, self.carried_flags, self.trips = 0, {}, trips
        c, rows = self.const, blocks * trips * ROWS
        for name in "xy":
            self.pointer(name, np.zeros((rows, PITCH), np.float32))
            shape = f"shape = [{c(rows)}, {c(PITCH)}], strides = [{c(PITCH)}, {c(1)}]"
            self.line(f"%{name}s = pto.make_tensor_view %{name}, {shape} : {WHOLE}")
        for name in "abc":
            self.tile(name, (ROWS, COLS), np.float32)
        self.types["d"] = f"!pto.tile_buf<vec, {ROWS}x{COLS}xf32, valid=?x?>"
        valid = f"valid_row = {c(ROWS)} valid_col = {c(COLS)}"
        self.line(f"%d = pto.alloc_tile addr = {c(16384, 'i64')} {valid} : {{d}}")
        self.tile("indices", (1, COLS), np.int32)
        self.scalar("zero", 0, "i32")
        self.line("%block64 = pto.get_block_idx")
        self.line("%block = arith.index_cast %block64 : i64 to index")
        self.line(f"%first = arith.muli %block, {c(trips)} : index")
        before = len(self.lines)
        self.line(f"scf.for %i = {c(0)} to {c(trips)} step {c(1)} {{")
        self.line("%trip = arith.addi %first, %i : index")
        self.line(f"%parity = arith.remsi %i, {c(2)} : index")
        self.line(f"%odd = arith.cmpi eq, %parity, {c(1)} : index")
        self.line(f"%late = arith.cmpi sge, %i, {c(trips - 2)} : index")
        self.line(f"%last = arith.cmpi eq, %i, {c(trips - 2)} : index")
        self.line(f"%row = arith.muli %trip, {c(ROWS)} : index")
        self.line("%alternating = arith.select %odd, %a, %b : {a}")
        self.types["alternating"] = TILE
        self.write(body[:1] + ([fault] if fault else []) + body[1:])
        self.line("}")
        self.lines[before:before] = [self.sync("set", flag) for flag in self.carried_flags]
        self.lines += [self.sync("wait", flag) for flag in self.carried_flags]

    def write(self, body):
        for kind, *rest in body:
            getattr(self, f"write_{kind.replace(' ', '_')}")(*rest)

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def sync(self, verb, flag):
        return f"pto.{verb}_flag[<PIPE_{flag[0]}>, <PIPE_{flag[1]}>, <EVENT_ID{flag[2]}>]"

    def part(self, view, step, row="%row"):
        name, c = self.fresh(), self.const
        self.line(f"%{name}_col = arith.muli %parity, {c(step)} : index")
        box = f"offsets = [{row}, %{name}_col], sizes = [{c(ROWS)}, {c(COLS)}]"
        self.line(f"%{name} = pto.partition_view %{view}, {box} : {WHOLE} -> {PART}")
        self.types[name] = PART
        return name

    def write_load(self, tile, step):
        self.op("tload", [self.part("xs", step)], [tile])

    def write_store(self, tile, step):
        self.op("tstore", [tile], [self.part("ys", step)])

    def write_atomic(self):
        kind = "{atomicType = #pto<atomic_type atomic_add>}"
        self.op("tstore", ["c"], [self.part("ys", 0, self.const(0))], kind)

    def write_add(self, source, target):
        self.op("tadd", [source, "c"], [target])

    def write_flag(self, flag):
        self.flag(*flag)

    def write_carried(self, flag):
        flag = *flag[:2], flag[2] + 2
        self.carried_flags[flag] = None
        self.lines += [self.sync("wait", flag), self.sync("set", flag)]

    def write_barrier(self, pipe):
        self.line(f"pto.barrier <PIPE_{pipe}>")

    def write_barrier_all(self):
        self.write_barrier("ALL")

    def write_read(self):
        self.line(f"%{self.fresh()} = pto.load_scalar %x[%row] : {{x}} -> f32")

    def write_reshape(self):
        rows = self.fresh()
        self.line(f"%{rows} = arith.select %late, {self.const(1)}, {self.const(ROWS)} : index")
        self.line(f"pto.set_validshape %d, %{rows}, {self.const(COLS)} : {{d}}")
        self.op("texp", ["d"], ["d"])

    def write_work_in_S(self):  # noqa: N802
        self.op("tci", ["zero"], ["indices"])

    def write_if(self, condition, body):
        self.line(f"scf.if %{condition} {{")
        self.write(body)
        self.line("}")

    def write_for(self, trips, body):
        c = self.const
        self.line(f"scf.for %{self.fresh()} = {c(0)} to {c(trips)} step {c(1)} {{")
        self.write(body)
        self.line("}")

    def write_past_the_end(self):
        row = self.fresh()
        self.line(f"%{row} = arith.addi %row, {self.const(ROWS + 1)} : index")
        self.op("tload", [self.part("xs", 0, f"%{row}")], ["a"])

    def write_lone_wait(self, flag):
        """The set is missing from one late trip."""
        flag = *flag[:2], 5
        self.lines += ["scf.if %last {", "} else {", self.sync("set", flag), "}"]
        self.line(self.sync("wait", flag))

    def write_lone_set(self, flag):
        flag = *flag[:2], 5
        self.line(self.sync("set", flag))
        self.lines += ["scf.if %last {", "} else {", self.sync("wait", flag), "}"]


def both_ways(loop, depth=64, **options):
    kernel = load_text(loop.text, settings={"scalar.queue_depth": depth, "launch.cycles": 0})
    options = {"values": False, "check": False, **options}
    return [kernel.run(*loop.arrays.values(), fast_forward=on, **options) for on in (True, False)]


def assert_alike(fast, stepped, rel):
    assert (fast.status, fast.findings) == (stepped.status, stepped.findings)
    assert (fast.buffers, fast.coverage) == (stepped.buffers, stepped.coverage)
    if fast.status == "fault":
        return
    slack = rel * stepped.cycles
    assert fast.cycles == pytest.approx(stepped.cycles, abs=max(slack, 1))
    if fast.status == "deadlock":
        return
    for ours, theirs in zip(fast.units, stepped.units, strict=True):
        assert (ours.name, ours.ops) == (theirs.name, theirs.ops)
        assert (ours.busy, ours.stalled) == pytest.approx((theirs.busy, theirs.stalled), abs=slack)
    if stepped.profile:
        assert fast.profile.bound == stepped.profile.bound
        assert fast.profile.path == pytest.approx(stepped.profile.path, abs=slack)
        uses = [{(s.location, s.unit): s for s in r.profile.sites} for r in (fast, stepped)]
        assert uses[0].keys() == uses[1].keys()
        for key, use in uses[0].items():
            assert use.ops == uses[1][key].ops
            assert use.critical == pytest.approx(uses[1][key].critical, abs=slack)


depths = st.sampled_from([64, 64, 9, 4, 1])
modes = st.fixed_dictionaries(
    {"sync": st.sampled_from(["explicit", "explicit", "auto"]), "explain": st.booleans()}
)


@settings(max_examples=30)
@given(statements, st.integers(6, 24), depths, modes)
def test_one_core_takes_the_same_cycles(body, trips, depth, mode):
    assert_alike(*both_ways(Loop(body, trips), depth, **mode), rel=1e-9)


@settings(max_examples=8)
@given(statements, st.integers(2, 6), depths, modes)
def test_cores_that_compete_for_memory_stay_within_half_a_percent(body, blocks, depth, mode):
    mode = {**mode, "explain": False}  # Which of several like cores ends last is a toss-up.
    assert_alike(*both_ways(Loop(body, 16, blocks), depth, blocks=blocks, **mode), rel=0.005)


@settings(max_examples=25)
@given(statements, faults, depths, st.booleans())
def test_a_late_fault_or_deadlock_is_reported_word_for_word(body, fault, depth, explain):
    fast, stepped = both_ways(Loop(body, 12, fault=fault), depth, sync="explicit", explain=explain)
    assert stepped.status != "ok" or fault[0] == "lone set"
    assert_alike(fast, stepped, rel=1e-9)


STREAM = [("load", "a", 0), ("flag", ("MTE2", "V", 0)), ("add", "a", "b"), ("store", "b", 0)]


@pytest.fixture
def replays(monkeypatch):
    """The list of the replays that have been issued."""
    begun, begin = [], Plan.begin
    monkeypatch.setattr(Plan, "begin", lambda plan: begun.append(plan) or begin(plan))
    return begun


def test_all_but_two_trips_are_replayed(replays):
    Loop(STREAM, 50).run(values=False)
    assert len(replays) == 48


@pytest.mark.parametrize(
    "options",
    [{"fast_forward": False}, {"values": True, "timing": True}, {"trace": True}, {"schedule": 1}],
    ids=str,
)
def test_nothing_is_replayed_where_each_op_matters(replays, options):
    Loop(STREAM, 10).run(**{"values": False, **options})
    assert not replays


def test_an_observer_gets_every_op():
    class Starts(Observer):
        count = 0

        def started(self, op):
            self.count += 1

    Loop(STREAM, 20).run(values=False, observers=[starts := Starts()])
    assert starts.count == 3 * 20


@contextmanager
def ctrl_c_after(lines):
    """Interrupts the block once the timing model has run so many lines of its own."""
    left, previous = iter(range(lines)), sys.gettrace()

    def trace(frame, *_):
        if "aicore" not in Path(frame.f_code.co_filename).parts:
            return None
        if next(left, None) is None:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)


@pytest.mark.parametrize("explain", [False, True])
def test_ctrl_c_may_come_at_any_line_of_a_replay(explain):
    loop = Loop(STREAM, 40, blocks=2)
    kernel = load_text(loop.text, settings={"scalar.queue_depth": 5})
    for lines in range(6000, 7000, 83):
        with pytest.raises(Interrupted), ctrl_c_after(lines):
            kernel.run(*loop.arrays.values(), blocks=2, values=False, explain=explain)


def test_tasks_that_share_a_chip_take_the_same_cycles(replays):
    def run(fast_forward):
        device = npusim.Device("a3")
        for trips, blocks in (30, 20), (12, 40), (50, 3):
            loop = Loop(STREAM, trips, blocks)
            device.launch(load_text(loop.text), *loop.arrays.values(), blocks=blocks, after=[])
        return [task.end for task in device.run(values=False, fast_forward=fast_forward).tasks]

    assert run(True) == pytest.approx(run(False), rel=0.005)
    assert replays


def test_the_flag_switches_it_off(cli, tmp_path, replays):
    (tmp_path / "k.pto").write_text(Loop(STREAM, 10).text)
    stepped = cli("run", "k.pto", "--no-values", "--no-fast-forward")
    assert not replays
    assert cli("run", "k.pto", "--no-values") == stepped
    assert replays
