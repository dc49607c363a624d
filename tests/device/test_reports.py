"""How a run of tasks is shown and saved."""

import io
import re

import npusim
from npusim.api.unchecked import coverage_notes
from npusim.report.result_json import read_result, result_document, write_json
from npusim.report.tasks import task_table
from npusim.report.terminal import Terminal
from tests.device.kernels import DOUBLE, kernel, parts, words


def chain(count, **options):
    x, device = parts(1), npusim.Device("a5")
    for number in range(count):
        device.launch(kernel(DOUBLE, "odd" if number % 2 else "even"), x, x, words())
    return device.run(**options)


def test_the_terminal_shows_the_tasks_and_tells_their_files_apart():
    Terminal(screen := io.StringIO()).result(chain(3, timing=True, explain=True))
    text = screen.getvalue()
    assert "Critical path through the tasks: even -> odd -> even." in text
    assert "pto.tload at even.pto:" in text
    assert " line " not in text


def test_many_tasks_are_shown_by_kernel_and_their_critical_cycles_add_up():
    result = chain(7, timing=True)
    table = task_table(result, most=4)
    assert [row[:2] for row in table.rows] == [("even#0 and 3 more", 4), ("odd#1 and 2 more", 3)]
    assert sum(row[-1] for row in table.rows) == result.cycles


def test_a_functional_run_shows_no_times():
    assert task_table(chain(2)).rows == (("even#0", 1, "vector"), ("odd#1", 1, "vector"))


def test_tasks_survive_json(tmp_path):
    result = chain(3, trace=True)
    write_json(tmp_path / "r.json", result_document(result))
    saved = read_result(tmp_path / "r.json")
    assert saved.tasks == result.tasks
    assert [span.task for span in saved.timeline] == [span.task for span in result.timeline]


def test_lines_that_never_ran_are_told_apart_by_file():
    device, skipped = npusim.Device("a5"), "scf.if %first_block {\n} else {\nfill a\n}"
    for name in ("one", "two"):
        device.launch(kernel(skipped, name), parts(1), parts(1), words())
    (note,) = coverage_notes(device.run().coverage)
    assert re.match(r"lines .* of one.pto and .* of two.pto never ran", note.message)
