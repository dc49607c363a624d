"""Each cause has a kernel that has it and a twin that does not. The twin shows the real gain."""

import numpy as np
import pytest

import npusim
from tests.support import Builder, line_of, load_text
from tests.tuning.kernels import COLD, TWO_CLUSTERS, WARM, Stream, cause_of, kinds, linx_copy

CLEAN = Stream()
CHIP = CLEAN.but(blocks=48, strips=48 * 6, adds=2)
NZ = "blayout=col_major, slayout=row_major"
PAIRS = {
    "needless-barrier": (CLEAN.but(rows=4, barrier="needless"), CLEAN.but(rows=4), WARM),
    "wide-barrier": (CLEAN.but(barrier="all"), CLEAN, WARM),
    "shared-address": (CLEAN.but(slots=1), CLEAN, WARM),
    "shared-address on a5": (
        CLEAN.but(target="a5", adds=8, slots=1),
        CLEAN.but(target="a5", adds=8),
        WARM,
    ),
    "bank-conflict": (CLEAN.but(gap=0), CLEAN, WARM),
    "unaligned-rows": (CLEAN.but(adds=2, pitch=136), CLEAN.but(adds=2, pitch=256), WARM),
    "unaligned-rows in HBM": (CHIP.but(pitch=136), CHIP.but(pitch=256), COLD),
    "idle-cores": (CLEAN.but(blocks=1), CLEAN, WARM),
    "last-wave": (CLEAN.but(blocks=5, strips=60), CLEAN.but(strips=60), WARM),
    "hbm-bound by a narrower type": (CHIP, CHIP.but(dtype="float16"), {**COLD, "l2.size": 1 << 20}),
    "l2-bound": (
        CLEAN.but(adds=2, cols=256),
        CLEAN.but(adds=2, cols=256, dtype="float16"),
        {**WARM, "l2.write_bytes": 80},
    ),
}


def check(kind, slow, twin, *, cured=True):
    """Within 10% of the cycles that the twin saves, which is stricter than 10% of its speedup."""
    remedy = cause_of(slow, kind).remedy
    assert slow.cycles >= 1.05 * twin.cycles
    assert slow.cycles - remedy.cycles == pytest.approx(slow.cycles - twin.cycles, rel=0.1)
    assert remedy.speedup == pytest.approx(slow.cycles / remedy.cycles, abs=0.001)
    assert not cured or kind not in kinds(twin)


@pytest.mark.parametrize("name", PAIRS)
def test_a_remedy_gains_what_the_twin_gains(name):
    slow, twin, settings = PAIRS[name]
    kind = name.split()[0]
    settings = settings if slow.blocks == 48 else {**settings, **TWO_CLUSTERS}
    plain, tried = slow.run(settings), slow.run(settings, remedies=True)
    assert kind in kinds(plain)
    assert plain.cycles == tried.cycles
    assert all(cause.remedy is None for cause in plain.profile.causes)
    check(kind, tried, twin.run(settings), cured="narrower" not in name)


def test_the_twins_are_right_and_have_no_cause():
    small = CLEAN.but(strips=16, adds=2)
    for twin in (small, small.but(slots=1), small.but(barrier="all")):
        x, y, z = twin.arrays
        x[:], y[:] = np.random.default_rng(0).normal(size=(2, *x.shape))
        npusim.loads(twin.text).run(x, y, z, blocks=4, sanitize=True, sync="explicit")
        np.testing.assert_array_equal(z, x + y)
    assert kinds(CLEAN.run({**WARM, **TWO_CLUSTERS}, remedies=True)) == []


def test_inputs_in_l2_end_the_limit_of_hbm():
    cold, warm = CHIP.run(COLD, remedies=True), CHIP.run({**COLD, **WARM})
    assert cold.profile.limit == "HBM"
    assert cold.profile.verdict.startswith("HBM-bound")
    check("hbm-bound", cold, warm)


