"""What `check` says of whole files, and of excerpts that have no words."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.isa.linx.disassembler import disassemble
from npusim.isa.linx.excerpt import Excerpt
from npusim.isa.linx.generation import NEWEST
from npusim.machines import load_machine
from tests.linx.programs import EXAMPLES, EXIT, build

MOVE = "BSTART.TLSU TMOV\n B.IOT t#1, mask=1111, last, ->t<128B>\n"
UNKNOWN = ".word 0x7fff0047"
REPORT = """\
The kernel hangs; add a barrier or see kernel.cpp. 编译器插入了 TMOV：

   2004:  srli    t#1, 3, ->a2
   2008:  BSTART.TLSU  TMOV,      # 没有 DATR
   200c:  B.IOT u#2 ->u<1KB>
   2010:  C.BSTART.STD COND, .LBB0_3
...
[C:88] B3 BPC 0x2008 TMOV INVALID
This one is fine:
   BSTART.TLSU  TMOV, FP32
   B.IOT t#1 ->t<1KB> ; B.DIM 4,4
2100:  BSTART.TLSU  TSTORE, S64
2104:  B.IOR [a1],[]
2140:  BSTART.TLSU  TLOAD, S64
2144:  B.IOR [a1],[]
2180:  BSTART.TLSU  TLOAD, S64
2184:  B.IOR [a1,a2],[]
"""


def places(findings):
    return {each.kind: [where.pc for where in each.locations] for each in findings}


def check(tmp_path, text, encoding="utf-8"):
    (tmp_path / "k.txt").write_bytes(text.encode(encoding))
    return npusim.load(tmp_path / "k.txt").check()


def test_hundreds_of_bare_moves_are_one_warning(cli):
    Path("k.s").write_text(f".rept 300\n{MOVE}.endr\n{EXIT}")
    code, out, _ = cli("check", "k.s", "--json", "k.json")
    (finding,) = json.loads(Path("k.json").read_text())["findings"]
    assert (code, finding["count"], len(finding["locations"])) == (0, 300, 300)
    assert len(out.splitlines()) < 20
    assert "warnings: 300" in out


@pytest.mark.parametrize(("inherit", "kinds"), [("always", []), ("never", ["bare-tmov"])])
def test_a_bare_move_is_routine_in_late_code(inherit, kinds):
    machine = load_machine("linx-0.59").changed({"tmov.inherit": inherit})
    assert [each.kind for each in build(MOVE, machine, "late").check()] == kinds


@pytest.mark.parametrize(
    "text",
    [
        f"C.BSTART.STD | {UNKNOWN} | {EXIT}",
        f"{EXIT} never_called: {UNKNOWN}",
        f"{MOVE} {UNKNOWN} | {EXIT}",
    ],
    ids=["scalar", "unreached", "header"],
)
def test_an_unknown_word_is_unsupported_wherever_it_lies(cli, text):
    Path("k.s").write_text(text.replace(" | ", "\n"))
    code, out, _ = cli("check", "k.s")
    assert (code, ": ok" in out, out.count("error[unsupported]: 7fff0047")) == (4, False, 1)
    assert f"the newest generation that npusim knows is {NEWEST}" in out


@pytest.mark.parametrize(
    "line", ["acre 0", "fabs.fb a0, ->a0", "B.DIM a0, 0, ->lb0", "XB 0, 0", ".short 0x0015"]
)
def test_so_is_code_that_cannot_run(line):
    assert [each.kind for each in build(f"C.BSTART.STD | {line}").check()] == ["unsupported"]


def test_a_word_of_another_generation_names_it():
    (finding,) = build("BSTART.SYS | .word 0x0330a02b").check()
    assert f"--encoding {NEWEST}" in finding.hint


def test_a_variable_among_the_code_is_not_decoded(tmp_path):
    source = f"{EXIT} _ZZ4mainE5count: {UNKNOWN} | after: {MOVE}"
    listing = "\n".join(disassemble(build(source).program.code))
    assert [each.kind for each in check(tmp_path, listing)] == ["bare-tmov"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (REPORT, "utf-8"),
        (REPORT.replace("\n", "\r\n"), "utf-8-sig"),
        (REPORT, "utf-16"),
        (REPORT, "gb18030"),
        (re.sub("(?m)^", "> ", REPORT), "utf-8"),
    ],
    ids=["plain", "windows", "utf-16", "chinese", "quoted"],
)
def test_an_excerpt_in_a_bug_report(tmp_path, text, encoding):
    findings = check(tmp_path, text, encoding)
    assert places(findings) == {
        "bare-tmov": [0x2008],
        "tile-spill": [0x2100, 0x2140],
        "unverified": [None],
    }
    assert "2 lines (5, 11)" in findings[-1].message


def test_an_excerpt_without_addresses(tmp_path):
    move, note = check(tmp_path, "Seen twice:\nBSTART.TLSU TMOV,\nB.IOT t#1 ->t<1KB>\n")
    assert (move.kind, move.locations[0].line, note.kind) == ("bare-tmov", 2, "unverified")
    with pytest.raises(npusim.Error, match=r"k\.txt:1"):
        npusim.load(tmp_path / "k.txt").run()


def test_an_excerpt_of_whole_block_rows(tmp_path):
    rows = "100: TSTORE <ValidCol=16, S64>, T#1, [base=a0]\n120: TLOAD <S64>, [base=a0], ->T<128B>"
    findings = check(tmp_path, rows + "\n140: TMATMUL_ACC <FP16>, T#1, U#1, ->T<1KB>")
    assert places(findings) == {"tile-spill": [0x100, 0x120], "unverified": [None]}


@pytest.mark.parametrize("source", sorted(EXAMPLES.glob("*.elf")), ids=lambda path: path.stem)
def test_a_listing_without_its_words_gives_the_findings_of_its_elf(tmp_path, source):
    kernel = npusim.load(source)
    listing = "\n".join(disassemble(kernel.program.code))
    *findings, note = check(tmp_path, re.sub(r"(?m)^( +\w+:)(?: [0-9a-f]{4,8})+", r"\1", listing))
    assert places(findings) == places(kernel.check())
    assert "mnemonics" not in note.message


@pytest.mark.parametrize(
    "line",
    [
        "104: frob a0, ->a1",
        "frob a0, ->a1",
        "104: BSTART.TEPL TFROB, FP32",
        "B.FROB 1",
        "104: v.frob vt#1, ->vt",
        "104: <unknown>",
        "104: TFROB <Row=4, FP32>, T#1, ->T<1KB>",
    ],
)
def test_an_unknown_mnemonic_is_unsupported(tmp_path, line):
    error, _ = check(tmp_path, f"100: BSTART.STD\n{line}\n")
    assert (error.kind, error.locations[0].line) == ("unsupported", 2)
    assert str(NEWEST) in error.message


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(re.findall(r"\w+|\W", REPORT)), max_size=40))
def test_any_damage_to_an_excerpt_gives_findings(pieces):
    excerpt = Excerpt("100: c.movi 1, ->t\n104: " + "".join(pieces), "k.txt", "2026-08")
    findings = excerpt.check(load_machine(excerpt.default_target))
    assert findings[-1].kind == "unverified"
    assert all(where.line for each in findings[:-1] for where in each.locations)
