"""A bug in npusim, or in an observer, is not laid on the kernel."""

import numpy as np
import pytest

from npusim.base.errors import UnexpectedError
from npusim.cli.main import main
from npusim.core.observer import Observer
from npusim.core.task import Task
from tests.support import EXAMPLES, add_kernel, both_modes, line_of, load_text


def buffers():
    return np.zeros((3, 8, 64), np.float32)


def broken(*_):
    raise KeyError("oops")


@both_modes
def test_a_failure_inside_an_op_is_reported_with_its_text(mode, monkeypatch):
    monkeypatch.setattr(Task, "_evaluate", broken)
    with pytest.raises(UnexpectedError) as raised:
        load_text(add_kernel()).run(*buffers(), **mode)
    (finding,) = raised.value.findings
    assert finding.message == "npusim could not run pto.tload: KeyError('oops')"
    assert finding.locations[0].line == line_of(add_kernel(), "pto.tload")
    assert raised.value.exit_code == 2


@both_modes
def test_an_observer_gets_its_own_exception_back(mode):
    class Faulty(Observer):
        started = broken

    with pytest.raises(KeyError, match="oops"):
        load_text(add_kernel()).run(*buffers(), observers=[Faulty()], **mode)


def test_the_command_owns_up_to_a_failure_outside_any_op(monkeypatch, capsys):
    monkeypatch.setattr("npusim.analysis.critical.CriticalPath.finished", broken)
    assert main(["run", str(EXAMPLES / "pto" / "vector_add.pto"), "--timing"]) == 2
    printed = " ".join("".join(capsys.readouterr()).split())
    assert "npusim failed: KeyError('oops') in broken at test_unexpected.py" in printed
