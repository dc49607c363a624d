"""The command as a process: its pipes, signals and encodings, and the files that it leaves."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from npusim.cli.process import prepared_process
from tests.support import EXAMPLES, add_kernel

ADD, HANG = EXAMPLES / "pto/vector_add.pto", EXAMPLES / "bugs/hang.pto"
ZEROS = ["--arg", "zeros:64x256xf32"]


def start(*words, env=(), **keywords):
    env = os.environ | {
        "PYTHONPATH": str(EXAMPLES.parent),
        "OPENBLAS_NUM_THREADS": "1",
        **dict(env),
    }
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-P", "-m", "npusim", *words]
    return subprocess.Popen(command, env=env, **streams | keywords)


def finish(process):
    out, err = process.communicate(timeout=60)
    assert b"Traceback" not in err
    return process.returncode, out, err


def test_a_reader_that_leaves_changes_neither_the_exit_code_nor_the_files(cli):
    reader, writer = os.pipe()
    os.close(reader)
    process = start("run", HANG, "--timing", "--json", "r.json", stdout=writer)
    os.close(writer)
    assert finish(process) == (3, None, b"")
    assert json.loads(Path("r.json").read_text())["status"] == "deadlock"


def test_any_name_can_be_shown_in_any_encoding(cli):
    Path("加.pto").write_text(add_kernel())
    code, out, _ = finish(start("run", "加.pto", "--timing", env={"PYTHONIOENCODING": "ascii"}))
    assert (code, b"\\u52a0.pto on a3: ok" in out) == (0, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(("spec", "code"), [("x.npy", 0), ("ones:1000000000xf32", 4)])
def test_memory_follows_the_job_and_a_lack_of_it_is_a_limit(cli, spec, code):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    np.save("x.npy", np.ones((64, 256), np.float32))
    assert finish(start("run", ADD, "--arg", spec, *ZEROS * 2, preexec_fn=cap))[0] == code


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=["term", "hup"])
@pytest.mark.parametrize("words", [("run", "k.pto", "--trace", "t.json"), ("suite", ".")])
def test_a_terminated_command_stops_at_once_and_leaves_no_drafts(cli, words, number):
    Path("k.pto").write_text(add_kernel(repeats=10**6))
    process = start(
        *words,
        "--json",
        "r.json",
        env={"TMPDIR": str(Path.cwd())},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    while not [*Path().glob("*.tmp"), *Path().glob("*/log.txt")] and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(number)
    assert finish(process)[0] == 130
    assert sorted(path.name for path in Path().iterdir()) == ["k.pto", "r.json"]
    assert json.loads(Path("r.json").read_text())["status"] == "interrupted"


def test_nohup_stays_in_force():
    usual = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with prepared_process():
        inside = signal.getsignal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, usual)
    assert inside == signal.SIG_IGN


@pytest.mark.parametrize(("kernel", "status"), [(ADD, "ok"), ("absent.pto", "error")])
def test_a_report_on_standard_output_is_added_to_its_log(cli, kernel, status):
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        finish(start("run", kernel, "--json", "/dev/stdout", stdout=log))
        log.write("later\n")
    first, *report, last = Path("log").read_text().splitlines()
    assert (first, json.loads("".join(report))["status"], last) == ("earlier", status, "later")


def test_a_report_is_added_to_any_open_descriptor(cli):
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        assert cli("run", ADD, "--junit", f"/dev/fd/{log.fileno()}").code == 0
    assert Path("log").read_text().startswith("earlier\n<?xml")


def test_a_module_in_the_current_folder_does_not_reach_the_workers(cli):
    Path("k.pto").write_text(add_kernel())
    Path("numpy.py").write_text("raise SystemExit(9)")
    assert cli("suite", ".").code == 0


def test_an_error_replaces_earlier_reports_and_no_other_file(cli):
    Path("k.pto").write_text(add_kernel())
    reports = "--json", "r.json", "--junit", "r.xml"
    assert cli("suite", ".", *reports).code == 0
    Path("suite.toml").write_text("[[case")
    assert cli("suite", ".", *reports).code == 2
    assert json.loads(Path("r.json").read_text())["status"] == "error"
    assert ElementTree.parse("r.xml").getroot().get("failures") == "1"
    assert cli("suite", ".", "--json", "suite.toml", "--junit", "k.pto").code == 2
    assert (Path("suite.toml").read_text(), Path("k.pto").read_text()) == ("[[case", add_kernel())


def test_a_file_on_standard_output_has_it_alone(cli):
    assert json.loads(cli("run", ADD, "--trace", "-", "--github").out)["traceEvents"]
    assert "two outputs" in cli("run", ADD, "--trace", "-", "--json", "-").err


def test_a_file_that_is_named_for_two_outputs_is_left_as_it_was(cli):
    Path("mine").write_text("kept")
    assert cli("run", ADD, "--json", "mine", "--out", "c=./mine").code == 2
    assert Path("mine").read_text() == "kept"


def test_a_replaced_file_keeps_its_permissions_however_long_its_name(cli):
    path = Path("r" * 250)
    path.touch(0o600)
    assert cli("run", ADD, "--json", path).code == 0
    assert (path.stat().st_mode & 0o777, json.loads(path.read_text())["status"]) == (0o600, "ok")


def test_an_array_can_come_through_a_pipe(cli):
    np.save("x.npy", np.asfortranarray(np.arange(64 * 256, dtype=">f4").reshape(64, 256)))
    words = "--arg", "/dev/stdin", *ZEROS * 2, "--golden", "c=arange:64x256xf32"
    process = start("run", ADD, *words, stdin=subprocess.PIPE)
    process.communicate(Path("x.npy").read_bytes(), timeout=60)
    assert process.returncode == 0
