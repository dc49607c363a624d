import io
import json
import re
import threading
from pathlib import Path

import numpy as np
import pytest

from tests.debug.kernels import (
    CALL,
    DONE,
    DOUBLE,
    LOAD,
    SQUARE,
    SQUARES,
    STORE,
    answers,
    inputs,
    saved_job,
)
from tests.support import EXAMPLES

X = inputs()
modes = pytest.mark.parametrize("mode", [[], ["--timing"]], ids=["functional", "timing"])


@pytest.fixture
def debug(cli):
    """Runs commands, and gives what each printed."""

    def run(script, *words, job=None, code=0):
        threads = set(threading.enumerate())
        commands = [f"--command={each.strip()}" for each in script.split(";")]
        done = cli("debug", *(job or saved_job()), *words, *commands, "--batch")
        assert (done.code, done.err, set(threading.enumerate()) - threads) == (code, "", set()), (
            done.out
        )
        return answers(done.out)[1:]

    return run


def at(answer):
    """The last stop that an answer shows."""
    when, line = re.findall(r"^(before|after) +(\d+)", answer, re.MULTILINE)[-1]
    return when, int(line)


@modes
def test_a_breakpoint_stops_before_its_op_and_next_shows_the_result(debug, mode):
    said = debug(
        f"b {SQUARE} if block == 1 and %row > 4; c; p %sq[1,2]; n; p ub+256:4x16xf16[1,2]", *mode
    )
    assert "block 1 vector 0 in iteration 1" in said[1]
    assert at(said[1]) == ("before", SQUARE)
    assert "from model/norm.py:12:4" in said[1]
    assert said[2] == f"%sq[1,2] = {2 * X[5, 2] ** 2:g}"  # from the iteration before
    assert said[4].endswith(f" = {X[13, 2] ** 2:g}")


def test_step_next_finish_and_until(debug):
    said = debug(f"tb {CALL}; c; s 2; bt; fin; rn; n; u {STORE + 2}; u; p block")
    assert [at(said[n])[1] for n in (2, 4, 5, 6)] == [DOUBLE, CALL + 1, CALL, CALL + 1]
    assert re.findall(r"#(\d) k.pto:(\d+)", said[3]) == [("0", str(DOUBLE)), ("1", str(CALL))]
    assert (at(said[8]), said[9]) == (("before", DONE), "block = 0")


@modes
def test_where_and_up_know_the_caller_of_an_op_that_runs_long_after_its_issue(debug, mode):
    said = debug("b tmuls if block == 0; c 2; bt; up; p %row; why %sq[0,1]; down; p %two", *mode)
    assert re.findall(r"k.pto:(\d+)", said[2]) == [str(DOUBLE), str(CALL)]
    assert (said[4], said[7]) == ("%row = 8", "%two = 2")
    assert "x[8,1] = 5 is an input" in said[5]


def test_a_mismatch_is_reached_at_the_write_of_its_first_wrong_element(debug):
    want = 2 * X * X
    want[6, 3] += 64
    np.save("want.npy", want)
    (said,) = debug("finding mismatch", "--golden", "1=want.npy", code=1)
    assert "\nblock 1 vector 0 in iteration 0" in said
    assert at(said) == ("after", STORE)


@modes
def test_going_back_undoes_writes_to_the_arguments(debug, mode):
    words = saved_job()
    script = (
        f"b after {STORE} if block == 0; c 2; p y[8,1]; back; p y[8,1]; rc; p y[0,1]; rc; p y[0,1]"
    )
    said = debug(script, *mode, job=words)
    assert [said[n] for n in (2, 4)] == [f"y[8,1] = {2 * X[8, 1] ** 2:g}", "y[8,1] = 0"]
    assert "in iteration 0" in said[5]
    assert said[6] == "y[0,1] = 2"
    assert "no further back" in said[7]
    assert said[8] == "y[0,1] = 0"


@modes
def test_back_retraces_every_step(debug, mode):
    said = debug(f"tb {LOAD}; c;" + "s;" * 6 + "back;" * 5 + "back", *mode)
    assert [at(each) for each in said[8:]] == [at(each) for each in said[6:0:-1]]


@modes
def test_a_watchpoint_sees_exactly_the_writes_to_its_bytes(debug, mode):
    said = debug("watch y[13, 5]; c; c; rc; d; rwatch x[9:11]; rc", *mode)
    assert "block 1 vector 0 in iteration 1" in said[1]
    assert (at(said[1]), at(said[3])) == (("after", STORE),) * 2
    assert said[1].endswith(f"y[13, 5] = {2 * X[13, 5] ** 2:g}")
    assert "k.pto on a5: ok" in said[2]
    assert "block 0 vector 0 in iteration 1" in said[6]
    assert at(said[6]) == ("before", LOAD)


