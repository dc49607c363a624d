import codecs
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import npusim
from npusim.api.job import Job
from npusim.batch import pool
from npusim.batch.suite import Verdict
from npusim.batch.suite_file import Case, read_suite
from npusim.batch.sweep import values_of
from npusim.report.result_json import findings_document
from tests.support import EXAMPLES, add_kernel

SUITE = """version = 1

[defaults]
kernel = "add.pto"  # 加法
args = ["data/x.npy", "ones:8x64xf32", "zeros:8x64xf32"]

[[case]]
name = "right"
golden = { 2 = "fill:3:8x64xf32" }
set.cores = 2

[[case]]
name = "wrong"
golden = { 2 = "fill:4:8x64xf32" }

[[case]]
name = "slow"
max_cycles = 10

[[case]]
name = "missing"
kernel = "absent.pto"

[[case]]
name = "known"
args = ["zeros:4xf32", "zeros:4xf32", "zeros:4xf32"]
expect = "out-of-bounds"
"""


@pytest.fixture
def folder(cli):
    Path("kernels/data").mkdir(parents=True)
    Path("kernels/add.pto").write_text(add_kernel())
    Path("kernels/suite.toml").write_text(SUITE, encoding="utf-8")
    np.save("kernels/data/x.npy", np.full((8, 64), 2, np.float32))
    return Path("kernels")


def failures(name):
    cases = json.loads(Path(name).read_text())["cases"]
    return {case["name"]: [each["kind"] for each in case["failures"]] for case in cases}


def test_each_case_is_judged_on_its_own(cli, folder):
    code, out, _ = cli("suite", folder, "--json", "r.json", "--junit", "r.xml")
    assert (code, out.splitlines()[-1]) == (1, "2 passed, 3 failed")
    assert failures("r.json") == {
        "right": [],
        "wrong": ["mismatch"],
        "slow": ["budget"],
        "missing": ["input"],
        "known": [],
    }
    assert ElementTree.parse("r.xml").getroot().get("failures") == "3"
    assert not list(Path().glob(".*"))


def test_a_suppressed_deadlock_is_still_no_pass(cli):
    hang = (EXAMPLES / "bugs/hang.pto").as_posix()
    Path("suite.toml").write_text(f"[[case]]\nkernel = '{hang}'\nsuppress = ['deadlock']")
    assert "FAIL (deadlock)" in cli("suite", ".", "--timing").out


@pytest.mark.parametrize(
    ("expect", "severity", "exit_code", "want"),
    [
        ("race", "error", 0, []),
        ("race", "warning", 0, []),
        ("race", "warning", 7, ["exit"]),
        ("exit", "warning", 7, []),
        ("deadlock", "error", 0, ["expectation", "race"]),
    ],
)
def test_what_a_case_can_expect(expect, severity, exit_code, want):
    record = findings_document("ok", [npusim.Finding("race", severity, "")])
    case = Case("k", Job(kernel="k.pto"), expect=expect)
    verdict = Verdict(case, record | {"exit_code": exit_code})
    assert [failure.kind for failure in verdict.failures] == want


@pytest.mark.parametrize(
    ("status", "shown", "want"),
    [
        ("fault", ["out-of-bounds"], "out-of-bounds"),
        ("fault", [], "invalid"),
        ("deadlock", ["deadlock"], "deadlock"),
        ("deadlock", [], "deadlock"),
    ],
)
def test_an_expected_race_excuses_no_early_end_even_a_suppressed_one(status, shown, want):
    findings = [npusim.Finding(kind, "error", "") for kind in ("race", *shown)]
    case = Case("k", Job(kernel="k.pto"), expect="race")
    (failure,) = Verdict(case, findings_document(status, findings)).failures
    assert failure.kind == want