def two_phases(second_address):
    """Load and use one tile, and then another, which may lie on the first."""
    k, data = Builder("a3"), np.zeros((32, 256), np.float32)
    k.tile("out", data.shape, np.float32, address=1 << 17)
    for name, address in (("first", 0), ("second", second_address)):
        k.view(f"{name}_in", data.copy())
        k.tile(name, data.shape, np.float32, address=address)
        if name == "second" and not address:
            k.flag("V", "MTE2")
        k.op("tload", [f"{name}_in"], [name])
        k.flag("MTE2", "V", event=int(name == "second"))
        k.op("texp", [name], ["out"])
        k.line("pto.barrier <PIPE_V>")
    return k


@pytest.mark.parametrize("sync", ["explicit", "auto"])
def test_two_tiles_on_one_address_are_named(sync):
    slow, twin = two_phases(0), two_phases(1 << 16)
    if sync == "auto":
        for k in (slow, twin):
            k.lines = [line for line in k.lines if "_flag" not in line and "barrier" not in line]
    settings = {"launch.cycles": 0, "gm.first_touch_cycles": 0}
    result = slow.run(settings, remedies=True, sync=sync)
    check("shared-address", result, twin.run(settings, remedies=True, sync=sync))
    cause = cause_of(result, "shared-address")
    assert "overwrite %second" in cause.message
    assert "%first, at the same address" in cause.message
    assert cause.hint.startswith("move %second")
    lines = [line_of(slow.text, each) for each in ("outs(%second", "texp ins(%first")]
    assert [place.line for place in cause.locations] == lines


def to_nz(rows, extra):
    k = Builder("a5")
    k.tile("plain", (64, 128), np.float32)
    k.tile("fractal", (rows, 128), np.float32, extra=extra)
    k.op("tmov", ["plain"], ["fractal"])
    return load_text(k.text, settings={"launch.cycles": 0}).run(remedies=True)


def test_an_even_stride_between_blocks_clashes_on_a5():
    check("bank-conflict", to_nz(64, NZ), to_nz(65, f"valid=64x128, {NZ}, compact=2"))


def tasks(*, shares_data, after, **options):
    stream = CLEAN.but(strips=8)
    kernel, device = npusim.loads(stream.text), npusim.Device("a3")
    arrays = stream.arrays
    for _ in range(3):
        device.launch(kernel, *arrays, blocks=4, after=after)
        arrays = [arrays[2], *stream.arrays[1:]] if shares_data else stream.arrays
    return device.run(values=False, explain=True, **options)


def test_tasks_that_share_no_data_need_not_wait():
    slow = tasks(shares_data=False, after=None, remedies=True)
    check("needless-dependency", slow, tasks(shares_data=False, after=[]))
    assert "needless-dependency" in kinds(tasks(shares_data=False, after=None))


def test_a_chain_of_tasks_is_blamed_on_its_dependencies():
    result = tasks(shares_data=True, after=None, remedies=True)
    assert result.profile.limit == "dependencies"
    assert result.profile.verdict.startswith("Bound by the tasks' dependencies: 3 of them")
    assert "needless-dependency" not in kinds(result)


@pytest.mark.parametrize("target", ["linx-2026-08", "linx-0.59", "linx-0.59-4pe"])
def test_unaligned_rows_on_linx(target):
    slow = linx_copy(target, pitch=288, advance=0).run(remedies=True)
    twin = linx_copy(target, pitch=512, advance=0).run(remedies=True)
    check("unaligned-rows", slow, twin)


@pytest.mark.parametrize("target", ["linx-0.59", "linx-0.59-4pe"])
def test_memory_bounds_linx(target):
    slow = linx_copy(target, pitch=512, advance=8192, cols=128).run(remedies=True)
    twin = linx_copy(target, pitch=256, advance=4096, cols=64).run(remedies=True)
    assert slow.profile.limit == "HBM"
    check("hbm-bound", slow, twin, cured=False)


def test_a_narrow_task_is_widened_only_if_cores_are_free():
    def run(blocks, neighbours):
        stream = CLEAN.but(strips=16)
        kernel = npusim.loads(stream.text)
        device = npusim.Device("a3", settings={**WARM, **TWO_CLUSTERS})
        for _ in range(1 + neighbours):
            device.launch(kernel, *stream.arrays, blocks=blocks, after=[])
        return device.run(values=False, remedies=True)

    check("idle-cores", run(1, neighbours=0), run(4, neighbours=0))
    assert "idle-cores" not in kinds(run(1, neighbours=3))
