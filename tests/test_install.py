"""Installs npusim outside the checkout, and runs the main job from an empty folder."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import EXAMPLES

ROOT = EXAMPLES.parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def run(*command, **keywords):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, **keywords
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *words, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_runs_the_main_job(source, tmp_path):
    site, empty = tmp_path / "site", tmp_path / "empty"
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, source(tmp_path / "source"))
    empty.mkdir()
    outside = {"cwd": empty, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import npusim; print(npusim.__file__)", **outside).startswith(
        str(site)
    )
    command = site / "bin" / "npusim"
    run(command, "examples", "kernels", **outside)
    assert " cycles" in run(
        command, "run", "kernels/linx/matmul.elf", "--timing", "--report", "r.html", **outside
    )
    assert "--npusim" in run(sys.executable, "-m", "pytest", "--help", **outside)
    assert (site / "npusim" / "py.typed").exists()
