"""Pages that come from the Python API and from scripts."""

from pathlib import Path

import pytest

import npusim
from tests.device.kernels import DOUBLE, SPIN, kernel, parts, words
from tests.integrations.standins import PRELUDE, PTODSL, folder, write  # noqa: F401


def test_a_devices_tasks_open_into_kernels_that_have_no_file(read, tmp_path):
    device, path = npusim.Device("a5"), tmp_path / "r.html"
    x, y, z = parts(2, 1), parts(2), parts(2)
    device.launch(kernel(DOUBLE, "first"), x, y, words(), blocks=2)
    device.launch(kernel(f"{DOUBLE}\n// the second", "second"), y, z, words(), blocks=2)
    result = device.run(report=path)
    assert (z == 4).all()
    page = read(path)
    assert page.text("h1").startswith(f"2 tasks on a5: ok, {result.cycles:,} cycles")
    page.click("#tasks button:has-text('second#1')")
    page.press("Enter")
    assert "// the second" in page.text("#source")
    assert page.text(".chip").startswith("second#1")


def test_the_page_is_written_before_an_error_is_raised(read, tmp_path):
    device, path = npusim.Device("a5"), tmp_path / "r.html"
    for name in "spin", "never":
        device.launch(kernel(SPIN, name), parts(1), parts(1), words())
    with pytest.raises(npusim.DeadlockError):
        device.run(report=path)
    page = read(path)
    page.click(".place button")
    assert (page.selection["Task"], page.selection["Cycles"][:5]) == ("spin#0", "stuck")
    page.click("#tasks button:has-text('never#1')")
    assert page.selection["Cycles"] == "never started"

    with pytest.raises(npusim.InputError):
        kernel(DOUBLE).run(parts(1), report=path)
    assert read(path).text("h1") == "kernel.pto: error, so there is no run to show"


def test_only_an_html_file_is_written(tmp_path):
    with pytest.raises(npusim.InputError, match="html"):
        kernel(DOUBLE).run(parts(1), parts(1), words(), report=tmp_path / "kernel.pto")


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("launch", ["Traced(COPY)[2, None](x, y, 16)\n", ""])
def test_a_script_that_fails_is_not_headed_ok(cli, read, launch):
    write(PTODSL | {"script.py": f"{PRELUDE}{launch}assert False, 'not close'"})
    assert cli("exec", "--report", "r.html", "script.py").code == 1
    page = read(Path("r.html"))
    assert page.text("h1").startswith("script.py: failed")
    assert page.text(".finding summary") == "error[exit]: the script raised AssertionError"
    assert page.tab.locator("canvas.strips").count() == bool(launch)
