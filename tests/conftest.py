from collections import namedtuple

import pytest
from hypothesis import HealthCheck, settings

from npusim.cli.main import main

Output = namedtuple("Output", "code out err")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def in_process(monkeypatch):
    """Runs the jobs of suites and sweeps without starting a process for each, which is slow."""
    from npusim.batch import parcel

    monkeypatch.setattr(parcel, "_end_with_parent", lambda: None)
    monkeypatch.setattr(parcel, "_supervise", lambda folder, *_: parcel._serve(folder) or 0)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and gives (exit code, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        try:
            code = main([str(word) for word in words])
        except SystemExit as end:
            code = end.code
        return Output(code, *capsys.readouterr())

    return run
