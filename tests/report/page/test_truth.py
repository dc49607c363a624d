"""The page shows what happened: its words are the terminal's, and its pixels are true to them."""

import json
import re
from pathlib import Path
from statistics import mean

import pytest

from tests.report.page.reader import numbers, words
from tests.report.page.runs import COMMANDS
from tests.support import EXAMPLES, add_kernel

_UNIT_ROW = re.compile(r"^  (\S+(?: \S+)?) +\d+ +([\d.]+)% +[\d.]+%", re.MULTILINE)


def busy_shares(printed):
    return {unit: float(busy) / 100 for unit, busy in _UNIT_ROW.findall(printed)}


@pytest.mark.parametrize(
    "name", ["gemm", "stream", "linx", "four-pes", "ranks", "waves", "program"]
)
def test_solid_pixels_are_the_busy_shares_at_three_widths(read, name):
    page = read(name, "#fold=none", width=500)
    page.show_all_rows()
    shares = busy_shares(page.report.printed)
    cycles, *_, launch = numbers(
        re.search(r"ok,.*?([\d,]+ cycles, .* launch)", page.report.printed)[1]
    )
    assert len(shares) >= 3
    for width in (1600, 900, 500):
        page.tab.set_viewport_size({"width": width, "height": 640})
        page.settle()
        rows, past_the_end = page.rows(), page.cycles_in_view / (cycles - launch)
        for unit, share in shares.items():
            cores = [row for row in rows if row.unit == unit and row.core != "mean"]
            means = [row for row in rows if row.unit == unit and row.core == "mean"]
            drawn = pytest.approx(share / (1 if "sdma" in unit else past_the_end), abs=0.02)
            for group in filter(None, [cores, means]):
                assert mean(row.solid for row in group) == drawn, (unit, width)
                assert mean(row.stated for row in group) == pytest.approx(share, abs=0.0011)


def test_the_picture_is_true_at_every_zoom(read):
    page = read("stream", width=700)
    for _ in range(4):
        page.press("w", "w", "w", "w")
        for row in page.rows():
            assert row.solid == pytest.approx(row.stated, abs=0.025), row
    assert page.cycles_in_view < 2000


@pytest.mark.parametrize(
    "name",
    ["gemm", "ranks", "sdma", "four-pes", "program", "race", "hang", "linx-hang", "fault", "seven"],
)
def test_the_page_says_all_that_the_terminal_does_within_500_pixels(read, name):
    page = read(name, width=500)
    printed = page.report.printed
    headline = next(line for line in printed.splitlines() if re.match(r"\S+ on \S+: ", line))
    assert page.text("h1") == headline
    assert page.text("#command") == f"npusim {COMMANDS[name]} --report {name}.html"
    assert page.tab.locator("h1 .ok").count() == (page.report.code == 0)
    assert ("failed, exit code 7" in headline) == (name == "seven")
    shown = page.tab.inner_text("main").splitlines()
    wanted = [
        words(re.sub("─|#+$", "", line)) for line in printed.partition(headline)[2].splitlines()
    ]
    assert {*filter(None, wanted)} - {*map(words, shown)} == set()
    assert page.texts(".finding > summary") == re.findall(
        r"^(?:error|warning|note)\[.*", printed, re.M
    )
    page.tab.eval_on_selector_all("details", "(all) => all.forEach((each) => (each.open = true))")
    assert page.tab.evaluate("document.documentElement.scrollWidth") == 500
    assert page.tab.evaluate("document.querySelector('.strips').clientWidth") > 300


def test_a_mismatch_links_to_its_store_and_gives_the_next_command(read):
    page = read("mismatch")
    assert page.text(".finding .command") == re.search(r"npusim why .*", page.report.printed)[0]
    assert "golden" in page.text(".finding table")
    page.click(".place button")
    assert page.selection["op"].startswith("pto.tstore")
    assert page.selection["Loop"].startswith("iteration 2 ")


