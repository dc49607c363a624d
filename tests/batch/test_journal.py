"""Finished results outlast whatever cuts a suite or a sweep short."""

import json
from pathlib import Path

import pytest

import npusim
from npusim.batch import pool
from npusim.batch.parcel import failure
from tests.support import add_kernel

pytestmark = pytest.mark.usefixtures("in_process")
SUITE = "suite", ".", "--jobs", 1
SWEEP = "sweep", "a.pto", "--vary", "blocks=1..3", "--jobs", 1


@pytest.fixture
def runs(cli, monkeypatch):
    """Lists the jobs that ran. `runs.third` is called in place of the third."""
    for repeats, name in enumerate("abc", 1):
        Path(f"{name}.pto").write_text(add_kernel(repeats=repeats))
    ran, real = type("Runs", (list,), {})(), pool.run_isolated

    def spy(parcel, *limits):
        ran.append((parcel.job.kernel, parcel.job.options.get("blocks")))
        return ran.third() if len(ran) == 3 else real(parcel, *limits)

    monkeypatch.setattr(pool, "run_isolated", spy)
    return ran


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("status", ["crash", "timeout"])
@pytest.mark.parametrize("words", [SUITE, SWEEP], ids=["suite", "sweep"])
def test_only_the_run_without_a_result_is_tried_again(cli, runs, words, status):
    runs.third = lambda: failure(status, "no result")
    code, out, _ = cli(*words)
    assert (code, "1 of 3 runs gave no result" in out) == (1, True)
    assert cli(*words).code == 0
    assert runs[3:] == [runs[2]]
    assert not list(Path().glob(".*"))


def test_an_interrupted_sweep_shows_and_keeps_its_points(cli, runs):
    runs.third = interrupt
    code, out, err = cli(*SWEEP)
    assert (code, out.count(" ok "), "after 2 of 3" in err) == (130, 2, True)
    resumed = json.loads(cli(*SWEEP, "--json", "-").out)["points"]
    assert [blocks for _, blocks in runs] == [1, 2, 3, 3]
    assert resumed == json.loads(cli(*SWEEP, "--json", "-").out)["points"]


@pytest.mark.parametrize(
    "change",
    [
        ("diff = false", "diff = true"),
        ("atol = 9", "atol = 0"),
        ("files = 'one'", "files = 'two'"),
        ("", ""),
    ],
)
def test_a_stored_pass_does_not_stand_for_a_changed_check(cli, runs, change):
    first = "diff = false\nfiles = 'one'\ngolden.2 = { spec = 'ones:8x64xf32', atol = 9 }\n"
    others = "[[case]]\nkernel = 'b.pto'\n[[case]]\nkernel = 'c.pto'\n"
    for name in ("one", "two"):
        Path(name).mkdir()
    Path("suite.toml").write_text(f"[[case]]\nkernel = 'a.pto'\n{first}{others}")
    runs.third = interrupt
    assert cli(*SUITE).code == 130
    Path("suite.toml").write_text(f"[[case]]\nkernel = 'a.pto'\n{first.replace(*change)}{others}")
    if not change[0]:
        Path("one/input.bin").write_text("new")
    cli(*SUITE)
    assert [kernel for kernel, _ in runs[3:]] == ["a.pto", "c.pto"]


def test_damaged_lines_of_a_journal_are_run_again(cli, runs):
    runs.third = interrupt
    cli(*SUITE, "--journal", "j")
    first, second = Path("j").read_text().splitlines()
    emptied = json.dumps(json.loads(second) | {"record": {}})
    Path("j").write_text(f"{first}\n3\n{emptied}\n{second[:50]}")
    assert cli(*SUITE, "--journal", "j").code == 0
    assert [kernel for kernel, _ in runs[3:]] == ["b.pto", "c.pto"]


def test_a_worker_with_another_version_judges_nothing(cli, monkeypatch):
    Path("a.pto").write_text(add_kernel())
    real = pool.run_isolated

    def elsewhere(*args):
        monkeypatch.setattr(npusim, "__version__", "0.0.1")
        return real(*args)

    monkeypatch.setattr(pool, "run_isolated", elsewhere)
    code, out, _ = cli(*SUITE)
    assert (code, "the worker has npusim 0.0.1" in out) == (1, True)
