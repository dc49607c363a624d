"""Files as released versions wrote them. They must keep opening, so never regenerate them."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

import npusim
from npusim.base.toml import flatten
from npusim.report.result_json import read_result, result_document

V1 = Path(__file__).with_name("v1")


@pytest.mark.parametrize("name", ["a3", "a5", "linx-2026-08"])
def test_a_machine_file_keeps_every_figure(name):
    stored = flatten(tomllib.loads((V1 / f"{name}.toml").read_text()))
    machine = npusim.load_machine(V1 / f"{name}.toml")
    assert {key for key in stored if machine.get(key) != stored[key]} == {"version", "extends"}


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("name", ["timed", "deadlock"])
def test_a_result_keeps_every_key(name):
    path = V1 / f"{name}.json"
    assert holds({"version": 1, **result_document(read_result(path))}, json.loads(path.read_text()))


def test_a_suite_still_passes(cli):
    assert cli("suite", V1 / "suite.toml").out.endswith("2 passed, 0 failed\n")


def test_a_journal_still_resumes(cli, monkeypatch):
    shutil.copytree(V1 / "interrupted", "copy")
    monkeypatch.setattr(npusim, "__version__", "0.1.0")
    out = cli("suite", "copy", "--journal", "copy/suite.journal").out
    assert out.endswith("1 passed, 0 failed (1 from an interrupted run)\n")
