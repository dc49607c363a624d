"""Runs the commands and the Python of the README and the docs, each page from its top."""

import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from docs import op_table
from tests.support import EXAMPLES

ROOT = EXAMPLES.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w+)(?: title=\"(.*?)\")?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_command(cli, line):
    expected = re.search(r"# exits (\d+)", line)
    words, target = shlex.split(line, comments=True)[1:], None
    with suppress(ValueError):
        words, target = words[: words.index(">")], words[-1]
    code, out, err = cli(*words)
    assert code == (int(expected[1]) if expected else 0), f"{line}\n{out}{err}"
    if target:
        Path(target).write_text(out)


@each_page
def test_commands_and_python_run(page, cli):
    shutil.copytree(EXAMPLES, "examples")
    names = {}
    for language, title, body in BLOCK.findall(page.read_text()):
        if title:
            Path(title).write_text(body)
        if language == "python":
            exec(body, names)
            for name in [name for name in names if name.startswith("test_")]:
                names.pop(name)()
        elif language in ("sh", "yaml"):
            for line in re.findall(
                r"^ *(?:- run: )?(npusim .*)", body.replace("\\\n", " "), re.MULTILINE
            ):
                run_command(cli, line)


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_op_table_is_current():
    assert op_table.PAGE.read_text() == op_table.page(op_table.names_in_page())