def test_a_run_that_never_starts_replaces_the_last_page(cli, read):
    Path("k.pto").write_text(add_kernel())
    assert cli("run", "k.pto", "--report", "r.html").code == 0
    Path("k.pto").write_text(add_kernel().replace("pto.tadd", "pto.tad"))
    for more, cause in ([], "pto.tad"), (["--golden", "z=ones:4xf32,rtol=x"], "rtol"):
        command = ["run", "k.pto", *more, "--report", "r.html"]
        assert cli(*command).code in (2, 4)
        page = read(Path("r.html"))
        assert page.text("h1") == "k.pto: error, so there is no run to show"
        assert page.text("#command") == " ".join(["npusim", *command])
        assert cause in page.text(".finding")
        assert page.tab.locator("canvas").count() == 0


def test_a_failure_overwrites_no_file_that_may_be_an_input(cli):
    Path("k.pto").write_text(add_kernel())
    for more in [], ["--golden", "z=ones:4xf32,rtol=x"]:
        assert cli("run", "k.pto", *more, "--report", "k.pto").code == 2
        assert Path("k.pto").read_text() == add_kernel()


def test_a_buffer_is_drawn_against_its_size(read):
    script = (
        "(all) => all.map((live) => live.getBBox().height / live.parentNode.viewBox.baseVal.height)"
    )
    shares = read("gemm").tab.eval_on_selector_all("[data-buffer] .live", script)
    assert shares == pytest.approx([64 / 512, 32 / 64, 32 / 64, 64 / 128])


def test_no_roof_is_passed_by_a_kernel_that_streams_from_l2(cli, read):
    """With HBM this slow, the kernel moves more bytes than HBM could."""
    kernel = EXAMPLES / "pto/softmax.pto"
    cli(
        "run",
        kernel,
        "--blocks",
        8,
        "--set",
        "gm.bytes=10",
        "--report",
        "r.html",
        "--json",
        "r.json",
    )
    result = json.loads(Path("r.json").read_text())
    rate = 2 * 128 * 512 * 4 / (result["cycles"] - result["launch_cycles"])
    page = read(Path("r.html"))
    compute, l2, hbm = page.texts("#roofline tbody tr")
    assert rate > 10
    assert (l2, hbm) == (f"L2 2,800 bytes {rate / 2800:.1%}", "HBM 10 bytes no traffic")
    assert 0 < float(compute.split()[-1][:-1]) < 100
    assert {"10", "100"} <= set(page.tab.locator("#roofline .tick").all_text_contents())


def test_the_source_adds_up_as_the_profile_does(cli, read):
    cli("run", EXAMPLES / "pto/gemm.pto", "--blocks", 2, "--report", "r.html", "--json", "r.json")
    sites = json.loads(Path("r.json").read_text())["profile"]["sites"]
    page = read(Path("r.html"))
    for site in sorted(sites, key=lambda site: -site["critical"])[:4]:
        line = site["location"]["line"]
        shown = numbers(" ".join(page.texts(f'.line[data-label="{line}"] > span')))
        assert shown == pytest.approx([line, site["ops"], site["cycles"], site["critical"]], abs=1)


def test_the_critical_path_is_drawn_from_the_launch_to_the_end_of_the_last_wave(read):
    page = read("waves", "#fold=none")
    page.show_all_rows()
    inked = page.columns_in("ink")
    width = page.tab.locator("canvas.strips").bounding_box()["width"]
    assert max(inked) - min(inked) > 0.97 * width
    assert len(inked) > 0.7 * width  # the rest is the start of blocks
    page.click("#path")
    assert not page.columns_in("ink")


def test_a_kernels_text_stays_text(cli, read):
    markup = "</script><img id=injected src=x onerror=alert(1)><!-- $script \u202e"
    name = "<b id=injected>.pto"
    text = add_kernel(flags=False).replace(
        "\npto.barrier", f' loc("{markup}":1:1) // {markup}\npto.barrier'
    )
    Path(name).write_text(text)
    assert cli("run", name, "--sanitize", "--sync", "explicit", "--report", "r.html").code == 1
    page = read(Path("r.html"), "#search=<img id=injected>&filter=<img id=injected>")
    page.click(".line:has-text('pto.tadd')")
    for part in "#source", "#details", "#findings":
        assert markup.replace("\u202e", "\ufffd") in page.tab.text_content(part)
    assert page.text("h1").startswith(name)
    assert page.tab.locator("#injected").count() == 0
