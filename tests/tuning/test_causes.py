"""Verdicts count right, promise only what can be had, and raise no false alarm."""

import io
import json
import re

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import npusim
from npusim.report.result_json import read_result, result_document, write_json
from npusim.report.terminal import Terminal
from npusim.tuning import diagnosis, recorder
from tests.pto.sync.kernels import Sketch
from tests.support import EXAMPLES, load_text
from tests.tuning.kernels import COLD, TWO_CLUSTERS, WARM, Stream, cause_of, kinds, linx_copy

SMALL = Stream(strips=16, adds=2)
AT_ONCE = {"launch.cycles": 0, "gm.first_touch_cycles": 0}
EXPONENTIAL = "BSTART.TEPL TEXP, FP32 | C.B.DIMI 64, ->lb0 | C.B.DIMI 16, ->lb1 | C.B.DIMI 64, ->lb2 | B.IOT t#1, mask=1111, last, ->t<8KB>"


def example(name, **options):
    kernel = npusim.load(EXAMPLES / name)
    launch = {key: value for key, value in options.items() if key == "blocks"}
    return kernel.run(*kernel.default_arguments(**launch), **options)


@pytest.mark.parametrize(("cache", "hit_rate"), [(WARM, 1), (COLD, 0)])
@pytest.mark.parametrize("values", [True, False])
def test_traffic_is_the_size_of_the_arrays(cache, hit_rate, values):
    result, size = SMALL.run(cache, values=values, timing=True), SMALL.arrays[0].nbytes
    traffic, seconds = result.traffic, result.running_cycles / (result.clock_mhz * 1e6)
    assert (traffic.read_bytes, traffic.written_bytes) == (2 * size, size)
    assert traffic.gb_per_s == pytest.approx(3 * size / seconds / 1e9)
    assert traffic.l2_hit_rate == hit_rate
    assert traffic.hbm_bytes == 2 * size * (1 - hit_rate)


def test_a_line_that_four_blocks_read_misses_once():
    body = "load a x 0\nload b x 1"
    assert Sketch(body).run(COLD, blocks=4, timing=True).traffic.l2_hit_rate == 0.75


def test_linx_traffic_has_a_hit_rate_only_where_l2_is_modelled():
    old, late = (
        linx_copy(target, pitch=256, advance=0, trips=8).run(timing=True).traffic
        for target in ("linx-2026-08", "linx-0.59")
    )
    assert old.read_bytes == late.read_bytes == 8 * 16 * 256
    assert (old.l2_hit_rate, late.l2_hit_rate) == (None, 7 / 8)


def test_the_verdict_follows_the_bandwidth_of_hbm():
    stream = SMALL.but(strips=64)
    narrow, wide = (stream.run({**COLD, **TWO_CLUSTERS, "gm.bytes": n}) for n in (60, 815))
    assert (narrow.profile.limit, kinds(narrow)[0]) == ("HBM", "hbm-bound")
    assert wide.profile.limit != "HBM"
    assert "hbm-bound" not in kinds(wide)


def test_blocks_without_work_are_named_and_promise_nothing():
    few, many = (example("pto/gemm.pto", blocks=n, remedies=True) for n in (4, 24))
    cause = cause_of(many, "idle-cores")
    assert "4 of the 24 cube cores, because 20 of its 24 blocks find no work" in cause.message
    assert cause.remedy is None  # Each block's one loop of several trips adds up a product.
    assert many.profile.headroom == pytest.approx(few.profile.headroom, rel=0.02)
    assert not re.search(r"\dx", many.profile.verdict)


def test_a_loop_that_sums_is_not_shared_among_blocks():
    def idle(add):
        body = f"fill b\nrepeat 40 {{\nload a x %i\n{add}\n}}"
        return cause_of(Sketch(body).run(AT_ONCE, remedies=True, sync="auto"), "idle-cores")

    assert idle("add b a b").remedy is None
    assert idle("add c a b\nstore c y %i").remedy.speedup > 5