@modes
def test_an_on_chip_watchpoint_is_for_one_core_and_any_name(debug, mode):
    said = debug(f"tb {LOAD} if block == 1; c; wa %sq[3,0]; c; c; c; run", *mode)
    assert [at(said[n])[1] for n in (3, 4, 6)] == [SQUARE, DOUBLE, SQUARE]
    assert "k.pto on a5: ok" in said[5]  # The ragged strip has no row 3.
    assert "block 1 vector 0" in said[6]


def test_a_condition_alone_stops_as_it_becomes_true(debug):
    x = inputs()
    x[9, 3] = 300
    said = debug("b if isinf(%sq); c; p where(isinf(%sq)); c", job=saved_job(x))
    assert at(said[1]) == ("after", SQUARE)
    assert said[2].endswith("[[1 3]]")
    assert "k.pto on a5: ok" in said[3]


def test_breakpoints_are_counted_changed_and_removed(debug):
    said = debug(
        f"b {LOAD}; b {STORE}, %rows < 4; ignore 1 2; c; dis 1; c; i b; cond 2; en; d 1; r; p %row"
    )
    assert "block 1 vector 0 in iteration 0" in said[3]
    assert (at(said[5]), "iteration 1" in said[5]) == (("before", STORE), True)
    assert [row.split()[-2:] for row in said[6].splitlines()[2:]] == [["no", "3"], ["yes", "1"]]
    assert (at(said[10]), said[11]) == (("before", STORE), "%row = 0")


def test_cores_are_listed_and_each_has_its_own_values(debug):
    script = f"tb after {LOAD} if block == 1; c; i cores; core block 0; p %row; t 1; p %row"
    said = debug(script, "--timing")
    assert re.findall(r"^(.) +\d +(block \d)", said[2], re.M) == [
        (" ", "block 0"),
        ("*", "block 1"),
    ]
    assert (said[4], said[6]) == ("%row = 0", "%row = 4")


def test_a_core_that_has_not_started_is_stepped_to(debug):
    said = debug("core 1; s; n 6; n; p %b64")
    assert "at no instruction" in said[0]
    assert said[1].startswith("block 1 vector 0")
    assert said[4] == "%b64 = 1"


def test_memory_is_examined_shown_and_saved(debug):
    said = debug(
        f"b {CALL}; c; x/3f16 &%sq[1,1]; x/2xh ub+2; p &x[1,0]; p/x %in[0,1]; disp %row; c;"
        "save %sq[:2] sq.npy; list; info locals"
    )
    assert said[2].split() == ["ub+0x122:", *map("{:g}".format, X[1, 1:4] ** 2)]
    assert said[3] == "ub+0x2: 0x3c00 0x4000"
    assert said[4].endswith("<%x+0x20>")
    assert said[5] == "%in[0,1] = 0x3c00"
    assert said[7].endswith("%row = 8")
    np.testing.assert_array_equal(np.load("sq.npy"), X[8:10] ** 2, strict=True)
    assert f"{CALL} B->       func.call" in said[9]
    assert re.search(r"%sq +4x16xf16 +at ub\+0x100", said[10])


def test_why_answers_for_the_moment_and_leaves_the_run_where_it_was(debug):
    said = debug(f"b {CALL} if %row == 8; c; why %sq[1,2]; why y[9,2]; p y[1,1]; c; why y[9,2]")
    assert re.findall(r"line (\d+) +pto", said[2]) == [str(SQUARE), str(LOAD)]
    assert f"x[9,2] = {X[9, 2]:g} is an input" in said[2]
    assert "has not been written yet" in said[3]
    assert said[4] == f"y[1,1] = {2 * X[1, 1] ** 2:g}"
    assert f"line {DOUBLE}" in said[6]


def test_it_opens_at_a_deadlock_with_the_queues_and_flags(cli):
    commands = "-ex", "p %row", "-ex", "pipes", "-ex", "flags", "--batch"
    code, out, _ = cli("debug", EXAMPLES / "bugs/hang.pto", "--timing", "--at-finding", *commands)
    opening, row, pipes, flags = answers(out)
    assert code == 3
    assert "error[deadlock]" in opening
    assert (at(opening), row) == (("before", 25), "%row = 8")
    assert re.search(r"MTE2 +25 +pto.wait_flag +1 ", pipes)
    assert re.search(r"MTE3->MTE2 EVENT_ID0 +0 +1 of 1 +1 of 5 +MTE2 at line 25", flags)
    assert re.search(r"MTE3->MTE2 EVENT_ID1 +1 ", flags)


@modes
def test_a_finding_is_reached_in_the_block_and_iteration_that_made_it(debug, mode):
    x = inputs()
    x[13, 3] = 300
    said = debug(
        "finding non-finite; p max(%in); info findings", "--check-floats", *mode, job=saved_job(x)
    )
    assert "\nblock 1 vector 0 in iteration 1" in said[0]
    assert (at(said[0]), said[1]) == (("before", SQUARE), "max(%in) = 300")
    assert "non-finite" in said[2]


