"""Two saved results pass only if their cycles were really compared."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import EXAMPLES, add_kernel


@pytest.fixture
def compare(cli):
    Path("head").mkdir()
    for name in ("add.pto", "other.pto", "head/add.pto"):
        Path(name).write_text(add_kernel())
    shutil.copy(EXAMPLES / "bugs/hang.pto", ".")

    def run(old, new, *words):
        for name, options in (("old", old), ("new", new)):
            cli("run", *options.split(), "--json", f"{name}.json")
        code, out, _ = cli("diff", "old.json", "new.json", "--json", "-", *words)
        findings = json.loads(out)["findings"]
        return code, " ".join(f"{each['severity']}: {each['message']}" for each in findings)

    return run


@pytest.mark.parametrize(
    ("old", "new", "which"),
    [
        ("add.pto --timing", "add.pto", "new"),
        ("add.pto", "add.pto --timing", "old"),
        ("add.pto", "add.pto", "new"),
        ("hang.pto --timing", "add.pto", "new"),
    ],
)
def test_a_result_without_cycles_is_no_pass(compare, old, new, which):
    code, said = compare(old, new, "--suppress", "input")
    assert (code, f"error: the {which} result has no cycles" in said) == (2, True)


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ("other.pto", "different kernels: add.pto and other.pto"),
        ("add.pto --target a5", "different machines: a3"),
        ("add.pto --set clock_mhz=100", "a3 at 100 MHz"),
        ("add.pto --set launch.cycles=1", "with launch.cycles=1"),
    ],
)
def test_results_of_different_things_get_a_warning(compare, new, words):
    pair = "add.pto --timing", f"{new} --timing", "--threshold", 900
    code, said = compare(*pair)
    assert (code, words in said.partition("warning: ")[2]) == (0, True)
    assert compare(*pair, "--strict")[0] == 1


def test_a_regression_names_the_difference_that_may_cause_it(cli, compare):
    assert compare("add.pto --timing", "add.pto --timing --set launch.cycles=99999")[0] == 1
    assert "help: the results are of different machines" in cli("diff", "old.json", "new.json").out


def test_one_kernel_in_two_checkouts_passes_strictly(compare):
    code, said = compare("add.pto --timing", "head/add.pto --timing", "--strict")
    assert (code, "note: the results are of kernels in different folders" in said) == (0, True)


def test_a_mended_hang_passes_and_a_file_against_itself_is_pointed_out(cli, compare):
    code, said = compare("hang.pto --timing", "add.pto --timing")
    assert (code, "warning: the new run is clean, but" in said) == (0, True)
    assert "compared with itself" in cli("diff", "new.json", "./new.json").out


def test_a_new_warning_is_shown(compare):
    leak = "pto.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID3>]\nreturn"
    Path("head/add.pto").write_text(add_kernel().replace("return", leak))
    assert (
        "warning: only in the new run" in compare("add.pto --timing", "head/add.pto --sanitize")[1]
    )


def test_ops_on_one_line_are_matched_in_their_order(cli):
    for name, text in (("old", add_kernel()), ("new", add_kernel().replace("\n", " "))):
        Path("add.pto").write_text(text)
        result = json.loads(cli("run", "add.pto", "--timing", "--json", "-").out)
        result["profile"]["sites"].reverse()  # a result lists them as they happen to end
        Path(f"{name}.json").write_text(json.dumps(result))
    out = cli("diff", "old.json", "new.json", "--json", "-").out
    assert json.loads(out)["findings"][0]["tables"] == []