def test_a_time_out_loses_no_other_result(cli, monkeypatch):
    Path("a.pto").write_text(add_kernel(repeats=10**6))
    Path("b.pto").write_text(add_kernel())
    real = pool.run_isolated

    def patient_with_b(parcel, timeout, cancelled):  # however busy this host is
        return real(parcel, 300 if parcel.job.kernel == "b.pto" else timeout, cancelled)

    monkeypatch.setattr(pool, "run_isolated", patient_with_b)
    cli("suite", ".", "--timing", "--timeout", 1, "--json", "r.json")
    assert failures("r.json") == {"a.pto": ["timeout"], "b.pto": []}


def test_an_interrupted_run_resumes_and_reruns_what_changed(cli, in_process, monkeypatch):
    for name in "abc":
        Path(f"{name}.pto").write_text(add_kernel())
    ran, real = [], pool.run_isolated

    def spy(parcel, *limits):
        ran.append(parcel.job.kernel)
        if len(ran) == 3:
            raise KeyboardInterrupt
        return real(parcel, *limits)

    monkeypatch.setattr(pool, "run_isolated", spy)
    assert cli("suite", ".", "--jobs", 1).code == 130
    Path("b.pto").write_text(add_kernel(repeats=2))
    assert cli("suite", ".", "--jobs", 1).out.endswith(
        "3 passed, 0 failed (1 from an interrupted run)\n"
    )
    assert ran == ["a.pto", "b.pto", "c.pto", "b.pto", "c.pto"]


def test_numbers_and_flags_may_be_in_quotes(folder):
    plain = SUITE.replace("max_cycles = 10", "max_cycles = 10\nstrict = true\nsuppress = ['race']")
    (folder / "suite.toml").write_text(plain, encoding="utf-8")
    clean = read_suite(folder)
    for old, new in [
        ("= 1\n", "= '1'\n"),
        ("10", "'10'"),
        ("true", "'True'"),
        ("['race']", "'race'"),
    ]:
        plain = plain.replace(old, new)
    (folder / "suite.toml").write_text(plain, encoding="utf-8")
    assert read_suite(folder) == clean


def test_a_suite_saved_on_windows_reads_the_same(folder):
    clean = read_suite(folder)
    text = (
        SUITE.replace("data/", "data\\\\").replace("max_cycles", "Max-Cycles").replace("\n", "\r\n")
    )
    (folder / "suite.toml").write_bytes(codecs.BOM_UTF8 + text.encode())
    assert read_suite(folder) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_cycles", "max_cycle", "case 3 .* did you mean 'max_cycles'"),
        ("= 10", '= "ten"', "must be of type int"),
        ('"slow"', '"right"', "2 cases are called 'right'"),
        ("version = 1", "version = 2", "version 1"),
        ("set.cores", "set" + ".a" * 900, "nested"),
        ("= 10", "= " + "9" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_suite_is_refused_by_name(folder, old, new, message):
    (folder / "suite.toml").write_text(SUITE.replace(old, new), encoding="utf-8")
    with pytest.raises(
        npusim.InputError, match=f"suite.toml: .*{message}".replace(" did", r" \(did")
    ):
        read_suite(folder)


def test_a_sweep_agrees_with_single_runs(cli):
    Path("add.pto").write_text(add_kernel(repeats=50))
    words = ["--vary", "blocks=2..4*2", "--vary", "cores=1,2", "--csv", "s.csv", "--plot", "s.svg"]
    points = json.loads(cli("sweep", "add.pto", *words, "--json", "-").out)["points"]
    assert len(points) == len(Path("s.csv").read_text().splitlines()) - 1 == 4
    for point in points:
        kernel = npusim.load("add.pto", settings={"cores": point["cores"]})
        arrays = [np.zeros(512, np.float32) for _ in range(3)]
        assert (
            point["cycles"] == kernel.run(*arrays, blocks=int(point["blocks"]), timing=True).cycles
        )
    assert len(ElementTree.parse("s.svg").findall("{*}polyline")) == 2


def test_ranges():
    assert values_of("1..3, 8..24+8; 64..256*2,a5") == [
        "1",
        "2",
        "3",
        "8",
        "16",
        "24",
        "64",
        "128",
        "256",
        "a5",
    ]
    with pytest.raises(npusim.LimitError):
        values_of("0..5*2")
