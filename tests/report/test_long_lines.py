"""A kernel on one line is reported as fully, and about as briefly, as with an op on each."""

import json
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support import EXAMPLES

OPS = 100
ADD = "pto.tadd ins(%t, %t : !tile, !tile) outs(%t : !tile)"


def kernel(gap, suffix="", tail=""):
    head = "!tile = !pto.tile_buf<vec, 1x64xf32>", "func.func @k() attributes {pto.entry} {"
    body = ["%t = pto.alloc_tile : !tile", *[ADD + suffix] * OPS, "return", "}", tail]
    return gap.join([*head, *body])


def sizes(cli, text):
    Path("k.pto").write_text(text)
    files = "--json", "r.json", "--report", "r.html", "--trace", "t.json", "--junit", "r.xml"
    code, out, _ = cli("run", "k.pto", "--sanitize", "--github", "--msprof", "m", *files)
    assert code == 0
    made = {each.name: each.stat().st_size for each in Path().iterdir() if each.name != "k.pto"}
    return made | {"printed": len(out)}


@pytest.mark.parametrize(
    "text",
    [kernel(" "), kernel("\n", " loc(#far)", f'#far = loc("{"x" * 20_000}.py":1:1)')],
    ids=["one line", "one long origin"],
)
def test_no_report_repeats_a_long_text_for_each_op(cli, text):
    usual, long = sizes(cli, kernel("\n")), sizes(cli, text)
    assert [name for name in usual if long[name] > 2 * usual[name] + 4000] == []


def test_an_excerpt_shows_its_op(cli):
    text = kernel(" ")
    sizes(cli, text)
    sites = json.loads(Path("r.json").read_text())["profile"]["sites"]
    places = [site["location"] for site in sites if site["name"] == "pto.tadd"]
    assert len({where["column"] for where in places}) == OPS
    for where in places:
        assert where["text"][where["column"] - where["text_column"] :].startswith(ADD)
        assert text[where["text_column"] - 1 :].startswith(where["text"])
    assert Path("r.html").read_text().count(f'"{ADD}') >= OPS


def test_findings_on_one_line_stay_apart(cli):
    lines = (EXAMPLES / "pto/vector_add.pto").read_text().splitlines()
    lines = [line.partition("//")[0] for line in lines if "_flag" not in line]
    found = {}
    for gap in "\n ":
        Path("k.pto").write_text(gap.join(lines) + " " * 3000)
        out = cli("run", "k.pto", "--sanitize", "--sync", "explicit", "--json", "-").out
        found[gap] = [(each["kind"], each["count"]) for each in json.loads(out)["findings"]]
    assert found[" "] == found["\n"]
    assert [kind for kind, _ in found[" "]].count("race") > 1
    Path("suite.toml").write_text("[[case]]\nkernel = 'k.pto'\nsanitize = true\nsync = 'explicit'")
    shown = cli("suite", ".").out.splitlines()
    source, carets = next(pair for pair in pairwise(shown) if "^" in pair[1])
    assert source[carets.index("^") :].startswith("pto.t")
