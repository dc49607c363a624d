"""The prompt, driven through a pseudo-terminal as a person would."""

import os
import re
import select
import signal
import subprocess
import sys
import time

import pytest

from tests.debug.kernels import DONE, SQUARE, SQUARES, saved_job
from tests.support import EXAMPLES

pty = pytest.importorskip("pty")

TAB, UP, CTRL_C, CTRL_D = "\t", "\x1b[A", "\x03", "\x04"
READY = "\x1b[?2004h"
"""What the line editor sends as it starts to read: it turns bracketed paste on."""
DONE_READING = "\x1b[?2004l"
LOGIN = "import os, sys; os.login_tty(0); from npusim.cli.main import main; sys.exit(main())"


class Screen:
    def __init__(self, words, folder):
        self.end, other = pty.openpty()
        environment = os.environ | {"TERM": "xterm", "XDG_STATE_HOME": str(folder)}
        environment |= {"PYTHONPATH": str(EXAMPLES.parent), "PROMPT_TOOLKIT_NO_CPR": "1"}
        command = [sys.executable, "-c", LOGIN, "debug", *map(str, words)]
        self.process = subprocess.Popen(
            command, stdin=other, stdout=other, stderr=other, env=environment
        )
        os.close(other)
        self.unread = ""
        self.until(READY)

    def until(self, wanted):
        """Read up to some text, and give what came before it, without escape sequences."""
        deadline = time.monotonic() + 60
        while wanted not in self.unread:
            assert select.select([self.end], [], [], max(deadline - time.monotonic(), 0))[0], (
                self.unread
            )
            try:
                self.unread += os.read(self.end, 1 << 16).decode(errors="replace")
            except OSError:
                pytest.fail(f"the prompt has left, after {self.unread!r}")
        seen, _, self.unread = self.unread.partition(wanted)
        return re.sub(r"\x1b\[[\d;?]*\w", "", seen)

    def press(self, keys):
        os.write(self.end, keys.encode())

    def enter(self, keys):
        self.press(f"{keys}\r")
        return self.until(READY)


@pytest.fixture
def open_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    screens = []

    def opened(words):
        screens.append(Screen(words, tmp_path))
        return screens[-1]

    yield opened
    for screen in screens:
        screen.process.kill()
        screen.process.wait()
        os.close(screen.end)


def test_completion_history_and_ctrl_c_at_the_prompt(open_screen):
    screen = open_screen(saved_job())
    assert f"Breakpoint 1 at line {SQUARE}" in screen.enter(f"bre{TAB} {SQUARE}")
    assert "iteration 0" in screen.enter(f"conti{TAB}")
    assert "iteration 1" in screen.enter("")
    assert "%stride = 8" in screen.enter(f"p %str{TAB}")
    assert "%stride + 1 = 9" in screen.enter(f"{UP} + 1")
    screen.press(f"info f{TAB}")
    assert "findings" in screen.until("flags")
    screen.until(READY)
    screen.press(CTRL_C)
    screen.until(READY)
    assert "did you mean" in screen.enter("prnit")
    assert "%row = 8" in screen.enter("p %row")
    screen.press(CTRL_D)
    assert screen.process.wait(60) == 0

    later = open_screen([*saved_job(), "-ex", f"until {SQUARE}"])
    later.until("(npusim)")
    assert "%row = 0" in later.enter(UP)
    later.process.send_signal(signal.SIGTERM)
    assert later.process.wait(60) == 130


def test_ctrl_c_stops_a_long_run_where_it_is(open_screen):
    spin = "%far = arith.constant 19000000 : index\nscf.for %i = %c0 to %far step %c1 {\n}\n%done"
    screen = open_screen(saved_job(text=SQUARES.replace("%done", spin)))
    screen.enter(f"until {DONE + 1}")
    screen.press("continue\r")
    screen.until(DONE_READING)
    time.sleep(0.5)
    screen.press(CTRL_C)
    assert "Interrupted." in screen.until(READY)
    here, there = (int(re.findall(r"iteration (\d+)", screen.enter(c))[0]) for c in ("bt", "s 3"))
    assert there == here + 3
    screen.press("quit\r")
    assert screen.process.wait(60) == 0
