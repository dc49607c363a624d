"""Selection, links, keys, search, folds and the URL, worked with a real pointer and keyboard."""

import re
from pathlib import Path

import pytest

from tests.report.page.reader import numbers
from tests.report.page.runs import LATE_FAULT, LATE_RACE
from tests.support import EXAMPLES, add_kernel, line_of

GEMM = (EXAMPLES / "pto/gemm.pto").read_text()
STORE, PRODUCT = (str(line_of(GEMM, op)) for op in ("pto.tstore", "pto.tmatmul.acc"))


def test_a_wait_leads_to_what_it_waited_for_and_to_its_source_and_back(read):
    page = read("gemm")
    stalled = page.columns_in("stalled", "cube FIX")
    page.tab.mouse.click(*page.point(stalled[len(stalled) // 2], "cube FIX"))
    wait = page.selection
    assert wait["op"].startswith("pto.wait_flag at line")
    assert (wait["Unit"], wait["On"]) == ("FIX of block 0 cube", "flag M->FIX EVENT_ID0")
    assert [each.split()[0] for each in page.texts("#waited li")] == ["set_flag", "tmatmul.acc"]

    page.click("#waited button:has-text('tmatmul.acc')")
    assert (page.selection["Unit"], page.selected_line) == ("M of block 0 cube", PRODUCT)
    assert 0 <= numbers(wait["Cycles"])[1] - numbers(page.selection["Cycles"])[1] <= 2
    page.press("Enter")
    assert page.tab.locator(".source:focus").count() == 1
    page.press("Enter")
    assert page.tab.locator(".tracks:focus").count() == 1
    page.tab.go_back()
    assert page.selection == wait


def test_a_stall_with_no_wait_op_leads_to_the_op_that_was_held_up(read):
    page = read("stream", "#view=20000-21500")
    stalled = page.columns_in("stalled", "vector MTE3")
    page.tab.mouse.click(*page.point(stalled[len(stalled) // 2], "vector MTE3"))
    assert page.selection["op"].startswith("pto.tstore")
    assert page.texts("#waited button")[0].startswith("tadd")


def test_a_line_leads_to_each_of_its_ops(read):
    page, units = read("gemm"), set()
    for _ in range(4):
        page.click(f'.line[data-label="{STORE}"]')
        units.add(page.selection["Unit"])
    assert units == {f"FIX of block {block} cube" for block in range(4)}


def test_the_longest_wait_and_the_verdict_link_to_their_ops(read):
    page = read("gemm")
    where, name, _, cycles, _ = page.texts("#waits tbody tr:first-child td")
    page.click("#waits tbody button")
    assert page.selection["op"].startswith(f"{name} at {where}")
    assert numbers(page.selection["Cycles"])[2] == pytest.approx(int(cycles), abs=2)
    page.click("[data-section=verdict] button")
    costliest = re.search(r"costliest op is (\S+ at line \d+)", page.report.printed)[1]
    assert page.selection["op"].startswith(costliest)
    assert "on the critical path" in page.selection["op"]


def test_keys_zoom_and_pan(read):
    page = read("gemm")
    whole = page.cycles_in_view
    page.press("w", "w")
    assert page.cycles_in_view == pytest.approx(whole / 1.96, abs=1)
    view = page.address()["view"]
    page.press("d")
    assert float(page.address()["view"].split("-")[0]) > float(view.split("-")[0])
    page.press("a", "s", "W")
    assert page.address()["view"] == view
    page.press("0")
    assert (page.cycles_in_view, page.address()) == (whole, {})
    page.press("?")
    assert "Zoom in, out" in page.text("dialog")
    page.press("Escape")


def test_keys_step_along_a_unit_across_units_and_along_the_critical_path(read):
    page = read("gemm")
    page.press("[")
    while "tstore" not in page.selection["op"]:
        page.press("[")
    store = page.selection
    page.press("[", "[", "[")
    assert page.selection["op"].startswith(f"pto.tmatmul.acc at line {PRODUCT}")
    page.press("]", "]", "]")
    assert page.selection == store
    page.press(",")
    assert (page.selection["op"][:13], page.selection["Unit"]) == ("pto.wait_flag", store["Unit"])
    page.press(".", "f")
    assert page.selection == store
    assert page.cycles_in_view == pytest.approx(2 * numbers(store["Cycles"])[2], abs=2)
    page.tab.focus(".tracks")
    page.press("ArrowUp")
    assert page.selection["Unit"] == store["Unit"].replace("FIX", "M")
    page.press("Escape")
    assert page.selection == {"op": "Selection"}


def test_the_pointer_zooms_and_pans(read):
    page = read("gemm")
    whole, mouse = page.cycles_in_view, page.tab.mouse
    ruler = page.tab.locator(".ruler").bounding_box()

    def drag(start, end, y):
        mouse.move(ruler["x"] + start * ruler["width"], y)
        mouse.down()
        mouse.move(ruler["x"] + end * ruler["width"], y, steps=2)
        mouse.up()

    drag(0.25, 0.5, ruler["y"] + 10)
    assert page.cycles_in_view == pytest.approx(whole / 4, rel=0.01)
    before = float(page.address()["view"].split("-")[0])
    drag(0.75, 0.25, ruler["y"] + 60)
    assert float(page.address()["view"].split("-")[0]) == pytest.approx(
        before + whole / 8, rel=0.01
    )
    page.tab.keyboard.down("Control")
    mouse.wheel(0, -100)
    page.tab.keyboard.up("Control")
    page.settle()
    assert page.cycles_in_view < whole / 5
    assert "op" not in page.address()


def test_search_filter_and_folds_are_kept_in_the_url(read):
    page = read("gemm")
    page.press("/")
    page.tab.keyboard.type("tmov a_l0")
    assert page.text("#matches") == "32 ops"
    assert page.columns_in("match", "cube MTE1")
    assert not page.columns_in("match", "cube MTE2")
    page.tab.fill("#filter", "block 1, block 2 cube mte1")
    assert page.text("#matches") == "16 ops"
    page.tab.focus("#search")
    page.press("Enter", "Enter", "Enter", "Shift+Enter", "Escape", "w")
    assert page.text("#matches") == "2 of 16"
    assert [row.core for row in page.rows()] == ["block 1 cube"] * 5 + ["block 2 cube"]
    page.click(".opener:has-text('block 2')")
    page.click(".opener:has-text('MTE2')")
    page.click("#arrows")

    def seen():
        names, arrows = page.texts(".names > div"), page.tab.is_checked("#arrows")
        return names, page.selection, page.selected_line, page.text("#matches"), arrows

    before = seen()
    assert len(page.rows()) == 5
    assert set(page.address()) == {
        "view",
        "op",
        "line",
        "search",
        "filter",
        "flipped",
        "stacked",
        "arrows",
    }
    page.tab.reload()
    page.settle()
    assert seen() == before


def test_many_cores_start_folded_and_a_jump_opens_what_hides_its_op(read):
    page = read("waves")
    at_first = {row.core for row in page.rows()}
    page.press("c")
    page.tab.fill("#filter", "vector 4")
    assert page.rows() == []
    page.click("#details button:has-text('The end of the critical path')")
    (last,) = {row.core for row in page.rows()} - {"mean"}
    assert last != "vector 0"
    assert at_first == {"mean", "vector 0", last}


def test_the_url_of_another_run_does_no_harm(read):
    page = read(
        "gemm", "#op=99999&line=-4&view=x-1e99&task=3&flipped=a.77&stacked=999&fold=constructor"
    )
    assert page.selection == {"op": "Selection"}
    assert len(page.rows()) == 20


def test_a_race_links_to_the_very_ops_that_raced(read):
    page = read("race")
    for op, unit, role in ("load", "MTE2", "writes"), ("store", "MTE3", "reads"):
        line = line_of(LATE_RACE, f"the {op}")
        marked, busy = (
            page.columns_in(colour, f"vector {unit}") for colour in ("error", f"unit-{unit}")
        )
        assert busy[0] < marked[0] < marked[-1] < busy[-1]
        assert marked[-1] - marked[0] < (busy[-1] - busy[0]) / 6
        page.click(f".place button:has-text('race.pto:{line}:')")
        assert page.selection["Loop"].startswith("iteration 4 ")
        assert (page.selected_line, role in page.text("#details .mark")) == (str(line), True)
        page.press("0", "Escape")
    assert len(page.texts(".line.error")) == 2
    page.click(".line .badge button")
    assert page.text("summary:focus").startswith("error[race]")


@pytest.mark.parametrize(
    ("name", "unit", "text", "evidence"),
    [
        ("hang", "vector MTE2", "pto.wait_flag[<PIPE_MTE3>", "queues"),
        ("linx-hang", "tlsu", "BSTART.TLSU TMOV", "Block ROB"),
        ("lost-pe", "scalar", "sync.core", ""),
    ],
)
def test_a_deadlock_links_to_the_op_that_is_stuck(read, name, unit, text, evidence):
    page = read(name)
    assert len(page.columns_in("error", unit)) > 50
    page.click(".place button")
    assert page.selection["Cycles"].startswith("stuck from")
    assert text in page.text(".line.selected.error")
    assert evidence in page.text("#findings")


@pytest.mark.parametrize("name", ["fault", "first-op-faults"])
def test_a_fault_is_marked_at_the_end_and_not_on_the_ops_that_went_well(read, name):
    page = read(name)
    page.press(*"wwwaaaa")
    page.click(".place button")
    assert "pto.tload" in page.text(".line.selected.error")
    assert 1 <= len(page.columns_in("error", "vector S")) <= 2
    if name == "fault":
        assert page.selected_line == str(line_of(LATE_FAULT, "runs off the end"))
        assert len(page.columns_in("error", "vector MTE2")) <= 2


def test_linx_has_a_source_view(read):
    page = read("four-pes")
    assert "matmul:" in page.texts(".line code")
    page.click(".line:has-text('TMATMUL.ACC')")
    assert page.selection["op"].startswith(f"TMATMUL.ACC at {page.selected_line}")
    page.click("#details li button:has-text('TLOAD')")
    assert "BSTART.TLSU TLOAD" in page.text(".line.selected")


def test_a_task_opens_into_its_kernel(read):
    page = read("program")
    whole = page.cycles_in_view
    cycles = numbers(re.search(r"up_proj#1 .*", page.report.printed)[0])[-2]
    page.click("#tasks button:has-text('up_proj#1')")
    assert page.tab.input_value("#source select").endswith("up_proj.pto")
    assert (
        page.columns_in("tasks-1")[-1] < page.columns_in("tasks-2")[0]
    )  # a colour for each kernel
    assert page.texts("#waited button") == ["rms_norm#0"]
    assert page.texts("#held button") == [f"silu#{number}" for number in (2, 4, 6, 8)]
    page.click("button:has-text('Open its kernel')")
    assert {row.core for row in page.rows()} == {f"cube {number}" for number in range(4)}
    assert page.cycles_in_view == pytest.approx(cycles, rel=0.05)
    assert page.tab.input_value("#source select").endswith("up_proj.pto")
    page.click(".line:has-text('pto.tmatmul')")
    assert page.selection["Task"] == "up_proj#1"
    page.press("Escape", "Escape")
    assert page.cycles_in_view == whole


def test_a_long_source_is_made_as_it_is_scrolled(cli, read):
    Path("k.pto").write_text("// padding\n" * 20_000 + add_kernel())
    cli("run", "k.pto", "--report", "r.html")
    page = read(Path("r.html"))
    assert len(page.texts(".line")) < 2000
    assert page.tab.locator(".line:has-text('pto.tadd')").count() == 1
    page.tab.eval_on_selector(".source", "(box) => (box.scrollTop = box.scrollHeight / 2)")
    page.tab.wait_for_selector('.line[data-label="10020"]')


def test_the_page_and_its_canvas_follow_the_dark_theme(read):
    page = read("gemm")
    stalled = page.columns_in("stalled", "cube FIX")
    page.tab.emulate_media(color_scheme="dark")
    page.settle()
    style = page.tab.evaluate(
        "({ color, backgroundColor } = getComputedStyle(document.body), [color, backgroundColor])"
    )
    ink, paper = map(numbers, style)
    in_the_dark = page.columns_in("stalled", "cube FIX")
    page.tab.emulate_media(color_scheme="light")
    assert min(ink) > 200 > 40 > max(paper)
    assert len(in_the_dark) == pytest.approx(len(stalled), abs=4)
