import tracemalloc

import numpy as np
import pytest

import npusim
from tests.pto.sync.kernels import Sketch
from tests.support import add_kernel, both_modes, load_text


@pytest.fixture
def arrays():
    x, y = np.random.default_rng(0).random((2, 8, 64), np.float32)
    return x, y, np.zeros_like(x)


@both_modes
def test_a_synchronised_kernel_is_right(arrays, mode):
    x, y, z = arrays
    assert load_text(add_kernel()).run(x, y, z, **mode).status == "ok"
    assert (z == x + y).all()


def test_a_missing_flag_gives_wrong_values_only_in_time(arrays):
    x, y, z = arrays
    kernel = load_text(add_kernel(flags=False))
    for options, right in [
        ({}, True),
        ({"timing": True}, False),
        ({"timing": True, "sync": "auto"}, True),
    ]:
        kernel.run(x, y, z, **options)
        assert (z == x + y).all() == right


def test_cycles_do_not_depend_on_values_or_on_earlier_runs(arrays):
    kernel = load_text(add_kernel(repeats=5))
    bare = kernel.run(*arrays, values=False, blocks=3)
    assert not arrays[2].any()
    assert bare.cycles == kernel.run(*arrays, timing=True, blocks=3).cycles > 0


def test_blocks_beyond_the_cores_wait_their_turn(arrays):
    settings = {"cores": 1, "gm.first_touch_cycles": 0, "launch.wave_cycles": 3000}
    kernel = load_text(add_kernel(repeats=100), settings=settings)
    one, two, three = (kernel.run(*arrays, timing=True, blocks=blocks) for blocks in (1, 2, 3))
    alone = one.cycles - one.launch_cycles
    assert two.cycles - one.cycles < 0.1 * alone
    assert three.cycles - one.cycles == pytest.approx(alone + 3000, rel=0.02)


def test_a_read_only_array_is_refused_only_if_written(arrays):
    x, y, z = arrays
    x.flags.writeable = False
    kernel = load_text(add_kernel())
    kernel.run(x, y, z)
    with pytest.raises(npusim.InputError, match="%z_gm, which is a read-only array"):
        kernel.run(y, z, x)


@both_modes
def test_a_fault_raises_or_is_returned(arrays, mode):
    x, y, z = arrays
    kernel = load_text(add_kernel())
    result = kernel.run(x, y, z[:4], check=False, **mode)
    assert (result.status, result.findings[0].kind) == ("fault", "out-of-bounds")
    assert "tstore" in result.findings[0].locations[0].text
    with pytest.raises(npusim.KernelError, match="%z_gm"):
        kernel.run(x, y, z[:4], **mode)


@both_modes
def test_a_run_over_its_budget_is_no_deadlock(arrays, mode):
    with pytest.raises(npusim.LimitError, match="--max-steps"):
        load_text(add_kernel(repeats=10**12)).run(*arrays, max_steps=200, **mode)


def test_a_misspelt_option_gets_a_suggestion(arrays):
    with pytest.raises(npusim.InputError, match="did you mean 'timing'"):
        load_text(add_kernel()).run(*arrays, timeing=True)


@pytest.mark.parametrize("blocks", [1, 5])
def test_the_critical_path_accounts_for_every_cycle(arrays, blocks):
    kernel = load_text(add_kernel(repeats=700), settings={"cores": 1})
    result = kernel.run(*arrays, timing=True, explain=True, blocks=blocks)
    assert sum(result.profile.path.values()) == pytest.approx(
        result.cycles - result.launch_cycles, abs=2
    )
    assert result.profile.bound == "vector V"
    assert max(result.profile.sites, key=lambda site: site.critical).name == "pto.tadd"


def test_the_longest_wait_names_what_it_waited_for(arrays):
    result = load_text(add_kernel()).run(*arrays, trace=True, explain=True)
    wait = next(
        site
        for site in result.profile.sites
        if site.name == "pto.wait_flag" and site.unit == "vector V"
    )
    span = next(span for span in result.timeline if span.location == wait.location)
    assert wait.waited == pytest.approx(span.end - span.start, abs=2)
    assert wait.waited_for.startswith("pto.tload")


@both_modes
def test_blocks_that_share_a_core_reuse_its_buffers_and_find_them_cleared(mode):
    def peak(blocks):
        sketch = Sketch("store a y %block\nbarrier ALL\nfill a")
        kernel = sketch.load({"cores": 1})
        sketch.y[:] = 7
        tracemalloc.start()
        kernel.run(*sketch.args, blocks=blocks, **mode)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert not sketch.y[:blocks].any()
        return most

    assert peak(64) - peak(4) < 8 * 256 * 1024  # far less than a UB for each block
