"""What a GitHub Actions runner makes of npusim's output."""

import json
from pathlib import Path

import pytest

from tests.linx.host.test_host import call
from tests.linx.programs import EXIT
from tests.support import add_kernel

FORGED = "::error::forged\n  ::stop-commands::x\nsee ##[error]forged ###[group]\r::add-mask::1\n"


def commands(text):
    """The lines that the runner obeys: `::` after any white space, or `##[` anywhere."""
    return [line for line in text.splitlines() if line.lstrip().startswith("::") or "##[" in line]


@pytest.fixture
def printer(cli):
    data = ", ".join(map(str, FORGED.encode()))
    text = call(64, 1, "text", len(FORGED)) + f"c.movi 0, ->a0 | {EXIT} .data | text: .byte {data}"
    Path("k.s").write_text(text.replace(" | ", "\n"))


def test_printed_text_gives_no_commands(cli, printer, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    assert "::error::forged" in cli("run", "k.s").out
    out = cli("run", "k.s", "--github").out
    assert (commands(out), out.count("forged")) == ([], 2)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert commands(cli("run", "k.s").out) == []
    out = cli("run", "k.s", "--json", "-").out
    assert (commands(out), json.loads(out)["output"]) == ([], FORGED)


@pytest.mark.parametrize("command", ["run", "check", "suite"])
def test_source_lines_and_names_give_no_commands(cli, in_process, command):
    name = "::error::forged\n::error::too.pto"
    Path(name).write_text(add_kernel().replace("return", "return ? // ##[error]forged"))
    _, out, err = cli(command, "." if command == "suite" else name, "--github")
    (own,) = commands(out + err)
    assert own.startswith("::error title=npusim input,")


@pytest.mark.parametrize("top", [".git", "workspace", "current"])
def test_annotations_name_files_from_the_top_of_the_repository(cli, in_process, monkeypatch, top):
    for folder in ("tests/npu", "kernels"):
        Path(folder).mkdir(parents=True)
    Path("kernels/k.pto").write_text(add_kernel(flags=False))
    suite = Path("tests/npu/suite.toml").absolute()
    suite.write_text("[[case]]\nkernel = '../../kernels/k.pto'\nsanitize = true\nmax_cycles = 1")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(Path.cwd() if top == "workspace" else suite))
    if top == ".git":
        Path(".git").mkdir()
    if top != "current":
        monkeypatch.chdir("tests")
    lines = commands(cli("suite", suite, "--github").out)
    assert {line.split(",")[0].split()[-1] for line in lines} >= {"race", "budget"}
    assert {line.split("::")[1].split(",")[1] for line in lines} == {"file=kernels/k.pto"}


@pytest.mark.parametrize("command", ["gfrun", "gfsim"])
def test_the_stand_ins_pass_on_no_commands_or_controls(cli, printer, monkeypatch, command):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert cli("asm", "k.s").code == 0
    code, out, err = cli(command, "-f", "k.elf", "-t", "1")
    assert (code, commands(out + err)) == (0, [])
    assert ": :error::forged\n" in out
    assert "\r" not in out