@pytest.mark.parametrize("remedies", [False, True])
@pytest.mark.parametrize(("distance", "is_free"), [(0, True), (1, False), (8, False), (20, False)])
def test_a_loop_that_reads_what_any_earlier_trip_stored_is_not_shared(distance, is_free, remedies):
    ahead = f"%j = arith.addi %i, %c{distance} : index"
    sketch = Sketch(f"repeat 40 {{\n{ahead}\nload a y %i\nadd b a a\nstore b y %j\n}}")
    result = sketch.run(AT_ONCE, timing=True, explain=True, remedies=remedies, sync="auto")
    cause = cause_of(result, "idle-cores")
    assert ("independent" in cause.hint, bool(cause.remedy)) == (is_free, is_free and remedies)


@pytest.mark.parametrize(
    ("next_place", "is_free"),
    [
        ("peek n %p\n%step = arith.index_cast %n : i32 to index", False),
        ("%step = arith.addi %c0, %c1 : index", True),
    ],
)
def test_a_loop_that_carries_what_it_loads_is_not_shared(next_place, is_free):
    sketch = Sketch(
        "%last = scf.for %i = %c0 to %c40 step %c1 iter_args(%p = %c0) -> (index) {\n"
        f"{next_place}\n%q = arith.addi %p, %step : index\n"
        "load a x %p\nstore a y %i\nscf.yield %q : index\n}"
    )
    cause = cause_of(sketch.run(AT_ONCE, remedies=True, sync="auto"), "idle-cores")
    assert bool(cause.remedy) == is_free


@pytest.mark.parametrize(
    ("body", "doubt"),
    [
        (
            "load c x 5\nscf.for %i = %c0 to %count step %c1 {\nbarrier ALL\nload a x %i\nflag MTE2 V\nadd b a a\n}",
            "made only one trip",
        ),
        (
            "%more = arith.cmpi sgt, %count, %c1 : index\nrepeat 9 {\nload a x %i\nbarrier ALL\n"
            "scf.if %more {\nadd b a a\n}\nfill c\nbarrier ALL\n}",
            "never ran",
        ),
    ],
)
def test_no_gain_is_promised_for_a_barrier_that_other_arguments_need(body, doubt):
    count = (
        "peek n %c0\n%m = arith.index_cast %n : i32 to index\n%count = arith.addi %m, %c1 : index"
    )
    sketch = Sketch(f"{count}\n{body}", "a3", 32)
    cause = cause_of(sketch.run(AT_ONCE, remedies=True), "needless-barrier")
    assert cause.message.endswith(doubt)
    assert cause.remedy is None
    sketch.words[0] = 3
    assert "needless-barrier" not in kinds(sketch.run(AT_ONCE, remedies=True))


def test_tiles_are_not_blamed_for_a_barrier_that_only_follows_them():
    adds = "add b b b\nbarrier V\n" * 6
    body = f"repeat 20 {{\nwait V MTE2 0\nload a x %i\nbarrier ALL\nflag MTE2 V\nadd b a a\nset V MTE2 0\nbarrier V\n{adds}wait MTE3 V 0\nadd c b b\nflag V MTE3\nstore c y %i\nset MTE3 V 0\n}}"
    sketch = Sketch(f"set V MTE2 0\nset MTE3 V 0\n{body}\nwait V MTE2 0\nwait MTE3 V 0", "a3", 32)
    causes = sketch.run(AT_ONCE, timing=True, explain=True).profile.causes
    assert "needless-barrier" in [cause.kind for cause in causes]
    assert not any(cause.hint.startswith("make the tiles smaller") for cause in causes)


def test_trips_that_update_the_same_bytes_atomically_are_shared():
    sketch = Sketch("repeat 40 {\nload a x %i\naccumulate a y 0\n}")
    assert cause_of(sketch.run(AT_ONCE, remedies=True, sync="auto"), "idle-cores").remedy


def test_a_multi_buffer_is_given_more_slots_as_a_whole():
    def run(slots):
        ring = f"!pto.multi_tile_buf<!tile, count={slots}>"
        body = (
            f"%ring = pto.alloc_multi_tile addr = %w8192 : {ring}\nrepeat 32 {{\n"
            f"%slot = arith.remui %i, %c{slots} : index\n"
            f"%t = pto.multi_tile_get %ring[%slot] : {ring} -> !tile\n"
            "load t x %i\nadd t t t\nstore t y %i\n}"
        )
        return Sketch(body).run(AT_ONCE, remedies=True, sync="auto")

    remedy = cause_of(run(2), "shared-address").remedy
    assert remedy.change == "give %ring twice as many slots"
    assert remedy.cycles == pytest.approx(run(4).cycles, rel=0.05)


