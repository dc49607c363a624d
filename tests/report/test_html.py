import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import EXAMPLES, add_kernel

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs Chromium")

# Runs after the page's own script: zooms in with the wheel, then reports what was drawn.
PROBE = """<script>
timeline.draw();
const before = timeline.to - timeline.from;
timeline.canvas.onwheel({ offsetX: 500, deltaY: -400, preventDefault() {} });
timeline.draw();
const { width, height } = timeline.canvas;
const pixels = timeline.canvas.getContext("2d").getImageData(GUTTER, AXIS, width - GUTTER, height - AXIS).data;
const inked = pixels.filter((value, index) => index % 4 === 3 && value === 255).length;
document.body.dataset.probe = `${before / (timeline.to - timeline.from)} ${inked}`;
</script>"""


def rendered(page):
    """The page's body after its scripts have run, without the scripts."""
    page = Path(page)
    page.write_text(page.read_text().replace("</body>", PROBE + "</body>"))
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        f"--user-data-dir={page.resolve()}.profile",
    ]
    command = [BROWSER, *flags, *quiet, *as_root, "--dump-dom", page.resolve().as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return re.sub(r"<script.*?</script>", "", dom, flags=re.DOTALL)


def test_the_page_draws_zooms_and_keeps_kernel_text_as_text(cli):
    Path("add.pto").write_text("// </script><img id=injected>\n" + add_kernel(repeats=20))
    assert cli("run", "add.pto", "--report", "r.html").code == 0
    dom = rendered("r.html")
    titles = re.findall("<h2>(.*?)</h2>", dom)
    assert titles == [
        "Findings",
        "Timeline",
        "Units",
        "Buffer occupancy, first block",
        "Roofline",
        "Source",
    ]
    zoom, inked = map(float, re.search('data-probe="(.*?)"', dom)[1].split())
    assert zoom > 2
    assert inked > 1000
    assert "&lt;img id=injected&gt;" in dom
    assert "<img" not in dom


def test_a_deadlock_shows_its_graph_and_rob(cli):
    assert cli("run", EXAMPLES / "linx/rmsnorm_dynamic.elf", "--report", "r.html").code == 3
    dom = rendered("r.html")
    assert "<h3>Wait-for graph</h3><svg" in dom
    assert "Block ROB" in dom
