"""Runs scripts against a stand-in for PyPTO that has only the names which the hook needs."""

import json
import sys
from pathlib import Path

import pytest

from tests.pypto.folders import needs_compiler, write_folder
from tests.pypto.test_program import PARAMETERS, SOURCE, text

PACKAGE = {
    "__init__.py": "from . import runtime",
    "runtime/__init__.py": "from .runner import execute_compiled",
    "runtime/runner.py": "def execute_compiled(*args, **more): raise OSError('there is no card')",
    "runtime/worker.py": "class ChipWorker: pass",
    "backend/pto_backend.py": "def _run_ptoas(*args): raise OSError('there is no ptoas')",
    "jit/decorator.py": "def _ptoas_available(): return False",
}
SCRIPT = """
import ctypes
import numpy as np
from pypto.backend import pto_backend
from pypto.jit import decorator
from pypto.runtime import execute_compiled

assert decorator._ptoas_available()
pto_backend._run_ptoas("build/ptoas/put.pto", "build/ptoas/put.cpp", ptoas_flags=[])
lens, out = np.zeros(4, np.int32), np.zeros((5, 2), np.int32)
for value in (4, -6):
    execute_compiled("build", [lens, ctypes.c_int32(value), out], platform="a2a3", device_id=0)
    print("got", lens[1], out[0, 0])
"""


@pytest.fixture
def execute(cli, tmp_path):
    def execute(script, *words, without=None):
        for name, content in PACKAGE.items():
            (tmp_path / "pypto" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "pypto" / name).write_text("" if name == without else content)
        Path("script.py").write_text(script)
        return cli("exec", "--no-ptoas", *words, "script.py")

    yield execute
    for name in [name for name in sys.modules if name.partition(".")[0] == "pypto"]:
        del sys.modules[name]


@needs_compiler
def test_a_script_runs_its_program_twice(execute, tmp_path):
    write_folder(tmp_path / "build", SOURCE, PARAMETERS)
    output = execute(SCRIPT, "--timing", "--json", "result.json")
    assert output.code == 0, text(output)
    assert "got 4 7 got -6 2" in text(output)
    launches = json.loads(Path("result.json").read_text())["launches"]
    assert [(each["sync"], len(each["tasks"])) for each in launches] == [("ideal", 2)] * 2
    assert Path("build/ptoas/put.cpp").read_text().startswith("#error")
    with pytest.raises(OSError, match="there is no card"):
        sys.modules["pypto.runtime"].execute_compiled()


def test_a_missing_name_is_reported_with_the_version_that_has_it(execute):
    output = execute("import pypto", without="jit/decorator.py")
    assert output.code == 4
    assert "_ptoas_available" in text(output)
    assert "August 2026" in text(output)


def test_another_way_to_the_card_is_refused(execute):
    output = execute("from pypto.runtime.worker import ChipWorker\nChipWorker()")
    assert output.code == 4
    assert "uses a ChipWorker" in text(output)
