"""`pytest --npusim`, in a process of its own, on the stand-in for PTODSL."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.integrations.standins import PRELUDE, PTODSL, SOURCE, write
from tests.support import EXAMPLES

TESTS = """
import pytest

def race():
    Traced(COPY, insert_sync=False)[2, None](x, y, 16)

@pytest.fixture
def racing():
    race()

def test_good():
    Traced(COPY)[2, None](x, y, 16)
    assert (x == y).all()

def test_race():
    race()

def test_caught_hang():
    with pytest.raises(Exception):
        Traced(HANG, mode="explicit")[1, None](x, y, 16)

def test_fixture(racing):
    pass

@pytest.mark.xfail(strict=True)
def test_known_race():
    race()

def test_no_launch(request):
    assert request.config.getoption("--target") == "theirs"
"""
CONFTEST = """
def pytest_addoption(parser):
    parser.addoption("--target", default="theirs")
"""


@pytest.fixture
def run_pytest(tmp_path):
    files = {"test_it.py": PRELUDE + TESTS, "conftest.py": CONFTEST, "source.py": SOURCE}
    write(PTODSL | files, tmp_path)
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(EXAMPLES.parent)}

    def run(*words):
        command = [sys.executable, "-m", "pytest", "-p", "pytest_npusim", "-rA", *words]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize("workers", [[], ["-p", "xdist.plugin", "-n1"]], ids=["alone", "xdist"])
def test_an_error_fails_the_test_that_launched_it(run_pytest, tmp_path, workers):
    options = ["--sanitize", "--no-ptoas", "--json=out.json", "--report=r.html", *workers]
    done = run_pytest("--npusim", "--target=theirs", "--npusim-target=a3", *options)
    outcomes = re.findall(r"^([A-Z]+) test_it.py::test_(\w+)", done.stdout, re.MULTILINE)
    assert {name: outcome for outcome, name in outcomes} == {
        "good": "PASSED",
        "race": "FAILED",
        "caught_hang": "FAILED",
        "fixture": "ERROR",
        "known_race": "XFAIL",
        "no_launch": "PASSED",
    }, done.stdout + done.stderr
    assert "store(tile, y)" in done.stdout
    assert "During handling" not in done.stdout
    launches = json.loads(Path(tmp_path, "out.json").read_text())["launches"]
    assert [each["machine"] for each in launches] == ["a3"] * 5
    assert Path(tmp_path, "r.html").exists()


def test_tests_that_launch_nothing_do_not_pass(run_pytest):
    done = run_pytest("--npusim", "-k", "no_launch")
    assert done.returncode == 1
    assert "launched no kernel" in done.stdout


def test_without_the_flag_npusim_is_not_imported(run_pytest, tmp_path):
    test = "import sys\ndef test_it(): assert not {'npusim', 'numpy'} & sys.modules.keys()"
    write({"test_it.py": test}, tmp_path)
    assert run_pytest().returncode == 0


def test_a_kernels_text_gives_no_commands(run_pytest, tmp_path):
    printing = 'COPY = COPY.replace("// SYNC", r"""pto.print ins("##\\5Berror]%d", %c1 : index)""")'
    source = SOURCE.replace("tile, y)", "tile, y)  # ##[error]forged")
    script = PRELUDE + printing + TESTS
    write({"test_it.py": script, "source.py": source}, tmp_path)
    done = run_pytest("--npusim", "--sanitize", "--no-ptoas", "--github", "-k", "test_race")
    assert "# #[error]1" in done.stdout
    assert "# #[error]forged" in done.stdout
    assert "##[" not in done.stdout