def test_no_gain_is_promised_for_slots_that_do_not_fit():
    result = Stream(slots=1, rows=88, strips=32, adds=8).run(
        {**WARM, **TWO_CLUSTERS}, remedies=True
    )
    cause = cause_of(result, "shared-address")
    assert cause.hint.startswith("make the tiles smaller")
    assert cause.remedy is None


def test_a_tile_that_clashes_with_itself_is_not_to_be_moved():
    def run(add):
        return Sketch(f"repeat 9 {{\n{add}\n}}", "a3", rows=256).run(AT_ONCE, remedies=True)

    assert "bank-conflict" not in kinds(run("pto.tadd ins(%a, %a : !tile, !tile) outs(%c : !tile)"))


@pytest.mark.parametrize("remedies", [False, True])
def test_a_barrier_that_only_a_late_trip_needs_is_kept(remedies):
    body = "repeat 40 {\nfill a\nbarrier V  // once\n%late = arith.cmpi eq, %i, %c30 : index\nscf.if %late {\nadd b a a\n} else {\nfill c\n}\nbarrier V\n}"
    late, never = (
        Sketch(text, "a3").run(AT_ONCE, timing=True, explain=True, remedies=remedies)
        for text in (body, body.replace("%c30", "%c50"))
    )
    assert "needless-barrier" not in kinds(late)
    assert "needless-barrier" in kinds(never)


TILES, PIPES = st.sampled_from("abc"), st.sampled_from(["ALL", "V", "MTE2", "MTE3"])
LINES = st.one_of(
    st.builds("load {} x {}".format, TILES, st.integers(0, 1)),
    st.builds("store {} y {}".format, TILES, st.integers(0, 1)),
    st.builds("add {} {} {}".format, TILES, TILES, TILES),
    st.builds("barrier {}".format, PIPES),
    st.sampled_from(["barrier ALL", "flag MTE2 V", "flag V MTE3", "flag MTE3 MTE2", "flag V MTE2"]),
)


@hypothesis.settings(max_examples=25, deadline=None, derandomize=True)
@hypothesis.given(st.lists(LINES, min_size=6, max_size=14), st.sampled_from([8, 32]))
@hypothesis.example(["add b a a", "barrier V", "add a a a", "barrier V"], 32)
def test_deleting_needless_barriers_adds_no_race(lines, rows):
    sketch = Sketch("repeat 3 {\n" + "\n".join(lines) + "\n}", "a3", rows)

    def races(text):
        result = load_text(text).run(*sketch.args, sanitize=True, sync="explicit", check=False)
        return {f.locations[0].line for f in result.findings if f.kind == "race"}

    causes = sketch.run(AT_ONCE, timing=True, explain=True).profile.causes
    named = {p.line for c in causes if c.kind == "needless-barrier" for p in c.locations}
    kept = ["" if n in named else line for n, line in enumerate(sketch.text.split("\n"), 1)]
    assert races("\n".join(kept)) <= races(sketch.text)


def test_a_block_that_four_pes_run_is_counted_as_one_instruction():
    result = example("linx/matmul_4pe.elf", timing=True, explain=True)
    (store,) = [site for site in result.profile.sites if site.name == "TSTORE"]
    (tlsu,) = [unit for unit in result.units if unit.name == "tlsu"]
    assert store.ops == 4
    assert store.waited_for.startswith("TMATMUL")
    assert 0 < store.waited <= result.running_cycles - tlsu.busy


def test_an_idle_pe_is_named():
    only_first = (
        f"C.BSTART.STD COND, past | setc.ne a3, zero\n{' | '.join([EXPONENTIAL] * 8)}\npast:"
    )
    one, every = (
        linx_copy("linx-0.59-4pe", pitch=256, advance=0, trips=16, body=body).run(remedies=True)
        for body in (only_first, " | ".join([EXPONENTIAL] * 2))
    )
    assert cause_of(one, "idle-cores").message == "3 of the 4 PEs run no cube or vector block"
    assert "idle-cores" not in kinds(every)


