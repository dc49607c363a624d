"""A check that could not have failed says so, and `diff` looks without being told where."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import npusim
from tests.cli.test_arguments import FILL
from tests.support import EXAMPLES, Builder, add_kernel, line_of, load_text

RACE = EXAMPLES / "bugs" / "race.pto"
ZEROS = ["--arg=zeros:32x64xf32"] * 2
UNCHECKED = "races inside a core were not checked"


def findings(cli, *words):
    code, out, _ = cli(*words, "--json", "-")
    return code, [(each["kind"], each["message"]) for each in json.loads(out)["findings"]]


@pytest.mark.parametrize(
    ("words", "code", "kinds"),
    [
        ([], 1, ["diff", "race", "arguments"]),
        (["--no-sanitize"], 1, ["diff", "arguments"]),
        (["--arg=y=zeros:32x64xf32", "--no-sanitize"], 1, ["diff", "arguments"]),
        (ZEROS, 1, ["race"]),
        (["--arg=random:32x64xf32", ZEROS[0], "--suppress=diff"], 1, ["race"]),
        ([*ZEROS, "--no-sanitize"], 0, ["arguments"]),
    ],
)
def test_diff_finds_a_race_whatever_the_data(cli, words, code, kinds):
    got, found = findings(cli, "diff", RACE, *words)
    assert (got, [kind for kind, _ in found]) == (code, kinds)


def test_the_specs_that_diff_lists_repeat_its_run(cli):
    first = cli("diff", RACE, "--no-sanitize").out
    specs = re.findall(r"(%\w+) = (random:\w+)", first)
    again = cli("diff", RACE, "--no-sanitize", *(f"--arg={n}={spec}" for n, spec in specs)).out
    assert len(specs) == 2
    assert first.partition("note[")[0] == again.partition(str(RACE) + " on")[0]


def test_diff_makes_up_arguments_in_python_too():
    with pytest.raises(npusim.KernelError, match="disagree on %y"):
        npusim.diff(RACE)
    assert npusim.diff(EXAMPLES / "pto" / "vector_add.pto", schedules=0).verdict_code == 0


def made_up(kernel):
    outcome = npusim.diff(kernel, schedules=0)
    note = next(each for each in outcome.findings if "were given" in each.message)
    return dict(re.findall(r"%(\w+) = (\w+):", note.message))


def test_integers_are_random_unless_the_scalar_unit_reads_them():
    k = Builder()
    k.pointer("rows", np.zeros(1, np.int32))
    k.line(f"%row = pto.load_scalar %rows[{k.const(0)}] : {{rows}} -> i32")
    k.load("a", np.zeros((8, 8), np.int32))
    k.store("a", (8, 8), np.int32)
    assert made_up(load_text(k.text)) == {
        "rows": "zeros",
        "a_in_gm": "random",
        "a_out_gm": "random",
    }


def test_indices_that_would_fault_stay_zero():
    k = Builder()
    k.load("at", np.zeros((1, 8), np.int32))
    k.load("bytes", np.zeros((1, 32), np.int8))
    k.pointer("table", np.zeros(1, np.float32))
    k.line(f"%i = pto.tgetval ins(%at, {k.const(0)} : {{at}}, index) outs : i32")
    k.line("%n = arith.index_cast %i : i32 to index")
    k.line("%v = pto.load_scalar %table[%n] : {table} -> f32")
    want = {"at_in_gm": "zeros", "bytes_in_gm": "random", "table": "random"}
    assert made_up(load_text(k.text)) == want


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [(0, 0, "held only zeros"), (1, -1, "changed no array"), (np.nan, 1, "is NaN"), (1, 1, None)],
)
def test_diff_says_when_its_data_shows_little(x, y, words):
    arrays = [np.full((8, 64), value, np.float32) for value in (x, y, 0)]
    found = npusim.diff(load_text(add_kernel()), *arrays, schedules=0).findings
    assert [words in each.message for each in found] == ([True] if words else [])


def test_a_suppressed_fault_still_fails_a_diff(cli):
    short = ["--arg=ones:1xf32"] * 2
    assert cli("diff", RACE, *short, "--suppress=out-of-bounds").code == 1


@pytest.mark.parametrize("command", [["run", "--sanitize"], ["diff"]])
def test_assumed_sync_is_in_every_report_and_keeps_the_exit_code(cli, command):
    Path("bare.pto").write_text(re.sub(r".*_flag.*", "", RACE.read_text()))
    code, out, _ = cli(*command, "bare.pto", "--strict", "--github", "--junit=j.xml")
    assert code == 0
    assert re.search(r"^bare.pto on a5: ok.*races inside a core not checked", out, re.MULTILINE)
    assert re.search(f"^::notice .*{UNCHECKED}", out, re.MULTILINE)
    assert UNCHECKED in ElementTree.parse("j.xml").findtext("testcase/system-out")
    code, out, _ = cli(*command, "bare.pto", "--sync=explicit")
    assert (code, "not checked" in out) == (1, False)


def test_a_diff_that_is_told_not_to_look_for_races_says_so(cli):
    assert "races not checked" in cli("diff", RACE, *ZEROS, "--no-sanitize").out


LOOP = line_of(FILL, "scf.for")
GIVEN = ["--arg=ones:1xf32", "--arg=1", "--arg=zeros:1xf32"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run"], f"the loop at line {LOOP} made only one trip"),
        (["diff"], f"the loop at line {LOOP} made only one trip"),
        (["run", "--arg=n=0"], f"lines {LOOP + 1} to {LOOP + 2} never ran"),
        (["run", "--arg=n=2"], None),
        (["run", *GIVEN], None),
        (["run", *GIVEN, "--sanitize"], "made only one trip"),
    ],
)
def test_what_never_ran_is_noted(cli, words, said):
    Path("fill.pto").write_text(FILL)
    code, found = findings(cli, *words, "fill.pto", "--strict")
    notes = [message for kind, message in found if kind == "coverage"]
    assert (code, [said in note for note in notes]) == (0, [True] if said else [])


def test_check_says_which_functions_it_left_out():
    spare = "func.func private @spare() {\n pto.nonsense\n return\n}\n  func.func @fill"
    (note,) = load_text(FILL.replace("func.func @fill", spare)).check()
    assert (note.kind, "never calls spare" in note.message) == ("coverage", True)


def test_a_stand_in_says_when_it_never_reached_its_stop(cli):
    code, _, err = cli("gfrun", "-f", EXAMPLES / "linx" / "matmul.elf", "-r", "0x2")
    assert (code, "no block at 0x2 ever ran" in err) == (0, True)
