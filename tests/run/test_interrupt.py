"""Ctrl-C and the progress bar."""

import io
import sys
import time

import pytest

import npusim
from npusim.cli import progress
from npusim.core.launch import Progress
from npusim.core.observer import Monitor, Observer
from tests.support import EXAMPLES, both_modes


class Impatient(Observer):
    count = 0

    def issued(self, op):
        self.count += 1
        if self.count == 30:
            raise KeyboardInterrupt


@pytest.mark.parametrize("flags", [[], ["--timing"]])
@pytest.mark.parametrize(
    ("kernel", "core", "place"),
    [("pto/softmax.pto", "block 0 vector 0", "line "), ("linx/matmul.elf", "pe0", "0x")],
)
def test_ctrl_c_says_where_each_core_stood(cli, monkeypatch, flags, kernel, core, place):
    plain = npusim.Kernel.run

    def run(self, *args, **options):
        return plain(self, *args, **options | {"observers": [Impatient()]})

    monkeypatch.setattr(npusim.Kernel, "run", run)
    code, _, err = cli("run", EXAMPLES / kernel, *flags)
    assert code == 130
    assert "stopped after 0 of 1 blocks" in err
    assert ("cycles" in err) == bool(flags)
    assert any(core in line and place in line for line in err.splitlines())


@both_modes
def test_a_monitor_sees_blocks_and_ops_add_up(mode):
    class Watcher(Monitor):
        def watch(self, look):
            self.look = look

    kernel, watcher = npusim.load(EXAMPLES / "pto/softmax.pto"), Watcher()
    args = kernel.program.default_arguments(kernel.machine, npusim.Options())
    kernel.run(*args, blocks=3, observers=[watcher], **mode)
    ops = len(kernel.run(*args, blocks=3, trace=True).timeline)
    assert watcher.look()._replace(cycles=None) == Progress(3, 3, None, ops)


def test_the_bar_appears_only_on_a_terminal(monkeypatch):
    with progress.progress_bar() as observers:
        assert observers == []
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.progress_bar() as (bar,):
        bar.watch(lambda: Progress(2, 8, 1234, 56))
        deadline = time.monotonic() + 30
        while "blocks" not in screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.02)
    assert "2 of 8 blocks, 1,234 cycles, 56 ops" in screen.getvalue()