@pytest.mark.parametrize(
    "name", ["pto/flash_attention.pto", "pto/vector_micro.pto", "linx/matmul_4pe.elf"]
)
def test_a_recording_plays_back_in_the_cycles_of_its_run(name, monkeypatch):
    monkeypatch.setattr(diagnosis, "_FAITHFUL", 0.001)
    assert "No remedy was simulated" not in example(name, remedies=True).profile.verdict


def test_fast_forward_changes_no_cause():
    stream, machine = Stream(slots=1, gap=0, pitch=136, adds=8), {**WARM, **TWO_CLUSTERS}
    fast, stepped = (stream.run(machine, remedies=True, fast_forward=on) for on in (True, False))
    assert len(fast.profile.causes) == 3
    assert (fast.profile.causes, fast.traffic) == (stepped.profile.causes, stepped.traffic)


def test_a_run_that_cannot_be_played_back_says_why(monkeypatch):
    polling = Sketch("fill a\nsoft aiv_only").run(blocks=2, remedies=True)
    assert polling.profile.verdict.endswith("because a core polls memory.")
    monkeypatch.setattr(recorder, "MAX_STEPS", 50)
    long = SMALL.run(remedies=True)
    assert "No remedy was simulated, because the run has more than" in long.profile.verdict
    assert all(cause.remedy is None for cause in long.profile.causes)


def test_remedies_leave_the_values_of_one_run():
    sketch = Sketch("repeat 8 {\nload a x %i\nadd b a a\naccumulate b y %i\n}")
    assert cause_of(sketch.run(AT_ONCE, remedies=True, sync="auto"), "idle-cores").remedy
    np.testing.assert_array_equal(sketch.y[:8], 2 * sketch.x[:8])


def test_remedies_need_the_nominal_schedule():
    with pytest.raises(npusim.InputError, match="nominal schedule"):
        SMALL.run(remedies=True, schedule=1)


def test_causes_reach_the_terminal_and_the_json(tmp_path):
    result = example("pto/softmax.pto", remedies=True)
    cause = cause_of(result, "idle-cores")
    assert cause.remedy.cycles == pytest.approx(
        example("pto/softmax.pto", blocks=8, timing=True).cycles, rel=0.01
    )
    Terminal(screen := io.StringIO()).result(result)
    for words in (cause.message, cause.hint, f"{cause.remedy.speedup:.2f}x", "L2 hit rate is 100%"):
        assert words in screen.getvalue()
    write_json(path := tmp_path / "run.json", result_document(result))
    assert json.loads(path.read_text())["profile"]["causes"][0]["locations"][0]["line"] == 47
    again = read_result(path)
    assert (again.traffic, again.profile.causes) == (result.traffic, result.profile.causes)


@pytest.mark.parametrize(("reader", "is_needed"), [("", False), ("peek seen %c0", True)])
def test_a_barrier_before_a_small_store_stays_if_a_scalar_unit_may_poll_it(reader, is_needed):
    flag = (
        "%word = pto.alloc_tile addr = %w8192 : !pto.tile_buf<vec, 1x8xf32>\n"
        "%place = pto.partition_view %y_all, offsets = [%c99, %c0], sizes = [%c1, %c8] : !whole -> !pto.partition_tensor_view<1x8xf32>\n"
        "pto.tstore ins(%word : !pto.tile_buf<vec, 1x8xf32>) outs(%place : !pto.partition_tensor_view<1x8xf32>)"
    )
    result = Sketch(f"{reader}\nstore a y 0\nbarrier MTE3\n{flag}").run(AT_ONCE, remedies=True)
    assert ("needless-barrier" not in kinds(result)) == is_needed


@pytest.mark.parametrize(("rows", "is_needless"), [(8, False), (32, True)])
def test_only_a_long_tile_passes_between_vector_ops_without_a_barrier(rows, is_needless):
    sketch = Sketch("repeat 9 {\nadd a a c\nbarrier V\n}", "a3", rows)
    assert ("needless-barrier" in kinds(sketch.run(AT_ONCE, remedies=True))) == is_needless


def test_a_slow_host_is_blamed():
    device, kernel = npusim.Device("a3"), npusim.loads(SMALL.text)

    def host():
        for pause in (50_000, 50_000, 0):
            device.launch(kernel, *SMALL.arrays, blocks=4, after=[])
            yield pause

    result = device.run(host=host(), values=False, remedies=True)
    assert result.profile.limit == "host"
    assert "No remedy was simulated" not in result.profile.verdict