def test_a_race_is_reached_and_gives_runs_exit_code(debug):
    text = re.sub(r"pto.\w+_flag\[<PIPE_MTE2>.*", "", SQUARES)
    (said,) = debug("finding race", "--sanitize", job=saved_job(text=text), code=1)
    assert "error[race]" in said
    assert at(said)[1] in (LOAD, SQUARE)


def test_a_finding_of_the_end_is_reached_at_the_last_run_of_its_line(debug):
    text = SQUARES.replace("%done =", "pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID3>]\n%done =")
    (said,) = debug("finding leftover-flag", "--sanitize", job=saved_job(text=text))
    assert "only found later" in said
    assert at(said) == ("before", DONE)


def test_a_fault_leaves_the_values_to_look_at(debug):
    said = debug("c; p %row; back", job=saved_job(inputs()[:9]), code=1)
    assert "error[out-of-bounds]" in said[0]
    assert said[1] == "%row = 8"


def test_the_step_limit_ends_the_run_with_its_exit_code(debug):
    said = debug("c; bt", "--max-steps", 12, code=4)
    assert "error[limit]" in said[0]
    assert "#0 k.pto" in said[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("contnue", "did you mean 'continue'"),
        ("re", "could be reverse-next or reverse-continue"),
        ("b 26", "the nearest are lines 25 and 27"),
        (f"b {LOAD} if %rowz", "did you mean '%row"),
        ("info pipse", "did you mean 'pipes'"),
        ("core 7", "0 (block 0 vector 0), 1 (block 1 vector 0)"),
        ("delete 3", "there is no breakpoint 3"),
        ("step -1", "a number from 1"),
        ("finish", "outermost"),
        ("finding 2", "no findings"),
        ("pipes", "--timing"),
        ("x/4q ub", "cannot read x/4q"),
        ("x/4f32 0x10", "has nothing at 0x10"),
        ("list 900", "no lines there"),
        ("why x", "224 elements"),
        ("watch", "watch ELEMENTS"),
        ("save x k.pto", "is an input"),
    ],
)
def test_a_wrong_command_gets_the_nearest_and_moves_nothing(debug, command, message):
    said = debug(f"s; {command}; where", code=2)
    assert message in said[1]
    assert f"k.pto:{at(said[0])[1]}:" in said[2]


def test_commands_come_from_a_file_as_users_save_it(cli):
    Path("hunt").write_bytes(
        f"\ufeff# 断点\r\nB {SQUARE}  # why\r\n\r\nc\r\np rowz\r\nq\r\nc".encode()
    )
    code, out, _ = cli("debug", *saved_job(), "-x", "hunt", "--batch")
    assert code == 2
    assert at(out) == ("before", SQUARE)
    assert "--> hunt:5" in out


def test_commands_come_from_a_pipe_and_the_result_is_saved(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"continue\nprint y[1,0]\n")))
    code, out, _ = cli("debug", *saved_job(), "--golden", "y=x.npy", "--json", "r.json")
    assert (code, answers(out)[2]) == (1, "y[1,0] = 512")
    assert json.loads(Path("r.json").read_text())["findings"][0]["kind"] == "mismatch"


def test_what_prevents_any_run_opens_no_prompt(cli):
    code, out, err = cli("debug", *saved_job()[:3], "--batch")
    assert (code, out) == (2, "")
    assert "takes 3 arguments" in err


def test_a_kernels_text_cannot_steer_the_terminal(debug):
    text = SQUARES.replace("model/norm.py", "\x1b[2J[red]norm.py")
    said = debug(f"b {SQUARE}; c; l; bt", job=saved_job(text=text))
    assert all("[red]norm.py" in each and "\x1b" not in each for each in said[1:])


@pytest.mark.parametrize("command", ["break if blok > 1", "display blok", f"b {SQUARE} if blok"])
def test_a_name_that_means_nothing_anywhere_is_refused_at_once(debug, command):
    assert "no value named 'blok'" in debug(command, code=2)[0]


def test_save_takes_a_path_as_a_shell_would_but_not_the_terminal(debug, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    said = debug('save x[0] "a b.npy"; save x[1, :4] ~/c.npy; save x -', code=2)
    np.testing.assert_array_equal(np.load("a b.npy"), X[0])
    np.testing.assert_array_equal(np.load("c.npy"), X[1, :4])
    assert "save needs a file" in said[2]


@modes
def test_a_fault_opens_before_the_op_that_failed(debug, mode):
    job = ["k.pto", "--arg", "zeros:8x16xf16", *saved_job()[3:]]
    found, row, earlier = debug("finding; print %row; back", *mode, job=job, code=1)
    assert "error[out-of-bounds]" in found
    assert (at(found), row) == (("before", LOAD), "%row = 8")
    assert at(earlier) != at(found)


def test_undefined_bytes_open_at_their_read_and_not_where_they_end_up(debug):
    text = SQUARES.replace("pto.tload", "// pto.tload")
    (said,) = debug("finding uninitialized", "--sanitize", job=saved_job(text=text))
    assert at(said) == ("before", SQUARE)
