"""The example script on the real PTODSL and ptoas, where they and torch are installed."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import EXAMPLES

SCRIPT = EXAMPLES / "scripts" / "swiglu.py"


@pytest.mark.skipif(not all(map(find_spec, ["torch", "ptoas"])), reason="needs ptoas and torch")
@pytest.mark.parametrize(
    ("words", "code", "shown"),
    [([], 0, "swiglu.pto a5 ptoas 1 ok"), (["--no-sync"], 1, "| pto.tile.neg(gate, out)")],
)
def test_the_example_races_only_without_sync(words, code, shown):
    command = [sys.executable, "-m", "npusim", "exec", "--sanitize", SCRIPT, *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    assert shown in " ".join(done.stdout.split())
