"""Runs the commands and the Python of the README and the docs, each page from its top.

A text block straight after a command must be what it prints, though it may leave lines out.
"""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from docs import linx_table, op_table
from npusim.base.finding import KINDS
from npusim.isa.pto.ir.facts import for_each_target
from tests.support import EXAMPLES

ROOT = EXAMPLES.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^ *```(\w+)(?: title=\"(.*?)\")?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
COMMANDS = {"sh": re.compile(r"^ *(\S.*)", re.MULTILINE), "yaml": re.compile(r"- run: (.*)")}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands_in(language, body):
    """A command goes on after a backslash, and in YAML on a line that starts with an option."""
    return COMMANDS[language].findall(re.sub(r"\\\n|\n +(?=--)", " ", body))


def run_command(cli, line):
    """Gives what it printed."""
    program, *words = shlex.split(line, comments=True)
    if program == "npusim":
        return run_npusim(cli, words, line)
    if program == "python":
        command = [sys.executable, ROOT / words[0], *words[1:], "--quick"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), line
        return done.stdout
    if program == "make":  # which would run these tests again
        assert f"make {words[0]}\n" in (ROOT / ".ci/run").read_text()
    else:  # test_install.py makes both kinds of install
        assert (program, words[0]) == ("pip", "install")
    return ""


def run_npusim(cli, words, line):
    expected, target = re.search(r"# exits (\d+)", line), None
    with suppress(ValueError):
        words, target = words[: words.index(">")], words[-1]
    code, out, err = cli(*words)
    assert code == (int(expected[1]) if expected else 0), f"{line}\n{out}{err}"
    if target:
        Path(target).write_text(out)
    return out + err


def lines_of(text):
    """Without the padding and rules, whose width depends on rows that a page leaves out."""
    lines = (" ".join(line.replace("─", "").split()) for line in text.splitlines())
    return [line for line in lines if line not in ("", "...")]


@each_page
def test_commands_and_python_run(page, cli):
    shutil.copytree(EXAMPLES, "examples")
    Path("docs").mkdir()
    text, names, printed, printed_at = page.read_text(), {}, "", 0
    for block in BLOCK.finditer(text):
        language, title, body = block.groups()
        if title:
            Path(title).write_text(body)
        if language == "python":
            exec(body, names)
            for name in [name for name in names if name.startswith("test_")]:
                names.pop(name)()
        elif language in COMMANDS:
            lines = commands_in(language, body)
            printed, printed_at = "".join(run_command(cli, line) for line in lines), block.end()
        elif language == "text" and not text[printed_at : block.start()].strip():
            real = " ".join(lines_of(printed))
            assert [line for line in lines_of(body) if line not in real] == [], printed


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if str(page.relative_to(ROOT)) not in readme] == []


def test_every_kind_of_finding_is_explained():
    table = (ROOT / "docs/debugging.md").read_text().partition("## Kinds of finding")[2]
    assert [kind for kind in KINDS if f"`{kind}`" not in table] == []


def test_the_op_table_is_current():
    assert op_table.PAGE.read_text() == op_table.page(op_table.names_in_page())


def test_the_table_of_tile_facts_is_current():
    assert op_table.FACTS_PAGE.read_text() == op_table.facts_page(), "run python docs/op_table.py"


def test_every_tile_op_states_its_facts():
    any_types = "taddc tsubc taddsc tsubsc"  # ptoas asks nothing of their elements
    no_source_tile = "texpands tci ttri trandom tsetval tload tprefetch"
    no_result_tile = "tgetval tprint tdump tstore tstore_fp tstore.fp"
    between_buffers = ("tmatmul", "tgemv", "timg2col")
    lacking = []
    for full_name, stated in op_table.tile_ops().items():
        name = full_name.removeprefix("pto.")
        apart = name in f"{no_source_tile} {no_result_tile}".split()
        for facts in (each for each in for_each_target(stated) if each.types != ""):
            known = {
                "types": facts.types or name in any_types.split(),
                "pipe": facts.pipe or facts.routes,
                "overlap": facts.overlap or apart or name.startswith(between_buffers),
                "scratch size": not facts.scratch or facts.scratch.need,
            }
            lacking += [(name, fact) for fact, is_known in known.items() if not is_known]
    assert len(op_table.tile_ops()) > 100
    assert lacking == []


def test_the_table_of_linx_encodings_is_current():
    assert linx_table.PAGE.read_text() == linx_table.page(), "run python docs/linx_table.py"


def test_the_table_of_linx_encodings_has_the_masks_of_the_spec():
    page = linx_table.PAGE.read_text()
    assert "| `sb.sub{.order}` | fc007fff | c000300b | 0.59 |" in page
    assert "| `lw.smax{.order}` | 7800707f | 2000200b | 0.59 |" in page
    assert "| `BSTART.TLSU TMOV` | 07ffffff | 00211181 |" in page
