"""A kernel is shared between threads and processes, and a run keeps nothing when it is over."""

import gc
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import npusim
from npusim.core.observer import Observer
from tests.support import EXAMPLES

KERNELS = ["pto/softmax.pto", "pto/vector_micro.pto", "linx/rmsnorm_static.elf"]


def outcome(kernel):
    made_up = kernel.program.default_arguments(kernel.machine, npusim.Options())
    random = np.random.default_rng(0)
    args = [random.random(a.shape).astype(a.dtype) if np.ndim(a) else a for a in made_up]
    result = kernel.run(*args, timing=True)
    return result.cycles, result.output, [np.asarray(each).tobytes() for each in args]


@pytest.mark.parametrize("name", KERNELS)
def test_threads_share_a_fresh_kernel(name):
    kernel, usual = npusim.load(EXAMPLES / name), (sys.getswitchinterval(), gc.get_threshold())
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            outcomes = list(pool.map(outcome, [kernel] * 4))
    finally:
        sys.setswitchinterval(usual[0])
    assert outcomes == [outcome(npusim.load(EXAMPLES / name))] * 4
    assert gc.get_threshold() == usual[1]


@pytest.mark.parametrize("name", KERNELS[::2])
def test_a_used_kernel_pickles_with_its_settings_and_without_its_file(name, tmp_path):
    (copy := tmp_path / "kernel").write_bytes((EXAMPLES / name).read_bytes())
    kernel = npusim.load(copy, settings={"launch.cycles": 77})
    before = outcome(kernel)
    copy.unlink()
    assert outcome(pickle.loads(pickle.dumps(kernel))) == before


@pytest.mark.parametrize("options", [{}, {"timing": True}, {"sanitize": True}])
@pytest.mark.parametrize("rows", [64, 8], ids=["ok", "fault"])
def test_a_finished_run_lets_go_of_its_arguments(options, rows):
    kernel = npusim.load(EXAMPLES / "pto" / "vector_add.pto")
    arrays = [np.zeros((rows, 256), np.float32) for _ in range(3)]
    alive = [weakref.ref(each) for each in arrays]
    with suppress(npusim.KernelError):
        kernel.run(*arrays, **options)
    del arrays
    assert [each() for each in alive] == [None] * 3


def test_a_finished_run_of_an_elf_lets_go_of_its_machine():
    cores = weakref.WeakSet()

    class Watch(Observer):
        def retired(self, core):
            cores.add(core)

    kernel = npusim.load(EXAMPLES / "linx" / "matmul.elf")
    kernel.run(timing=True, observers=[Watch()])
    assert not cores
